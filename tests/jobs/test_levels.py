"""Several levels, quantiles, one bound, equal tails and counts."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from intframe import InputError, IntervalPredictor, evaluate, load
from support.command import refusal, run, run_json
from support.methods import INTERVAL_METHODS, quick


def skewed(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 3, (rows, 1))
    return X, X[:, 0] * (1 + rng.exponential(size=rows))


@pytest.fixture(scope="module")
def model():
    return quick("quantile", coverage=[0.5, 0.8, 0.95]).fit(*skewed(20_000, 0))


def test_levels_are_nested_hold_the_prediction_and_cover(model):
    X, y = skewed(20_000, 1)
    bands, prediction = model.predict_interval(X), model.predict(X)
    assert bands.shape == (len(X), 2, 3)
    assert (np.diff(np.c_[bands[:, 0, ::-1], prediction, bands[:, 1]]) >= 0).all()
    assert ((y >= bands[:, 0].T) & (y <= bands[:, 1].T)).mean(axis=1) == pytest.approx(
        [0.5, 0.8, 0.95], abs=0.03
    )
    assert np.array_equal(model.predict_interval(X, coverage=[0.95, 0.5]), bands[:, :, [2, 0]])
    assert np.array_equal(model.predict_interval(X, coverage=0.8), bands[:, :, 1])
    assert evaluate(model, X, y).loc["all", "coverage_80"] == np.mean(
        (bands[:, 0, 1] <= y) & (y <= bands[:, 1, 1])
    )


def test_quantiles_and_exceedance_are_those_of_the_true_distribution(model):
    X, levels = np.array([[1.5], [2.5]]), [0.1, 0.5, 0.9]
    assert model.predict_quantiles(X, levels) == pytest.approx(X * (1 + stats.expon.ppf(levels)), rel=0.06)
    assert model.predict_exceedance(X, 4) == pytest.approx(stats.expon.sf(4 / X[:, 0] - 1), abs=0.03)
    assert (np.diff(model.predict_quantiles(X, np.linspace(0.01, 0.99, 99))) >= 0).all()


def test_a_saved_model_gives_any_level_on_the_command_line(model, tmp_path):
    model.save(tmp_path / "m.json")
    (tmp_path / "new.csv").write_text("x1\n2\n")
    flags = ["--coverage", "0.7,0.975", "--quantiles", "0.1,0.9", "--exceeds", "4"]
    written = pd.read_csv(
        io.StringIO(run("predict", tmp_path / "m.json", tmp_path / "new.csv", *flags).stdout)
    )
    assert " ".join(written) == "prediction lower_70 upper_70 lower_97.5 upper_97.5 q_10 q_90 exceeds"
    assert written.loc[0, ["lower_70", "upper_70"]].tolist() == pytest.approx(
        model.predict_interval([[2]], coverage=0.7)[0]
    )
    assert "at least 99999" in refusal(
        "predict", tmp_path / "m.json", tmp_path / "new.csv", "--coverage", "0.99999"
    )
    assert load(tmp_path / "m.json").coverage == [0.5, 0.8, 0.95]


@pytest.mark.parametrize("method", INTERVAL_METHODS)
@pytest.mark.parametrize("side", ["upper", "lower"])
def test_every_method_fits_one_bound(method, side):
    model = quick(method, side=side, coverage=0.8).fit(*skewed(25 if method == "exact" else 300, 0))
    X, y = skewed(499, 1)
    lower, upper = model.calibrate(X, y).predict_interval(X).T
    assert np.isinf(lower if side == "upper" else upper).all()
    assert ((lower <= y) & (y <= upper)).sum() == 400


@pytest.mark.parametrize("method", ["surrogate", "quantile"])
def test_one_bound_is_the_conditional_quantile(method):
    model = quick(method, side="upper", coverage=0.9, min=0).fit(*skewed(8_000, 0))
    X = np.array([[1.0], [3.0]])
    assert model.predict_interval(X) == pytest.approx(np.c_[[0, 0], X * (1 + stats.expon.ppf(0.9))], rel=0.06)


def test_a_lower_bound_takes_targets_that_are_open_above():
    X, y = skewed(2_000, 0)
    censored = np.c_[np.minimum(y, 6), np.where(y > 6, np.inf, y)]
    model = quick("quantile", side="lower").fit(X, censored)
    new, truth = skewed(5_000, 1)
    assert np.mean(model.predict_interval(new)[:, 0] <= truth) == pytest.approx(0.9, abs=0.03)
    with pytest.raises(InputError, match="open on that side"):
        quick("quantile", side="upper").fit(X, censored)


def test_equal_tails_share_the_misses():
    free, equal = (
        quick("linreg", coverage=0.8, tails=tails).fit(*skewed(5_000, 0)) for tails in ("free", "equal")
    )
    free, equal = (evaluate(model, *skewed(10_000, 1)).loc["all"] for model in (free, equal))
    assert free["missed_above"] > free["missed_below"] + 0.03
    assert [equal["missed_below"], equal["missed_above"]] == pytest.approx([0.1, 0.1], abs=0.025)


def test_whole_edges_cover_the_same_counts():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (600, 1))
    y = rng.poisson(3 * X[:, 0])
    plain, whole = (quick("quantile", min=0, integer=flag).fit(X, y) for flag in (False, True))
    (low, high), (lower, upper) = plain.predict_interval(X).T, whole.predict_interval(X).T
    assert np.array_equal(np.c_[lower, upper], np.round(np.c_[lower, upper]))
    assert (((lower <= y) & (y <= upper)) >= ((low <= y) & (y <= high))).all()
    assert (upper - lower).mean() < (high - low).mean()
    assert ((lower <= whole.predict(X)) & (whole.predict(X) <= upper)).all()
    with pytest.raises(InputError, match=r"whole numbers.*on rows 0, 1"):
        quick("quantile", integer=True).fit(X, y + 0.5)


@pytest.mark.parametrize("limit", [[], ["--min", "0"]])
@pytest.mark.parametrize(
    "flags", ["--method quantile", "--method quantile --no-calibrate", "--method surrogate"]
)
def test_evaluate_is_a_recount_of_the_written_edges(flags, limit, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((500, 2)), columns=["a", "b"])
    table["y"] = np.where(np.arange(500) % 2, 0, np.exp((table.sum(axis=1) + rng.standard_normal(500)) / 2))
    table.to_csv(data := tmp_path / "zeros.csv", index=False)
    run("fit", data, "--target", "y", "--l2", "0", *flags.split(), *limit, "-o", tmp_path / "m.json")
    written = pd.read_csv(
        io.StringIO(run("predict", tmp_path / "m.json", data).stdout), float_precision="round_trip"
    )
    recount = table["y"].between(written["lower"], written["upper"]).mean()
    assert run_json("evaluate", tmp_path / "m.json", data)["coverage"] == recount >= 0.88


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"side": "upper", "budget": 1}, "one bound has no width"),
        ({"side": "upper", "tails": "equal"}, "only one tail"),
        ({"side": "up"}, "both or upper or lower"),
        ({"coverage": [0.5, 0.9], "calibrate": False}, "calibration that makes nested bands"),
        ({"coverage": [0.9, 0.9]}, "different coverages"),
        ({"coverage": [0.5, 0.999]}, "at least 999 calibration rows"),
        ({"calibration": "cross", "budget": 1}, "needs calibration"),
        ({"calibration": "crosss"}, "Did you mean 'cross'"),
        ({"calibrate": "no"}, "True or False"),
        ({"log_target": "false"}, "True or False"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        IntervalPredictor(**keywords).fit(*skewed(100, 0))


def test_an_uncalibrated_model_refuses_other_levels():
    model = quick("quantile", calibrate=False).fit(*skewed(100, 0))
    assert np.array_equal(model.predict_interval([[2]], coverage=0.9), model.predict_interval([[2]]))
    with pytest.raises(InputError, match="True or False"):
        model.predict_interval([[2]], confidence="no")
    with pytest.raises(InputError, match="not calibrated"):
        model.predict_quantiles([[2]], [0.5])


def test_a_logarithm_is_certainly_above_zero():
    X, y = skewed(300, 0)
    model = quick("linreg", log_target=True).fit(X, y)
    assert [model.predict_exceedance(X[:1], threshold)[0] for threshold in (-1, 0, np.inf)] == [1, 1, 0]


def test_one_end_of_censored_targets_says_nothing_of_the_other_tail(tmp_path):
    X, y = skewed(600, 0)
    ends = np.c_[np.minimum(y, 3.5), np.where(y > 3.5, np.inf, y)]
    quick("quantile", side="lower").fit(X, ends).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert np.mean(y < model.predict_quantiles(X, [0.1])[:, 0]) == pytest.approx(0.1, abs=0.06)
    with pytest.raises(InputError, match="only the lower ends"):
        model.predict_quantiles(X, [0.1, 0.9])
    with pytest.raises(InputError, match="only the lower ends"):
        model.predict_exceedance(X, 4.5)


def test_a_subclass_may_have_keywords_of_its_own():
    class Risk(IntervalPredictor):
        def __init__(self, alpha=0.1):
            self.alpha = alpha
            super().__init__("linreg", coverage=1 - alpha, l2=0)

    assert Risk(alpha=0.25).fit(*skewed(100, 0)).calibration_.coverage == 0.75
