"""Screening: solving on the rows that are near a kink, after Portnoy and Koenker (1997).

A rough optimum of a sample shows which rows are near a kink. Every other row is assumed to stay on its
largest piece, so a small program gives a better optimum, and so on. Each program also has a sample of the
rows that are further out, with costs that stand for the rest. They add nothing while the assumption holds,
and they keep the answer near if it does not.

If the assumption holds on every row at an exact answer, the program and the whole problem have the same
subgradient there, so the answer is optimal for both. Only the speed depends on the samples.
"""

from collections.abc import Sequence
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Problem
from intframe.contract.compiled import Table, kernel
from intframe.solvers.interior.chunks import Rows, chunks
from intframe.solvers.interior.matrices import dot
from intframe.solvers.interior.newton import Solution, Start, solve_program
from intframe.solvers.interior.program import KeptRows, Program
from intframe.solvers.interior.standard_form import StandardForm
from intframe.solvers.interior.terms import Term, TermKind

Singles = Annotated[NDArray[np.float32], numba.float32[::1]]
"""Numbers for each row that only steer the search, at half the memory."""
Integers = Annotated[NDArray[np.int32], numba.int32[::1]]
Design = Annotated[Array, numba.types.Array(numba.float64, 2, "C", readonly=True)]

_MAX_ROUNDS = 12
_SPREAD = 6.0
"""The rows near a kink are this many times those whose piece is expected to change."""
_MAX_SCREENED_PIECES = 4
"""Leaving pieces out of a kept row makes a block for each set of pieces, so it pays only with few."""


def should_screen(form: StandardForm) -> bool:
    """Whether a sample is enough to leave most rows out."""
    many = len(form.problem) >= 2 * _first_sample(form)
    return many and not form.coordinates.levels and any(term.kinked for term in form.terms)


def _first_sample(form: StandardForm) -> int:
    return 22 * form.layout.rank + 230


