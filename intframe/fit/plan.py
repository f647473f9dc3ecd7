"""A fit on its way to the final solve: the scaled problem, and the way back to the data's units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    Dataset,
    Indices,
    Method,
    Problem,
    Result,
    Session,
    target_scale,
)
from intframe.fit.constraints import SideConstraints, parse_constraints
from intframe.fit.matching import solve_for_goal
from intframe.fit.recipe import Recipe
from intframe.fit.scaling import Scaling
from intframe.fit.task import Linear, Unseen, finite


@dataclass(frozen=True, eq=False)
class Terms:
    """A fitted basis with its training rows.

    Attributes
    ----------
    rows : Dataset
        As they were given.
    training : Dataset
        With the targets that the method is to fit, and the basis's terms as features.
    marked : tuple of int
        The features whose gaps the basis got as further features.
    """

    basis: Basis
    rows: Dataset
    training: Dataset
    marked: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's cross-validation.

    Attributes
    ----------
    values : dict
        The penalties and options that were tried, in scaled units.
    positions : ndarray of shape (n,)
        The rows of the problem that were held out, fold after fold. Empty if the trial could not be made.
    outputs : ndarray of shape (outputs, n)
        Their out-of-fold values.
    start : ndarray or None
        One fold's coefficients, as a hint for the final solve.
    names : tuple of str
        Those of the outputs.
    """

    values: Mapping[str, float]
    loss: float = np.inf
    positions: Indices = field(default_factory=lambda: np.arange(0))
    outputs: Array = field(default_factory=lambda: np.empty((0, 0)))
    start: Array | None = None
    names: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    """A fit that is ready to tune, or once it is tuned, to solve.

    Attributes
    ----------
    method, problem
        Scaled, with the goal that the user gave and any tuned values in place.
    offset : ndarray or float
        What to add to the coefficients that solve `problem`. See `LearningTask.pose`.
    trial : Trial
        The cross-validation of the tuned values.
    side : SideConstraints or None
        The user's, which `problem` holds in scaled form.
    """

    recipe: Recipe
    terms: Terms
    scaling: Scaling
    method: Method
    problem: Problem
    offset: Array | float
    trial: Trial = field(default_factory=lambda: Trial({}))
    side: SideConstraints | None = None

    @property
    def untuned(self) -> list[str]:
        """The penalties and options that are `cv`."""
        penalties = [name for name in PENALTIES if getattr(self.recipe.settings, name) == "cv"]
        return penalties + [
            each.name for each in self.method.options() if getattr(self.method, each.name) == "cv"
        ]

    def with_values(self, values: Mapping[str, float]) -> "Plan":
        """The plan with these options and penalties."""
        method, problem = with_values(self.method, self.problem, values)
        return replace(self, method=method, problem=problem)

    def solve(self, session: Session) -> tuple[Problem, Result]:
        """The problem that the method was given, and its checked result."""
        return solve_for_goal(self.recipe.task, self.method, self.problem, session)

    def linear(self, problem: Problem, result: Result) -> Linear:
        """What `solve` gave, in the data's own units."""
        moved = replace(result, coefficients=result.coefficients + self.offset)
        restored = self.scaling.restore(moved, self.method.objective_degree(problem))
        details = {
            name: float(value) for name, value in restored.details.items() if finite(value) is not None
        }
        target, rows = self.recipe.target, self.terms.rows
        return Linear(
            basis=self.terms.basis,
            terms=self.terms.training.names,
            marked=self.terms.marked,
            result=replace(restored, objective=float(restored.objective), details=details),
            target=target,
            unit=self.scaling.unit if target.is_linear else target_scale(rows)[1],
        )

    def tuned(self, problem: Problem) -> dict[str, float]:
        """What cross-validation chose, and any goal that was found to meet the user's."""
        method = self.scaling.restore_method(self.method)
        chosen = {
            name: float(getattr(problem if name in PENALTIES else method, name)) for name in self.trial.values
        }
        if self.problem.budget is None and problem.budget is not None:
            chosen["budget"] = problem.budget * self.scaling.unit
        if self.problem.coverage is None and problem.coverage is not None:
            chosen["coverage"] = problem.coverage
        return chosen

    def cross_validated(self) -> Unseen | None:
        """The rows that tuning held out, with their outputs."""
        positions, rows = self.trial.positions, self.terms.rows
        if not len(positions):
            return None
        outputs = self.trial.outputs
        if np.ndim(self.offset):
            outputs = outputs + self.problem.take(positions).outputs(np.asarray(self.offset))
        return Unseen(
            rows.take(positions % len(rows)), self.scaling.restore_outputs(self.trial.names, outputs)
        )


PENALTIES = ("l2", "l1")


def with_values(method: Method, problem: Problem, values: Mapping[str, float]) -> tuple[Method, Problem]:
    """The method and the problem with these options and penalties."""
    options = {name: value for name, value in values.items() if name not in PENALTIES}
    penalised = replace(problem, l1=values.get("l1", problem.l1), l2=values.get("l2", problem.l2))
    return replace(method, **options), penalised


def scale(terms: Terms, recipe: Recipe) -> Plan:
    """Standardise the terms and the target, and pose the problem. Whatever is `cv` is still to be tuned."""
    settings, scaling = recipe.settings, Scaling.learn(terms.training)
    method = scaling.method(recipe.method)
    problem = replace(scaling.problem(terms.training, settings.budget, recipe.coverage), seed=recipe.seed)
    side = parse_constraints(settings.constraints, problem.names, recipe.task.constrained)
    if side and side.linear:  # They speak of the coefficients that users see.
        named = terms.basis.as_named(np.eye(problem.design.shape[1]))
        side = replace(side, linear=replace(side.linear, matrix=side.linear.matrix @ named.T))
    problem = side.pose(problem, scaling) if side else problem
    problem, offset = recipe.task.pose(problem, method, settings)
    fixed = {name: getattr(settings, name) for name in PENALTIES if getattr(settings, name) != "cv"}
    return Plan(recipe, terms, scaling, method, problem, offset, side=side).with_values(fixed)
