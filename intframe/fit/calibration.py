"""What a calibration aims at: its checked coverages and their quantiles, and the plan to fit them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from intframe.contract import Calibrator, HeldOut, InputError, Side, as_fraction, rows_to_calibrate, setting
from intframe.contract.errors import note
from intframe.settings import Settings

MAX_LEVELS = 99
NEEDS_CALIBRATION = f"needs calibration: give a coverage, and leave out {setting('calibrate', False)}"
EDGES: tuple[Literal["lower", "upper"], ...] = ("lower", "upper")


def checked_coverage(coverage: Any, calibrate: bool = True) -> float | tuple[float, ...]:
    """One share or several, that calibration can promise if it is to."""
    if not np.iterable(coverage) or isinstance(coverage, str):
        level = checked_share("coverage", coverage)
        if as_fraction(level) == 1 and calibrate:
            raise InputError(
                "No calibration can promise a coverage of 1 on new rows. Give a lower coverage, "
                f"or {setting('calibrate', False)} to cover every training row."
            )
        return level
    levels = [checked_coverage(level, calibrate) for level in coverage]
    if not 0 < len(set(levels)) == len(levels) <= MAX_LEVELS or any(map(np.ndim, levels)):
        raise InputError(f"Give from 1 to {MAX_LEVELS} different coverages, not {coverage!r}.")
    return tuple(np.array(levels).tolist())


def checked_share(name: str, value: Any) -> float:
    """A number above 0 and at most 1."""
    is_number = isinstance(value, Real) or (isinstance(value, np.ndarray) and value.ndim == 0)
    if isinstance(value, bool) or not is_number or not math.isfinite(value):
        raise InputError(f"The {name} must be a finite number, not {value!r}.")
    share = float(str(value)) if hasattr(value, "dtype") else float(value)  # so a float32 of 0.9 means 0.9
    if not 0 < share <= 1:
        hint = f" Did you mean {share / 100:g}?" if 1 < share <= 100 else " For 90%, give 0.9."
        raise InputError(f"The {name} is a share between 0 and 1, so it cannot be {share:g}.{hint}")
    return share


def quantiles_for(levels: Iterable[float], side: Side, tails: str) -> tuple[tuple[float, Side], ...]:
    """The levels and sides of the calibrator's quantiles that make intervals of these coverages, in order."""
    if tails == "free":
        return tuple((level, side) for level in sorted(levels))
    return tuple((float((1 + as_fraction(level)) / 2), edge) for level in sorted(levels) for edge in EDGES)


def assurances(settings: Settings) -> dict[Side, float]:
    """The assurance of each side that is calibrated. Equal tails share the risk of falling short."""
    sides: tuple[Side, ...] = EDGES if settings.tails == "equal" else (settings.side,)
    return dict.fromkeys(sides, 1 - (1 - settings.assurance) / len(sides)) if settings.assurance else {}


def rows_needed(settings: Settings) -> int:
    """The fewest calibration rows for the highest coverage."""
    level, side = quantiles_for(settings.levels, settings.side, settings.tails)[-1]
    return rows_to_calibrate(level, assurances(settings).get(side))


def check_assurance(settings: Settings, calibrator: type[Calibrator]) -> None:
    """Refuse an assurance that this calibration cannot give."""
    if not settings.assurance:
        return
    if not (settings.levels and settings.calibrate):
        reason = NEEDS_CALIBRATION
    elif not calibrator.conformal or calibrator.holds_out != "random":
        reason = f"needs rows that are held out at random: give {setting('calibration', 'split')}"
    elif settings.overlapping:
        reason = f"is known only for groups that do not overlap: give one column in {setting('calibrate_by')}"
    else:
        return
    raise InputError(f"{setting('assurance')} {reason}.")


@dataclass(frozen=True, eq=False)
class CalibrationPlan:
    """A calibrator, and what it is told of its rows.

    Attributes
    ----------
    exchangeable : bool
        That of the rows that the calibration rows were drawn from, whose heavy ones the draw may have missed.
    selected : bool
        As in `HeldOut`.
    given : bool
        Whether the user chose the rows.
    """

    kind: type[Calibrator]
    options: Mapping[str, Any]
    settings: Settings
    exchangeable: bool
    selected: bool = False
    given: bool = False

    def fit(self, rows: HeldOut, coverage: float) -> tuple[Calibrator, HeldOut]:
        """The fitted calibrator, and the rows as it saw them."""
        rows = replace(
            rows,
            exchangeable=self.exchangeable,
            selected=self.selected,
            overlapping=self.settings.overlapping,
            assurances=assurances(self.settings),
            delay=self.settings.delay,
            options=self.kind.configured(self.options),
        )
        calibrator = self.kind.fit(rows)
        if len(rows.bands.strata) and calibrator.strata() is None:
            raise InputError(
                f"The calibration {self.kind.name} does not take {setting('calibrate_by')}. Leave one out."
            )
        note(*calibrator.review(rows, coverage))
        return calibrator, rows
