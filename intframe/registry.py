"""Finding plugins through pluggy."""

import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import pluggy

from intframe.contract import (
    Basis,
    Calibrator,
    InputError,
    Method,
    Metric,
    PluginError,
    Solver,
    Takes,
    Task,
)
from intframe.contract.errors import did_you_mean

GROUP = "intframe"
"""The entry-point group, and the distribution of the built-in plugins."""

KINDS: dict[str, tuple[str, type]] = {
    "methods": ("method", Method),
    "solvers": ("solver", Solver),
    "bases": ("basis", Basis),
    "calibrators": ("calibrator", Calibrator),
    "metrics": ("metric", Metric),
}
"""For each hook `intframe_<kind>`, what one of its items is called, and its base class."""

_RESERVED = ("auto", "constant", "custom", "formula")


@dataclass(frozen=True)
class Broken:
    """A plugin, or a part of one, that was left out."""

    plugin: str
    distribution: str
    error: str

    def __str__(self) -> str:
        return f"The plugin {self.plugin} from {self.distribution} is broken: {self.error}"


class Registry:
    """What the plugins offer, by name. A broken plugin is listed in `broken`, and harms nothing else."""

    def __init__(self) -> None:
        self.methods: dict[str, Method] = {}
        self.solvers: dict[str, Solver] = {}
        self.bases: dict[str, type[Basis]] = {}
        self.calibrators: dict[str, type[Calibrator]] = {}
        self.metrics: dict[str, Metric] = {}
        self.broken: list[Broken] = []
        self._distributions: dict[type, str] = {}

    @classmethod
    def installed(cls, files: Iterable[str | Path] = (), only: Iterable[str] | None = None) -> Self:
        """Every installed plugin, or `only` the built-in ones of these kinds; and those in `files`.

        A broken file is an error, since it was asked for.
        """
        registry = cls()
        # One at a time: pluggy's own loader stops at the first that fails.
        for distribution, entry in _entry_points():
            if only is None or (distribution == GROUP and entry.name in only):
                registry.add(entry.load, entry.name, distribution)
        for file in map(Path, files):
            known = len(registry.broken)
            registry.add(partial(_run_file, file), file.stem, file.name)
            for broken in registry.broken[known:]:
                raise PluginError(str(broken))
        return registry

    def add(self, load: Callable[[], object], name: str, distribution: str) -> None:
        """Register the plugin that `load` returns."""
        try:
            plugin = load()
            offered = (_offered_once if isinstance(plugin, ModuleType) else _offered_by)(plugin, name)
        except (Exception, SystemExit) as error:
            self.broken.append(Broken(name, distribution, f"{type(error).__name__}: {error}"))
            return
        for kind, item in offered:
            holder = getattr(self, kind).get(item.name)
            if holder is not None or item.name in _RESERVED:
                owner = GROUP if holder is None else self.distribution(holder)
                reason = f"the name {item.name!r} is already taken by {owner}. Load it once, or rename it."
                self.broken.append(Broken(name, distribution, reason))
            else:
                self._distributions[_class_of(item)] = distribution
                getattr(self, kind)[item.name] = item

    def find(self, kind: str, given: object) -> Any:
        """The plugin of this kind that has the name `given`; or the user's own object, checked."""
        if not isinstance(given, str):
            return checked(kind, given)
        known = getattr(self, kind)
        if given in known:
            return known[given]
        hint = did_you_mean(given, known, kind)
        raise InputError(" ".join([f"There is no {KINDS[kind][0]} {given!r}.", hint, *map(str, self.broken)]))

    def method(self, given: object) -> Method:
        """The method of this name with its default options, or the user's own."""
        method: Method = self.find("methods", given)
        return method

    def distribution(self, item: object) -> str:
        """Where a plugin's class or object came from; its module, if it is not registered."""
        return self._distributions.get(_class_of(item), _class_of(item).__module__)

    def listing(self, item: Any) -> dict[str, Any]:
        """Any plugin as a plain record."""
        record = {"name": item.name, "distribution": self.distribution(item)}
        task = {"task": str(item.task)} if isinstance(item, Method | Metric) else {}
        return record | task | {"description": inspect.getdoc(item) or ""}

    def describe(self, method: Method) -> dict[str, Any]:
        """The method as a plain record."""
        return {
            **self.listing(method),
            "takes": [str(kind.name).lower().replace("_", "-") for kind in Takes if not method.refusal(kind)],
            "options": [
                {"name": option.name, "default": option.default, "values": option.values, "help": option.help}
                for option in method.options()
            ],
        }


