import warnings
from dataclasses import dataclass

import numpy as np
import pytest

from intframe import IntervalFeatureClassifier, IntervalPredictor, IntervalTargetRegressor, IntframeWarning
from intframe.contract import Method, Result, Status, Task, Tunable, constant_interval, option
from intframe.tasks.targets import best_point
from support.methods import quick
from support.problems import fan, problem


@dataclass(frozen=True)
class Shift(Method):
    """Predicts its option, whatever the data."""

    name, task = "shift", Task.INTERVAL_TARGETS
    by: Tunable = option("cv", "a distance above the median", target_units=True)

    def grid(self, name, problem):
        return [value / problem.unit for value in range(-6, 7)]

    def solve(self, problem, session):
        return Result(("prediction",), np.array([[self.by, 0.0]]), 0.0, Status.FEASIBLE, "none")


@pytest.mark.parametrize("sign", [1, -1])
def test_the_walk_finds_the_best_of_a_grid_and_reports_it_in_the_targets_units(sign):
    y = sign * np.repeat([0.0, 1, 2, 18, 4], 10)  # the mean is 3 beyond the median
    model = IntervalTargetRegressor(Shift).fit(np.arange(50.0)[:, None], y)
    assert model.tuned_ == {"by": pytest.approx(3 * sign)}
    assert model.predict([[0.0]]) == pytest.approx([5 * sign])


def test_many_useless_features_get_more_ridge_than_a_few_good_ones():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 40))
    noisy = IntervalPredictor("linreg", budget=3).fit(X, rng.standard_normal(80))
    clean = IntervalPredictor("linreg", budget=0.3).fit(X[:, :2], X[:, 0] + 0.1 * rng.standard_normal(80))
    assert noisy.tuned_["l2"] >= 1 > 0.1 > clean.tuned_["l2"]


def test_the_same_seed_gives_the_same_model_and_another_does_not():
    X, y = fan(100)
    first, again, other = (
        IntervalPredictor(random_state=seed).fit(X, y).predict_interval(X) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_folds_that_are_too_small_do_not_refuse_the_whole_fit():
    assert IntervalPredictor("absconf").fit(*fan(28)).result_.status == "optimal"


def test_one_row_cannot_be_tuned_and_says_so():
    with pytest.warns(IntframeWarning, match="too few rows"):
        model = IntervalPredictor("surrogate", budget=1).fit([[1.0]], [2.0])
    assert model.predict([[1.0]]) == pytest.approx([2], abs=0.5)


@pytest.mark.parametrize(
    "model",
    [IntervalPredictor("surrogate", budget=2), IntervalTargetRegressor(l2="cv"), IntervalFeatureClassifier()],
)
def test_only_a_fit_that_learns_nothing_is_called_no_better_than_a_constant(model):
    X, y = fan(400)
    y = y > 0 if isinstance(model, IntervalFeatureClassifier) else y
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
        assert not [w for w in caught if "constant" in str(w.message)]
        model.fit(X, np.random.default_rng(0).permutation(y))
        assert [w for w in caught if "no better than a constant on 400 held-out rows" in str(w.message)]


@pytest.mark.parametrize("seed", range(5))
def test_the_constant_baselines_are_the_best_constants(seed):
    X, y = fan(25, seed=seed)
    posed = problem(X, y, budget=1.0)
    most = max(((low <= posed.y) & (posed.y <= low + posed.budget)).sum() for low in posed.y)
    assert posed.covered(*np.array(constant_interval(posed))[:, None]).sum() == most
    ordered = np.sort(posed.y)
    assert constant_interval(problem(X, y, coverage=0.8))[1] == pytest.approx(
        (ordered[19:] - ordered[:6]).min()
    )
    assert best_point(y, y, np.ones(25)) == pytest.approx(y.mean())


def test_to_pyomo_is_the_model_of_the_fit_and_can_be_extended():
    import pyomo.environ as pyo

    X, y = fan(60, 2)
    X, y = 100 + 7 * X, 50 + 1000 * y
    estimator = quick("surrogate", coverage=0.8).fit(X, y)
    model, solver = estimator.to_pyomo(X, y), pyo.SolverFactory("appsi_highs")
    solver.solve(model)
    assert pyo.value(model.objective) == pytest.approx(estimator.result_.objective, rel=1e-6)
    assert pyo.value(model.slope_in_data_units["centre", "x2"]) == pytest.approx(
        estimator.coef_[0, 1], rel=1e-4
    )
    assert pyo.value(model.intercept_in_data_units["centre"]) == pytest.approx(
        estimator.intercept_[0], rel=1e-4
    )
    model.flat = pyo.Constraint(expr=model.slope_in_data_units["width", "x1"] == 0)
    solver.solve(model)
    assert pyo.value(model.objective) > estimator.result_.objective
