"""The runs of one table at one budget: how they stand to each other, and their means over the splits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from intframe.api.studies.design import AT_EQUAL_WIDTH, Experiment
from intframe.api.studies.entrants import CONSTANT
from intframe.api.studies.fits import Record, Run, error_at_width
from intframe.api.studies.statistics import CONFIDENCE, averaged, friedman, paired_differences
from intframe.contract import Array, Mask, Status
from intframe.contract.notes import note
from intframe.fit.model import finite

_FACTS = ("status", "solver", "objective", "bound", "gap", "seconds", "error")


@dataclass(frozen=True, eq=False)
class Comparison:
    """For each method, its run on each split. Making it adds the metrics that depend on the other methods."""

    experiment: Experiment
    budget: float | None
    runs: Mapping[str, Sequence[Run]]

    def __post_init__(self) -> None:
        for (_, test), *rivals in zip(self.experiment.splits.values(), *self.complete.values(), strict=True):
            by_label = dict(zip(self.complete, rivals, strict=True))
            self._add_distances(by_label)
            self._add_equal_width(by_label, test)

    @cached_property
    def complete(self) -> dict[str, Sequence[Run]]:
        """The methods that failed on no split."""
        return {label: own for label, own in self.runs.items() if not _failures(own)}

    def rows(self) -> list[Record]:
        """A record for each method and split."""
        return [
            {"method": label, "split": split, "train_rows": int(training.sum()), "test_rows": int(test.sum())}
            | {name: getattr(run, name) for name in (*_FACTS, "train", "test", "tuned", "chosen")}
            for label, own in self.runs.items()
            for (split, (training, test)), run in zip(self.experiment.splits.items(), own, strict=True)
        ]

    def summary(self) -> list[Record]:
        """A record of means for each method. One that failed on any split has its `error` in their place."""
        return [
            {"method": label}
            | _means(self.complete.get(label, ()), "gap")
            | {"error": next((run.error for run in own if run.error), None), "failed_splits": _failures(own)}
            for label, own in self.runs.items()
        ]

    def scores(self, metric: str) -> dict[str, Array]:
        """The test metric on each split, of the methods for which it is always finite."""
        found = {
            k: np.array([run.test.get(metric) for run in own], float) for k, own in self.complete.items()
        }
        return {label: values for label, values in found.items() if np.isfinite(values).all()}

    @cached_property
    def metric(self) -> str:
        """The metric that was asked for, or else the task's first that every method has."""
        usual = [AT_EQUAL_WIDTH] * (self.budget is not None) + list(self.experiment.shared.task.judged_by)
        usual = [name for name in usual if name in self.experiment.signs]
        return self.experiment.metric or next(filter(self._all_have, usual), usual[-1])

    def tests(self) -> Record | None:
        """Whether the methods differ on this table by more than chance."""
        metric, splits = self.metric, self.experiment.splits
        scores, sign = self.scores(metric), self.experiment.signs[metric]
        if lacking := [label for label in self.complete if label not in (*scores, CONSTANT)]:
            note(f"The tests leave out {', '.join(lacking)}, for want of a finite {metric} on every split.")
        if not scores:
            return None
        best = min(scores, key=lambda label: sign * scores[label].mean())
        ratio = float(np.mean([test.sum() / training.sum() for training, test in splits.values()]))
        # Nearly any method beats the constant, which would make the test say that the methods differ.
        losses = {label: sign * own for label, own in scores.items() if label != CONSTANT}
        return {
            "metric": metric,
            "best": best,
            "splits": len(splits),
            "confidence": CONFIDENCE,
            "differences": paired_differences(scores, best, ratio),
            "friedman": friedman(losses) if len(losses) > 2 and len(splits) > 1 else None,
        }

    def _all_have(self, metric: str) -> bool:
        scores = self.scores(metric)
        return bool(scores) and self.complete.keys() <= {*scores, CONSTANT}

    def _add_distances(self, rivals: Mapping[str, Run]) -> None:
        """How far each fit is above the best one on the training rows, and above a bound for its terms."""
        standings = [run.standing for run in rivals.values() if run.standing]
        for label, run in rivals.items():
            value, best, bound = math.nan, math.nan, -math.inf
            if own := run.standing:
                alike = [other for other in standings if other.rows == own.rows]
                value, best = own.value, min(other.value for other in alike)
                bound = max(other.bound for other in alike if label == CONSTANT or other.terms == own.terms)
            name, above_bound = "width", value - bound
            if self.budget is not None:
                name, above_bound, run.train["misses"] = "misses", round(above_bound, 9), finite(value)
            if self.budget is not None or run.edges:
                run.train[f"{name}_above_best"] = finite(value - best)
                run.train[f"{name}_above_bound"] = finite(above_bound)

    def _add_equal_width(self, rivals: Mapping[str, Run], test: Mask) -> None:
        """Wider always covers more, so errors are also taken with all at the methods' median width."""
        methods = [run for label, run in rivals.items() if label != CONSTANT] or list(rivals.values())
        for run in rivals.values():
            if run.edges:
                common = float(np.median([each.test.get("mean_width") or 0 for each in methods]))
                rows = self.experiment.rows.take(test)
                run.test[AT_EQUAL_WIDTH] = error_at_width(run.edges, run.target, rows, run.unit, common)
                run.test["equal_width"] = common


