from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.stats import norm

from intframe.contract import InputError, Status
from intframe.preprocessing.scaling import Scaling
from intframe.solvers.session import open_session
from intframe_plugins.interval_targets import Tobit
from intframe_plugins.interval_targets.normal import likelihood
from support.intervals import brackets, solve
from support.problems import dataset, fan, problem

INF = np.inf
X1 = [-1, -0.3, 0.3, -1.2, 0.2, 0, 0.1, 1.1, -1.2, 1.3, -0.7, -1.1, -0.7, 0.3, 0.2, -0.3]
X2 = [2, 5, 3, 3, 9, 2, 6, 2, 3, 8, 2, 6, 4, 3, 0, 1]
LOWER = [9.1, 5, -INF, 11, 7.4, 10, -INF, 26, 11.2, 15, -INF, 6, 15, 15, -INF, 18]
UPPER = [9.1, 10, 23, INF, 7.4, 15, 17, INF, 11.2, 20, 13, INF, 15, 20, 19, INF]

# From R's survival 3.5.3, with NA for the open ends:
#   fit <- survreg(Surv(lower, upper, type = "interval2") ~ x1 + x2, weights = w, dist = "gaussian",
#                  control = survreg.control(rel.tolerance = 1e-13))
#   c(coef(fit), fit$scale, fit$loglik[2])
SURVREG = [
    (np.ones(16), [19.4091357761, 4.9687220993, -1.1862245764, 3.4352252981, -20.3935708195]),
    (1 + np.arange(16) % 3, [18.07378618651, 4.59976878229, -0.98940053018, 3.43819734432, -37.34504623711]),
]


def fit(*columns, **fields):
    rows = dataset(*columns, **fields)
    scaling = Scaling.learn(rows)
    return scaling.restore(solve(Tobit(), scaling.problem(rows)), degree=0)


@pytest.mark.parametrize(("weights", "reference"), SURVREG)
def test_tobit_equals_survreg(weights, reference):
    result = fit(np.column_stack([X1, X2]), LOWER, UPPER, weights=weights)
    found = [*result.coefficients[0], result.details["sigma"], -result.objective * weights.sum()]
    assert result.status is Status.OPTIMAL
    assert found == pytest.approx(reference, rel=1e-8)


@pytest.mark.parametrize("noise", [1e-7, 1.0, 1e9])
def test_on_exact_rows_it_is_least_squares(noise):
    features, y = fan(50)
    y = features @ [1, 2, 3] + noise * y
    coefficients, squares, *_ = np.linalg.lstsq(np.column_stack([np.ones(50), features]), y)
    result = fit(features, y)
    assert result.coefficients[0] == pytest.approx(coefficients, rel=1e-6)
    assert result.details["sigma"] == pytest.approx(np.sqrt(squares[0] / 50), rel=1e-6)


@pytest.mark.parametrize("penalty", [{"l2": 0.3}, {"l1": 0.2}, {"l1": 0.05, "l2": 0.1}], ids=str)
def test_a_penalised_fit_is_as_good_as_a_general_search_finds(penalty):
    scaled = replace(problem(*brackets(open_ends=True)), **penalty)

    def total(point):
        fitted = norm(scaled.design @ point[:-1], point[-1])
        chances = fitted.cdf(scaled.upper) - fitted.cdf(scaled.lower)
        chances = np.where(scaled.lower == scaled.upper, fitted.pdf(scaled.lower), chances)
        return -np.log(chances).mean() + scaled.penalty(point[None, :-1] / point[-1])

    result = solve(Tobit(), scaled)
    found = np.append(result.coefficients, result.details["sigma"] / scaled.unit)
    assert result.status is Status.OPTIMAL
    assert total(found) <= minimize(total, found + 0.02, method="SLSQP", tol=1e-11).fun + 1e-10


def test_a_large_l1_penalty_gives_slopes_of_exactly_0():
    assert not solve(Tobit(), replace(problem(*brackets()), l1=2.0)).coefficients[0, 1:].any()


@pytest.mark.parametrize("l1", [0.0, 0.01])
def test_collinear_and_constant_columns_change_nothing(l1):
    features, lower, upper = brackets(open_ends=True)
    wider = np.column_stack([features, -2 * features[:, 0], np.ones(40)])
    plain, redundant = (solve(Tobit(), replace(problem(x, lower, upper), l1=l1)) for x in (features, wider))
    assert redundant.status is Status.OPTIMAL
    assert redundant.objective == pytest.approx(plain.objective)


