"""What `compare` and `curve` share: the entrants, the splits, and means over splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import InputError, Mask, Method, Takes
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.contract.sampling import folds
from intframe.io.roles import Roles
from intframe.io.table import Table
from intframe.preprocessing.schema import Schema, prepare
from intframe.recipe import Recipe, make_recipe, penalty
from intframe.registry import Registry
from intframe.settings import Settings
from intframe.tasks import TASKS
from intframe.tasks.base import Metrics, finite

DEFAULT_SPLITS = 5
MAX_SPLITS = 1_000

Entry = str | Method | type[Method]
"""A method, or its name with any options of its own: `minimin:loss=squared:margin=cv`."""


@dataclass(frozen=True, eq=False)
class Design:
    """A study as the user states it.

    Attributes:
        entries: the methods; None for the usual ones.
        settings: shared by all methods.
        splits, folds: a number of random splits, or (n,) each table row's stored fold.
    """

    registry: Registry
    table: Table
    roles: Roles
    entries: Sequence[Entry] | None
    settings: Settings
    splits: int | None = None
    folds: NDArray[Any] | None = None

    def set_up(self, usual: Sequence[str], notes: Notes) -> tuple["Study", dict[str, Recipe | str]]:
        """The study and its `entrants`."""
        field = entrants(self.registry, usual if self.entries is None else self.entries, self.settings, notes)
        shared = baseline(field)
        schema, rows = prepare(self.table, shared.roles(self.roles), shared.method.task, notes)
        stored = None if self.folds is None else self.folds[self.table.rows_at(rows.places)]
        return make_study(schema, rows, self.splits, stored, shared.seed), field


@dataclass(frozen=True, eq=False)
class Study:
    """The rows, and (m,) for each split the ones that it tests on."""

    schema: Schema
    rows: Dataset
    tests: Sequence[Mask]


def make_study(
    schema: Schema, rows: Dataset, splits: int | None, stored: NDArray[Any] | None, seed: int
) -> Study:
    """Split by the (m,) `stored` folds, or else into fifths: five splits use every row once as a test."""
    if stored is not None and splits is not None:
        raise InputError("Give --splits or --folds, not both.")
    if stored is None:
        count = DEFAULT_SPLITS if splits is None else splits
        if not 1 <= count <= MAX_SPLITS:
            raise InputError(f"The number of splits must be from 1 to {MAX_SPLITS}, not {count}.")
        rounds = (folds(len(rows), 5, rows.groups, rows.labels, seed + 1 + turn) for turn in range(count))
        tests = list(islice(chain.from_iterable(rounds), count))
        if not tests:
            raise InputError("A split needs at least two rows or groups. Give more.")
        return Study(schema, rows, tests)

    names, codes = np.unique(stored.astype(str), return_inverse=True)
    if "" in names:
        raise InputError(f"The fold is blank on {rows.where(stored == '')}. Give every row a fold.")
    if not 2 <= len(names) <= MAX_SPLITS:
        raise InputError(f"There are {len(names)} different folds. Give from 2 to {MAX_SPLITS}.")
    tests = [codes == code for code in range(len(names))]
    for test in tests if len(rows.groups) else ():
        if (divided := test & np.isin(rows.groups, rows.groups[~test])).any():
            raise InputError(
                f"The folds divide a group, on {rows.where(divided)}. Leave out --folds or --group."
            )
    return Study(schema, rows, tests)


def parse_entry(registry: Registry, entry: Entry) -> tuple[str, Method, dict[str, str]]:
    """An entry's label, its method, and its own options."""
    if not isinstance(entry, str):
        return entry.name, registry.method(entry), {}
    name, *pairs = entry.strip().split(":")
    return (
        entry.strip(),
        registry.method(name),
        {key: value for key, _, value in (p.partition("=") for p in pairs)},
    )


def entrants(
    registry: Registry, entries: Sequence[Entry], settings: Settings, notes: Notes
) -> dict[str, Recipe | str]:
    """Each entry's settings or the reason that it has none, by label, and last the constant's.

    A shared option or penalty goes to the methods that take it.
    """
    parsed = [parse_entry(registry, entry) for entry in entries]
    tasks = {method.task: label for label, method, _ in parsed}
    if len(tasks) != 1:
        mixed = ", ".join(f"{label} is for {task}" for task, label in tasks.items())
        raise InputError(f"Name one or more methods, all for one task. {mixed}{'.' * bool(mixed)}".strip())
    shared = {str(key).replace("-", "_"): value for key, value in (settings.options or {}).items()}
    for key in shared.keys() - {option.name for _, method, _ in parsed for option in method.options()}:
        raise InputError(
            f"None of these methods has the option {key!r}. `intframe methods NAME` lists theirs."
        )
    # Whatever is wrong for the constant is wrong for all, and stops the whole study.
    plain = replace(
        settings, method=TASKS[next(iter(tasks))].constant, options=None, l1=0, l2=0, constraints=None
    )
    make_recipe(registry, plain)
    constant = make_recipe(registry, replace(plain, basis=Settings.basis))

    found: dict[str, Recipe | str] = {}
    for label, method, own in parsed:
        while label in found:
            label += "'"
        options = {option.name: shared[option.name] for option in method.options() if option.name in shared}
        method = method.configured(options | own)
        given: dict[str, Any] = {**vars(settings), "method": method, "options": None}
        for name, kind in (("l1", Takes.L1), ("l2", Takes.L2)):
            if penalty(name, given.get(name) or 0) and (reason := method.refusal(kind)):
                given[name] = 0
                notes.add(f"{label} runs without the {name} penalty, because {reason}.")
        try:
            found[label] = make_recipe(registry, Settings(**given))
        except InputError as error:
            found[label] = error.message
    return found | {constant.method.name: constant}


def baseline(field: Mapping[str, Recipe | str]) -> Recipe:
    """The constant's settings, which hold the goal and the seed that all entrants share."""
    settings = field["constant"]
    assert isinstance(settings, Recipe)
    return settings


def averaged(by_split: Sequence[Metrics]) -> Metrics:
    """The mean of each metric over the splits, and its standard error as `<name>_se`."""
    summary: Metrics = {}
    for name in by_split[0] if by_split else ():
        values = np.array([metrics.get(name) for metrics in by_split], float)
        summary[name] = finite(values.mean())
        summary[f"{name}_se"] = finite(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return summary
