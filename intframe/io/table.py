"""A table: named columns of cells, from a file or from Python."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, InputError, Task, either, setting
from intframe.io.arrays import as_cells, frame_columns, is_frame, is_records
from intframe.io.column import Cells, Column, listed, quoted
from intframe.io.notation import Notation, is_number
from intframe.io.numerals import parse_numbers
from intframe.io.roles import Roles


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as they came, not yet given a meaning.

    Attributes:
        columns: distinct names.
        cells: one (n,) array for each column. Never written to: they may be the caller's own.
        places: (n,) each row's line in its file, or its position from 0 in Python.
        place_word: what `places` counts.
        named: whether the source named the columns. If not, they are matched to a model by position.
        numbered: whether they are a frame's labels 0, 1, ..., which are names only to a model that has them.
        from_file: whether text may stand for other types, as it must in a file.
        untitled: the columns that had a blank name in the header.
        categorical: the columns that the source declares to be categories.
        matrix: (n, k) the first k columns, if they came as one array of numbers.
        boxed: whether they came as an array of boxes, with each lower end just before its upper end.
        skipped: how many empty rows were passed over, not counting blank lines.
        appended: how many of the last columns were passed beside the features, as `y` is.
        index: the columns that were a frame's index, and are features only if they are named.
        stored: the batch of a Parquet file that the cells came from, for columns that are copied as they are.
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
    skipped: int = 0
    appended: int = 0
    index: frozenset[str] = frozenset()
    stored: Any = None

    def __post_init__(self) -> None:
        if len(self._positions) < len(self.columns):
            name, count = Counter(self.columns).most_common(1)[0]
            raise InputError(f"{count} columns are named {quoted(name)}. Rename them. {self.hint()}".strip())

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.columns)}

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(_loosely(name), []).append(name)
        return names

    @cached_property
    def _opened(self) -> dict[str, Column]:
        """The columns that were asked for, kept for what they have worked out."""
        return {}

    def matches(self, name: str) -> list[str]:
        """The column called `name`, or else those that differ from it only in case and spaces."""
        return [name] if name in self._positions else self._loose.get(_loosely(name), [])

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
        near = " or ".join(
            quoted(self._loose[key][0]) for key in get_close_matches(_loosely(name), self._loose)
        )
        advice = f"Did you mean {near}?" if near else f"The columns are {listed(self.columns)}."
        return f"{advice} {self._header_below(name) or self.hint()}".strip()

    def _header_below(self, name: str) -> str:
        """The flag to give, if the name stands in one of a file's first rows."""
        for row, place in enumerate(self.places[:20].tolist() if self.from_file and self.named else ()):
            if any(_loosely(str(cells[row])) == _loosely(name) for cells in self.cells):
                return f"If {self.place_word} {place} is the header, give {setting('header_row', place)}."
        return ""

    def column(self, name: str) -> Column:
        """The column that `name` means."""
        name = self.find(name)
        cells = self.cells[self._positions[name]]
        column = Column(name, cells, self.places, self.place_word, self.notation, name in self.categorical)
        return self._opened.setdefault(name, column)

    def matrix_of(self, names: Sequence[str]) -> Array | None:
        """(n, k) the source's own array, if these are exactly its columns."""
        whole = self.matrix is not None and tuple(names) == self.columns[: self.matrix.shape[1]]
        return self.matrix if whole else None

    def text(self, name: str) -> NDArray[np.object_]:
        """(n,) the cells' own text, without the spaces around it."""
        words, codes = self.column(name).distinct
        return np.array(words, dtype=object)[codes]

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
        """The rows with these places, which are in order."""
        if len(places) == len(self):
            return self
        rows = self.rows_at(places)
        matrix = None if self.matrix is None else self.matrix[rows]
        first = () if matrix is None else tuple(matrix.T)
        cells = first + tuple(cells[rows] for cells in self.cells[len(first) :])
        return replace(self, cells=cells, places=self.places[rows], matrix=matrix, stored=None)

    def hint(self) -> str:
        """What the header suggests has gone wrong in reading the file."""
        if not (self.from_file and self.named) or self.stored is not None:
            return ""
        if 2 * sum(map(is_number, self.columns)) >= len(self.columns):
            return either("", "If the first row is data, pass --no-header: the columns are then c1, c2, ...")
        split = f"If the columns were split wrongly, give {setting('sep')}. " * (len(self.columns) == 1)
        return f"{split}If the header is in another {self.place_word}, give {setting('header_row')}."


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def as_table(X: Any) -> Table:
    """A DataFrame, an (n, d) array or list, or an (n, d, 2) array of boxes, as a table."""
    if isinstance(X, Table):
        return X
    if is_frame(X):
        _check_shape(X.shape)
        given, cells, declared = frame_columns(X, "X")
        names = given or tuple(map(str, range(len(cells))))
        categorical = frozenset(name for name, is_so in zip(names, declared, strict=True) if is_so)
        places = np.arange(len(X))
        return Table(
            names, tuple(cells), places, named=bool(given), numbered=not given, categorical=categorical
        )
    array = as_cells(X, "X")
    _check_shape(array.shape)
    names = tuple(f"x{position + 1}" for position in range(array.shape[1]))
    boxed = array.ndim == 3
    if boxed:
        names = tuple(f"{name}_{end}" for name in names for end in ("lower", "upper"))
        array = array.reshape(len(array), len(names))
    matrix = array.astype(np.float64, copy=False) if names and array.dtype.kind in "fiub" else None
    columns = tuple((array if matrix is None else matrix).T)
    return Table(names, columns, np.arange(len(array)), named=False, matrix=matrix, boxed=boxed)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise InputError(
            f"X must be a table of rows and columns, but its shape is {shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single feature, or X.reshape(1, -1) for a single row."
        )
    if shape[2:] not in ((), (2,)):
        raise InputError(f"X has the shape {shape}. Give (rows, features), or (rows, features, 2) for boxes.")
    if not shape[0]:
        raise InputError(f"X has 0 sample(s) (shape={shape}) while a minimum of 1 is required.")


