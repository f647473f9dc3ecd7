"""The routes to an optimum, from the fastest to the most robust. Start reading here.

1. A working set of features, for an l1 penalty on more features than rows.
2. Screening, which solves on the rows near a kink, for many rows.
3. All the rows, from several starts.

Each ends at the same optimum. If the first attempt fails, the constraints are tested for a conflict.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Indices, InfeasibleError, Largest, Penalty, Piece, Piecewise, Problem
from intframe.solvers.highs import contradictory
from intframe.solvers.interior.chunks import OutOfTime, record_progress
from intframe.solvers.interior.newton import Solution, Start, solve_program
from intframe.solvers.interior.program import KeptRows, Program
from intframe.solvers.interior.screening import should_screen, solve_screened
from intframe.solvers.interior.standard_form import StandardForm, has_boxes, negated, usable_start

_MIN_WIDE_FEATURES = 100
_PRUNING_ROUNDS = 12
"""Features may leave the set for so many rounds. After that it only grows, so the loop ends."""


def minimise(piecewise: Piecewise, problem: Problem, diagnose: bool = True) -> Solution | None:
    """The optimum, or None if no attempt converges. With `diagnose`, it may raise `InfeasibleError`."""
    for number, solution in enumerate(_attempts(piecewise, problem)):
        if solution is not None:
            coefficients = solution.program.form.least_norm(solution.coefficients)
            return replace(solution, coefficients=coefficients)
        if diagnose and not number:
            _check_feasible(piecewise, problem)
    return None


def _attempts(piecewise: Piecewise, problem: Problem) -> Iterator[Solution | None]:
    if should_use_working_set(piecewise, problem):
        yield solve_on_working_set(piecewise, problem)
    form = StandardForm(piecewise, problem)
    if should_screen(form):
        yield solve_screened(form)
    yield from attempts_on_all_rows(form)


def attempts_on_all_rows(form: StandardForm) -> Iterator[Solution | None]:
    """The optimum from each of a few starts, or None. Larger first slacks are slower but more robust."""
    program, cold = Program(form, list(map(KeptRows.everything, form.terms))), Start.cold(form)
    far = replace(cold, slack=1000 * cold.slack)
    attempts = [(cold, 60), (replace(far, cautious=True), 200), (far, 300)]
    if form.start is not None:
        attempts.insert(0, (Start(form.start, cold.slack / 20), 30))
    for start, iterations in attempts:
        solution = solve_program(program, start, iterations)
        yield solution if solution.converged else None


def should_use_working_set(piecewise: Piecewise, problem: Problem) -> bool:
    """Whether the table is wide, and the l1 penalty holds every output's slopes at 0."""
    wide = len(problem.names) > max(len(problem), _MIN_WIDE_FEATURES)
    if not (wide and problem.l1) or has_boxes(piecewise, problem):
        return False
    mixes = _penalty_mixes(piecewise)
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
            attempts = attempts_on_all_rows(_on_columns(piecewise, problem, columns))
            solution = next(filter(None, attempts), None)
        except OutOfTime:
            # The latest iterate lacks the other columns.
            record_progress("choosing the features", coefficients.copy)
            raise
        if solution is None:
            break
        coefficients = np.zeros_like(coefficients)
        coefficients[:, columns] = solution.coefficients
        # The derivative must be -l1 * mixes' u, with every |u| <= 1.
        gradient = _gradient_by_outputs(solution) @ problem.design
        gradient[len(gradient) - piecewise.scalars :] = 0
        sizes = np.abs(np.linalg.solve(problem.l1 * _penalty_mixes(piecewise).T, gradient)).max(axis=0)
        joining = np.flatnonzero((sizes > 1 + 1e-7) & ~chosen)
        if not len(joining):
            return replace(solution, coefficients=coefficients)
        if number < _PRUNING_ROUNDS:
            chosen = needed | (chosen & (sizes > 0.7))
        chosen[joining[np.argsort(-sizes[joining])[: len(problem) + 10]]] = True
    return None


def _penalty_mixes(piecewise: Piecewise) -> Array:
    penalties = piecewise.penalties or Penalty.on_each(piecewise.outputs)
    return np.array([np.multiply(each.factor, each.mix) for each in penalties])


def _on_columns(piecewise: Piecewise, problem: Problem, columns: Indices) -> StandardForm:
    side = piecewise.constraints
    if side is not None:
        piecewise = replace(piecewise, constraints=replace(side, matrix=side.matrix[:, :, columns]))
    names = tuple(problem.names[column - 1] for column in columns[1:])
    narrower = replace(problem, design=problem.design[:, columns], names=names, start=None)
    return StandardForm(piecewise, narrower)


def _gradient_by_outputs(solution: Solution) -> Array:
    """(outputs, m) the Lagrangian's derivative by each row's outputs, in a program with every piece."""
    program, point = solution.program, solution.point
    form, multipliers = program.form, solution.multipliers
    gradient = np.zeros((form.layout.outputs, len(form.problem)))
    for term in form.means:
        gradient += multipliers[term.function] * term.slopes.T * term.costs
    for block, duals in zip(program.blocks, program.split(point.duals), strict=True):
        if block.rows is not None:
            np.add.at(gradient.T, block.rows, duals.T @ block.mixes)
    return gradient


def _check_feasible(piecewise: Piecewise, problem: Problem) -> None:
    """Raise `InfeasibleError` if a solved problem proves that the constraints conflict."""
    problem = replace(problem, l1=0.0, l2=0.0, start=None)
    if piecewise.constraints and contradictory(piecewise.constraints):
        raise InfeasibleError("No model meets the constraints, because they contradict each other.")
    for trial, allowed in _phase_one(piecewise):
        optimum, tolerance = minimise(trial, problem, diagnose=False), 1e-6 * (1 + abs(allowed))
        if optimum is not None and trial.loss(problem, optimum.coefficients) > allowed + tolerance:
            raise InfeasibleError("No model meets the constraints. Loosen the budget or the other limits.")


def _phase_one(piecewise: Piecewise) -> Iterator[tuple[Piecewise, float]]:
    """Each constraint as an objective, subject to those before it, with the most that it may come to."""
    if piecewise.nonnegative:
        shortfall = Largest([Piece([0.0] * len(piecewise.outputs)), *map(negated, piecewise.nonnegative)])
        yield replace(piecewise, losses=[shortfall], nonnegative=(), limits=(), radius_scale=0.0), 0.0
    for number, limit in enumerate(piecewise.limits):
        yield replace(piecewise, losses=[limit.term], limits=piecewise.limits[:number]), limit.at_most
