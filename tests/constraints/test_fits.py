"""Side constraints in whole fits: their optimum, their units, their prices and their calibration."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.optimize import lsq_linear

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor, IntframeWarning, SolveError, load
from support.command import run, run_json


def houses(count=120, seed=0):
    """Columns far from 0 and of very different sizes, so that a slip in the scaling shows."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area [m2]": rng.uniform(4e3, 9e3, count), "age": rng.uniform(0.1, 0.2, count)})
    noise = (X["area [m2]"] - 3e3) / 100 * rng.standard_normal(count)
    return X, 500 + 0.1 * X["area [m2]"] - 900 * X["age"] + noise


X, y = houses()


def fit(constraints, method="surrogate", **settings):
    goal = {} if "coverage" in settings else {"budget": 80}
    return IntervalPredictor(method, constraints=constraints, **{"l2": 0, **goal, **settings}).fit(X, y)


def edges(model, **query):
    """(2, 3) the intercepts and slopes of the edges that the model predicts."""
    design = np.c_[np.ones(len(X)), X]
    return np.linalg.lstsq(design, np.asarray(model.predict_interval(X, **query)))[0].T


@pytest.mark.parametrize("solver", ["auto", "highs"])
def test_bounds_on_least_squares_give_scipys_answer(solver):
    model = fit(
        ["centre[area [m2]] <= 0.08", "centre[intercept] <= 550", "centre[age] <= 0"], "linreg", solver=solver
    )
    right = lsq_linear(np.c_[np.ones(len(X)), X], y, (-np.inf, [550, 0.08, 0]), method="bvls")
    assert np.r_[model.intercept_[0], model.coef_[0]] == pytest.approx(right.x, rel=1e-5)
    assert [each.slack for each in model.constraints_] == pytest.approx([0, 0, -right.x[2]], rel=1e-5)


def cap(limit):
    def on_upper_edge(model):
        slope = model.slope_in_data_units
        model.cap = pyo.Constraint(
            expr=slope["centre", "area [m2]"] + slope["width", "area [m2]"] / 2 <= limit
        )

    return on_upper_edge


@pytest.mark.parametrize(
    ("method", "settings", "constraint"),
    [
        ("surrogate", {}, "upper[area [m2]] <= {}".format),
        ("surrogate", {}, cap),
        ("surrogate", {"solver": "highs"}, "-2 * upper[area [m2]] >= -2 * {}".format),
        ("quantile", {"coverage": 0.8, "calibrate": False}, "upper[area [m2]] == {}".format),
        ("linreg", {}, "upper[area [m2]] <= {}".format),
    ],
)
def test_the_dual_price_is_the_objectives_derivative_by_the_limit(method, settings, constraint):
    model, looser = (fit(constraint(limit), method, **settings) for limit in (0.08, 0.080001))
    report = model.constraints_[-1]
    derivative = (looser.result_.objective - model.result_.objective) / 1e-6
    assert edges(model)[1, 1] == pytest.approx(0.08)
    assert (report.slack, report.dual * (-2 if "-2" in report.text else 1)) == (
        0,
        pytest.approx(derivative, rel=2e-3),
    )


def test_a_function_alone_gets_a_method_that_can_keep_it():
    assert fit(cap(0.08), None).coef_ == pytest.approx(fit("upper[area [m2]] <= 0.08").coef_, rel=1e-4)


def test_a_function_gets_the_model_of_to_pyomo_in_every_solve_of_tuning():
    rows = []

    def count(model):
        rows.append(len(model.rows))
        cap(0.08)(model)

    model = IntervalPredictor("surrogate", budget=80, l2=0, l1="cv", constraints=count).fit(X[:30], y[:30])
    assert {24, 30} == set(rows)
    assert model.coef_[:, 0] @ [1, 0.5] <= 0.08 + 1e-9


def test_a_function_may_return_its_inequality_or_price_the_objective_in_the_targets_units():
    capped = fit(lambda model: model.slope_in_data_units["centre", "area [m2]"] <= 0.08, "linreg")

    def priced(model):
        model.objective.expr -= (
            capped.constraints_[-1].dual * model.slope_in_data_units["centre", "area [m2]"]
        )

    assert fit(priced, "linreg").coef_[0, 0] == pytest.approx(0.08, rel=1e-4)


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        (lambda model: model.no_such_part, "function <lambda> in constraints failed with AttributeError"),
        (lambda model: model.clone(), "returned a ConcreteModel, which would not be used"),
        ({"age": 0}, "takes text such as"),
        ("prediction[age] <= 0", "no output 'prediction'"),
    ],
)
def test_a_mistake_is_named(constraints, cause):
    with pytest.raises(InputError, match=cause):
        fit(constraints)


