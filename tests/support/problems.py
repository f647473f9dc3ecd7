"""Scaled problems made straight from arrays."""

import numpy as np

from intframe.contract.dataset import Dataset
from intframe.fit.scaling import Scaling


def dataset(features, lower=None, upper=None, weights=None, **fields):
    features = np.asarray(features, float)
    rows, columns = features.shape
    if lower is not None:
        fields["lower"] = np.asarray(lower, float)
        fields["upper"] = fields["lower"] if upper is None else np.asarray(upper, float)
    weights = np.ones(rows) if weights is None else np.asarray(weights, float)
    return Dataset(features, tuple(f"x{j + 1}" for j in range(columns)), weights, np.arange(rows), **fields)


def problem(features, lower=None, upper=None, budget=None, coverage=None, **fields):
    rows = dataset(features, lower, upper, **fields)
    return Scaling.learn(rows).problem(rows, budget, coverage)


def fan(rows, columns=3, seed=0):
    """Features, and a linear target whose noise grows with the first."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((rows, columns))
    signal = features @ rng.standard_normal(columns) / np.sqrt(columns)
    return features, signal + 0.5 * np.exp(0.4 * features[:, 0]) * rng.standard_normal(rows)
