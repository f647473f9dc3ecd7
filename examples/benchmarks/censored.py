"""Censored regression: the speed of a fit with errors, and how often its confidence limits cover.

    python examples/benchmarks/censored.py speed       beside survreg (needs Rscript) and lifelines
    python examples/benchmarks/censored.py memory
    python examples/benchmarks/censored.py coverage
    python examples/benchmarks/censored.py bounds      calibrated lower bounds on censored times

All data is synthetic and seeded.
"""

import argparse
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from intframe import IntervalTargetRegressor

NOISE = {
    "normal": lambda rng, rows: rng.standard_normal(rows),
    "logistic": lambda rng, rows: rng.logistic(size=rows),
    "extreme": lambda rng, rows: np.log(rng.exponential(size=rows)),
    "t": lambda rng, rows: rng.standard_t(4, rows),
}


def censor(y, censoring, rng):
    """(rows, 2) ends: a third or so below or above limits that vary, or brackets with open outer ones."""
    limits = rng.normal(0, 0.5, len(y))
    if censoring == "left":
        return np.column_stack([np.where(y < limits - 0.5, -np.inf, y), np.maximum(y, limits - 0.5)])
    if censoring == "right":
        return np.column_stack([np.minimum(y, limits + 0.5), np.where(y > limits + 0.5, np.inf, y)])
    edges = np.array([-np.inf, -2, -1, 0, 1, 2, np.inf])
    return edges[np.digitize(y, edges)[:, None] - [1, 0]]


def lifetimes(rows, distribution, censoring):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 20))
    ends = censor(X @ rng.normal(0, 0.2, 20) + 0.7 * NOISE[distribution](rng, rows), censoring, rng)
    return X, np.where(np.isinf(ends), ends, np.exp(ends))


def ours(X, ends, distribution):
    model = IntervalTargetRegressor("tobit", l2=0, log_target=True, options={"distribution": distribution})
    return model.fit(X, ends).summary()


def lifelines_fit(X, ends, distribution, censoring):
    from lifelines import LogLogisticAFTFitter, LogNormalAFTFitter, WeibullAFTFitter

    fitter = {"normal": LogNormalAFTFitter, "logistic": LogLogisticAFTFitter, "extreme": WeibullAFTFitter}[
        distribution
    ]()
    table, (lower, upper) = pd.DataFrame(X).add_prefix("x"), ends.T
    if censoring == "interval":
        return fitter.fit_interval_censoring(
            table.assign(lower=np.maximum(lower, 0), upper=upper), "lower", "upper"
        )
    fit, times = (fitter.fit, lower) if censoring == "right" else (fitter.fit_left_censoring, upper)
    return fit(table.assign(time=times, event=lower == upper), "time", "event")


def survreg(X, ends, distribution, repeats):
    """The least CPU seconds, and the (terms, 2) estimates and errors."""
    name = {"normal": "lognormal", "logistic": "loglogistic", "extreme": "weibull"}[distribution]
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([X, ends]).T.tofile(Path(folder, "rows"))
        command = [
            "Rscript",
            Path(__file__).with_suffix(".R"),
            Path(folder, "rows"),
            str(len(X)),
            name,
            str(repeats),
        ]
        numbers = np.array(subprocess.run(command, check=True, capture_output=True).stdout.split(), float)
    return numbers[0], numbers[1:].reshape(2, -1).T


def cpu_seconds(repeats, function, *arguments):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        function(*arguments)
        times.append(time.process_time() - began)
    return min(times)


def speed(rows, repeats):
    print("| Model | Censoring | intframe | survreg | lifelines | Times faster | Difference from survreg |")
    for distribution, censoring in (("normal", "left"), ("extreme", "right"), ("logistic", "interval")):
        X, ends = lifetimes(rows, distribution, censoring)
        found = ours(X, ends, distribution)[["estimate", "std_error"]].to_numpy()
        own = cpu_seconds(repeats, ours, X, ends, distribution)
        in_r, expected = survreg(X, ends, distribution, repeats)
        in_python = cpu_seconds(1, lifelines_fit, X, ends, distribution, censoring)
        print(
            f"| {distribution} | {censoring} | {own:.2f} | {in_r:.2f} | {in_python:.1f} "
            f"| {min(in_r, in_python) / own:.1f} | {np.abs(found / expected - 1).max():.0e} |",
            flush=True,
        )


