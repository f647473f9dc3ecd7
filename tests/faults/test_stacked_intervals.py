"""A stack's training terms must know no more about a censored row than they will about a new one."""

import numpy as np

from intframe import IntervalTargetRegressor


def test_open_targets_do_not_leak_into_their_own_terms():
    rng = np.random.default_rng(0)
    X, limits = rng.standard_normal((3600, 6)), rng.standard_normal(3600)
    above = X[:, 0] + rng.standard_normal(3600) > limits
    ends = np.c_[np.where(above, limits, -np.inf), np.where(above, np.inf, limits)]
    line, stack = (
        IntervalTargetRegressor(basis=basis, l2=1e-4).fit(X[:600], ends[:600]).predict(X[600:])
        for basis in ("linear", "boosted")
    )
    # The truth is a line. A stack that trusts a leaking term has three times the line's error.
    assert np.std(stack - X[600:, 0]) < 2 * np.std(line - X[600:, 0])
