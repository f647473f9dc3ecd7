"""The minimax classifier of boxes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from intframe.contract import Largest, Piece, Piecewise, Result, Status, Tunable, mean, minimise, option, pyo
from intframe.contract.errors import InputError, SolveError, setting
from intframe.contract.loss import MarginLossName
from intframe.contract.method import SEARCH_SECONDS, ClassifierHooks, Method, Session, Takes
from intframe.contract.problem import Array, Indices, Problem, Task
from intframe_plugins.interval_features.indicator import error_share, fit_indicator, indicator_model
from intframe_plugins.interval_features.logistic import fit_logistic, logistic_loss
from intframe_plugins.interval_features.margins import best_constant, class_scores, margin_model, output_names
from intframe_plugins.search.milp import solve_changed

MAX_CLASSES, MAX_GAPS = 50, 20_000
"""The joint loss has a variable for each pair of classes and each feature: the gap between their slopes."""

_RADIUS_SCALES = (1.0, 0.75, 0.5, 0.25, 0.1, 0.0)

_RESIDUE_SIZES = (np.inf, 1e-4, 1e-6, 1e-8)
"""Slopes under each of these sizes in turn are suspected of being residue."""

_NO_WORSE = 1e-8
"""A relative rise of the objective that is within the solvers' own tolerance."""

_TIE_BREAK = 1e-9
"""What a constant model adds to the likeliest class's score, where the hinge leaves the classes tied."""


