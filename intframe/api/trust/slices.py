"""Weak slices: rows that one or two columns describe, and that are missed more often than chance explains.

Every condition on a column, and every pair of conditions on two columns, is a candidate. `_FALSE_REPORTS` is
divided equally among the columns or the pairs, and then among their conditions (Bonferroni). Neither the
candidates nor their shares depend on the misses.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from intframe.api.trust.conditions import COARSE, FINE, Conditions
from intframe.contract import Array, Dataset, Indices, Mask, Predictions
from intframe.contract.sampling import effective_groups, effective_rows, group_codes
from intframe.data.variables import Variable

_FALSE_REPORTS = {1: 0.09, 2: 0.01}
"""The chances allowed for a false report on one column and on two. So a pair must earn its second column."""
TOLERATED_MISSES = 1.2
"""Up to this multiple of the promised misses is no weakness, however many rows prove it."""

_MOST_SLICES, _PAIRED_COLUMNS, _TRIED = 8, 20, 5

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
    columns = [(Conditions(each, FINE), Conditions(each, COARSE)) for each in variables]
    promised = 1 - predicted.coverage if predicted.coverage else np.average(missed, weights=rows.weights)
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
            parts[at] = next(
                (each[2][0] for each in search(alone, weights * other.rows(condition))), parts[at]
            )
        own = np.all([column.rows(condition) for column, condition in parts], axis=0)
        description = " and ".join(column.text(condition) for column, condition in parts)
        found.append((description, [column.variable.name for column, _ in parts], np.flatnonzero(own)))
        # The true ends of a range lie within a bin or two of those found.
        others &= ~np.all([column.rows(condition, margin=2) for column, condition in parts], axis=0)
    return found, others


def divergence(share: Array, expected: Array | float) -> Array:
    """Kullback and Leibler's D. A share of n rows lies that far out with a chance below exp(-n D)."""
    from scipy.special import rel_entr

    return np.asarray(rel_entr(share, expected) + rel_entr(1 - share, 1 - expected))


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
    from scipy.special import betainc, stdtr

    share, size = float(np.average(missed, weights=rows.weights)), effective_rows(rows.weights)
    binomial = float(betainc(share * size, (1 - share) * size + 1, usual))
    if rows.exchangeable:
        return binomial
    # A few heavy rows or groups make the binomial tail too thin, so Student's test on their sums must agree.
    codes, weights = group_codes(len(rows), rows.groups), rows.weights / rows.weights.sum()
    units = effective_groups(weights, rows.groups)
    if units < 2:
        return 1.0
    variance = np.square(np.bincount(codes, weights * (missed - share))).sum() * units / (units - 1)
    student = stdtr(units - 1, (usual - share) / math.sqrt(variance + 1e-300))
    # Groups that happen to be alike show no variance. Each of them may reach this share with Markov's chance.
    return max(binomial, float(student), float((usual / share) ** units) * bool(len(rows.groups)))
