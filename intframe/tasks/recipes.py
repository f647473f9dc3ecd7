"""From settings to a recipe: what must go together, the defaults, and the plugins."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from intframe.contract import (
    Basis,
    Calibrator,
    InputError,
    Method,
    Metric,
    Option,
    PluginError,
    Takes,
    Task,
    Tunable,
    setting,
)
from intframe.fit.calibration import check_assurance
from intframe.fit.constraints import sort_constraints
from intframe.fit.formula import FormulaBasis
from intframe.fit.recipe import Recipe
from intframe.fit.target import TargetScale
from intframe.fit.task import LearningTask
from intframe.fit.user_objects import Custom
from intframe.registry import Registry
from intframe.settings import ABOUT, DEFAULT_BASIS, DEFAULT_CALIBRATION, DEFAULTS, INTERVALS, Settings
from intframe.solvers.session import find_solver
from intframe.tasks import TASKS

_Plugins = Iterable[type[Basis] | type[Calibrator]]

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

_NOT_WITH_TERMS = {
    "basis": "each says what the terms are",
    "intercept_only": "each says what the terms are",
    "boxes": "a box's worst point is one of its corners only where the terms are the features themselves",
}


def make_recipe(
    registry: Registry, settings: Settings, task: LearningTask | None = None, one_model: bool = False
) -> Recipe:
    """Check the settings, fill in the defaults and find the plugins.

    `task` serves if no method is named. `one_model` says that the caller needs one Pyomo model.
    """
    settings = validated(settings)
    if task and settings.method is None:
        settings = replace(settings, method=_usual_method(registry, settings, task, one_model))
    is_auto, fixed = settings.method == "auto", frozenset[str]()
    if is_auto:
        task = task or TASKS[Task.PREDICTION_INTERVALS]
        methods = _offered_methods(registry, settings, task)
        settings = replace(settings, basis=None) if str(settings.basis) == "auto" else settings
    else:
        methods = [registry.method(settings.method)]
        task = TASKS[methods[0].task]
    bases = _bases(registry, settings, "auto" if is_auto else DEFAULT_BASIS)
    calibrators = [registry.find("calibrators", settings.calibration or DEFAULT_CALIBRATION)]
    own, others = _sorted_options(settings, methods, (*bases, *calibrators))
    if is_auto:
        fixed = _fixed_choices(settings, own, (*bases, *calibrators))
        settings = replace(settings, options=others, basis=settings.basis if "basis" in fixed else "auto")
        if "calibration" not in fixed and task.cross_calibrates:
            calibrators += [each for each in registry.calibrators.values() if each.holds_out == "folds"][:1]
    else:
        methods = [methods[0].configured(own)]
    # Constraints name the features as terms.
    if len(bases) > 1 and (task.stays_linear or settings.constraints is not None):
        bases = tuple(basis for basis in bases if basis.identity)

    settings, usable = _usable(methods, settings, task, bases)
    check_assurance(settings, calibrators[0])
    named = settings.solver
    solver = find_solver(registry.solvers.get(named, named) if isinstance(named, str) else named)
    used = {"method": [method for method, _ in usable], "calibrator": calibrators, "basis": bases}
    used["solver"] = [solver] if solver else []
    return Recipe(
        settings=settings,
        task=task,
        methods=usable,
        bases=bases,
        calibrators=tuple(calibrators),
        solver=solver,
        metrics=metrics_of(registry, task.kind),
        target=_target(settings),
        providers={f"{word} {one.name}": registry.distribution(one) for word in used for one in used[word]},
        options=others,
        default_penalty=settings.l2 is None and not settings.l1,
        is_auto=is_auto,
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


def _usable(
    methods: list[Method], settings: Settings, task: LearningTask, bases: tuple[type[Basis], ...]
) -> tuple[Settings, tuple[tuple[Method, Tunable], ...]]:
    """The methods that take these settings, each with its `l2`; and the settings as the first takes them."""
    usable, refusals = [], []
    for method in methods:
        try:
            own = _for_method(method, settings, task, bases)
            usable.append((own, (method, _penalty(method, "l2", Takes.L2, own.l2))))
        except InputError as error:
            refusals.append(error)
    if not usable:
        raise refusals[0]
    return usable[0][0], tuple(pair for _, pair in usable)


def _for_method(
    method: Method, settings: Settings, task: LearningTask, bases: tuple[type[Basis], ...]
) -> Settings:
    """The settings with the defaults of the method and its task, unless those refuse some."""
    for name in settings.demands():
        if method.task not in ABOUT[name].tasks:
            for_intervals = ABOUT[name].tasks == INTERVALS
            reason = "it does not make prediction intervals" if for_intervals else f"it is for {method.task}"
            raise InputError(
                f"The method {method.name} takes no {setting(name)}, because {reason}. Leave it out."
            )
    settings = task.checked(settings, method, bases)
    for option in method.options() if settings.log_target else ():
        if option.target_units and getattr(method, option.name) not in (None, 0, "cv", option.default):
            raise InputError(
                f"The option {option.name} is a distance in the target's own units, which a fit on its "
                "logarithm cannot keep. Leave out one of them, or take the logarithm in the data."
            )
    l1 = _penalty(method, "l1", Takes.L1, settings.l1 or 0.0)
    return replace(settings, l1=l1, time_limit=settings.time_limit or method.time_limit())


def _sorted_options(
    settings: Settings, methods: list[Method], plugins: _Plugins
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The given options that go to the method; and those of a basis or a calibrator, checked."""
    given = {str(key).replace("-", "_"): value for key, value in (settings.options or {}).items()}
    theirs = {each.name: each for plugin in plugins for each in plugin.options()}
    for name in sorted(theirs.keys() & {each.name for method in methods for each in method.options()}):
        raise PluginError(f"The method and its basis or calibrator both have an option {name!r}. Rename one.")
    others = {name: theirs[name].read(value) for name, value in given.items() if name in theirs}
    return {key: value for key, value in given.items() if key not in others}, others


