"""Linear fits of interval targets on stored folds, beside penaltyLearning's published errors.

    python examples/benchmarks/interval_targets.py DATA

DATA holds interval_target/NAME.csv, with the columns `lower`, `upper` and `fold`. The error is the mean
squared distance from a prediction to its interval, averaged over the folds.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from intframe import IntervalTargetRegressor

# From the stored results of lamtung16/ML_IntervalRegression and, for the last, tdhock/neuroblastoma-data.
PUBLISHED = {
    "mmit_servo": 0.002185,
    "mmit_housing": 0.000588,
    "mmit_autompg": 0.000191,
    "neuroblastoma": 0.0067,
}
SETTINGS = {
    "minimin, squared": {"options": {"loss": "squared"}},
    "with margin=cv": {"options": {"loss": "squared", "margin": "cv"}},
    "with l1=cv, l2=0": {"options": {"loss": "squared"}, "l1": "cv", "l2": 0},
    "minimin, absolute": {},
    "tobit, l2=cv": {"method": "tobit", "l2": "cv"},
}


def held_out_error(table, settings):
    features, ends = table.drop(columns=["lower", "upper", "fold"]), table[["lower", "upper"]].to_numpy()
    errors = []
    for fold in table["fold"].unique():
        held = (table["fold"] == fold).to_numpy()
        model = IntervalTargetRegressor(**{"method": "minimin"} | settings).fit(features[~held], ends[~held])
        predictions = np.asarray(model.predict(features[held]))
        errors.append(np.mean((predictions - np.clip(predictions, *ends[held].T)) ** 2))
    return np.mean(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data / "interval_target"
    tables = [pd.read_csv(folder / f"{name}.csv") for name in PUBLISHED]
    published = np.array(list(PUBLISHED.values()))

    print("| Method |", " | ".join(PUBLISHED), "| Geometric mean ratio |")
    print("|---" * (len(PUBLISHED) + 2) + "|")
    print("| penaltyLearning, published |", " | ".join(f"{error:.4g}" for error in published), "| 1 |")
    for name, settings in SETTINGS.items():
        errors = np.array([held_out_error(table, settings) for table in tables])
        ratios = errors / published
        cells = " | ".join(f"{error:.4g} ({ratio:.2f})" for error, ratio in zip(errors, ratios, strict=True))
        print(f"| {name} | {cells} | {np.exp(np.log(ratios).mean()):.2f} |", flush=True)


if __name__ == "__main__":
    main()
