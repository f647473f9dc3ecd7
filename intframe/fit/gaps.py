"""Values that were filled in. A model learns from the common gaps, and allows for any value in the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, Dataset, Mask, blurred_quantile
from intframe.data.features import Category, singles
from intframe.data.schema import Schema

_ROWS_TO_LEARN = 30
"""With so many missing values in training, a column gets a feature that marks them."""
_SHARES, _LEVELS_TRIED = tuple(step / 6 for step in range(7)), 12
"""The numbers tried for a gap, as shares of the column's range; and the most levels of a category."""
_TAIL = 0.1
"""Where training had some gaps, a gap is taken to hide a usual value: one that is in neither such tail."""

Outputs = Callable[[Dataset], Array]
"""From rows to their (outputs, m) values, of which the first two are the centre and the width."""


def common_gaps(rows: Dataset) -> tuple[int, ...]:
    """The first feature of each column that is missing often enough to learn what that means."""
    if not len(rows.gaps):
        return ()
    missing = _missing(rows)
    within = {j for first, last in rows.dummies for j in range(first + 1, last)}
    return tuple(j for j in np.flatnonzero(missing.sum(axis=0) >= _ROWS_TO_LEARN).tolist() if j not in within)


def with_gap_features(rows: Dataset, marked: tuple[int, ...]) -> Dataset:
    """The rows with one more feature for each of the `marked` ones, which is 1 where that is missing."""
    if not marked:
        return rows
    flags = _missing(rows)[:, marked] if len(rows.gaps) else np.zeros((len(rows), len(marked)))
    starts = {first for first, _ in rows.dummies}
    columns = (rows.names[j].partition("=")[0] if j in starts else rows.names[j] for j in marked)
    names = (*rows.names, *(f"{column} is missing" for column in columns))
    return replace(rows, features=np.column_stack([rows.features, flags]), names=names)


def _missing(rows: Dataset) -> Mask:
    return rows.gaps & ~rows.unknown if len(rows.unknown) else rows.gaps


@dataclass(frozen=True)
class PossibleValues:
    """The values to try for one column where it was filled in.

    Attributes
    ----------
    first, last : int
        The column's features.
    values : tuple of float
        Numbers across its training range; or the positions of a category's most extreme levels.
    caution : float
        Where the model learned from the column's gaps, it did so from few rows. What it adds to the width for
        a gap grows by this share, which is about two standard errors.
    """

    first: int
    last: int
    values: tuple[float, ...]
    categorical: bool
    caution: float = 0.0

    def tried(self, rows: Dataset) -> Dataset:
        """All the rows with the first value, then all with the second, and so on."""
        copies = rows.take(np.tile(np.arange(len(rows)), len(self.values)))
        values = np.repeat(self.values, len(rows))[:, None]
        if self.categorical:
            values = values == np.arange(self.last - self.first)
        copies.features[:, self.first : self.last] = values
        return copies


def possible_values(
    schema: Schema, rows: Dataset, outputs: Outputs, inside: bool
) -> tuple[PossibleValues, ...]:
    """What to try for each column. Among many levels, those count that move a mean row's edges furthest.

    With `inside`, no number is beyond those of the rows, where a term such as a logarithm may have no value.
    """
    gaps = rows.gaps.sum(axis=0).tolist() if len(rows.gaps) else [0] * len(schema.names)
    found, first = [], 0
    for feature in singles(schema.features):
        last, caution = first + len(feature.names), 2 / gaps[first] ** 0.5 if gaps[first] else 0.0
        if isinstance(feature, Category):
            every = PossibleValues(first, last, tuple(range(last - first)), True, caution)
            found.append(_extreme_levels(every, rows, outputs) if last - first > _LEVELS_TRIED else every)
        else:
            low, high = feature.low, feature.high
            if gaps[first] or inside:
                known, tail = (~rows.gaps[:, first], _TAIL) if gaps[first] else (slice(None), 0.0)
                values, weights = rows.features[known, first], rows.weights[known]
                low, high = (blurred_quantile(values, weights, share) for share in (tail, 1 - tail))
            numbers = tuple(low * (1 - share) + high * share for share in _SHARES)
            found.append(PossibleValues(first, last, numbers, False, caution))
        first = last
    return tuple(found)


def _extreme_levels(every: PossibleValues, rows: Dataset, outputs: Outputs) -> PossibleValues:
    """With only the levels that give a mean row the lowest lower edges and the highest upper edges."""
    mean = replace(rows.take(slice(1)), features=rows.features.mean(axis=0)[None], gaps=rows.gaps[:0])
    lower, upper = _edges(outputs(every.tried(mean)))
    # Where levels of one row are common, so are new levels, and they are like the usual ones.
    singletons = ((rows.features[:, every.first : every.last] == 1).sum(axis=0) == 1).sum()
    skipped = int(_TAIL * len(lower)) if singletons > 2 else 0
    extreme = np.argsort([lower, -upper])[:, skipped : skipped + _LEVELS_TRIED // 2]
    return replace(every, values=tuple(np.unique(extreme).tolist()))


def unlearned_gaps(rows: Dataset, column: PossibleValues, marked: tuple[int, ...]) -> Mask:
    """(m,) the rows with a gap in this column that the model has not learned from."""
    gaps = rows.unknown if column.first in marked else rows.gaps
    return gaps[:, column.first] if len(gaps) else np.zeros(len(rows), bool)


def widths_for_any_value(
    rows: Dataset,
    filled: Array,
    possible: tuple[PossibleValues, ...],
    marked: tuple[int, ...],
    outputs: Outputs,
) -> Array:
    """(m,) widths around the centres of `filled` that hold the interval of each value that a gap may hide.

    Where a row has several gaps, their effects on each edge add up.
    """
    lower, upper = _edges(filled)
    missing = _missing(rows)
    below, above, caution = np.zeros((3, len(rows)))
    for each in possible:
        if each.first in marked:
            caution = np.maximum(caution, each.caution * missing[:, each.first])
        own = np.flatnonzero(unlearned_gaps(rows, each, marked))
        if len(own):
            lowers, uppers = _edges(outputs(each.tried(rows.take(own)))).reshape(2, -1, len(own))
            below[own] += np.maximum(lower[own] - lowers.min(axis=0), 0)
            above[own] += np.maximum(uppers.max(axis=0) - upper[own], 0)
    extra, learned = 2 * np.maximum(below, above), np.flatnonzero(caution)
    if len(learned):
        unmarked = outputs(replace(rows.take(learned), gaps=rows.gaps[:0]))[1]
        extra[learned] += caution[learned] * np.maximum(filled[1, learned] - unmarked, 0)
    return np.asarray(np.where(extra > 0, np.maximum(filled[1], 0) + extra, filled[1]))


def _edges(outputs: Array) -> Array:
    """(2, m) the lower and the upper edges."""
    return np.asarray(outputs[0] + np.array([[-0.5], [0.5]]) * np.maximum(outputs[1], 0))
