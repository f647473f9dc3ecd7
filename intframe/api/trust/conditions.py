"""The columns by which rows may be sliced, and the conditions that each of them offers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from intframe.contract import Array, Dataset, InputError, Mask, Predictions, sample
from intframe.contract.notes import note
from intframe.data.table import Table
from intframe.data.variables import Variable, read_variable

FINE = tuple(np.linspace(0.0125, 0.9875, 79).tolist())
COARSE = (0.02, 0.05, *np.linspace(0.1, 0.9, 9).tolist(), 0.95, 0.98)
"""The quantiles at which a number is cut: alone, and in a pair of columns."""

_TELLING_CORRELATION, _COMBINED_FEATURES = 0.9, 100


class Conditions:
    """A column cut into bins, of which the last holds the gaps. A condition is a run of bins.

    It is one of the commonest levels, or a range between two of the `quantiles`, or being missing.

    Attributes
    ----------
    edges : ndarray of shape (bins - 1,)
        The least value of each bin, or its level. The rare levels share a bin, which is in no condition.
    bins : ndarray of shape (m,)
        Each row's bin.
    members : ndarray of shape (conditions, bins)
        Where each condition holds.
    """

    def __init__(self, variable: Variable, quantiles: Sequence[float]) -> None:
        known = variable.values[~(gaps := np.isnan(variable.values))]
        edges, codes, counts = np.unique(known, return_inverse=True, return_counts=True)
        if variable.levels:
            order, count = np.argsort(-counts, kind="stable"), min((counts >= 5).sum(), 8 * len(quantiles))
            edges, codes = np.r_[edges[order[:count]], -1], np.minimum(order.argsort(), count)[codes]
            first = last = np.arange(count)
        else:
            if len(edges) > len(quantiles) + 12:
                edges = _rounded(np.unique(np.quantile(known, [0, *quantiles], method="lower")))
                codes = np.searchsorted(edges[1:], known, side="right")
            first, last = np.triu_indices(len(edges))
        self.variable, self.edges, self.bins = variable, edges, np.full(len(gaps), len(edges))
        self.bins[~gaps], every = codes, np.arange(len(edges) + 1)
        self.members = np.vstack([(first[:, None] <= every) & (every <= last[:, None]), every == len(edges)])

    def rows(self, condition: int, margin: int = 0) -> Mask:
        """(m,) where a condition holds. A range of numbers is made longer by `margin` bins at each end."""
        first, last = np.flatnonzero(self.members[condition])[[0, -1]]
        if not self.variable.levels and last < len(self.edges):
            first, last = first - margin, min(last + margin, len(self.edges) - 1)
        return np.asarray((first <= self.bins) & (self.bins <= last))

    def text(self, condition: int) -> str:
        """A condition in words, from which a user can find exactly its rows."""
        name, count, own = self.variable.name, len(self.edges), self.variable.values[self.rows(condition)]
        first, last = np.flatnonzero(self.members[condition])[[0, -1]]
        if first == count or own.min() == own.max():
            return f"{name} is missing" if first == count else f"{name} = {self.variable.text(own[0])}"
        low, high = (self.variable.text(self.edges[at % count]) for at in (first, last + 1))
        if last + 1 == count:
            return f"{name} >= {low}" if first else f"{name} is not missing"
        return f"{low} <= {name} < {high}" if first else f"{name} < {high}"


def _rounded(edges: Array) -> Array:
    """The edges, each with the fewest digits that keep it near its place."""
    steps = np.minimum(np.diff(edges), np.diff(edges[1:], append=np.inf))
    digits = np.ceil(-np.log10(steps / 2)).astype(int)
    return np.unique([edges[0], *map(round, edges[1:].tolist(), digits.tolist())])


def other_variables(
    table: Table, used: Sequence[str], rows: Dataset, predicted: Predictions
) -> Iterator[Variable]:
    """The table's columns at these rows, but for those that are `used` and any that follow the target."""
    known, table = {name for each in used for name in table.matches(each)}, table.at(rows.places)
    for name in (name for name in table.columns if name not in known):
        with suppress(InputError):  # A column that no model needs may be unreadable.
            if _follows_target(variable := read_variable(table, name), rows, predicted):
                text = f"Column {name!r} seems to be made from the target, so no weak slice is sought in it."
                note(text, about=("made from the target", name))
            else:
                yield variable


def _follows_target(variable: Variable, rows: Dataset, predicted: Predictions) -> bool:
    """Whether the column is a function of the target, such as its band or its ratio, or nearly its error.

    Rows that are chosen by their outcome are missed more often under any model, so that is no fault.
    """
    cut = Conditions(variable, FINE)
    chosen = np.flatnonzero(cut.bins < len(cut.edges) - bool(variable.levels))
    chosen = chosen[sample(len(chosen), 2_000)]
    chosen = chosen[cut.bins[chosen].argsort()]
    bins, rows, predicted = cut.bins[chosen], rows.take(chosen), predicted.take(chosen)
    present, starts = np.unique(bins, return_index=True)
    target = np.where(np.isfinite(rows.lower), rows.lower, rows.upper)
    worded = bool({level.lower() for level in variable.levels} - {"true", "false", ""})
    if len(present) < 2 + worded:
        return False

    def separates(values: Array) -> Mask:
        """Whether no two bins overlap: in the values, and in their ratio to, or sum with, each feature."""
        features = rows.features.T[: _COMBINED_FEATURES * (len(present) > 10)]
        forms = np.vstack(
            [values, values / features, values * features, values - features, values + features]
        )
        forms = np.where(np.isfinite(forms), forms, np.nan)
        low, high = (np.sort(end.reduceat(forms, starts, axis=1)) for end in (np.fmin, np.fmax))
        return np.asarray((high[:, :-1] <= low[:, 1:]).all(axis=1))

    with np.errstate(all="ignore"):
        error, width = target - predicted.prediction, predicted.upper - predicted.lower
        errors = [each / unit for each in (error, np.abs(error)) for unit in (1, width, np.abs(target))]
        ranks = [np.searchsorted(np.sort(each), each) for each in (bins, predicted.covers(rows), *errors)]
        is_error = not worded and (np.abs(np.asarray(np.corrcoef(ranks))[0, 1:]) > _TELLING_CORRELATION).any()
        return bool(is_error or (separates(target) & ~separates(predicted.prediction)).any())
