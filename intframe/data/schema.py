"""What a model learns about its table, so that new rows read as the training rows did."""

from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from intframe.contract import InputError, Task, either, setting
from intframe.contract.dataset import Dataset
from intframe.contract.limits import check_size
from intframe.contract.notes import Notes
from intframe.data import censoring, doubts, encoding, footer, labels, outcomes
from intframe.data.alignment import align
from intframe.data.features import Category, Feature, Number, join_boxes, singles
from intframe.data.files.roles import Roles
from intframe.data.files.table import Table
from intframe.data.inference import learn_features
from intframe.data.intervals import holds_intervals
from intframe.data.leaks import refuse_leaks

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
    class_type: labels.ClassType = "text"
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
        edges = accumulate((len(feature.names) for feature in self.features), initial=0)
        spans = zip(self.features, pairwise(edges), strict=True)
        return tuple(span for feature, span in spans if isinstance(feature, Category))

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
        return labels.class_values(self.classes, self.class_type)

    def encode(self, table: Table, notes: Notes) -> Dataset:
        """The features of every row, in order."""
        table, features = align(self, self._like_training(table), notes)
        if table.from_file:
            numbers = [one.column for one in singles(features) if isinstance(one, Number)]
            if (totals := footer.total_rows(table, numbers, self.levels)).any():
                notes.add(footer.described(table, totals, kept=True))
        rows = outcomes.bare_rows(table)
        if self.roles.missing == "error":
            outcomes.whole_rows(rows, encoding.gaps(table, features), "error", notes)
        roles = self.roles if table.matches(self.roles.time or "") else replace(self.roles, time=None)
        return self._new_rows(rows, table, roles, features, notes)

    def labelled(self, table: Table, notes: Notes, roles: Roles | None = None) -> Dataset:
        """The rows that have a target, with it. `roles` names the target, weight and group anew."""
        whole = self._like_training(table)
        table, features = align(self, whole, notes)
        beside = whole if whole.appended else table  # Where the target, weight and group are.
        roles = self._roles_in(beside, roles)
        rows = outcomes.weighted_rows(beside, roles, self.levels, notes)
        if self.classes:
            rows = outcomes.with_labels(
                rows, beside.at(rows.places), roles, self.classes, self.class_type, notes
            )
        else:
            targets = beside.at(rows.places)
            rows = outcomes.with_ends(rows, targets, self._target_like_training(targets, roles, notes), notes)
        if self.roles.missing != "impute":
            gaps = encoding.gaps(table.at(rows.places), features)
            rows = outcomes.whole_rows(rows, gaps, self.roles.missing, notes)
        rows = outcomes.with_groups(rows, beside, roles.group)
        return self._new_rows(rows, table.at(rows.places), self.roles, features, notes)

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

    def with_targets(self, rows: Dataset, table: Table, notes: Notes, roles: Roles | None = None) -> Dataset:
        """The encoded `rows` of the table, each with its target, which is (-inf, inf) where it is missing."""
        table = self._like_training(table)
        if not table.named and table.from_file and len(table.columns) == len(self.header):
            table = replace(table, columns=self.header)
        roles = self._target_like_training(table, roles or self.roles, notes)
        lower, upper = censoring.read_ends(table, roles, notes)
        absent = np.isnan(lower)
        notes.count("Rows without a target are taken to be open at both ends", int(absent.sum()))
        return replace(rows, lower=np.where(absent, -np.inf, lower), upper=np.where(absent, np.inf, upper))

    def _new_rows(
        self, rows: Dataset, table: Table, roles: Roles, features: tuple[Feature, ...], notes: Notes
    ) -> Dataset:
        """The rows with their features. A missing box may be anything seen in training."""
        rows = outcomes.with_context(rows, table, roles, self.time_day_first, self.literal_strata)
        rows = self.with_features(rows, table, features, notes)
        if self.boxed:
            encoding.widen_gaps(rows, features)
        return rows

    def with_features(
        self, rows: Dataset, table: Table, features: tuple[Feature, ...], notes: Notes, checked: bool = False
    ) -> Dataset:
        """The rows with what `features` read from the table. `checked` is as for `encoding.encode`."""
        encoded = encoding.encode(table, features, notes, checked)
        if self.boxed and "radii" not in encoded:
            encoded["radii"] = np.zeros(encoded["features"].shape)
        notes.add(*table.notation.guesses)
        return replace(rows, **encoded, names=self.names, classes=self.classes, dummies=self.dummies)

    def _like_training(self, table: Table) -> Table:
        """The table, read with what the training file showed about its notation."""
        notation = table.notation
        trained = self.decimal if notation.separator == self.separator or len(table.columns) == 1 else None
        notation = replace(notation, na=notation.na + self.na, not_na=self.roles.not_na, trained=trained)
        return replace(table, notation=notation)

    def _target_like_training(self, table: Table, roles: Roles, notes: Notes) -> Roles:
        """The roles, with the training target's flag and its way with blank ends."""
        stored = self.roles.with_flag_value(table)
        roles, flag = roles.with_flag_value(table), stored.censored or stored.event
        roles = replace(roles, blank_ends_open=roles.blank_ends_open or stored.blank_ends_open)
        if roles.target is None:
            return censoring.survival_roles(
                table, replace(roles, censored=None, event=None), notes, bool(stored.event)
            )
        if not (roles.censored or roles.event):
            flags = ("censored", "censoring", "event", "flag_value")
            roles = replace(roles, **{name: getattr(stored, name) for name in flags})
        if flag and flag == (roles.censored or roles.event) and not table.matches(flag):
            if not holds_intervals(table.column(roles.ends[0])):
                remedy = either(
                    "Give y as as_intervals(y, ...) with the flags, or without them if every value is exact.",
                    "Add that column, or name another with --censored or --event. If every value is exact, "
                    f"pass --lower {roles.target!r} --upper {roles.target!r}.",
                )
                raise InputError(
                    f"The model was fitted with the flags {flag!r}, and these rows have none. {remedy}"
                )
            return replace(roles, censored=None, event=None)
        return roles

    def _roles_in(self, table: Table, given: Roles | None) -> Roles:
        """The roles given, or else the stored ones, with any stored weight and group that is there."""
        weight, group = (
            name if name and table.matches(name) else None for name in (self.roles.weight, self.roles.group)
        )
        if given is None:
            return replace(self.roles, weight=weight, group=group)
        return replace(given, weight=given.weight or weight, group=given.group or group)


