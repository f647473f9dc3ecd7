"""Choosing penalties and options by cross-validation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from intframe.contract import (
    Indices,
    InputError,
    Method,
    PluginError,
    Problem,
    Result,
    Session,
    SolveError,
    sample,
)
from intframe.fit.candidate import Prepared, Trial, with_values
from intframe.fit.matching import needs_matching
from intframe.fit.splitters import folds_of
from intframe.solvers.verify import confirmed, solve_checked

FOLDS = 5
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_TERM = 10_000, 50
"""Tuning uses a sample of the larger of these sizes; beyond it, the choice hardly matters."""
_KEPT_CELLS = 10_000_000
_FEW_ROWS = 2_000
"""Below this the held-out loss is rough and a fit is cheap, so a walk goes on past one bad step."""


def tune(prepared: Prepared, session: Session, always: bool = False) -> Prepared:
    """Find a number for whatever is `cv`. `always` cross-validates the candidate even if nothing is.

    The search walks along one grid after another from `first_guess`. If the rows cannot be split, or the
    time runs out at once, it ends on that guess with an infinite loss.
    """
    method, problem, names = prepared.method, prepared.problem, prepared.candidate.untuned
    if not (names or always):
        return prepared
    if needs_matching(method, problem):
        # The folds are solved for the goal that the method takes, and judged by the user's.
        guessed = prepared.with_trial(Trial(first_guess(method, problem, names)))
        problem = guessed.solve(session.within(session.remaining() / 4))[0]
    return prepared.with_trial(confirmed(partial(_walk, prepared, problem), session)[1])


def _walk(prepared: Prepared, problem: Problem, session: Session) -> tuple[Problem, Trial]:
    """The best trial on the grids, after `problem` with that trial's penalties."""
    method, names, folds = prepared.method, prepared.candidate.untuned, _Folds(prepared, problem, session)
    best, small = folds.trial(first_guess(method, problem, names)), len(problem) < _FEW_ROWS
    for name in names * 2 if small else names:
        grid = list(method.grid(name, problem))
        origin = grid.index(best.values[name])
        for step, walk in ((-1, grid[:origin][::-1]), (1, grid[origin + 1 :])):
            patience, last = 2 if small else 1, folds.trial({**best.values, name: grid[origin]})
            for value in walk:
                trial = folds.trial({**best.values, name: value})
                patience -= _beats(last, trial)
                earlier_tie = step < 0 and math.isfinite(trial.loss) and not _beats(best, trial)
                if earlier_tie or _beats(trial, best):
                    best = trial
                if not patience:
                    break
                last = trial
    return with_values(method, problem, best.values)[1], best


def first_guess(method: Method, problem: Problem, names: list[str]) -> dict[str, float]:
    """The middle of each grid."""
    grids = {name: method.grid(name, problem) for name in names}
    return {name: grid[len(grid) // 2] for name, grid in grids.items()}


def _beats(trial: Trial, other: Trial) -> bool:
    """Whether the first loss is lower by more than rounding."""
    return trial.loss < other.loss and not math.isclose(trial.loss, other.loss, rel_tol=1e-7, abs_tol=1e-12)


def _tuning_rows(problem: Problem) -> Indices:
    """A sample of the rows, in an order that depends neither on that of the rows nor of the columns."""
    most = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_TERM * len(problem.names))
    chosen = np.arange(len(problem))[sample(len(problem), most, problem.seed)]
    rows = problem.take(chosen) if len(chosen) < len(problem) else problem
    keys = (
        rows.weights,
        rows.labels,
        rows.design.sum(axis=1),
        rows.upper,
        rows.lower,
        np.abs(rows.design).sum(axis=1),
    )
    return chosen[np.lexsort([key.round(7) for key in keys if len(key)])]


@dataclass
class _Folds:
    """The folds of one candidate, and the trials made so far. `problem` has the goal that is solved."""

    prepared: Prepared
    problem: Problem
    session: Session
    trials: dict[tuple[float, ...], Trial] = field(default_factory=dict)
    sides: dict[int, tuple[Problem, Problem]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        chosen, rows, labels = _tuning_rows(self.problem), self.prepared.rows, self.problem.labels
        rows = replace(rows, features=rows.features[:, :0]).take(chosen % len(rows))
        rows = replace(rows, groups=self.problem.groups[chosen] if len(self.problem.groups) else rows.groups)
        folds = [(chosen[train], chosen[test]) for train, test in folds_of(rows, self.prepared.recipe, FOLDS)]
        # A fold is of no use if it tests on a class that it does not train on.
        self.folds = [
            (train, test)
            for train, test in folds
            if not len(labels) or np.isin(labels[test], labels[train]).all()
        ]
        self.positions = np.concatenate([test for _, test in self.folds] or [np.arange(0)])
        self.judged = self.prepared.problem.take(self.positions)
        self.fitted: list[Result | None] = [None] * len(self.folds)

    def _sides(self, fold: int) -> tuple[Problem, Problem]:
        """A fold's training and test rows. The same arrays each time let a solver reuse its work on them."""
        train, test = self.folds[fold]
        sides = self.sides.get(fold) or (self.problem.take(train), self.problem.take(test))
        if sides[0].design.size * len(self.folds) <= FOLDS * _KEPT_CELLS:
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
        task, outputs, own_losses, weights, degenerate = self.prepared.recipe.task, [], [], [], 0
        for fold in range(len(self.folds)):
            if not self.session.remaining():
                return Trial(values)
            (method, training), (_, testing) = (
                with_values(self.prepared.method, rows, values) for rows in self._sides(fold)
            )
            share = self.session.within(self.session.remaining() / (2 * len(self.folds)))
            result = solve_checked(
                method,
                replace(training, start=last.coefficients if (last := self.fitted[fold]) else None),
                share,
            )
            if result.interrupted:
                raise KeyboardInterrupt
            self.fitted[fold] = result
            outputs.append(testing.outputs(result.coefficients))
            own_losses.append(method.held_out_loss(testing, result))
            weights.append(testing.weights.sum())
            degenerate += task.is_degenerate(training, result)
        if not outputs:
            return Trial(values)
        pooled = np.hstack(outputs)
        if None in own_losses:
            loss = task.loss(self.judged, pooled)
        else:
            loss = float(np.average(np.array(own_losses), weights=weights))
        loss += 1e3 * degenerate
        loss = math.inf if math.isnan(loss) else loss
        return Trial(values, loss, self.positions, pooled, self.fitted[0])
