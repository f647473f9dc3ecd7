"""Terms from a formula, against R's lm and survreg, and with the other settings of a fit."""

import json
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import intframe
from intframe import InputError, IntervalFeatureClassifier, IntervalPredictor, IntervalTargetRegressor, load
from support.command import refusal, run, run_json

FILE = Path(__file__).parent / "formulas" / "rows.csv"
ROWS, EXPECTED = pd.read_csv(FILE), pd.read_csv(FILE.with_name("expected.csv"))
X, Y = ROWS[["depth", "age", "land", "season", "grade"]], ROWS["y"]
ENDS = np.column_stack([ROWS["lower"].fillna(-np.inf), ROWS["upper"]])
TERMS = "log(depth) + land * season + spline(age, 4)"


def tobit(terms, **settings):
    return IntervalTargetRegressor("tobit", terms=terms, **settings)


def terms_of(formula, rows=X):
    return list(tobit(formula).fit(rows, Y).summary().index[1:-1])


def as_intframe_names(name):
    name = re.sub(r"(land|season|grade)(?=\w)", r"\1=", name.replace("factor(grade)", "grade"))
    return name.replace("(Intercept)", "intercept").removesuffix("TRUE")


@pytest.mark.parametrize(("formula", "fit"), list(EXPECTED.groupby(["terms", "fit"]).groups))
def test_names_estimates_errors_and_predictions_equal_those_of_r(formula, fit):
    own = EXPECTED[(EXPECTED["terms"] == formula) & (EXPECTED["fit"] == fit)]
    table, predictions = own[:-4], own["estimate"][-4:]
    model = tobit(formula, categorical={"land": "town"}).fit(X, Y if fit == "lm" else ENDS)
    summary = model.summary()[:-1]
    # lm divides the sum of squares by the residual degrees of freedom, and a likelihood by the rows.
    correction = np.sqrt(len(X) / (len(X) - len(table))) if fit == "lm" else 1
    assert list(summary.index) == list(map(as_intframe_names, table["term"]))
    np.testing.assert_allclose(summary["estimate"], table["estimate"], rtol=1e-5)
    np.testing.assert_allclose(summary["std_error"] * correction, table["std_error"], rtol=1e-5)
    np.testing.assert_allclose(
        model.predict(X[:4].assign(age=[*X["age"][:2], 12, 95])), predictions, rtol=1e-5
    )


def test_a_spline_is_natural_with_knots_that_are_means_of_five_rows(tmp_path):
    rows = X.assign(age=X["age"] + np.random.default_rng(0).uniform(0, 0.1, len(X)))
    age, model = rows["age"].to_numpy(), tobit("spline(age, 3)").fit(rows, Y)
    knots = np.array([np.sort(age)[first : first + 5].mean() for first in (0, 37, 77, 115)])
    cubes = (np.maximum(age[:, None] - knots[:-1], 0) ** 3 - np.maximum(age[:, None] - knots[-1], 0) ** 3) / (
        knots[-1] - knots[:-1]
    )
    design = np.column_stack([age, cubes[:, :-1] - cubes[:, -1:]])
    np.testing.assert_allclose(
        model.predict(rows), LinearRegression().fit(design, Y).predict(design), rtol=1e-6
    )

    model.save(tmp_path / "model.json")
    stored = []
    json.loads((tmp_path / "model.json").read_text(), parse_float=lambda text: stored.append(float(text)))
    assert not np.isclose(age[:, None], stored, rtol=1e-9).any()


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("~ 1 + age + age", ["age"]),
        ("AGE:depth + depth:age", ["age:depth"]),
        ("I(-age**2/10) + I(2^-depth)", ["I(-age^2/10)", "I(2^-depth)"]),
        ("C(grade) + poly(age, degree=1)", ["grade=2", "grade=3", "poly(age, degree = 1)"]),
        (". + log(depth)", ["depth", "age", "land=town", "land=wood", "season=wet", "grade", "log(depth)"]),
    ],
)
def test_other_spellings(formula, expected):
    assert terms_of(formula) == expected


