"""What a model records of its calibration, and of the rows that it must not be calibrated on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Dataset, rows_to_calibrate

_KEPT_PRINTS, _PRINTED_FEATURES, _PRINT_BITS = 1_000, 4, 52
_CACHED_ROWS = 8_192


@dataclass(frozen=True)
class Calibration:
    """How a model was calibrated.

    Attributes
    ----------
    coverage : float
        The level, or the highest of several.
    factor : float
        What the floored half-widths are multiplied by at that level. With `factors` it is the largest. Where
        it differs between rows or sides in another way, it is the mean.
    factors : dict
        The factor for each value of ``calibrate_by``.
    rows : int
        The number of calibration rows.
    groups : int
        The fewest groups behind any factor. A row without a group is one.
    exact : bool
        Whether the guarantee holds in finite samples, and not just approximately.
    mean_width : float or None
        That of the calibration rows, in the target's units. None if it is infinite.
    guarantee : str
        What the calibration promises, in words.
    uniform : bool
        Whether the factors are all that calibration does to the intervals of that level.
    one_end : bool
        Whether one bound was calibrated on its own end of interval targets, which says nothing of the other.
    """

    coverage: float
    factor: float
    factors: dict[str, float]
    rows: int
    groups: int
    exact: bool
    mean_width: float | None
    guarantee: str
    uniform: bool = True
    one_end: bool = False

    @property
    def too_few_groups(self) -> bool:
        """Whether there were fewer groups than the conformal rank needs of independent rows."""
        return self.groups < rows_to_calibrate(self.coverage)


@dataclass(frozen=True)
class Fingerprints:
    """A sample of hashes of the training rows, by which calibration recognises them.

    Attributes
    ----------
    hashes : tuple of int
        Of rows that occurred once. The least are kept, so any row has the same chance to be among them.
    chance : float
        That a new row from the same source has one of these hashes, as rows of a few whole numbers may.
    """

    hashes: tuple[int, ...] = ()
    chance: float = 0.0

    @classmethod
    def of(cls, rows: Dataset) -> Self:
        """Those of training rows."""
        hashes = _hashes(rows)
        distinct, counts = np.unique(
            hashes[hashes < 2**_PRINT_BITS * _KEPT_PRINTS / len(rows)], return_counts=True
        )
        # Good and Turing: a new row equals some row seen once with a chance near 2 (rows seen twice) / m.
        return cls(tuple(distinct[counts == 1].tolist()), float(2 * (counts == 2).sum() / len(rows)))

    def found_in(self, rows: Dataset) -> bool:
        """Whether clearly more of these rows equal training rows than chance would give."""
        expected = self.chance * len(rows)
        matches = np.isin(np.array(self.hashes, np.uint64), _hashes(rows)).sum()
        return bool(matches > min(2 * expected + 3 * np.sqrt(expected), 0.99 * len(self.hashes)))


def _hashes(rows: Dataset) -> np.ndarray:
    """Of the target and the first features. The last feature may be the user's own model's prediction."""
    features = rows.features[:, : -1 if len(rows.around) else None][:, :_PRINTED_FEATURES]
    hashes = np.zeros(len(rows), np.uint64)
    for first in range(0, len(rows), _CACHED_ROWS):
        block = slice(first, first + _CACHED_ROWS)
        own = hashes[block]
        for column in (rows.lower[block], rows.upper[block], *features[block].T):
            # Without the last 16 bits, so that a row survives a trip through text.
            own ^= (column + 0.0).view(np.uint64) >> np.uint64(16)
            own *= np.uint64(0x9E3779B97F4A7C15)
            own ^= own >> np.uint64(32)
    return hashes >> np.uint64(64 - _PRINT_BITS)
