import io
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from intframe import IntervalPredictor, load
from intframe.cli import main
from intframe.contract import errors
from support.cases import FOLDER
from support.command import ENGEL, QUICK, refusal, run, run_json, shell
from support.problems import fan


@pytest.fixture
def model(houses_csv, tmp_path):
    run("fit", houses_csv, "--target", "price", *QUICK, "-o", path := tmp_path / "model.json")
    return path


def predicted(*arguments, **keywords):
    return pd.read_csv(io.StringIO(run("predict", *arguments, **keywords).stdout), keep_default_na=False)


def test_fit_gives_the_promised_keys_and_the_estimators_model(houses, houses_csv, tmp_path):
    fit = run_json("fit", houses_csv, "--target", "price", "-o", tmp_path / "model.json")
    assert {
        "method",
        "solver",
        "status",
        "objective",
        "bound",
        "gap",
        "rows",
        "seconds",
        "train",
        "warnings",
    } <= set(fit)
    assert (fit["method"], fit["rows"], fit["calibration"]["coverage"]) == (
        fit["choices"]["method"],
        150,
        0.9,
    )
    own = IntervalPredictor().fit(houses.drop(columns="price"), houses["price"])
    pd.testing.assert_frame_equal(
        predicted(tmp_path / "model.json", houses_csv)[["lower", "upper"]], own.predict_interval(houses)
    )


@pytest.mark.parametrize(
    ("file", "flags", "method", "columns", "metrics"),
    [
        (
            "fan.csv",
            "--target y --budget 4",
            "direct",
            "prediction lower upper",
            "coverage mean_width interval_score missed_below missed_above",
        ),
        (
            "intervals_open.csv",
            "--lower lower --upper upper",
            "tobit",
            "prediction",
            "inside interval_mse lower_risk upper_risk",
        ),
        (
            "boxes.csv",
            "--target label --method minimax-classifier",
            "minimax-classifier",
            "prediction certain",
            "accuracy certified_accuracy majority_share",
        ),
    ],
)
def test_every_command_works_for_every_task(file, flags, method, columns, metrics, tmp_path, quick_tuning):
    data, model, given = FOLDER / file, tmp_path / "model.json", [*flags.split(), "--l2", "0"]
    fit = run_json("fit", data, *given, "-o", model, "--plot", tmp_path / "fit.png")
    evaluation = run_json("evaluate", model, data, "--plot", tmp_path / "evaluate.svg")
    assert fit["method"] == run_json("show", model)["method"] == method
    assert fit["train"] == pytest.approx({name: evaluation[name] for name in metrics.split()})
    assert list(predicted(model, data)) == columns.split()
    study = [flag for flag in given if flag not in ("--method", method)]
    compared = run(
        "compare", data, *study, "--methods", method, "--splits", 2, "--plot", tmp_path / "compare.pdf"
    )
    run("export", data, *given, "-o", tmp_path / "model.lp")
    for text in (compared.stdout, run("show", model).stdout, run("evaluate", model, data).stdout):
        assert metrics.split()[0] in text
    assert all(path.stat().st_size > 500 for path in tmp_path.iterdir())


def test_the_classifier_is_the_default_only_for_boxes_with_labels(houses_csv):
    assert (
        run_json("fit", FOLDER / "boxes.csv", "--target", "label", "--l2", 0)["method"]
        == "minimax-classifier"
    )
    assert "'region'" in refusal("fit", houses_csv, "--target", "region")


def test_the_shown_edges_are_the_predictions_in_the_datas_own_units(model, houses, houses_csv):
    shown, terms = run_json("show", model), pd.get_dummies(houses, prefix_sep="=")
    intervals = predicted(model, houses_csv)
    above_floor = intervals["upper"] - intervals["lower"] > shown["least_width"] * (1 + 1e-9)
    assert above_floor.sum() > 140
    for edge in ("lower", "upper"):
        line = shown["coefficients"][edge]
        by_hand = line["intercept"] + terms[list(line["slopes"])].astype(float) @ list(
            line["slopes"].values()
        )
        assert intervals[edge][above_floor].tolist() == pytest.approx(by_hand[above_floor].tolist())
    assert shown["guarantees"]["error_bound_vacuous"]
    assert "(vacuous)" in run("show", model).stdout


