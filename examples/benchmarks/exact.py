"""How far the proofs of `exact` reach, and how many training misses it saves over the surrogate.

python examples/benchmarks/exact.py DATA_FOLDER [PART ...] [--big-m SECONDS]

The parts are optima, sizes, misses and threads. The folder holds `point/<name>.csv`, with the target last.
`--big-m` gives HiGHS the exported model for that long. Times are CPU seconds, after a first fit has loaded
the compiled search.
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pyomo.contrib.solver.solvers.highs import Highs

from intframe import IntervalPredictor
from intframe.contract import IntframeWarning, covered

ENGEL = Path(__file__).parents[1] / "engel.csv"
OPTIMA = ((200, 2), (100, 5), (200, 5), (500, 5), (1000, 5), (2000, 2))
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


def synthetic(rows: int, columns: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal features, a linear target, and noise that grows with the first feature."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((rows, columns))
    signal = features @ rng.standard_normal(columns) / np.sqrt(columns)
    return features, signal + 0.5 * np.exp(0.4 * features[:, 0]) * rng.standard_normal(rows)


def real(path: Path, columns: int = -1, seed: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The first numeric features, of the first rows or with a seed of random ones."""
    table = pd.read_csv(path).select_dtypes("number").dropna()
    values = (table if seed is None else table.sample(frac=1, random_state=seed)).to_numpy(float)[:ROWS]
    return values[:, :columns], values[:, -1]


def estimator(jobs: int = 1) -> IntervalPredictor:
    return IntervalPredictor(method="exact", coverage=0.9, calibrate=False, time_limit=60, n_jobs=jobs)


def timed(function, *arguments):
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def optima(folder: Path, big_m: float) -> None:
    tables = {f"{rows:,} x {columns}": synthetic(rows, columns) for rows, columns in OPTIMA}
    tables |= {"engel": real(ENGEL), "power_plant": real(folder / "point" / "power_plant.csv")}
    print(f"| Data | Optimum | Status | Seconds | Big-M in HiGHS after {big_m:g} s |")
    print("|---|---|---|---|---|")
    for name, (features, y) in tables.items():
        model, seconds = timed(estimator().fit, features, y)
        result, highs = model.result_, "-"
        if big_m:
            options = {
                "time_limit": big_m,
                "load_solutions": False,
                "raise_exception_on_nonoptimal_result": False,
            }
            answer = Highs().solve(estimator().to_pyomo(features, y), **options)
            found, bound = answer.incumbent_objective, answer.objective_bound
            highs = "no model" if found is None else f"gap {1 - bound / found:.0%}"
        print(
            f"| {name} | {result.objective:.10g} | {result.status} | {seconds:.2f} | {highs} |",
            flush=True,
        )


def sizes(folder: Path) -> None:
    point, shapes = folder / "point", ((500, 5, 5), (2000, 3, 5), (300, 6, 5), (200, 7, 1), (10_000, 2, 1))
    groups = {f"{m:,} x {d}": [synthetic(m, d, seed) for seed in range(seeds)] for m, d, seeds in shapes}
    groups["airfoil, 5 features"] = [real(point / "airfoil.csv")]
    for d in 3, 4:
        groups[f"real, {d} features"] = [real(path, d, seed=1) for path in sorted(point.glob("*.csv"))]
    print(
        "| Data | Proved within 60 s | Median seconds | Most seconds | Largest gap |\n|---|---|---|---|---|"
    )
    for name, tables in groups.items():
        models, seconds = zip(*(timed(estimator().fit, *table) for table in tables), strict=True)
        proved, gap = sum(m.result_.status == "optimal" for m in models), max(m.result_.gap for m in models)
        print(
            f"| {name} | {proved} of {len(tables)} | {np.median(seconds):.1f} "
            f"| {max(seconds):.1f} | {gap:.1%} |",
            flush=True,
        )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def threads() -> None:
    for jobs in 1, 2:
        result = estimator(jobs).fit(*synthetic(1000, 5)).result_
        print(f"1,000 x 5 with n_jobs={jobs}: {result.seconds:.1f} s on the clock")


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
    parser.add_argument("parts", nargs="*", default=["optima", "sizes", "misses", "threads"])
    parser.add_argument("--big-m", type=float, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", IntframeWarning)
    estimator().fit(*synthetic(200, 2))
    parts = {
        "optima": lambda: optima(given.folder, given.big_m),
        "sizes": lambda: sizes(given.folder),
        "misses": lambda: misses(given.folder),
        "threads": threads,
    }
    for part in given.parts:
        parts[part]()
        print()
