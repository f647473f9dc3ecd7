"""The budget or the coverages that a fit aims at, and the settings that go with each."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from intframe.contract import InputError, Method, Takes, as_fraction, setting
from intframe.settings import DEFAULT_COVERAGE, Settings

MAX_LEVELS = 99


def checked_goal(settings: Settings, method: Method) -> Settings:
    """The settings with a budget or with coverages, unless some do not go with that goal."""
    budget, coverage = settings.budget, settings.coverage
    if budget is not None and coverage is not None:
        raise InputError("Give a budget or a coverage, not both: each decides the other.")
    # Options may give a method a goal of its own, such as a limit on its loss.
    reason = method.refusal(Takes.COVERAGE) and method.refusal(Takes.BUDGET)
    if reason:
        if budget is not None or coverage is not None:
            goal = setting("coverage" if budget is None else "budget")
            raise InputError(f"The method {method.name} takes no {goal}, because {reason}. Leave it out.")
    elif budget is None:
        coverage = checked_coverage(DEFAULT_COVERAGE if coverage is None else coverage, settings.calibrate)
    elif budget < 0:
        raise InputError(f"The budget is a mean width, so it cannot be {budget:g}. Give 0 or more.")
    elif settings.log_target:
        raise InputError(
            "A budget is a mean width in the target's own units, which a fit on its logarithm cannot keep. "
            f"Leave out {setting('log_target')}, or fit with a {setting('coverage')} and give the "
            f"{setting('budget')} when you predict."
        )
    checked = replace(
        settings, coverage=coverage, min=0.0 if settings.integer and settings.min is None else settings.min
    )

    changed = settings.demands()
    if coverage is None or not settings.calibrate:
        needy = [setting(name) for name in ("calibrate_by", "calibration", "tails") if name in changed]
        if len(checked.levels) > 1:
            raise InputError(
                f"One fit gives one band, and it is calibration that makes nested bands of it. Leave out "
                f"{setting('calibrate', False)}, or make one fit for each coverage."
            )
        if needy:
            raise InputError(
                f"{needy[0]} needs calibration: give a coverage, and leave out {setting('calibrate', False)}."
            )
    for name, reason in _NOT_ONE_SIDED.items():
        if settings.side != "both" and name in changed:
            raise InputError(f"{setting('side', settings.side)} does not go with {setting(name)}: {reason}.")
    if settings.around is not None and settings.estimator is not None:
        raise InputError("Give around or estimator, not both: each is the prediction to surround.")
    return checked


_NOT_ONE_SIDED = {
    "budget": "one bound has no width. Give a coverage instead",
    "tails": "one bound has only one tail",
    "constraints": "they bind a centre and a width, and one bound alone has neither. Fit both edges with the "
    "constraints, and take the bound from the model's quantiles when you predict",
}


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
