"""A `Piecewise` and its data as an objective and constraints over one vector of unknowns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack, null_space

from intframe.contract import Array, Indices, Mask, Penalty, Piecewise, Problem
from intframe.solvers.interior.coordinates import Coordinates
from intframe.solvers.interior.levels import LevelMatrix, level_coordinates
from intframe.solvers.interior.matrices import ArrowheadMatrix, PieceMap
from intframe.solvers.interior.terms import Term, TermKind, is_zero, read_terms, with_zero_limits_on_rows


class StandardForm:
    """The terms, and the unknowns that they share.

    The problem is to minimise f_0 subject to f_i <= 0. There is an i for each limit, and then for each side
    constraint; the last `side.equations` have f_i = 0. Each *function* is a sum of terms and a linear part.

    Attributes
    ----------
    axes : ndarray of shape (1 + d, rank)
        The coordinates of each output in the head.
    head, size
        The number of unknowns in the head, and in all.
    linear, constants
        (functions, size) and (functions,) what each function has beside its terms.
    terms, maps
        The terms that need their rows, and how each reads the unknowns.
    means
        The other terms, which are in `linear`.
    fixed : ndarray of shape (head,)
        The unknowns that stay at 0: the slopes of scalars.
    l1_mixes : ndarray of shape (k, outputs)
        The l1 penalty is `l1` times the absolute slopes of these mixes.
    """

    def __init__(self, piecewise: Piecewise, problem: Problem) -> None:
        self.problem, self.outputs = problem, len(piecewise.outputs)
        self._piecewise = piecewise = with_zero_limits_on_rows(piecewise)
        self.start = usable_start(piecewise, problem)
        self.side = side = CoefficientConstraints.of(piecewise, problem.design.shape[1])
        terms = read_terms(piecewise, problem)
        self._boxes = any(term.radius_scale for term in terms)
        levels = None if self._boxes else level_coordinates(problem)
        normals = side.normals.reshape(-1, problem.design.shape[1])
        self.coordinates = levels or Coordinates(problem, problem.l1 > 0 or self._boxes, normals)
        self.axes = self.coordinates.axes
        self.rank: int = self.axes.shape[1]
        self.size = self.head = self.outputs * self.rank
        self.fixed = np.zeros(self.head, bool)
        self.fixed.reshape(self.outputs, -1)[self.outputs - piecewise.scalars :, 1:] = True

        self.terms = [term for term in terms if not _is_plain_mean(term)]
        self.means = list(filter(_is_plain_mean, terms))
        self.squared = any(term.kind is TermKind.SQUARED for term in terms)
        self.maps = []
        for term in self.terms:
            radius_mix = np.eye(len(term.slopes))[:, term.slopes.any(axis=1) & (term.radius_scale > 0)]
            tail = range(self.size, self.size + radius_mix.shape[1] * len(problem.names))
            self.maps.append(PieceMap(term.slopes, self.rank, term.radius_scale * radius_mix, tail))
            self.size = tail.stop
        self._set_linear_parts()
        self._set_penalty()

    def _set_linear_parts(self) -> None:
        limits = [-limit.at_most for limit in self._piecewise.limits]
        self.constants = np.concatenate([[0.0], limits, self.side.offsets])
        self.linear = np.zeros((len(self.constants), self.size))
        for function, normal in enumerate(self.side.normals, 1 + len(limits)):
            self.linear[function, : self.head] = (normal @ self.axes).ravel()
        for term in self.means:
            mean = np.outer(term.slopes[0], self.coordinates.mean_row).ravel()
            self.linear[term.function, : self.head] += term.costs.sum() * mean
            self.constants[term.function] += (term.costs * term.offsets[0]).sum()

    def _set_penalty(self) -> None:
        """The axes' slopes are orthogonal, so the l2 penalty's Hessian is `kron(mix, diag(ridge))`."""
        penalties = self._piecewise.penalties or Penalty.on_each(self._piecewise.outputs)
        mixes = np.array([each.mix for each in penalties], float)
        weighted = np.array([[each.factor] for each in penalties]) * mixes
        self.l1_mixes = weighted[weighted.any(axis=1) & (self.problem.l1 > 0)]
        self._ridge_mix = self.problem.l2 * mixes.T @ weighted
        self._ridge = (self.axes[1:] ** 2).sum(axis=0)

    def coefficients(self, unknowns: Array) -> Array:
        """(outputs, 1 + d) the head, in the problem's own coordinates."""
        head = np.where(self.fixed, 0.0, unknowns[: self.head])
        return np.ascontiguousarray(head.reshape(self.outputs, -1) @ self.axes.T)

    def unknowns(self, coefficients: Array, epsilon: float) -> Array:
        """The inverse of `coefficients`, with the bounds at `hypot(slope, epsilon)`."""
        head = np.where(self.fixed, 0.0, (coefficients @ self.coordinates.inverse).ravel())
        slopes = self.coefficients(head)[:, 1:]
        return np.concatenate([head, *(np.hypot(m.bounded @ slopes, epsilon).ravel() for m in self.maps)])

    def penalty(self, coefficients: Array) -> float:
        """The l1 and l2 penalties."""
        return self._piecewise.penalty(self.problem, coefficients) if self.problem.penalised else 0.0

    def ridge_gradient(self, head: Array) -> Array:
        """The l2 penalty's gradient."""
        return np.ravel(self._ridge_mix @ head.reshape(self.outputs, -1) * self._ridge)

    def curvature(self) -> ArrowheadMatrix | LevelMatrix:
        """The Hessian of the l2 penalty."""
        return self.coordinates.diagonal_matrix(self._ridge_mix, self._ridge)

    def shift(self, proximal: float) -> Array:
        """(head,) what to add to a Hessian's diagonal. A huge entry keeps a fixed unknown from moving."""
        return np.where(self.fixed, 1e100, proximal)

    def piece_map(self, slopes: Array) -> PieceMap:
        """The map of some mixes of the outputs, without boxes."""
        return PieceMap(slopes, self.rank, slopes[:, :0])

    def has_zero_cost(self, coefficients: Array) -> bool:
        """Whether the coefficients keep every constraint at no cost, where no cost can be negative."""
        piecewise, problem = self._piecewise, self.problem
        floored = all(term.squared or any(map(is_zero, term.pieces)) for term in piecewise.losses)
        if problem.penalised or not floored or piecewise.loss(problem, coefficients):
            return False
        return piecewise.violation(problem, coefficients) <= (1e-12 if self.side.equations else 0)

    def least_norm(self, coefficients: Array) -> Array:
        """The least of the optima that give every piece the same values as this one does."""
        if not (len(self.side) or self._piecewise.scalars):
            # A mix of outputs that no piece reads, such as the sum of the classes' scores, becomes 0.
            slopes = np.vstack([np.zeros(self.outputs), *(t.slopes for t in (*self.terms, *self.means))])
            unread, free = null_space(slopes), slice(1 if self.problem.penalised else None)
            coefficients[:, free] -= unread @ unread.T @ coefficients[:, free]
        if self.problem.penalised or self._boxes:
            return coefficients
        return self.side.least_norm(coefficients, self.coordinates.null_space())


