"""How far `surrogate` and `direct` are from the proved optimum, in training and on new rows.

python examples/benchmarks/optimum.py DATA_FOLDER CACHE_FOLDER [--plot FILE]

The data folder holds `point/<name>.csv`, each with its target last. A run that was stopped goes on from the
cache folder. Empty it after a change to a method.
"""

import argparse
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from intframe import IntervalPredictor, IntframeWarning

METHODS = ["exact", "direct", "surrogate"]
UNSEEN_SETS = ["kin8nm", "energy", "yacht", "bike_hourly", "protein_casp", "california_housing", "diamonds"]
STYLES = {"direct": ("#d55e00", "o"), "surrogate": ("#000000", "s")}
COVERAGE, FEATURES, NEW_ROWS = 0.9, 3, 5_000


def load(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """The target, and the few numeric features that forward selection for least squares picks."""
    table = pd.read_csv(file).dropna().select_dtypes("number").to_numpy(float)
    X, y, chosen = table[:, :-1], table[:, -1], []

    def squares(column: int) -> float:
        design = np.c_[np.ones(len(y)), X[:, [*chosen, column]]]
        return float(np.square(y - design @ np.linalg.lstsq(design, y)[0]).sum())

    for _ in range(FEATURES):
        chosen.append(min(set(range(X.shape[1])) - set(chosen), key=squares))
    return X[:, chosen], y


def needed_width(model: IntervalPredictor, X: np.ndarray, y: np.ndarray, floor: float) -> float:
    """The mean width once the intervals are stretched to cover 90% of these rows, as calibration would."""
    lower, upper = model.predict_interval(X).T
    width = np.maximum(upper - lower, floor * np.mean(upper - lower) + 1e-9 * y.std())
    return float(
        width.mean() * np.quantile(np.abs(2 * y - lower - upper) / width, COVERAGE, method="inverted_cdf")
    )


def measure(X: np.ndarray, y: np.ndarray, rows: int, seed: int, seconds: float) -> pd.DataFrame:
    order = np.random.default_rng(seed).permutation(len(y))
    train, new = order[:rows], order[rows : rows + NEW_ROWS]
    records = []
    for method in METHODS:
        limit = seconds if method == "exact" else None
        model = IntervalPredictor(method, coverage=COVERAGE, calibrate=False, time_limit=limit)
        lower, upper = model.fit(X[train], y[train]).predict_interval(X[new]).T
        records.append(
            {
                "method": method,
                "optimal": model.result_.status == "optimal",
                "training": needed_width(model, X[train], y[train], 0.0),
                "new": needed_width(model, X[new], y[new], 0.1),
                "coverage": np.mean((lower <= y[new]) & (y[new] <= upper)),
            }
        )
    return pd.DataFrame(records)


def relative(runs: pd.DataFrame) -> pd.DataFrame:
    """The logarithm of each width over that of `exact`, on the samples where its optimum is proved."""
    wide = runs.pivot(index=["set", "rows", "seed"], columns="method")
    proved = wide[wide["optimal", "exact"]]
    print(f"Proved on {len(proved)} of {len(wide)} samples:")
    print(wide["optimal", "exact"].groupby(["set", "rows"]).sum().unstack(), "\n")
    print("Coverage of new rows, uncalibrated:", proved["coverage"].groupby("rows").mean().round(3), sep="\n")
    sides = {side: proved[side].div(proved[side, "exact"], axis=0) for side in ("training", "new")}
    return np.log(pd.concat(sides, axis=1).drop(columns="exact", level=1))


def draw(by_set: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    titles = {"training": "On the training rows", "new": "On new rows"}
    for axes, (side, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        axes.axhline(1, color="#0072b2", label="exact, proved optimal")
        for method, shift in (("direct", 0.96), ("surrogate", 1.04)):
            (colour, marker), own = STYLES[method], by_set[side, method]
            axes.plot(own.index.get_level_values("rows") * shift, np.exp(own), ".", color=colour, alpha=0.35)
            means = np.exp(own.groupby("rows").mean())
            axes.plot(means.index * shift, means, color=colour, marker=marker, label=method)
        axes.set(title=title, xlabel="training rows", xscale="log")
        axes.set_xticks(means.index, means.index)
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("mean width at 90% coverage / that of exact")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--sets", nargs="+", default=UNSEEN_SETS)
    parser.add_argument("--rows", nargs="+", type=int, default=[60, 200, 600])
    parser.add_argument("--samples", type=int, default=5, help="of each set and size")
    parser.add_argument("--seconds", type=float, default=10, help="for each proof")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()

    arguments.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", IntframeWarning)
    tables, parts = {name: load(arguments.data / "point" / f"{name}.csv") for name in arguments.sets}, []
    for seed, rows, (name, (X, y)) in product(range(arguments.samples), arguments.rows, tables.items()):
        if len(y) >= rows + 100:
            file = arguments.cache / f"optimum-{name}-{rows}-{seed}.csv"
            if not file.exists():
                print(f"sample {seed + 1}: {rows} rows of {name}", file=sys.stderr)
                measure(X, y, rows, seed, arguments.seconds).to_csv(file, index=False)
            parts.append(pd.read_csv(file).assign(set=name, rows=rows, seed=seed))

    by_set = relative(pd.concat(parts)).groupby(["set", "rows"]).mean()
    print("Width over that of exact, as geometric means:")
    for level in ("rows", "set"):
        print(np.exp(by_set.groupby(level).mean()).round(3), "\n")
    if arguments.plot:
        draw(by_set, arguments.plot)


if __name__ == "__main__":
    main()
