"""Local search for the interval 0/1 loss, by descent on a smoothed count of misses.

`starts` gives the first model, `smoothing` one stage of the descent, and `goal` resizes the widths after
each stage. This module runs the stages, and samples the rows of a large table.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Problem, SolveError
from intframe_plugins.prediction_intervals.descent.goal import ROUNDING, Fit, best_of, meet_goal
from intframe_plugins.prediction_intervals.descent.smoothing import SmoothedLoss
from intframe_plugins.prediction_intervals.descent.starts import Axes, Start, best_constant, robust_start

_NO_WIDTH = 1e-9
_ROWS, _ROWS_PER_TERM, _MIN_ROWS = 10_000, 50, 300
_FLOPS_PER_SECOND = 2e9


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
        of high leverage are smoothed more. Training error rises, and test error falls.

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
    size = _sample_size(problem, remaining())
    rows = _first_sample(problem, size) if len(problem) > size else _merge_equal_rows(problem)
    axes, means = Axes.learn(rows), problem.shares @ problem.design
    origin = robust_start(rows, axes) if start is None else Start(start, axes)
    loss = SmoothedLoss(
        rows, means, (origin.axes, axes), origin.coefficients, shrinkage * _ridges(rows, origin)
    )
    projection, interrupted = loss.projection, False
    first = fit = meet_goal(rows, origin.coefficients, projection)
    loss = replace(loss, anchor=first.coefficients)

    try:
        for temperature in temperatures:
            if fit.mean_width > _NO_WIDTH and remaining() > 0:
                fit = meet_goal(rows, loss.descend(fit, temperature, remaining), projection)
        if not rows.l1 or math.isinf(fit.objective):  # The start ignores l1, so it would win unfairly.
            fit = best_of([fit, first])
        if start is None:
            constant = meet_goal(rows, best_constant(rows), projection)
            fit = constant if constant.objective < _expected_objective(loss, fit) - ROUNDING else fit
        fit = meet_goal(problem, fit.coefficients, projection)
        if len(problem) > size and temperatures and fit.mean_width > _NO_WIDTH and remaining() > 0:
            # A last stage on a larger sample, now that it is known which rows lie near an edge.
            near = _sample_near_edges(problem, fit, temperatures[-1])
            loss = replace(loss, rows=near, ridges=shrinkage * _ridges(problem, origin))
            fit = best_of(
                [meet_goal(problem, loss.descend(fit, temperatures[-1], remaining), projection), fit]
            )
    except KeyboardInterrupt:
        fit, interrupted = meet_goal(problem, fit.coefficients, projection), True
    if math.isinf(fit.objective):
        raise SolveError("The descent found no model that meets the goal within the constraints.")
    return fit.coefficients, interrupted


def _ridges(rows: Problem, start: Start) -> Array:
    """(2,) one over the number of rows. The centre's is less if its regression chose a weaker ridge."""
    ridge = float(rows.shares @ rows.shares)
    # Training residuals are 1 - leverage times those of new rows, so the width needs a stronger ridge.
    return np.array([min(ridge, 2 * start.ridge), ridge / 2 / max(1 - start.leverage, 1e-3) ** 2])


def _expected_objective(loss: SmoothedLoss, fit: Fit) -> float:
    """The objective on new rows: under shrinkage, add 0.5 misses per feature to allow for overfitting."""
    rows = loss.rows
    if not loss.ridges.any():
        return fit.objective
    optimism = np.count_nonzero(loss.axes[0].variances[1:] > 1e-10) / 2 * float(rows.shares @ rows.shares)
    if rows.coverage is None:
        return fit.objective + min(optimism, 2 * fit.objective)
    coverage = rows.coverage + min(optimism, (1 - rows.coverage) / 2)
    return max(fit.objective, meet_goal(replace(rows, coverage=coverage), fit.coefficients).objective)


def _sample_size(problem: Problem, seconds: float = math.inf) -> int:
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


def _first_sample(problem: Problem, size: int) -> Problem:
    """A sample that favours rows with unusual features, so that it sees rare categories."""
    lengths = np.einsum("ij,ij->i", problem.design, problem.design)
    return _draw(problem, problem.shares * (1 + lengths / problem.mean(lengths)), size)


def _sample_near_edges(problem: Problem, fit: Fit, temperature: float) -> Problem:
    """A larger sample, mostly of the rows near an edge, since only those have a gradient."""
    centre, width = problem.outputs(fit.coefficients)
    outside = problem.reach(centre) - width / 2
    nearness = 1 / (1 + np.square(outside / (3 * temperature * np.maximum(width, fit.mean_width))))
    importance = problem.shares * (1 + 7 * nearness / problem.mean(nearness))
    size = int(np.clip(len(problem) // 2, 2 * _sample_size(problem), 6 * _sample_size(problem)))
    return _draw(problem, importance, size)


def _draw(problem: Problem, importance: Array, size: int) -> Problem:
    """Up to about `size` rows, drawn in proportion to their importance and weighted to stand for all."""
    chances = np.minimum(importance * (size / importance.sum()), 1)
    rows = np.flatnonzero(np.random.default_rng(problem.seed).random(len(problem)) < chances)
    return replace(problem.take(rows), weights=problem.weights[rows] / chances[rows])
