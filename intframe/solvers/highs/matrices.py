"""A linear or quadratic Pyomo model as matrices."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn
from scipy import sparse

from intframe.contract import Array, Job, Mask, PluginError, Result, Status, read_result
from intframe.contract.modelling import user_constraints


@dataclass(frozen=True, eq=False)
class MatrixForm:
    """Minimise `offset + cost.x + x.hessian.x / 2` with `matrix @ x` in `row_bounds` and x in `bounds`.

    Attributes
    ----------
    variables : list
        The Pyomo variables behind x.
    bounds, row_bounds : ndarray of shape (n, 2)
        Lower and upper limits.
    row_hessians : dict
        For each row with a quadratic term `x.H.x / 2`, its H.
    factor : float
        What the model's objective was multiplied by.
    constraints : list
        The Pyomo constraint behind each row.
    """

    variables: list[Any]
    integer: Mask
    bounds: Array
    offset: float
    cost: Array
    hessian: sparse.csc_array
    matrix: sparse.csr_array
    row_bounds: Array
    row_hessians: dict[int, sparse.csc_array]
    factor: float
    constraints: list[Any]

    @classmethod
    def of(cls, job: Job) -> Self:
        """The matrices of the job's model."""
        # HiGHS's tolerances are absolute, so it gets sums over the rows and not means.
        model, factor = job.model, float(len(job.problem))
        variables = [v for v in model.component_data_objects(pyo.Var) if not v.fixed]
        column, size = _columns(variables), len(variables)

        values: list[float] = []
        columns: list[int] = []
        starts, row_bounds, row_hessians = [0], [], {}
        constraints = list(model.component_data_objects(pyo.Constraint, active=True))
        for row, constraint in enumerate(constraints):
            terms = _terms(constraint.body)
            values += terms.linear_coefs
            columns += [column[id(v)] for v in terms.linear_vars]
            starts.append(len(values))
            row_bounds.append([end - terms.constant for end in _limits(constraint)])
            if terms.quadratic_vars:
                row_hessians[row] = _hessian(terms, column)

        terms, cost = _terms(model.objective.expr), np.zeros(size)
        cost[[column[id(v)] for v in terms.linear_vars]] = terms.linear_coefs
        return cls(
            variables,
            np.array([v.is_integer() for v in variables], bool),
            np.array([_limits(v) for v in variables], float).reshape(-1, 2),
            factor * terms.constant,
            factor * cost,
            factor * _hessian(terms, column),
            sparse.csr_array((values, columns, starts), shape=(len(row_bounds), size), dtype=float),
            np.array(row_bounds, float).reshape(-1, 2),
            row_hessians,
            factor,
            constraints,
        )

    @property
    def start(self) -> Array | None:
        """The variables' values, if every one has a value."""
        values = [variable.value for variable in self.variables]
        return None if None in values else np.array(values, float)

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

    def result(self, job: Job, solver: str, x: Array, proved: bool, bound: float, duals: Array) -> Result:
        """Leave x in the model's variables, and read the result. Only a proof without integers has duals."""
        for variable, value in zip(
            self.variables, np.where(self.integer, x.round(), x).tolist(), strict=True
        ):
            variable.set_value(value, skip_validation=True)
        if user_constraints(job.model) and proved and not self.integer.any():
            job.model.del_component("dual")
            job.model.dual = pyo.Suffix()
            job.model.dual.update(zip(self.constraints, duals / self.factor, strict=False))
        status = Status.OPTIMAL if proved else Status.FEASIBLE
        return read_result(job.model, solver, status, bound / self.factor if np.isfinite(bound) else None)


def square_root(hessian: sparse.csc_array) -> sparse.csr_array | None:
    """A matrix F with `F.T @ F == hessian`, or None if the Hessian is not positive semidefinite."""
    rows, columns = hessian.nonzero()
    coupled = np.unique(rows[rows != columns])
    alone, unit = np.setdiff1d(rows, coupled), sparse.eye_array(hessian.shape[0], format="csr")
    values, vectors = np.linalg.eigh(hessian[coupled][:, coupled].toarray())
    noise = 1e-12 * np.abs(values).max(initial=0)
    curvatures = np.concatenate([hessian.diagonal()[alone], np.where(np.abs(values) > noise, values, 0)])
    if (curvatures < 0).any():
        return None
    directions = sparse.vstack([unit[alone], sparse.csr_array(vectors.T) @ unit[coupled]], format="csr")
    return sparse.csr_array(directions.multiply(np.sqrt(curvatures)[:, None]))[np.flatnonzero(curvatures)]


def nonconvex_part(model: pyo.ConcreteModel) -> str | None:
    """The objective or the first constraint of a quadratic model that is not convex, in words."""
    column = _columns(list(model.component_data_objects(pyo.Var)))
    if square_root(_hessian(_terms(model.objective.expr), column)) is None:
        return "the objective"
    for constraint in model.component_data_objects(pyo.Constraint, active=True):
        if constraint.body.polynomial_degree() == 2:
            hessian = _hessian(_terms(constraint.body), column)
            sides = [
                sign for sign, limited in ((1, constraint.has_ub()), (-1, constraint.has_lb())) if limited
            ]
            if any(square_root(sign * hessian) is None for sign in sides):
                return f"the constraint {constraint.name}"
    return None


def _columns(variables: list[Any]) -> dict[int, int]:
    return {id(variable): j for j, variable in enumerate(variables)}


def _hessian(terms: Any, column: dict[int, int]) -> sparse.csc_array:
    places = np.array([[column[id(v)] for v in pair] for pair in terms.quadratic_vars], int).reshape(-1, 2)
    half = sparse.coo_array(
        (np.array(terms.quadratic_coefs, float), tuple(places.T)), shape=(len(column),) * 2
    )
    return sparse.csc_array(half + half.T)


def _limits(component: Any) -> tuple[float, float]:
    lower, upper = component.lb, component.ub
    return -np.inf if lower is None else lower, np.inf if upper is None else upper


def _terms(expression: Any) -> Any:
    terms = generate_standard_repn(expression)
    if terms.nonlinear_expr is not None:
        raise PluginError("The Pyomo model is nonlinear, so it is not the one that piecewise() states.")
    return terms