def test_predict_keeps_text_and_goes_on_past_odd_rows(model, tmp_path):
    rows = "id,size,age,region,lower\n007,80,5,nrth,a\n008,,5,south,b\n=1+1,9000,5,None,c\n"
    result = run("predict", model, "-", "--keep", "ID", "--keep", "lower", stdin=rows)
    lines = result.stdout.splitlines()
    assert lines[0] == "id,lower_input,prediction,lower,upper"
    assert [line.split(",")[0] for line in lines[1:]] == ["007", "008", "'=1+1"]
    for expected in ("'nrth'", "'size'", "(1 row)"):
        assert expected in result.stderr


def test_predict_rescales_to_a_budget_and_estimates_confidence(model, houses_csv):
    plain, narrow = (predicted(model, houses_csv, "--confidence", *flags) for flags in ([], ["--budget", 10]))
    assert (narrow["upper"] - narrow["lower"]).mean() == pytest.approx(10)
    assert (narrow["confidence"] < plain["confidence"]).all()


def test_evaluate_by_a_column_adds_up_to_the_whole(model, houses_csv, tmp_path):
    whole = run_json("evaluate", model, houses_csv, "--by", "region", "--plot", tmp_path / "by.png")
    groups = pd.DataFrame(whole["groups"])
    assert list(groups["value"]) == ["None", "north", "south"]
    assert np.average(groups["coverage"], weights=groups["rows"]) == pytest.approx(whole["coverage"])
    assert whole["coverage_low"] < whole["coverage"] < whole["coverage_high"]
    assert "north" in run("evaluate", model, houses_csv, "--by", "region").stdout


def test_curve_gives_a_table_and_a_plot(houses_csv, tmp_path):
    flags = ["--target", "price", "--methods", "svr", "--budgets", "20,80", "--l2", 0, "--splits", 2]
    points = run_json("curve", houses_csv, *flags, "--plot", tmp_path / "curve.png")["points"]
    assert [(p["method"], p["budget"]) for p in points] == [
        ("svr", 20),
        ("svr", 80),
        ("constant", 20),
        ("constant", 80),
    ]
    assert "test error" in run("curve", houses_csv, *flags).stdout


