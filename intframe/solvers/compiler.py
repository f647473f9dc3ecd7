"""Reading a Pyomo model's expressions into a `MatrixForm`.

Pyomo's own compilers write out each output in its coefficients and evaluate every parameter. This one keeps
an output's value as one column, and a parameter as an expression, so one reading serves all its values.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.common.numeric_types import native_types
from pyomo.core import expr as nodes

from intframe.contract import Array, SolveError
from intframe.contract.modelling import output_variables
from intframe.solvers.matrices import Functions, Matrix, MatrixForm, diagonal

_CONSTANT = -1
"""The column of the constant terms, which is the last."""


class CompiledModel:
    """The terms of a model's functions. Each factor of a product is a further row, after the functions."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._column_of: dict[int, int] = {}
        self._designs: list[Array] = []
        self._variables: list[Any] = []
        self._width = 0
        for name in model.outputs:
            coefficients = output_variables(model, name)
            by_hand: Any = np.empty((0, len(coefficients))), []  # Unless `add_linear` made it.
            design, values = getattr(model, "output_rows", {}).get(name, by_hand)
            self._designs.append(design)
            self._column_of |= {id(each.node()): self._width + i for i, each in enumerate(values)}
            self._width += len(design)
            self._add_variables(coefficients)
        everything = model.component_data_objects(pyo.Var)
        self._add_variables([v for v in everything if not v.fixed and id(v) not in self._column_of])

        self._constraints = list(model.component_data_objects(pyo.Constraint, active=True))
        self._terms: list[Any] = []  # The row, the column and the coefficient of one term after another.
        self._products: list[Any] = []  # Likewise the function and the weight of each product.
        self._nonlinear: dict[int, Any] = {}
        with PauseGC():
            self._bounded = [each.to_bounded_expression() for each in self._constraints]
            self._bounded += [(v.value, v, v.value) if v.fixed else (v.lb, v, v.ub) for v in self._variables]
            # The objective is usually the loss plus a penalty. The loss is long, so it is read only once.
            total = model.objective.expr
            parts = list(total.args) if isinstance(total, nodes.SumExpression) else [total]
            others = [part for part in parts if part is not model.loss]
            self._losses = len(parts) - len(others)
            self._bounded += [(None, model.loss, None), (None, nodes.SumExpression(others), None)]
            for function, (_, body, _) in enumerate(self._bounded):
                if not self._read(function, body):
                    self._nonlinear[function] = body
        last = len(self._bounded) - 1
        if last in self._nonlinear or (self._losses and last - 1 in self._nonlinear):
            self._nonlinear[last] = total

    def _add_variables(self, variables: list[Any]) -> None:
        self._column_of |= {id(variable): self._width + j for j, variable in enumerate(variables)}
        self._variables += variables
        self._width += len(variables)

    def _read(self, row: int, expression: Any) -> bool:
        """Add an expression's terms, and say whether it is at most quadratic, or as a factor, linear."""
        stack, terms, column_of = [(1.0, expression)], self._terms, self._column_of
        while stack:
            weight, node = stack.pop()
            if id(node) in column_of:
                terms += row, column_of[id(node)], weight
            elif isinstance(node, nodes.SumExpression):
                for part in node.args:
                    stack.append((weight, part))
            elif isinstance(node, nodes.NegationExpression):
                stack.append((-weight, node.args[0]))
            elif _is_number(node):
                terms += row, _CONSTANT, weight * node
            elif node.is_named_expression_type():
                stack.append((weight, node.args[0]))
            elif isinstance(node, nodes.ProductExpression):
                first, second = node.args
                if _is_number(first) or (not _is_number(second) and first.is_fixed()):
                    stack.append((weight * first, second))
                elif _is_fixed(second):
                    stack.append((weight * second, first))
                elif not self._read_product(row, weight, first, second):
                    return False
            elif isinstance(node, nodes.DivisionExpression) and _is_fixed(node.args[1]):
                stack.append((weight / node.args[1], node.args[0]))
            elif isinstance(node, nodes.Expr_ifExpression) and _is_fixed(node.arg(0)):
                stack.append((weight, node.arg(1 if pyo.value(node.arg(0)) else 2)))
            elif _has_power(node, 1):
                stack.append((weight, node.arg(0)))
            elif not (_has_power(node, 2) and self._read_product(row, weight, node.arg(0), node.arg(0))):
                if not node.is_fixed():
                    return False
                terms += row, _CONSTANT, weight * node
        return True

    def _read_product(self, row: int, weight: Any, first: Any, second: Any) -> bool:
        if row >= len(self._bounded):
            return False
        factor, terms = len(self._bounded) + len(self._products), len(self._terms)
        if self._read(factor, first) and self._read(factor + 1, second):
            self._products += row, weight
            return True
        del self._terms[terms:]
        return False

    def form(self) -> MatrixForm:
        """The matrices, at the values that the model's parameters have now."""
        count, products = len(self._bounded), len(self._products) // 2
        places = np.array(self._terms[::3]), np.array(self._terms[1::3]) % (self._width + 1)
        terms = Matrix((_numbers(self._terms[2::3]), places), (count + 2 * products, self._width + 1))
        terms.eliminate_zeros()
        places = np.array(self._products[::2], int), np.arange(products)
        weights = Matrix((_numbers(self._products[1::2]), places), (count, products))

        # (a + l.z) (b + r.z) = a b + (b l + a r).z + (l.z) (r.z)
        constants, linear = terms[:, [_CONSTANT]].toarray().ravel(), terms[:, :_CONSTANT]
        a, left = constants[count::2], linear[count::2]
        b, right = constants[count + 1 :: 2], linear[count + 1 :: 2]
        constants, linear = constants[:count], linear[:count]
        if products:
            constants = constants + weights @ (a * b)
            linear = linear + weights @ (diagonal(b) @ left + diagonal(a) @ right)
            weights = weights @ diagonal((np.diff(left.indptr) > 0) & (np.diff(right.indptr) > 0))

        add_loss = Matrix(([self._losses], ([count - 1], [count - 2])), (count, count))
        functions = Functions(constants, linear, weights, left, right)
        lower = _numbers(-np.inf if low is None else low for low, _, _ in self._bounded)
        upper = _numbers(np.inf if up is None else up for _, _, up in self._bounded)
        form = MatrixForm(
            self.model,
            functions.mixed(diagonal(np.ones(count)) + add_loss),
            np.column_stack([lower, upper]),
            self._designs,
            self._variables,
            np.array([self._column_of[id(variable)] for variable in self._variables]),
            np.array([variable.is_integer() and not variable.fixed for variable in self._variables]),
            self._constraints,
            self._nonlinear,
        )
        finite = np.isfinite(form.functions(np.ones(self._width))) & (lower < np.inf) & (upper > -np.inf)
        if not finite.all():
            raise SolveError(
                f"There is an infinite number or a NaN in {form.name(int(finite.argmin()))} of the Pyomo "
                "model. Where a target has an open end, skip the constraint on that end."
            )
        return form.rescaled()


def _is_number(node: Any) -> bool:
    return node.__class__ in native_types or not node.is_potentially_variable()


def _is_fixed(node: Any) -> bool:
    return _is_number(node) or bool(node.is_fixed())


def _has_power(node: Any, power: int) -> bool:
    is_fixed_power = isinstance(node, nodes.PowExpression) and _is_fixed(node.arg(1))
    return is_fixed_power and pyo.value(node.arg(1)) == power


def _numbers(items: Iterable[Any]) -> Array:
    """The values of numbers and of fixed expressions."""
    return np.array([each if each.__class__ in native_types else pyo.value(each) for each in items], float)
