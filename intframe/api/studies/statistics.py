"""Means with their errors, and tests of differences: over one table's splits, and over tables."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from intframe.contract import Array
from intframe.fit.model import Metrics, finite

CONFIDENCE = 0.95


def averaged(by_split: Sequence[Metrics]) -> Metrics:
    """The mean of each metric over the splits, and its standard error as `<name>_se`."""
    summary: Metrics = {}
    for name in by_split[0] if by_split else ():
        values = np.array([metrics.get(name) for metrics in by_split], float)
        summary[name] = finite(values.mean())
        summary[f"{name}_se"] = finite(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return summary


def paired_differences(scores: Mapping[str, Array], best: str, test_ratio: float) -> list[dict[str, Any]]:
    """Each other method's mean difference from the best, with its interval and P values.

    This is the corrected resampled t test of Nadeau and Bengio (2003). Splits share most of their training
    rows, so the variance of a mean of k is taken as `(1 / k + test_ratio)` times that of one, where
    `test_ratio` is the number of test rows over that of training rows. One split gives no interval.
    """
    from scipy.special import stdtr, stdtrit

    records = []
    for label in (label for label in scores if label != best):
        differences, count = scores[label] - scores[best], len(scores[best])
        mean, margin, p_value = float(differences.mean()), np.nan, np.nan
        if abs(mean) <= 1e-12 * np.abs(scores[label]).max():  # The means differ only by rounding.
            mean = 0.0
        if count > 1:
            error = np.sqrt((1 / count + test_ratio) * differences.var(ddof=1))
            margin = error * stdtrit(count - 1, (1 + CONFIDENCE) / 2)
            p_value = 2 * stdtr(count - 1, -abs(mean) / error) if error else float(mean == 0)
        limits = {"lower": finite(mean - margin), "upper": finite(mean + margin)}
        records.append({"method": label, "difference": mean, **limits, "p_value": finite(p_value)})
    return _with_holm(records)


def signed_rank_tests(losses: Mapping[str, Array]) -> list[dict[str, Any]]:
    """For each pair of methods, the tables on which the first wins and loses, and Wilcoxon's test.

    Each table's difference is divided by the sum of the two sizes, so that its units play no part.
    """
    from scipy.stats import wilcoxon

    records = []
    for (first, own), (second, other) in combinations(losses.items(), 2):
        apart = own != other
        relative = (own - other)[apart] / (np.abs(own) + np.abs(other))[apart]
        counts = {"wins": int((relative < 0).sum()), "losses": int((relative > 0).sum())}
        p_value = float(wilcoxon(relative).pvalue) if apart.any() else 1.0
        records.append({"method": first, "other": second, **counts, "p_value": p_value})
    return _with_holm(records)


def _with_holm(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    adjusted = holm([record["p_value"] for record in records])
    return [record | {"p_holm": finite(value)} for record, value in zip(records, adjusted, strict=True)]


def holm(p_values: Sequence[float | None]) -> Array:
    """The P values, adjusted for multiple tests by Holm's rule."""
    values = np.array(p_values, float)
    order, adjusted = np.argsort(values), np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(adjusted, 1)


def friedman(losses: Mapping[str, Array]) -> dict[str, Any]:
    """Friedman's test that two or more methods rank alike, and their mean ranks, of which 1 is the best."""
    from scipy.stats import chi2, rankdata

    # scipy's own refuses two methods. Dividing by the ranks' observed spread allows for ties.
    ranks, freedom = rankdata(list(losses.values()), axis=0), len(losses) - 1
    centred = ranks - ranks.mean()
    statistic = float(freedom * np.sum(centred.sum(axis=1) ** 2) / (np.sum(centred**2) or 1))
    means = dict(zip(losses, ranks.mean(axis=1).tolist(), strict=True))
    return {"statistic": statistic, "p_value": float(chi2.sf(statistic, freedom)), "mean_ranks": means}


def critical_difference(methods: int, tables: int) -> float:
    """The least difference of two mean ranks that is significant by Nemenyi's test."""
    from scipy.stats import studentized_range

    return float(
        studentized_range.ppf(CONFIDENCE, methods, np.inf) * np.sqrt(methods * (methods + 1) / (12 * tables))
    )
