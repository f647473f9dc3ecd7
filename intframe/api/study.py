"""What `compare` and `curve` start from: the rows, their splits and the entrants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.api.entrants import CONSTANT, Entry, entrants
from intframe.contract import Dataset, InputError, Mask, either, setting
from intframe.contract.notes import note
from intframe.data.roles import Roles
from intframe.data.schema import Schema, learn_schema
from intframe.data.table import Table
from intframe.fit.recipe import Recipe
from intframe.fit.splitters import RandomSplitter, TimeSplitter
from intframe.fit.task import LearningTask
from intframe.registry import Registry
from intframe.settings import Settings
from intframe.tasks import usual_task

DEFAULT_SPLITS = 5
MAX_SPLITS = 1_000


@dataclass(frozen=True, eq=False)
class Study:
    """The rows, and who is tested on which.

    Attributes
    ----------
    splits : dict
        By each split's number or stored name, the masks of its training rows and of its test rows.
    methods : dict
        By label, each entrant's recipe or the reason that it has none. The constant comes last.
    """

    schema: Schema
    rows: Dataset
    splits: Mapping[int | str, tuple[Mask, Mask]]
    methods: Mapping[str, Recipe | str]

    @property
    def shared(self) -> Recipe:
        """The constant's recipe, which holds the task, the goal and the seed of all."""
        recipe = self.methods[CONSTANT]
        assert isinstance(recipe, Recipe)
        return recipe

    @property
    def recipes(self) -> dict[str, Recipe]:
        """Those of the entrants that have one."""
        return {label: recipe for label, recipe in self.methods.items() if isinstance(recipe, Recipe)}

    def sides(self, split: int | str) -> tuple[Dataset, Dataset]:
        """A split's training rows and test rows."""
        training, test = self.splits[split]
        return self.rows.take(training), self.rows.take(test)


@dataclass(frozen=True, eq=False)
class Design:
    """A study as the user states it.

    Attributes
    ----------
    entries : sequence or None
        The methods; None for the usual ones.
    settings : Settings
        Shared by all methods.
    splits, folds
        A number of splits, or (n,) each table row's stored fold.
    adapt : callable
        Finishes each recipe, for what only a Python caller can give.
    """

    registry: Registry
    table: Table
    roles: Roles
    entries: Sequence[Entry] | None
    settings: Settings
    splits: int | None = None
    folds: NDArray[Any] | None = None
    adapt: Callable[[Recipe], Recipe] = lambda recipe: recipe

    def set_up(self, usual: Callable[[LearningTask], Sequence[str]]) -> Study:
        """The study. `usual` names the methods for a task, if the user has named none."""
        _refuse_what_is_for_one_fit(self.settings)

        def task() -> LearningTask:
            return usual_task(self.table, self.roles, self.settings)

        entries = usual(task()) if self.entries is None else self.entries
        methods = entrants(self.registry, entries, self.settings, task)
        recipes = {label: self.adapt(each) for label, each in methods.items() if isinstance(each, Recipe)}
        shared = recipes[CONSTANT]
        # All methods get the same features, so a column that one wants beside them is a feature of none.
        beside = dict.fromkeys(name for recipe in recipes.values() for name in recipe.method.side_columns())
        roles = replace(shared.roles(self.roles), side_columns=tuple(beside))
        schema, rows = learn_schema(self.table, roles, shared.task.kind)
        if any(recipe.follows_drift for recipe in recipes.values()):
            rows = rows if len(rows.times) else replace(rows, times=np.arange(len(rows), dtype=float))
            note("A calibration that follows drift sees no test outcome here. backtest feeds it those.")
        if self.folds is None:
            splits = _fresh_splits(rows, DEFAULT_SPLITS if self.splits is None else self.splits, shared.seed)
        elif self.splits is None:
            splits = _stored_splits(rows, self.folds[self.table.rows_at(rows.places)])
        else:
            raise InputError(f"Give {setting('splits')} or {setting('folds')}, not both.")
        return Study(schema, rows, splits, methods | recipes)


def _refuse_what_is_for_one_fit(settings: Settings) -> None:
    if settings.method is not None:
        raise InputError(f"A study takes methods, not method. Give methods=[{settings.method!r}].")
    if settings.estimator is not None:
        raise InputError(
            "A study does not fit your estimator again on each split. Put its predictions for rows that it "
            "has not seen in a column of X, and name that in around."
        )
    if settings.solver_log is not None:
        raise InputError(f"A study makes many fits, and {setting('solver_log')} is for one. Use fit.")
    if isinstance(settings.coverage, list | tuple | np.ndarray) and np.size(settings.coverage) > 1:
        raise InputError(f"A study is of one {setting('coverage')}. Run it once for each level.")


def _fresh_splits(rows: Dataset, count: object, seed: int) -> dict[int | str, tuple[Mask, Mask]]:
    """Random fifths, of which five test every row once; or in time, later stretches after all before."""
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= MAX_SPLITS:
        raise InputError(f"{setting('splits')} takes a whole number from 1 to {MAX_SPLITS}, not {count!r}.")
    if len(rows.times) and len(rows.groups):
        raise InputError(
            f"A split cannot keep both the order of time and whole groups. Leave out {setting('groups')}."
        )
    if len(rows.times):
        # Fewer than four splits test on the last fifths, so that they too train on most of the rows.
        found = TimeSplitter(False).folds(rows, max(int(count), 4))[-int(count) :]
    else:
        rounds = (RandomSplitter(seed + 1 + turn).folds(rows, 5) for turn in range(int(count)))
        found = list(islice(chain.from_iterable(rounds), int(count)))
    if not found:
        raise InputError("A split needs at least two rows, groups or times. Give more.")
    return dict(enumerate(found, 1))


def _stored_splits(rows: Dataset, stored: NDArray[Any]) -> dict[int | str, tuple[Mask, Mask]]:
    """Each fold against the others; or in time, against the rows before it."""
    names, codes = np.unique(stored.astype(str), return_inverse=True)
    if "" in names:
        raise InputError(f"The fold is blank on {rows.where(stored == '')}. Give every row a fold.")
    if not 2 <= len(names) <= MAX_SPLITS:
        raise InputError(f"There are {len(names)} different folds. Give from 2 to {MAX_SPLITS}.")
    splits: dict[int | str, tuple[Mask, Mask]] = {}
    for code, name in enumerate(names.tolist()):
        test = codes == code
        divided = test & np.isin(rows.groups, rows.groups[~test]) if len(rows.groups) else np.array(False)
        if divided.any():
            raise InputError(
                f"The folds divide a group, on {rows.where(divided)}. "
                f"Leave out {setting('folds')} or {setting('groups')}."
            )
        training = ~test
        if len(rows.times):
            training = rows.times < rows.times[test].min()
            if (~test & ~training & (rows.times < rows.times[test].max())).any():
                raise InputError(
                    f"The fold {name!r} is no stretch of time, so it cannot be tested on earlier rows alone. "
                    f"Leave out {setting('folds')}{either(' or time', ' or --time')}."
                )
        if training.any():
            splits[name] = training, test
    if not splits:
        raise InputError("A split needs at least two rows, groups or times. Give more.")
    return splits
