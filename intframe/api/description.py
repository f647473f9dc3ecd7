"""A fitted model as the plain records that `fit` and `show` print."""

from dataclasses import asdict
from typing import Any

import numpy as np

from intframe.data.features import singles
from intframe.fit.linear import finite
from intframe.fit.model import Model


def summary(model: Model) -> dict[str, Any]:
    """How the fit went."""
    result = model.result
    return {
        "method": model.settings.method,
        "task": str(model.task.kind),
        "solver": result.solver,
        "status": str(result.status),
        "objective": finite(result.objective),
        "bound": finite(result.bound),
        "gap": finite(result.gap),
        "rows": model.rows,
        "predicts": list(model.schema.roles.ends),
        "columns": list(dict.fromkeys(each.column for each in singles(model.schema.features))),
        "seconds": result.seconds,
        "interrupted": result.interrupted,
        "budget": model.settings.budget,
        "coverage": None,
        "basis": model.basis.name,
        "stacked": model.basis.cross_fitted,
        "tuned": model.tuned,
        "choices": model.choices,
        "train": model.train,
        "calibration": None,
        **model.predictor.summary(),
        "trace": [
            {**point, "objective": finite(point["objective"]), "bound": finite(point["bound"])}
            for point in result.trace
        ],
    }


def description(model: Model, epsilon: float, delta: float) -> dict[str, Any]:
    """The `summary` without its timings, with what the model is and what it guarantees."""
    predictor = model.predictor
    functions = predictor.functions()
    named = model.basis.as_named(np.array(list(functions.values())))
    timeless = {name: value for name, value in summary(model).items() if name not in ("seconds", "trace")}
    return timeless | {
        "distribution": model.providers[f"method {model.settings.method}"],
        "options": model.settings.options,
        "details": dict(model.result.details),
        "target": {"columns": list(model.schema.roles.ends), **asdict(predictor.target)},
        "classes": list(model.schema.classes),
        "coefficients": {
            name: {
                "intercept": float(row[0]),
                "slopes": dict(zip(predictor.terms, row[1:].tolist(), strict=True)),
            }
            for name, row in zip(functions, named, strict=True)
        },
        "constraints": [
            {"constraint": each.text, "slack": each.slack, "dual": each.dual}
            for each in predictor.constraints
        ],
        "remarks": [*filter(None, [model.basis.remark]), *predictor.remarks()],
        "least_width": 0.0,
        "guarantees": None,
        **predictor.description(epsilon, delta),
    }
