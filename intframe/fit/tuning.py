"""Choosing penalties and options by cross-validation."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from intframe.contract import Array, Indices, InputError, PluginError, Problem, Session, SolveError, sample
from intframe.fit import splitters, task
from intframe.fit.candidate import Prepared, Trial, needs_matching, with_values
from intframe.fit.recipe import Recipe
from intframe.solvers.verify import confirmed, solve_checked

FOLDS = 5
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_TERM = 10_000, 50
"""Tuning uses a sample of the larger of these sizes; beyond it, the choice hardly matters."""
_KEPT_CELLS = 10_000_000
_FEW_ROWS = 2_000
"""Below this the held-out loss is rough and a fit is cheap, so a walk goes on past one bad step."""


def tune(prepared: Prepared, recipe: Recipe, session: Session) -> Prepared:
    """Cross-validate the candidate, and find a number for whatever is `cv`.

    The search walks along one grid after another from the middle of each. If the rows cannot be split, or
    the time runs out at once, it ends there with an infinite loss.
    """
    problem = prepared.problem
    if needs_matching(prepared.method, problem):
        # The folds are solved for the goal that the method takes, and judged by the user's.
        problem = prepared.guessed().solve(session.within(session.remaining() / 4))[0].problem
    return prepared.with_trial(confirmed(partial(_walk, prepared, problem, recipe), session)[1])


def _walk(prepared: Prepared, problem: Problem, recipe: Recipe, session: Session) -> tuple[Problem, Trial]:
    """The best trial on the grids, after `problem` with that trial's penalties."""
    folds, method = _Folds(prepared, problem, recipe, session), prepared.method
    best = folds.trial(replace(prepared, problem=problem).guessed().trial.values)
    names, small = list(best.values), len(problem) < _FEW_ROWS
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


def _beats(trial: Trial, other: Trial) -> bool:
    """Whether the first loss is lower by more than rounding."""
    return trial.loss < other.loss and not math.isclose(trial.loss, other.loss, rel_tol=1e-7, abs_tol=1e-12)


def _tuning_rows(problem: Problem) -> Indices:
    """A sample of the rows, in an order that depends neither on that of the rows nor of the columns."""
    most = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_TERM * len(problem.names))
    chosen = np.arange(len(problem))[sample(len(problem), most, problem.seed)]
    rows = problem.take(chosen) if len(chosen) < len(problem) else problem
    sums, sizes = rows.design.sum(axis=1), np.abs(rows.design).sum(axis=1)
    keys = rows.weights, rows.labels, sums, rows.upper, rows.lower, sizes
    return chosen[np.lexsort([key.round(7) for key in keys if len(key)])]


class _Folds:
    """The folds of one candidate, and the trials made so far. `problem` has the goal that is solved."""

    def __init__(self, prepared: Prepared, problem: Problem, recipe: Recipe, session: Session) -> None:
        self.method, self.problem, self.task, self.session = prepared.method, problem, recipe.task, session
        chosen, rows, labels = _tuning_rows(problem), prepared.rows, problem.labels
        rows = replace(rows, features=rows.features[:, :0]).take(chosen % len(rows))
        rows = replace(rows, groups=problem.groups[chosen] if len(problem.groups) else rows.groups)
        folds = [(chosen[train], chosen[test]) for train, test in splitters.folds_of(rows, recipe, FOLDS)]
        if len(labels):  # A fold is of no use if it tests on a class that it does not train on.
            folds = [(train, test) for train, test in folds if np.isin(labels[test], labels[train]).all()]
        self.folds, self.positions = folds, np.concatenate([test for _, test in folds] or [np.arange(0)])
        self.judged = prepared.problem.take(self.positions)
        self.trials: dict[tuple[float, ...], Trial] = {}
        self.sides: dict[int, tuple[Problem, Problem]] = {}
        self.starts: dict[int, Array] = {}

    def trial(self, values: Mapping[str, float]) -> Trial:
        """The cross-validation of these values, which is made once."""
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
        results, outputs, own_losses, weights, degenerate = [], [], [], [], 0
        for fold, positions in enumerate(self.folds):
            if not self.session.remaining():
                return Trial(values)
            sides = self.sides.get(fold) or (self.problem.take(positions[0]), self.problem.take(positions[1]))
            # The same arrays each time let a solver reuse its work on them.
            if sides[0].design.size * len(self.folds) <= FOLDS * _KEPT_CELLS:
                self.sides[fold] = sides
            (method, training), (_, testing) = (with_values(self.method, rows, values) for rows in sides)
            share = self.session.within(self.session.remaining() / (2 * len(self.folds)))
            result = solve_checked(method, replace(training, start=self.starts.get(fold)), share)
            if result.interrupted:
                raise KeyboardInterrupt
            self.starts[fold] = result.coefficients
            results.append(result)
            outputs.append(testing.outputs(result.coefficients))
            own_losses.append(method.held_out_loss(testing, result))
            weights.append(testing.weights.sum())
            degenerate += self.task.is_degenerate(training, result)
        if not results:
            return Trial(values)
        pooled = np.hstack(outputs)
        if None in own_losses:
            loss = self.task.loss(self.judged, pooled)
        else:
            loss = float(np.average(np.array(own_losses), weights=weights))
        loss = math.inf if math.isnan(loss) else loss + task.DEGENERATE * degenerate
        return Trial(values, loss, self.positions, pooled, results[0])
