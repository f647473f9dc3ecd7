"""Pictures of an evaluation: p-boxes, or a share for each group."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from intframe.api.plots.canvas import BLUE, GREY, ORANGE, label, legend, picture
from intframe.contract import Array, Loss, PBox
from intframe.contract.pbox import CdfBounds, ClassPBox

_MOST_GROUPS, _MOST_CLASSES = 60, 10


def plot_pbox(box: PBox, loss: Loss, path: Path) -> None:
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


def plot_class_pboxes(boxes: Mapping[str, ClassPBox], quantity: str, title: str, path: Path) -> None:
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


def plot_groups(groups: Sequence[dict[str, Any]], column: str, aim: float | None, path: Path) -> None:
    """Draw each group's share with its confidence limits. Of too many groups, the worst are drawn."""
    name = next(key for key in groups[0] if f"{key}_low" in groups[0])
    if len(groups) > _MOST_GROUPS:
        groups = sorted(groups, key=lambda group: group[f"{name}_high"])[:_MOST_GROUPS]
    share, low, high = (np.array([group[name + end] for group in groups]) for end in ("", "_low", "_high"))
    with picture(path, height=1.8 + 0.3 * len(groups)) as (axes,):
        places = np.arange(len(groups))
        short = high < (aim or 0)
        axes.hlines(places, low, high, color=np.where(short, ORANGE, BLUE))
        axes.scatter(share, places, color=np.where(short, ORANGE, BLUE), zorder=3)
        if aim is not None:
            axes.axvline(aim, color=GREY, linestyle="--")
        axes.set_yticks(places, [f"{label(group['value'])} ({group['rows']:,})" for group in groups])
        axes.set(xlabel=f"{name}, with 95% limits", title=f"{name.capitalize()} by {label(column)} (rows)")
        axes.set_ylim(len(groups) - 0.5, -0.5)
