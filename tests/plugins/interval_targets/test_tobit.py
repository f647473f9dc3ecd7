from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.stats import gumbel_l, logistic, norm, ortho_group, t

from intframe.contract import (
    InfeasibleError,
    InputError,
    LinearConstraints,
    Status,
)
from intframe.fit.scaling import Scaling
from intframe.solvers.session import open_session
from intframe_plugins.interval_targets import Tobit
from support.intervals import brackets, solve
from support.problems import dataset, fan, problem

INF = np.inf
LAWS = {"normal": norm(), "logistic": logistic(), "extreme": gumbel_l(), "t": t(4)}


def fit(*columns, method=Tobit(), **fields):  # noqa: B008
    rows = dataset(*columns, **fields)
    scaling = Scaling.learn(rows)
    return scaling.restore(solve(method, scaling.problem(rows)), degree=0)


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


def limited(scaled, *rows):
    """The problem with constraints given as (lower, coefficients, upper)."""
    lower, matrix, upper = (np.array(part, float) for part in zip(*rows, strict=True))
    return replace(
        scaled, constraints=LinearConstraints(tuple("abc"[: len(rows)]), matrix[:, None], lower, upper)
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"l2": 0.1},
        {"l1": 0.05},
        {"scale": "features"},
        {"distribution": "extreme"},
        {"distribution": "t"},
    ],
    ids=str,
)
def test_side_constraints_hold_and_their_duals_are_the_objectives_slopes(settings):
    penalty = {name: value for name, value in settings.items() if name in ("l1", "l2")}
    method = Tobit(**({} if penalty else settings))
    scaled = replace(problem(*brackets(80, open_ends=True)), **penalty)
    free = solve(method, scaled).coefficients[0]

    def solved(first, second):
        rows = (-INF, [0, 1, 0, 0], first), (second, [0.6, 0, 0.8, 0], second), (-9, [0, 0, 0, 1], 9)
        result = solve(method, limited(scaled, *rows))
        assert not result.notes
        return result, result.objective + scaled.penalty(
            result.coefficients / np.exp(result.error_model.log_scale[0])
        )

    first, second = free[1] - 0.2, free @ [0.6, 0, 0.8, 0] + 0.1
    result, total = solved(first, second)
    assert result.coefficients[0] @ [[0, 0.6], [1, 0], [0, 0.8], [0, 0]] == pytest.approx([first, second])
    slopes = [(solved(first + a, second + b)[1] - total) / 1e-6 for a, b in 1e-6 * np.eye(2)]
    assert result.duals == pytest.approx({"a": slopes[0], "b": slopes[1], "c": 0}, rel=1e-3)


def test_fixing_a_slope_is_fitting_with_an_offset():
    scaled = problem(*brackets(open_ends=True))
    offset = 0.3 * scaled.design[:, 3]
    shifted = replace(
        scaled, design=scaled.design[:, :3], lower=scaled.lower - offset, upper=scaled.upper - offset
    )
    fixed = limited(scaled, (0.3, [0, 0, 0, 1], 0.3))
    found, expected = solve(Tobit(), fixed), solve(Tobit(), shifted)
    assert found.coefficients[0] == pytest.approx([*expected.coefficients[0], 0.3])
    kept = np.ix_([0, 1, 2, 4], [0, 1, 2, 4])
    assert Tobit().covariance(fixed, found)[kept] == pytest.approx(Tobit().covariance(shifted, expected))


def test_a_constraint_can_give_a_probit_its_sigma():
    features, y = fan(300)
    scaled = problem(features, np.where(y > 0, 0, -INF), np.where(y > 0, INF, 0))
    probit = solve(Tobit(), scaled)
    slope = 2 * probit.coefficients[0, 1]
    result = solve(Tobit(), limited(scaled, (slope, [0, 1, 0, 0], slope)))
    assert result.status is Status.OPTIMAL
    assert result.details["sigma"] == pytest.approx(2 * probit.details["sigma"])


