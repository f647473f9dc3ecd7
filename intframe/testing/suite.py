"""The one shape of all conformance checks, and what they share."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Literal, Self

import numpy as np

from intframe.contract import Dataset, Task
from intframe.registry import KINDS, checked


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


class NotApplicableError(Exception):
    """Raised by a check that does not apply to a case, with the reason."""


@dataclass(frozen=True)
class Suite:
    """The checks of one kind of plugin. An instance is one case: the plugin, and what it is tried on.

    Each method ``check_*`` is a check, and is reported by the rest of its name. Any error fails it.
    """

    kind: ClassVar[str]
    plugin: Any

    @classmethod
    def cases(cls, plugin: Any) -> Iterable[Self]:
        """The cases that every check runs on."""
        return [cls(plugin)]

    @classmethod
    def run(cls, plugin: Any) -> list[Check]:
        """How a plugin fares in each respect."""
        chosen = checked(cls.kind, plugin)
        cases = cache(lambda: list(cls.cases(chosen)))  # inside each attempt, since making them can fail too
        names = (name for base in cls.__mro__ for name in vars(base) if name.startswith("check_"))
        return [_attempt(name, cases) for name in names]

    @classmethod
    def require(cls, plugin: Any) -> None:
        """Raise `AssertionError` with every failure, if there is any."""
        failures = [f"{check.name}: {check.detail}" for check in cls.run(plugin) if check.outcome == "failed"]
        title = f"The {KINDS[cls.kind][0]} {getattr(plugin, 'name', plugin)} does not conform."
        expect(not failures, "\n".join([title, *failures]))


def _attempt(check: str, cases: Callable[[], list[Any]]) -> Check:
    name, skipped = check.removeprefix("check_").replace("_", " "), []
    try:
        for case in cases():
            try:
                getattr(case, check)()
            except NotApplicableError as reason:
                skipped.append(str(reason))
    except Exception as error:
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        return Check(name, "failed", f"{kind}{error}")
    if len(skipped) == len(cases()):
        return Check(name, "skipped", skipped[0])
    partly = f"skipped on {len(skipped)} of {len(cases())} problems: {skipped[0]}" if skipped else ""
    return Check(name, "passed", partly)


def sample_rows(
    count: int, task: Task = Task.PREDICTION_INTERVALS, cuts: Sequence[float] = (0.5,)
) -> Dataset:
    """Seeded rows for a task, with the features x1 and x2, and a linear target whose noise grows with x1.

    For a classifier, the target is cut into classes at the quantiles `cuts`.
    """
    rng = np.random.default_rng(0)
    features = rng.uniform(0, 2, (count, 2))
    y = 50 + features @ (3.0, -2.0) + (0.5 + features[:, 0]) * rng.standard_normal(count)
    rows = Dataset(features, ("x1", "x2"), np.ones(count), np.arange(count))
    if task is Task.INTERVAL_FEATURES:
        labels, radii = np.digitize(y, np.quantile(y, cuts)), rng.uniform(0, 0.1, (count, 2))
        return replace(rows, labels=labels, radii=radii, classes=tuple("abc"[: len(cuts) + 1]))
    if task is Task.INTERVAL_TARGETS:
        below, above = rng.uniform(0, 1, (2, count)) * (y > 49)
        return replace(rows, lower=y - below, upper=y + above)
    return replace(rows, lower=y, upper=y)


def expect(holds: object, fault: str) -> None:
    """Fail with `fault` unless the condition holds. Unlike ``assert``, ``python -O`` keeps it."""
    if not holds:
        raise AssertionError(fault)


def expect_equal(first: float, second: float, fault: str) -> None:
    """Fail with `fault` unless the two numbers agree."""
    agree = math.isclose(first, second, rel_tol=1e-5, abs_tol=1e-7)
    expect(agree, f"{fault}: {first:.8g} against {second:.8g}")
