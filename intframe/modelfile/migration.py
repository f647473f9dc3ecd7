"""From each released format to the next, as plain data. A migrated model predicts exactly what it did."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from intframe.contract import Array, Bands, Calibrator, InputError, Side, rows_to_calibrate
from intframe.settings import DEFAULT_CALIBRATION

Content = dict[str, Any]

_MARGIN_LOSSES = ("hinge", "squared-hinge", "logistic", "indicator")


@dataclass(frozen=True, eq=False)
class OneLevel(Calibrator):
    """All that format 1 kept of a calibration: each stratum's factor at one level, and the largest."""

    name = "one level"
    successor = DEFAULT_CALIBRATION

    coverage: float
    factor: float
    factors: dict[str, float]

    def quantile(self, bands: Bands, level: float, side: Side) -> Array:
        if (level, side) != (self.coverage, "both"):
            raise InputError(
                f"This model was saved in format 1, which keeps only its coverage of {self.coverage}. "
                "Calibrate it again on labelled rows, and it can give any level."
            )
        return bands.for_each_stratum(lambda value, _: self.factors.get(value, self.factor))

    def strata(self) -> Collection[str]:
        return self.factors.keys()


def from_format_1(old: Content) -> Content:
    """The same model in format 2. It has no calibrator, since format 1 kept only one level's factors."""
    settings, state, schema, target = dict(old["request"]), dict(old["basis"]), old["schema"], old["target"]
    method = {
        "name": settings.pop("method"),
        "distribution": old["distribution"],
        "options": settings.pop("options"),
    }
    settings |= {"min": target["min"], "max": target["max"], "log_target": target["log"]}
    settings |= {name: schema["roles"][name] for name in ("calibrate_by", "missing")}

    for dates in _dates(schema):
        dates["sliding_century"] = True

    loss, calibration = method["options"].get("loss"), old["calibration"]
    of_the_task = {
        "prediction-intervals": {
            "coverage": (calibration or settings)["coverage"],
            "calibration": calibration and {**calibration, "guarantee": _guarantee(calibration)},
            **{name: old[name] for name in ("floor", "confidence", "sample")},
        },
        "interval-targets": {"loss": old["loss"], **_likelihood(old)},
        "interval-features": {
            "classes": schema["classes"],
            "loss": loss if loss in _MARGIN_LOSSES else "hinge",
        },
    }
    return {
        "method": method,
        "settings": settings,
        "basis": {"name": state.pop("name", None), "distribution": "intframe", "state": state},
        "calibrator": None,
        "predictor": {name: old[name] for name in ("task", "terms", "result", "target", "unit")}
        | of_the_task[old["task"]],
        "choices": {},
        **{name: old[name] for name in ("schema", "tuned", "rows", "train", "warnings")},
    }


def from_format_2(old: Content) -> Content:
    """The same model in format 3, which has no place for the hashes of training rows."""
    predictor = {name: value for name, value in old["predictor"].items() if name != "fingerprints"}
    if old["basis"]["name"] == "pairwise":  # Its table held centred products under the names of plain ones.
        predictor.pop("estimates", None)
    for dates in _dates(old["schema"]):
        if dates.pop("sliding_century", False):  # It put 13-Feb-70 within 50 years of today.
            dates["first_year"] = time.localtime().tm_year - 50
    if curves := predictor.get("confidence"):
        predictor["confidence"] = {**curves, "usual": 3} if curves.get("bends") else _unbent(curves)
    # A stratum in single precision was stored with all its digits, and must still be spelled so.
    strata = list((predictor.get("calibration") or {}).get("factors", ()))
    if predictor.get("calibration") and old["calibrator"] is None:
        state = {name: predictor["calibration"][name] for name in ("coverage", "factor", "factors")}
        old = {**old, "calibrator": {"name": OneLevel.name, "distribution": "intframe", "state": state}}
    return {**old, "predictor": predictor, "schema": {**old["schema"], "literal_strata": strata}}


MIGRATIONS = (from_format_1, from_format_2)
"""The one at position k takes format k + 1."""


def _dates(schema: Content) -> list[Content]:
    """The features, and the ends of boxes, that are dates."""
    parts = [(one["lower"], one["upper"]) if one["kind"] == "box" else (one,) for one in schema["features"]]
    return [end for ends in parts for end in ends if end["kind"] == "date"]


def _unbent(curves: Content) -> Content:
    """The first curves of confidence had no second regression, and were about the uncalibrated widths."""
    source = "training" if curves["source"] == "training" else "cross-validation"
    return {**curves, "source": source, "bends": [[0.0] * 4] * len(curves["stretches"]), "usual": 0}


def _likelihood(old: Content) -> Content:
    """Among the built-in methods, a sigma meant normal errors."""
    sigma = old["result"]["details"].get("sigma", 0.0) if old["distribution"] == "intframe" else 0.0
    normal = {"name": "normal", "df": 4.0}
    errors = {"distribution": normal, "log_scale": [math.log(sigma)]} if sigma > 0 else None
    penalties = [name for name in ("l1", "l2") if old["tuned"].get(name, old["request"][name])]
    return {"penalties": penalties, "error_model": errors}


def _guarantee(calibration: Content) -> str:
    """The sentence that release 0.1.0 made of these numbers."""
    coverage, needed = calibration["coverage"], rows_to_calibrate(calibration["coverage"])
    if calibration["groups"] < needed:
        return (
            f"A coverage of {coverage:g} on new groups is not guaranteed: that takes {needed} groups to "
            f"calibrate on, and there were {calibration['groups']}."
        )
    within = ", within each value of the column that it was calibrated by" if calibration["factors"] else ""
    chance = "at least" if calibration["exact"] else "about"
    caveat = "" if calibration["exact"] else " With weights or groups the guarantee is approximate."
    return (
        f"A new row from the same source is covered with probability {chance} {coverage:g}{within}, "
        f"on average over the {calibration['rows']} calibration rows.{caveat}"
    )
