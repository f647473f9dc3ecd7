"""A fitted model on labelled rows, as a whole and group by group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Task
from intframe.contract.dataset import Dataset
from intframe.contract.limits import check_categories
from intframe.contract.sampling import independent_rows
from intframe.fitting.metrics import finite, metrics, residual_pbox, row_metrics
from intframe.fitting.model import Model, Predictions

LEVEL = 0.95
"""The confidence of the limits on a share."""


def report(model: Model, rows: Dataset, predicted: Predictions) -> dict[str, Any]:
    """`rows` and the metrics, with confidence limits on the first, which is a share."""
    found: dict[str, Any] = metrics(model, rows, predicted)
    name, right = next(iter(row_metrics(model, rows, predicted).items()))
    found[f"{name}_low"], found[f"{name}_high"] = share_limits(
        found[name], independent_rows(right.astype(bool), rows.weights, rows.groups)
    )
    if model.task is Task.INTERVAL_TARGETS:
        box = residual_pbox(model, rows, predicted)
        found["pbox_lower_risk"] = finite(box.lower_risk(model.loss))
        found["pbox_upper_risk"] = finite(box.upper_risk(model.loss))
    return {"rows": len(rows), **found}


def report_by(
    model: Model, rows: Dataset, predicted: Predictions, values: NDArray[Any]
) -> list[dict[str, Any]]:
    """A `report` for each `value` among the (m,) `values`, numbers in their order and text in its own."""
    distinct, codes = np.unique(values.astype(str), return_inverse=True)
    check_categories("--by", len(distinct), "Give a column with fewer.")
    reports = [
        {"value": str(value), **report(model, rows.take(codes == code), predicted.take(codes == code))}
        for code, value in enumerate(distinct)
    ]
    try:
        return sorted(reports, key=lambda entry: float(entry["value"]))
    except ValueError:
        return reports


def share_limits(share: float, rows: float) -> tuple[float, float]:
    """Clopper and Pearson's limits for a share of independent rows."""
    from scipy.special import betaincinv

    hits, tail = share * rows, (1 - LEVEL) / 2
    low = betaincinv(hits, rows - hits + 1, tail) if share > 1e-12 else 0
    high = betaincinv(hits + 1, rows - hits, 1 - tail) if share < 1 - 1e-12 else 1
    return float(low), float(high)
