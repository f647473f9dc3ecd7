"""The settings of one fit, checked and with their plugins found, before any data is touched."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from intframe.constraints import sort_constraints
from intframe.contract import (
    Basis,
    Calibrator,
    Indices,
    InputError,
    Method,
    Metric,
    Option,
    Report,
    Solver,
    Takes,
    Task,
    Tunable,
    setting,
)
from intframe.contract.solver import silent
from intframe.io.roles import Roles
from intframe.preprocessing.custom_basis import Custom
from intframe.preprocessing.target import TargetScale
from intframe.registry import Registry
from intframe.settings import ABOUT, DEFAULTS, INTERVALS, Settings
from intframe.solvers.session import SolverSession, find_solver, open_session
from intframe.tasks import TASKS
from intframe.tasks.base import LearningTask

_ROLES = ("calibrate_by", "missing", "time", "around", "intercept_only", "boxes")
"""The settings that are about columns, and go to the reader."""

_OF_THE_RUN = ("estimator", "n_jobs", "solver_log")
"""The settings that a model does not remember."""

_CHOICES = ("basis", "calibration", "transform")
_PINS = {
    "basis": ["basis"],
    "calibration": ["calibration"],
    "log_target": ["transform"],
    # These speak of the features themselves, in the data's own units.
    "constraints": ["basis", "transform"],
    "boxes": ["basis", "transform"],
}
"""The choices that a setting takes from `auto`, once it leaves its default."""


@dataclass(frozen=True, eq=False)
class Auto:
    """What ``method="auto"`` may choose from.

    Attributes
    ----------
    methods : tuple of pairs
        Each method that offered itself and takes the settings, with its `l2`.
    fixed : frozenset of str
        The choices that the user has made.
    cross : type
        The calibrator for small tables.
    """

    methods: tuple[tuple[Method, Tunable | None], ...]
    fixed: frozenset[str]
    cross: type[Calibrator]


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to make one fit.

    Attributes
    ----------
    settings : Settings
        Checked, with every default in place and every number in the target's own units.
    solver : Solver or None
        None is `auto`.
    bases : tuple of type
        The basis, or for `auto`, all that might offer themselves.
    metrics : tuple of Metric
        Those of the task.
    providers : dict
        The distribution of each "method NAME", "basis NAME" and so on.
    folds : tuple of pairs of arrays
        The places of the training and test rows of the user's own splitter, if there is one.
    auto : Auto or None
        If the method is still to be chosen. Until then, `method` is the first candidate.
    """

    settings: Settings
    task: LearningTask
    method: Method
    solver: Solver | None
    bases: tuple[type[Basis], ...]
    calibrator: type[Calibrator]
    metrics: tuple[Metric, ...]
    target: TargetScale
    providers: Mapping[str, str]
    folds: tuple[tuple[Indices, Indices], ...] = ()
    auto: Auto | None = None

    @property
    def seed(self) -> int:
        """For every random choice."""
        return self.settings.random_state or 0

    @property
    def coverage(self) -> float | None:
        """The coverage that the method is fitted for: the highest, if there are several."""
        return max(self.settings.levels, default=None)

    @property
    def calibrates(self) -> bool:
        """Whether the fit is calibrated."""
        return self.settings.calibrate and self.coverage is not None

    def session(self, report: Report = silent) -> SolverSession:
        """A session whose time limit starts now."""
        settings = self.settings
        seconds, jobs = settings.time_limit or math.inf, settings.n_jobs or 1
        return open_session(
            self.solver, seconds, report, jobs, settings.gap, settings.solver_options, settings.solver_log
        )

    def roles(self, roles: Roles) -> Roles:
        """The columns' roles, with those that the settings give."""
        given = {name: getattr(self.settings, name) for name in _ROLES}
        return replace(
            roles,
            categorical=tuple(self.settings.categorical or ()),
            side_columns=tuple(self.method.side_columns()),
            **given,
        )

    def remembered(self) -> Settings:
        """The settings as plain values, as a model keeps them. What is code is left out."""
        settings = self.settings
        return replace(
            settings,
            method=self.method.name,
            options=asdict(self.method),
            basis=settings.basis if isinstance(settings.basis, str) else self.bases[0].name,
            solver=self.solver.name if self.solver else "auto",
            calibration=self.calibrator.name,
            cv=settings.cv if isinstance(settings.cv, int) else None,
            constraints=list(sort_constraints(settings.constraints)[0]) or None,
            **{name: DEFAULTS[name] for name in _OF_THE_RUN},
        )


