"""Local search for the interval 0/1 loss, by descent on a smoothed count of misses."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Problem, SolveError
from intframe_plugins.prediction_intervals.descent.goal import ROUNDING, Fit, best_of, meet_goal
from intframe_plugins.prediction_intervals.descent.smoothing import SmoothedLoss
from intframe_plugins.prediction_intervals.descent.starts import Axes, Start, best_constant, robust_start

_NO_WIDTH = 1e-9

_ROWS, _ROWS_PER_TERM = 10_000, 50
_LEAST_ROWS, _WORK_PER_SECOND = 300, 2e9


def descend(
    problem: Problem,
    temperatures: Sequence[float],
    start: Array | None = None,
    remaining: Callable[[], float] = lambda: math.inf,
    shrinkage: float = 0.0,
) -> tuple[Array, bool]:
    """Find a centre and a width that meet the goal and the constraints, and miss few rows.

    For a coverage, each stage descends at the mean width that the last one needed.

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
        of high leverage are smoothed more. That costs on these rows, and gains on new ones.

    Returns
    -------
    coefficients : ndarray of shape (2, 1 + d)
    interrupted : bool
        Whether Ctrl-C was pressed.

    Raises
    ------
    SolveError
        If it finds no way to meet the goal within the constraints.
    """
    size = sample_size(problem, remaining())
    rows = overview(problem, size) if len(problem) > size else distinct(problem)
    axes = Axes.learn(rows)
    origin = robust_start(rows, axes) if start is None else Start(start, axes)
    ridges = shrinkage * _ridges(rows, origin)
    loss = SmoothedLoss(
        rows, problem.shares @ problem.design, (origin.axes, axes), origin.coefficients, ridges
    )
    fit, interrupted = meet_goal(rows, origin.coefficients, loss.projection), False
    loss = replace(loss, anchor=fit.coefficients)

    def stop() -> bool:
        return remaining() <= 0

    try:
        for stage in _stages(loss, fit, temperatures, stop, start is None):
            fit = stage
        fit = meet_goal(problem, fit.coefficients, loss.projection)
        if len(problem) > size and fit.mean_width > _NO_WIDTH and not stop():
            # A last stage on a larger sample, now that it is known which rows lie near an edge.
            near = near_edges(problem, fit, temperatures[-1])
            loss = replace(loss, rows=near, ridges=shrinkage * _ridges(problem, origin))
            refined = loss.descend(fit.coefficients, fit.mean_width, temperatures[-1], stop)
            fit = best_of([meet_goal(problem, refined, loss.projection), fit])
    except KeyboardInterrupt:
        fit, interrupted = meet_goal(problem, fit.coefficients, loss.projection), True
    if math.isinf(fit.objective):
        raise SolveError("The descent found no model that meets the goal within the constraints.")
    return fit.coefficients, interrupted


def _stages(
    loss: SmoothedLoss,
    first: Fit,
    temperatures: Sequence[float],
    stop: Callable[[], bool],
    try_constant: bool,
) -> Iterator[Fit]:
    """The model after each stage, and last the best of that, the first and a constant."""
    rows, fit = loss.rows, first
    for temperature in temperatures:
        if fit.mean_width > _NO_WIDTH and not stop():
            moved = loss.descend(fit.coefficients, fit.mean_width, temperature, stop)
            fit = meet_goal(rows, moved, loss.projection)
            yield fit

    # The start knows nothing of l1, so it would win by ignoring it.
    fit = fit if rows.l1 and math.isfinite(fit.objective) else best_of([fit, first])
    if try_constant:
        constant = meet_goal(rows, best_constant(rows), loss.projection)
        if (
            constant.objective
            < (_expected_objective(loss, fit) if loss.ridges.any() else fit.objective) - ROUNDING
        ):
            fit = constant
    yield fit


def _ridges(rows: Problem, start: Start) -> Array:
    """(2,) one over the number of rows; for the centre less, if its regression did with a weaker ridge."""
    ridge = float(rows.shares @ rows.shares)
    # Residuals are smaller than those of new rows by 1 - leverage, and say that much less about the widths.
    return np.array([min(ridge, 2 * start.ridge), ridge / 2 / max(1 - start.leverage, 1e-3) ** 2])


def _expected_objective(loss: SmoothedLoss, fit: Fit) -> float:
    """The objective with 0.5 misses added for each feature, to allow for overfitting."""
    rows = loss.rows
    optimism = np.count_nonzero(loss.axes[0].variances[1:] > 1e-10) / 2 * float(rows.shares @ rows.shares)
    if rows.coverage is None:
        return fit.objective + min(optimism, 2 * fit.objective)
    coverage = rows.coverage + min(optimism, (1 - rows.coverage) / 2)
    return max(fit.objective, meet_goal(replace(rows, coverage=coverage), fit.coefficients).objective)


def sample_size(problem: Problem, seconds: float = math.inf) -> int:
    """The number of rows up to which the descent uses them all.

    The search for the axes cannot be stopped, so on a wide table it gets no more rows than the time allows.
    """
    terms = problem.design.shape[1]
    size = min(len(problem), max(_ROWS, _ROWS_PER_TERM * terms))
    while size > _LEAST_ROWS and size * terms * min(size, terms) > _WORK_PER_SECOND * max(seconds, 0.2):
        size = size * 3 // 4
    return size


def distinct(problem: Problem) -> Problem:
    """The problem with equal rows merged, in an order that does not depend on the given one."""
    table = np.column_stack([problem.upper, problem.lower, problem.features])
    as_bytes = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()
    order = np.argsort(as_bytes, kind="stable")  # np.unique would hold three copies of the table
    starts, places = np.unique(np.searchsorted(as_bytes, as_bytes, sorter=order), return_inverse=True)
    return replace(problem.take(order[starts]), weights=np.bincount(places, problem.weights).astype(float))


def overview(problem: Problem, size: int) -> Problem:
    """A sample that favours rows with unusual features, so that it sees rare categories."""
    lengths = np.einsum("ij,ij->i", problem.design, problem.design)
    return _draw(problem, problem.shares * (1 + lengths / problem.mean(lengths)), size)


def near_edges(problem: Problem, fit: Fit, temperature: float) -> Problem:
    """A larger sample, mostly of the rows near an edge, since those alone pull on it."""
    centre, width = problem.outputs(fit.coefficients)
    outside = problem.reach(centre) - width / 2
    nearness = 1 / (1 + np.square(outside / (3 * temperature * np.maximum(width, fit.mean_width))))
    importance = problem.shares * (1 + 7 * nearness / problem.mean(nearness))
    size = int(np.clip(len(problem) // 2, 2 * sample_size(problem), 6 * sample_size(problem)))
    return _draw(problem, importance, size)


def _draw(problem: Problem, importance: Array, size: int) -> Problem:
    """Up to about `size` rows, drawn in proportion to their importance and weighted to stand for all."""
    chances = np.minimum(importance * (size / importance.sum()), 1)
    rows = np.flatnonzero(np.random.default_rng(problem.seed).random(len(problem)) < chances)
    return replace(problem.take(rows), weights=problem.weights[rows] / chances[rows])
