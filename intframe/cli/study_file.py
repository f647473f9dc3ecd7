"""A study from a file or a dict. Its keys are flags, so Python's `study` is here, beside the command line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from intframe.api.studies.cache import Cache
from intframe.api.studies.design import GOALS, Design, Experiment
from intframe.api.studies.folder import Keys, run_study
from intframe.api.studies.results import Findings, flat_table
from intframe.api.studies.runner import Runner
from intframe.cli.flags import Flags
from intframe.cli.options import flag_values, read_keys
from intframe.cli.study_options import KEYS
from intframe.contract import InputError
from intframe.contract.errors import with_flags
from intframe.contract.notes import collecting, issuing_warnings, note
from intframe.data.arrays import as_table, is_frame
from intframe.data.reading import read_table
from intframe.data.table import Table
from intframe.fit.constraints import parse_constraints
from intframe.registry import Registry
from intframe.tasks.recipes import validated

if TYPE_CHECKING:
    import pandas as pd

_KEY_OF = {each.name: each.opts[-1].lstrip("-") for each in KEYS.params}
_OF_THE_STUDY = {"title", "plugin", "jobs", "scheduler"}
_ALTERNATIVES = ({*GOALS}, {"splits", "folds"})
"""A table that has one of these takes none of the others from the top of the file."""


@issuing_warnings()
def study(
    source: str | Path | Mapping[str, Any],
    folder: str | Path,
    *,
    data: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> "pd.DataFrame":
    """Run methods on several tables, and write the tables, figures and tests that a paper needs.

    Each fit is kept in the folder as it ends, so a second call makes only those that are missing or outdated.

    Parameters
    ----------
    source : str, Path or dict
        A study file, or a dict of its keys. In a dict, a table's ``file`` may be a DataFrame, and ``methods``
        may hold `Method` objects.
    folder : str or Path
        Gets ``runs.csv``, ``report.html``, ``table.tex``, ``table.md`` and the figures.
    data : str or Path, optional
        The folder of the tables' files. By default it is the study file's, and for a dict the current one.
    jobs, scheduler : optional
        As for `compare`.

    Returns
    -------
    DataFrame
        One row for each table, budget, method and split. ``attrs`` has the counts ``fitted``, ``reused`` and
        ``failed``, the ``tests`` over the tables, and the ``proofs``.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"x": range(40), "y": [each % 7 for each in range(40)]})
    >>> keys = {"methods": ["svr"], "budget": 4, "l2": 0, "table": [{"file": frame, "target": "y"}]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [study(keys | {"splits": splits}, folder).attrs["reused"] for splits in (2, 3)]
    [0, 4]
    """
    findings = run_file(source, Flags({"folder": folder, "data": data, "jobs": jobs, "scheduler": scheduler}))
    runs: pd.DataFrame = flat_table(findings.rows())
    runs.attrs.update(findings.counts, tests=findings.tests, proofs=findings.proofs)
    return runs


def run_file(source: str | Path | Keys, given: Flags, plugins: Sequence[str] = (), **shown: Any) -> Findings:
    """Check the keys and the tables, and run the study. Paths are from the file's folder.

    `given` holds the flags of `study`, and `shown` the runner's callbacks for progress.
    """
    if isinstance(source, Mapping):
        top, place, home, inputs = dict(source), "the study", Path(), []
    else:
        with _as_input_error():
            top, place, home, inputs = read_keys(source), str(source), Path(source).parent, [Path(source)]
    tables = top.pop("table", None)
    tables = [tables] if isinstance(tables, Mapping) else tables
    if not (isinstance(tables, list) and tables and all(isinstance(each, Mapping) for each in tables)):
        raise InputError(f"In {place}, give each table a section [[table]], with its file and target.")
    shared = _parsed(top, place)
    with _naming(place, "plugin"):
        files = [*map(Path, plugins), *(home / name for name in shared.get("plugin", ()))]
        files = list(dict.fromkeys(file.resolve() for file in files))
        registry = Registry.installed(files)
    note(*map(str, registry.broken))

    experiments: dict[Experiment, Keys] = {}
    for number, own in enumerate(tables, 1):
        where = f"table {number} of {place}"
        flags = Flags(_over(shared, _parsed(own, where), where))
        with _naming(where, "file"):
            if isinstance(file := flags.get("file"), str):
                inputs.append(Path(given.get("data", home), file))
                table, name = read_table(inputs[-1], flags.reading), Path(file.removesuffix(".gz")).stem
            else:
                table, name = as_table(file), "table"
        name = flags.get("name") or name
        name += f" ({number})" * any(each.name == name for each in experiments)
        with _naming(where, flags.given), collecting() as notes:
            _check_methods(experiment := replace(experiment_of(flags, registry, table), name=name))
        experiments[experiment] = own
        note(*(f"{name}: {text}" for text in notes))

    # If the caller says where to run, the file's own keys for that are set aside.
    running = given.among(["jobs", "scheduler"]) or Flags(shared).among(["jobs", "scheduler"])
    folder = Path(given.get("folder"))
    runner = Runner(**running, **shown, spell=with_flags, cache=Cache(folder / "fits", files))
    return run_study(experiments, top, runner, folder, [*inputs, *files])


def experiment_of(flags: Flags, registry: Registry, table: Table, **more: Any) -> Experiment:
    """The experiment that a command line, or a table's keys, state."""
    design = Design(**flags.among(each.name for each in fields(Design)), **more)
    return design.set_up(registry, table, flags.roles, flags.settings)


def _parsed(keys: Keys, place: str) -> dict[str, Any]:
    """The values that the keys' flags would have, by click's names for those. Each is checked on its own."""
    # Python may give a frame, and Method objects, which have no words.
    given = {"file": keys["file"]} if is_frame(keys.get("file")) else {}
    given |= {"methods": keys["methods"]} if isinstance(keys.get("methods"), list | tuple) else {}
    with _as_input_error():
        values = flag_values({key: keys[key] for key in keys if key not in given}, KEYS, place)
    for name, value in values.items():
        with _naming(place, name), _as_input_error():
            given[name] = KEYS.make_context(None, [], default_map={name: value}).params[name]
            validated(Flags({name: given[name]}).settings)
    return given


def _over(shared: Keys, own: Keys, place: str) -> Keys:
    """A table's own values, over those at the top of the file."""
    for key in own.keys() & _OF_THE_STUDY:
        raise InputError(f"In {place}, the key {key!r} is for the whole study. Put it above the tables.")
    if "file" not in {*shared, *own}:
        raise InputError(f"In {place}, the key 'file' is missing. Give it as in file = \"houses.csv\".")
    replaced = {name for names in _ALTERNATIVES if names & own.keys() for name in names}
    return {name: value for name, value in shared.items() if name not in replaced} | dict(own)


def _check_methods(experiment: Experiment) -> None:
    """Refuse what would fail on every split, and which `compare` would report as a failed method."""
    for label, recipe in experiment.methods.items():
        if isinstance(recipe, str):
            raise InputError(f"{label!r} cannot run. {recipe}")
        if all(basis.identity for basis in recipe.bases):  # Other terms have no names before a fit.
            parse_constraints(recipe.settings.constraints, experiment.rows.names, recipe.task.constrained)


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        raise InputError(error.message) from error


@contextmanager
def _naming(place: str, given: str | Keys) -> Iterator[None]:
    """Put the place before an error, and its key: the one named, or those whose value the error quotes."""
    try:
        yield
    except InputError as error:
        names = [given] if isinstance(given, str) else [name for name in given if _quotes(error, given[name])]
        at = f", at the key {' or '.join(repr(_KEY_OF[name]) for name in names)}" if names else ""
        # The keys are flags, in Python too.
        raise InputError(f"In {place}{at}: {error.with_flags()}") from error


def _quotes(error: InputError, value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(_quotes(error, each) for each in value)
    words = [value, *re.split("[:=,]", value)] if isinstance(value, str) else []
    return any(repr(word) in error.message.partition("Did you mean")[0] for word in words)
