"""One way to fit: as it is named, and as a posed problem that can be solved and unscaled."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from intframe.contract import Array, Basis, Dataset, Indices, Method, Problem, Result, Session, Tunable
from intframe.contract.dataset import target_scale
from intframe.fit.constraints import SideConstraints
from intframe.fit.matching import solve_for_goal
from intframe.fit.model import HeldOutPredictions, LinearModel, finite
from intframe.fit.scaling import Scaling
from intframe.fit.target import TargetScale
from intframe.solvers.verify import confirmed

PENALTIES = ("l2", "l1")


@dataclass(frozen=True)
class Candidate:
    """A method, a basis, a transform of the target and the penalties. What is `cv` is still to be tuned."""

    method: Method
    basis: type[Basis]
    target: TargetScale
    l1: Tunable = 0.0
    l2: Tunable = 0.0

    @property
    def untuned(self) -> list[str]:
        """The names of the penalties and options that are `cv`."""
        penalties = [name for name in PENALTIES if getattr(self, name) == "cv"]
        options = [each.name for each in self.method.options()]
        return penalties + [name for name in options if getattr(self.method, name) == "cv"]


@dataclass(frozen=True, eq=False)
class Trial:
    """The cross-validation of one set of values.

    Attributes
    ----------
    values : dict
        The penalties and options that were tried, in scaled units.
    positions : ndarray of shape (n,)
        The rows of the problem that were held out, fold after fold. Empty if the trial could not be made.
    outputs : ndarray of shape (outputs, n)
        Their out-of-fold values.
    result : Result or None
        The first fold's, which is a good start for the final solve.
    """

    values: Mapping[str, float]
    loss: float = np.inf
    positions: Indices = field(default_factory=lambda: np.arange(0))
    outputs: Array = field(default_factory=lambda: np.empty((0, 0)))
    result: Result | None = None


@dataclass(frozen=True, eq=False)
class Prepared:
    """A candidate with its basis learned and its problem posed: ready to tune, and then to solve.

    Attributes
    ----------
    rows : Dataset
        The training rows, as they were given.
    expanded : Dataset
        The same, with the targets that the method is to fit and the basis's terms as features.
    marked : tuple of int
        The features whose gaps the basis got as further features.
    method, problem
        Scaled, with the goal that the user gave and any tuned values in place.
    offset : ndarray or float
        What to add to the coefficients that solve `problem`. See `LearningTask.pose`.
    side : SideConstraints or None
        The user's, which `problem` holds in scaled form.
    trial : Trial
        The cross-validation of the tuned values.
    tuning : HeldOutPredictions or None
        The rows that it held out, with their outputs in the data's own units.
    """

    candidate: Candidate
    rows: Dataset
    basis: Basis
    expanded: Dataset
    marked: tuple[int, ...]
    scaling: Scaling
    method: Method
    problem: Problem
    offset: Array | float
    side: SideConstraints | None
    trial: Trial = Trial({})
    tuning: HeldOutPredictions | None = None

    @property
    def terms(self) -> Array:
        """(m, terms) those of the training rows, out of fold where the basis learns from the target."""
        return self.expanded.features

    @property
    def tuned(self) -> dict[str, float]:
        """What cross-validation chose, with any distance in the target's own units."""
        method = self.scaling.restore_method(self.method)
        return {k: float(v if k in PENALTIES else getattr(method, k)) for k, v in self.trial.values.items()}

    def with_trial(self, trial: Trial) -> "Prepared":
        """With the trial's options and penalties in place, and its coefficients as the start."""
        method, problem = with_values(self.method, self.problem, trial.values)
        start, tuning, outputs = None, None, trial.outputs
        if trial.result:
            if np.ndim(self.offset):
                outputs = outputs + problem.take(trial.positions).outputs(np.asarray(self.offset))
            outputs = self.scaling.restore_outputs(trial.result.outputs, outputs)
            held_out = self.rows.take(trial.positions % len(self.rows))
            start, tuning = trial.result.coefficients, HeldOutPredictions(held_out, outputs)
        return replace(self, method=method, problem=replace(problem, start=start), trial=trial, tuning=tuning)

    def guessed(self) -> "Prepared":
        """With the middle of its grid for whatever is `cv`."""
        grids = {name: self.method.grid(name, self.problem) for name in self.candidate.untuned}
        return self.with_trial(Trial({name: grid[len(grid) // 2] for name, grid in grids.items()}))

    def solve(self, session: Session) -> tuple["Prepared", Result]:
        """The candidate with the problem that its method was given, and the checked result of that."""
        problem, result = confirmed(partial(solve_for_goal, self.method, self.problem), session)
        return replace(self, problem=problem), result

    def unscaled(self, result: Result) -> LinearModel:
        """A result of the problem, in the data's own units."""
        moved, target = replace(result, coefficients=result.coefficients + self.offset), self.candidate.target
        restored = self.scaling.restore(moved, self.method.objective_degree(self.problem))
        details = {name: float(value) for name, value in result.details.items() if finite(value) is not None}
        return LinearModel(
            basis=self.basis,
            terms=self.expanded.names,
            marked=self.marked,
            result=replace(restored, objective=float(restored.objective), details=details),
            target=target,
            unit=self.scaling.unit if target.is_linear else target_scale(self.rows)[1],
        )


def with_values(method: Method, problem: Problem, values: Mapping[str, float]) -> tuple[Method, Problem]:
    """The method and the problem with these options and penalties."""
    options = {name: value for name, value in values.items() if name not in PENALTIES}
    penalised = replace(problem, l1=values.get("l1", problem.l1), l2=values.get("l2", problem.l2))
    return replace(method, **options), penalised
