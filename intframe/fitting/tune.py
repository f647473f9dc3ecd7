"""Choosing penalties and options by five-fold cross-validation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from intframe.contract import Array, InputError, Mask, Method, PluginError, Problem, Session, SolveError, Task
from intframe.contract.sampling import folds, sample
from intframe.fitting.held_out import usual_loss, winners
from intframe.fitting.solve import solve

FOLDS = 5
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_TERM = 10_000, 50
"""Tuning uses a sample of the larger of these sizes; beyond it, the choice hardly matters."""
_KEPT_CELLS = 10_000_000
_FEW_ROWS = 2_000
"""Below this the held-out loss is rough and a fit is cheap, so a walk goes on past one bad step."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's cross-validation.

    Attributes:
        values: the penalties and options that were tried, in scaled units.
        rows: the problem on the held-out rows, fold after fold.
        outputs: (outputs, rows) their out-of-fold values.
        start: one fold's coefficients, as a hint for the final solve.
    """

    values: Mapping[str, float]
    loss: float = math.inf
    rows: Problem | None = None
    outputs: Array | None = None
    start: Array | None = None


def with_values(method: Method, problem: Problem, values: Mapping[str, float]) -> tuple[Method, Problem]:
    """The method and the problem with these options and penalties."""
    options = {name: value for name, value in values.items() if name not in ("l1", "l2")}
    penalised = replace(problem, l1=values.get("l1", problem.l1), l2=values.get("l2", problem.l2))
    return replace(method, **options), penalised


def first_guess(method: Method, problem: Problem, names: list[str]) -> dict[str, float]:
    """The middle of each grid."""
    return {name: (grid := method.grid(name, problem))[len(grid) // 2] for name in names}


def tune(method: Method, problem: Problem, names: list[str], session: Session, judged_as: Problem) -> Trial:
    """The best values found for `names`, walking along one grid after another from `first_guess`.

    The folds are solved for the goal of `problem`, and judged by that of `judged_as`.
    If the rows cannot be split, or the time runs out at once, that is the first guess with an infinite loss.
    """
    most = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_TERM * len(problem.names))
    search = _Search(
        method, _sorted(problem.take(sample(len(problem), most, problem.seed))), judged_as, session
    )
    best = search.trial(first_guess(method, problem, names))
    small = len(problem) < _FEW_ROWS
    for name in names * 2 if small else names:
        grid = list(method.grid(name, problem))
        origin = grid.index(best.values[name])
        for step, walk in ((-1, grid[:origin][::-1]), (1, grid[origin + 1 :])):
            patience, last = 2 if small else 1, search.trial({**best.values, name: grid[origin]})
            for value in walk:
                trial = search.trial({**best.values, name: value})
                patience -= _beats(last, trial)
                earlier_tie = step < 0 and math.isfinite(trial.loss) and not _beats(best, trial)
                if earlier_tie or _beats(trial, best):
                    best = trial
                if not patience:
                    break
                last = trial
    return best


def _sorted(problem: Problem) -> Problem:
    """The rows in an order of their own, so that the folds do not depend on the order that they came in."""
    key = (problem.design @ np.sqrt(np.arange(2, 2 + problem.design.shape[1]))).round(9)
    ties = (problem.weights, problem.lower, problem.upper, problem.labels)
    return problem.take(np.lexsort([*(values for values in ties if len(values)), key]))


def _beats(trial: Trial, other: Trial) -> bool:
    return trial.loss < other.loss and not math.isclose(trial.loss, other.loss, rel_tol=1e-7, abs_tol=1e-12)


@dataclass
class _Search:
    """The folds of one problem, and the trials made on them so far."""

    method: Method
    problem: Problem
    judged_as: Problem
    session: Session
    trials: dict[tuple[float, ...], Trial] = field(default_factory=dict)
    sides: dict[int, tuple[Problem, Problem]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        problem = self.problem
        masks = folds(len(problem), FOLDS, problem.groups, problem.labels, problem.seed)
        self.held_out = [held for held in masks if self._keeps_every_class(held)]
        order = np.concatenate([np.flatnonzero(held) for held in self.held_out] or [np.arange(0)])
        self.rows = replace(
            problem.take(order), budget=self.judged_as.budget, coverage=self.judged_as.coverage
        )
        self.fitted: list[Array | None] = [None] * len(self.held_out)

    def _keeps_every_class(self, held: Mask) -> bool:
        labels = self.problem.labels
        return not len(labels) or bool(np.isin(labels[held], labels[~held]).all())

    def _sides(self, fold: int) -> tuple[Problem, Problem]:
        """A fold's training and test rows. The same arrays each time let a solver reuse its work on them."""
        held = self.held_out[fold]
        sides = self.sides.get(fold) or (self.problem.take(~held), self.problem.take(held))
        if self.problem.design.size <= _KEPT_CELLS:
            self.sides[fold] = sides
        return sides

    def trial(self, values: Mapping[str, float]) -> Trial:
        key = tuple(values.values())
        if key not in self.trials:
            self.session.report("tuning: " + ", ".join(f"{name} {value:g}" for name, value in values.items()))
            try:
                self.trials[key] = self._cross_validate(values)
            except PluginError:
                raise
            except (SolveError, InputError):  # a fold can be too small where the whole is not
                self.trials[key] = Trial(values)
        return self.trials[key]

    def _cross_validate(self, values: Mapping[str, float]) -> Trial:
        outputs, own_losses, weights, constants = [], [], [], 0
        for fold in range(len(self.held_out)):
            if not self.session.remaining():
                return Trial(values)
            (method, training), (_, testing) = (
                with_values(self.method, rows, values) for rows in self._sides(fold)
            )
            share = self.session.within(self.session.remaining() / (2 * FOLDS))
            result = solve(method, replace(training, start=self.fitted[fold]), share)
            if result.interrupted:
                raise KeyboardInterrupt
            self.fitted[fold] = result.coefficients
            outputs.append(testing.outputs(result.coefficients))
            own_losses.append(method.held_out_loss(testing, result))
            weights.append(testing.weights.sum())
            if method.task is Task.INTERVAL_FEATURES:
                constants += np.ptp(winners(training.outputs(result.coefficients))) == 0
        if not outputs:
            return Trial(values)
        pooled = np.hstack(outputs)
        if None in own_losses:
            loss = usual_loss(self.method.task, self.rows, pooled)
        else:
            loss = float(np.average(np.array(own_losses), weights=weights))
        # A classifier that always names one class ranks behind every one that does not.
        loss += 1e3 * constants
        return Trial(values, math.inf if math.isnan(loss) else loss, self.rows, pooled, self.fitted[0])
