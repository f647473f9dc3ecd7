"""The interval 0/1 loss itself, by smoothed descent."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from intframe.contract import (
    Array,
    InfeasibleError,
    InputError,
    Method,
    Problem,
    Result,
    Session,
    SolveError,
    Status,
    Takes,
    Task,
    Tunable,
    option,
    setting,
    weighted_quantile,
)
from intframe_plugins.prediction_intervals.descent import descend
from intframe_plugins.prediction_intervals.descent.goal import meet_goal
from intframe_plugins.prediction_intervals.exact import Exact
from intframe_plugins.prediction_intervals.surrogate import Surrogate

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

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

    def build(self, problem: Problem) -> ConcreteModel:
        """The model of `exact`, without l2, which would make it a program that no open solver takes."""
        return Exact().build(replace(problem, l2=0.0))

    def solve(self, problem: Problem, session: Session) -> Result:
        if self.model_changed(problem, Direct):
            change = (
                "a changed build()" if problem.amend is None else f"a function in {setting('constraints')}"
            )
            raise InputError(
                f"The method {self.name} descends on the data and solves no Pyomo model, so {change} would "
                "not be used. Give linear constraints as text, or use the method surrogate or exact."
            )
        last = _USUAL_TEMPERATURE if self.temperature == "cv" else self.temperature
        search = partial(
            descend,
            problem,
            np.geomspace(max(_FIRST_TEMPERATURE, last), last, _STAGES).tolist(),
            remaining=session.remaining,
            shrinkage=_USUAL_SHRINKAGE * (last / _USUAL_TEMPERATURE) ** 2,
        )
        try:
            coefficients, interrupted = search()
        except InfeasibleError:
            raise
        except SolveError:
            coefficients, interrupted = _convex_start(problem, session), False
            with suppress(SolveError):
                coefficients, interrupted = search(coefficients)
        if not interrupted and _must_cover_all(problem):
            # With no row to give up the problem is convex, and smoothing would hide the rows that matter.
            try:
                with suppress(SolveError):
                    coefficients = _covering(problem, session)
            except KeyboardInterrupt:
                interrupted = True
        draft = Result(("centre", "width"), coefficients, 0.0, Status.FEASIBLE, "descent")
        return replace(draft, objective=self.objective(problem, draft), interrupted=interrupted)

    def objective(self, problem: Problem, result: Result) -> float:
        """That of `exact`, but the width may be negative here, and then counts as 0."""
        centre, width = problem.outputs(result.coefficients)
        if problem.budget is None:
            return problem.mean(np.maximum(width, 0))
        return problem.mean(~problem.covered(centre, width))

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


def _must_cover_all(problem: Problem) -> bool:
    return problem.coverage is not None and 1 - problem.coverage < problem.shares.min() - 1e-12


def _covering(problem: Problem, session: Session) -> Array:
    """The narrowest intervals that cover every row."""
    solved = session.automatic().solve(Surrogate(max_loss=0.0), replace(problem, coverage=None))
    return (
        solved.coefficients if problem.constraints else meet_goal(problem, solved.coefficients).coefficients
    )


def _convex_start(problem: Problem, session: Session) -> Array:
    """A model that meets the goal, for constraints that leave the widths too little room to be stretched."""
    coefficients = session.automatic().solve(Surrogate(widths="clipped"), problem).coefficients
    if problem.coverage is None:
        return coefficients
    centre, width = problem.outputs(coefficients)
    outside = problem.reach(centre) - width / 2
    nearest = outside <= weighted_quantile(outside, problem.weights, problem.coverage)
    try:
        return _covering(problem.take(nearest), session)
    except InfeasibleError:
        assert problem.constraints is not None
        raise SolveError(
            f"No model was found that covers {problem.coverage:g} of the rows and keeps "
            f"{', '.join(map(repr, problem.constraints.names))}. Loosen that, or lower {setting('coverage')}."
        ) from None
