"""Covariances, contrasts, tests of terms and confidence limits, against R's survival and closed forms."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from intframe import InputError, IntervalTargetRegressor, IntframeWarning, load
from support.command import ROOT, refusal, run, run_json

FOLDER = Path(__file__).parent / "survreg"
ROWS, IN_R = pd.read_csv(FOLDER / "rows.csv"), json.loads((FOLDER / "analysis.json").read_text())
X, Y = ROWS[["depth", "site"]], np.column_stack([ROWS.right_lower, ROWS.right_upper.fillna(np.inf)])
WELLS = ROOT / "examples" / "censored" / "synthetic_wells.csv"
LOG_SCALE = {"lognormal": "normal", "loglogistic": "logistic", "weibull": "extreme"}
Z = stats.norm.ppf(0.975)


def tobit(dist="weibull", scale="constant", **settings):
    options = {"distribution": {"gaussian": "normal", **LOG_SCALE}.get(dist, dist), "scale": scale}
    return IntervalTargetRegressor(
        "tobit", options=options, log_target=dist in LOG_SCALE, **{"l2": 0, **settings}
    )


@pytest.fixture(scope="module")
def weibull(tmp_path_factory):
    path = tmp_path_factory.mktemp("analysis") / "model.json"
    tobit().fit(X, Y).save(path)
    return load(path)


def test_the_covariance_and_the_robust_errors_equal_survregs(weibull):
    assert weibull.covariance_.to_numpy().ravel() == pytest.approx(IN_R["covariance"], rel=1e-6)
    assert list(weibull.covariance_) == list(weibull.covariance_.index) == list(weibull.summary().index)
    table = weibull.summary(errors="robust")
    assert table.std_error.to_numpy() ** 2 == pytest.approx(IN_R["robust_covariance"][::6], rel=1e-6)
    assert (table.attrs["covariance"], table.attrs["likelihood_ratio"]) == ("sandwich", None)
    ratios, logs = table[["ratio", "ratio_lower", "ratio_upper"]], table[["estimate", "lower", "upper"]]
    assert ratios.to_numpy() == pytest.approx(np.exp(logs.to_numpy()))
    grouped = tobit().fit(X, Y, groups=ROWS.well)
    pd.testing.assert_frame_equal(grouped.summary(errors="model"), weibull.summary())


@pytest.mark.parametrize(
    ("text", "weights", "constant"),
    [
        ("site=west - site=north", [0, 0, -1, 1, 0], 0),
        ("site=east-site=west", [0, 0, 0, -1, 0], 0),
        ("intercept + 40 * depth + (site=west + 'site=north') / 2 - 1", [1, 40, 0.5, 0.5, 0], -1),
        ("-log(sigma)", [0, 0, 0, 0, -1], 0),
    ],
)
def test_a_contrast_follows_from_survregs_covariance(weibull, text, weights, constant):
    row, table = weibull.contrast(text), weibull.summary()
    variance = weights @ np.reshape(IN_R["covariance"], (5, 5)) @ weights
    assert [row.estimate, row.std_error**2] == pytest.approx(
        [table.estimate @ weights + constant, variance], rel=1e-6
    )
    assert list(row.index) == list(table)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("site=wests", "no term 'site=wests'. Did you mean 'site=west'"),
        ("depth * site=west", "not linear"),
        ("depth -", "should be a number or a term"),
        ("depth depth", "an operator or the end"),
        ("site=east + 1", "needs terms that have an estimate"),
    ],
)
def test_a_bad_contrast_is_explained(weibull, text, fault):
    with pytest.raises(InputError, match=fault):
        weibull.contrast(text)


def test_the_tests_of_terms_equal_those_in_r(weibull):
    for name, test, table in (
        ("ratios", "likelihood ratio", weibull.test_terms(X, Y)),
        ("wald", "Wald", weibull.test_terms()),
        ("robust_wald", "Wald", weibull.test_terms(X, Y, errors="robust")),
    ):
        assert (table.df.to_dict(), table.attrs["test"]) == ({"depth": 1, "site": 2}, test)
        assert table.statistic.tolist() == pytest.approx(IN_R[name], rel=1e-6)
        assert table.p_value.tolist() == pytest.approx(stats.chi2.sf(IN_R[name], [1, 2]), rel=1e-5)


@pytest.mark.parametrize("method", ["tobit", "minimin"])
def test_only_the_rows_of_the_fit_are_taken_for_them(method):
    model = IntervalTargetRegressor(method, l2=0).fit(X, Y)
    assert model.bootstrap(X[::-1], Y[::-1], replicates=20).std_error.notna().all()
    for rows in (
        (X, Y[::-1]),
        (X, Y + 1),
        (X.assign(depth=X.depth + 9), Y),
        (X.assign(depth=2 * X.depth), Y),
    ):
        with pytest.raises(InputError, match="do not give this model"):
            model.bootstrap(*rows, replicates=20)


def test_a_main_effect_is_tested_without_its_interaction_whatever_the_origin_or_reference():
    model = tobit(terms="depth * site").fit(X, Y)
    table = model.test_terms(X, Y)
    assert table.df.to_dict() == {"depth": 1, "site": 2, "depth:site": 2}
    assert table.statistic.tolist() == pytest.approx(IN_R["ratios"] + IN_R["crossed_ratio"], rel=1e-6)
    assert model.test_terms().statistic.iloc[2:].tolist() == pytest.approx(IN_R["crossed_wald"], rel=1e-6)
    moved = tobit(terms="depth * site", categorical=["site=west"]).fit(X.assign(depth=X.depth - 40), Y)
    pd.testing.assert_frame_equal(moved.test_terms(), model.test_terms())
    pairwise, named = (
        tobit(basis="pairwise").fit(X, Y),
        tobit(terms="poly(depth, 2) + site + depth:site").fit(X, Y),
    )
    assert pairwise.test_terms(X, Y).statistic["depth*site"] == pytest.approx(
        named.test_terms(X, Y).statistic.iloc[-1]
    )
    pd.testing.assert_frame_equal(pairwise.estimate(X, "mean"), named.estimate(X, "mean"))


def test_a_term_is_tested_in_the_location_and_the_scale_together():
    full, reduced = (tobit(scale="features").fit(own, Y) for own in (X, X[["depth"]]))
    gain = 2 * (full.result_.details["log_likelihood"] - reduced.result_.details["log_likelihood"])
    assert full.test_terms(X, Y).loc["site", ["df", "statistic"]].tolist() == pytest.approx([4, gain])
    against = full.contrast("log(sigma):site=west - log(sigma):site=east")
    assert against.tolist() == pytest.approx(full.summary().loc["log(sigma):site=west"].tolist())


@pytest.mark.parametrize("dist", ["gaussian", "t", *LOG_SCALE])
def test_the_wald_limits_of_a_quantile_equal_survregs(dist):
    value, error = np.reshape(IN_R[f"quantile_{dist}"], (2, 3, 1))
    expected = (np.exp if dist in LOG_SCALE else np.asarray)(value + Z * error * [0, -1, 1])
    assert tobit(dist).fit(X, Y).estimate(X[:3], quantile=0.1, wald=True).to_numpy() == pytest.approx(
        expected, rel=1e-6
    )


def by_the_delta_method(model, function, point):
    """The function of the estimates, less and plus its error, with a numerical gradient."""
    gradient = (
        np.array([function(point + step) - function(point - step) for step in 1e-6 * np.eye(len(point))])
        / 2e-6
    )
    return function(point) + Z * np.sqrt(gradient @ model.covariance_.to_numpy() @ gradient) * np.array(
        [0, -1, 1]
    )


@pytest.mark.parametrize("scale", ["constant", "features"])
def test_the_wald_limits_of_a_weibull_mean_and_chance_follow_from_their_formulas(scale):
    model, row, terms = tobit(scale=scale).fit(X, Y), {"depth": 55, "site": "west"}, np.array([1, 55, 0, 1])
    point = model.summary().estimate.to_numpy()

    def sigma(point):
        return np.exp(terms[: len(point) - 4] @ point[4:])

    def log_mean(point):
        return terms @ point[:4] + special.gammaln(1 + sigma(point))

    assert model.estimate(row, "mean").estimate[0] == pytest.approx(np.exp(log_mean(point)))
    found = model.estimate(row, "mean", wald=True).iloc[0].to_numpy()
    assert np.log(found) == pytest.approx(by_the_delta_method(model, log_mean, point))
    z = by_the_delta_method(model, lambda p: (terms @ p[:4] - np.log(9)) / sigma(p), point)
    assert model.estimate(row, exceeds=9, wald=True).iloc[0].tolist() == pytest.approx(
        np.exp(-np.exp(-z)), rel=1e-6
    )
    assert model.estimate(row, exceeds=-1).iloc[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("dist", ["gaussian", "lognormal"])
def test_under_limits_the_mean_is_that_of_what_is_observed(dist):
    model = tobit(dist, min=5, max=9, intercept_only=True)
    model.fit(None, ROWS.left_upper.clip(5, 9), counts=np.full(len(ROWS), 10**8))
    point, back = model.summary().estimate.to_numpy(), np.exp if dist == "lognormal" else float

    def mean(location, log_sigma):
        ends = np.log([5, 9]) if dist == "lognormal" else [5, 9]
        law = stats.norm(location, np.exp(log_sigma))
        return (
            5 * law.cdf(ends[0])
            + integrate.quad(lambda v: back(v) * law.pdf(v), *ends)[0]
            + 9 * law.sf(ends[1])
        )

    expected = by_the_delta_method(model, lambda p: mean(*p), point)
    found = model.estimate(None, "mean").iloc[0].to_numpy()
    assert found[0] == pytest.approx(expected[0], rel=1e-6)
    assert found - found[0] == pytest.approx(expected - expected[0], rel=1e-4)


@pytest.mark.parametrize("scale", ["constant", "features"])
@pytest.mark.parametrize("errors", ["model", "robust"])
def test_on_many_rows_the_limits_are_walds(scale, errors):
    model = tobit(scale=scale).fit(X, Y, counts=np.full(len(X), 10**8))
    for asked in ({"what": "mean"}, {"quantile": 0.1}, {"exceeds": 9}, None):
        found, wald = (
            model.estimate(X[:3], **asked, **own) if asked else model.summary(**own)
            for own in ({"errors": errors}, {"errors": errors, "wald": True})
        )
        for end in ("lower", "upper"):
            assert (found[end] - found.estimate).tolist() == pytest.approx(
                wald[end] - wald.estimate, rel=1e-3
            )


def test_complete_normal_rows_have_the_exact_limits_of_least_squares():
    x, y = X[["depth"]][:15], Y[:15, 0]
    model, line, design = tobit("gaussian").fit(x, y), stats.linregress(x.depth, y), np.c_[np.ones(15), x]
    table, estimates, errors = (
        model.summary(),
        [line.intercept, line.slope],
        [line.intercept_stderr, line.stderr],
    )
    ends = table[["lower", "upper"]].T.to_numpy()
    assert ends[:, :2] == pytest.approx(np.array(stats.t.interval(0.95, 13, estimates, errors)))
    squares = np.square(y - design @ estimates).sum()
    assert np.exp(2 * ends[:, 2]) == pytest.approx(squares / stats.chi2.isf([0.025, 0.975], 13))
    assert table.p_value[1:].tolist() == pytest.approx(
        [line.pvalue, 2 * stats.chi2.sf(squares, 13)], rel=1e-6
    )

    centre, s = design[0] @ estimates, np.sqrt(squares / 13)
    root = np.sqrt(design[0] @ np.linalg.solve(design.T @ design, design[0]))
    assert model.estimate(x[:1], "mean").iloc[0, 1:].tolist() == pytest.approx(
        stats.t.interval(0.95, 13, centre, s * root)
    )
    assert model.estimate(x[:1], exceeds=centre).iloc[0, 1:].tolist() == pytest.approx(
        stats.norm.cdf([-Z * root, Z * root])
    )
    # A quantile's limits are nearly those of the noncentral t, even on these 15 rows.
    limits = model.estimate(x[:1], quantile=0.9).iloc[0, 1:]
    levels = stats.nct.cdf((limits - centre) / (s * root), 13, stats.norm.ppf(0.9) / root)
    assert levels[0] < 0.035
    assert levels[1] > 0.965
    assert levels[1] - levels[0] == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("groups", [None, ROWS.well[:40]], ids=["rows", "groups"])
@pytest.mark.parametrize("wald", [False, True])
def test_a_limit_reaches_0_at_the_level_of_its_p_value(groups, wald):
    model = tobit().fit(X[:40], Y[:40], groups=groups)
    for text in ("site=north", "-site=west", "log(sigma) + 1", "site=west + log(sigma) + 1"):
        row = model.contrast(text, level=1 - model.contrast(text, wald=wald).p_value, wald=wald)
        assert min(abs(row.lower), abs(row.upper)) < 1e-6


def test_robust_limits_allow_for_leverage_as_leaving_each_group_out_does():
    rng, groups = np.random.default_rng(0), np.arange(160) // 4
    x = rng.lognormal(size=40)[groups, None]
    y = x[:, 0] + rng.normal(size=40)[groups] + rng.normal(size=160)
    slopes = [np.polyfit(x[groups != g, 0], y[groups != g], 1)[0] for g in range(40)]
    row = tobit("gaussian").fit(x, y, groups=groups).summary().loc["x1"]
    jackknife = np.sqrt(39) * np.std(slopes)
    assert jackknife > 1.1 * row.std_error
    assert row.upper - row.lower == pytest.approx(2 * stats.t.ppf(0.975, 39) * jackknife, rel=0.06)


def test_a_mean_has_no_upper_limit_where_sigma_may_be_too_large_for_a_mean():
    y = np.exp(0.8 * stats.logistic.ppf(np.linspace(0.04, 0.96, 12)))
    model = tobit("loglogistic", intercept_only=True).fit(None, y)
    estimate, lower, upper = model.estimate(None, "mean").iloc[0]
    assert 0 < lower < estimate < upper == np.inf


def test_a_feature_far_from_zero_costs_the_limits_no_digits(weibull):
    far = X.assign(depth=X.depth + 1e9)
    pd.testing.assert_frame_equal(
        tobit().fit(far, Y).estimate(far, "mean"), weibull.estimate(X, "mean"), rtol=1e-6
    )


def test_only_what_depends_on_an_unbounded_coefficient_loses_its_limits():
    y, rare = Y.copy(), X.assign(site=X.site.mask(X.index < 2, "other"))
    y[:2] = 15, np.inf
    with pytest.warns(IntframeWarning, match="without an error are blank"):
        found = tobit().fit(rare, y).estimate(rare, quantile=0.5, wald=True)
    assert found.lower[:2].isna().all()
    pd.testing.assert_frame_equal(
        found[2:], tobit().fit(X[2:], y[2:]).estimate(X[2:], quantile=0.5, wald=True), rtol=1e-4
    )


def test_what_a_constraint_fixes_has_no_error_and_no_test():
    model = tobit(constraints=["prediction[site=west] == prediction[site=north]"]).fit(X, Y)
    assert np.isnan(model.contrast("site=west - site=north").std_error)
    assert model.test_terms(X, Y).statistic.isna().tolist() == [False, True]


def test_what_cannot_be_given_says_why(weibull):
    shrunk, old = tobit(l2=0.1).fit(X, Y), load(ROOT / "tests" / "estimators" / "format_2" / "tobit.json")
    for model, reason in ((shrunk, "shrunk"), (old, "format 1 or 2")):
        for ask in (model.test_terms, lambda m=model: m.contrast("intercept"), lambda m=model: m.covariance_):
            with pytest.raises(InputError, match=reason):
                ask()
        assert not hasattr(model, "covariance_")
    assert old.summary().std_error.notna().all()
    assert list(shrunk.estimate(X, "mean", level=None)) == ["estimate"]
    for ask, reason in (
        (lambda: shrunk.estimate(X, "mean"), "shrunk"),
        (lambda: weibull.estimate(X, "mean", quantile=0.5), "one thing"),
        (lambda: weibull.summary(errors="hc3"), "model or robust"),
        (lambda: tobit("t").set_params(log_target=True).fit(X, Y).estimate(X, "mean"), "too heavy a tail"),
    ):
        with pytest.raises(InputError, match=reason):
            ask()


def test_a_scale_model_without_its_covariance_gets_wald_limits():
    table = load(ROOT / "tests" / "estimators" / "format_2" / "tobit.json").summary()
    assert table.attrs["limits"] == "Wald"
    np.testing.assert_allclose(table.lower, table.estimate - Z * table.std_error)
    np.testing.assert_allclose(table.upper, table.estimate + Z * table.std_error)


def test_the_commands_give_the_numbers_of_python(tmp_path):
    path, wells = tmp_path / "model.json", pd.read_csv(WELLS)
    run("fit", WELLS, "--target", "arsenic", "--ignore", "well", "--log-target", "-o", path)
    model, rows, text = load(path), wells[["depth", "land"]], "land=farm - land=town"
    report = run_json("summary", path, WELLS, "--tests", "--contrast", text, "-o", tmp_path / "tests.md")
    assert (report["test"], report["covariance"]) == ("likelihood ratio", "observed information")
    expected = model.test_terms(rows, wells.arsenic).statistic.tolist()
    assert [each["statistic"] for each in report["tests"]] == pytest.approx(expected)
    assert report["contrasts"] == [{"term": text, **model.contrast(text)}]
    assert "| land | 2 |" in (tmp_path / "tests.md").read_text()
    assert run_json("summary", path, "--tests", "--errors", "robust")["test"] == "Wald"
    resampled = run_json("summary", path, WELLS, "--tests", "--replicates", 20)
    assert (resampled["test"], resampled["covariance"]) == ("Wald", "bootstrap")
    assert "--errors or --replicates" in refusal(
        "summary", path, WELLS, "--errors", "robust", "--replicates", 20
    )

    asked = ["--mean", "--quantiles", "0.9", "--exceeds", 2, "--limits", 0.8, "--errors", "robust"]
    table = pd.read_csv(io.StringIO(run("predict", path, WELLS, *asked).stdout))
    for name, what in (("mean", {"what": "mean"}), ("q_90", {"quantile": 0.9}), ("exceeds", {"exceeds": 2})):
        expected = model.estimate(rows, **what, level=0.8, errors="robust").to_numpy()
        assert table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy() == pytest.approx(expected)
    table = pd.read_csv(io.StringIO(run("predict", path, WELLS, "--mean", "--limits", 0.95, "--wald").stdout))
    assert table.mean_upper.tolist() == pytest.approx(model.estimate(rows, "mean", wald=True).upper)
    assert run_json("summary", path, "--wald")["terms"][1]["upper"] == model.summary(wald=True).upper.iloc[1]
    assert "prediction_upper" in run("predict", path, WELLS, "--limits", 0.9).stdout
    assert "--limits" in refusal("predict", path, WELLS, "--errors", "robust")


def test_one_command_gives_the_upper_limit_of_a_mean(tmp_path):
    logs = np.random.default_rng(0).normal(size=40)
    pd.DataFrame({"y": np.exp(logs)}).to_csv(data := tmp_path / "y.csv", index=False)
    command = ["fit", data, "--target", "y", "--method", "tobit", "--log-target", "--intercept-only"]
    found = run_json(*command, "-o", path := tmp_path / "model.json")["mean"]
    # Zou and Donner's limit for a complete sample, around the median of the variance.
    median, greatest = 40 * logs.var() / stats.chi2.ppf([0.5, 0.05], 39) / 2
    upper = logs.mean() + median + np.hypot(stats.t.ppf(0.95, 39) * stats.sem(logs), greatest - median)
    expected = {"estimate": np.exp(logs.mean() + logs.var() / 2), "upper": np.exp(upper), "level": 0.95}
    assert found == pytest.approx(expected, rel=1e-6)
    assert f"upper confidence limit is {found['upper']:.4g}" in run(*command).stdout
    assert run_json("summary", path)["mean"] == found
    table = pd.read_csv(io.StringIO(run("predict", path, data, "--mean", "--limits", 0.9).stdout))
    assert table.mean_upper[0] == pytest.approx(found["upper"], rel=1e-12)


def test_the_limits_of_sigma_hold_on_ten_large_groups():
    groups, held = np.repeat(np.arange(10), 20), []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        y = (rng.standard_normal(10)[groups] + rng.standard_normal(200)) / np.sqrt(2)
        model = IntervalTargetRegressor(intercept_only=True).fit(None, y, groups=groups)
        row = model.summary().loc["log(sigma)"]
        held.append(row.lower <= 0 <= row.upper)
    assert 0.92 <= np.mean(held) <= 0.98


@pytest.mark.parametrize("count", [2, 7])
def test_too_few_groups_give_estimates_but_no_limits_or_p_values(count):
    model = tobit().fit(X, Y, groups=np.arange(len(X)) % count)
    with pytest.warns(IntframeWarning, match=f"With only {count}, the limits and p-values are left blank"):
        table, tests = model.summary(), model.test_terms()
    assert table[["estimate", "std_error"]].notna().all(axis=None)
    assert table[["lower", "upper", "p_value"]].isna().all(axis=None)
    assert tests.p_value.isna().all()
    with pytest.warns(IntframeWarning, match="too narrow"):
        wald = model.summary(wald=True)
    assert wald.upper.tolist() == pytest.approx((table.estimate + Z * table.std_error).tolist())


@pytest.mark.parametrize("asked", [[], ["--mean"], ["--exceeds", 10], ["--quantiles", 0.9]], ids=str)
@pytest.mark.parametrize("count", [7, 8])
def test_predictions_have_limits_from_eight_groups(tmp_path, count, asked):
    data, path, wells = tmp_path / "wells.csv", tmp_path / "model.json", pd.read_csv(WELLS)
    wells.assign(well=np.arange(len(wells)) % count).to_csv(data, index=False)
    run("fit", data, "--target", "arsenic", "--group", "well", "--log-target", "-o", path)
    result = run("predict", path, data, *asked, "--limits", 0.95)
    limits = pd.read_csv(io.StringIO(result.stdout)).filter(regex="_(lower|upper)$")
    assert limits.shape[1] == 2
    assert (limits.isna() == (count < 8)).all(axis=None)
    assert ("at least 8 groups" in result.stderr) == (count < 8)
