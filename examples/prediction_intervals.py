"""The convex surrogate beside the 0/1 loss itself, at one mean width, on Engel's households.

python examples/prediction_intervals.py [picture.png]
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from intframe import IntervalPredictor

BUDGET = 200

table = pd.read_csv(Path(__file__).with_name("engel.csv")).sort_values("income")
X, y = table[["income"]], table["food"]

figure = Figure(figsize=(10, 4), layout="constrained")
figure.suptitle(f"The same mean width, {BUDGET} francs, spent in two ways (training rows)", x=0.01, ha="left")
panels = figure.subplots(1, 2, sharex=True, sharey=True)
for axes, method in zip(panels, ("surrogate", "direct"), strict=True):
    band = IntervalPredictor(method, budget=BUDGET).fit(X, y).predict_interval(X)
    missed = ~y.between(band["lower"] - 1e-4, band["upper"] + 1e-4)
    print(title := f"{method} misses {missed.sum()} of {len(y)}")
    axes.fill_between(X["income"], band["lower"], band["upper"], color="#0072b2", alpha=0.2, linewidth=0)
    axes.scatter(X["income"], y, s=9, c=missed.map({True: "#d55e00", False: "#777777"}), linewidths=0)
    axes.set(
        title=title,
        xlabel="income (the richest household is off the scale)",
        xlim=(300, 2900),
        ylim=(150, 2100),
    )
    axes.spines[["top", "right"]].set_visible(False)
panels[0].set_ylabel("spending on food")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "prediction_intervals.png", dpi=120)
