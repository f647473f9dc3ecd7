"""One method on one split: the fit, and what is measured of it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from intframe.api.studies.design import AT_EQUAL_WIDTH, Experiment
from intframe.api.tables import Record
from intframe.contract import Array, Dataset, IntervalHooks, IntframeError, Report, Result, covered
from intframe.contract.errors import collecting, noted, quietly
from intframe.contract.solver import silent
from intframe.fit import pipeline, splitters
from intframe.fit.candidate import Prepared, stretch_to_cover
from intframe.fit.model import LinearModel, finite
from intframe.fit.recipe import Recipe
from intframe.fit.scaling import TargetScale
from intframe.fit.task import Solution
from intframe.solvers.checks import checked_result
from intframe.tasks.intervals.predictor import MOST_STRETCH, BandPredictor, Edges, largest_stretch, stretched
from intframe.tasks.targets import PointPredictor

Budgets = tuple[float | None, ...]


class Job(NamedTuple):
    """One method on one split of a table: at one budget, or at all of them if it is tuned once."""

    experiment: Experiment
    label: str
    split: int | str
    budgets: Budgets


@dataclass(frozen=True)
class Standing:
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


@dataclass(frozen=True)
class Band:
    """The intervals of some rows, on the scale of `target`. `unit` is the size of the target."""

    edges: Edges
    target: TargetScale
    unit: float

    def at(self, factor: float | None = None) -> Edges:
        """In the target's own units, after any stretch."""
        return self.target.restore(self.edges if factor is None else stretched(self.edges, factor))

    def measured(self, rows: Dataset, factor: float | None = None) -> Record:
        """The weighted share of the rows that are missed, and the mean width."""
        (lower, upper), rows = self.at(factor), self.target.closed(rows)
        error = rows.mean(~covered(lower, upper, rows.lower, rows.upper, self.unit))
        return {"error": error, "mean_width": rows.mean(upper - lower)}

    def at_width(self, rows: Dataset, width: float) -> Record:
        """The error once the mean width is `width`, if the target's limits allow that."""
        factor = largest_stretch(self.at, width, rows.weights)
        error = None if factor == MOST_STRETCH else self.measured(rows, factor)["error"]
        return {AT_EQUAL_WIDTH: error, "equal_width": width}


@dataclass
class Run:
    """One fit, or the `error` in its place.

    Under a coverage it keeps the test rows' `band`, since the width at which methods are compared is known
    only when all have run.
    """

    status: str = "failed"
    solver: str | None = None
    objective: float | None = None
    bound: float | None = None
    gap: float | None = None
    seconds: float | None = None
    error: str | None = None
    train: Record = field(default_factory=dict)
    test: Record = field(default_factory=dict)
    tuned: Record = field(default_factory=dict)
    chosen: Record = field(default_factory=dict)
    warnings: Sequence[str] = ()
    standing: Standing | None = None
    band: Band | None = None
    reused: bool = False


