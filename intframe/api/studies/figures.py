"""Pictures of metrics by method and by budget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from intframe.api.plots import BLUE, GREY, label, legend, picture

_PANELS = (
    "coverage",
    "mean_width",
    "error_at_equal_width",
    "pinball_loss",
    "inside",
    "interval_mse",
    "log_likelihood",
    "concordance",
    "accuracy",
    "certified_accuracy",
)


def plot_comparison(records: Sequence[dict[str, Any]], path: Path) -> None:
    """Draw each method's main metrics, with one standard error either side."""
    names = [name for name in _PANELS if any(record["test"].get(name) is not None for record in records)]
    with picture(path, max(len(names), 1), height=1.8 + 0.5 * len(records), share_y=True) as panels:
        entries, positions = {}, np.arange(len(records))
        for axes, name in zip(panels, names, strict=False):
            for side, word, shift, colour in (
                ("train", "training", -0.12, GREY),
                ("test", "test", 0.12, BLUE),
            ):
                means, errors = _series(records, side, name)
                entries[word] = axes.errorbar(means, positions + shift, xerr=errors, fmt="o", color=colour)
            axes.set_title(name.replace("_", " "))
        panels[0].set_yticks(
            positions, [label(r["method"]) + " (failed)" * bool(r["error"]) for r in records]
        )
        panels[0].set_ylim(len(records) - 0.5, -0.5)
        if entries:
            legend(panels[0], entries)


def plot_curve(records: Sequence[dict[str, Any]], path: Path) -> None:
    """Draw training and test error against the budget, with one standard error either side.

    Where the exact optimum is not proved, a hatched band reaches down to its bound.
    """
    with picture(path, 2, share_y=True) as (training, testing):
        entries = {}
        for number, method in enumerate(dict.fromkeys(record["method"] for record in records)):
            own = [record for record in records if record["method"] == method]
            budgets = [record["budget"] for record in own]
            colour = GREY if method == "constant" else f"C{number % 10}"
            for axes, side, name in ((training, "train", "error"), (testing, "test", "error_at_equal_width")):
                means, errors = _series(own, side, name)
                (entries[label(method)],) = axes.plot(budgets, means, marker="o", markersize=3, color=colour)
                axes.fill_between(
                    budgets, means - errors, means + errors, color=colour, alpha=0.2, linewidth=0
                )
            unproved = np.array(
                [point["bound"] is not None and point["status"] != "optimal" for point in own]
            )
            if unproved.any():
                # The band closes on the curve at the proved points, where the bound is the error.
                bounds = np.array([point["bound"] for point in own], float)
                entries[f"{label(method)}: down to its bound"] = training.fill_between(
                    budgets,
                    bounds,
                    _series(own, "train", "error")[0],
                    facecolor="none",
                    edgecolor=colour,
                    hatch="////",
                )
                training.plot(np.array(budgets)[unproved], bounds[unproved], "_", color=colour)
        training.set(
            title="Training rows", xlabel="budget (mean width)", ylabel="share of rows missed", ylim=(0, None)
        )
        testing.set(title="Test rows, at equal width", xlabel="budget (mean width)")
        if entries:
            legend(training, entries)


def _series(records: Sequence[dict[str, Any]], side: str, name: str) -> tuple[Any, Any]:
    means, errors = (
        np.array([record[side].get(key) for record in records], float) for key in (name, f"{name}_se")
    )
    return means, np.nan_to_num(errors)
