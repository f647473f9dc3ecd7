"""What a model learns about its table, so that new rows read as the training rows did."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from intframe.contract import Array, InputError, Mask, Task
from intframe.contract.notes import Notes
from intframe.data import encoding, outcomes
from intframe.data.dataset import Dataset, name_places
from intframe.data.features import Feature, Single, singles
from intframe.data.inference import join_boxes, learn_feature
from intframe.data.limits import check_size
from intframe.data.matrix import learn_numbers
from intframe.data.roles import Roles
from intframe.data.table import Table


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    """The meaning of each column. It is part of the model file.

    Attributes:
        roles: with the training table's spelling of each name.
        header: all the training table's columns, in order.
        named: whether the training table named them.
        na: the user's own spellings of "missing".
        decimal: the decimal mark of the training target, if it showed one.
        classes, class_type: a classifier's classes as text, and the type that they came in.
    """

    task: Task
    roles: Roles
    header: tuple[str, ...]
    named: bool
    features: tuple[Feature, ...]
    na: tuple[str, ...] = ()
    decimal: str | None = None
    classes: tuple[str, ...] = ()
    class_type: outcomes.ClassType = "text"

    def __post_init__(self) -> None:
        if len(self.roles.ends) != (2 if self.roles.target is None else 1):
            raise ValueError("the target is neither one column nor two ends")
        if self.decimal not in (None, ".", ","):
            raise ValueError("the decimal mark is neither a point nor a comma")
        if self.class_type in ("integer", "float") and not all(
            c.removeprefix("-").isdecimal() for c in self.classes
        ):
            raise ValueError("the classes are not whole numbers")

    @property
    def names(self) -> tuple[str, ...]:
        """The encoded features' names, all different."""
        names: dict[str, None] = {}
        for feature in self.features:
            for name in feature.names:
                while name in names:
                    name += "_"
                names[name] = None
        return tuple(names)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the features are made from."""
        return tuple(one.column for one in singles(self.features))

    @property
    def offered(self) -> tuple[str, ...]:
        """The training table's columns but for target, weight and group: those of `X`, in Python."""
        return tuple(name for name in self.header if name not in self.roles.reserved)

    def class_values(self) -> NDArray[Any]:
        """(classes,) the classes in the type that they came in."""
        if self.class_type == "text":
            return np.array(self.classes, dtype=object)
        if self.class_type == "boolean":
            return np.array([name == "True" for name in self.classes])
        return np.array(
            [int(name) for name in self.classes], dtype=float if self.class_type == "float" else None
        )

    def encode(self, table: Table, notes: Notes) -> Dataset:
        """The features of every row, in order."""
        table = self._aligned(table, notes)
        return self._dataset(table, np.ones(len(table)), notes)

    def labelled(self, table: Table, notes: Notes, roles: Roles | None = None) -> Dataset:
        """The rows that have a target, with it. `roles` names the target, weight and group anew."""
        table = self._aligned(table, notes)
        if roles is None:
            weight, group = (
                n if n and table.matches(n) else None for n in (self.roles.weight, self.roles.group)
            )
            if self.roles.weight and not weight and table.from_file:
                notes.add(f"There is no column {self.roles.weight!r} of weights, so all rows count alike.")
            roles = replace(self.roles, weight=weight, group=group)
        else:
            roles = replace(roles, blank_ends_open=roles.blank_ends_open or self.roles.blank_ends_open)
        table, weights = _usable(table, roles, self, notes)
        if self.roles.missing != "impute":
            whole = _whole_rows(table, encoding.gaps(table, self.features), self.roles, notes)
            table, weights = table.take(whole), weights[whole]
        return self._with_outcomes(self._dataset(table, weights, notes), table, roles, notes)

    def _aligned(self, table: Table, notes: Notes) -> Table:
        """The table with the training file's spellings of "missing", and names if it needs them."""
        if self.na:
            table = replace(table, notation=replace(table.notation, na=(*table.notation.na, *self.na)))
        count = len(table.columns) - table.appended
        absent = [name for name in self.inputs if not table.matches(name)]
        layouts = (self.offered, self.inputs, self.header) if table.from_file else (self.offered, self.inputs)
        layout = next((names for names in layouts if len(names) == count), None)
        if table.named and (self.named or not absent or layout is None or table.from_file):
            if len(absent) > 1:
                listed = ", ".join(map(repr, absent[:8])) + (", ..." if len(absent) > 8 else "")
                raise InputError(f"The model needs the columns {listed}. {table.advice(absent[0])}")
            return table
        if layout is None:
            if table.from_file and not absent:
                return table
            raise InputError(
                f"X has {count} features, but intframe is expecting {len(self.offered)} features as input. "
                f"Give the model's columns in order ({', '.join(self.offered[:8])}"
                f"{', ...' * (len(self.offered) > 8)}), or by name."
            )
        if table.named:
            notes.add("The model was fitted without column names, so the columns were matched by position.")
        return replace(table, columns=layout + table.columns[count:])

    def _dataset(self, table: Table, weights: Array, notes: Notes, checked: bool = False) -> Dataset:
        features, radii = encoding.encode(table, self.features, notes, checked)
        rows = Dataset(features, self.names, weights, table.places, place_word=table.place_word)
        if self.task is Task.INTERVAL_FEATURES:
            rows = replace(
                rows, radii=np.zeros(features.shape) if radii is None else radii, classes=self.classes
            )
        if self.roles.calibrate_by is not None:
            rows = replace(rows, strata=outcomes.read_strata(table.column(self.roles.calibrate_by)))
        return rows

    def _with_outcomes(self, rows: Dataset, table: Table, roles: Roles, notes: Notes) -> Dataset:
        if roles.group is not None:
            rows = replace(rows, groups=outcomes.read_groups(table.column(roles.group)))
        if self.task is not Task.INTERVAL_FEATURES:
            lower, upper = outcomes.read_ends(table, roles, self.decimal)
            return replace(rows, lower=lower, upper=upper)
        column = table.column(roles.ends[0])
        labels, _ = outcomes.read_labels(column, self.classes, self.class_type)
        if (unseen := labels < 0).any():
            notes.count(
                f"Column {column.name!r} has classes that the model has not seen, such as {column.quote(unseen)}",
                int(unseen.sum()),
            )
        return replace(rows, labels=labels)


