"""Finding plugins through pluggy, checking their form, and naming them when they fail."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import pluggy

from intframe.contract import Basis, Calibrator, Method, Metric, Solver, Takes, Task
from intframe.contract.errors import InputError, IntframeError, PluginError, SolveError, did_you_mean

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
            offered = _offered_by(load(), name)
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

    def describe(self, item: Any) -> dict[str, Any]:
        """Any plugin as a plain record."""
        record: dict[str, Any] = {"name": item.name, "distribution": self.distribution(item)}
        if isinstance(item, Method | Metric):
            record["task"] = str(item.task)
        record["description"] = inspect.getdoc(item) or ""
        if isinstance(item, Method):
            record["takes"] = [str(k.name).lower().replace("_", "-") for k in Takes if not item.refusal(k)]
        record["options"] = [
            {"name": option.name, "default": option.default, "values": option.values, "help": option.help}
            for option in (item.options() if hasattr(item, "configured") else ())
        ]
        return record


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


installed = cache(Registry.installed)
"""The registry that Python's calls share, since making one is slow beside a small fit. Do not add to it."""


def checked(kind: str, item: Any) -> Any:
    """A plugin in the form that the core uses, if it keeps the contract.

    That is a class for a basis or a calibrator, whose instances are fitted, and an instance for the rest.
    """
    base, own, is_fitted = KINDS[kind][1], _class_of(item), kind in ("bases", "calibrators")
    if not issubclass(own, base):
        raise PluginError(f"{item!r} is not a subclass of intframe.contract.{base.__name__}.")
    if is_fitted and item is not own:
        raise PluginError(f"Give the class {own.__name__}. Each fit makes its own instance.")
    if is_dataclass(base) and "__dataclass_fields__" not in vars(own):
        raise PluginError(f"{own.__name__} needs the decorator @dataclass(frozen=True).")
    item = own() if item is own and not is_fitted else item
    for attribute, wanted in (("name", str), ("task", Task), ("takes", Takes)):
        needed = attribute == "name" or attribute in base.__annotations__
        if needed and not isinstance(getattr(item, attribute, None), wanted):
            raise PluginError(f"{own.__name__} needs the class attribute {attribute}, a {wanted.__name__}.")
    if not isinstance(item, Method):
        return item
    for option in item.options():
        if option.name in ("l1", "l2", "name", "task") or hasattr(Method, option.name):
            raise PluginError(
                f"{own.__name__} cannot have an option named {option.name}: the core uses that name. "
                "Rename it, or if it is a class attribute, leave out its annotation."
            )
    if item.task is Task.PREDICTION_INTERVALS and not item.takes & (Takes.BUDGET | Takes.COVERAGE):
        raise PluginError(f"{own.__name__}.takes needs Takes.BUDGET or Takes.COVERAGE.")
    return item.configured({})


@contextmanager
def blaming(providers: Mapping[str, str]) -> Iterator[None]:
    """Put a broken contract or an unexpected exception down to the plugins in use that are not built in.

    `providers` gives the distribution of a "method NAME", a "basis NAME" and so on.
    """
    outside = [f"{name} from {source}" for name, source in providers.items() if source.split(".")[0] != GROUP]
    suspects = f"The {' or the '.join(outside)}"
    try:
        yield
    except PluginError as error:
        if not outside or isinstance(error.__cause__, PluginError):
            raise
        raise PluginError(f"{suspects} breaks the plugin contract. {error.message}") from error
    except (IntframeError, MemoryError):
        raise
    except Exception as error:
        lines = traceback.extract_tb(error.__traceback__)
        libraries = sys.prefix, sys.base_prefix, str(Path(__file__).parent)
        last = ([line for line in lines if not line.filename.startswith(libraries)] or lines)[-1]
        failure = f"failed at {Path(last.filename).name}:{last.lineno} with {type(error).__name__}: {error}"
        if outside:
            raise SolveError(f"{suspects} {failure}") from error
        raise SolveError(f"intframe {failure}. This is a bug in its core; please report it.") from error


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
