"""From what the user states to one table's part in a study: its rows, splits, methods and budgets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from intframe.api.evaluation import row_values
from intframe.contract import Dataset, InputError, IntervalHooks, Method, Option, Takes, either, setting
from intframe.contract.notes import note, quietly
from intframe.contract.sampling import Fold, sample, weighted_quantile
from intframe.data.roles import Roles
from intframe.data.schema import Schema, learn_schema
from intframe.data.table import Table
from intframe.fit.dependence import with_related_rows
from intframe.fit.recipe import Recipe
from intframe.fit.scaling import Scaling
from intframe.fit.splitters import RandomSplitter, TimeSplitter, split_rows
from intframe.fit.task import LearningTask
from intframe.registry import Registry
from intframe.settings import Settings
from intframe.tasks import TASKS, usual_task
from intframe.tasks.recipes import make_recipe, penalty, validated

CONSTANT = "constant"
AT_EQUAL_WIDTH = "error_at_equal_width"

_DEFAULT_SPLITS, _MAX_SPLITS = 5, 1_000
GOALS = ("budgets", "relative_budgets", "relative_budget", "budget", "coverage")
_CURVE_METHODS = ("surrogate", "direct")
_REFERENCE = Settings(method="sqrconf", coverage=0.9, calibrate=False)
"""The fit to a whole table whose mean width is the unit of its relative budgets."""

_PENALTIES = {"l1": Takes.L1, "l2": Takes.L2}
_OWN_SETTINGS: Mapping[str, Callable[[str], object]] = {
    **{name: partial(penalty, name) for name in _PENALTIES},
    **dict.fromkeys(("solver", "basis", "calibration"), str),
    "time_limit": Option("time_limit", float, None, low=0).read,
    "gap": Option("gap", float, 0.0, low=0, high=1).read,
    "log_target": Option("log_target", bool, False).read,
}
"""The settings that one method may carry, and how each is read from text."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """The rows, and which methods are tested on which of them.

    Attributes
    ----------
    splits : dict
        By each split's number or stored name, the masks of its training rows and of its test rows.
    methods : dict
        By label, each method's recipe or the reason that it has none. The constant comes last.
    sizes : tuple
        The budgets as the user gave them, or None alone if the goal is no budget.
    reference : Recipe or None
        If the sizes are relative, the fit that gives their `unit`. The runner makes it.
    tunes_once : bool
        Whether a method is tuned once on each split for all the budgets, as in `curve`.
    metric : str or None
        The one that the user wants the differences tested on.
    """

    schema: Schema
    rows: Dataset
    splits: Mapping[int | str, Fold]
    methods: Mapping[str, Recipe | str]
    sizes: tuple[float | None, ...]
    reference: Recipe | None
    tunes_once: bool
    metric: str | None
    name: str = ""
    unit: float = 1.0

    def budget(self, size: float | None) -> float | None:
        """One of the `sizes` as a mean width in the target's units."""
        return float(f"{size * self.unit:.12g}") if size and self.reference else size

    @property
    def recipes(self) -> dict[str, Recipe]:
        """Those of the methods that have one."""
        return {label: recipe for label, recipe in self.methods.items() if isinstance(recipe, Recipe)}

    @property
    def shared(self) -> Recipe:
        """The constant's recipe, which holds the task, the goal and the seed of all."""
        return self.recipes[CONSTANT]

    @property
    def first(self) -> Method:
        """The method under whose loss all risks are taken, so that they can stand side by side."""
        return next(iter(self.recipes.values())).method

    @property
    def signs(self) -> dict[str, int]:
        """For each metric that differences can be tested on, 1 if less is better, and else -1."""
        signs = {metric.name: -1 if metric.greater_is_better else 1 for metric in self.shared.metrics}
        signs = {"error": 1, "mean_width": 1} if self.tunes_once else signs
        return signs | ({AT_EQUAL_WIDTH: 1} if "mean_width" in signs else {})