def from_arrays(
    X: Any,
    y: Any,
    task: Task,
    sample_weight: Any = None,
    groups: Any = None,
) -> tuple[Table, Roles]:
    """The arguments of an estimator's `fit` as one table, and the roles of its columns.

    Rows are matched by position. A model without features may be given None for `X`.
    """
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    table = as_table(np.empty((len(y), 0)) if X is None and hasattr(y, "__len__") else X)
    table, roles = with_target(table, y, Roles(), "y", most=1 if task.has_classes else 2)
    if sample_weight is not None:
        weights = np.full(len(table), sample_weight) if np.isscalar(sample_weight) else sample_weight
        table, (name,) = append(table, weights, "sample_weight")
        roles = replace(roles, weight=name)
    if groups is not None:
        table, (name,) = append(table, groups, "groups")
        roles = replace(roles, group=name)
    return table, roles


def with_target(table: Table, y: Any, roles: Roles, what: str, most: int = 2) -> tuple[Table, Roles]:
    """The table with a target of one column or two, and the roles with their names."""
    table, names = append(table, y, what, most)
    if len(names) == 1:
        return table, replace(roles, target=names[0], lower=None, upper=None)
    flags = [name for name in names if table.column(name).cells.dtype.kind == "b"]
    if is_records(y) and len(flags) == 1:  # As scikit-survival has it: whether the event came, and when.
        time = names[1 - names.index(flags[0])]
        return table, replace(roles, target=time, lower=None, upper=None, event=flags[0])
    return table, replace(roles, target=None, lower=names[0], upper=names[1])


def append(table: Table, values: Any, what: str, most: int = 1) -> tuple[Table, tuple[str, ...]]:
    """The table with one or two more columns, and their names, which are the caller's if those are free."""
    if is_frame(values):
        given, cells, _ = frame_columns(values, what)
        shape = tuple(values.shape)
    elif is_records(values):
        given, shape = values.dtype.names, (len(values), len(values.dtype.names))
        cells = [as_cells(values[name], what) for name in values.dtype.names]
    else:
        array, label = as_cells(values, what), getattr(values, "name", None)
        given, shape = (label,) if label and isinstance(label, str) else None, array.shape
        cells = list(array.T) if array.ndim == 2 else [array]
    if len(shape) not in (1, 2) or shape[0] != len(table) or not 1 <= len(cells) <= most:
        wanted = f"({len(table)},)" + (f", or ({len(table)}, 2) for intervals" if most == 2 else "")
        raise InputError(f"There are {len(table)} rows, so {what} must have the shape {wanted}, not {shape}.")
    columns = list(table.columns)
    for name in given or ((what,) if len(cells) == 1 else ("lower", "upper")):
        while name in columns:
            name += "_"
        columns.append(name)
    longer = replace(
        table, columns=tuple(columns), cells=(*table.cells, *cells), appended=table.appended + len(cells)
    )
    return longer, longer.columns[-len(cells) :]
