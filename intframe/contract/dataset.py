"""Validated rows as arrays, in the data's own units, and how large a table may be."""

import hashlib
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract.errors import InputError, first_few, setting
from intframe.contract.problem import Array, Indices, Mask, RowData, absent
from intframe.contract.sampling import weighted_median

MAX_CATEGORIES = 2_000
"""Distinct values of one text column, and classes of a classifier."""

MAX_COLUMNS = 5_000
"""Features, once each category has a column of its own."""

MAX_CELLS = 500_000_000
"""Training rows times features, which is 4 GB of numbers."""

MAX_COPIES = 1_000_000
"""Rows that counts may add to a table."""

MAX_SHEET_CELLS = 5_000_000
"""Cells in the rectangle that a sheet spans, if fewer than one in twenty are filled."""

MAX_LINE, MAX_LINE_CELLS = 10_000_000, 200_000
"""Characters and cells in one line of a text file."""

_DIGESTED_FEATURES = 4


@dataclass(frozen=True, eq=False)
class Dataset(RowData):
    """Rows that are ready for a fit, a prediction or a metric. A field that does not apply is empty.

    Attributes
    ----------
    features : ndarray of shape (m, d)
        Finite encoded features, or the centres of the boxes. Never write to it: it may be the caller's own.
    names : tuple of str
        The distinct names of the d features.
    weights : ndarray of shape (m,)
        Positive row weights.
    places : ndarray of shape (m,)
        Each row's number in its source, for messages.
    lower, upper : ndarray of shape (m,)
        The target's ends, equal for a point and infinite where open.
    radii : ndarray of shape (m, d)
        The boxes' radii.
    labels : ndarray of shape (m,)
        Positions in `classes`; -1 for a class that the model has not seen.
    classes : tuple of str
        The class names.
    groups : ndarray of shape (m,)
        Codes of rows that stay on one side of every split.
    strata : ndarray of shape (m,)
        The values, as text, within which coverage is calibrated.
    place_word : str
        What `places` counts: the lines of a file, or rows.
    times : ndarray of shape (m,)
        Numbers that order the rows in time.
    around : ndarray of shape (m,)
        The user's own predictions, which the intervals surround.
    dummies : tuple of (int, int)
        For each category, the first of its 0/1 features and the one after its last.
    columns : mapping of str to ndarray of shape (m,)
        In training rows, the side columns that a method asked for, as numbers or texts.
    gaps : ndarray of shape (m, d)
        Which encoded features were filled in: a missing number or date, or all the 0/1 features of a missing
        or unknown category. Empty if there are none. A basis leaves it as it is.
    unknown : ndarray of shape (m, d)
        Those of the `gaps` that stand for a category which training did not have. Empty if there are none.
    weighted : bool
        Whether the user gave the weights.
    entries : ndarray of shape (m,)
        Under delayed entry, the value that each target had to be above for its row to be seen.
    counts : ndarray of shape (m,)
        If the user gave counts, the units that each row stands for, by which `weights` are multiplied. The
        rows have been repeated, so it is 1 unless the counts were too large for that.

    Examples
    --------
    >>> lower, upper = np.array([-np.inf, 2.0]), np.array([1.0, 2.0])
    >>> rows = Dataset(np.zeros((2, 1)), ("x",), np.ones(2), np.array([7, 8]), lower, upper)
    >>> rows.where(np.isinf(rows.lower))
    'row 7'
    >>> rows.censoring
    {'exact': 1, 'open_below': 1, 'open_above': 0, 'bracketed': 0}
    """

    features: Array
    names: tuple[str, ...]
    weights: Array
    places: Indices
    lower: Array = absent()
    upper: Array = absent()
    _: KW_ONLY
    strata: NDArray[np.object_] = absent()
    place_word: str = "row"
    times: Array = absent()
    around: Array = absent()
    dummies: tuple[tuple[int, int], ...] = ()
    gaps: Mask = absent()
    unknown: Mask = absent()
    weighted: bool = False
    entries: Array = absent()
    counts: Array = absent()

    def __len__(self) -> int:
        return len(self.features)

    def units(self, rows: Mask | slice = slice(None)) -> int:
        """How many rows these are in the table that the counts stand for."""
        return round(self.counts[rows].sum()) if len(self.counts) else len(self.places[rows])

    def require_repeated(self, step: str) -> None:
        """Refuse a step that needs a row for each unit, if the counts were too large for that."""
        if (self.counts > 1).any():
            remedy = f"Give a sample of the units, or fit a plain {setting('method', 'tobit')}"
            raise InputError(f"The counts add over {MAX_COPIES:,} rows, too many for {step}. {remedy}.")

    @property
    def open_ended(self) -> Mask:
        """(m,) whether each target has an infinite end."""
        return np.asarray(np.isinf(self.lower) | np.isinf(self.upper))

    @property
    def exchangeable(self) -> bool:
        """Whether every row counts alike and stands alone."""
        alone = not len(self.groups) or len(np.unique(self.groups)) == len(self.groups)
        return alone and bool(self.weights.min() == self.weights.max())

    @property
    def censoring(self) -> dict[str, int]:
        """How many targets are exact, open below, open above and bracketed. A row may be open both ways."""
        below, above, exact = np.isneginf(self.lower), np.isposinf(self.upper), self.lower == self.upper
        counts = map(self.units, [exact, below, above, ~(exact | below | above)])
        return dict(zip(["exact", "open_below", "open_above", "bracketed"], counts, strict=True))

    def digest(self) -> str:
        """One short digest of all the features and targets, whatever the order of the rows."""
        # The user's own model may predict the same row differently, and its prediction is the last feature.
        features = self.features[:, : -1 if len(self.around) else None][:, :_DIGESTED_FEATURES]
        hashes = np.zeros(len(self), np.uint64)
        for column in (self.lower, self.upper, *features.T):
            # Without the last 16 bits, so that a row survives a trip through text.
            hashes ^= (column + 0.0).view(np.uint64) >> np.uint64(16) if len(column) else np.uint64(0)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
        return hashlib.sha256(hashes.sum().tobytes()).hexdigest()[:8]

    def in_time_order(self) -> Self:
        """The rows by their times, if they have any. Ties keep their order."""
        return self.take(np.argsort(self.times, kind="stable")) if len(self.times) else self

    def where(self, rows: Mask) -> str:
        """The marked rows, in words: "lines 3, 7, 9 and 12 more"."""
        return name_places(self.place_word, self.places[rows])


