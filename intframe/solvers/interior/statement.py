"""A job's statement, ready to be solved on any selection of its rows."""

from functools import cached_property

import numpy as np

from intframe.contract import Array, Piecewise, Problem
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.coordinates import Spectrum
from intframe.solvers.interior.layout import PieceMap
from intframe.solvers.interior.terms import Kind, Term, is_zero, read_terms, with_zero_limits_on_rows


class Statement:
    """The terms, and the unknowns that they share.

    The problem is to minimise f_0 subject to f_i <= 0, with one i for each limit. Each of these *functions*
    is a sum of terms and a linear part.

    Attributes:
        axes: (1 + d, rank) the coordinates of each output in the head.
        head, size: the number of unknowns in the head, and in all.
        linear, constants: (functions, size) and (functions,) what each function has beside its terms.
        terms, maps: the terms that need their rows, and how each reads the unknowns.
    """

    def __init__(self, piecewise: Piecewise, problem: Problem) -> None:
        self.problem, self.outputs = problem, len(piecewise.outputs)
        self._piecewise = piecewise = with_zero_limits_on_rows(piecewise)
        terms = read_terms(piecewise, problem)
        complete = problem.l1 > 0 or any(term.radius_scale for term in terms)
        shift = min(problem.l1 + problem.l2, 1.0)
        self.axes, self._inverse = Spectrum.of(problem).coordinates(shift, complete)
        self.rank: int = self.axes.shape[1]
        self.size = self.head = self.outputs * self.rank

        self.terms = [term for term in terms if not _is_plain_mean(term)]
        self.squared = any(term.kind is Kind.SQUARED for term in terms)
        self.maps = []
        for term in self.terms:
            radius_mix = np.eye(len(term.slopes))[:, term.slopes.any(axis=1) & (term.radius_scale > 0)]
            tail = range(self.size, self.size + radius_mix.shape[1] * len(problem.names))
            self.maps.append(PieceMap(term.slopes, self.rank, term.radius_scale * radius_mix, tail))
            self.size = tail.stop

        self.constants = -np.array([0.0, *(limit.at_most for limit in piecewise.limits)])
        self.linear = np.zeros((len(self.constants), self.size))
        for term in filter(_is_plain_mean, terms):  # The mean row is the first axis.
            self.linear[term.function, : self.head : self.rank] += term.costs.sum() * term.slopes[0]
            self.constants[term.function] += (term.costs * term.offsets[0]).sum()

        slopes = np.vstack([np.zeros(self.outputs), *(term.slopes for term in terms)])
        sizes, mixes = np.linalg.eigh(slopes.T @ slopes)
        self._idle = mixes.T[sizes <= 1e-14 * sizes.max()]
        self.ridge = np.tile(problem.l2 * np.square(self.axes[1:]).sum(axis=0), self.outputs)

    @cached_property
    def start(self) -> Array | None:
        """The problem's `start`, if it is usable."""
        start = self.problem.start
        fits = start is not None and np.shape(start) == (self.outputs, len(self.axes))
        return start if fits and np.isfinite(np.asarray(start)).all() else None

    def coefficients(self, unknowns: Array) -> Array:
        """(outputs, 1 + d) the head, in the problem's own coordinates."""
        return unknowns[: self.head].reshape(self.outputs, -1) @ self.axes.T

    def unknowns(self, coefficients: Array, epsilon: float) -> Array:
        """The inverse of `coefficients`, with the bounds at `hypot(slope, epsilon)`."""
        head = (coefficients @ self._inverse).ravel()
        slopes = self.coefficients(head)[:, 1:]
        return np.concatenate([head, *(np.hypot(r.bounded @ slopes, epsilon).ravel() for r in self.maps)])

    def is_perfect(self, coefficients: Array) -> bool:
        """Whether the coefficients keep every constraint at no cost, where no cost can be negative."""
        piecewise, problem = self._piecewise, self.problem
        floored = all(term.squared or any(map(is_zero, term.pieces)) for term in piecewise.losses)
        if problem.penalised or not floored or piecewise.loss(problem, coefficients):
            return False
        return piecewise.violation(problem, coefficients) == 0

    def piece_map(self, slopes: Array) -> PieceMap:
        """The map of some mixes of the outputs, without boxes."""
        return PieceMap(slopes, self.rank, slopes[:, :0])

    def curvature(self) -> Arrow:
        """The l2 penalty, and a pin on any mix of outputs that no piece reads, such as the sum of scores."""
        matrix = Arrow(np.diag(self.ridge))
        if len(self._idle):
            pinned = np.arange(self.rank) < (1 if self.problem.l1 else self.rank)
            matrix.add(self.piece_map(self._idle), np.array([np.diag(1.0 * pinned)] * len(self._idle)))
        return matrix

    def columns(self, design: Array, radii: Array) -> Array:
        """(columns, rows) what a piece's coefficients multiply on these rows."""
        columns = self.axes.T @ design.T
        return np.vstack([columns, radii.T]) if radii.size else columns


def _is_plain_mean(term: Term) -> bool:
    return term.kind is Kind.LINEAR and len(term.slopes) == 1 and term.rows is None and not term.radius_scale
