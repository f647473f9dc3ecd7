import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import CensoredData, ecdf

from intframe.tasks.targets.turnbull import turnbull


def test_on_right_censored_rows_it_is_kaplan_meier():
    times, limits = np.random.default_rng(0).exponential(size=(2, 200)).round(1)
    seen, censored = np.minimum(times, limits), times > limits
    start, end, masses = turnbull(seen, np.where(censored, np.inf, seen), np.ones(200))
    expected = ecdf(CensoredData.right_censored(seen, censored)).cdf.evaluate(start)
    exact = start == end
    assert np.cumsum(masses)[exact] == pytest.approx(expected[exact], abs=1e-6)


def test_no_distribution_on_a_grid_is_more_likely():
    rng = np.random.default_rng(1)
    lower, weights = rng.integers(0, 9, 40).astype(float), rng.uniform(1, 3, 40)
    upper = lower + rng.choice([0, 1, 3, np.inf], 40)
    lower[:5] = -np.inf

    def loss(points, masses):
        inside = (points == upper[:, None]) | ((lower[:, None] < points) & (points < upper[:, None]))
        return -np.average(np.log(inside @ masses / masses.sum()), weights=weights)

    grid, (_, end, found) = np.arange(-1, 13, 0.5), turnbull(lower, upper, weights)
    best = minimize(lambda masses: loss(grid, masses), np.ones(28), bounds=[(1e-12, None)] * 28, tol=1e-12)
    assert loss(end, found) == pytest.approx(best.fun, abs=1e-6)
