"""Time order, online calibration, `update` and `backtest`."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

from intframe import InputError, IntervalPredictor, backtest, load
from intframe.contract import Bands, Calibrator, HeldOut
from intframe_plugins.calibrators.online import Online
from support.command import refusal, run, run_json
from support.methods import quick


def drifting(rows, seed=0, drift=1.0):
    """Two series in turn. One wanders off, and the other's noise grows."""
    rng, step = np.random.default_rng(seed), np.arange(rows)
    X = pd.DataFrame(
        {"x": rng.standard_normal(rows), "series": np.where(step % 2, "a", "b"), "day": step // 2}
    )
    wander = np.cumsum(rng.standard_normal(rows)) * 0.15 * (step % 2)
    noise = rng.standard_normal(rows) * (1 + drift * 4 * (step > 0.7 * rows) * (1 - step % 2))
    return X, pd.Series(X["x"] + drift * wander + noise, name="y")


def online(**keywords):
    return quick("quantile", **{"calibration": "online", "time": "day", "calibrate_by": "series", **keywords})


@pytest.mark.parametrize("delay", [1, 24])
def test_each_series_keeps_its_coverage_under_drift(delay):
    X, y = drifting(8_000)
    tracked, still = (backtest(online(calibration=kind), X, y, delay=delay) for kind in ("online", "split"))
    inside = tracked["y"].between(tracked["lower"], tracked["upper"])
    assert inside.groupby(X["series"]).mean().tolist() == pytest.approx([0.9, 0.9], abs=0.02)
    assert tracked.attrs["metrics"]["coverage"] == inside.mean()
    assert tracked.attrs["metrics"]["interval_score"] < 0.7 * still.attrs["metrics"]["interval_score"]


def test_without_drift_online_costs_little():
    X, y = drifting(8_000, drift=0)
    tracked, still = (
        backtest(online(calibration=kind), X, y).attrs["metrics"] for kind in ("online", "split")
    )
    assert tracked["interval_score"] < 1.03 * still["interval_score"]


@pytest.mark.parametrize(("delay", "changed"), [(1, 250), (5, 250), (5, 198), (5, 195)])
def test_no_outcome_is_seen_before_it_arrives(delay, changed):
    X, y = drifting(400)
    first, second = (
        backtest(online(), X, target, delay=delay) for target in (y, y + 3 * (y.index == changed))
    )
    differs = (first[["lower", "upper"]] != second[["lower", "upper"]]).any(axis=1)
    assert changed + delay <= differs.idxmax() <= changed + delay + 1  # the next row may be the other series'


@pytest.mark.parametrize(
    "keywords", [{}, {"delay": 4, "coverage": [0.5, 0.8], "tails": "equal"}, {"side": "upper"}]
)
def test_a_backtest_is_predicting_and_updating_row_by_row_through_a_file(keywords, tmp_path):
    (X, y), delay = drifting(240), keywords.get("delay", 1)
    run_, known = backtest(online(**keywords), X, y, start=0.9), 216 - delay + 1
    model = online(**keywords).fit(X[:known], y[:known])
    batch = copy.deepcopy(model).update(X[known : 241 - delay], y[known : 241 - delay])
    for row in range(216, 240):
        edges = model.predict_interval(X[row : row + 1])
        assert edges.loc[row].tolist() == pytest.approx(run_.loc[row, edges.columns].tolist())
        arrived = slice(row - delay + 1, row - delay + 2)
        model.update(X[arrived], y[arrived]).save(tmp_path / "m.json")
        model = load(tmp_path / "m.json")
    assert np.allclose(model.predict_interval(X), batch.predict_interval(X))


def test_the_fast_replay_equals_the_contracts_own():
    y = np.cumsum(np.random.default_rng(0).standard_normal(80))
    bands = Bands(np.zeros(80), np.ones(80), np.ones(80))
    rows = HeldOut(bands, y, y, np.ones(80), ((0.8, "both"),), delay=3)
    fitted, later = Online.fit(rows.take(slice(40))), rows.take(slice(40, None))
    for fast, slow in zip(fitted.replay(later), Calibrator.replay(fitted, later), strict=True):
        assert fast[..., 2:] == pytest.approx(slow[..., 2:])


def test_other_levels_of_an_online_model_stay_nested():
    X, y = drifting(2_000)
    model = online(coverage=[0.6, 0.9]).fit(X[:1_000], y[:1_000]).update(X[1_000:], y[1_000:])
    bands = model.predict_interval(X[:4], coverage=[0.3, 0.6, 0.8, 0.9, 0.95]).to_numpy()
    assert (np.diff(bands[:, 1::2]) > 0).all()
    assert (np.diff(bands[:, ::2]) < 0).all()
    high = model.predict_quantiles(X[:1], [0.8]).iloc[0, 0]
    assert model.predict_exceedance(X[:1], high) == pytest.approx([0.2], abs=0.02)


def test_one_wild_outcome_is_soon_forgotten():
    X, y = drifting(1_000, drift=0)
    plain, wild = (backtest(online(), X, target) for target in (y, y.mask(y.index == 600, 1e9)))
    assert wild["upper"].loc[601:].max() < plain["upper"].max() + 5


def test_time_orders_every_split_whatever_the_order_of_the_rows():
    X, y = drifting(300)
    X["day"], shuffled = pd.date_range("2024-01-01", periods=300), np.random.default_rng(0).permutation(300)
    first, second = (
        quick("linreg", time="day", l2="cv").fit(X.iloc[rows], y.iloc[rows])
        for rows in (np.arange(300), shuffled)
    )
    assert np.allclose(first.predict_interval(X), second.predict_interval(X))
    assert "day" not in first.terms_
    assert not first.calibration_.exact
    assert np.allclose(
        first.coef_, quick("linreg", time="day", l2="cv").fit(X, y + 9 * (y.index >= 240)).coef_
    )


def test_a_failed_update_leaves_the_file_whole(tmp_path):
    table, model = pd.concat(drifting(400), axis=1), tmp_path / "m.json"
    for name, rows in {
        "all": table,
        "old": table[:300],
        "new": table[300:],
        "back": table[300:][::-1],
    }.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    flags = [
        "--target",
        "y",
        "--method",
        "quantile",
        "--l2",
        "0",
        "--time",
        "day",
        "--calibrate-by",
        "series",
    ]
    run("fit", tmp_path / "old.csv", *flags, "-o", model)
    assert "--calibration online" in refusal("update", model, tmp_path / "new.csv", "-o", model)
    run("fit", tmp_path / "old.csv", *flags, "--calibration", "online", "-o", model)
    before = model.read_bytes()
    assert "goes backwards on lines" in refusal("update", model, tmp_path / "back.csv", "-o", model)
    assert model.read_bytes() == before
    assert run_json("update", model, tmp_path / "new.csv", "-o", model)["rows"] == 100
    assert run_json("update", model, tmp_path / "new.csv", "-o", model)["rows"] == 0

    outputs = ["-o", tmp_path / "rows.csv", "--plot", tmp_path / "drift.png"]
    report = run_json(
        "backtest", tmp_path / "all.csv", *flags, "--calibration", "online", "--delay", "3", *outputs
    )
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert list(rows) == ["day", "series", "y", "prediction", "lower", "upper"]
    assert (report["rows"], report["coverage"]) == (
        200,
        rows["y"].between(rows["lower"], rows["upper"]).mean(),
    )


def test_time_and_groups_do_not_go_together():
    X, y = drifting(100)
    with pytest.raises(InputError, match="both the order of time and whole groups"):
        online().fit(X, y, groups=np.arange(100) % 10)


def test_training_metrics_are_not_those_of_a_later_drift():
    X, y = drifting(600, drift=0)
    model = online().fit(X, y + 20 * (X["day"] > 250))
    assert model.train_metrics_["coverage"] == pytest.approx(0.9, abs=0.03)


def test_the_users_folds_must_keep_the_order_of_time():
    X, y = drifting(300, drift=0)
    assert online(calibration="cross", cv=TimeSeriesSplit(2)).fit(X, y).calibration_.rows == 200
    with pytest.raises(InputError, match="against the order of 'day'"):
        online(calibration="cross", cv=KFold(3)).fit(X, y)


def test_a_saved_model_keeps_its_delay_when_it_is_calibrated_again(tmp_path):
    X, y = drifting(300)
    online(delay=4).fit(X[:200], y[:200]).save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").calibrate(X[200:], y[200:]).model_.predictor.calibrator.delay == 4


def test_a_delay_that_does_nothing_is_pointed_out():
    X, y = drifting(300, drift=0)
    with pytest.warns(UserWarning, match="delay changes nothing"):
        online(calibration="split", delay=24).fit(X, y)


def test_auto_stops_cutting_at_0_once_the_outcomes_turn_negative():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (1_200, 1))
    y = 3 * X[:, 0] + rng.uniform(0.5, 2.5, len(X)) - 2.5 * (np.arange(len(X)) >= 300)
    model = IntervalPredictor("auto", options={"fixed": "basis"}, l2=0, calibration="online")
    y[300:320] = np.abs(y[300:320])
    rows, first = backtest(model, X, y, start=0.25), np.argmax(y < 0)
    assert rows.attrs["metrics"]["coverage"] == pytest.approx(0.9, abs=0.03)
    assert rows.loc[:first, "lower"].min() == 0 > rows.loc[first + 1 :, "lower"].min()
    lower, upper = model.fit(X[:300], y[:300]).update(X[300:900], y[300:900]).predict_interval(X[900:]).T
    assert np.mean((lower <= y[900:]) & (y[900:] <= upper)) > 0.8


@pytest.mark.parametrize(("missing", "first"), [("impute", 100), ("drop", 120)])
def test_the_start_is_a_share_of_the_rows_that_a_fit_would_use(missing, first):
    X, y = drifting(200)
    X.loc[:39, "x"] = np.nan
    assert backtest(online(missing=missing, calibrate_by=None), X, y).index[0] == first
