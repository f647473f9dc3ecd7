"""The reliability of `--confidence` on held-out rows: does a stated chance of 70% cover 70% of the time?

python examples/benchmarks/confidence.py DATA_FOLDER
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import train_test_split

from intframe import IntervalPredictor, IntframeWarning

EDGES = [0, 0.5, 0.7, 0.8, 0.9, 0.95, 1]


def held_out(path: Path) -> pd.DataFrame:
    """Each test row's stated chance and outcome, under default settings."""
    table = pd.read_csv(path, keep_default_na=False, na_values="")
    X, X_test, y, y_test = train_test_split(
        table.iloc[:, :-1], table.iloc[:, -1], test_size=0.3, random_state=0
    )
    band = IntervalPredictor("direct").fit(X, y).predict_interval(X_test, confidence=True)
    covered = y_test.between(band["lower"], band["upper"])
    return pd.DataFrame({"set": path.stem, "stated": band["confidence"], "covered": covered})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with point/*.csv, each with its target last")
    warnings.simplefilter("ignore", IntframeWarning)
    rows = pd.concat(
        map(held_out, sorted((parser.parse_args().data / "point").glob("*.csv"))), ignore_index=True
    )

    print("| Stated chance | Rows | Mean stated | Covered |\n|---|---|---|---|")
    for edges, part in rows.groupby(pd.cut(rows["stated"], EDGES), observed=True):
        stated, covered = part[["stated", "covered"]].mean()
        print(f"| {edges.left:g} to {edges.right:g} | {len(part):,} | {stated:.3f} | {covered:.3f} |")
    ratios = pd.Series(
        {
            name: brier_score_loss(part["covered"], part["stated"]) / ((part["covered"] - 0.9) ** 2).mean()
            for name, part in rows.groupby("set")
        }
    )
    print(
        f"\nBrier score over that of always saying 0.9: median {ratios.median():.2f}, "
        f"from {ratios.min():.2f} to {ratios.max():.2f}; "
        f"below 1 on {(ratios < 1).sum()} of {len(ratios)} sets."
    )


if __name__ == "__main__":
    main()
