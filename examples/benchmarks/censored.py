"""Censored regression: the speed of a fit with errors, and how often its confidence limits cover.

    python examples/benchmarks/censored.py speed       beside survreg (needs Rscript) and lifelines
    python examples/benchmarks/censored.py memory
    python examples/benchmarks/censored.py limits      how often each kind of confidence limits holds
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
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from intframe import InputError, IntervalTargetRegressor

LAWS = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}
CASES = (
    ("normal", "left", ""),
    ("normal", "floor", ""),
    ("extreme", "right", ""),
    ("logistic", "interval", "counts"),
    ("normal", "right", "entry"),
    ("extreme", "right", "entry"),
    ("logistic", "left", "scale"),
    ("extreme", "right", "robust"),
    ("logistic", "interval", "weights"),
    ("normal", "left", "pairs"),
    ("normal", "left", "sites"),
)
"""The errors, the censoring and the design of the simulations of limits."""
SIGMA = 0.6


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
    ends = censor(
        X @ rng.normal(0, 0.2, 20) + 0.7 * LAWS[distribution].rvs(size=rows, random_state=rng), censoring, rng
    )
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


def sample(rng, rows, name, censoring, design):
    """X, the ends and the further arguments of a fit. The target is exp(0.5 x1 - 0.3 x2 + SIGMA Z)."""
    size, given = 3 * rows, {}
    X = np.column_stack([rng.integers(2, size=size), rng.standard_normal(size)])
    noise = SIGMA * LAWS[name].rvs(size=size, random_state=rng)
    if design == "counts":
        X[:, 1] = X[:, 1].round()
    if design == "scale":
        noise *= np.exp(0.2 * (X[:, 1] - 1))
    if design == "weights":
        given["sample_weight"] = rng.uniform(0.5, 3, rows)
    if design in ("pairs", "sites"):  # The second feature and half of the variance belong to the group.
        groups = np.arange(size) // (2 if design == "pairs" else rows // 10)
        X[:, 1], noise = X[groups, 1], (noise + SIGMA * rng.standard_normal(size)[groups]) / np.sqrt(2)
        given["groups"] = groups[:rows]
    y = X @ [0.5, -0.3] + noise
    entry = rng.normal(-0.8, 0.6, size) if design == "entry" else np.full(size, -np.inf)
    seen = np.flatnonzero(y > entry)[:rows]
    X, y, entry = X[seen], y[seen], entry[seen]
    ends = np.column_stack([np.maximum(y, -0.3)] * 2) if censoring == "floor" else censor(y, censoring, rng)
    if design == "entry":
        last, given["entry"] = entry + rng.exponential(2.5, rows), np.exp(entry)
        ends = np.column_stack([np.minimum(y, last), np.where(y > last, np.inf, y)])
    if design == "counts":
        kinds, given["counts"] = np.unique(np.hstack([X, ends]), axis=0, return_counts=True)
        X, ends = kinds[:, :2], kinds[:, 2:]
    return X, np.where(np.isinf(ends), ends, np.exp(ends)), given


def held_by_draw(draws, rows, name, censoring, design):
    """Whether each draw's 95% limits held each true value, if it gave any. The point is x = (1, 1)."""
    law, least = LAWS[name], np.exp(-0.3) if censoring == "floor" else None
    z = np.linspace(-60, 60, 120_001)
    mean = np.trapezoid(np.maximum(np.exp(0.2 + SIGMA * z), least or 0) * law.pdf(z), z)
    truth = {"intercept": 0, "x1": 0.5, "x2": -0.3, "log(sigma)": np.log(SIGMA) - 0.2 * (design == "scale")}
    asked = {
        "mean": ({"what": "mean"}, mean),
        "quantile": ({"quantile": 0.9}, np.exp(0.2 + SIGMA * law.ppf(0.9))),
        "chance": ({"exceeds": 1.5}, law.sf((np.log(1.5) - 0.2) / SIGMA)),
    }
    options = {"distribution": name, "scale": "features" if design == "scale" else "constant"}
    model, held = IntervalTargetRegressor(log_target=True, min=least, l2=0, options=options), []
    errors = "robust" if design == "robust" else None
    for seed in range(draws):
        X, ends, given = sample(
            np.random.default_rng([seed, rows, CASES.index((name, censoring, design))]),
            rows,
            name,
            censoring,
            design,
        )
        table = model.fit(X, ends, **given).summary(errors=errors)
        found = {term: (table.loc[term], value) for term, value in truth.items()}
        with suppress(InputError):  # The likelihood has no maximum, or the fitted tail no mean.
            found["contrast"] = model.contrast("x1 - x2", errors=errors), 0.8
            for what, (own, value) in reversed(asked.items()):
                found[what] = model.estimate([[1, 1]], **own, errors=errors).iloc[0], value
        held.append(
            {
                what: float(row.lower <= value <= row.upper)
                for what, (row, value) in found.items()
                if pd.notna(row.lower)
            }
        )
        wald = (table.estimate - pd.Series(truth)).abs() / table.std_error
        held[-1]["Wald"] = (wald.dropna() <= stats.norm.ppf(0.975)).mean()
    return pd.DataFrame(held)


def limits(draws, rows):
    """A line for each case. `Wald` is the mean for the coefficients without the correction."""
    shares, missing = {}, 0
    for case in CASES:
        held = held_by_draw(draws, rows, *case)
        shares[" ".join(case)], missing = held.mean(), missing + held.isna().sum()
    table = pd.DataFrame(shares).T
    table["all"] = table.drop(columns="Wald").mean(axis=1)
    table.loc["all"] = table.mean()
    print(table.round(3).to_string(), f"Draws without limits: {missing.to_dict()}", sep="\n")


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
    for rows, share in ((20, 0.3), (20, 0.6), (50, 0.3), (50, 0.6)):
        cells = []
        for sigma in (0.5, 1, 2):
            held = [mean_is_covered(seed, rows, sigma, share) for seed in range(draws)]
            cells.append(f"{np.nanmean(held):.3f}")
        print(f"| {rows} | {share:.0%} | {' | '.join(cells)} |", flush=True)


def entry():
    from lifelines import LogLogisticAFTFitter, LogNormalAFTFitter, WeibullAFTFitter

    print("| Errors | Greatest difference from lifelines: estimates | Errors | Log-likelihood |")
    X, ends, given = sample(np.random.default_rng(0), 400, "extreme", "right", "entry")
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
            y = X @ [0.5, -0.3] + 0.7 * np.log(rng.exponential(size=4000))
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
    parser.add_argument("part", choices=["speed", "memory", "limits", "mean", "entry", "bounds"])
    parser.add_argument("--rows", type=int, help="for speed, memory and limits")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--draws", type=int, default=500)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    {
        "speed": lambda: speed(asked.rows or 100_000, asked.repeats),
        "memory": lambda: memory(asked.rows or 100_000),
        "limits": lambda: limits(asked.draws, asked.rows or 50),
        "mean": lambda: mean(2 * asked.draws),
        "entry": entry,
        "bounds": lambda: bounds(asked.draws // 10),
    }[asked.part]()
