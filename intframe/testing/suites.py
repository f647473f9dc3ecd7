"""The conformance checks: one suite for each kind of plugin, after the shape that they share."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Literal, Self

import numpy as np

from intframe.api.export import write_model
from intframe.contract import BasisContext, Dataset, Job, Method, Predictions, Result, Status, Takes, pyo
from intframe.contract.calibrator import Bands, Calibrator, HeldOut, Side
from intframe.contract.errors import InputError, PluginError, SolveError
from intframe.contract.options import to_plain
from intframe.contract.problem import Array, LinearConstraints, Problem, Task
from intframe.fit.candidate import with_values
from intframe.fit.scaling import Scaling
from intframe.registry import KINDS, checked, installed
from intframe.solvers import checks, verify
from intframe.solvers.highs.engine import new_highs
from intframe.solvers.model import built_model
from intframe.solvers.session import find_solver, open_session


@dataclass(frozen=True)
class Check:
    """How a plugin fared in one respect.

    Attributes
    ----------
    name : str
    outcome : {"passed", "failed", "skipped"}
    detail : str
        What failed, or why the check does not apply.
    """

    name: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str = ""


class NotApplicableError(Exception):
    """Raised by a check that does not apply to a case, with the reason."""


@dataclass(frozen=True)
class Suite:
    """The checks of one kind of plugin. An instance is one case: the plugin, and what it is tried on.

    Each method ``check_*`` is a check, and is reported by the rest of its name. Any error fails it.
    """

    kind: ClassVar[str]
    plugin: Any

    @classmethod
    def cases(cls, plugin: Any) -> Iterable[Self]:
        """The cases that every check runs on."""
        return [cls(plugin)]

    @classmethod
    def run(cls, plugin: Any) -> list[Check]:
        """How a plugin fares in each respect."""
        chosen = checked(cls.kind, plugin)
        cases = cache(lambda: list(cls.cases(chosen)))  # inside each attempt, since making them can fail too
        names = (name for base in cls.__mro__ for name in vars(base) if name.startswith("check_"))
        return [_attempt(name, cases) for name in names]

    @classmethod
    def require(cls, plugin: Any) -> None:
        """Raise `AssertionError` with every failure, if there is any."""
        failures = [f"{check.name}: {check.detail}" for check in cls.run(plugin) if check.outcome == "failed"]
        title = f"The {KINDS[cls.kind][0]} {getattr(plugin, 'name', plugin)} does not conform."
        expect(not failures, "\n".join([title, *failures]))


def _attempt(check: str, cases: Callable[[], list[Any]]) -> Check:
    name, skipped = check.removeprefix("check_").replace("_", " "), []
    try:
        for case in cases():
            try:
                getattr(case, check)()
            except NotApplicableError as reason:
                skipped.append(str(reason))
    except Exception as error:
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        return Check(name, "failed", f"{kind}{error}")
    if len(skipped) == len(cases()):
        return Check(name, "skipped", skipped[0])
    partly = f"skipped on {len(skipped)} of {len(cases())} problems: {skipped[0]}" if skipped else ""
    return Check(name, "passed", partly)


def sample_rows(
    count: int, task: Task = Task.PREDICTION_INTERVALS, cuts: Sequence[float] = (0.5,)
) -> Dataset:
    """Seeded rows for a task, with the features x1 and x2, and a linear target whose noise grows with x1.

    For a classifier, the target is cut into classes at the quantiles `cuts`.
    """
    rng = np.random.default_rng(0)
    features = rng.uniform(0, 2, (count, 2))
    y = 50 + features @ (3.0, -2.0) + (0.5 + features[:, 0]) * rng.standard_normal(count)
    rows = Dataset(features, ("x1", "x2"), np.ones(count), np.arange(count))
    if task is Task.INTERVAL_FEATURES:
        labels, radii = np.digitize(y, np.quantile(y, cuts)), rng.uniform(0, 0.1, (count, 2))
        return replace(rows, labels=labels, radii=radii, classes=tuple("abc"[: len(cuts) + 1]))
    if task is Task.INTERVAL_TARGETS:
        below, above = rng.uniform(0, 1, (2, count)) * (y > 49)
        return replace(rows, lower=y - below, upper=y + above)
    return replace(rows, lower=y, upper=y)


def expect(holds: object, fault: str) -> None:
    """Fail with `fault` unless the condition holds. Unlike ``assert``, ``python -O`` keeps it."""
    if not holds:
        raise AssertionError(fault)


def expect_equal(first: float, second: float, fault: str) -> None:
    """Fail with `fault` unless the two numbers agree."""
    agree = math.isclose(first, second, rel_tol=1e-5, abs_tol=1e-7)
    expect(agree, f"{fault}: {first:.8g} against {second:.8g}")


_SECONDS = 20.0
"""The time limit of each solve."""
_FEW_ROWS = 9


@dataclass(frozen=True)
class MethodSuite(Suite):
    """A method on one problem, which is solved once for all the checks."""

    kind = "methods"
    plugin: Method
    problem: Problem

    @classmethod
    def cases(cls, plugin: Method) -> Iterator[Self]:
        yield from cls._posed(plugin, sample_rows(24, plugin.task))
        if plugin.task is Task.INTERVAL_FEATURES:
            yield from filter(cls._accepted, cls._posed(plugin, sample_rows(24, plugin.task, (0.3, 0.7))))

    @classmethod
    def _posed(cls, method: Method, rows: Dataset) -> Iterator[Self]:
        rows = replace(rows, columns=dict.fromkeys(method.side_columns(), np.arange(len(rows)) % 2.0))
        goals = {Takes.BUDGET: {"budget": 3.0}, Takes.COVERAGE: {"coverage": 0.8}}
        tunable = [option.name for option in method.options() if getattr(method, option.name) == "cv"]
        scaling = Scaling.learn(rows)
        for goal in [goal for kind, goal in goals.items() if not method.refusal(kind)] or [{}]:
            scaled, problem = scaling.method(method), scaling.problem(rows, **goal)
            grids = {name: scaled.grid(name, problem) for name in tunable}
            yield cls(*with_values(scaled, problem, {k: grid[len(grid) // 2] for k, grid in grids.items()}))

    def _accepted(self) -> bool:
        """A classifier may refuse more than two classes, with an `InputError`."""
        try:
            return bool(self.result)
        except InputError as error:
            return isinstance(error, PluginError)

    @cached_property
    def result(self) -> Result:
        """The method's answer, verified."""
        return verify.solve_checked(self.plugin, self.problem, open_session(seconds=_SECONDS))

    def varied(self, **fields: Any) -> Self:
        """The case with these fields of the problem replaced."""
        return replace(self, problem=replace(self.problem, **fields))

    def check_builds(self) -> Any:
        """Return the Pyomo model. A method may solve without one, if it says so."""
        try:
            return built_model(self.plugin, self.problem)
        except InputError as error:
            if type(error) is not InputError or type(self.plugin).solve is Method.solve:
                raise
            raise NotApplicableError("it has no Pyomo model") from error

    def check_exports(self) -> None:
        model = self.check_builds()
        for suffix in ("lp", "mps"):
            reader = new_highs({"time_limit": _SECONDS, "mip_rel_gap": 0})
            with TemporaryDirectory() as folder:
                write_model(model, path := Path(folder, f"model.{suffix}"))
                status = reader.readModel(str(path))
            expect(status.name != "kError", f"HiGHS cannot read the {suffix} file")
            if self.result.status is Status.OPTIMAL:
                reader.run()
                found = reader.getObjectiveValue()
                expect_equal(found, self.result.objective, f"the {suffix} file has another optimum")

    def check_solves(self) -> None:
        expect(math.isfinite(self.result.objective), "the objective is not a finite number")

    def check_keeps_its_constraints(self) -> None:
        model, session = self.check_builds(), open_session(seconds=_SECONDS)
        self.check_solves()
        answer = self.plugin.solve(self.problem, session)  # with the model's own outputs
        if not verify.admits(model, self.problem, answer, session):
            expect(answer.status is not Status.OPTIMAL, "the answer is infeasible in its own Pyomo model")
            raise NotApplicableError("its answer, for which it claims no proof, lies outside its Pyomo model")

    def check_respects_weights(self) -> None:
        rows, plain = np.arange(len(self.problem)), self.result
        counts = 1 + (rows % 3 == 0)
        weighted = self.varied(weights=counts.astype(float)).result
        if np.allclose(plain.coefficients, self.varied(seed=1).result.coefficients):
            repeated = replace(self, problem=self.problem.take(np.repeat(rows, counts))).result
            expect_equal(weighted.objective, repeated.objective, "a weight of 2 differs from a row twice")
        else:  # That is all that a method with random choices can be held to.
            same = np.array_equal(weighted.coefficients, plain.coefficients)
            expect(not same or weighted.objective != plain.objective, "the weights change nothing")

    def check_respects_rescaling(self) -> None:
        method, problem, result = self.plugin, self.problem, self.result
        if method.task is Task.INTERVAL_FEATURES:
            wider = self.varied(design=problem.design * np.r_[1, 4, 4], radii=4 * problem.radii).result
            expect_equal(wider.objective, result.objective, "larger features change the objective")
            return
        fault = "the answer depends on the target's unit. Give distances target_units=True"
        expect(self._same_answer(unit=1000 * problem.unit), fault)
        if result.status is Status.OPTIMAL:
            stretch = Scaling(np.zeros(2), np.ones(2), 0, 1 / 4)
            ends = {"lower": 4 * problem.lower, "upper": 4 * problem.upper}
            larger = self.varied(**ends, budget=problem.budget and 4 * problem.budget, unit=problem.unit / 4)
            found = replace(larger, plugin=stretch.method(method)).result.objective
            fault = "a target four times as large does not scale the objective as objective_degree() says"
            expect_equal(found, result.objective * 4 ** method.objective_degree(problem), fault)

    def _same_answer(self, **fields: Any) -> bool:
        return np.allclose(self.result.coefficients, self.varied(**fields).result.coefficients, atol=1e-6)

    def check_uses_what_it_takes(self) -> None:
        """Each thing that `takes` claims is solved, and changes the answer. The core enforces a budget."""
        problem, rng = self.problem.take(slice(_FEW_ROWS)), np.random.default_rng(1)
        plain = replace(self, problem=problem)
        variants: list[tuple[Takes, str, MethodSuite, dict[str, Any]]] = []
        if problem.coverage is not None:
            variants.append((Takes.COVERAGE, "the coverage", plain, {"coverage": 0.4}))
        if np.abs(plain.result.coefficients[:, 1:]).max() > 1e-6:  # Or a penalty has no slope to shrink.
            variants += [(Takes.L1, "l1", plain, {"l1": 1.0}), (Takes.L2, "l2", plain, {"l2": 10.0})]
        if len(problem.lower):
            below, above = rng.uniform(0.1, 0.5, (2, len(problem)))
            lower, upper = problem.lower - below, problem.upper + above
            wide = plain.varied(lower=lower, upper=upper)
            opened = plain.varied(lower=np.r_[-np.inf, lower[1:]], upper=np.r_[upper[0], np.inf, upper[2:]])
            variants += [
                (Takes.INTERVALS, "the targets' upper ends", wide, {"upper": lower}),
                (Takes.INTERVALS, "the targets' lower ends", wide, {"lower": upper}),
                (Takes.OPEN_ENDS, "open ends", opened, {}),
                (Takes.BOXES, "boxes", plain.varied(radii=rng.uniform(0, 0.3, problem.features.shape)), {}),
            ]
        for kind, what, case, changes in variants:
            if self.plugin.refusal(kind):
                continue
            expect(math.isfinite(case.result.objective), f"with {what}, the objective is not a finite number")
            with suppress(NotApplicableError):  # If it builds any model, it must build this one.
                self.check_builds()
                built_model(case.plugin, case.problem)
            if changes and case._same_answer(**changes):
                raise AssertionError(f"it claims Takes.{kind.name}, and its answer does not depend on {what}")

    def check_fast_form_agrees(self) -> None:
        method, session = self.plugin, open_session(seconds=_SECONDS)
        if (piecewise := session.job(method, self.problem).piecewise) is None:
            raise NotApplicableError("it has no piecewise(), or only one written for another build()")
        self.check_builds()
        penalties = [{kind: 0.05} for kind in ("l1", "l2") if not method.refusal(Takes[kind.upper()])]
        for values in ({}, *penalties):
            posed = with_values(method, self.problem, values)[1]
            fast, slow = session.solve(method, posed), session.solve_model(built_model(method, posed), posed)
            # The Pyomo model may hold the statement's scalars as plain variables, which no penalty concerns.
            padded = np.pad(slow.coefficients, ((0, len(fast.outputs) - len(slow.outputs)), (0, 0)))
            first = fast.objective + piecewise.penalty(posed, fast.coefficients)
            second = slow.objective + piecewise.penalty(posed, padded)
            expect_equal(first, second, "piecewise() and build() have different optima")


