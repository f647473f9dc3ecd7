"""Local search for the interval 0/1 loss, by descent on a smoothed count of misses."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.prediction_intervals.descent.axes import Axes
from intframe_plugins.prediction_intervals.descent.goal import Fit, meet_goal
from intframe_plugins.prediction_intervals.descent.samples import distinct, near_edges, overview, sample_size
from intframe_plugins.prediction_intervals.descent.smoothing import SmoothedLoss
from intframe_plugins.prediction_intervals.descent.starts import best_constant, robust_regression

_NO_WIDTH, _ROUNDING = 1e-9, 1e-10


def descend(
    problem: Problem,
    temperatures: Sequence[float],
    start: Array | None = None,
    remaining: Callable[[], float] = lambda: math.inf,
    shrinkage: float = 0.0,
) -> tuple[Array, bool]:
    """(2, 1 + d) coefficients of a centre and a width that meet the goal, and whether Ctrl-C was pressed.

    For a coverage, each stage descends at the mean width that the last one needed.

    Args:
        temperatures: the bandwidth of each stage, as a share of the width.
        start: where to begin, in place of a robust regression with a constant width.
        remaining: seconds left.
        shrinkage: above 0, the slopes are held near the start's by a ridge of this over the number of rows,
            and rows of high leverage are smoothed more. That costs on these rows, and gains on new ones.
    """
    best = None
    try:
        for fit in _stages(problem, temperatures, start, lambda: remaining() <= 0, shrinkage):
            best = fit
    except KeyboardInterrupt:
        if best is None:
            raise
        return meet_goal(problem, best.coefficients).coefficients, True
    assert best is not None
    return best.coefficients, False


def _stages(
    problem: Problem,
    temperatures: Sequence[float],
    start: Array | None,
    stop: Callable[[], bool],
    shrinkage: float,
) -> Iterator[Fit]:
    """The model after each stage. The last meets the goal on all the rows."""
    sampled = len(problem) > sample_size(problem)
    rows = overview(problem) if sampled else distinct(problem)
    axes = Axes.learn(rows, problem.shares @ problem.design)
    anchor, ridge = robust_regression(rows, axes) if start is None else (start, math.inf)
    first = fit = meet_goal(rows, anchor)
    yield fit

    loss = SmoothedLoss(rows, axes, first.coefficients, shrinkage * _ridges(rows, ridge))
    for temperature in temperatures:
        if fit.mean_width > _NO_WIDTH and not stop():
            fit = meet_goal(rows, loss.descend(fit.coefficients, fit.mean_width, temperature, stop))
            yield fit

    # The start knows nothing of l1, so it would win by ignoring it.
    fit = fit if problem.l1 else _best([fit, first])
    if start is None:
        constant = best_constant(rows)
        if constant.objective < (_on_new_rows(rows, axes, fit) if shrinkage else fit.objective) - _ROUNDING:
            fit = constant
    fit = meet_goal(problem, fit.coefficients)
    yield fit

    if sampled and fit.mean_width > _NO_WIDTH and not stop():
        rows = near_edges(problem, fit, temperatures[-1])
        loss = replace(loss, rows=rows, ridges=shrinkage * _ridges(problem, ridge))
        refined = loss.descend(fit.coefficients, fit.mean_width, temperatures[-1], stop)
        yield _best([meet_goal(problem, refined), fit])


def _ridges(rows: Problem, ridge: float) -> Array:
    """(2, 1) one over the number of rows; for the centre less, if its regression did with a weaker ridge."""
    pull = float(rows.shares @ rows.shares)
    return np.array([[min(pull, 2 * ridge)], [pull / 2]])


def _on_new_rows(rows: Problem, axes: Axes, fit: Fit) -> float:
    """A guess at the objective there, for a fair race with a constant: each feature buys half a row."""
    bought = axes.features / 2 * float(rows.shares @ rows.shares)
    if rows.coverage is None:
        return fit.objective + min(bought, 2 * fit.objective)
    coverage = rows.coverage + min(bought, (1 - rows.coverage) / 2)
    return meet_goal(replace(rows, coverage=coverage), fit.coefficients).objective


def _best(fits: list[Fit]) -> Fit:
    """The first of those with the least objective, rounding aside."""
    least = min(fit.objective for fit in fits)
    return next(fit for fit in fits if fit.objective <= least + _ROUNDING)