def prepare(table: Table, roles: Roles, task: Task, notes: Notes) -> tuple[Schema, Dataset]:
    """Learn what the columns mean, and give the training rows."""
    side_names = roles.side_columns
    table = replace(table, notation=replace(table.notation, not_na=roles.not_na))
    roles, labelled = roles.resolve(table), task.has_classes
    if labelled and (roles.censored or roles.event):
        raise InputError(
            f"A class cannot be censored. Fit without {setting('censored')} and {setting('event')}."
        )
    rows = outcomes.weighted_rows(table, roles, {}, notes)
    table = table.at(rows.places)
    classes, class_type = labels.learn_classes(table, roles) if labelled else labels.NO_CLASSES
    if labelled:
        rows = outcomes.with_labels(rows, table, roles, classes, class_type, notes)
    else:
        roles = censoring.survival_roles(table, roles, notes)
        rows = outcomes.with_ends(rows, table, roles, notes)

    table = table.at(rows.places)
    learned, gaps = learn_features(table, roles, rows.weights, notes)
    if roles.missing != "impute":
        rows = outcomes.whole_rows(rows, gaps, roles.missing, notes)
    if len(rows) < len(table):  # What only the dropped rows held is forgotten.
        table, kept = table.at(rows.places), replace(roles, features=tuple(gaps))
        learned, gaps = learn_features(table, kept, rows.weights, Notes())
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
    rows = schema.with_features(rows, table, schema.features, notes, checked=not gaps)
    if not labelled:
        censoring.refuse_unused_flags(learned, rows, table, roles)
        doubts.note_pairs(learned, table, roles.boxes, notes)
    refuse_leaks(rows, table, schema.features, roles)
    doubts.note_features(rows, table, schema.features, notes)
    return schema, rows
