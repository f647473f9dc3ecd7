"""The conformance checks of the plugins that solve: methods and solvers."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import highspy
import numpy as np

from intframe.api.export import write_model
from intframe.contract import Dataset, Job, LinearConstraints, Method, Problem, Result, Status, Takes, Task
from intframe.contract.errors import InputError, PluginError, SolveError
from intframe.contract.modelling import pyo
from intframe.fit.candidate import with_values
from intframe.fit.scaling import Scaling
from intframe.fit.tuning import first_guess
from intframe.registry import Registry
from intframe.solvers.checks import checked_answer
from intframe.solvers.model import built_model
from intframe.solvers.session import find_solver, open_session
from intframe.solvers.verify import admits, solve_checked
from intframe.testing.suite import Check, NotApplicableError, Suite, expect, expect_equal, sample_rows

_SECONDS = 20.0
"""The time limit of each solve."""
_FEW_ROWS = 9


@dataclass(frozen=True)
class MethodSuite(Suite):
    """A method on one problem, which is solved once for all the checks."""

    kind = "methods"
    plugin: Method
    problem: Problem

    @classmethod
    def cases(cls, plugin: Method) -> Iterator[Self]:
        yield from cls._posed(plugin, sample_rows(24, plugin.task))
        if plugin.task is Task.INTERVAL_FEATURES:
            yield from filter(cls._accepted, cls._posed(plugin, sample_rows(24, plugin.task, (0.3, 0.7))))

    @classmethod
    def _posed(cls, method: Method, rows: Dataset) -> Iterator[Self]:
        rows = replace(rows, columns=dict.fromkeys(method.side_columns(), np.arange(len(rows)) % 2.0))
        goals = {Takes.BUDGET: {"budget": 3.0}, Takes.COVERAGE: {"coverage": 0.8}}
        tunable = [option.name for option in method.options() if getattr(method, option.name) == "cv"]
        scaling = Scaling.learn(rows)
        for goal in [goal for kind, goal in goals.items() if not method.refusal(kind)] or [{}]:
            scaled, problem = scaling.method(method), scaling.problem(rows, **goal)
            yield cls(*with_values(scaled, problem, first_guess(scaled, problem, tunable)))

    def _accepted(self) -> bool:
        """A classifier may refuse more than two classes, with an `InputError`."""
        try:
            return bool(self.result)
        except InputError as error:
            return isinstance(error, PluginError)

    @cached_property
    def result(self) -> Result:
        """The method's answer, verified."""
        return solve_checked(self.plugin, self.problem, open_session(seconds=_SECONDS))

    def varied(self, **fields: Any) -> Self:
        """The case with these fields of the problem replaced."""
        return replace(self, problem=replace(self.problem, **fields))

    def check_builds(self) -> Any:
        """Return the Pyomo model. A method may solve without one, if it says so."""
        try:
            return built_model(self.plugin, self.problem)
        except InputError as error:
            if type(error) is not InputError or type(self.plugin).solve is Method.solve:
                raise
            raise NotApplicableError("it has no Pyomo model") from error

    def check_exports(self) -> None:
        model = self.check_builds()
        for suffix in ("lp", "mps"):
            reader = highspy.Highs()
            reader.setOptionValue("output_flag", False)
            reader.setOptionValue("time_limit", _SECONDS)
            with TemporaryDirectory() as folder:
                write_model(model, path := Path(folder, f"model.{suffix}"))
                status = reader.readModel(str(path))
            expect(status != highspy.HighsStatus.kError, f"HiGHS cannot read the {suffix} file")
            if self.result.status is Status.OPTIMAL:
                reader.run()
                found = reader.getObjectiveValue()
                expect_equal(found, self.result.objective, f"the {suffix} file has another optimum")

    def check_solves(self) -> None:
        expect(math.isfinite(self.result.objective), "the objective is not a finite number")

    def check_keeps_its_constraints(self) -> None:
        model, session = self.check_builds(), open_session(seconds=_SECONDS)
        self.check_solves()
        answer = self.plugin.solve(self.problem, session)  # with the model's own outputs
        if not admits(model, self.problem, answer, session):
            expect(
                answer.status is not Status.OPTIMAL,
                "the answer is infeasible in the method's own Pyomo model",
            )
            raise NotApplicableError("its answer, for which it claims no proof, lies outside its Pyomo model")

    def check_respects_weights(self) -> None:
        rows, plain = np.arange(len(self.problem)), self.result
        counts = 1 + (rows % 3 == 0)
        weighted = self.varied(weights=counts.astype(float)).result
        if np.allclose(plain.coefficients, self.varied(seed=1).result.coefficients):
            repeated = replace(self, problem=self.problem.take(np.repeat(rows, counts))).result
            expect_equal(weighted.objective, repeated.objective, "a weight of 2 differs from a row twice")
        else:  # That is all that a method with random choices can be held to.
            same = np.array_equal(weighted.coefficients, plain.coefficients)
            expect(not same or weighted.objective != plain.objective, "the weights change nothing")

    def check_respects_rescaling(self) -> None:
        method, problem, result = self.plugin, self.problem, self.result
        if method.task is Task.INTERVAL_FEATURES:
            wider = self.varied(design=problem.design * np.r_[1, 4, 4], radii=4 * problem.radii).result
            expect_equal(wider.objective, result.objective, "larger features change the objective")
            return
        fault = "the answer depends on the target's unit. Give distances target_units=True"
        expect(self._same_answer(unit=1000 * problem.unit), fault)
        if result.status is Status.OPTIMAL:
            stretch = Scaling(np.zeros(2), np.ones(2), 0, 1 / 4)
            ends = {"lower": 4 * problem.lower, "upper": 4 * problem.upper}
            larger = self.varied(**ends, budget=problem.budget and 4 * problem.budget, unit=problem.unit / 4)
            found = replace(larger, plugin=stretch.method(method)).result.objective
            fault = "a target four times as large does not scale the objective as objective_degree() says"
            expect_equal(found, result.objective * 4 ** method.objective_degree(problem), fault)

    def _same_answer(self, **fields: Any) -> bool:
        return np.allclose(self.result.coefficients, self.varied(**fields).result.coefficients, atol=1e-6)

    def check_uses_what_it_takes(self) -> None:
        """Each thing that `takes` claims is solved, and changes the answer. The core enforces a budget."""
        problem, rng = self.problem.take(slice(_FEW_ROWS)), np.random.default_rng(1)
        plain = replace(self, problem=problem)
        variants: list[tuple[Takes, str, MethodSuite, dict[str, Any]]] = []
        if problem.coverage is not None:
            variants.append((Takes.COVERAGE, "the coverage", plain, {"coverage": 0.4}))
        if np.abs(plain.result.coefficients[:, 1:]).max() > 1e-6:  # Or a penalty has no slope to shrink.
            variants += [(Takes.L1, "l1", plain, {"l1": 1.0}), (Takes.L2, "l2", plain, {"l2": 10.0})]
        if len(problem.lower):
            below, above = rng.uniform(0.1, 0.5, (2, len(problem)))
            lower, upper = problem.lower - below, problem.upper + above
            wide = plain.varied(lower=lower, upper=upper)
            opened = plain.varied(lower=np.r_[-np.inf, lower[1:]], upper=np.r_[upper[0], np.inf, upper[2:]])
            variants += [
                (Takes.INTERVALS, "the targets' upper ends", wide, {"upper": lower}),
                (Takes.INTERVALS, "the targets' lower ends", wide, {"lower": upper}),
                (Takes.OPEN_ENDS, "open ends", opened, {}),
                (Takes.BOXES, "boxes", plain.varied(radii=rng.uniform(0, 0.3, problem.features.shape)), {}),
            ]
        for kind, what, case, changes in variants:
            if self.plugin.refusal(kind):
                continue
            expect(math.isfinite(case.result.objective), f"with {what}, the objective is not a finite number")
            with suppress(NotApplicableError):  # If it builds any model, it must build this one.
                self.check_builds()
                built_model(case.plugin, case.problem)
            if changes and case._same_answer(**changes):
                raise AssertionError(f"it claims Takes.{kind.name}, and its answer does not depend on {what}")

    def check_fast_form_agrees(self) -> None:
        method, session = self.plugin, open_session(seconds=_SECONDS)
        if (piecewise := session.job(method, self.problem).piecewise) is None:
            raise NotApplicableError(
                "it has no piecewise(), or only one that was written for another build()"
            )
        self.check_builds()
        penalties = [{kind: 0.05} for kind in ("l1", "l2") if not method.refusal(Takes[kind.upper()])]
        for values in ({}, *penalties):
            posed = with_values(method, self.problem, values)[1]
            fast, slow = session.solve(method, posed), session.solve_model(built_model(method, posed), posed)
            # The Pyomo model may hold the statement's scalars as plain variables, which no penalty concerns.
            padded = np.pad(slow.coefficients, ((0, len(fast.outputs) - len(slow.outputs)), (0, 0)))
            first = fast.objective + piecewise.penalty(posed, fast.coefficients)
            second = slow.objective + piecewise.penalty(posed, padded)
            expect_equal(first, second, "piecewise() and build() have different optima")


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
        rows = sample_rows(24)
        problem = replace(Scaling.learn(rows).problem(rows), **fields)
        job = open_session(seconds=_SECONDS).job(_median_regression(), problem)
        if reason := self.plugin.refusal(job):
            raise NotApplicableError(f"it refuses, because {reason}")
        return job

    def _finds_the_optimum(self, **fields: Any) -> None:
        job = self._job(**fields)
        found, problem = checked_answer(job, self.plugin.solve(job)), job.problem
        best = open_session(seconds=_SECONDS).solve(_median_regression(), problem)
        least = best.objective + problem.penalty(best.coefficients)
        if found.bound is not None and found.bound > least + 1e-5:
            raise AssertionError(f"its bound of {found.bound:.8g} is above the optimum of {least:.8g}")
        if found.status is not Status.OPTIMAL:
            raise NotApplicableError("its answer is feasible, and it claims no proof")
        loss = problem.mean(np.abs(problem.y - problem.design @ found.coefficients[0]))
        expect_equal(found.objective, loss, "its objective differs from a recount on the data")
        total = loss + problem.penalty(found.coefficients)
        expect_equal(total, least, "it calls an answer optimal that is not")


def _median_regression() -> Method:
    """On exact targets, that is what `minimin` states, both in Pyomo and piecewise."""
    return Registry.installed().method("minimin")


def _whole_slopes(model: Any) -> None:
    for slope in model.prediction_slope.values():
        slope.domain, slope.bounds = pyo.Integers, (-5, 5)
