"""The statistics of the runs: means and tests over one table's splits, and over a study's tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations, product

import numpy as np
import scipy  # Its submodules load when they are first used.

from intframe.api.studies.design import AT_EQUAL_WIDTH, CONSTANT, Experiment
from intframe.api.studies.fits import Run
from intframe.api.tables import Record
from intframe.contract import Array, Dataset, IntervalHooks, Status
from intframe.contract.errors import note
from intframe.fit.model import finite

CONFIDENCE = 0.95
COUNTS = ("fitted", "reused", "failed")

_FACTS = ("status", "solver", "objective", "bound", "gap", "seconds", "error")


@dataclass(frozen=True, eq=False)
class Comparison:
    """One table's runs: by method and budget, that of each split.

    Making it adds to the runs the metrics that depend on the other methods.
    """

    experiment: Experiment
    runs: Mapping[str, Mapping[float | None, Sequence[Run]]]

    def __post_init__(self) -> None:
        table = self.experiment
        for budget, (place, (_, test)) in product(table.budgets, enumerate(table.splits.values())):
            rivals = {k: run for k, own in self.runs.items() if not (run := own[budget][place]).error}
            _add_distances(rivals, budget)
            _add_equal_width(rivals, table.rows.take(test))

    @cached_property
    def pooled(self) -> dict[str, list[Run]]:
        """Each method's runs at all the budgets."""
        return {label: list(chain(*own.values())) for label, own in self.runs.items()}

    def rows(self) -> list[Record]:
        """A record for each method, budget and split."""
        table, splits = self.experiment, self.experiment.splits.items()
        return [
            {"method": label, "split": split, "budget": budget}
            | ({"relative_budget": size} if table.reference else {})
            | {"train_rows": int(training.sum()), "test_rows": int(test.sum())}
            | {name: getattr(run, name) for name in (*_FACTS, "train", "test", "tuned", "chosen")}
            for label, (budget, size) in product(self.runs, table.budgets.items())
            for (split, (training, test)), run in zip(splits, self.runs[label][budget], strict=True)
        ]

    def summary(self, partly: bool = False) -> list[Record]:
        """A record of means for each method and budget.

        One that failed on any split has no means. With `partly` it has those of its other splits, and without
        any it is left out.
        """
        records = []
        for label, budget in product(self.runs, self.experiment.budgets):
            errors = [run.error for run in self.runs[label][budget] if run.error]
            runs = [run for run in self.runs[label][budget] if not run.error] if partly or not errors else []
            proved = sum(run.status == Status.OPTIMAL for run in runs)
            status = "failed" if not runs else Status.OPTIMAL if proved == len(runs) else Status.FEASIBLE
            records.append(
                {"method": label, "budget": budget, "status": str(status), "optimal_splits": proved}
                | {name: _mean(getattr(run, name) for run in runs) for name in ("gap", "bound", "seconds")}
                | {side: _averaged([getattr(run, side) for run in runs]) for side in ("train", "test")}
                | {"error": next(iter(errors), None), "failed_splits": len(errors)}
            )
        return [record for record in records if record["test"] or not partly]

    @cached_property
    def metric(self) -> str:
        """The metric that was asked for, or else the task's first that every method has."""
        if self.experiment.metric or None not in self.experiment.sizes:
            return self.experiment.metric or AT_EQUAL_WIDTH
        usual = self.experiment.shared.task.judged_by
        found = [run.test for k, own in self.pooled.items() if k != CONSTANT for run in own if not run.error]
        return next((name for name in usual if all(own.get(name) is not None for own in found)), usual[-1])

    @property
    def sign(self) -> int:
        """1 if less of the `metric` is better, and else -1."""
        return self.experiment.signs[self.metric]

    def scores(self, *budgets: float | None) -> dict[str, Array]:
        """The (budgets, splits) values of the test `metric`, of the methods for which all are finite."""
        found = {
            label: np.array([[run.test.get(self.metric) for run in own[at]] for at in budgets or own], float)
            for label, own in self.runs.items()
        }
        return {label: values for label, values in found.items() if np.isfinite(values).all()}

    def tests(self, *budget: float | None) -> Record | None:
        """Whether the methods differ by more than chance, at this budget or at the only one."""
        scores, splits = {k: own for k, (own,) in self.scores(*budget).items()}, self.experiment.splits
        left_out = [label for label in self.runs if label not in (*scores, CONSTANT)]
        if lacking := ", ".join(k for k in left_out if not any(run.error for run in self.pooled[k])):
            note(f"The tests leave out {lacking}, for want of a finite {self.metric} on every split.")
        if not scores:
            return None
        best = min(scores, key=lambda label: self.sign * scores[label].mean())
        ratio = float(np.mean([test.sum() / training.sum() for training, test in splits.values()]))
        # Nearly any method beats the constant, which would make the test say that the methods differ.
        losses = {label: self.sign * own for label, own in scores.items() if label != CONSTANT}
        return {
            "metric": self.metric,
            "best": best,
            "splits": len(splits),
            "confidence": CONFIDENCE,
            "differences": paired_differences(scores, best, ratio),
            "friedman": friedman(losses) if len(losses) > 2 and len(splits) > 1 else None,
        }

    def proofs(self) -> Iterator[Record]:
        """For each exact method: its proofs and gaps, and all methods' distances from the bound."""
        table, name = self.experiment, f"{'width' if None in self.experiment.sizes else 'misses'}_above_bound"
        above = {label: _mean(run.train.get(name) for run in own) for label, own in self.pooled.items()}
        for label in (k for k, each in table.recipes.items() if IntervalHooks.of(each.method).zero_one):
            # Without a bound, the gap is all of the objective, unless the fit is proved all the same.
            gaps = [float(r.status != Status.OPTIMAL) if r.gap is None else r.gap for r in self.pooled[label]]
            proved = sum(run.status == Status.OPTIMAL for run in self.pooled[label])
            record = {"table": table.name, "method": label, "fits": len(gaps), "proved": proved}
            record |= {"mean_gap": _mean(gaps), "greatest_gap": max(gaps)}
            yield record | {"distance": name, "distances": above}

    def note_troubles(self) -> None:
        """Note the failures and warnings. Those that differ only in their numbers are given once."""
        name, unit = self.experiment.name, "fits" if len(self.experiment.sizes) > 1 else "splits"
        for label, runs in self.pooled.items():
            kinds = defaultdict(list)
            for run in runs:
                for text in [run.error] if run.error else run.warnings:
                    kinds[" failed" if run.error else "", "".join(filter(str.isalpha, text))].append(text)
            for (failed, _), texts in kinds.items():
                share = f" on {len(texts)} of {len(runs)} {unit}" if len(texts) < len(runs) else ""
                note(f"{name}{': ' * bool(name)}{label}{failed}{share}: {texts[0]}")


