"""Local search for the interval 0/1 loss, by descent on a smoothed count of misses.

It starts from a robust ridge regression. Each stage runs L-BFGS at one bandwidth, and then resizes the widths
to meet the budget or the coverage.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from intframe.contract import Array, InfeasibleError, LinearConstraints, Problem, weighted_quantile
from intframe_plugins.prediction_intervals.starts import Axes, best_constant, robust_start

_ROUNDING = 1e-10
_ROWS, _ROWS_PER_TERM, _MIN_ROWS, _LAST_SAMPLE = 10_000, 50, 300, 6
"""The stages sample this many rows of a larger table. One more stage gets `_LAST_SAMPLE` times as many."""
_FLOPS_PER_SECOND = 2e9
_PROJECTIONS = 50
_CURVATURES = (3.0, 0.75)
"""The usual curvature of the share of misses in the centre and in the width, in units of the mean width."""
_OWN_SHARE = 0.7
"""How far a row's bandwidth follows its own width, and not the mean width."""
_LEVERAGE_BANDWIDTH = 0.2
"""The extra bandwidth of a row whose leverage is 1."""
_STIFFNESS = 30.0
"""The weight of the squared distance to the constraints, beside a loss whose curvature is about 1."""
_STEPS = 15

Loss = Callable[[Array], tuple[float, Array]]
"""Gives a value and its gradient."""


def descend(
    problem: Problem,
    temperatures: Sequence[float],
    start: Array | None = None,
    remaining: Callable[[], float] = lambda: math.inf,
    shrinkage: float = 0.0,
) -> tuple[Array, bool]:
    """Find a centre and a width that meet the goal and miss few rows.

    For a coverage, each stage descends at the mean width that the last one needed. The result breaks a
    constraint only if that leaves the widths too little room to be resized.

    Parameters
    ----------
    problem : Problem
    temperatures : sequence of float
        The bandwidth of each stage, as a share of the width.
    start : ndarray of shape (2, 1 + d), optional
        Where to begin, in place of a robust regression with a constant width.
    remaining : callable
        Gives the seconds left.
    shrinkage : float
        Above 0, the slopes are held near the start's by a ridge of this over the number of rows, and rows
        of high leverage are smoothed more. Training error rises, and test error falls.

    Returns
    -------
    coefficients : ndarray of shape (2, 1 + d)
    interrupted : bool
        Whether Ctrl-C was pressed.
    """
    size = _sample_size(problem, remaining())
    rows = _sample(problem, size) if len(problem) > size else _merge_equal_rows(problem)
    axes, interrupted = Axes(rows), False
    origin = robust_start(rows, axes) if start is None else start
    loss = SmoothedLoss(problem, rows, axes, origin, shrinkage * float(rows.shares @ rows.shares))
    first = fit = meet_goal(rows, origin, loss.projection)
    try:
        for temperature in temperatures:
            fit = meet_goal(rows, loss.descend(fit, temperature, remaining), loss.projection)
        rivals = [] if rows.l1 else [first]  # The start ignores l1, so it would win unfairly.
        if start is None:
            rivals.append(meet_goal(rows, best_constant(rows), loss.projection))
        fit = meet_goal(problem, _best_of(fit, *rivals).coefficients, loss.projection)
        if len(problem) > size and remaining() > 0:
            ridge = shrinkage * float(problem.shares @ problem.shares)
            loss = SmoothedLoss(problem, _sample(problem, _LAST_SAMPLE * size), axes, origin, ridge)
            last = loss.descend(fit, temperatures[-1], remaining)
            fit = _best_of(meet_goal(problem, last, loss.projection), fit)
    except KeyboardInterrupt:
        fit, interrupted = meet_goal(problem, fit.coefficients, loss.projection), True
    return fit.coefficients, interrupted


def _sample_size(problem: Problem, seconds: float) -> int:
    """The number of rows up to which the descent uses them all.

    The eigendecomposition cannot be stopped, so on a wide table it gets no more rows than the time allows.
    """
    terms = problem.design.shape[1]
    size = min(len(problem), max(_ROWS, _ROWS_PER_TERM * terms))
    while size > _MIN_ROWS and size * terms * min(size, terms) > _FLOPS_PER_SECOND * max(seconds, 0.2):
        size = size * 3 // 4
    return size


