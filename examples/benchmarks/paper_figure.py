"""The three panels of the paper's Figure 1, for `paper.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

STYLES = {
    "direct": ("#d55e00", "o"),
    "surrogate": ("#000000", "s"),
    "svr": ("#0072b2", "^"),
    "absreg": ("#56b4e9", "v"),
    "linreg": ("#009e73", "D"),
    "quantile": ("#cc79a7", "P"),
    "absconf": ("#e6b800", "<"),
    "sqrconf": ("#999999", ">"),
}


def draw(errors: pd.DataFrame, names: list[str], path: Path) -> None:
    """`errors` has a row for each budget and set, and a column for each method."""
    figure = Figure(figsize=(11, 8), layout="constrained")
    panels = figure.subplot_mosaic("AA;BC")
    by_size = errors.groupby("size").mean()
    for place, (method, (colour, marker)) in enumerate(STYLES.items()):
        line = {"color": colour, "marker": marker, "markersize": 5, "linewidth": 2.2 if place < 2 else 1.1}
        across = np.arange(len(names)) + (place - (len(STYLES) - 1) / 2) / 10
        panels["A"].bar(across, errors.loc[1.0].loc[names, method], 0.1, color=colour)
        panels["B"].plot(by_size.index, by_size[method], label=method, **line)
        panels["C"].plot(by_size.surrogate, by_size[method] / by_size.surrogate, **line)

    panels["A"].set_xticks(range(len(names)), [name.replace("_", "\n") for name in names])
    panels["A"].set(title="A. Each set at its focal budget", ylabel="test error")
    panels["B"].set(title="B. Mean over the sets", xlabel="budget / focal budget", ylabel="test error")
    panels["C"].set(
        title="C. Against the surrogate",
        xlabel="the surrogate's mean test error",
        ylabel="mean test error / the surrogate's",
    )
    for panel in panels.values():
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", color="0.9")
        panel.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.savefig(path, dpi=110)
