"""Pictures of predictions beside their targets: after a fit, an evaluation or a backtest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np

from intframe.api.evaluation import Evaluation
from intframe.api.page import Drawing
from intframe.api.plots import BLUE, GREY, MOST_POINTS, ORANGE, label, legend, picture
from intframe.api.plots.residuals import plot_class_pboxes, plot_residuals
from intframe.contract import Array, Dataset, InputError, Mask, Predictions, TracePoint, sample, setting
from intframe.contract.notes import quietly
from intframe.fit.model import Model
from intframe.tasks.boxes import ClassPredictor
from intframe.tasks.targets.predictor import PointPredictor

_MOST_GROUPS, _LAST_ROWS = 60, 200


def plot_fit(model: Model, rows: Dataset, path: Path) -> None:
    """Draw a sample of the rows with their predictions, beside the progress of any search."""
    predictor = model.predictor
    predicted = quietly(predictor.predict, rows)
    rows, trace = predictor.measured(rows), model.result.trace
    if isinstance(predictor, ClassPredictor):
        metric, right = "accuracy", predicted.prediction == rows.labels
    elif isinstance(predictor, PointPredictor):
        metric, right = "inside", (rows.lower <= predicted.prediction) & (predicted.prediction <= rows.upper)
        predicted, trace = Predictions(predicted.prediction), []
    else:
        metric, right = "coverage", predicted.covers(rows)

    with picture(path, 2 if trace else 1) as (axes, *beside):
        if isinstance(predictor, ClassPredictor):
            chosen = sample(len(rows), MOST_POINTS // 5)
            slopes = model.result.coefficients[:, 1 : 1 + len(rows.names)]
            entries = _boxes(axes, rows.take(chosen), slopes, right[chosen])
        else:
            chosen = sample(len(rows), MOST_POINTS)
            entries = _targets(axes, rows.take(chosen), predicted.take(chosen), right[chosen])
            axes.set_ylabel(label(" to ".join(model.schema.roles.ends)))
        legend(axes, entries | (_trace(beside[0], trace) if trace else {}))
        share = np.average(right, weights=rows.weights)
        axes.set_title(f"{model.settings.method}: {metric} {share:.1%} on {len(rows):,} rows")


def plot_evaluation(evaluation: Evaluation, report: dict[str, Any], path: Path) -> None:
    """Draw the report's groups if it has any, and otherwise what suits the model."""
    model = evaluation.model
    if "groups" in report and len(evaluation.rows.entries):
        raise InputError(f"Under delayed entry no share can be drawn by group. Leave out {setting('by')}.")
    if model is None or "groups" in report:
        groups_drawing(report, evaluation.predicted.coverage).save(path)
    elif isinstance(model.predictor, ClassPredictor):
        plot_class_pboxes(model.predictor, evaluation.rows, model.settings.method, path)
    elif isinstance(model.predictor, PointPredictor):
        plot_residuals(model.predictor, evaluation.rows, path)
    else:
        plot_fit(model, evaluation.rows, path)


