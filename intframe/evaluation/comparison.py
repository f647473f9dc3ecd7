"""Several methods on the same splits, beside a constant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intframe.contract import InputError, IntframeError, Loss, Result, Status, Task
from intframe.contract.notes import Notes
from intframe.contract.solver import Report
from intframe.evaluation.parallel import Runner
from intframe.evaluation.study import Design, Study, averaged, baseline
from intframe.fitting.band import Band
from intframe.fitting.fit import planned_fit
from intframe.fitting.metrics import Metrics, finite, metrics
from intframe.fitting.model import Model
from intframe.fitting.plan import Plan
from intframe.fitting.settings import Settings
from intframe.fitting.solve import stretch_to_cover
from intframe.fitting.tasks import usual_task

DEFAULT_ENTRIES = {
    Task.PREDICTION_INTERVALS: ("exact", "surrogate", "direct"),
    Task.INTERVAL_TARGETS: ("minimin", "minimax", "tobit"),
    Task.INTERVAL_FEATURES: ("minimax-classifier",),
}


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
    usual = (
        ()
        if design.entries
        else DEFAULT_ENTRIES[usual_task(design.table, design.roles, design.keywords, notes)]
    )
    study, field = design.set_up(usual, notes)
    ready = {label: settings for label, settings in field.items() if isinstance(settings, Settings)}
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
    for split in splits if goal.method.task is Task.PREDICTION_INTERVALS else ():
        rivals = [own[split] for own in runs.values()]
        _add_distances(rivals, "width" if goal.budget is None else "misses")
        _add_equal_width(study, split, rivals, goal)
    for label in field:
        notes.add(*[f"{label} failed: {errors[label]}"] if label in errors else _warnings(label, runs[label]))
    return [_record(label, runs.get(label, []), errors.get(label)) for label in field]


def _run(study: Study, task: tuple[str, Settings, int, Loss], report: Report) -> _Run | str:
    label, settings, split, loss = task
    test = study.rows.take(study.tests[split])
    try:
        training = study.rows.take(~study.tests[split])
        plan, model = planned_fit(
            study.schema, training, settings, Notes(), lambda text: report(f"{label}: {text}")
        )
        outputs = model.outputs(test)
    except IntframeError as error:
        return str(error)
    if model.result.interrupted:
        raise KeyboardInterrupt
    if model.task is Task.INTERVAL_TARGETS:
        model = replace(model, loss=loss)
        fitted = model.predict(training, Notes(), outputs=model.on_terms(plan.training.features))
        model = replace(model, train=metrics(model, training, fitted))
    tested = metrics(model, test, model.predict(test, Notes(), outputs=outputs))
    run = _Run(model.result, dict(model.train), tested, model.warnings)
    if model.task is not Task.PREDICTION_INTERVALS:
        return run
    value, factor = _exact_value(plan, model)
    # Under `auto`, a bound may be about another basis than the rivals'.
    proved = settings.method.zero_one and model.result.bound is not None and settings.basis != "auto"
    bound = factor * (model.result.bound or 0) if proved else -math.inf
    return replace(run, band=model.band(test, outputs, Notes()), unit=model.unit, value=value, bound=bound)


def _exact_value(plan: Plan, model: Model) -> tuple[float, float]:
    """The `value` of a run, and what turns the exact problem's objective into that."""
    problem, (centre, width) = plan.problem, model.on_terms(plan.training.features)
    centre, width = (centre - plan.scaling.centre) / problem.unit, np.maximum(width, 0) / problem.unit
    if problem.budget is not None:
        return float(problem.weights @ ~problem.covered(centre, width)), float(problem.weights.sum())
    if problem.coverage is None or model.target.log:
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


def _add_equal_width(study: Study, split: int, rivals: Sequence[_Run], goal: Settings) -> None:
    """Wider always covers more, so the errors are also taken with every method stretched to one width."""
    test = goal.target.closed(study.rows.take(study.tests[split]))
    widths = [run.test["mean_width"] or 0 for run in rivals[:-1] or rivals]
    common = float(np.median(widths)) if goal.budget is None else goal.budget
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
