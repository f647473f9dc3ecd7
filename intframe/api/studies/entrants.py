"""The methods of a study, each with its own settings over the shared ones."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from intframe.contract import InputError, Method, Option, Takes, setting
from intframe.contract.notes import note
from intframe.fit.recipe import Recipe
from intframe.fit.task import LearningTask
from intframe.registry import Registry
from intframe.settings import Settings
from intframe.tasks import TASKS
from intframe.tasks.recipes import make_recipe, penalty

Entry = str | Method | type[Method]
"""A method, or its name with any options and settings of its own: `surrogate:l2=0:widths=clipped`."""

CONSTANT = "constant"

_OWN_SETTINGS: Mapping[str, Callable[[str], object]] = {
    "l1": lambda text: penalty("l1", text),
    "l2": lambda text: penalty("l2", text),
    "solver": str,
    "basis": str,
    "calibration": str,
    "time_limit": Option("time_limit", float, None, low=0).read,
    "gap": Option("gap", float, 0.0, low=0, high=1).read,
    "log_target": Option("log_target", bool, False).read,
}
"""The settings that one method may carry, and how each is read from text."""

_PENALTIES = {"l1": Takes.L1, "l2": Takes.L2}


@dataclass(frozen=True)
class _Entrant:
    """One entry, taken apart. `method` is None for `auto`."""

    label: str
    method: Method | None
    options: dict[str, Any]
    settings: dict[str, Any]

    @property
    def option_names(self) -> set[str]:
        return {"fixed"} if self.method is None else {option.name for option in self.method.options()}


def entrants(
    registry: Registry, given: object, settings: Settings, usual_task: Callable[[], LearningTask]
) -> dict[str, Recipe | str]:
    """Each entry's recipe or the reason that it has none, by label, and last the constant's.

    The entries are `given` as a list, as text with commas, or as None for those of the `usual_task`. A shared
    option or penalty goes to the methods that take it.
    """
    if given is None:
        return _usual_entrants(registry, settings, usual_task())
    if isinstance(given, str):
        given = [entry for entry in given.split(",") if entry.strip()]
    parsed = [_parsed(registry, entry) for entry in (given if isinstance(given, Iterable) else [given])]
    tasks = {each.method.task: each.label for each in parsed if each.method}
    if len(tasks) > 1 or not parsed:
        mixed = ", ".join(f"{label} is for {task}" for task, label in tasks.items())
        raise InputError(f"Name one or more methods, all for one task. {mixed}{'.' * bool(mixed)}".strip())
    task = TASKS[next(iter(tasks))] if tasks else usual_task()
    if settings.budget is not None and task.constant.refusal(Takes.BUDGET):
        raise InputError(
            f"The method {parsed[0].label} is for {task.kind}, so it has no budget and no curve. "
            "Name methods that give prediction intervals, or compare these without a budget."
        )
    # Whatever is wrong for the constant is wrong for all, and stops the whole study.
    plain = replace(settings, method=task.constant, options=None, l1=0, l2=0, constraints=None)
    try:
        constant = make_recipe(registry, _over(plain, {"basis": "linear", "solver": "auto"}))
        make_recipe(registry, plain)
    except InputError:  # The same error is clearer if it names a method that the user asked for.
        make_recipe(registry, replace(plain, method=parsed[0].method or task.constant))
        raise
    shared = {str(key).replace("-", "_"): value for key, value in (settings.options or {}).items()}
    plugins = (*registry.bases.values(), *registry.calibrators.values())
    of_plugins = {
        each.name: shared[each.name] for own in plugins for each in own.options() if each.name in shared
    }
    for key in shared.keys() - of_plugins.keys() - {name for each in parsed for name in each.option_names}:
        raise InputError(
            f"None of these methods has the option {key!r}. `intframe methods NAME` lists theirs."
        )

    found: dict[str, Recipe | str] = {}
    for each in parsed:
        label = each.label
        while label in found or label == CONSTANT:
            label += "'"
        try:  # So is a mistyped value of one method's, which is better found before the others have run.
            make_recipe(registry, _over(plain, dict(each.settings, l1=0, l2=0)))
        except InputError as error:
            raise InputError(f"{setting('methods', each.label)} cannot run. {error.message}") from error
        options = {name: shared[name] for name in each.option_names & shared.keys()} | each.options
        own: dict[str, Any] = {"method": "auto", "options": of_plugins | options or None}
        if each.method is not None:
            method = each.method.configured(options)
            own = {"method": method, "options": of_plugins or None}
            own |= _dropped_penalties(each, method, settings)
        try:
            found[label] = make_recipe(registry, _over(settings, own | each.settings), task)
        except InputError as error:
            found[label] = error.message
    return found | {CONSTANT: constant}


def _usual_entrants(registry: Registry, settings: Settings, task: LearningTask) -> dict[str, Recipe | str]:
    """The task's own, and the method of a plain fit wherever the settings allow it."""
    default = task.default_method
    found = entrants(registry, dict.fromkeys([*task.compared, default]), settings, lambda: task)
    if default not in task.compared and isinstance(found[default], str):
        note(f"{default} is left out. {found.pop(default)}")
    return found


def _parsed(registry: Registry, entry: object) -> _Entrant:
    if isinstance(entry, Method) or (isinstance(entry, type) and issubclass(entry, Method)):
        method = registry.method(entry)
        return _Entrant(method.name, method, {}, {})
    if not isinstance(entry, str):
        raise InputError(
            "methods takes names such as 'direct' or 'surrogate:l2=0:basis=rbf', and Method objects, but one "
            f"is of the type {type(entry).__name__}. Give an estimator's keywords beside the methods."
        )
    name, *pairs = (part.strip() for part in entry.split(":"))
    entrant = _Entrant(entry.strip(), None if name == "auto" else registry.method(name), {}, {})
    given: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        key = key.replace("-", "_")
        if given.setdefault(key, value) != value:
            raise InputError(f"{setting('methods', entry)} gives {key!r} twice. Give it once.")
        if equals and key in entrant.option_names:
            entrant.options[key] = value
        elif equals and key in _OWN_SETTINGS:
            entrant.settings[key] = _OWN_SETTINGS[key](value)
        else:
            known = ", ".join([*sorted(entrant.option_names), *_OWN_SETTINGS])
            raise InputError(
                f"The method {name} has no option {pair!r}, in {setting('methods', entry)}. "
                f"After a colon, give KEY=VALUE for one of {known}."
            )
    return entrant


def _over(shared: Settings, own: Mapping[str, Any]) -> Settings:
    """The shared settings with these on top. The shared solver's options do not go to another solver."""
    other_solver = own.get("solver", shared.solver) != shared.solver
    return replace(shared, solver_options=None if other_solver else shared.solver_options, **own)


def _dropped_penalties(entrant: _Entrant, method: Method, shared: Settings) -> dict[str, Any]:
    """A 0 for each shared penalty that the method does not take."""
    dropped = {}
    for name, kind in _PENALTIES.items():
        reason = method.refusal(kind)
        if reason and name not in entrant.settings and penalty(name, getattr(shared, name) or 0):
            dropped[name] = 0
            note(f"{entrant.label} runs without the {name} penalty, because {reason}.")
    return dropped
