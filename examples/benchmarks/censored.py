"""Censored regression: the speed of a fit with errors, and how often its confidence limits cover.

    python examples/benchmarks/censored.py speed       beside survreg (needs Rscript) and lifelines
    python examples/benchmarks/censored.py memory
    python examples/benchmarks/censored.py coverage    of the limits on coefficients
    python examples/benchmarks/censored.py limits      on a contrast, a mean, a quantile and a chance
    python examples/benchmarks/censored.py mean        the upper limit of a mean from non-detects
    python examples/benchmarks/censored.py entry       the estimates under delayed entry, beside lifelines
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
from scipy import stats

from intframe import InputError, IntervalTargetRegressor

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


def sample_for_limits(rng, law, design, rows=400):
    """X, the ends and the further arguments of a fit, of which the first column is 0 or 1."""
    X = np.column_stack([rng.integers(2, size=4000), rng.standard_normal(4000)])
    if design == "counts":
        X[:, 1] = X[:, 1].round()
    y, given = X @ [0.5, -0.3] + 0.7 * law.rvs(size=4000, random_state=rng), {}
    entry = rng.normal(-1, 0.7, 4000) if design == "entry" else np.full(4000, -np.inf)
    seen = np.flatnonzero(y > entry)[:rows]
    X, y, entry = X[seen], y[seen], entry[seen]
    if design == "entry":
        last = entry + rng.exponential(3, rows)
        ends, given = (
            np.column_stack([np.minimum(y, last), np.where(y > last, np.inf, y)]),
            {"entry": np.exp(entry)},
        )
    elif design == "counts":
        kinds, counts = np.unique(np.hstack([X, censor(y, "interval", rng)]), axis=0, return_counts=True)
        X, ends, given = kinds[:, :2], kinds[:, 2:], {"counts": counts}
    else:
        ends = np.column_stack([np.maximum(y, -0.5)] * 2) if design == "floor" else censor(y, design, rng)
    return X, np.where(np.isinf(ends), ends, np.exp(ends)), given


def estimate(model, row, **asked):
    """A fitted tail that is too heavy to have a mean counts as a miss."""
    try:
        return model.estimate(row, **asked)
    except InputError:
        return {"lower": np.nan, "upper": np.nan}


def limits(draws, rows):
    """The target is exp(0.5 x1 - 0.3 x2 + 0.7 Z), and the estimates are those at x1 = x2 = 1."""
    print("| Errors | Rows | Coefficients | Contrast | Mean | Quantile 0.9 | Chance above 2 |")
    laws, row = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}, [[1, 1]]
    for name, design, errors in (
        ("normal", "left", "model"),
        ("normal", "left", "robust"),
        ("normal", "floor", "model"),
        ("extreme", "right", "model"),
        ("extreme", "entry", "model"),
        ("normal", "entry", "model"),
        ("logistic", "counts", "model"),
    ):
        law, least, held = laws[name], np.exp(-0.5) if design == "floor" else None, []
        mean = law.expect(
            lambda z, least=least: max(np.exp(0.2 + 0.7 * z), least or 0), lb=-200, ub=200, points=[-5, 0, 5]
        )
        truth = [
            0,
            0.5,
            -0.3,
            np.log(0.7),
            0.8,
            mean,
            np.exp(0.2 + 0.7 * law.ppf(0.9)),
            law.sf((np.log(2) - 0.2) / 0.7),
        ]
        for seed in range(draws):
            X, ends, given = sample_for_limits(np.random.default_rng(seed), law, design, rows)
            model = IntervalTargetRegressor(log_target=True, min=least, l2=0, options={"distribution": name})
            asked = ({"what": "mean"}, {"quantile": 0.9}, {"exceeds": 2})
            tables = [
                model.fit(X, ends, **given).summary(errors=errors),
                model.contrast("x1 - x2", errors=errors),
            ]
            tables += [estimate(model, row, **each, errors=errors) for each in asked]
            lower, upper = (np.hstack([table[end] for table in tables]) for end in ("lower", "upper"))
            held.append((lower <= truth) & (truth <= upper))
        shares = np.mean(held, axis=0)
        cells = [f"{shares[:4].min():.3f} to {shares[:4].max():.3f}", *(f"{each:.3f}" for each in shares[4:])]
        print(f"| {name}{', robust' * (errors == 'robust')} | {design} | {' | '.join(cells)} |", flush=True)


def mean_is_covered(seed, rows, sigma, share):
    """Whether the one-sided 95% limit is above the mean of a log-normal sample."""
    y, limit = np.random.default_rng(seed).lognormal(0, sigma, rows), np.exp(sigma * stats.norm.ppf(share))
    if (y >= limit).sum() < 2:
        return np.nan
    ends = np.column_stack([np.where(y < limit, -np.inf, y), np.maximum(y, limit)])
    model = IntervalTargetRegressor(log_target=True, intercept_only=True).fit(None, ends)
    return model.estimate(None, "mean", level=0.9).upper[0] >= np.exp(sigma**2 / 2)


def mean(draws):
    """One log-normal sample, of which a share is below the detection limit. It needs two detects."""
    print("| Rows | Non-detects | sigma 0.5 | sigma 1 | sigma 2 |")
    for rows, share in ((20, 0.3), (20, 0.6), (50, 0.3), (50, 0.6), (400, 0.3)):
        cells = []
        for sigma in (0.5, 1, 2):
            held = [mean_is_covered(seed, rows, sigma, share) for seed in range(draws)]
            cells.append(f"{np.nanmean(held):.3f}")
        print(f"| {rows} | {share:.0%} | {' | '.join(cells)} |", flush=True)


def entry():
    from lifelines import LogLogisticAFTFitter, LogNormalAFTFitter, WeibullAFTFitter

    print("| Errors | Greatest difference from lifelines: estimates | Errors | Log-likelihood |")
    X, ends, given = sample_for_limits(np.random.default_rng(0), stats.gumbel_l, "entry")
    table = pd.DataFrame(
        {"x1": X[:, 0], "x2": X[:, 1], "time": ends[:, 0], "event": ends[:, 1] < np.inf, **given}
    )
    for name, fitter in (
        ("normal", LogNormalAFTFitter),
        ("logistic", LogLogisticAFTFitter),
        ("extreme", WeibullAFTFitter),
    ):
        theirs = fitter().fit(table, "time", "event", entry_col="entry", fit_options={"ftol": 1e-15})
        own = (
            IntervalTargetRegressor(log_target=True, options={"distribution": name})
            .fit(X, ends, **given)
            .summary()
        )
        # lifelines puts the intercept after the slopes, and may state log sigma with the other sign.
        expected = theirs.summary[["coef", "se(coef)"]].abs().to_numpy()[[2, 0, 1, 3]]
        gaps = np.abs(own[["estimate", "std_error"]].abs().to_numpy() - expected).max(axis=0)
        total = abs(own.attrs["log_likelihood"] - theirs.log_likelihood_)
        print(f"| {name} | {gaps[0]:.0e} | {gaps[1]:.0e} | {total:.0e} |")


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
    parser.add_argument("part", choices=["speed", "memory", "coverage", "limits", "mean", "entry", "bounds"])
    parser.add_argument("--rows", type=int, help="for speed, memory and limits")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--draws", type=int, default=500)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    {
        "speed": lambda: speed(asked.rows or 100_000, asked.repeats),
        "memory": lambda: memory(asked.rows or 100_000),
        "coverage": lambda: coverage(asked.draws),
        "limits": lambda: limits(2 * asked.draws, asked.rows or 400),
        "mean": lambda: mean(2 * asked.draws),
        "entry": entry,
        "bounds": lambda: bounds(asked.draws // 10),
    }[asked.part]()
