"""Side constraints as the user gives them, and as a method gets them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from intframe.contract import Basis, Calibrator, LinearConstraints, Method, Problem, Result, Session, Status
from intframe.contract.errors import InfeasibleError, InputError, IntframeError, setting
from intframe.contract.modelling import output_variables, pyo
from intframe.fit.constraints.parsing import parse_linear
from intframe.fit.constraints.reports import ConstraintReport, added_by_functions, reports
from intframe.fit.formula import FormulaBasis
from intframe.fit.scaling import Scaling
from intframe.solvers.highs import contradictory

MAX_CONSTRAINTS = 1_000

Function = Callable[["pyo.ConcreteModel"], Any]


@dataclass(frozen=True, eq=False)
class SideConstraints:
    """Those given as text, in the data's own units, and the functions that change the Pyomo model."""

    linear: LinearConstraints | None
    functions: tuple[Function, ...]

    def pose(self, problem: Problem, scaling: Scaling) -> Problem:
        """The scaled problem with these constraints. A contradiction raises `InfeasibleError`."""
        scaled = self.linear and scaling.constraints(self.linear)[0]
        if scaled and contradictory(scaled):
            *others, last = map(repr, scaled.conflict(contradictory))
            raise InfeasibleError(
                f"The constraints {', '.join(others)} and {last} contradict each other. Loosen one of them."
                if others
                else f"No model meets the constraint {last}. Check the order of its limits, and that its "
                "terms vary among the training rows."
            )
        amend = partial(_amend, self.functions, scaling) if self.functions else None
        return replace(problem, constraints=scaled, amend=amend)

    def review(self, basis: Basis, calibrator: type[Calibrator]) -> Iterator[str]:
        """Warn where constraints do not mean what they seem to, and refuse one that would not hold."""
        if self.linear and not (basis.identity or isinstance(basis, FormulaBasis)):
            yield (
                f"The constraints bind only the terms that they name. In the {basis.name} basis, a feature "
                "can also act through other terms."
            )
        if self.linear and self.linear.matrix[:, 0, 0].any() and calibrator.shift is not Calibrator.shift:
            raise InputError(
                f"The calibration {calibrator.name} moves the centre, so it cannot keep a constraint on the "
                f"centre's intercept. Constrain only slopes, or give another {setting('calibration')}."
            )

    def report(
        self, method: Method, problem: Problem, result: Result, scaling: Scaling, session: Session
    ) -> tuple[ConstraintReport, ...]:
        """How each constraint stands in a scaled result, whose intervals are a centre and a width."""
        units = scaling.unit, scaling.unit ** method.objective_degree(problem)
        found = reports(*scaling.constraints(self.linear), result, *units) if self.linear else ()
        if self.functions:
            found += tuple(ConstraintReport(f"the function {_name(each)}") for each in self.functions)
            found += added_by_functions(session.build(method, problem), result, *units)
        return found


def sort_constraints(given: Any) -> tuple[tuple[str, ...], tuple[Function, ...]]:
    """The distinct texts and the functions in the setting `constraints`, which is one or a list of them."""
    listed = list(given) if isinstance(given, list | tuple | np.ndarray) else [] if given is None else [given]
    for each in listed:
        if not isinstance(each, str) and not callable(each):
            raise InputError(
                f"{setting('constraints')} takes text such as 'centre[income] <= 0.5', a function of the "
                f"Pyomo model, or a list of these, and not a {type(each).__name__}."
            )
    if len(listed) > MAX_CONSTRAINTS:
        raise InputError(f"{len(listed):,} constraints are past the limit of {MAX_CONSTRAINTS:,}.")
    texts = dict.fromkeys(each.strip() for each in listed if isinstance(each, str))
    return tuple(texts), tuple(filter(callable, listed))


def parse_constraints(given: Any, terms: Sequence[str], outputs: Sequence[str]) -> SideConstraints | None:
    """Read the setting. The outputs are centre and width, one prediction, or none for a classifier."""
    texts, functions = sort_constraints(given)
    if texts and not outputs:
        raise InputError(
            f"Text in {setting('constraints')} is for regression. In Python, a classifier takes a function "
            "of its Pyomo model."
        )
    linear = None
    if texts:
        matrices, lower, upper = zip(*(parse_linear(text, terms, outputs) for text in texts), strict=True)
        linear = LinearConstraints(texts, np.array(matrices), np.array(lower), np.array(upper))
    return SideConstraints(linear, functions) if texts or functions else None


def add_data_units(model: pyo.ConcreteModel, scaling: Scaling) -> None:
    """Add the expressions `intercept_in_data_units[output]` and `slope_in_data_units[output, feature]`."""
    if model.component("slope_in_data_units") is not None:
        return
    variables = np.array([output_variables(model, name) for name in model.outputs], object)
    symbolic = Result(tuple(model.outputs), variables, 0.0, Status.FEASIBLE, "")
    restored = dict(zip(model.outputs, scaling.restore(symbolic, 0).coefficients, strict=True))
    model.intercept_in_data_units = pyo.Expression(model.outputs, rule=lambda _, name: restored[name][0])
    model.slope_in_data_units = pyo.Expression(
        model.outputs,
        model.features,
        rule=lambda _, name, feature: restored[name][model.features.ord(feature)],
    )


def _amend(functions: Sequence[Function], scaling: Scaling, model: pyo.ConcreteModel) -> None:
    from pyomo.common.log import LoggingIntercept

    add_data_units(model, scaling)
    for number, function in enumerate(functions, 1):
        culprit = f"The function {_name(function)} in {setting('constraints')}"
        try:
            with LoggingIntercept(module="pyomo"):  # which would print the error too, once for each fold
                returned = function(model)
        except (IntframeError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"{culprit} failed with {type(error).__name__}: {error}. The model's outputs are "
                f"{', '.join(model.outputs)}; to_pyomo shows the rest."
            ) from error
        if isinstance(returned, pyo.expr.RelationalExpression):
            model.add_component(f"constraint_{number}", pyo.Constraint(expr=returned))
        elif _is_unused(returned, model):
            raise InputError(
                f"{culprit} returned a {type(returned).__name__}, which would not be used. Add to the model "
                "that it is given, or return one inequality."
            )


def _name(function: Function) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _is_unused(returned: Any, model: pyo.ConcreteModel) -> bool:
    """Whether a function has returned something that was meant to count, and is no part of the model."""
    if isinstance(returned, list):  # such as a comprehension of calls that have changed the model
        return any(isinstance(each, str) or getattr(each, "is_expression_type", bool)() for each in returned)
    return isinstance(returned, str | bool) or (hasattr(returned, "ctype") and returned.model() is not model)
