"""What a study finds over its tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from intframe.api.studies.comparison import Comparison
from intframe.api.studies.design import Experiment
from intframe.api.studies.entrants import CONSTANT
from intframe.api.studies.fits import Record
from intframe.api.studies.statistics import critical_difference, friedman, signed_rank_tests
from intframe.contract import IntervalHooks, Status
from intframe.contract.notes import note, quietly
from intframe.fit.model import finite


@dataclass(frozen=True, eq=False)
class Findings:
    """The comparisons of a study, table after table."""

    comparisons: Sequence[Comparison]

    @cached_property
    def by_table(self) -> dict[Experiment, list[Comparison]]:
        """Each table's comparisons, one for each budget."""
        return {table: list(own) for table, own in groupby(self.comparisons, lambda each: each.experiment)}

    @cached_property
    def labels(self) -> list[str]:
        """The methods of any table, without the constant."""
        return list(dict.fromkeys(k for each in self.comparisons for k in each.runs if k != CONSTANT))

    def rows(self) -> list[Record]:
        """A record for each table, budget, method and split."""
        return [
            {"table": table.name, "method": None, "budget": each.budget}
            | ({"relative_budget": size} if table.reference else {})
            | row
            for table, own in self.by_table.items()
            for size, each in zip(table.sizes, own, strict=True)
            for row in each.rows()
        ]

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many of the rows were fitted now, were taken from the cache, and failed."""
        runs = (run for each in self.comparisons for own in each.runs.values() for run in own)
        kinds = Counter("failed" if run.error else "reused" if run.reused else "fitted" for run in runs)
        return {kind: kinds[kind] for kind in ("fitted", "reused", "failed")}

    @cached_property
    def tests(self) -> Record:
        """Tests with one observation for each table: the mean of its metric over its budgets and splits."""
        losses: dict[str, list[float]] = {label: [] for label in self.labels}
        for table, own in self.by_table.items():
            scores = [each.scores(own[0].metric) for each in own]
            for label in (label for label in losses if all(label in each for each in scores)):
                # Rounded, so that means which differ only in the order of their sums are ties.
                mean = float(f"{np.mean([each[label] for each in scores]):.12g}")
                losses[label].append(table.signs[own[0].metric] * mean)
        count = len(self.by_table)
        tested = {label: np.array(own) for label, own in losses.items() if len(own) == count}
        if left_out := [label for label in losses if label not in tested]:
            note(f"The tests leave out {', '.join(left_out)}, for want of a result on every table and split.")
        enough = count > 1 and len(tested) > 1
        return {
            "tables": count,
            "metrics": {table.name: own[0].metric for table, own in self.by_table.items()},
            "left_out": left_out,
            "friedman": friedman(tested) if enough else None,
            "critical_difference": critical_difference(len(tested), count) if enough else None,
            "pairs": signed_rank_tests(tested) if enough else [],
        }

    @cached_property
    def proofs(self) -> list[Record]:
        """For each table and exact method: its proofs and gaps, and all methods' distances from the bound."""
        records = []
        for table, own in self.by_table.items():
            runs = {label: [run for each in own for run in each.runs[label]] for label in table.methods}
            name = f"{'width' if own[0].budget is None else 'misses'}_above_bound"
            above = {k: finite(np.array([r.train.get(name) for r in runs[k]], float).mean()) for k in runs}
            for label in (k for k, each in table.recipes.items() if IntervalHooks.of(each.method).zero_one):
                # Without a bound, the gap is all of the objective, unless the fit is proved all the same.
                facts = [(run.status == Status.OPTIMAL, run.gap) for run in runs[label]]
                gaps = [float(not proved) if gap is None else gap for proved, gap in facts]
                proved = sum(proved for proved, _ in facts)
                record = {"table": table.name, "method": label, "fits": len(gaps), "proved": proved}
                record |= {"mean_gap": float(np.mean(gaps)), "greatest_gap": max(gaps)}
                records.append(record | {"distance": name, "distances": above})
        return records

    def means(self) -> list[Record]:
        """For each table and budget, what `compare` reports."""
        return [
            {"table": each.experiment.name, "budget": each.budget}
            | {"methods": each.summary(), "tests": quietly(each.tests)}
            for each in self.comparisons
        ]
