"""`compare` and `curve`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from intframe import InputError, IntframeWarning, compare, curve, evaluate
from intframe_plugins.prediction_intervals.surrogate import Surrogate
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


def test_by_default_exact_surrogate_and_direct_stand_beside_a_constant():
    table = compare(*fan(25, 1), budget=1.0, splits=2)
    assert list(table["method"]) == ["exact", "surrogate", "direct", "constant"]
    assert table.loc["exact", ["status", "gap", "train_misses_above_bound"]].tolist() == ["optimal", 0, 0]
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
    leaky, grouped = (compare(X, y, ["linreg"], budget=0.01, l2=0, groups=g) for g in (None, groups))
    assert (leaky.loc["linreg", "test_coverage"], grouped.loc["linreg", "test_coverage"]) == (1, 0)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"methods": ["svr", "minimin"]}, "all for one task"),
        ({"methods": ["svr"], "options": {"nothing": 1}}, "None of these methods"),
        ({"splits": 0}, "from 1 to"),
        ({"splits": 2, "folds": np.arange(30) % 2}, "not both"),
        ({"folds": np.arange(30) % 2, "groups": np.arange(30) // 2}, "divide a group"),
        ({"coverage": 90}, "Did you mean"),
        ({"solver": "nosuch"}, "no solver"),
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
