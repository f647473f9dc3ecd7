"""Weak slices: rows that one or two columns describe, and that are missed more often than chance explains.

Every condition on a column, and every pair of conditions on two columns, is a candidate. `_FALSE_REPORTS` is
divided equally among the columns or the pairs, and then among their conditions (Bonferroni). Neither the
candidates nor their shares depend on the misses.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations

import numpy as np
import scipy

from intframe.contract import Array, Dataset, Indices, InputError, Mask, Predictions, sample
from intframe.contract.errors import note
from intframe.contract.sampling import effective_groups, effective_rows, group_codes
from intframe.data.table import Table
from intframe.fit.profile import Variable, read_variable

_FALSE_REPORTS = {1: 0.09, 2: 0.01}
"""The chances allowed for a false report on one column and on two. So a pair must earn its second column."""
TOLERATED_MISSES = 1.2
"""Up to this multiple of the promised misses is no weakness, however many rows prove it."""

_MOST_SLICES, _PAIRED_COLUMNS, _TRIED = 8, 20, 5

_FINE = tuple(np.linspace(0.0125, 0.9875, 79).tolist())
_COARSE = (0.02, 0.05, *np.linspace(0.1, 0.9, 9).tolist(), 0.95, 0.98)
"""The quantiles at which a number is cut: alone, and in a pair of columns."""

_NEARLY_EQUAL, _RELATED = 0.9, 0.2
"""The rank correlations above which a column is the size of the errors, or rises and falls with them."""
_JUDGED_ROWS, _JUDGED_FEATURES = 2_000, 100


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


Found = tuple[str, list[str], Indices]
"""A slice's description, its columns and its rows."""
Candidate = tuple[float, float, list[tuple[Conditions, int]]]
"""The evidence against a slice, net of the search; the p-value that it must be below; and its conditions."""


def weak_slices(
    variables: Iterable[Variable], rows: Dataset, predicted: Predictions
) -> tuple[list[Found], Mask]:
    """The slices, from the clearest down, and (m,) the rows that are neither in nor next to any.

    A slice must be covered less than was promised, and less than the rows as a whole. Its rows are then set
    aside, so that the next slice is no variant of it.
    """
    missed, others, found = ~predicted.covers(rows), np.ones(len(rows), bool), list[Found]()
    columns = [(Conditions(each, _FINE), Conditions(each, _COARSE)) for each in variables]
    promised = 1 - predicted.coverage if predicted.coverage else rows.mean(missed)
    while len(found) < _MOST_SLICES and missed[others].any():
        weights = others * rows.weights / rows.weights.max()
        usual = max(promised, np.average(missed, weights=weights))
        search = partial(_candidates, missed=missed, usual=usual, least=TOLERATED_MISSES * promised)
        for _, threshold, parts in search(columns, weights):
            own = np.all([column.rows(condition) for column, condition in parts], axis=0)
            if _p_value(rows.take(own & others), missed[own & others], usual) < threshold:
                break
        else:
            break
        # A pair was found on coarse bins, so each of its ranges is sought again within the other's rows.
        for at in (0, 1) if len(parts) == 2 else ():
            alone, (other, condition) = [pair for pair in columns if parts[at][0] in pair], parts[1 - at]
            if finer := search(alone, weights * other.rows(condition)):
                parts[at] = finer[0][2][0]
        own = np.all([column.rows(condition) for column, condition in parts], axis=0)
        description = " and ".join(column.text(condition) for column, condition in parts)
        found.append((description, [column.variable.name for column, _ in parts], np.flatnonzero(own)))
        # The true ends of a range lie within a bin or two of those found.
        others &= ~np.all([column.rows(condition, margin=2) for column, condition in parts], axis=0)
    return found, others


def divergence(share: Array, expected: Array | float) -> Array:
    """Kullback and Leibler's D. A share of n rows lies that far out with a chance below exp(-n D)."""
    entropy = scipy.special.rel_entr
    return np.asarray(entropy(share, expected) + entropy(1 - share, 1 - expected))


def _candidates(
    columns: Sequence[tuple[Conditions, Conditions]], weights: Array, missed: Mask, usual: float, least: float
) -> list[Candidate]:
    """The slices that may be significant and miss a share above `least`, with the clearest first."""
    summed = weights, weights * missed, weights**2

    def best(family: Sequence[Conditions]) -> list[Candidate]:
        shape = [each.members.shape[1] for each in family]
        cells = np.ravel_multi_index([each.bins for each in family], shape)
        totals = np.reshape([np.bincount(cells, each, math.prod(shape)) for each in summed], (3, *shape))
        for each in family:
            totals = np.tensordot(totals, each.members, (1, 1))
        weak = np.nonzero(totals[1] > max(usual, least) * totals[0] * (1 + 1e-9))
        weight, misses, squares = (each[weak] for each in totals)
        threshold = _FALSE_REPORTS[len(family)] / math.comb(len(columns), len(family)) / totals[0].size
        evidence = weight**2 / squares * divergence(np.minimum(misses / weight, 1), usual) + np.log(threshold)
        return [
            (evidence[at], threshold, [(each, own[at]) for each, own in zip(family, weak, strict=True)])
            for at in np.argsort(-evidence, kind="stable")[:_TRIED]
        ]

    singles = [best([fine]) for fine, _ in columns]
    # Of many columns, those that say most alone are paired. The thresholds still allow for all the pairs.
    ranked = np.argsort([-own[0][0] if own else np.inf for own in singles], kind="stable")
    pairs = map(best, combinations([columns[at][1] for at in sorted(ranked[:_PAIRED_COLUMNS])], 2))
    # The evidence comes from a bound on the p-value, so a slice that falls a little short is still tested.
    return sorted((each for own in (*singles, *pairs) for each in own if each[0] > -5), key=lambda c: -c[0])


