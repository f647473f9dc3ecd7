"""Error against budget."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from intframe.api.findings import Findings, Record, add_warnings, averaged, proofs
from intframe.api.parallel import Runner
from intframe.api.study import Design, Study
from intframe.contract import (
    Array,
    Dataset,
    InputError,
    IntervalHooks,
    IntframeError,
    PluginError,
    Report,
    Result,
    sample,
    setting,
    weighted_quantile,
)
from intframe.contract.notes import note, quietly
from intframe.contract.result import centre_and_width
from intframe.fit.candidate import Prepared
from intframe.fit.linear import Metrics
from intframe.fit.pipeline import choose
from intframe.fit.scaling import Scaling
from intframe.solvers.verify import checked_result, well_formed
from intframe.tasks.intervals.band import Band

DEFAULT_ENTRIES = ("surrogate", "direct")

_COUNT = 8
_FEW_MISSES = (0.73, 0.98)
"""Bands around least squares that hold these shares leave the exact optimum about 20% to 1% of misses."""


@dataclass(frozen=True, eq=False)
class _Point:
    """One method on one split at one budget. `bound` is a proved least share of training rows missed."""

    result: Result
    bound: float | None
    train: Metrics
    test: Metrics


def usual_budgets(rows: Dataset, few_misses: bool = False) -> list[float]:
    """Eight round budgets, up to 1.6 times the band that holds 90% of the rows around least squares.

    With `few_misses`, they span the first paper's errors of up to 20%, where the exact problem can be proved.
    """
    rows = rows.take(np.isfinite(rows.lower) & np.isfinite(rows.upper))
    if not len(rows):
        raise InputError(
            "Every target is open, so no interval can cover one. "
            f"Close the ends with {setting('min')} and {setting('max')}."
        )
    rows = rows.take(sample(len(rows), 10_000))
    problem = Scaling.learn(rows).problem(rows)
    middle = np.clip((problem.lower + problem.upper) / 2, -50, 50)
    needed = 2 * problem.reach(problem.design @ np.linalg.lstsq(problem.design, middle)[0])
    low, usual, high = (
        max(weighted_quantile(needed, problem.weights, share), 0.01) * problem.unit
        for share in (_FEW_MISSES[0], 0.9, _FEW_MISSES[1])
    )
    if few_misses:
        # Heavy tails would spread the budgets too thinly, and ties would make them all one.
        spread = np.geomspace(low, np.clip(high, 1.5 * low, 3 * low), _COUNT)
        return [float(f"{budget:.3g}") for budget in spread]
    step = float(f"{usual / 5:.2g}")
    return [float(f"{step * multiple:.6g}") for multiple in range(1, _COUNT + 1)]


def curve_of_table(design: Design, budgets: object, runner: Runner) -> Findings:
    """Run each entrant at each budget. It is tuned once on a split, at the middle budget."""
    if design.settings.budget is not None or design.settings.coverage is not None:
        raise InputError(
            f"A curve has many budgets and no coverage. Give {setting('budgets')}, or leave the goal out."
        )
    if design.settings.side != "both":
        raise InputError(f"A curve is over mean widths, and one bound has none. Leave out {setting('side')}.")
    grid = None if budgets is None else _checked(budgets)
    design = replace(design, settings=replace(design.settings, budget=0.0))
    study = design.set_up(lambda _: DEFAULT_ENTRIES)
    if grid is None:
        exact = any(IntervalHooks.of(recipe.method).zero_one for recipe in study.recipes.values())
        grid = usual_budgets(study.shared.target.closed(study.rows), exact)
    tasks = [(label, split, grid) for label in study.recipes for split in study.splits]
    done = iter(runner.map(_trace, study, tasks))

    summary, by_split = [], []
    for label, recipe in study.methods.items():
        traces = [[recipe] * len(grid) if isinstance(recipe, str) else next(done) for _ in study.splits]
        for split, trace in zip(study.splits, traces, strict=True):
            by_split += [_row(label, split, *pair) for pair in zip(grid, trace, strict=True)]
        for budget, *outcomes in zip(grid, *traces, strict=True):
            points = [outcome for outcome in outcomes if isinstance(outcome, _Point)]
            errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
            if errors:
                where = f" on {len(errors)} of {len(outcomes)} splits at the budget {budget:g}"
                note(f"{label} failed{where * bool(points)}: {errors[0]}")
            if points:
                summary.append(_summary(label, budget, points) | {"failed_splits": len(errors)})
            add_warnings(label, (text for point in points for text in point.result.notes))
    if not summary:
        raise InputError(f"No method can run, not even a constant. {by_split[0]['error']}")
    return Findings(summary, by_split)


def _checked(budgets: object) -> list[float]:
    """The budgets in order, without repeats."""
    given: list[Any] = list(budgets) if np.iterable(budgets) and not isinstance(budgets, str) else [budgets]
    if not given or not all(isinstance(budget, Real) and 0 <= float(budget) < np.inf for budget in given):
        raise InputError(f"{setting('budgets')} takes mean widths, each of 0 or more, not {budgets!r}.")
    return sorted(set(map(float, given)))


def _trace(study: Study, task: tuple[str, int | str, list[float]], report: Report) -> list[_Point | str]:
    label, split, budgets = task
    (training, test), recipe = study.sides(split), study.recipes[label]
    recipe = replace(recipe, settings=replace(recipe.settings, budget=budgets[len(budgets) // 2]))

    def progress(text: str) -> None:
        report(f"{label}: {text}")

    try:
        with quietly(choose, study.schema, training, recipe, recipe.session(progress)) as (_, chosen, _):
            results = _from_one_search(chosen, budgets, progress) or list(
                _one_by_one(chosen, budgets, progress)
            )
            return [
                result if isinstance(result, str) else _point(chosen, result, budget, test)
                for budget, result in zip(budgets, results, strict=True)
            ]
    except IntframeError as error:
        return [error.message] * len(budgets)


def _from_one_search(chosen: Prepared, budgets: Sequence[float], report: Report) -> list[Result | str] | None:
    """The checked results of `solve_budgets`, which has the time limits of all the budgets."""
    method, problem, session = chosen.method, chosen.problem, chosen.recipe.session(report)
    if method.model_changed(problem, "solve_budgets"):
        return None
    began, scaled = time.monotonic(), [budget / problem.unit for budget in budgets]
    results = IntervalHooks.of(method).solve_budgets(
        problem, scaled, session.at_least(len(budgets) * session.remaining())
    )
    if results is None:
        return None
    if len(results) != len(budgets):
        raise PluginError(f"solve_budgets() gave {len(results)} results for {len(budgets)} budgets.")
    checked: list[Result | str] = []
    for budget, result in zip(scaled, results, strict=True):
        result = checked_result(method, replace(problem, budget=budget), well_formed(result, problem))
        if result.interrupted:
            raise KeyboardInterrupt
        band, seconds = centre_and_width(result, budget), (time.monotonic() - began) / len(budgets)
        checked.append(replace(result, outputs=("centre", "width"), coefficients=band, seconds=seconds))
    return checked


def _one_by_one(chosen: Prepared, budgets: Sequence[float], report: Report) -> Iterator[Result | str]:
    """Each budget's result, started from the last, or the reason that there is none."""
    problem = chosen.problem
    for budget in budgets:
        began, problem = time.monotonic(), replace(problem, budget=budget / problem.unit)
        try:
            result = replace(chosen, problem=problem).solve(chosen.recipe.session(report))[1]
        except IntframeError as error:
            yield error.message
            continue
        if result.interrupted:
            raise KeyboardInterrupt
        problem = replace(problem, start=result.coefficients)
        yield replace(result, seconds=time.monotonic() - began)


