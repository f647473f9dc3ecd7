"""Calibrating a fitted model again, on new labelled rows."""

from dataclasses import replace

from intframe.blame import blaming
from intframe.contract import Dataset, InputError
from intframe.contract.notes import Notes
from intframe.model import Model
from intframe.registry import Registry
from intframe.settings import DEFAULT_COVERAGE, DEFAULTS
from intframe.tasks.prediction_intervals.finishing import recalibrated
from intframe.tasks.prediction_intervals.predictor import BandPredictor


def recalibrate(model: Model, rows: Dataset, coverage: object, registry: Registry, notes: Notes) -> Model:
    """The model calibrated on these rows. `coverage` defaults to its own, or for a budget, to 0.9."""
    predictor = band_predictor(model, "calibrated")
    # These rows are held out already, so what was cross calibration becomes the usual one.
    own, usual = predictor.calibrator, registry.find("calibrators", DEFAULTS["calibration"])
    kind = usual if own is None or own.holds_out == "folds" else type(own)
    providers = {f"calibrator {kind.name}": registry.distribution(kind), **model.providers}
    level = (predictor.coverage or DEFAULT_COVERAGE) if coverage is None else coverage
    with blaming(providers):
        done = recalibrated(predictor, rows, level, kind, notes)
    # A warning about the last calibration is not one about this.
    stale = predictor.calibration and predictor.calibration.guarantee
    warnings = tuple(text for text in model.warnings if text != stale)
    return replace(model, predictor=done, providers=providers, warnings=warnings)


def band_predictor(model: Model, verb: str) -> BandPredictor:
    """The model's predictor, if it makes prediction intervals."""
    if not isinstance(model.predictor, BandPredictor):
        raise InputError(f"Only prediction intervals can be {verb}, and this model is for {model.task.kind}.")
    return model.predictor
