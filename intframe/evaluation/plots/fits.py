"""A model's predictions against the rows."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from intframe.contract import Task
from intframe.contract.dataset import Dataset
from intframe.contract.sampling import sample
from intframe.evaluation.plots.canvas import BLUE, GREY, MOST_POINTS, ORANGE, label, legend, picture
from intframe.fitting.metrics import row_metrics
from intframe.fitting.model import Model, Predictions


def plot_fit(model: Model, rows: Dataset, predicted: Predictions, path: Path) -> None:
    """Draw a sample of the rows with their predictions."""
    name, right = next(iter(row_metrics(model, rows, predicted).items()))
    title = (
        f"{model.request.method}: {name} {np.average(right, weights=rows.weights):.1%} on {len(rows):,} rows"
    )
    boxes = model.task is Task.INTERVAL_FEATURES
    chosen = sample(len(rows), MOST_POINTS // 5 if boxes else MOST_POINTS)
    with picture(path) as (axes,):
        draw = _boxes if boxes else _targets
        legend(
            axes,
            draw(axes, model, model.target.closed(rows).take(chosen), predicted.take(chosen), right[chosen]),
        )
        axes.set_title(title)


def _targets(axes: Any, model: Model, rows: Dataset, predicted: Predictions, right: Any) -> dict[str, Any]:
    single = len(rows.names) == 1
    across = rows.features[:, 0] if single else predicted.prediction
    order, entries = np.argsort(across), {}
    if len(predicted.lower) and single:
        edges = predicted.lower[order], predicted.upper[order]
        entries["interval"] = axes.fill_between(across[order], *edges, color=BLUE, alpha=0.18, linewidth=0)
    elif len(predicted.lower):
        entries["interval"] = axes.vlines(across, predicted.lower, predicted.upper, color=BLUE, alpha=0.18)
    (entries["prediction"],) = axes.plot(across[order], predicted.prediction[order], color=BLUE, zorder=4)

    finite = np.concatenate([rows.lower, rows.upper, predicted.prediction])
    least, greatest = (extreme(finite[np.isfinite(finite)]) for extreme in (np.min, np.max))
    margin = 0.05 * (greatest - least)
    lower, upper = (np.clip(end, least - margin, greatest + margin) for end in (rows.lower, rows.upper))
    words = ("covered", "missed") if len(predicted.lower) else ("holds the prediction", "does not")
    for word, members, colour in zip(words, (right, ~right), (GREY, ORANGE), strict=True):
        exact, ranged = members & (lower == upper), members & (lower < upper)
        lines = axes.vlines(
            across[ranged], lower[ranged], upper[ranged], color=colour, alpha=0.5, linewidth=0.7
        )
        points = axes.scatter(across[exact], lower[exact], s=8, color=colour, linewidths=0, zorder=3)
        entries[word] = lines if ranged.sum() > exact.sum() else points
    axes.set_xlabel(label(rows.names[0]) if single else "prediction")
    axes.set_ylabel(label(" to ".join(model.schema.roles.ends)))
    return entries


def _boxes(axes: Any, model: Model, rows: Dataset, predicted: Predictions, right: Any) -> dict[str, Any]:
    """The boxes on the two features that move the scores most."""
    influence = np.abs(model.result.coefficients[:, 1:]).sum(axis=0) * rows.features.std(axis=0)
    shown = np.sort(np.argsort(-influence, kind="stable")[:2])
    centres, radii = np.zeros((2, len(rows), 2))
    centres[:, 1] = rows.labels
    centres[:, : len(shown)], radii[:, : len(shown)] = rows.features[:, shown], rows.radii[:, shown]
    for centre, radius, code in zip(centres, radii, rows.labels, strict=True):
        axes.add_patch(Rectangle(centre - radius, *2 * radius, fill=False, color=f"C{code % 10}", alpha=0.3))
    entries = {
        label(name): axes.scatter(*centres[rows.labels == code].T, s=14, color=f"C{code % 10}", zorder=3)
        for code, name in enumerate(model.schema.classes)
    }
    entries["misclassified"] = axes.scatter(
        *centres[~right].T, s=30, marker="x", color="black", linewidths=0.7, zorder=4
    )
    names = [label(rows.names[column]) for column in shown] + ["class", "class"]
    axes.set(xlabel=names[0], ylabel=names[1])
    return entries
