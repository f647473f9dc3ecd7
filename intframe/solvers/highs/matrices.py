"""A linear or quadratic Pyomo model as matrices."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn
from scipy import sparse

from intframe.contract import Array, InputError, Mask, setting


@dataclass(frozen=True, eq=False)
class Matrices:
    """Minimise `offset + cost.x + x.hessian.x / 2` with `matrix @ x` in `row_bounds` and x in `bounds`.

    Attributes:
        variables: the Pyomo variables behind x.
        bounds, row_bounds: (n, 2) lower and upper limits.
    """

    variables: list[Any]
    integer: Mask
    bounds: Array
    offset: float
    cost: Array
    hessian: sparse.csc_array
    matrix: sparse.csr_array
    row_bounds: Array

    @classmethod
    def of(cls, model: pyo.ConcreteModel, factor: float) -> Self:
        """The model's matrices, with the objective multiplied by `factor`."""
        variables = [v for v in model.component_data_objects(pyo.Var) if not v.fixed]
        column, size = {id(v): j for j, v in enumerate(variables)}, len(variables)

        values: list[float] = []
        columns: list[int] = []
        starts, row_bounds = [0], []
        for constraint in model.component_data_objects(pyo.Constraint, active=True):
            terms = _terms(constraint, constraint.body, quadratic=False)
            values += terms.linear_coefs
            columns += [column[id(v)] for v in terms.linear_vars]
            starts.append(len(values))
            row_bounds.append([end - terms.constant for end in _limits(constraint)])

        terms = _terms(model.objective, model.objective.expr, quadratic=True)
        cost, half = np.zeros(size), sparse.dok_array((size, size))
        cost[[column[id(v)] for v in terms.linear_vars]] = terms.linear_coefs
        for (first, second), value in zip(terms.quadratic_vars, terms.quadratic_coefs, strict=True):
            half[column[id(first)], column[id(second)]] += value
        return cls(
            variables,
            np.array([v.is_integer() for v in variables], bool),
            np.array([_limits(v) for v in variables], float),
            factor * terms.constant,
            factor * cost,
            sparse.csc_array(factor * (half + half.T)),
            sparse.csr_array((values, columns, starts), shape=(len(row_bounds), size), dtype=float),
            np.array(row_bounds, float).reshape(-1, 2),
        )

    def value(self, x: Array) -> float:
        """The objective at x."""
        return float(self.offset + self.cost @ x + x @ (self.hessian @ x) / 2)

    def proves(self, x: Array, duals: Array) -> bool:
        """Whether the rows' `duals` certify that x, if it is feasible, is optimal with integers relaxed."""
        # KKT: each reduced cost or dual pushes against a finite bound, and their products with the
        # slacks add up to the duality gap.
        multipliers = np.concatenate([self.cost + self.hessian @ x - self.matrix.T @ duals, duals])
        activity = np.concatenate([x, self.matrix @ x])
        lower, upper = np.concatenate([self.bounds, self.row_bounds]).T
        slack = np.where(multipliers > 0, activity - lower, upper - activity)
        dual_infeasibility = np.abs(multipliers[np.isinf(slack)]).max(initial=0)
        gap = np.abs(multipliers * np.where(np.isinf(slack), 0, slack)).sum()
        size = max(np.abs(self.cost).max(), np.abs(duals).max(initial=0), 1)
        return bool(dual_infeasibility <= 1e-6 * size and gap <= 1e-6 * max(abs(self.value(x)), 1))


def _limits(component: Any) -> tuple[float, float]:
    lower, upper = component.lb, component.ub
    return -np.inf if lower is None else lower, np.inf if upper is None else upper


def _terms(component: Any, expression: Any, quadratic: bool) -> Any:
    terms = generate_standard_repn(expression, quadratic=quadratic)
    if terms.nonlinear_expr is not None:
        raise InputError(
            f"HiGHS takes linear constraints and a quadratic objective, and {component.name} is not of "
            f"that kind. Name a nonlinear solver with {setting('solver')}."
        )
    return terms
