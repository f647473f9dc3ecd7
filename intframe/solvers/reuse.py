"""Serving many penalties, budgets and coverages from one compiled model.

The first request for some rows is built from plain numbers. When a later one differs only in those numbers,
`build` is called once more, with Pyomo parameters in their place. That model serves all further requests,
but only if `build` never looked at a parameter's value, and if it gives the first model again at the first
numbers. Otherwise every request is built afresh.

Those tests cannot see everything that `build` may do. So a reused model only steers a search: an answer that
is kept must pass `ReusedModel.confirms`.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np
from pyomo.core.expr.numvalue import NumericValue

from intframe.contract import Method, Problem
from intframe.solvers.compiler import CompiledModel
from intframe.solvers.matrices import LOSS, MatrixForm
from intframe.solvers.model import MAX_MODEL_CELLS, built_model, compiled, pyomo_silenced

_VARIED = ("l1", "l2", "budget", "coverage")
_MAX_MODELS = 12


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


class _HiddenStart:
    """Stands for the warm start, which differs between requests, so that a `build` that uses it fails."""

    def __getattr__(self, name: str) -> Any:
        raise TypeError("The model depends on the warm start.")


class ReusedModel:
    """One method on one set of rows.

    Attributes
    ----------
    problem
        The first request.
    served
        The requests that got the model with parameters, and no build of their own.
    """

    def __init__(self, method: Method, problem: Problem) -> None:
        self._method, self.problem = method, problem
        self._first = compiled(built_model(method, problem))
        self._reusable = self._first.is_plain
        self._parameters: dict[str, _Parameter] = {}
        self.served: list[Problem] = []

    def form(self, problem: Problem) -> MatrixForm:
        """The matrices for a request."""
        if problem is self.problem:
            return self._first
        changed = {name for name in _VARIED if getattr(problem, name) != getattr(self.problem, name)}
        if self._reusable and changed:
            with pyomo_silenced(), suppress(Exception):  # A fault of the method's own recurs below.
                if changed <= self._parameters.keys() or self._parametrise(changed, problem):
                    self.served.append(problem)
                    return self._at(problem)
            self._reusable = False
        return compiled(built_model(self._method, problem))

    def confirms(self, problem: Problem) -> bool:
        """Whether a request got the model that a build of its own gives."""
        if problem not in self.served:
            return True
        return self._reusable and _agree(self._at(problem), compiled(built_model(self._method, problem)))

    def _parametrise(self, changed: set[str], problem: Problem) -> bool:
        """Build at the new numbers and test at the first, which a copy of a parameter would fail."""
        self._parameters = {
            name: _Parameter(getattr(problem, name)) for name in {*changed, *self._parameters}
        }
        symbolic: dict[str, Any] = {**self._parameters, "start": _HiddenStart()}
        self._compiled = CompiledModel(built_model(self._method, replace(problem, **symbolic)))
        looked = any(parameter.evaluated for parameter in self._parameters.values())
        if looked or not _agree(again := self._at(self.problem), self._first):
            return False
        self._first = again  # This frees the first model.
        return True

    def _at(self, problem: Problem) -> MatrixForm:
        for name, parameter in self._parameters.items():
            parameter.number = getattr(problem, name)
        return self._compiled.form()


def matrix_form(method: Method, problem: Problem, recent: dict[Hashable, ReusedModel]) -> MatrixForm:
    """The matrices of `built_model`. `recent` is a search's store of the latest models, oldest first."""
    # An entry keeps its method and problem alive, so these identities cannot pass to other objects.
    parts = [getattr(problem, each.name) for each in fields(problem) if each.name not in (*_VARIED, "start")]
    given = [bool(getattr(problem, name)) for name in _VARIED]
    key = (type(method), *map(id, [*parts, *vars(method).values()]), *given)
    entry = recent[key] = recent.pop(key) if key in recent else ReusedModel(method, problem)
    while len(recent) > max(min(_MAX_MODELS, MAX_MODEL_CELLS / 4 / problem.design.size), 1):
        del recent[next(iter(recent))]
    return entry.form(problem)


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
