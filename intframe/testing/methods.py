"""The conformance check of a method."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import highspy
import numpy as np

from intframe.api.export import write_model
from intframe.contract import InputError, Method, PluginError, Problem, Result, Status, Takes, Task
from intframe.contract.dataset import Dataset
from intframe.fit.candidate import with_values
from intframe.fit.scaling import Scaling
from intframe.fit.tuning import first_guess
from intframe.registry import checked_method
from intframe.solvers.model import built_model
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe.testing.outcomes import SECONDS, Check, attempt, expect, require, sample_rows

_NO_MODEL = "it has no Pyomo model"
_FEW_ROWS = 9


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

    Each of its side columns holds 0 and 1 in turn.

    Parameters
    ----------
    method : Method or its class

    Returns
    -------
    list of Check
    """
    chosen = checked_method(method)
    cases = cache(lambda: list(_cases(chosen)))  # inside each attempt, since posing a problem can fail too
    return [attempt(name, check, cases) for name, check in _CHECKS.items()]


@dataclass(frozen=True)
class _Case:
    """A method on one problem, which is solved once for all the checks."""

    method: Method
    problem: Problem

    @cached_property
    def result(self) -> Result:
        return solve_checked(self.method, self.problem, open_session(seconds=SECONDS))

    @cached_property
    def model(self) -> Any:
        """The Pyomo model, or None if the method solves without one and says so."""
        try:
            return built_model(self.method, self.problem)
        except InputError as error:
            if type(error) is not InputError or type(self.method).solve is Method.solve:
                raise
            return None

    def varied(self, **fields: Any) -> Result:
        """The result on the problem with these fields replaced."""
        return _Case(self.method, replace(self.problem, **fields)).result


def _cases(method: Method) -> Iterator[_Case]:
    rng = np.random.default_rng(0)
    rows = sample_rows(24, rng)
    y, alternating = rows.lower, np.arange(len(rows)) % 2.0
    rows = replace(rows, columns=dict.fromkeys(method.side_columns(), alternating))
    if method.task is Task.INTERVAL_TARGETS:
        below, above = rng.uniform(0, 1, (2, len(y))) * (y > 49)
        rows = replace(rows, lower=y - below, upper=y + above)
    elif method.task is Task.INTERVAL_FEATURES:
        labels = (y > np.median(y)).astype(np.intp)
        radii = rng.uniform(0, 0.1, (len(y), 2))
        none = np.empty(0)
        rows = replace(rows, lower=none, upper=none, labels=labels, radii=radii, classes=("a", "b"))
        three = replace(rows, labels=np.digitize(y, np.quantile(y, (0.3, 0.7))), classes=("a", "b", "c"))
        yield from filter(_accepted, _posed(method, three))
    yield from _posed(method, rows)


def _accepted(case: _Case) -> bool:
    """A classifier may refuse more than two classes, with an `InputError`."""
    try:
        return bool(case.result)
    except InputError as error:
        return isinstance(error, PluginError)


def _posed(method: Method, rows: Dataset) -> Iterator[_Case]:
    scaling = Scaling.learn(rows)
    goals = {Takes.BUDGET: {"budget": 3.0}, Takes.COVERAGE: {"coverage": 0.8}}
    for goal in [goal for kind, goal in goals.items() if not method.refusal(kind)] or [{}]:
        scaled, problem = scaling.method(method), scaling.problem(rows, **goal)
        tunable = [option.name for option in method.options() if getattr(method, option.name) == "cv"]
        yield _Case(*with_values(scaled, problem, first_guess(scaled, problem, tunable)))


def _builds(case: _Case) -> str | None:
    return _NO_MODEL if case.model is None else None


def _solves(case: _Case) -> None:
    if not math.isfinite(case.result.objective):
        raise AssertionError("the objective is not a finite number")


def _exports(case: _Case) -> str | None:
    if case.model is None:
        return _NO_MODEL
    for suffix in ("lp", "mps"):
        reader = highspy.Highs()
        reader.setOptionValue("output_flag", False)
        reader.setOptionValue("time_limit", SECONDS)
        with TemporaryDirectory() as folder:
            path = Path(folder, f"model.{suffix}")
            write_model(case.model, path)
            if reader.readModel(str(path)) == highspy.HighsStatus.kError:
                raise AssertionError(f"HiGHS cannot read the {suffix} file")
        if case.result.status is Status.OPTIMAL:
            reader.run()
            expect(
                reader.getObjectiveValue(), case.result.objective, f"the {suffix} file has another optimum"
            )
    return None


def _keeps_constraints(case: _Case) -> str | None:
    proved = case.result.status is Status.OPTIMAL
    if case.model is None:
        return _NO_MODEL
    if open_session(seconds=SECONDS).admits(case.method, case.problem, case.result):
        return None
    if proved:
        raise AssertionError("the answer is infeasible in the method's own Pyomo model")
    return "its answer, for which it claims no proof, lies outside its Pyomo model"


