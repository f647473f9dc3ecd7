"""One compiled model serves many penalties and goals, and never gives another answer than a new build."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pyomo.environ as pyo
import pytest

from intframe import IntervalPredictor
from intframe.contract import Method, Takes, Task, minimise
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.prediction_intervals.baselines import Quantile, Svr
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.problems import fan
from support.statements import fan_rows


def reusing():
    return replace(open_session(), models={})


def counting(make):
    """A method with this `build`, and the list of the problems that it has been given."""
    builds = []

    @dataclass(frozen=True)
    class Counting(Method):
        name, task, takes = "counting", Task.PREDICTION_INTERVALS, Takes.BUDGET | Takes.L1 | Takes.L2

        def build(self, problem):
            builds.append(problem)
            return make(problem)

    return Counting(), builds


def with_budget(change):
    """The surrogate's `build` at a tenth of some number, which is within every budget here."""
    return lambda problem: Surrogate().build(replace(problem, budget=change(problem) / 10))


def swallowing(problem):
    try:
        return problem.budget if problem.budget < 1.2 else 0.5
    except Exception:
        return problem.budget


def own_penalty(problem):
    model = Surrogate().build(replace(problem, l2=0.0))
    model.del_component("objective")
    loss = model.loss.expr + (
        problem.l2 * problem.budget * model.centre_intercept**2 if problem.l2 > 0 else 0
    )
    model.del_component("loss")
    minimise(model, replace(problem, l1=0.0, l2=0.0), loss)
    return model


def bounded(problem):
    model = Surrogate().build(problem)
    model.width_intercept.setub(problem.budget / 2)
    return model


REUSED = {
    "plain": Surrogate().build,
    "on every row": Svr().build,
    "not linear in it": with_budget(lambda p: pyo.sqrt(p.budget) + 1 / (2 + p.l2)),
    "in the objective": own_penalty,
}
REBUILT = {
    "a branch": with_budget(lambda p: p.budget if p.budget < 1.2 else 0.5),
    "a swallowed error": with_budget(swallowing),
    "math": with_budget(lambda p: math.sqrt(p.budget)),
    "its value": with_budget(lambda p: round(pyo.value(p.budget))),
    "a table": with_budget(lambda p: {2.0: 0.5}.get(p.budget, p.budget)),
    "its type": with_budget(lambda p: p.budget if isinstance(p.budget, float) else 3.0),
    "the penalty's value": with_budget(lambda p: 1 + np.log10(1 + p.l2)),
    "the start": with_budget(lambda p: p.budget + (0 if p.start is None else abs(p.start[0, 0]))),
    "a bound": bounded,
    "a clone": lambda problem: Surrogate().build(problem).clone(),
}


@pytest.mark.parametrize("name", [*REUSED, *REBUILT])
def test_a_search_gives_the_answers_of_new_builds_however_the_numbers_are_read(name):
    method, builds = counting((REUSED | REBUILT)[name])
    rows, session = fan_rows(30, 1), reusing()
    posed = [
        replace(rows, budget=budget, l2=l2, start=np.full((2, 2), l2))
        for budget, l2 in [(1.0, 0.1), (1.1, 0.3), (2.0, 0.3), (0.4, 2.0)]
    ]
    found = [solve_checked(method, each, session).objective for each in posed]
    assert len(builds) == (2 if name in REUSED else 5)
    assert found == pytest.approx([open_session().solve(method, each).objective for each in posed], rel=1e-8)


def test_coverages_share_a_model_and_a_penalty_of_zero_has_its_own():
    method, builds = counting(Quantile().build)
    rows, session = fan_rows(30, 1), reusing()
    for coverage, l1 in [(0.5, 0.1), (0.6, 0.2), (0.9, 0.01), (0.9, 0.0)]:
        posed = replace(rows, coverage=coverage, l1=l1)
        expected = session.solve(Quantile(), posed).objective
        assert solve_checked(method, posed, session).objective == pytest.approx(expected, rel=1e-6)
    assert len(builds) == 3


def test_a_method_that_changes_between_equal_requests_is_built_each_time():
    @dataclass(frozen=True)
    class Cutting(Svr):
        cuts: list = field(default_factory=list)

        def build(self, problem):
            model = super().build(problem)
            model.cuts = pyo.Constraint(self.cuts, rule=lambda m, least: m.centre_intercept >= least)
            return model

        def solve(self, problem, session):
            for least in 1, 2, 3:
                self.cuts.append(least)
                result = session.solve(self, problem)
                assert result.coefficients[0, 0] == pytest.approx(least)
            return result

    solve_checked(Cutting(), fan_rows(20, 1, budget=1.0), reusing())


def test_tuning_and_the_search_for_a_coverage_build_twice_for_each_set_of_rows():
    method, builds = counting(Surrogate().build)
    model = IntervalPredictor(method, coverage=0.8, cv=2).fit(*fan(60, 1))
    assert model.result_.solver == "interior-point"
    assert len(builds) <= 2 * 2 + 1 + 2 * 3  # Two folds and two searches; each choice is confirmed.


@pytest.mark.parametrize("shortfall", [0, 100], ids=["another optimum", "infeasible"])
def test_a_build_that_tells_numbers_from_parameters_gets_the_answer_to_its_own_model(shortfall):
    def spent(problem):
        """The two cases agree at 3, where a search starts."""
        if isinstance(problem.budget, float):
            return problem.budget - abs(problem.budget - 3) / 10
        return problem.budget - shortfall * (problem.budget - 3) ** 2

    method, _ = counting(with_budget(lambda problem: 10 * spent(problem)))
    (X, y), plain = fan(60, 1), {"l2": 0, "calibrate": False}
    found = IntervalPredictor(method, coverage=0.6, **plain).fit(X, y)
    expected = IntervalPredictor(method, budget=found.tuned_["budget"], **plain).fit(X, y)
    assert found.result_.objective == pytest.approx(expected.result_.objective, rel=1e-6)


def test_a_build_that_tells_numbers_from_parameters_is_tuned_on_its_own_models():
    def build(problem):
        """The two cases agree at 0.01, where tuning starts. Given a parameter, it never leaves that value."""
        return Svr().build(problem if isinstance(problem.l2, float) else replace(problem, l2=0.01))

    X, y = fan(40, 8)
    found, expected = (
        IntervalPredictor(method, budget=1, cv=2).fit(X, y).tuned_ for method in (counting(build)[0], "svr")
    )
    assert found == expected != {"l2": 10.0}
