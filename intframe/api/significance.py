"""Whether methods differ by more than chance, from one score for each method on each split."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from intframe.contract import Array
from intframe.fit.linear import finite

CONFIDENCE = 0.95


def paired_differences(scores: Mapping[str, Array], best: str, test_ratio: float) -> list[dict[str, Any]]:
    """Each other method's mean score less the best one's, with its interval and P values.

    This is the corrected resampled t test of Nadeau and Bengio (2003). Splits share most of their training
    rows, so the variance of a mean of k is taken as `(1 / k + test_ratio)` times that of one, where
    `test_ratio` is the number of test rows over that of training rows. One split gives no interval.
    """
    from scipy.special import stdtr, stdtrit

    records: list[dict[str, Any]] = []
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
    """The P values, raised by Holm's rule for being several."""
    values = np.array(p_values, float)
    order, adjusted = np.argsort(values), np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(adjusted, 1)


def friedman(losses: Mapping[str, Array]) -> dict[str, Any] | None:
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