def plot_backtest(later: Evaluation, target: str, path: Path) -> None:
    """Draw the rolling coverage, beside the last rows with their intervals."""
    rows, predicted = later.as_measured, later.predicted
    inside, window = predicted.covers(rows), min(max(len(rows) // 20, 50), len(rows))
    running = np.r_[0, np.cumsum(inside)]
    ends = np.unique(np.linspace(window, len(rows), MOST_POINTS).astype(int))
    with picture(path, 2) as (rolling, recent):
        rolling.plot(ends, (running[ends] - running[ends - window]) / window, color=BLUE)
        if predicted.coverage:
            rolling.axhline(predicted.coverage, color=GREY, linestyle="--")
        rolling.set(xlabel="predicted row", ylabel=f"coverage of the last {window:,} rows", ylim=(None, 1.01))
        rolling.set_title(f"Coverage {inside.mean():.1%} on {len(rows):,} rows")
        last = np.arange(len(rows))[-_LAST_ROWS:]
        in_order = replace(rows.take(last), features=last[:, None].astype(float), names=("predicted row",))
        legend(recent, _targets(recent, in_order, predicted.take(last), inside[last]))
        recent.set(ylabel=label(target), title="The last rows")


def groups_drawing(report: Mapping[str, Any], aim: float | None) -> Drawing:
    """Each group's share with its confidence limits. Of too many groups, the worst are drawn."""
    groups, column = report["groups"], report["by"]
    name = next(key for key in groups[0] if f"{key}_low" in groups[0])
    if len(groups) > _MOST_GROUPS:
        groups = sorted(groups, key=lambda group: group[f"{name}_high"])[:_MOST_GROUPS]
    share, low, high = (np.array([group[name + end] for group in groups]) for end in ("", "_low", "_high"))
    labels = [fill(f"{label(group['value'], 72)} ({group['rows']:,})", 30) for group in groups]
    lines = 1 + max(each.count("\n") for each in labels)

    def draw(figure: Any) -> None:
        axes, positions, short = figure.subplots(), np.arange(len(groups)), high < (aim or 0)
        axes.hlines(positions, low, high, color=np.where(short, ORANGE, BLUE))
        axes.scatter(share, positions, color=np.where(short, ORANGE, BLUE), zorder=3)
        if aim is not None:
            axes.axvline(aim, color=GREY, linestyle="--")
        axes.set_yticks(positions, labels)
        axes.set_xlabel(f"{name}, with 95% limits")
        figure.suptitle(f"{name.capitalize()} by {label(column)} (rows)")
        axes.set_ylim(len(groups) - 0.5, -0.5)

    caption = f"{name.capitalize()} by {column}." + " The dashed line is the promised level." * bool(aim)
    return Drawing(draw, caption, (6, 1.3 + (0.12 + 0.18 * lines) * len(groups)))


def _targets(axes: Any, rows: Dataset, predicted: Predictions, right: Mask) -> dict[str, Any]:
    single = len(rows.names) == 1
    if single:
        across, name = rows.features[:, 0], label(rows.names[0])
    elif np.ptp(predicted.prediction):
        across, name = predicted.prediction, "prediction"
    else:  # one sample, whose rows would all hide behind one another
        across, name = np.lexsort((rows.upper, rows.lower)).argsort().astype(float) + 1, "rank of the target"
    order, entries = np.argsort(across), {}
    ends = rows.lower, rows.upper, predicted.lower, predicted.upper
    # An infinite end is drawn just beyond all the finite ones.
    finite = np.ma.masked_invalid(np.concatenate([*ends, predicted.prediction])).compressed()
    limits = finite.min() - 0.05 * np.ptp(finite), finite.max() + 0.05 * np.ptp(finite)
    lower, upper, low_edge, high_edge = (np.clip(end, *limits) for end in ends)
    if len(predicted.lower) and single:
        edges = low_edge[order], high_edge[order]
        entries["interval"] = axes.fill_between(across[order], *edges, color=BLUE, alpha=0.18, linewidth=0)
    elif len(predicted.lower):
        entries["interval"] = axes.vlines(across, low_edge, high_edge, color=BLUE, alpha=0.18)
    (entries["prediction"],) = axes.plot(across[order], predicted.prediction[order], color=BLUE, zorder=4)

    words = ("covered", "missed") if len(predicted.lower) else ("holds the prediction", "does not")
    for word, members, colour in zip(words, (right, ~right), (GREY, ORANGE), strict=True):
        exact, ranged = members & (lower == upper), members & (lower < upper)
        lines = axes.vlines(across[ranged], lower[ranged], upper[ranged], color=colour, alpha=0.5, lw=0.7)
        points = axes.scatter(across[exact], lower[exact], s=8, color=colour, linewidths=0, zorder=3)
        entries[word] = lines if ranged.sum() > exact.sum() else points
    axes.set_xlabel(name)
    return entries


def _boxes(axes: Any, rows: Dataset, slopes: Array, right: Mask) -> dict[str, Any]:
    """The boxes on the two features that move the scores most."""
    from matplotlib.patches import Rectangle

    influence = np.abs(slopes).sum(axis=0) * rows.features.std(axis=0)
    shown = np.sort(np.argsort(-influence, kind="stable")[:2])
    centres, radii = np.zeros((2, len(rows), 2))
    centres[:, 1] = rows.labels
    centres[:, : len(shown)], radii[:, : len(shown)] = rows.features[:, shown], rows.radii[:, shown]
    for centre, radius, code in zip(centres, radii, rows.labels, strict=True):
        axes.add_patch(Rectangle(centre - radius, *2 * radius, fill=False, color=f"C{code % 10}", alpha=0.3))
    entries = {
        label(name): axes.scatter(*centres[rows.labels == code].T, s=14, color=f"C{code % 10}", zorder=3)
        for code, name in enumerate(rows.classes)
    }
    entries["misclassified"] = axes.scatter(*centres[~right].T, s=30, marker="x", c="black", lw=0.7, zorder=4)
    names = [label(rows.names[column]) for column in shown] + ["class", "class"]
    axes.set(xlabel=names[0], ylabel=names[1])
    return entries


def _trace(axes: Any, trace: Sequence[TracePoint]) -> dict[str, Any]:
    """Draw the best objective and the proved bound as a search went on, and return the legend's entries."""
    points = [(point["seconds"], point["objective"], point["bound"]) for point in trace]
    seconds, objectives, bounds = np.array(points, float).T
    axes.fill_between(seconds, bounds, objectives, step="post", color="#eeeeee")
    axes.set(xlabel="seconds", ylabel="objective", title="The search")
    return {
        "best objective": axes.step(seconds, objectives, where="post", marker=".", color="black")[0],
        "proved bound": axes.step(seconds, bounds, where="post", marker=".", color="#009e73")[0],
    }
