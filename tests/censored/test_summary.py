"""Tables of estimates, against R's survreg and least squares."""

import shlex
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, norm, ttest_1samp

from intframe import InputError, IntervalTargetRegressor, IntframeWarning, load
from intframe.contract import (
    Distribution,
    ErrorModel,
    Method,
    Result,
    Status,
    Task,
    likelihood_covariance,
)
from support.command import ENGEL, QUICK, ROOT, refusal, run, run_json

ROWS, EXPECTED = (
    pd.read_csv(Path(__file__).parent / "survreg" / f"{name}.csv") for name in ("rows", "expected")
)
X = ROWS[["depth", "site"]]
PUMPS = ROOT / "examples" / "censored" / "synthetic_pumps.csv"
LOG_SCALE = {"lognormal": "normal", "loglogistic": "logistic", "weibull": "extreme"}


def ends(censoring="interval"):
    return np.column_stack(
        [ROWS[f"{censoring}_lower"].fillna(-np.inf), ROWS[f"{censoring}_upper"].fillna(np.inf)]
    )


def tobit(**settings):
    return IntervalTargetRegressor("tobit", **{"l2": 0, **settings})


@pytest.mark.parametrize(
    "case", list(EXPECTED.itertuples()), ids=lambda c: f"{c.dist}-{c.censoring}-{c.design}"
)
def test_the_table_equals_survregs(case):
    options = {"distribution": {"gaussian": "normal", **LOG_SCALE}.get(case.dist, case.dist)}
    options["scale"] = "features" if case.design == "strata" else "constant"
    model = tobit(
        options=options, log_target=case.dist in LOG_SCALE, intercept_only=case.design == "one-sample"
    )
    model.fit(
        X[["site"]] if case.design == "strata" else X,
        ends(case.censoring),
        ROWS["weight"] if case.design in ("weight", "both") else None,
        ROWS["well"] if case.design in ("group", "both") else None,
    )
    table, details = model.summary(), model.result_.details
    for name in ("estimate", "std_error"):
        assert table[name].to_numpy() == pytest.approx(np.array(getattr(case, name).split(), float), rel=1e-6)
    # survreg's total counts a row as often as its weight. Here the weights have a mean of 1.
    total = case.log_likelihood / (ROWS["weight"].mean() if case.design in ("weight", "both") else 1)
    assert [details["log_likelihood"], details["aic"]] == pytest.approx(
        [total, case.aic + 2 * (case.log_likelihood - total)], rel=1e-8
    )


def test_wald_tests_and_limits_follow_from_the_errors_and_survive_the_file(tmp_path):
    model = tobit(log_target=True, options={"distribution": "extreme"}).fit(X, ends())
    model.save(tmp_path / "model.json")
    with warnings.catch_warnings(action="error"):
        table = load(tmp_path / "model.json").summary(level=0.9, wald=True)
    pd.testing.assert_frame_equal(load(tmp_path / "model.json").summary(), model.summary())
    assert list(table.index) == ["intercept", "depth", "site=north", "site=west", "log(sigma)"]
    assert " ".join(table) == "estimate std_error z p_value lower upper ratio ratio_lower ratio_upper"
    assert table[["lower", "upper"]].T.to_numpy() == pytest.approx(
        np.array(norm.interval(0.9, table.estimate, table.std_error))
    )
    assert table.p_value.to_numpy() == pytest.approx(chi2.sf((table.estimate / table.std_error) ** 2, 1))
    stored = (
        EXPECTED.set_index(["dist", "censoring", "design"]).sort_index().log_likelihood["weibull", "interval"]
    )
    ratio = 2 * (stored["plain"] - stored["one-sample"])
    assert table.attrs["likelihood_ratio"] == pytest.approx(
        {"chi2": ratio, "df": 3, "p_value": chi2.sf(ratio, 3)}, rel=1e-5
    )


@pytest.mark.parametrize("basis", ["linear", "pairwise"])
def test_a_reference_level_changes_the_table_and_not_the_fit(basis):
    usual, west = (tobit(basis=basis, categorical=given).fit(X, ends()) for given in (None, ["site=west"]))
    first, second = usual.summary(), west.summary()
    assert second.attrs["references"] == {"site": "west"}
    assert not second.index.str.contains("west").any()
    assert second.notna().all(axis=None)
    assert west.coef_ == pytest.approx(usual.coef_)
    assert second.loc["site=east", ["estimate", "std_error"]].tolist() == pytest.approx(
        [-first.estimate["site=west"], first.std_error["site=west"]]
    )