def _offered_by(plugin: object, key: str) -> list[tuple[str, Any]]:
    """The kinds and checked items of a plugin."""
    manager = pluggy.PluginManager(GROUP)
    manager.register(plugin, key)
    hooks = {hook.name.removeprefix("intframe_"): hook for hook in manager.get_hookcallers(plugin) or ()}
    if not hooks:
        raise PluginError("it has no hook, such as intframe_methods, marked with @hookimpl.")
    for kind in hooks.keys() - KINDS.keys():
        raise PluginError(f"it has the unknown hook {hooks[kind].name}. {did_you_mean(kind, KINDS, 'kinds')}")
    return [(kind, checked(kind, item)) for kind, hook in hooks.items() for items in hook() for item in items]


_offered_once = lru_cache(_offered_by)
"""A module is asked once, since asking costs a quarter of a small fit."""


def checked(kind: str, item: Any) -> Any:
    """A plugin in the form that the core uses, if it keeps the contract.

    That is a class for a basis or a calibrator, whose instances are fitted, and an instance for the rest.
    """
    if kind == "methods":
        return checked_method(item)
    base, stateful = KINDS[kind][1], kind in ("bases", "calibrators")
    if kind == "metrics" and isinstance(item, type) and issubclass(item, base):
        item = item()
    right = isinstance(item, type) and issubclass(item, base) if stateful else isinstance(item, base)
    if not right or not isinstance(getattr(item, "name", None), str):
        form = "a subclass" if stateful else "an instance"
        raise PluginError(f"{item!r} is not {form} of {base.__name__} with a name.")
    if stateful:
        _check_dataclass(item)
    if kind == "metrics" and not isinstance(getattr(item, "task", None), Task):
        raise PluginError(f"{type(item).__name__} needs the class attribute task, a Task.")
    return item


def checked_method(method: object) -> Method:
    """An instance of the method, which may be given as a class, if it keeps the contract."""
    method = method() if isinstance(method, type) and issubclass(method, Method) else method
    if not isinstance(method, Method):
        raise PluginError(f"{method!r} is not a subclass of intframe.contract.Method.")
    kind = type(method)
    _check_dataclass(kind)
    for attribute, wanted in (("name", str), ("task", Task), ("takes", Takes)):
        if attribute in {option.name for option in kind.options()}:
            raise PluginError(f"{kind.__name__}.{attribute} must have no annotation: it is not an option.")
        if not isinstance(getattr(method, attribute, None), wanted):
            raise PluginError(f"{kind.__name__} needs the class attribute {attribute}, a {wanted.__name__}.")
    for option in kind.options():
        if option.name in ("l1", "l2") or hasattr(Method, option.name):
            raise PluginError(
                f"{kind.__name__} cannot have an option named {option.name}: the core uses that name."
            )
    if method.task is Task.PREDICTION_INTERVALS and not method.takes & (Takes.BUDGET | Takes.COVERAGE):
        raise PluginError(f"{kind.__name__}.takes needs Takes.BUDGET or Takes.COVERAGE.")
    return method.configured({})


def _check_dataclass(kind: type) -> None:
    if "__dataclass_fields__" not in vars(kind):
        raise PluginError(f"{kind.__name__} needs the decorator @dataclass(frozen=True).")


def _class_of(item: object) -> type:
    return item if isinstance(item, type) else type(item)


@cache
def _entry_points() -> tuple[tuple[str, metadata.EntryPoint], ...]:
    """Built-ins first, so that no one can take their names. Scanning the disk costs more than a small fit."""
    found = [(entry.dist.name if entry.dist else "?", entry) for entry in metadata.entry_points(group=GROUP)]
    return tuple(sorted(found, key=lambda pair: (pair[0] != GROUP, pair[0])))


def _run_file(file: Path) -> ModuleType:
    """The file as a module that is not importable, so that its classes travel to workers by value."""
    module = ModuleType(f"intframe_file_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module
