"""The conformance check of a solver."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from intframe.contract import InputError, Job, LinearConstraints, Method, SolveError, Status
from intframe.fit.scaling import Scaling
from intframe.registry import Registry
from intframe.solvers.session import checked_answer, find_solver, open_session
from intframe.testing.suite import SECONDS, Check, NotApplicableError, Suite, expect_equal, sample_rows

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
        problem = replace(Scaling.learn(rows).problem(rows), **fields)
        job = open_session(seconds=SECONDS).job(_median_regression(), problem)
        if reason := self.plugin.refusal(job):
            raise NotApplicableError(f"it refuses, because {reason}")
        return job

    def _finds_the_optimum(self, **fields: Any) -> None:
        job = self._job(**fields)
        found, problem = checked_answer(job, self.plugin.solve(job)), job.problem
        best = open_session(seconds=SECONDS).solve(_median_regression(), problem)
        least = best.objective + problem.penalty(best.coefficients)
        if found.bound is not None and found.bound > least + 1e-5:
            raise AssertionError(f"its bound of {found.bound:.8g} is above the optimum of {least:.8g}")
        if found.status is not Status.OPTIMAL:
            raise NotApplicableError("its answer is feasible, and it claims no proof")
        loss = problem.mean(np.abs(problem.y - problem.design @ found.coefficients[0]))
        expect_equal(found.objective, loss, "its objective differs from a recount on the data")
        expect_equal(
            loss + problem.penalty(found.coefficients), least, "it calls an answer optimal that is not"
        )


def _median_regression() -> Method:
    """On exact targets, that is what `minimin` states, both in Pyomo and piecewise."""
    return Registry.installed().method("minimin")


def _whole_slopes(model: Any) -> None:
    import pyomo.environ as pyo

    for slope in model.prediction_slope.values():
        slope.domain, slope.bounds = pyo.Integers, (-5, 5)
