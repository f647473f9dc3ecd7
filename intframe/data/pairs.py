"""Pairs of columns that are the two ends of a box."""

import re
from collections.abc import Sequence

from intframe.data.features import ENDS, Box, Category, Feature, Single
from intframe.data.files.numerals import parse_numbers
from intframe.data.files.table import Table

_END = f"(?P<end>(?P<word>{'|'.join(ENDS)})(?:[-_. ]?bound)?)"
_NAMES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<stem>.*)[-_. ](?i:{_END})",
        rf"(?i:{_END})(?:[-_. ]|(?<=[a-z])(?=[A-Z]))(?P<stem>.+)",
        rf"(?P<stem>.*[a-z\d])(?=[A-Z])(?i:{_END})",
    )
]
"""The name of a lower end: size_min, then min_size or MinSize, then sizeMin."""


def box_pairs(table: Table) -> list[tuple[str, str, str]]:
    """The name of each box in the table, and its lower and upper column."""
    pairs, taken = [], set[str]()
    for lower in table.columns:
        for found in filter(None, (pattern.fullmatch(lower) for pattern in _NAMES)):
            other = lower[: found.start("word")] + ENDS[found["word"].lower()] + lower[found.end("word") :]
            upper = next(iter(table.matches(other)), None)
            if upper is None or not taken.isdisjoint((lower, upper)):
                continue
            # low_income and high_income are two quantities, which shows in rows that have them crossed.
            if found["end"].lower() in ("low", "lower", "lo") and not lower.endswith("_" + found["end"]):
                least, most = (parse_numbers(table.column(name))[0] for name in (lower, upper))
                if (least > most).sum() > 0.05 * len(table):
                    continue
            pairs.append((found["stem"], lower, upper))
            taken |= {lower, upper}
    return pairs


def join_boxes(features: Sequence[Single], table: Table) -> tuple[Feature, ...]:
    """The features, with each pair like `size_lower` and `size_upper` as one box."""
    measures = {feature.column: feature for feature in features if not isinstance(feature, Category)}
    joined: dict[str, Feature] = {feature.column: feature for feature in features}
    for stem, lower, upper in box_pairs(table):
        if lower in measures and upper in measures:
            joined[lower] = Box(stem, measures[lower], measures[upper])
            del joined[upper]
    return tuple(joined.values())
