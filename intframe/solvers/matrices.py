"""A Pyomo model as matrices, which serve the interior point, HiGHS and the check of their answers.

An output's value on a row, such as `centre[i]`, has a column of its own. So the matrices hold no features,
and their size is that of the formulation. `MatrixForm.flat` writes those columns out in the coefficients.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pyomo.environ as pyo
from scipy import sparse
from scipy.sparse.linalg import splu

from intframe.contract import Array, Indices, Mask, PluginError, Result, Status, setting
from intframe.contract.modelling import TOLERANCE, user_constraints, without_residue

Matrix: TypeAlias = sparse.csr_array

LOSS, OBJECTIVE = -2, -1
"""The positions of these two among a model's functions."""
_TINY = 1e-3


def diagonal(values: Array | Mask) -> Matrix:
    """A sparse diagonal matrix."""
    size = len(values)
    return Matrix((values.astype(float), np.arange(size), np.arange(size + 1)), (size, size))


def selection(positions: Indices, size: int) -> Matrix:
    """The matrix that takes these entries from a vector of the given size."""
    return Matrix((np.ones(len(positions)), positions, np.arange(len(positions) + 1)), (len(positions), size))


@dataclass(frozen=True, eq=False)
class Functions:
    """The quadratic functions `constants + linear @ z + weights @ ((left @ z) * (right @ z))`."""

    constants: Array
    linear: Matrix
    weights: Matrix
    left: Matrix
    right: Matrix

    def __call__(self, z: Array) -> Array:
        values: Array = self.constants + self.linear @ z
        return values + self.weights @ ((self.left @ z) * (self.right @ z)) if self.weights.nnz else values

    @property
    def is_quadratic(self) -> Mask:
        """Which functions have a product."""
        return np.asarray(np.diff(self.weights.indptr) > 0)

    def jacobian(self, z: Array) -> Matrix:
        """Each function's gradient, as a row."""
        by_products = diagonal(self.right @ z) @ self.left + diagonal(self.left @ z) @ self.right
        return self.linear + self.weights @ by_products

    def hessian(self, weights: Matrix) -> Matrix:
        """The Hessian of the function that has this one row of `weights`."""
        half = self.left[weights.indices].T @ diagonal(weights.data) @ self.right[weights.indices]
        return Matrix(half + half.T)

    def mixed(self, matrix: Matrix, shift: Array | float = 0.0) -> Self:
        """The functions `matrix @ self(z) + shift`."""
        constants = matrix @ self.constants + shift
        return replace(self, constants=constants, linear=matrix @ self.linear, weights=matrix @ self.weights)

    def substituted(self, matrix: Matrix) -> Self:
        """The functions of x, where `z = matrix @ x`."""
        return replace(self, linear=self.linear @ matrix, left=self.left @ matrix, right=self.right @ matrix)


