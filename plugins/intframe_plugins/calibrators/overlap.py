"""Coverage within groups that overlap (Gibbs, Cherian and Candès 2023).

A row's quantile comes from a quantile regression of the scores on the groups' indicators, in which the row
itself takes part with an infinite score. At the optimum, at most ``1 - level`` of any group lies above the
regression, and the new row is exchangeable with the others. That gives the guarantee in finite samples.

The regression is solved as its dual: maximise ``scores @ eta`` for ``level - 1 <= eta <= level``, where each
group's `eta` sums to 0 with the new row's at `level`. The duals of those sums are the coefficients. A new row
changes only the right-hand side, so each combination of values takes a few steps of the simplex method.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from intframe.contract import HeldOut, Indices, InputError, Mask, Side, effective_rows, rows_to_calibrate
from intframe_plugins.calibrators.scores import Scores

Group = tuple[str, str]
"""A column, and one of its values."""

_STEPS, _LARGEST = 1024, 1e9
"""Scores are rounded up to so many steps in a unit, which keeps the problem small. Wild ones are cut."""


@dataclass(frozen=True, eq=False)
class Overlap:
    """The groups of the calibration rows. It contains any combination of values that were seen.

    Attributes
    ----------
    cells : tuple of str
        The combinations of values, as in `Bands.strata`.
    members : ndarray of shape (n,)
        The cell of each row, in the order of `Scores`.
    groups, small : tuple of pairs
        Those with enough rows to calibrate, and the others.
    """

    cells: tuple[str, ...]
    members: Indices
    groups: tuple[Group, ...]
    small: tuple[Group, ...]

    @classmethod
    def of(cls, rows: HeldOut, needed: int) -> Self:
        """From rows in the order of their scores."""
        cells, members = np.unique(rows.bands.strata, return_inverse=True)
        groups = sorted({group for cell in cells for group in _groups_of(cell)})
        inside = _indicators(cells, groups)[:, 1:]
        large = {
            g
            for g, own in zip(groups, inside.T, strict=True)
            if effective_rows(rows.weights[own[members]]) >= needed
        }
        return cls(tuple(cells), members, tuple(sorted(large)), tuple(sorted(set(groups) - large)))

    def __contains__(self, cell: object) -> bool:
        return _groups_of(str(cell)) <= {*self.groups, *self.small}

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def _solved(self) -> dict[tuple[float, Side], dict[str, float]]:
        return {}

    def fewest(self, scores: Scores) -> float:
        """The effective number of rows in the smallest of the `groups`."""
        weights = scores.row_weights()
        return min(
            effective_rows(weights[own[self.members]]) for own in _indicators(self.cells, self.groups).T
        )

    def quantiles(self, scores: Scores, cells: Sequence[str], level: float, side: Side) -> list[float]:
        """The quantile of each cell. One that is too rare to bound gets the widest of the others."""
        solved = self._solved.get((level, side), {})
        if missing := sorted({*self.cells, *cells} - solved.keys()):
            solved = self._solved[level, side] = solved | self._solve(scores, missing, level, side)
        widest = max(
            filter(np.isfinite, map(solved.__getitem__, self.cells)), default=scores.side(side).max()
        )
        return [solved[cell] if np.isfinite(solved[cell]) else widest for cell in cells]

    def _solve(self, scores: Scores, cells: list[str], level: float, side: Side) -> dict[str, float]:
        from highspy import Highs, HighsModelStatus

        if (fewest := self.fewest(scores)) < (needed := rows_to_calibrate(level)):
            raise InputError(
                f"A coverage of {level:g} needs at least {needed} calibration rows in each group, but the "
                f"smallest has {fewest:.0f}. Give more rows or a lower coverage."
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
