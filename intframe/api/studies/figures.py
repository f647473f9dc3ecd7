"""Figures of a comparison, of a curve and of a study."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from intframe.api.drawing import BLUE, GREY, ORANGE, Drawing, label, legend
from intframe.api.studies.design import AT_EQUAL_WIDTH, CONSTANT
from intframe.api.studies.fits import Record
from intframe.api.studies.results import Findings
from intframe.api.studies.text import words
from intframe.contract import Array

_PANELS = (
    *("coverage", "mean_width", AT_EQUAL_WIDTH, "pinball_loss"),
    *("inside", "interval_mse", "log_likelihood", "concordance", "accuracy", "certified_accuracy"),
)
_COLOURS = ("#000000", ORANGE, BLUE, "#56b4e9", "#009e73", "#cc79a7", "#e69f00", "#882255", "#999933")
_MARKERS = "os^vDP<>"
_COLUMNS = 3


def comparison_figure(records: Sequence[Record]) -> Drawing:
    """Each method's main metrics, with one standard error either side."""
    names = [name for name in _PANELS if any(record["test"].get(name) is not None for record in records)]

    def draw(figure: Any) -> None:
        panels = figure.subplots(1, len(names), squeeze=False, sharey=True)[0]
        for axes, name in zip(panels, names, strict=True):
            entries = _dots(axes, records, name)
            axes.set_title(words(name))
        legend(axes, entries)

    return Drawing(draw, size=(min(3 + 4.2 * len(names), 12), 1.8 + 0.5 * len(records)))


def curve_figure(points: Sequence[Record]) -> Drawing:
    """Training and test error against the budget, with one standard error either side.

    Where the exact optimum is not proved, a hatched band reaches down to its bound.
    """
    styles = _styles([point["method"] for point in points])

    def draw(figure: Any) -> None:
        training, testing = figure.subplots(1, 2, sharey=True)
        entries = _lines(training, points, "train", "error", styles)
        _lines(testing, points, "test", AT_EQUAL_WIDTH, styles)
        for method, style in styles.items():
            own = [point for point in points if point["method"] == method]
            if any(point["bound"] is not None and point["status"] != "optimal" for point in own):
                # The band closes on the curve at the proved points, where the bound is the error.
                budgets, bounds = np.array([[point["budget"], point["bound"]] for point in own], float).T
                hatching = {"facecolor": "none", "edgecolor": style["color"], "hatch": "////"}
                band = training.fill_between(budgets, bounds, _series(own, "train", "error")[0], **hatching)
                entries[f"{label(method)}: down to its bound"] = band
                training.plot(budgets, bounds, "_", color=style["color"])
        training.set(title="Training rows", ylabel="share of rows missed", ylim=(0, None))
        testing.set(title="Test rows, at equal width")
        legend(training, entries)

    return Drawing(draw, size=(11.4, 4.4))


def study_figures(findings: Findings) -> dict[str, Drawing | None]:
    """By name, each figure that a study can have; None for those that do not apply to this one."""
    tables, tests = findings.tables, findings.tests
    figures: dict[str, Drawing | None] = dict.fromkeys(("budgets", "tables", "ranks"))
    height = max(2.4, 1 + 0.22 * len(findings.labels)) * math.ceil(len(tables) / _COLUMNS) + 0.6
    caption = "Each table's metric, with one standard error over the splits either side."
    figures["tables"] = Drawing(partial(_draw_tables, findings), caption, (10, height))
    if not tests["friedman"]:
        return figures
    ranks, critical = tests["friedman"]["mean_ranks"], tests["critical_difference"]
    caption = "Mean ranks, of which 1 is the best. A bar joins methods that Nemenyi's test cannot tell apart."
    figures["ranks"] = Drawing(partial(_draw_ranks, ranks, critical), caption, (8, 1.4 + 0.25 * len(ranks)))
    (sizes, metric), *others = {(c.experiment.reference and c.experiment.sizes, c.metric) for c, *_ in tables}
    if not others and len(sizes or ()) > 1 and metric == AT_EQUAL_WIDTH:
        caption = "Test error at equal width: on each table, by budget, and relative to the first method."
        figures["budgets"] = Drawing(partial(_draw_budgets, findings), caption, (10, 7))
    return figures


def _draw_tables(findings: Findings, figure: Any) -> None:
    """A panel for each table: lines over its budgets, or else dots. The constant is left out."""
    count, styles, entries = len(findings.tables), _styles(findings.labels), dict[str, Any]()
    for place, own in enumerate(findings.tables, 1):
        axes = figure.add_subplot(math.ceil(count / _COLUMNS), min(count, _COLUMNS), place)
        records, metric = [record for each in own for record in each.summary()[:-1]], own[0].metric
        entries |= _lines(axes, records, "test", metric, styles) if own[1:] else _dots(axes, records, metric)
        axes.set(title=label(own[0].experiment.name), **{"ylabel" if own[1:] else "xlabel": words(metric)})
    legend(axes, entries)


