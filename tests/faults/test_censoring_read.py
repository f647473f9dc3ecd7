"""Flags, codes and brackets that must be read rightly, or refused with the flag that settles them."""

import numpy as np
import pandas as pd
import pytest

from intframe import InputError, IntervalTargetRegressor, as_intervals, load
from intframe.contract import Task
from support.command import refusal, run, run_json
from support.tables import one_column, prepared, refused

INF = np.inf
RNG = np.random.default_rng(0)
AGE = RNG.normal(60, 8, 120).round()
LIFE, LIMIT = (RNG.weibull(2, 120) * np.exp(8 - AGE / 30)).round() + 1, RNG.integers(5, 900, 120)
TIME, DIED = np.minimum(LIFE, LIMIT), LIFE <= LIMIT
SURVIVAL = np.c_[TIME, np.where(DIED, TIME, INF)]
LEVEL = RNG.lognormal(0, 1, 120).round(3)
BELOW = np.resize([0.5, 1.0], 120) > LEVEL
REPORTED = np.where(BELOW, np.resize([0.5, 1.0], 120), LEVEL)


def read(columns, **roles):
    text = pd.DataFrame({"age": AGE} | columns).to_csv(index=False)
    rows = prepared(text, Task.INTERVAL_TARGETS, **roles)[1]
    return np.c_[rows.lower, rows.upper].tolist(), rows.names


def test_a_coded_status_is_refused_as_an_end_and_the_named_flag_fits_and_evaluates(tmp_path):
    data, model = tmp_path / "lung.csv", tmp_path / "model.json"
    pd.DataFrame({"age": AGE, "time": TIME, "status": 1 + DIED}).to_csv(data, index=False)
    for flags in (("--lower", "status", "--upper", "time"), ("--target", "time", "--event", "status")):
        assert "--event status=2" in refusal("fit", data, *flags, "-o", model)
    run("fit", data, "--target", "time", "--event", "status=2", "--method", "tobit", "--l2", 0, "-o", model)
    expected = IntervalTargetRegressor("tobit", l2=0).fit(AGE[:, None], SURVIVAL)
    assert load(model).coef_ == pytest.approx(expected.coef_)
    for again in ((), ("--event", "status=2")):
        likelihood = run_json("evaluate", model, data, *again)["log_likelihood"]
        assert 120 * likelihood == pytest.approx(expected.result_.details["log_likelihood"])


@pytest.mark.parametrize(
    "status", [1 + DIED, np.where(DIED, 2, AGE % 2), np.where(DIED, 3, AGE % 3), np.where(DIED, 2.0, 0.0)]
)
def test_any_few_codes_beside_times_are_refused_as_ends_in_either_order(status):
    for ends in (np.c_[status, TIME], np.c_[TIME, status]):
        with pytest.raises(InputError, match=f"event=flags == {status.max():g}"):
            as_intervals(ends)
    found = read({"s": status, "y": TIME}, event=f"s={status.max():g}")
    assert found == (SURVIVAL.tolist(), ("age",))


def test_a_status_is_told_from_an_end_by_its_name_or_by_many_rows():
    with refused("--event status=2"):
        prepared("x,status,t\n1,1,30\n2,2,41\n3,2,9\n", Task.INTERVAL_TARGETS, lower="status", upper="t")
    with pytest.raises(InputError, match="flag of an event"):
        as_intervals(np.c_[1 + DIED, 2 + TIME % 4])
    with pytest.raises(InputError, match="event=flags == 0"):
        as_intervals(pd.DataFrame({"censored": 1 - DIED, "time": TIME}))


@pytest.mark.parametrize(
    "ends", [[[0, 2], [1, 3], [0, 4], [1, 5]], [[1, 2], [2, 3]] * 20, [[0, 1], [1, 2], [2, 5], [2, INF]] * 20]
)
def test_small_whole_brackets_stay_brackets(ends):
    assert as_intervals(ends).tolist() == ends


def test_a_value_marks_words_and_limits_too_and_must_occur():
    fate = np.where(DIED, "Relapse", np.resize(["moved", "well"], 120))
    assert read({"a=b": fate, "y": TIME}, event="a=b=relapse")[0] == SURVIVAL.tolist()
    found = read({"seen": ~BELOW, "y": REPORTED}, censored="seen=false")[0]
    assert found == np.c_[np.where(BELOW, -INF, REPORTED), REPORTED].tolist()
    with refused("never 'dead'. Name one of 'moved', 'relapse', 'well'"):
        read({"fate": fate, "y": TIME}, event="fate=dead")
    with refused("'s' is missing in line 2"):
        read({"s": np.r_[np.nan, 1 + DIED[1:]], "y": TIME}, event="s=2")