def test_users_text_stays_text_in_tables_pictures_and_exported_names(tmp_path):
    X, y = fan(40, 4)
    names = ["[red]a[/b]", "$x^{$ \x1b[31m", "größe <= 1", "gro?e <= 1"]
    pd.DataFrame(X, columns=names).assign(**{"$y_$": y}).to_csv(data := tmp_path / "odd.csv", index=False)
    flags = [data, "--target", "$y_$", *QUICK, "--budget", 1]
    run("fit", *flags, "-o", tmp_path / "model.json", "--plot", tmp_path / "fit.svg")
    shown = run("show", tmp_path / "model.json").stdout
    assert "[red]a[/b]" in shown
    assert "\\x1b[31m" in shown
    assert "$y_$" in (tmp_path / "fit.svg").read_text()
    run("export", *flags, "-o", tmp_path / "model.lp")
    variables = {
        word for word in (tmp_path / "model.lp").read_text().split() if word.startswith("centre_slope")
    }
    assert len(variables) == 4
    assert all(name.isascii() and not set(name) & set("<=[]^") for name in variables)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target prise", "Did you mean 'price'"),
        ("", "--target"),
        (
            "--target price --method minimax-classifier --set loss=indicator --l2 0.1",
            "takes no l2 penalty, because",
        ),
        ("--target price --l2 lots", "a number of at least 0 or cv"),
        ("--target price --set widths", "KEY=VALUE"),
        ("--target price --method direct --set nothing=1", "no option 'nothing'"),
        ("--target price --method minimin --budget 3", "does not make prediction intervals"),
        ("--target price --method surrogate --set max_loss=1 --budget 3", "max_loss"),
        ("--target price --time-limit 0", "above 0"),
        ("--target price --seed -1", "whole number"),
        ("--target price --plot fit.txt", ".png"),
        ("--target price --solver nosuch", "no solver"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_earlier_file(flags, cause, houses_csv, model):
    before = model.read_bytes()
    assert cause in refusal("fit", houses_csv, *flags.split(), "-o", model)
    assert model.read_bytes() == before


def test_an_option_without_effect_is_pointed_out(houses_csv):
    fit = run_json(
        "fit", houses_csv, "--target", "price", "--method", "minimin", "--l2", 0, "--set", "tau=0.9"
    )
    assert fit["warnings"] == ["The option tau has no effect on the absolute loss. Set loss=pinball too."]


def test_no_output_replaces_an_input(houses_csv, model):
    refusal("fit", houses_csv, "--target", "price", "-o", houses_csv)
    refusal("predict", model, houses_csv, "-o", model)
    assert len(load(model).predict(pd.read_csv(houses_csv, keep_default_na=False))) == 150


def test_no_solution_exits_with_3(houses_csv):
    flags = [
        "--target",
        "price",
        "--method",
        "quantile",
        "--solver",
        "highs",
        "--time-limit",
        1e-9,
        "--l2",
        0,
    ]
    assert "HiGHS ended without a solution" in refusal("fit", houses_csv, *flags, code=3)


def test_a_method_without_a_model_says_so_on_export(houses_csv, tmp_path):
    flags = ["--target", "price", "--method", "tobit", "-o", tmp_path / "model.lp"]
    assert "no Pyomo model" in refusal("export", houses_csv, *flags)


@pytest.mark.parametrize(("flags", "extra"), [("--plot fit.png", "plot")])
def test_a_missing_extra_is_named(flags, extra, houses_csv, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    assert f"'{extra}' extra" in refusal("fit", houses_csv, "--target", "price", *flags.split())


def test_methods_lists_names_tasks_distributions_and_options():
    listing = run_json("methods")
    (surrogate,) = (method for method in listing["methods"] if method["name"] == "surrogate")
    assert (surrogate["task"], surrogate["distribution"], listing["broken"]) == (
        "prediction-intervals",
        "intframe",
        [],
    )
    assert "max_loss" in run("methods", "surrogate").stdout
    assert "tobit" in run("methods").stdout


@pytest.mark.parametrize("command", main.commands)
def test_every_help_has_an_example(command):
    assert f"intframe {command}" in run(command, "--help").stdout.partition("Example:")[2]


def test_a_closed_pipe_ends_predict_quietly(model, houses, tmp_path):
    pd.concat([houses] * 100).to_csv(many := tmp_path / "many.csv", index=False)
    ran = shell(f"intframe predict {model} {many} | head -n 1")
    # A slow machine may report its progress.
    complaints = [line for line in ran.stderr.splitlines() if not line.startswith("predicted up to")]
    assert (ran.returncode, ran.stdout, complaints) == (0, "prediction,lower,upper\n", [])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("flags", ["", "--json"])
def test_a_full_disk_behind_standard_output_is_one_message(model, flags):
    ran = shell(f"intframe show {model} {flags} > /dev/full")
    assert (ran.returncode, ran.stderr.splitlines()[-1][:19]) == (2, "Error: Cannot write")


def test_ctrl_c_saves_the_best_model_and_exits_with_130(tmp_path):
    X, y = fan(300, 5)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(data := tmp_path / "data.csv", index=False)
    command = [
        "fit",
        data,
        "--target",
        "y",
        "--method",
        "exact",
        "--budget",
        "1",
        "-o",
        tmp_path / "model.json",
    ]
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{restore}; from intframe.cli import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", script, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        assert any("best" in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        child.communicate(timeout=60)
    assert child.returncode == 130
    assert load(tmp_path / "model.json").result_.status == "feasible"


def test_the_batch_example_reports_each_file_and_budget(tmp_path):
    (bad := tmp_path / "bad.csv").write_text("income,rent\n1,2\n")
    ran = shell(f"bash examples/batch.sh food '150 400' {bad} {ENGEL}")
    table = pd.read_csv(io.StringIO(ran.stdout), sep="\t", na_values="-")
    assert ran.returncode == 1
    assert list(table["status"]) == ["bad-input", "bad-input", "optimal", "optimal"]
    assert table["coverage"][2] < table["coverage"][3]


def test_methods_lists_the_options_of_a_basis():
    (rbf,) = (each for each in run_json("methods")["bases"] if each["name"] == "rbf")
    assert [option["name"] for option in rbf["options"]] == ["landmarks"]
    assert ["rbf", "landmarks", "200"] in [line.split()[:3] for line in run("methods").stdout.splitlines()]


def test_methods_describes_a_plugin_of_any_kind():
    assert run("methods", "rbf").stdout.startswith("rbf, from intframe")
    assert "landmarks" in run("methods", "rbf").stdout
    assert "Split conformal" in run("methods", "split").stdout


def test_a_misspelt_option_of_a_basis_is_matched_among_all_options():
    flags = "--method", "svr", "--basis", "rbf", "--set", "landmark=5"
    assert "Did you mean 'landmarks'?" in refusal("fit", ENGEL, "--target", "food", *flags)
