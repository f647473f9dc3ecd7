"""`study`: its results, what it reuses, and what it survives."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import intframe
from intframe import InputError, IntframeWarning, compare, curve, study
from intframe.api.studies.results import critical_difference, friedman
from intframe.cli import main
from intframe.cli.options import STUDY_KEYS
from intframe_plugins.prediction_intervals.baselines import LinReg
from support.command import ROOT, refusal, run, run_json
from support.problems import fan

PLUGIN = """
import os, signal
from dataclasses import dataclass
from pathlib import Path
from intframe.contract import SolveError, hookimpl
from intframe_plugins.prediction_intervals.baselines import LinReg

HERE = Path(__file__).parent

@dataclass(frozen=True)
class Mine(LinReg):
    name = "mine"

    def solve(self, problem, session):
        with (HERE / "solves").open("a") as log:
            log.write(".")
        for order in HERE.glob(f"*-at-{(HERE / 'solves').stat().st_size}"):
            if order.name.startswith("fail"):
                raise SolveError("It gave up.")
            signal.raise_signal(signal.Signals[order.name.partition("-")[0]])
        return super().solve(problem, session)

@dataclass(frozen=True)
class Crashes(LinReg):
    name = "crashes"

    def solve(self, problem, session):
        os._exit(1)

intframe_methods = hookimpl(lambda: [Mine, Crashes])
"""
STUDY = """
plugin = "mine.py"
methods = ["mine", "svr"]
splits = 2
budget = 1.5
l2 = 0
target = "y"

[[table]]
file = "a.csv"

