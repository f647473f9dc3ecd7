"""Pictures of metrics: by group, and over a backtest."""

from pathlib import Path
from typing import Any

import numpy as np

from intframe.api.plots import BLUE, GREY, MOST_POINTS, ORANGE, close_ends, label, legend, picture
from intframe.contract import Dataset, Predictions

_MOST_GROUPS = 60


def plot_groups(report: dict[str, Any], aim: float | None, path: Path) -> None:
    """Draw each group's share with its confidence limits. Of too many groups, the worst are drawn."""
    groups, column = report["groups"], report["by"]
    name = next(key for key in groups[0] if f"{key}_low" in groups[0])
    if len(groups) > _MOST_GROUPS:
        groups = sorted(groups, key=lambda group: group[f"{name}_high"])[:_MOST_GROUPS]
    share, low, high = (np.array([group[name + end] for group in groups]) for end in ("", "_low", "_high"))
    with picture(path, height=1.8 + 0.3 * len(groups)) as (axes,):
        positions = np.arange(len(groups))
        short = high < (aim or 0)
        axes.hlines(positions, low, high, color=np.where(short, ORANGE, BLUE))
        axes.scatter(share, positions, color=np.where(short, ORANGE, BLUE), zorder=3)
        if aim is not None:
            axes.axvline(aim, color=GREY, linestyle="--")
        axes.set_yticks(positions, [f"{label(group['value'])} ({group['rows']:,})" for group in groups])
        axes.set(xlabel=f"{name}, with 95% limits", title=f"{name.capitalize()} by {label(column)} (rows)")
        axes.set_ylim(len(groups) - 0.5, -0.5)


def plot_backtest(rows: Dataset, predicted: Predictions, target: str, path: Path) -> None:
    """Draw the rolling coverage, beside the last rows with their intervals."""
    inside = predicted.covers(rows)
    window = min(max(len(rows) // 20, 50), len(rows))
    running = np.r_[0, np.cumsum(inside)]
    ends = np.unique(np.linspace(window, len(rows), MOST_POINTS).astype(int))
    with picture(path, 2) as (rolling, recent):
        rolling.plot(ends, (running[ends] - running[ends - window]) / window, color=BLUE)
        if predicted.coverage:
            rolling.axhline(predicted.coverage, color=GREY, linestyle="--")
        rolling.set(
            xlabel="predicted row",
            ylabel=f"coverage of the last {window:,} rows",
            ylim=(None, 1.01),
            title=f"Coverage {inside.mean():.1%} on {len(rows):,} rows",
        )
        last = np.arange(len(rows))[-200:]
        middle, missed = (rows.lower[last] + rows.upper[last]) / 2, ~inside[last]
        *edges, _ = close_ends(predicted.lower[last], predicted.upper[last], middle)
        entries = {
            "interval": recent.fill_between(last, *edges, color=BLUE, alpha=0.18, linewidth=0),
            "covered": recent.scatter(last[~missed], middle[~missed], s=6, color=GREY),
            "missed": recent.scatter(last[missed], middle[missed], s=10, color=ORANGE),
        }
        recent.set(xlabel="predicted row", ylabel=label(target), title="The last rows")
        legend(recent, entries)
