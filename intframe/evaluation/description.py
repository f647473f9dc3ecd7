"""A fitted model as the plain records that `fit` and `show` print."""

from dataclasses import asdict
from typing import Any

import numpy as np

from intframe.contract import Array, Task
from intframe.evaluation.guarantees import error_bound, sample_size, vc_dimension, width_bound
from intframe.fitting.metrics import finite
from intframe.fitting.model import Model

_CALIBRATION_KEYS = ("coverage", "rows", "mean_width", "factors", "guarantee")


def summary(model: Model) -> dict[str, Any]:
    """How the fit went."""
    result, calibration = model.result, model.calibration
    return {
        "method": model.request.method,
        "task": str(model.task),
        "solver": result.solver,
        "status": str(result.status),
        "objective": finite(result.objective),
        "bound": finite(result.bound),
        "gap": finite(result.gap),
        "rows": model.rows,
        "seconds": result.seconds,
        "interrupted": result.interrupted,
        "budget": model.request.budget,
        "coverage": model.coverage,
        "basis": model.basis.name,
        "tuned": model.tuned,
        "train": model.train,
        "calibration": calibration and {name: getattr(calibration, name) for name in _CALIBRATION_KEYS},
    }


def description(model: Model, epsilon: float, delta: float) -> dict[str, Any]:
    """The `summary`, with what the model is and what it guarantees."""
    timeless = {name: value for name, value in summary(model).items() if name != "seconds"}
    return timeless | {
        "distribution": model.distribution,
        "options": model.request.options,
        "details": dict(model.result.details),
        "target": {"columns": list(model.schema.roles.ends), **asdict(model.target)},
        "classes": list(model.schema.classes),
        "coefficients": {
            name: {
                "intercept": float(row[0]),
                "slopes": dict(zip(model.terms, row[1:].tolist(), strict=True)),
            }
            for name, row in _linear_functions(model).items()
        },
        "least_width": 2 * model.floor * _stretch(model) if model.calibration else 0.0,
        "guarantees": _guarantees(model, epsilon, delta),
    }


def _stretch(model: Model) -> float:
    """The factor that is part of the shown widths. One that differs between rows is listed apart."""
    return model.calibration.factor if model.calibration and not model.calibration.factors else 1.0


def _linear_functions(model: Model) -> dict[str, Array]:
    coefficients = model.result.coefficients
    if model.task is Task.PREDICTION_INTERVALS:
        centre, width = coefficients[0], coefficients[1] * _stretch(model)
        return {"lower": centre - width / 2, "upper": centre + width / 2, "centre": centre, "width": width}
    classes = model.schema.classes
    names = (classes[1:] if len(classes) == 2 else classes) or ("prediction",)
    return dict(zip(names, np.asarray(coefficients), strict=True))


def _guarantees(model: Model, epsilon: float, delta: float) -> dict[str, Any] | None:
    if (sample := model.sample) is None:
        return None
    terms = len(model.terms)
    error = error_bound(min(sample.error, 1), sample.rows, terms, delta)
    width = width_bound(sample.mean_width, sample.largest_width, sample.rows, terms, delta)
    return {
        "epsilon": epsilon,
        "delta": delta,
        "vc_dimension": vc_dimension(terms),
        "error_bound": error,
        "error_bound_vacuous": error >= 1,
        "sample_size": sample_size(terms, epsilon, delta),
        "width_bound": width,
        "width_bound_vacuous": width >= sample.largest_width,
        "largest_width": sample.largest_width,
    }
