"""What scripts rely on: flags from a file, errors as JSON, completion, and tables for a paper."""

import json
import shutil
import subprocess

import pandas as pd
import pytest
from click.testing import CliRunner

from intframe.cli import main
from support.cases import FOLDER
from support.command import ENGEL, QUICK, refusal, run, run_json, shell

FIT = ("fit", ENGEL, "--target", "food", *QUICK)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def config(folder):
    def write(text):
        (folder / "flags.toml").write_text(text, "utf-8")
        return "--config", "flags.toml"

    return write


def test_a_config_file_gives_the_model_that_the_same_flags_give(config, folder):
    flags = config(
        """
        target = "food"
        method = "surrogate"
        l2 = 0
        time-limit = 50
        coverage = [0.5, 0.8]
        log-target = true
        no-calibrate = false
        constraint = ["centre[income] <= 0.0007", "width[income] >= 0"]
        set = {form = "edges"}
        output = "from-file.json"
        json = true
        """
    )
    assert json.loads(run("fit", ENGEL, *flags).stdout)["levels"] == [0.5, 0.8]
    line = "--time-limit 50 --coverage 0.5,0.8 --log-target --set form=edges -o from-line.json"
    run(*FIT, *line.split(), "--constraint", "centre[income] <= 0.0007", "--constraint", "width[income] >= 0")
    assert run_json("show", "from-file.json") == run_json("show", "from-line.json")


def test_a_flag_on_the_line_wins_wherever_it_stands(config):
    flags = config('budget = 100\nconstraint = "centre[income] <= 0.1"\nno-calibrate = false')
    line = ("--budget", 300, "--constraint", "centre[income] <= 9")
    alone = run_json(*FIT, *line)["objective"]
    assert run_json(*FIT, *flags, *line)["objective"] == run_json(*FIT, *line, *flags)["objective"] == alone
    assert run_json(*FIT, *flags)["budget"] == 100
    kept = [run_json(*FIT, *config(f"no-calibrate = {word}"))["calibration"] for word in ("true", "false")]
    assert (kept[0], kept[1]["coverage"]) == (None, 0.9)


@pytest.mark.parametrize("command", main.commands)
def test_every_command_refuses_an_unknown_key(command, config):
    assert f"'colour', and {command} has no such flag" in refusal(command, *config("colour = 1"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("timelimit = 5", "Did you mean 'time-limit'?"),
        ("time_limit = 5\ntime-limit = 6", "under two keys"),
        ("basis = ['rbf', 'linear']", "takes one value"),
        ("config = 'other.toml'", "no such flag"),
        ("plugin = 'mine.py'", "no such flag"),
        ("budget = wide", "line 1"),
        ("cv = 2.5", "'2.5' is not a valid integer"),
        ("log-target = 'no'", "log-target takes true or false"),
        ("budget = true", "a value, not true or false"),
        ("output = 'flags.toml'", "also an input"),
    ],
)
def test_a_bad_config_file_is_refused(text, cause, config):
    assert cause in refusal(*FIT, *config(text))


def test_a_required_flag_may_come_from_the_file(config, folder):
    written = run_json("export", *FIT[1:], "--budget", 200, *config("o = 'model.nl'"))
    assert written["files"] == ["model.nl", "model.col", "model.row"]
    assert all((folder / name).exists() for name in written["files"])


@pytest.mark.parametrize(
    ("arguments", "code", "kind", "cause"),
    [
        ((*FIT, "--nosuch"), 2, "usage", "--nosuch"),
        ((*FIT, "--budget", "wide"), 2, "usage", "'--budget'"),
        ((*FIT, "--config", "absent.toml"), 2, "usage", "No such file"),
        (("fit",), 2, "usage", "DATA"),
        (("fitt",), 2, "usage", "fitt"),
        (("--plugin", "absent.py", "methods"), 2, "usage", "absent.py"),
        (("show", "absent.json"), 2, "input", "absent.json"),
        ((*FIT, "--min", 2, "--max", 1), 2, "input", "--min 2 must be below --max 1"),
        ((*FIT, "--constraint", "1 <= centre[income] <= 0"), 3, "infeasible", "centre[income]"),
        ((*FIT, "--budget", 9, "--solver", "highs", "--time-limit", 1e-9), 3, "no-solution", "HiGHS"),
    ],
)
def test_an_error_is_the_one_json_document(arguments, code, kind, cause):
    result = run(*arguments, "--json", code=code)
    document = json.loads(result.stdout)
    assert document == {"error": {"kind": kind, "message": document["error"]["message"]}}
    assert cause in document["error"]["message"]
    assert f"Error: {document['error']['message']}" in result.stderr


