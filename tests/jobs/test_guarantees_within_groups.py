"""Coverage within overlapping groups, and with an assurance."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor, IntframeWarning, evaluate, load
from intframe.contract import Bands, HeldOut
from intframe_plugins.calibrators.conformal import Split
from support.command import refusal, run, run_json
from support.methods import quick

BOTH = ["flag", "region"]
OWN = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression())


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=rows), "flag": rng.random(rows) < 0.3})
    X["region"] = rng.choice(["north", "south", "west"], rows)
    return X, X["x"] + rng.normal(size=rows) * (1 + 2 * X["flag"]) * np.where(X["region"] == "west", 2, 1)


def held(y, cells=(), goals=((0.9, "both"),), weights=None, **keywords):
    ones, strata = np.ones(len(y)), np.array([json.dumps(cell) for cell in cells], object)
    return HeldOut(
        Bands(0 * ones, ones, ones, strata), y, y, ones if weights is None else weights, goals, **keywords
    )


def shares(X, inside):
    return pd.concat([pd.Series(inside).groupby(X[name]).mean() for name in BOTH])


def inside(model, X, y, **keywords):
    lower, upper = np.asarray(model.predict_interval(X, **keywords)).T
    return (lower <= y) & (y <= upper)


class TestOverlappingGroups:
    def test_groups_that_do_not_overlap_get_the_conformal_rank(self):
        y, values = np.random.default_rng(0).integers(1, 9000, 148) / 1024, np.repeat(["a", "b"], [49, 99])
        rows = held(y, [{"one": value, "same": value} for value in values], overlapping=True)
        found = Split.fit(rows).quantile(rows.bands, 0.9, "both")
        assert found[[0, -1]] == pytest.approx([np.sort(y[:49])[44], np.sort(y[49:])[89]])

    @pytest.mark.parametrize("weighted", [False, True])
    def test_a_quantile_is_that_of_the_regression_with_the_new_row(self, weighted):
        rng = np.random.default_rng(1)
        a, b, y = rng.integers(2, size=173), rng.integers(3, size=173), rng.integers(1, 9000, 173) / 1024
        weights = rng.uniform(1, 3, 173) if weighted else np.ones(173)
        cells = [{"a": str(i), "b": str(j)} for i, j in zip(a, b, strict=True)]
        rows = held(y, cells, weights=weights, overlapping=True)
        found, design = Split.fit(rows).quantile(rows.bands, 0.87, "both"), np.c_[a, np.eye(3)[b]]
        for row in range(8):
            own, eye = np.r_[weights, weights @ weights / weights.sum()], np.eye(174)
            primal = linprog(
                np.r_[np.zeros(4), 0.87 * own, 0.13 * own],
                A_eq=np.c_[np.r_[design, design[[row]]], eye, -eye],
                b_eq=np.r_[y, 1e4],
                bounds=[(None, None)] * 4 + [(0, None)] * 348,
            )
            assert found[row] == pytest.approx(design[row] @ primal.x[:4])

    def test_each_group_is_covered_on_average_with_few_rows(self):
        def rows(count, seed):
            X, y = draw(count, seed)
            return X, held((y - X["x"]).to_numpy(), X[BOTH].astype(str).to_dict("records"), overlapping=True)

        X, new = rows(3000, 999)
        quantiles = (Split.fit(rows(200, seed)[1]).quantile(new.bands, 0.9, "both") for seed in range(60))
        covered = shares(X, np.mean([new.scores() <= each for each in quantiles], axis=0))
        assert covered.between(0.89, 0.935).all()

    @pytest.mark.parametrize(
        "keywords",
        [
            {},
            {"calibration": "cross"},
            {"side": "upper"},
            {"tails": "equal"},
            {"estimator": OWN},
        ],
    )
    def test_a_fit_covers_each_group_where_one_factor_does_not(self, keywords):
        (X, y), new = draw(6000, 0), draw(20_000, 1)
        model = quick("linreg", calibrate_by=BOTH, **keywords).fit(X, y)
        if "calibration" not in keywords:  # A group's 200 held-out rows would leave a standard error of 0.02.
            model.calibrate(*draw(8000, 2))
        assert shares(new[0], inside(model, *new)).between(0.88, 0.92).all()
        assert "each column" in model.calibration_.guarantee
        assert shares(new[0], inside(quick("linreg", **keywords).fit(X, y), *new)).min() < 0.85

    def test_levels_are_nested_and_survive_a_file_a_pickle_and_single_rows(self, tmp_path):
        X, y = draw(1500, 2)
        model, levels = quick("linreg", calibrate_by=BOTH).fit(X, y), np.arange(0.8, 0.96, 0.01).round(2)
        bands = model.predict_interval(X, coverage=levels.tolist())
        assert (np.diff(bands.filter(like="upper"), axis=1) >= 0).all()
        model.save(tmp_path / "m.json")
        singly = [load(tmp_path / "m.json").predict_interval(X[row : row + 1]) for row in range(6)]
        assert pd.concat(singly).equals(pickle.loads(pickle.dumps(model)).predict_interval(X[:6]))
        assert load(tmp_path / "m.json").fit(X, y).predict_interval(X).equals(model.predict_interval(X))

    def test_a_rare_or_new_value_is_named_and_gets_the_widest(self):
        X, y = draw(1000, 3)
        X.loc[:14, "region"] = "isle"
        with pytest.warns(IntframeWarning, match="region=isle"):
            model = quick("linreg", calibrate_by=BOTH, calibration="cross", coverage=0.95).fit(X, y)
        with pytest.warns(IntframeWarning, match="moon.*no guarantee"):
            new = model.predict_interval(X[20:21].assign(region="moon"))
        assert np.diff(new).item() >= np.diff(model.predict_interval(X)).max() - 1e-9
        with pytest.raises(InputError, match="at least 999 calibration rows in each group"):
            model.predict_interval(X, coverage=0.999)

    @pytest.mark.filterwarnings("error:.*too rare")
    def test_only_a_combination_that_cannot_be_bounded_warns_on_its_rows(self):
        X, y = draw(900, 5)
        X["town"] = X["region"] + np.where(X["flag"], " hill", " vale")
        model = quick("linreg", calibrate_by=["town", "region"], calibration="cross").fit(X, y)
        widest = np.diff(model.predict_interval(X)).max()
        misplaced = X[:3].assign(town="west hill", region=["west", "north", "north"])
        with pytest.warns(IntframeWarning, match=r"north.* too rare.*no guarantee \(2 rows"):
            assert np.diff(model.predict_interval(misplaced))[1:] == pytest.approx(widest)

    def test_the_flag_repeats(self, tmp_path):
        X, y = draw(800, 4)
        X.assign(y=y).to_csv(data := tmp_path / "d.csv", index=False)
        flags = ["--target", "y", "--calibrate-by", "flag", "--calibrate-by", "region"]
        assert (
            "each column"
            in run_json("fit", data, *flags, "-o", tmp_path / "m.json")["calibration"]["guarantee"]
        )
        assert "region" in run("show", tmp_path / "m.json").stdout
        assert len(run("predict", tmp_path / "m.json", data).stdout.splitlines()) == 801
        assert "do not overlap" in refusal("fit", data, *flags, "--assurance", 0.9)


class TestAssurance:
    @pytest.mark.parametrize(
        ("rows", "level", "assurance"), [(200, 0.9, 0.95), (29, 0.9, 0.95), (1000, 0.5, 0.99)]
    )
    def test_the_rank_is_the_least_whose_beta_quantile_reaches_the_level(self, rows, level, assurance):
        scores = held(np.arange(1.0, rows + 1), goals=((level, "both"),), assurances={"both": assurance})
        rank = Split.fit(scores).quantile(scores.bands, level, "both")[0]
        reached = [stats.beta.ppf(1 - assurance, k, rows + 1 - k) for k in (rank - 1, rank)]
        assert reached[0] < level <= reached[1]

    def test_equal_tails_reach_the_coverage_together(self):
        model, short = quick("linreg", tails="equal", assurance=0.9).fit(*draw(400, 0)), []
        assert "With probability at least 0.9 over" in model.calibration_.guarantee
        X, y = draw(150, 1)
        edges = model.calibrate(X, y).predict_interval(X)
        inside = stats.binom.ppf(0.95, 150, 0.95) + 1  # Each tail takes half of the risk.
        assert (y >= edges["lower"]).sum() == (y <= edges["upper"]).sum() == inside

        rng, goals = np.random.default_rng(0), ((0.95, "lower"), (0.95, "upper"))
        for _ in range(400):
            rows = held(rng.normal(size=150), goals=goals, assurances={"lower": 0.95, "upper": 0.95})
            tails = [stats.norm.sf(Split.fit(rows).quantile(rows.bands, *goal)[0]) for goal in goals]
            short.append(max(tails) > 0.05)
        assert np.mean(short) < 0.1

    def test_auto_splits_and_keeps_it_in_the_file_and_in_a_new_calibration(self, tmp_path):
        (X, y), new = draw(500, 5), draw(200, 6)
        IntervalPredictor(assurance=0.95).fit(X, y).save(tmp_path / "m.json")
        model = load(tmp_path / "m.json")
        assert model.calibration_.exact
        assert "With probability at least 0.95 over the 100 calibration rows" in model.calibration_.guarantee
        assert inside(model.calibrate(*new), *new).sum() == 188
        assert (
            inside(model.calibrate(*new, assurance=0.99), *new).sum() == stats.binom.ppf(0.99, 200, 0.9) + 1
        )

    def test_it_holds_for_each_value_and_for_a_bound_of_a_censored_target(self):
        (X, y), new = draw(400, 7), draw(400, 8)
        model = quick("linreg", assurance=0.95, calibrate_by="flag").fit(X, y).calibrate(*new)
        for _, own in inside(model, *new).groupby(new[0]["flag"]):
            assert own.sum() == stats.binom.ppf(0.95, len(own), 0.9) + 1
        plain, assured = (
            IntervalTargetRegressor("tobit", side="lower", assurance=each)
            .fit(X, y)
            .predict_interval(X)["lower"]
            for each in (None, 0.99)
        )
        assert (assured < plain).all()

    def test_weights_make_it_approximate(self):
        X, y = draw(1000, 9)
        model = quick("linreg", assurance=0.9).fit(X, y, sample_weight=1 + X["flag"])
        assert "With probability about 0.9" in model.calibration_.guarantee

    @pytest.mark.parametrize(
        ("keywords", "cause"),
        [
            ({"coverage": 0.99}, "needs at least 299 calibration rows"),
            ({"calibration": "cross"}, "held out at random"),
            ({"calibration": "online"}, "held out at random"),
            ({"budget": 3}, "needs calibration"),
            ({"calibrate": False}, "needs calibration"),
            ({"assurance": 95}, "between 0 and 1"),
        ],
    )
    def test_what_cannot_be_assured_is_refused(self, keywords, cause):
        with pytest.raises(InputError, match=cause):
            quick("linreg", **{"assurance": 0.95, **keywords}).fit(*draw(200, 0))


def test_evaluate_counts_the_nested_edges_that_predict_writes():
    levels = [0.85, 0.86, 0.87, 0.88, 0.89, 0.9]
    X, y = draw(600, 0)
    X["shift"] = np.arange(600) % 3
    model = quick("linreg", calibrate_by=[*BOTH, "shift"], coverage=levels).fit(X, y)
    written, found = model.predict_interval(X), evaluate(model, X, y).iloc[0]
    widths = [(written[f"upper_{name}"] - written[f"lower_{name}"]).mean() for name in range(85, 91)]
    alone = [np.diff(model.predict_interval(X, level)).mean() for level in levels]
    assert not np.allclose(alone, widths)  # The regressions of some levels cross.
    assert [found[f"mean_width_{name}"] for name in range(85, 91)] == pytest.approx(widths)


def test_a_model_that_gains_an_assurance_can_be_fitted_again(tmp_path):
    model = quick("linreg", calibration="cross").fit(*draw(200, 1))
    model.calibrate(*draw(200, 2), assurance=0.9).save(tmp_path / "m.json")
    again = clone(load(tmp_path / "m.json")).fit(*draw(300, 3))
    assert again.calibration_.guarantee.startswith("With probability at least 0.9")


def test_an_assurance_is_not_claimed_for_all_values_at_once():
    model = quick("linreg", calibrate_by="flag", assurance=0.8).fit(*draw(900, 4))
    assert "not for all at once" in model.calibration_.guarantee
