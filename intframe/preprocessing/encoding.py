"""From the columns of a table to the features of a model."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from intframe.contract import Array, InputError, Mask
from intframe.contract.dataset import name_places
from intframe.contract.notes import Notes
from intframe.io.table import Table
from intframe.preprocessing.features import Box, Category, Feature, Number, singles
from intframe.preprocessing.matrix import is_usual


def encode(
    table: Table, features: Sequence[Feature], notes: Notes, checked: bool = False
) -> tuple[Array, Array | None]:
    """(n, d) the features or the boxes' centres, and (n, d) the radii if there are boxes.

    `checked` says that the table's matrix is known to be finite and within the training range.
    """
    boxes = sum(isinstance(feature, Box) for feature in features)
    matrix = _ready_matrix(table, features, checked) if boxes in (0, len(features)) else None
    if matrix is not None:
        return (
            _centres_and_radii(table, features, matrix[:, ::2], matrix[:, 1::2]) if boxes else (matrix, None)
        )
    lower = np.zeros((len(table), sum(len(feature.names) for feature in features)))
    uppers: dict[int, Array] = {}
    owners: list[Feature] = []
    for feature in features:
        first = len(owners)
        owners += [feature] * len(feature.names)
        if isinstance(feature, Category):
            feature.encode(table.column(feature.column), notes, out=lower[:, first : len(owners)])
        elif isinstance(feature, Box):
            lower[:, first], uppers[first] = _box_ends(table, feature, notes)
        else:
            lower[:, first] = feature.complete(feature.read(table.column(feature.column)), notes)
    if not boxes:
        return lower, None
    upper = np.column_stack([uppers.get(position, values) for position, values in enumerate(lower.T)])
    return _centres_and_radii(table, owners, lower, upper)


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


def widen_gaps(table: Table, features: Sequence[Feature], centres: Array, radii: Array) -> None:
    """Grow (n, d) `radii` so that a box around what was imputed holds the whole training range."""
    absent, last = gaps(table, features), 0
    for feature in features if absent else ():
        first, last, ends = last, last + len(feature.names), singles([feature])
        rows = np.logical_or.reduce([absent[end.column] for end in ends])
        low, high = min(end.low for end in ends), max(end.high for end in ends)
        imputed = centres[rows, first:last]
        radii[rows, first:last] = np.maximum.reduce([radii[rows, first:last], imputed - low, high - imputed])


def _ready_matrix(table: Table, features: Sequence[Feature], checked: bool) -> Array | None:
    """The table's own matrix, if it is exactly the features' columns and needs no attention."""
    numbers = [one for one in singles(features) if isinstance(one, Number)]
    matrix = table.matrix_of([number.column for number in numbers])
    if matrix is None or table.notation.na or len(numbers) < len(singles(features)):
        return None
    return matrix if checked or is_usual(matrix, numbers) else None


def _box_ends(table: Table, box: Box, notes: Notes) -> tuple[Array, Array]:
    """The two ends. One that was missing never crosses the other, and a point is both."""
    lower, upper = (end.read(table.column(end.column)) for end in (box.lower, box.upper))
    if box.lower.column == box.upper.column:
        low, high = min(box.lower.low, box.upper.low), max(box.lower.high, box.upper.high)
        fill = box.lower.fill / 2 + box.upper.fill / 2
        point = structs.replace(box.lower, fill=fill, low=low, high=high).complete(lower, notes)
        return point, point
    full_lower, full_upper = box.lower.complete(lower, notes), box.upper.complete(upper, notes)
    full_lower = np.where(np.isnan(lower), np.minimum(full_lower, full_upper), full_lower)
    return full_lower, np.where(np.isnan(upper), np.maximum(full_lower, full_upper), full_upper)


def _centres_and_radii(
    table: Table, owners: Sequence[Feature], lower: Array, upper: Array
) -> tuple[Array, Array]:
    radii = upper - lower
    if radii.size and radii.min() < 0:
        position = int((radii.min(axis=0) < 0).argmax())
        box = owners[position]
        assert isinstance(box, Box)
        refuse_crossed(table, box.lower.column, box.upper.column, radii[:, position] < 0)
    radii /= 2
    return lower + radii, radii


def refuse_crossed(table: Table, lower: str, upper: str, crossed: Mask) -> None:
    """Refuse the marked rows, in which an interval's lower end is above its upper end."""
    if crossed.any():
        raise InputError(
            f"The lower end {lower!r} is above the upper end {upper!r} in "
            f"{name_places(table.place_word, table.places[crossed])}. Swap or correct them."
        )
