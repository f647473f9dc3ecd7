"""The statistics of the runs: means and tests over one table's splits, and over a study's tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import scipy  # Its submodules load when they are first used.

from intframe.api.studies.design import AT_EQUAL_WIDTH, CONSTANT, Experiment
from intframe.api.studies.fits import Record, Run
from intframe.contract import Array, IntervalHooks, Mask, Status
from intframe.contract.notes import note
from intframe.fit.model import finite

CONFIDENCE = 0.95

_FACTS = ("status", "solver", "objective", "bound", "gap", "seconds", "error")


@dataclass(frozen=True, eq=False)
class Comparison:
    """At one of the experiment's `sizes`, each method's run on each split.

    Making it adds to the runs the metrics that depend on the other methods.
    """

    experiment: Experiment
    size: float | None
    runs: Mapping[str, Sequence[Run]]

    def __post_init__(self) -> None:
        for place, (_, test) in enumerate(self.experiment.splits.values()):
            rivals = {label: own[place] for label, own in self.complete.items()}
            self._add_distances(rivals)
            self._add_equal_width(rivals, test)

    @property
    def budget(self) -> float | None:
        """In the target's units."""
        return self.experiment.budget(self.size)

    @cached_property
    def complete(self) -> dict[str, Sequence[Run]]:
        """The methods that failed on no split."""
        return {label: own for label, own in self.runs.items() if not any(run.error for run in own)}

    def rows(self) -> list[Record]:
        """A record for each method and split."""
        return [
            {"method": label, "split": split, "budget": self.budget}
            | ({"relative_budget": self.size} if self.experiment.reference else {})
            | {"train_rows": int(training.sum()), "test_rows": int(test.sum())}
            | {name: getattr(run, name) for name in (*_FACTS, "train", "test", "tuned", "chosen")}
            for label, own in self.runs.items()
            for (split, (training, test)), run in zip(self.experiment.splits.items(), own, strict=True)
        ]

    def summary(self, partly: bool = False) -> list[Record]:
        """A record of means for each method. One that failed has none, unless `partly` over other splits."""
        records = []
        for label, own in self.runs.items():
            errors = [run.error for run in own if run.error]
            runs = [run for run in own if not run.error] if partly or not errors else []
            proved = sum(run.status == Status.OPTIMAL for run in runs)
            status = "failed" if not runs else Status.OPTIMAL if proved == len(runs) else Status.FEASIBLE
            records.append(
                {"method": label, "budget": self.budget, "status": str(status), "optimal_splits": proved}
                | {name: _mean(getattr(run, name) for run in runs) for name in ("gap", "bound", "seconds")}
                | {side: _averaged([getattr(run, side) for run in runs]) for side in ("train", "test")}
                | {"error": next(iter(errors), None), "failed_splits": len(errors)}
            )
        return records

    def scores(self, metric: str | None = None) -> dict[str, Array]:
        """A test metric on each split, of the methods for which it is always finite."""
        name = metric or self.metric
        found = {k: np.array([run.test.get(name) for run in own], float) for k, own in self.complete.items()}
        return {label: values for label, values in found.items() if np.isfinite(values).all()}

    @cached_property
    def metric(self) -> str:
        """The metric that was asked for, or else the task's first that every method has."""
        if self.experiment.metric or self.budget is not None:
            return self.experiment.metric or AT_EQUAL_WIDTH
        usual = self.experiment.shared.task.judged_by
        methods = self.complete.keys() - {CONSTANT} or {CONSTANT}
        return next((name for name in usual if methods <= self.scores(name).keys()), usual[-1])

    @property
    def sign(self) -> int:
        """1 if less of the `metric` is better, and else -1."""
        return self.experiment.signs[self.metric]

    def tests(self) -> Record | None:
        """Whether the methods differ on this table by more than chance."""
        metric, scores, splits = self.metric, self.scores(), self.experiment.splits
        if lacking := [label for label in self.complete if label not in (*scores, CONSTANT)]:
            note(f"The tests leave out {', '.join(lacking)}, for want of a finite {metric} on every split.")
        if not scores:
            return None
        best = min(scores, key=lambda label: self.sign * scores[label].mean())
        ratio = float(np.mean([test.sum() / training.sum() for training, test in splits.values()]))
        # Nearly any method beats the constant, which would make the test say that the methods differ.
        losses = {label: self.sign * own for label, own in scores.items() if label != CONSTANT}
        return {
            "metric": metric,
            "best": best,
            "splits": len(splits),
            "confidence": CONFIDENCE,
            "differences": paired_differences(scores, best, ratio),
            "friedman": friedman(losses) if len(losses) > 2 and len(splits) > 1 else None,
        }

    def _add_distances(self, rivals: Mapping[str, Run]) -> None:
        """How far each fit is above the best one on the training rows, and above a bound for its terms."""
        standings = [run.standing for run in rivals.values() if run.standing]
        for label, run in rivals.items():
            value, best, bound = np.nan, np.nan, -np.inf
            if own := run.standing:
                alike = [other for other in standings if other.rows == own.rows]
                value, best = own.value, min(other.value for other in alike)
                bound = max(other.bound for other in alike if label == CONSTANT or other.terms == own.terms)
            name, above_bound = "width", value - bound
            if self.budget is not None:
                name, above_bound, run.train["misses"] = "misses", round(above_bound, 9), finite(value)
            if self.budget is not None or run.band:
                run.train[f"{name}_above_best"] = finite(value - best)
                run.train[f"{name}_above_bound"] = finite(above_bound)

    def _add_equal_width(self, rivals: Mapping[str, Run], test: Mask) -> None:
        """Wider always covers more, so errors are also taken with all at the methods' median width."""
        methods = [run for label, run in rivals.items() if label != CONSTANT] or list(rivals.values())
        for run in rivals.values():
            if run.band:
                common = float(np.median([each.test.get("mean_width") or 0 for each in methods]))
                run.test |= run.band.at_width(self.experiment.rows.take(test), common)