def make_recipe(registry: Registry, settings: Settings, task: LearningTask | None = None) -> Recipe:
    """Check the settings, fill in the defaults and find the plugins. `task` serves if no method is named."""
    settings = _typed(settings)
    if settings.method == "auto":
        return _auto_recipe(registry, settings, task or TASKS[Task.PREDICTION_INTERVALS])
    named = task.usual_method(settings) if task and settings.method is None else settings.method
    method = registry.method(named).configured(settings.options or {})
    task = TASKS[method.task]
    for name in settings.demands():
        if method.task not in ABOUT[name].tasks:
            for_intervals = ABOUT[name].tasks == INTERVALS
            reason = "it does not make prediction intervals" if for_intervals else f"it is for {method.task}"
            raise InputError(
                f"The method {method.name} takes no {setting(name)}, because {reason}. Leave it out."
            )
    bases = _bases(registry, settings.basis)
    if len(bases) > 1 and settings.constraints is not None:  # which name the features as terms
        bases = tuple(basis for basis in bases if basis.identity)
    settings = replace(
        task.checked(settings, method, bases),
        l1=_penalty(method, "l1", Takes.L1, settings.l1 or 0.0),
        l2=_penalty(method, "l2", Takes.L2, settings.l2),
        time_limit=settings.time_limit or method.time_limit(),
    )
    solver = find_solver(
        registry.solvers.get(settings.solver, settings.solver)
        if isinstance(settings.solver, str)
        else settings.solver
    )
    calibrator = registry.find("calibrators", settings.calibration)
    used = [("method", method), ("calibrator", calibrator), *(("basis", basis) for basis in bases)]
    used += [("solver", solver)] if solver else []
    return Recipe(
        settings,
        task,
        method,
        solver,
        bases,
        calibrator,
        metrics_of(registry, task),
        _target(method, settings),
        {f"{word} {item.name}": registry.distribution(item) for word, item in used},
    )


def _auto_recipe(registry: Registry, settings: Settings, task: LearningTask) -> Recipe:
    """The recipe of the first method that offers itself, with all that may take its place."""
    options = dict(settings.options or {})
    given = options.pop("fixed", "")
    fixed = {
        str(name).strip() for name in (given if isinstance(given, list | tuple) else str(given).split(","))
    }
    for unknown in [*options, *(fixed - {"", *_CHOICES})]:
        raise InputError(
            f"{setting('method', 'auto')} does not know {unknown!r}. Its one option is fixed, which takes "
            f"any of {', '.join(_CHOICES)}, with commas between them."
        )
    fixed = (fixed - {""}).union(*(_PINS.get(name, ()) for name in settings.changed()))
    settings = replace(settings, options=None, basis=settings.basis if "basis" in fixed else "auto")

    goal = Takes.COVERAGE if settings.budget is None else Takes.BUDGET
    goal = goal if task.kind in ABOUT["coverage"].tasks else Takes(0)
    recipes, refusals = [], []
    for kind in registry.methods.values():
        for method in kind.offer(goal) if kind.task is task.kind and "offer" in vars(type(kind)) else ():
            try:
                recipes.append(make_recipe(registry, replace(settings, method=method), task))
            except InputError as error:
                refusals.append(error)
    if not recipes:
        nobody = f"No method for {task.kind} offers itself to {setting('method', 'auto')}. Name a method."
        raise refusals[0] if refusals else InputError(nobody)
    cross = next(kind for kind in registry.calibrators.values() if kind.holds_out == "folds")
    return replace(
        recipes[0],
        providers={
            **{k: v for each in recipes for k, v in each.providers.items()},
            f"calibrator {cross.name}": registry.distribution(cross),
        },
        auto=Auto(tuple((each.method, each.settings.l2) for each in recipes), frozenset(fixed), cross),
    )


def metrics_of(registry: Registry, task: LearningTask) -> tuple[Metric, ...]:
    """The task's metrics. The first is the share of rows that a model gets right."""
    return tuple(metric for metric in registry.metrics.values() if metric.task is task.kind)