def usable_start(piecewise: Piecewise, problem: Problem) -> Array | None:
    """The problem's `start`, if it is finite and has the shape of an answer, or has further outputs."""
    start, shape = problem.start, (len(piecewise.outputs), problem.design.shape[1])
    start = None if start is None else start[: shape[0]]
    return start if start is not None and np.shape(start) == shape and np.isfinite(start).all() else None


def _is_plain_mean(term: Term) -> bool:
    one_piece = term.kind is TermKind.LINEAR and len(term.slopes) == 1
    return one_piece and term.rows is None and not term.radius_scale


@dataclass(frozen=True, eq=False)
class CoefficientConstraints:
    """`normals . coefficients + offsets <= 0` for each finite limit, and `= 0` for the last `equations`.

    Attributes
    ----------
    normals, offsets
        (k, outputs, 1 + d) and (k,).
    names
        The constraints as they were given. One with two limits has become two.
    sources, signs : ndarray of shape (k,)
        The position in `names`, and -1 for a lower limit.
    """

    normals: Array
    offsets: Array
    equations: int
    names: tuple[str, ...]
    sources: Indices
    signs: Array

    @classmethod
    def of(cls, piecewise: Piecewise, columns: int) -> Self:
        """Those of a statement, which may have none."""
        given, none = piecewise.constraints, np.empty(0)
        if given is None:
            return cls(np.empty((0, len(piecewise.outputs), columns)), none, 0, (), none.astype(int), none)
        equal = given.lower == given.upper
        kinds, sources = np.nonzero([*(np.isfinite([given.lower, given.upper]) & ~equal), equal])
        signs = np.where(kinds == 0, -1.0, 1.0)
        offsets = np.where(kinds == 0, given.lower[sources], -given.upper[sources])
        normals = signs[:, None, None] * given.matrix[sources]
        return cls(normals, offsets, int(equal.sum()), given.names, sources, signs)

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def is_equation(self) -> Mask:
        """(k,) which are equations."""
        return np.arange(len(self)) >= len(self) - self.equations

    def duals(self, multipliers: Array) -> dict[str, float]:
        """The optimum's derivative by each named constraint's limit, from (k,) Lagrange multipliers."""
        derivatives = np.bincount(self.sources, -self.signs * multipliers, len(self.names))
        return dict(zip(self.names, derivatives.tolist(), strict=True))

    def least_norm(self, coefficients: Array, directions: Array) -> Array:
        """The least slopes that keep the constraints and differ only by (1 + d, q) null directions.

        The directions' slopes are orthonormal.
        """
        if not directions.size:
            return coefficients
        gradient = (coefficients[:, 1:] @ directions[1:]).ravel()
        normals = (self.normals @ directions).reshape(len(self), len(gradient))
        values = np.minimum(np.tensordot(self.normals, coefficients, 2) + self.offsets, 0)
        values[self.is_equation] = 0
        moved = np.linalg.norm(normals, axis=1) > 1e-9
        normals, values, equations = normals[moved], values[moved], int(self.is_equation[moved].sum())
        step = -gradient
        for _ in range(2):  # Project on the constraints. The second time removes the error of the first.
            step -= solve_dual(0 * step, normals.T, values + normals @ step, equations) @ normals
        least: Array = coefficients + step.reshape(len(coefficients), -1) @ directions.T
        return least if self.violation(least) <= self.violation(coefficients) + 1e-9 else coefficients

    def violation(self, coefficients: Array) -> float:
        """The most by which one is broken. The normals have a length of about 1, so this is a distance."""
        values = np.tensordot(self.normals, coefficients, 2) + self.offsets
        return float(np.where(self.is_equation, np.abs(values), values).max(initial=0.0))


def solve_dual(gradient: Array, normals: Array, values: Array, equations: int = 0) -> Array:
    """The multipliers of: minimise `|x|^2 / 2 + gradient . x` subject to `values + x @ normals <= 0`.

    The last `equations` hold with equality. It may raise `LinAlgError`.
    """
    count = len(values)
    if not count:
        return values
    # The dual is: minimise |normals @ u + gradient|^2 / 2 - values . u. With normals' normals = R' R,
    # that is least squares in R u. The multiplier of an equation is the difference of two that are >= 0.
    products = normals.T @ normals
    sizes = np.sqrt(products.diagonal()) + 1e-100
    factor = np.linalg.cholesky(products / np.outer(sizes, sizes) + 1e-9 * np.eye(count))
    target = lapack.dtrtrs(factor, (values - gradient @ normals) / sizes, lower=True)[0]
    try:
        from scipy.optimize import nnls

        both = nnls(np.vstack([factor, -factor[count - equations :]]).T, target, maxiter=30 * count)[0]
    except (RuntimeError, ValueError) as error:
        raise np.linalg.LinAlgError("The multipliers were not found.") from error
    both[count - equations : count] -= both[count:]
    duals: Array = both[:count] / sizes
    return duals