def _respects_weights(case: _Case) -> None:
    rows, plain = np.arange(len(case.problem)), case.result
    counts = 1 + (rows % 3 == 0)
    weighted = case.varied(weights=counts.astype(float))
    if np.allclose(plain.coefficients, case.varied(seed=1).coefficients):
        repeated = _Case(case.method, case.problem.take(np.repeat(rows, counts))).result
        expect(weighted.objective, repeated.objective, "a weight of 2 differs from a row twice")
    elif weighted.objective == plain.objective and np.array_equal(weighted.coefficients, plain.coefficients):
        # That is all that a method with random choices can be held to.
        raise AssertionError("the weights change nothing")


def _respects_rescaling(case: _Case) -> None:
    method, problem, result = case.method, case.problem, case.result
    if method.task is Task.INTERVAL_FEATURES:
        wider = case.varied(design=problem.design * np.r_[1, 4, 4], radii=4 * problem.radii)
        expect(wider.objective, result.objective, "larger features change the objective")
    elif not np.allclose(result.coefficients, case.varied(unit=1000 * problem.unit).coefficients, atol=1e-6):
        raise AssertionError("the answer depends on the target's unit. Give distances target_units=True")
    elif result.status is Status.OPTIMAL:
        stretched = _Case(Scaling(np.zeros(2), np.ones(2), 0, 1 / 4).method(method), problem)
        budget = problem.budget and 4 * problem.budget
        larger = stretched.varied(
            lower=4 * problem.lower, upper=4 * problem.upper, budget=budget, unit=problem.unit / 4
        )
        expect(
            larger.objective,
            result.objective * 4 ** method.objective_degree(problem),
            "a target four times as large does not scale the objective as objective_degree() says",
        )


def _uses_what_it_takes(case: _Case) -> None:
    """Each thing that `takes` claims is solved, and changes the answer. The core enforces a budget."""
    method, problem = case.method, case.problem.take(slice(_FEW_ROWS))
    plain, rng = _Case(method, problem), np.random.default_rng(1)
    variants: list[tuple[Takes, str, dict[str, Any], dict[str, Any] | None]] = []
    if problem.coverage is not None:
        variants.append((Takes.COVERAGE, "the coverage", {}, {"coverage": 0.4}))
    if np.abs(plain.result.coefficients[:, 1:]).max() > 1e-6:  # Or a penalty has no slope to shrink.
        variants += [(Takes.L1, "l1", {}, {"l1": 1.0}), (Takes.L2, "l2", {}, {"l2": 10.0})]
    if len(problem.lower):
        below, above = rng.uniform(0.1, 0.5, (2, len(problem)))
        ends = {"lower": problem.lower - below, "upper": problem.upper + above}
        opened = {"lower": ends["lower"].copy(), "upper": ends["upper"].copy()}
        opened["lower"][0], opened["upper"][1] = -np.inf, np.inf
        variants += [
            (Takes.INTERVALS, "the targets' upper ends", ends, {"upper": ends["lower"]}),
            (Takes.INTERVALS, "the targets' lower ends", ends, {"lower": ends["upper"]}),
            (Takes.OPEN_ENDS, "open ends", opened, None),
            (Takes.BOXES, "boxes", {"radii": rng.uniform(0, 0.3, problem.features.shape)}, None),
        ]

    for kind, what, given, changed in variants:
        if method.refusal(kind):
            continue
        posed = _Case(method, replace(problem, **given)) if given else plain
        result = posed.result
        if given and case.model is not None:
            built_model(method, posed.problem)
        if not math.isfinite(result.objective):
            raise AssertionError(f"with {what}, the objective is not a finite number")
        if changed and np.allclose(result.coefficients, posed.varied(**changed).coefficients, atol=1e-6):
            raise AssertionError(f"it claims Takes.{kind.name}, and its answer does not depend on {what}")


def _forms_agree(case: _Case) -> str | None:
    method, session = case.method, open_session(seconds=SECONDS)
    piecewise = method.piecewise(case.problem)
    if piecewise is None or case.model is None:
        return "it has only one form"
    if method.model_changed(case.problem, "piecewise"):
        return "it overrides build and not piecewise, so the fast form is not used"
    penalties = [{kind: 0.05} for kind in ("l1", "l2") if not method.refusal(Takes[kind.upper()])]
    for values in ({}, *penalties):
        posed = with_values(method, case.problem, values)[1]
        fast, slow = session.solve(method, posed), session.solve_model(built_model(method, posed), posed)
        # The Pyomo model may hold the statement's scalars as plain variables, which no penalty concerns.
        padded = np.pad(slow.coefficients, ((0, len(fast.outputs) - len(slow.outputs)), (0, 0)))
        first = fast.objective + piecewise.penalty(posed, fast.coefficients)
        second = slow.objective + piecewise.penalty(posed, padded)
        expect(first, second, "piecewise() and build() have different optima")
    return None


_CHECKS: dict[str, Callable[[_Case], str | None]] = {
    "builds": _builds,
    "exports": _exports,
    "solves": _solves,
    "keeps its constraints": _keeps_constraints,
    "respects weights": _respects_weights,
    "respects rescaling": _respects_rescaling,
    "uses what it takes": _uses_what_it_takes,
    "fast form agrees": _forms_agree,
}
