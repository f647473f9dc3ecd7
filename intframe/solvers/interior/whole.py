"""Solving with every piece of every row."""

from collections.abc import Iterator
from dataclasses import replace

from intframe.solvers.interior.primal_dual.mehrotra import Solution, follow_path
from intframe.solvers.interior.primal_dual.program import Program
from intframe.solvers.interior.primal_dual.selection import Selection
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.warm_start import WarmStart


def whole_attempts(statement: Statement) -> Iterator[Solution | None]:
    """The optimum from each of a few starts, or None. A start with more room is slower, and surer."""
    program = Program(statement, [Selection.everything(term) for term in statement.terms])
    cold = WarmStart.cold(statement)
    attempts = [(cold.widened(3), 60), (cold.widened(1000), 300)]
    if statement.start is not None:
        attempts.insert(0, (replace(cold.widened(0.05), coefficients=statement.start), 30))
    for start, iterations in attempts:
        solution = follow_path(program, start, iterations)
        yield solution if solution.converged else None
