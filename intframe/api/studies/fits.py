"""One method on one split: the fit, and what is measured of it."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from intframe.api.studies.design import AT_EQUAL_WIDTH, Experiment
from intframe.contract import (
    Array,
    Dataset,
    IntervalHooks,
    IntframeError,
    Loss,
    PluginError,
    Problem,
    Report,
    Result,
    covered,
)
from intframe.contract.notes import collecting, noted, quietly
from intframe.contract.result import centre_and_width
from intframe.contract.solver import silent
from intframe.fit import pipeline
from intframe.fit.candidate import Prepared
from intframe.fit.matching import stretch_to_cover
from intframe.fit.model import LinearModel, Model, finite
from intframe.fit.recipe import Recipe
from intframe.fit.splitters import split_rows
from intframe.fit.target import TargetScale
from intframe.fit.task import Solution
from intframe.solvers.session import well_formed
from intframe.solvers.verify import checked_result
from intframe.tasks.intervals.predictor import (
    MOST_STRETCH,
    BandPredictor,
    Edges,
    largest_stretch,
    restored,
    stretched,
)
from intframe.tasks.targets import PointPredictor

Record = dict[str, Any]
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


@dataclass
class Run:
    """One fit, or the `error` in its place. Under a coverage, `edges` are the test rows' intervals.

    Their width at which methods are compared is known only when all have run. They are on the scale of
    `target`, and `unit` is the size of the target.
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
    edges: Edges | None = None
    target: TargetScale = field(default_factory=TargetScale)
    unit: float = 1.0
    reused: bool = False


def encoded(runs: Sequence[Run]) -> bytes:
    """The runs as a worker sends them and the cache keeps them. Unlike a pickle, this can hold no code."""
    return msgspec.msgpack.encode(runs, enc_hook=lambda value: value.tolist())


def decoded(content: bytes) -> list[Run]:
    """The inverse of `encoded`."""
    return msgspec.msgpack.decode(content, type=list[Run], dec_hook=lambda _, value: np.array(value, float))


def failed(budgets: Budgets, reason: str) -> bytes:
    """The runs of a job that gave no model."""
    return encoded([Run(error=reason)] * len(budgets))


