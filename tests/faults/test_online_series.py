"""Online calibration of many series: short ones, new ones, and what the model file keeps of them."""

import json

import numpy as np
import pandas as pd
import pytest

from intframe import IntervalPredictor, backtest, metrics


def panel(levels, periods, seed, first=0, name="old"):
    """A series at each level, with noise of a tenth of that level, and a forecast that is right."""
    period, series = np.divmod(np.arange(periods * len(levels)), len(levels))
    table = pd.DataFrame({"series": [f"{name}{k}" for k in series], "period": first + period})
    table["forecast"] = np.asarray(levels, float)[series]
    return table.assign(y=table["forecast"] * np.exp(np.random.default_rng(seed).normal(0, 0.1, len(table))))


def online(method="linreg", **keywords):
    return IntervalPredictor(
        method, l2=0, calibration="online", time="period", calibrate_by="series", **keywords
    )


@pytest.mark.parametrize(("series", "periods"), [(46, 100), (200, 30)])
def test_short_series_of_unlike_sizes_match_a_rolling_quantile_of_log_residuals(series, periods):
    table = panel(np.geomspace(10, 3_000, series), periods, seed=0)
    rows = backtest(online(around="forecast"), table.drop(columns="y"), table["y"])
    errors = np.log(table["y"] / table["forecast"]).abs().groupby(table["series"])
    half = errors.transform(lambda own: own.shift().rolling(36, min_periods=1).quantile(0.9))
    rolling = np.c_[table["forecast"] / np.exp(half), table["forecast"] * np.exp(half)][rows.index]
    assert rows.attrs["metrics"]["coverage"] == pytest.approx(0.9, abs=0.02)
    assert rows.attrs["metrics"]["interval_score"] < 1.1 * metrics.interval_score(rows["y"], rolling, 0.9)


@pytest.mark.parametrize("level", [15, 200, 300])
def test_a_new_series_is_covered_from_its_first_row_and_then_narrows(level):
    old, new = panel(np.linspace(10, 300, 8), 200, seed=0), panel([level] * 60, 40, 1, 160, "new")
    table = pd.concat([old, new], ignore_index=True)
    rows = backtest(online(around="forecast"), table.drop(columns="y"), table["y"], start=0.3)
    rows = rows.loc[len(old) :]
    inside = rows["y"].between(rows["lower"], rows["upper"]).groupby(table["period"]).mean()
    assert min(inside.iloc[0], inside.iloc[1:5].mean(), inside.iloc[5:].mean()) >= 0.85
    if level > 100:
        assert (rows["upper"] - rows["lower"])[-600:].mean() < 1.25 * 2 * 1.645 * 0.1 * level


@pytest.mark.parametrize("delay", [1, 4])
def test_the_saved_trackers_hold_no_number_of_one_row(delay, tmp_path):
    table = pd.concat([panel([50, 80], 100, seed=0), panel([123], 1, 1, 99, "rare")], ignore_index=True)
    table["forecast"] += np.random.default_rng(2).normal(0, 1, len(table))
    model = online(around="forecast", delay=delay).fit(table.drop(columns="y"), table["y"])
    model.save(tmp_path / "model.json")
    state, stored = json.loads((tmp_path / "model.json").read_text())["model"]["calibrator"]["state"], []
    json.loads(json.dumps(state), parse_float=lambda text: stored.append(float(text)))

    terms = pd.get_dummies(table[["series", "forecast"]], prefix_sep="=")[list(model.terms_)]
    centre = table["forecast"] + terms.to_numpy(float) @ model.coef_[0] + model.intercept_[0]
    of_rows = np.r_[table["y"], table["forecast"], centre, table["y"] - centre]
    assert np.abs(np.subtract.outer(stored, of_rows)).min() > 1e-9


def test_a_new_series_is_covered_when_only_its_name_could_tell_its_level():
    old = panel(np.linspace(10, 300, 8), 200, seed=0)
    new = panel(np.linspace(10, 300, 40), 20, 1, 180, "new")
    table = pd.concat([old, new], ignore_index=True)
    rows = backtest(online(), table[["series", "period"]], table["y"], start=0.4)
    rows = rows[rows.index >= len(old)]
    inside = rows["y"].between(rows["lower"], rows["upper"]).groupby(table["period"]).mean()
    assert min(inside.iloc[0], inside.iloc[1:5].mean(), inside.iloc[5:].mean()) >= 0.85
