"""Pictures of an evaluation: a p-box, or a share for each group."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from intframe.contract import Loss, PBox
from intframe.plots.canvas import BLUE, GREY, ORANGE, label, legend, picture

_MOST_GROUPS = 60


def plot_pbox(box: PBox, loss: Loss, path: Path) -> None:
    """Draw the residuals' p-box with the worst and the best CDF inside it."""
    ends = np.r_[box.lower, box.upper, 0]
    low, high = np.quantile(ends[np.isfinite(ends)], (0.002, 0.998))
    margin = 0.08 * (high - low) or 1
    z = np.linspace(min(low, 0) - margin, max(high, 0) + margin, 1200)
    with picture(path) as (axes,):
        entries = {
            "p-box, from Bel to Pl": axes.fill_between(
                z, box.belief(z), box.plausibility(z), step="post", color="#dddddd"
            ),
            "worst CDF, F_U": axes.step(z, box.worst_cdf(z, loss), where="post", color=ORANGE, linewidth=2)[
                0
            ],
            "best CDF, F_L": axes.step(z, box.best_cdf(z), where="post", color=BLUE, linestyle="--")[0],
        }
        legend(axes, entries)
        risks = f"from {box.lower_risk(loss):.3g} to {box.upper_risk(loss):.3g}"
        axes.set(
            xlabel="residual",
            ylabel="cumulative share",
            title=f"Risk over the p-box ({loss.name} loss): {risks}",
        )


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
