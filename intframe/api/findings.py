"""What `compare` and `curve` report of several runs: means over the splits, and tests of differences."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import Array, Result, Status
from intframe.contract.notes import note
from intframe.fit.linear import Metrics, finite

Record = dict[str, Any]

CONFIDENCE = 0.95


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


def add_warnings(label: str, warnings: Iterable[str]) -> None:
    """Note one method's warnings. Those that differ between splits only in their numbers are given once."""
    kinds = {"".join(filter(str.isalpha, text)): text for text in warnings}
    note(*(f"{label}: {text}" for text in kinds.values()))


def paired_differences(scores: Mapping[str, Array], best: str, test_ratio: float) -> list[Record]:
    """Each other method's mean difference from the best, with its interval and P values.

    This is the corrected resampled t test of Nadeau and Bengio (2003). Splits share most of their training
    rows, so the variance of a mean of k is taken as `(1 / k + test_ratio)` times that of one, where
    `test_ratio` is the number of test rows over that of training rows. One split gives no interval.
    """
    from scipy.special import stdtr, stdtrit

    records: list[Record] = []
    for label, own in scores.items():
        if label == best:
            continue
        differences, count = own - scores[best], len(own)
        mean, margin, p_value = float(differences.mean()), np.nan, np.nan
        if abs(mean) <= 1e-12 * np.abs(own).max():  # The means differ only by rounding.
            mean = 0.0
        if count > 1:
            error = np.sqrt((1 / count + test_ratio) * differences.var(ddof=1))
            margin = error * stdtrit(count - 1, (1 + CONFIDENCE) / 2)
            p_value = 2 * stdtr(count - 1, -abs(mean) / error) if error else float(mean == 0)
        limits = {"lower": finite(mean - margin), "upper": finite(mean + margin)}
        records.append({"method": label, "difference": mean, **limits, "p_value": finite(p_value)})
    adjusted = holm([record["p_value"] for record in records])
    return [record | {"p_holm": finite(value)} for record, value in zip(records, adjusted, strict=True)]


def holm(p_values: Sequence[float | None]) -> Array:
    """The P values, adjusted for multiple tests by Holm's rule."""
    values = np.array(p_values, float)
    order, adjusted = np.argsort(values), np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(adjusted, 1)


def friedman(losses: Mapping[str, Array]) -> Record | None:
    """Friedman's test that the methods rank alike, and their mean ranks, of which 1 is the best.

    None for fewer than three methods or two splits.
    """
    table = np.array(list(losses.values()))
    if len(table) < 3 or table.shape[1] < 2:
        return None
    from scipy.stats import friedmanchisquare, rankdata

    statistic, p_value = friedmanchisquare(*table) if np.ptp(table, axis=0).any() else (0.0, 1.0)
    ranks = dict(zip(losses, rankdata(table, axis=0).mean(axis=1).tolist(), strict=True))
    return {"statistic": float(statistic), "p_value": float(p_value), "mean_ranks": ranks}
