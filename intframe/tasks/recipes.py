"""From settings to a recipe: what must go together, the defaults, and the plugins."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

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
from intframe.fit.custom_basis import Custom
from intframe.fit.recipe import Recipe
from intframe.fit.target import TargetScale
from intframe.fit.task import LearningTask
from intframe.fit.validation import validated
from intframe.registry import Registry
from intframe.settings import ABOUT, DEFAULT_BASIS, DEFAULT_CALIBRATION, INTERVALS, Settings
from intframe.solvers.session import find_solver
from intframe.tasks import TASKS

_CHOICES = ("basis", "calibration", "transform")
_PINS = {
    "basis": ["basis"],
    "calibration": ["calibration"],
    "log_target": ["transform"],
    # They speak of the features themselves, in the data's own units.
    "constraints": ["basis", "transform"],
}
"""The choices that a setting takes from `auto`, once it is given."""


def make_recipe(
    registry: Registry, settings: Settings, task: LearningTask | None = None, one_model: bool = False
) -> Recipe:
    """Check the settings, fill in the defaults and find the plugins.

    `task` serves if no method is named. `one_model` says that the caller needs one Pyomo model.
    """
    settings = validated(settings)
    if task and settings.method is None:
        settings = replace(settings, method=_usual_method(registry, settings, task, one_model))
    if settings.method == "auto":
        return _auto_recipe(registry, settings, task or TASKS[Task.PREDICTION_INTERVALS])
    bases = _bases(registry, DEFAULT_BASIS if settings.basis is None else settings.basis)
    calibrator = registry.find("calibrators", settings.calibration or DEFAULT_CALIBRATION)
    method = registry.method(settings.method)
    own, others = _sorted_options(settings, method.options(), (*bases, calibrator))
    method = method.configured(own)
    task = TASKS[method.task]
    for name in settings.demands():
        if method.task not in ABOUT[name].tasks:
            for_intervals = ABOUT[name].tasks == INTERVALS
            reason = "it does not make prediction intervals" if for_intervals else f"it is for {method.task}"
            raise InputError(
                f"The method {method.name} takes no {setting(name)}, because {reason}. Leave it out."
            )
    # Constraints name the features as terms.
    if len(bases) > 1 and (task.stays_linear or settings.constraints is not None):
        bases = tuple(basis for basis in bases if basis.identity)
    settings = task.checked(settings, method, bases)
    check_assurance(settings, calibrator)
    settings = replace(
        settings,
        l1=_penalty(method, "l1", Takes.L1, settings.l1 or 0.0),
        time_limit=settings.time_limit or method.time_limit(),
    )
    solver = find_solver(
        registry.solvers.get(settings.solver, settings.solver)
        if isinstance(settings.solver, str)
        else settings.solver
    )
    used = [("method", method), ("calibrator", calibrator), *(("basis", basis) for basis in bases)]
    used += [("solver", solver)] if solver else []
    return Recipe(
        settings=settings,
        task=task,
        methods=((method, _penalty(method, "l2", Takes.L2, settings.l2)),),
        bases=bases,
        calibrators=(calibrator,),
        solver=solver,
        metrics=metrics_of(registry, task),
        target=_target(method, settings),
        providers={f"{word} {item.name}": registry.distribution(item) for word, item in used},
        options=others,
        default_penalty=settings.l2 is None and not settings.l1,
    )


def _sorted_options(
    settings: Settings, of_method: Iterable[Option], plugins: Iterable[type[Basis] | type[Calibrator]]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The given options that go to the method; and those of a basis or a calibrator, checked."""
    given = {str(key).replace("-", "_"): value for key, value in (settings.options or {}).items()}
    theirs = {each.name: each for plugin in plugins for each in plugin.options()}
    for name in sorted(theirs.keys() & {each.name for each in of_method}):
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


