"""Conformal calibration: quantiles of held-out scores, within groups that are disjoint or that overlap."""

import json
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, InputError, Mask, group_codes, setting, weighted_quantile
from intframe.contract.calibrator import Bands, Calibrator, HeldOut, Side, by_stratum
from intframe.contract.sampling import conformal_quantile, effective_rows, independent_rows, rows_to_calibrate

Group = tuple[str, str]
"""A column, and one of its values."""

_STEPS, _LARGEST = 1024, 1e9
"""`Overlap` rounds scores up to so many steps in a unit, to keep its problem small, and cuts wild ones."""


@dataclass(frozen=True, eq=False)
class Scores:
    """One stratum's signed scores, sorted so that none can be traced to its row.

    To keep files small, what can be derived is left empty.

    Attributes
    ----------
    upper, lower : ndarray of shape (n,)
        For point targets, one is minus the other.
    weights, groups : ndarray of shape (n,)
        Empty where all rows count alike, and stand alone.
    both : ndarray of shape (n,) or None
        The two-sided scores, where they are not simply the larger of the others.
    """

    upper: Array
    lower: Array
    weights: Array
    groups: Indices
    both: Array | None = None

    @classmethod
    def of(cls, rows: HeldOut) -> Self:
        rows = rows.take(cls.order(rows))
        upper, lower = rows.scores("upper"), rows.scores("lower")
        groups = group_codes(len(rows), rows.groups)
        # Groups are numbered anew, in the order of their least scores.
        groups = np.argsort(np.argsort(np.unique(groups, return_index=True)[1]))[groups]
        return cls(
            upper,
            lower[:0] if np.array_equal(lower, -upper) else lower,
            rows.weights if np.ptp(rows.weights) else rows.weights[:0],
            groups if groups.max() + 1 < len(rows) else groups[:0],
            rows.scores() if len(rows.bands.slack) else None,
        )

    @staticmethod
    def order(rows: HeldOut) -> Indices:
        """The positions of the rows, in the order in which their scores are stored."""
        return np.argsort(rows.scores("upper"), kind="stable")

    @cached_property
    def _quantiles(self) -> dict[tuple[float, Side, float], float]:
        """Those that were asked for, so that a server does not sort the scores for every row."""
        return {}

    def quantile(self, level: float, side: Side, assurance: float = 0.0) -> float:
        """The conformal quantile, raised as far as the rows of one group are missed together."""
        if (goal := (level, side, assurance)) in self._quantiles:
            return self._quantiles[goal]
        scores, weights = self.side(side), self.row_weights()
        quantile = conformal_quantile(scores, weights, level)
        if len(self.groups) or assurance:
            count = self.independent(level, side)
            share = _assured_share(int(count), level, assurance) if assurance else level * (count + 1) / count
            quantile = max(quantile, weighted_quantile(scores, weights, min(share, 1.0)))
        return self._quantiles.setdefault(goal, quantile)

    def independent(self, level: float, side: Side) -> float:
        """How many independent rows of equal weight these count as."""
        scores, weights = self.side(side), self.row_weights()
        # Misses at a high level are too few to show how they cluster, so those at 80% stand in.
        missed = scores > weighted_quantile(scores, weights, min(level, 0.8))
        return independent_rows(missed, weights, self.groups)

    def exceedance(self, scores: Array) -> Array:
        """The conformal predictive distribution: the new row counts half on each side of itself."""
        order, weights = np.argsort(self.upper), self.row_weights()
        above = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0) / weights.mean()
        ranks = np.searchsorted(self.upper[order], scores, "right")
        return np.asarray((above[ranks] + 0.5) / (len(order) + 1))

    def side(self, side: Side) -> Array:
        """(n,) the scores of these edges."""
        lower = self.lower if len(self.lower) else -self.upper
        if side == "both":
            return np.maximum(np.maximum(lower, self.upper), 0) if self.both is None else self.both
        return lower if side == "lower" else self.upper

    def row_weights(self) -> Array:
        """(n,) the weights, also where they are not stored."""
        return self.weights if len(self.weights) else np.ones(len(self.upper))


