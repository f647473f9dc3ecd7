"""Serving many penalties, budgets and coverages from one compiled model."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pyomo.common.log import LoggingIntercept
from pyomo.core.expr.numvalue import NumericValue

from intframe.contract import Problem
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