def name_places(word: str, places: Indices) -> str:
    """The first few places, in words."""
    distinct = list(dict.fromkeys(places.tolist()))
    return f"{word}{'s' if len(distinct) > 1 else ''} {first_few(distinct)}"


def check_categories(column: str, count: int, remedy: str) -> None:
    """Refuse a text column with too many distinct values."""
    if count > MAX_CATEGORIES:
        limit = f"the limit of {MAX_CATEGORIES:,}"
        raise InputError(f"Column {column!r} has {count:,} different values, past {limit}. {remedy}")


def check_size(what: str, rows: int, columns: int, remedy: str, bytes_each: int = 0) -> None:
    """Refuse `what` if it is past the limits, or if the system lacks `bytes_each` for each of its numbers."""
    found = f"{what} would have {columns:,} columns of {rows:,} rows"
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(f"{found}, past the limit of {MAX_COLUMNS:,} or {MAX_CELLS:,} cells. {remedy}")
    try:
        np.empty(size := bytes_each * rows * columns, np.uint8)  # It costs nothing until it is written to.
    except MemoryError:
        raise InputError(f"{found} and need {size / 1e9:.1f} GB, but there is less. {remedy}") from None


def target_scale(rows: Dataset) -> tuple[float, float]:
    """Return a robust centre and scale of the target.

    One outlier ruins the standard deviation, and the plain median distance can be 0.

    Parameters
    ----------
    rows : Dataset
        Rows with a point or interval target.

    Returns
    -------
    centre, scale : float
        The weighted median of the target's finite ends, and that of their non-zero distances from it.

    Examples
    --------
    >>> y = np.array([1.0, 2.0, 4.0, 5.0, 900.0])
    >>> target_scale(Dataset(np.zeros((5, 0)), (), np.ones(5), np.arange(5), y, y))
    (4.0, 2.5)
    """
    ends, weights = rows.lower, rows.weights
    if not np.array_equal(rows.lower, rows.upper):
        ends, weights = np.concatenate([rows.lower, rows.upper]), np.tile(weights, 2)
        ends, weights = ends[np.isfinite(ends)], weights[np.isfinite(ends)]
    if not len(ends):
        return 0.0, 1.0
    centre = weighted_median(ends, weights)
    distances = np.abs(ends - centre)
    apart = distances > 0
    return centre, weighted_median(distances[apart], weights[apart]) if apart.any() else 1.0