_CONTRADICTION = LinearConstraints(
    ("cap", "floor"), np.tile([[[0.0, 1, 0]]], (2, 1, 1)), np.array([-np.inf, 0.2]), np.array([0.1, np.inf])
)
"""The first slope is at most 0.1, which binds, and also at least 0.2."""


class SolverSuite(Suite):
    """A solver on small seeded problems, against the optima that the built-in solvers find."""

    kind = "solvers"

    @classmethod
    def run(cls, plugin: Any) -> list[Check]:
        if (solver := find_solver(plugin)) is None:
            raise InputError("auto is a choice among solvers. Name the one to check.")
        return super().run(solver)

    def check_solves_a_linear_program(self) -> None:
        self._finds_the_optimum()

    def check_solves_a_quadratic_program(self) -> None:
        self._finds_the_optimum(l2=0.5)

    def check_solves_with_integers(self) -> None:
        self._finds_the_optimum(amend=_whole_slopes)

    def check_solves_a_quadratic_program_with_integers(self) -> None:
        self._finds_the_optimum(amend=_whole_slopes, l2=0.1)

    def check_keeps_side_constraints(self) -> None:
        self._finds_the_optimum(constraints=_CONTRADICTION.take(np.array([True, False])))

    def check_reports_infeasibility(self) -> None:
        job = self._job(constraints=_CONTRADICTION)
        with suppress(SolveError):
            self.plugin.solve(job)
            raise AssertionError("it gives an answer where none exists. Raise InfeasibleError")

    def check_refuses_an_unknown_option(self) -> None:
        with suppress(InputError):
            self.plugin.check_options({"no_such_option": "1"})
            raise AssertionError("check_options() lets no_such_option through")

    def _job(self, **fields: Any) -> Job:
        rows = sample_rows(24)
        problem = replace(Scaling.learn(rows).problem(rows), **fields)
        job = open_session(seconds=_SECONDS).job(_median_regression(), problem)
        if reason := self.plugin.refusal(job):
            raise NotApplicableError(f"it refuses, because {reason}")
        return job

    def _finds_the_optimum(self, **fields: Any) -> None:
        job = self._job(**fields)
        found, problem = checks.checked_answer(job, self.plugin.solve(job)), job.problem
        best = open_session(seconds=_SECONDS).solve(_median_regression(), problem)
        least = best.objective + problem.penalty(best.coefficients)
        if found.bound is not None and found.bound > least + 1e-5:
            raise AssertionError(f"its bound of {found.bound:.8g} is above the optimum of {least:.8g}")
        if found.status is not Status.OPTIMAL:
            raise NotApplicableError("its answer is feasible, and it claims no proof")
        loss = problem.mean(np.abs(problem.y - problem.design @ found.coefficients[0]))
        expect_equal(found.objective, loss, "its objective differs from a recount on the data")
        total = loss + problem.penalty(found.coefficients)
        expect_equal(total, least, "it calls an answer optimal that is not")