@pytest.mark.parametrize(
    ("method", "involved", "cause"),
    [
        ("surrogate", ["lower[age] >= 1", "upper[age] >= 1", "centre[age] <= 0"], "contradict each other"),
        ("surrogate", ["width[intercept] >= 90", "width[age] >= 0", "width[area [m2]] >= 0"], "the budget"),
        ("svr", ["width[age] >= 1"], "method svr"),
        ("surrogate", ["2 <= centre[age] <= 1"], "order of its limits"),
    ],
)
def test_a_conflict_names_those_involved_and_no_other(method, involved, cause):
    with pytest.raises(SolveError, match=cause) as raised:
        fit(["centre[area [m2]] <= 7", *involved], method)
    assert all(text in str(raised.value) for text in involved)
    assert "<= 7" not in str(raised.value)


@pytest.mark.parametrize(
    ("constraint", "settings"),
    [
        ("upper[area [m2]] <= 0.1", {}),
        ("upper[area [m2]] <= 0.1", {"calibration": "cross", "tails": "equal"}),
        (cap(0.1), {}),
    ],
)
def test_calibration_keeps_a_slope_at_every_level_and_still_covers(constraint, settings, tmp_path):
    fit(constraint, coverage=0.8, **settings).save(tmp_path / "model.json")
    model, (new_X, new_y) = load(tmp_path / "model.json"), houses(2_000, 1)
    assert [edges(model, coverage=level)[1, 1] for level in (0.8, 0.95)] == pytest.approx([0.1, 0.1])
    lower, upper = np.asarray(model.predict_interval(new_X)).T
    assert 0.7 < np.mean((lower <= new_y) & (new_y <= upper)) < 0.93
    with pytest.raises(InputError, match="could break the model's constraints"):
        model.predict_interval(X, budget=50)


def test_constraints_that_a_stretch_keeps_leave_calibration_as_it_is():
    slack = ["centre[age] <= 0", "width[area [m2]] >= 0"]
    assert edges(fit(slack, coverage=0.8)) == pytest.approx(edges(fit(None, coverage=0.8)), rel=1e-5)


def test_a_limit_on_the_level_of_the_width_is_kept_or_refused():
    flat = ["width[age] == 0", "width[area [m2]] == 0"]
    assert np.diff(edges(fit([*flat, "width[intercept] >= 300"], coverage=0.8))[:, 0]) == pytest.approx(300)
    with pytest.raises(InputError, match=r"Calibration would break the constraint 'width\[intercept\] <= 9'"):
        fit([*flat, "width[intercept] <= 9"], coverage=0.8)
    with pytest.raises(InputError, match=r"break the constraint 'narrow \(the tightest of"):
        fit(
            lambda m: m.add_component("narrow", pyo.Constraint(m.rows, rule=lambda m, i: m.width[i] <= 0.1)),
            coverage=0.8,
        )
    with pytest.raises(InputError, match="absconf cannot keep the constraint"):
        fit("width[intercept] <= 9", "absconf", coverage=0.8, calibrate=False)


def test_under_log_target_a_constraint_is_on_the_logarithms_coefficient():
    model = IntervalTargetRegressor(
        "minimin", l2=0, log_target=True, constraints="prediction[age] >= -0.5"
    ).fit(X, y)
    assert np.log(
        model.predict(X.assign(age=1.0)) / model.predict(X.assign(age=0.0))
    ).mean() == pytest.approx(-0.5)


def test_another_basis_takes_its_own_terms_with_a_warning_and_auto_stays_linear():
    with pytest.warns(IntframeWarning, match="can also act through other terms"):
        model = fit("centre[age] == 0", basis="pairwise")
    assert model.coef_[0, model.terms_.index("age")] == pytest.approx(0, abs=1e-6)
    assert fit("centre[age] == 0", basis="auto").terms_ == tuple(X)


def test_the_command_line_fits_shows_exports_and_exits_with_3(tmp_path):
    data, model, text = tmp_path / "houses.csv", tmp_path / "model.json", "upper[area [m2]] <= 0.1"
    X.assign(y=y).to_csv(data, index=False)
    given = [data, "--target", "y", "--method", "surrogate", "--l2", 0, "--constraint", text]
    run(
        "fit",
        *given,
        "--solver",
        "highs",
        "--solver-option",
        "presolve=off",
        "--solver-log",
        tmp_path / "log",
        "-o",
        model,
    )
    shown = run_json("show", model)
    (report,) = shown["constraints"]
    assert (report["constraint"], report["slack"], report["dual"] < 0) == (text, 0, True)
    upper = shown["coefficients"]["upper"]
    assert [upper["intercept"], *upper["slopes"].values()] == pytest.approx(edges(load(model))[1])
    assert "dual price" in run("show", model).stdout
    assert "HiGHS run time" in (tmp_path / "log").read_text()
    run("export", *given, "-o", tmp_path / "model.lp")
    assert "side_constraints(upper_area" in (tmp_path / "model.lp").read_text()
    assert text in run("fit", *given, "--constraint", "upper[area [m2]] >= 1", code=3).stderr
