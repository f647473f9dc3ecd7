"""Results in words and tables, for a terminal, a paper or a page."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from intframe.api.studies.design import AT_EQUAL_WIDTH, CONSTANT
from intframe.api.studies.fits import Record
from intframe.api.studies.results import Comparison, Findings
from intframe.api.tables import Bold, TextTable, cell
from intframe.contract.notes import quietly

Blocks = Iterator[str | TextTable]
"""Paragraphs and tables, in the order in which they are shown."""

_MAIN = ("coverage", "mean_width", "inside", "concordance", "accuracy", "certified_accuracy")
"""The test metrics of the short comparison, where the methods have them."""
_ERRORS = "Means over the splits, ± one standard error."
_TIMES = "\N{MULTIPLICATION SIGN}"
_MOST_WITH_ERRORS = 5
"""A study's table has standard errors for up to this many methods. With more it would not fit a page."""


def words(*names: str) -> str:
    """The names of metrics or keys, as words."""
    return " ".join(names).replace("_", " ")


def comparison_table(records: Sequence[Record], tests: Record | None, errors: bool = True) -> TextTable:
    """A line for each method, with the main metrics."""
    tested = [tests["metric"]] if tests else []
    wanted = dict.fromkeys([("train", "misses"), *(("test", name) for name in (*_MAIN, *tested))])
    columns = [(side, name) for side, name in wanted if any(r[side].get(name) is not None for r in records)]
    shown = _with_error if errors else dict.get
    rows = [[r["method"], r["status"], *(shown(r[side], name) for side, name in columns)] for r in records]
    return TextTable(["method", "status", *(words(*each) for each in columns)], rows, 2, _ERRORS * errors)


def short_comparison(records: Sequence[Record], tests: Record | None) -> Blocks:
    """The main metrics, and which method is best."""
    yield comparison_table(records, tests, errors=False)
    if tests and tests["differences"]:
        chances = {each["method"]: each["p_holm"] for each in tests["differences"]}
        worse = [method for method, chance in chances.items() if chance is not None and chance < 0.05]
        near = [method for method in chances if method not in worse]
        verdict = f" It is significantly better than {_joined(worse)}." * bool(worse)
        verdict += f" Its difference from {_joined(near)} may be chance." * bool(near)
        yield f"{tests['best']} has the best test {words(tests['metric'])}.{verdict}"
        if tests["metric"] == "interval_mse":
            yield "That is 0 anywhere in a target's interval, so it cannot show a bias from censoring."
    yield "These are means over the splits. --details prints every metric, with standard errors and tests."


def full_comparison(records: Sequence[Record], tests: Record | None, per_table: int) -> Blocks:
    """Every metric with its standard error, for so many methods side by side; and the tests."""
    for some in (records[first : first + per_table] for first in range(0, len(records), per_table)):
        lines = [
            ["status", *(each["status"] for each in some)],
            ["splits proved optimal", *(each["optimal_splits"] for each in some)],
            ["gap", *(_percent(each["gap"]) for each in some)],
            ["seconds", *(each["seconds"] and round(each["seconds"], 2) for each in some)],
        ]
        for side in ("train", "test"):
            known = (name for each in records for name, value in each[side].items() if value is not None)
            for name in dict.fromkeys(name for name in known if not name.endswith("_se")):
                lines.append([words(side, name), *(_with_error(each[side], name) for each in some)])
        yield TextTable(["", *(each["method"] for each in some)], lines)
    yield _ERRORS
    yield from _tests_over_splits(tests)


def _tests_over_splits(tests: Record | None) -> Blocks:
    if not tests or not tests["differences"]:
        return
    yield f"Difference in test {words(tests['metric'])} from the best method, {tests['best']}:"
    header = ["method", "difference", f"{tests['confidence']:.0%} from", "to", "P", "P by Holm"]
    caption = "The intervals allow for the training rows that splits share."
    caption = caption if tests["splits"] > 1 else "One split gives no intervals. Give more with --splits."
    yield TextTable(header, [list(each.values()) for each in tests["differences"]], caption=caption)
    if friedman := tests["friedman"]:
        yield f"Friedman's test, which does not allow for shared rows, gives P = {cell(friedman['p_value'])}."
        ranks = ", ".join(f"{label} {rank:.1f}" for label, rank in friedman["mean_ranks"].items())
        yield f"Mean ranks: {ranks}."


def curve_table(points: Sequence[Record]) -> TextTable:
    """A line for each method and budget."""
    columns = [("train", "error"), ("test", "error"), ("test", "mean_width"), ("test", AT_EQUAL_WIDTH)]
    failed, bounded = any(p["failed_splits"] for p in points), any(p["bound"] is not None for p in points)
    proofs = ["bound", "status"] * bounded + ["failed_splits"] * failed
    rows = [
        [p["method"], p["budget"], *(_with_error(p[side], k) for side, k in columns), *map(p.get, proofs)]
        for p in points
    ]
    caption = f"Means over the splits{' that did not fail' * failed}, ± one standard error."
    header = ["method", "budget", *(words(*each) for each in columns), *map(words, proofs)]
    return TextTable(header, rows, caption=caption + " The bound is on the training error." * bounded)


