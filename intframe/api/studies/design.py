"""From what the user states to one table's part in a study: its rows, splits, methods and budgets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from numbers import Integral, Real
from typing import Any

import numpy as np

from intframe.api.evaluation import row_values
from intframe.api.fitting import Source
from intframe.contract import Dataset, IntervalHooks, Loss, Method, Option, Takes, TargetHooks, Tunable
from intframe.contract.errors import InputError, distinct, note, quietly, setting
from intframe.contract.sampling import Fold, sample, weighted_quantile
from intframe.data.schema import Schema, learn_schema
from intframe.fit.recipe import Recipe
from intframe.fit.scaling import Scaling
from intframe.fit.splitters import folds_in_time, random_folds, split_rows, with_related_rows
from intframe.registry import Registry
from intframe.settings import Settings
from intframe.tasks import TASKS, usual_task
from intframe.tasks.recipes import make_recipe, validated

CONSTANT = "constant"
AT_EQUAL_WIDTH = "error_at_equal_width"

_MAX_SPLITS = 1_000
GOALS = ("budgets", "relative_budgets", "relative_budget", "budget", "coverage")
_CURVE_METHODS = ("surrogate", "direct")
_REFERENCE = Settings(method="sqrconf", coverage=0.9, calibrate=False)
"""The fit to a whole table whose mean width is the unit of its relative budgets."""

_PENALTIES = {"l1": Takes.L1, "l2": Takes.L2}
_OWN_SETTINGS = {"l1": Tunable, "l2": Tunable, "solver": str, "basis": str, "calibration": str}
_OWN_SETTINGS |= {"time_limit": float, "gap": float, "log_target": bool}
"""Those that one method may carry, with their types."""
_FOR_ONE_FIT = {
    "method": "Give a list as methods.",
    "estimator": "Put its predictions for rows that it has not seen in a column, and name that in around.",
    "solver_log": "Use fit.",
}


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

    @property
    def budgets(self) -> dict[float | None, float | None]:
        """The `sizes`, by the mean widths that they stand for in the target's units."""
        return {float(f"{x * self.unit:.12g}") if x and self.reference else x: x for x in self.sizes}

    @property
    def recipes(self) -> dict[str, Recipe]:
        """Those of the methods that have one."""
        return {label: recipe for label, recipe in self.methods.items() if isinstance(recipe, Recipe)}

    @property
    def shared(self) -> Recipe:
        """The constant's recipe, which holds the task, the goal and the seed of all."""
        return self.recipes[CONSTANT]

    @property
    def loss(self) -> Loss:
        """The first method's, under which all risks are taken so that they can stand side by side."""
        return TargetHooks.of(next(iter(self.recipes.values())).method).residual_loss()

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

    def set_up(self, registry: Registry, source: Source, settings: Settings) -> Experiment:
        """Check all that can be checked without a fit, read the columns, and split the rows.

        All methods share the `settings`.
        """
        settings = validated(settings)
        for name, remedy in _FOR_ONE_FIT.items():
            if getattr(settings, name) is not None:
                raise InputError(f"A study makes many fits, and takes no {setting(name)}. {remedy}")
        sizes, relative = self._sizes(settings)
        if self.tune_once or sizes != (None,):
            settings = replace(settings, budget=0.0)  # Each job puts its own in the place of this one.
        entries = _CURVE_METHODS if self.methods is None and self.tune_once else self.methods
        methods = _methods(registry, source, entries, settings)
        recipes = {label: each for label, each in methods.items() if isinstance(each, Recipe)}
        shared = recipes[CONSTANT]
        if len(shared.settings.levels) > 1:
            raise InputError(f"A study is of one {setting('coverage')}. Run it once for each level.")
        # All methods get the same features, so a column that one wants beside them is a feature of none.
        beside = dict.fromkeys(name for recipe in recipes.values() for name in recipe.method.side_columns())
        roles = replace(shared.roles(source.roles), side_columns=tuple(beside))
        schema, rows = learn_schema(source.table, roles, shared.task.kind)
        if any(recipe.follows_drift for recipe in recipes.values()):
            rows = rows if len(rows.times) else replace(rows, times=np.arange(len(rows), dtype=float))
            note("A calibration that follows drift sees no test outcome here. backtest feeds it those.")
        _refuse_rows_that_none_takes(schema, rows, list(recipes.values()))
        if self.tune_once and sizes == (None,):
            exact = any(IntervalHooks.of(recipe.method).zero_one for recipe in recipes.values())
            sizes = _usual_budgets(shared.task.targets(rows, shared.target, shared.method, settings), exact)
        terms = {name: getattr(settings, name) for name in ("basis", "terms", "around")}
        reference = make_recipe(registry, replace(_REFERENCE, **terms)) if relative else None
        splits = self._splits(source, rows, shared.seed)
        experiment = Experiment(schema, rows, splits, methods, sizes, reference, self.tune_once, self.metric)
        if self.metric is not None and str(self.metric) not in experiment.signs:
            known = ", ".join(experiment.signs)
            raise InputError(f"{setting('metric')} must be one of {known}, not {self.metric!r}.")
        return experiment

    def _sizes(self, settings: Settings) -> tuple[tuple[float | None, ...], bool]:
        """The budgets that were given, in order and without repeats; and whether they are relative."""
        stated = vars(settings) | vars(self)
        name, *others = [name for name in GOALS if stated[name] is not None] or [""]
        if others:
            raise InputError(f"Give {setting(name)} or {setting(others[0])}, not both.")
        if self.tune_once and name in ("budget", "coverage"):
            raise InputError(f"A curve has many budgets. Give {setting('budgets')}, not {setting(name)}.")
        if name in ("", "coverage"):
            return (None,), False
        given, relative = stated[name], name.startswith("relative")
        sizes = list(given) if name.endswith("budgets") and np.iterable(given) else [given]
        if not sizes or not all(isinstance(size, Real) and 0 <= float(size) < np.inf for size in sizes):
            what = "multiples of a width" if relative else "mean widths"
            raise InputError(f"{setting(name)} takes {what}, each of 0 or more, not {given!r}.")
        return tuple(sorted(set(map(float, sizes)))), relative

    def _splits(self, source: Source, rows: Dataset, seed: int) -> dict[int | str, Fold]:
        rows.require_repeated("a comparison on held-out rows")
        if self.shuffle and (self.folds is not None or len(rows.times)):
            raise InputError(f"Folds and splits in time are not random. Leave out {setting('shuffle')}.")
        if self.folds is None:
            splits = _fresh_splits(rows, 5 if self.splits is None else self.splits, seed, self.shuffle)
        elif self.splits is None:
            stored = row_values(source.table, self.folds, "folds")
            splits = _stored_splits(rows, stored[source.table.rows_at(rows.places)].astype(str))
        else:
            raise InputError(f"Give {setting('splits')} or {setting('folds')}, not both.")
        if not splits:
            raise InputError("A split needs at least two rows, groups or times. Give more.")
        return splits