def test_json_in_the_config_file_holds_for_errors(config):
    assert (
        json.loads(run(*FIT, *config("colour = 1\njson = true"), code=2).stdout)["error"]["kind"] == "usage"
    )


def test_a_broken_plugin_is_its_own_kind_of_error(folder):
    (folder / "mine.py").write_text("raise RuntimeError")
    assert run_json("--plugin", "mine.py", "methods", code=2)["error"]["kind"] == "plugin"


def test_a_failed_check_gives_one_document_with_its_checks_and_the_error(folder):
    (folder / "wrong.py").write_text(
        "from dataclasses import dataclass\n"
        "from intframe.contract import Method, Task, hookimpl\n"
        "@dataclass(frozen=True)\n"
        "class Wrong(Method):\n"
        "    name, task = 'wrong', Task.INTERVAL_TARGETS\n"
        "    def build(self, problem): return None\n"
        "intframe_methods = hookimpl(lambda: [Wrong])\n"
    )
    document = run_json("--plugin", "wrong.py", "methods", "wrong", "--check", code=2)
    assert document["error"]["kind"] == "plugin"
    assert "failed" in [check["outcome"] for check in document["checks"]]


def test_an_error_is_not_added_to_an_input(folder):
    shutil.copy(ENGEL, "rows.csv")
    assert shell("intframe fit rows.csv --target food --json >> rows.csv", folder).returncode == 2
    assert (folder / "rows.csv").read_bytes() == ENGEL.read_bytes()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ev", ["plain,evaluate"]),
        ("fit rows.csv --calibrate-", ["plain,--calibrate-by"]),
        ("fit rows.csv --config absent.toml --method su", ["plain,surrogate"]),
        ("export rows.csv --basis r", ["plain,rbf"]),
        ("methods abs", ["plain,absreg", "plain,absconf"]),
        ("compare rows.csv --methods svr,tob", ["plain,svr,tobit"]),
        ("predict mo", ["file,mo"]),
    ],
)
def test_a_shell_completes_commands_flags_plugins_and_files(line, offered):
    words = {"COMP_WORDS": f"intframe {line}", "COMP_CWORD": str(len(line.split()))}
    asking = words | {"_INTFRAME_COMPLETE": "bash_complete"}
    assert set(CliRunner().invoke(main, prog_name="intframe", env=asking).stdout.split()) == set(offered)


@pytest.fixture(params=["summary", "bounds"])
def tabulating(request):
    """A command that writes a table with a term whose name is markup in both languages."""
    table = pd.read_csv(FOLDER / "intervals.csv")
    table.rename(columns={table.columns[0]: "a|b_% & $"}).to_csv("rows.csv", index=False)
    data = ("rows.csv", "--lower", "lower", "--upper", "upper")
    if request.param == "bounds":
        return "bounds", *data
    run("fit", *data, "-o", "model.json")
    return "summary", "model.json"


def test_a_markdown_table_has_the_numbers_of_the_report(tabulating, folder):
    terms = run_json(*tabulating, "-o", "table.md")["terms"]
    table, caption = (folder / "table.md").read_text("utf-8").split("\n\n")
    header, _, *rows = (line[2:-2].split(" | ") for line in table.splitlines())
    assert (header, rows[1][0]) == (list(terms[0]), r"a\|b\_% &amp; \$")
    for row, term in zip(rows, terms, strict=True):
        assert list(map(float, row[1:])) == pytest.approx(list(term.values())[1:], rel=1e-3)
    assert "50 rows" in caption


def test_a_latex_table_is_one_that_latex_can_set(tabulating, folder):
    run(*tabulating, "-o", "table.tex")
    assert r"b\_\% \& \$ & " in (folder / "table.tex").read_text("utf-8")
    if shutil.which("pdflatex"):
        page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
        (folder / "page.tex").write_text(page)
        subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], check=True, capture_output=True, input=b"")


def test_an_unknown_ending_is_refused(tabulating, folder):
    assert ".tex or .md" in refusal(*tabulating, "-o", "table.docx")
    assert not (folder / "table.docx").exists()


def test_a_list_is_refused_for_a_flag_of_one_value(config):
    assert "target takes one value" in refusal("backtest", "-", *config('target = ["a", "b"]'))