def curve_points(comparisons: Sequence[Comparison]) -> list[Record]:
    """For each method and budget of one table, the means over the splits that did not fail."""
    by_method = zip(*(each.summary(partly=True) for each in comparisons), strict=True)
    return [point for points in by_method for point in points if point["status"] != "failed"]


def note_troubles(comparisons: Sequence[Comparison]) -> None:
    """Note one table's failures and warnings. Those that differ only in their numbers are given once."""
    name, unit = comparisons[0].experiment.name, "fits" if len(comparisons) > 1 else "splits"
    for label in comparisons[0].runs:
        runs, kinds = [run for each in comparisons for run in each.runs[label]], defaultdict(list)
        for run in runs:
            for text in [run.error] if run.error else run.warnings:
                kinds[" failed" if run.error else "", "".join(filter(str.isalpha, text))].append(text)
        for (failed, _), texts in kinds.items():
            share = f" on {len(texts)} of {len(runs)} {unit}" if len(texts) < len(runs) else ""
            note(f"{name}{': ' * bool(name)}{label}{failed}{share}: {texts[0]}")


@dataclass(frozen=True, eq=False)
class Findings:
    """What a study finds. For each of its `tables` it has a comparison at each budget."""

    tables: Sequence[Sequence[Comparison]]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """All of them, table after table."""
        return [each for own in self.tables for each in own]

    @cached_property
    def labels(self) -> list[str]:
        """The methods of any table, without the constant."""
        return list(dict.fromkeys(k for each in self.comparisons for k in each.runs if k != CONSTANT))

    def rows(self) -> list[Record]:
        """A record for each table, budget, method and split."""
        return [{"table": each.experiment.name} | row for each in self.comparisons for row in each.rows()]

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many of the rows were fitted now, were taken from the cache, and failed."""
        runs = (run for each in self.comparisons for own in each.runs.values() for run in own)
        kinds = Counter("failed" if run.error else "reused" if run.reused else "fitted" for run in runs)
        return {kind: kinds[kind] for kind in ("fitted", "reused", "failed")}

    @cached_property
    def tests(self) -> Record:
        """Tests with one observation for each table: the mean of its metric over its budgets and splits."""
        losses, count = {label: list[float]() for label in self.labels}, len(self.tables)
        for own in self.tables:
            scores = [each.scores() for each in own]
            for label in (label for label in losses if all(label in each for each in scores)):
                # Rounded, so that means which differ only in the order of their sums are ties.
                losses[label].append(own[0].sign * float(f"{np.mean([each[label] for each in scores]):.12g}"))
        tested = {label: np.array(own) for label, own in losses.items() if len(own) == count}
        if left_out := [label for label in losses if label not in tested]:
            note(f"The tests leave out {', '.join(left_out)}, for want of a result on every table and split.")
        enough = count > 1 and len(tested) > 1
        return {
            "tables": count,
            "metrics": {each.experiment.name: each.metric for each in self.comparisons},
            "left_out": left_out,
            "friedman": friedman(tested) if enough else None,
            "critical_difference": critical_difference(len(tested), count) if enough else None,
            "pairs": signed_rank_tests(tested) if enough else [],
        }

    @cached_property
    def proofs(self) -> list[Record]:
        """For each table and exact method: its proofs and gaps, and all methods' distances from the bound."""
        records = []
        for own in self.tables:
            table, name = own[0].experiment, f"{'width' if own[0].budget is None else 'misses'}_above_bound"
            runs = {label: [run for each in own for run in each.runs[label]] for label in table.methods}
            above = {label: _mean(run.train.get(name) for run in runs[label]) for label in runs}
            for label in (k for k, each in table.recipes.items() if IntervalHooks.of(each.method).zero_one):
                # Without a bound, the gap is all of the objective, unless the fit is proved all the same.
                gaps = [float(r.status != Status.OPTIMAL) if r.gap is None else r.gap for r in runs[label]]
                proved = sum(run.status == Status.OPTIMAL for run in runs[label])
                record = {"table": table.name, "method": label, "fits": len(gaps), "proved": proved}
                record |= {"mean_gap": _mean(gaps), "greatest_gap": max(gaps)}
                records.append(record | {"distance": name, "distances": above})
        return records