def _merge_equal_rows(problem: Problem) -> Problem:
    """The problem with equal rows merged, in an order that does not depend on the given one."""
    table = np.column_stack([problem.upper, problem.lower, problem.features])
    as_bytes = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()
    order = np.argsort(as_bytes, kind="stable")  # np.unique would hold three copies of the table
    starts, codes = np.unique(np.searchsorted(as_bytes, as_bytes, sorter=order), return_inverse=True)
    return replace(problem.take(order[starts]), weights=np.bincount(codes, problem.weights).astype(float))


def _sample(problem: Problem, size: int) -> Problem:
    """About `size` rows, weighted to stand for all. It favours unusual rows, to see rare categories."""
    if size >= len(problem):
        return problem
    lengths = np.einsum("ij,ij->i", problem.design, problem.design)
    chances = np.minimum(size / 2 * problem.shares * (1 + lengths / problem.mean(lengths)), 1)
    rows = np.flatnonzero(np.random.default_rng(problem.seed).random(len(problem)) < chances)
    return replace(problem.take(rows), weights=problem.weights[rows] / chances[rows])


class Projection:
    """Projection onto the constraints, where distance is the length of the steps that make a move.

    Parameters
    ----------
    constraints : LinearConstraints
    steps : two ndarrays of shape (1 + d, any)
        In columns, the change in the centre's and in the width's coefficients of each step of length 1.
    """

    def __init__(self, constraints: LinearConstraints, steps: Sequence[Array]) -> None:
        # Each finite limit becomes one row of G x >= h.
        limits = np.r_[constraints.lower, -constraints.upper]
        self.limits = limits[np.isfinite(limits)]
        self.matrix = np.r_[constraints.matrix, -constraints.matrix][np.isfinite(limits)]
        normals = [self.matrix[:, output] @ own for output, own in enumerate(steps)]
        lengths = np.maximum(np.linalg.norm(np.hstack(normals), axis=1), 1e-12)
        self.lengths, self.triangle = lengths, np.linalg.qr(np.hstack(normals).T / lengths, mode="r")
        self.moves = np.stack([along @ own.T for along, own in zip(normals, steps, strict=True)], axis=1)

    def __call__(self, coefficients: Array) -> Array:
        """(2, 1 + d) the nearest coefficients that keep the constraints."""
        for _ in range(2):  # the second pass removes the rounding of the first
            coefficients = coefficients + np.tensordot(self._multipliers(coefficients), self.moves, 1)
        return coefficients

    def distance(self, coefficients: Array) -> tuple[float, Array]:
        """Half the squared distance to the nearest such coefficients, and its gradient."""
        multipliers = self._multipliers(coefficients)
        value = np.square(self.triangle @ (multipliers * self.lengths)).sum() / 2
        return float(value), -np.tensordot(multipliers, self.matrix, 1)

    def _multipliers(self, coefficients: Array) -> Array:
        """Least distance programming by non-negative least squares (Lawson and Hanson, chapter 23)."""
        from scipy.optimize import nnls

        # The margin keeps an equation, which is two opposite limits, feasible under rounding.
        shortfalls = (self.limits - 1e-11 - np.tensordot(self.matrix, coefficients, 2)) / self.lengths
        size = shortfalls.max(initial=0.0)
        if size <= 0:
            return np.zeros(len(shortfalls))
        system = np.vstack([shortfalls / size, self.triangle])
        weights, residual = nnls(system, np.eye(1, len(system))[0], maxiter=30 * len(system))
        if residual < 1e-9:
            raise InfeasibleError("No model meets the constraints.")
        return np.asarray(weights * size / residual**2 / self.lengths)


class Fit(NamedTuple):
    """A model that meets the problem's goal. Its objective is infinite if it breaks a constraint.

    Attributes
    ----------
    coefficients : ndarray of shape (2, 1 + d)
        Of the centre and of the width.
    mean_width : float
        The mean of the widths, with negative ones taken as 0.
    objective : float
        The share of misses for a budget, and the mean width for a coverage.
    """

    coefficients: Array
    mean_width: float
    objective: float


def _best_of(*fits: Fit) -> Fit:
    """The first of those with the least objective, rounding aside."""
    least = min(fit.objective for fit in fits)
    return next(fit for fit in fits if fit.objective <= least + _ROUNDING)


