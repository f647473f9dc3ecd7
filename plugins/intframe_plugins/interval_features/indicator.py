"""The classifier's 0/1 loss: a row is an error unless its class wins strictly on its whole box."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from intframe.contract import Array, Problem, Result, Session, SolveError, mean, minimise, pyo
from intframe_plugins.interval_features.margins import (
    best_constant,
    class_scores,
    margin_model,
    output_names,
    worst_margins,
)
from intframe_plugins.search import incumbent, milp
from intframe_plugins.search.rows import RowProgram, RowSearch

_MAX_CELLS = 2_000_000
"""The most coefficients of a linear program that is solved. Past it there is only descent."""

_TIE = 1e-12
"""A win by less than this share of the scores' size is rounding, as where two boxes touch."""

_GAP_PENALTY, _MAX_M = 1e-7, 1e9


def error_share(boxes: Problem, coefficients: Array) -> float:
    """The loss, counted from the data."""
    return boxes.mean(_wrong_rows(boxes, coefficients))


def indicator_model(boxes: Problem, changed: bool) -> pyo.ConcreteModel:
    """The big-M model, with room for the best classifier of a short search.

    No M is provably large enough, since a narrow gap between classes needs steep slopes for a margin
    of 1. So export gives a warning unless that search proves its classifier optimal.
    """
    search = ClassifierSearch(boxes.take(boxes.weights > 0))
    search.improve()
    if not changed:
        search.prove_if_quick()
    search.widen_margin()
    # A change may rule out the known classifier, and force a far narrower gap between the classes.
    model = _big_m_model(boxes, search.coefficients, 1e4 if changed else 100)
    return model if search.optimal and not changed else milp.with_warning(model)


def fit_indicator(boxes: Problem, start: Callable[[Session], Result], session: Session) -> Result:
    """The best classifier found in the time from a convex `start`, with a proof if one is in reach."""
    search = ClassifierSearch(boxes.take(boxes.weights > 0))
    with incumbent.interruptible(search), search.time_limit(session):
        with suppress(SolveError):
            search.offer_result(start(session.automatic().at_least(incumbent.START_SECONDS)))
        search.improve()
        if milp.names_a_solver(session):
            search.widen_margin()
            half = session.within(session.remaining() / 2)
            milp.solve_milp(search, boxes, lambda: _big_m_model(boxes, search.coefficients, 100), half)
        search.finish()
        with suppress(TimeoutError):
            search.widen_margin()
    return search.result(output_names(boxes), error_share(boxes, search.coefficients))


def _big_m_model(boxes: Problem, known: Array, least_m: float) -> pyo.ConcreteModel:
    """Each row's M adds twice its shortfall in the `known` classifier, scaled to a margin of 1."""
    margins, wrong = _rival_margins(boxes, known).min(axis=1), _wrong_rows(boxes, known)
    least_margin = margins[~wrong].min() if not wrong.all() else 1.0
    big_m = least_m + np.minimum(2 * np.maximum(-margins, 0) / least_margin, _MAX_M)
    model = margin_model(boxes)
    model.error = pyo.Var(model.rows, within=pyo.Binary)

    # Any strict win becomes a win by 1 when the coefficients are scaled up.
    @model.Constraint(model.rivals)
    def wins_at_worst_corner(model: pyo.ConcreteModel, i: int, k: int) -> Any:
        return model.margin[i, k] >= 1 - big_m[i] * model.error[i]

    minimise(model, boxes, mean(boxes, model.error))
    return model


