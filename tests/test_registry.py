import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from intframe import InputError, IntervalPredictor, SolveError
from intframe.contract import Method, PluginError, Takes, Task, hookimpl, new_model
from intframe.registry import Registry
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.command import ENGEL, QUICK, ROOT, refusal, run_json, shell
from support.problems import fan


def plugin(*methods):
    return lambda: SimpleNamespace(intframe_methods=hookimpl(lambda: methods))


@dataclass(frozen=True)
class Renamed(Surrogate):
    name = "renamed"


def test_a_taken_name_is_reported_and_the_rest_of_the_plugin_works():
    registry = Registry.installed()
    registry.add(plugin(Surrogate, Renamed), "copy", "copy-dist")
    assert "'surrogate' is already taken by intframe" in str(registry.broken[-1])
    assert "copy-dist" in str(registry.broken[-1])
    assert registry.distribution(registry.method("surrogate")) == "intframe"
    assert registry.distribution(registry.method("renamed")) == "copy-dist"


class Undecorated(Method):
    name, task = "undecorated", Task.INTERVAL_TARGETS


@dataclass(frozen=True)
class NoGoal(Method):
    name, task = "no-goal", Task.PREDICTION_INTERVALS


@dataclass(frozen=True)
class Shadowing(Surrogate):
    grid: int = 3


@pytest.mark.parametrize(
    ("load", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(1), "SystemExit"),
        (SimpleNamespace, "@hookimpl"),
        (lambda: SimpleNamespace(intframe_method=hookimpl(lambda: ())), "intframe_method"),
        (plugin("surrogate"), "not a subclass"),
        (plugin(Undecorated), "@dataclass"),
        (plugin(Shadowing), "option named grid"),
        (plugin(NoGoal), "Takes.BUDGET"),
    ],
)
def test_a_broken_plugin_names_its_distribution_and_harms_nothing(load, cause):
    registry = Registry()
    registry.add(load, "bad", "bad-dist")
    registry.add(plugin(Renamed), "good", "good-dist")
    (broken,) = registry.broken
    assert (broken.distribution, cause in broken.error, list(registry.methods)) == (
        "bad-dist",
        True,
        ["renamed"],
    )


def test_an_installed_plugin_that_fails_to_import_is_listed_and_fits_go_on(tmp_path):
    (info := tmp_path / "aaa_bad-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: aaa-bad\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[intframe]\nbad = no_such_module\n")
    ran = shell(f"PYTHONPATH={tmp_path} intframe fit {ENGEL} --target food {' '.join(QUICK)} --json")
    assert ran.returncode == 0
    assert "aaa-bad" in ran.stdout
    assert '"status": "optimal"' in ran.stdout


def test_a_mistyped_method_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'surrogate'"):
        Registry.installed().method("surogate")


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        (lambda problem: None, PluginError, "not a Pyomo ConcreteModel"),
        (new_model, PluginError, "no outputs"),
        (lambda problem: problem.nothing, SolveError, r"at test_registry.py:\d+ with AttributeError"),
    ],
)
def test_a_malformed_model_names_where_the_method_came_from(build, error, cause):
    @dataclass(frozen=True)
    class Malformed(Method):
        name, task, takes = "malformed", Task.PREDICTION_INTERVALS, Takes.BUDGET

        def build(self, problem):
            return build(problem)

    with pytest.raises(error, match=f"malformed from {__name__}.*{cause}"):
        IntervalPredictor(Malformed, budget=1).fit(*fan(20))


def test_a_plugin_file_adds_a_solver():
    given = ["fit", ENGEL, "--target", "food", *QUICK, "--budget", 200]
    own = run_json("--plugin", ROOT / "examples" / "solver_plugin.py", *given, "--solver", "scipy")
    assert (own["solver"], own["objective"]) == (
        "scipy",
        pytest.approx(run_json(*given)["objective"], rel=1e-6),
    )


def test_what_a_plugin_prints_stays_out_of_the_json(tmp_path):
    source = (ROOT / "examples" / "solver_plugin.py").read_text()
    (file := tmp_path / "loud.py").write_text(source + "\nprint('loading')\n")
    assert run_json("--plugin", file, "methods")["broken"] == []
    assert run_json("--plugin", file, "fit", ENGEL, "--target", "food", *QUICK)["status"] == "optimal"


def test_a_broken_plugin_file_is_an_error(tmp_path):
    (file := tmp_path / "mine.py").write_text("def broken(:\n")
    assert "mine.py" in refusal("--plugin", file, "methods")
