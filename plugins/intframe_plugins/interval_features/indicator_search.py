"""The row search for the classifier with the fewest errors.

Here a problem's radii are already scaled, and its weights hold the priors.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np

from intframe.contract import Array, Mask, Problem
from intframe_plugins.interval_features.margins import class_scores, worst_margins
from intframe_plugins.search.incumbent import Incumbent, RowSearch
from intframe_plugins.search.rows import Frame, Node, RowProgram, forced_cost, joint_nodes, prove

_TIE = 1e-12
"""A win by less than this share of the scores' size is rounding, as where two boxes touch."""

_BANDWIDTHS = (0.3, 0.1, 0.03, 0.01)
_SWAPS = 30

MAX_CELLS = 2_000_000
"""The most coefficients of a linear program that is solved. Past it there is only descent."""

_GAP_PENALTY = 1e-7


def rival_margins(problem: Problem, coefficients: Array) -> Array:
    """(m, classes) the least by which the row's class outscores each other one; `inf` for its own."""
    margins = worst_margins(problem, coefficients, 1.0)
    margins[np.arange(len(problem)), problem.labels] = np.inf
    return margins


def wrong_rows(problem: Problem, coefficients: Array) -> Mask:
    """(m,) the rows whose class does not win strictly on the whole box."""
    size = np.abs(coefficients).sum() * (np.abs(problem.features) + problem.radii).max(axis=1, initial=1)
    wrong: Mask = rival_margins(problem, coefficients).min(axis=1) <= _TIE * size
    return wrong


class BestClassifier(Incumbent):
    """An incumbent that starts as the constant for the weightiest class."""

    def __init__(self, problem: Problem) -> None:
        scores = class_scores(problem)
        constant = np.zeros((scores.shape[1], problem.design.shape[1]))
        constant[:, 0] = 2 * (
            scores[np.bincount(problem.labels, problem.shares).argmax()] - scores.mean(axis=0)
        )
        super().__init__(problem, constant)

    def cutoff(self, given_up: float) -> float:
        # The shortfall from a margin of 1 is 0 if the kept rows can all win, and 1 if they cannot.
        return 0.5 if given_up <= self.allowance else -math.inf

    def recount(self, coefficients: Array) -> tuple[Array, float]:
        centred = coefficients - coefficients.mean(axis=0) if len(coefficients) > 1 else coefficients
        return centred, self.problem.mean(wrong_rows(self.problem, centred))


class Separation:
    """The least shortfall from a margin of 1 between each kept row's class and every rival.

    The variables are the coefficients, the size of each gap between two classes' slopes, and the shortfall.
    A `gap_penalty` above 0 also charges for those gaps, which asks for the widest margin.
    """

    def __init__(self, best: BestClassifier, gap_penalty: float = 0.0) -> None:
        problem = best.problem
        self._frame, self._shape = Frame.of(problem), best.coefficients.shape
        design, radii = self._frame.design(problem), problem.radii / self._frame.spreads
        scores = class_scores(problem)
        pairs = list(combinations(range(len(scores)), 2))

        blocks, owners = [], []
        for pair, (first, second) in zip(np.eye(len(pairs)), pairs, strict=True):
            for own, rival in (first, second), (second, first):
                rows = np.flatnonzero(problem.labels == own)
                owners.append(rows)
                margin = np.kron(scores[own] - scores[rival], design[rows])
                blocks.append([margin, -np.kron(pair, radii[rows]), np.ones((len(rows), 1))])
        differences = np.array([scores[first] - scores[second] for first, second in pairs])
        gaps = np.kron(differences, np.eye(design.shape[1])[1:])
        extra = np.eye(len(gaps) + 1)
        blocks += [[gaps, extra[:-1]], [-gaps, extra[:-1]], [np.zeros(gaps.shape[1]), extra[-1]]]

        matrix, owner = np.block(blocks), np.concatenate(owners)
        cost = np.concatenate([np.zeros(gaps.shape[1]), np.full(len(gaps), gap_penalty), [1.0]])
        limits = (np.arange(len(matrix)) < len(owner)).astype(float)
        self.program = RowProgram(cost, matrix, limits, owner, self._frame.precision, best.check_in)

    def model(self, point: Array) -> Array:
        """(outputs, 1 + d) the coefficients at a point of the program."""
        return self._frame.restore(point[: np.prod(self._shape)].reshape(self._shape))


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


class ClassifierSearch(RowSearch[BestClassifier]):
    """The search for the classifier with the fewest errors."""

    @cached_property
    def _separation(self) -> Separation:
        self.best.check_in()
        return Separation(self.best)

    @property
    def too_large(self) -> bool:
        problem = self.best.problem
        classes, columns = len(problem.classes), 1 + len(problem.names)
        gaps = math.comb(classes, 2) * columns
        return ((classes - 1) * len(problem) + 2 * gaps) * (self.best.coefficients.size + gaps) > MAX_CELLS

    def descend(self) -> None:
        """Go to a local optimum from the best classifier, and from the class means."""
        for start in self.best.coefficients, class_means(self.best.problem):
            if not self.best.settled:
                smoothed(self.best, start)
        if not self.too_large:
            swap_rows(self.best, self._separation, self.best.coefficients, self.rng)

    def finish(self) -> None:
        super().finish()
        with suppress(TimeoutError):
            self.widen_margin()

    def widen_margin(self) -> None:
        """Among the classifiers that get the best one's rows right, move to the one with the most room."""
        if self.too_large:
            return
        best, widest = self.best, Separation(self.best, _GAP_PENALTY)
        right = ~wrong_rows(best.problem, best.coefficients)
        point = widest.program.solve(right[widest.program.owners]).point
        if point is not None:
            best.offer(widest.model(point), wins_ties=True)

    def nodes(self) -> float:
        best, problem = self.best, self.best.problem
        conflict = (len(problem.classes) - 1) * self.rank + 1
        return joint_nodes(best.most_misses(best.allowance), conflict, len(problem))

    def raise_bound(self) -> None:
        best = self.best
        for total in forced_cost(self._separation.program, best.costs, best.cutoff(0), best.problem.seed):
            best.raise_bound(total)

    def restart(self, attempt: int) -> None:
        best = self.best
        start = best.coefficients
        if attempt % 2 or not start[:, 1:].any():
            start = class_means(best.problem)
            start = start * self.rng.normal(1, 1, start.shape)
        model = smoothed(best, start, self.rng)
        if best.recount(model)[1] <= best.value + 2 * np.median(best.costs):
            swap_rows(best, self._separation, model, self.rng)

    def prove(self) -> bool:
        return prove(self._separation.program, self.best, [Node()], self._separation.model)
