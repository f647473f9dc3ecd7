"""Solving a big-M model: with the solver that the user names, or because the user has changed it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from intframe.contract import InfeasibleError, Method, Problem, Result, Session, SolveError, Status, pyo
from intframe_plugins.search.incumbent import START_SECONDS, Incumbent

_MAX_CELLS = 100_000
"""The most rows times columns of a model that a solver is given. None makes headway on a larger one."""

_SECONDS_PER_CELL = 1e-4
"""A generous allowance for building, passing and checking a model, none of which can be cut short."""

_MAX_NODES, _FEW_NODES = 2_000, 20
_MAX_SUBSETS = 5_000
"""With more ways than this to give up as many rows as the best model does, the search gets few nodes."""

_TOLERANCE = 1e-7
_UNPROVED = (
    "There is no proof, because no big-M is known to be large enough for a changed model. "
    "This is the best model found."
)


def names_a_solver(session: Session) -> bool:
    """Whether the user asked for a solver other than HiGHS, which the search itself runs on."""
    return session.solver not in ("auto", "highs")


def with_warning(model: pyo.ConcreteModel) -> pyo.ConcreteModel:
    """The model, marked so that export says that its M may be too small."""
    model.export_warning = (
        "The big-M of this model is not proved to be large enough, so it may cut off the optimum. A solver's "
        "optimum and bound hold for this model alone."
    )
    return model


def solve_milp(
    best: Incumbent, problem: Problem, build: Callable[[], pyo.ConcreteModel], session: Session
) -> Result | None:
    """Solve the model and offer its answer. None, with a note, if there is no answer."""
    cells = problem.design.size
    if cells > _MAX_CELLS or cells * _SECONDS_PER_CELL > session.remaining():
        cause = f"it is past the limit of {_MAX_CELLS:,} cells" if cells > _MAX_CELLS else "time is short"
        best.notes.append(f"The mixed-integer model was not solved, because {cause}.")
        return None
    session.report(best.describe())
    try:
        result = session.solve_model(build(), problem)
    except SolveError as failure:
        best.notes.append(f"The mixed-integer model gave no answer. {failure.message}")
        return None
    best.solver = result.solver
    if result.bound is not None and not problem.penalised:
        # These are about the big-M model, which may have cut off the optimum.
        unit = 1 if problem.coverage is None else problem.unit
        best.details.update(solver_bound=result.bound * unit, solver_gap=result.gap or 0.0)
    best.offer_result(result)
    return result


def solve_changed(
    method: Method, problem: Problem, session: Session, binaries: str, big_m: Sequence[str]
) -> Result:
    """Solve the method's Pyomo model. The status and the bound do not depend on its M.

    No M is known to be large enough for a changed model, so a solver's optimum is only a start. The proof is
    a branch and bound that needs no M: the constraints of a row that is given up are switched off.

    `binaries` names the variable that gives up a row, and `big_m` the constraints that it relaxes. The row
    comes first in their indices. If none is named, the M stays in force and nothing is proved.
    """
    model = session.build(method, problem)
    if model.component(binaries) is None:
        return session.solve_model(model, problem)
    search = _BranchAndBound(model, problem, session, binaries, big_m)
    try:
        if search.start() and any(search.constraints.values()):
            search.branch()
    except KeyboardInterrupt:
        if search.best is None:
            raise
        return replace(search.best, interrupted=True)
    if search.best is None:
        if search.proved:
            raise InfeasibleError("No model meets the constraints.")
        names = ", ".join(map(repr, problem.constraints.names)) if problem.constraints else "the constraints"
        raise SolveError(f"No model was found that meets the goal together with {names}. Loosen one of them.")
    if search.proved:
        return replace(search.best, status=Status.OPTIMAL, bound=search.best.objective, notes=())
    return replace(search.best, notes=(*search.best.notes, _UNPROVED))


class _BranchAndBound:
    """The model, the best answer so far with its objective `value`, and whether that is `proved`."""

    def __init__(
        self, model: Any, problem: Problem, session: Session, binaries: str, big_m: Sequence[str]
    ) -> None:
        self.model, self.problem, self.session = model, problem, session
        self.given_up = model.component(binaries)
        self.free = {row: binary for row, binary in self.given_up.items() if not binary.fixed}
        self.constraints: dict[int, list[Any]] = {row: [] for row in self.given_up}
        self.best: Result | None = None
        self.value, self.misses, self.proved, self.provable = math.inf, len(problem), False, True
        for name in big_m:
            for index, each in (model.component(name) or {}).items():
                if each.equality:  # The row was given up from the start, for want of a usable M.
                    self.provable = False
                elif each.active:
                    self.constraints[np.ravel(index)[0]].append(each)

    def start(self) -> bool:
        """Solve the model with its M, and return whether the solver finished."""
        # Solvers can go for minutes without a first answer, so round the continuous relaxation for a start.
        with suppress(SolveError):
            self.given_up.domain = pyo.UnitInterval
            self.session.at_least(START_SECONDS).solve_model(self.model, self.problem)
            self._visit(self._rounded(), self.session.at_least(START_SECONDS))
        self.given_up.domain = pyo.Binary
        self._fix({}, undecided_hold=True)
        try:
            result = self.session.solve_model(self.model, self.problem)
        except SolveError as error:
            if self.best is None and not isinstance(error, InfeasibleError):
                raise
            return isinstance(error, InfeasibleError)
        # A binary of 1e-6 times a large M lets a row slip out uncounted. Fixed binaries leave no such room.
        value, rows = self.model.objective(), {row: round(each.value) for row, each in self.free.items()}
        with suppress(SolveError):
            self._visit(rows, self.session.at_least(START_SECONDS))
        if self.best is None:
            self._keep(result, value)
        if result.interrupted:
            raise KeyboardInterrupt
        return result.status is Status.OPTIMAL

    def branch(self) -> None:
        """Search depth first, for many nodes only if the tree looks small."""
        self.given_up.domain = pyo.UnitInterval
        nodes: list[dict[int, int]] = [{}]
        subsets = math.comb(len(self.free), min(self.misses, len(self.free) // 2))
        for _ in range(_MAX_NODES if subsets <= _MAX_SUBSETS else _FEW_NODES):
            try:
                if nodes and self.session.remaining():
                    nodes += self._visit(nodes.pop(), self.session.automatic())
            except SolveError as error:
                self.provable &= isinstance(error, InfeasibleError)
        self.proved = self.provable and not nodes

    def _visit(self, decided: dict[int, int], session: Session) -> list[dict[int, int]]:
        """Solve without the undecided rows. If that gains, return the two cases of the furthest row."""
        self._fix(decided, undecided_hold=False)
        result = session.solve_model(self.model, self.problem)
        self.provable &= result.status is Status.OPTIMAL
        value = self.model.objective()
        better = value + _TOLERANCE * max(abs(value), 1) < self.value
        violations = {row: self._violation(row) for row in self.free if row not in decided}
        kept = max(violations.values(), default=0) <= _TOLERANCE
        if better and kept:
            self._keep(result, value)
        if result.interrupted:
            raise KeyboardInterrupt
        if kept or not better:
            return []
        row = max(violations, key=violations.__getitem__)
        return [decided | {row: end} for end in (1, 0) if self.free[row].lb <= end <= self.free[row].ub]

    def _violation(self, row: int) -> float:
        """How far an undecided row is from being either given up or kept."""
        binary = self.free[row]
        fraction, binary.value = binary.value, round(binary.value)
        outside = 0 if binary.value else -min((each.slack() for each in self.constraints[row]), default=0)
        return float(max(abs(fraction - binary.value), outside))

    def _fix(self, decided: dict[int, int], undecided_hold: bool) -> None:
        """Fix the binaries of the `decided` rows, and switch each row's constraints on or off."""
        for row, binary in self.free.items():
            binary.fixed = row in decided
            if row in decided:
                binary.value = decided[row]
        for row, binary in self.given_up.items():
            for each in self.constraints[row]:
                holds = not binary.value if binary.fixed else undecided_hold
                (each.activate if holds else each.deactivate)()

    def _keep(self, result: Result, value: float) -> None:
        self.best = replace(result, status=Status.FEASIBLE, bound=None, duals={})
        self.value, self.misses = value, round(sum(binary.value for binary in self.free.values()))

    def _rounded(self) -> dict[int, int]:
        """Give up the rows that the relaxation gives up in part, the furthest first, as a coverage allows."""
        fractions = np.array([binary.value for binary in self.given_up.values()], float)
        order = np.argsort(-fractions, kind="stable")
        fractions[order[np.cumsum(self.problem.shares[order]) > 1 - (self.problem.coverage or 0) + 1e-12]] = 0
        return {row: int(fractions[row] > 1e-9) for row in self.free}
