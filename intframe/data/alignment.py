"""Which column of a new table is which of the model's."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from intframe.contract import InputError
from intframe.contract.notes import Notes
from intframe.data.features import Box, Category, Feature, box_pairs, singles
from intframe.data.files.column import listed
from intframe.data.files.table import Table, loosely

if TYPE_CHECKING:
    from intframe.data.schema import Schema


def align(schema: Schema, table: Table, notes: Notes) -> tuple[Table, tuple[Feature, ...]]:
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
            notes.add("The model was fitted without column names, so the columns were matched by position.")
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
    if not schema.boxed:
        return schema.features
    return tuple(_box_or_point(feature, schema, table) for feature in schema.features)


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