def penalty(name: str, value: Tunable | str) -> Tunable:
    """A penalty, which may be text, as a number or `cv`."""
    checked: Tunable = Option(name, Tunable, 0.0, low=0).read(value)
    return checked


def _typed(settings: Settings) -> Settings:
    """The settings, each checked on its own."""
    values = dict(vars(settings))
    for name, value in values.items():
        about = ABOUT[name]
        if about.choices and (not isinstance(value, str) or value not in about.choices):
            raise InputError(f"{setting(name)} must be {' or '.join(about.choices)}, not {value!r}.")
        if isinstance(DEFAULTS[name], bool):
            if not isinstance(value, np.bool_ | Integral | None):
                raise InputError(f"{name} must be True or False, not {value!r}.")
            values[name] = bool(value)
        if about.metavar == "KEY=VALUE" and not isinstance(value, Mapping | None):
            raise InputError(f"{name} must be a dict such as {{'loss': 'squared'}}, not {value!r}.")
        if about.metavar == "COLUMN" and not isinstance(value, str | None):
            raise InputError(f"{name} must be the name of a column of X, not a {type(value).__name__}.")
    if values["time_limit"] == math.inf:
        values["time_limit"] = None
    for name in ("budget", "time_limit", "min", "max", "gap"):
        values[name] = _number(name, values[name])
    if values["time_limit"] is not None and values["time_limit"] <= 0:
        raise InputError(f"The time limit must be above 0 seconds, not {values['time_limit']:g}.")
    if not 0 <= (values["gap"] or 0) < 1:
        raise InputError(f"The gap is a share from 0 to below 1, not {values['gap']:g}. For 5%, give 0.05.")
    if isinstance(settings.cv, Real):
        values["cv"] = _whole("cv", settings.cv, 2, 1_000)
    jobs = (
        -1
        if settings.n_jobs == -1
        else _whole("n_jobs", 1 if settings.n_jobs is None else settings.n_jobs, 1, 1_024)
    )
    return replace(
        Settings(**values),
        gap=values["gap"] or 0.0,
        n_jobs=os.cpu_count() if jobs == -1 else jobs,
        random_state=_seed(settings.random_state),
        delay=_whole("delay", settings.delay, 1, 100_000),
        categorical=_categorical(settings.categorical),
        constraints=settings.constraints if any(sort_constraints(settings.constraints)) else None,
    )


def _number(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"The {name.replace('_', ' ')} must be a finite number, not {value!r}.")
    # Through text, so that a float32 of 0.9 means 0.9.
    return float(str(value)) if hasattr(value, "dtype") else float(value)


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{setting(name)} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(3))
    return _whole("random_state", random_state, 0, 2**31 - 1)


def _categorical(given: Any) -> tuple[str, ...] | None:
    """Entries of the form `COLUMN` or `COLUMN=LEVEL`."""
    if isinstance(given, Mapping):
        return tuple(str(name) if level is None else f"{name}={level}" for name, level in given.items())
    return None if given is None else tuple(map(str, np.atleast_1d(given).tolist()))


def _penalty(method: Method, name: str, kind: Takes, value: Tunable | str | None) -> Tunable:
    reason = method.refusal(kind)
    if value is None:
        return 0.0 if reason else method.default_l2
    if reason and penalty(name, value) != 0:
        raise InputError(
            f"The method {method.name} takes no {name} penalty, because {reason}. Give {setting(name, 0)}."
        )
    return penalty(name, value)


def _bases(registry: Registry, basis: Any) -> tuple[type[Basis], ...]:
    if isinstance(basis, str) and basis == "auto":
        return tuple(registry.bases.values())
    if isinstance(basis, str) or (isinstance(basis, type) and issubclass(basis, Basis)):
        return (registry.find("bases", basis),)
    return (Custom.of(basis),)


def _target(method: Method, settings: Settings) -> TargetScale:
    target = TargetScale(settings.min, settings.max, settings.log_target)
    least, greatest = target.limits
    if least >= greatest:
        raise InputError(f"{setting('min', least)} must be below {setting('max', greatest)}.")
    for option in method.options() if target.log else ():
        if option.target_units and getattr(method, option.name) not in (None, 0, "cv", option.default):
            raise InputError(
                f"The option {option.name} is a distance in the target's own units, which a fit on its "
                "logarithm cannot keep. Leave out one of them, or take the logarithm in the data."
            )
    return target
