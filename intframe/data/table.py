"""A table: named columns of cells, from a file or from Python."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, InputError, Mask, either, setting
from intframe.contract.errors import did_you_mean
from intframe.data.column import Cells, Column, parse_numbers, quoted
from intframe.data.notation import Notation, is_number, loosely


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
        if len(self._positions) < len(self.columns):
            name, count = Counter(self.columns).most_common(1)[0]
            raise InputError(f"{count} columns are named {quoted(name)}. Rename them. {self.hint()}".strip())

    def __len__(self) -> int:
        return len(self.places)

    @property
    def width(self) -> int:
        """How many columns there are, but for those that were passed beside the features."""
        return len(self.columns) - self.appended

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.columns)}

    @cached_property
    def _opened(self) -> dict[str, Column]:
        """The columns that were asked for, kept for what they have worked out."""
        return {}

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(loosely(name), []).append(name)
        return names

    def matches(self, name: str) -> list[str]:
        """The column called `name`, or else those that differ from it only in case and spaces."""
        return [name] if name in self._positions else self._loose.get(loosely(name), [])

    def find(self, name: str) -> str:
        """The real name of the one column that `name` means."""
        found = self.matches(name)
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{name!r} could mean {' or '.join(map(quoted, found))}. Use the exact name.")
        raise InputError(f"There is no column {name!r}. {self.advice(name)}")

    def advice(self, name: str) -> str:
        """What to tell someone who asked for a column that is not there."""
        advice = did_you_mean(name, self.columns, "columns")
        for row, place in enumerate(self.places[:20].tolist() if self.from_file and self.named else ()):
            if any(loosely(str(cells[row])) == loosely(name) for cells in self.cells):
                flag = setting("header_row", place)
                return f"{advice} If {self.place_word} {place} is the header, give {flag}."
        return f"{advice} {self.hint()}".strip()

    def column(self, name: str) -> Column:
        """The column that `name` means."""
        if (name := self.find(name)) not in self._opened:
            cells, declared = self.cells[self._positions[name]], name in self.categorical
            self._opened[name] = Column(name, cells, self.places, self.place_word, self.notation, declared)
        return self._opened[name]

    def is_finite_matrix(self, names: Iterable[str]) -> bool:
        """Whether these are exactly the columns of `matrix`, and all its values are finite."""
        same = self.matrix is not None and tuple(names) == self.columns[: self.matrix.shape[1]]
        return same and bool(np.isfinite(self.ranges).all())

    @cached_property
    def ranges(self) -> Array:
        """(2, k) the least and the greatest value in each column of `matrix`, NaN if it has a NaN."""
        matrix = np.asarray(self.matrix)
        width = matrix.shape[1]
        if matrix.flags.c_contiguous and len(matrix) > 128 > width:
            # Reducing short rows is slow, so many are first laid side by side.
            wide, rest = matrix[: len(matrix) // 128 * 128].reshape(-1, 128 * width), matrix[-128:].ravel()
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

    def is_text(self, name: str) -> bool:
        """Whether the column holds mostly words. True and False are words."""
        column = self.column(name)
        values, strays = parse_numbers(column)
        numbers = np.flatnonzero(~np.isnan(values))
        if column.categorical or strays.sum() > len(numbers):
            return True
        return len(numbers) > 0 and str(column.cells[numbers[0]]).strip().lower() in ("true", "false")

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

    def hint(self) -> str:
        """What the header suggests has gone wrong in reading the file."""
        if not (self.from_file and self.named) or self.stored is not None:
            return ""
        if 2 * sum(map(is_number, self.columns)) >= len(self.columns):
            return either("", "If the first row is data, pass --no-header: the columns are then c1, c2, ...")
        split = f"If the columns were split wrongly, give {setting('sep')}. " * (len(self.columns) == 1)
        return f"{split}If the header is in another {self.place_word}, give {setting('header_row')}."
