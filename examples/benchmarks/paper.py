"""The experiment of "Discriminative Learning of Prediction Intervals" (section 6), with `direct` added.

python examples/benchmarks/paper.py DATA_FOLDER CACHE_FOLDER [--splits N] [--plot FILE | --unseen]

The data folder holds `point/<name>.csv`, each with its target last. The cache folder gets a file for each
set, split and method, so a run that was stopped goes on where it was. Empty it after a change to a method.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from paper_figure import draw
from paper_runs import METHODS, R_SETS, SIZES, UNSEEN_SETS, Benchmark
from scipy.stats import friedmanchisquare, ttest_1samp, wilcoxon

from intframe import IntframeWarning

SETS = (
    "airfoil concrete power_plant wine_red wine_white abalone parkinsons communities_crime skillcraft "
    "air_quality"
)
MEASURES = {"error": "at equal training width", "error_at_test_width": "at equal test width"}


def mean_errors(runs: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The mean over splits, with a row for each budget and set and a column for each method."""
    return runs.pivot_table(measure, ["size", "set"], "method")[METHODS]


def print_table(title: str, rows: dict[str, list[str]]) -> None:
    print(f"\n| {title} | {' | '.join(METHODS)} |\n|{'---|' * (1 + len(METHODS))}")
    for label, cells in rows.items():
        print(f"| {label} | {' | '.join(cells)} |")


def ratios(errors: pd.DataFrame) -> list[str]:
    """Each method's error over the surrogate's, as a geometric mean over the sets."""
    return [f"{ratio:.2f}" for ratio in np.exp(np.log(errors.div(errors.surrogate, axis=0)).mean())]


def report(runs: pd.DataFrame, measure: str, names: list[str]) -> None:
    errors = mean_errors(runs, measure).loc[1.0].loc[names]
    rows = {
        name: [f"**{error:.3f}**" if error == row.min() else f"{error:.3f}" for error in row]
        for name, row in errors.iterrows()
    }
    rows["Ratio to `surrogate`"] = ratios(errors)
    rows["Mean rank"] = [f"{rank:.1f}" for rank in errors.rank(axis=1).mean()]
    rows["Wilcoxon P against `surrogate`"] = [
        "" if method == "surrogate" else f"{wilcoxon(errors[method], errors.surrogate).pvalue:.3f}"
        for method in METHODS
    ]
    print_table(f"Test error {MEASURES[measure]}", rows)
    every, papers = (
        friedmanchisquare(*part.T.to_numpy()) for part in (errors, errors.drop(columns="direct"))
    )
    print(
        f"\nFriedman test over the sets: P = {every.pvalue:.1g}; without `direct`, P = {papers.pvalue:.1g}."
    )


def report_unseen(data: Path, cache: Path, splits: int) -> None:
    """`direct` against the surrogate at the focal budget, on up to 5,000 rows of each unseen set."""
    sets = [Benchmark(name, data, cache, (1.0,), 5_000) for name in [*UNSEEN_SETS, *R_SETS]]
    runs = pd.concat(one.errors(*job) for job in product(range(splits), METHODS[:2]) for one in sets)
    for measure, words in MEASURES.items():
        errors = runs.pivot_table(measure, "set", "method").loc[[one.name for one in sets]]
        logs = np.log(errors.direct / errors.surrogate)
        print(f"\nTest error {words}:\n{errors.assign(ratio=np.exp(logs)).round(3)}")
        large = [one.name for one in sets if len(one.table[1]) >= 1_000]
        for which, own in (("All sets", logs), ("From 1,000 rows", logs[large])):
            low, high = np.exp(ttest_1samp(own, 0).confidence_interval())
            mean, median = np.exp([own.mean(), own.median()])
            print(f"{which}: geometric mean {mean:.2f} ({low:.2f} to {high:.2f} at 95%), median {median:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--splits", type=int, default=10, help="random 80/20 splits; the paper has 100")
    parser.add_argument("--sets", nargs="+", default=SETS.split())
    parser.add_argument("--plot", type=Path, help="where to draw the three panels of the paper's Figure 1")
    parser.add_argument("--unseen", action="store_true", help="only direct and surrogate, on 15 other sets")
    arguments = parser.parse_args()

    arguments.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", IntframeWarning)
    if arguments.unseen:
        report_unseen(arguments.data, arguments.cache, arguments.splits)
        return
    sets = [Benchmark(name, arguments.data, arguments.cache) for name in arguments.sets]
    runs = pd.concat(one.errors(*job) for job in product(range(arguments.splits), METHODS) for one in sets)
    for measure in MEASURES:
        report(runs, measure, arguments.sets)
    errors = mean_errors(runs, "error")
    by_size = {f"{size:g} of the focal budget": ratios(errors.loc[size]) for size in SIZES}
    print_table("Ratio to `surrogate` at", by_size)
    if arguments.plot:
        draw(errors, arguments.sets, arguments.plot)


if __name__ == "__main__":
    main()