def _methods(registry: Registry, source: Source, given: Any, settings: Settings) -> dict[str, Recipe | str]:
    """Each method's recipe or the reason that it has none, by label, and last the constant's.

    They are `given` as a list, as text with commas, or as None for those of the table's usual task. A shared
    option or penalty goes to the methods that take it.
    """
    usual = partial(usual_task, source.table, source.roles, settings)
    if given is None:
        given = dict.fromkeys([*(task := usual()).compared, task.default_method])
    if isinstance(given, str):
        given = [entry for entry in given.split(",") if entry.strip()]
    entries = [_parsed(registry, entry) for entry in (given if isinstance(given, Iterable) else [given])]
    tasks = {method.task: label for label, method, _ in entries if method}
    if len(tasks) > 1 or not entries:
        mixed = "".join(f" {label} is for {task}." for task, label in tasks.items())
        raise InputError(f"Name one or more methods, all for one task.{mixed}")
    task = TASKS[next(iter(tasks))] if tasks else usual()
    shared = {str(key).replace("-", "_"): value for key, value in (settings.options or {}).items()}
    plugins = _option_names(*registry.bases.values(), *registry.calibrators.values())
    for key in shared.keys() - plugins - _option_names(*(method for _, method, _ in entries)):
        raise InputError(f"None of these methods has the option {key!r}. `intframe methods NAME` lists them.")

    def recipe(own: Mapping[str, Any]) -> Recipe | str:
        options = settings.solver_options if own.get("solver", settings.solver) == settings.solver else None
        try:
            made = make_recipe(registry, replace(settings, solver_options=options, **own), task)
        except InputError as error:
            return error.message
        return made.with_arguments(source.X, source.y, source.groups)

    constant = {"method": task.constant, "options": None, "l1": 0, "l2": 0, "constraints": None}
    found: dict[str, Recipe | str] = {}
    for label, method, own in entries:
        names = _option_names(method)
        options = {key: value for key, value in (shared | own).items() if key in names | plugins}
        own = {key: value for key, value in own.items() if key not in names}
        dropped = {name: 0 for name, kind in _PENALTIES.items() if method and method.refusal(kind)}
        if method:  # This refuses a bad value of an option.
            method.configured({key: options[key] for key in names & options.keys()})
        made = recipe({"method": method or "auto", "options": options or None} | dropped | own)
        # What not even the constant can take is a mistake, which is better found before the others have run.
        if isinstance(made, str) and isinstance(recipe(own | constant), str):
            raise InputError(f"{setting('methods', label)} cannot run. " * bool(own) + made)
        found[distinct([CONSTANT, *found, label], "'")[-1]] = made
    if isinstance(made := recipe(constant | {"basis": "linear", "solver": "auto"}), str):
        raise InputError(made)
    return found | {CONSTANT: made}


