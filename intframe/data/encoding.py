"""From the columns of a table to the features of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import structs

from intframe.contract import Array, InputError, Mask
from intframe.contract.dataset import Dataset, name_places
from intframe.contract.notes import Notes
from intframe.data.features import Box, Category, Feature, Number, singles
from intframe.data.files.table import Table
from intframe.data.matrix import is_usual


def encode(table: Table, features: Sequence[Feature], notes: Notes, checked: bool = False) -> dict[str, Any]:
    """The `features`, `gaps` and `unknown` of a `Dataset`, and its `radii` if there are boxes.

    `checked` says that the table's matrix is known to be finite and within the training range.
    """
    boxes = sum(isinstance(feature, Box) for feature in features)
    matrix = _ready_matrix(table, features, checked) if boxes in (0, len(features)) else None
    if matrix is not None:
        return (
            _centres_and_radii(table, features, matrix[:, ::2], matrix[:, 1::2])
            if boxes
            else {"features": matrix}
        )
    lower = np.zeros((len(table), sum(len(feature.names) for feature in features)))
    filled, unknown = np.zeros((2, *lower.shape), dtype=bool)
    uppers: dict[int, Array] = {}
    owners: list[Feature] = []
    for feature in features:
        first = len(owners)
        owners += [feature] * len(feature.names)
        if isinstance(feature, Category):
            own = slice(first, len(owners))
            masks = feature.encode(table.column(feature.column), notes, out=lower[:, own])
            filled[masks[0], own], unknown[masks[1], own] = True, True
        elif isinstance(feature, Box):
            lower[:, first], uppers[first], filled[:, first] = _box_ends(table, feature, notes)
        else:
            values = feature.read(column := table.column(feature.column))
            lower[:, first], filled[:, first] = feature.complete(column, values, notes), np.isnan(values)
    found = {name: mask for name, mask in (("gaps", filled), ("unknown", unknown)) if mask.any()}
    if not boxes:
        return found | {"features": lower}
    upper = np.column_stack([uppers.get(position, values) for position, values in enumerate(lower.T)])
    return found | _centres_and_radii(table, owners, lower, upper)


def gaps(table: Table, features: Sequence[Feature]) -> dict[str, Mask]:
    """For each column that the features read, (n,) the rows in which it is missing. Empty if none can be."""
    if _ready_matrix(table, features, checked=False) is not None:
        return {}
    return {
        one.column: one.absent(table.column(one.column))
        if isinstance(one, Category)
        else np.isnan(one.read(table.column(one.column)))
        for one in singles(features)
    }


def widen_gaps(rows: Dataset, features: Sequence[Feature]) -> None:
    """Grow the rows' radii so that a box around what was filled in holds the whole training range."""
    last = 0
    for feature in features if len(rows.gaps) else ():
        first, last, ends = last, last + len(feature.names), singles([feature])
        low, high = min(end.low for end in ends), max(end.high for end in ends)
        cells = rows.gaps[:, first], slice(first, last)
        imputed = rows.features[cells]
        rows.radii[cells] = np.maximum.reduce([rows.radii[cells], imputed - low, high - imputed])


def _ready_matrix(table: Table, features: Sequence[Feature], checked: bool) -> Array | None:
    """The table's own matrix, if it is exactly the features' columns and needs no attention."""
    numbers = [one for one in singles(features) if isinstance(one, Number)]
    matrix = table.matrix_of([number.column for number in numbers])
    if matrix is None or table.notation.na or len(numbers) < len(singles(features)):
        return None
    return matrix if checked or is_usual(matrix, numbers) else None


def _box_ends(table: Table, box: Box, notes: Notes) -> tuple[Array, Array, Mask]:
    """The two ends, and where either is missing. A filled end never crosses the other. A point is both."""
    first, second = table.column(box.lower.column), table.column(box.upper.column)
    lower, upper = box.lower.read(first), box.upper.read(second)
    if box.lower.column == box.upper.column:
        low, high = min(box.lower.low, box.upper.low), max(box.lower.high, box.upper.high)
        fill = box.lower.fill / 2 + box.upper.fill / 2
        point = structs.replace(box.lower, fill=fill, low=low, high=high).complete(first, lower, notes)
        return point, point, np.isnan(lower)
    full_lower, full_upper = box.lower.complete(first, lower, notes), box.upper.complete(second, upper, notes)
    full_lower = np.where(np.isnan(lower), np.minimum(full_lower, full_upper), full_lower)
    full_upper = np.where(np.isnan(upper), np.maximum(full_lower, full_upper), full_upper)
    return full_lower, full_upper, np.isnan(lower) | np.isnan(upper)


def _centres_and_radii(table: Table, owners: Sequence[Feature], lower: Array, upper: Array) -> dict[str, Any]:
    radii = upper - lower
    if radii.size and radii.min() < 0:
        position = int((radii.min(axis=0) < 0).argmax())
        box = owners[position]
        assert isinstance(box, Box)
        refuse_crossed(table, box.lower.column, box.upper.column, radii[:, position] < 0)
    radii /= 2
    return {"features": lower + radii, "radii": radii}


def refuse_crossed(table: Table, lower: str, upper: str, crossed: Mask) -> None:
    """Refuse the marked rows, in which an interval's lower end is above its upper end."""
    if crossed.any():
        raise InputError(
            f"The lower end {lower!r} is above the upper end {upper!r} in "
            f"{name_places(table.place_word, table.places[crossed])}. Swap or correct them."
        )
