from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.linear_model import QuantileRegressor
from sklearn.svm import SVR

from intframe.contract import LinearConstraints, Status, Takes
from intframe_plugins.interval_targets import Minimax, Minimin
from support.intervals import SOLVERS, brackets, solve
from support.problems import problem

LOSSES = ["absolute", "pinball", "epsilon", "squared"]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", [{}, {"l1": 0.05}, {"l2": 0.1}], ids=str)
@pytest.mark.parametrize("method", [Minimax(), Minimin(margin=0.2), Minimin(pessimism=0.3)], ids=str)
def test_the_pyomo_and_piecewise_statements_agree(method, loss, penalty):
    method = replace(method, loss=loss, tau=0.8, epsilon=0.2)
    rows = brackets(open_ends=not method.pessimism)
    scaled = replace(problem(*rows, weights=1 + np.arange(40) % 3), **penalty)
    fast, slow = (solve(method, scaled, solver) for solver in SOLVERS)
    assert (fast.solver, fast.status, slow.status) == ("interior-point", Status.OPTIMAL, Status.OPTIMAL)
    totals = [result.objective + scaled.penalty(result.coefficients) for result in (fast, slow)]
    assert totals[0] == pytest.approx(totals[1], rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_pessimism_blends_the_least_and_the_greatest_loss_over_each_interval(loss):
    scaled, method = problem(*brackets()), Minimin(loss, tau=0.8, epsilon=0.2, pessimism=0.3)
    result = solve(method, scaled)
    residuals = np.linspace(scaled.lower, scaled.upper, 2001) - scaled.design @ result.coefficients[0]
    losses = method.residual_loss()(residuals)
    assert result.objective == pytest.approx(np.mean(0.7 * losses.min(0) + 0.3 * losses.max(0)), abs=2e-4)


def test_minimax_is_median_regression_on_the_midpoints_plus_the_mean_radius():
    features, lower, upper = brackets()
    scaled, middle = problem(features, lower, upper), (lower + upper) / 2
    errors = np.abs(middle - QuantileRegressor(alpha=0).fit(features, middle).predict(features))
    assert solve(Minimax(), scaled).objective * scaled.unit == pytest.approx(np.mean(errors + upper - middle))


@pytest.mark.parametrize("strategy", [Minimax, Minimin])
def test_both_svms_are_scikit_learns_on_points(strategy):
    scaled = replace(problem(*brackets()[:2]), l2=0.1)
    peer = SVR(kernel="linear", C=1 / (0.1 * 40), epsilon=0.3, tol=1e-9).fit(scaled.features, scaled.y)
    result = solve(strategy("epsilon", epsilon=0.3), scaled)
    assert result.coefficients[:, 1:] == pytest.approx(peer.coef_, abs=1e-4)


def test_a_margin_narrows_each_interval_but_not_past_its_midpoint():
    scaled = problem(np.zeros((3, 1)), [0, 0, 0])
    scaled = replace(scaled, lower=np.array([-4.0, 1.0, 3.0]), upper=np.array([0.0, 2.0, np.inf]))
    result = solve(Minimin("squared", margin=1.0), scaled)
    assert result.objective == pytest.approx(np.var([-1, 1.5, 4]))


def test_the_held_out_loss_is_free_of_the_margin():
    scaled = problem(*brackets(open_ends=True))
    result = solve(Minimin("squared"), scaled)
    assert Minimin("squared", margin=0.5).held_out_loss(scaled, result) == pytest.approx(result.objective)


@pytest.mark.parametrize("method", [Minimax(), Minimin(pessimism=0.01)])
def test_any_pessimism_refuses_open_ends(method):
    assert "infinite" in method.refusal(Takes.OPEN_ENDS)
    assert replace(method, pessimism=0.0).refusal(Takes.OPEN_ENDS) is None


@pytest.mark.parametrize("solver", SOLVERS)
class TestOpenEnds:
    @pytest.mark.parametrize("loss", LOSSES)
    def test_overlapping_intervals_give_no_loss_and_an_answer_inside_all(self, loss, solver):
        scaled = problem([[1], [2], [4]], [0, 1, 2], [10, 9, np.inf])
        result = solve(Minimin(loss), scaled, solver)
        predictions = scaled.design @ result.coefficients[0]
        assert result.objective == pytest.approx(0, abs=1e-9)
        assert predictions == pytest.approx(np.clip(predictions, scaled.lower, scaled.upper), abs=1e-6)

    def test_negative_zero_exact_and_open_ends_mix(self, solver):
        scaled = problem(np.ones((4, 1)), [-np.inf, 0, 3, 2], [-2, 1, np.inf, 2])
        assert solve(Minimin(), scaled, solver).objective * scaled.unit == pytest.approx(6 / 4)

    @pytest.mark.parametrize("loss", ["absolute", "squared"])
    def test_rows_open_at_both_ends_cost_nothing(self, loss, solver):
        scaled = problem(*brackets())
        scaled.lower[:10], scaled.upper[:10] = -np.inf, np.inf
        method, rest = Minimin(loss, margin=0.1), scaled.take(slice(10, None))
        assert solve(method, scaled, solver).objective == pytest.approx(0.75 * solve(method, rest).objective)
        assert solve(method, scaled.take(slice(10)), solver).objective == pytest.approx(0, abs=1e-9)

    @pytest.mark.parametrize("tau", [0.0, 1.0])
    def test_a_one_sided_pinball_loss_reaches_0(self, tau, solver):
        result = solve(Minimin("pinball", tau), problem(*brackets(open_ends=True)), solver)
        assert result.objective == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("strategy", [Minimin, Minimax])
@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_a_slope_held_at_0_gives_the_fit_without_its_feature(strategy, loss):
    def flatten(model):
        model.prediction_slope["x1"].fix(0)
        return model

    @dataclass(frozen=True)
    class Flat(strategy):
        def build(self, problem):
            return flatten(super().build(problem))

    features, lower, upper = brackets()
    scaled, without = problem(features, lower, upper), problem(features[:, 1:], lower, upper)
    flat = LinearConstraints(("flat",), np.array([[[0.0, 1, 0, 0]]]), np.zeros(1), np.zeros(1))
    best = solve(strategy(loss), without).objective
    for method, changes in (Flat, {}), (strategy, {"amend": flatten}), (strategy, {"constraints": flat}):
        result = solve(method(loss), replace(scaled, **changes))
        assert (result.status, result.objective) == (Status.OPTIMAL, pytest.approx(best))
        assert result.coefficients[0, 1] == pytest.approx(0, abs=1e-7)
