"""The whole fit, stage by stage.

    rows -> split -> basis -> scale -> tune -> solve and verify -> calibrate -> Model

Each stage takes the last one's output, and returns a frozen value.
"""

import time
from dataclasses import replace

from intframe.blame import blaming
from intframe.contract import Dataset, Problem, Report, Result, Session, sample, setting
from intframe.contract.notes import Notes
from intframe.contract.solver import silent
from intframe.contract.wording import with_keywords
from intframe.data.schema import Schema
from intframe.fit.auto import choices, chosen_plan, with_calibration
from intframe.fit.bases import bases_to_try, best_plan, learn_terms
from intframe.fit.cross_fitting import out_of_fold
from intframe.fit.dependence import with_dependence
from intframe.fit.model import Model
from intframe.fit.plan import Plan, scale
from intframe.fit.recipe import Recipe
from intframe.fit.splitters import Split, split_rows
from intframe.fit.task import Metrics, Predictor, Solution, Unseen
from intframe.fit.tuning import tune
from intframe.fit.user_model import UserModel
from intframe.solvers.threads import single_blas_thread

_JUDGED_ROWS = 2_500


def fit(
    schema: Schema,
    rows: Dataset,
    recipe: Recipe,
    notes: Notes,
    report: Report = silent,
    user_model: UserModel | None = None,
) -> tuple[Model, Solution]:
    """The model, and the solve behind it. Its warnings are those in `notes`, to which the fit adds."""
    began, session = time.monotonic(), recipe.session(report)
    recipe, split = make_split(schema, rows, recipe, notes)
    if user_model is not None:
        user_model, split = user_model.fit(split, recipe, session)
    with single_blas_thread(), blaming(recipe.providers, recipe.method):
        plan = make_plan(split.training, recipe, session, notes)
        plan, problem, result = solve(plan, session, notes)
        solution = assemble(plan, problem, result, schema, split, rows.digest(), session, notes)
        predictor = recipe.task.predictor(solution, notes)
        train = review(plan, solution, predictor.at_training_time(), notes)

    result = predictor.result
    timed = replace(result, seconds=time.monotonic() - began, notes=tuple(map(with_keywords, result.notes)))
    model = Model(
        task=recipe.task,
        settings=plan.recipe.remembered(),
        providers=plan.recipe.providers,
        schema=schema,
        predictor=replace(predictor, result=timed),
        tuned=plan.tuned(solution.problem),
        rows=len(rows),
        train=train,
        warnings=tuple(notes),
        choices=choices(plan, split.folds),
        user_model=user_model,
    )
    return model, solution


def make_split(schema: Schema, rows: Dataset, recipe: Recipe, notes: Notes) -> tuple[Recipe, Split]:
    """Find the rows that belong together, choose the calibration, and hold out the rows that it asks for."""
    rows, folds, clock = with_dependence(rows, schema, recipe)
    if clock is not None:
        notes.add(
            f"The rows are sorted by {rows.names[clock]!r}, so every split keeps that order, and the latest "
            f"rows calibrate. If the future may differ, give {setting('calibration', 'online')}."
        )
    recipe = with_calibration(rows, recipe)
    return recipe, replace(
        split_rows(rows, recipe, notes), folds=folds, clock=clock, exchangeable=rows.exchangeable
    )


def make_plan(rows: Dataset, recipe: Recipe, session: Session, notes: Notes) -> Plan:
    """Basis, scale and tune: once, or for each basis that `auto` compares."""
    if recipe.auto:
        return chosen_plan(rows, recipe, session.within(0.8 * session.remaining()), notes)
    preparing = session.within((0.4 if recipe.calibrator.holds_out == "folds" else 0.7) * session.remaining())
    plans = (
        tune(scale(learn_terms(basis, rows, recipe, share), recipe), share, always=len(recipe.bases) > 1)
        for basis, share in bases_to_try(rows, recipe, preparing, notes)
    )
    return best_plan(plans, notes)


def solve(plan: Plan, session: Session, notes: Notes) -> tuple[Plan, Problem, Result]:
    """Solve and verify. Where the user gave no penalty and the method needs one, it is tuned first."""
    recipe, method = plan.recipe, plan.method
    session.report(f"fitting {method.name}")
    session = session.within(session.remaining() / 3) if recipe.cross_calibrates else session
    unpenalised = recipe.default_penalty and recipe.settings.l2 == 0
    reason = method.needs_penalty(plan.problem, None) if unpenalised else None
    if not reason:
        problem, result = plan.solve(session)
        reason = method.needs_penalty(problem, result) if unpenalised else None
        if not reason:
            return plan, problem, result
    notes.add(f"{method.name} has a ridge penalty, tuned by cross-validation, because {reason}.")
    penalised = replace(plan, recipe=replace(recipe, settings=replace(recipe.settings, l2="cv")))
    plan = tune(penalised, session.within(0.7 * session.remaining()))
    return plan, *plan.solve(session)


def assemble(
    plan: Plan,
    problem: Problem,
    result: Result,
    schema: Schema,
    split: Split,
    digest: str,
    session: Session,
    notes: Notes,
) -> Solution:
    """The solve in the data's own units, with predictions of the rows that calibration asks for."""
    recipe, cross = plan.recipe, plan.recipe.cross_calibrates
    notes.add(*result.notes)
    if recipe.solver and recipe.solver.name != result.solver:
        notes.add(f"The answer comes from {result.solver}, and not from the solver {recipe.solver.name}.")
    if result.interrupted and cross:
        raise KeyboardInterrupt
    if result.interrupted:
        notes.add("The search was cut short, and the best model so far is kept.")
    else:
        notes.add(*plan.method.review(problem, result, session))

    linear, unseen = plan.linear(problem, result), None
    if plan.side:
        reports = plan.side.report(plan.method, problem, result, plan.scaling, session)
        duals = {each.text: each.dual for each in reports if each.dual is not None}
        linear = replace(linear, result=replace(linear.result, duals=duals), constraints=reports)
        notes.add(*plan.side.review(linear.basis, recipe.calibrator))
    if split.calibration is not None:
        unseen = Unseen(split.calibration, linear.outputs(split.calibration))
    elif cross:
        unseen = out_of_fold(plan, session, max(result.seconds, 1e-3))
    return Solution(
        linear=linear,
        settings=recipe.settings,
        schema=schema,
        scaling=plan.scaling,
        method=plan.method,
        problem=problem,
        result=result,
        rows=plan.terms.rows,
        terms=plan.terms.training.features,
        tuning=plan.cross_validated(),
        calibration=unseen,
        calibrator=recipe.calibrator,
        exchangeable=split.exchangeable,
        digest=digest,
        clock=split.clock,
        auto=recipe.auto is not None,
    )


def review(plan: Plan, solution: Solution, predictor: Predictor, notes: Notes) -> Metrics:
    """The training metrics, and a warning if the fit has learned nothing."""
    task, positions, rows = plan.recipe.task, plan.trial.positions, solution.rows
    predicted = predictor.predict(rows, notes, predictor.on_terms(solution.terms))
    train = predictor.measure(
        rows, predicted, [each for each in plan.recipe.metrics if each.in_training], notes
    )

    judged = plan.problem.take(positions if len(positions) else sample(len(plan.problem), _JUDGED_ROWS))
    outputs = plan.trial.outputs if len(positions) else judged.outputs(solution.result.coefficients)
    has_features = plan.method != task.constant and not solution.settings.intercept_only
    if has_features and not task.beats_constant(solution, judged, outputs):
        kind = "held-out" if len(positions) else "training"
        notes.add(f"The fit is no better than a constant on {len(judged)} {kind} rows.")
    return train
