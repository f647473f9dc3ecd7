"""Screening: solving on the rows that are near a kink, after Portnoy and Koenker (1997).

A rough optimum of a sample shows which rows are near a kink. Every other row is assumed to stay on its
largest piece, so a small program gives a better optimum, and so on. Each program also has a sample of the
rows that are further out, with costs that stand for the rest. They add nothing while the assumption holds,
and they keep the answer near if it does not.

If the assumption holds on every row at an exact answer, the program and the whole problem have the same
subgradient there, so the answer is optimal for both. Only the speed depends on the samples.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Problem
from intframe.contract.compiled import Table, kernel
from intframe.solvers.interior.chunks import Rows, chunks, pick
from intframe.solvers.interior.newton import Solution, Start, solve_program
from intframe.solvers.interior.program import KeptRows, Program
from intframe.solvers.interior.standard_form import StandardForm, Term, TermKind

Singles = Annotated[NDArray[np.float32], numba.float32[::1]]
"""Numbers for each row that only steer the search, at half the memory."""
Integers = Annotated[NDArray[np.int32], numba.int32[::1]]
_Choice = tuple[KeptRows, float]

_MAX_ROUNDS = 12
_SPREAD = 6.0
"""The rows near a kink are this many times those whose piece is expected to change."""
_MAX_SCREENED_PIECES = 4
"""Leaving pieces out of a kept row makes a block for each set of pieces, so it pays only with few."""


def should_screen(form: StandardForm) -> bool:
    """Whether a sample is enough to leave most rows out."""
    many = len(form.problem) >= _first_sample(form) + 1300
    return many and not form.coordinates.levels and any(term.kinked for term in form.terms)


def _first_sample(form: StandardForm) -> int:
    return 15 * form.layout.rank + 500 + len(form.problem) // 200


def solve_screened(form: StandardForm) -> Solution | None:
    """The optimum, or None if it is not found in a few rounds."""
    size = _first_sample(form)
    # A hint is taken to be as good as the optimum of a larger sample, until a round fails.
    if form.start is not None and (found := _refined(form, _Sampler(form), Start(form.start, 0), 4 * size)):
        return found
    sampler = _Sampler(form)
    # A rough solve stops at the share of the loss that its sample leaves uncertain.
    program = Program(form, list(map(sampler.anywhere, form.terms)))
    rough = solve_program(program, Start.cold(form), 100, tolerance=3 * form.layout.rank / size)
    return _refined(form, sampler, rough, size) if rough.converged else None


def _refined(form: StandardForm, sampler: _Sampler, rough: Start | Solution, size: int) -> Solution | None:
    """The optimum, from a point that is about as good as the optimum of a sample of this size.

    Each round takes the rows that are `near` a kink. If they are too many for one program, it keeps a share
    of them, the `thinning`, and solves roughly. After a setback, `caution` makes the later rounds larger.
    """
    rows, rank = len(form.problem), form.layout.rank
    rankings = _rankings(form, rough.coefficients)
    if rows > 7 * _first_sample(form):
        sampler.follow_noise(rankings)
    # If the gradient has the variance of so many rows, about sqrt(rank * variance) rows change their piece.
    variance, caution, fewest = 0.3 * rows**2 / size, 1, rows
    least = 3 * rank * form.layout.outputs + rows / 200  # So many cost less than one more pass over all rows.
    for _ in range(_MAX_ROUNDS):
        near = min(caution * (least + _SPREAD * (rank * variance) ** 0.5), rows)
        thinning, tolerance, most = 1.0, 0.0, caution * min(45 * rank + 2000 + rows / 60, 0.65 * rows)
        if near > most:  # The rows further out make up for a narrower choice, if the solve is rough anyway.
            near = min(near, rows / 2)
            thinning = min(most / near, 0.9)
            tolerance = 6 * rank * near / thinning / rows**2
        found = [sampler.near_kinks(ranking, near / rows, thinning, caution) for ranking in rankings]
        selections, widths = zip(*found, strict=True)
        slack = max(sum(widths) / sum(term.kinked for term in form.terms) / 3, 1e-6)
        start = Start(rough.coefficients, slack, rough.multipliers)
        solution = solve_program(Program(form, selections), start, 100, tolerance, max_growth=100)
        if not solution.converged:
            # Huge multipliers mean that the constraints conflict, and more rows would only add some.
            if isinstance(rough, Start) or near == rows or np.abs(solution.multipliers).max() > 1e6:
                return None
            caution *= 2
            continue
        after = _rankings(form, solution.coefficients)
        mistakes = sum(map(_Ranking.mistakes, after, selections))
        if solution.costs_nothing or (not (tolerance or mistakes) and solution.covers_excess_costs()):
            return solution
        # Rows that are tied at a kink keep the mistakes from falling, until all of them are near.
        caution *= 3 if 2 * mistakes > fewest else 1 if tolerance else 2
        if mistakes <= fewest:
            rough, rankings, fewest = solution, after, mistakes
            variance = (2 * mistakes + (near / 12 if tolerance else 0)) / thinning
    return None


class _Sampler:
    """Chooses rows. Heavy rows are likelier, and so are those with leverage, as in a rare category.

    A row's *reach* is in proportion to the likely error in its outputs. Its distance from a kink is its
    margin over its reach.
    """

    def __init__(self, form: StandardForm) -> None:
        self._form, self._generator, design = form, np.random.default_rng(0), form.problem.design
        # The axes are orthonormal, so a row's length along random mixes of them measures its leverage.
        probes = form.axes @ self._generator.standard_normal((form.layout.rank, 8 + form.layout.rank // 5))
        leverage, ones = np.empty(len(design), np.float32), np.ones(probes.shape[1])
        for part in chunks(len(design), 2 * design.shape[1]):
            leverage[part] = np.square(design[part] @ probes) @ ones
        leverage = (leverage / leverage.mean() + 0.5) / 1.5
        self._reach = np.sqrt(leverage)
        self._importance = leverage * (len(design) * form.problem.shares).astype(np.float32)

    def follow_noise(self, rankings: Sequence[_Ranking]) -> None:
        """Give noisy rows more reach. A regression of the margins on the features shows which they are."""
        problem, axes = self._form.problem, self._form.axes
        margins = np.full(len(problem), 1e-9)
        for ranking in rankings:
            if ranking.term.kinked:
                cap = 2 * _quantile(ranking.margins, 0.9)
                margins[ranking.term.positions()] += np.minimum(ranking.margins, cap)
        line = axes @ ((margins * problem.shares) @ problem.design @ axes) / problem.mean(margins)
        self._reach *= np.maximum(problem.design @ line, 0.3, dtype=np.float32) ** 0.7

    def anywhere(self, term: Term) -> KeptRows:
        """The first sample of a term. Few constraints bind, so fewer are drawn."""
        size = _first_sample(self._form) / (3 if term.kind is TermKind.CONSTRAINT else 1)
        share = max(size / len(self._form.problem), 8 * self._form.layout.rank / len(term))
        own, costs = self._draw(term, share * self._importance[term.positions()])
        return KeptRows(own, term.finite(own), costs)

    def near_kinks(self, ranking: _Ranking, share: float, thinning: float, caution: int) -> _Choice:
        """The nearest share of a term's rows, thinned to a sample, and how far from their kinks they lie.

        With more `caution`, a row keeps pieces that are further behind its largest.
        """
        term, rank = ranking.term, self._form.layout.rank
        reach, importance = self._reach[term.positions()], self._importance[term.positions()]
        distances = ranking.margins / reach
        if term.kind is TermKind.CONSTRAINT:
            near = distances <= _quantile(distances, min(share, 4 * rank / len(term)))
            own = (near | (ranking.largest > 0)).nonzero()[0]
            return KeptRows(own, term.finite(own), term.costs[own], np.zeros_like(ranking.largest)), 0.0
        by_kink = _thresholds(distances, ranking.kinks, share)
        thresholds = by_kink.take(ranking.kinks)
        chances = np.where(distances <= thresholds, 1, 0.3 * np.square(thresholds / distances))
        if thinning < 1:
            chances *= thinning * importance
        own, costs = self._draw(term, chances + (10 if thinning < 1 else 3) * rank / len(term) * importance)
        values = ranking.values(own)
        pieces = values > -np.inf
        if len(values) <= _MAX_SCREENED_PIECES:
            behind = np.maximum(by_kink.max() * reach[own], ranking.margins[own])
            pieces &= values.max(axis=0) - values <= 1.001 * caution * behind
        if term.kind is TermKind.SQUARED:  # Taking back the excess cost of a square would not be convex.
            costs, pieces[0] = term.costs[own], True
        return KeptRows(own, pieces, costs, ranking.largest), float(by_kink[0])

    def _draw(self, term: Term, chances: Singles) -> tuple[Indices, Array]:
        """Rows that are drawn with these chances, and costs that stand for all."""
        own = (self._generator.random(len(term), np.float32) < chances).nonzero()[0]
        return own, term.costs[own] / np.minimum(chances[own], 1)


def _thresholds(distances: Singles, kinks: Integers, share: float) -> Singles:
    """For each kink, the distance up to which a row is near it. The first is that for all kinks together.

    Rows may lie far more densely at one kink than at another, so each of a few common kinks gets as many.
    """
    some = slice(0, None, int(share * len(kinks)) // 500 + 1)
    sizes = np.bincount(kinks[some], minlength=kinks.max() + 1) / len(kinks[some])
    thresholds = np.full(len(sizes), _quantile(distances, share), np.float32)
    common = 1 + np.flatnonzero(sizes[1:] > share / 1.4)
    if 1 < len(common) <= _MAX_SCREENED_PIECES:
        for kink in common:
            own = distances[some][kinks[some] == kink]
            thresholds[kink] = _quantile(own, share / len(common) / sizes[kink])
    return thresholds


def _quantile(distances: Singles, share: float) -> float:
    """A positive distance that has about this share of them below it, or else all that are finite."""
    some = distances[:: int(share * len(distances)) // 500 + 1]
    count = min(int(share * len(some)), int(np.count_nonzero(some < np.inf)) - 1)
    return max(float(np.partition(some, count)[count]) if count >= 0 else 0.0, 1e-9)


def _rankings(form: StandardForm, coefficients: Array) -> list[_Ranking]:
    outputs = form.problem.outputs(coefficients)
    return [_Ranking(form.problem, term, coefficients, outputs) for term in form.terms]


class _Ranking:
    """The two largest pieces of each of a term's rows, found in one pass.

    Attributes
    ----------
    largest : ndarray of shape (n,)
        The number of each row's largest piece.
    kinks : ndarray of shape (n,)
        That plus the number of the next largest, which tells the usual kinks apart.
    margins : ndarray of shape (n,)
        By how much it exceeds the next largest.
    """

    def __init__(self, problem: Problem, term: Term, coefficients: Array, outputs: Array) -> None:
        self._problem, self.term, self._outputs = problem, term, outputs
        self._sizes = np.abs(term.slopes @ coefficients)
        self.largest, self.kinks = np.zeros((2, len(term)), np.int32)
        self.margins = np.full(len(term), np.inf, np.float32)
        for own in chunks(len(term), 16):
            _two_largest(self.values(own), self.largest[own], self.kinks[own], self.margins[own])

    def values(self, own: Rows) -> Array:
        """(pieces, rows) the pieces on some of the term's rows."""
        term, rows = self.term, self.term.positions(own)
        values: Array = term.slopes @ pick(self._outputs, rows, axis=1)
        for value, offsets in zip(values, term.offsets, strict=True):
            value += offsets[own]
        if term.radius_scale:
            values += term.radius_scale * self._sizes[:, 1:] @ pick(self._problem.radii, rows).T
        return values

    def mistakes(self, selection: KeptRows) -> int:
        """The number of rows whose largest piece the selection lacks."""
        assert selection.known is not None
        lacking = self.largest != selection.known
        lacking[selection.own] = ~selection.pieces[self.largest[selection.own], np.arange(len(selection.own))]
        if not len(own := lacking.nonzero()[0]):
            return 0
        values = self.values(own)
        excess = values.max(axis=0) - values[selection.known[own], np.arange(len(own))]
        return int(np.count_nonzero(excess > 1e-12 * (1 + self._sizes.max())))


@kernel
def _two_largest(values: Table, largest: Integers, kinks: Integers, margins: Singles) -> None:
    top = values[0]
    for piece in range(1, len(values)):
        for i in range(len(top)):  # Every entry is read and written, so that the loop is vectorised.
            lead, leader, kink, margin = values[piece, i] - top[i], largest[i], kinks[i], margins[i]
            kinks[i] = leader + piece if lead > -margin else kink
            margins[i] = abs(lead) if lead > -margin else margin
            largest[i] = piece if lead > 0 else leader
            top[i] = max(top[i], values[piece, i])