def test_a_repeated_column_has_no_estimate_and_changes_no_other():
    plain, model = tobit().fit(X, ends()), tobit().fit(X.assign(feet=3 * X.depth + 7), ends())
    with pytest.warns(IntframeWarning, match="no estimate: 'feet'"):
        table = model.summary()
    assert table.loc["feet"].isna().all()
    pd.testing.assert_frame_equal(table.drop("feet"), plain.summary())
    assert model.result_.details == pytest.approx(plain.result_.details)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"l2": 0.1}, "shrunk.*l2=0 gives the maximum likelihood"),
        ({"l1": 0.01}, "shrunk.*l1=0 gives"),
        ({"basis": "rbf"}, "basis='linear'"),
        ({"method": "minimin"}, r"bootstrap\(X, y\)"),
    ],
)
def test_errors_that_would_be_invalid_are_blank_with_the_remedy(settings, remedy):
    model = tobit().set_params(**settings).fit(X, ends())
    with pytest.warns(IntframeWarning, match=remedy):
        table = model.summary()
    assert table.drop(columns="estimate").isna().all(axis=None)
    if "basis" not in settings:
        predicted = model.predict(pd.DataFrame({"depth": 0.0, "site": ["east", "west"]}))
        assert table.estimate[["intercept", "site=west"]].cumsum().to_numpy() == pytest.approx(predicted)


def test_a_likelihood_without_a_maximum_has_no_errors():
    model = tobit().fit([[0], [0], [0], [1]], [1, 1, 1, 3])
    with pytest.warns(IntframeWarning, match="no standard errors.*no maximum"):
        assert model.summary().std_error.isna().all()


@pytest.mark.parametrize("distribution", ["normal", "logistic", "extreme", "t"])
@pytest.mark.parametrize("groups", [None, ROWS["well"]], ids=["rows", "groups"])
def test_a_category_that_is_all_censored_leaves_the_other_terms_their_errors(distribution, groups):
    y, rare, options = (
        ends(),
        X.assign(site=X.site.mask(X.index < 2, "other")),
        {"distribution": distribution},
    )
    y[:2] = 15, np.inf
    with pytest.warns(IntframeWarning, match="Without errors: 'site=other'[.]"):
        table = tobit(options=options).fit(rare, y, groups=groups).summary(wald=True)
    without = tobit(options=options).fit(X[2:], y[2:], groups=groups if groups is None else groups[2:])
    pd.testing.assert_frame_equal(table.drop("site=other"), without.summary(wald=True), rtol=1e-4)


