"""Local search for the interval 0/1 loss, by descent on a smoothed count of misses."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from intframe.contract import Array, Problem, weighted_quantile


def descend(
    problem: Problem,
    temperatures: Sequence[float],
    start: Array | None = None,
    remaining: Callable[[], float] = lambda: math.inf,
) -> tuple[Array, bool]:
    """(2, 1 + d) coefficients of a centre and a width that meet the goal, and whether Ctrl-C was pressed.

    Args:
        temperatures: how far the edges are blurred in each stage, as shares of the mean width.
        start: where to begin, in place of a robust regression with a constant width.
        remaining: seconds left.
    """
    from scipy.optimize import minimize

    design, shares = problem.design, problem.shares
    values, vectors = np.linalg.eigh(design.T @ (design * shares[:, None]))
    whiten = vectors / np.sqrt(values + 1e-8 + problem.l2)
    if start is None:
        start, middle = np.zeros((2, design.shape[1])), (problem.lower + problem.upper) / 2
        for _ in range(10):
            residual = middle - design @ start[0]
            reach = weighted_quantile(np.abs(residual), shares, 0.8)
            start[0] += whiten @ (whiten.T @ ((shares * np.clip(residual, -reach, reach)) @ design))
        start[1, 0] = 1
    best = _meet_goal(problem, start)

    def loss(step: Array, budget: float, temperature: float) -> tuple[float, Array]:
        scaled = best / budget + step.reshape(2, -1) @ whiten.T
        centre, width = scaled @ design.T
        total = max(problem.mean(np.maximum(width, 0)), 1e-12)
        half = np.maximum(width, 0) / total / 2
        above = np.tanh((problem.upper / budget - centre - half) / (2 * temperature))
        below = np.tanh((centre - half - problem.lower / budget) / (2 * temperature))
        up, down = (shares * (1 - side**2) / (4 * temperature) for side in (above, below))
        pull = (width > 0) * (shares * ((up + down) @ half) - (up + down) / 2) / total
        gradient = np.array([down - up, pull]) @ design
        gradient[:, 1:] += problem.l2 * scaled[:, 1:]
        value = 1 + problem.mean(above + below) / 2 + problem.l2 / 2 * np.square(scaled[:, 1:]).sum()
        return value, (gradient @ whiten).ravel()

    try:
        for temperature in temperatures:
            budget = problem.mean(np.maximum(design @ best[1], 0))
            if budget < 1e-9 or remaining() <= 0:
                break
            step = minimize(
                loss, np.zeros(best.size), (budget, temperature), "L-BFGS-B", True, options={"maxiter": 50}
            ).x
            best = _meet_goal(problem, best + budget * step.reshape(2, -1) @ whiten.T)
    except KeyboardInterrupt:
        return best, True
    return best, False


def _meet_goal(problem: Problem, coefficients: Array) -> Array:
    centre, width = coefficients @ problem.design.T
    moved = coefficients.copy()
    if problem.budget is not None:
        moved[1] *= problem.budget / max(problem.mean(np.maximum(width, 0)), 1e-300)
    elif problem.coverage is not None:
        needed = 2 * np.maximum(problem.upper - centre, centre - problem.lower)
        moved[1, 0] += weighted_quantile(needed * (1 + 1e-12) - width, problem.weights, problem.coverage)
    return moved
