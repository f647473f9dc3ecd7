"""Finding methods and solvers through pluggy."""

import difflib
import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import pluggy

from intframe.contract import InputError, Method, PluginError, Solver, Takes, Task, hooks

GROUP = "intframe"
"""The entry-point group, and the distribution of the built-in plugins."""


@dataclass(frozen=True)
class Broken:
    """A plugin, or a part of one, that was left out."""

    plugin: str
    distribution: str
    error: str

    def __str__(self) -> str:
        return f"The plugin {self.plugin} from {self.distribution} is broken: {self.error}"


class Registry:
    """Methods and solvers by name. A broken plugin is listed in `broken`, and harms nothing else."""

    def __init__(self) -> None:
        self.methods: dict[str, Method] = {}
        self.solvers: dict[str, Solver] = {}
        self.bases: dict[str, Any] = {}
        self.broken: list[Broken] = []
        self._distributions: dict[type, str] = {}
        self._manager = pluggy.PluginManager(GROUP)
        self._manager.add_hookspecs(hooks)

    @classmethod
    def installed(cls, files: Iterable[str | Path] = ()) -> Self:
        """Every installed plugin, and those in `files`. A broken file is an error, since it was asked for."""
        registry = cls()
        # One at a time: pluggy's own loader stops at the first that fails.
        for distribution, entry in _entry_points():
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
            methods, solvers = self._offered_by(load(), f"{distribution}:{name}")
        except (Exception, SystemExit) as error:
            self.broken.append(Broken(name, distribution, f"{type(error).__name__}: {error}"))
            return
        offered: list[Method | Solver] = [*methods, *solvers]
        for item in offered:
            holder = (self.methods if isinstance(item, Method) else self.solvers).get(item.name)
            if holder is not None or item.name in ("auto", "constant"):
                owner = GROUP if holder is None else self.distribution(holder)
                error_text = (
                    f"the name {item.name!r} is already taken by {owner}. Load it once, or rename it."
                )
                self.broken.append(Broken(name, distribution, error_text))
                continue
            self._distributions[type(item)] = distribution
            if isinstance(item, Method):
                self.methods[item.name] = item
            else:
                self.solvers[item.name] = item

    def method(self, name: str) -> Method:
        """The named method, with its default options."""
        if name in self.methods:
            return self.methods[name]
        near = difflib.get_close_matches(str(name).lower(), self.methods, 1)
        hint = f"Did you mean {near[0]}?" if near else f"The methods are {', '.join(self.methods)}."
        raise InputError(" ".join([f"There is no method {name!r}.", hint, *map(str, self.broken)]))

    def distribution(self, item: Method | Solver) -> str:
        """Where a method or solver came from; its module, if it is not registered."""
        return self._distributions.get(type(item), type(item).__module__)

    def describe(self, method: Method) -> dict[str, Any]:
        """The method as a plain record."""
        return {
            "name": method.name,
            "task": str(method.task),
            "distribution": self.distribution(method),
            "description": inspect.getdoc(method) or "",
            "takes": [str(kind.name).lower().replace("_", "-") for kind in Takes if not method.refusal(kind)],
            "options": [
                {"name": option.name, "default": option.default, "values": option.values, "help": option.help}
                for option in method.options()
            ],
        }

    def _offered_by(self, plugin: object, key: str) -> tuple[list[Method], list[Solver]]:
        self._manager.register(plugin, key)
        try:
            self._manager.check_pending()
            if not self._manager.get_hookcallers(plugin):
                raise PluginError("it has no intframe_methods or intframe_solvers marked with @hookimpl.")
            classes = [item for items in self._manager.hook.intframe_methods() for item in items]
            self.bases |= {item.name: item for items in self._manager.hook.intframe_bases() for item in items}
            solvers = [item for items in self._manager.hook.intframe_solvers() for item in items]
        finally:
            self._manager.unregister(name=key)
        for solver in solvers:
            if not isinstance(solver, Solver) or not isinstance(getattr(solver, "name", None), str):
                raise PluginError(f"{solver!r} is not an instance of Solver with a name.")
        return [checked_method(item) for item in classes], solvers


def checked_method(method: object) -> Method:
    """An instance of the method, which may be given as a class, if it keeps the contract."""
    method = method() if isinstance(method, type) and issubclass(method, Method) else method
    if not isinstance(method, Method):
        raise PluginError(f"{method!r} is not a subclass of intframe.contract.Method.")
    kind = type(method)
    if "__dataclass_fields__" not in vars(kind):
        raise PluginError(f"{kind.__name__} needs the decorator @dataclass(frozen=True).")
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
