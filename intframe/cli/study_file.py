"""A study, from its file or dict to its folder.

Its keys are flags, so Python's `study` is here, beside the command line.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from intframe.api.fitting import Source
from intframe.api.page import Page
from intframe.api.studies import reports
from intframe.api.studies.design import GOALS, Design, Experiment
from intframe.api.studies.results import COUNTS, Comparison, study_findings, study_rows
from intframe.api.studies.runner import Cache, Runner, versions
from intframe.api.tables import Record, TextTable, flat_table, save_table
from intframe.cli.flags import Flags
from intframe.cli.options import STUDY_KEYS, flag_values, read_keys
from intframe.contract import InputError
from intframe.contract.errors import collecting, has_extra, issuing_warnings, note, noted, with_flags
from intframe.data import arrays, writing
from intframe.data.reading import read_table
from intframe.fit.constraints import parse_constraints
from intframe.registry import Registry
from intframe.tasks.recipes import validated

if TYPE_CHECKING:
    import pandas as pd

Keys = Mapping[str, Any]
Results = tuple[list[Record], Record, list[str | TextTable]]
"""The rows of runs.csv, the findings, and those as text."""

_KEY_OF = {each.name: each.opts[-1].lstrip("-") for each in STUDY_KEYS.params}
_RUNNING = ("jobs", "scheduler")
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
    given = Flags({"source": source, "output": folder, "data": data, "jobs": jobs, "scheduler": scheduler})
    try:
        rows, findings, _ = run_file(given)
    except click.UsageError as error:
        raise InputError(error.message) from error
    runs: pd.DataFrame = flat_table(rows)
    runs.attrs.update(findings)
    return runs


def run_file(given: Flags, **shown: Any) -> Results:
    """Check the keys and the tables, make the fits that the folder lacks, and write the results there.

    `given` holds the flags of `study`, and `shown` the runner's callbacks for progress.
    Paths are from the file's folder.
    """
    source, folder = given.get("source"), Path(given.get("output"))
    if isinstance(source, Mapping):
        top, place, home, inputs = dict(source), "the study", Path(), []
    else:
        top, place, home, inputs = read_keys(source), str(source), Path(source).parent, [Path(source)]
    tables = top.pop("table", None)
    tables = [tables] if isinstance(tables, Mapping) else tables
    if not (isinstance(tables, list) and tables and all(isinstance(each, Mapping) for each in tables)):
        raise InputError(f"In {place}, give each table a section [[table]], with its file and target.")
    shared = _parsed(top, place)
    with _naming(place, "plugin"):
        files = [*map(Path, given.plugins), *(home / name for name in shared.get("plugin", ()))]
        registry = Flags({}, files := list(dict.fromkeys(file.resolve() for file in files))).registry

    experiments: list[Experiment] = []
    for number, own in enumerate(tables, 1):
        where = f"table {number} of {place}"
        flags = Flags(_over(shared, _parsed(own, where), where))
        with _naming(where, "file"):
            if isinstance(file := flags.get("file"), str):
                inputs.append(Path(given.get("data", home), file))
                table, name = read_table(inputs[-1], flags.reading), Path(file.removesuffix(".gz")).stem
            else:
                table, name = arrays.as_table(file), "table"
        name = flags.get("name") or name
        name += f" ({number})" * any(each.name == name for each in experiments)
        with _naming(where, flags.given), collecting() as notes:
            experiments.append(replace(_experiment(flags, registry, Source(table, flags.roles)), name=name))
            _check_methods(experiments[-1])
        note(*(f"{name}: {text}" for text in notes))

    # If the caller says where to run, the file's own keys for that are set aside.
    running = given.among(_RUNNING) or Flags(shared).among(_RUNNING)
    runner = Runner(**running, **shown, spell=with_flags, cache=Cache(folder / "fits", files))
    with writing.reported(folder):
        (folder / "fits").mkdir(parents=True, exist_ok=True)
        (lock := folder / "fits" / "lock").open("a").close()
    for name in "runs.csv", "table.tex", "table.md", "report.html":
        writing.check_output(folder / name, [*inputs, *files])
    found = runner.run(*experiments)
    # Two runs on one folder take turns here, so that its files are all of the same run.
    with writing.rewriting(lock):
        return _write(folder, found, top, tables)


def run_flags(flags: Flags, tune_once: bool = False) -> Comparison:
    """The comparison that a command line of `compare` or `curve` states."""
    shown = flags.progress
    runner = Runner(flags.get("jobs", 1), flags.get("scheduler"), shown.report, shown.advance, with_flags)
    return runner.run(_experiment(flags, flags.registry, flags.source(), tune_once=tune_once))[0]


def _experiment(flags: Flags, registry: Registry, source: Source, **more: Any) -> Experiment:
    design = Design(**flags.among(each.name for each in fields(Design)), **more)
    return design.set_up(registry, source, flags.settings)


def _write(folder: Path, found: Sequence[Comparison], top: Keys, tables: Sequence[Keys]) -> Results:
    """Write the results. The page also shows the keys, at the `top` and of the `tables`."""
    rows, findings = study_rows(found), study_findings(found)
    tests, proofs = findings["tests"], findings["proofs"]
    tested, proved = [*reports.study_tests(found, tests)], [*reports.study_proofs(found, proofs)]
    table, figures = reports.study_table(found, tests), reports.study_figures(found, tests)
    for name in "runs.csv", "table.tex", "table.md":
        save_table(folder / name, table, rows)
    if not has_extra("plot"):
        note('There are no figures, because matplotlib is not installed. Run pip install ".[plot]".')
    for name, figure in figures.items():
        if figure and has_extra("plot"):
            figure.save(folder / f"figure-{name}.pdf")
        else:  # An earlier run's would contradict the other files.
            (folder / f"figure-{name}.pdf").unlink(missing_ok=True)

    set_up = [
        [t.name, len(t.rows), len(t.splits), t.shared.seed, t.unit if t.reference else None, _listed(own)]
        for t, own in zip((each.experiment for each in found), tables, strict=True)
    ]
    sections: dict[str, Any] = {
        "Results": [table, figures["budgets"], figures["tables"]],
        "Tests": [figures["ranks"], *tested],
        "Proofs": proved,
        "Warnings": noted(),
        "How it was run": [
            f"For all tables: {_listed(top) or 'no keys'}",
            TextTable(["table", "rows", "splits", "seed", "unit of budgets", "its own keys"], set_up, 6),
            "Versions: " + ", ".join(map(" ".join, versions().items())) + ".",
        ],
    }
    failed = f"{findings['failed']} of the {len(rows)} fits failed. The warnings below say why."
    page = Page(top.get("title", "Study"), failed * bool(findings["failed"]), sections, with_flags)
    page.save(folder / "report.html")
    counts = ", ".join(f"{findings[kind]:,} {kind}" for kind in COUNTS)
    return rows, findings, [table, *tested, *proved, f"Fits: {counts}. See {folder / 'report.html'}."]


def _listed(keys: Keys) -> str:
    """The keys on one line, but for a frame that Python gave."""
    return "; ".join(f"{key} = {value!r}" for key, value in keys.items() if not arrays.is_frame(value))


def _parsed(keys: Keys, place: str) -> dict[str, Any]:
    """The values that the keys' flags would have, by click's names for those. Each is checked on its own."""
    # Python may give a frame, and Method objects, which have no words.
    given = {"file": keys["file"]} if arrays.is_frame(keys.get("file")) else {}
    given |= {"methods": keys["methods"]} if isinstance(keys.get("methods"), list | tuple) else {}
    values = flag_values({key: keys[key] for key in keys if key not in given}, STUDY_KEYS, place)
    for name, value in values.items():
        with _naming(place, name):
            given[name] = STUDY_KEYS.make_context(None, [], default_map={name: value}).params[name]
            validated(Flags({name: given[name]}).settings)
    return given


def _over(shared: Keys, own: Keys, place: str) -> Keys:
    """A table's own values, over those at the top of the file."""
    for key in own.keys() & {"title", "plugin", *_RUNNING}:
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
            parse_constraints(recipe.settings.constraints, experiment.rows.names, recipe.task.outputs)


@contextmanager
def _naming(place: str, given: str | Keys) -> Iterator[None]:
    """Put the place before an error, and its key: the one named, or those whose value the error quotes."""
    try:
        yield
    except (InputError, click.UsageError) as error:
        names = [given] if isinstance(given, str) else [k for k in given if _quotes(error.message, given[k])]
        at = f", at the key {' or '.join(repr(_KEY_OF[name]) for name in names)}" if names else ""
        # The keys are flags, in Python too.
        raise InputError(f"In {place}{at}: {with_flags(error.message)}") from error


def _quotes(message: str, value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(_quotes(message, each) for each in value)
    words = [value, *re.split("[:=,]", value)] if isinstance(value, str) else []
    return any(repr(word) in message.partition("Did you mean")[0] for word in words)