def _add_distances(rivals: Mapping[str, Run], budget: float | None) -> None:
    """How far each fit is above the best one on the training rows, and above a bound for its terms."""
    standings = [run.standing for run in rivals.values() if run.standing]
    for label, run in rivals.items():
        value, best, bound = np.nan, np.nan, -np.inf
        if own := run.standing:
            alike = [other for other in standings if other.rows == own.rows]
            value, best = own.value, min(other.value for other in alike)
            bound = max(other.bound for other in alike if label == CONSTANT or other.terms == own.terms)
        name, above_bound = "width", value - bound
        if budget is not None:
            name, above_bound, run.train["misses"] = "misses", round(above_bound, 9), finite(value)
        if budget is not None or run.band:
            run.train[f"{name}_above_best"] = finite(value - best)
            run.train[f"{name}_above_bound"] = finite(above_bound)


def _add_equal_width(rivals: Mapping[str, Run], test: Dataset) -> None:
    """Wider always covers more, so errors are also taken with all at the methods' median width."""
    methods = [run for label, run in rivals.items() if label != CONSTANT] or list(rivals.values())
    for run in rivals.values():
        if run.band:
            common = float(np.median([each.test.get("mean_width") or 0 for each in methods]))
            run.test |= run.band.at_width(test, common)


def study_rows(tables: Sequence[Comparison]) -> list[Record]:
    """A record for each table, method, budget and split."""
    return [{"table": each.experiment.name} | row for each in tables for row in each.rows()]


def labels_of(tables: Sequence[Comparison]) -> list[str]:
    """The methods of any table, without the constant."""
    return list(dict.fromkeys(label for each in tables for label in each.runs if label != CONSTANT))


def study_findings(tables: Sequence[Comparison]) -> Record:
    """How many rows were fitted now, were reused and failed; the tests over the tables; and the proofs.

    In the tests each table is one observation: the mean of its metric over its budgets and splits.
    """
    runs = (run for each in tables for run in chain(*each.pooled.values()))
    kinds = Counter("failed" if run.error else "reused" if run.reused else "fitted" for run in runs)
    # Rounded, so that means which differ only in the order of their sums are ties.
    means = [{k: t.sign * float(f"{own.mean():.12g}") for k, own in t.scores().items()} for t in tables]
    if left_out := [label for label in labels_of(tables) if not all(label in own for own in means)]:
        note(f"The tests leave out {', '.join(left_out)}, for want of a result on every table and split.")
    losses = {k: np.array([own[k] for own in means]) for k in labels_of(tables) if k not in left_out}
    enough = len(tables) > 1 and len(losses) > 1
    tests = {
        "tables": len(tables),
        "metrics": {each.experiment.name: each.metric for each in tables},
        "left_out": left_out,
        "friedman": friedman(losses) if enough else None,
        "critical_difference": critical_difference(len(losses), len(tables)) if enough else None,
        "pairs": signed_rank_tests(losses) if enough else [],
    }
    proofs = [proof for each in tables for proof in each.proofs()]
    return {kind: kinds[kind] for kind in COUNTS} | {"tests": tests, "proofs": proofs}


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
