"""The plan of a solve: the ways to solve a statement, from the fastest to the surest."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from intframe.contract import Piecewise, Problem
from intframe.solvers.interior.primal_dual.mehrotra import Solution
from intframe.solvers.interior.screening import screening_pays, solve_screened
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.whole import whole_attempts
from intframe.solvers.interior.working_set import solve_on_working_set, working_set_pays


def minimise(
    piecewise: Piecewise, problem: Problem, on_failure: Callable[[], None] | None = None
) -> Solution | None:
    """The optimum, or None if no attempt converges. `on_failure` is called after the first that does not."""
    for number, solution in enumerate(_attempts(piecewise, problem)):
        if solution is not None:
            coefficients = solution.program.statement.least_norm(solution.coefficients)
            return replace(solution, coefficients=coefficients)
        if on_failure is not None and not number:
            on_failure()
    return None


def _attempts(piecewise: Piecewise, problem: Problem) -> Iterator[Solution | None]:
    if working_set_pays(piecewise, problem):
        yield solve_on_working_set(piecewise, problem)
    statement = Statement(piecewise, problem)
    if screening_pays(statement):
        yield solve_screened(statement)
    yield from whole_attempts(statement)
