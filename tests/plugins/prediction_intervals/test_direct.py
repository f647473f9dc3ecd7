from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.optimize import linprog

from intframe import InputError, IntervalPredictor
from intframe.contract import InfeasibleError, LinearConstraints, SolveError, Status
from intframe.solvers.session import open_session
from intframe_plugins.prediction_intervals.direct import Direct
from support.problems import fan, problem

X, Y = fan(200)
PLANE = X @ (1.0, 2.0, 3.0)
AWKWARD = {
    "one row": (X[:1], Y[:1]),
    "two rows": (X[:2], Y[:2]),
    "no features": (X[:, :0], Y),
    "constant target": (X, np.full(200, 3.0)),
    "no noise": (X, PLANE),
    "outliers": (X, np.r_[[1e12] * 3, Y[3:]]),
    "a fifth outliers": (X, np.r_[[-1e12] * 40, Y[40:]]),
    "a wild row": (np.r_[[[1e6] * 3], X[1:]], Y),
    "more features than rows": fan(20, 60),
    "collinear and constant columns": (np.c_[X, X, np.ones(200)], Y),
    "mostly zeros": (X, np.maximum(Y - 1, 0)),
    "interval targets": (X, Y - 0.3, Y + np.abs(X[:, 1])),
}
both_goals = pytest.mark.parametrize("goal", [{"budget": 1.5}, {"coverage": 0.9}], ids=["budget", "coverage"])


def fit(given, temperature=0.016):
    return Direct(temperature).solve(given, open_session())


def error(model, features, y, budget):
    lower, upper = model.predict_interval(features, budget=budget).T
    return np.mean((y < lower - 1e-6) | (upper + 1e-6 < y))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("penalty", [{}, {"l1": 0.01, "l2": 0.01}], ids=["plain", "penalised"])
@pytest.mark.parametrize("name", AWKWARD)
def test_every_goal_is_kept_on_the_training_rows(name, penalty):
    weights = 1 + np.arange(len(AWKWARD[name][0])) % 3
    for budget, coverage in (0, None), (1.5, None), (1e9, None), (None, 0.5), (None, 0.9), (None, 1):
        given = replace(problem(*AWKWARD[name], budget=budget, coverage=coverage, weights=weights), **penalty)
        result = fit(given)
        centre, width = result.coefficients @ given.design.T
        share, spent = given.mean(given.covered(centre, width)), given.mean(np.maximum(width, 0))
        assert (result.status, result.bound) == (Status.FEASIBLE, None)
        if coverage is None:
            assert spent == pytest.approx(given.budget, rel=1e-9)
            assert result.objective == pytest.approx(1 - share)
        else:
            assert share >= coverage - 1e-12
            assert result.objective == pytest.approx(spent)


@both_goals
@pytest.mark.parametrize("seed", range(4))
def test_units_row_order_and_weights_for_copies_change_nothing(goal, seed):
    features, y = fan(90, seed=seed)
    counts = 1 + np.arange(90) % 3
    copies = np.random.default_rng(seed).permutation(np.repeat(np.arange(90), counts))
    in_nanos = {"budget": 1e9 * goal["budget"]} if "budget" in goal else goal
    weighted = fit(problem(features, y, weights=1000 * counts, **goal))
    repeated = fit(problem(features[copies], 1e9 * y[copies] + 7, **in_nanos))
    assert weighted.coefficients == pytest.approx(repeated.coefficients, abs=1e-7)


@both_goals
def test_a_copy_of_a_column_and_a_constant_one_change_nothing(goal):
    lean, padded = problem(X, Y, **goal), problem(np.c_[X, 3 - 2 * X[:, 0], np.ones(200)], Y, **goal)
    assert padded.outputs(fit(padded).coefficients) == pytest.approx(lean.outputs(fit(lean).coefficients))


@both_goals
def test_huge_outliers_are_given_up_and_do_no_other_harm(goal):
    mild, huge = (fit(problem(X, np.r_[[size] * 3, Y[3:]], **goal)) for size in (1e2, 1e12))
    assert huge.coefficients == pytest.approx(mild.coefficients, abs=1e-6)