[[table]]
file = "b.csv"
"""


def frame(seed, rows=40):
    X, y = fan(rows, 1, seed=seed)
    return pd.DataFrame({"x": X[:, 0], "y": y}).round(4)


@pytest.fixture
def without_figures(monkeypatch):
    for module in ("api.page", "cli.study_file"):
        monkeypatch.setattr(f"intframe.{module}.has_extra", lambda _: False)


@pytest.fixture
def home(tmp_path, monkeypatch, without_figures):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "study.toml").write_text(STUDY)
    for seed, name in enumerate("abc"):
        frame(seed).to_csv(f"{name}.csv", index=False)
    return tmp_path


def counts(*flags, folder="out"):
    report = run_json("study", "study.toml", "-o", folder, *flags)
    return report["fitted"], report["reused"], report["failed"]


def results(folder):
    return pd.read_csv(f"{folder}/runs.csv").drop(columns="seconds").to_csv()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_the_rows_are_those_of_compare_and_of_curve(home):
    keys = {"methods": ["svr"], "splits": 2, "l2": 0, "table": [{"file": frame(0), "target": "y"}]}
    X, y = frame(0)[["x"]], frame(0)["y"]
    runs = study(keys | {"relative-budgets": [1, 2]}, "out").query("relative_budget == 2")
    alone = compare(X, y, ["svr"], relative_budget=2, splits=2, l2=0, by_split=True).drop(columns="seconds")
    assert runs[alone.columns].to_csv(index=False) == alone.to_csv(index=False)
    runs = study(keys | {"budgets": [1, 2], "tune-once": True}, "out")
    alone = curve(X, y, ["svr"], budgets=[1, 2], splits=2, l2=0, by_split=True)
    both = runs.merge(alone, on=["method", "split", "budget"])
    assert (len(both), both["test_error_x"].tolist()) == (8, both["test_error_y"].tolist())


def test_the_tests_over_tables_can_be_recounted_from_the_rows(home):
    tables = [{"file": frame(seed, 60), "name": f"t{seed}"} for seed in range(6)]
    methods = ["linreg", "svr", "surrogate"]
    keys = {"methods": methods, "splits": 2, "l2": 0, "no-calibrate": True, "target": "y", "table": tables}
    runs = study(keys, "out")
    means = pd.read_csv("out/runs.csv").pivot_table("test_interval_score", "table", "method")[methods]
    tests = runs.attrs["tests"]
    assert tests["friedman"]["p_value"] == pytest.approx(stats.friedmanchisquare(*means.T.to_numpy()).pvalue)
    assert tests["friedman"]["mean_ranks"] == pytest.approx(means.rank(axis=1).mean().to_dict())
    for pair in tests["pairs"]:
        logs = np.log(means[pair["method"]] / means[pair["other"]])
        assert (pair["wins"], pair["p_value"]) == pytest.approx(
            ((logs < 0).sum(), stats.wilcoxon(logs).pvalue)
        )
    least = min(tests["pairs"], key=lambda pair: pair["p_value"])
    assert least["p_holm"] == pytest.approx(min(3 * least["p_value"], 1))
    assert f"**{means.iloc[0].min():.2f} ± " in (home / "out/table.md").read_text()
    assert study(keys, "out").equals(runs)  # The widths are made equal from intervals that were kept.


def test_friedman_allows_for_ties_and_the_critical_difference_is_demsars():
    losses = np.random.default_rng(0).integers(3, size=(4, 9)).astype(float)
    assert friedman(dict(enumerate(losses)))["statistic"] == pytest.approx(
        stats.friedmanchisquare(*losses)[0]
    )
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)


def test_proofs_and_distances_from_the_bound(home):
    edit(home / "study.toml", '"mine"', '"exact"')
    proof, _ = run_json("study", "study.toml", "-o", "out")["proofs"]
    misses = pd.read_csv("out/runs.csv").query("table == 'a'").groupby("method")["train_misses"].mean()
    assert (proof["method"], proof["proved"], proof["fits"], proof["greatest_gap"]) == ("exact", 2, 2, 0)
    assert proof["distances"] == pytest.approx((misses - misses["exact"]).to_dict())


def test_one_table_gets_the_verdict_of_compare_at_each_budget(home):
    edit(home / "study.toml", "budget = 1.5", "budgets = [1, 2]")
    edit(home / "study.toml", '[[table]]\nfile = "b.csv"', "")
    printed = run("study", "study.toml", "-o", "out").stdout
    means = pd.read_csv("out/runs.csv").pivot_table("test_error_at_equal_width", "budget", "method")
    for budget, own in means.iterrows():
        best = printed.partition(f"At the budget {budget:g}, ")[2].split()[0]
        assert own[best] == pytest.approx(own.min())


def test_other_tasks_may_stand_in_one_study(home):
    points = frame(0)
    brackets = points.assign(top=points["y"] + 1)
    boxes = pd.DataFrame({"x_lower": points["x"], "x_upper": points["x"] + 0.1, "label": ["no", "yes"] * 20})
    tables = [
        {"file": brackets, "lower": "y", "upper": "top", "methods": "minimin,minimax"},
        {"file": boxes, "target": "label", "methods": ["minimax-classifier"]},
    ]
    runs = study({"splits": 1, "l2": 0.1, "table": tables}, "out")
    assert runs.attrs["tests"]["metrics"] == {"table": "interval_mse", "table (2)": "accuracy"}
    assert (runs.attrs["fitted"], runs.attrs["failed"]) == (5, 0)


@pytest.mark.parametrize(
    ("file", "old", "new", "fitted", "reused"),
    [
        ("study.toml", '"svr"', '"svr", "linreg"', 4, 12),
        ("study.toml", 'file = "b.csv"', 'file = "c.csv"\n[[table]]\nfile = "b.csv"\nname = "other"', 6, 12),
        ("study.toml", "splits = 2", "splits = 3", 6, 12),
        ("study.toml", "budget = 1.5", "budgets = [1, 1.5]", 12, 12),
        ("study.toml", '"svr"', '"svr:l2=0.1"', 4, 8),
        ("study.toml", "l2 = 0", "l2 = 0\nseed = 1", 12, 0),
        ("study.toml", 'file = "b.csv"', 'file = "b.csv"\ntime-limit = 50', 6, 6),
        ("a.csv", "x,y\n", "x,y\n0.5,0.5\n", 6, 6),
        ("a.csv", "x,y\n", "y,x\n", 6, 6),
        ("mine.py", "It gave up", "It stopped", 4, 8),
    ],
)
def test_a_change_fits_again_just_what_it_bears_on(home, file, old, new, fitted, reused):
    assert counts() == (12, 0, 0)
    edit(home / file, old, new)
    assert counts() == (fitted, reused, 0)


def test_nothing_is_reused_across_versions_or_changes_to_what_a_plugin_imports(home, monkeypatch):
    monkeypatch.syspath_prepend(home)
    (home / "study_helper.py").write_text("SCALE = 1")
    edit(home / "mine.py", "import os,", "import study_helper\nimport os,")
    assert (counts(), counts()) == ((12, 0, 0), (0, 12, 0))
    (home / "study_helper.py").write_text("SCALE = 2")
    assert counts() == (4, 8, 0)
    monkeypatch.setattr(intframe, "__version__", "99")
    assert counts() == (12, 0, 0)


def test_a_method_whose_source_is_not_known_and_a_damaged_file_are_fitted_again(home):
    local = type("Local", (LinReg,), {"name": "local", "__module__": "nowhere", "__dataclass_fields__": {}})
    keys = {
        "methods": [local],
        "splits": 1,
        "budget": 1,
        "l2": 0,
        "table": [{"file": "a.csv", "target": "y"}],
    }
    assert [study(keys, "out").attrs["reused"] for _ in range(2)] == [0, 1]
    for path in (home / "out/fits").iterdir():
        path.write_bytes(path.read_bytes()[:20])
    assert study(keys, "out").attrs["fitted"] == 2


@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_after_an_interrupt_or_a_kill_only_the_rest_is_done(home, how, request):
    # A test run in the background of a shell starts with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    (home / f"{how}-at-3").touch()
    if how == "SIGINT":
        assert "fits are kept" in run("study", "study.toml", "-o", "out", code=130).stderr
    else:
        command = [
            sys.executable,
            "-c",
            "from intframe.cli import main; main()",
            "study",
            "study.toml",
            "-oout",
        ]
        assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert counts() == (6, 6, 0)
    assert (home / "solves").read_text() == "." * 5
    counts(folder="whole")
    assert results("out") == results("whole")


def test_a_lost_process_costs_no_fit_and_one_that_always_dies_is_a_failure(home):
    (home / "SIGKILL-at-1").touch()
    edit(home / "study.toml", '"b.csv"', '"b.csv"\nmethods = ["crashes"]\nsplits = 1')
    assert counts("--jobs", 2) == (7, 0, 1)
    assert "died" in pd.read_csv("out/runs.csv").query("method == 'crashes'")["error"].item()


def test_two_runs_can_share_a_folder(home):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: study("study.toml", "out").drop(columns="seconds"), range(2))
    assert first.equals(second)
    shared = results("out")
    assert (counts(), results("out")) == ((0, 12, 0), shared)
    assert not list(home.glob("out/**/.*"))


def test_a_failure_is_shown_and_is_tried_again(home):
    (home / "fail-at-2").touch()
    with pytest.warns(IntframeWarning, match="b: mine failed on 1 of 2 splits: It gave up"):
        runs = study("study.toml", "out")
    assert (runs.attrs["failed"], runs.attrs["tests"]["left_out"]) == (1, ["mine"])
    assert "| b | 1.5 | failed |" in (home / "out/table.md").read_text()
    assert "1 of the 12 fits failed" in (home / "out/report.html").read_text()
    assert counts() == (1, 11, 0)


def test_the_folder_has_figures_and_keeps_users_text_as_text(tmp_path):
    tables = [{"file": frame(seed), "name": name} for seed, name in enumerate(["<b>$x_1$ & 5%", "_a|b"])]
    keys = {"methods": "svr,linreg", "splits": 2, "l2": 0, "target": "y", "seed": 7, "table": tables}
    study(keys | {"relative-budgets": [1, 2], "title": "<script>"}, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert [path.read_bytes()[:4] for path in tmp_path.glob("*.pdf")] == [b"%PDF"] * 3
    assert ("<script>" in page, "<b>$" in page, page.count("<img")) == (False, False, 3)
    assert all(text in page for text in ("seed = 7", f"numpy {np.__version__}", "&lt;b&gt;$x_1$ &amp; 5%"))
    assert r"\$x\_1\$ \& 5\%" in (tmp_path / "table.tex").read_text()
    study(keys | {"budget": 1, "table": tables[:1]}, tmp_path)
    assert [path.name for path in tmp_path.glob("*.pdf")] == ["figure-tables.pdf"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("splits = 2", "split = 2", "key 'split', and compare has no such flag. Did you mean 'splits'?"),
        ("splits = 2", "splits = 2.5", "at the key 'splits': '2.5' is not a valid integer"),
        ("splits = 2", "splits = 0", "splits takes a whole number from 1"),
        ("splits = 2", "splits = ", "as TOML: Invalid value (at line 4"),
        ("splits = 2", "time-limit = -1", "at the key 'time-limit'"),
        ("splits = 2", "coverage = 0.9", "--budget or --coverage, not both"),
        ("splits = 2", "set = { nothing = 1 }", "at the key 'set'"),
        ("splits = 2", "basis = 'cubic'", "at the key 'basis'"),
        ('"svr"', '"svm"', "at the key 'methods': There is no method 'svm'. Did you mean 'svr'?"),
        ('"svr"', '"svr:log_target=true"', "at the key 'methods': --methods svr:log_target=true cannot"),
        ('"svr"', '"auto:fixed=x"', "at the key 'methods': 'auto:fixed=x' cannot run"),
        ("splits = 2", "constraint = 'centre[z] <= 1'", "at the key 'constraint'"),
        ("mine.py", "yours.py", "at the key 'plugin'"),
        ("b.csv", "d.csv", "In table 2 of study.toml, at the key 'file'"),
        ('file = "b.csv"', "", "In table 2 of study.toml, the key 'file' is missing"),
        ('"b.csv"', '"b.csv"\ntarget = "z"', "In table 2 of study.toml, at the key 'target'"),
        ('"b.csv"', '"b.csv"\nignore = ["x", "w"]', "'ignore'"),
        ('"b.csv"', '"b.csv"\ntarget = ["y", "x"]', "at the key 'target': --target takes one value"),
        ('"b.csv"', '"b.csv"\nmax = -9', "In table 2 of study.toml: No method can run"),
        ("splits = 2", "time-limit = 1\ntime_limit = 2", "--time-limit under two keys"),
        ('"b.csv"', '"b.csv"\njobs = 2', "'jobs' is for the whole study"),
    ],
)
def test_a_mistake_is_named_before_any_fit(home, old, new, message):
    edit(home / "study.toml", old, new)
    assert message in refusal("study", "study.toml", "-o", "out")
    assert not (home / "out").exists()


def test_the_small_example_finds_its_tables_from_any_folder(home):
    # The number of processes is the last thing to be checked.
    assert "--jobs cannot be 0" in refusal("study", ROOT / "examples/studies/small.toml", "-oout", "--jobs=0")


def test_the_folder_is_not_standard_output(home):
    assert "name of a folder" in refusal("study", "study.toml", "-o", "-")


def test_no_output_replaces_a_table(home):
    (home / "a.csv").rename("runs.csv")
    with pytest.raises(InputError, match="also an input"):
        study({"methods": "svr", "table": [{"file": "runs.csv", "target": "y"}]}, ".")


def test_the_keys_are_the_flags_of_compare_and_the_data_may_be_elsewhere(home):
    flags = {each.opts[-1].lstrip("-") for each in main.commands["compare"].params if each.expose_value}
    keys = {each.opts[-1].lstrip("-") for each in STUDY_KEYS.params}
    assert flags - keys <= {"data", "output", "plot", "details", "json", "config"}
    (home / "data").mkdir()
    frame(0).to_csv(home / "data/d.csv", index=False, sep=";", header=False)
    keys = {"file": "d.csv", "no_header": True, "sep": ";", "target": "c2", "na": -1, "methods": "linreg"}
    lines = (f"{key} = {json.dumps(value)}" for key, value in keys.items())
    (home / "study.toml").write_text("splits = 1\n[[table]]\n" + "\n".join(lines))
    assert counts("--data", "data") == (2, 0, 0)
