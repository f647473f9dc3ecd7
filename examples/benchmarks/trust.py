"""How often weak slices and drift are reported, rightly and wrongly, and how long a report takes.

python examples/benchmarks/trust.py [slices] [drift] [shift] [report] [--tables N]
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from intframe import IntervalPredictor, IntframeWarning, evaluate, report

ROWS = 4_000
PLANTED = {
    "A category": "store == 's7'",
    "A range of a number": "0.33 < x2 < 0.38",
    "A pair of numbers": "x0 > 0.7764 and x5 < 0.2236",
    "A category and a number": "region == 'north' and x3 > 0.8",
}


def columns(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Eight numbers and two categories. Each planted slice holds 5% of the rows."""
    table = pd.DataFrame(rng.random((rows, 8))).add_prefix("x")
    table["store"] = rng.choice([f"s{number}" for number in range(20)], rows)
    table["region"] = rng.choice(["north", "south", "east", "west"], rows)
    return table


def slices(tables: int) -> None:
    """Each outcome is put inside or outside its interval with a known chance."""
    rng = np.random.default_rng(0)
    model = IntervalPredictor("linreg", l2=1.0).fit(columns(rng, ROWS), rng.standard_normal(ROWS))
    groups = np.arange(ROWS) // 40

    def found(X: pd.DataFrame, chance: np.ndarray, **keywords: np.ndarray | None) -> list[dict]:
        y = model.predict(X) + 100 * (rng.random(ROWS) > chance)
        return evaluate(model, X, y, **keywords).attrs["weak_slices"]

    print("| Planted | Rows | Found | Found alone | Median size reported |\n|---|---|---|---|---|")
    for name, query in PLANTED.items():
        for kind in ("plain", "weighted", "grouped") if name == "A category" else ("plain",):
            sizes, alone = [], 0
            for _ in range(tables):
                X, weights = columns(rng, ROWS), rng.lognormal(0, 0.5, ROWS) if kind == "weighted" else None
                chance = np.where(X.eval(query), 0.65, 0.9)
                reported = found(
                    X, chance, sample_weight=weights, groups=groups if kind == "grouped" else None
                )
                right = [each for each in reported if set(each["columns"]) == set(X) & set(query.split())]
                sizes += [each["rows"] for each in right[:1]]
                alone += len(right) == len(reported) == 1
            shares = f"{len(sizes) / tables:.2f} | {alone / tables:.2f}"
            print(f"| {name} | {kind} | {shares} | {np.median(sizes):.0f} |", flush=True)

    print("\n| None planted | Tables with a report |\n|---|---|")
    for kind in (
        "Covered at 0.9",
        "Covered at 0.8",
        "Skewed weights",
        "Groups that differ",
        "Groups missed whole",
    ):
        reports = 0
        for _ in range(tables):
            X, chance, keywords = columns(rng, ROWS), np.full(ROWS, 0.8 if "0.8" in kind else 0.9), {}
            if kind == "Skewed weights":
                keywords["sample_weight"] = rng.lognormal(0, 1.5, ROWS)
            elif kind.startswith("Groups"):
                own = rng.beta(4.5, 0.5, 100) if "differ" in kind else rng.random(100) < 0.9
                chance, keywords["groups"] = own[groups], groups
                X.iloc[:, :4] = rng.random((100, 4))[groups]
            reports += bool(found(X, chance, **keywords))
        print(f"| {kind} | {reports / tables:.2f} |", flush=True)


def drift(tables: int) -> None:
    """One of the numbers is normal, and is then shifted by 0.3 standard deviations."""
    rng = np.random.default_rng(1)

    def source(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
        return columns(rng, rows).assign(x0=rng.standard_normal(rows)), rng.standard_normal(rows)

    print("| Training rows | New rows | Same source: columns | Same source: misses | Shift found |")
    print("|---|---|---|---|---|")
    for trained, tested in ((100, 4_000), (4_000, 30), (500, 500), (2_000, 2_000)):
        counts = np.zeros(3)
        for _ in range(tables):
            model, (X, y) = IntervalPredictor("linreg", l2=1.0).fit(*source(trained)), source(tested)
            same, moved = (evaluate(model, X.assign(x0=X["x0"] + by), y).attrs["drift"] for by in (0, 0.3))
            counts += bool(same["columns"]), same["misses"], "x0" in moved["columns"]
        print(f"| {trained:,} | {tested:,} | " + " | ".join(f"{n / tables:.2f}" for n in counts) + " |")


def shift(tables: int) -> None:
    """Noisy rows are 25% of the labelled table and 70% of the new one. A classifier gives the weights."""
    rng, covered = np.random.default_rng(3), []

    def source(noisy: float) -> tuple[pd.DataFrame, pd.Series]:
        X = pd.DataFrame({"x": rng.random(2_000), "noisy": rng.random(2_000) < noisy}).astype(float)
        return X, X["x"] + (1 + 2 * X["noisy"]) * rng.standard_normal(2_000)

    for _ in range(tables):
        (X, y), (new, outcomes) = source(0.25), source(0.7)
        classifier = LogisticRegression().fit(pd.concat([X, new]), np.repeat([0, 1], 2_000))
        weights = np.exp(classifier.decision_function(X[1_000:]))
        model = IntervalPredictor("linreg", l2=1.0).fit(X[:1_000], y[:1_000])
        for own in (None, weights):
            given = model.calibrate(X[1_000:], y[1_000:], own).predict_interval(new)
            covered.append(outcomes.between(given["lower"], given["upper"]).mean())
    plain, weighted = np.reshape(covered, (-1, 2)).mean(axis=0)
    print(f"Coverage after the shift: {plain:.3f} without weights, and {weighted:.3f} with them")


def timed_report(_: int) -> None:
    """A default fit to 20,000 rows, and its report on 100,000 others."""
    rng = np.random.default_rng(2)
    X = columns(rng, 120_000)
    noise = (0.3 + X["x1"]) * np.where(X["region"] == "north", 2, 1) * rng.standard_normal(len(X))
    y = 5 * np.sin(6 * X["x0"]) + 8 * X["x2"] * X["x3"] + noise
    model = IntervalPredictor().fit(X[:20_000], y[:20_000])
    shifted = y + 2 * X.eval("store == 's7' or (x4 > 0.8 and x5 < 0.2) or x6 < 0.03")
    for name, outcomes in (("as in training", y), ("with three weak slices", shifted)):
        wall, cpu = time.perf_counter(), time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            report(model, X[20_000:], outcomes[20_000:]).save(Path(folder) / "report.html")
        took = f"{time.perf_counter() - wall:.1f} s, of which {time.process_time() - cpu:.1f} s of CPU"
        print(f"The report on 100,000 rows {name}, on the {model.model_.basis.name} basis: {took}")


def main() -> None:
    parts = {"slices": slices, "drift": drift, "shift": shift, "report": timed_report}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--tables", type=int, default=100, help="simulated tables for each figure")
    given = parser.parse_args()
    warnings.simplefilter("ignore", IntframeWarning)
    for name in given.parts or parts:
        parts[name](given.tables)
        print()


if __name__ == "__main__":
    main()
