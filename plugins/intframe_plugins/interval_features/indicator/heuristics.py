"""Good classifiers without proof: smoothed descent, and swaps of rows."""

from dataclasses import replace

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.interval_features.indicator.best import BestClassifier, rival_margins, wrong_rows
from intframe_plugins.interval_features.indicator.separation import Separation
from intframe_plugins.interval_features.margins import class_scores

_BANDWIDTHS = (0.3, 0.1, 0.03, 0.01)
_SWAPS = 30


def class_means(problem: Problem) -> Array:
    """(outputs, 1 + d) the rule that picks the nearest class mean. Unlike the hinge, it never collapses."""
    members = (problem.labels == np.arange(len(problem.classes))[:, None]) * problem.shares
    means = members @ problem.features / np.maximum(members.sum(axis=1, keepdims=True), 1e-300)
    by_class = np.column_stack([-np.square(means).sum(axis=1) / 2, means])
    return by_class[1:] - by_class[0] if len(by_class) == 2 else by_class


def smoothed(best: BestClassifier, model: Array, rng: np.random.Generator | None = None) -> Array:
    """Descend on a smoothed count of errors. With `rng`, random weights lead to another local optimum."""
    from scipy.optimize import minimize

    problem, first = best.problem, 0 if rng is None else rng.integers(3)
    for bandwidth in _BANDWIDTHS[first:]:
        size = np.linalg.norm(model[:, 1:])
        if not size:
            break
        stage = problem
        if rng is not None and bandwidth == _BANDWIDTHS[first]:
            stage = replace(problem, weights=problem.weights * rng.exponential(size=len(problem)))
        arguments = (best, stage, bandwidth)
        found = minimize(
            _smoothed_loss, model.ravel() / size, arguments, "L-BFGS-B", True, options={"maxfun": 30}
        )
        model = found.x.reshape(model.shape)
        best.offer(model)
    return model


def _smoothed_loss(
    flat: Array, best: BestClassifier, problem: Problem, bandwidth: float
) -> tuple[float, Array]:
    """The mean sigmoid of each row's worst margin at slopes of length 1, and its gradient."""
    best.check_in()
    model, scores = flat.reshape(best.coefficients.shape), class_scores(problem)
    size = max(float(np.linalg.norm(model[:, 1:])), 1e-12)
    margins = rival_margins(problem, model)
    margin, towards = margins.min(axis=1), scores[margins.argmin(axis=1)] - scores[problem.labels]
    step = np.tanh(-margin / (2 * bandwidth * size))
    pull = problem.shares * (1 - step**2) / (4 * bandwidth * size)
    corners = problem.design.copy()
    corners[:, 1:] += problem.radii * np.sign(towards @ model[:, 1:])
    gradient = (towards.T * pull) @ corners
    gradient[:, 1:] += pull @ margin * model[:, 1:] / size**2
    return (1 + problem.mean(step)) / 2, gradient.ravel()


def swap_rows(best: BestClassifier, separation: Separation, model: Array, rng: np.random.Generator) -> None:
    """Take in a nearly right row, and let go of one that stands in its way, until that stops gaining."""
    problem, program, failures = best.problem, separation.program, 0
    wrong = wrong_rows(problem, model)
    while failures < _SWAPS and not best.settled:
        failures += 1
        nearest = np.flatnonzero(wrong)[np.argsort(-rival_margins(problem, model).min(axis=1)[wrong])]
        kept, newcomer = ~wrong, nearest[min(rng.geometric(0.2), len(nearest)) - 1]
        kept[newcomer] = True
        solution = program.solve(kept[program.owners])
        blockers = np.setdiff1d(program.owners[solution.support], [newcomer])
        if len(blockers):
            kept[rng.choice(blockers)] = False
            solution = program.solve(kept[program.owners])
        if solution.point is None:
            continue
        trial = separation.model(solution.point)
        now_wrong = wrong_rows(problem, trial)
        gain = problem.mean(wrong) - problem.mean(now_wrong)
        if gain > -1e-12:
            best.offer(trial)
            model, wrong, failures = trial, now_wrong, 0 if gain > 1e-12 else failures
