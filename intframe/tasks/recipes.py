"""From settings to a recipe: what must go together, the defaults, and the plugins."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from intframe.contract import Basis, Calibrator, Method, Metric, Option, Takes, Task, Tunable
from intframe.contract.errors import InputError, PluginError, did_you_mean, setting
from intframe.fit import calibration, constraints
from intframe.fit.formula import FormulaBasis
from intframe.fit.recipe import Recipe
from intframe.fit.scaling import TargetScale
from intframe.fit.task import LearningTask
from intframe.fit.user_objects import Custom
from intframe.registry import Registry
from intframe.settings import ABOUT, DEFAULT_BASIS, DEFAULT_CALIBRATION, DEFAULTS, INTERVALS, Settings
from intframe.solvers.session import find_solver
from intframe.tasks import INTERVAL_TARGETS, PREDICTION_INTERVALS, TASKS

_Plugins = Iterable[type[Basis] | type[Calibrator]]

_PENALTIES = {"l1": Takes.L1, "l2": Takes.L2}
_CHOICES = ("basis", "calibration", "transform")
_PINS = {
    "basis": ["basis"],
    "terms": ["basis"],
    "calibration": ["calibration"],
    "log_target": ["transform"],
    # They speak of the features themselves, in the data's own units.
    "constraints": ["basis", "transform"],
}
"""The choices that a setting takes from `auto`, once it is given."""

_WHOLE_RANGES = {
    "cv": (2, 1_000),
    "n_jobs": (1, 1_024),
    "random_state": (0, 2**31 - 1),
    "delay": (1, 100_000),
}
_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "time_limit": (lambda seconds: seconds > 0, "above 0 seconds"),
    "gap": (lambda gap: 0 <= gap < 1, "a share from 0 to below 1, such as 0.05 for 5%"),
    "assurance": (lambda chance: 0 < chance < 1, "between 0 and 1, such as 0.95"),
}
_TEXTS = {"COLUMN": "the name of a column of X", "FORMULA": "one text, such as 'log(x) + a * b'"}


def make_recipe(
    registry: Registry, settings: Settings, task: LearningTask | None = None, one_model: bool = False
) -> Recipe:
    """Check the settings, fill in the defaults and find the plugins.

    `task` serves if no method is named. `one_model` says that the caller needs one Pyomo model.
    """
    settings = validated(settings)
    if task and settings.method is None:
        settings = replace(settings, method=_usual_method(registry, settings, task, one_model))
    if settings.is_auto:
        task = task or PREDICTION_INTERVALS
        methods = _offered_methods(registry, settings, task)
        settings = replace(settings, basis=None) if str(settings.basis) == "auto" else settings
    else:
        methods = [registry.method(settings.method)]
        task = TASKS[methods[0].task]
    bases, fixed = _bases(registry, settings), frozenset[str]()
    calibrators = [registry.find("calibrators", settings.calibration or DEFAULT_CALIBRATION)]
    own, others = _sorted_options(settings, methods, (*bases, *calibrators))
    if settings.is_auto:
        fixed = _fixed_choices(settings, own, (*bases, *calibrators))
        settings = replace(settings, options=others, basis=settings.basis if "basis" in fixed else "auto")
        if "calibration" not in fixed and task.kind in ABOUT["calibration"].tasks:
            calibrators += [each for each in registry.calibrators.values() if each.holds_out == "folds"][:1]
    elif own:
        methods = [methods[0].configured(own)]
    # Constraints name the features as terms.
    if len(bases) > 1 and (task.stays_linear or settings.constraints is not None):
        bases = tuple(basis for basis in bases if basis.identity)

    _check_method(methods[0], settings)
    methods = _taking_penalties(methods, settings)
    settings = task.checked(settings, methods[0], bases)
    if settings.time_limit is None and (seconds := methods[0].time_limit()):
        settings = replace(settings, time_limit=seconds)
    calibration.check_assurance(settings, calibrators[0])
    named = settings.solver
    solver = find_solver(registry.solvers.get(named, named) if isinstance(named, str) else named)
    used = {"method": methods, "calibrator": calibrators, "basis": bases}
    used["solver"] = [solver] if solver else []
    return Recipe(
        settings=settings,
        task=task,
        methods=tuple((method, _l2(method, settings)) for method in methods),
        bases=bases,
        calibrators=tuple(calibrators),
        solver=solver,
        metrics=metrics_of(registry, task.kind),
        target=_target(settings),
        providers={f"{word} {one.name}": registry.distribution(one) for word in used for one in used[word]},
        options=others,
        default_penalty=settings.l2 is None and not settings.l1,
        fixed=fixed,
    )


def _offered_methods(registry: Registry, settings: Settings, task: LearningTask) -> list[Method]:
    """The methods that offer themselves to `auto`. A subclass of one does not inherit its offer."""
    auto = setting("method", "auto")
    if settings.boxes:
        raise InputError(f"{auto} has nothing to choose with {setting('boxes')}. Leave it out.")
    goal = Takes.COVERAGE if settings.budget is None else Takes.BUDGET
    goal = goal if task.kind in ABOUT["budget"].tasks else Takes(0)
    own = [one for one in registry.methods.values() if one.task is task.kind and "offer" in vars(type(one))]
    if methods := [registry.method(method) for one in own for method in one.offer(goal)]:
        return methods
    raise InputError(f"No method for {task.kind} offers itself to {auto}. Name a method.")


def _taking_penalties(methods: list[Method], settings: Settings) -> list[Method]:
    """Those of the methods that take the given penalties, if any does."""
    for name, kind in _PENALTIES.items():
        able = [each for each in methods if not (getattr(settings, name) and each.refusal(kind))]
        if not able:
            raise InputError(
                f"The method {methods[0].name} takes no {name} penalty, because {methods[0].refusal(kind)}. "
                f"Give {setting(name, 0)}."
            )
        methods = able
    return methods


def _l2(method: Method, settings: Settings) -> Tunable:
    return 0.0 if method.refusal(Takes.L2) else method.default_l2 if settings.l2 is None else settings.l2


def _check_method(method: Method, settings: Settings) -> None:
    """Refuse the settings of other tasks, and an option that a logarithm would change the meaning of."""
    for name in settings.demands():
        if method.task not in ABOUT[name].tasks:
            for_intervals = ABOUT[name].tasks == INTERVALS
            reason = "it does not make prediction intervals" if for_intervals else f"it is for {method.task}"
            if name == "terms":
                reason = "only for a linear function is a box's worst point one of its corners"
            raise InputError(
                f"The method {method.name} takes no {setting(name)}, because {reason}. Leave it out."
            )
    for option in method.options() if settings.log_target else ():
        if option.target_units and getattr(method, option.name) not in (None, 0, "cv", option.default):
            raise InputError(
                f"The option {option.name} is a distance in the target's own units, which a fit on its "
                "logarithm cannot keep. Leave out one of them, or take the logarithm in the data."
            )


def _sorted_options(
    settings: Settings, methods: list[Method], plugins: _Plugins
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The given options that go to the method; and those of a basis or a calibrator, checked."""
    given, theirs = settings.options or {}, {each.name: each for one in plugins for each in one.options()}
    ours = {each.name for method in methods for each in method.options()}
    for name in sorted(theirs.keys() & ours):
        raise PluginError(f"The method and its basis or calibrator both have an option {name!r}. Rename one.")
    for name in given.keys() - ours - theirs.keys() if theirs and not settings.is_auto else ():
        raise InputError(f"There is no option {name!r}. {did_you_mean(name, [*ours, *theirs], 'options')}")
    others = {name: theirs[name].read(value) for name, value in given.items() if name in theirs}
    return {key: value for key, value in given.items() if key not in others}, others


