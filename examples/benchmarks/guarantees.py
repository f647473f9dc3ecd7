"""Simulations of the stronger guarantees: overlapping groups beside MAPIE, assurance, and several targets.

python examples/benchmarks/guarantees.py [--sections groups,assurance,joint]
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from intframe import IntervalPredictor, JointIntervalPredictor
from intframe.metrics import joint_coverage

LEVEL = 0.9


def grouped(rows, rng, slope=0.0):
    """Rows, targets, true means and noise. A flag and a category change the noise, and so may x."""
    X = pd.DataFrame(
        {"x": rng.normal(size=rows), "flag": 1 * (rng.random(rows) < 0.3), "kind": rng.integers(3, size=rows)}
    )
    mean, noise = 2 * X["x"] + X["flag"], (1 + 2 * X["flag"]) * (1 + X["kind"] / 2) * np.exp(slope * X["x"])
    return X, mean + noise * rng.normal(size=rows), mean, noise


def chances(edges, mean, noise):
    """Each row's true chance of being covered."""
    lower, upper = np.asarray(edges).reshape(-1, 2).T
    return pd.Series(norm.cdf(upper, mean, noise) - norm.cdf(lower, mean, noise))


def groups(runs=40):
    """Both tools get the same line, fitted to 2,000 rows, and calibrate on the same 800."""
    from mapie.conditional_conformal_prediction import ConditionalSplitConformalRegressor

    def indicators(X):
        return np.c_[np.asarray(X)[:, 1], np.eye(3)[np.asarray(X)[:, 2].astype(int)]]

    records = []
    for slope, seed in product((0.0, 0.5), range(runs)):
        rng = np.random.default_rng(seed)
        train, held = grouped(2000, rng, slope)[:2], grouped(800, rng, slope)[:2]
        new, _, mean, noise = grouped(150, rng, slope)
        line = LinearRegression().fit(*train)
        peer = ConditionalSplitConformalRegressor(indicators, line, LEVEL).conformalize(*held)
        edges = {"MAPIE, conditional": peer.predict_interval(new)[1]}
        for name, keywords in {
            "default": {"calibrate_by": ["flag", "kind"]},
            "constant widths": {"method": "linreg", "calibrate_by": ["flag", "kind"]},
            "constant widths, one factor": {"method": "linreg"},
        }.items():
            model = (
                IntervalPredictor(estimator=FrozenEstimator(line), **keywords).fit(*train).calibrate(*held)
            )
            edges[name] = model.predict_interval(new)
        for name, own in edges.items():
            covered = chances(own, mean, noise)
            shares = {
                f"{by}={key}": share
                for by in ("flag", "kind")
                for key, share in covered.groupby(new[by]).mean().items()
            }
            records.append(
                {
                    "slope": slope,
                    "intervals": name,
                    **shares,
                    "width": np.diff(np.asarray(own).reshape(-1, 2)).mean(),
                }
            )
    return pd.DataFrame(records).groupby(["slope", "intervals"], sort=False).mean()


def assurance(runs=2000):
    """One fit is calibrated many times. A calibration's coverage is its mean true chance on 5,000 rows."""
    rng, records = np.random.default_rng(0), []
    new, _, mean, noise = grouped(5000, rng)
    for rows, asked in (200, None), (200, 0.95), (1000, 0.95):
        model = IntervalPredictor("surrogate", assurance=asked).fit(*grouped(2000, rng)[:2])
        edges = (model.calibrate(*grouped(rows, rng)[:2]).predict_interval(new) for _ in range(runs))
        covered = np.array([chances(each, mean, noise).mean() for each in edges])
        records.append(
            {"rows": rows, "assurance": asked, "short": np.mean(covered < LEVEL), "coverage": covered.mean()}
        )
    return pd.DataFrame(records)


def joint(runs=10, targets=3):
    """The default fit to 2,000 rows, against the same fit of each target at Bonferroni's level."""

    def draw(rows, correlation, rng):
        X = rng.normal(size=(rows, 3))
        noise = correlation**0.5 * rng.normal(size=(rows, 1)) + (1 - correlation) ** 0.5 * rng.normal(
            size=(rows, targets)
        )
        return X, (X + noise * np.exp(X[:, :1] / 3)) * [1, 10, 100]

    records = []
    for correlation, seed in product((0, 0.5, 0.9), range(runs)):
        rng = np.random.default_rng(seed)
        (X, Y), (new, truth) = draw(2000, correlation, rng), draw(5000, correlation, rng)
        ours = JointIntervalPredictor().fit(X, Y).predict_interval(new)
        alone = IntervalPredictor(coverage=1 - (1 - LEVEL) / targets)
        theirs = np.stack([alone.fit(X, y).predict_interval(new) for y in Y.T], axis=2)
        ratio = np.mean(np.diff(ours, axis=1).mean(axis=0) / np.diff(theirs, axis=1).mean(axis=0))
        shares = {"joint": joint_coverage(truth, ours), "Bonferroni": joint_coverage(truth, theirs)}
        records.append({"correlation": correlation, **shares, "width over Bonferroni's": ratio})
    return pd.DataFrame(records).groupby("correlation").mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", default="groups,assurance,joint")
    warnings.simplefilter("ignore")
    for section in parser.parse_args().sections.split(","):
        print(
            {"groups": groups, "assurance": assurance, "joint": joint}[section]().round(3).to_string(),
            flush=True,
        )