def _usual_method(registry: Registry, settings: Settings, task: LearningTask, one_model: bool) -> str:
    """The task's default, unless what the user asks for belongs to its method with one Pyomo model."""
    usual = task.usual_method(settings)
    if usual != task.default_method or task.model_method is None:
        return usual
    given = {str(key).replace("-", "_") for key in settings.options or ()}
    own_option = any(option.name in given for option in registry.method(task.model_method).options())
    solving = (
        settings.solver != "auto" or settings.solver_options or sort_constraints(settings.constraints)[1]
    )
    return task.model_method if one_model or own_option or solving else usual


def _fixed_choices(settings: Settings, options: dict[str, Any], plugins: _Plugins) -> frozenset[str]:
    """The choices that `auto` is to leave alone: those in its option, and those that a setting makes."""
    given = options.pop("fixed", "")
    names = given if isinstance(given, list | tuple) else str(given).split(",")
    fixed = frozenset(str(name).strip() for name in names) - {""}
    unknown = [*options, *sorted(fixed - set(_CHOICES))]
    if unknown:
        of_plugins = [option.name for each in plugins for option in each.options()]
        raise InputError(
            f"{setting('method', 'auto')} does not know {unknown[0]!r}. Its one option is fixed, which takes "
            f"any of {', '.join(_CHOICES)}, with commas between them."
            + f" Its bases and calibrator have {', '.join(of_plugins)}."
            * bool(of_plugins)
        )
    return fixed.union(*(_PINS.get(name, ()) for name in settings.changed()))


def metrics_of(registry: Registry, task: Task) -> tuple[Metric, ...]:
    """The task's metrics. The first is the share of rows that a model gets right."""
    return tuple(metric for metric in registry.metrics.values() if metric.task is task)


def penalty(name: str, value: Tunable | str) -> Tunable:
    """A penalty, which may be text, as a number or `cv`."""
    checked: Tunable = Option(name, Tunable, 0.0, low=0).read(value)
    return checked


def _penalty(method: Method, name: str, kind: Takes, value: Tunable | str | None) -> Tunable:
    reason = method.refusal(kind)
    if value is None:
        return 0.0 if reason else method.default_l2
    if reason and penalty(name, value) != 0:
        raise InputError(
            f"The method {method.name} takes no {name} penalty, because {reason}. Give {setting(name, 0)}."
        )
    return penalty(name, value)