def _assured_share(count: int, level: float, assurance: float) -> float:
    """The least k / n at which the score of rank k covers `level` with probability `assurance` (Vovk 2012).

    That score's coverage is Beta(k, n + 1 - k), which reaches the level if a Binomial(n, level) is below k.
    """
    from scipy.special import bdtr

    if count < (needed := rows_to_calibrate(level, assurance)):
        raise InputError(
            f"With this {setting('assurance')}, a coverage of {level:g} needs at least {needed} independent "
            f"calibration rows, but there are {count}. Give more rows, or ask for less."
        )
    return (1 + bisect_left(range(count - 1), assurance, key=lambda k: bdtr(k, count, level))) / count


@dataclass(frozen=True, eq=False)
class Overlap:
    """Coverage within groups that overlap (Gibbs, Cherian and Candès 2023).

    A row's quantile comes from a quantile regression of the scores on the groups' indicators, in which the
    row itself takes part with an infinite score. At the optimum, at most ``1 - level`` of any group lies
    above the regression, and the new row is exchangeable with the others. That gives the guarantee.

    The regression is solved as its dual: maximise ``scores @ eta`` for ``level - 1 <= eta <= level``, where
    each group's `eta` sums to 0 with the new row's at `level`. The duals of those sums are the coefficients.
    A new row changes only the right-hand side, so each cell takes a few steps of the simplex method.

    Attributes
    ----------
    cells : tuple of str
        The combinations of values, as in `Bands.strata`.
    members : ndarray of shape (n,)
        The cell of each row, in `Scores.order`.
    groups, small : tuple of pairs
        Those with enough rows to calibrate, and the others.
    fewest : float
        The effective number of rows in the smallest of the `groups`.
    """

    cells: tuple[str, ...]
    members: Indices
    groups: tuple[Group, ...]
    small: tuple[Group, ...]
    fewest: float

    @classmethod
    def of(cls, rows: HeldOut, needed: int) -> Self:
        cells, members = np.unique(rows.bands.strata, return_inverse=True)
        groups = sorted({group for cell in cells for group in _groups_of(cell)})
        total, *sizes = (effective_rows(rows.weights[own[members]]) for own in _indicators(cells, groups).T)
        large = {group: size for group, size in zip(groups, sizes, strict=True) if size >= needed}
        small, fewest = tuple(group for group in groups if group not in large), min([total, *large.values()])
        return cls(tuple(cells), members[Scores.order(rows)], tuple(large), small, fewest)

    @cached_property
    def _solved(self) -> dict[tuple[float, Side], dict[str, float]]:
        return {}

    def quantiles(self, scores: Scores, cells: Collection[str], level: float, side: Side) -> dict[str, float]:
        """The quantile of each cell, unless it has a new value or is too rare to bound."""
        solved, seen = self._solved.get((level, side), {}), {*self.groups, *self.small}
        if missing := [cell for cell in cells if cell not in solved and _groups_of(cell) <= seen]:
            # The known cells come with the first, so that a server sets the problem up only once.
            missing = sorted({*missing, *self.cells} - solved.keys())
            solved = self._solved[level, side] = solved | self._solve(scores, missing, level, side)
        return {cell: solved[cell] for cell in cells if solved.get(cell, np.inf) < np.inf}

    def _solve(self, scores: Scores, cells: list[str], level: float, side: Side) -> dict[str, float]:
        from highspy import Highs, HighsModelStatus

        if self.fewest < (needed := rows_to_calibrate(level)):
            raise InputError(
                f"A coverage of {level:g} needs at least {needed} calibration rows in each group, but the "
                f"smallest has {self.fewest:.0f}. Give more rows or a lower coverage."
            )
        rounded = np.ceil(np.minimum(scores.side(side), _LARGEST) * _STEPS) / _STEPS
        pairs, merged = np.unique(self.members + 1j * rounded, return_inverse=True)
        values, design = pairs.imag, _indicators(self.cells, self.groups)[pairs.real.astype(int)]
        weights = np.bincount(merged, scores.row_weights())
        weights *= scores.independent(level, side) / weights.sum()  # The new row's is 1.
        level -= 1e-4 / weights.sum()  # This breaks ties as the conformal rank does.
        (rows, groups), sums, highs = np.nonzero(design), np.zeros(design.shape[1]), Highs()
        matrix = len(rows), np.searchsorted(rows, np.arange(len(design))), groups, np.ones(len(rows))
        highs.silent()
        highs.setOptionValue("presolve", "off")
        highs.addRows(len(sums), sums, sums, 0, [], [], [])
        highs.addCols(len(values), -values, (level - 1) * weights, level * weights, *matrix)
        highs.run()
        start, solved = highs.getBasis(), {}
        for cell, own in zip(cells, _indicators(cells, self.groups), strict=True):
            highs.changeRowsBounds(len(own), np.arange(len(own)), -level * own, -level * own)
            highs.clearSolver()  # Each cell starts alike, so no answer depends on the cells before it.
            highs.setBasis(start)
            highs.run()
            coefficients = -np.array(highs.getSolution().row_dual)
            # With the new row, no group may have more than its share of rows above the regression.
            excess = weights * ((values > design @ coefficients + 1e-6) + level - 1) @ design + level * own
            bounded = highs.getModelStatus() == HighsModelStatus.kOptimal and excess.max() < 1e-5
            solved[cell] = float(own @ coefficients) if bounded else np.inf
        return solved