def test_the_test_of_a_term_over_equal_groups_is_students_on_their_differences():
    y, x = np.random.default_rng(0).normal(size=24), np.arange(24) % 2
    tests = tobit().fit(x[:, None], y, groups=np.arange(24) // 2).test_terms()
    assert tests.p_value.tolist() == pytest.approx([ttest_1samp(y[1::2] - y[::2], 0).pvalue])


def test_one_group_gives_no_errors():
    with pytest.warns(IntframeWarning, match="One group"):
        assert tobit().fit(X, ends(), groups=np.zeros(len(X))).summary().std_error.isna().all()


def test_one_sample_needs_no_word_about_the_penalty():
    y = np.random.default_rng(0).normal(5, 2, 50)
    table = IntervalTargetRegressor("tobit", intercept_only=True).fit(np.ones((50, 1)), y).summary()
    assert table.estimate.tolist() == pytest.approx([y.mean(), np.log(y.std())])
    assert table.std_error.tolist() == pytest.approx([y.std() / 50**0.5, 0.1])


def test_a_binding_constraint_counts_as_an_equation():
    model = tobit(constraints=["prediction[depth] <= 0.01", "prediction[intercept] <= 99"]).fit(X, ends())
    offset = tobit().fit(X[["site"]], ends() - 0.01 * X[["depth"]].to_numpy())
    with pytest.warns(IntframeWarning, match="as an equation"):
        table = model.summary()
    assert table.loc["depth", ["estimate", "std_error"]].tolist() == pytest.approx(
        [0.01, np.nan], nan_ok=True
    )
    pd.testing.assert_frame_equal(table.drop("depth"), offset.summary())
    assert model.result_.details["aic"] == pytest.approx(offset.result_.details["aic"])
    looser = tobit(constraints=["prediction[depth] <= 0.010001"]).fit(X, ends())
    slope = (looser.result_.objective - model.result_.objective) / 1e-6
    assert [each.dual for each in model.constraints_] == pytest.approx([slope, 0], rel=1e-4)


def test_bootstrap_errors_are_near_the_sandwich_of_the_groups():
    rng, groups = np.random.default_rng(0), np.arange(200) // 4
    x = np.repeat(rng.normal(3, 2, (50, 1)), 4, axis=0)
    y = x[:, 0] + np.repeat(rng.standard_normal(50), 4)
    model = IntervalTargetRegressor("minimax", l2=0, options={"loss": "squared"}).fit(x, y, groups=groups)
    table, sandwich = (
        model.bootstrap(x, y, groups=groups, replicates=80),
        tobit().fit(x, y, groups=groups).summary()[:2],
    )
    assert table.estimate.to_numpy() == pytest.approx(sandwich.estimate, rel=1e-5)
    assert table.std_error.to_numpy() == pytest.approx(sandwich.std_error, rel=0.2)
    with pytest.raises(InputError, match="do not give this model"):
        model.bootstrap(x, 2 * y, groups=groups)


@dataclass(frozen=True)
class LeastSquares(Method):
    name, task, has_likelihood = "least-squares", Task.INTERVAL_TARGETS, True

    def solve(self, problem, session):
        coefficients, squares = np.linalg.lstsq(problem.design, problem.y)[:2]
        errors = ErrorModel(Distribution(), np.log(squares / len(problem)) / 2)
        return Result(
            ("prediction",), coefficients[None], squares[0], Status.FEASIBLE, "numpy", error_model=errors
        )

    def covariance(self, problem, result):
        return likelihood_covariance(problem, result)


def test_a_third_partys_likelihood_gets_the_same_table_and_quantiles_without_its_plugin(tmp_path):
    x, y = ROWS[["depth"]], ROWS["left_upper"]
    IntervalTargetRegressor(LeastSquares()).fit(x, y).save(tmp_path / "model.json")
    theirs, ours = load(tmp_path / "model.json"), tobit().fit(x, y)
    pd.testing.assert_frame_equal(theirs.summary(), ours.summary())
    pd.testing.assert_frame_equal(theirs.predict_quantiles(x, [0.1]), ours.predict_quantiles(x, [0.1]))


def test_the_command_prints_and_writes_the_table(tmp_path):
    model, table = tmp_path / "model.json", tmp_path / "table.csv"
    fit = ["fit", PUMPS, "--target", "months", "--event", "failed", "-o", model]
    assert run_json(*fit, "--method", "tobit", "--l2", "0")["censoring"]["open_above"] == 55
    report = run_json("summary", model, "-o", table)
    pd.testing.assert_frame_equal(pd.read_csv(table, index_col="term"), load(model).summary())
    assert (report["terms"][2]["term"], report["warnings"]) == ("seal=rubber", [])
    assert run("summary", model, "-o", "-").stdout == table.read_text()
    assert "needs the rows" in refusal("summary", model, "--replicates", 50)
    assert "--l2 0 gives the maximum likelihood" in run(*fit, "--method", "tobit", "--l2", "0.1").stdout
    run(*fit, "--l2", "0")
    assert run_json("summary", model, PUMPS, "--replicates", 20)["covariance"] == "bootstrap"
    run("fit", ENGEL, "--target", "food", *QUICK, "-o", model)
    assert "--method tobit" in refusal("summary", model)


def test_the_manuals_commands_run(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "censored-data.md").read_text(encoding="utf-8").replace("\\\n", " ")
    for block in page.split("```sh\n")[1:]:
        for line in block.partition("```")[0].splitlines():
            printed = run(*shlex.split(line)[1:]).stdout
            if line.startswith("intframe summary") and "wells" in line:
                assert (
                    printed.replace("─", "").split()[:40]
                    == page[page.index("tobit, normal errors") :].replace("─", "").split()[:40]
                )
    assert {path.name for path in tmp_path.glob("*.png")} == {"wells.png", "survey.png", "pumps.png"}
    assert "test log likelihood" in printed
    assert "test concordance" in printed


def test_one_sample_gets_its_spread_and_errors_without_a_method(tmp_path):
    (data := tmp_path / "one.csv").write_text("y\n<1\n<1\n1.5\n2\n2.5\n4\n")
    run("fit", data, "--target", "y", "--intercept-only", "-o", tmp_path / "m.json")
    table = load(tmp_path / "m.json").summary()
    assert list(table.index) == ["intercept", "log(sigma)"]
    assert (table["std_error"] > 0).all()
