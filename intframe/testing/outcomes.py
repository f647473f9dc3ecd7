"""What all checks share: their rows, running one, and telling how it ended."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from intframe.contract import Dataset

Case = TypeVar("Case")

SECONDS = 20.0
"""The time limit of each solve."""


@dataclass(frozen=True)
class Check:
    """How a plugin fared in one respect.

    Attributes
    ----------
    name : str
    outcome : {"passed", "failed", "skipped"}
    detail : str
        What failed, or why the check does not apply.
    """

    name: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str = ""


def attempt(name: str, check: Callable[[Case], str | None], cases: Callable[[], Iterable[Case]]) -> Check:
    """Run a check on each case. It raises to fail, and returns the reason if it does not apply."""
    try:
        reasons = [check(case) for case in cases()]
    except Exception as error:
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        return Check(name, "failed", f"{kind}{error}")
    skipped = [reason for reason in reasons if reason]
    if len(skipped) == len(reasons):
        return Check(name, "skipped", skipped[0])
    return Check(
        name,
        "passed",
        f"skipped on {len(skipped)} of {len(reasons)} problems: {skipped[0]}" if skipped else "",
    )


def sample_rows(count: int, rng: np.random.Generator) -> Dataset:
    """Rows with the features x1 and x2, and a linear target whose noise grows with x1."""
    features = rng.uniform(0, 2, (count, 2))
    y = 50 + features @ (3.0, -2.0) + (0.5 + features[:, 0]) * rng.standard_normal(count)
    return Dataset(features, ("x1", "x2"), np.ones(count), np.arange(count), y, y)


def expect(first: float, second: float, fault: str) -> None:
    """Fail with `fault` unless the two numbers agree."""
    if not math.isclose(first, second, rel_tol=1e-5, abs_tol=1e-7):
        raise AssertionError(f"{fault}: {first:.8g} against {second:.8g}")


def require(what: str, checks: list[Check]) -> None:
    """Raise `AssertionError` with every failure, if there is any."""
    failures = [f"{check.name}: {check.detail}" for check in checks if check.outcome == "failed"]
    if failures:
        raise AssertionError("\n".join([f"The {what} does not conform.", *failures]))
