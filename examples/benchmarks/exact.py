"""How soon `exact` proves its optimum, and how many training misses it saves over the surrogate.

python examples/benchmarks/exact.py DATA_FOLDER [--seeds N]

The folder holds `point/<name>.csv`, each with its target last.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from intframe import IntervalPredictor
from intframe.contract import IntframeWarning, covered

SETS = (
    "airfoil",
    "concrete",
    "power_plant",
    "wine_red",
    "wine_white",
    "abalone",
    "parkinsons",
    "communities_crime",
    "skillcraft",
    "air_quality",
)
ROWS = 1000


def proofs(seeds: int) -> None:
    """Standard normal features, a linear target, and noise that grows with the first feature."""
    print("| Rows x features | Proved within 60 s at 90% coverage | Median seconds | Most seconds |")
    print("|---|---|---|---|")
    for rows, columns in (100, 2), (100, 5), (200, 2):
        results = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            features = rng.standard_normal((rows, columns))
            noise = 0.5 * np.exp(0.4 * features[:, 0]) * rng.standard_normal(rows)
            y = features @ rng.standard_normal(columns) / np.sqrt(columns) + noise
            model = IntervalPredictor(method="exact", coverage=0.9, calibrate=False, time_limit=60)
            results.append(model.fit(features, y).result_)
        proved, seconds = sum(r.status == "optimal" for r in results), [r.seconds for r in results]
        print(f"| {rows} x {columns} | {proved} of {seeds} | {np.median(seconds):.1f} | {max(seconds):.1f} |")


def misses(folder: Path) -> None:
    """The budget is twice the 0.88 quantile of the absolute least-squares residuals."""
    print(f"| {ROWS:,} rows of | Surrogate's misses | `exact`'s in 5 s | Ratio | Bound | Seconds |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for name in SETS:
        table = pd.read_csv(folder / "point" / f"{name}.csv").sample(ROWS, random_state=0)
        features, y = pd.get_dummies(table.iloc[:, :-1]).to_numpy(float), table.iloc[:, -1].to_numpy(float)
        design = np.column_stack([np.ones(ROWS), features])
        budget = 2 * np.quantile(np.abs(y - design @ np.linalg.lstsq(design, y)[0]), 0.88)
        surrogate = IntervalPredictor(method="surrogate", budget=budget, l2=0).fit(features, y)
        lower, upper = surrogate.predict_interval(features).T
        unit = np.median((apart := np.abs(y - np.median(y)))[apart > 0])
        theirs = np.count_nonzero(~covered(lower, upper, y, y, unit))
        result = IntervalPredictor(method="exact", budget=budget, time_limit=5).fit(features, y).result_
        ratios.append(ROWS * result.objective / theirs)
        print(
            f"| {name} | {theirs} | {ROWS * result.objective:.0f} | {ratios[-1]:.2f} "
            f"| {ROWS * result.bound:.0f} | {result.seconds:.1f} |"
        )
    print(f"| Geometric mean | | | {np.exp(np.mean(np.log(ratios))):.2f} | | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", IntframeWarning)
    proofs(arguments.seeds)
    print()
    misses(arguments.folder)
