"""One way to fit: as it is named, and as a posed problem that is solved for the user's goal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import NormalDist

import numpy as np

from intframe.contract import Array, Basis, Indices, Problem, Result, Tunable, weighted_quantile
from intframe.contract.dataset import Dataset, target_scale
from intframe.contract.errors import InputError, SolveError
from intframe.contract.method import Method, Session, Takes
from intframe.fit.constraints import SideConstraints
from intframe.fit.model import HeldOutPredictions, LinearModel, finite
from intframe.fit.scaling import Scaling, TargetScale
from intframe.solvers.verify import confirmed, solve_checked

_SEARCH_STEPS = 14
_CLOSE_ENOUGH = 0.002


def needs_matching(method: Method, problem: Problem) -> bool:
    """Whether the problem has the goal that the method does not take."""
    if problem.budget is not None:
        return method.refusal(Takes.BUDGET) is not None
    return problem.coverage is not None and method.refusal(Takes.COVERAGE) is not None


def solve_for_goal(method: Method, problem: Problem, session: Session) -> tuple[Problem, Result]:
    """The problem that the method was given, and its result, which meets the goal of `problem` on its rows.

    If the method does not take that goal, this is a search over the other.
    Widths grow about in proportion to a budget, and to the normal quantile of a coverage. So each step
    multiplies that size by the stretch that the last fit needed, inside a shrinking bracket. Misses are
    not monotone in the size, so the best point that met the goal is kept.
    """
    if not needs_matching(method, problem):
        return problem, solve_checked(method, problem, session)
    by_budget = problem.budget is None
    size, low, high = (3.0 if by_budget else 1.0), 0.0, (np.inf if by_budget else 5.0)
    best: tuple[float, Problem, Result] | None = None
    start, push, last = problem.start, 1e-9, (size, 1.0)
    for step in range(_SEARCH_STEPS):
        budget, coverage = (size, None) if by_budget else (None, max(2 * NormalDist().cdf(size) - 1, 1e-9))
        trial = replace(problem, budget=budget, coverage=coverage, start=start)
        share = session.within(session.remaining() / min(_SEARCH_STEPS - step, 4))
        try:
            result = solve_checked(method, trial, share)
        except InputError:
            if by_budget or not step:
                raise
            high, size = size, (low + size) / 2  # too few rows for so high a coverage
            continue
        stretch, shortfall = _measure(problem, result)
        met = shortfall is not None
        if shortfall is not None and (best is None or shortfall <= best[0]):
            best = shortfall, trial, result
        low, high = (size, high) if met != by_budget else (low, size)
        close = (met and abs(stretch - 1) < _CLOSE_ENOUGH) or high - low < _CLOSE_ENOUGH * size
        if result.interrupted or (best and (close or not session.remaining())):
            break
        power, last = _power(last, (size, stretch)), (size, stretch)
        size *= stretch**power * (1 + push if by_budget else 1 / (1 + push))
        # The stretch alone can creep up on the goal for ever, so each failure pushes further past it.
        push = push / 4 if met else max(2.5 * push, _CLOSE_ENOUGH / 2)
        if not low < size < high:
            size = (low + high) / 2 if np.isfinite(high) else 2 * low
        start = result.coefficients
    if best is None:
        if result.interrupted:
            raise KeyboardInterrupt
        taken, given = ("budget", "coverage") if by_budget else ("coverage", "budget")
        raise SolveError(
            f"The method {method.name} takes a {taken}, and none was found that meets this {given}."
        )
    return best[1], replace(best[2], interrupted=result.interrupted)


def stretch_to_cover(problem: Problem, centre: Array, width: Array, coverage: float) -> float:
    """The least multiple of the widths that covers this share of the rows; it may be infinite."""
    needed = 2 * problem.reach(centre)
    ratios = np.divide(needed, width, out=np.where(needed > 1e-9, np.inf, 0.0), where=width > 1e-9)
    return weighted_quantile(ratios, problem.weights, coverage)


def _power(last: tuple[float, float], latest: tuple[float, float]) -> float:
    """How the size follows the stretch, by the secant through two (size, stretch) points; else 1."""
    with np.errstate(all="ignore"):
        sizes, stretches = np.log(np.divide(latest, last))
        return float(np.clip(-sizes / stretches, 0.2, 3)) if sizes * stretches < 0 else 1.0


def _measure(problem: Problem, result: Result) -> tuple[float, float | None]:
    """The stretch that would just meet the goal; and if the goal is met, what there is to minimise."""
    centre, width = problem.outputs(result.coefficients)
    spent, share = problem.mean(np.maximum(width, 0)), problem.mean(problem.covered(centre, width))
    if problem.budget is not None:
        return problem.budget / spent if spent else np.inf, -share if spent <= problem.budget + 1e-9 else None
    assert problem.coverage is not None
    met = share >= problem.coverage - 1e-12
    return stretch_to_cover(problem, centre, width, problem.coverage), spent if met else None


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
