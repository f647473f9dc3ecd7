"""Methods for interval targets, judged against the true values that their intervals hide.

Each point target is cut into four brackets at its training quartiles, with the outer two open.

python examples/benchmarks/hidden_values.py DATA_FOLDER
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from intframe import IntervalTargetRegressor, IntframeWarning

MOST_ROWS = 3_000
MODELS = {
    "minimin": IntervalTargetRegressor("minimin"),
    "minimin, squared, `margin=cv`": IntervalTargetRegressor(
        "minimin", options={"loss": "squared", "margin": "cv"}
    ),
    "tobit": IntervalTargetRegressor("tobit"),
}


def errors(path: Path) -> dict[str, float]:
    """Each model's test RMSE, in standard deviations of the target."""
    table = pd.read_csv(path, keep_default_na=False, na_values="")
    table = table.sample(min(len(table), MOST_ROWS), random_state=0)
    X, X_test, y, y_test = train_test_split(
        table.iloc[:, :-1], table.iloc[:, -1], test_size=0.3, random_state=0
    )
    cuts = np.r_[-np.inf, np.unique(y.quantile([0.25, 0.5, 0.75])), np.inf]
    bracket = np.searchsorted(cuts, y) - 1
    ends = np.column_stack([cuts[bracket], cuts[bracket + 1]])
    return {
        name: np.sqrt(np.mean((model.fit(X, ends).predict(X_test) - y_test) ** 2)) / y.std()
        for name, model in MODELS.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with point/*.csv, each with its target last")
    warnings.simplefilter("ignore", IntframeWarning)
    table = pd.DataFrame(map(errors, sorted((parser.parse_args().data / "point").glob("*.csv"))))
    print(f"| Method | RMSE | Best on, of {len(table)} | Beats plain minimin on |\n|---|---|---|---|")
    for name, column in table.items():
        best, better = (table.idxmin(axis=1) == name).sum(), (column < table["minimin"]).sum()
        print(f"| {name} | {np.exp(np.log(column).mean()):.3f} | {best} | {better} |")


if __name__ == "__main__":
    main()