def _bases(registry: Registry, settings: Settings, default: str) -> tuple[type[Basis], ...]:
    basis = default if settings.basis is None else settings.basis
    if settings.terms is not None:
        for name, reason in _NOT_WITH_TERMS.items():
            if getattr(settings, name) not in (None, False, DEFAULT_BASIS):
                raise InputError(f"{setting('terms')} does not go with {setting(name)}: {reason}. Give one.")
        return (FormulaBasis,)
    if str(basis) == "auto":
        return tuple(registry.bases.values())
    if isinstance(basis, str) or (isinstance(basis, type) and issubclass(basis, Basis)):
        return (registry.find("bases", basis),)
    if isinstance(basis, Basis):
        raise InputError(
            f"Give the class {type(basis).__name__} as the basis. Each fit makes its own instance."
        )
    return (Custom.of(basis),)


def _target(settings: Settings) -> TargetScale:
    target = TargetScale(settings.min, settings.max, bool(settings.log_target))
    least, greatest = target.limits
    if least >= greatest:
        raise InputError(f"{setting('min', least)} must be below {setting('max', greatest)}.")
    return target


def validated(settings: Settings) -> Settings:
    """The settings as values of their usual types, unless one is out of its range."""
    values = dict(vars(settings))
    for name, value in values.items():
        about = ABOUT[name]
        if about.choices and (not isinstance(value, str) or value not in about.choices):
            raise InputError(f"{setting(name)} must be {' or '.join(about.choices)}, not {value!r}.")
        if about.kind is bool and value is not DEFAULTS[name]:
            if not isinstance(value, np.bool_ | Integral | None):
                raise InputError(f"{name} must be True or False, not {value!r}.")
            values[name] = bool(value)
        if about.kind is dict and not isinstance(value, Mapping | None):
            raise InputError(f"{name} must be a dict such as {{'loss': 'squared'}}, not {value!r}.")
        if about.metavar == "COLUMN" and about.repeats and isinstance(value, list | tuple):
            names = tuple(dict.fromkeys(map(str, value)))
            values[name] = names if len(names) > 1 else next(iter(names), None)
        elif about.metavar == "COLUMN" and not isinstance(value, str | None):
            raise InputError(
                f"{name} must be the name of a column of X, not a value of type {type(value).__name__}."
            )
    if values["time_limit"] == math.inf:
        values["time_limit"] = None
    for name in ("budget", "time_limit", "min", "max", "gap", "assurance"):
        values[name] = _number(name, values[name])
    if values["time_limit"] is not None and values["time_limit"] <= 0:
        raise InputError(f"The time limit must be above 0 seconds, not {values['time_limit']:g}.")
    if not 0 <= (values["gap"] or 0) < 1:
        raise InputError(f"The gap is a share from 0 to below 1, not {values['gap']:g}. For 5%, give 0.05.")
    if values["assurance"] is not None:
        if not 0 < values["assurance"] < 1:
            raise InputError(
                f"The assurance lies between 0 and 1, as 0.95 does, not at {settings.assurance}."
            )
        values["calibration"] = settings.calibration or DEFAULT_CALIBRATION
    if not isinstance(settings.terms, str | None):
        raise InputError(f"terms must be one text, such as 'log(x) + a * b', not {settings.terms!r}.")
    if isinstance(settings.cv, Real):
        values["cv"] = _whole("cv", settings.cv, 2, 1_000)
    return replace(
        Settings(**values),
        gap=values["gap"] or 0.0,
        n_jobs=_threads(settings.n_jobs),
        random_state=_seed(settings.random_state),
        delay=_whole("delay", settings.delay, 1, 100_000),
        categorical=_categorical(settings.categorical),
        features=_categorical(settings.features),
        not_na=None
        if settings.not_na is None
        else tuple(_number("not_na", each) or 0.0 for each in np.ravel(settings.not_na).tolist()),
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


def _threads(n_jobs: Any) -> int | None:
    return os.cpu_count() if n_jobs == -1 else _whole("n_jobs", 1 if n_jobs is None else n_jobs, 1, 1_024)


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(3))
    return _whole("random_state", random_state, 0, 2**31 - 1)


def _categorical(given: Any) -> tuple[str, ...] | None:
    """Entries of the form `COLUMN` or `COLUMN=LEVEL`."""
    if isinstance(given, Mapping):
        return tuple(str(name) if level is None else f"{name}={level}" for name, level in given.items())
    return None if given is None else tuple(map(str, np.atleast_1d(given).tolist()))
