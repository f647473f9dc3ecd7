"""The results as people read them: sentences, tables and figures, for a terminal, a paper or a page."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from intframe.api.drawing import BLUE, GREY, ORANGE, Drawing, label, legend
from intframe.api.studies.design import AT_EQUAL_WIDTH, CONSTANT
from intframe.api.studies.fits import Record
from intframe.api.studies.results import Comparison, Findings
from intframe.api.tables import Bold, TextTable, cell
from intframe.contract import Array
from intframe.contract.notes import quietly

Blocks = Iterator[str | TextTable]
"""Paragraphs and tables, in the order in which they are shown."""

_MAIN = ("coverage", "mean_width", "inside", "concordance", "accuracy", "certified_accuracy")
"""The test metrics of the short comparison, where the methods have them."""
_ERRORS = "Means over the splits, ± one standard error."
_TIMES = "\N{MULTIPLICATION SIGN}"
_MOST_WITH_ERRORS = 5
"""A study's table has standard errors for up to this many methods. With more it would not fit a page."""
_DRAWN = (*_MAIN, AT_EQUAL_WIDTH, "pinball_loss", "interval_mse", "log_likelihood")
_COLOURS = ("#000000", ORANGE, BLUE, "#56b4e9", "#009e73", "#cc79a7", "#e69f00", "#882255", "#999933")
_MARKERS = "os^vDP<>"
_COLUMNS = 3


def _words(*names: str) -> str:
    """The names of metrics or keys, as words."""
    return " ".join(names).replace("_", " ")


def comparison_table(records: Sequence[Record], tests: Record | None, errors: bool = True) -> TextTable:
    """A line for each method, with the main metrics."""
    tested = [tests["metric"]] if tests else []
    wanted = dict.fromkeys([("train", "misses"), *(("test", name) for name in (*_MAIN, *tested))])
    columns = [(side, name) for side, name in wanted if any(r[side].get(name) is not None for r in records)]
    shown = _with_error if errors else dict.get
    rows = [[r["method"], r["status"], *(shown(r[side], name) for side, name in columns)] for r in records]
    return TextTable(["method", "status", *(_words(*each) for each in columns)], rows, 2, _ERRORS * errors)


def short_comparison(records: Sequence[Record], tests: Record | None) -> Blocks:
    """The main metrics, and which method is best."""
    yield comparison_table(records, tests, errors=False)
    yield from _verdict(tests)
    yield "These are means over the splits. --details prints every metric, with standard errors and tests."


def _verdict(tests: Record | None, where: str = "") -> Blocks:
    if not tests or not tests["differences"]:
        return
    chances = {each["method"]: each["p_holm"] for each in tests["differences"]}
    worse = [method for method, chance in chances.items() if chance is not None and chance < 0.05]
    near = [method for method in chances if method not in worse]
    verdict = f" It is significantly better than {_joined(worse)}." * bool(worse)
    verdict += f" Its difference from {_joined(near)} may be chance." * bool(near)
    yield f"{where}{tests['best']} has the best test {_words(tests['metric'])}.{verdict}"
    if tests["metric"] == "interval_mse":
        yield "That is 0 anywhere in a target's interval, so it cannot show a bias from censoring."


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
                lines.append([_words(side, name), *(_with_error(each[side], name) for each in some)])
        yield TextTable(["", *(each["method"] for each in some)], lines)
    yield _ERRORS
    if not tests or not tests["differences"]:
        return
    yield f"Difference in test {_words(tests['metric'])} from the best method, {tests['best']}:"
    header = ["method", "difference", f"{tests['confidence']:.0%} from", "to", "P", "P by Holm"]
    caption = "The intervals allow for the training rows that splits share."
    caption = caption if tests["splits"] > 1 else "One split gives no intervals. Give more with --splits."
    yield TextTable(header, [list(each.values()) for each in tests["differences"]], caption=caption)
    if friedman := tests["friedman"]:
        yield f"Friedman's test, which does not allow for shared rows, gives P = {cell(friedman['p_value'])}."
        ranks = ", ".join(f"{method} {rank:.1f}" for method, rank in friedman["mean_ranks"].items())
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
    header = ["method", "budget", *(_words(*each) for each in columns), *map(_words, proofs)]
    return TextTable(header, rows, caption=caption + " The bound is on the training error." * bounded)


