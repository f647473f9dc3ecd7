"""What a calibration aims at, and fitting a calibrator for it."""

from dataclasses import dataclass, replace
from typing import Any

from intframe.contract import Calibrator, HeldOut, InputError, Side, as_fraction, setting
from intframe.contract.notes import note


def quantiles_for(coverage: float, side: Side, tails: str) -> tuple[tuple[float, Side], ...]:
    """The levels and sides of the calibrator's quantiles that make an interval of this coverage."""
    if tails == "free":
        return ((coverage, side),)
    each = float((1 + as_fraction(coverage)) / 2)
    return (each, "lower"), (each, "upper")


@dataclass(frozen=True, eq=False)
class CalibrationPlan:
    """A calibrator, and what it is told of its rows. All but `given` are as in `HeldOut`.

    Attributes
    ----------
    exchangeable : bool
        That of the rows that the calibration rows were drawn from, whose heavy ones the draw may have missed.
    given : bool
        Whether the user chose the rows.
    """

    kind: type[Calibrator]
    options: Any
    exchangeable: bool
    selected: bool = False
    given: bool = False

    def fit(self, rows: HeldOut, coverage: float) -> tuple[Calibrator, HeldOut]:
        """The fitted calibrator, and the rows as it saw them."""
        rows = replace(rows, exchangeable=self.exchangeable, selected=self.selected, options=self.options)
        calibrator = self.kind.fit(rows)
        if len(rows.bands.strata) and calibrator.strata() is None:
            raise InputError(
                f"The calibration {self.kind.name} does not take {setting('calibrate_by')}. Leave one out."
            )
        note(*calibrator.review(rows, coverage))
        return calibrator, rows
