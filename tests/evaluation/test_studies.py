"""`compare` and `curve`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from intframe import InputError, IntervalPredictor, IntframeWarning, compare, curve, evaluate
from intframe.api.drawing import Drawing
from intframe.api.studies.reports import draw_curve
from intframe.api.studies.results import paired_differences, with_holm
from intframe.contract import Status
from intframe_plugins.prediction_intervals.exact import Exact
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.command import run, run_json
from support.methods import quick
from support.problems import fan


def test_stored_folds_give_the_means_and_errors_of_separate_fits():
    X, y = fan(90)
    folds = np.arange(90) % 3
    row = compare(X, y, ["surrogate"], budget=1.5, l2=0, folds=folds).loc["surrogate"]
    fits = [quick("surrogate", budget=1.5).fit(X[folds != k], y[folds != k]) for k in range(3)]
    tests = pd.concat(evaluate(fit, X[folds == k], y[folds == k]) for k, fit in enumerate(fits))
    assert row["test_mean_width"] == pytest.approx(tests["mean_width"].mean())
    assert row["test_coverage_se"] == pytest.approx(tests["coverage"].sem())
    edges = [fit.predict_interval(X[folds == k], budget=1.5).T for k, fit in enumerate(fits)]
    missed = [np.mean((y[folds == k] < low) | (y[folds == k] > high)) for k, (low, high) in enumerate(edges)]
    assert row["test_error_at_equal_width"] == pytest.approx(np.mean(missed))


def test_by_default_exact_surrogate_direct_and_auto_stand_beside_a_constant():
    table = compare(*fan(25, 1), budget=1.0, splits=2)
    assert list(table["method"]) == ["exact", "surrogate", "direct", "auto", "constant"]
    assert table.loc["exact", ["status", "gap", "train_misses_above_bound"]].tolist() == ["optimal", 0, 0]
    table = table.drop("auto")  # It may choose other terms, of which the bound says nothing.
    above = table["train_misses"] - table.loc["exact", "train_misses"]
    assert table["train_misses_above_bound"].tolist() == pytest.approx(above.tolist())
    assert above["surrogate"] > 0


def test_for_a_coverage_the_distance_to_the_bound_is_a_width():
    table = compare(*fan(25, 1), ["exact", "surrogate"], coverage=0.8, calibrate=False, splits=1)
    assert table.loc["exact", "train_width_above_bound"] == pytest.approx(0, abs=1e-5)
    assert table.loc["surrogate", "train_width_above_bound"] > 0.01


def test_a_failing_method_gets_a_row_with_the_reason_and_the_others_go_on():
    X, y = fan(60)
    ends = np.c_[y, np.where(y > 1, np.inf, y + 0.5)]
    with pytest.warns(IntframeWarning, match="minimax failed"):
        table = compare(X, ends, l2=0, splits=2)
    assert table["status"].tolist() == ["optimal", "failed", "optimal", "feasible"]
    assert "open on rows" in table.loc["minimax", "error"]
    assert table.loc["minimin", "test_interval_mse"] < table.loc["constant", "test_interval_mse"]


def test_risks_are_all_under_the_first_methods_loss():
    X, y = fan(60)
    table = compare(X, np.c_[y, y + 0.5], ["tobit", "minimin"], l2=0, splits=1)
    for side in ("train", "test"):
        assert table[f"{side}_lower_risk"].tolist() == pytest.approx(table[f"{side}_interval_mse"].tolist())


def test_data_that_no_method_can_take_is_refused():
    X, y = fan(60)
    with pytest.raises(InputError, match=r"not even a constant.*open on rows"):
        compare(X, np.c_[y, np.where(y > 1, np.inf, y)], ["surrogate"], budget=1)


def test_classifiers_with_their_own_options_stand_beside_the_majority():
    X, y = fan(80, 2)
    labels, entries = (
        np.where(X[:, 0] + 0.2 * y > 0.3, "high", "low"),
        ["minimax-classifier", "minimax-classifier:loss=logistic"],
    )
    table = compare(np.stack([X - 0.1, X + 0.1], axis=2), labels, entries, l2=0.01)
    assert table.loc["constant", "test_accuracy"] == pytest.approx(np.mean(labels == "low"))
    assert (table.loc[entries, "test_accuracy"] > table.loc["constant", "test_accuracy"]).all()


def test_groups_never_reach_both_sides_so_copies_cannot_be_memorised():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(10), 5)
    X, y = rng.normal(size=(10, 12))[groups], rng.normal(size=10)[groups]
    keywords = {"budget": 0.01, "l2": 0, "shuffle": True}
    leaky, grouped = (compare(X, y, ["linreg"], groups=each, **keywords) for each in (None, groups))
    assert (leaky.loc["linreg", "test_coverage"], grouped.loc["linreg", "test_coverage"]) == (1, 0)


def test_repeated_rows_stay_on_one_side_though_no_group_is_named():
    rng = np.random.default_rng(0)
    copies = rng.permutation(np.repeat(np.arange(30), 4))
    X, y = rng.normal(size=(30, 40))[copies], rng.normal(size=30)[copies]
    with pytest.warns(IntframeWarning, match="keeps equal rows together"):
        row = compare(X, y, ["linreg"], budget=0.001, l2=1e-9).loc["linreg"]
    assert (row["train_coverage"], row["test_coverage"]) == (1, 0)


@pytest.mark.parametrize("order", ["runs", "panel"])
def test_related_neighbours_and_the_units_of_a_panel_stay_on_one_side_unless_shuffled(order):
    rng = np.random.default_rng(0)
    units = np.repeat(np.arange(40), 5) if order == "runs" else np.tile(np.arange(40), 5)
    # Each unit has a level of its own, which only a fit that has seen the unit can know.
    X, y = rng.normal(size=(40, 60))[units], rng.normal(size=40)[units] + 0.01 * rng.normal(size=200)
    X[:, -1] = rng.normal(size=200)
    keywords = {"methods": ["linreg"], "budget": 0.1, "l2": 1e-6, "splits": 2}
    with pytest.warns(IntframeWarning, match="each split keeps"):
        assert compare(X, y, **keywords).loc["linreg", "test_coverage"] < 0.3
    assert compare(X, y, shuffle=True, **keywords).loc["linreg", "test_coverage"] > 0.9


def test_a_usual_method_that_the_settings_do_not_allow_fails_and_the_others_go_on():
    with pytest.warns(IntframeWarning, match="auto failed.*does not know 'nothing'"):
        table = compare(*fan(25, 1), budget=1.0, splits=1, options={"fixed": "nothing"}, l2=0)
    assert table["failed_splits"].tolist() == [0, 0, 0, 1, 0]


def test_relative_budgets_are_multiples_of_the_width_of_sqrconf():
    X, y = fan(80)
    width = np.diff(IntervalPredictor("sqrconf", calibrate=False).fit(X, y).predict_interval(X)).mean()
    points = curve(X, y, ["linreg"], relative_budgets=[2, 0.5], l2=0, splits=1).query("method == 'linreg'")
    assert points["budget"].tolist() == pytest.approx([width / 2, 2 * width], rel=1e-3)
    row = compare(X, y, ["linreg"], relative_budget=2, l2=0, splits=1).loc["linreg"]
    assert row["train_mean_width"] == pytest.approx(points["budget"].max())


@pytest.mark.parametrize("command", [("compare", "--budget", 60), ("curve", "--budgets", "40,60")])
def test_the_means_can_be_written_for_a_paper(command, houses_csv, tmp_path):
    flags = [*command, houses_csv, "--target", "price", "--methods", "linreg", "--l2", 0, "--splits", 2, "-o"]
    printed = run(*flags, tmp_path / "t.md").stdout
    run(*flags, tmp_path / "t.tex")
    cells = (tmp_path / "t.md").read_text().splitlines()[2].strip("| ").split(" | ")
    assert cells[0] == "linreg"
    assert cells[-1].split()[0] in printed
    assert " & ".join(cells).replace("±", r"$\pm$") in (tmp_path / "t.tex").read_text()
    assert ".tex or .md" in run(*flags, tmp_path / "t.doc", code=2).stderr


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"relative_budget": 1, "coverage": 0.9}, "relative_budget or coverage, not both"),
        ({"relative_budget": -1}, "each of 0 or more"),
        ({"methods": ["svr", "minimin"]}, "all for one task"),
        ({"methods": ["svr"], "options": {"nothing": 1}}, "None of these methods"),
        ({"shuffle": True, "folds": np.arange(30) % 2}, "Leave out shuffle"),
        ({"methods": ["minimin"], "tails": "equal"}, "The method minimin takes no tails"),
        ({"methods": "tobit", "counts": np.full(30, 10**7)}, "a comparison on held-out rows"),
        ({"splits": 0}, "from 1 to"),
        ({"splits": 2, "folds": np.arange(30) % 2}, "not both"),
        ({"folds": np.arange(30) % 2, "groups": np.arange(30) // 2}, "divide a group"),
        ({"coverage": 90}, "Did you mean"),
        ({"solver": "nosuch"}, "no solver"),
        ({"splits": 2.5}, "splits takes a whole number"),
        ({"bugdet": 3}, "no keyword 'bugdet'. Did you mean 'budget'"),
        ({"methods": [IntervalPredictor()]}, "methods takes names"),
        ({"methods": 3}, "methods takes names"),
        ({"methods": []}, "one or more methods"),
        ({"method": "svr"}, "takes no method. Give a list as methods"),
        ({"jobs": "2"}, "jobs cannot be '2'"),
        ({"options": "margin"}, "options must be a dict"),
        ({"metric": "width"}, "metric must be one of coverage, mean_width"),
        ({"coverage": [0.5, 0.9]}, "one coverage"),
        ({"estimator": IntervalPredictor()}, "name that in around"),
        ({"methods": ["svr:bassis=rbf"]}, "no option 'bassis=rbf'.*one of l1, l2, solver, basis"),
        ({"methods": ["svr:basis=nosuch"]}, "no basis"),
        ({"methods": ["svr:l2=much"]}, "l2 cannot be 'much'"),
    ],
)
def test_a_bad_study_is_refused_before_any_fit(keywords, cause):
    with pytest.raises(InputError, match=cause):
        compare(*fan(30), **keywords)


def test_an_interrupt_ends_the_whole_study():
    @dataclass(frozen=True)
    class Interrupted(Surrogate):
        def solve(self, problem, session):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(*fan(30), [Interrupted], budget=1)


def test_a_warm_curve_has_the_errors_of_cold_fits():
    X, y = fan(200)
    folds, budgets = np.arange(200) % 2, [0.5, 1.0, 2.0]
    traced = curve(X, y, ["surrogate"], budgets=budgets, l2=0, folds=folds).query("method == 'surrogate'")
    cold = [compare(X, y, ["surrogate"], budget=b, l2=0, folds=folds).loc["surrogate"] for b in budgets]
    assert traced["test_error"].tolist() == pytest.approx([1 - row["test_coverage"] for row in cold])
    assert traced["train_mean_width"].tolist() == pytest.approx(budgets)


def test_the_usual_budgets_run_from_many_misses_to_few():
    errors = curve(*fan(300), ["linreg"], l2=0, splits=1).query("method == 'linreg'")["train_error"]
    assert errors.iloc[0] > 0.5 > 0.05 > errors.iloc[-1]


def test_each_method_may_carry_its_own_penalty_solver_and_basis():
    X, y = fan(60, 2)
    entries = ["surrogate", "surrogate:l2=0:solver=highs:basis=pairwise"]
    shared = {"budget": 1.5, "folds": np.arange(60) % 2, "by_split": True}
    rows = compare(X, y, entries, l2=0.5, **shared).set_index(["method", "split"])
    for entry, own in zip(entries, [{"l2": 0.5}, {"solver": "highs", "basis": "pairwise"}], strict=True):
        alone = quick("surrogate", budget=1.5, **own).fit(X[1::2], y[1::2]).result_
        assert rows.loc[(entry, "0"), ["solver", "objective"]].tolist() == [
            alone.solver,
            pytest.approx(alone.objective),
        ]


def test_a_bound_is_not_held_against_a_method_with_other_terms():
    table = compare(*fan(25, 1), ["exact", "svr", "svr:basis=pairwise"], budget=1.0, l2=0, splits=1)
    assert table["train_misses_above_bound"].isna().tolist() == [False, False, True, False]


def test_the_tests_can_be_recounted_from_the_rows_of_the_splits(tmp_path):
    X, y = fan(100, 2)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    flags = [
        "compare",
        tmp_path / "data.csv",
        "--target",
        "y",
        "--methods",
        "svr,linreg,surrogate",
        "--l2",
        0,
    ]
    report = run_json(*flags, "-o", tmp_path / "rows.csv")
    scores = pd.read_csv(tmp_path / "rows.csv").pivot(
        index="split", columns="method", values="test_interval_score"
    )
    means = {each["method"]: each["test"]["interval_score"] for each in report["methods"]}
    tests = report["tests"]
    assert (scores.shape, scores.mean().to_dict()) == ((5, 4), pytest.approx(means))
    assert (tests["metric"], tests["best"]) == ("interval_score", scores.mean().idxmin())
    for each in tests["differences"]:
        differences = scores[each["method"]] - scores[tests["best"]]
        # Nadeau and Bengio's variance is the usual one times 1 + k n_test / n_train.
        limits = stats.t.interval(0.95, 4, differences.mean(), differences.sem() * np.sqrt(1 + 5 / 4))
        assert (each["lower"], each["upper"]) == pytest.approx(limits)
    friedman = stats.friedmanchisquare(*scores.drop(columns="constant").T.to_numpy())
    assert (tests["friedman"]["statistic"], tests["friedman"]["p_value"]) == pytest.approx(friedman)
    assert "cannot be written" in run(*flags, "-o", tmp_path / "rows.xlsx", code=2).stderr


def test_without_overlap_the_paired_test_is_students_and_holms_rule_is_the_textbooks():
    first, second = np.random.default_rng(0).normal(size=(2, 8))
    other, tied = paired_differences({"best": first, "other": second, "tied": first}, "best", 0.0)
    assert other["p_value"] == pytest.approx(stats.ttest_rel(first, second).pvalue)
    assert (tied["lower"], tied["upper"], tied["p_value"]) == (0, 0, 1)
    adjusted = with_holm([{"p_value": each} for each in (0.01, 0.04, 0.03, 0.005)])
    assert [each["p_holm"] for each in adjusted] == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_the_best_method_has_the_greatest_of_a_metric_that_should_be_great():
    X, y = fan(60)
    table = compare(X, np.c_[y, y + 0.5], ["minimin", "minimax"], l2=0, splits=1, metric="inside")
    tests = table.attrs["tests"]
    assert (tests["best"], tests["friedman"]) == (table["test_inside"].idxmax(), None)
    assert all(each["difference"] <= 0 and each["lower"] is None for each in tests["differences"])


@pytest.mark.parametrize("split", [{"splits": 2}, {"folds": "era"}], ids=str)
def test_in_time_no_fit_sees_a_row_as_late_as_its_test_rows(split):
    day = np.random.default_rng(0).permutation(100)
    X = pd.DataFrame({"day": day, "x": np.sin(day), "era": day // 25})
    rows = compare(X, day, ["linreg"], budget=1000, l2=0, time="day", by_split=True, **split)
    rows = rows.query("method == 'constant'")
    # A constant interval that just spans the training days holds no later one.
    for row in rows.itertuples():
        narrow = compare(
            X, day, ["linreg"], budget=row.train_rows - 1, l2=0, time="day", by_split=True, **split
        )
        own = narrow[(narrow["method"] == "constant") & (narrow["split"] == row.split)]
        assert own[["train_coverage", "test_coverage"]].to_numpy().tolist() == [[1, 0]]
    assert rows["train_rows"].iloc[-1] + rows["test_rows"].iloc[-1] == 100


def test_one_bound_is_judged_by_its_pinball_loss():
    table = compare(*fan(100), ["surrogate", "direct"], side="upper", l2=0, splits=2)
    assert table.attrs["tests"]["metric"] == "pinball_loss"
    assert table["test_missed_below"].tolist() == [0, 0, 0]


def test_the_exact_curve_is_one_search_with_the_optima_of_separate_fits(monkeypatch):
    (X, y), folds = fan(80, 1), np.arange(80) % 2
    with monkeypatch.context() as patch:
        patch.delattr(Exact, "solve")
        rows = curve(X, y, ["exact", "svr"], folds=folds, l2=0, by_split=True).query("split == '0'")
    exact = rows.query("method == 'exact'")
    assert exact["status"].tolist() == ["optimal"] * 8
    assert exact["bound"].tolist() == pytest.approx(exact["train_error"].tolist())
    assert 0.3 > exact["train_error"].iloc[0] > 0.1 > exact["train_error"].iloc[-1]
    for point in exact.iloc[::3].itertuples():
        alone = IntervalPredictor("exact", budget=point.budget).fit(X[1::2], y[1::2])
        assert point.train_error == pytest.approx(alone.result_.objective)
    assert rows.query("method == 'svr'")["bound"].isna().all()


def test_a_curve_around_predictions_counts_from_them():
    X, y = fan(100)
    frame = pd.DataFrame({"x": X[:, 0], "guess": 100 * X[:, 1]})
    points = curve(frame, frame["guess"] + 0.1 * y, ["svr"], budgets=2, around="guess", l2=0, splits=1)
    assert points["test_error"].tolist() == [0, 0]
    with pytest.raises(InputError, match="budgets takes mean widths"):
        curve(X, y, budgets="1,2")


def test_an_unproved_curve_has_a_bound_under_its_error_and_a_band_in_its_plot(tmp_path):
    @dataclass(frozen=True)
    class Unproved(Exact):
        def solve_budgets(self, problem, budgets, session):
            proved = super().solve_budgets(problem, budgets, session)
            return [replace(each, status=Status.FEASIBLE, bound=each.objective / 2) for each in proved]

    point = curve(*fan(40, 1), [Unproved], budgets=[1.0], splits=2).iloc[0]
    assert (point["status"], point["bound"]) == ("feasible", pytest.approx(point["train_error"] / 2))
    for status in ("feasible", "optimal"):
        record = {"method": "exact", "status": status, "bound": 0.1, "train": {"error": 0.2}, "test": {}}
        Drawing(draw_curve, [[record | {"budget": budget} for budget in (1, 2)]]).save(tmp_path / "curve.svg")
        assert ("down to its bound" in (tmp_path / "curve.svg").read_text()) == (status == "feasible")


@pytest.mark.parametrize(
    ("keywords", "cause"), [({"side": "upper"}, "no width"), ({"methods": "tobit"}, "no budget")]
)
def test_what_has_no_width_has_no_curve(keywords, cause):
    with pytest.raises(InputError, match=cause):
        curve(*fan(30), **keywords)


def test_auto_is_an_entrant_that_says_what_it_chose():
    X, y = fan(60, 1)
    rows = compare(X, y, ["auto:fixed=basis", "linreg"], l2=0, splits=1, by_split=True)
    assert rows["chosen_method"].notna().tolist() == [True, False, False]
    points = curve(X, y, "auto", budgets=[1, 2], options={"fixed": "basis"}, l2=0, splits=1)
    assert points["train_mean_width"].tolist() == pytest.approx([1, 2, 1, 2])
