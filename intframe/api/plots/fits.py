"""Pictures of a model on labelled rows: its predictions, and the p-boxes of its residuals or scores."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from intframe.api.plots import BLUE, GREY, MOST_POINTS, ORANGE, close_ends, label, legend, picture
from intframe.api.plots.turnbull import turnbull
from intframe.contract import Array, Dataset, Distribution, Loss, Mask, PBox, Predictions, TracePoint, sample
from intframe.contract.notes import quietly
from intframe.contract.pbox import CdfBounds, ClassPBox
from intframe.fit.model import Model
from intframe.tasks.boxes import ClassPredictor
from intframe.tasks.targets.conditional import censored_at_limits
from intframe.tasks.targets.predictor import PointPredictor

_MOST_CLASSES, _MOST_RESIDUALS = 10, 20_000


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


def plot_evaluation(model: Model, rows: Dataset, path: Path) -> None:
    """Draw what `evaluate` shows of labelled rows."""
    predictor = model.predictor
    if isinstance(predictor, ClassPredictor):
        two, soft = len(predictor.classes) == 2, predictor.loss == "logistic"
        quantity = "score" if two else "log-odds of the class" if soft else "margin over the best other class"
        boxes = {predictor.classes[own]: box for own, box in predictor.class_pboxes(rows).items()}
        title = f"{model.settings.method}: risk over each p-box ({predictor.loss} loss)"
        _plot_class_pboxes(boxes, quantity, title, path)
    elif not isinstance(predictor, PointPredictor):
        plot_fit(model, rows, path)
    elif predictor.error_model is None:
        _plot_pbox(predictor.residual_pbox(rows), predictor.loss, path)
    else:
        predictor.target.check(rows)
        own, rows = predictor.conditional(predictor.outputs(rows)), censored_at_limits(rows, predictor.target)
        box = PBox(own.standardised(rows.lower), own.standardised(rows.upper), rows.weights)
        _plot_residuals(box, own.distribution, path)


def _targets(axes: Any, rows: Dataset, predicted: Predictions, right: Mask) -> dict[str, Any]:
    single = len(rows.names) == 1
    if single:
        across, name = rows.features[:, 0], label(rows.names[0])
    elif np.ptp(predicted.prediction):
        across, name = predicted.prediction, "prediction"
    else:  # one sample, whose rows would all hide behind one another
        across, name = np.lexsort((rows.upper, rows.lower)).argsort().astype(float) + 1, "rank of the target"
    order, entries = np.argsort(across), {}
    lower, upper, low_edge, high_edge, _ = close_ends(
        rows.lower, rows.upper, predicted.lower, predicted.upper, predicted.prediction
    )
    if len(predicted.lower) and single:
        edges = low_edge[order], high_edge[order]
        entries["interval"] = axes.fill_between(across[order], *edges, color=BLUE, alpha=0.18, linewidth=0)
    elif len(predicted.lower):
        entries["interval"] = axes.vlines(across, low_edge, high_edge, color=BLUE, alpha=0.18)
    (entries["prediction"],) = axes.plot(across[order], predicted.prediction[order], color=BLUE, zorder=4)

    words = ("covered", "missed") if len(predicted.lower) else ("holds the prediction", "does not")
    for word, members, colour in zip(words, (right, ~right), (GREY, ORANGE), strict=True):
        exact, ranged = members & (lower == upper), members & (lower < upper)
        lines = axes.vlines(
            across[ranged], lower[ranged], upper[ranged], color=colour, alpha=0.5, linewidth=0.7
        )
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
    entries["misclassified"] = axes.scatter(
        *centres[~right].T, s=30, marker="x", color="black", linewidths=0.7, zorder=4
    )
    names = [label(rows.names[column]) for column in shown] + ["class", "class"]
    axes.set(xlabel=names[0], ylabel=names[1])
    return entries


def _trace(axes: Any, trace: Sequence[TracePoint]) -> dict[str, Any]:
    """Draw the best objective and the proved bound as a search went on, and return the legend's entries."""
    seconds, objectives, bounds = np.array(
        [[p["seconds"], p["objective"], p["bound"]] for p in trace], float
    ).T
    axes.fill_between(seconds, bounds, objectives, step="post", color="#eeeeee")
    axes.set(xlabel="seconds", ylabel="objective", title="The search")
    return {
        "best objective": axes.step(seconds, objectives, where="post", marker=".", color="black")[0],
        "proved bound": axes.step(seconds, bounds, where="post", marker=".", color="#009e73")[0],
    }


