"""The conformance check of a solver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from intframe.contract import (
    InputError,
    Job,
    Largest,
    LinearConstraints,
    Method,
    Piece,
    Piecewise,
    Problem,
    SolveError,
    Solver,
    Status,
    Task,
    add_linear,
    mean,
    minimise,
    new_model,
)
from intframe.fit.scaling import Scaling
from intframe.solvers.session import find_solver, open_session
from intframe.solvers.verify import checked_answer
from intframe.testing.outcomes import SECONDS, Check, attempt, expect, require, sample_rows

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


def check_solver(solver: Solver | str) -> None:
    """Assert that a solver conforms.

    Parameters
    ----------
    solver : Solver or str
        An instance, or the name of a built-in or Pyomo solver.

    Raises
    ------
    AssertionError
        With every failure. A kind of problem that the solver refuses is no failure.

    Examples
    --------
    >>> check_solver("highs")
    """
    require(f"solver {getattr(solver, 'name', solver)}", solver_checks(solver))


def solver_checks(solver: Solver | str | None) -> list[Check]:
    """Try a solver on small seeded problems, against the optima that the built-in solvers find."""
    chosen = find_solver(solver)
    if chosen is None:
        raise InputError("auto is a choice among solvers. Name the one to check.")
    rows = sample_rows(24, np.random.default_rng(0))
    free = Scaling.learn(rows).problem(rows)
    # The first slope is at most 0.1, which binds; and then also at least 0.2.
    both = LinearConstraints(
        ("cap", "floor"),
        np.tile([[[0.0, 1, 0]]], (2, 1, 1)),
        np.array([-np.inf, 0.2]),
        np.array([0.1, np.inf]),
    )
    capped, whole = both.take(np.array([True, False])), replace(free, amend=_whole_slopes)
    cases = {
        "solves a linear program": (_finds_the_optimum, free),
        "solves a quadratic program": (_finds_the_optimum, replace(free, l2=0.5)),
        "solves with integers": (_finds_the_optimum, whole),
        "solves a quadratic program with integers": (_finds_the_optimum, replace(whole, l2=0.1)),
        "keeps side constraints": (_finds_the_optimum, replace(free, constraints=capped)),
        "reports infeasibility": (_finds_nothing, replace(free, constraints=both)),
    }
    checks = [
        attempt(name, partial(_unless_refused, check, chosen), partial(list, [posed]))
        for name, (check, posed) in cases.items()
    ]
    return [*checks, attempt("refuses an unknown option", _refuses_nonsense, lambda: [chosen])]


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


def _unless_refused(
    check: Callable[[Solver, Job], str | None], solver: Solver, problem: Problem
) -> str | None:
    job = open_session(seconds=SECONDS).job(_Median(), problem)
    reason = solver.refusal(job)
    return f"it refuses, because {reason}" if reason else check(solver, job)


def _finds_the_optimum(solver: Solver, job: Job) -> str | None:
    found, problem = checked_answer(job, solver.solve(job)), job.problem
    loss = _Median().piecewise(problem).loss(problem, found.coefficients)
    best = open_session(seconds=SECONDS).solve(_Median(), problem)
    value = loss + problem.penalty(found.coefficients)
    least = best.objective + problem.penalty(best.coefficients)
    if found.bound is not None and found.bound > least + 1e-5:
        raise AssertionError(f"its bound of {found.bound:.8g} is above the optimum of {least:.8g}")
    if found.status is not Status.OPTIMAL:
        return "its answer is feasible, and it claims no proof"
    expect(found.objective, loss, "its objective differs from a recount on the data")
    expect(value, least, "it calls an answer optimal that is not")
    return None


def _finds_nothing(solver: Solver, job: Job) -> None:
    try:
        solver.solve(job)
    except SolveError:
        return
    raise AssertionError("it gives an answer where none exists. Raise InfeasibleError")


def _refuses_nonsense(solver: Solver) -> None:
    try:
        solver.check_options({"no_such_option": "1"})
    except InputError:
        return
    raise AssertionError("check_options() lets no_such_option through")
