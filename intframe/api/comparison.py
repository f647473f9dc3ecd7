"""Several methods on the same splits, beside a constant."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from intframe.api.entrants import CONSTANT
from intframe.api.findings import (
    CONFIDENCE,
    Findings,
    Record,
    add_warnings,
    averaged,
    friedman,
    paired_differences,
    proofs,
)
from intframe.api.parallel import Runner
from intframe.api.study import Design, Study
from intframe.contract import (
    Dataset,
    InputError,
    IntervalHooks,
    IntframeError,
    Loss,
    Report,
    Result,
    TargetHooks,
    setting,
)
from intframe.contract.notes import collecting, note, noted, quietly
from intframe.fit import pipeline
from intframe.fit.linear import Metrics, finite
from intframe.fit.matching import stretch_to_cover
from intframe.fit.recipe import Recipe
from intframe.fit.task import Solution
from intframe.tasks.intervals.band import Band
from intframe.tasks.intervals.predictor import BandPredictor
from intframe.tasks.targets import PointPredictor

_AT_EQUAL_WIDTH = "error_at_equal_width"


@dataclass(frozen=True)
class _Standing:
    """Where a fit stands in the exact 0/1 problem.

    Attributes
    ----------
    value, bound : float
        That problem's objective at this fit: the weighted misses for a budget, or the mean width that just
        meets a coverage. And a proved bound on it, if this method gives one.
    rows, terms
        What the problem is posed on. A bound says nothing of fits to other rows or terms.
    """

    value: float
    bound: float
    rows: int
    terms: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Run:
    """One method on one split. `band` is the test rows' intervals, and `unit` the scale of their edges."""

    result: Result
    chosen: Record
    train: Metrics
    test: Metrics
    warnings: tuple[str, ...]
    band: Band | None = None
    unit: float = 1.0
    standing: _Standing | None = None


def compare_on_table(design: Design, runner: Runner, metric: str | None = None) -> Findings:
    """Run each entrant on each split. One that fails on any has the status `failed` and an `error`."""
    study = design.set_up(lambda task: task.compared)
    greater_is_better = _directions(study.shared)
    if metric is not None and str(metric) not in greater_is_better:
        raise InputError(
            f"{setting('metric')} must be one of {', '.join(greater_is_better)}, not {metric!r}."
        )
    # Risks under different losses could not stand side by side, so all are under the first method's.
    loss = TargetHooks.of(next(iter(study.recipes.values())).method).residual_loss()
    tasks = [(label, split, loss) for label in study.recipes for split in study.splits]
    done = iter(runner.map(_run, study, tasks))
    outcomes: dict[str, list[_Run | str]] = {
        label: [recipe if isinstance(recipe, str) else next(done) for _ in study.splits]
        for label, recipe in study.methods.items()
    }

    errors = {
        label: next((one for one in own if isinstance(one, str)), None) for label, own in outcomes.items()
    }
    runs = {
        label: [one for one in own if isinstance(one, _Run)]
        for label, own in outcomes.items()
        if not errors[label]
    }
    if not runs:
        raise InputError(f"No method can run, not even a constant. {next(iter(errors.values()))}")
    for split, *rivals in zip(study.splits, *runs.values(), strict=True):
        by_label = dict(zip(runs, rivals, strict=True))
        _add_distances(by_label, "width" if study.shared.settings.budget is None else "misses")
        _add_equal_width(by_label, study.sides(split)[1], study.shared)
    failed = {label: sum(isinstance(one, str) for one in own) for label, own in outcomes.items()}
    for label, error in errors.items():
        if error:
            where = f" on {failed[label]} of {len(study.splits)} splits" * (failed[label] < len(study.splits))
            note(f"{label} failed{where}: {error}")
        add_warnings(label, (text for run in runs.get(label, ()) for text in run.warnings))
    return Findings(
        [
            _summary(label, runs.get(label, []), errors[label]) | {"failed_splits": failed[label]}
            for label in errors
        ],
        [
            _row(label, split, study, outcome)
            for label, own in outcomes.items()
            for split, outcome in zip(study.splits, own, strict=True)
        ],
        _tests(study, runs, metric),
    )


@collecting()
def _run(study: Study, task: tuple[str, int | str, Loss], report: Report) -> _Run | str:
    label, split, loss = task
    (training, test), recipe = study.sides(split), study.recipes[label]
    try:
        model, solution = pipeline.fit(
            study.schema, training, recipe, lambda text: report(f"{label}: {text}")
        )
        if model.result.interrupted:
            raise KeyboardInterrupt
        predictor, train, metrics = model.predictor, dict(model.train), recipe.metrics
        if isinstance(predictor, PointPredictor):
            predictor = replace(predictor, loss=loss)
            fitted = quietly(predictor.predict, solution.rows, predictor.on_terms(solution.terms))
            train = predictor.measure(solution.rows, fitted, [m for m in metrics if m.in_training])
        outputs = predictor.outputs(test)
        tested = predictor.measure(test, quietly(predictor.predict, test, outputs), metrics)
    except IntframeError as error:
        return error.message
    run = _Run(
        model.result,
        {"tuned": dict(model.tuned), "chosen": dict(model.choices)},
        train,
        tested,
        tuple(noted()),
    )
    if not isinstance(predictor, BandPredictor) or predictor.side != "both":
        return run
    standing = _standing(solution, model.result.bound, recipe)
    band = predictor.intervals(test, outputs).band()
    return replace(run, band=band, unit=predictor.unit, standing=standing)


