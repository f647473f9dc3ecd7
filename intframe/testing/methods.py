"""The conformance check of a method."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import highspy
import numpy as np

from intframe.contract import InputError, Method, PluginError, Problem, Result, Status, Takes, Task
from intframe.contract.dataset import Dataset
from intframe.fitting.export import write_model
from intframe.fitting.tune import first_guess, with_values
from intframe.preprocessing.scaling import Scaling
from intframe.registry import checked_method
from intframe.solvers.building import built_model
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe.testing.outcomes import Check, attempt, require

_SECONDS = 20.0


def check_method(method: Method | type[Method]) -> None:
    """Assert that a method conforms.

    Parameters
    ----------
    method : Method or its class

    Raises
    ------
    AssertionError
        With every failure of `run_checks`.

    Examples
    --------
    >>> from intframe_plugins.prediction_intervals.baselines import Svr
    >>> check_method(Svr)
    """
    require(f"method {method.name}", run_checks(method))


def run_checks(method: Method | type[Method]) -> list[Check]:
    """Try a method on small seeded problems, with features x1 and x2, for each goal that it takes.

    Parameters
    ----------
    method : Method or its class

    Returns
    -------
    list of Check
    """
    chosen = checked_method(method)
    return [attempt(name, check, _problems(chosen)) for name, check in _CHECKS.items()]


def _problems(method: Method) -> Iterator[tuple[Method, Problem]]:
    rng, count = np.random.default_rng(0), 24
    features = rng.uniform(0, 2, (count, 2))
    y = 50 + features @ (3.0, -2.0) + (0.5 + features[:, 0]) * rng.standard_normal(count)
    rows = Dataset(features, ("x1", "x2"), np.ones(count), np.arange(count), y, y)
    if method.task is Task.INTERVAL_TARGETS:
        rows = replace(
            rows, lower=y - rng.uniform(0, 1, count) * (y > 49), upper=y + rng.uniform(0, 1, count) * (y > 49)
        )
    elif method.task is Task.INTERVAL_FEATURES:
        labels, radii, none = (y > np.median(y)).astype(np.intp), rng.uniform(0, 0.1, (count, 2)), np.empty(0)
        rows = replace(rows, lower=none, upper=none, labels=labels, radii=radii, classes=("a", "b"))
        three = replace(rows, labels=np.digitize(y, np.quantile(y, (0.3, 0.7))), classes=("a", "b", "c"))
        yield from _three_classes(method, three)
    yield from _posed(method, rows)


def _three_classes(method: Method, rows: Dataset) -> Iterator[tuple[Method, Problem]]:
    """A classifier may refuse more than two classes, with an `InputError`."""
    for posed in _posed(method, rows):
        try:
            _solve(*posed)
        except InputError as error:
            if not isinstance(error, PluginError):
                continue
        yield posed


def _posed(method: Method, rows: Dataset) -> Iterator[tuple[Method, Problem]]:
    scaling = Scaling.learn(rows)
    goals: list[tuple[float | None, float | None]] = [
        goal
        for kind, goal in ((Takes.BUDGET, (3.0, None)), (Takes.COVERAGE, (None, 0.8)))
        if not method.refusal(kind)
    ]
    for budget, coverage in goals or [(None, None)]:
        scaled, problem = scaling.method(method), scaling.problem(rows, budget, coverage)
        tunable = [option.name for option in method.options() if getattr(method, option.name) == "cv"]
        yield with_values(scaled, problem, first_guess(scaled, problem, tunable))


def _solve(method: Method, problem: Problem) -> Result:
    return solve_checked(method, problem, open_session(seconds=_SECONDS))


def _model(method: Method, problem: Problem) -> Any:
    """The Pyomo model, or None if the method solves without one and says so."""
    try:
        return built_model(method, problem)
    except InputError as error:
        if type(error) is not InputError or type(method).solve is Method.solve:
            raise
        return None


def _expect(first: float, second: float, text: str) -> None:
    if not math.isclose(first, second, rel_tol=1e-5, abs_tol=1e-7):
        raise AssertionError(f"{text}: {first:.8g} against {second:.8g}")


def _builds(method: Method, problem: Problem) -> str | None:
    return "it has no Pyomo model" if _model(method, problem) is None else None


def _solves(method: Method, problem: Problem) -> str | None:
    if not math.isfinite(_solve(method, problem).objective):
        raise AssertionError("the objective is not a finite number")
    return None


def _exports(method: Method, problem: Problem) -> str | None:
    model = _model(method, problem)
    if model is None:
        return "it has no Pyomo model"
    result = _solve(method, problem)
    for suffix in ("lp", "mps"):
        reader = highspy.Highs()
        reader.setOptionValue("output_flag", False)
        reader.setOptionValue("time_limit", _SECONDS)
        with TemporaryDirectory() as folder:
            path = Path(folder, f"model.{suffix}")
            write_model(model, path)
            if reader.readModel(str(path)) == highspy.HighsStatus.kError:
                raise AssertionError(f"HiGHS cannot read the {suffix} file")
        if result.status is Status.OPTIMAL:
            reader.run()
            _expect(reader.getObjectiveValue(), result.objective, f"the {suffix} file has another optimum")
    return None


def _keeps_constraints(method: Method, problem: Problem) -> str | None:
    result = _solve(method, problem)
    if _model(method, problem) is None:
        return "it has no Pyomo model"
    if open_session(seconds=_SECONDS).admits(method, problem, result):
        return None
    if result.status is Status.OPTIMAL:
        raise AssertionError("the answer is infeasible in the method's own Pyomo model")
    return "its answer, for which it claims no proof, lies outside its Pyomo model"


def _respects_weights(method: Method, problem: Problem) -> str | None:
    counts = 1 + 2 * (np.arange(len(problem)) % 3 == 0)
    plain, weighted = _solve(method, problem), _solve(method, replace(problem, weights=counts.astype(float)))
    if np.allclose(plain.coefficients, _solve(method, replace(problem, seed=1)).coefficients):
        repeated = _solve(method, problem.take(np.repeat(np.arange(len(problem)), counts)))
        _expect(
            weighted.objective,
            repeated.objective,
            "a weight of 3 gives another objective than a row three times",
        )
    elif weighted.objective == plain.objective and np.array_equal(weighted.coefficients, plain.coefficients):
        # That is all that a method with random choices can be held to.
        raise AssertionError("the weights change nothing")
    return None


def _respects_rescaling(method: Method, problem: Problem) -> str | None:
    if method.task is Task.INTERVAL_FEATURES:
        doubled = replace(problem, design=problem.design * np.r_[1, 4, 4], radii=4 * problem.radii)
        _expect(
            _solve(method, doubled).objective,
            _solve(method, problem).objective,
            "larger features change the objective",
        )
        return None
    result, factor = _solve(method, problem), 4.0
    renamed = _solve(method, replace(problem, unit=1000 * problem.unit))
    if not np.allclose(result.coefficients, renamed.coefficients, atol=1e-6):
        raise AssertionError(
            "the answer depends on the target's unit. Declare distances with target_units=True"
        )
    if result.status is Status.OPTIMAL:
        budget = problem.budget and factor * problem.budget
        larger = replace(
            problem,
            lower=factor * problem.lower,
            upper=factor * problem.upper,
            budget=budget,
            unit=problem.unit / factor,
        )
        stretched = Scaling(np.zeros(2), np.ones(2), 0, 1 / factor).method(method)
        _expect(
            _solve(stretched, larger).objective,
            result.objective * factor ** method.objective_degree(problem),
            "a target four times as large does not scale the objective as objective_degree() says",
        )
    return None


def _forms_agree(method: Method, problem: Problem) -> str | None:
    if method.piecewise(problem) is None or _model(method, problem) is None:
        return "it has only one form"
    if method.model_changed(problem, "piecewise"):
        return "it overrides build and not piecewise, so the fast form is not used"
    penalties = [
        {name: 0.05} for name, kind in (("l1", Takes.L1), ("l2", Takes.L2)) if not method.refusal(kind)
    ]
    for values in ({}, *penalties):
        posed, session = with_values(method, problem, values)[1], open_session(seconds=_SECONDS)
        fast, slow = session.solve(method, posed), session.solve_model(built_model(method, posed), posed)
        first, second = (result.objective + posed.penalty(result.coefficients) for result in (fast, slow))
        _expect(first, second, "piecewise() and build() have different optima")
    return None


_CHECKS: dict[str, Callable[[Method, Problem], str | None]] = {
    "builds": _builds,
    "exports": _exports,
    "solves": _solves,
    "keeps its constraints": _keeps_constraints,
    "respects weights": _respects_weights,
    "respects rescaling": _respects_rescaling,
    "fast form agrees": _forms_agree,
}
"""Each raises if the method fails, and returns the reason if it does not apply."""
