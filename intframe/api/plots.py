"""Pictures of one model: its predictions beside their targets, its coverage, and its residuals or scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from textwrap import fill
from typing import Any

import numpy as np

from intframe.api.drawing import BLUE, GREY, MOST_POINTS, ORANGE, label, legend, panels
from intframe.api.evaluation import Evaluation
from intframe.api.fitting import Source
from intframe.contract import Array, Dataset, InputError, Mask, PBox, Predictions, TracePoint, sample, setting
from intframe.contract.errors import quietly
from intframe.contract.loss import CdfBounds
from intframe.fit.model import Model
from intframe.registry import Registry
from intframe.tasks.boxes import ClassPredictor
from intframe.tasks.targets.conditional import censored_at_limits
from intframe.tasks.targets.predictor import PointPredictor
from intframe.tasks.targets.turnbull import turnbull

_MOST_GROUPS, _MOST_CLASSES, _MOST_RESIDUALS, _LAST_ROWS = 60, 10, 20_000, 200
_SHARE = "cumulative share"


def draw_fit(figure: Any, model: Model, source: Source, registry: Registry) -> None:
    """Draw the rows that a model was fitted to."""
    _draw_rows(figure, model, quietly(Evaluation.of_model, model, source, registry))


def draw_evaluation(figure: Any, evaluation: Evaluation, report: Mapping[str, Any]) -> None:
    """Draw the report's groups if it has any, and otherwise what suits the model."""
    model, predictor, rows = evaluation.model, evaluation.predictor, evaluation.rows
    if "groups" in report and len(rows.entries):
        raise InputError(f"Under delayed entry no share can be drawn by group. Leave out {setting('by')}.")
    if model is None or "groups" in report:
        draw_groups(figure, report, evaluation.predicted.coverage)
    elif isinstance(predictor, ClassPredictor):
        _draw_class_pboxes(figure, predictor, rows)
    elif isinstance(predictor, PointPredictor):
        (_draw_residuals if predictor.error_model else _draw_pbox)(figure, predictor, rows)
    else:
        _draw_rows(figure, model, evaluation)


