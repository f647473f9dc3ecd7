"""The whole fit. The rows go forward only, and each stage returns a frozen value.

    rows -> split -> select (basis, scale, tune) -> solve and verify -> calibrate -> Model

Export and the budget curve stop after `choose`, and the bootstrap solves the chosen problem again.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from intframe.contract import Array, Dataset, Mask, Report, Result, Session, TargetHooks, sample
from intframe.contract.errors import note, noted, with_keywords
from intframe.contract.sampling import out_of_fold
from intframe.contract.solver import silent
from intframe.data.schema import Schema
from intframe.fit.candidate import Prepared, Trial
from intframe.fit.model import HeldOutPredictions, LinearModel, Metrics, Model, Predictor
from intframe.fit.posing import pose, prepare
from intframe.fit.profile import profile_of
from intframe.fit.recipe import Recipe
from intframe.fit.selection import choices, select
from intframe.fit.splitters import folds_of, split_rows
from intframe.fit.task import Solution, Split
from intframe.fit.tuning import FOLDS, tune
from intframe.solvers.session import SolverSession

_JUDGED_ROWS = 2_500
_TEN_FOLD_ROWS = 2_000
"""Up to this many rows get ten folds, since a fit to nine tenths of them is cheap and closer to the last."""
_ROWS_TO_REUSE = 500
"""On more rows, choosing among a few candidates hardly flatters the folds of `auto`, so they serve again."""


Solve = Callable[[Prepared, SolverSession], tuple[Prepared, Result]]


def fit(
    schema: Schema, rows: Dataset, recipe: Recipe, report: Report = silent, solve: Solve | None = None
) -> tuple[Model, Solution]:
    """The model, and the solve behind it. `solve` replaces the final solve, to take another solver's."""
    solution = solved(split_rows(schema, rows, recipe), recipe, report, solve)
    with recipe.running():
        return model_of(solution, recipe, recipe.task.finish(solution)), solution


def choose(split: Split, recipe: Recipe, session: Session) -> tuple[Split, Prepared]:
    """Select a candidate. If the intervals surround the user's own regressor, that is fitted first."""
    if recipe.user_model is not None:
        model, folds = recipe.user_model, partial(folds_of, recipe=recipe, usual=FOLDS)
        fitted, training, held = model.fit(split.training, split.held_out, folds, session.report)
        split = replace(split, training=training, held_out=held, user_model=fitted)
    # Selection leaves time for the final solve, and more where cross calibration must repeat that. The
    # folds of `auto` usually serve again.
    share = 0.8 if recipe.settings.is_auto else 0.4 if split.cross_calibrates else 0.7
    session = session.within(share * session.remaining())
    with recipe.running():
        return split, select(split.training, recipe.over(split.schema), session)


def solved(split: Split, recipe: Recipe, report: Report, solve: Solve | None = None) -> Solution:
    """Choose a candidate, solve it, and predict the calibration rows: all but the task's `finish`."""
    began, session = time.monotonic(), recipe.session(report)
    split, chosen = choose(split, recipe, session)
    with recipe.running():
        share = session.within(session.remaining() / 3) if split.cross_calibrates else session
        chosen, result = solve(chosen, share) if solve else _solve(chosen, recipe, share)
        if result.interrupted and split.cross_calibrates:
            raise KeyboardInterrupt
        linear = _reviewed(chosen, result, split, recipe, session)
        unseen = _calibration_rows(chosen, linear, split, recipe, session)
    return Solution(
        **vars(chosen),
        began=began,
        settings=recipe.settings,
        split=split,
        result=result,
        linear=linear,
        unseen=unseen,
    )


def model_of(solution: Solution, recipe: Recipe, predictor: Predictor) -> Model:
    """The finished predictor with the record of its fit, which keeps the warnings collected so far."""
    split, problem, tuned = solution.split, solution.problem, solution.tuned
    # A method that takes only the other goal was given one that meets the user's.
    if recipe.settings.budget is None and problem.budget is not None:
        tuned["budget"] = problem.budget * problem.unit
    if recipe.coverage is None and problem.coverage is not None:
        tuned["coverage"] = problem.coverage
    train = _training_metrics(solution, recipe, predictor.at_training_time())
    messages = tuple(map(with_keywords, predictor.result.notes))
    result = replace(predictor.result, seconds=time.monotonic() - solution.began, notes=messages)
    return Model(
        task=recipe.task.kind,
        settings=recipe.remembered(solution.candidate.method, solution.candidate.l2),
        providers=recipe.providers,
        schema=split.schema,
        predictor=replace(predictor, result=result),
        tuned=tuned,
        rows=split.rows.units(),
        train=train,
        warnings=tuple(noted()),
        choices=choices(solution, recipe) if recipe.settings.is_auto else {},
        user_model=split.user_model,
        profile=profile_of(split.schema, split.rows, solution.rows),
    )