@dataclass(frozen=True)
class MinimaxClassifier(Method, ClassifierHooks):
    """A linear classifier of boxes that is charged for the worst point of each box.

    For a box with centre c and radius r in class y, the least margin over another class k is

        margin_k = (w_y - w_k).c + b_y - b_k - radius_scale r.|w_y - w_k|

    which stands for the constraints of section 4.1 at all 2^d corners. The row's loss is

        hinge           max(0, 1 - the least margin_k)
        squared-hinge   the square of that
        logistic        log(1 + the sum of exp(-margin_k) over the other classes)
        indicator       1 unless every margin_k is above 0: a search over integers, like exact's

    Minimise the sum over classes of the prior times the class's mean loss. With two classes the
    first has w = b = 0. Wide boxes make a constant optimal, which is refused unless l2 is 0 or
    radius_scale is given. A radius_scale below 1 avoids it.
    """

    name = "minimax-classifier"
    task = Task.INTERVAL_FEATURES
    takes = Takes.L1 | Takes.L2

    loss: MarginLossName = option("hinge", "what is charged at the worst point of each box")
    priors: Literal["shares", "equal"] | tuple[float, ...] = option(
        "shares", "the classes' weights: their shares of the rows, equal, or a number each in order", low=0
    )
    radius_scale: Tunable | None = option(
        None, "multiplies the radii in training, by default by 1; 0 uses only the centres", low=0
    )
    widths: bool = option(False, "use each box's widths as further features")

    @classmethod
    def offer(cls, goal: Takes) -> Sequence[MinimaxClassifier]:
        return [cls("logistic", radius_scale="cv", widths=widths) for widths in (False, True)]

    @property
    def radius_share(self) -> float:
        """What multiplies the radii in training."""
        return 1.0 if self.radius_scale is None else float(self.radius_scale)

    def refusal(self, what: Takes) -> str | None:
        if self.loss == "indicator" and what in Takes.L1 | Takes.L2:
            return "the indicator loss is the same at any scale of the slopes, so a penalty has no effect"
        return super().refusal(what)

    def time_limit(self) -> float | None:
        return SEARCH_SECONDS if self.loss == "indicator" else None

    def margin_loss(self) -> MarginLossName:
        return self.loss

    def class_factors(self, problem: Problem) -> Array:
        """(classes,) each class's prior over its share of the rows; 0 for a class without rows."""
        shares = np.bincount(problem.labels, problem.shares, len(problem.classes))
        named = {"shares": shares, "equal": np.ones_like(shares)}
        priors = named[self.priors] if isinstance(self.priors, str) else np.array(self.priors, float)
        if len(priors) != len(shares) or not priors[shares > 0].any():
            raise InputError(
                f"The option priors cannot be {self.priors}. Give one number for each of the {len(shares)} "
                f"classes, not all 0, in this order: {', '.join(problem.classes)}."
            )
        factors: Array = np.divide(priors, shares, out=np.zeros_like(shares), where=shares > 0)
        return factors / float(factors @ shares)

    def _boxes(self, problem: Problem) -> Problem:
        """The problem as the loss sees it: with scaled radii, and weights that hold the priors."""
        costs = problem.shares * self.class_factors(problem)[problem.labels]
        return replace(problem, radii=self.radius_share * problem.radii, weights=costs)

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        _check_size(problem)
        if self.loss == "logistic":
            raise InputError(
                "The logistic loss is neither linear nor quadratic, so it has no Pyomo model to export or to "
                "change. Set loss to hinge or squared-hinge."
            )
        boxes = self._boxes(problem)
        if self.loss == "indicator":
            return indicator_model(boxes, self.model_changed(problem, MinimaxClassifier))
        model = margin_model(boxes)
        model.hinge = pyo.Var(model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.rivals)
        def at_worst_corner(model: pyo.ConcreteModel, i: int, k: int) -> Any:
            return model.hinge[i] >= 1 - model.margin[i, k]

        power = 2 if self.loss == "squared-hinge" else 1
        minimise(model, boxes, mean(boxes, [model.hinge[i] ** power for i in model.rows]))
        return model

    def piecewise(self, problem: Problem) -> Piecewise | None:
        if self.loss in ("logistic", "indicator"):
            return None
        scores, factors = class_scores(problem), self.class_factors(problem)

        def hinge(own: int) -> Largest:
            margins = np.delete(scores[own] - scores, own, axis=0)
            pieces = [Piece([0.0] * scores.shape[1]), *(Piece(slopes, 1.0) for slopes in (-margins).tolist())]
            rows = np.flatnonzero(problem.labels == own)
            return Largest(pieces, self.loss == "squared-hinge", float(factors[own]), rows)

        losses = [hinge(own) for own in range(len(factors)) if factors[own]]
        return Piecewise(output_names(problem), losses, radius_scale=self.radius_share)

    def solve(self, problem: Problem, session: Session) -> Result:
        _check_size(problem)
        if self.model_changed(problem, MinimaxClassifier):
            return self._solve_changed(problem, session)
        boxes = self._boxes(problem)
        if self.loss == "indicator":
            return fit_indicator(boxes, lambda own: replace(self, loss="hinge").solve(problem, own), session)
        result = fit_logistic(boxes, session) if self.loss == "logistic" else session.solve(self, problem)
        return _without_residue(self, problem, result, best_constant(boxes))

    def _solve_changed(self, problem: Problem, session: Session) -> Result:
        if self.loss != "indicator":
            return session.solve(self, problem)  # Clearing its residue could break an added constraint.
        result = solve_changed(self, problem, session, "error", ["wins_at_worst_corner"])
        # The model asks for a margin of 1. A change that limits the scale of the slopes makes that stricter
        # than a win, so the model's optimum proves nothing about the share of errors.
        if not self.model_changed(replace(problem, amend=None), "objective"):
            result = replace(result, objective=error_share(self._boxes(problem), result.coefficients))
        return replace(result, status=Status.FEASIBLE, bound=None)

    def objective(self, problem: Problem, result: Result) -> float | None:
        if self.loss == "indicator":
            return error_share(self._boxes(problem), result.coefficients)
        if self.loss == "logistic":
            return logistic_loss(self._boxes(problem), result.coefficients)
        return super().objective(problem, result)

    def held_out_loss(self, problem: Problem, result: Result) -> float | None:
        """A smooth loss at the centres, which is steadier than the share of errors."""
        if self.loss not in ("logistic", "squared-hinge"):
            return None
        return replace(self, radius_scale=0.0).objective(problem, result)

    def grid(self, name: str, problem: Problem) -> Sequence[float]:
        return _RADIUS_SCALES if name == "radius_scale" else super().grid(name, problem)

    def review(self, problem: Problem, result: Result, session: Session) -> Sequence[str]:
        costs = self._boxes(problem).weights

        def does_better(radius_scale: float) -> bool:
            """Whether a fit with next to no penalty makes a tenth fewer errors than the best constant."""
            lighter = replace(problem, l1=0.0, l2=1e-6 if problem.penalised else 0.0)
            brief = (session.within(1.0) if self.loss == "indicator" else session).automatic().at_least(1.0)
            with suppress(SolveError):
                refit = replace(self, radius_scale=radius_scale).solve(lighter, brief)
                errors = costs @ (_predicted_classes(problem, refit) != problem.labels)
                return bool(errors < 0.9 * (1 - np.bincount(problem.labels, costs).max()))
            return False

        if np.ptp(_predicted_classes(problem, result)):
            return []
        constant = "The classifier is a constant: every training row gets the same class."
        if problem.penalised and does_better(self.radius_share):
            return [f"{constant} The penalty is the cause. Lower {setting('l1')} or {setting('l2')}."]
        if not (self.radius_share and does_better(0.0)):
            return [f"{constant} Even the centres show no better rule. Try priors=equal, or other features."]
        cause = f"{constant} The boxes are too wide for this loss. Set radius_scale to cv"
        # Giving radius_scale, or no penalty as in the paper's linear program, asks for this very optimum.
        if self.radius_scale is None and problem.penalised:
            raise InputError(
                f"{cause}, or give {setting('method', 'auto')} without options. To keep the constant, set "
                "radius_scale to 1."
            )
        return [f"{cause}."]


