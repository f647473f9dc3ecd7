"""A table as the user gives it: named columns of cells, from a file or from Python, and what each is for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, InputError, Mask, either, setting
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
        return self._by_name.get(name) or self._by_name[self.find(name)]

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


_NOT_THE_TARGET = ("around", "censored", "event", "entry", "count")
_ONE_COLUMN = ("target", "lower", "upper", "weight", "group", "time", *_NOT_THE_TARGET)
"""The roles that each name one column."""
BESIDE_X = {"weight": "sample_weight", "group": "groups", "entry": "entry", "count": "counts"}
"""The roles that Python passes as further arguments of `fit`, and the names of those."""


@dataclass(frozen=True)
class Roles:
    """The columns with a special role, and what to do about gaps.

    Attributes
    ----------
    target
        The point target or the class.
    lower, upper
        The ends of an interval target, in place of `target`.
    weight
        Row weights. Not a feature.
    group
        Groups that stay on one side of every split. Not a feature.
    calibrate_by
        The column, or several, within whose values coverage holds. A feature too, unless it is ignored.
    features, ignore
        Each entry is a column's name, or several names with commas between them.
    blank_ends_open
        Whether a blank end of an interval target is infinite.
    missing
        What to do with a row that lacks a feature. A row to predict is never dropped.
    time
        Numbers or dates that order the rows. Not a feature, unless `features` names it.
    around
        The user's own predictions. A feature too, unless it is ignored.
    censored
        Flags that mark a value of the target as a limit, on the side that `censoring` gives.
    event
        Flags that mark a value of the target as exact. Elsewhere it is a lower limit.
    flag_value
        The value that makes the flag in `censored` or `event` true, if that was given as COLUMN=VALUE.
    categorical
        Columns to read as categories, each as COLUMN or COLUMN=REFERENCE.
    intercept_only
        Whether no column is a feature.
    boxes
        Whether a pair like `size_lower` and `size_upper` is one feature, an interval.
    side_columns
        Columns that a method wants beside the features. Only training rows need them.
    not_na
        Numbers that are real values, though they look like codes for "missing".
    entry
        The value that a target had to be above for its row to be seen. Not a feature.
    count
        How many rows each row stands for. Not a feature.
    """

    target: str | None = None
    lower: str | None = None
    upper: str | None = None
    weight: str | None = None
    group: str | None = None
    calibrate_by: str | tuple[str, ...] | None = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    blank_ends_open: bool = False
    missing: Literal["impute", "drop", "error"] = "impute"
    time: str | None = None
    around: str | None = None
    censored: str | None = None
    censoring: Literal["left", "right"] | None = None
    event: str | None = None
    flag_value: str | None = None
    categorical: tuple[str, ...] = ()
    intercept_only: bool = False
    boxes: bool = False
    side_columns: tuple[str, ...] = ()
    not_na: tuple[float, ...] = ()
    entry: str | None = None
    count: str | None = None

    @property
    def ends(self) -> tuple[str, ...]:
        """The target's column, or its two."""
        return tuple(name for name in (self.target, self.lower, self.upper) if name is not None)

    @property
    def reserved(self) -> tuple[str, ...]:
        """The columns that are never features, and in Python no part of `X`."""
        return self.ends + tuple(name for role in BESIDE_X if (name := getattr(self, role)) is not None)

    @property
    def strata(self) -> tuple[str, ...]:
        """The columns of `calibrate_by`."""
        return (self.calibrate_by,) if isinstance(self.calibrate_by, str) else self.calibrate_by or ()

    @property
    def flag(self) -> str | None:
        """The column that says which values of the target are limits."""
        return self.censored or self.event

    def check_target(self) -> None:
        """Refuse a target that is neither one column nor two ends."""
        if len(self.ends) != (2 if self.target is None else 1):
            raise InputError(f"Give {setting('target')}, or {setting('lower')} and {setting('upper')}.")

    def resolve(self, table: Table) -> Self:
        """The same roles, checked, with the table's own spelling of each name."""
        self._check()
        roles = self.with_flag_value(table)
        given = {role: name for role in _ONE_COLUMN if (name := getattr(roles, role)) is not None}
        found: dict[str, Any] = {role: table.find(str(name)) for role, name in given.items()}
        references = self.references(table)
        found["categorical"] = tuple(key if to is None else f"{key}={to}" for key, to in references.items())
        found["features"], found["ignore"] = _listed(table, self.features), _listed(table, self.ignore)
        strata = tuple(map(table.find, self.strata))
        found["calibrate_by"] = strata[0] if len(strata) == 1 else strata or None
        roles = replace(roles, **found, side_columns=tuple(map(table.find, self.side_columns)))
        uses = {"features": roles.features, "categorical": references, "calibrate_by": strata}
        uses |= {role: (getattr(roles, role),) for role in _NOT_THE_TARGET}
        for name, role in ((name, role) for name in roles.ends for role in uses if name in uses[role]):
            raise InputError(f"Column {name!r} is the target, so take it out of {setting(role)}.")
        return roles

    def _check(self) -> None:
        self.check_target()
        for role in _ONE_COLUMN:
            if not isinstance(name := getattr(self, role), str | int | None):
                raise InputError(f"{setting(role)} takes the name of a column, not a {type(name).__name__}.")
        censored, event = setting("censored"), setting("event")
        if self.censoring not in (None, "left", "right"):
            raise InputError(f"{setting('censoring')} must be left or right, not {self.censoring!r}.")
        if (self.censored and self.event) or (self.flag and self.target is None):
            raise InputError(f"Give {censored} or {event}, not both, and only beside a target of one column.")
        if self.censoring == "right" and self.flag is None:
            raise InputError(f"{setting('censoring')} is the side of the flags in {censored}. Give that too.")
        if self.intercept_only and self.features:
            raise InputError(f"Give {setting('intercept_only')} or {setting('features')}, not both.")

    def with_flag_value(self, table: Table) -> Self:
        """The roles, with a flag that was given as COLUMN=VALUE taken apart."""
        if not isinstance(self.flag, str) or "=" not in self.flag or table.matches(self.flag):
            return self
        ((name, value),) = _split_entry(table, self.flag)
        return replace(self, censored=self.censored and name, event=self.event and name, flag_value=value)

    def references(self, table: Table) -> dict[str, str | None]:
        """Each column that is declared categorical, and its reference level if one was chosen."""
        return dict(pair for entry in self.categorical for pair in _split_entry(table, entry))

    def offered(self, columns: tuple[str, ...]) -> list[str]:
        """The columns that may become features, in the table's order."""
        others = {*self.reserved, self.time, self.flag, *self.side_columns}
        wanted = set(self.features) or set(columns) - others
        ignored = set(columns if self.intercept_only else self.ignore)
        return [name for name in columns if (name in wanted or name == self.around) and name not in ignored]


def _split_entry(table: Table, entry: str) -> list[tuple[str, str | None]]:
    """The columns of one entry, with their references. Names and levels may themselves hold a `=`."""
    if "=" not in entry or table.matches(entry):
        return [(name, None) for name in _listed(table, (entry,))]
    cuts = [cut for cut, letter in enumerate(entry) if letter == "="]
    cut = next((cut for cut in reversed(cuts) if table.matches(entry[:cut])), cuts[0])
    return [(table.find(entry[:cut]), entry[cut + 1 :].strip())]


def _listed(table: Table, entries: tuple[str, ...]) -> tuple[str, ...]:
    """The columns that the entries name. Names may hold commas, so the longest run that is a name wins."""
    names = []
    for entry in entries:
        parts = entry.split(",")
        while parts:
            runs = range(min(len(parts), 1 + max(name.count(",") for name in table.columns)), 0, -1)
            length = next((run for run in runs if table.matches(",".join(parts[:run]))), 1)
            name, parts = ",".join(parts[:length]), parts[length:]
            if name.strip():
                names.append(table.find(name))
    return tuple(dict.fromkeys(names))