def _auto_recipe(registry: Registry, settings: Settings, task: LearningTask) -> Recipe:
    """The recipe of the first method that offers itself, with all that may take its place."""
    if settings.boxes:
        raise InputError(
            f"{setting('method', 'auto')} has nothing to choose with {setting('boxes')}. Leave it out."
        )
    if isinstance(settings.basis, str) and settings.basis == "auto":
        settings = replace(settings, basis=None)
    bases = _bases(registry, "auto" if settings.basis is None else settings.basis)
    calibrator = registry.find("calibrators", settings.calibration or DEFAULT_CALIBRATION)
    own, others = _sorted_options(settings, (), (*bases, calibrator))
    fixed = _fixed_choices(settings, own, [o.name for each in (*bases, calibrator) for o in each.options()])
    settings = replace(settings, options=others, basis=settings.basis if "basis" in fixed else "auto")

    goal = Takes.COVERAGE if settings.budget is None else Takes.BUDGET
    goal = goal if task.kind in ABOUT["budget"].tasks else Takes(0)
    recipes, refusals = [], []
    for kind in registry.methods.values():
        # A subclass of a built-in method does not inherit its offer.
        if kind.task is not task.kind or "offer" not in vars(type(kind)):
            continue
        for method in kind.offer(goal):
            try:
                recipes.append(make_recipe(registry, replace(settings, method=method), task))
            except PluginError:
                raise
            except InputError as error:
                refusals.append(error)
    if not recipes:
        nobody = f"No method for {task.kind} offers itself to {setting('method', 'auto')}. Name a method."
        raise refusals[0] if refusals else InputError(nobody)
    first, providers = (
        recipes[0],
        {name: source for each in recipes for name, source in each.providers.items()},
    )
    calibrators = first.calibrators
    if "calibration" not in fixed and task.cross_calibrates:
        cross = next(kind for kind in registry.calibrators.values() if kind.holds_out == "folds")
        calibrators, providers[f"calibrator {cross.name}"] = (
            (*calibrators, cross),
            registry.distribution(cross),
        )
    methods = tuple(each.methods[0] for each in recipes)
    return replace(
        first, methods=methods, calibrators=calibrators, providers=providers, is_auto=True, fixed=fixed
    )


def _fixed_choices(settings: Settings, options: dict[str, Any], of_plugins: list[str]) -> frozenset[str]:
    """The choices that `auto` is to leave alone: those in its option, and those that a setting makes."""
    given = options.pop("fixed", "")
    names = given if isinstance(given, list | tuple) else str(given).split(",")
    fixed = frozenset(str(name).strip() for name in names) - {""}
    unknown = [*options, *sorted(fixed - set(_CHOICES))]
    if unknown:
        raise InputError(
            f"{setting('method', 'auto')} does not know {unknown[0]!r}. Its one option is fixed, which takes "
            f"any of {', '.join(_CHOICES)}, with commas between them."
            + f" Its bases and calibrator have {', '.join(of_plugins)}."
            * bool(of_plugins)
        )
    return fixed.union(*(_PINS.get(name, ()) for name in settings.changed()))


def metrics_of(registry: Registry, task: LearningTask) -> tuple[Metric, ...]:
    """The task's metrics. The first is the share of rows that a model gets right."""
    return tuple(metric for metric in registry.metrics.values() if metric.task is task.kind)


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


def _bases(registry: Registry, basis: Any) -> tuple[type[Basis], ...]:
    if isinstance(basis, str) and basis == "auto":
        return tuple(registry.bases.values())
    if isinstance(basis, str) or (isinstance(basis, type) and issubclass(basis, Basis)):
        return (registry.find("bases", basis),)
    if isinstance(basis, Basis):
        raise InputError(
            f"Give the class {type(basis).__name__} as the basis. Each fit makes its own instance."
        )
    return (Custom.of(basis),)


def _target(method: Method, settings: Settings) -> TargetScale:
    target = TargetScale(settings.min, settings.max, bool(settings.log_target))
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