def _check_size(problem: Problem) -> None:
    """Refuse more classes than the joint loss can be solved for."""
    classes = len(problem.classes)
    if classes > MAX_CLASSES or classes * (classes - 1) // 2 * len(problem.names) > MAX_GAPS:
        raise InputError(
            f"{classes:,} classes with {len(problem.names):,} features are past the classifier's limit of "
            f"{MAX_CLASSES} classes, or {MAX_GAPS:,} pairs of classes times features. Merge rare classes, "
            "use fewer features, or check that the target is a column of labels."
        )


def _without_residue(method: Method, problem: Problem, result: Result, constant: Array) -> Result:
    """The result with 0 for the small slopes that the objective does not need.

    A slope of 1e-10 that a solver leaves behind would decide between tied classes, and pose as a model.
    A model that is all but 0 is tilted towards the best `constant`.
    """
    found = result.coefficients.copy()
    if len(found) > 1:  # Only differences between classes count, except in the l1 penalty.
        free = slice(0, 1) if problem.l1 else slice(None)
        found[:, free] -= found[:, free].mean(axis=0)
    allowed = (result.objective + problem.penalty(found)) * (1 + _NO_WORSE)
    for size in _RESIDUE_SIZES:
        cleaned = found.copy()
        cleaned[:, 1:][np.abs(found[:, 1:]) < size] = 0.0
        if not cleaned[:, 1:].any():
            if np.abs(cleaned).max() <= _RESIDUE_SIZES[1]:
                cleaned[:, 0] = _TIE_BREAK * constant
        elif np.array_equal(cleaned, found):
            break
        loss = method.objective(problem, replace(result, coefficients=cleaned))
        if loss is not None and loss + problem.penalty(cleaned) <= allowed:
            return replace(result, coefficients=cleaned, objective=loss)
    return replace(result, coefficients=found)


def _predicted_classes(problem: Problem, result: Result) -> Indices:
    """(m,) the class at the centre of each box."""
    return np.asarray((problem.design @ (class_scores(problem) @ result.coefficients).T).argmax(axis=1))