@pytest.mark.parametrize(
    ("name", "values", "flags"),
    [
        ("y", np.minimum(LIFE, 400), LIFE > 400),
        ("y", TIME, ~DIED),
        ("y", TIME // 100, ~DIED),
        ("time", REPORTED, BELOW),
        ("y", REPORTED, ~BELOW),
    ],
    ids=["the long ones", "at random", "few values", "a time", "a flag of detection"],
)
def test_a_plain_flag_needs_its_side_unless_it_marks_detection_limits(name, values, flags):
    with refused("--censoring right"):
        read({"gone": flags, name: values}, target=name, censored="gone")
    with pytest.raises(InputError, match="censoring='right'"):
        as_intervals(pd.Series(values, name=name), censored=flags)
    found = read({"gone": flags, name: values}, target=name, censored="gone", censoring="right")[0]
    assert found == np.c_[values, np.where(flags, INF, values)].tolist()


def test_detection_limits_need_no_side():
    assert np.isinf(as_intervals(REPORTED, censored=BELOW)[:, 0]).tolist() == BELOW.tolist()
    assert np.isinf(read({"non_detect": ~DIED, "y": TIME}, censored="non_detect")[0]).sum() == (~DIED).sum()


@pytest.mark.parametrize(
    ("name", "flags", "target", "remedy"),
    [
        ("q", np.where(BELOW, "<", "="), "y", "--censored 'q'"),
        ("q", np.where(BELOW, "<", ""), "y", "--censored 'q'"),
        ("q", np.where(BELOW, "<", np.resize(["J", ""], 120)), "y", "--censored 'q'"),
        ("q", np.where(BELOW, "ND", ""), "y", "--censored 'q'"),
        ("TCECen", BELOW, "y", "--censored 'TCECen'"),
        ("is_censored", 1 * BELOW, "y", "--censored 'is_censored'"),
        ("status", 1 + DIED, "time", "--event 'status'"),
        ("died", DIED, "survival_days", "--event 'died'"),
    ],
)
def test_a_flag_among_the_features_is_refused_unless_it_is_named(name, flags, target, remedy):
    columns = {name: flags, target: REPORTED}
    with refused(remedy):
        read(columns, target=target)
    for naming in ({"features": ("age", name)}, {"categorical": (name,)}):
        assert len(read(columns, target=target, **naming)[1]) > 1


def test_a_flag_that_stays_in_x_is_refused_as_the_answer():
    X = pd.DataFrame({"age": AGE, "q": np.where(BELOW, "<", "=")})
    with pytest.raises(InputError, match=r"'q' .* tells which values.*leave it out"):
        IntervalTargetRegressor("tobit").fit(X, as_intervals(REPORTED, censored=X["q"]))


def test_ordinary_columns_are_no_flags():
    columns = {"licensor": 1 * DIED, "event": 1 * BELOW, "hand": np.where(DIED, "left", "right")}
    columns |= {"state": np.where(BELOW, "ND", "SD"), "size": np.where(DIED, "<5", ">5"), "age_cen": AGE - 60}
    assert len(read(columns | {"y": LEVEL})[1]) == 10


@pytest.mark.parametrize(
    "cells", [["(80,90)", "(90,100)"], ["(3,7)", "(9,12)"], ["<90", "(90,100)"], ["[0, 1)", "(1,050)"]]
)
def test_parentheses_that_could_be_brackets_or_negative_amounts_are_refused(cells):
    with refused(r"ambiguous.*\(90, 100\)"):
        prepared(one_column(*cells), Task.INTERVAL_TARGETS, target="x")


def test_parentheses_among_numbers_are_negative_amounts():
    rows = prepared(one_column("(1,234)", "2,500"), Task.INTERVAL_TARGETS, target="x")[1]
    assert rows.lower.tolist() == rows.upper.tolist() == [-1234, 2500]


@pytest.mark.parametrize("row", [np.argmax(DIED), np.argmin(DIED)], ids=["event", "censored"])
def test_a_negative_time_is_named_but_a_negative_logarithm_is_not(row):
    times = np.where(np.arange(120) == row, -90, TIME)
    with refused(f"'-90.0' in line {row + 2}"):
        read({"died": DIED, "days": times}, target="days", event="died")
    assert read({"died": DIED, "log_days": times}, target="log_days", event="died")[0][row][0] == -90
