"""Serving many penalties, budgets and coverages from one compiled model.

The first request for some rows is built from plain numbers. When a later one differs only in those numbers,
`build` is called once more, with Pyomo parameters in their place. That model serves all further requests,
but only if `build` never looked at a parameter's value, and if it gives the first model again at the first
numbers. Otherwise every request is built afresh.
"""

import threading
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr.numvalue import NumericValue

from intframe.contract import Method, Problem
from intframe.solvers.compiler import CompiledModel
from intframe.solvers.matrices import LOSS, MatrixForm
from intframe.solvers.model import MAX_MODEL_CELLS, built_model, pyomo_silenced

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


@dataclass
class _Entry:
    """The latest request for some rows, with its matrices, and the model with parameters if there is one."""

    method: Method
    problem: Problem
    form: MatrixForm
    reusable: bool
    compiled: CompiledModel | None = None
    parameters: dict[str, _Parameter] = field(default_factory=dict)

    def at(self, problem: Problem) -> MatrixForm | None:
        """The matrices for other numbers, or None if they must be built."""
        changed = {name for name in _VARIED if getattr(problem, name) != getattr(self.problem, name)}
        # The same request twice suggests that something else has changed, such as a list of cuts.
        if changed and self.reusable:
            with (
                pyomo_silenced(),
                suppress(Exception),
            ):  # A fault of the method's own recurs in a plain build.
                if changed <= self.parameters.keys() or self._parametrise(changed | self.parameters.keys()):
                    return self._evaluate(problem)
        return None

    def _parametrise(self, names: Iterable[str]) -> bool:
        self.parameters = {name: _Parameter(getattr(self.problem, name)) for name in names}
        symbolic: dict[str, Any] = {**self.parameters, "start": _HiddenStart()}
        self.compiled = CompiledModel(built_model(self.method, replace(self.problem, **symbolic)))
        looked = any(parameter.evaluated for parameter in self.parameters.values())
        return not looked and _agree(self.compiled.form(), self.form)

    def _evaluate(self, problem: Problem) -> MatrixForm:
        assert self.compiled is not None
        for name, parameter in self.parameters.items():
            parameter.number = getattr(problem, name)
        self.problem, self.form = problem, self.compiled.form()
        return self.form


def matrix_form(method: Method, problem: Problem, recent: dict[Hashable, _Entry]) -> MatrixForm:
    """The matrices of `built_model`. `recent` is a session's store of the latest models, oldest first."""
    # An entry keeps its method and problem alive, so these identities cannot pass to other objects.
    parts = [getattr(problem, each.name) for each in fields(problem) if each.name not in (*_VARIED, "start")]
    given = [bool(getattr(problem, name)) for name in _VARIED]
    key = (threading.get_ident(), type(method), *map(id, [*parts, *vars(method).values()]), *given)
    entry = recent.pop(key, None)
    if entry is None or entry.at(problem) is None:
        with PauseGC():
            form = CompiledModel(built_model(method, problem)).form()
        entry = _Entry(
            method, problem, form, entry is None and form.demands.keys() <= {"quadratic_objective"}
        )
    cells = 0
    for age, (old, each) in enumerate(reversed(list(recent.items()))):
        cells += each.problem.design.size
        if age >= _MAX_MODELS or cells > MAX_MODEL_CELLS / 4:
            recent.pop(old, None)
    recent[key] = entry
    return entry.form


def _agree(first: MatrixForm, second: MatrixForm) -> bool:
    """Whether two forms state one problem, judged by every function's slack at a random point."""
    z = np.random.default_rng(0).standard_normal(first.functions.linear.shape[1])

    def slacks(form: MatrixForm) -> Any:
        values = form.functions(z)
        return np.append(form.limits - values[:, None], values[LOSS:])

    alike = first.demands == second.demands and all(map(np.array_equal, first.designs, second.designs))
    return alike and np.allclose(slacks(first), slacks(second), rtol=1e-10, atol=1e-12)