@dataclass(frozen=True, eq=False)
class Design:
    """The keywords that `compare` and `curve` have beyond those of a fit, as the user gave them."""

    methods: Any = None
    splits: Any = None
    folds: Any = None
    shuffle: bool = False
    budgets: Any = None
    relative_budgets: Any = None
    relative_budget: Any = None
    metric: str | None = None
    tune_once: bool = False

    def set_up(
        self,
        registry: Registry,
        table: Table,
        roles: Roles,
        settings: Settings,
        adapt: Callable[[Recipe], Recipe] = lambda recipe: recipe,
    ) -> Experiment:
        """Check all that can be checked without a fit, read the columns, and split the rows.

        All methods share the `settings`. `adapt` finishes each recipe, for what only Python can give.
        """
        _refuse_what_is_for_one_fit(settings := validated(settings))
        sizes, relative = self._sizes(settings)
        if sizes or self.tune_once:
            settings = replace(settings, budget=0.0)  # Each job puts its own in the place of this one.
        entries = _CURVE_METHODS if self.methods is None and self.tune_once else self.methods
        methods = _methods(registry, entries, settings, partial(usual_task, table, roles, settings))
        recipes = {label: adapt(each) for label, each in methods.items() if isinstance(each, Recipe)}
        shared = recipes[CONSTANT]
        # All methods get the same features, so a column that one wants beside them is a feature of none.
        beside = dict.fromkeys(name for recipe in recipes.values() for name in recipe.method.side_columns())
        roles = replace(shared.roles(roles), side_columns=tuple(beside))
        schema, rows = learn_schema(table, roles, shared.task.kind)
        if any(recipe.follows_drift for recipe in recipes.values()):
            rows = rows if len(rows.times) else replace(rows, times=np.arange(len(rows), dtype=float))
            note("A calibration that follows drift sees no test outcome here. backtest feeds it those.")
        _refuse_rows_that_none_takes(schema, rows, list(recipes.values()))
        if self.tune_once and not sizes:
            exact = any(IntervalHooks.of(recipe.method).zero_one for recipe in recipes.values())
            sizes = _usual_budgets(shared.target.closed(rows), exact)
        terms = {name: getattr(settings, name) for name in ("basis", "terms", "around")}
        reference = make_recipe(registry, replace(_REFERENCE, **terms)) if relative else None
        splits = self._splits(table, rows, shared.seed)
        experiment = Experiment(
            schema, rows, splits, methods | recipes, sizes or (None,), reference, self.tune_once, self.metric
        )
        if self.metric is not None and str(self.metric) not in experiment.signs:
            known = ", ".join(experiment.signs)
            raise InputError(f"{setting('metric')} must be one of {known}, not {self.metric!r}.")
        return experiment

    def _sizes(self, settings: Settings) -> tuple[tuple[float, ...], bool]:
        """The budgets that were given, in order and without repeats; and whether they are relative."""
        stated = vars(settings) | vars(self)
        name, *others = [name for name in GOALS if stated[name] is not None] or [""]
        if others:
            raise InputError(f"Give {setting(name)} or {setting(others[0])}, not both.")
        if self.tune_once and name in ("budget", "coverage"):
            raise InputError(f"A curve has many budgets. Give {setting('budgets')}, not {setting(name)}.")
        if name in ("", "coverage"):
            return (), False
        given, relative = stated[name], name.startswith("relative")
        sizes = list(given) if name.endswith("budgets") and np.iterable(given) else [given]
        if not sizes or not all(isinstance(size, Real) and 0 <= float(size) < np.inf for size in sizes):
            what = "multiples of a width" if relative else "mean widths"
            raise InputError(f"{setting(name)} takes {what}, each of 0 or more, not {given!r}.")
        return tuple(sorted(set(map(float, sizes)))), relative

    def _splits(self, table: Table, rows: Dataset, seed: int) -> dict[int | str, Fold]:
        rows.require_repeated("a comparison on held-out rows")
        if self.shuffle and (self.folds is not None or len(rows.times)):
            raise InputError(f"Folds and splits in time are not random. Leave out {setting('shuffle')}.")
        if self.folds is None:
            count = _DEFAULT_SPLITS if self.splits is None else self.splits
            splits = _fresh_splits(rows, count, seed, self.shuffle)
        elif self.splits is None:
            splits = _stored_splits(rows, row_values(table, self.folds, "folds")[table.rows_at(rows.places)])
        else:
            raise InputError(f"Give {setting('splits')} or {setting('folds')}, not both.")
        if not splits:
            raise InputError("A split needs at least two rows, groups or times. Give more.")
        return splits


