"""What tuning minimises. Wider always covers more, so candidates are compared at equal width or coverage."""

import numpy as np

from intframe.contract import Array, Problem, weighted_quantile
from intframe.settings import DEFAULT_COVERAGE
from intframe.tasks.intervals.band import FLOOR

_BANDWIDTH = 0.02
"""The smoothing of the 0/1 loss, as a share of the budget. Without it, single rows would decide."""


def tuning_loss(problem: Problem, outputs: Array) -> float:
    """The misses at the problem's budget, or the mean width at its coverage, of out-of-fold outputs."""
    needed, half = problem.reach(outputs[0]), tamed(outputs[1]) / 2
    spent = problem.mean(half)
    if spent <= 1e-9:
        return problem.mean(needed) if problem.budget is not None else np.inf
    if problem.budget is not None:
        excess = needed - half * problem.budget / 2 / spent
        return problem.mean(0.5 + 0.5 * np.tanh(excess / (2 * _BANDWIDTH * max(problem.budget, 1e-9))))

    # One quantile is noisy, so the stretch is the mean of several around the level.
    half, coverage = np.maximum(half, FLOOR * spent), problem.coverage or DEFAULT_COVERAGE
    levels = coverage + min(coverage, 1 - coverage) / 3 * np.linspace(-1, 1, 7)
    stretch = np.mean([weighted_quantile(needed / half, problem.weights, level) for level in levels])
    return float(2 * stretch * problem.mean(half))


def tamed(widths: Array) -> Array:
    """Held-out widths from 0 to 20 times their ninth decile, so that one wild cell decides nothing."""
    return np.clip(widths, 0, 20 * max(np.quantile(widths, 0.9), 0) or np.inf)
