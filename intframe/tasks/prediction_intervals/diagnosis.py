"""Cheap checks of a plain fit: what a user should hear before shipping its intervals."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Dataset, Mask, Predictions, Problem, sample, setting, weighted_quantile
from intframe.contract.sampling import effective_rows
from intframe.tasks.base import Solution
from intframe.tasks.prediction_intervals.ridge import ridge

_SLICED_ROWS, _SLICED_FEATURES = 4_000, 30
_PROBED_ROWS, _PROBED_FEATURES, _PROJECTIONS = 1_000, 10, 30
_MUCH_NARROWER = 0.8


def diagnosis(solution: Solution, predicted: Predictions) -> str | None:
    """One line on what is wrong with the intervals of the training rows, and what would mend it."""
    rows, settings = solution.rows, solution.settings
    findings: list[str] = []
    remedies = []
    if solution.calibration is not None and solution.calibrator.holds_out != "latest":
        findings += filter(
            None, [_narrower(solution), _worst_slice(solution.linear.target.closed(rows), predicted)]
        )
    if findings and not solution.auto:
        remedies.append(setting("method", "auto"))
    negative = float(np.mean(np.isfinite(predicted.lower) & (predicted.lower < -1e-6 * solution.linear.unit)))
    if negative and settings.min is None and rows.lower.min() >= 0:
        findings.append(f"{max(negative, 0.001):.1%} of the lower bounds are negative, though no target is")
        remedies.append(setting("min", 0))
    if not findings:
        return None
    remedy = f" Try {' or '.join(remedies)}." if remedies else ""
    return f"On the training rows, {'; '.join(findings)}.{remedy}"


def _narrower(solution: Solution) -> str | None:
    """Whether a ridge regression on some hinges of the features leaves much smaller errors than a line."""
    problem, settings = solution.problem, solution.settings
    plain = solution.linear.basis.identity and settings.side == "both" and settings.constraints is None
    if not plain or solution.auto or len(problem) < 100 or not 0 < len(problem.names) <= 200:
        return None
    problem = problem.take(sample(len(problem), _PROBED_ROWS))
    middle = (problem.lower + problem.upper) / 2
    centre, width = problem.outputs(solution.result.coefficients)
    problem, level = replace(problem, lower=middle, upper=middle), max(settings.levels)
    curved = replace(problem, design=np.column_stack([problem.design, _hinges(problem, centre)]))
    needed = 2 * weighted_quantile(np.abs(ridge(curved)[1]), problem.weights, level)
    ratio = needed / max(problem.mean(np.maximum(width, 0)), 1e-6)
    if ratio > _MUCH_NARROWER or not problem.mean(np.abs(width)) > 1e-6:
        return None
    return f"a quick nonlinear fit gives intervals about {1 - ratio:.0%} narrower"


def _hinges(problem: Problem, centre: Array) -> Array:
    """Bends in the centre and in the features that matter most, alone and in random mixtures."""
    features = np.clip(problem.features, -4, 4)
    errors = problem.y - centre
    relevance = np.abs(problem.y @ features) + np.abs(errors @ np.abs(features))
    chosen = features[:, np.argsort(-relevance.round(6), kind="stable")[:_PROBED_FEATURES]]
    single = np.column_stack([chosen, centre / (centre.std() or 1)])
    mixed = chosen @ np.random.default_rng(0).standard_normal((chosen.shape[1], _PROJECTIONS))
    knots = np.quantile(single, (0.25, 0.5, 0.75), axis=0)
    return np.column_stack(
        [*(np.maximum(single - knot, 0) for knot in knots), np.abs(mixed) / chosen.shape[1] ** 0.5]
    )


def _worst_slice(rows: Dataset, predicted: Predictions) -> str | None:
    """The slice with the least coverage, if that is far below the level and no accident of sampling."""
    chosen = sample(len(rows), _SLICED_ROWS)
    rows, predicted, level = rows.take(chosen), predicted.take(chosen), predicted.coverage or 0.0
    inside = predicted.covers(rows)
    usual = min(level, float(np.average(inside, weights=rows.weights)))
    slices, found = list(_slices(rows, predicted)), []
    for name, members in slices:
        weights = rows.weights[members]
        share = float(weights @ inside[members] / weights.sum()) if len(weights) else 1.0
        if 1 - share > 2 * (1 - level) and share < usual < 1:
            # Chernoff's bound on so low a share by chance, held against all the slices together.
            divergence = (1 - share) * math.log((1 - share) / (1 - usual)) + share * math.log(
                max(share, 1e-9) / usual
            )
            if effective_rows(weights) * divergence > math.log(len(slices) / 0.05):
                found.append((share, name))
    return f"only {min(found)[0]:.0%} are covered where {min(found)[1]}" if found else None


def _slices(rows: Dataset, predicted: Predictions) -> Iterator[tuple[str, Mask]]:
    """The lowest and the highest tenth of the prediction and of each feature, or a category's rows."""
    features = (repr(name) for name in rows.names[:_SLICED_FEATURES])
    values = np.vstack([predicted.prediction, rows.features[:, :_SLICED_FEATURES].T])
    ordered, tenth = np.sort(values, axis=1), len(rows) // 10
    for name, own, ranked in zip(["the prediction", *features], values, ordered, strict=True):
        if ranked[0] == 0 and ranked[-1] == 1 and ranked[np.searchsorted(ranked, 0, "right")] == 1:
            yield f"{name} holds", own == 1
        else:
            yield f"{name} is at most {ranked[tenth]:.4g}", own <= ranked[tenth]
            yield f"{name} is at least {ranked[-1 - tenth]:.4g}", own >= ranked[-1 - tenth]