def _plot_residuals(box: PBox, distribution: Distribution, path: Path) -> None:
    """Draw the distribution of standardised residuals three ways, and a quantile plot for its tails."""
    chosen = sample(len(box.lower), _MOST_RESIDUALS)
    estimate = turnbull(box.lower[chosen], box.upper[chosen], box.weights[chosen])
    reached = np.cumsum(estimate.masses)
    low, high = distribution.quantile(np.array([0.002, 0.998]))
    z = np.linspace(max(1.2 * low, -12), min(1.2 * high, 12), 1200)
    # Within an interval that holds mass, the estimate is known only to lie between its values at the ends.
    least, most = (
        np.append(0, reached)[np.searchsorted(ends, z, "right")] for ends in (estimate.end, estimate.start)
    )
    name = f"t ({distribution.df:g} df)" if distribution.name == "t" else distribution.name

    with picture(path, panels=2) as (cdf, tails):
        entries = {
            "p-box": cdf.fill_between(z, box.belief(z), box.plausibility(z), step="post", color="#dddddd"),
            "Turnbull's estimate": cdf.fill_between(z, least, most, step="post", color=BLUE, linewidth=1.2),
            f"fitted {name}": cdf.plot(z, 1 - distribution.survival(z), color=ORANGE)[0],
        }
        legend(cdf, entries)
        cdf.set(
            xlabel="residual / sigma",
            ylabel="cumulative share",
            title=f"Residuals of {len(box.lower):,} rows",
        )

        middle, levels = estimate.start / 2 + estimate.end / 2, reached - estimate.masses / 2
        known = np.flatnonzero(np.isfinite(middle))
        known = known[np.unique(np.linspace(0, len(known) - 1, min(len(known), MOST_POINTS)).astype(int))]
        tails.scatter(distribution.quantile(levels[known]), middle[known], s=10, color=BLUE, linewidths=0)
        tails.axline((0, 0), slope=1, color=ORANGE)
        tails.set(
            xlabel=f"quantile of {name}",
            ylabel="Turnbull's quantile",
            title="Points near the line support the fit",
        )


def _plot_pbox(box: PBox, loss: Loss, path: Path) -> None:
    """Draw the residuals' p-box with the worst and the best CDF inside it."""
    z = _grid([box])
    with picture(path) as (axes,):
        between = axes.fill_between(z, box.belief(z), box.plausibility(z), step="post", color="#dddddd")
        (worst,) = axes.step(z, box.worst_cdf(z, loss), where="post", color=ORANGE, linewidth=2)
        (best,) = axes.step(z, box.best_cdf(z), where="post", color=BLUE, linestyle="--")
        legend(axes, {"p-box, from Bel to Pl": between, "worst CDF, F_U": worst, "best CDF, F_L": best})
        risks = f"from {box.lower_risk(loss):.3g} to {box.upper_risk(loss):.3g}"
        axes.set(
            xlabel="residual",
            ylabel="cumulative share",
            title=f"Risk over the p-box ({loss.name} loss): {risks}",
        )


def _plot_class_pboxes(boxes: Mapping[str, ClassPBox], quantity: str, title: str, path: Path) -> None:
    """Draw each class's p-box, with a line on its worst CDF. Of too many classes, the riskiest are drawn."""
    riskiest = sorted(boxes, key=lambda name: -boxes[name].upper_risk())[:_MOST_CLASSES]
    shown = {name: box for name, box in boxes.items() if name in riskiest}
    z, entries = _grid(shown.values()), {}
    with picture(path, height=4.2 + 0.2 * len(shown)) as (axes,):
        for position, (name, box) in enumerate(shown.items()):
            belief, plausibility, colour = box.belief(z), box.plausibility(z), f"C{position}"
            axes.fill_between(z, belief, plausibility, step="post", color=colour, alpha=0.15, linewidth=0)
            (worst,) = axes.step(z, plausibility if box.sign > 0 else belief, where="post", color=colour)
            entries[f"class {label(name)}: risk {box.lower_risk():.3g} to {box.upper_risk():.3g}"] = worst
        axes.axvline(0, color=GREY, linestyle="--")
        axes.figure.legend(entries.values(), entries, loc="outside lower center", ncols=2)
        axes.set(xlabel=f"{quantity}; each line is a worst CDF", ylabel="cumulative share", title=title)


def _grid(boxes: Iterable[CdfBounds]) -> Array:
    """Points from a little below to a little above 0 and all but the most extreme ends."""
    ends = np.concatenate([[0.0], *(np.r_[box.lower, box.upper] for box in boxes)])
    low, high = np.quantile(ends[np.isfinite(ends)], (0.002, 0.998))
    margin = 0.08 * (high - low) or 1
    return np.linspace(min(low, 0) - margin, max(high, 0) + margin, 1200)