class _Entry(NamedTuple):
    """A method as the user named it, such as `surrogate:l2=0:widths=clipped`. `method` is None for `auto`."""

    label: str
    method: Method | None
    options: dict[str, Any]
    settings: dict[str, Any]

    @property
    def option_names(self) -> set[str]:
        return {"fixed"} if self.method is None else {option.name for option in self.method.options()}


def _methods(
    registry: Registry, given: object, settings: Settings, usual: Callable[[], LearningTask]
) -> dict[str, Recipe | str]:
    """Each method's recipe or the reason that it has none, by label, and last the constant's.

    They are `given` as a list, as text with commas, or as None for those of the `usual` task. A shared option
    or penalty goes to the methods that take it.
    """
    if given is None:
        given = dict.fromkeys([*(task := usual()).compared, task.default_method])
    if isinstance(given, str):
        given = [entry for entry in given.split(",") if entry.strip()]
    entries = [_parsed(registry, entry) for entry in (given if isinstance(given, Iterable) else [given])]
    tasks = {entry.method.task: entry.label for entry in entries if entry.method}
    if len(tasks) > 1 or not entries:
        mixed = "".join(f" {label} is for {task}." for task, label in tasks.items())
        raise InputError(f"Name one or more methods, all for one task.{mixed}")
    task = TASKS[next(iter(tasks))] if tasks else usual()
    shared = {str(key).replace("-", "_"): value for key, value in (settings.options or {}).items()}
    plugins = (*registry.bases.values(), *registry.calibrators.values())
    for_all = {
        each.name: shared[each.name] for own in plugins for each in own.options() if each.name in shared
    }
    for key in shared.keys() - for_all.keys() - {name for entry in entries for name in entry.option_names}:
        raise InputError(f"None of these methods has the option {key!r}. `intframe methods NAME` lists them.")

    def recipe(own: Mapping[str, Any]) -> Recipe | str:
        options = settings.solver_options if own.get("solver", settings.solver) == settings.solver else None
        try:
            return make_recipe(registry, replace(settings, solver_options=options, **own), task)
        except InputError as error:
            return error.message

    constant = {"method": task.constant, "options": None, "l1": 0, "l2": 0, "constraints": None}
    found: dict[str, Recipe | str] = {}
    for entry in entries:
        label = entry.label
        while label in found or label == CONSTANT:
            label += "'"
        options = {name: shared[name] for name in entry.option_names & shared.keys()} | entry.options
        own: dict[str, Any] = {"method": "auto", "options": for_all | options or None}
        if entry.method:
            own = {"method": (method := entry.method.configured(options)), "options": for_all or None}
            own |= {name: 0 for name, kind in _PENALTIES.items() if method.refusal(kind)}
        found[label] = recipe(own | entry.settings)
        # What not even the constant can take is a mistake, which is better found before the others have run.
        if isinstance(reason := found[label], str) and isinstance(recipe(entry.settings | constant), str):
            raise InputError(
                f"{setting('methods', entry.label)} cannot run. " * bool(entry.settings) + reason
            )
    if isinstance(plain := recipe(constant | {"basis": "linear", "solver": "auto"}), str):
        raise InputError(plain)
    return found | {CONSTANT: plain}


def _parsed(registry: Registry, given: object) -> _Entry:
    if isinstance(given, Method) or (isinstance(given, type) and issubclass(given, Method)):
        return _Entry((method := registry.method(given)).name, method, {}, {})
    if not isinstance(given, str):
        raise InputError(
            "methods takes names such as 'direct' or 'surrogate:l2=0:basis=rbf', and Method objects, but one "
            f"is of the type {type(given).__name__}. Give an estimator's keywords beside the methods."
        )
    name, *pairs = (part.strip() for part in given.split(":"))
    entry = _Entry(given.strip(), None if name == "auto" else registry.method(name), {}, {})
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if (key := key.replace("-", "_")) in entry.options | entry.settings:
            raise InputError(f"{setting('methods', given)} gives {key!r} twice. Give it once.")
        if equals and key in entry.option_names:
            entry.options[key] = value
        elif equals and key in _OWN_SETTINGS:
            entry.settings[key] = _OWN_SETTINGS[key](value)
        else:
            raise InputError(
                f"The method {name} has no option {pair!r}, in {setting('methods', given)}. After a colon, "
                f"give KEY=VALUE for one of {', '.join([*sorted(entry.option_names), *_OWN_SETTINGS])}."
            )
    return entry


