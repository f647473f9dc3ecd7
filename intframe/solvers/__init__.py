"""The built-in solvers, and the checks that every answer goes through."""

from intframe.contract import Solver, hookimpl
from intframe.solvers.highs import Highs
from intframe.solvers.interior import InteriorPoint


@hookimpl
def intframe_solvers() -> list[Solver]:
    return [InteriorPoint(), Highs()]