def _p_value(rows: Dataset, missed: Mask, usual: float) -> float:
    """The chance of so large a share of misses if each row is missed with the `usual` chance."""
    share, size = rows.mean(missed), effective_rows(rows.weights)
    binomial = float(scipy.special.betainc(share * size, (1 - share) * size + 1, usual))
    if rows.exchangeable:
        return binomial
    # A few heavy rows or groups make the binomial tail too thin, so Student's test on their sums must agree.
    codes, weights = group_codes(len(rows), rows.groups), rows.weights / rows.weights.sum()
    units = effective_groups(weights, rows.groups)
    if units < 2:
        return 1.0
    variance = np.square(np.bincount(codes, weights * (missed - share))).sum() * units / (units - 1)
    student = scipy.special.stdtr(units - 1, (usual - share) / math.sqrt(variance + 1e-300))
    # Groups that happen to be alike show no variance. Each of them may reach this share with Markov's chance.
    return max(binomial, float(student), float((usual / share) ** units) * bool(len(rows.groups)))


def other_variables(
    table: Table, used: Sequence[str], rows: Dataset, predicted: Predictions
) -> Iterator[Variable]:
    """The table's columns at these rows, but for those that are `used` and any that follow the target."""
    known, table = {name for each in used for name in table.matches(each)}, table.at(rows.places)
    for name in (name for name in table.columns if name not in known):
        with suppress(InputError):  # A column that no model needs may be unreadable.
            if _follows_outcome(variable := read_variable(table, name), rows, predicted):
                text = f"Column {name!r} follows the target or its errors, so no weak slice is sought in it."
                note(f"{text} If it is known before the outcome, make it a feature.", about=("outcome", name))
            else:
                yield variable


def _follows_outcome(variable: Variable, rows: Dataset, predicted: Predictions) -> bool:
    """Whether the column is a band of the target, the size of its error, or a number that moves with that.

    Rows that are chosen by their outcome are missed more often under any model, so that is no fault.
    """
    cut = Conditions(variable, _FINE)
    chosen = np.flatnonzero(cut.bins < len(cut.edges) - bool(variable.levels))
    chosen = chosen[sample(len(chosen), _JUDGED_ROWS)]
    chosen = chosen[cut.bins[chosen].argsort()]
    starts = np.unique(cut.bins[chosen], return_index=True)[1]
    values, rows, predicted = variable.values[chosen], rows.take(chosen), predicted.take(chosen)
    target = np.where(np.isfinite(rows.lower), rows.lower, rows.upper)

    def is_banded(numbers: Array) -> bool:
        low, high = (np.sort(end.reduceat(numbers, starts)) for end in (np.fmin, np.fmax))
        return bool((high[:-1] <= low[1:]).all())

    if len(starts) < 2:
        return False
    if {level.lower() for level in variable.levels} - {"true", "false", ""}:
        return len(starts) > 2 and is_banded(target) and not is_banded(predicted.prediction)
    with np.errstate(all="ignore"):
        error = target - predicted.prediction
        sizes = [np.abs(error / unit) for unit in (1, predicted.upper - predicted.lower, target)]
        if (np.abs(_correlations(_ranks(values, predicted.covers(rows), *sizes))) > _NEARLY_EQUAL).any():
            return True
        known = _ranks(predicted.prediction, *rows.features.T[:_JUDGED_FEATURES])
        moves = len(starts) > 10 and not variable.dated and _move_together(_ranks(values, error), known)
    return moves or (is_banded(target) and not is_banded(predicted.prediction))


def _move_together(pair: Array, known: Array) -> bool:
    """Whether two (m,) variables are correlated given the (k, m) known ones, in both halves of the first.

    A second outcome goes with the errors throughout, while a bias in a range of a column shows in one half.
    """
    rest = pair - np.linalg.lstsq(known.T, pair.T)[0].T @ known
    halves = [_correlations(rest[:, half])[0] for half in np.array_split(rest[0].argsort(), 2)]
    return bool(max(min(halves), -max(halves)) > _RELATED + 2 / math.sqrt(rest.shape[1]))


def _correlations(variables: Array) -> Array:
    """Those of the first of (k, m) variables with each of the others."""
    return np.asarray(np.corrcoef(variables))[0, 1:]


def _ranks(*columns: Array | Mask) -> Array:
    """(k, m) the ranks within each column, less their mean."""
    ranks = np.array([np.searchsorted(np.sort(each), each) for each in columns])
    return np.asarray(ranks - ranks.mean(axis=1, keepdims=True))