def _standing(solution: Solution, bound: float | None, recipe: Recipe) -> _Standing | None:
    """None where the fit was made on a transform of the target, and so for another problem."""
    problem, budget = solution.problem, recipe.settings.budget
    if solution.linear.target != recipe.target or not recipe.target.is_linear:
        return None
    centre, width = problem.outputs(solution.result.coefficients)
    width = np.maximum(width, 0)
    bound = bound if bound is not None and IntervalHooks.of(solution.method).zero_one else -math.inf
    if budget is not None:
        value, bound = float(problem.weights @ ~problem.covered(centre, width)), bound * problem.weights.sum()
    elif recipe.coverage is not None:
        stretch = stretch_to_cover(problem, centre, width, recipe.coverage)
        value = stretch * problem.mean(width) * problem.unit if math.isfinite(stretch) else math.inf
    else:
        return None
    return _Standing(value, bound, len(problem), solution.linear.terms)


def _add_distances(rivals: Mapping[str, _Run], name: str) -> None:
    """How far each fit is above the best one, and above a bound for its own terms, on the training rows."""
    standings = [run.standing for run in rivals.values() if run.standing]
    for label, run in rivals.items():
        own, best, bound = run.standing, math.nan, -math.inf
        if own:
            alike = [other for other in standings if other.rows == own.rows]
            best = min(other.value for other in alike)
            bound = max(other.bound for other in alike if label == CONSTANT or other.terms == own.terms)
        if run.band:
            value = own.value if own else math.nan
            above_bound = value - bound
            if name == "misses":
                run.train["misses"], above_bound = finite(value), round(above_bound, 9)
            run.train[f"{name}_above_best"] = finite(value - best)
            run.train[f"{name}_above_bound"] = finite(above_bound)


def _add_equal_width(rivals: Mapping[str, _Run], test: Dataset, shared: Recipe) -> None:
    """Wider always covers more, so the errors are also taken with every method stretched to one width."""
    common, test = shared.settings.budget, shared.target.closed(test)
    if common is None:
        methods = [run for label, run in rivals.items() if label != CONSTANT] or list(rivals.values())
        common = float(np.median([run.test.get("mean_width") or 0 for run in methods]))
    for run in rivals.values():
        if run.band:
            run.test[_AT_EQUAL_WIDTH] = run.band.error_at_width(test, run.unit, common)
            run.test["equal_width"] = common


def _directions(shared: Recipe) -> dict[str, bool]:
    """For each metric that methods can be tested on, whether greater is better."""
    directions = {metric.name: metric.greater_is_better for metric in shared.metrics}
    return directions | ({_AT_EQUAL_WIDTH: False} if "mean_width" in directions else {})


def _tests(study: Study, runs: Mapping[str, Sequence[_Run]], asked: str | None) -> Record | None:
    """The tests on the metric asked for, or else on the task's first that every method has."""
    shared = study.shared
    usual = [_AT_EQUAL_WIDTH] * (shared.settings.budget is not None) + list(shared.task.judged_by)
    for metric in [asked] if asked else usual:
        table = {label: np.array([run.test.get(metric) for run in own], float) for label, own in runs.items()}
        scores = {label: values for label, values in table.items() if np.isfinite(values).all()}
        lacking = [label for label in table if label not in (*scores, CONSTANT)]
        if scores and not lacking:
            break
    if lacking:
        note(f"The tests leave out {', '.join(lacking)}, for want of a finite {metric} on every split.")
    if not scores:
        return None
    sign = -1 if _directions(shared)[metric] else 1
    best = min(scores, key=lambda label: sign * scores[label].mean())
    ratio = float(np.mean([test.sum() / training.sum() for training, test in study.splits.values()]))
    return {
        "metric": metric,
        "best": best,
        "splits": len(study.splits),
        "confidence": CONFIDENCE,
        "differences": paired_differences(scores, best, ratio),
        # Nearly any method beats the constant, which would make the test say that the methods differ.
        "friedman": friedman({label: sign * own for label, own in scores.items() if label != CONSTANT}),
    }


def _summary(label: str, runs: Sequence[_Run], error: str | None) -> Record:
    means = averaged([{"seconds": run.result.seconds, "gap": run.result.gap} for run in runs])
    return {
        "method": label,
        **proofs([run.result for run in runs]),
        "gap": means.get("gap"),
        "seconds": means.get("seconds"),
        "train": averaged([run.train for run in runs]),
        "test": averaged([run.test for run in runs]),
        "error": error,
    }


def _row(label: str, split: int | str, study: Study, outcome: _Run | str) -> Record:
    training, test = study.splits[split]
    row = {"method": label, "split": split, "train_rows": int(training.sum()), "test_rows": int(test.sum())}
    if isinstance(outcome, str):
        return row | {"status": "failed", "error": outcome}
    result = outcome.result
    return row | {
        "status": str(result.status),
        "solver": result.solver,
        "objective": finite(result.objective),
        "bound": result.bound,
        "gap": result.gap,
        "seconds": result.seconds,
        "error": None,
        "train": outcome.train,
        "test": outcome.test,
        **outcome.chosen,
    }
