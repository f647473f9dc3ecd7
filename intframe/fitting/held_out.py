"""The measure that cross-validation minimises for each task, unless the method has its own."""

import numpy as np

from intframe.contract import Array, Indices, Loss, Problem, Task, weighted_quantile
from intframe.fitting.band import FLOOR

_SMOOTHING = 0.02
"""The blur of the 0/1 loss, as a share of the budget. Unblurred, the choice would follow single rows."""


def usual_loss(task: Task, problem: Problem, outputs: Array) -> float:
    """The loss of (outputs, m) out-of-fold values."""
    if task is Task.INTERVAL_FEATURES:
        predicted = winners(outputs)
        return problem.mean(predicted != problem.labels)
    if task is Task.INTERVAL_TARGETS:
        return problem.mean(Loss("squared").least(problem.lower - outputs[0], problem.upper - outputs[0]))

    needed, half = problem.reach(outputs[0]), np.maximum(outputs[1], 0) / 2
    spent = problem.mean(half)
    if spent <= 1e-9:
        return problem.mean(needed) if problem.budget is not None else np.inf
    if problem.budget is not None:
        return _misses_at_equal_width(problem, needed, half * problem.budget / 2 / spent, problem.budget)
    return _width_at_equal_coverage(problem, needed, np.maximum(half, FLOOR * spent), problem.coverage or 0.9)


def winners(scores: Array) -> Indices:
    """The class with the highest of (outputs, m) scores. One output is the second class's lead."""
    return (scores[0] > 0).astype(np.intp) if len(scores) == 1 else np.asarray(scores.argmax(axis=0))


def _misses_at_equal_width(problem: Problem, needed: Array, half: Array, budget: float) -> float:
    return problem.mean(0.5 + 0.5 * np.tanh((needed - half) / (2 * _SMOOTHING * max(budget, 1e-9))))


def _width_at_equal_coverage(problem: Problem, needed: Array, half: Array, coverage: float) -> float:
    spread = min(coverage, 1 - coverage) / 3
    levels = np.linspace(coverage - spread, coverage + spread, 7)
    stretch = np.mean([weighted_quantile(needed / half, problem.weights, level) for level in levels])
    return float(2 * stretch * problem.mean(half))
