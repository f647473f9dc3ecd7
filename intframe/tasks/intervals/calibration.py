"""What a model records of its calibration."""

from dataclasses import dataclass

from intframe.contract import rows_to_calibrate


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