def _median_regression() -> Method:
    """On exact targets, that is what `minimin` states, both in Pyomo and piecewise."""
    return installed().method("minimin")


def _whole_slopes(model: Any) -> None:
    for slope in model.prediction_slope.values():
        slope.domain, slope.bounds = pyo.Integers, (-5, 5)


_ROWS, _NEW_FEATURES = sample_rows(120), np.random.default_rng(1).uniform(0, 2, (30, 2))
# A plugin must not write to them.
_ROWS.features.flags.writeable = _NEW_FEATURES.flags.writeable = False
_LEVELS = (0.5, 0.8, 0.9)
_SIDES: tuple[Side, ...] = ("both", "upper", "lower")


class _FittedSuite(Suite):
    """A plugin that learns something which a model file must hold. In a case, `plugin` is fitted."""

    def values(self) -> Array:
        """What the plugin gives for new rows."""
        raise NotImplementedError

    def check_is_repeatable(self) -> None:
        (again,) = self.cases(type(self.plugin))
        _expect_same(self.values(), again.values(), "a second fit")

    def check_survives_saving(self) -> None:
        _expect_same(self.values(), replace(self, plugin=self._reloaded()).values(), "the loaded plugin")

    def _reloaded(self) -> Any:
        """The plugin after its way through the text of a model file."""
        return self.plugin.from_state(json.loads(json.dumps(to_plain(self.plugin.state()), allow_nan=False)))