def _draw_rows(figure: Any, model: Model, evaluation: Evaluation) -> None:
    """Draw a sample of the rows with their predictions, beside the progress of any search."""
    rows, predicted, trace = evaluation.as_measured, evaluation.predicted, model.result.trace
    if isinstance(model.predictor, PointPredictor):
        predicted, trace = Predictions(predicted.prediction), []
    right = np.asarray((metric := evaluation.metrics[0]).per_row(rows, predicted))
    axes, *beside = panels(figure, 2 if trace else 1)
    chosen = sample(len(rows), MOST_POINTS // 5 if rows.classes else MOST_POINTS)
    if rows.classes:
        entries = _boxes(axes, rows.take(chosen), model.result.coefficients, right[chosen])
    else:
        entries = _targets(axes, rows.take(chosen), predicted.take(chosen), right[chosen])
        axes.set_ylabel(label(" to ".join(model.schema.roles.ends)))
    legend(axes, entries | (_trace(beside[0], trace) if trace else {}))
    share = rows.mean(right)
    axes.set_title(f"{model.settings.method}: {metric.name} {share:.1%} on {len(rows):,} rows")


def draw_backtest(figure: Any, later: Evaluation, target: str) -> None:
    """Draw the rolling coverage, beside the last rows with their intervals."""
    rows, predicted, (rolling, recent) = later.as_measured, later.predicted, panels(figure, 2)
    inside, window = predicted.covers(rows), min(max(len(rows) // 20, 50), len(rows))
    running = np.r_[0, np.cumsum(inside)]
    ends = np.unique(np.linspace(window, len(rows), MOST_POINTS).astype(int))
    rolling.plot(ends, (running[ends] - running[ends - window]) / window, color=BLUE)
    if predicted.coverage:
        rolling.axhline(predicted.coverage, color=GREY, linestyle="--")
    rolling.set(xlabel="predicted row", ylabel=f"coverage of the last {window:,} rows", ylim=(None, 1.01))
    rolling.set_title(f"Coverage {inside.mean():.1%} on {len(rows):,} rows")
    last = np.arange(len(rows))[-_LAST_ROWS:]
    in_order = replace(rows.take(last), features=last[:, None].astype(float), names=("predicted row",))
    legend(recent, _targets(recent, in_order, predicted.take(last), inside[last]))
    recent.set(ylabel=label(target), title="The last rows")


def draw_groups(figure: Any, report: Mapping[str, Any], aim: float | None) -> None:
    """Each group's share with its confidence limits. Of too many groups, the worst are drawn."""
    groups = report["groups"]
    name = next(key for key in groups[0] if f"{key}_low" in groups[0])
    if len(groups) > _MOST_GROUPS:
        groups = sorted(groups, key=lambda group: group[f"{name}_high"])[:_MOST_GROUPS]
    share, low, high = (np.array([group[name + end] for group in groups]) for end in ("", "_low", "_high"))
    labels = [fill(f"{label(group['value'], 72)} ({group['rows']:,})", 30) for group in groups]
    lines = 1 + max(each.count("\n") for each in labels)
    figure.set_size_inches(6, 1.3 + (0.12 + 0.18 * lines) * len(groups))
    axes, positions, colours = figure.subplots(), range(len(low)), np.where(high < (aim or 0), ORANGE, BLUE)
    axes.hlines(positions, low, high, color=colours)
    axes.scatter(share, positions, color=colours, zorder=3)
    if aim is not None:
        axes.axvline(aim, color=GREY, linestyle="--")
    axes.set_yticks(positions, labels)
    axes.set(xlabel=f"{name}, with 95% limits", ylim=(len(groups) - 0.5, -0.5))
    figure.suptitle(f"{name.capitalize()} by {label(report['by'])} (rows)")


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


def _boxes(axes: Any, rows: Dataset, coefficients: Array, right: Mask) -> dict[str, Any]:
    """The boxes on the two features that move the scores most."""
    influence = np.abs(coefficients[:, 1 : 1 + len(rows.names)]).sum(axis=0) * rows.features.std(axis=0)
    shown, entries = np.sort(np.argsort(-influence, kind="stable")[:2]), {}
    centres, radii = np.zeros((2, len(rows), 2))
    centres[:, 1] = rows.labels
    centres[:, : len(shown)], radii[:, : len(shown)] = rows.features[:, shown], rows.radii[:, shown]
    for code, name in enumerate(rows.classes):
        (x, y), (across, up) = centres[rows.labels == code].T, radii[rows.labels == code].T
        axes.bar(x, 2 * up, 2 * across, y - up, fill=False, edgecolor=f"C{code}", alpha=0.3)
        entries[label(name)] = axes.scatter(x, y, s=14, color=f"C{code}", zorder=3)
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


def _draw_residuals(figure: Any, predictor: PointPredictor, rows: Dataset) -> None:
    """Draw the distribution of standardised residuals three ways, and a quantile plot for its tails."""
    predictor.target.check(rows)
    own, rows = predictor.conditional(predictor.outputs(rows)), censored_at_limits(rows, predictor.target)
    box = PBox(own.residuals(rows.lower, rows.entries), own.residuals(rows.upper, rows.entries), rows.weights)
    distribution, chosen = own.distribution, sample(len(rows), _MOST_RESIDUALS)
    start, end, masses = turnbull(box.lower[chosen], box.upper[chosen], box.weights[chosen])
    reached = np.cumsum(masses)
    low, high = np.clip(1.2 * distribution.quantile(np.array([0.002, 0.998])), -12, 12)
    z = np.linspace(low, high, 1200)
    # Within an interval that holds mass, the estimate is known only to lie between its values at the ends.
    least, most = (np.append(0, reached)[np.searchsorted(ends, z, "right")] for ends in (end, start))
    name = f"t ({distribution.df:g} df)" if distribution.name == "t" else distribution.name

    cdf, tails = panels(figure, 2)
    entries = {
        "p-box": cdf.fill_between(z, box.belief(z), box.plausibility(z), step="post", color="#dddddd"),
        "Turnbull's estimate": cdf.fill_between(z, least, most, step="post", color=BLUE, linewidth=1.2),
        f"fitted {name}": cdf.plot(z, 1 - distribution.survival(z), color=ORANGE)[0],
    }
    legend(cdf, entries)
    cdf.set(xlabel="residual / sigma", ylabel=_SHARE, title=f"Residuals of {len(rows):,} rows")

    middle, levels = start / 2 + end / 2, reached - masses / 2
    known = np.flatnonzero(np.isfinite(middle))
    known = known[np.unique(np.linspace(0, len(known) - 1, min(len(known), MOST_POINTS)).astype(int))]
    tails.scatter(distribution.quantile(levels[known]), middle[known], s=10, color=BLUE, linewidths=0)
    tails.axline((0, 0), slope=1, color=ORANGE)
    tails.set(xlabel=f"quantile of {name}", ylabel="Turnbull's quantile")
    tails.set_title("Points near the line support the fit")


def _draw_pbox(figure: Any, predictor: PointPredictor, rows: Dataset) -> None:
    """Draw the residuals' p-box with the worst and the best CDF inside it."""
    box, loss = predictor.residual_pbox(rows), predictor.loss
    z, (axes,) = _grid([box]), panels(figure)
    between = axes.fill_between(z, box.belief(z), box.plausibility(z), step="post", color="#dddddd")
    (worst,) = axes.step(z, box.worst_cdf(z, loss), where="post", color=ORANGE, linewidth=2)
    (best,) = axes.step(z, box.best_cdf(z), where="post", color=BLUE, linestyle="--")
    legend(axes, {"p-box, from Bel to Pl": between, "worst CDF, F_U": worst, "best CDF, F_L": best})
    risks = f"({loss.name} loss): from {box.lower_risk(loss):.3g} to {box.upper_risk(loss):.3g}"
    axes.set(xlabel="residual", ylabel=_SHARE, title=f"Risk over the p-box {risks}")


def _draw_class_pboxes(figure: Any, predictor: ClassPredictor, rows: Dataset) -> None:
    """Draw each class's p-box, with a line on its worst CDF. Of too many classes, the riskiest are drawn."""
    boxes = {predictor.classes[own]: box for own, box in predictor.class_pboxes(rows).items()}
    two, soft = len(predictor.classes) == 2, predictor.loss == "logistic"
    quantity = "score" if two else "log-odds of the class" if soft else "margin over the best other class"
    shown = dict(sorted(boxes.items(), key=lambda pair: -pair[1].upper_risk())[:_MOST_CLASSES])
    z, entries, (axes,) = _grid(shown.values()), {}, panels(figure, height=4.2 + 0.2 * len(shown))
    for position, (name, box) in enumerate(shown.items()):
        belief, plausibility, colour = box.belief(z), box.plausibility(z), f"C{position}"
        axes.fill_between(z, belief, plausibility, step="post", color=colour, alpha=0.15, linewidth=0)
        (worst,) = axes.step(z, plausibility if box.sign > 0 else belief, where="post", color=colour)
        entries[f"class {label(name)}: risk {box.lower_risk():.3g} to {box.upper_risk():.3g}"] = worst
    axes.axvline(0, color=GREY, linestyle="--")
    legend(axes, entries, most=2)
    title = f"Risk over each p-box ({predictor.loss} loss)"
    axes.set(xlabel=f"{quantity}; each line is a worst CDF", ylabel=_SHARE, title=title)


def _grid(boxes: Iterable[CdfBounds]) -> Array:
    """Points from a little below to a little above 0 and all but the most extreme ends."""
    ends = np.concatenate([[0.0], *(np.r_[box.lower, box.upper] for box in boxes)])
    low, high = np.quantile(ends[np.isfinite(ends)], (0.002, 0.998))
    margin = 0.08 * (high - low) or 1
    return np.linspace(min(low, 0) - margin, max(high, 0) + margin, 1200)