def _parsed(registry: Registry, entry: object) -> tuple[str, Method | None, dict[str, Any]]:
    """Of an entry such as `surrogate:l2=0:widths=clipped`: its label, its method and its own keys.

    The method of `auto` is None.
    """
    if isinstance(entry, Method) or (isinstance(entry, type) and issubclass(entry, Method)):
        return registry.method(entry).name, registry.method(entry), {}
    if not isinstance(entry, str):
        raise InputError(f"methods takes names such as 'svr:l2=0', and Method objects, not {entry!r}.")
    name, *pairs = (part.strip() for part in entry.split(":"))
    method, own = None if name == "auto" else registry.method(name), dict[str, Any]()
    options = sorted(_option_names(method))
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if (key := key.replace("-", "_")) in own:
            raise InputError(f"{setting('methods', entry)} gives {key!r} twice. Give it once.")
        if not equals or key not in (*options, *_OWN_SETTINGS):
            raise InputError(
                f"The method {name} has no option {pair!r}, in {setting('methods', entry)}. "
                f"After a colon, give KEY=VALUE for one of {', '.join([*options, *_OWN_SETTINGS])}."
            )
        own[key] = value if key in options else Option(key, _OWN_SETTINGS[key], None, low=0).read(value)
    return entry.strip(), method, own


def _option_names(*plugins: Any) -> set[str]:
    """Those of methods, bases or calibrators. None stands for `auto`."""
    names = {option.name for plugin in plugins if plugin is not None for option in plugin.options()}
    return names | {"fixed"} if None in plugins else names


def _refuse_rows_that_none_takes(schema: Schema, rows: Dataset, recipes: Sequence[Recipe]) -> None:
    """Make the checks with which a fit begins, on the whole table. The constant's recipe is the last."""
    for recipe in recipes:
        try:
            quietly(split_rows, schema, rows, recipe)
            return
        except InputError as error:
            reason = error.message
    raise InputError(f"No method can run, not even a constant. {reason}")


def _usual_budgets(rows: Dataset, few_misses: bool) -> tuple[float, ...]:
    """Eight round budgets, up to 1.6 times the band that holds 90% of the rows around least squares.

    With `few_misses` they run from the band that holds 73% to that of 98%. These leave the exact optimum
    about 20% to 1% of misses, which is the first paper's range, and where it can be proved.
    """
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
        return dict(enumerate(folds_in_time(rows, max(int(count), 4))[-int(count) :], 1))
    # Whatever the methods are, so that adding one leaves the splits as they were.
    if not len(rows.groups):
        rows, kept_together = with_related_rows(rows, by_order=not shuffle)
        if kept_together:
            remedy = "" if shuffle else f" To ignore the order of the rows, give {setting('shuffle', True)}."
            note(f"Some rows are related, so each split keeps {kept_together}.{remedy}")
    rounds = (random_folds(rows, 5, seed + 1 + turn) for turn in range(count))
    return dict(enumerate(islice(chain.from_iterable(rounds), int(count)), 1))


def _stored_splits(rows: Dataset, stored: Any) -> dict[int | str, Fold]:
    """Each fold against the others; or in time, against the rows before it."""
    names, codes = np.unique(stored, return_inverse=True)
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
                f"Leave out {setting('folds')} or {setting('time')}."
            )
        if training.any():
            splits[name] = training, test
    return splits