def prepare(table: Table, roles: Roles, task: Task, notes: Notes) -> tuple[Schema, Dataset]:
    """Learn what the columns mean, and give the training rows."""
    roles = roles.resolve(table)
    if task is Task.INTERVAL_FEATURES and roles.target is None:
        raise InputError("A classifier needs one column of classes: use --target, not --lower and --upper.")
    if not len(table):
        raise InputError("The table has a header but no rows.")
    schema = Schema(task, roles, table.columns, table.named, (), table.notation.na)
    if task is Task.INTERVAL_FEATURES:
        classes, kind = outcomes.learn_classes(table, roles.ends[0])
        schema = structs.replace(schema, classes=classes, class_type=kind)
    table, weights = _usable(table, roles, schema, notes)
    learned, gaps = _learn(table, roles, weights, notes)
    if roles.missing != "impute" and not (whole := _whole_rows(table, gaps, roles, notes)).all():
        table, weights = table.take(whole), weights[whole]
        kept = replace(roles, features=tuple(feature.column for feature in learned))
        learned, gaps = _learn(table, kept, weights, Notes())
    features = join_boxes(learned) if task is Task.INTERVAL_FEATURES else tuple(learned)
    check_size(len(table), Counter(feature.column for feature in learned for _ in feature.names))
    schema = structs.replace(schema, features=features, decimal=table.notation.decimals.get(roles.ends[0]))
    if task is Task.INTERVAL_FEATURES:
        classes, kind = outcomes.learn_classes(table, roles.ends[0])
        if len(classes) < 2:
            raise InputError(
                f"Column {roles.target!r} has one class, {classes[0]!r}. A classifier needs two."
            )
        schema = structs.replace(schema, classes=classes, class_type=kind)
    rows = schema._dataset(table, weights, notes, checked=not gaps)
    return schema, schema._with_outcomes(rows, table, roles, notes)


def _usable(table: Table, roles: Roles, schema: Schema, notes: Notes) -> tuple[Table, Array]:
    """The rows that have a weight and a target, and their weights."""
    weights = outcomes.read_weights(table, roles.weight, notes)
    if not weights.all():
        table, weights = table.take(weights > 0), weights[weights > 0]
    if schema.task is Task.INTERVAL_FEATURES:
        _, absent = outcomes.read_labels(table.column(roles.ends[0]), schema.classes, schema.class_type)
    else:
        absent = np.isnan(outcomes.read_ends(table, roles, schema.decimal)[0])
    target = " and ".join(map(repr, roles.ends))
    if absent.all():
        raise InputError(f"No row has a target: {target} is blank or NaN throughout.")
    notes.count(f"Rows without a target in {target} were left out", int(absent.sum()))
    return (table.take(~absent), weights[~absent]) if absent.any() else (table, weights)


def _learn(table: Table, roles: Roles, weights: Array, notes: Notes) -> tuple[list[Single], dict[str, Mask]]:
    """The features, and each one's gaps. A whole matrix of finite numbers has no entries for gaps."""
    names = roles.offered(table.columns)
    check_size(len(table), dict.fromkeys(names, 1))
    whole = table.matrix is not None and tuple(names) == table.columns[: table.matrix.shape[1]]
    if table.matrix is not None and whole and (numbers := learn_numbers(table.matrix, names, weights)):
        return list(numbers), {}
    features, gaps = [], {}
    for name in names:
        if name in table.untitled and name not in roles.features:
            notes.add(f"Column {name!r} has no name in the header, and was left out. To use it, name it.")
        elif learned := learn_feature(table.column(name), weights, name in roles.features, notes):
            features.append(learned[0])
            gaps[name] = learned[1]
    if not features and (names or not roles.ignore):
        reasons = " ".join(note for note in notes if "left out." in note) or table.hint()
        raise InputError(f"No column is left to use as a feature. {reasons}".strip())
    return features, gaps


def _whole_rows(table: Table, gaps: dict[str, Mask], roles: Roles, notes: Notes) -> Mask:
    """(n,) the rows without gaps, under --missing drop or error."""
    whole = np.ones(len(table), dtype=bool)
    for name, absent in gaps.items():
        if roles.missing == "error" and absent.any():
            raise InputError(
                f"Column {name!r} is missing in {name_places(table.place_word, table.places[absent])}. "
                "Fill it in, or pass --missing impute or --missing drop."
            )
        notes.count(f"Rows that lack {name!r} were left out", int((absent & whole).sum()))
        whole &= ~absent
    if not whole.any():
        raise InputError(
            "Every row lacks a feature. Pass --missing impute, or --ignore the emptiest columns."
        )
    return whole
