"""Every write either completes or ends in an error, and the exit code tells whether a model was saved."""

import os
import subprocess
import sys
import threading
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest

from intframe import InputError
from intframe.cli import main
from intframe.data.writing import atomic, rewriting
from support.command import QUICK, refusal, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs devices, terminals and limits")

INTFRAME = f"'{sys.executable}' -m intframe"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, with an online model `m.json`, its rows `d.csv` and three batches of outcomes."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, rows in {"d": 400, "b0": 20, "b1": 20, "b2": 20}.items():
        x = rng.standard_normal(rows)
        pd.DataFrame({"x": x, "y": x + rng.standard_normal(rows)}).to_csv(f"{name}.csv", index=False)
    run("fit", "d.csv", "--target", "y", *QUICK, "--calibration", "online", "-o", "m.json")
    return tmp_path


def bash(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=120, check=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_concurrent_updates_all_count(folder):
    for name in "b0", "b1", "b2":
        os.mkfifo(f"{name}.pipe")
    command = [sys.executable, "-m", "intframe", "update", "m.json"]
    jobs = [subprocess.Popen([*command, f"b{k}.pipe", "-o", "m.json"]) for k in range(3)]
    (folder / "start.json").write_bytes((folder / "m.json").read_bytes())
    # Opening a pipe waits for its reader, so all three processes are under way before any gets its rows.
    for k, pipe in enumerate([(folder / f"b{k}.pipe").open("wb") for k in range(3)]):
        with pipe:
            pipe.write((folder / f"b{k}.csv").read_bytes())
    assert [job.wait(120) for job in jobs] == [0, 0, 0]

    in_turn = []
    for order in "012", "021", "102", "120", "201", "210":
        for step, k in enumerate(order):
            run("update", "turn.json" if step else "start.json", f"b{k}.csv", "-o", "turn.json")
        in_turn.append(run("predict", "turn.json", "b0.csv").stdout)
    assert run("predict", "m.json", "b0.csv").stdout in in_turn


def test_calibrate_waits_for_whoever_is_rewriting_the_model(folder):
    run(
        "fit",
        "d.csv",
        "--target",
        "y",
        *QUICK,
        "--calibration",
        "online",
        "--coverage",
        0.7,
        "-o",
        "new.json",
    )
    run("calibrate", "new.json", "b0.csv", "-o", "expected.json")
    with rewriting("m.json"):
        job = subprocess.Popen(
            [sys.executable, "-m", "intframe", "calibrate", "m.json", "b0.csv", "-o", "m.json"]
        )
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(3)
        with atomic("m.json") as temporary:
            temporary.write_bytes((folder / "new.json").read_bytes())
    assert job.wait(120) == 0
    assert (folder / "m.json").read_bytes() == (folder / "expected.json").read_bytes()


def test_no_rewrite_is_lost_among_many(folder):
    def count():
        for _ in range(25):
            with rewriting("count"), atomic("count") as temporary:
                temporary.write_text(str(int((folder / "count").read_text()) + 1))

    (folder / "count").write_text("0")
    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (folder / "count").read_text() == "100"


def test_a_file_that_another_program_replaced_meanwhile_stays(folder):
    def rewrite():
        with rewriting("m.json"), atomic("m.json") as temporary:
            temporary.write_text("ours")
            (folder / "b0.csv").replace("m.json")

    theirs = (folder / "b0.csv").read_bytes()
    with pytest.raises(InputError, match="Another program changed"):
        rewrite()
    assert (folder / "m.json").read_bytes() == theirs


@pytest.mark.parametrize(
    "command",
    [
        "update m.json b0.csv -o m.json > /dev/full",
        "predict m.json d.csv >&-",
        "predict m.json d.csv >> d.csv",
        "show missing.json 2> /dev/full",
        "--help > /dev/full",
    ],
)
def test_an_output_that_fails_is_an_error_and_no_file_changes(command, folder):
    before, ran = contents(folder), bash(f"{INTFRAME} {command}")
    assert ran.returncode == 2
    assert ran.stderr.startswith("Error:") or "2>" in command
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command", ["calibrate m.json b0.csv", "fit d.csv --target y --method linreg --l2 0"]
)
def test_no_model_is_saved_if_its_report_cannot_be_printed(command, folder):
    before = contents(folder)
    with redirect_stdout(None):
        assert main([*command.split(), "-o", "m.json"], standalone_mode=False) == 2
    assert contents(folder) == before


@pytest.mark.parametrize("command", ["predict m.json d.csv", "show m.json --json"])
def test_a_short_write_is_an_error(command):
    ran = bash(f"ulimit -f 1; PYTHONUNBUFFERED=1 {INTFRAME} {command} > out")
    assert (ran.returncode, "File too large" in ran.stderr) == (2, True)


@pytest.mark.parametrize("ending", ["2>&1 | true", "2>&- <&-"])
def test_a_model_is_saved_though_nobody_reads_the_report(ending, folder):
    run("update", "m.json", "b0.csv", "-o", "expected.json")
    assert bash(f"set -o pipefail; {INTFRAME} update m.json b0.csv -o m.json {ending}").returncode == 0
    assert (folder / "m.json").read_bytes() == (folder / "expected.json").read_bytes()


@pytest.mark.parametrize("name", ["d.col", "d.row"])
def test_a_side_file_of_an_export_replaces_no_input_or_log(name, folder):
    (folder / name).write_bytes((folder / "d.csv").read_bytes())
    before, flags = contents(folder), ["--target", "y", *QUICK, "-o", "d.nl"]
    assert "also an input" in refusal("export", name, *flags)
    assert "the same file" in refusal("export", "d.csv", *flags, "--solver-log", name)
    assert contents(folder) == before


def test_a_kept_cell_is_escaped_on_a_terminal_and_unchanged_in_a_pipe(folder):
    (folder / "new.csv").write_text("x,no\x1b[1mte\n1,a\x1b[2J\x9bb\n", encoding="utf-8")
    arguments = ["predict", "m.json", "new.csv", "--keep", "no\x1b[1mte"]
    screen, terminal = os.openpty()
    for output in [], ["-o", os.ttyname(terminal)]:
        with open(terminal, "w", closefd=False) as stdout, redirect_stdout(stdout):
            main([*arguments, *output], standalone_mode=False)
        shown = b""
        while shown.count(b"\n") < 2:
            shown += os.read(screen, 10_000)
        assert [line.split(b",")[0] for line in shown.splitlines()] == [rb"no\x1b[1mte", rb"a\x1b[2J\x9bb"]
    os.close(terminal)
    os.close(screen)
    assert "a\x1b[2J\x9bb".encode() in run(*arguments).stdout_bytes


def test_an_error_of_usage_is_escaped():
    assert r"a\x07b" in refusal("show", "m.json", "a\x07b")