def _solve(chosen: Prepared, recipe: Recipe, session: Session) -> tuple[Prepared, Result]:
    """Solve and verify. Where the user gave no penalty and the method needs one, it is tuned first."""
    session.report(f"fitting {chosen.method.name}")
    if not recipe.default_penalty or chosen.candidate.l2 != 0:
        return chosen.solve(session)
    needs_penalty = TargetHooks.of(chosen.method).needs_penalty
    if not (reason := needs_penalty(chosen.problem, None)):
        unpenalised, result = chosen.solve(session)
        if not (reason := needs_penalty(unpenalised.problem, result)):
            return unpenalised, result
    note(f"{chosen.method.name} has a ridge penalty, tuned by cross-validation, because {reason}.")
    penalised = replace(chosen, candidate=replace(chosen.candidate, l2="cv"))
    return tune(penalised, recipe, session.within(0.7 * session.remaining())).solve(session)


def _reviewed(
    chosen: Prepared, result: Result, split: Split, recipe: Recipe, session: Session
) -> LinearModel:
    """The solve in the data's own units, with the state of each side constraint and any warnings."""
    problem, linear = chosen.problem, chosen.unscaled(result)
    note(*result.notes)
    if recipe.solver and recipe.solver.name != result.solver:
        note(f"The answer comes from {result.solver}, and not from the solver {recipe.solver.name}.")
    if result.interrupted:
        note("The search was cut short, and the best model so far is kept.")
    else:
        note(*chosen.method.review(problem, result, session))
    if not chosen.side:
        return linear
    reports = chosen.side.report(chosen.method, problem, result, chosen.scaling, session)
    note(*chosen.side.review(linear.basis, split.plan.kind))
    duals = {each.text: each.dual for each in reports if each.dual is not None}
    return replace(linear, result=replace(linear.result, duals=duals), constraints=reports)


def _calibration_rows(
    chosen: Prepared, linear: LinearModel, split: Split, recipe: Recipe, session: Session
) -> HeldOutPredictions | None:
    """The rows that the calibrator asks for, each with its outputs from a fit that did not see it.

    Cross calibration has fewer folds, down to three, where the time left allows no more solves.
    """
    rows, tuning = chosen.rows, chosen.tuning
    if split.held_out is not None:
        return HeldOutPredictions(split.held_out, linear.outputs(split.held_out))
    if not split.cross_calibrates:
        return None
    # Terms that are fixed, or out of fold already, serve as they are.
    relearned = chosen.basis.learns and not chosen.basis.cross_fitted
    reusable = tuning and len(tuning.rows) == len(rows) > _ROWS_TO_REUSE
    if recipe.settings.is_auto and reusable and not relearned:
        return tuning
    affordable = session.remaining() / max(linear.result.seconds, 1e-3)
    folds = folds_of(rows, recipe, int(np.clip(affordable, 3, 10 if len(rows) <= _TEN_FOLD_ROWS else 5)))

    def outputs(done: int, train: Mask, test: Mask) -> Array:
        session.report(f"cross calibration: fold {done + 1} of {len(folds)}")
        share = session.within(session.remaining() / (len(folds) - done)).at_least(0.2)
        if relearned:
            fold = prepare(chosen.candidate, rows.take(train), recipe, share)
        else:
            fold = pose(chosen.candidate, recipe, rows.take(train), chosen.basis, chosen.expanded.take(train))
        fold, result = fold.with_trial(Trial(chosen.trial.values)).solve(share)
        if result.interrupted:
            raise KeyboardInterrupt
        own = fold.unscaled(result)
        return own.outputs(rows.take(test)) if relearned else own.on_terms(chosen.terms[test])

    tested, values = out_of_fold(folds, outputs)
    return HeldOutPredictions(rows.take(tested), values)


def _training_metrics(solution: Solution, recipe: Recipe, predictor: Predictor) -> Metrics:
    """The metrics of the training rows, and a warning if the fit has learned nothing."""
    positions, rows, problem = solution.trial.positions, solution.rows, solution.problem
    predicted = predictor.predict(rows, predictor.on_terms(solution.terms))
    train = predictor.measure(rows, predicted, [each for each in recipe.metrics if each.in_training])

    judged = problem.take(positions if len(positions) else sample(len(problem), _JUDGED_ROWS))
    outputs = solution.trial.outputs if len(positions) else judged.outputs(solution.result.coefficients)
    has_features = solution.method != recipe.task.constant and not recipe.settings.intercept_only
    if has_features and not recipe.task.beats_constant(solution, judged, outputs):
        kind = "held-out" if len(positions) else "training"
        note(f"The fit is no better than a constant on {len(judged)} {kind} rows.")
    return train
