"""Warnings about training features that are used as they stand, but are worth a look."""

from collections.abc import Sequence

import numpy as np

from intframe.contract import Array, InputError, Mask, either, setting
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.data.features import Box, Category, Feature, Measure, Single, join_boxes
from intframe.data.files.column import listed
from intframe.data.files.table import Table

_FEWEST_ROWS = 20
"""In a smaller table, any value may stand apart and any category be rare."""

_RARE = 3
"""A category with fewer rows can be fitted exactly by its own centre and width."""

_WILD = 5
"""A wild value is this many times as far from the median as any ordinary one."""

_WILD_SHARE = 0.05
"""The share of the rows that may be wild. More are a group of their own."""


def note_pairs(features: Sequence[Single], table: Table, boxes: bool, notes: Notes) -> None:
    """Tell a regression of pairs of ends that it does not read as boxes. Refuse if it finds none to read."""
    pairs = [box for box in join_boxes(features, table) if isinstance(box, Box)]
    if pairs and not boxes:
        more = f", as are {len(pairs) - 1} more pairs" if len(pairs) > 1 else ""
        notes.add(
            f"Columns {pairs[0].lower.column!r} and {pairs[0].upper.column!r} are read as two unrelated "
            f"features{more}. Only the classifier reads such a pair as a box, and "
            f"{either('IntervalTargetRegressor(boxes=True)', 'a fit of interval targets with --boxes')}."
        )
    if boxes and not pairs:
        raise InputError(
            f"{setting('boxes', True)} found no pair of columns such as size_lower and size_upper. "
            "Name the ends like that, or fit without it."
        )


def note_features(rows: Dataset, table: Table, features: Sequence[Feature], notes: Notes) -> None:
    """Warn of rare categories, and of values so far out that they alone decide a slope."""
    if len(rows) < _FEWEST_ROWS:
        return
    # A sample spares most columns a pass over all the rows: one with a wild value has a range far beyond it.
    sample = np.sort(rows.features[:: len(rows) // 1_000 + 1], axis=0)
    cut = int(2 * _WILD_SHARE * len(sample))
    halves, first = (sample[-1 - cut] / 2 - sample[cut] / 2).tolist(), 0
    for feature in features:
        if isinstance(feature, Category):
            _note_rare(feature, rows.features[:, first : first + len(feature.values)], notes)
        elif isinstance(feature, Box):
            for end, sign in ((feature.lower, -1), (feature.upper, 1)):
                _note_wild(end, rows.features[:, first] + sign * rows.radii[:, first], table, notes)
        elif max(feature.high - feature.fill, feature.fill - feature.low) > _WILD * halves[first]:
            _note_wild(feature, rows.features[:, first], table, notes)
        first += len(feature.names)


def _note_rare(feature: Category, dummies: Array, notes: Notes) -> None:
    counts = (dummies == 1).sum(axis=0)
    rare = [value for value, count in zip(feature.values, counts, strict=True) if count < _RARE]
    if rare:
        notes.add(
            f"Column {feature.column!r} has only one or two rows of {listed(rare)}. They are kept as "
            "categories of their own. Merging them would give each more rows to learn from.",
            about=("rare", feature.column),
        )


def _note_wild(feature: Measure, values: Array, table: Table, notes: Notes) -> None:
    wild = _wild(np.abs(values / 2 - feature.fill / 2))
    if wild.any():
        column = table.column(feature.column)
        notes.add(
            f"Column {column.name!r} has values far from its others in {column.where(wild)}. They are used "
            "as they stand, so correct them if they are mistakes.",
            about=("wild", column.name),
        )


def _wild(distances: Array) -> Mask:
    """(n,) the few distances beyond a wide gap, if they make up a fifth of the sum of squares or more."""
    count = int(_WILD_SHARE * len(distances)) + 1
    largest = np.sort(np.partition(distances, -count)[-count:])
    gaps = np.flatnonzero((largest[1:] / _WILD > largest[:-1]) & (largest[:-1] > 0))
    if not len(gaps):
        return np.zeros(len(distances), dtype=bool)
    wild, squares = distances > largest[gaps[0]], np.square(distances / largest[-1])
    return np.asarray(wild & (squares[wild].sum() > squares.sum() / 5))