def memory(rows):
    print("| Rows | Peak MB beyond the data | Bytes for each row |")
    ours(*lifetimes(1000, "extreme", "right"), "extreme")
    for count in (rows // 4, rows, 4 * rows):
        X, ends = lifetimes(count, "extreme", "right")
        tracemalloc.start()
        ours(X, ends, "extreme")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {count:,} | {peak / 1e6:.0f} | {peak / count:.0f} |", flush=True)


def covers(seed, distribution, censoring, design):
    """Whether the 95% limits hold each true value, on 400 rows of two features."""
    rng, rows, slopes = np.random.default_rng(seed), 400, [0.5, -0.3]
    X, noise, given = rng.standard_normal((rows, 2)), NOISE[distribution](rng, rows), {}
    truth, options = [0.2, *slopes, np.log(0.7)], {"distribution": distribution}
    if design.startswith("clustered"):  # the first feature and half of the variance belong to the cluster
        groups = np.arange(rows) // 4
        X[:, 0], noise = X[groups, 0], (noise + rng.standard_normal(rows)[groups]) / np.sqrt(2)
        given = {"groups": groups} if design == "clustered" else {}
    if design == "weighted":
        given = {"sample_weight": rng.uniform(0.2, 3, rows)}
    if design == "scale":
        noise, truth, options = (
            noise * np.exp(0.3 * X[:, 0]),
            [*truth, 0.3, 0],
            {**options, "scale": "features"},
        )
    ends = censor(0.2 + X @ slopes + 0.7 * noise, censoring, rng)
    table = IntervalTargetRegressor("tobit", l2=0, options=options).fit(X, ends, **given).summary()
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def coverage(draws):
    print("| Errors | Censoring | Rows | Coverage | Least and greatest of the terms |")
    for case in (
        ("normal", "left", "independent"),
        ("logistic", "interval", "independent"),
        ("extreme", "right", "independent"),
        ("t", "left", "independent"),
        ("normal", "left", "scale"),
        ("normal", "interval", "weighted"),
        ("normal", "left", "clustered"),
        ("normal", "interval", "clustered"),
        ("normal", "left", "clustered, without the groups"),
    ):
        shares = np.mean([covers(seed, *case) for seed in range(draws)], axis=0)
        print(
            f"| {' | '.join(case)} | {shares.mean():.3f} | {shares.min():.3f} to {shares.max():.3f} |",
            flush=True,
        )


def bounds(draws):
    """Weibull times under a log-normal model, which is wrong on purpose."""
    print("| Asked | The model's own quantile | Calibrated |")
    for level in (0.8, 0.9, 0.99):
        shares = []
        for seed in range(draws):
            rng = np.random.default_rng(seed)
            X = rng.standard_normal((4000, 2))
            y = X @ [0.5, -0.3] + 0.7 * NOISE["extreme"](rng, 4000)
            ends, times = np.exp(censor(y, "right", rng))[:2000], np.exp(y[2000:])
            plain, calibrated = (
                IntervalTargetRegressor("tobit", l2=0, log_target=True, **goal).fit(X[:2000], ends)
                for goal in ({}, {"side": "lower", "coverage": level})
            )
            limits = (
                plain.predict_quantiles(X[2000:], [1 - level])[:, 0],
                calibrated.predict_interval(X[2000:])[:, 0],
            )
            shares.append(np.mean(np.less_equal(limits, times), axis=1))
        print(f"| {level} | {' | '.join(f'{share:.3f}' for share in np.mean(shares, axis=0))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["speed", "memory", "coverage", "bounds"])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--draws", type=int, default=500)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    {
        "speed": lambda: speed(asked.rows, asked.repeats),
        "memory": lambda: memory(asked.rows),
        "coverage": lambda: coverage(asked.draws),
        "bounds": lambda: bounds(asked.draws // 10),
    }[asked.part]()