def test_backticks_take_any_name():
    rows = X.rename(columns={"depth": "depth (m), ~", "age": "0", "land": "use=a", "grade": "pm2.5"})
    assert terms_of("log(`depth (m), ~`) + `0` + `use=a` + pm2.5", rows) == [
        *("log(depth (m), ~)", "0", "use=a=town", "use=a=wood", "pm2.5")
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("lg(depth)", "no function 'lg'. The functions are log, "),
        ("log(dept)", "no column 'dept'. Did you mean 'depth'"),
        (". + log(dept)", "no column 'dept' among the features. Did you mean 'depth'"),
        ("__import__('os').getcwd()", "no function '__import__'"),
        ("y ~ age", "only what follows the ~"),
        ("age + y", "'y' is the target"),
        ("age - 1", "has an intercept"),
        ("0 + age", "has an intercept"),
        ("~ 1", "intercept_only=True"),
        ("", "The end is out of place"),
        ("log(age", "The end is out of place"),
        ("well depth", "'depth' is out of place.*backticks"),
        ("age + (1 | land)", r"'\|' is out of place"),
        ("I(20 < age < 60)", "cannot be chained"),
        ("age^2", r"inside I\(\)"),
        ("land / depth", r"Join terms by \+, : and \*"),
        ("age > 60", r"inside I\(\)"),
        ("2 * age", r"inside I\(\)"),
        ("bs(age, 4)", "no function 'bs'.* spline, ns"),
        ("factor(age > 60)", "one column alone"),
        ("log(depth, 2)", "one argument"),
        ("poly(age, 2, raw=TRUE)", "no other argument"),
        ("ns(age, knots=c(30, 50))", "no other argument"),
        ("spline(age, 5000)", "from 1 to 50"),
        ("poly(grade, 3)", "too few different values"),
        ("log(land)", "holds categories"),
        ("log(poly(age, 2))", "cannot stand inside"),
        ("(" * 2_000 + "age", "nested past the limit"),
        ("*".join(f"log(age + {k})" for k in range(40)), "more terms than the limit"),
        ("spline(age, 20):spline(depth, 20):ns(age, 20)", "8,000 columns"),
        (["age"], "must be one text"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_formula_that_cannot_be_used_says_what_to_write(formula, message):
    with pytest.raises(InputError, match=message):
        tobit(formula).fit(X, Y)


@pytest.mark.parametrize(
    "other", [{"basis": "rbf"}, {"boxes": True}, {"intercept_only": True}, {"features": "age"}]
)
def test_settings_that_do_not_go_with_terms(other):
    with pytest.raises(InputError, match=f"terms.*{next(iter(other))}"):
        IntervalTargetRegressor(terms="age", **other).fit(X, ENDS)


def test_a_classifier_takes_no_terms():
    assert "terms" not in IntervalFeatureClassifier().get_params()
    flags = ["--target", "season", "--method", "minimax-classifier", "--terms", "age"]
    assert "takes no --terms" in refusal("fit", FILE, *flags)


@pytest.mark.parametrize("formula", ["log(depth)", "spline(log(depth), 2)", "I(log(depth) > 3):land"])
def test_a_logarithm_of_zero_names_its_line(formula, tmp_path):
    bad, model = tmp_path / "bad.csv", tmp_path / "model.json"
    ROWS.assign(depth=ROWS["depth"].mask(ROWS.index == 5, 0)).to_csv(bad, index=False)
    flags = ["--target", "y", "--method", "tobit", "--terms", formula, "-o", model]
    message = "log(depth) has no finite value on line 7"
    assert message in " ".join(refusal("fit", bad, *flags).split())
    run("fit", FILE, *flags)
    assert message in " ".join(refusal("predict", model, bad).split())


def test_a_saved_model_needs_only_the_named_columns_and_fits_again(tmp_path):
    path, needed = tmp_path / "model.json", X.drop(columns="grade")
    run(
        "fit", FILE, *shlex.split(f"--lower lower --upper upper --blank-ends open --terms '{TERMS}' -o"), path
    )
    expected = tobit(TERMS).fit(X, ENDS)
    for model in (load(path), load(path).fit(X, ENDS), pickle.loads(pickle.dumps(expected))):
        np.testing.assert_allclose(model.predict(needed), expected.predict(X), rtol=1e-9)
    assert run_json("show", path)["columns"] == list(needed)


def test_a_constraint_a_weight_and_the_bootstrap_work_on_the_terms():
    offset = tobit("log(depth) + age", constraints="prediction[log(depth)] == 1").fit(X, Y)
    line = LinearRegression().fit(X[["age"]], Y - np.log(X["depth"]))
    np.testing.assert_allclose(offset.summary()["estimate"][:3], [line.intercept_, 1, *line.coef_], rtol=1e-5)

    weighted, copies = tobit("poly(age, 2) * land").fit(X, Y, X["grade"]), X.index.repeat(X["grade"])
    np.testing.assert_allclose(
        weighted.predict(X), tobit("poly(age, 2) * land").fit(X.loc[copies], Y[copies]).predict(X), rtol=1e-6
    )

    model = tobit(TERMS).fit(X, ENDS)
    ratios = model.bootstrap(X, ENDS, replicates=60)["std_error"] / model.summary()["std_error"]
    assert ratios.between(0.6, 1.5).all()


@pytest.mark.parametrize("settings", [{"l2": "cv"}, {"calibration": "cross"}, {"calibrate_by": "season"}])
def test_prediction_intervals_equal_those_on_columns_made_by_hand(settings):
    made = pd.DataFrame({"a": np.log(X["depth"]), "b": X["age"] ** 2, "season": X["season"]})
    settings = {"coverage": 0.7, **settings}
    expected = IntervalPredictor("surrogate", features=["a", "b"], **settings).fit(made, Y)
    model = IntervalPredictor("surrogate", terms="log(depth) + I(age^2)", **settings).fit(X, Y)
    np.testing.assert_allclose(model.predict_interval(X), expected.predict_interval(made), rtol=1e-5)


def test_auto_keeps_the_terms_and_allows_for_gaps(tmp_path):
    rows = X.assign(age=X["age"].mask(X.index % 3 == 0), depth=X["depth"].mask(X.index == 0, 2_000))
    model = IntervalPredictor(terms="log(depth) + spline(age, 2)").fit(rows, Y)
    model.save(tmp_path / "model.json")
    for each in (model, load(tmp_path / "model.json").fit(rows, Y)):
        assert each.terms_ == ("log(depth)", "spline(age, 2)1", "spline(age, 2)2", "age is missing")
    # The stored range of depth is rounded down to 0, which has no logarithm.
    known, unknown = (np.ptp(model.predict_interval(each)) for each in (X[1:2], X[1:2].assign(depth=np.nan)))
    assert known < unknown < np.inf


def test_intervals_around_a_prediction_take_terms():
    guess = np.log(X["depth"])
    around = IntervalPredictor("surrogate", terms="sqrt(age)", around="guess").fit(X.assign(guess=guess), Y)
    assert around.terms_ == ("sqrt(age)",)
    own = IntervalPredictor("surrogate", terms="sqrt(age)", estimator=LinearRegression())
    assert own.fit(X[["age", "depth"]], Y).terms_ == ("sqrt(age)", "prediction")
    assert np.isfinite(own.predict_interval(X[["age", "depth"]])).all(axis=None)


def test_export_and_compare_use_the_terms():
    exported = IntervalPredictor("direct", terms="log(depth):season", l2=0).to_pyomo(X, Y)
    assert ("centre", "log(depth):season=wet") in exported.slope_in_data_units
    made = pd.DataFrame({"a": np.log(X["depth"])})
    ours = intframe.compare(X, ENDS, methods=["tobit"], terms="log(depth)")
    theirs = intframe.compare(made, ENDS, methods=["tobit"])
    pd.testing.assert_frame_equal(ours.drop(columns="seconds"), theirs.drop(columns="seconds"), rtol=1e-6)
