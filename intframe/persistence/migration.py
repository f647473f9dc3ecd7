"""From format 1 to format 2. A migrated model predicts exactly what it did."""

import math
from typing import Any

import msgspec

from intframe.contract import as_fraction
from intframe.persistence import format_1, format_2

_MARGIN_LOSSES = ("hinge", "squared-hinge", "logistic", "indicator")


def from_format_1(old: format_1.Model) -> format_2.Model:
    """The same model in format 2. It has no calibrator, since format 1 kept only one level's factors."""
    same: dict[str, Any] = msgspec.to_builtins(old)
    settings, state, roles = same["request"], same["basis"], old.schema.roles
    method = {
        "name": settings.pop("method"),
        "distribution": old.distribution,
        "options": settings.pop("options"),
    }
    settings |= {"min": old.target.min, "max": old.target.max, "log_target": old.target.log}
    settings |= {"calibrate_by": roles.calibrate_by, "missing": roles.missing}

    for feature in same["schema"]["features"]:
        for end in (feature["lower"], feature["upper"]) if feature["kind"] == "box" else (feature,):
            if end["kind"] == "date":
                end["sliding_century"] = True

    loss = old.request.options.get("loss")
    of_the_task: dict[str, Any] = {
        "prediction-intervals": {
            "coverage": old.calibration.coverage if old.calibration else old.request.coverage,
            "calibration": old.calibration
            and {**same["calibration"], "guarantee": _guarantee(old.calibration)},
            **{name: same[name] for name in ("floor", "confidence", "sample")},
        },
        "interval-targets": {"loss": same["loss"], **_likelihood(old)},
        "interval-features": {
            "classes": old.schema.classes,
            "loss": loss if loss in _MARGIN_LOSSES else "hinge",
        },
    }
    new = {
        "method": method,
        "settings": settings,
        "basis": {"name": state.pop("name", None), "distribution": "intframe", "state": state},
        "calibrator": None,
        "predictor": {name: same[name] for name in ("task", "terms", "result", "target", "unit")}
        | of_the_task[old.task],
        "choices": {},
        **{name: same[name] for name in ("schema", "tuned", "rows", "train", "warnings")},
    }
    return msgspec.convert(new, format_2.Model)


def _likelihood(old: format_1.Model) -> dict[str, Any]:
    """Among the built-in methods, a sigma meant normal errors."""
    sigma = old.result.details.get("sigma", 0.0) if old.distribution == "intframe" else 0.0
    errors = (
        {"distribution": {"name": "normal", "df": 4.0}, "log_scale": [math.log(sigma)]} if sigma > 0 else None
    )
    penalties = [name for name in ("l1", "l2") if old.tuned.get(name, getattr(old.request, name))]
    return {"penalties": penalties, "error_model": errors}


def _guarantee(calibration: format_1.Calibration) -> str:
    """The sentence that release 0.1.0 made of these numbers."""
    coverage, level = calibration.coverage, as_fraction(calibration.coverage)
    needed = math.ceil(level / (1 - level))
    if calibration.groups < needed:
        return (
            f"A coverage of {coverage:g} on new groups is not guaranteed: that takes {needed} groups to "
            f"calibrate on, and there were {calibration.groups}."
        )
    within = ", within each value of the column that it was calibrated by" if calibration.factors else ""
    chance = "at least" if calibration.exact else "about"
    caveat = "" if calibration.exact else " With weights or groups the guarantee is approximate."
    return (
        f"A new row from the same source is covered with probability {chance} {coverage:g}{within}, "
        f"on average over the {calibration.rows} calibration rows.{caveat}"
    )
