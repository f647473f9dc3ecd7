"""What a fitted model remembers of each side constraint, and what that allows calibration to do.

Calibration usually multiplies the widths, which changes their slopes and those of the edges. If that could
break a constraint, it moves the edges by a constant instead. That changes only the width's intercept, so a
constraint on that intercept limits how far they may move.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from intframe.contract import Array, InputError, LinearConstraints, Result, pyo, setting
from intframe.contract.modelling import output_variables, user_constraints
from intframe.fit.constraints.parsing import AS_CENTRE_AND_WIDTH

_LONGEST_FAMILY = 20
_BINDING = 1e-7
"""A smaller scaled slack is a solver's last digits."""


@dataclass(frozen=True)
class ConstraintReport:
    """One side constraint in a fitted model, in the data's own units.

    Attributes
    ----------
    text : str
        As the user wrote it, or its name in the Pyomo model.
    slack : float or None
        The distance from its limit before calibration, if it is linear in the coefficients alone.
    dual : float or None
        The derivative of the objective, with its penalty, by the limit; None if the solver gives none.
    stretchable : bool
        Whether it holds for any multiple of the widths.
    inward, outward : float or None
        How far each edge may move towards the centre and away from it; None if there is no limit.
    """

    text: str
    slack: float | None = None
    dual: float | None = None
    stretchable: bool = True
    inward: float | None = None
    outward: float | None = None


def needs_shift(constraints: Sequence[ConstraintReport]) -> bool:
    """Whether calibration must move the edges by a constant, and not stretch the widths."""
    return not all(each.stretchable for each in constraints)


def allowed_move(constraints: Sequence[ConstraintReport], move: Array | float) -> Array | float:
    """How far an edge moves outward, where calibration asks for `move`.

    Moving in less than was asked only covers more, so the guarantee holds. Moving out less would break it.
    """
    for each in constraints:
        if each.outward is not None and np.max(move, initial=0) > each.outward * (1 + 1e-9):
            raise InputError(
                f"Calibration would break the constraint {each.text!r}: this coverage moves the edges out by "
                f"{np.max(move):.3g}, and the constraint allows {each.outward:.3g}. Lower the coverage, "
                f"constrain only slopes or the centre, or fit with {setting('calibrate', False)}."
            )
    least = max((-each.inward for each in constraints if each.inward is not None), default=-np.inf)
    allowed: Array = np.maximum(move, least)
    return allowed


def reports(
    scaled: LinearConstraints, norms: Array, result: Result, unit: float, objective_unit: float
) -> tuple[ConstraintReport, ...]:
    """The reports of constraints that were divided by `norms` to scale them."""
    values, found = scaled.values(result.coefficients), []
    for k, text in enumerate(scaled.names):
        centre, width = scaled.matrix[k, 0], scaled.matrix[k, 1:]
        limits = np.array([scaled.lower[k], scaled.upper[k]])
        slacks = np.array([values[k] - limits[0], limits[1] - values[k]])
        slacks[slacks < _BINDING] = 0.0
        dual = result.duals.get(text)
        if slacks.min() > 100 * _BINDING and result.duals:
            dual = 0.0
        # A sign or a ratio of the width's coefficients is the same at any scale.
        homogeneous = not centre.any() and not limits[np.isfinite(limits)].any()
        # Moving both edges out by d adds 2 d / unit to the width's scaled intercept.
        rate = 2 * float(width[:, 0].sum()) / unit
        rooms = (slacks if rate > 0 else slacks[::-1]) / abs(rate) if rate else (np.inf, np.inf)
        found.append(
            ConstraintReport(
                text,
                float(slacks.min() * norms[k]),
                None if dual is None else float(dual * objective_unit / norms[k]) + 0.0,
                bool(homogeneous or not width.any()),
                *(float(room) if np.isfinite(room) else None for room in rooms),
            )
        )
    return tuple(found)


def added_by_functions(
    model: pyo.ConcreteModel, result: Result, unit: float, objective_unit: float
) -> tuple[ConstraintReport, ...]:
    """The reports of the constraints, and the bounds on coefficients, that functions have added."""
    from pyomo.repn import generate_standard_repn

    if hasattr(model, "needs_vertex"):  # Its duals would be those of one choice of the integers.
        result = replace(result, duals={})
    intervals = result.outputs == ("centre", "width")
    places: dict[int, tuple[int, Array]] = {}  # each coefficient's column, and its share in each output
    for row, name in enumerate(model.outputs):
        shares = AS_CENTRE_AND_WIDTH.get(name) if intervals else np.eye(len(result.outputs))[row]
        if shares is not None:  # Or it is a scalar of the method's own.
            places |= {id(v): (j, np.array(shares)) for j, v in enumerate(output_variables(model, name))}

    limited = [
        (name, each.body, each.lb, each.ub, by)
        for name, (each, by) in user_constraints(model).items()
        if each.parent_component() is not model.component("side_constraints")
    ]
    for variable in model.user_bounds:
        lower, upper = (variable.value, variable.value) if variable.fixed else variable.bounds
        limited.append((variable.name, variable, lower, upper, 1.0))
        variable.unfix()

    found: list[ConstraintReport] = []
    for name, body, lower, upper, by in limited:
        terms = generate_standard_repn(body, quadratic=False)
        if terms.nonlinear_expr is None and all(id(v) in places for v in terms.linear_vars):
            matrix = np.zeros(result.coefficients.shape)
            for number, variable in zip(terms.linear_coefs, terms.linear_vars, strict=True):
                column, shares = places[id(variable)]
                matrix[:, column] += number * shares
            matrix[np.abs(matrix) < 1e-12 * np.abs(matrix).max()] = 0.0
            limits = np.array([[-np.inf if lower is None else lower], [np.inf if upper is None else upper]])
            scaled = LinearConstraints((name,), matrix[None], *(limits - terms.constant))
            own = replace(result, duals={name: result.duals[name] / by} if name in result.duals else {})
            (report,) = reports(scaled, np.array([1 / by]), own, unit, objective_unit)
            found.append(report if intervals else ConstraintReport(name, report.slack, report.dual))
            continue
        # It has variables of its own, or is not linear, so only leaving its coefficients alone is safe.
        involved = [places[id(v)] for v in pyo.expr.identify_variables(body) if id(v) in places]
        widths = {column for column, shares in involved if intervals and shares[1]}
        room = 0.0 if 0 in widths else None
        dual = result.duals[name] * objective_unit if name in result.duals else None
        found.append(ConstraintReport(name, None, dual, not widths, room, room))
    return tuple(_merged(found))


def _merged(found: list[ConstraintReport]) -> Iterator[ConstraintReport]:
    """A constraint with an index for each row would flood the report, so a long family becomes one entry."""
    for name, members in groupby(found, lambda each: each.text.partition("[")[0]):
        family = list(members)
        if len(family) > _LONGEST_FAMILY:
            columns = zip(*((each.slack, each.inward, each.outward) for each in family), strict=True)
            slack, *rooms = (min(set(values) - {None}, default=None) for values in columns)
            text = f"{name} (the tightest of {len(family)})"
            family = [ConstraintReport(text, slack, None, not needs_shift(family), *rooms)]
        yield from family