def _refuse_rows_that_none_takes(schema: Schema, rows: Dataset, recipes: Sequence[Recipe]) -> None:
    """Make the checks with which a fit begins, on the whole table. The constant's recipe is the last."""
    for recipe in recipes:
        try:
            quietly(split_rows, schema, rows, recipe)
            return
        except InputError as error:
            reason = error.message
    raise InputError(f"No method can run, not even a constant. {reason}")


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


def _usual_budgets(rows: Dataset, few_misses: bool) -> tuple[float, ...]:
    """Eight round budgets, up to 1.6 times the band that holds 90% of the rows around least squares.

    With `few_misses` they run from the band that holds 73% to that of 98%. These leave the exact optimum
    about 20% to 1% of misses, which is the first paper's range, and where it can be proved.
    """
    rows = rows.take(np.isfinite(rows.lower) & np.isfinite(rows.upper))
    if not len(rows):
        raise InputError(
            "Every target is open, so no interval can cover one. "
            f"Close the ends with {setting('min')} and {setting('max')}."
        )
    rows = rows.take(sample(len(rows), 10_000))
    problem = Scaling.learn(rows).problem(rows)
    middle = np.clip((problem.lower + problem.upper) / 2, -50, 50)
    needed = 2 * problem.reach(problem.design @ np.linalg.lstsq(problem.design, middle)[0])
    low, usual, high = (
        max(weighted_quantile(needed, problem.weights, share), 0.01) * problem.unit
        for share in (0.73, 0.9, 0.98)
    )
    if few_misses:
        # Heavy tails would spread the budgets too thinly, and ties would make them all one.
        return tuple(float(f"{each:.3g}") for each in np.geomspace(low, np.clip(high, 1.5 * low, 3 * low), 8))
    step = float(f"{usual / 5:.2g}")
    return tuple(float(f"{step * multiple:.6g}") for multiple in range(1, 9))


def _fresh_splits(rows: Dataset, count: Any, seed: int, shuffle: bool) -> dict[int | str, Fold]:
    """Random fifths, of which five test every row once; or in time, later stretches after all before."""
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= _MAX_SPLITS:
        raise InputError(f"{setting('splits')} takes a whole number from 1 to {_MAX_SPLITS}, not {count!r}.")
    if len(rows.times):
        # Fewer than four splits test on the last fifths, so that they too train on most of the rows.
        return dict(enumerate(TimeSplitter(False).folds(rows, max(int(count), 4))[-int(count) :], 1))
    # Whatever the methods are, so that adding one leaves the splits as they were.
    if not len(rows.groups):
        rows, kept_together = with_related_rows(rows, by_order=not shuffle)
        if kept_together:
            remedy = "" if shuffle else f" To ignore the order of the rows, give {setting('shuffle', True)}."
            note(f"Some rows are related, so each split keeps {kept_together}.{remedy}")
    rounds = (RandomSplitter(seed + 1 + turn).folds(rows, 5) for turn in range(count))
    return dict(enumerate(islice(chain.from_iterable(rounds), int(count)), 1))


def _stored_splits(rows: Dataset, stored: Any) -> dict[int | str, Fold]:
    """Each fold against the others; or in time, against the rows before it."""
    names, codes = np.unique(stored.astype(str), return_inverse=True)
    if "" in names:
        raise InputError(f"The fold is blank on {rows.where(stored == '')}. Give every row a fold.")
    if not 2 <= len(names) <= _MAX_SPLITS:
        raise InputError(f"There are {len(names)} different folds. Give from 2 to {_MAX_SPLITS}.")
    splits: dict[int | str, Fold] = {}
    for code, name in enumerate(names.tolist()):
        test = codes == code
        if len(rows.groups) and (divided := test & np.isin(rows.groups, rows.groups[~test])).any():
            raise InputError(
                f"The folds divide a group, on {rows.where(divided)}. "
                f"Leave out {setting('folds')} or {setting('groups')}."
            )
        training = rows.times < rows.times[test].min() if len(rows.times) else ~test
        if len(rows.times) and (~test & ~training & (rows.times < rows.times[test].max())).any():
            raise InputError(
                f"The fold {name!r} is no stretch of time, so it cannot be tested on earlier rows alone. "
                f"Leave out {setting('folds')}{either(' or time', ' or --time')}."
            )
        if training.any():
            splits[name] = training, test
    return splits
