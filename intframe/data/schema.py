"""What a model learns about its table, so that new rows read as the training rows did."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from intframe.contract import InputError, Task, either, setting
from intframe.contract.dataset import Dataset
from intframe.contract.limits import check_size
from intframe.contract.notes import note, note_rows, quietly
from intframe.data import censoring, encoding, outcomes, totals
from intframe.data.checks import check_features
from intframe.data.column import listed
from intframe.data.features import Box, Category, Feature, Number, box_pairs, join_boxes, singles, spans
from intframe.data.inference import learn_features
from intframe.data.roles import Roles
from intframe.data.table import Table, loosely

_SIDE_COLUMNS = {
    "weight": ("sample_weight", "these rows all count alike, give each the weight 1"),
    "group": ("groups", "these rows are independent, give each a group of its own"),
}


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
    features: tuple[Feature, ...]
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
        names: dict[str, None] = {}
        for feature in self.features:
            for name in feature.names:
                while name in names:
                    name += "_"
                names[name] = None
        return tuple(names)

    @cached_property
    def dummies(self) -> tuple[tuple[int, int], ...]:
        """For each category, the first of its 0/1 features and the one after its last."""
        pairs = zip(self.features, spans(self.features), strict=True)
        return tuple((own.start, own.stop) for feature, own in pairs if isinstance(feature, Category))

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
        """The training table's columns but for target, weight and group: those of `X`, in Python."""
        reserved = self.roles.reserved
        return tuple(name for name in self.header if name not in reserved)

    def class_values(self) -> NDArray[Any]:
        """(classes,) the classes in the type that they came in."""
        return outcomes.class_values(self.classes, self.class_type)

    def encode(self, table: Table) -> Dataset:
        """The features of every row, in order."""
        table, features = _align(self, self._like_training(table))
        if table.from_file:
            numbers = [one.column for one in singles(features) if isinstance(one, Number)]
            if (found := totals.total_rows(table, numbers, self.levels)).any():
                note(totals.described(table, found, kept=True))
        rows = outcomes.bare_rows(table)
        if self.roles.missing == "error":
            outcomes.whole_rows(rows, encoding.gaps(table, features), "error")
        roles = self.roles if table.matches(self.roles.time or "") else replace(self.roles, time=None)
        return self._new_rows(rows, table, roles, features)

    def labelled(self, table: Table, roles: Roles | None = None) -> Dataset:
        """The rows that have a target, with it. `roles` names the target, weight and group anew."""
        whole = self._like_training(table)
        table, features = _align(self, whole)
        beside = whole if whole.appended else table  # Where the target, weight and group are.
        roles = self._roles_in(beside, roles)
        rows = outcomes.weighted_rows(beside, roles, self.levels)
        targets = beside.at(rows.places)
        if self.classes:
            rows = outcomes.with_labels(rows, targets, roles, self.classes, self.class_type)
        else:
            flagged = censoring.roles_like_training(targets, roles, self.roles)
            rows = outcomes.with_ends(rows, targets, flagged)
        if self.roles.missing != "impute":
            gaps = encoding.gaps(table.at(rows.places), features)
            rows = outcomes.whole_rows(rows, gaps, self.roles.missing)
        rows = outcomes.with_groups(rows, beside, roles.group)
        return self._new_rows(rows, table.at(rows.places), self.roles, features)

    def require(self, rows: Dataset, *roles: Literal["weight", "group"]) -> None:
        """Refuse labelled rows that lack the weights or the groups which the training rows had."""
        lacking = {"weight": not rows.weighted, "group": not len(rows.groups)}
        for role in roles:
            if (name := getattr(self.roles, role)) is not None and lacking[role]:
                keyword, plain = _SIDE_COLUMNS[role]
                raise InputError(
                    f"The model was fitted with the {role}s {name!r}, and these rows have none. "
                    f"{either(f'Pass {keyword}', f'Add the column {name!r}')}. If {plain}."
                )

    def with_targets(self, rows: Dataset, table: Table, roles: Roles | None = None) -> Dataset:
        """The encoded `rows` of the table, each with its target, which is (-inf, inf) where it is missing."""
        table = self._like_training(table)
        if not table.named and table.from_file and len(table.columns) == len(self.header):
            table = replace(table, columns=self.header)
        roles = censoring.roles_like_training(table, roles or self.roles, self.roles)
        lower, upper = censoring.read_ends(table, roles)
        absent = np.isnan(lower)
        note_rows("Rows without a target are taken to be open at both ends", int(absent.sum()))
        return replace(rows, lower=np.where(absent, -np.inf, lower), upper=np.where(absent, np.inf, upper))

    def _new_rows(self, rows: Dataset, table: Table, roles: Roles, features: tuple[Feature, ...]) -> Dataset:
        """The rows with their features. A missing box may be anything seen in training."""
        rows = outcomes.with_context(rows, table, roles, self.time_day_first, self.literal_strata)
        rows = self.with_features(rows, table, features)
        if self.boxed:
            encoding.widen_gaps(rows, features)
        return rows

    def with_features(
        self, rows: Dataset, table: Table, features: tuple[Feature, ...], checked: bool = False
    ) -> Dataset:
        """The rows with what `features` read from the table. `checked` is as for `encoding.encode`."""
        rows = encoding.encode(rows, table, features, checked)
        if self.boxed and not any(isinstance(feature, Box) for feature in features):
            rows = replace(rows, radii=np.zeros(rows.features.shape))
        note(*table.notation.guesses)
        return replace(rows, names=self.names, classes=self.classes, dummies=self.dummies)

    def _like_training(self, table: Table) -> Table:
        """The table, read with what the training file showed about its notation."""
        notation = table.notation
        trained = self.decimal if notation.separator == self.separator or len(table.columns) == 1 else None
        notation = replace(notation, na=notation.na + self.na, not_na=self.roles.not_na, trained=trained)
        return replace(table, notation=notation)

    def _roles_in(self, table: Table, given: Roles | None) -> Roles:
        """The roles given, or else the stored ones, with any stored weight and group that is there."""
        weight, group = (
            name if name and table.matches(name) else None for name in (self.roles.weight, self.roles.group)
        )
        if given is None:
            return replace(self.roles, weight=weight, group=group)
        return replace(given, weight=given.weight or weight, group=given.group or group)