def _expect_same(first: Array, second: Array, other: str) -> None:
    same = np.shape(first) == np.shape(second) and np.allclose(first, second, rtol=1e-9, atol=1e-12)
    expect(same, f"{other} gives other values")


@dataclass(frozen=True)
class BasisSuite(_FittedSuite):
    """A fitted basis, and the terms of its training rows."""

    kind = "bases"
    training: Array

    @classmethod
    def cases(cls, plugin: Any) -> list[Self]:
        return [cls(*plugin.fit_transform(_ROWS, BasisContext(options=plugin.configured({}))))]

    def values(self, rows: slice = slice(None)) -> Any:
        return self.plugin.transform(_NEW_FEATURES[rows])

    def check_gives_finite_terms(self) -> None:
        # Loading a model transforms a row of zeros, and a user may bring any row.
        new, far = self.values(), self.plugin.transform(np.array([[0.0, 0.0], [-10.0, 10.0]]))
        for terms, count in ((self.training, len(_ROWS)), (new, len(_NEW_FEATURES)), (far, 2)):
            right = isinstance(terms, np.ndarray) and terms.shape == (count, np.shape(self.training)[-1])
            expect(right, f"{count} rows give {type(terms).__name__} {np.shape(terms)}, not (rows, terms)")
        expect(np.isfinite(self.training).all() and np.isfinite(new).all(), "a term is not a finite number")
        if self.plugin.identity:
            expect(np.array_equal(new, _NEW_FEATURES), "it sets identity, and its terms are not the features")

    def check_names_its_terms(self) -> None:
        names, count = self.plugin.term_names(_ROWS.names), self.training.shape[1]
        if names is None:
            raise NotApplicableError("it leaves them to be numbered")
        expect(len(names) == len(set(names)) == count, f"{count} terms have {len(set(names))} distinct names")

    def check_transforms_each_row_alone(self) -> None:
        alone = np.vstack([self.values(slice(i, i + 1)) for i in range(3)])
        fault = "a row's terms depend on the rows beside it. Learn in fit, not in transform"
        expect(np.allclose(self.values()[:3], alone, rtol=1e-5, atol=1e-5), fault)