def _groups_of(cell: str) -> set[Group]:
    return set(json.loads(cell or "{}").items())


def _indicators(cells: Iterable[str], groups: Sequence[Group]) -> Mask:
    """(cells, 1 + groups) an intercept, and whether each cell is in each group."""
    return np.array([[True, *(group in own for group in groups)] for own in map(_groups_of, cells)])


@dataclass(frozen=True, eq=False)
class Split(Calibrator):
    """Split conformal calibration, on rows that are held out of the fit.

    A stratum that has no quantile of its own gets the widest of those that have one.

    Attributes
    ----------
    scores : dict
        Those of each stratum.
    pool : tuple of str
        Values with too few rows to calibrate apart. Their scores stand together under the first of them,
        unless they are too few even so, or the groups overlap.
    overlap : Overlap or None
        The groups, if they overlap. All the scores then stand under the empty name.
    assurances : dict
        As in `HeldOut`.
    cautious : bool
        Whether the same scores chose the model. A level above 0.5 is then raised by one standard error of a
        share, but by no more than a tenth of its misses.
    """

    name = "split"
    conformal = True

    scores: dict[str, Scores]
    pool: tuple[str, ...] = ()
    overlap: Overlap | None = None
    assurances: dict[Side, float] = field(default_factory=dict)
    cautious: bool = False

    @classmethod
    def fit(cls, rows: HeldOut) -> Self:
        level, side = rows.goals[-1]
        needed, scores, pool = rows_to_calibrate(level, rows.assurances.get(side)), {}, []
        if rows.overlapping:
            overlap = Overlap.of(rows, needed)
            return cls({"": Scores.of(rows)}, tuple(map("=".join, overlap.small)), overlap, {}, rows.selected)
        small = np.ones(len(rows), bool)
        for value, own in by_stratum(rows.bands.strata):
            if effective_rows(rows.weights[own]) >= needed:
                scores[value], small[own] = Scores.of(rows.take(own)), False
            else:
                pool.append(value)
        if not scores or effective_rows(rows.weights[small]) >= needed:
            scores[pool[0]] = Scores.of(rows.take(small))
        return cls(scores, tuple(pool), None, rows.assurances, rows.selected)

    def strata(self) -> Collection[str]:
        return self.overlap.cells if self.overlap else {*self.scores, *self.pool}

    def uncalibrated(self, strata: Collection[str], level: float, side: Side) -> Collection[str]:
        return set(strata).difference(self._own_quantiles(strata, level, side))

    def quantile(self, bands: Bands, level: float, side: Side) -> Array:
        strata = set(map(str, bands.strata.tolist())) or {""}
        found = self._own_quantiles(strata, level, side)
        if len(found) < len(strata):
            known = self._own_quantiles(self.strata(), level, side).values()
            widest = max(known or self.scores[""].side(side))  # Overlapping groups may bound no cell at all.
            found = dict.fromkeys(strata, widest) | found
        return bands.for_each_stratum(lambda value, _: found[value])

    def exceedance(self, bands: Bands, scores: Array) -> Array:
        def chances(value: str, rows: Indices | slice) -> Array:
            own = self._scores_of(value)
            each = [known.exceedance(scores[rows]) for known in ([own] if own else self.scores.values())]
            return np.asarray(np.mean(each, axis=0))

        return super().exceedance(bands, scores) if self.overlap else bands.for_each_stratum(chances)

    def is_exact(self, rows: HeldOut) -> bool:
        return rows.exchangeable

    def review(self, rows: HeldOut, coverage: float) -> list[str]:
        fate = "holds for them together" if self.pool and self.pool[0] in self.scores else "may fail there"
        pooling = self.pool and (
            f"Too few rows have the values {', '.join(map(repr, self.pool))} of {setting('calibrate_by')} to "
            f"calibrate them apart, so the coverage {fate}."
        )
        return [text for text in (pooling, self._too_few_groups(rows, coverage)) if text]

    def guarantee(self, rows: HeldOut, coverage: float) -> str:
        pooling = f" (but for the {len(self.pool)} smallest)" if self.pool else ""
        columns = "each column" if rows.overlapping else "the column"
        within = f", within each value of {columns} that it was calibrated by{pooling}"
        within = within if len(rows.bands.strata) else ""
        return self._too_few_groups(rows, coverage) or self._promise(rows, coverage, within)

    def _too_few_groups(self, rows: HeldOut, coverage: float) -> str | None:
        needed = rows_to_calibrate(rows.goals[-1][0])
        fewest = min(len(np.unique(each.groups)) or len(each.upper) for each in self.scores.values())
        if fewest >= needed:
            return None
        return (
            f"A coverage of {coverage:g} on new groups is not guaranteed: that takes {needed} groups to "
            f"calibrate on, and there were {fewest}."
        )

    def _promise(self, rows: HeldOut, coverage: float, within: str) -> str:
        chance = "at least" if rows.exchangeable else "about"
        caveat = "" if rows.exchangeable else " With weights, groups or drift the guarantee is approximate."
        if not rows.assurances:
            return (
                f"A new row from the same source is covered with probability {chance} {coverage:g}{within}, "
                f"on average over the {len(rows)} calibration rows.{caveat}"
            )
        if within or len({level for level, _ in rows.goals}) > 1:
            caveat += " That probability is for each value or level on its own, not for all at once."
        assurance = 1 - sum(1 - each for each in rows.assurances.values())
        return (
            f"With probability {chance} {assurance:g} over the {len(rows)} calibration rows, at least "
            f"{coverage:g} of new rows from the same source are covered{within}.{caveat}"
        )

    def _scores_of(self, value: str) -> Scores | None:
        return self.scores.get(self.pool[0] if value in self.pool else value)

    def _own_quantiles(self, strata: Collection[str], level: float, side: Side) -> dict[str, float]:
        """The quantile of each of these strata that has one of its own."""
        if self.overlap:
            return self.overlap.quantiles(self.scores[""], strata, self._raised(self.scores[""], level), side)
        found = {}
        try:
            for value in sorted(strata):
                if own := self._scores_of(value):
                    found[value] = own.quantile(self._raised(own, level), side, self.assurances.get(side, 0))
        except InputError as error:
            place = f"For the value {value!r} of {setting('calibrate_by')}: " if value else ""
            raise InputError(place + error.message) from None
        return found

    def _raised(self, scores: Scores, level: float) -> float:
        """The level at which these scores are read. It never passes the highest that the rows support."""
        if not self.cautious or level <= 0.5:
            return level
        count = effective_rows(scores.row_weights())
        raised = level + min((level * (1 - level) / count) ** 0.5, (1 - level) / 10)
        return max(min(raised, 1 - 1.001 / (self.overlap.fewest if self.overlap else count)), level)


@dataclass(frozen=True, eq=False)
class Cross(Split):
    """Pooled out-of-fold scores around one model that is fitted to all the rows."""

    name = "cross"
    holds_out = "folds"
    successor = Split.name  # Further rows are held out already.

    def is_exact(self, rows: HeldOut) -> bool:
        return False

    def _promise(self, rows: HeldOut, coverage: float, within: str) -> str:
        return (
            f"A new row from the same source is covered with probability about {coverage:g}{within}. There "
            f"is no finite-sample guarantee: the {len(rows)} scores are pooled from fits that each left one "
            "fold out, and the final model is fitted to all the rows."
        )