def _usual_method(registry: Registry, settings: Settings, task: LearningTask, one_model: bool) -> str:
    """The task's default, unless what the user asks for belongs to a method with one Pyomo model."""
    functions = constraints.sort_constraints(settings.constraints)[1]
    if settings.boxes and task is INTERVAL_TARGETS:
        return INTERVAL_TARGETS.boxes_method
    if functions and task is PREDICTION_INTERVALS:
        return "surrogate"  # A function is written for a Pyomo model, which `direct` does not solve.
    given = settings.options or {}
    own_option = any(each.name in given for each in registry.method(task.model_method).options())
    solving = settings.solver != "auto" or settings.solver_options or functions
    return task.model_method if one_model or own_option or solving else task.default_method


def _fixed_choices(settings: Settings, options: dict[str, Any], plugins: _Plugins) -> frozenset[str]:
    """The choices that `auto` is to leave alone: those in its option, and those that a setting makes."""
    given = options.pop("fixed", "")
    names = given if isinstance(given, list | tuple) else str(given).split(",")
    fixed = frozenset(str(name).strip() for name in names) - {""}
    for unknown in (*options, *sorted(fixed - set(_CHOICES))):
        known = ", ".join([*(option.name for each in plugins for option in each.options()), "fixed"])
        raise InputError(
            f"{setting('method', 'auto')} does not know {unknown!r}. Its options are: {known}. "
            f"The last takes any of {', '.join(_CHOICES)}, with commas between them."
        )
    return fixed.union(*(_PINS.get(name, ()) for name in settings.changed()))


