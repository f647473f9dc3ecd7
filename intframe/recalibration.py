"""New labelled rows for a fitted model: calibrating it again, or updating an online one."""

from dataclasses import replace

import numpy as np

from intframe.blame import blaming
from intframe.contract import Dataset, InputError, by_stratum, setting
from intframe.contract.notes import Notes
from intframe.model import Model
from intframe.registry import Registry
from intframe.settings import DEFAULT_CALIBRATION, DEFAULT_COVERAGE
from intframe.tasks.base import Unseen
from intframe.tasks.prediction_intervals.finishing import held_out, recalibrated
from intframe.tasks.prediction_intervals.predictor import BandPredictor


def recalibrate(model: Model, rows: Dataset, coverage: object, registry: Registry, notes: Notes) -> Model:
    """The model calibrated on these rows. `coverage` defaults to its own, or for a budget, to 0.9."""
    predictor = band_predictor(model, "calibrated")
    model.schema.require(rows, "weight", "group")
    # These rows are held out already, so what was cross calibration becomes the usual one.
    own, usual = predictor.calibrator, registry.find("calibrators", DEFAULT_CALIBRATION)
    kind = usual if own is None or own.holds_out == "folds" else type(own)
    providers = {f"calibrator {kind.name}": registry.distribution(kind), **model.providers}
    level = (predictor.coverage or DEFAULT_COVERAGE) if coverage is None else coverage
    with blaming(providers):
        done = recalibrated(predictor, rows, level, kind, notes)
    # A warning about the last calibration is not one about this.
    stale = predictor.calibration and predictor.calibration.guarantee
    warnings = tuple(text for text in model.warnings if text != stale)
    settings = model.settings
    if settings.coverage is not None:  # A fit for a budget takes no coverage, and stays described as it was.
        settings = replace(settings, coverage=done.coverage, calibrate=True)
    return replace(model, settings=settings, predictor=done, providers=providers, warnings=warnings)


def update(model: Model, rows: Dataset) -> Model:
    """The model after these outcomes, which are taken in the order given."""
    predictor = band_predictor(model, "updated").admitting(rows)
    if not predictor.follows_drift:
        raise InputError(
            f"This model does not learn from further outcomes. Fit it with "
            f"{setting('calibration', 'online')}, or use calibrate to calibrate it afresh on these rows."
        )
    latest = dict(predictor.latest)
    for value, own in by_stratum(rows.strata) if len(rows.times) else ():
        times = rows.times[own]
        early = times < np.maximum.accumulate(np.r_[latest.get(value, -np.inf), times[:-1]])
        if early.any():
            series = f" of {value!r}" if value else ""
            raise InputError(
                f"The time goes backwards on {rows.take(own).where(early)}: the model has seen a later "
                f"outcome{series}. Give each outcome once, in the order of {model.schema.roles.time!r}."
            )
        latest[value] = float(times[-1])
    with blaming(model.providers):
        calibrator = predictor.plugin().update(held_out(predictor, Unseen(rows, predictor.outputs(rows))))
    return replace(model, predictor=replace(predictor, calibrator=calibrator, latest=latest))


def band_predictor(model: Model, verb: str) -> BandPredictor:
    """The model's predictor, if it makes prediction intervals."""
    if not isinstance(model.predictor, BandPredictor):
        raise InputError(f"Only prediction intervals can be {verb}, and this model is for {model.task.kind}.")
    return model.predictor
