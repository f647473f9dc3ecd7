"""Each setting, checked on its own."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from intframe.contract import InputError, setting
from intframe.fit.constraints import sort_constraints
from intframe.settings import ABOUT, DEFAULT_CALIBRATION, DEFAULTS, Settings


def validated(settings: Settings) -> Settings:
    """The settings as values of their usual types, unless one is out of its range."""
    values = dict(vars(settings))
    for name, value in values.items():
        about = ABOUT[name]
        if about.choices and (not isinstance(value, str) or value not in about.choices):
            raise InputError(f"{setting(name)} must be {' or '.join(about.choices)}, not {value!r}.")
        if about.kind is bool and value is not DEFAULTS[name]:
            if not isinstance(value, np.bool_ | Integral | None):
                raise InputError(f"{name} must be True or False, not {value!r}.")
            values[name] = bool(value)
        if about.kind is dict and not isinstance(value, Mapping | None):
            raise InputError(f"{name} must be a dict such as {{'loss': 'squared'}}, not {value!r}.")
        if about.metavar == "COLUMN" and about.repeats and isinstance(value, list | tuple):
            names = tuple(dict.fromkeys(map(str, value)))
            values[name] = names if len(names) > 1 else next(iter(names), None)
        elif about.metavar == "COLUMN" and not isinstance(value, str | None):
            raise InputError(
                f"{name} must be the name of a column of X, not a value of type {type(value).__name__}."
            )
    if values["time_limit"] == math.inf:
        values["time_limit"] = None
    for name in ("budget", "time_limit", "min", "max", "gap", "assurance"):
        values[name] = _number(name, values[name])
    if values["time_limit"] is not None and values["time_limit"] <= 0:
        raise InputError(f"The time limit must be above 0 seconds, not {values['time_limit']:g}.")
    if not 0 <= (values["gap"] or 0) < 1:
        raise InputError(f"The gap is a share from 0 to below 1, not {values['gap']:g}. For 5%, give 0.05.")
    if values["assurance"] is not None:
        if not 0 < values["assurance"] < 1:
            raise InputError(
                f"The assurance lies between 0 and 1, as 0.95 does, not at {settings.assurance}."
            )
        values["calibration"] = settings.calibration or DEFAULT_CALIBRATION
    if not isinstance(settings.terms, str | None):
        raise InputError(f"terms must be one text, such as 'log(x) + a * b', not {settings.terms!r}.")
    if isinstance(settings.cv, Real):
        values["cv"] = _whole("cv", settings.cv, 2, 1_000)
    return replace(
        Settings(**values),
        gap=values["gap"] or 0.0,
        n_jobs=_threads(settings.n_jobs),
        random_state=_seed(settings.random_state),
        delay=_whole("delay", settings.delay, 1, 100_000),
        categorical=_categorical(settings.categorical),
        features=_categorical(settings.features),
        not_na=None
        if settings.not_na is None
        else tuple(_number("not_na", each) or 0.0 for each in np.ravel(settings.not_na).tolist()),
        constraints=settings.constraints if any(sort_constraints(settings.constraints)) else None,
    )


def _number(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"The {name.replace('_', ' ')} must be a finite number, not {value!r}.")
    # Through text, so that a float32 of 0.9 means 0.9.
    return float(str(value)) if hasattr(value, "dtype") else float(value)


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{setting(name)} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def _threads(n_jobs: Any) -> int | None:
    return os.cpu_count() if n_jobs == -1 else _whole("n_jobs", 1 if n_jobs is None else n_jobs, 1, 1_024)


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(3))
    return _whole("random_state", random_state, 0, 2**31 - 1)


def _categorical(given: Any) -> tuple[str, ...] | None:
    """Entries of the form `COLUMN` or `COLUMN=LEVEL`."""
    if isinstance(given, Mapping):
        return tuple(str(name) if level is None else f"{name}={level}" for name, level in given.items())
    return None if given is None else tuple(map(str, np.atleast_1d(given).tolist()))