def flat_table(records: Iterable[Record]) -> Any:
    """The records as a DataFrame, with columns such as `test_coverage`."""
    import pandas as pd

    return pd.json_normalize(list(records), sep="_")


def _mean(values: Iterable[float | None]) -> float | None:
    """None if there are no values, or if one is unknown."""
    return finite(np.array(list(values) or [None], float).mean())


def _averaged(by_split: Sequence[Record]) -> Record:
    """The mean of each metric over the splits, and its standard error as `<name>_se`."""
    summary = {}
    for name in by_split[0] if by_split else ():
        values = np.array([metrics.get(name) for metrics in by_split], float)
        summary[name] = finite(values.mean())
        summary[f"{name}_se"] = finite(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return summary


def paired_differences(scores: Mapping[str, Array], best: str, test_ratio: float) -> list[Record]:
    """Each other method's mean difference from the best, with its interval and P values.

    This is the corrected resampled t test of Nadeau and Bengio (2003). Splits share most of their training
    rows, so the variance of a mean of k is taken as `(1 / k + test_ratio)` times that of one, where
    `test_ratio` is the number of test rows over that of training rows. One split gives no interval.
    """
    records = []
    for label in (label for label in scores if label != best):
        differences, count = scores[label] - scores[best], len(scores[best])
        mean, margin, p_value = float(differences.mean()), np.nan, np.nan
        if abs(mean) <= 1e-12 * np.abs(scores[label]).max():  # The means differ only by rounding.
            mean = 0.0
        if count > 1:
            error = np.sqrt((1 / count + test_ratio) * differences.var(ddof=1))
            margin = error * scipy.special.stdtrit(count - 1, (1 + CONFIDENCE) / 2)
            p_value = 2 * scipy.special.stdtr(count - 1, -abs(mean) / error) if error else float(mean == 0)
        limits = {"lower": finite(mean - margin), "upper": finite(mean + margin)}
        records.append({"method": label, "difference": mean, **limits, "p_value": finite(p_value)})
    return with_holm(records)


def signed_rank_tests(losses: Mapping[str, Array]) -> list[Record]:
    """For each pair of methods, the tables on which the first wins and loses, and Wilcoxon's test.

    Each table's difference is divided by the sum of the two sizes, so that its units play no part.
    """
    records = []
    for (first, own), (second, other) in combinations(losses.items(), 2):
        apart = own != other
        relative = (own - other)[apart] / (np.abs(own) + np.abs(other))[apart]
        counts = {"wins": int((relative < 0).sum()), "losses": int((relative > 0).sum())}
        p_value = float(scipy.stats.wilcoxon(relative).pvalue) if apart.any() else 1.0
        records.append({"method": first, "other": second, **counts, "p_value": p_value})
    return with_holm(records)


def with_holm(records: Sequence[Record]) -> list[Record]:
    """The records, each with its `p_value` adjusted for multiple tests by Holm's rule, as `p_holm`."""
    values = np.array([record["p_value"] for record in records], float)
    order, adjusted = np.argsort(values), np.empty(len(values))
    adjusted[order] = np.minimum(np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1)), 1)
    return [record | {"p_holm": finite(value)} for record, value in zip(records, adjusted, strict=True)]


def friedman(losses: Mapping[str, Array]) -> Record:
    """Friedman's test that two or more methods rank alike, and their mean ranks, of which 1 is the best."""
    # scipy's own refuses two methods. Dividing by the ranks' observed spread allows for ties.
    ranks, freedom = scipy.stats.rankdata(list(losses.values()), axis=0), len(losses) - 1
    centred = ranks - ranks.mean()
    statistic = float(freedom * np.sum(centred.sum(axis=1) ** 2) / (np.sum(centred**2) or 1))
    means = dict(zip(losses, ranks.mean(axis=1).tolist(), strict=True))
    p_value = float(scipy.stats.chi2.sf(statistic, freedom))
    return {"statistic": statistic, "p_value": p_value, "mean_ranks": means}


def critical_difference(methods: int, tables: int) -> float:
    """The least difference of two mean ranks that is significant by Nemenyi's test."""
    spread = np.sqrt(methods * (methods + 1) / (12 * tables))
    return float(scipy.stats.studentized_range.ppf(CONFIDENCE, methods, np.inf) * spread)
