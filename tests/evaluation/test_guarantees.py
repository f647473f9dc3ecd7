import math

import numpy as np
import pytest
from scipy.stats import binomtest

from intframe import InputError, error_bound, sample_size, vc_dimension, width_bound
from intframe.api.evaluation import share_limits
from intframe.tasks.intervals.guarantees import crossing_bound
from support.methods import quick
from support.problems import fan


def test_the_error_bound_is_vapniks_at_ten_times_the_dimension():
    assert vc_dimension(4) == 50
    assert error_bound(0.1, 10_000, 4) == pytest.approx(
        0.1 + math.sqrt((50 * (math.log(400) + 1) + math.log(80)) / 1e4)
    )


@pytest.mark.parametrize(("features", "epsilon"), [(0, 0.9), (1, 0.1), (30, 0.01)])
def test_the_sample_size_is_the_least_that_meets_epsilon(features, epsilon):
    rows = sample_size(features, epsilon, 0.01)
    assert error_bound(0, rows, features, 0.01) <= epsilon < error_bound(0, rows - 1, features, 0.01)


@pytest.mark.parametrize("rows", [1, 5, 50, 100, 200])
def test_few_rows_give_a_vacuous_bound(rows):
    assert error_bound(0, rows, 20) > 1


def test_the_bounds_hold_on_new_rows():
    X, y = fan(40_000, 1)
    model = quick("surrogate", budget=1.5).fit(X[:20_000], y[:20_000])
    widths, (lower, upper) = np.diff(model.predict_interval(X[:20_000])), model.predict_interval(X[20_000:]).T
    error = np.mean((y[20_000:] < lower) | (y[20_000:] > upper))
    assert error < error_bound(1 - model.train_metrics_["coverage"], 20_000, 1) < 0.5
    assert (upper - lower).mean() < width_bound(widths.mean(), widths.max(), 20_000, 1) < widths.max()


@pytest.mark.parametrize("arguments", [(1, 0), (1, 0.1, 1), (-1, 0.1)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        sample_size(*arguments)


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_confidence_limits_are_scipys_exact_ones(hits):
    assert share_limits(hits / 20, 20) == pytest.approx(tuple(binomtest(hits, 20).proportion_ci()))


def test_the_crossing_bound_holds_for_the_worst_width_that_the_training_rows_allow():
    # On one uniform feature, that width reaches 0 at the outermost row, and is negative beyond it.
    features = np.random.default_rng(0).uniform(size=(2000, 200))
    crossing = np.maximum(features.min(axis=1), 1 - features.max(axis=1))
    assert np.quantile(crossing, 0.95) < crossing_bound(200, 1) < error_bound(0, 200, 1)
    assert crossing_bound(200, 1) == pytest.approx(2 * (2 * math.log2(200 * math.e) + math.log2(40)) / 200)
