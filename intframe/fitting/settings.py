"""What the user asked for, checked before any data is touched."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from intframe.contract import InputError, Method, Solver, Takes, Task, Tunable, as_fraction
from intframe.contract.options import Option
from intframe.fitting.custom_basis import Custom
from intframe.preprocessing.target import TargetScale
from intframe.registry import Registry, checked_method
from intframe.solvers.session import find_solver

DEFAULT_COVERAGE = 0.9

DEFAULT_METHODS = {
    Task.PREDICTION_INTERVALS: "direct",
    Task.INTERVAL_TARGETS: "minimin",
    Task.INTERVAL_FEATURES: "minimax-classifier",
}


@dataclass(frozen=True)
class Settings:
    """One fit's choices, in the target's own units. No `solver` means `auto`. See `make_settings`."""

    method: Method
    distribution: str
    solver: Solver | None
    budget: float | None
    coverage: float | None
    calibrate: bool
    basis: str | tuple[Any, ...]
    l1: Tunable
    l2: Tunable
    time_limit: float
    target: TargetScale
    seed: int


def make_settings(
    registry: Registry,
    method: str | Method | type[Method],
    *,
    budget: float | None = None,
    coverage: float | None = None,
    calibrate: bool = True,
    basis: Any = "linear",
    l1: Tunable | str | None = 0.0,
    l2: Tunable | str | None = None,
    options: Mapping[str, Any] | None = None,
    solver: str | Solver = "auto",
    time_limit: float | None = None,
    min: float | None = None,
    max: float | None = None,
    log_target: bool = False,
    random_state: Any = 0,
) -> Settings:
    """Check the keywords that the estimators and the command line share, and fill in the defaults."""
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a dict such as {{'loss': 'squared'}}, not {options!r}.")
    chosen = find_method(registry, method).configured(options or {})
    budget, coverage = _goal(chosen, _number("budget", budget), _number("coverage", coverage), calibrate)
    seconds = _number("time limit", None if time_limit == math.inf else time_limit)
    if seconds is not None and seconds <= 0:
        raise InputError(f"The time limit must be above 0 seconds, not {seconds:g}.")
    return Settings(
        method=chosen,
        distribution=registry.distribution(chosen),
        solver=find_solver(registry.solvers.get(solver, solver) if isinstance(solver, str) else solver),
        budget=budget,
        coverage=coverage,
        calibrate=bool(calibrate) and coverage is not None,
        basis=_basis(chosen, basis),
        l1=_penalty(chosen, "l1", Takes.L1, l1 or 0.0),
        l2=_penalty(chosen, "l2", Takes.L2, l2),
        time_limit=time_limit or chosen.time_limit() or math.inf,
        target=_target(
            chosen, TargetScale(_number("min", min), _number("max", max), bool(log_target)), budget
        ),
        seed=_seed(random_state),
    )


def find_method(registry: Registry, method: str | Method | type[Method]) -> Method:
    """A registered method by name, or the user's own object."""
    return registry.method(method) if isinstance(method, str) else checked_method(method)


def check_coverage(coverage: float, calibrate: bool) -> None:
    """Refuse a coverage that is no share, or that calibration cannot promise."""
    if not 0 < coverage <= 1:
        hint = f" Did you mean {coverage / 100:g}?" if 1 < coverage <= 100 else " For 90%, give 0.9."
        raise InputError(f"The coverage is a share between 0 and 1, so it cannot be {coverage:g}.{hint}")
    if as_fraction(coverage) == 1 and calibrate:
        raise InputError(
            "No calibration can promise a coverage of 1 on new rows. Give a lower coverage, "
            "or --no-calibrate to cover every training row."
        )


def penalty(name: str, value: Tunable | str) -> Tunable:
    """A penalty, which may be text, as a number or `cv`."""
    checked: Tunable = Option(name, Tunable, 0.0, low=0).read(value)
    return checked


def _number(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"The {name} must be a finite number, not {value!r}.")
    # Through text, so that a float32 of 0.9 means 0.9.
    return float(str(value)) if hasattr(value, "dtype") else float(value)


def _goal(
    method: Method, budget: float | None, coverage: float | None, calibrate: bool
) -> tuple[float | None, float | None]:
    if budget is not None and coverage is not None:
        raise InputError("Give a budget or a coverage, not both: each decides the other.")
    reason = method.refusal(Takes.COVERAGE) and method.refusal(Takes.BUDGET)
    if reason and (budget is not None or coverage is not None):
        goal = "coverage" if budget is None else "budget"
        if method.task is not Task.PREDICTION_INTERVALS:
            reason = "it does not make prediction intervals"
        raise InputError(f"The method {method.name} takes no {goal}, because {reason}. Leave --{goal} out.")
    if budget is not None and budget < 0:
        raise InputError(f"The budget is a mean width, so it cannot be {budget:g}. Give 0 or more.")
    if coverage is not None:
        check_coverage(coverage, calibrate)
    return (
        (None, DEFAULT_COVERAGE) if budget is None and coverage is None and not reason else (budget, coverage)
    )


def _penalty(method: Method, name: str, kind: Takes, value: Tunable | str | None) -> Tunable:
    reason = method.refusal(kind)
    if value is None:
        return 0.0 if reason else "cv"
    if reason and penalty(name, value) != 0:
        raise InputError(
            f"The method {method.name} takes no {name} penalty, because {reason}. Give --{name} 0."
        )
    return penalty(name, value)


def _basis(method: Method, basis: Any) -> str | tuple[Any, ...]:
    checked = (
        basis
        if isinstance(basis, str) and basis in (*Registry.installed().bases, "auto")
        else Custom.check(basis)
    )
    if method.task is Task.INTERVAL_FEATURES and checked != "linear":
        raise InputError(
            "A classifier of boxes stays linear: only then is a box's worst point one of its corners, which "
            "both the loss and `certain` rely on. Leave --basis out."
        )
    return checked


def _target(method: Method, target: TargetScale, budget: float | None) -> TargetScale:
    if method.task is Task.INTERVAL_FEATURES and target != TargetScale():
        raise InputError(
            "A classifier's labels have no limits and no logarithm. Leave out --min, --max and --log-target."
        )
    least, greatest = target.limits
    if least >= greatest:
        raise InputError(f"--min {least:g} must be below --max {greatest:g}.")
    if target.log and budget is not None:
        raise InputError(
            "A budget is a mean width in the target's own units, which a fit on its logarithm cannot keep. "
            "Leave out --log-target, or fit with --coverage and then use predict --budget."
        )
    for option in method.options() if target.log else ():
        if option.target_units and getattr(method, option.name) not in (None, 0, "cv", option.default):
            raise InputError(
                f"The option {option.name} is a distance in the target's own units, which a fit on its "
                "logarithm cannot keep. Leave out one of them, or take the logarithm in the data."
            )
    return target


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(3))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**31:
        raise InputError(f"The seed must be a whole number from 0 to {2**31 - 1}, not {random_state!r}.")
    return int(random_state)
