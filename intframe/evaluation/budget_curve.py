"""Error against budget."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from intframe.blame import blaming
from intframe.contract import Array, InputError, IntframeError, weighted_quantile
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.contract.problem import products
from intframe.contract.sampling import sample
from intframe.contract.solver import Report
from intframe.evaluation.parallel import Runner
from intframe.evaluation.study import Design, Study, averaged, baseline
from intframe.pipeline import make_plan
from intframe.preprocessing.scaling import Scaling
from intframe.recipe import Recipe
from intframe.solvers.threads import single_blas_thread
from intframe.tasks.base import Metrics
from intframe.tasks.prediction_intervals.band import Band

DEFAULT_ENTRIES = ("surrogate", "direct")

_Point = tuple[Metrics, Metrics]


def usual_budgets(rows: Dataset) -> list[float]:
    """Eight round budgets, up to 1.6 times the band that holds 90% of the rows around least squares."""
    rows = rows.take(np.isfinite(rows.lower) & np.isfinite(rows.upper))
    if not len(rows):
        raise InputError(
            "Every target is open, so no interval can cover one. Close the ends with --min and --max."
        )
    rows = rows.take(sample(len(rows), 10_000))
    problem = Scaling.learn(rows).problem(rows)
    middle = np.clip((problem.lower + problem.upper) / 2, -50, 50)
    centre = problem.design @ np.linalg.lstsq(problem.design, middle)[0]
    band = 2 * weighted_quantile(problem.reach(centre), problem.weights, 0.9)
    step = float(f"{max(band, 0.01) * problem.unit / 5:.2g}")
    return [float(f"{step * multiple:.6g}") for multiple in range(1, 9)]


def curve_of_table(
    design: Design, budgets: Sequence[float] | None, runner: Runner, notes: Notes
) -> list[dict[str, Any]]:
    """One record for each method and budget. Each method is tuned once on a split, at the middle budget."""
    if design.settings.budget is not None or design.settings.coverage is not None:
        raise InputError("A curve has many budgets and no coverage. Give --budgets, or leave the goal out.")
    study, field = replace(design, settings=replace(design.settings, budget=0.0)).set_up(
        DEFAULT_ENTRIES, notes
    )
    budgets = sorted(
        set(
            map(
                float,
                usual_budgets(baseline(field).target.closed(study.rows)) if budgets is None else budgets,
            )
        )
    )
    if not budgets or not all(0 <= budget < np.inf for budget in budgets):
        raise InputError(f"Budgets are mean widths, so they cannot be {budgets}. Give numbers of 0 or more.")
    ready = {label: settings for label, settings in field.items() if isinstance(settings, Recipe)}
    splits = range(len(study.tests))
    outcomes = iter(
        runner.map(_trace, study, [(ready[label], split, budgets) for label in ready for split in splits])
    )
    records = []
    for label, settings in field.items():
        traces = (
            [[settings] * len(budgets)] if isinstance(settings, str) else [next(outcomes) for _ in splits]
        )
        for budget, points in zip(budgets, zip(*traces, strict=True), strict=True):
            if reasons := [point for point in points if isinstance(point, str)]:
                notes.add(f"{label} failed: {reasons[0]}")
            else:
                train, test = (averaged(side) for side in zip(*points, strict=True))
                records.append({"method": label, "budget": budget, "train": train, "test": test})
    return records


def _trace(study: Study, task: tuple[Recipe, int, list[float]], report: Report) -> list[_Point | str]:
    settings, split, budgets = task
    settings = replace(settings, settings=replace(settings.settings, budget=budgets[len(budgets) // 2]))
    test = settings.target.closed(study.rows.take(study.tests[split]))
    points: list[_Point | str] = []
    with single_blas_thread():
        try:
            with blaming(settings.providers, settings.method):
                session = settings.session(report)
                plan = make_plan(study.rows.take(~study.tests[split]), settings, session, Notes())
        except IntframeError as error:
            return [error.message] * len(budgets)
        test = replace(test, features=plan.terms.basis.transform(test.features))
        start = plan.problem.start
        for budget in budgets:
            posed = replace(
                plan, problem=replace(plan.problem, budget=budget / plan.scaling.unit, start=start)
            )
            try:
                with blaming(settings.providers, settings.method):
                    result = posed.solve(settings.session(report))[1]
            except IntframeError as error:
                points.append(error.message)
                continue
            if result.interrupted:
                raise KeyboardInterrupt
            start, fitted = result.coefficients, plan.scaling.restore(result, 0).coefficients
            train, tested = (
                _errors(rows, fitted, settings, plan.scaling.unit, budget)
                for rows in (plan.terms.training, test)
            )
            points.append(({name: train[name] for name in ("error", "mean_width")}, tested))
    return points


def _errors(rows: Dataset, coefficients: Array, settings: Recipe, unit: float, budget: float) -> Metrics:
    centre, width = products(coefficients[:, 1:], rows.features) + coefficients[:, :1]
    band = Band(centre, np.maximum(width, 0) / 2, settings.target)
    found: Metrics = {"error": band.error(rows, unit), "mean_width": band.mean_width(rows.weights)}
    return found | {"error_at_equal_width": band.error_at_width(rows, unit, budget)}
