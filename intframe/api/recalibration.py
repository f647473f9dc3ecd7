"""New labelled rows for a fitted model: calibrating it again, or updating an online one."""

import hashlib
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from intframe.api.fitting import Source
from intframe.contract import Dataset, InputError, by_stratum, setting
from intframe.contract.errors import note
from intframe.fit.calibration import CalibrationPlan, check_assurance, checked_coverage
from intframe.fit.model import HeldOutPredictions, Model
from intframe.registry import Registry, blaming
from intframe.settings import DEFAULT_CALIBRATION, DEFAULT_COVERAGE, Settings
from intframe.tasks.intervals.finishing import calibrated, held_out
from intframe.tasks.intervals.predictor import BandPredictor
from intframe.tasks.recipes import validated

_REMEMBERED_BATCHES = 100
_MIN_BATCH_BYTES = 24
"""A batch that compresses to less could recur by chance, and could be guessed from its digest."""


def recalibrate(
    model: Model, source: Source, registry: Registry, coverage: Any, assurance: Any
) -> tuple[Model, int]:
    """The model calibrated on these rows, and their count. None keeps the model's own goal."""
    predictor, rows = band_predictor(model, "calibrated"), source.rows_for(model)
    model.schema.require(rows, "weight", "group")
    if predictor.joint:
        raise InputError("This model was calibrated together with those of other targets. Fit them again.")
    _check_unseen(rows, predictor)
    own = predictor.calibrator
    successor = DEFAULT_CALIBRATION if own is None else own.successor
    kind = registry.find("calibrators", successor or type(own))
    level = checked_coverage((predictor.coverage or DEFAULT_COVERAGE) if coverage is None else coverage)
    assurance = validated(Settings(assurance=assurance)).assurance or model.settings.assurance
    settings = replace(model.settings, coverage=level, calibrate=True, assurance=assurance)
    check_assurance(settings, kind)
    if assurance and settings.calibration:  # A refit could not keep the assurance by the former calibration.
        settings = replace(settings, calibration=kind.name)

    if predictor.clock is not None and not len(rows.groups):
        rows = replace(rows, times=rows.features[:, predictor.clock])
    rows = rows.in_time_order()
    exchangeable = rows.exchangeable and not len(rows.times)
    plan = CalibrationPlan(kind, settings.options or {}, settings, exchangeable, given=True)
    providers = {f"calibrator {kind.name}": registry.distribution(kind), **model.providers}
    with blaming(providers):
        unseen = HeldOutPredictions(rows, predictor.outputs(rows))
        done = calibrated(replace(predictor, coverage=level, batches=()), unseen, plan)
    # A warning about the last calibration is not one about this.
    stale = predictor.calibration.guarantee if predictor.calibration else ""
    warnings = tuple(text for text in model.warnings if text not in stale)
    # A fit for a budget takes no coverage, and stays described as it was.
    settings = settings if model.settings.coverage else model.settings
    choices = model.choices and model.choices | {"calibration": kind.name}
    model = replace(model, settings=settings, providers=providers, warnings=warnings, choices=choices)
    return replace(model, predictor=done), len(rows)


def update(model: Model, source: Source, batch_id: object, version: str | None = None) -> tuple[Model, int]:
    """The model after these outcomes, which are taken in the order given, and how many it has learned from.

    A batch is recognised by its `batch_id`, or else by its values. If those are too few to tell a retry from
    a coincidence, it is recognised by the `version` of its file.
    """
    predictor, rows = band_predictor(model, "updated"), source.rows_for(model)
    if not predictor.follows_drift:
        raise InputError(
            f"This model does not learn from further outcomes. Fit it with "
            f"{setting('calibration', 'online')}, or use calibrate to calibrate it afresh on these rows."
        )
    _check_unseen(rows, predictor)
    identity = (_values(rows) or version) if batch_id is None else f"id {batch_id}"
    digests = () if identity is None else (hashlib.sha256(identity.encode()).hexdigest()[:16],)
    if set(digests) & set(predictor.batches):
        note(
            "The model has already learned from this batch, so nothing changed. If these are new outcomes, "
            f"name them with a new {setting('batch_id')}."
        )
        return model, 0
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
    predictor = predictor.allowing_for(rows)
    with blaming(model.providers):
        outcomes = replace(held_out(predictor.intervals(rows)), delay=model.settings.delay)
        calibrator = predictor.plugin().update(outcomes)
    batches = (*predictor.batches, *digests)[-_REMEMBERED_BATCHES:]
    predictor = replace(predictor, calibrator=calibrator, latest=latest, batches=batches)
    return replace(model, predictor=predictor), len(rows)


def _check_unseen(rows: Dataset, predictor: BandPredictor) -> None:
    if rows.digest() == predictor.digest:
        raise InputError(
            "These are the rows that the model was fitted to, and it errs less on them than on new ones. "
            "Give it rows that it has not seen."
        )


def _values(rows: Dataset) -> str | None:
    """A digest of all the rows in order. None for one row, however often it is repeated, or a few digits."""
    columns = (rows.features, rows.lower, rows.upper, rows.times, rows.around)
    numbers = np.column_stack([column for column in columns if len(column)]).astype(float, order="C")
    varying = numbers[:, (numbers != numbers[:1]).any(axis=0)]
    text = ",".join(f"{number:.15g}" for number in varying.flat[:10_000])
    if len(zlib.compress(text.encode(), wbits=-15)) < _MIN_BATCH_BYTES:
        return None
    return hashlib.sha256(numbers.tobytes() + repr(rows.strata.tolist()).encode()).hexdigest()


def band_predictor(model: Model, verb: str) -> BandPredictor:
    """The model's predictor, if it makes prediction intervals."""
    if not isinstance(model.predictor, BandPredictor):
        raise InputError(f"Only prediction intervals can be {verb}, and this model is for {model.task}.")
    return model.predictor