def _draw_budgets(findings: Findings, figure: Any) -> None:
    """The three panels of the first paper's Figure 1, for the methods that have a result on every table."""
    labels, tables = list(findings.tests["friedman"]["mean_ranks"]), findings.tables
    errors = np.array([[[each.scores()[k].mean() for each in own] for own in tables] for k in labels])
    sizes, styles = np.array([each.size for each in tables[0]]), _styles(findings.labels)
    focal, means, first = np.abs(sizes - 1).argmin(), errors.mean(axis=1), label(labels[0])
    ratios = np.divide(means, means[0], out=np.full_like(means, np.nan), where=means[0] > 0)
    bars, by_budget, relative = figure.subplot_mosaic("AA;BC").values()
    entries, step = {}, 0.8 / len(labels)
    for place, method in enumerate(labels):
        across = np.arange(len(tables)) - 0.4 + (place + 0.5) * step
        bars.bar(across, errors[place, :, focal], step, color=styles[method]["color"])
        (entries[label(method)],) = by_budget.plot(sizes, means[place], markersize=4, **styles[method])
        relative.plot(means[0], ratios[place], markersize=4, **styles[method])
    bars.set_xticks(
        range(len(tables)), [label(c.experiment.name) for c, *_ in tables], rotation=20, ha="right"
    )
    bars.set(title=f"A. Each table, at the relative budget {sizes[focal]:g}", ylabel="test error")
    by_budget.set(title="B. Mean over the tables", xlabel="relative budget", ylabel="test error")
    relative.set(title=f"C. Relative to {first}", xlabel=f"test error of {first}", ylabel="ratio of errors")
    legend(bars, entries)


def _draw_ranks(ranks: Mapping[str, float], critical: float, figure: Any) -> None:
    """A critical-difference diagram, as in Demšar (2006)."""
    axes, count = figure.subplots(), len(ranks)
    methods, values = sorted(ranks, key=ranks.__getitem__), np.sort(list(ranks.values()))
    # A bar runs from a method to the last within the critical difference, unless an earlier bar ends there.
    lasts, firsts = np.unique(np.searchsorted(values, values + critical, "right") - 1, return_index=True)
    bars = [(first, last) for first, last in zip(firsts, lasts, strict=True) if first < last]
    for row, (first, last) in enumerate(bars, 1):
        axes.plot(values[[first, last]], [row / 2] * 2, color=BLUE, linewidth=4, solid_capstyle="round")
    for place, method in enumerate(methods):
        left = place < count / 2
        depth, end = len(bars) / 2 + 1 + min(place, count - 1 - place), 1 if left else count
        axes.plot([values[place], values[place], end], [0, depth, depth], color="black", linewidth=0.8)
        text = f" {label(method)} ({values[place]:.2f}) "
        axes.text(end, depth, text, ha="right" if left else "left", va="center")
    axes.set(xlim=(0.98, count + 0.02), xticks=range(1, count + 1))
    axes.set(ylim=((len(bars) + count) / 2 + 1, 0), yticks=[])
    axes.set_title(f"Mean rank (critical difference {critical:.2f})", loc="center")
    axes.xaxis.tick_top()
    axes.spines[:].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.grid(False)


def _styles(methods: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each method, so that they can be told apart in grey too."""
    looks = zip(dict.fromkeys(methods), cycle(_COLOURS), cycle(_MARKERS))
    return {k: {"color": GREY if k == CONSTANT else colour, "marker": marker} for k, colour, marker in looks}


def _dots(axes: Any, records: Sequence[Record], name: str) -> dict[str, Any]:
    """Draw a metric with a row for each method, and return the entries of the legend."""
    entries, positions = {}, np.arange(len(records))
    for side, word, shift, colour in ("train", "training", -0.12, GREY), ("test", "test", 0.12, BLUE):
        means, errors = _series(records, side, name)
        if np.isfinite(means).any():
            entries[word] = axes.errorbar(means, positions + shift, xerr=errors, fmt="o", color=colour)
    axes.set_yticks(positions, [label(r["method"]) + " (failed)" * bool(r["error"]) for r in records])
    axes.set_ylim(len(records) - 0.5, -0.5)
    return entries


def _lines(axes: Any, points: Sequence[Record], side: str, name: str, styles: Record) -> dict[str, Any]:
    """Draw a metric against the budget, and return the entries of the legend."""
    entries = {}
    for method, style in styles.items():
        own = [point for point in points if point["method"] == method]
        budgets, (means, errors) = [point["budget"] for point in own], _series(own, side, name)
        (entries[label(method)],) = axes.plot(budgets, means, markersize=4, **style)
        axes.fill_between(budgets, means - errors, means + errors, facecolor=style["color"], alpha=0.12)
    axes.set_xlabel("budget (mean width)")
    return entries


def _series(records: Sequence[Record], side: str, name: str) -> tuple[Array, Array]:
    means, errors = (np.array([r[side].get(key) for r in records], float) for key in (name, f"{name}_se"))
    return means, np.nan_to_num(errors)
