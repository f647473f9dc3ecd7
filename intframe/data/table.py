"""A table: named columns of cells, from a file or from Python."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, InputError, Mask, either
from intframe.contract.errors import did_you_mean
from intframe.data.column import Cells, Column, quoted
from intframe.data.notation import Notation, loosely


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as they came, not yet given a meaning.

    Attributes
    ----------
    columns
        Distinct names.
    cells
        One (n,) array for each column. Never written to: they may be the caller's own.
    places : ndarray of shape (n,)
        Each row's line in its file, or its position from 0 in Python.
    place_word
        What `places` counts.
    named
        Whether the source named the columns. If not, they are matched to a model by position.
    numbered
        Whether they are a frame's labels 0, 1, ..., which are names only to a model that has them.
    from_file
        Whether text may stand for other types, as it must in a file.
    untitled
        The columns that had a blank name in the header.
    categorical
        The columns that the source declares to be categories.
    matrix : ndarray of shape (n, k)
        The first k columns, if they came as one array of numbers.
    boxed
        Whether they came as an array of boxes, with each lower end just before its upper end.
    appended
        How many of the last columns were passed beside the features, as `y` is.
    index
        The columns that were a frame's index, and are features only if they are named.
    stored
        The batch of a Parquet file that the cells came from, for columns that are copied as they are.
    """

    columns: tuple[str, ...]
    cells: tuple[Cells, ...]
    places: Indices
    place_word: str = "row"
    notation: Notation = field(default_factory=Notation)
    named: bool = True
    numbered: bool = False
    from_file: bool = False
    untitled: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    matrix: Array | None = None
    boxed: bool = False
    appended: int = 0
    index: frozenset[str] = frozenset()
    stored: Any = None

    def __post_init__(self) -> None:
        if len(set(self.columns)) < len(self.columns):
            name, count = Counter(self.columns).most_common(1)[0]
            raise InputError(f"{count} columns are named {quoted(name)}. Rename them.{self.hint}")

    def __len__(self) -> int:
        return len(self.places)

    @property
    def width(self) -> int:
        """How many columns there are, but for those that were passed beside the features."""
        return len(self.columns) - self.appended

    @property
    def hint(self) -> str:
        """A sentence to end an error that may come from reading the file wrongly."""
        advice = " If the header was read wrongly, pass --header-row, --no-header or --sep."
        return either("", advice) if self.from_file and self.stored is None else ""

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        shared = self.places, self.place_word, self.notation
        pairs = zip(self.columns, self.cells, strict=True)
        return {name: Column(name, cells, *shared, name in self.categorical) for name, cells in pairs}

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(loosely(name), []).append(name)
        return names

    def matches(self, name: str) -> list[str]:
        """The column called `name`, or else those that differ from it only in case and spaces."""
        return [name] if name in self._by_name else self._loose.get(loosely(name), [])

    def find(self, name: str) -> str:
        """The real name of the one column that `name` means."""
        if len(found := self.matches(name)) > 1:
            raise InputError(f"{name!r} could mean {' or '.join(map(quoted, found))}. Use the exact name.")
        if not found:
            raise InputError(f"There is no column {name!r}. {self.advice(name)}")
        return found[0]

    def advice(self, name: str) -> str:
        """What to tell someone who asked for a column that is not there."""
        return did_you_mean(name, self.columns, "columns") + self.hint

    def column(self, name: str) -> Column:
        """The column that `name` means."""
        return self._by_name[self.find(name)]

    def is_finite_matrix(self, names: Iterable[str]) -> bool:
        """Whether these are exactly the columns of `matrix`, and all its values are finite."""
        same = self.matrix is not None and tuple(names) == self.columns[: self.matrix.shape[1]]
        return same and bool(np.isfinite(self.ranges).all())

    @cached_property
    def ranges(self) -> Array:
        """(2, k) the least and the greatest value in each column of `matrix`, NaN if it has a NaN."""
        matrix = np.asarray(self.matrix)
        if matrix.flags.c_contiguous and len(matrix) > 128 > (width := matrix.shape[1]):
            # Reducing short rows is slow, so many are first laid side by side.
            wide, rest = matrix[: len(matrix) // 32 * 32].reshape(-1, 32 * width), matrix[-32:].ravel()
            matrix = np.concatenate([wide.min(axis=0), wide.max(axis=0), rest]).reshape(-1, width)
        return np.array([matrix.min(axis=0), matrix.max(axis=0)])

    def text(self, name: str) -> NDArray[np.object_]:
        """(n,) the cells' own text, without the spaces around it."""
        return self.column(name).texts

    def copied(self, name: str) -> Any:
        """(n,) the column to write out again: as it is stored in a Parquet file, or else as its text."""
        import pandas as pd

        if self.stored is None:
            return pd.array(self.text(name), dtype="string")
        return pd.arrays.ArrowExtensionArray(self.stored.column(self.find(name)))

    def rows_at(self, places: Indices) -> Indices:
        """The positions of the rows with these places."""
        return np.searchsorted(self.places, places)

    def at(self, places: Indices) -> Self:
        """The rows with these places, which are in order and may repeat."""
        if places is self.places or np.array_equal(places, self.places):
            return self
        rows = self.rows_at(places)
        matrix = None if self.matrix is None else self.matrix[rows]
        first = () if matrix is None or self.cells[0].dtype.kind != "f" else tuple(matrix.T)
        cells = first + tuple(cells[rows] for cells in self.cells[len(first) :])
        return replace(self, cells=cells, places=self.places[rows], matrix=matrix, stored=None)

    def refuse_crossed(self, lower: str, upper: str, crossed: Mask) -> None:
        """Refuse the marked rows, in which an interval's lower end is above its upper end."""
        self.column(lower).refuse(crossed, "Swap or correct them", f"is above the upper end {upper!r}")