def study_table(findings: Findings) -> TextTable:
    """A line for each table and budget, and a column for each method."""
    labels, metrics = [*findings.labels, CONSTANT], set(findings.tests["metrics"].values())
    errors, budgets = len(labels) <= _MOST_WITH_ERRORS, any(each.budget for each in findings.comparisons)
    keys = ["table", *["metric"] * (len(metrics) > 1), *["budget"] * budgets]
    rows = []
    for each in findings.comparisons:
        budget = f"{each.size:g}{_TIMES}" if each.experiment.reference else each.size
        start = {"table": each.experiment.name, "metric": _words(each.metric), "budget": budget}
        rows.append([*map(start.get, keys), *_means(each, labels, errors)])
    ranks = (findings.tests["friedman"] or {}).get("mean_ranks", {})
    mean_ranks = [f"{ranks[method]:.2f}" if method in ranks else None for method in labels]
    footer = [["mean rank", *[""] * (len(keys) - 1), *mean_ranks]] if ranks else []
    caption = f"Test {_joined(sorted(map(_words, metrics)))}. "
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
    for method in labels:
        if (own := scores.get(method)) is None:
            yield "failed" if method in comparison.runs and method not in comparison.complete else None
            continue
        text = f"{own.mean():.{places}f}"
        if errors and len(own) > 1:
            text += f" ± {own.std(ddof=1) / math.sqrt(len(own)):.{places}f}"
        yield Bold(text) if math.isclose(own.mean(), best) else text


def study_tests(findings: Findings) -> Blocks:
    """The tests over the tables; or for one table, the verdict of those over its splits."""
    tests = findings.tests
    if tests["tables"] == 1:
        for each in findings.comparisons:
            where = "" if each.budget is None else f"At the budget {cell(each.budget)}, "
            yield from _verdict(quietly(each.tests), where)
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
    labels, rows = [*findings.labels, CONSTANT], []
    for each in findings.proofs:
        start = [each["table"], each["method"], f"{each['proved']} of {each['fits']}"]
        gaps = _percent(each["mean_gap"]), _percent(each["greatest_gap"])
        rows.append([*start, *gaps, *map(each["distances"].get, labels)])
    if distances := sorted({each["distance"].partition("_")[0] for each in findings.proofs}):
        header = ["table", "bound of", "proved", "mean gap", "greatest gap", *labels]
        caption = f"Under each method: its mean training {' or '.join(distances)} above the proved bound."
        yield TextTable(header, rows, 2, caption)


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


def comparison_figure(records: Sequence[Record]) -> Drawing:
    """Each method's main metrics, with one standard error either side."""
    names = [name for name in _DRAWN if any(record["test"].get(name) is not None for record in records)]
    return _panels([("", records, name) for name in names])


def curve_figure(points: Sequence[Record]) -> Drawing:
    """Training and test error against the budget, with one standard error either side.

    Where the exact optimum is not proved, a hatched band reaches down to its bound.
    """
    styles = _styles([point["method"] for point in points])

    def draw(figure: Any) -> None:
        training, testing = figure.subplots(1, 2, sharey=True)
        entries = _lines(training, points, "train", "error", styles)
        _lines(testing, points, "test", AT_EQUAL_WIDTH, styles)
        for method, style in styles.items():
            own = [point for point in points if point["method"] == method]
            if any(point["bound"] is not None and point["status"] != "optimal" for point in own):
                # The band closes on the curve at the proved points, where the bound is the error.
                budgets, bounds = np.array([[point["budget"], point["bound"]] for point in own], float).T
                hatching = {"facecolor": "none", "edgecolor": style["color"], "hatch": "////"}
                band = training.fill_between(budgets, bounds, _series(own, "train", "error")[0], **hatching)
                entries[f"{label(method)}: down to its bound"] = band
                training.plot(budgets, bounds, "_", color=style["color"])
        training.set(title="Training rows", ylabel="share of rows missed", ylim=(0, None))
        testing.set(title="Test rows, at equal width")
        legend(training, entries)

    return Drawing(draw, size=(11.4, 4.4))


