"""Pictures along time: a search's objective and bound, and a backtest's rolling coverage."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from intframe.api.plots.canvas import BLUE, GREY, MOST_POINTS, ORANGE, label, legend, picture
from intframe.contract import Dataset, Predictions, TracePoint


def draw_trace(axes: Any, trace: Sequence[TracePoint]) -> dict[str, Any]:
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
        # A side with no bound is drawn to just beyond everything else.
        drawn = np.array([predicted.lower[last], predicted.upper[last], middle])
        known = drawn[np.isfinite(drawn)]
        edges = np.clip(drawn[:2], known.min() - 0.05 * np.ptp(known), known.max() + 0.05 * np.ptp(known))
        entries = {
            "interval": recent.fill_between(last, *edges, color=BLUE, alpha=0.18, linewidth=0),
            "covered": recent.scatter(last[~missed], middle[~missed], s=6, color=GREY),
            "missed": recent.scatter(last[missed], middle[missed], s=10, color=ORANGE),
        }
        recent.set(xlabel="predicted row", ylabel=label(target), title="The last rows")
        legend(recent, entries)