def test_a_budget_of_0_finds_the_plane_that_holds_all_rows_but_one():
    assert fit(problem(X, np.r_[1e12, PLANE[1:]], budget=0)).objective == pytest.approx(1 / 200)


def test_a_coverage_of_1_is_the_linear_program():
    given = problem(X, Y, coverage=1)
    design = given.design
    edges = np.block([[-design, -design / 2], [design, -design / 2]])
    least = linprog(
        np.r_[np.zeros(4), design.mean(axis=0)], edges, np.r_[-given.y, given.y], bounds=(None, None)
    )
    assert fit(given).objective == pytest.approx(least.fun, rel=1e-5)


def test_a_hopeless_category_is_given_up_where_the_surrogate_pays_for_it():
    rng = np.random.default_rng(0)
    noisy = rng.random(6000) < 0.1
    features, y = noisy[:, None].astype(float), np.where(noisy, 30, 1) * rng.standard_normal(6000)
    direct = IntervalPredictor("direct", budget=3.6).fit(features[:1000], y[:1000])
    surrogate = IntervalPredictor("surrogate", budget=3.6, l2=0).fit(features[:1000], y[:1000])
    # At best the quiet nine tenths get a width of 4, which misses 4.55% of them; one band errs 0.16.
    assert error(direct, features[1000:], y[1000:], 3.6) == pytest.approx(0.1 + 0.9 * 0.0455, abs=0.012)
    assert np.ptp(direct.predict_interval([[1.0]])) < 1
    assert error(surrogate, features[1000:], y[1000:], 3.6) > 0.4
    assert set(direct.tuned_) == {"l2", "temperature"}


def test_a_width_of_2_covers_three_whole_numbers():
    features, y = fan(600, 20)
    grades = np.clip(np.round(0.2 * y + 0.55 * np.random.default_rng(1).standard_normal(600)), -2, 2)
    assert fit(problem(features, grades, budget=2)).objective <= np.mean(np.abs(grades) == 2) + 1e-12


@both_goals
def test_l2_shrinks_the_slopes_and_l1_makes_them_0(goal):
    given = problem(X, Y, **goal)
    plain, ridged, sparse = (
        fit(replace(given, **penalty)).coefficients[:, 1:] for penalty in ({}, {"l2": 0.3}, {"l1": 0.1})
    )
    assert 0 < np.linalg.norm(ridged) < 0.8 * np.linalg.norm(plain)
    assert 0 < np.count_nonzero(sparse) < np.count_nonzero(plain)


@pytest.mark.parametrize("l2", [0, 0.1])
def test_the_exported_model_is_the_0_1_problem_and_linear(l2):
    model = Direct().build(replace(problem(X[:12], Y[:12], budget=1.0), l2=l2))
    assert [variable.is_binary() for variable in model.missed.values()] == [True] * 12
    assert model.objective.polynomial_degree() == 1


def test_a_changed_pyomo_model_is_refused_and_not_ignored():
    @dataclass(frozen=True)
    class Flat(Direct):
        def build(self, problem):
            model = super().build(problem)
            model.centre_slope[0].fix(0)
            return model

    with pytest.raises(InputError, match=r"solves no Pyomo model, so a changed build\(\) would not be used"):
        IntervalPredictor(Flat(), budget=3).fit(X, Y)
    with pytest.raises(InputError, match="a function in constraints would not be used"):
        fit(replace(problem(X, Y, budget=3), amend=lambda model: None))


@both_goals
@pytest.mark.parametrize(
    ("rows", "values"), [([1], 999), ([2], -1e9), ([5, 9], [1e3, 1e8]), (range(8), -999)], ids=str
)
def test_wild_feature_cells_do_not_flatten_the_fit(rows, values, goal):
    y, spoilt = Y + 3 * X[:, 1], X.copy()
    spoilt[list(rows), 1] = values
    clean, wild = (fit(problem(features, y, **goal), 0.04).objective for features in (X, spoilt))
    assert wild < (clean + 0.02 + len(rows) / 200 if "budget" in goal else 1.25 * clean)