def meet_goal(problem: Problem, coefficients: Array, projection: Projection | None = None) -> Fit:
    """The same centre, with the widths multiplied to spend the budget or raised to reach the coverage.

    With a projection, it resizes and projects in turn, until the constraints hold too.
    """
    fit = _resized(problem, coefficients, exactly=True)
    for _ in range(_PROJECTIONS):
        if projection is None or not breaks_constraints(problem, fit.coefficients):
            return fit
        kept = projection(fit.coefficients)
        fit = _resized(problem, kept, exactly=True)
        if breaks_constraints(problem, fit.coefficients):  # A limit on the widths may leave room to spare.
            fit = _resized(problem, kept, exactly=False)
    return fit._replace(objective=math.inf)


def breaks_constraints(problem: Problem, coefficients: Array) -> bool:
    """Whether the model breaks one of the user's constraints by more than rounding."""
    return problem.constraints is not None and problem.constraints.violation(coefficients) > _ROUNDING


def _resized(problem: Problem, coefficients: Array, exactly: bool) -> Fit:
    coefficients = coefficients.copy()
    centre, width = problem.outputs(coefficients)
    if problem.budget is None:
        # Add to the widths, since no multiple of a negative one covers anything.
        needed = 2 * problem.reach(centre)
        rounding = 1e-13 * (needed + np.abs(centre) + np.abs(width))
        lift = weighted_quantile(needed - width + rounding, problem.weights, problem.coverage or 0)
        lift = lift if exactly else max(lift, 0)
        coefficients[1, 0] += lift
        spent = problem.mean(np.maximum(width + lift, 0))
        return Fit(coefficients, spent, spent)
    if width.max() <= 0:
        coefficients[1], width[:] = np.eye(1, coefficients.shape[1]), 1.0
    before = problem.mean(np.maximum(width, 0))
    spent = problem.budget if exactly else min(problem.budget, before)
    coefficients[1] *= spent / before
    return Fit(coefficients, spent, problem.mean(~problem.covered(centre, spent / before * width)))