class ClassifierSearch(RowSearch):
    """The row search for the fewest errors. It starts from the constant for the heaviest class."""

    bandwidths = (0.3, 0.1, 0.05, 0.025, 0.012, 0.005)

    def __init__(self, problem: Problem) -> None:
        scores, columns = class_scores(problem), problem.design.shape[1]
        constant = np.outer(2 * best_constant(problem), np.eye(1, columns))
        gaps = math.comb(len(scores), 2) * columns
        self.too_large = ((len(scores) - 1) * len(problem) + 2 * gaps) * (constant.size + gaps) > _MAX_CELLS
        super().__init__(problem, constant)

    def cutoff(self, given_up: float = 0.0) -> float:
        # The shortfall from a margin of 1 is 0 if the kept rows can all win, and 1 if they cannot.
        return 0.5 if given_up <= self.allowance else -math.inf

    def recount(self, coefficients: Array) -> tuple[Array, float]:
        centred = coefficients - coefficients.mean(axis=0) if len(coefficients) > 1 else coefficients
        return centred, error_share(self.problem, centred)

    def build_program(self, gap_penalty: float = 0.0) -> RowProgram:
        """The least shortfall from a margin of 1 between each kept row's class and every rival.

        The variables are the coefficients, the size of each gap between two classes' slopes, and the
        shortfall. A `gap_penalty` above 0 also charges for those gaps, which asks for the widest margin.
        """
        problem, design = self.problem, self.scaling.design
        scores, radii = class_scores(problem), problem.radii / self.scaling.spreads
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
        return RowProgram(self, cost, matrix, limits, owner)

    def model(self, point: Array) -> Array:
        return self.scaling.restore(point[: self.coefficients.size].reshape(self.coefficients.shape))

    def support_size(self) -> int:
        return (len(self.problem.classes) - 1) * self.rank + 1

    def widen_margin(self) -> None:
        """Among the classifiers that get the best one's rows right, take the one with the widest margin."""
        kept = ~_wrong_rows(self.problem, self.coefficients)
        if not self.too_large and (point := self.build_program(_GAP_PENALTY).solve(kept).point) is not None:
            self.offer(self.model(point), wins_ties=True)

    def descend(self, start: Array | None, bandwidths: Sequence[float], rows: Problem) -> Array:
        from scipy.optimize import minimize

        # A constant has no direction to descend from.
        is_sloped = start is not None and start[:, 1:].any()
        model = np.asarray(start) if is_sloped else self.rng.normal(size=self.coefficients.shape)
        for bandwidth in bandwidths if rows.names else ():
            flat, arguments = model.ravel() / np.linalg.norm(model[:, 1:]), (rows, bandwidth)
            found = minimize(self._smoothed_loss, flat, arguments, "L-BFGS-B", True, options={"maxfun": 30})
            model = found.x.reshape(model.shape)
            self.offer(model)
        return model

    def _smoothed_loss(self, flat: Array, problem: Problem, bandwidth: float) -> tuple[float, Array]:
        """The mean sigmoid of each row's worst margin at slopes of length 1, and its gradient."""
        self.checkpoint()
        model, scores = flat.reshape(self.coefficients.shape), class_scores(problem)
        size = max(float(np.linalg.norm(model[:, 1:])), 1e-12)
        margins = _rival_margins(problem, model)
        margin, towards = margins.min(axis=1), scores[margins.argmin(axis=1)] - scores[problem.labels]
        step = np.tanh(-margin / (2 * bandwidth * size))
        pull = problem.shares * (1 - step**2) / (4 * bandwidth * size)
        corners = problem.design.copy()
        corners[:, 1:] += problem.radii * np.sign(towards @ model[:, 1:])
        gradient = (towards.T * pull) @ corners
        gradient[:, 1:] += pull @ margin * model[:, 1:] / size**2
        return (1 + problem.mean(step)) / 2, gradient.ravel()


def _rival_margins(problem: Problem, coefficients: Array) -> Array:
    """(m, classes) the least by which the row's class outscores each other one; `inf` for its own."""
    margins = worst_margins(problem, coefficients)
    margins[np.arange(len(problem)), problem.labels] = np.inf
    return margins


def _wrong_rows(problem: Problem, coefficients: Array) -> np.ndarray:
    """(m,) the rows whose class does not win strictly on the whole box."""
    size = np.abs(coefficients).sum() * (np.abs(problem.features) + problem.radii).max(axis=1, initial=1)
    return np.asarray(_rival_margins(problem, coefficients).min(axis=1) <= _TIE * size)