def metrics_of(registry: Registry, task: Task) -> tuple[Metric, ...]:
    """The task's metrics. The first is the share of rows that a model gets right."""
    return tuple(metric for metric in registry.metrics.values() if metric.task is task)


def _bases(registry: Registry, settings: Settings) -> tuple[type[Basis], ...]:
    basis = ("auto" if settings.is_auto else DEFAULT_BASIS) if settings.basis is None else settings.basis
    if settings.terms is not None:
        for name in ("basis", "intercept_only", "boxes"):
            if getattr(settings, name) not in (None, False, DEFAULT_BASIS):
                reason = "each says what the terms are"
                raise InputError(f"{setting('terms')} does not go with {setting(name)}: {reason}. Give one.")
        return (FormulaBasis,)
    if str(basis) == "auto":
        return tuple(registry.bases.values())
    if isinstance(basis, str | Basis) or (isinstance(basis, type) and issubclass(basis, Basis)):
        return (registry.find("bases", basis),)

    return (Custom.of(basis),)


def _target(settings: Settings) -> TargetScale:
    target = TargetScale(settings.min, settings.max, bool(settings.log_target))
    least, greatest = target.limits
    if least >= greatest:
        raise InputError(f"{setting('min', least)} must be below {setting('max', greatest)}.")
    return target


def validated(settings: Settings) -> Settings:
    """The settings as values of their usual types, unless one is out of its range."""
    values = {name: _checked(name, getattr(settings, name)) for name in settings.changed()}
    if values.get("assurance"):
        values.setdefault("calibration", DEFAULT_CALIBRATION)
    return replace(settings, **values)


def _checked(name: str, value: Any) -> Any:
    """A setting that was given, as a value of its usual type."""
    about = ABOUT[name]

    def require(holds: object, wanted: str) -> None:
        if not holds:
            shown = repr(value) if np.isscalar(value) else f"a {type(value).__name__}"
            raise InputError(f"{setting(name)} must be {wanted}, not {shown}.")

    if name == "random_state" and isinstance(value, np.random.RandomState | np.random.Generator | None):
        return int.from_bytes((value or np.random.default_rng()).bytes(3))
    if about.choices:
        require(isinstance(value, str) and value in about.choices, " or ".join(about.choices))
    elif about.kind is bool:
        require(isinstance(value, np.bool_ | Integral | None), "True or False")
        return bool(value)
    elif value is None or (name == "time_limit" and np.array_equal(value, math.inf)):
        return DEFAULTS[name]
    elif about.kind is int and (name != "cv" or isinstance(value, Real)):
        least, most = _WHOLE_RANGES[name]
        value = os.cpu_count() if name == "n_jobs" and np.array_equal(value, -1) else value
        in_range = isinstance(value, Integral) and least <= int(value) <= most
        require(in_range, f"a whole number from {least} to {most}")
        return int(value)
    elif about.kind is float:
        is_in_range, wanted = _RANGES.get(name, (math.isfinite, "a finite number"))
        given = np.ravel(value) if about.repeats else [value]
        for x in given:
            require(isinstance(x, Real) and not isinstance(x, bool) and is_in_range(x), wanted)
        # Through text, so that a float32 of 0.9 means 0.9.
        numbers = tuple(float(str(x) if hasattr(x, "dtype") else x) for x in given)
        return numbers if about.repeats else numbers[0]
    elif name in _PENALTIES:
        return Option(name, Tunable, 0.0, low=0).read(value)
    elif about.kind is dict:
        require(isinstance(value, Mapping), "a dict such as {'loss': 'squared'}")
        return {str(key).replace("-", "_"): x for key, x in value.items()} if name == "options" else value
    elif name == "categorical" and isinstance(value, Mapping):
        return tuple(str(column) if level is None else f"{column}={level}" for column, level in value.items())
    elif name in ("categorical", "features"):
        return tuple(map(str, np.atleast_1d(value).tolist()))
    elif name == "calibrate_by" and isinstance(value, list | tuple):
        columns = tuple(dict.fromkeys(map(str, value)))
        return columns if len(columns) > 1 else next(iter(columns), None)
    elif about.metavar in _TEXTS:
        require(isinstance(value, str), _TEXTS[about.metavar])
    elif name == "constraints" and not any(constraints.sort_constraints(value)):
        return None
    return value
