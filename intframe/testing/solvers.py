"""The conformance check of a solver."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import InputError, Job, LinearConstraints, Method, Problem, SolveError, Status, Task
from intframe.contract.modelling import add_linear, mean, minimise, new_model
from intframe.contract.piecewise import Largest, Piece, Piecewise
from intframe.fit.scaling import Scaling
from intframe.solvers.session import find_solver, open_session
from intframe.solvers.verify import checked_answer
from intframe.testing.suite import SECONDS, Check, NotApplicableError, Suite, expect_equal, sample_rows

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

_CONTRADICTION = LinearConstraints(
    ("cap", "floor"), np.tile([[[0.0, 1, 0]]], (2, 1, 1)), np.array([-np.inf, 0.2]), np.array([0.1, np.inf])
)
"""The first slope is at most 0.1, which binds, and also at least 0.2."""


class SolverSuite(Suite):
    """A solver on small seeded problems, against the optima that the built-in solvers find."""

    kind = "solvers"

    @classmethod
    def run(cls, plugin: Any) -> list[Check]:
        if (solver := find_solver(plugin)) is None:
            raise InputError("auto is a choice among solvers. Name the one to check.")
        return super().run(solver)

    def check_solves_a_linear_program(self) -> None:
        self._finds_the_optimum()

    def check_solves_a_quadratic_program(self) -> None:
        self._finds_the_optimum(l2=0.5)

    def check_solves_with_integers(self) -> None:
        self._finds_the_optimum(amend=_whole_slopes)

    def check_solves_a_quadratic_program_with_integers(self) -> None:
        self._finds_the_optimum(amend=_whole_slopes, l2=0.1)

    def check_keeps_side_constraints(self) -> None:
        self._finds_the_optimum(constraints=_CONTRADICTION.take(np.array([True, False])))

    def check_reports_infeasibility(self) -> None:
        job = self._job(constraints=_CONTRADICTION)
        with suppress(SolveError):
            self.plugin.solve(job)
            raise AssertionError("it gives an answer where none exists. Raise InfeasibleError")

    def check_refuses_an_unknown_option(self) -> None:
        with suppress(InputError):
            self.plugin.check_options({"no_such_option": "1"})
            raise AssertionError("check_options() lets no_such_option through")

    def _job(self, **fields: Any) -> Job:
        rows = sample_rows(24, np.random.default_rng(0))
        job = open_session(seconds=SECONDS).job(
            _Median(), replace(Scaling.learn(rows).problem(rows), **fields)
        )
        if reason := self.plugin.refusal(job):
            raise NotApplicableError(f"it refuses, because {reason}")
        return job

    def _finds_the_optimum(self, **fields: Any) -> None:
        job = self._job(**fields)
        found, problem = checked_answer(job, self.plugin.solve(job)), job.problem
        best = open_session(seconds=SECONDS).solve(_Median(), problem)
        least = best.objective + problem.penalty(best.coefficients)
        if found.bound is not None and found.bound > least + 1e-5:
            raise AssertionError(f"its bound of {found.bound:.8g} is above the optimum of {least:.8g}")
        if found.status is not Status.OPTIMAL:
            raise NotApplicableError("its answer is feasible, and it claims no proof")
        loss = _Median().piecewise(problem).loss(problem, found.coefficients)
        expect_equal(found.objective, loss, "its objective differs from a recount on the data")
        expect_equal(
            loss + problem.penalty(found.coefficients), least, "it calls an answer optimal that is not"
        )


@dataclass(frozen=True)
class _Median(Method):
    """Median regression, stated both ways."""

    name = "median"
    task = Task.INTERVAL_TARGETS

    def build(self, problem: Problem) -> ConcreteModel:
        import pyomo.environ as pyo

        model = new_model(problem)
        fitted = add_linear(model, problem, "prediction")
        model.distance = pyo.Var(model.rows, within=pyo.NonNegativeReals)
        model.sides = pyo.Constraint(
            model.rows, [-1, 1], rule=lambda m, i, sign: m.distance[i] >= sign * (problem.y[i] - fitted[i])
        )
        minimise(model, problem, mean(problem, model.distance))
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        return Piecewise(("prediction",), [Largest([Piece((-1,), problem.y), Piece((1,), -problem.y)])])


def _whole_slopes(model: ConcreteModel) -> None:
    import pyomo.environ as pyo

    for slope in model.prediction_slope.values():
        slope.domain, slope.bounds = pyo.Integers, (-5, 5)
