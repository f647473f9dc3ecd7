"""A model's predictions against the rows, beside the progress of its search if it had one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from intframe.api.plots.canvas import BLUE, GREY, MOST_POINTS, ORANGE, label, legend, picture
from intframe.api.plots.progress import draw_trace
from intframe.contract import Array, Dataset, Mask, Predictions, TracePoint, sample


def plot_targets(
    rows: Dataset,
    predicted: Predictions,
    right: Mask,
    title: str,
    target: str,
    path: Path,
    trace: Sequence[TracePoint] = (),
) -> None:
    """Draw a sample of the targets with their predictions. `title` names the share that is `right`."""
    chosen = sample(len(rows), MOST_POINTS)
    with picture(path, 2 if trace else 1) as (axes, *beside):
        entries = _targets(axes, rows.take(chosen), predicted.take(chosen), right[chosen])
        legend(axes, entries | (draw_trace(beside[0], trace) if trace else {}))
        axes.set(title=_with_share(title, rows, right), ylabel=label(target))


def plot_boxes(
    rows: Dataset, slopes: Array, right: Mask, title: str, path: Path, trace: Sequence[TracePoint] = ()
) -> None:
    """Draw a sample of the boxes by class. `title` names the share that is `right`."""
    chosen = sample(len(rows), MOST_POINTS // 5)
    with picture(path, 2 if trace else 1) as (axes, *beside):
        entries = _boxes(axes, rows.take(chosen), slopes, right[chosen])
        legend(axes, entries | (draw_trace(beside[0], trace) if trace else {}))
        axes.set_title(_with_share(title, rows, right))


def _with_share(title: str, rows: Dataset, right: Mask) -> str:
    return f"{title} {np.average(right, weights=rows.weights):.1%} on {len(rows):,} rows"


def _targets(axes: Any, rows: Dataset, predicted: Predictions, right: Mask) -> dict[str, Any]:
    single = len(rows.names) == 1
    if single:
        across, name = rows.features[:, 0], label(rows.names[0])
    elif np.ptp(predicted.prediction):
        across, name = predicted.prediction, "prediction"
    else:  # one sample, whose rows would all hide behind one another
        across, name = np.lexsort((rows.upper, rows.lower)).argsort().astype(float) + 1, "rank of the target"
    order, entries = np.argsort(across), {}
    # An open end is drawn to just beyond everything else.
    ends = np.concatenate([rows.lower, rows.upper, predicted.prediction, predicted.lower, predicted.upper])
    least, greatest = (extreme(ends[np.isfinite(ends)]) for extreme in (np.min, np.max))
    margin = 0.05 * (greatest - least)
    lower, upper, low_edge, high_edge = (
        np.clip(end, least - margin, greatest + margin)
        for end in (rows.lower, rows.upper, predicted.lower, predicted.upper)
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
