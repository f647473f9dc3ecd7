"""Reading a study file, whose keys are the flags of `compare`. All of it is checked before the first fit."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from intframe.api.flags import Given
from intframe.api.studies.design import Design, Experiment
from intframe.contract import InputError
from intframe.contract.notes import collecting, note
from intframe.data.arrays import as_table, is_frame
from intframe.data.reading import read_table
from intframe.data.roles import BESIDE_X
from intframe.fit.constraints import parse_constraints
from intframe.fit.validation import validated
from intframe.registry import Registry
from intframe.settings import ABOUT, About, flag

_TEXT, _TEXTS = About("text"), About("text, or a list of texts", repeats=True)
_WHOLE, _SWITCH = About("a whole number of 0 or more", int), About("true or false", bool)
_NUMBER, _NUMBERS = About("a number", float), About("a number, or a list of numbers", float, repeats=True)
_PAIRS = About("a table such as { loss = 'squared' }", dict, repeats=True)
_KINDS = {str: _TEXT, int: _WHOLE, bool: _SWITCH, float: _NUMBER, tuple: _NUMBER, dict: _PAIRS}
_ACCEPTED: dict[type, Any] = {str: str | Real | Path, float: Real, int: Integral, bool: bool}

_SETTINGS = {
    flag(name).removeprefix("--"): name
    for name, about in ABOUT.items()
    if about.flag is not None and name not in ("method", "n_jobs")
}
_OF_THE_STUDY = {"title": _TEXT, "plugin": _TEXTS, "jobs": About("a number", int), "scheduler": _TEXT}
KEYS: Mapping[str, About] = {
    **{key: _KINDS[ABOUT[name].kind] for key, name in _SETTINGS.items()},
    **{key: _TEXTS for key, name in _SETTINGS.items() if ABOUT[name].repeats and ABOUT[name].kind is str},
    **dict.fromkeys(("file", "name", "methods", "folds", "metric", "sep", "decimal", "sheet"), _TEXT),
    **dict.fromkeys(("target", "lower", "upper", "censored", "censoring", "event", *BESIDE_X), _TEXT),
    **dict.fromkeys(("features", "ignore", "na"), _TEXTS),
    **dict.fromkeys(("splits", "header-row", "skip-rows", "skip-footer"), _WHOLE),
    **dict.fromkeys(("budgets", "relative-budgets", "not-na"), _NUMBERS),
    **dict.fromkeys(("no-header", "tune-once"), _SWITCH),
    "encoding": _TEXT,
    "relative-budget": _NUMBER,
    "dates": About("day-first or month-first", choices=("day-first", "month-first")),
    "blank-ends": About("open", choices=("open",)),
    **_OF_THE_STUDY,
}
"""What each key takes."""
_GOALS = {"budget", "budgets", "relative-budget", "relative-budgets", "coverage"}
_ALTERNATIVES = (_GOALS, {"splits", "folds"})
"""A table that has one of these takes none of the others from the top of the file."""


@dataclass(frozen=True)
class StudyFile:
    """A checked study. `shared` has the keys at the top, and `tables` those of each table."""

    shared: Mapping[str, Any]
    tables: Sequence[Mapping[str, Any]]
    experiments: Sequence[Experiment]
    plugin_files: Sequence[Path]
    inputs: Sequence[Path]

    def where(self, jobs: int | None, scheduler: str | None) -> tuple[int, str | None]:
        """The processes and the scheduler. If the caller gives either, the file's are set aside."""
        if jobs is None and scheduler is None:
            jobs, scheduler = self.shared.get("jobs"), self.shared.get("scheduler")
        return 1 if jobs is None else jobs, scheduler


