"""What a model of prediction intervals learns after its solve: floor, calibration and confidence."""

from dataclasses import replace

import numpy as np

from intframe.contract import Array, InputError, covered
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.contract.sampling import effective_rows, sample
from intframe.fitting.band import FLOOR
from intframe.fitting.calibration import Calibration, scores
from intframe.fitting.confidence import MOST_ROWS, Confidence, Source
from intframe.fitting.model import Model, Sample
from intframe.fitting.plan import Plan
from intframe.fitting.settings import check_coverage


def finish_intervals(model: Model, rows: Dataset, plan: Plan, outputs: Array, notes: Notes) -> Model:
    """Complete a model from all its `rows`, and from its `outputs` on those that it was fitted to."""
    training, half = plan.training, np.maximum(outputs[1], 0) / 2
    mean_half = plan.problem.mean(half)
    # A fit with no width at all still needs one to stretch.
    model = replace(
        model, floor=FLOOR * (mean_half if mean_half > 1e-9 * plan.scaling.unit else plan.scaling.unit)
    )
    if not (plan.basis.learns or model.target.log or len(training.groups)):
        hits = covered(outputs[0] - half, outputs[0] + half, training.lower, training.upper, model.unit)
        summary = Sample(
            effective_rows(training.weights), plan.problem.mean(~hits), 2 * mean_half, 2 * float(half.max())
        )
        model = replace(model, sample=summary)

    if plan.held.any():
        return calibrated(model, rows.take(plan.held), model.coverage or 0, notes, rows.exchangeable)
    if plan.trial.rows is None or plan.trial.outputs is None:
        chosen = sample(len(training), MOST_ROWS)
        return _with_confidence(model, "training", training.take(chosen), outputs[:, chosen])
    folds, restore = plan.trial.rows, plan.scaling.restore_outputs
    lower, upper = restore(("lower", "upper"), np.array([folds.lower, folds.upper]))
    unseen = Dataset(folds.design[:, :0], (), folds.weights, np.arange(len(folds)), lower, upper)
    return _with_confidence(
        model, "cross-validation", unseen, restore(("centre", "width"), plan.trial.outputs)
    )


def calibrated(
    model: Model, rows: Dataset, coverage: float, notes: Notes, exchangeable: bool = True
) -> Model:
    """The model calibrated on rows that it has not seen, given in the target's own units.

    `exchangeable` is that of the rows that these were drawn from, whose heavy ones the draw may have missed.
    """
    check_coverage(coverage, calibrate=True)
    model.target.check(rows)
    fitted = model.target.fitted(model.target.closed(rows))
    if (open_ended := np.isinf(fitted.lower) | np.isinf(fitted.upper)).any():
        raise InputError(
            f"No interval covers the open target on {rows.where(open_ended)}. Close it with --min and --max."
        )
    outputs = model.outputs(rows)
    calibration = Calibration.learn(
        rows, scores(fitted, outputs[0], model.floored(outputs), model.target), coverage
    )
    width = replace(model, calibration=calibration).band(rows, outputs, Notes()).mean_width(rows.weights)
    calibration = replace(calibration, mean_width=width, exact=calibration.exact and exchangeable)
    if calibration.too_few_groups:
        notes.add(calibration.guarantee)
    model = replace(model, calibration=calibration)
    return _with_confidence(model, "calibration", fitted, outputs)


def _with_confidence(model: Model, source: Source, rows: Dataset, outputs: Array) -> Model:
    half, calibration = model.floored(outputs), model.calibration
    usual = (
        1.0
        if calibration is None
        else float(np.median([*calibration.factors.values()] or [calibration.factor]))
    )
    needed = scores(rows, outputs[0], half, model.target)
    return replace(model, confidence=Confidence.learn(source, outputs[0], half, needed, rows.weights, usual))