class SmoothedLoss:
    """The chance of a miss when each target has logistic noise added, plus the penalties.

    Parameters
    ----------
    problem, rows : Problem
        The whole problem, and the sample of it to descend on.
    axes : Axes
    start : ndarray of shape (2, 1 + d)
        The slopes are held near these, once they meet the goal.
    ridge : float
        The weight of the squared distance from them, in units of the mean width.
    """

    def __init__(self, problem: Problem, rows: Problem, axes: Axes, start: Array, ridge: float) -> None:
        self.rows, self.axes, self.means = rows, axes, problem.shares @ problem.design
        self.ridges = np.array([ridge, ridge / 2])
        # The nearest model that keeps the constraints is the one that costs least under the usual curvature.
        self.projection = Projection(rows.constraints, self._steps(0.0, 1e-4)) if rows.constraints else None
        self.anchor = meet_goal(rows, start, self.projection).coefficients
        # Rows of high leverage are too easy to fit, so they get a wider bandwidth.
        self.leverages = np.minimum(axes.leverages(rows, ridge / _CURVATURES[0]), 1) if ridge else 0.0

    def _steps(self, l2: float, least_curvature: float) -> list[Array]:
        """For each output, the directions scaled so that the loss has a curvature of about 1 along each."""
        axes, steps = self.axes, []
        for usual, ridge in zip(_CURVATURES, self.ridges, strict=True):
            curvatures = usual * axes.with_ridge(ridge / usual) + l2 * axes.lengths + least_curvature
            steps.append(axes.directions / np.sqrt(curvatures))
        return steps

    def misses(
        self, coefficients: Array, mean_width: float, bandwidth: Array, soft: float
    ) -> tuple[float, Array]:
        """The smoothed share of misses with the widths rescaled to `mean_width`, and its gradient.

        `bandwidth` is a share of each row's width. max(0, width) is rounded off over a range of `soft`,
        so that a row given up can return.
        """
        rows, shares = self.rows, self.rows.shares
        centre, width = rows.outputs(coefficients)
        rounded = np.sqrt(width * width + soft * soft)
        kept = (width + rounded) / 2
        # The mean of the linear part is known exactly, also where the rows are a sample.
        spent = max(self.means @ coefficients[1] + shares @ (kept - width), 1e-9 * mean_width)
        half = kept * (mean_width / 2 / spent)
        scale = (1 - _OWN_SHARE) * mean_width + 2 * _OWN_SHARE * half
        sharpness = 0.5 / (bandwidth * scale)

        # sigmoid(z) = (1 + tanh(z / 2)) / 2, for each edge's excess over its bandwidth.
        over, under = rows.upper - centre - half, centre - half - rows.lower
        above, below = np.tanh(over * sharpness), np.tanh(under * sharpness)
        sharpness *= shares / 2
        up, down = (1 - above * above) * sharpness, (1 - below * below) * sharpness

        # Widening one row narrows all through the rescaling, at the budget's Lagrange multiplier.
        by_half = -(up + down) - (up * over + down * under) * (2 * _OWN_SHARE / scale)
        multiplier, slope = by_half @ half, kept / rounded
        by_width = (by_half * (mean_width / 2) - multiplier * shares) * slope + multiplier * shares
        gradient = rows.sums(np.array([down - up, by_width]))
        gradient[1] = (gradient[1] - multiplier * self.means) / spent
        return 1 + float(shares @ (above + below)) / 2, gradient

    def descend(self, fit: Fit, temperature: float, remaining: Callable[[], float]) -> Array:
        """(2, 1 + d) coefficients with a lower loss than the fit's, and about the same mean width."""
        start, mean_width, _ = fit
        if mean_width <= 1e-9 or remaining() <= 0:
            return start
        bandwidth = np.sqrt(temperature**2 + _LEVERAGE_BANDWIDTH**2 * self.leverages)
        ridges = np.outer(self.ridges, self.axes.penalties) / mean_width**2
        l2 = self.rows.l2 * (np.arange(start.shape[1]) > 0)

        def loss(coefficients: Array) -> tuple[float, Array]:
            value, gradient = self.misses(coefficients, mean_width, bandwidth, 2 * temperature * mean_width)
            away = coefficients - self.anchor
            value += float(np.sum(l2 * coefficients**2 + ridges * away**2)) / 2
            gradient += l2 * coefficients + ridges * away
            if self.projection is not None:
                distance, outward = self.projection.distance(coefficients)
                value += _STIFFNESS / mean_width**2 * distance
                gradient += _STIFFNESS / mean_width**2 * outward
            return value, gradient

        if self.rows.l1:
            return _minimise_l1(loss, start, self.rows.l1, mean_width / 2, remaining)
        centre, width = (mean_width * own for own in self._steps(self.rows.l2 * mean_width**2, 1e-8))
        width = width[:, 1:]  # The widths are rescaled anyway, and a penalty would shrink them all to 0.
        split = centre.shape[1]

        def moved(steps: Array) -> Array:
            return np.asarray(start + np.array([centre @ steps[:split], width @ steps[split:]]))

        def along_axes(steps: Array) -> tuple[float, Array]:
            value, gradient = loss(moved(steps))
            return value, np.concatenate([gradient[0] @ centre, gradient[1] @ width])

        count = _STEPS if self.projection is None else 2 * _STEPS
        return moved(_minimise(along_axes, np.zeros(split + width.shape[1]), count, remaining))


def _minimise_l1(loss: Loss, start: Array, l1: float, size: float, remaining: Callable[[], float]) -> Array:
    """Write each coefficient as `size` times a positive less a negative part, so that l1 can make it 0."""
    costs = np.tile(l1 * size * (np.arange(start.shape[1]) > 0), 4)

    def joined(parts: Array) -> Array:
        coefficients: Array = size * np.subtract(*parts.reshape(2, 2, -1))
        coefficients[1, 0] = start[1, 0]
        return coefficients

    def by_parts(parts: Array) -> tuple[float, Array]:
        value, gradient = loss(joined(parts))
        gradient[1, 0] = 0
        return value + float(costs @ parts), size * np.ravel([gradient, -gradient]) + costs

    parts = np.maximum([start, -start], 0).ravel() / size
    return joined(_minimise(by_parts, parts, 4 * _STEPS, remaining, nonnegative=True))


def _minimise(
    loss: Loss, start: Array, steps: int, remaining: Callable[[], float], nonnegative: bool = False
) -> Array:
    from scipy.optimize import minimize

    def check(_: Array) -> None:
        if remaining() <= 0:
            raise StopIteration

    bounds = [(0, None)] * len(start) if nonnegative else None
    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-6}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, callback=check, options=options)
    return np.asarray(found.x)
