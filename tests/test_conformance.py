"""The conformance check passes every built-in, and fails a plugin that is wrong in each way."""

from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo
import pytest

from intframe.contract import Largest, Limit, Piece, Takes
from intframe.testing import check_method, run_checks
from intframe_plugins.interval_features import MinimaxClassifier
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.command import run, run_json
from support.methods import BUILT_IN

VARIANTS = [
    ("surrogate", {"widths": "clipped"}),
    ("surrogate", {"max_loss": 0.1}),
    *(("minimin", {"loss": loss, "margin": 0.2, "pessimism": 0.3}) for loss in ("pinball", "squared")),
    ("minimax", {"loss": "epsilon", "epsilon": 0.3}),
    *(("minimax-classifier", {"loss": loss}) for loss in ("squared-hinge", "logistic", "indicator")),
]


@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in BUILT_IN), *VARIANTS])
def test_every_built_in_conforms(name, options):
    checks = run_checks(BUILT_IN[name].configured(options))
    assert [check for check in checks if check.outcome == "failed"] == []


@dataclass(frozen=True)
class PyomoOnly(Surrogate):
    takes = Takes.BUDGET

    def piecewise(self, problem):
        return None


@dataclass(frozen=True)
class NoModel(PyomoOnly):
    def build(self, problem):
        return "a model"


@dataclass(frozen=True)
class Nonlinear(PyomoOnly):
    def build(self, problem):
        model = super().build(problem)
        model.curved = pyo.Constraint(expr=pyo.exp(model.centre_intercept) <= 100)
        return model


@dataclass(frozen=True)
class Infeasible(PyomoOnly):
    def build(self, problem):
        model = super().build(problem)
        model.impossible = pyo.Constraint(expr=model.hinge[0] <= -1)
        return model


@dataclass(frozen=True)
class Overspends(PyomoOnly):
    def build(self, problem):
        return super().build(replace(problem, budget=2 * problem.budget))


@dataclass(frozen=True)
class SolvesAnotherModel(PyomoOnly):
    def build(self, problem):
        model = super().build(problem)
        model.centre_slope["x1"].setub(0)
        return model

    def solve(self, problem, session):
        return session.solve(Surrogate(), problem)


@dataclass(frozen=True)
class Unweighted(PyomoOnly):
    def build(self, problem):
        model = super().build(problem)
        model.loss.expr = sum(model.hinge.values()) / len(problem)
        return model


@dataclass(frozen=True)
class HardCodedDistance(PyomoOnly):
    def build(self, problem):
        return super().build(replace(problem, upper=problem.upper + 0.3))


@dataclass(frozen=True)
class WrongDegree(PyomoOnly):
    def objective_degree(self, problem):
        return 2


@dataclass(frozen=True)
class Disagrees(Surrogate):
    takes = Takes.BUDGET

    def piecewise(self, problem):
        return replace(
            super().piecewise(problem), limits=[Limit(Largest([Piece((0, 1))]), problem.budget / 2)]
        )


@dataclass(frozen=True)
class OnlyTwoClasses(MinimaxClassifier):
    def solve(self, problem, session):
        return super().solve(replace(problem, labels=problem.labels % 2, classes=("a", "b")), session)


@dataclass(frozen=True)
class ReadsY(PyomoOnly):
    takes = Takes.BUDGET | Takes.INTERVALS

    def build(self, problem):
        return super().build(replace(problem, lower=problem.y, upper=problem.y))


def ignoring(claim, **ignored):
    @dataclass(frozen=True)
    class Ignores(PyomoOnly):
        takes = claim

        def build(self, problem):
            return super().build(replace(problem, **{key: of(problem) for key, of in ignored.items()}))

    return Ignores


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        (ReadsY, "there is no problem.y"),
        (ignoring(Takes.BUDGET | Takes.INTERVALS, upper=lambda problem: problem.lower), "upper ends"),
        (ignoring(Takes.BUDGET | Takes.L1, l1=lambda _: 0), "Takes.L1"),
        (ignoring(Takes.BUDGET | Takes.L2, l2=lambda _: 0), "Takes.L2"),
        (ignoring(Takes.COVERAGE, coverage=lambda _: 0.9), "Takes.COVERAGE"),
        (ignoring(Takes.BUDGET | Takes.OPEN_ENDS), ""),
    ],
)
def test_a_plugin_that_claims_more_than_it_takes_fails(method, fault):
    with pytest.raises(AssertionError, match=f"\nuses what it takes: .*{fault}"):
        check_method(method)


@pytest.mark.parametrize(
    ("method", "check"),
    [
        (NoModel, "builds"),
        (Nonlinear, "exports"),
        (Infeasible, "solves"),
        (OnlyTwoClasses, "solves"),
        (Overspends, "keeps its constraints"),
        (SolvesAnotherModel, "keeps its constraints"),
        (Unweighted, "respects weights"),
        (HardCodedDistance, "respects rescaling"),
        (WrongDegree, "respects rescaling"),
        (Disagrees, "fast form agrees"),
    ],
)
def test_a_wrong_plugin_fails(method, check):
    with pytest.raises(AssertionError, match=f"\n{check}: "):
        check_method(method)


def test_a_proved_answer_may_lie_beyond_the_big_m_of_its_model():
    @dataclass(frozen=True)
    class SmallM(SolvesAnotherModel):
        def build(self, problem):
            model = Surrogate().build(problem)
            model.missed = pyo.Var(model.rows, within=pyo.Binary)
            model.big_m = pyo.Constraint(model.rows, rule=lambda m, i: m.hinge[i] <= 1e-3 * m.missed[i])
            return model

    outcomes = {check.name: check.outcome for check in run_checks(SmallM)}
    assert (outcomes["keeps its constraints"], outcomes["exports"]) == ("passed", "failed")


def test_the_plugin_that_those_are_made_from_passes():
    assert np.unique([check.outcome for check in run_checks(PyomoOnly)]).tolist() == ["passed", "skipped"]


def test_the_command_line_reports_each_check_and_fails_with_2(tmp_path):
    assert {check["outcome"] for check in run_json("methods", "svr", "--check")["checks"]} == {"passed"}
    (file := tmp_path / "wrong.py").write_text(
        "from dataclasses import dataclass\n"
        "from intframe.contract import *\n"
        "@dataclass(frozen=True)\n"
        "class Wrong(Method):\n"
        "    name, task = 'wrong', Task.INTERVAL_TARGETS\n"
        "    def build(self, problem): return None\n"
        "intframe_methods = hookimpl(lambda: [Wrong])\n"
    )
    assert (
        "wrong from wrong.py fails: builds"
        in run("--plugin", file, "methods", "wrong", "--check", code=2).stderr
    )
