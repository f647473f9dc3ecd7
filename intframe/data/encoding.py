"""From the columns of a table to the features of a model, with missing values filled in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from intframe.contract import Array, Mask
from intframe.contract.dataset import Dataset
from intframe.contract.errors import first_few
from intframe.contract.notes import note_rows
from intframe.data.checks import refuse_new_codes
from intframe.data.column import Column, quoted
from intframe.data.features import Box, Category, Date, Feature, Number, match, singles, spans
from intframe.data.table import Table

_BLOCK_ROWS = 128


def encode(rows: Dataset, table: Table, features: Sequence[Feature], checked: bool = False) -> Dataset:
    """The rows with their `features`, `gaps` and `unknown`, and their `radii` if there are boxes.

    `checked` says that the table's matrix is known to be finite and within the training range.
    """
    boxes = sum(isinstance(feature, Box) for feature in features)
    matrix = _ready_matrix(table, features, checked) if boxes in (0, len(features)) else None
    if matrix is not None and boxes:
        return _with_boxes(rows, table, features, matrix[:, ::2], matrix[:, 1::2])
    if matrix is not None:
        return replace(rows, features=matrix)
    lower = np.zeros((len(table), sum(len(feature.names) for feature in features)))
    filled, unknown = np.zeros((2, *lower.shape), dtype=bool)
    uppers: dict[int, Array] = {}
    for feature, own in zip(features, spans(features), strict=True):
        if isinstance(feature, Category):
            masks = _one_hot(feature, table.column(feature.column), out=lower[:, own])
            filled[masks[0], own], unknown[masks[1], own] = True, True
        elif isinstance(feature, Box):
            lower[:, own.start], uppers[own.start], filled[:, own.start] = _box_ends(table, feature)
        else:
            lower[:, own.start], filled[:, own.start] = _filled(feature, table)
    rows = replace(
        rows,
        features=lower,
        gaps=filled if filled.any() else rows.gaps,
        unknown=unknown if unknown.any() else rows.unknown,
    )
    if not boxes:
        return rows
    upper = np.column_stack([uppers.get(position, values) for position, values in enumerate(lower.T)])
    return _with_boxes(rows, table, features, lower, upper)


def _filled(feature: Number | Date, table: Table) -> tuple[Array, Mask]:
    """(n,) the feature's values with the missing ones filled in, and (n,) which those are."""
    column = table.column(feature.column)
    values, (least, most) = feature.read(column), feature.usual
    missing = np.isnan(values)
    if np.count_nonzero((least <= values) & (values <= most)) == len(values):
        return values, missing
    far, span = (values < least) | (values > most), feature.span(feature.low, feature.high)
    refuse_new_codes(column, values, far)
    trouble = f"values far outside its training range, {span}, so the model extrapolates"
    _count(feature.column, "far", trouble, far)
    _count(feature.column, "missing", "missing values, filled in", missing)
    return np.where(missing, feature.fill, values), missing


def _one_hot(feature: Category, column: Column, out: Array) -> tuple[Mask, Mask]:
    """Fill (n, categories) `out`, which holds zeros. Gives (n,) the rows filled in, and the unknown."""
    positions = match(column.words, feature.values)[column.codes]
    filled = positions < 0
    out[np.arange(len(out)), positions] = 1.0
    if not np.count_nonzero(filled):
        return filled, filled
    out[filled] = feature.shares
    unknown = filled & ~feature.absent(column)
    _count(feature.column, "missing", "missing values, filled in", filled & ~unknown)
    if unknown.any():
        counts = np.bincount(column.codes[unknown])
        commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), 5)]
        examples = first_few([quoted(column.words[code]) for code in commonest])
        examples = column.notation.unknowns.setdefault(feature.column, examples)
        _count(feature.column, "unknown", f"unknown categories, such as {examples}, filled in", unknown)
    return filled, unknown


def _count(column: str, kind: str, trouble: str, rows: Mask) -> None:
    note_rows(f"Column {column!r} has {trouble}", int(rows.sum()), about=(kind, column))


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
    for feature, own in zip(features, spans(features), strict=True) if len(rows.gaps) else ():
        ends, cells = singles([feature]), (rows.gaps[:, own.start], own)
        low, high, imputed = min(end.low for end in ends), max(end.high for end in ends), rows.features[cells]
        rows.radii[cells] = np.maximum.reduce([rows.radii[cells], imputed - low, high - imputed])


def _ready_matrix(table: Table, features: Sequence[Feature], checked: bool) -> Array | None:
    """The table's own matrix, if it is exactly the features' columns and needs no attention."""
    numbers = [one for one in singles(features) if isinstance(one, Number)]
    matrix = table.matrix_of([number.column for number in numbers])
    if matrix is None or table.notation.na or len(numbers) < len(singles(features)):
        return None
    if checked:
        return matrix
    (low, high), (least, most) = column_ranges(matrix), np.array([number.usual for number in numbers]).T
    return matrix if (np.isfinite(low) & np.isfinite(high) & (least <= low) & (high <= most)).all() else None


def _box_ends(table: Table, box: Box) -> tuple[Array, Array, Mask]:
    """The two ends, and where either is missing. A filled end never crosses the other. A point is both."""
    if box.lower.column == box.upper.column:
        low, high = min(box.lower.low, box.upper.low), max(box.lower.high, box.upper.high)
        fill = box.lower.fill / 2 + box.upper.fill / 2
        point, missing = _filled(structs.replace(box.lower, fill=fill, low=low, high=high), table)
        return point, point, missing
    (lower, no_lower), (upper, no_upper) = _filled(box.lower, table), _filled(box.upper, table)
    lower = np.where(no_lower, np.minimum(lower, upper), lower)
    return lower, np.where(no_upper, np.maximum(lower, upper), upper), no_lower | no_upper


def _with_boxes(
    rows: Dataset, table: Table, features: Sequence[Feature], lower: Array, upper: Array
) -> Dataset:
    """The rows with the centres and radii of these (n, d) ends."""
    radii = upper - lower
    if radii.size and radii.min() < 0:
        for box, own in zip(features, spans(features), strict=True):
            if isinstance(box, Box):
                table.refuse_crossed(box.lower.column, box.upper.column, radii[:, own.start] < 0)
    radii /= 2
    return replace(rows, features=lower + radii, radii=radii)


def column_ranges(matrix: Array) -> tuple[Array, Array]:
    """(d,) the least and (d,) the greatest value of each column, NaN if it has a NaN."""
    width = matrix.shape[1]
    if matrix.flags.c_contiguous and len(matrix) > _BLOCK_ROWS > width:
        # Reducing short rows is slow, so many are first laid side by side.
        whole = len(matrix) - len(matrix) % _BLOCK_ROWS
        wide = matrix[:whole].reshape(-1, _BLOCK_ROWS * width)
        matrix = np.concatenate([wide.min(axis=0), wide.max(axis=0), matrix[whole:].ravel()]).reshape(
            -1, width
        )
    return matrix.min(axis=0), matrix.max(axis=0)