def curve_points(comparisons: Sequence[Comparison]) -> list[Record]:
    """For each method and budget of one table, the means over the splits that did not fail."""
    return [
        {"method": label, "budget": each.budget}
        | _means([run for run in own if not run.error], "bound")
        | {"failed_splits": _failures(own)}
        for label in comparisons[0].runs
        for each in comparisons
        if _failures(own := each.runs[label]) < len(own)
    ]


def curve_rows(comparisons: Sequence[Comparison]) -> list[Record]:
    """A record for each method, split and budget of one table."""
    first = dict.fromkeys(("method", "split"))
    by_budget = ([first | {"budget": each.budget} | row for row in each.rows()] for each in comparisons)
    return [row for rows in zip(*by_budget, strict=True) for row in rows]


def flat_table(records: Sequence[Record]) -> Any:
    """The records as a DataFrame, with columns such as `test_coverage`."""
    import pandas as pd

    return pd.json_normalize(list(records), sep="_")


def note_troubles(comparisons: Sequence[Comparison]) -> None:
    """Note one table's failures and warnings. Those that differ only in their numbers are given once."""
    name = comparisons[0].experiment.name
    for label in comparisons[0].runs:
        who = f"{name}: {label}" if name else label
        runs = [run for each in comparisons for run in each.runs[label]]
        for each in comparisons:
            if errors := [run.error for run in each.runs[label] if run.error]:
                where = f" on {len(errors)} of {len(each.runs[label])} splits"
                where += f" at the budget {each.budget:g}" if len(comparisons) > 1 else ""
                note(f"{who} failed{where * (_failures(runs) < len(runs))}: {errors[0]}")
        kinds = {"".join(filter(str.isalpha, text)): text for run in runs for text in run.warnings}
        note(*(f"{who}: {text}" for text in kinds.values()))


def _failures(runs: Sequence[Run]) -> int:
    return sum(bool(run.error) for run in runs)


def _means(runs: Sequence[Run], proof: str) -> Record:
    """The status that the runs share, and the means of their metrics, their time and their gap or bound."""
    proved = sum(run.status == Status.OPTIMAL for run in runs)
    means = averaged([{proof: getattr(run, proof), "seconds": run.seconds} for run in runs])
    return {
        "status": str(Status.OPTIMAL if proved == len(runs) else Status.FEASIBLE) if runs else "failed",
        "optimal_splits": proved,
        proof: means.get(proof),
        "seconds": means.get("seconds"),
        "train": averaged([run.train for run in runs]),
        "test": averaged([run.test for run in runs]),
    }
