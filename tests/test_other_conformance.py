"""The checks of solvers, bases, calibrators and metrics pass the built-ins, and fail what is wrong."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from pyomo.environ import SolverFactory

from intframe.contract import Array, Basis, Calibrator, Metric, Status, Task, read_result
from intframe.registry import Registry
from intframe.solvers.highs import Highs
from intframe.testing import check_basis, check_calibrator, check_metric, check_solver
from support.command import ROOT, run, run_json

CHECKS = {
    "solvers": check_solver,
    "bases": check_basis,
    "calibrators": check_calibrator,
    "metrics": check_metric,
}


@pytest.mark.parametrize("kind", CHECKS)
def test_every_built_in_conforms(kind):
    plugins = getattr(Registry.installed(only=[kind]), kind)
    assert plugins
    for plugin in plugins.values():
        CHECKS[kind](plugin)


@dataclass(frozen=True, eq=False)
class Centred(Basis):
    name = "centred"
    means: Array

    @classmethod
    def fit(cls, rows, context):
        return cls(rows.features.mean(axis=0))

    def transform(self, features):
        return features - self.means


@dataclass(frozen=True, eq=False)
class Quantiles(Calibrator):
    name = "quantiles"
    scores: dict[str, Array]

    @classmethod
    def fit(cls, rows):
        return cls({side: rows.scores(side) for side in ("both", "upper", "lower")})

    def quantile(self, bands, level, side):
        return np.quantile(self.scores[side], level)


class Error(Metric):
    name, task = "error", Task.INTERVAL_TARGETS

    def per_row(self, rows, predicted):
        return np.abs(rows.lower - predicted.prediction)


def variant(parent, **members):
    kind = type("Variant", (parent,), members)
    return dataclass(frozen=True, eq=False)(kind) if issubclass(parent, Basis | Calibrator) else kind()


def solved_after(change, job):
    """HiGHS's answer to a model that is not quite the job's."""
    change(job.model)
    SolverFactory("highs").solve(job.model)
    return read_result(job.model, "variant", Status.OPTIMAL)


def ignoring_constraints(self, job):
    return solved_after(lambda model: model.del_component("side_constraints"), job)


def stopping_short(self, job):
    return solved_after(lambda model: model.prediction_intercept.fix(0.3), job)


def in_place(self, features):
    features -= self.means
    return features


@pytest.mark.parametrize(
    ("check", "parent", "members", "fault"),
    [
        (
            check_basis,
            Centred,
            {"transform": lambda self, X: X - X.mean(axis=0)},
            "transforms each row alone",
        ),
        (check_basis, Centred, {"transform": lambda self, X: X[:, 0]}, "gives finite terms"),
        (check_basis, Centred, {"transform": in_place}, "gives finite terms"),
        (check_basis, Centred, {"term_names": lambda self, names: ["a", "a"]}, "names its terms"),
        (check_basis, Centred, {"state": lambda self: {"means": self.means.round(1)}}, "survives saving"),
        (check_basis, Centred, {"state": lambda self: {"means": object()}}, "survives saving"),
        (check_basis, Centred, {"fit": classmethod(lambda cls, *_: cls(np.random.rand(2)))}, "is repeatable"),
        (check_calibrator, Quantiles, {"quantile": lambda self, bands, level, side: 1.0}, "covers new rows"),
        (
            check_calibrator,
            Quantiles,
            {"quantile": lambda self, _, level, side: 9 - level},
            "gives rising quantiles",
        ),
        (check_calibrator, Quantiles, {"state": lambda self: {"scores": {"both": [1.0]}}}, "survives saving"),
        (check_metric, Error, {"value": lambda self, *case: self.per_row(*case).mean()}, "respects weights"),
        (check_metric, Error, {"value": lambda self, *case: self.per_row(*case)}, "gives a number"),
        (check_solver, Highs, {"solve": ignoring_constraints}, "keeps side constraints"),
        (check_solver, Highs, {"solve": stopping_short}, "solves a linear program"),
        (check_solver, Highs, {"check_options": lambda self, options: None}, "refuses an unknown option"),
    ],
)
def test_a_wrong_plugin_fails(check, parent, members, fault):
    with pytest.raises(AssertionError, match=f"\n{fault}: "):
        check(variant(parent, **members))


def test_the_plugins_that_those_are_made_from_pass():
    check_basis(Centred)
    check_calibrator(Quantiles)
    check_metric(Error)


def test_the_command_line_lists_every_kind_and_checks_each():
    listed = run_json("methods")
    assert {"linear", "split", "coverage", "highs"} <= {
        each["name"] for kind in CHECKS for each in listed[kind]
    }
    named = ["--solver", "scipy", "--basis", "pairwise", "--calibration", "split", "--metric", "coverage"]
    checks = run_json("--plugin", ROOT / "examples" / "solver_plugin.py", "methods", "--check", *named)[
        "checks"
    ]
    outcomes = {(each["plugin"], each["name"]): (each["outcome"], each["detail"]) for each in checks}
    assert len({plugin for plugin, _ in outcomes}) == 4
    assert outcomes["solver scipy", "solves with integers"] == ("passed", "")
    assert outcomes["solver scipy", "solves a quadratic program"][0] == "skipped"
    assert {each["plugin"] for each in run_json("methods", "linear", "--check")["checks"]} == {"basis linear"}
    assert "no solver 'nosuch'" in run("methods", "--check", "--solver", "nosuch", code=2).stderr


@pytest.mark.parametrize("words", ["", "split --check", "--check --basis linear"])
def test_an_option_without_a_method_to_take_it_is_refused(words):
    assert "--set needs the NAME of a method" in run("methods", *words.split(), "--set", "a=1", code=2).stderr


def test_a_calibrator_on_a_short_window_is_not_failed_by_chance():
    @dataclass(frozen=True, eq=False)
    class Window(Calibrator):
        name = "window"

        scores: dict[str, np.ndarray]

        @classmethod
        def fit(cls, rows):
            return cls({side: rows.scores(side)[-50:] for side in ("both", "lower", "upper")})

        def quantile(self, bands, level, side):
            return np.quantile(self.scores[side], level, method="higher")

    check_calibrator(Window)


def test_a_conformal_calibrator_that_ignores_an_assurance_fails():
    @dataclass(frozen=True, eq=False)
    class Unassured(Registry.installed().calibrators["split"]):
        @classmethod
        def fit(cls, rows):
            return super().fit(replace(rows, assurances={}))

    with pytest.raises(AssertionError, match="keeps an assurance"):
        check_calibrator(Unassured)