class CalibratorSuite(_FittedSuite):
    """A calibrator that was fitted to intervals which are too narrow."""

    kind = "calibrators"

    @classmethod
    def cases(cls, plugin: Any, seed: int = 0) -> list[Self]:
        return [cls(plugin.fit(replace(_held_out(seed), options=plugin.configured({}))))]

    def values(self) -> Any:
        bands = _held_out(1).bands
        return bands.edge(self._quantiles("both"), "upper") + self.plugin.shift(bands)

    def check_gives_rising_quantiles(self) -> None:
        quantiles = self._quantiles("both")
        rising = np.isfinite(quantiles).all() and (np.diff(quantiles, axis=0) >= 0).all()
        expect(rising, f"its quantiles at {_LEVELS} are not finite numbers that rise with the level")

    def check_covers_new_rows(self) -> None:
        # Coverage is a mean over calibration sets, and varies much if only a window of rows is used.
        fits = [self.cases(type(self.plugin), seed)[0] for seed in range(2, 12)]
        for side in _SIDES:
            with nullcontext() if side == "both" else suppress(InputError):  # It may refuse one side.
                shares = np.mean([each._shares(side) for each in fits], axis=0)
                fault = f"at the levels {_LEVELS} and side {side}, it covers {shares.round(3)} of new rows"
                expect((shares >= np.array(_LEVELS) - 0.08).all(), fault)  # over three standard errors

    def check_keeps_an_assurance(self) -> None:
        if not self.plugin.conformal:
            raise NotApplicableError("it is not conformal, so it gets none")
        rows = replace(_held_out(0), assurances={"both": 0.999}, options=self.plugin.configured({}))
        share = np.mean(rows.scores() <= self.plugin.fit(rows).quantile(rows.bands, 0.8, "both"))
        # That assurance takes three standard errors, of 0.013 each, above the level.
        expect(share > 0.83, "it sets conformal, and does not raise its quantiles for rows.assurances")

    def check_updates_alike_after_saving(self) -> None:
        if type(self.plugin).update is Calibrator.update:
            raise NotApplicableError("it does not learn from further outcomes")
        later, before = _held_out(2).take(slice(50)), self.values()
        loaded, own = (replace(self, plugin=each.update(later)) for each in (self._reloaded(), self.plugin))
        _expect_same(own.values(), loaded.values(), "after an update, the loaded calibrator")
        _expect_same(before, self.values(), "update must return a new calibrator, but the old one")

    def _quantiles(self, side: Side) -> Array:
        """(levels, m) the quantiles of new rows."""
        bands = _held_out(1).bands
        quantiles = [self.plugin.quantile(bands, level, side) for level in _LEVELS]
        return np.array([np.broadcast_to(each, len(bands)) for each in quantiles])

    def _shares(self, side: Side) -> Array:
        """The share of new rows that it covers at each level."""
        new = _held_out(1)
        shifted = replace(new.bands, centre=new.bands.centre + self.plugin.shift(new.bands))
        return np.asarray((replace(new, bands=shifted).scores(side) <= self._quantiles(side)).mean(axis=1))