@collecting()
def run_job(
    experiment: Experiment, label: str, split: int | str, budgets: Budgets, report: Report = silent
) -> list[Run]:
    """A run for each of the budgets, which share one tuning. Only Ctrl-C raises an exception."""
    recipe = experiment.recipes[label]
    recipe = replace(recipe, settings=replace(recipe.settings, budget=budgets[len(budgets) // 2]))
    training, test = map(experiment.rows.take, experiment.splits[split])

    def progress(text: str) -> None:
        report(f"{experiment.name} {label}: {text}".lstrip())

    try:
        rows = splitters.split_rows(experiment.schema, training, recipe)
        with recipe.running():
            if not experiment.tunes_once:
                return [_finished(experiment, pipeline.solved(rows, recipe, progress), recipe, test)]
            _, chosen = pipeline.choose(rows, recipe, recipe.session(progress))
            return list(_traced(chosen, recipe, [each or 0.0 for each in budgets], test, progress))
    except Exception as error:  # Such as a plugin's, on the test rows. The other fits go on.
        reason = error.message if isinstance(error, IntframeError) else f"{type(error).__name__}: {error}"
        return [Run(error=reason)] * len(budgets)


def _finished(experiment: Experiment, solution: Solution, recipe: Recipe, test: Dataset) -> Run:
    """A whole fit, with the metrics of `evaluate`."""
    predictor = recipe.task.finish(solution)
    if isinstance(predictor, PointPredictor):
        predictor = replace(predictor, loss=experiment.loss)
    model, outputs = pipeline.model_of(solution, recipe, predictor), predictor.outputs(test)
    run = _run_of(model.result, train=model.train, tuned=model.tuned, chosen=model.choices)
    run.test = predictor.measure(test, quietly(predictor.predict, test, outputs), recipe.metrics)
    run.warnings = noted()
    if isinstance(predictor, BandPredictor) and predictor.side == "both":
        run.standing = _standing(solution, recipe, solution.result, solution.linear)
        edges = predictor.intervals(test, outputs).edges(predictor.level)
        run.band = Band(edges, predictor.target, predictor.unit)
        if (budget := recipe.settings.budget) is not None:
            run.test, run.band = run.test | run.band.at_width(test, budget), None
    return run


def _traced(
    chosen: Prepared, recipe: Recipe, budgets: Sequence[float], test: Dataset, report: Report
) -> Iterator[Run]:
    """A tuned candidate at each budget: all from one search if it can, or else each started from the last."""
    method, problem = chosen.method, chosen.problem
    began, session = time.monotonic(), recipe.session(report)
    found: Sequence[Result | None] | None = None
    if not method.model_changed(problem, "solve_budgets"):
        session = session.at_least(len(budgets) * session.remaining())
        found = IntervalHooks.of(method).solve_budgets(problem, [b / problem.unit for b in budgets], session)
    share = (time.monotonic() - began) / len(budgets)
    for budget, result in zip(budgets, found or [None] * len(budgets), strict=True):
        began, problem = time.monotonic(), replace(problem, budget=budget / problem.unit)
        posed = replace(chosen, problem=problem)
        try:
            if result is None:
                _, result = posed.solve(recipe.session(report))
            else:
                result = checked_result(method, problem, result)
        except IntframeError as error:
            yield Run(error=error.message)
            continue
        problem = replace(problem, start=result.coefficients)
        yield _point(posed, recipe, replace(result, seconds=share + time.monotonic() - began), budget, test)


def _point(chosen: Prepared, recipe: Recipe, result: Result, budget: float, test: Dataset) -> Run:
    """One point of a curve. It is measured without a finished model, which would slow a small curve."""
    linear = chosen.unscaled(result)

    def band(rows: Dataset, outputs: Array) -> Band:
        centre, half = outputs[0] + (rows.around if len(rows.around) else 0), np.maximum(outputs[1], 0) / 2
        return Band(np.array([centre - half, centre + half]), linear.target, linear.unit)

    run = _run_of(linear.result, tuned=chosen.tuned, warnings=result.notes)
    run.train = band(chosen.rows, linear.on_terms(chosen.terms)).measured(chosen.rows)
    tested = band(test, linear.outputs(test))
    run.test = tested.measured(test) | tested.at_width(test, budget)
    run.standing = _standing(chosen, recipe, result, linear)
    # A curve's bound is on the training error. Where the search has none, 0 is one.
    run.bound = (result.bound or 0.0) if _is_exact(chosen) else None
    return run


def _run_of(result: Result, **measured: Any) -> Run:
    if result.interrupted:
        raise KeyboardInterrupt
    facts = str(result.status), result.solver, finite(result.objective), result.bound, result.gap
    return Run(*facts, result.seconds, **measured)


def _is_exact(chosen: Prepared) -> bool:
    return IntervalHooks.of(chosen.method).zero_one and not chosen.problem.penalised


def _standing(chosen: Prepared, recipe: Recipe, result: Result, linear: LinearModel) -> Standing | None:
    """None where the fit was made on a transform of the target, and so for another problem."""
    problem = chosen.problem
    if linear.target != recipe.target or not recipe.target.is_linear:
        return None
    centre, width = problem.outputs(result.coefficients)
    width, bound = np.maximum(width, 0), linear.result.bound
    bound = bound if bound is not None and _is_exact(chosen) else -np.inf
    if recipe.settings.budget is not None:
        value, bound = float(problem.weights @ ~problem.covered(centre, width)), bound * problem.weights.sum()
    elif recipe.coverage is not None:
        stretch = stretch_to_cover(problem, centre, width, recipe.coverage)
        value = stretch * problem.mean(width) * problem.unit if np.isfinite(stretch) else np.inf
    else:
        return None
    return Standing(value, bound, len(problem), linear.terms)