@dataclass(frozen=True, eq=False)
class MatrixForm:
    """Minimise the last function, with every function within its limits.

    The columns are, for each output, its value on each row and then its coefficients; and then the other
    variables that are not fixed. The functions are the constraints, the variables, the loss and the
    objective.

    Attributes
    ----------
    limits : ndarray of shape (functions, 2)
    designs
        For each output, the matrix that takes its coefficients to its values.
    variables, columns
        The Pyomo variables, with the coefficients first, and their columns.
    units
        What each variable is, per unit of its column. See `rescaled`.
    nonlinear
        By position, the Pyomo expression of each function that the matrices cannot hold.
    """

    model: Any
    functions: Functions
    limits: Array
    designs: list[Array]
    variables: list[Any]
    columns: Indices
    integer: Mask
    constraints: list[Any]
    nonlinear: dict[int, Any]
    units: Array | float = 1.0

    def rescaled(self) -> Self:
        """The form with a larger unit for each variable whose entries are all tiny.

        A solver's tolerances would take those entries for 0, and so prove a wrong point optimal.
        """
        functions, own = self.functions, slice(len(self.constraints), LOSS)
        # An entry of a mean is small only because there are many, so each counts times their number.
        counted = np.diff(functions.linear.indptr) + np.diff(functions.weights.indptr)
        counted[own] = 0
        squares = counted @ abs(functions.weights) @ abs(functions.left * functions.right)
        sizes = (counted @ abs(functions.linear) + np.sqrt(squares))[self.columns]
        tiny = (sizes > 0) & (sizes < _TINY) & ~self.integer
        tiny[: sum(design.shape[1] for design in self.designs)] = False
        if not tiny.any():
            return self
        units = 1 / np.where(tiny, sizes, 1)
        by_column, by_row = np.ones(functions.linear.shape[1]), np.ones(len(self.limits))
        by_column[self.columns], by_row[own] = units, 1 / units
        functions = functions.substituted(diagonal(by_column)).mixed(diagonal(by_row))
        return replace(self, functions=functions, limits=self.limits * by_row[:, None], units=units)

    def name(self, function: int) -> str:
        """A function, in words."""
        if function >= len(self.limits) + LOSS:
            return "the objective"
        if function < len(self.constraints):
            return f"the constraint {self.constraints[function].name}"
        return f"the domain of {self.variables[function - len(self.constraints)].name}"

    @property
    def bounds(self) -> Array:
        """(variables, 2) the variables' limits."""
        return self.limits[len(self.constraints) : LOSS]

    @cached_property
    def demands(self) -> dict[str, str]:
        """What the model has beyond a linear program, in words, by Pyomo's name for the capability."""
        found = {"integer": "integer variables"} if self.integer.any() else {}
        for function in sorted(self.nonlinear.keys() - {len(self.limits) + LOSS})[:1]:
            found["nonlinear"] = f"nonlinear terms, as in {self.name(function)}"
        for function in np.flatnonzero(self.functions.is_quadratic[:LOSS])[:1].tolist():
            found["quadratic_constraint"] = f"quadratic constraints, as in {self.name(function)}"
        if self.functions.is_quadratic[OBJECTIVE]:
            found["quadratic_objective"] = f"quadratic objective (a penalty, unless {setting('l2', 0)})"
        for each in self.model.component_data_objects(pyo.SOSConstraint, active=True):
            found[f"sos{each.level}"] = f"special ordered sets, such as {each.name}"
        return found

    @property
    def is_plain(self) -> bool:
        """Whether it is a linear or a quadratic program, with no integers."""
        return self.demands.keys() <= {"quadratic_objective"}

    def refusal(self, *capabilities: str) -> str | None:
        """Why a solver of convex models that has only these capabilities cannot take this one."""
        for capability in sorted(self.demands.keys() - capabilities):
            return f"it takes no {self.demands[capability]}"
        return self.nonconvex_part and f"{self.nonconvex_part} is not convex"

    @cached_property
    def nonconvex_part(self) -> str | None:
        """The first quadratic function that curves the wrong way for its limits, in words."""
        functions, limited = self.functions, np.isfinite(self.limits)
        limited[OBJECTIVE, 1] = True
        terms, is_square = functions.weights.tocoo(), np.diff((functions.left != functions.right).indptr) == 0
        for side, sign in enumerate((-1, 1)):
            doubtful = limited[terms.row, side] & ~(is_square[terms.col] & (sign * terms.data > 0))
            for function in np.unique(terms.row[doubtful]).tolist():
                if square_root(sign * self.flat.hessian(self.flat.weights[[function]])) is None:
                    return self.name(function)
        return None

    @cached_property
    def expansion(self) -> Matrix:
        """The matrix that takes the variables to all the columns."""
        blocks = [
            sparse.vstack([Matrix(without_residue(design)), sparse.eye_array(design.shape[1])], format="csr")
            for design in self.designs
        ]
        others = len(self.variables) - sum(design.shape[1] for design in self.designs)
        return Matrix(sparse.block_diag([*blocks, selection(np.arange(others), others)]))

    @cached_property
    def flat(self) -> Functions:
        """The functions of the variables alone."""
        return self.functions.substituted(self.expansion)

    def point(self) -> Array | None:
        """The variables' values, if every one has a value."""
        x = np.array([variable.value for variable in self.variables], float) / self.units
        return None if np.isnan(x).any() else x

    def values(self) -> Array:
        """The functions at the values that the Pyomo variables have."""
        if (x := self.point()) is None:
            raise PluginError("The solver did not leave its answer in the model's variables.")
        z, first = np.empty(self.functions.linear.shape[1]), 0
        z[self.columns] = x
        for design in self.designs:
            last = first + len(design)
            z[first:last], first = design @ z[last : last + design.shape[1]], last + design.shape[1]
        values = self.functions(z)
        values[list(self.nonlinear)] = [pyo.value(body) for body in self.nonlinear.values()]
        return values

    def broken(self) -> str | None:
        """What the variables' values break the most, in words, or None."""
        values, variables = self.values(), slice(len(self.constraints), LOSS)
        x, excess = values[variables], np.fmax(self.limits[:, 0] - values, values - self.limits[:, 1])
        excess[variables] = np.maximum(excess[variables], self.integer * np.abs(x - x.round()))
        excess[np.isnan(excess)] = np.inf
        if excess.max() > TOLERANCE:  # Large continuous terms are allowed their rounding error.
            excess[excess <= TOLERANCE + 1e-7 * (abs(self.flat.linear) @ np.abs(x * ~self.integer))] = 0
        worst = int(excess.argmax())
        return f"{self.name(worst)} by {excess[worst]:.2g}" if excess[worst] > TOLERANCE else None

    def result(self, solver: str, x: Array, proved: bool, duals: Array, bound: float | None = None) -> Result:
        """Leave x in the variables, and read the result. `duals` starts with those of the constraints."""
        x = np.where(self.integer, x.round(), x)
        for variable, value in zip(self.variables, (x * self.units).tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        outputs, named = tuple(self.model.outputs), {}
        if user_constraints(self.model) and proved and not self.integer.any():
            known = dict(zip(map(id, self.constraints), duals.tolist(), strict=False))
            added = user_constraints(self.model).items()
            named = {name: known[id(each)] * by for name, (each, by) in added if id(each) in known}
        coefficients = x[: len(outputs) * self.designs[0].shape[1]].reshape(len(outputs), -1)
        status = Status.OPTIMAL if proved else Status.FEASIBLE
        return Result(outputs, coefficients, float(self.values()[LOSS]), status, solver, bound, duals=named)


def square_root(hessian: Matrix) -> Matrix | None:
    """A matrix F with `F.T @ F == hessian`, or None if the Hessian is not positive semidefinite."""
    used = np.unique(hessian.nonzero()[0])
    sizes = hessian.diagonal()[used]
    if not len(used) or (sizes <= 0).any():
        return None if len(used) else hessian[used]
    # With pivots on the diagonal, the LU factors of a symmetric matrix are L and D @ L.T.
    scaled = diagonal(sizes**-0.5) @ selection(used, hessian.shape[0])
    lifted = sparse.csc_array(scaled @ hessian @ scaled.T + 1e-12 * sparse.eye_array(len(used)))
    factors = splu(lifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    pivots = factors.U.diagonal()
    if (pivots < 0).any() or (factors.perm_r != factors.perm_c).any():
        return None
    root = diagonal(np.sqrt(pivots)) @ factors.L.T @ (diagonal(sizes) @ scaled)[np.argsort(factors.perm_c)]
    return Matrix(root)[np.flatnonzero(pivots > 1e-10)]