def study_table(findings: Findings) -> TextTable:
    """A line for each table and budget, and a column for each method."""
    labels, metrics = [*findings.labels, CONSTANT], set(findings.tests["metrics"].values())
    errors, budgets = len(labels) <= _MOST_WITH_ERRORS, any(each.budget for each in findings.comparisons)
    keys = ["table", *["metric"] * (len(metrics) > 1), *["budget"] * budgets]
    rows = []
    for each in findings.comparisons:
        budget = f"{each.size:g}{_TIMES}" if each.experiment.reference else each.size
        start = {"table": each.experiment.name, "metric": words(each.metric), "budget": budget}
        rows.append([*map(start.get, keys), *_means(each, labels, errors)])
    ranks = (findings.tests["friedman"] or {}).get("mean_ranks", {})
    mean_ranks = [f"{ranks[label]:.2f}" if label in ranks else None for label in labels]
    footer = [["mean rank", *[""] * (len(keys) - 1), *mean_ranks]] if ranks else []
    caption = f"Test {_joined(sorted(map(words, metrics)))}. The best of each row is bold. "
    caption += _ERRORS if errors else "Means over the splits."
    if any(each.experiment.reference for each in findings.comparisons):
        caption += f" A budget with {_TIMES} is a multiple of the width of sqrconf at 90% coverage."
    return TextTable([*keys, *labels], rows, len(keys) - budgets, caption, footer)


def _means(comparison: Comparison, labels: Sequence[str], errors: bool) -> Iterator[object]:
    """One row's cells, all with the decimals that give its best three digits."""
    scores = comparison.scores()
    best = min((own.mean() for own in scores.values()), key=lambda mean: comparison.sign * mean, default=0)
    # Shares such as 0.06 and 0.12 stand in one column, and get the same decimals.
    places = 3 if 0.001 <= abs(best) < 1 or not best else max(2 - math.floor(math.log10(abs(best))), 0)
    for label in labels:
        if (own := scores.get(label)) is None:
            yield "failed" if label in comparison.runs and label not in comparison.complete else None
            continue
        text = f"{own.mean():.{places}f}"
        if errors and len(own) > 1:
            text += f" ± {own.std(ddof=1) / math.sqrt(len(own)):.{places}f}"
        yield Bold(text) if math.isclose(own.mean(), best) else text


def study_tests(findings: Findings) -> Blocks:
    """The tests over the tables; or for one table, those over its splits."""
    tests = findings.tests
    if tests["tables"] == 1:
        for each in findings.comparisons:
            yield from [f"At the budget {cell(each.budget)}:"] * (each.budget is not None)
            yield from _tests_over_splits(quietly(each.tests))
    elif not tests["friedman"]:
        yield "Tests over the tables need two methods besides the constant."
    else:
        yield (
            f"Each of the {tests['tables']} tables is one observation: its mean over the budgets and splits. "
            f"Friedman's test that the methods rank alike gives P = {tests['friedman']['p_value']:.2g}. "
            f"By Nemenyi's test at 5%, the critical difference is {tests['critical_difference']:.2f}."
        )
        caption = "Tables on which the method wins and loses, and Wilcoxon's test of relative differences."
        if (least := min(len(tests["pairs"]) * 2.0 ** (1 - tests["tables"]), 1)) > 0.05:
            caption += f" With so few tables, no P by Holm can be under {least:.2g}."
        pairs = (list(each.values()) for each in tests["pairs"])
        rows = [[*start, f"{p_value:.2g}", f"{p_holm:.2g}"] for *start, p_value, p_holm in pairs]
        yield TextTable(["method", "against", "wins", "losses", "P", "P by Holm"], rows, 2, caption)


def study_proofs(findings: Findings) -> Blocks:
    """How many fits were proved, the gaps, and the distances from the bound."""
    records, labels = findings.proofs, [*findings.labels, CONSTANT]
    for name, what in ("misses_above_bound", "training rows missed"), ("width_above_bound", "training width"):
        rows = []
        for each in (each for each in records if each["distance"] == name):
            start = [each["table"], each["method"], f"{each['proved']} of {each['fits']}"]
            gaps = _percent(each["mean_gap"]), _percent(each["greatest_gap"])
            rows.append([*start, *gaps, *map(each["distances"].get, labels)])
        header = ["table", "bound of", "proved", "mean gap", "greatest gap", *labels]
        caption = f"Under each method: its {what} above the proved bound, as a mean over its fits."
        yield from [TextTable(header, rows, 2, caption)] if rows else []


def _with_error(metrics: Mapping[str, Any], name: str) -> str:
    """A mean and its standard error."""
    mean, error = metrics.get(name), metrics.get(f"{name}_se")
    if mean is None or error is None or error <= 1e-6 * abs(mean):
        return cell(mean)
    return f"{cell(mean)} ± {cell(float(f'{error:.2g}'))}"


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