def _point(chosen: Prepared, result: Result, budget: float, test: Dataset) -> _Point:
    linear = chosen.unscaled(chosen.problem, result)

    def measured(rows: Dataset, outputs: Array, at_budget: bool) -> Metrics:
        rows, (centre, width) = linear.target.closed(rows), outputs
        offset = rows.around if len(rows.around) else 0
        band = Band(centre + offset, np.maximum(width, 0) / 2, linear.target)
        metrics: Metrics = {
            "error": band.error(rows, linear.unit),
            "mean_width": band.mean_width(rows.weights),
        }
        if at_budget:
            metrics["error_at_equal_width"] = band.error_at_width(rows, linear.unit, budget)
        return metrics

    # Only the 0/1 problem's bound is about the error. Where its search has none, 0 is one.
    bound = (
        (result.bound or 0.0)
        if IntervalHooks.of(chosen.method).zero_one and not chosen.problem.penalised
        else None
    )
    train = measured(chosen.rows, linear.on_terms(chosen.terms.features), at_budget=False)
    return _Point(result, bound, train, measured(test, linear.outputs(test), at_budget=True))


def _summary(label: str, budget: float, points: Sequence[_Point]) -> Record:
    means = averaged([{"bound": point.bound, "seconds": point.result.seconds} for point in points])
    return {
        "method": label,
        "budget": budget,
        "train": averaged([point.train for point in points]),
        "test": averaged([point.test for point in points]),
        "bound": means["bound"],
        **proofs([point.result for point in points]),
        "seconds": means["seconds"],
    }


def _row(label: str, split: int | str, budget: float, point: _Point | str) -> Record:
    row = {"method": label, "split": split, "budget": budget}
    if isinstance(point, str):
        return row | {"status": "failed", "error": point}
    proof = {"status": str(point.result.status), "bound": point.bound, "seconds": point.result.seconds}
    return row | proof | {"error": None, "train": point.train, "test": point.test}