def study_figures(findings: Findings) -> dict[str, Drawing | None]:
    """By name, each figure that a study can have; None for those that do not apply to this one."""
    tables, tests = findings.tables, findings.tests
    means = ([record for each in own for record in each.summary()[:-1]] for own in tables)  # no constant
    panels = [(c.experiment.name, own, c.metric) for (c, *_), own in zip(tables, means, strict=True)]
    caption = "Each table's metric, with one standard error over the splits either side."
    figures = {"budgets": None, "tables": _panels(panels, caption), "ranks": None}
    if not tests["friedman"]:
        return figures
    ranks, critical = tests["friedman"]["mean_ranks"], tests["critical_difference"]
    caption = "Mean ranks, of which 1 is the best. A bar joins methods that Nemenyi's test cannot tell apart."
    figures["ranks"] = Drawing(partial(_draw_ranks, ranks, critical), caption, (8, 1.4 + 0.25 * len(ranks)))
    (sizes, metric), *others = {(c.experiment.reference and c.experiment.sizes, c.metric) for c, *_ in tables}
    if not others and len(sizes or ()) > 1 and metric == AT_EQUAL_WIDTH:
        caption = "Test error at equal width: on each table, by budget, and relative to the first method."
        figures["budgets"] = Drawing(partial(_draw_budgets, findings), caption, (10, 7))
    return figures


def _panels(panels: Sequence[tuple[str, Sequence[Record], str]], caption: str = "") -> Drawing:
    """For each title, records and metric, a panel: lines over several budgets, or else dots."""
    styles = _styles([record["method"] for _, records, _ in panels for record in records])
    rows, columns = math.ceil(len(panels) / _COLUMNS), min(len(panels), _COLUMNS)

    def draw(figure: Any) -> None:
        entries: dict[str, Any] = {}
        for place, (title, own, metric) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, place, title=label(title))
            several = own[0]["budget"] != own[-1]["budget"]
            entries |= _lines(axes, own, "test", metric, styles) if several else _dots(axes, own, metric)
            axes.set(**{"ylabel" if several else "xlabel": _words(metric)})
        legend(axes, entries)

    return Drawing(draw, caption, (4 + 2 * columns, max(2.4, 1 + 0.25 * len(styles)) * rows + 0.6))


def _draw_budgets(findings: Findings, figure: Any) -> None:
    """The three panels of the first paper's Figure 1, for the methods that have a result on every table."""
    labels, tables = list(findings.tests["friedman"]["mean_ranks"]), findings.tables
    errors = np.array([[[each.scores()[k].mean() for each in own] for own in tables] for k in labels])
    sizes, styles = np.array([each.size for each in tables[0]]), _styles(findings.labels)
    focal, means, first = np.abs(sizes - 1).argmin(), errors.mean(axis=1), label(labels[0])
    ratios = np.divide(means, means[0], out=np.full_like(means, np.nan), where=means[0] > 0)
    bars, by_budget, relative = figure.subplot_mosaic("AA;BC").values()
    entries, step = {}, 0.8 / len(labels)
    for place, method in enumerate(labels):
        across = np.arange(len(tables)) - 0.4 + (place + 0.5) * step
        bars.bar(across, errors[place, :, focal], step, color=styles[method]["color"])
        (entries[label(method)],) = by_budget.plot(sizes, means[place], markersize=4, **styles[method])
        relative.plot(means[0], ratios[place], markersize=4, **styles[method])
    bars.set_xticks(range(len(tables)), list(map(label, findings.tests["metrics"])), rotation=20, ha="right")
    bars.set(title=f"A. Each table, at the relative budget {sizes[focal]:g}", ylabel="test error")
    by_budget.set(title="B. Mean over the tables", xlabel="relative budget", ylabel="test error")
    relative.set(title=f"C. Relative to {first}", xlabel=f"test error of {first}", ylabel="ratio of errors")
    legend(bars, entries)


