"""The default fit of interval targets, and what its table and its limits mean."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

from intframe import InputError, IntervalTargetRegressor, IntframeWarning, load
from support.command import refusal, run, run_json

INF = np.inf
RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(3, 1, 200), "b": RNG.normal(-2, 2, 200), "site": np.resize([*"pqr"], 200)})
LINE = (10 + 2 * X.a).to_numpy()
Y = LINE + RNG.standard_normal(200)
LIMIT = np.quantile(Y, 0.6)
NON_DETECTS = np.c_[np.where(Y < LIMIT, -INF, Y), np.maximum(Y, LIMIT)]


def most_likely(x, lower, upper):
    """The intercept, the slope, log sigma and the log-likelihood, by a general search."""

    def loss(point):
        law = norm(point[0] + point[1] * x, np.exp(point[2]))
        return -np.log(np.where(lower == upper, law.pdf(upper), law.cdf(upper) - law.cdf(lower))).sum()

    found = minimize(loss, [upper[np.isfinite(upper)].mean(), 0, 2], method="Nelder-Mead", tol=1e-7)
    return *found.x, -found.fun


@pytest.mark.parametrize("method", [None, "tobit"])
def test_the_default_is_the_maximum_of_the_likelihood_with_its_errors(method):
    with warnings.catch_warnings(action="error"):
        table = IntervalTargetRegressor(method).fit(X[["a"]], NON_DETECTS).summary()
    expected = most_likely(X.a.to_numpy(), *NON_DETECTS.T)
    assert [*table.estimate, table.attrs["log_likelihood"]] == pytest.approx(expected, abs=1e-4)
    assert table.lower["a"] < 2 < table.upper["a"]


def test_what_belongs_to_minimin_still_gets_it():
    for settings in ({"options": {"loss": "squared"}}, {"solver": "highs"}):
        model = IntervalTargetRegressor(l2=0, **settings).fit(X[:40], NON_DETECTS[:40])
        assert model.model_.settings.method == "minimin"
    assert IntervalTargetRegressor(l2=0).to_pyomo(X[:40], NON_DETECTS[:40]).nconstraints()


def test_too_few_rows_are_tuned_and_predict_better_for_it():
    rng = np.random.default_rng(1)
    features = rng.standard_normal((540, 30))
    y = features[:, 0] + rng.standard_normal(540)
    with pytest.warns(IntframeWarning, match="tuned.*40 rows are too few for 30 slopes"):
        tuned = IntervalTargetRegressor().fit(features[:40], y[:40])
    plain = IntervalTargetRegressor(l2=0).fit(features[:40], y[:40])
    assert np.var(tuned.predict(features[40:]) - y[40:]) < np.var(plain.predict(features[40:]) - y[40:]) / 2
    with pytest.warns(IntframeWarning, match="tuned.*are open on one side"):
        IntervalTargetRegressor().fit(features, np.c_[np.where(y < 2.5, -INF, y), np.maximum(y, 2.5)])


def test_a_category_that_is_all_censored_is_tuned_and_gets_a_finite_effect():
    sites = X.assign(site=X.site.mask((Y < LIMIT) & (X.index < 20), "clean"))
    with pytest.warns(IntframeWarning, match="tuned.*no maximum"):
        model = IntervalTargetRegressor().fit(sites, NON_DETECTS)
    assert (model.tuned_["l2"] > 0, model.result_.status) == (True, "optimal")
    assert "aic" not in model.result_.details
    assert np.abs(model.predict(sites) - LINE).max() < 5


def test_a_learned_basis_is_tuned_without_a_warning():
    with warnings.catch_warnings(action="error"):
        assert IntervalTargetRegressor(basis="rbf").fit(X[["a"]], NON_DETECTS).tuned_["l2"] > 0


def test_what_needs_sigma_is_refused_where_the_rows_give_none(tmp_path):
    answers = np.where(Y[:, None] < LIMIT, [-INF, LIMIT], [LIMIT, INF])
    with pytest.warns(IntframeWarning, match="no finite estimate of sigma"):
        IntervalTargetRegressor().fit(X[["a"]], answers).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert np.mean((model.predict(X[["a"]]) < LIMIT) == (Y < LIMIT)) > 0.8
    with pytest.raises(InputError, match="no estimate of sigma"):
        model.predict_interval(X[["a"]])
    with pytest.raises(InputError, match="no standard errors"):
        model.bootstrap(X[["a"]], answers)
    with pytest.raises(InputError, match="Every target is open above"):
        IntervalTargetRegressor().fit(X, np.c_[Y, Y + INF])


@pytest.mark.parametrize(("sign", "limit"), [(1, "--min"), (-1, "--max")])
def test_targets_at_a_limit_are_censored_there(tmp_path, sign, limit):
    x, y = np.arange(1.0, 11), np.array([0, 0, 0, 0, 0, 2, 0, 5, 4, 9.0])
    data, model = tmp_path / "rows.csv", tmp_path / "model.json"
    pd.DataFrame({"x": x, "y": sign * y}).to_csv(data, index=False)
    run("fit", data, "--target", "y", "--method", "tobit", limit, 0, "-o", model)
    _, slope, _, total = most_likely(x, np.where(y > 0, y, -INF), y)
    report = run_json("summary", model)
    assert sign * report["terms"][1]["estimate"] == pytest.approx(slope, abs=1e-4)
    assert round(slope, 3) == 2.05
    assert [
        report["log_likelihood"],
        10 * run_json("evaluate", model, data)["log_likelihood"],
    ] == pytest.approx([total] * 2)


@pytest.mark.parametrize("settings", [{}, {"log_target": True}, {"method": "minimin", "l2": 0}], ids=str)
def test_a_floor_and_a_ceiling_fit_as_open_ends_do(settings):
    limited = IntervalTargetRegressor(min=15, max=18, **settings).fit(X[["a"]], Y.clip(15, 18))
    ends = np.c_[np.where(Y < 15, -INF, Y.clip(max=18)), np.where(Y > 18, INF, Y.clip(15))]
    assert limited.coef_ == pytest.approx(IntervalTargetRegressor(**settings).fit(X[["a"]], ends).coef_)


@pytest.mark.parametrize("weights", [np.ones(200), 1.0 + np.arange(200) % 3], ids=["equal", "unequal"])
def test_only_the_ratios_of_weights_matter(weights):
    one, five = (IntervalTargetRegressor().fit(X, NON_DETECTS, k * weights).summary() for k in (1, 5))
    pd.testing.assert_frame_equal(one, five)
    for name in ("log_likelihood", "aic", "constant_log_likelihood", "covariance", "likelihood_ratio"):
        assert five.attrs[name] == pytest.approx(one.attrs[name])
    assert five.attrs["weights"] == "sampling"
    if weights.max() == 1:
        pd.testing.assert_frame_equal(five, IntervalTargetRegressor().fit(X, NON_DETECTS).summary())


def test_the_bootstrap_needs_the_groups_and_the_weights_of_the_fit(tmp_path):
    data, model = tmp_path / "rows.csv", tmp_path / "model.json"
    table = X[["a"]].assign(
        lower=NON_DETECTS[:, 0], upper=NON_DETECTS[:, 1], well=X.index // 4, w=1 + X.index % 3
    )
    table.to_csv(data, index=False)
    run("fit", data, "--lower", "lower", "--upper", "upper", "--group", "well", "--weight", "w", "-o", model)
    assert "sampling weights" in run("summary", model, data, "--replicates", 20).stdout
    for column, word in (("well", "group"), ("w", "weight")):
        table.drop(columns=column).to_csv(data, index=False)
        assert word in refusal("summary", model, data).lower()
    for given, word in (({"sample_weight": table.w}, "groups"), ({"groups": table.well}, "weight")):
        with pytest.raises(InputError, match=word):
            load(model).bootstrap(X[["a"]], NON_DETECTS, **given)


def plain_terms(names, rows):
    """The columns that a reader of the table would make of these names."""
    columns = pd.get_dummies(rows, prefix_sep="=", dtype=float).assign(intercept=1.0)
    return np.column_stack([columns[name.split("*")].prod(axis=1) for name in names])


@pytest.mark.filterwarnings("ignore::intframe.IntframeWarning")
@pytest.mark.parametrize("settings", [{}, {"l2": 0.01}, {"method": "minimin", "l2": 0}], ids=str)
def test_the_table_and_the_coefficients_of_products_reproduce_the_predictions(settings):
    model = IntervalTargetRegressor(basis="pairwise", **settings).fit(X, NON_DETECTS)
    table = model.summary().estimate.drop("log(sigma)", errors="ignore")
    assert plain_terms(table.index, X) @ table == pytest.approx(model.predict(X))
    assert plain_terms(model.terms_, X) @ model.coef_[0] + model.intercept_ == pytest.approx(model.predict(X))


def test_the_errors_of_products_are_those_of_the_same_columns_made_by_hand():
    table = IntervalTargetRegressor(basis="pairwise").fit(X, NON_DETECTS).summary()
    by_hand = IntervalTargetRegressor().fit(plain_terms(table.index[1:-1], X), NON_DETECTS).summary()
    assert table.to_numpy() == pytest.approx(by_hand.to_numpy(), rel=1e-5)


def test_a_lower_bound_on_logarithms_is_open_above():
    model = IntervalTargetRegressor(side="lower", log_target=True).fit(X, np.c_[Y, np.where(Y > 18, INF, Y)])
    assert np.isposinf(model.predict_interval(X)["upper"]).all()


def test_a_censored_time_below_0_has_no_logarithm():
    ends = np.c_[Y, Y]
    ends[7] = -90, INF
    with pytest.raises(InputError, match=r"above 0.* row 7"):
        IntervalTargetRegressor(log_target=True).fit(X, ends)


@pytest.mark.parametrize("log", [False, True])
def test_auto_finds_the_scale_and_the_slope_under_non_detects(log):
    hidden = np.exp(NON_DETECTS - 15) if log else NON_DETECTS - 15
    model = IntervalTargetRegressor("auto", basis="linear").fit(X[["a"]], hidden)
    assert model.model_.choices["transform"] == ("log" if log else "none")
    assert model.coef_[0, 0] == pytest.approx(2, abs=0.25)
    errors = model.bootstrap(X[["a"]], hidden, replicates=40).std_error
    assert errors["a"] == pytest.approx(model.summary().std_error["a"], rel=0.4)


def test_boxes_that_force_a_constant_are_refused_unless_their_scale_is_given():
    boxes = X[["a"]].to_numpy()[:60, :, None] + [-9, 9]
    with pytest.raises(InputError, match=r"collapsed to a constant.*radius_scale"):
        IntervalTargetRegressor(boxes=True).fit(boxes, Y[:60])
    with pytest.warns(IntframeWarning, match="collapsed"):
        IntervalTargetRegressor(boxes=True, options={"radius_scale": 1}).fit(boxes, Y[:60])
    centres = IntervalTargetRegressor(boxes=True, options={"radius_scale": 0}).fit(boxes, Y[:60])
    assert centres.coef_[0, 0] == pytest.approx(2, abs=0.4)
