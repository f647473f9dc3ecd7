"""The core finds a method's hooks by name, and one test says whether its Pyomo model was changed."""

from dataclasses import dataclass, replace

import pytest

from intframe.contract import ClassifierHooks, Loss, Method, TargetHooks, Task
from intframe_plugins.prediction_intervals.exact import Exact
from support.intervals import solve
from support.problems import fan, problem


@dataclass(frozen=True)
class Pinball(Method):
    name, task, has_likelihood = "pinball", Task.INTERVAL_TARGETS, True

    tau: float = 0.5

    def residual_loss(self):
        return Loss("pinball", self.tau)


def test_a_method_that_inherits_no_hooks_gets_its_own_and_the_defaults():
    hooks = TargetHooks.of(Pinball(0.8))
    assert (hooks.has_likelihood, hooks.residual_loss()) == (True, Loss("pinball", 0.8))
    assert hooks.needs_penalty(problem(*fan(8, 1)), None) is None
    assert ClassifierHooks.of(Pinball()).margin_loss() == "hinge"
    assert not TargetHooks.of(Exact()).has_likelihood


class Flat(Exact):
    def build(self, problem):
        model = super().build(problem)
        model.centre_slope.fix(0)
        return model


class FlatWithSolve(Flat):
    def solve(self, problem, session):
        return super().solve(problem, session)


@pytest.mark.parametrize(
    ("method", "shortcut", "changed"),
    [
        (Exact(), "solve", False),
        (Exact(), Exact, False),
        (Flat(), "solve", True),
        (FlatWithSolve(), "solve", False),
        (FlatWithSolve(), Exact, True),
    ],
)
def test_a_model_is_changed_if_build_is_newer_than_the_shortcut_or_a_user_amends_it(
    method, shortcut, changed
):
    posed = problem(*fan(8, 1), budget=1.0)
    assert method.model_changed(posed, shortcut) is changed
    assert method.model_changed(replace(posed, amend=lambda model: None), shortcut)


def test_a_search_that_is_reached_through_super_keeps_the_changed_model():
    posed = problem(*fan(8, 1), coverage=0.75)
    assert abs(solve(Exact(), posed).coefficients[0, 1]) > 0.01
    assert solve(FlatWithSolve(), posed).coefficients[0, 1] == 0
