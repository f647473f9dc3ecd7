"""Local search for the interval 0/1 loss, by descent on a smoothed count of misses."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Problem, SolveError
from intframe_plugins.prediction_intervals.descent.axes import Axes
from intframe_plugins.prediction_intervals.descent.goal import ROUNDING, Fit, best_of, meet_goal
from intframe_plugins.prediction_intervals.descent.samples import distinct, near_edges, overview, sample_size
from intframe_plugins.prediction_intervals.descent.smoothing import SmoothedLoss
from intframe_plugins.prediction_intervals.descent.starts import Start, best_constant, robust_start

_NO_WIDTH = 1e-9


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
        if constant.objective < (_on_new_rows(loss, fit) if loss.ridges.any() else fit.objective) - ROUNDING:
            fit = constant
    yield fit


def _ridges(rows: Problem, start: Start) -> Array:
    """(2,) one over the number of rows; for the centre less, if its regression did with a weaker ridge."""
    ridge = float(rows.shares @ rows.shares)
    # Residuals are smaller than those of new rows by 1 - leverage, and say that much less about the widths.
    return np.array([min(ridge, 2 * start.ridge), ridge / 2 / max(1 - start.leverage, 1e-3) ** 2])


def _on_new_rows(loss: SmoothedLoss, fit: Fit) -> float:
    """A guess at the objective there, for a fair race with a constant: each feature buys half a row."""
    rows = loss.rows
    bought = np.count_nonzero(loss.axes[0].variances[1:] > 1e-10) / 2 * float(rows.shares @ rows.shares)
    if rows.coverage is None:
        return fit.objective + min(bought, 2 * fit.objective)
    coverage = rows.coverage + min(bought, (1 - rows.coverage) / 2)
    return max(fit.objective, meet_goal(replace(rows, coverage=coverage), fit.coefficients).objective)
