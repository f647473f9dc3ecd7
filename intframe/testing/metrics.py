"""The conformance check of a metric."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from intframe.contract import Dataset, Metric, Predictions, Task
from intframe.registry import checked
from intframe.testing.outcomes import Check, attempt, expect, require, sample_rows

Case = tuple[Dataset, Predictions]

_NO_VALUE = "it has no value on these predictions"


def check_metric(metric: Metric | type[Metric]) -> None:
    """Assert that a metric conforms, on seeded rows and predictions of its task.

    Parameters
    ----------
    metric : Metric or its class

    Raises
    ------
    AssertionError
        With every failure.

    Examples
    --------
    >>> from intframe.registry import Registry
    >>> check_metric(Registry.installed().metrics["coverage"])
    """
    checks = metric_checks(metric)
    require(f"metric {metric.name}", checks)


def metric_checks(metric: Metric | type[Metric]) -> list[Check]:
    """How a metric fares in each respect."""
    chosen = checked("metrics", metric)
    checks = {"gives a number": _gives_a_number, "respects weights": _respects_weights}
    return [
        attempt(name, partial(check, chosen), lambda: _CASES[chosen.task]()) for name, check in checks.items()
    ]


def _numbers() -> tuple[Dataset, Predictions]:
    rng = np.random.default_rng(0)
    rows = sample_rows(30, rng)
    return rows, Predictions(rows.lower + rng.standard_normal(len(rows)))


def _intervals() -> list[Case]:
    rows, points = _numbers()
    both = replace(points, lower=points.prediction - 1, upper=points.prediction + 1, coverage=0.8)
    return [(rows, both), (rows, replace(both, lower=np.full(len(rows), -np.inf), side="upper"))]


def _interval_targets() -> list[Case]:
    rows, points = _numbers()
    return [(replace(rows, lower=rows.lower - 0.5, upper=rows.upper + 0.5), points)]


def _classes() -> list[Case]:
    (rows, points), none = _numbers(), np.empty(0)
    labels, guesses = ((values > 51).astype(np.intp) for values in (rows.lower, points.prediction))
    boxes = replace(rows, lower=none, upper=none, labels=labels, classes=("a", "b"), radii=rows.features / 9)
    return [(boxes, Predictions(guesses, certain=np.abs(points.prediction - 51) > 1))]


_CASES = {
    Task.PREDICTION_INTERVALS: _intervals,
    Task.INTERVAL_TARGETS: _interval_targets,
    Task.INTERVAL_FEATURES: _classes,
}


def _gives_a_number(metric: Metric, case: Case) -> str | None:
    with np.errstate(invalid="ignore"):
        value = metric.value(*case)
    if value is None:
        return _NO_VALUE
    if np.ndim(value) or (case[1].side == "both" and not math.isfinite(value)):
        raise AssertionError(f"its value is {value!r}, not one finite number")
    if metric.share and not np.isin(np.asarray(metric.per_row(*case)), (0, 1)).all():
        raise AssertionError("it sets share, and per_row is not true or false")
    return None


def _respects_weights(metric: Metric, case: Case) -> str | None:
    rows, predicted = case
    counts = 1 + 2 * (np.arange(len(rows)) % 3 == 0)
    repeats = np.repeat(np.arange(len(rows)), counts)
    with np.errstate(invalid="ignore"):
        weighted = metric.value(replace(rows, weights=counts.astype(float)), predicted)
        repeated = metric.value(rows.take(repeats), predicted.take(repeats))
    if weighted is None or repeated is None or not math.isfinite(repeated):
        return _NO_VALUE
    expect(weighted, repeated, "a weight of 3 differs from a row three times")
    return None
