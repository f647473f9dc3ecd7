"""Several methods on the same splits, beside a constant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intframe import pipeline
from intframe.contract import InputError, IntframeError, Loss, Result, Status
from intframe.contract.notes import Notes
from intframe.contract.solver import Report
from intframe.evaluation.parallel import Runner
from intframe.evaluation.study import Design, Study, averaged, baseline
from intframe.recipe import Recipe
from intframe.selection.matching import stretch_to_cover
from intframe.tasks import usual_task
from intframe.tasks.base import Metrics, Solution, finite
from intframe.tasks.interval_targets import PointPredictor
from intframe.tasks.prediction_intervals.band import Band
from intframe.tasks.prediction_intervals.predictor import BandPredictor


@dataclass(frozen=True, eq=False)
class _Run:
    """One method on one split.

    Attributes:
        band, unit: the test rows' intervals, and the scale of the tolerance at their edges.
        value, bound: the exact problem's objective at this fit (weighted misses for a budget, or the mean
            width that just meets a coverage), and a proved bound on it if this method gives one.
    """

    result: Result
    train: Metrics
    test: Metrics
    warnings: tuple[str, ...]
    band: Band | None = None
    unit: float = 1.0
    value: float = math.inf
    bound: float = -math.inf


def compare_on_table(design: Design, runner: Runner, notes: Notes) -> list[dict[str, Any]]:
    """One record for each entrant. One that fails on any split has the status `failed` and an `error`."""
    usual = () if design.entries else usual_task(design.table, design.roles, design.settings, notes).compared
    study, field = design.set_up(usual, notes)
    ready = {label: settings for label, settings in field.items() if isinstance(settings, Recipe)}
    splits = range(len(study.tests))
    # Risks under different losses could not stand side by side, so all are under the first method's.
    loss = next(iter(ready.values())).method.residual_loss()
    outcomes = iter(
        runner.map(_run, study, [(name, ready[name], split, loss) for name in ready for split in splits])
    )
    errors = {label: reason for label, reason in field.items() if isinstance(reason, str)}
    runs: dict[str, list[_Run]] = {}
    for label in ready:
        own = [next(outcomes) for _ in splits]
        if reasons := [outcome for outcome in own if isinstance(outcome, str)]:
            errors[label] = reasons[0]
        else:
            runs[label] = [outcome for outcome in own if isinstance(outcome, _Run)]

    if not runs:
        raise InputError(f"No method can run, not even a constant. {next(iter(errors.values()))}")
    goal = baseline(field)
    for split in splits if all(own[0].band for own in runs.values()) else ():
        rivals = [own[split] for own in runs.values()]
        _add_distances(rivals, "width" if goal.settings.budget is None else "misses")
        _add_equal_width(study, split, rivals, goal)
    for label in field:
        notes.add(*[f"{label} failed: {errors[label]}"] if label in errors else _warnings(label, runs[label]))
    return [_record(label, runs.get(label, []), errors.get(label)) for label in field]


def _run(study: Study, task: tuple[str, Recipe, int, Loss], report: Report) -> _Run | str:
    label, recipe, split, loss = task
    test, notes = study.rows.take(study.tests[split]), Notes()
    try:
        training = study.rows.take(~study.tests[split])
        model, solution = pipeline.fit(
            study.schema, training, recipe, notes, lambda text: report(f"{label}: {text}")
        )
        outputs = model.predictor.outputs(test)
    except IntframeError as error:
        return error.message
    if model.result.interrupted:
        raise KeyboardInterrupt
    predictor, train, metrics = model.predictor, dict(model.train), recipe.metrics
    if isinstance(predictor, PointPredictor):
        predictor = replace(predictor, loss=loss)
        fitted = predictor.predict(solution.rows, Notes(), predictor.on_terms(solution.terms))
        train = predictor.measure(
            solution.rows, fitted, [each for each in metrics if each.in_training], notes
        )
    tested = predictor.measure(test, predictor.predict(test, Notes(), outputs), metrics, notes)
    run = _Run(model.result, train, tested, tuple(notes))
    if not isinstance(predictor, BandPredictor) or predictor.side != "both":
        return run
    value, factor = _exact_value(solution)
    # Under `auto`, a bound may be about another basis than the rivals'.
    proved = recipe.method.zero_one and model.result.bound is not None and len(recipe.bases) == 1
    bound = factor * (model.result.bound or 0) if proved else -math.inf
    return replace(run, band=predictor.band(test, outputs), unit=predictor.unit, value=value, bound=bound)


def _exact_value(solution: Solution) -> tuple[float, float]:
    """The `value` of a run, and what turns the exact problem's objective into that."""
    goal = {"budget": solution.settings.budget and solution.settings.budget / solution.problem.unit}
    problem = replace(solution.problem, coverage=max(solution.settings.levels, default=None), **goal)  # type: ignore[arg-type]
    centre, width = problem.outputs(solution.result.coefficients)
    width = np.maximum(width, 0)
    if problem.budget is not None:
        return float(problem.weights @ ~problem.covered(centre, width)), float(problem.weights.sum())
    if problem.coverage is None or solution.linear.target.log:
        return math.inf, 1.0
    stretch = stretch_to_cover(problem, centre, width, problem.coverage)
    return stretch * problem.mean(width) * problem.unit if math.isfinite(stretch) else math.inf, 1.0


def _add_distances(rivals: Sequence[_Run], name: str) -> None:
    best, bound = min(run.value for run in rivals), max(run.bound for run in rivals)
    for run in rivals:
        if name == "misses":
            run.train["misses"] = run.value
        run.train[f"{name}_above_best"] = finite(run.value - best)
        run.train[f"{name}_above_bound"] = finite(
            round(run.value - bound, 9) if name == "misses" else run.value - bound
        )


def _add_equal_width(study: Study, split: int, rivals: Sequence[_Run], goal: Recipe) -> None:
    """Wider always covers more, so the errors are also taken with every method stretched to one width."""
    test = goal.target.closed(study.rows.take(study.tests[split]))
    widths = [run.test["mean_width"] or 0 for run in rivals[:-1] or rivals]
    common = float(np.median(widths)) if goal.settings.budget is None else goal.settings.budget
    for run in rivals:
        assert run.band is not None
        run.test.update(
            error_at_equal_width=run.band.error_at_width(test, run.unit, common), equal_width=common
        )


def _warnings(label: str, runs: Sequence[_Run]) -> list[str]:
    """Warnings that differ between splits only in their counts are given once."""
    kinds = {"".join(filter(str.isalpha, text)): text for run in runs for text in run.warnings}
    return [f"{label}: {text}" for text in kinds.values()]


def _record(label: str, runs: Sequence[_Run], error: str | None) -> dict[str, Any]:
    proved = sum(run.result.status is Status.OPTIMAL for run in runs)
    own = averaged([{"seconds": run.result.seconds, "gap": run.result.gap} for run in runs])
    return {
        "method": label,
        "status": "failed" if not runs else str(Status.OPTIMAL if proved == len(runs) else Status.FEASIBLE),
        "optimal_splits": proved,
        "gap": own.get("gap"),
        "seconds": own.get("seconds"),
        "train": averaged([run.train for run in runs]),
        "test": averaged([run.test for run in runs]),
        "error": error,
    }