def test_constraints_that_cannot_be_kept_are_refused():
    scaled = problem(*brackets())
    with pytest.raises(InfeasibleError):
        solve(Tobit(), limited(scaled, (1, [0, 1, 0, 0], INF), (-INF, [0, 1, 0, 0], 0.5)))
    with pytest.raises(InputError, match="no Pyomo model"):
        solve(Tobit(), replace(scaled, amend=print))


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("censoring", ["left", "right", "interval"])
def test_the_scale_model_and_its_errors_equal_an_independent_maximisation(name, censoring):
    features, y = fan(150, columns=1)
    lower, upper = {
        "left": (np.where(y < -0.3, -INF, y), np.maximum(y, -0.3)),
        "right": (np.minimum(y, 0.3), np.where(y > 0.3, INF, y)),
        "interval": (np.floor(2 * y) / 2, np.floor(2 * y) / 2 + 0.5),
    }[censoring]
    scaled, law, method = problem(features, lower, upper), LAWS[name], Tobit(name, "features")

    def losses(points):
        location, sigma = points[..., :2] @ scaled.design.T, np.exp(points[..., 2:] @ scaled.design.T)
        start, end = (scaled.lower - location) / sigma, (scaled.upper - location) / sigma
        density = law.pdf(np.where(lower == upper, start, 0)) / sigma
        return -np.log(np.where(lower == upper, density, law.cdf(end) - law.cdf(start)))

    def scores(point, step=1e-4):
        steps = step * np.eye(4)
        return (losses(point[..., None, :] + steps) - losses(point[..., None, :] - steps)) / (2 * step)

    best = minimize(lambda p: losses(p).mean(), np.zeros(4), jac=lambda p: scores(p).mean(-1), tol=1e-8).x
    inverse = np.linalg.inv(
        (scores(best + 1e-4 * np.eye(4)) - scores(best - 1e-4 * np.eye(4))).sum(-1) / 2e-4
    )
    result = solve(method, scaled)
    assert (result.status, result.notes) == (Status.FEASIBLE, ())
    assert np.append(result.coefficients, result.error_model.log_scale) == pytest.approx(best, abs=1e-6)
    assert np.diag(method.covariance(scaled, result)) == pytest.approx(np.diag(inverse), rel=1e-5)
    by_group = scores(best).reshape(4, 50, 3).sum(-1)
    sandwich = method.covariance(replace(scaled, groups=np.arange(150) // 3), result)
    assert np.diag(sandwich) == pytest.approx(np.diag(inverse @ by_group @ by_group.T @ inverse), rel=1e-5)


def test_a_row_with_a_sigma_of_its_own_leaves_no_maximum():
    features, y = fan(40)
    result = solve(Tobit(scale="features"), problem(np.column_stack([features, np.arange(40) == 0]), y))
    assert "no maximum" in result.notes[0]


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("outlier", [-1e9, -300.0, 300.0, 1e9])
def test_a_far_outlier_does_not_stop_the_search(name, outlier):
    features, lower, upper = brackets(400, open_ends=True)
    clean = fit(features, lower, upper, method=Tobit(name))
    lower[0] = upper[0] = outlier
    result = fit(features, lower, upper, method=Tobit(name))
    assert not result.notes
    assert name != "t" or result.coefficients == pytest.approx(clean.coefficients, abs=0.01)


def test_one_far_outlier_among_many_rows_does_not_stop_the_search_under_extreme_errors():
    features, y = fan(100_000, columns=1)
    y[5] = 1e4
    assert fit(features, y, method=Tobit("extreme")).status is Status.OPTIMAL


def test_a_start_from_a_sample_ends_at_the_same_maximum():
    features, y = fan(10_100, columns=1)
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(y)), features]), y)[0]
    assert fit(features, y).coefficients[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("constrained", [False, True])
def test_a_wide_table_gives_the_fit_of_its_rows_twice_over(constrained):
    features, y = fan(12, columns=20)
    wide = replace(problem(features, np.floor(y), np.floor(y) + 1), l2=0.1)
    wide = limited(wide, (0.5, np.eye(21)[3], INF)) if constrained else wide
    found, expected = solve(Tobit(), wide), solve(Tobit(), wide.take(np.arange(24) % 12))
    assert found.coefficients == pytest.approx(expected.coefficients, abs=1e-7)
    assert found.duals == pytest.approx(expected.duals, rel=1e-4)


def test_a_step_that_would_outlast_the_time_limit_is_refused():
    with pytest.raises(InputError, match="2,000 unknowns"):
        Tobit().solve(replace(problem(*fan(12, columns=2000)), l1=0.1), open_session(seconds=3))


@pytest.mark.parametrize(("scale", "l2"), [("constant", 0.0), ("constant", 0.01), ("features", 0.1)])
def test_a_large_category_gives_the_fit_of_the_same_columns_rotated(scale, l2):
    """A rotation leaves the likelihood and the l2 penalty as they are, and makes the dummies dense."""
    features, y = fan(600)
    dummies = np.eye(60)[np.arange(600) % 60]
    sparse = replace(problem(np.column_stack([dummies, features]), np.floor(y), np.floor(y) + 1), l2=l2)
    rotation = block_diag(1, ortho_group.rvs(63, random_state=0))
    found, expected = (
        solve(Tobit(scale=scale), replace(sparse, design=design))
        for design in (sparse.design, sparse.design @ rotation)
    )
    assert not found.notes
    assert found.coefficients == pytest.approx(expected.coefficients @ rotation.T, abs=1e-8)
