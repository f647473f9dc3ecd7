"""What a model learns about its table, so that new rows read as the training rows did."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from intframe.contract import Dataset, InputError, Task, either, setting
from intframe.contract.errors import distinct, note, note_rows
from intframe.data import column, inference, outcomes
from intframe.data.censoring import read_ends, roles_like_training, survival_roles
from intframe.data.features import Box, Category, Feature, Number, singles, spans, with_features
from intframe.data.notation import loosely
from intframe.data.outcomes import total_rows
from intframe.data.table import BESIDE_X, Roles, Table

Features = tuple[Feature, ...]


class Schema(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """The meaning of each column. It is part of the model file.

    Attributes
    ----------
    roles
        With the training table's spelling of each name.
    header
        All the training table's columns, in order.
    named
        Whether the training table named them.
    features
        What each column that the model uses becomes. `spans(features)` gives their places in `names`.
    na
        The user's own spellings of "missing".
    separator, decimal
        The training file's. With the same separator, 1.234 reads as it did there.
    classes, class_type
        A classifier's classes as text, and the type that they came in.
    time_day_first
        The order of day and month in the training file's times, if they had one.
    literal_strata
        The values of `calibrate_by` that keep their spelling, because another value is the same number.
    """

    task: Task
    roles: Roles
    header: tuple[str, ...]
    named: bool
    features: Features
    na: tuple[str, ...] = ()
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    classes: tuple[str, ...] = ()
    class_type: outcomes.ClassType = "text"
    time_day_first: bool | None = None
    literal_strata: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.roles.check_target()
        if len(self.class_values()) == 1:
            raise ValueError("a classifier has one class")

    @property
    def boxed(self) -> bool:
        """Whether the features are boxes, as a classifier's always are."""
        return self.roles.boxes or bool(self.classes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The encoded features' names, all different."""
        return distinct(name for feature in self.features for name in feature.names)

    @cached_property
    def dummies(self) -> tuple[tuple[int, int], ...]:
        """For each category, the first of its 0/1 features and the one after its last."""
        return tuple((own.start, own.stop) for one, own in spans(self.features) if isinstance(one, Category))

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The categories of each column that has them, and a classifier's classes."""
        levels = {one.column: one.values for one in self.features if isinstance(one, Category)}
        return levels | dict.fromkeys(self.roles.ends, self.classes)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the features are made from."""
        return tuple(one.column for one in singles(self.features))

    @property
    def expansion(self) -> int:
        """About how many features each column becomes."""
        return len(self.names) // max(len(self.inputs), 1)

    @property
    def offered(self) -> tuple[str, ...]:
        """The training table's columns but for the reserved ones: those of `X`, in Python."""
        return tuple(name for name in self.header if name not in self.roles.reserved)

    def class_values(self) -> NDArray[Any]:
        """(classes,) the classes in the type that they came in."""
        return outcomes.class_values(self.classes, self.class_type)

    def encode(self, table: Table) -> Dataset:
        """The features of every row, in order."""
        table, features = _align(self, self._like_training(table))
        if table.from_file:
            numbers = [one.column for one in singles(features) if isinstance(one, Number)]
            total_rows(table, numbers, self.levels, kept=True)
        rows = outcomes.bare_rows(table)
        if self.roles.missing == "error":
            outcomes.whole_rows(rows, table, features, "error")
        roles = self.roles if table.matches(self.roles.time or "") else replace(self.roles, time=None)
        return self.complete(rows, table, roles, features)

    def labelled(self, table: Table, roles: Roles | None = None) -> Dataset:
        """The rows that have a target, with it. `roles` names the target, weight and group anew."""
        whole = self._like_training(table)
        table, features = _align(self, whole)
        beside = whole if whole.appended else table  # Where the target, weight and group are.
        roles = self._roles_in(beside, roles)
        rows = outcomes.weighted_rows(beside, roles, self.levels)
        targets = beside.at(rows.places)
        if self.classes:
            rows = outcomes.with_labels(rows, targets.column(roles.ends[0]), self.classes, self.class_type)
        else:
            rows = outcomes.with_ends(rows, targets, roles_like_training(targets, roles, self.roles))
        if self.roles.missing != "impute":
            table = table.at(rows.places)
            rows = outcomes.whole_rows(rows, table, features, self.roles.missing)
        rows = outcomes.with_groups(rows, beside, roles.group)
        return self.complete(rows, table.at(rows.places), self.roles, features)

    def require(self, rows: Dataset, *roles: Literal["weight", "group"]) -> None:
        """Refuse labelled rows that lack the entries, the counts or these `roles` of the training rows."""
        given = [rows.weighted, len(rows.groups), len(rows.entries), len(rows.counts)]
        for (role, keyword), present in zip(BESIDE_X.items(), given, strict=True):
            if role in (*roles, "entry", "count") and (name := getattr(self.roles, role)) and not present:
                found = f"The model was fitted with {name!r} as each row's {role}, and these rows have none"
                raise InputError(f"{found}. {either(f'Pass {keyword}', f'Add the column {name!r}')}.")

    def with_targets(self, rows: Dataset, table: Table, roles: Roles | None = None) -> Dataset:
        """The encoded `rows` of the table, each with its target, which is (-inf, inf) where it is missing."""
        table = self._like_training(table)
        if not table.named and table.from_file and len(table.columns) == len(self.header):
            table = replace(table, columns=self.header)
        roles = roles_like_training(table, self._roles_in(table, roles), self.roles)
        lower, upper = read_ends(table, roles)
        absent = np.isnan(lower)
        note_rows("Rows without a target are taken to be open at both ends", int(absent.sum()))
        rows = replace(rows, lower=np.where(absent, -np.inf, lower), upper=np.where(absent, np.inf, upper))
        return outcomes.with_entries(rows, table, roles.entry)

    def complete(self, rows: Dataset, table: Table, roles: Roles, features: Features | None) -> Dataset:
        """The rows with their times, strata and features.

        New rows come with the `features` that `_align` found for their table, and training rows with None.
        """
        if not self.task.takes_counts:
            rows.require_repeated(str(self.task))
        rows = outcomes.with_context(rows, table, roles, self.time_day_first, self.literal_strata)
        rows = with_features(rows, table, features or self.features, self.boxed, new=features is not None)
        return replace(rows, names=self.names, classes=self.classes, dummies=self.dummies)

    def _like_training(self, table: Table) -> Table:
        """The table, read with what the training file showed about its notation."""
        notation = table.notation
        trained = self.decimal if notation.separator == self.separator or len(table.columns) == 1 else None
        notation = replace(notation, na=notation.na + self.na, not_na=self.roles.not_na, trained=trained)
        return replace(table, notation=notation)

    def _roles_in(self, table: Table, given: Roles | None) -> Roles:
        """The roles given, or else the stored ones, with each stored role of `BESIDE_X` that is there."""
        there = {key: name for key in BESIDE_X if (name := getattr(self.roles, key)) and table.matches(name)}
        found: dict[str, Any] = {role: getattr(given, role, None) or there.get(role) for role in BESIDE_X}
        return replace(given or self.roles, **found)


def learn_schema(table: Table, roles: Roles, task: Task) -> tuple[Schema, Dataset]:
    """Learn what the columns mean, and give the training rows."""
    table = replace(table, notation=replace(table.notation, not_na=roles.not_na))
    given, roles = roles, roles.resolve(table)
    if task.has_classes and (roles.flag or roles.target is None):
        raise InputError(f"A classifier needs one column of classes. Give {setting('target')} alone.")
    rows = outcomes.weighted_rows(table, roles, {})
    table = table.at(rows.places)
    if task.has_classes:
        classes, class_type = outcomes.learn_classes(labels := table.column(roles.ends[0]), table.from_file)
        rows = outcomes.with_labels(rows, labels, classes, class_type)
    else:
        classes, class_type, roles = (), "text", survival_roles(table, roles)
        rows = outcomes.with_ends(rows, table, roles)

    table = table.at(rows.places)
    learned = inference.learn_features(table, roles, rows.weights)
    if roles.missing != "impute":
        rows = outcomes.whole_rows(rows, table, learned, roles.missing)
    if len(rows) < len(table):  # What only the dropped rows held is forgotten.
        return learn_schema(table.at(np.unique(rows.places)), given, task)
    if len(classes) == 1:
        raise InputError(f"Column {roles.target!r} has one class, {classes[0]!r}. A classifier needs two.")

    # A stored index is no column of X, and nor is a flag that came in y.
    outside = (table.index - {f.column for f in learned}) | ({roles.event} & {*table.columns[table.width :]})
    notation = table.notation
    stored = [one if isinstance(one, Category) else one.rounded() for one in learned]
    schema = Schema(
        task=task,
        roles=roles,
        header=tuple(name for name in table.columns if name not in outside),
        named=table.named,
        features=inference.join_boxes(stored, table) if classes or roles.boxes else tuple(stored),
        classes=classes,
        class_type=class_type,
        literal_strata=outcomes.literal_strata(table, roles.strata),
        na=notation.na,
        separator=notation.separator,
    )
    rows = replace(rows, columns={c: outcomes.side_values(table.column(c)) for c in given.side_columns})
    rows = schema.complete(outcomes.with_groups(rows, table, roles.group), table, roles, None)
    inference.check_features(rows, table, schema.features, roles)
    # Only now has every column been read.
    marks = {notation.decimal} if notation.decimal else set(notation.decimals.values())
    decimal, order = marks.pop() if len(marks) == 1 else None, notation.day_firsts.get(roles.time or "")
    return structs.replace(schema, decimal=decimal, time_day_first=order), rows


def _align(schema: Schema, table: Table) -> tuple[Table, Features]:
    """The table with the model's names, and the features that read it.

    Columns with the model's names or integer labels are found in any order, and unnamed ones are matched by
    position. What was passed beside `X` is left out, so that it cannot be taken for a feature.
    """
    count = table.width
    table = replace(table, columns=table.columns[:count], cells=table.cells[:count], appended=0)
    features = _adapted(schema, table)
    absent = [one.column for one in singles(features) if not _has(schema, table, one.column)]
    if not absent and (table.named or table.numbered):
        return table, features
    names = _names_by_position(schema, table)
    if names is not None and not (table.named and (schema.named or table.from_file)):
        if table.named:
            note("The model was fitted without column names, so the columns were matched by position.")
        table = replace(table, columns=names)
        return table, _adapted(schema, table)
    if table.named:
        lacking = f"column{'s' * (len(absent) > 1)} {column.listed(absent)}"
        raise InputError(f"The model needs the {lacking}, which the table lacks. {table.advice(absent[0])}")
    if absent or not table.from_file:
        given, expected = (count // 2, len(schema.features)) if table.boxed else (count, len(schema.offered))
        found = f"X has {given} features, but intframe is expecting {expected} features as input"
        raise InputError(f"{found}. Give its columns in order ({column.listed(schema.offered)}), or by name.")
    return table, features


def _has(schema: Schema, table: Table, name: str) -> bool:
    """Whether the table has this column. One that training told apart from it by case does not count."""
    return any(found == name or found not in schema.header for found in table.matches(name))


def _names_by_position(schema: Schema, table: Table) -> tuple[str, ...] | None:
    """The model's names for the table's columns, if there is a reading with that many."""
    layouts = [schema.offered, schema.inputs] + [schema.header] * table.from_file
    if schema.boxed:
        stems = tuple(f.name if isinstance(f, Box) else f.column for f in schema.features)
        layouts.append(stems)
        if table.boxed:
            layouts = [tuple(f"{stem}_{end}" for stem in stems for end in ("lower", "upper"))]
    return next((names for names in layouts if len(set(names)) == len(table.columns)), None)


def _adapted(schema: Schema, table: Table) -> Features:
    """The features, where a model of boxes takes points for them, and boxes for its plain columns."""
    return tuple(_box_or_point(one, schema, table) if schema.boxed else one for one in schema.features)


def _box_or_point(feature: Feature, schema: Schema, table: Table) -> Feature:
    if isinstance(feature, Category) or all(_has(schema, table, one.column) for one in singles([feature])):
        return feature
    box = feature if isinstance(feature, Box) else Box(feature.column, feature, feature)
    lower, upper = box.lower, box.upper
    for stem, least, most in inference.box_pairs(table):
        if loosely(stem) == loosely(box.name):
            return Box(box.name, structs.replace(lower, column=least), structs.replace(upper, column=most))
    low, high, fill = min(lower.low, upper.low), max(lower.high, upper.high), lower.fill / 2 + upper.fill / 2
    point = structs.replace(lower, column=box.name, fill=fill, low=low, high=high)
    return point if table.matches(box.name) else feature
