"""A user's side constraints: reading them, posing them on the scaled problem, and reporting on them."""

from intframe.fit.constraints.reports import ConstraintReport, allowed_move, needs_shift
from intframe.fit.constraints.side import SideConstraints, add_data_units, parse_constraints, sort_constraints

__all__ = [
    "ConstraintReport",
    "SideConstraints",
    "add_data_units",
    "allowed_move",
    "needs_shift",
    "parse_constraints",
    "sort_constraints",
]
