"""Files that go through whole commands."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import intframe
from intframe.cli import main
from support.command import refusal

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RNG.normal(size=60).round(3), "k": np.arange(60) % 3})
Y = (FRAME["a"] + 2 + RNG.normal(size=60)).round(3)


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, (result.stderr, result.exception)
    return result.stdout


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.json"


def test_limits_in_cells_or_beside_them_give_the_fit_of_two_ends(tmp_path, model):
    limits = np.maximum(Y, 1)
    files = {
        "--lower lo --upper hi": {"lo": np.where(Y < 1, -np.inf, Y), "hi": limits},
        "--target y": {"y": np.where(Y < 1, "<1", Y.astype(str))},
        "--target y --censored flag": {"y": limits, "flag": Y < 1},
    }
    fits = []
    for flags, columns in files.items():
        FRAME.assign(**columns).to_csv(path := tmp_path / "data.csv", index=False)
        run("fit", path, *flags.split(), "--categorical", "k=2", "--l2", 0, "-o", model)
        again = flags.split()[:2] if "--target" in flags else []  # Naming the target anew keeps its flag.
        fits.append((run("predict", model, path), json.loads(run("evaluate", model, path, *again, "--json"))))
        assert intframe.load(model).model_.schema.features[1].baseline == "2"
    assert fits[0] == fits[1] == fits[2]


def test_kept_columns_come_out_as_they_went_in(tmp_path, model):
    intframe.IntervalPredictor("linreg", budget=3, l2=0).fit(FRAME, Y).save(model)
    new = FRAME[:3].assign(
        id=pd.array([2**53 + 1, None, 2**53 + 3], dtype="Int64"), wait=pd.to_timedelta([1, 2, 3], unit="h")
    )
    new.set_axis(pd.Index([7, 3, 5], name="row")).to_parquet(path := tmp_path / "new.parquet")
    keep = ("--keep", "id", "--keep", "wait", "--keep", "row")
    run("predict", model, path, *keep, "-o", tmp_path / "out.parquet")
    out = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(out[["id", "wait"]], new[["id", "wait"]])
    text = pd.read_csv(io.StringIO(run("predict", model, path, *keep)), dtype=str, keep_default_na=False)
    assert text.iloc[0, :3].tolist() == ["9007199254740993", "0 days 01:00:00", "7"]


def test_a_column_of_words_is_not_advised_away_as_missing(tmp_path):
    (data := tmp_path / "sites.csv").write_text("x,site,y\n1,north,2\n2,south,3\n3,north,5\n")
    message = refusal("fit", data, "--target", "y", "--weight", "site")
    assert "the right column" in message
    assert "--na" not in message


def test_bins_cut_dates_in_the_order_that_the_model_knows(tmp_path, model):
    days = pd.Series(pd.date_range("2024-01-01", periods=60))
    FRAME.assign(day=days.dt.strftime("%d/%m/%Y"), y=Y).to_csv(tmp_path / "all.csv", index=False)
    run("fit", tmp_path / "all.csv", "--target", "y", "--method", "linreg", "--l2", "0", "-o", model)
    (tmp_path / "few.csv").write_text("a,k,day,y\n0,0,03/02/2024,1\n0,0,,1\n0,0,01/02/2024 06:30,1\n")
    groups = json.loads(run("evaluate", model, tmp_path / "few.csv", "--by", "day", "--bins", 1, "--json"))[
        "groups"
    ]
    assert [(g["value"], g["rows"]) for g in groups] == [("2024-02-01 06:30:00 to 2024-02-03", 2), ("", 1)]
    fitted = intframe.IntervalPredictor("linreg", l2=0).fit(FRAME, Y)
    report = intframe.evaluate(fitted, FRAME, Y, by=days, bins=2)
    assert report["rows"].to_dict() == {"2024-01-01 to 2024-01-30": 30, "2024-01-31 to 2024-02-29": 30}


def test_a_backtest_keeps_its_columns_as_predict_does(tmp_path):
    frame = FRAME.assign(lower=Y, lower_input=pd.date_range("2024-01-01", periods=60))
    frame.to_parquet(tmp_path / "in.parquet")
    flags = [
        "--target",
        "lower",
        "--time",
        "lower_input",
        "--method",
        "linreg",
        "--budget",
        "3",
        "--l2",
        "0",
        "-o",
    ]
    run("backtest", tmp_path / "in.parquet", *flags, tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert written["lower_input"].tolist() == frame["lower_input"][30:].tolist()
    assert written["lower_input_input"].tolist() == Y[30:].tolist()


@pytest.mark.parametrize("command", ["calibrate", "update"])
def test_a_model_is_not_written_to_standard_output_and_that_is_said_first(command):
    assert "name of a file" in refusal(command, "absent.json", "absent.csv", "-o", "-")