def _draw_ranks(ranks: Mapping[str, float], critical: float, figure: Any) -> None:
    """A critical-difference diagram, as in Demšar (2006)."""
    axes, count = figure.subplots(), len(ranks)
    methods, values = sorted(ranks, key=ranks.__getitem__), np.sort(list(ranks.values()))
    # A bar runs from a method to the last within the critical difference, unless an earlier bar ends there.
    lasts, firsts = np.unique(np.searchsorted(values, values + critical, "right") - 1, return_index=True)
    bars = [(first, last) for first, last in zip(firsts, lasts, strict=True) if first < last]
    for row, (first, last) in enumerate(bars, 1):
        axes.plot(values[[first, last]], [row / 2] * 2, color=BLUE, linewidth=4, solid_capstyle="round")
    for place, method in enumerate(methods):
        left = place < count / 2
        depth, end = len(bars) / 2 + 1 + min(place, count - 1 - place), 1 if left else count
        axes.plot([values[place], values[place], end], [0, depth, depth], color="black", linewidth=0.8)
        text = f" {label(method)} ({values[place]:.2f}) "
        axes.text(end, depth, text, ha="right" if left else "left", va="center")
    axes.set(xlim=(0.98, count + 0.02), xticks=range(1, count + 1))
    axes.set(ylim=((len(bars) + count) / 2 + 1, 0), yticks=[])
    axes.set_title(f"Mean rank (critical difference {critical:.2f})", loc="center")
    axes.xaxis.tick_top()
    axes.spines[:].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.grid(False)


def _styles(methods: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each method, so that they can be told apart in grey too."""
    looks = zip(dict.fromkeys(methods), cycle(_COLOURS), cycle(_MARKERS))
    return {k: {"color": GREY if k == CONSTANT else colour, "marker": marker} for k, colour, marker in looks}


def _dots(axes: Any, records: Sequence[Record], name: str) -> dict[str, Any]:
    """Draw a metric with a row for each method, and return the entries of the legend."""
    entries, positions = {}, np.arange(len(records))
    for side, word, shift, colour in ("train", "training", -0.12, GREY), ("test", "test", 0.12, BLUE):
        means, errors = _series(records, side, name)
        if np.isfinite(means).any():
            entries[word] = axes.errorbar(means, positions + shift, xerr=errors, fmt="o", color=colour)
    axes.set_yticks(positions, [label(r["method"]) + " (failed)" * bool(r["error"]) for r in records])
    axes.set_ylim(len(records) - 0.5, -0.5)
    return entries


def _lines(axes: Any, points: Sequence[Record], side: str, name: str, styles: Record) -> dict[str, Any]:
    """Draw a metric against the budget, and return the entries of the legend."""
    entries = {}
    for method, style in styles.items():
        own = [point for point in points if point["method"] == method]
        budgets, (means, errors) = [point["budget"] for point in own], _series(own, side, name)
        (entries[label(method)],) = axes.plot(budgets, means, markersize=4, **style)
        axes.fill_between(budgets, means - errors, means + errors, facecolor=style["color"], alpha=0.12)
    axes.set_xlabel("budget (mean width)")
    return entries


def _series(records: Sequence[Record], side: str, name: str) -> tuple[Array, Array]:
    means, errors = (np.array([r[side].get(key) for r in records], float) for key in (name, f"{name}_se"))
    return means, np.nan_to_num(errors)