@pytest.mark.parametrize("shape", [(50, 200), (50, 38), (30, 300)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore::intframe.IntframeWarning")
def test_about_as_many_features_as_rows_give_about_the_width_of_a_constant(shape, seed):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal(shape)
    model = IntervalPredictor().fit(features, 3 * features[:, 0] + rng.standard_normal(shape[0]))
    widths = np.diff(model.predict_interval(rng.standard_normal((500, shape[1]))))
    assert widths.max() < 2 * 10.4  # the constant's, at 1.645 standard deviations either side


def test_few_rows_are_not_offered_the_low_temperatures():
    few, many = (Direct().grid("temperature", problem(*fan(rows, 8))) for rows in (48, 2500))
    assert (list(few), many[-1]) == ([0.1], 0.0025)
    assert Direct().grid("temperature", problem(*fan(48, 1)))[-1] == 0.006


def limited(given, *rows):
    """The problem with constraints, each as ({(output, term): weight}, lower, upper)."""
    matrix = np.zeros((len(rows), 2, given.design.shape[1]))
    for weights, (terms, _, _) in zip(matrix, rows, strict=True):
        for place, weight in terms.items():
            weights[place] = weight
    _, lower, upper = zip(*rows, strict=True)
    names = tuple(f"c{k}" for k in range(len(rows)))
    return replace(given, constraints=LinearConstraints(names, matrix, np.array(lower), np.array(upper)))


CONSTRAINTS = {
    "a flat centre": [({(0, 1): 1}, 0, 0)],
    "signs": [({(output, term): 1}, 0, np.inf) for output in (0, 1) for term in (1, 2, 3)],
    "a steep width": [({(1, 2): 1}, 0.9, np.inf)],
    "a fixed slope of the width": [({(1, 1): 1}, 0.2, 0.2)],
    "a low upper edge": [({(0, 0): 1, (1, 0): 0.5}, -np.inf, 0.7)],
    "a width tied to a slope": [({(1, 0): 1, (1, 1): 2}, -np.inf, 2.5)],
    "the same twice": [({(0, 1): 1, (0, 2): 1}, 1, 1)] * 2,
}


@both_goals
@pytest.mark.parametrize("name", CONSTRAINTS)
@pytest.mark.parametrize("data", [(X, Y), fan(15, 30)], ids=["tall", "wide"])
def test_constraints_and_the_goal_are_both_kept(data, name, goal):
    given = limited(problem(*data, **goal), *CONSTRAINTS[name])
    coefficients = fit(given).coefficients
    centre, width = given.outputs(coefficients)
    assert given.constraints.violation(coefficients) < 1e-8
    if "budget" in goal:
        assert given.mean(np.maximum(width, 0)) <= given.budget + 1e-9
    else:
        assert given.mean(given.covered(centre, width)) >= 0.9 - 1e-12


@both_goals
def test_a_slope_held_at_0_does_about_as_well_as_leaving_its_column_out(goal):
    held = limited(problem(X, Y, **goal), ({(0, 1): 1}, 0, 0), ({(1, 1): 1}, 0, 0))
    assert fit(held).objective == pytest.approx(fit(problem(X[:, 1:], Y, **goal)).objective, rel=0.05)


def test_a_floor_under_the_width_costs_little_more_than_the_floor():
    given = limited(problem(X, Y, coverage=0.9), ({(1, 0): 1}, 3.5, np.inf))
    assert fit(problem(X, Y, coverage=0.9)).objective < 3.5 <= fit(given).objective + 1e-9 < 1.05 * 3.5


def test_constraints_that_cannot_hold_are_reported():
    given = problem(X, Y, budget=1.0)
    with pytest.raises(InfeasibleError):
        fit(limited(given, ({(0, 1): 1}, 1, np.inf), ({(0, 1): 1}, -np.inf, 0)))
    with pytest.raises(InfeasibleError):
        fit(limited(given, ({(1, 0): 1}, 2 * given.budget, np.inf)))
    narrow = limited(problem(X, Y, coverage=0.9), ({(1, 0): 1}, 0, 0.1))
    with pytest.raises(SolveError, match=r"covers 0\.9 of the rows and keeps 'c0'"):
        fit(narrow)
