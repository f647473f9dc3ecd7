"""The interval 0/1 loss itself, by smoothed descent."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import Array, Problem, Result, Status, Task, Tunable, option, pyo
from intframe.contract.errors import InfeasibleError, InputError, SolveError, setting
from intframe.contract.method import Method, Session, Takes
from intframe_plugins.prediction_intervals.descent import breaks_constraints, descend, meet_goal
from intframe_plugins.prediction_intervals.exact import Exact, rows
from intframe_plugins.prediction_intervals.surrogate import Surrogate

_TEMPERATURES = (0.1, 0.04, 0.016, 0.006, 0.0025)
_USUAL_TEMPERATURE, _USUAL_SHRINKAGE = 0.016, 20.0
_FIRST_TEMPERATURE, _STAGES = 0.04, 3


@dataclass(frozen=True)
class Direct(Method):
    """What exact does, by local search on a smoothed count of misses: any size of data, and no proof.

    With centre f, half-width h = max(0, g)/2 and a bandwidth t of about the temperature times the width:

        given a budget B     minimise mean sigmoid((y - f - h)/t) + sigmoid((f - h - y)/t)
                             with g rescaled so that mean 2h = B                            (Eq. 9)
        given a coverage c   the same, with B following the mean width that covers c        (Eq. 10)

    Unlike the surrogate, it gives up rows that cost too much width. The search starts from a robust ridge
    regression with a constant width. A higher temperature smooths more and stays nearer that start, which
    suits few or noisy rows. The penalties are added to the smoothed share of misses in both forms.
    """

    name = "direct"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.COVERAGE | Takes.L1 | Takes.L2 | Takes.INTERVALS

    temperature: Tunable = option(
        "cv", "the bandwidth of the smoothing, as a share of the width", low=0.001, high=1
    )

    @classmethod
    def offer(cls, goal: Takes) -> list[Self]:
        # Its misses are few but far, which suits a budget and not the interval score.
        return [cls()] if goal is Takes.BUDGET else []

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        """The model of `exact`, without l2, which would make it a program that no open solver takes."""
        return Exact().build(replace(problem, l2=0.0))

    def solve(self, problem: Problem, session: Session) -> Result:
        if self.model_changed(problem, Direct):
            change = f"a function in {setting('constraints')}" if problem.amend else "a changed build()"
            raise InputError(
                f"The method {self.name} descends on the data and solves no Pyomo model, so {change} would "
                "not be used. Give linear constraints as text, or use the method surrogate or exact."
            )
        last = _USUAL_TEMPERATURE if self.temperature == "cv" else self.temperature
        temperatures = np.geomspace(max(_FIRST_TEMPERATURE, last), last, _STAGES).tolist()
        shrinkage = _USUAL_SHRINKAGE * (last / _USUAL_TEMPERATURE) ** 2
        model, interrupted = descend(problem, temperatures, None, session.remaining, shrinkage)
        if breaks_constraints(problem, model):
            model = _convex_refit(problem, model, session)
        elif not interrupted and (problem.coverage or 0) > 1 - problem.shares.min() + 1e-12:
            # With no row to give up the problem is convex, and smoothing would hide the rows that matter.
            try:
                with suppress(SolveError):
                    model = _convex_refit(problem, model, session)
            except KeyboardInterrupt:
                interrupted = True
        outputs, objective = ("centre", "width"), rows.loss(problem, model)
        return Result(outputs, model, objective, Status.FEASIBLE, "descent", interrupted=interrupted)

    def objective(self, problem: Problem, result: Result) -> float:
        return rows.loss(problem, result.coefficients)

    def objective_degree(self, problem: Problem) -> int:
        return Exact().objective_degree(problem)

    def grid(self, name: str, problem: Problem) -> Sequence[float]:
        if name == "l2":
            # The start chooses its ridge by leaving out single rows, which gives too weak a one for groups.
            return (1.0, 0.03, 1e-3, 0.0) if len(problem.groups) else (0.0,)
        if name != "temperature":
            return super().grid(name, problem)
        # Only rows within a bandwidth of an edge have a gradient. If they are few for the features, the
        # slopes overfit, and cross-validation on so few rows is too noisy to notice. The ridge makes the
        # effective number of many features grow about as their square root.
        features = len(problem.names)
        least = min(features / 4, 1.8 * math.sqrt(features)) / len(problem)
        return [temperature for temperature in _TEMPERATURES if temperature >= least] or _TEMPERATURES[:1]


def _convex_refit(problem: Problem, model: Array, session: Session) -> Array:
    """The surrogate's fit, within the goal and the constraints, to the rows that this model covers."""
    centre, width = problem.outputs(model)
    covered, solve = problem.covered(centre, width), session.automatic().solve
    if problem.budget is not None:
        # The other rows still count towards the budget, so they get targets that are easy to cover.
        lower, upper = np.where(covered, [problem.lower, problem.upper], centre)
        return solve(Surrogate(widths="clipped"), replace(problem, lower=lower, upper=upper)).coefficients
    try:
        model = solve(Surrogate(max_loss=0.0), replace(problem.take(covered), coverage=None)).coefficients
    except InfeasibleError:
        names = ", ".join(map(repr, problem.constraints.names if problem.constraints else ()))
        raise SolveError(
            f"No model was found that covers {problem.coverage:g} of the rows and keeps {names}. "
            f"Loosen that, or lower {setting('coverage')}."
        ) from None
    return model if problem.constraints else meet_goal(problem, model).coefficients