@pytest.mark.parametrize(
    ("lower", "upper", "reason"),
    [
        pytest.param([0, 1, 2, 3], [10, 9, INF, 8], "no maximum", id="all overlap"),
        pytest.param([1, 1, 1, 3], [1, 1, 1, 3], "no maximum", id="a perfect fit"),
        pytest.param([5, 5, 5, 5], [5, 5, 5, 5], "no maximum", id="a constant target"),
        pytest.param([1, 2, 4, 3], [1, 2, 4, INF], "no maximum", id="a category that is all censored"),
        pytest.param([1, 2, 4, 3], [INF] * 4, "sigma", id="no upper end"),
        pytest.param([0, -INF, 0, -INF], [INF, 0, INF, 0], "no finite estimate", id="one threshold"),
        pytest.param([4, -INF, 3, -INF], [INF, 0, INF, 1], "no finite estimate", id="contrary thresholds"),
        pytest.param([-INF] * 4, [INF] * 4, "no finite estimate", id="no ends"),
    ],
)
def test_a_likelihood_without_a_maximum_is_not_called_optimal(lower, upper, reason):
    result = fit([[0], [0], [0], [1]], lower, upper)
    assert result.status is Status.FEASIBLE
    assert reason in result.notes[0]
    assert np.isfinite([result.objective, result.details["sigma"]]).all()


def test_overlapping_intervals_give_no_loss_and_an_answer_inside_all():
    result = fit(np.ones((3, 1)), [0, 1, 2], [10, 9, INF])
    assert result.objective == pytest.approx(0, abs=1e-9)
    assert 2 <= result.coefficients[0, 0] <= 9


def test_an_end_that_is_very_far_away_acts_as_an_open_one():
    features, lower, upper = brackets(open_ends=True)
    far, opened = (
        fit(features, np.maximum(lower, -1e200), np.minimum(upper, 1e12)),
        fit(features, lower, upper),
    )
    assert far.status is Status.OPTIMAL
    assert far.coefficients == pytest.approx(opened.coefficients)


@pytest.mark.parametrize("start", [-300.0, -40.0, -0.5, 3.0, 40.0, 300.0])
@pytest.mark.parametrize("width", [1e-10, 1e-5, 1e-3, 1.0])
def test_the_likelihood_equals_quadrature_in_far_tails_and_on_narrow_intervals(start, width):
    end = start + width
    peak = np.clip(0, start, end)
    mass, first = (quad(lambda z, k=k: z**k * np.exp((peak**2 - z**2) / 2), start, end)[0] for k in (0, 1))
    found = likelihood(np.array([start]), np.array([end]), np.zeros(1), 1.0)
    assert found.loss[0] == pytest.approx(-norm.logpdf(peak) - np.log(mass))
    assert found.moments[0, 0] == pytest.approx(first / mass, abs=1e-9, rel=1e-6)


def test_the_gradient_is_the_derivative_times_sigma_squared():
    scaled = problem(*brackets(open_ends=True))
    result = solve(Tobit(), scaled)
    predictions, sigma = scaled.design @ result.coefficients[0], result.details["sigma"] / scaled.unit
    above, below = (
        likelihood(scaled.lower, scaled.upper, predictions + h, sigma).loss for h in (1e-5, -1e-5)
    )
    assert Tobit().gradient(scaled, predictions) == pytest.approx(sigma**2 * (above - below) / 2e-5, abs=1e-7)


def test_the_time_limit_leaves_a_feasible_fit():
    assert Tobit().solve(problem(*brackets()), open_session(seconds=0)).status is Status.FEASIBLE


def test_there_is_nothing_to_export():
    with pytest.raises(InputError, match="no Pyomo model"):
        Tobit().build(problem(*brackets()))


def test_a_small_penalty_gives_a_rare_censored_category_a_maximum():
    features, lower, upper = brackets(rows=5000, open_ends=True)
    scaled = problem(np.column_stack([features, np.arange(5000) == 2]), lower, upper)
    assert solve(Tobit(), scaled).status is Status.FEASIBLE
    assert solve(Tobit(), replace(scaled, l2=1e-6)).status is Status.OPTIMAL