@collecting()
def run_job(
    experiment: Experiment, label: str, split: int | str, budgets: Budgets, report: Report = silent
) -> bytes:
    """A run for each of a job's budgets. Only Ctrl-C raises an exception."""
    recipe = experiment.recipes[label]
    recipe = replace(recipe, settings=replace(recipe.settings, budget=budgets[len(budgets) // 2]))
    training, test = map(experiment.rows.take, experiment.splits[split])

    def progress(text: str) -> None:
        report(f"{experiment.name} {label}: {text}".lstrip())

    try:
        if not experiment.tunes_once:
            model, solution = pipeline.fit(experiment.schema, training, recipe, progress)
            return encoded([_measured(model, solution, recipe, test, experiment.loss)])
        _, chosen = pipeline.choose(
            split_rows(experiment.schema, training, recipe), recipe, recipe.session(progress)
        )
        with recipe.running():
            return encoded(list(_traced(chosen, [each or 0.0 for each in budgets], test, progress)))
    except IntframeError as error:
        return failed(budgets, error.message)
    except Exception as error:  # Such as a plugin's, on the test rows. The other fits go on.
        return failed(budgets, f"{type(error).__name__}: {error}")


def _run_of(result: Result, **measured: Any) -> Run:
    if result.interrupted:
        raise KeyboardInterrupt
    facts = str(result.status), result.solver, finite(result.objective), result.bound, result.gap
    return Run(*facts, result.seconds, **measured)


def _measured(model: Model, solution: Solution, recipe: Recipe, test: Dataset, loss: Loss) -> Run:
    """A whole fit, with the metrics of `evaluate`."""
    run = _run_of(model.result, train=dict(model.train), tuned=dict(model.tuned), chosen=dict(model.choices))
    predictor, budget = model.predictor, recipe.settings.budget
    if isinstance(predictor, PointPredictor):
        predictor = replace(predictor, loss=loss)
        fitted = quietly(predictor.predict, solution.rows, predictor.on_terms(solution.terms))
        run.train = predictor.measure(solution.rows, fitted, [m for m in recipe.metrics if m.in_training])
    outputs = predictor.outputs(test)
    run.test = predictor.measure(test, quietly(predictor.predict, test, outputs), recipe.metrics)
    run.warnings = noted()
    if isinstance(predictor, BandPredictor) and predictor.side == "both":
        bound = model.result.bound if IntervalHooks.of(solution.method).zero_one else None
        run.standing = _standing(recipe, solution.problem, solution.result, solution.linear, bound)
        edges = predictor.intervals(test, outputs).edges(predictor.level)
        if budget is None:
            run.edges, run.target, run.unit = edges, predictor.target, predictor.unit
        else:
            error = error_at_width(edges, predictor.target, test, predictor.unit, budget)
            run.test |= {AT_EQUAL_WIDTH: error, "equal_width": budget}
    return run


def _errors(edges: Edges, target: TargetScale, rows: Dataset, unit: float) -> Record:
    """The weighted share of the rows that these edges on the fitted scale miss, and their mean width."""
    (lower, upper), rows = restored(edges, target), target.closed(rows)
    error = np.average(~covered(lower, upper, rows.lower, rows.upper, unit), weights=rows.weights)
    return {"error": float(error), "mean_width": float(np.average(upper - lower, weights=rows.weights))}


def error_at_width(
    edges: Edges, target: TargetScale, rows: Dataset, unit: float, width: float
) -> float | None:
    """The error once the mean width is `width`, if the target's limits allow that."""
    factor = largest_stretch(lambda each: restored(stretched(edges, each), target), width, rows.weights)
    return None if factor == MOST_STRETCH else _errors(stretched(edges, factor), target, rows, unit)["error"]


def _standing(
    recipe: Recipe, problem: Problem, result: Result, linear: LinearModel, bound: float | None
) -> Standing | None:
    """None where the fit was made on a transform of the target, and so for another problem."""
    if linear.target != recipe.target or not recipe.target.is_linear:
        return None
    centre, width = problem.outputs(result.coefficients)
    width, bound = np.maximum(width, 0), -math.inf if bound is None else bound
    if recipe.settings.budget is not None:
        value, bound = float(problem.weights @ ~problem.covered(centre, width)), bound * problem.weights.sum()
    elif recipe.coverage is not None:
        stretch = stretch_to_cover(problem, centre, width, recipe.coverage)
        value = stretch * problem.mean(width) * problem.unit if math.isfinite(stretch) else math.inf
    else:
        return None
    return Standing(value, bound, len(problem), linear.terms)


def _traced(chosen: Prepared, budgets: Sequence[float], test: Dataset, report: Report) -> Iterator[Run]:
    """A tuned candidate at each budget: all from one search if it can, or else each started from the last."""
    problem, began = chosen.problem, time.monotonic()
    searched = _from_one_search(chosen, [budget / problem.unit for budget in budgets], report)
    share = (time.monotonic() - began) / len(budgets)
    for place, budget in enumerate(budgets):
        began, problem = time.monotonic(), replace(problem, budget=budget / problem.unit)
        posed = replace(chosen, problem=problem)
        try:
            result = searched[place] if searched else posed.solve(chosen.recipe.session(report))[1]
        except IntframeError as error:
            yield Run(error=error.message)
            continue
        problem = replace(problem, start=result.coefficients)
        yield _point(posed, replace(result, seconds=share + time.monotonic() - began), budget, test)


def _from_one_search(chosen: Prepared, budgets: Sequence[float], report: Report) -> list[Result] | None:
    """The checked results of `solve_budgets`, which has the time limits of all the scaled budgets."""
    method, problem, session = chosen.method, chosen.problem, chosen.recipe.session(report)
    if method.model_changed(problem, "solve_budgets"):
        return None
    session = session.at_least(len(budgets) * session.remaining())
    results = IntervalHooks.of(method).solve_budgets(problem, budgets, session)
    if results is None:
        return None
    if len(results) != len(budgets):
        raise PluginError(f"solve_budgets() gave {len(results)} results for {len(budgets)} budgets.")
    checked = []
    for budget, result in zip(budgets, results, strict=True):
        result = checked_result(method, replace(problem, budget=budget), well_formed(result, problem))
        band = centre_and_width(result, budget)
        checked.append(replace(result, outputs=("centre", "width"), coefficients=band))
    return checked


def _point(chosen: Prepared, result: Result, budget: float, test: Dataset) -> Run:
    """One point of a curve. Its `bound` is a proved least share of the training rows missed."""
    problem, linear = chosen.problem, chosen.unscaled(chosen.problem, result)
    run = _run_of(linear.result, tuned=chosen.tuned(problem), warnings=result.notes)

    def edges(rows: Dataset, outputs: Array) -> Edges:
        centre, half = outputs[0] + (rows.around if len(rows.around) else 0), np.maximum(outputs[1], 0) / 2
        return centre - half, centre + half

    fitted, tested = (
        edges(chosen.rows, linear.on_terms(chosen.terms.features)),
        edges(test, linear.outputs(test)),
    )
    run.train = _errors(fitted, linear.target, chosen.rows, linear.unit)
    run.test = _errors(tested, linear.target, test, linear.unit)
    run.test[AT_EQUAL_WIDTH] = error_at_width(tested, linear.target, test, linear.unit, budget)
    # Only the 0/1 problem's bound is about the error. Where its search has none, 0 is one.
    is_exact = IntervalHooks.of(chosen.method).zero_one and not problem.penalised
    run.bound = (result.bound or 0.0) if is_exact else None
    run.standing = _standing(chosen.recipe, problem, result, linear, run.bound)
    return run