def solve_screened(form: StandardForm) -> Solution | None:
    """The optimum, or None if it is not found in a few rounds."""
    rows, rank, sampler = len(form.problem), form.layout.rank, _Sampler(form)
    # A rough solve stops at the share of the loss that its sample leaves uncertain.
    program = Program(form, list(map(sampler.anywhere, form.terms)))
    rough = solve_program(program, Start.hinted(form), 100, tolerance=rank / _first_sample(form))
    if not rough.converged:
        return None
    rankings = [_Ranking(form.problem, term, rough.coefficients) for term in form.terms]
    if rows > 10 * _first_sample(form):
        sampler.follow_noise(rankings)
    # If the gradient has the variance of so many rows, about sqrt(rank * variance) rows change their piece.
    variance, caution, mistakes = 0.3 * rows**2 / _first_sample(form), 1, rows
    for _ in range(_MAX_ROUNDS):
        near = min(caution * (3 * rank * form.layout.outputs + _SPREAD * (rank * variance) ** 0.5), rows)
        thinning = min(caution * (45 * rank + 1300) / near, 1)
        selections, slack = sampler.near_kinks(rankings, near / rows, thinning)
        tolerance = 0.0 if thinning == 1 else 2 * rank * near / thinning / rows**2
        start = Start(rough.coefficients, slack, rough.multipliers)
        solution = solve_program(Program(form, selections), start, 60, tolerance, max_growth=100)
        if not solution.converged:
            if np.abs(solution.multipliers).max() > 1e6:  # The constraints conflict. More rows only add some.
                return None
            caution *= 2
            continue
        rough, before = solution, mistakes
        rankings = [_Ranking(form.problem, term, rough.coefficients) for term in form.terms]
        mistakes = sum(map(_Ranking.mistakes, rankings, selections))
        if solution.costs_nothing or (not (tolerance or mistakes) and solution.covers_excess_costs()):
            return solution
        variance = (2 * mistakes + (near / 30 if tolerance else 0)) / thinning
        caution *= (
            3 if 2 * mistakes > before else 1 if tolerance else 2
        )  # Ties keep the mistakes from falling.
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

    def follow_noise(self, rankings: Sequence["_Ranking"]) -> None:
        """Give noisy rows more reach. A regression of the margins on the features shows which they are."""
        problem, axes = self._form.problem, self._form.axes
        margins = np.full(len(problem), 1e-9)
        for ranking in rankings:
            if ranking.term.kinked:
                margins[ranking.term.places] += np.minimum(
                    ranking.margins, 2 * _quantile(ranking.margins, 0.9)
                )
        line = axes @ ((margins * problem.shares) @ problem.design @ axes) / problem.mean(margins)
        self._reach *= np.maximum(problem.design @ line, 0.3, dtype=np.float32) ** 0.7

    def anywhere(self, term: Term) -> KeptRows:
        """The first sample of a term. Few constraints bind, so fewer are drawn."""
        size = _first_sample(self._form) / (3 if term.kind is TermKind.CONSTRAINT else 1)
        share = max(size / len(self._form.problem), 8 * self._form.layout.rank / len(term))
        own, costs = self._draw(term, share * self._importance[term.places])
        return KeptRows(own, term.finite(own), costs)

    def near_kinks(
        self, rankings: Sequence["_Ranking"], share: float, thinning: float
    ) -> tuple[list[KeptRows], float]:
        """The nearest share of each term's rows, thinned to a sample, and a first slack that suits them."""
        selections, thresholds = [], []
        for ranking in rankings:
            term, distances = ranking.term, ranking.margins / self._reach[ranking.term.places]
            if term.kinked:
                thresholds.append(_quantile(distances, share))
                selections.append(self._near_kink(ranking, distances, share, thresholds[-1], thinning))
            elif term.kind is TermKind.CONSTRAINT:
                distances[ranking.largest > 0] = 0
                own = np.flatnonzero(
                    distances <= _quantile(distances, min(share, 8 * self._form.layout.rank / len(term)))
                )
                selections.append(
                    KeptRows(own, term.finite(own), term.costs[own], np.zeros_like(ranking.largest))
                )
            else:
                own = np.empty(0, np.intp)
                selections.append(KeptRows(own, term.finite(own), term.costs[own], ranking.largest))
        return selections, max(sum(thresholds) / len(thresholds) / 3, 1e-6)

    def _near_kink(
        self, ranking: "_Ranking", distances: Singles, share: float, threshold: float, thinning: float
    ) -> KeptRows:
        term, importance = ranking.term, self._importance[ranking.term.places]
        # Rows may lie far more densely at one kink than at another, so each common kink gets as many.
        some = slice(0, None, int(share * len(term)) // 500 + 1)
        sizes = np.bincount(ranking.kinks[some], minlength=2 * len(term.slopes)) / len(ranking.kinks[some])
        by_kink, common = np.full(len(sizes), threshold, np.float32), np.flatnonzero(sizes > share / 1.4)
        for kink in common if 1 < len(common) <= _MAX_SCREENED_PIECES else ():
            by_kink[kink] = _quantile(
                distances[some][ranking.kinks[some] == kink], share / len(common) / sizes[kink]
            )
        nearness = by_kink.take(ranking.kinks) / distances
        chances = np.maximum(nearness >= 1, np.minimum(0.3 * np.square(nearness), 1))
        if thinning < 1:
            chances *= thinning * importance
        own, costs = self._draw(
            term, chances + (10 if thinning < 1 else 3) * self._form.layout.rank / len(term) * importance
        )
        values = ranking.values(own)
        pieces = values > -np.inf
        if len(values) <= _MAX_SCREENED_PIECES:
            behind = np.maximum(
                by_kink[ranking.kinks[own]] * self._reach[term.positions(own)], ranking.margins[own]
            )
            pieces &= values.max(axis=0) - values <= 1.001 * behind
        if term.kind is TermKind.SQUARED:  # Taking back the excess cost of a square would not be convex.
            costs, pieces[0] = term.costs[own], True
        return KeptRows(own, pieces, costs, ranking.largest)

    def _draw(self, term: Term, chances: Singles) -> tuple[Indices, Array]:
        """Rows that are drawn with these chances, and costs that stand for all."""
        own = np.flatnonzero(self._generator.random(len(term), np.float32) < chances)
        return own, term.costs[own] / np.minimum(chances[own], 1)


def _quantile(distances: Singles, share: float) -> float:
    """A positive distance that has about this share of them below it, or else all that are finite."""
    some = distances[:: int(share * len(distances)) // 500 + 1]
    count = min(int(share * len(some)), np.count_nonzero(some < np.inf) - 1)
    return max(float(np.partition(some, count)[count]) if count >= 0 else 0.0, 1e-9)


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

    def __init__(self, problem: Problem, term: Term, coefficients: Array) -> None:
        self._problem, self.term, self._lines = problem, term, term.slopes @ coefficients
        self.largest, self.kinks = np.empty(len(term), np.int32), np.empty(len(term), np.int32)
        self.margins = np.empty(len(term), np.float32)
        for own in chunks(len(term), 2 * problem.design.shape[1]):
            _two_largest(self.values(own), self.largest[own], self.kinks[own], self.margins[own])

    def values(self, own: Rows) -> Array:
        """(pieces, rows) the pieces on some of the term's rows."""
        design, radii = (np.ascontiguousarray(each, float) for each in self.term.data(self._problem, own))
        values = np.array([offsets[own] for offsets in self.term.offsets])
        _add_products(self._lines, design, values)
        if self.term.radius_scale:
            _add_products(self.term.radius_scale * np.abs(self._lines[:, 1:]), radii, values)
        return values

    def mistakes(self, selection: KeptRows) -> int:
        """The number of rows whose largest piece the selection lacks."""
        assert selection.known is not None
        lacking = self.largest != selection.known
        lacking[selection.own] = ~selection.pieces[self.largest[selection.own], np.arange(len(selection.own))]
        own = np.flatnonzero(lacking)
        values = self.values(own)
        excess = values.max(axis=0) - values[selection.known[own], np.arange(len(own))]
        return int(np.count_nonzero(excess > 1e-12 * (1 + np.abs(self._lines).max())))


@kernel
def _add_products(lines: Table, design: Design, values: Table) -> None:
    """`values += lines @ design.T`. BLAS is slow on so few lines."""
    for piece, line in enumerate(lines):
        if dot(line, line):
            for i in range(len(design)):
                values[piece, i] += dot(line, design[i])


@kernel
def _two_largest(values: Table, largest: Integers, kinks: Integers, margins: Singles) -> None:
    for i in range(len(largest)):
        first, second, number, other = values[0, i], -np.inf, 0, 0
        for piece in range(1, len(values)):
            value = values[piece, i]
            other = number if value > first else piece if value > second else other
            number = piece if value > first else number
            first, second = max(first, value), max(second, min(first, value))
        largest[i], kinks[i], margins[i] = number, number + other, first - second
