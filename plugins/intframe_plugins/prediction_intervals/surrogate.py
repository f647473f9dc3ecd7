"""The convex surrogate of the interval 0/1 loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from intframe.contract import Largest, Limit, Penalty, Piece, Piecewise, Problem, Task, Tunable, option
from intframe.contract.method import Method, Takes
from intframe.contract.modelling import add_linear, mean, minimise, new_model, pyo


@dataclass(frozen=True)
class Surrogate(Method):
    """The convex surrogate: the mean distance from each target to its interval (IntPred).

    With centre f, width g >= 0 and hinge = max(0, |y - f| - g/2):

        given a budget B     minimise mean hinge   subject to mean g <= B              (Eq. 12)
        given max_loss       minimise mean g       subject to mean hinge <= max_loss   (Eq. 10)
        given a coverage c   minimise mean hinge + (1 - c)/2 mean g

    Without a penalty this is quantile regression with edges that do not cross, so it cannot give up
    hard rows. For an interval target the hinge is the distance to the end that is further outside.

    The penalty is on the slopes of f and of g, or of the edges f - g/2 and f + g/2 (sections 4 and 8).
    """

    name = "surrogate"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.COVERAGE | Takes.L1 | Takes.L2 | Takes.INTERVALS

    max_loss: float | None = option(
        None, "find the least mean width whose mean hinge is at most this", low=0, target_units=True
    )
    widths: Literal["nonnegative", "clipped"] = option(
        "nonnegative", "clipped lets g go below 0, and charges for max(0, g) (section 5)"
    )
    form: Literal["centre-width", "edges"] = option(
        "centre-width", "put the penalty on the centre and the width, or on the two edges (section 8)"
    )
    second_penalty: Tunable = option(
        1.0, "the penalty on the width, or on the upper edge, as a multiple of the first", low=0
    )

    @classmethod
    def offer(cls, goal: Takes) -> list[Self]:
        return [cls()]

    def refusal(self, what: Takes) -> str | None:
        if self.max_loss is not None and what in Takes.BUDGET | Takes.COVERAGE:
            return "max_loss already sets its goal"
        return super().refusal(what)

    def grid(self, name: str, problem: Problem) -> Sequence[float]:
        return (100.0, 10.0, 1.0, 0.1, 0.01) if name == "second_penalty" else super().grid(name, problem)

    def _penalties(self) -> list[Penalty]:
        """What the penalty is put on, as mixes of the centre and the width. None is the usual way."""
        factor = float(self.second_penalty)
        if self.form == "edges":
            return [Penalty("lower", (1, -0.5)), Penalty("upper", (1, 0.5), factor)]
        return [] if factor == 1 else [Penalty("centre", (1, 0)), Penalty("width", (0, 1), factor)]

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        model = new_model(problem)
        centre = add_linear(model, problem, "centre")
        width = add_linear(model, problem, "width")
        model.hinge = pyo.Var(model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.rows)
        def above_upper_edge(model: pyo.ConcreteModel, i: int) -> Any:
            return model.hinge[i] >= problem.upper[i] - (centre[i] + width[i] / 2)

        @model.Constraint(model.rows)
        def below_lower_edge(model: pyo.ConcreteModel, i: int) -> Any:
            return model.hinge[i] >= (centre[i] - width[i] / 2) - problem.lower[i]

        if self.widths == "clipped":
            model.clipped_width = pyo.Var(model.rows, within=pyo.NonNegativeReals)
            model.clipping = pyo.Constraint(model.rows, rule=lambda _, i: model.clipped_width[i] >= width[i])
            mean_width = mean(problem, model.clipped_width)
        else:
            model.edges_in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)
            mean_width = mean(problem, width)

        mean_hinge = mean(problem, model.hinge)
        if problem.coverage is not None:
            loss = mean_hinge + (1 - problem.coverage) / 2 * mean_width
        elif problem.budget is not None:
            model.budget = pyo.Constraint(expr=mean_width <= problem.budget)
            loss = mean_hinge
        else:
            model.loss_limit = pyo.Constraint(expr=mean_hinge <= self.max_loss)
            loss = mean_width
        minimise(model, problem, loss, self._penalties())
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        zero, width = Piece((0, 0)), Piece((0, 1))
        hinge = Largest((zero, Piece((-1, -0.5), problem.upper), Piece((1, -0.5), -problem.lower)))
        charged, nonnegative = ((zero, width), ()) if self.widths == "clipped" else ((width,), (width,))
        if problem.coverage is not None:
            losses, limits = [hinge, Largest(charged, factor=(1 - problem.coverage) / 2)], []
        elif problem.budget is not None:
            losses, limits = [hinge], [Limit(Largest(charged), problem.budget)]
        else:
            losses, limits = [Largest(charged)], [Limit(hinge, self.max_loss or 0.0)]
        return Piecewise(("centre", "width"), losses, nonnegative, limits, penalties=self._penalties())