def _held_out(seed: int) -> HeldOut:
    rng, count = np.random.default_rng(seed), 1_000
    centre, half = rng.standard_normal(count), rng.uniform(0.5, 2, count)
    y = centre + 2 * half * rng.standard_normal(count)
    goals = tuple((level, side) for level in _LEVELS for side in _SIDES)
    return HeldOut(Bands(centre, half, half), y, y, np.ones(count), goals)


@dataclass(frozen=True)
class MetricSuite(Suite):
    """A metric, with rows and predictions of its task."""

    kind = "metrics"
    rows: Dataset
    predicted: Predictions

    @classmethod
    def cases(cls, plugin: Any) -> list[Self]:
        rows, noise = sample_rows(30, plugin.task), np.random.default_rng(1).standard_normal(30)
        if plugin.task is Task.INTERVAL_FEATURES:
            return [cls(plugin, rows, Predictions(rows.labels ^ (noise > 1), certain=noise < 0))]
        guess = rows.lower + noise
        if plugin.task is Task.INTERVAL_TARGETS:
            return [cls(plugin, rows, Predictions(guess))]
        both = Predictions(guess, guess - 1, guess + 1, coverage=0.8)
        return [cls(plugin, rows, each) for each in (both, replace(both, lower=guess - np.inf, side="upper"))]

    def check_gives_a_number(self) -> None:
        value = self._value(self.rows, self.predicted)
        one = not np.ndim(value) and (self.predicted.side != "both" or math.isfinite(value))
        expect(one, f"its value is {value!r}, not one finite number")
        if self.plugin.share:
            each = np.asarray(self.plugin.per_row(self.rows, self.predicted))
            expect(np.isin(each, (0, 1)).all(), "it sets share, and per_row is not true or false")

    def check_respects_weights(self) -> None:
        counts = 1 + 2 * (np.arange(len(self.rows)) % 3 == 0)
        repeats = np.repeat(np.arange(len(self.rows)), counts)
        weighted = self._value(replace(self.rows, weights=counts.astype(float)), self.predicted)
        if not math.isfinite(repeated := self._value(self.rows.take(repeats), self.predicted.take(repeats))):
            raise NotApplicableError("it has no finite value on these predictions")
        expect_equal(weighted, repeated, "a weight of 3 differs from a row three times")

    @np.errstate(invalid="ignore")
    def _value(self, rows: Dataset, predicted: Predictions) -> Any:
        if (value := self.plugin.value(rows, predicted)) is None:
            raise NotApplicableError("it has no value on these predictions")
        return value