def read_study(
    source: str | Path | Mapping[str, Any], data: str | Path | None, plugin_files: Sequence[str]
) -> StudyFile:
    """Read the file and its tables. Paths are from the file's folder; those of tables from any `data`."""
    if isinstance(source, Mapping):
        stated, place, home, inputs = dict(source), "the study", Path(), []
    else:
        stated, place, home, inputs = _toml(Path(source)), str(source), Path(source).parent, [Path(source)]
    tables = stated.pop("table", None)
    tables = [tables] if isinstance(tables, Mapping) else tables
    shared = _checked(stated, place)
    if not (isinstance(tables, list) and tables and all(isinstance(each, Mapping) for each in tables)):
        raise InputError(f"In {place}, give each table a section [[table]], with its file and target.")
    tables = [_checked(each, f"table {number} of {place}") for number, each in enumerate(tables, 1)]

    with _naming(place, "plugin"):
        files = [*map(Path, plugin_files), *(home / name for name in shared.get("plugin", ()))]
        files = list(dict.fromkeys(file.resolve() for file in files))
        registry = Registry.installed(files)
    note(*map(str, registry.broken))
    experiments: list[Experiment] = []
    for number, own in enumerate(tables, 1):
        where = f"table {number} of {place}"
        for key in own.keys() & _OF_THE_STUDY.keys():
            raise InputError(f"In {where}, the key {key!r} is for the whole study. Put it above the tables.")
        replaced = {key for keys in _ALTERNATIVES if keys & own.keys() for key in keys}
        keys = {key: value for key, value in shared.items() if key not in replaced} | own
        if "file" not in keys:
            raise InputError(f"In {where}, the key 'file' is missing. Give it as in file = \"houses.csv\".")
        flags, file = _flags(keys), keys["file"]
        with _naming(where, "file"):
            if isinstance(file, str):
                inputs.append(Path(home if data is None else data) / file)
            table = read_table(inputs[-1], flags.reading) if isinstance(file, str) else as_table(file)
        name = keys.get("name") or (Path(file.removesuffix(".gz")).stem if isinstance(file, str) else "table")
        name += f" ({number})" * any(each.name == name for each in experiments)
        with _naming(where, keys), collecting() as notes:
            experiment = Design.of_flags(registry, table, flags).set_up(keys.get("tune-once", False), name)
            _check_methods(experiment)
        note(*(f"{name}: {text}" for text in notes))
        experiments.append(experiment)
    return StudyFile(shared, tables, experiments, files, [*inputs, *files])


def _check_methods(experiment: Experiment) -> None:
    """Refuse what would fail on every split, and which `compare` would report as a failed method."""
    for label, recipe in experiment.methods.items():
        if isinstance(recipe, str):
            raise InputError(f"{label!r} cannot run. {recipe}")
        if all(basis.identity for basis in recipe.bases):  # Other terms have no names before a fit.
            parse_constraints(recipe.settings.constraints, experiment.rows.names, recipe.task.constrained)


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise InputError(f"{str(path)!r} is not valid TOML: {error}.") from error


def _checked(stated: Mapping[str, Any], place: str) -> dict[str, Any]:
    """The keys with dashes, and their values as flags give them. Each is checked on its own."""
    keys: dict[str, Any] = {}
    for written, value in stated.items():
        if (key := str(written).replace("_", "-")) not in KEYS:
            near = get_close_matches(key.lower(), [*KEYS, "table"], 1)
            remedy = f"Did you mean {near[0]}?" if near else "The keys are the flags of `intframe compare`."
            raise InputError(f"In {place}, there is no key {written!r}. {remedy}")
        if key in keys:
            raise InputError(f"In {place}, the key {key!r} is given twice. Give it once.")
        with _naming(place, written):
            keys[key] = _value(key, value)
            validated(_flags({key: keys[key]}).settings)
    return keys


def _value(key: str, given: Any) -> Any:
    """The value as its flag would have it. A number stands for its text, and one value for a list of one."""
    if (key == "file" and is_frame(given)) or (key == "methods" and isinstance(given, list | tuple)):
        return given  # Python may give a frame, and Method objects.
    about = KEYS[key]
    values = given if about.repeats and isinstance(given, list | tuple) else [given]
    if about.kind is dict and isinstance(given, Mapping):
        values = [f"{name}={value}" for name, value in given.items()]
    kind = str if about.kind is dict else about.kind
    for value in values:
        fits = isinstance(value, _ACCEPTED[kind]) and isinstance(value, bool) == (kind is bool)
        if not fits or value not in (about.choices or [value]) or (about is _WHOLE and value < 0):
            raise InputError(f"It takes {about.help}, not {given!r}.")
    return tuple(map(kind, values)) if about.repeats else kind(given)


def _flags(keys: Mapping[str, Any]) -> Given:
    """The keys under the command line's names for them. A key such as `no-calibrate` is negated."""
    given = {_SETTINGS.get(key, key.replace("-", "_")): value for key, value in keys.items()}
    return Given(given | {name: not given[name] for name in given if name in ABOUT and ABOUT[name].negated})


@contextmanager
def _naming(place: str, keys: str | Mapping[str, Any]) -> Iterator[None]:
    """Put the place before an error, and its key: the one given, or those whose value the error quotes."""
    try:
        yield
    except InputError as error:
        named = [keys] if isinstance(keys, str) else [key for key in keys if _quotes(error, keys[key])]
        at = f", at the key {' or '.join(map(repr, named))}" * bool(named)
        # The keys are flags, in Python too.
        raise InputError(f"In {place}{at}: {error.with_flags()}") from error


def _quotes(error: InputError, value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(_quotes(error, each) for each in value)
    words = [value, *re.split("[:=,]", value)] if isinstance(value, str) else []
    return any(repr(word) in error.message.partition("Did you mean")[0] for word in words)
