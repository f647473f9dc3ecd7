"""An l1 penalty on more features than rows: solving on the few features whose slopes are not 0.

A slope of 0 is optimal if the Lagrangian's derivative by it is within the penalty. So the features that
break that condition most join a working set, until none does (column generation).
"""

from dataclasses import replace

import numpy as np

from intframe.contract import Array, Indices, Penalty, Piecewise, Problem
from intframe.solvers.interior.clock import OutOfTime, record
from intframe.solvers.interior.primal_dual.mehrotra import Solution
from intframe.solvers.interior.primal_dual.selection import Selection
from intframe.solvers.interior.statement import Statement, usable_start
from intframe.solvers.interior.terms import Kind, has_boxes
from intframe.solvers.interior.whole import whole_attempts

_LEAST_FEATURES = 100
_PRUNING_ROUNDS = 12
"""Features may leave the set for so many rounds. After that it only grows, so the loop ends."""


def working_set_pays(piecewise: Piecewise, problem: Problem) -> bool:
    """Whether the table is wide, and the l1 penalty holds every output's slopes at 0."""
    wide = len(problem.names) > max(len(problem), _LEAST_FEATURES)
    if not (wide and problem.l1) or has_boxes(piecewise, problem):
        return False
    mixes = _mixes(piecewise)
    return len(mixes) == int(np.linalg.matrix_rank(mixes)) == len(piecewise.outputs)


def solve_on_working_set(piecewise: Piecewise, problem: Problem) -> Solution | None:
    """The optimum on all the features, or None if a solve on some of them fails."""
    coefficients = np.zeros((len(piecewise.outputs), problem.design.shape[1]))
    needed = np.arange(coefficients.shape[1]) == 0
    if piecewise.constraints is not None:
        needed |= piecewise.constraints.matrix.any(axis=(0, 1))
    start = usable_start(piecewise, problem)
    chosen = needed | (False if start is None else np.abs(start).max(axis=0) > 1e-6)
    for number in range(_PRUNING_ROUNDS + len(chosen)):
        columns = np.flatnonzero(chosen)
        try:
            solution = next(filter(None, whole_attempts(_on_columns(piecewise, problem, columns))), None)
        except OutOfTime:
            record("choosing the features", coefficients)  # The clock's own point is on some columns only.
            raise
        if solution is None:
            break
        coefficients = np.zeros_like(coefficients)
        coefficients[:, columns] = solution.coefficients
        # The derivative must be -l1 * mixes' u, with every |u| <= 1.
        gradient = _gradient_by_outputs(solution) @ problem.design
        gradient[len(gradient) - piecewise.scalars :] = 0
        sizes = np.abs(np.linalg.solve(problem.l1 * _mixes(piecewise).T, gradient)).max(axis=0)
        joining = np.flatnonzero((sizes > 1 + 1e-7) & ~chosen)
        if not len(joining):
            return replace(solution, coefficients=coefficients)
        if number < _PRUNING_ROUNDS:
            chosen = needed | (chosen & (sizes > 0.7))
        chosen[joining[np.argsort(-sizes[joining])[: len(problem) + 10]]] = True
    return None


def _mixes(piecewise: Piecewise) -> Array:
    penalties = piecewise.penalties or Penalty.on_each(piecewise.outputs)
    return np.array([np.multiply(each.factor, each.mix) for each in penalties])


def _on_columns(piecewise: Piecewise, problem: Problem, columns: Indices) -> Statement:
    side = piecewise.constraints
    if side is not None:
        piecewise = replace(piecewise, constraints=replace(side, matrix=side.matrix[:, :, columns]))
    names = tuple(problem.names[column - 1] for column in columns[1:])
    return Statement(piecewise, replace(problem, design=problem.design[:, columns], names=names, start=None))


def _gradient_by_outputs(solution: Solution) -> Array:
    """(outputs, m) the Lagrangian's derivative by each row's outputs, in a program with every piece."""
    program, point = solution.program, solution.point
    statement, multipliers = program.statement, point.multipliers(program)
    gradient = np.zeros((statement.outputs, len(statement.problem)))
    for term in (*statement.terms, *statement.means):
        if term.kind is Kind.LINEAR:  # A row with only one piece pays for that.
            selection = Selection.everything(term)
            costs = multipliers[term.function] * term.costs
            costs[selection.own] = 0
            np.add.at(
                gradient.T,
                term.positions(np.arange(len(term))),
                term.slopes[selection.largest] * costs[:, None],
            )
    for block, part, (number, own) in zip(program.blocks, program.parts, program.origins, strict=False):
        duals = point.duals[part].reshape(block.offsets.shape)
        np.add.at(gradient.T, statement.terms[number].positions(own), duals.T @ block.piece_map.slopes)
    return gradient
