"""Reading a Pyomo model's expressions into a `MatrixForm`.

Pyomo's own compilers write out each output in its coefficients and evaluate every parameter. This one keeps
an output's value as one column, and a parameter as an expression, so one reading serves all its values.
"""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.common.log import LoggingIntercept
from pyomo.common.numeric_types import native_types
from pyomo.core import expr as nodes
from pyomo.core.expr.numvalue import NumericValue

from intframe.contract import Array, Problem, SolveError
from intframe.contract.modelling import output_variables
from intframe.solvers.matrices import LOSS, Functions, Matrix, MatrixForm, diagonal

VARIED = ("l1", "l2", "budget", "coverage")
"""The numbers of a problem that one compiled model can serve many values of."""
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
            by_hand: Any = np.empty((0, len(coefficients))), {}  # Unless `add_linear` made it.
            design, expressions = getattr(model, "output_rows", {}).get(name, by_hand)
            self._designs.append(design)
            self._column_of |= {id(each): self._width + i for i, each in expressions.items()}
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
            elif node.__class__ in native_types or not node.is_potentially_variable():
                terms += row, _CONSTANT, weight * node
            elif node.is_named_expression_type():
                stack.append((weight, node.args[0]))
            elif isinstance(node, nodes.SumExpression):
                for part in node.args:
                    stack.append((weight, part))
            elif isinstance(node, nodes.NegationExpression):
                stack.append((-weight, node.args[0]))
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
    return (
        isinstance(node, nodes.PowExpression) and _is_fixed(node.arg(1)) and pyo.value(node.arg(1)) == power
    )


def _numbers(items: Iterable[Any]) -> Array:
    """The values of numbers and of fixed expressions."""
    return np.array([each if each.__class__ in native_types else pyo.value(each) for each in items], float)


class _Parameter(NumericValue):  # type: ignore[misc]
    """A positive number in Pyomo's expressions, which notes whether it has been evaluated."""

    def __init__(self, value: float) -> None:
        self.number, self.evaluated = value, False

    def __call__(self, exception: bool = True) -> float:
        self.evaluated = True
        return self.number

    def __bool__(self) -> bool:
        return True

    # These evaluate it where Pyomo would raise an error, which `build` might catch.
    def __float__(self) -> float:
        return float(self())

    def __gt__(self, other: Any) -> Any:
        return (isinstance(other, int | float) and other <= 0) or self() > other

    def __lt__(self, other: Any) -> Any:
        return self() < other

    def is_fixed(self) -> bool:
        return True

    def is_potentially_variable(self) -> bool:
        return False


class ReusedModel:
    """One method on one set of rows, serving many penalties, budgets and coverages.

    The first request is built from plain numbers. When a later one differs only in those numbers, `build` is
    called once more, with Pyomo parameters in their place. That model serves all further requests, but only
    if `build` never looked at a parameter's value, and if it gives the first model again at the first
    numbers. Otherwise every request is built afresh.

    Those tests cannot see everything that `build` may do. So a reused model only steers a search, and what
    the search chooses must pass `confirms`.

    Attributes
    ----------
    served : dict
        By their numbers, the requests that got the model with parameters, and no build of their own.
    """

    def __init__(self, build: Callable[[Problem], CompiledModel], problem: Problem) -> None:
        self._build, self._first, self._latest = build, problem, problem
        self.first_form = build(problem).form()
        self._reusable = self.first_form.is_plain
        self._parameters: dict[str, _Parameter] = {}
        self.served: dict[tuple[Any, ...], Problem] = {}

    def form(self, problem: Problem) -> MatrixForm:
        """The matrices for a further request."""
        # The same request twice suggests that something else has changed, such as a list of cuts.
        repeated, self._latest = _varied(problem) == _varied(self._latest), problem
        changed = {name for name in VARIED if getattr(problem, name) != getattr(self._first, name)}
        if self._reusable and changed and not repeated:
            # A fault of the method's own recurs below.
            with LoggingIntercept(module="pyomo", level=logging.CRITICAL), suppress(Exception):
                if changed <= self._parameters.keys() or self._parametrise(changed, problem):
                    self.served[_varied(problem)] = problem
                    return self._at(problem)
            self._reusable = False
        return self._build(problem).form()

    def confirms(self, chosen: Problem) -> bool:
        """Whether the request with these numbers, or else the last, got the model that a new build gives."""
        problem = self.served.get(_varied(chosen), [*self.served.values()][-1])
        return self._reusable and _agree(self._at(problem), self._build(problem).form())

    def _parametrise(self, changed: set[str], problem: Problem) -> bool:
        """Build at the new numbers and test at the first, which a copy of a parameter would fail."""
        parameters: Any = {name: _Parameter(getattr(problem, name)) for name in {*changed, *self._parameters}}
        self._parameters, self._compiled = parameters, self._build(replace(problem, **parameters))
        looked = any(parameter.evaluated for parameter in parameters.values())
        if looked or not _agree(again := self._at(self._first), self.first_form):
            return False
        self.first_form = again  # This frees the first model.
        return True

    def _at(self, problem: Problem) -> MatrixForm:
        for name, parameter in self._parameters.items():
            parameter.number = getattr(problem, name)
        return self._compiled.form()


def _varied(problem: Problem) -> tuple[Any, ...]:
    return tuple(getattr(problem, name) for name in VARIED)


def _agree(first: MatrixForm, second: MatrixForm) -> bool:
    """Whether two forms state one problem, judged by every function's slack at a random point."""
    shape = first.functions.linear.shape
    z = np.random.default_rng(0).standard_normal(shape[1])

    def slacks(form: MatrixForm) -> Any:
        values = form.functions(z)
        return np.append(form.limits - values[:, None], values[LOSS:])

    return (
        (shape, first.demands) == (second.functions.linear.shape, second.demands)
        and all(map(np.array_equal, first.designs, second.designs))
        and np.allclose(slacks(first), slacks(second), rtol=1e-10, atol=1e-12)
    )
