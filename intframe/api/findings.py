"""What `compare` and `curve` report of several runs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import Result, Status
from intframe.contract.notes import Notes
from intframe.fit.linear import Metrics, finite

Record = dict[str, Any]


@dataclass(frozen=True)
class Findings:
    """What a study reports.

    Attributes
    ----------
    summary : list of dict
        Means over the splits: one record for each method, or for each method and budget.
    by_split : list of dict
        The same for each split.
    tests : dict or None
        Whether the methods differ by more than chance.
    """

    summary: list[Record]
    by_split: list[Record]
    tests: Record | None = None

    def worded(self, spell: Callable[[str], str]) -> Self:
        """The findings with the settings in their errors spelled for one front end."""
        summary, by_split = (
            [each | {"error": spell(each["error"])} if each.get("error") else each for each in records]
            for records in (self.summary, self.by_split)
        )
        return replace(self, summary=summary, by_split=by_split)


def flat_table(records: Sequence[Record]) -> Any:
    """The records as a DataFrame, with columns such as `test_coverage`."""
    import pandas as pd

    return pd.json_normalize(list(records), sep="_")


def averaged(by_split: Sequence[Metrics]) -> Metrics:
    """The mean of each metric over the splits, and its standard error as `<name>_se`."""
    summary: Metrics = {}
    for name in by_split[0] if by_split else ():
        values = np.array([metrics.get(name) for metrics in by_split], float)
        summary[name] = finite(values.mean())
        summary[f"{name}_se"] = finite(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return summary


def proofs(results: Sequence[Result]) -> Record:
    """The status that all these results share, and how many are proved. No results is a failure."""
    proved = sum(result.status is Status.OPTIMAL for result in results)
    status = Status.OPTIMAL if proved == len(results) else Status.FEASIBLE
    return {"status": str(status) if results else "failed", "optimal_splits": proved}


def add_warnings(notes: Notes, label: str, warnings: Iterable[str]) -> None:
    """Note one method's warnings. Those that differ between splits only in their numbers are given once."""
    kinds = {"".join(filter(str.isalpha, text)): text for text in warnings}
    notes.add(*(f"{label}: {text}" for text in kinds.values()))
