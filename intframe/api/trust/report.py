"""One page on how far some intervals can be trusted, for a reader who does not run the commands."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from intframe.api import plots, recalibration
from intframe.api.drawing import Drawing
from intframe.api.evaluation import Evaluation
from intframe.api.page import Block, Page, Spell
from intframe.api.tables import Record, TextTable, cell
from intframe.api.trust import explanation, findings
from intframe.contract import Dataset, InputError, sample, weighted_quantile
from intframe.contract.errors import issuing_warnings, noted, quietly, with_keywords
from intframe.fit.model import Model, Query
from intframe.tasks.intervals.predictor import BandPredictor

_OTHER_LEVELS = (0.5, 0.8, 0.9, 0.95)
_EXPLAINED_ROWS, _SHOWN_COLUMNS = 200, 12
_EVEN, _NO_DRIFT = "No kind of row stands out.", "No column differs clearly from the training rows."
_SEARCH = "Single columns and pairs were searched, allowing for chance. A small kind of row may go unseen."
_UNCALIBRATED = "These intervals were not calibrated by intframe, so it guarantees nothing about them."
_SCOPE = "The figures on this page hold for rows like these, if none of them was used to fit or to calibrate."


@issuing_warnings()
def report(estimator: Any, X: Any, y: Any, *, by: Any = None, bins: int | None = None, **others: Any) -> Page:
    """Make a page on a model's coverage, weak slices, widths, drift and guarantee, with a verdict.

    Parameters
    ----------
    estimator : IntervalPredictor
    X, y, by, bins
        As for `evaluate`. Give rows that the model was not fitted to.
    **others
        ``sample_weight``, ``groups`` and ``counts``, as for ``fit``.

    Returns
    -------
    Page
        A notebook shows it in place, and ``save(path)`` writes it as one HTML file.

    Examples
    --------
    >>> from intframe import IntervalPredictor
    >>> X, noise = np.random.default_rng(0).standard_normal((2, 2000, 1))
    >>> y = (X + noise).ravel()
    >>> model = IntervalPredictor("linreg", l2=0).fit(X[:1500], y[:1500])
    >>> "The intervals keep their promise" in report(model, X[1500:], y[1500:]).html()
    True
    """
    parts = findings.evaluations_of(estimator, X, y, **others)
    if len(parts) > 1:
        raise InputError("A report is on one target. Give one of the models in estimators_, or use evaluate.")
    return report_page(parts[0], findings.full_report(parts, by, bins), with_keywords)


def report_page(evaluation: Evaluation, document: Record, spell: Spell) -> Page:
    """The page for an evaluation and its report. `spell` names the settings as flags or as keywords."""
    model, level = evaluation.model, evaluation.predicted.coverage
    predictor = recalibration.band_predictor(model, "reported on") if model else None
    title = "Prediction intervals for " + " to ".join(evaluation.roles.ends[: 2 if model else 1])
    calibration = predictor and predictor.calibration
    slices = [each | {"value": each["description"]} for each in document["weak_slices"]]
    drawn = _drawing({"by": "kind of row", "groups": slices}, level) if slices else _EVEN
    sections: dict[str, Any] = {
        "Coverage": _coverage(evaluation, document, predictor),
        "Where coverage fails": [*findings.slice_lines(document), drawn, _SEARCH],
        "Widths": _widths(evaluation) if model or evaluation.predicted.side == "both" else (),
        "What makes an interval wide": _causes(model, evaluation.rows) if model else (),
        "Changes since training": [*findings.drift_lines(document, _SHOWN_COLUMNS)] or [model and _NO_DRIFT],
        "What is guaranteed": [calibration.guarantee if calibration else _UNCALIBRATED, _SCOPE],
        "Warnings": noted(),
    }
    return Page(title, document["verdict"], sections, spell)


def _coverage(evaluation: Evaluation, document: Record, predictor: BandPredictor | None) -> Iterator[Block]:
    """At the model's own levels and, where its calibration gives them, at the usual ones."""
    own = evaluation.predicted.coverage
    measured = {own or 0: document}
    if predictor and predictor.calibration:
        intervals = predictor.intervals(evaluation.rows)
        plain = replace(evaluation, levels={})
        for level in {*predictor.levels, *(() if predictor.follows_drift else _OTHER_LEVELS)}:
            with suppress(InputError):  # The calibration rows may be too few for it.
                measured[level] = replace(plain, predicted=quietly(intervals.at_level, level)).grouped()
    names = ("coverage", "coverage_low", "coverage_high", "missed_below", "missed_above")
    shown = {level: [f"{each[name]:.1%}" for name in names] for level, each in sorted(measured.items())}
    rows = [[f"{100 * level:g}%" if level else None, *cells] for level, cells in shown.items()]
    caption = "An outcome is covered if it lies inside its interval. The limits have 95% confidence."
    yield TextTable(["level", "covered", "lower limit", "upper limit", "below", "above"], rows, 1, caption)
    if document.get("by", "width") != "width":
        yield _drawing(document, own)


def _drawing(groups: Record, level: float | None) -> Drawing:
    caption = f"Coverage by {groups['by']}." + " The dashed line is the promised level." * bool(level)
    return Drawing(plots.draw_groups, (groups, level), caption)


def _widths(evaluation: Evaluation) -> Iterator[Block]:
    own, weights = explanation.widths(evaluation.predicted), evaluation.rows.weights
    low, middle, high = (cell(weighted_quantile(own, weights, share)) for share in (0.05, 0.5, 0.95))
    if evaluation.predicted.side != "both":
        yield "There is one bound, so a width here is its distance from the prediction."
    yield f"The median width is {middle}, in the outcome's units. Nine in ten lie between {low} and {high}."
    if len((by_width := evaluation.groups("width", None, own=True))["groups"]) > 1:
        yield _drawing(by_width, evaluation.predicted.coverage)


def _causes(model: Model, rows: Dataset) -> Iterator[Block]:
    rows = rows.take(sample(len(rows), _EXPLAINED_ROWS))
    try:
        effects, typical = explanation.explain(model, rows, Query())
    except InputError as error:
        yield error.message
        return
    cells, width = typical["typical_row"], typical["typical_width"]
    sizes = {name: rows.mean(np.abs(own)) for name, own in effects.items()}
    names = sorted((name for name in sizes if sizes[name] > 1e-9 * width), key=lambda name: -sizes[name])
    lines = [[name, cells.get(name), sizes[name], effects[name].min(), effects[name].max()] for name in names]
    yield f"A typical row has a width of {cell(width)}." + " No column changes it." * (not lines)
    if lines:
        header = ["column", "typical value", "mean size of effect", "least effect", "greatest effect"]
        caption = f"What the columns add to that width, by the model, in {len(rows):,} rows (Shapley values)."
        yield TextTable(header, lines[:_SHOWN_COLUMNS], 2, caption)