def learn_schema(table: Table, roles: Roles, task: Task) -> tuple[Schema, Dataset]:
    """Learn what the columns mean, and give the training rows."""
    side_names = roles.side_columns
    table = replace(table, notation=replace(table.notation, not_na=roles.not_na))
    roles, labelled = roles.resolve(table), task.has_classes
    if labelled and (roles.censored or roles.event):
        raise InputError(
            f"A class cannot be censored. Fit without {setting('censored')} and {setting('event')}."
        )
    rows = outcomes.weighted_rows(table, roles, {})
    table = table.at(rows.places)
    classes, class_type = outcomes.learn_classes(table, roles) if labelled else outcomes.NO_CLASSES
    if labelled:
        rows = outcomes.with_labels(rows, table, roles, classes, class_type)
    else:
        roles = censoring.survival_roles(table, roles)
        rows = outcomes.with_ends(rows, table, roles)

    table = table.at(rows.places)
    learned, gaps = learn_features(table, roles, rows.weights)
    if roles.missing != "impute":
        rows = outcomes.whole_rows(rows, gaps, roles.missing)
    if len(rows) < len(table):  # What only the dropped rows held is forgotten.
        table, kept = table.at(rows.places), replace(roles, features=tuple(gaps))
        learned, gaps = quietly(learn_features, table, kept, rows.weights)
        seen, positions = np.unique(rows.labels.astype(np.intp), return_inverse=True)
        rows, classes = replace(rows, labels=positions), tuple(classes[label] for label in seen)
    if len(classes) == 1:
        raise InputError(f"Column {roles.target!r} has one class, {classes[0]!r}. A classifier needs two.")
    check_size(len(rows), {one.column: len(one.names) for one in learned})

    literal = outcomes.literal_strata(table, roles.calibrate_by)
    rows = outcomes.with_context(outcomes.with_groups(rows, table, roles.group), table, roles, None, literal)
    rows = replace(rows, columns={name: outcomes.side_values(table.column(name)) for name in side_names})
    # A stored index is no column of X, and nor is a flag that came in y.
    beside = table.columns[len(table.columns) - table.appended :]
    outside = (table.index - set(gaps)) | {name for name in beside if name == roles.event}
    notation = table.notation
    stored = [one if isinstance(one, Category) else one.rounded() for one in learned]
    schema = Schema(
        task=task,
        roles=roles,
        header=tuple(name for name in table.columns if name not in outside),
        named=table.named,
        features=join_boxes(stored, table) if labelled or roles.boxes else tuple(stored),
        na=notation.na,
        separator=notation.separator,
        decimal=notation.common_decimal(),
        classes=classes,
        class_type=class_type,
        time_day_first=notation.day_firsts.get(roles.time or ""),
        literal_strata=literal,
    )
    rows = schema.with_features(rows, table, schema.features, checked=not gaps)
    check_features(rows, table, schema.features, roles)
    return schema, rows


def _align(schema: Schema, table: Table) -> tuple[Table, tuple[Feature, ...]]:
    """The table with the model's names, and the features that read it.

    Columns with the model's names or integer labels are found in any order, and unnamed ones are matched by
    position. What was passed beside `X` is left out, so that it cannot be taken for a feature.
    """
    count = len(table.columns) - table.appended
    table = replace(table, columns=table.columns[:count], cells=table.cells[:count], appended=0)
    features = _adapted(schema, table)
    absent = [one.column for one in singles(features) if not _has(schema, table, one.column)]
    if table.numbered and not absent:
        return table, features
    names = _names_by_position(schema, table)
    if names is not None and (not table.named or (absent and not schema.named and not table.from_file)):
        if table.named:
            note("The model was fitted without column names, so the columns were matched by position.")
        table = replace(table, columns=names)
        return table, _adapted(schema, table)
    if not table.named and (absent or not table.from_file):
        given, expected = (count // 2, len(schema.features)) if table.boxed else (count, len(schema.offered))
        raise InputError(
            f"X has {given} features, but intframe is expecting {expected} features as input. "
            f"Give the model's columns in order ({listed(schema.offered)}), or by name."
        )
    if absent:
        what = f"column{'s' * (len(absent) > 1)} {listed(absent)}"
        raise InputError(f"The model needs the {what}, which the table lacks. {table.advice(absent[0])}")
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


def _adapted(schema: Schema, table: Table) -> tuple[Feature, ...]:
    """The features, where a model of boxes takes points for them, and boxes for its plain columns."""
    return tuple(_box_or_point(one, schema, table) if schema.boxed else one for one in schema.features)


def _box_or_point(feature: Feature, schema: Schema, table: Table) -> Feature:
    if isinstance(feature, Category) or all(_has(schema, table, one.column) for one in singles([feature])):
        return feature
    box = feature if isinstance(feature, Box) else Box(feature.column, feature, feature)
    pairs = [ends for stem, *ends in box_pairs(table) if loosely(stem) == loosely(box.name)]
    for lower, upper in [*pairs, (box.name, box.name)]:
        if table.matches(lower) and table.matches(upper):
            ends = structs.replace(box.lower, column=lower), structs.replace(box.upper, column=upper)
            return Box(box.name, *ends)
    return feature
