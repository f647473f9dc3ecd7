"""Building a fit's Pyomo model with the user's changes, once for many penalties, budgets and coverages."""

import logging
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.common.log import LoggingIntercept
from pyomo.core.expr.numvalue import NumericValue
from pyomo.repn import generate_standard_repn

from intframe.contract import InputError, LinearConstraints, Method, PluginError, Problem, Result
from intframe.contract.modelling import TOLERANCE, dot, output_variables
from intframe.solvers.compiler import CompiledModel
from intframe.solvers.matrices import LOSS, MatrixForm

VARIED = ("l1", "l2", "budget", "coverage")
"""The numbers of a problem that one compiled model can serve many values of."""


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


MAX_MODEL_CELLS = 20_000_000
"""The most rows times columns for which a Pyomo model is built. Each takes up to some 200 bytes."""
_MAX_MODELS = 12


def built_model(method: Method, problem: Problem) -> pyo.ConcreteModel:
    """The method's model with the side constraints, checked to be one that an answer can be read from."""
    if problem.design.size > MAX_MODEL_CELLS:
        raise InputError(
            f"A Pyomo model of {len(problem):,} rows and {len(problem.names):,} features is past the limit "
            f"of {MAX_MODEL_CELLS:,} cells. Use fewer rows or features, or a method with a fast path."
        )
    with PauseGC():  # Python's collector would pass over the growing model again and again.
        model = method.build(problem)
    check_model(model)
    model.user_constraints = {}
    constraints = problem.constraints and problem.constraints.on(tuple(model.outputs), problem.budget)
    if constraints:
        _add_constraints(model, constraints)
    if problem.amend:
        _amend(model, problem.amend, problem.unit ** method.objective_degree(problem))
    if any(v.is_integer() and not v.fixed for v in model.component_data_objects(pyo.Var)):
        # A search may go on to fix or relax them.
        model.needs_vertex = "it takes no integer variables"
    return model


def _amend(model: pyo.ConcreteModel, amend: Callable[[pyo.ConcreteModel], None], unit: float) -> None:
    """Run the user's function, which sees the objective in the target's units, as `to_pyomo` gives it."""
    before = set(map(id, model.component_data_objects(pyo.Constraint)))
    coefficients = [variable for name in model.outputs for variable in output_variables(model, name)]
    bounds = [(variable.bounds, variable.fixed) for variable in coefficients]
    scaled = model.objective.expr
    model.objective.expr = shown = unit * scaled
    amend(model)
    check_model(model)
    model.objective.expr = scaled if model.objective.expr is shown else model.objective.expr / unit
    added = [c for c in model.component_data_objects(pyo.Constraint, active=True) if id(c) not in before]
    model.user_bounds = [v for v, old in zip(coefficients, bounds, strict=True) if (v.bounds, v.fixed) != old]
    model.user_constraints |= {each.name: (each, _rescale(each)) for each in added}


def _rescale(constraint: pyo.Constraint) -> float:
    """Bring a constraint's numbers near 1 if all are far from it, and return the multiplier.

    In the data's own units they may all be 1e-9, which a solver's absolute tolerance takes for 0.
    """
    terms = generate_standard_repn(constraint.body)
    sizes = [abs(number) for number in (*terms.linear_coefs, *terms.quadratic_coefs)]
    if not sizes or terms.nonlinear_expr is not None or (max(sizes) > 1e-2 and min(sizes) < 1e2):
        return 1.0
    by: float = 1 / (max(sizes) if max(sizes) <= 1e-2 else min(sizes))
    lower, upper = (end and by * end for end in (constraint.lb, constraint.ub))
    body = by * constraint.body
    constraint.set_value(body == lower if constraint.equality else (lower, body, upper))
    return by


def _add_constraints(model: pyo.ConcreteModel, constraints: LinearConstraints) -> None:
    variables = [variable for name in model.outputs for variable in output_variables(model, name)]
    model.side_constraints = pyo.Constraint(constraints.names)
    for k, name in enumerate(constraints.names):
        body = dot(constraints.matrix[k].ravel(), variables)
        lower, upper = constraints.lower[k], constraints.upper[k]
        model.side_constraints[name] = body == lower if lower == upper else (lower, body, upper)
        model.user_constraints[name] = model.side_constraints[name], 1.0


def compiled(model: pyo.ConcreteModel) -> MatrixForm:
    """The model as matrices."""
    return CompiledModel(model).form()


def matrix_form(method: Method, problem: Problem, recent: dict[Hashable, ReusedModel] | None) -> MatrixForm:
    """The matrices of `built_model`. `recent` is a search's store of the latest models, oldest first."""

    def build(posed: Problem) -> CompiledModel:
        with PauseGC():  # Once for both steps.
            return CompiledModel(built_model(method, posed))

    if recent is None:
        return build(problem).form()
    # An entry keeps its method and problem alive, so these identities cannot pass to other objects.
    parts = [getattr(problem, each.name) for each in fields(problem) if each.name not in (*VARIED, "start")]
    given = [bool(getattr(problem, name)) for name in VARIED]
    key = (type(method), *map(id, [*parts, *vars(method).values()]), *given)
    if key in recent:
        recent[key] = recent.pop(key)
        return recent[key].form(problem)
    recent[key] = ReusedModel(build, problem)
    while len(recent) > max(min(_MAX_MODELS, MAX_MODEL_CELLS / 4 / problem.design.size), 1):
        del recent[next(iter(recent))]
    return recent[key].first_form


def check_model(model: object) -> None:
    """Refuse what `build` returned unless the core can read an answer out of it."""
    if not isinstance(model, pyo.ConcreteModel):
        raise PluginError(f"build() returned {type(model).__name__}, not a Pyomo ConcreteModel.")
    if not len(model.component("outputs") or ()):
        raise PluginError("The model has no outputs. Make it with new_model() and add_linear().")
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if model.component("loss") is None or objectives != [model.component("objective")]:
        raise PluginError(
            "The model needs one objective, from minimise(). Change it as model.objective.expr."
        )
    for kind in model.collect_ctypes(active=True):
        if kind.__name__ in ("Disjunction", "LogicalConstraint", "Complementarity"):
            raise PluginError(
                f"No solver takes a {kind.__name__} as it is. Apply Pyomo's TransformationFactory to it."
            )
    if not model.objective.is_minimizing():
        raise PluginError("The model's objective must be minimised. Negate it in place of maximising it.")


def pinned(model: pyo.ConcreteModel, answer: Result) -> pyo.ConcreteModel:
    """The model with no objective, and with its coefficients held to the answer's.

    Only its linear constraints on continuous variables stay active. The others may need a search or another
    solver, and a right answer may lie beyond a big M.
    """
    for each in model.component_data_objects(pyo.Constraint, active=True):
        integers = any(variable.is_integer() for variable in pyo.expr.identify_variables(each.body))
        if integers or each.body.polynomial_degree() not in (0, 1):
            each.deactivate()
    for each in model.component_data_objects(pyo.SOSConstraint):
        each.deactivate()
    named = dict(zip(answer.outputs, answer.coefficients, strict=True))
    model.pinned, model.needs_vertex = pyo.ConstraintList(), "the coefficients are pinned"
    for name in named.keys() & set(model.outputs):
        for variable, value in zip(output_variables(model, name), named[name], strict=True):
            model.pinned.add((value - TOLERANCE, variable, value + TOLERANCE))
    model.objective.expr = 0
    return model
