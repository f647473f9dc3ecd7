"""Everything that comes before the final solve: checking the targets, holding rows out, and the plan."""

import numpy as np

from intframe.contract import InputError, Session, Takes, Task
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.fitting.auto import best_plan
from intframe.fitting.holding import calibration_rows
from intframe.fitting.plan import Plan, plan_with
from intframe.fitting.settings import Settings


def make_plan(rows: Dataset, settings: Settings, session: Session, notes: Notes) -> Plan:
    """Plan a fit on rows in the target's own units."""
    settings.target.check(rows)
    rows = settings.target.fitted(settings.target.closed(rows))
    _check_targets(rows, settings)
    held = np.zeros(len(rows), bool)
    if settings.calibrate and settings.coverage is not None:
        held = calibration_rows(rows, settings.coverage, settings.seed)
        if 2 * held.sum() > len(rows):
            notes.add(
                f"Calibration takes {held.sum()} of the {len(rows)} rows. More rows would give a better fit."
            )
        rows = rows.take(~held)
    elif len(rows.strata):
        raise InputError("--calibrate-by needs calibration: give a coverage, and leave out --no-calibrate.")

    preparing = session.within(0.7 * session.remaining())
    if settings.basis == "auto":
        best = best_plan(rows, held, settings, preparing, notes)
    else:
        best = plan_with(settings.basis, rows, held, settings, preparing)
    if best.trial.values and best.trial.rows is None:
        notes.add(
            f"Cross-validation had too few rows or too little time, so {' and '.join(best.trial.values)} "
            "took the middle of the usual range."
        )
    return best


def _check_targets(rows: Dataset, settings: Settings) -> None:
    method = settings.method
    if method.task is Task.INTERVAL_FEATURES or rows.lower is rows.upper:
        return
    ranged, open_ended = rows.lower != rows.upper, np.isinf(rows.lower) | np.isinf(rows.upper)
    if (
        ranged.any()
        and method.task is Task.PREDICTION_INTERVALS
        and (reason := method.refusal(Takes.INTERVALS))
    ):
        raise InputError(
            f"The method {method.name} takes only point targets, because {reason}, and the target is an "
            f"interval on {rows.where(ranged)}. Give --target, or another method."
        )
    if open_ended.any() and (reason := method.refusal(Takes.OPEN_ENDS)):
        logs = " (a lower end of 0 is open on a log scale)" if settings.target.log else ""
        raise InputError(
            f"The method {method.name} takes no open ends, because {reason}, and the target is open on "
            f"{rows.where(open_ended)}{logs}. Close the ends with --min and --max."
        )
