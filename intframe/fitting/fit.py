"""The whole fit, from validated rows to a model."""

import time
from dataclasses import asdict, replace

from intframe.contract import Problem, Result, Task, target_scale
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.contract.sampling import sample
from intframe.contract.solver import Report, silent
from intframe.fitting.blame import blaming
from intframe.fitting.constant import CONSTANTS, beats_a_constant
from intframe.fitting.intervals import finish_intervals
from intframe.fitting.metrics import finite, metrics
from intframe.fitting.model import Model, Request
from intframe.fitting.plan import Plan
from intframe.fitting.planning import make_plan
from intframe.fitting.settings import Settings
from intframe.preprocessing.schema import Schema
from intframe.solvers.session import open_session
from intframe.solvers.threads import single_blas_thread

_JUDGED_ROWS = 2_500


def fit_model(
    schema: Schema, rows: Dataset, settings: Settings, notes: Notes, report: Report = silent
) -> Model:
    """Fit a model. Its warnings are those in `notes`, to which the fit adds its own."""
    return planned_fit(schema, rows, settings, notes, report)[1]


def planned_fit(
    schema: Schema, rows: Dataset, settings: Settings, notes: Notes, report: Report = silent
) -> tuple[Plan, Model]:
    """The model, and the plan that led to it."""
    began = time.monotonic()
    session = open_session(settings.solver, settings.time_limit, report)
    with single_blas_thread(), blaming(settings):
        plan = make_plan(rows, settings, session, notes)
        report(f"fitting {settings.method.name}")
        problem, result = plan.solve(session)
        notes.add(*result.notes)
        if settings.solver and settings.solver.name != result.solver:
            notes.add(
                f"The answer comes from {result.solver}, and not from the solver {settings.solver.name}."
            )
        if result.interrupted:
            notes.add("The search was cut short, and the best model so far is kept.")
        else:
            notes.add(*plan.method.review(problem, result, session))
        model = _finished(
            _assembled(schema, rows, settings, plan, problem, result), rows, plan, result, notes
        )
    timed = replace(model.result, seconds=time.monotonic() - began)
    return plan, replace(model, result=timed, warnings=tuple(notes))


def _assembled(
    schema: Schema, rows: Dataset, settings: Settings, plan: Plan, problem: Problem, result: Result
) -> Model:
    method, scaling = plan.scaling.restore_method(plan.method), plan.scaling
    tuned = {
        name: float(getattr(problem if name in ("l1", "l2") else method, name)) for name in plan.trial.values
    }
    if settings.budget is None and problem.budget is not None:
        tuned["budget"] = problem.budget * scaling.unit
    if settings.coverage is None and problem.coverage is not None:
        tuned["coverage"] = problem.coverage
    restored = scaling.restore(result, plan.method.objective_degree(problem))
    details = {name: float(value) for name, value in restored.details.items() if finite(value) is not None}
    return Model(
        task=method.task,
        request=_request(settings, plan),
        distribution=settings.distribution,
        schema=schema,
        target=settings.target,
        basis=plan.basis,
        terms=plan.training.names,
        result=replace(restored, objective=float(restored.objective), details=details),
        tuned=tuned,
        unit=target_scale(rows)[1] if settings.target.log else scaling.unit,
        loss=method.residual_loss(),
        rows=len(rows),
        train={},
    )


def _request(settings: Settings, plan: Plan) -> Request:
    return Request(
        method=settings.method.name,
        options=asdict(settings.method),
        budget=settings.budget,
        coverage=settings.coverage,
        calibrate=settings.calibrate or settings.coverage is None,
        basis=settings.basis if isinstance(settings.basis, str) else plan.basis.name,
        l1=settings.l1,
        l2=settings.l2,
        solver=settings.solver.name if settings.solver else "auto",
        time_limit=finite(settings.time_limit),
        random_state=settings.seed,
    )


def _finished(model: Model, rows: Dataset, plan: Plan, result: Result, notes: Notes) -> Model:
    """The model with its calibration and its training metrics, and a warning if it has learned nothing."""
    outputs = model.on_terms(plan.training.features)
    if model.task is Task.PREDICTION_INTERVALS:
        model = finish_intervals(model, rows, plan, outputs, notes)
    # The terms are at hand, so the rows are taken without their features.
    fitted = replace(rows, features=rows.features[:, :0]).take(~plan.held if plan.held.any() else slice(None))
    model = replace(model, train=metrics(model, fitted, model.predict(fitted, notes, outputs=outputs)))

    judged, scaled, kind = plan.trial.rows, plan.trial.outputs, "held-out"
    if judged is None or scaled is None:
        judged, kind = plan.problem.take(sample(len(plan.problem), _JUDGED_ROWS)), "training"
        scaled = judged.outputs(result.coefficients)
    if plan.method != CONSTANTS[model.task] and not beats_a_constant(model.task, judged, scaled):
        notes.add(f"The fit is no better than a constant on {len(judged)} {kind} rows.")
    return model
