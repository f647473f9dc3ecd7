"""Running one check, and telling how it ended."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal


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


def attempt(name: str, check: Callable[..., str | None], cases: Iterable[tuple[object, ...]]) -> Check:
    """Run a check on each case. It raises to fail, and returns the reason if it does not apply."""
    try:
        reasons = [check(*case) for case in cases]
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


def require(what: str, checks: list[Check]) -> None:
    """Raise `AssertionError` with every failure, if there is any."""
    failures = [f"{check.name}: {check.detail}" for check in checks if check.outcome == "failed"]
    if failures:
        raise AssertionError("\n".join([f"The {what} does not conform.", *failures]))
