"""The minimax classifier of boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from intframe.contract import (
    SEARCH_SECONDS,
    Array,
    InputError,
    Largest,
    MarginLossName,
    Method,
    Piece,
    Piecewise,
    Problem,
    Result,
    Session,
    SolveError,
    Takes,
    Task,
    Tunable,
    minimise,
    new_model,
    option,
)
from intframe_plugins.interval_features.collapse import RADIUS_SCALES, explain_collapse, without_residue
from intframe_plugins.interval_features.indicator import fit_indicator, indicator_loss, indicator_model
from intframe_plugins.interval_features.logistic import fit_logistic, logistic_loss
from intframe_plugins.interval_features.margins import add_margins, check_size, class_scores, output_names

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


@dataclass(frozen=True)
class MinimaxClassifier(Method):
    """A linear classifier of boxes that is charged for the worst point of each box.

    For a box with centre c and radius r in class y, the least margin over another class k is

        margin_k = (w_y - w_k).c + b_y - b_k - radius_scale r.|w_y - w_k|

    which stands for the constraints of section 4.1 at all 2^d corners. The row's loss is

        hinge           max(0, 1 - the least margin_k)
        squared-hinge   the square of that
        logistic        log(1 + the sum of exp(-margin_k) over the other classes)
        indicator       1 unless every margin_k is above 0: a search over integers, like exact's

    Minimise the sum over classes of the prior times the class's mean loss. With two classes the
    first has w = b = 0. Wide boxes make a constant optimal; a radius_scale below 1 avoids that.
    """

    name = "minimax-classifier"
    task = Task.INTERVAL_FEATURES
    takes = Takes.L1 | Takes.L2

    loss: MarginLossName = option("hinge", "what is charged at the worst point of each box")
    priors: Literal["shares", "equal"] | tuple[float, ...] = option(
        "shares", "the classes' weights: their shares of the rows, equal, or a number each in order", low=0
    )
    radius_scale: Tunable = option(1.0, "multiplies the radii in training; 0 uses only the centres", low=0)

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

    def row_costs(self, problem: Problem) -> Array:
        """(m,) each row's weight in the objective, summing to 1."""
        return problem.shares * self.class_factors(problem)[problem.labels]

    def build(self, problem: Problem) -> ConcreteModel:
        import pyomo.environ as pyo

        check_size(problem)
        if self.loss == "logistic":
            raise InputError(
                "The logistic loss is neither linear nor quadratic, so it has no Pyomo model to export or to "
                "change. Set loss to hinge or squared-hinge."
            )
        if self.loss == "indicator":
            return indicator_model(self, problem)
        model = new_model(problem)
        add_margins(model, problem, float(self.radius_scale))
        model.hinge = pyo.Var(model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.rivals)
        def at_worst_corner(model: ConcreteModel, i: int, k: int) -> Any:
            return model.hinge[i] >= 1 - model.margin[i, k]

        power, costs = 2 if self.loss == "squared-hinge" else 1, self.row_costs(problem).tolist()
        minimise(model, problem, sum(costs[i] * model.hinge[i] ** power for i in model.rows))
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
        return Piecewise(output_names(problem), losses, radius_scale=float(self.radius_scale))

    def solve(self, problem: Problem, session: Session) -> Result:
        check_size(problem)
        if self.loss == "indicator":
            return fit_indicator(self, problem, session)
        if type(self).build is not MinimaxClassifier.build or problem.amend is not None:
            return session.solve(self, problem)  # Clearing its residue could break an added constraint.
        if self.loss == "logistic":
            result = fit_logistic(problem, self.row_costs(problem), float(self.radius_scale), session)
        else:
            result = session.solve(self, problem)
        likeliest = int(np.bincount(problem.labels, self.row_costs(problem)).argmax())
        return without_residue(self, problem, result, likeliest)

    def objective(self, problem: Problem, result: Result) -> float | None:
        if self.loss == "indicator":
            return indicator_loss(self, problem, result.coefficients)
        if self.loss == "logistic":
            costs = self.row_costs(problem)
            return logistic_loss(problem, costs, float(self.radius_scale), result.coefficients)
        return super().objective(problem, result)

    def grid(self, name: str, problem: Problem) -> Sequence[float]:
        return RADIUS_SCALES if name == "radius_scale" else super().grid(name, problem)

    def review(self, problem: Problem, result: Result, session: Session) -> Sequence[str]:
        def refit(variant: Problem, radius_scale: float) -> Result:
            if not session.remaining():
                raise SolveError("The time limit has passed.")
            brief = session.within(1.0) if self.loss == "indicator" else session
            return replace(self, radius_scale=radius_scale).solve(variant, brief.automatic())

        return explain_collapse(problem, result, float(self.radius_scale), refit)
