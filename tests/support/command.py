"""Running the command line, in this process or in one of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from intframe.cli import main

ROOT = Path(__file__).parents[2]
ENGEL = ROOT / "examples" / "engel.csv"
QUICK = ("--method", "surrogate", "--l2", "0")


def run(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run_json(*arguments, **keywords):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(run(*arguments, "--json", **keywords).stdout, parse_constant=refuse)


def refusal(*arguments, code=2):
    result = run(*arguments, code=code)
    assert result.stdout == ""
    assert sum(line.startswith("Error:") for line in result.stderr.splitlines()) == 1
    return result.stderr


def shell(script, cwd=ROOT, timeout=300):
    """Run with this environment's `intframe` and `python` first on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=timeout
    )
