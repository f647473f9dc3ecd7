"""The results as people read them: sentences, tables and figures, for a terminal, a paper or a page."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from intframe.api.drawing import BLUE, GREY, ORANGE, Drawing, label, legend, panels
from intframe.api.studies.design import AT_EQUAL_WIDTH, CONSTANT
from intframe.api.studies.results import Comparison, labels_of
from intframe.api.tables import Blocks, Bold, Record, TextTable, cell, joined
from intframe.contract import Array
from intframe.contract.errors import quietly

_MAIN = ("coverage", "mean_width", "inside", "concordance", "accuracy", "certified_accuracy")
"""The test metrics of the short comparison, where the methods have them."""
_FACTS = ("status", "optimal_splits", "gap", "seconds")
_ERRORS = "Means over the splits, ± one standard error."
_TIMES = "\N{MULTIPLICATION SIGN}"
_SIDE_BY_SIDE = 5
"""A table has standard errors for up to this many methods side by side. More would not fit a page."""
_DRAWN = (*_MAIN, AT_EQUAL_WIDTH, "pinball_loss", "interval_mse", "log_likelihood")
_COLOURS = ("#000000", ORANGE, BLUE, "#56b4e9", "#009e73", "#cc79a7", "#e69f00", "#882255", "#999933")
_MARKERS = "os^vDP<>"


def _words(*names: str) -> str:
    """The names of metrics or keys, as words."""
    return " ".join(names).replace("_", " ")


def comparison_table(records: Sequence[Record], tests: Record | None, errors: bool = True) -> TextTable:
    """A line for each method, with the main metrics and the tested one."""
    names = dict.fromkeys([*_MAIN, tests["metric"] if tests else ""])
    wanted = [("train", "misses"), *(("test", name) for name in names)]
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
    verdict = f" It is significantly better than {joined(worse)}." * bool(worse)
    verdict += f" Its difference from {joined(near)} may be chance." * bool(near)
    yield f"{where}{tests['best']} has the best test {_words(tests['metric'])}.{verdict}"
    if tests["metric"] == "interval_mse":
        yield "That is 0 anywhere in a target's interval, so it cannot show a bias from censoring."


def full_comparison(records: Sequence[Record], tests: Record | None) -> Blocks:
    """Every metric with its standard error, and the tests."""
    for some in (records[first : first + _SIDE_BY_SIDE] for first in range(0, len(records), _SIDE_BY_SIDE)):
        lines = [[_words(key), *(each[key] for each in some)] for key in _FACTS]
        for side in ("train", "test"):
            known = (name for each in records for name, value in each[side].items() if value is not None)
            for name in dict.fromkeys(name for name in known if not name.endswith("_se")):
                lines.append([_words(side, name), *(_with_error(each[side], name) for each in some)])
        yield TextTable(["", *(each["method"] for each in some)], lines, caption=_ERRORS)
    yield from _verdict(tests)
    if tests and tests["differences"]:
        header = ["method", "difference", f"{tests['confidence']:.0%} from", "to", "P", "P by Holm"]
        caption = "Differences from the best. Their limits need several splits, and allow for shared rows."
        yield TextTable.of(tests["differences"], header, caption=caption)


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


def study_table(tables: Sequence[Comparison], tests: Record) -> TextTable:
    """A line for each table and budget, and a column for each method."""
    labels, metrics = [*labels_of(tables), CONSTANT], set(tests["metrics"].values())
    errors, budgets = len(labels) <= _SIDE_BY_SIDE, any(each.experiment.sizes[-1] for each in tables)
    keys = ["table", *["metric"] * (len(metrics) > 1), *["budget"] * budgets]
    rows = []
    for each in tables:
        for budget, size in each.experiment.budgets.items():
            shown = f"{size:g}{_TIMES}" if each.experiment.reference else size
            start = {"table": each.experiment.name, "metric": _words(each.metric), "budget": shown}
            rows.append([*map(start.get, keys), *_means(each, budget, labels, errors)])
    ranks = (tests["friedman"] or {}).get("mean_ranks", {})
    mean_ranks = [f"{ranks[method]:.2f}" if method in ranks else None for method in labels]
    footer = [["mean rank", *[""] * (len(keys) - 1), *mean_ranks]] if ranks else []
    caption = f"Test {joined(sorted(map(_words, metrics)))}. "
    caption += _ERRORS if errors else "Means over the splits."
    if any(each.experiment.reference for each in tables):
        caption += f" A budget with {_TIMES} is a multiple of the width of sqrconf at 90% coverage."
    return TextTable([*keys, *labels], rows, len(keys) - budgets, caption, footer)


def _means(table: Comparison, budget: float | None, labels: Sequence[str], errors: bool) -> Iterator[object]:
    """One row's cells, all with the decimals that give its best three digits."""
    scores = table.scores(budget)
    best = min((own.mean() for own in scores.values()), key=lambda mean: table.sign * mean, default=0)
    # Shares such as 0.06 and 0.12 stand in one column, and get the same decimals.
    places = 3 if 0.001 <= abs(best) < 1 or not best else max(2 - math.floor(math.log10(abs(best))), 0)
    for method in labels:
        if (own := scores.get(method)) is None:
            yield "failed" if any(run.error for run in table.runs.get(method, {}).get(budget, ())) else None
            continue
        text = f"{own.mean():.{places}f}"
        if errors and own.size > 1:
            text += f" ± {own.std(ddof=1) / math.sqrt(own.size):.{places}f}"
        yield Bold(text) if math.isclose(own.mean(), best) else text


def study_tests(tables: Sequence[Comparison], tests: Record) -> Blocks:
    """The tests over the tables; or for one table, the verdict of those over its splits."""
    if len(tables) == 1:
        for budget in tables[0].experiment.budgets:
            where = "" if budget is None else f"At the budget {cell(budget)}, "
            yield from _verdict(quietly(tables[0].tests, budget), where)
    elif not tests["friedman"]:
        yield "Tests over the tables need two methods besides the constant."
    else:
        yield (
            f"Each of the {len(tables)} tables is one observation: its mean over the budgets and splits. "
            f"Friedman's test that the methods rank alike gives P = {tests['friedman']['p_value']:.2g}. "
            f"By Nemenyi's test at 5%, the critical difference is {tests['critical_difference']:.2f}."
        )
        caption = "Tables on which the method wins and loses, and Wilcoxon's test of relative differences."
        if (least := min(len(tests["pairs"]) * 2.0 ** (1 - len(tables)), 1)) > 0.05:
            caption += f" With so few tables, no P by Holm can be under {least:.2g}."
        header = ["method", "against", "wins", "losses", "P", "P by Holm"]
        yield TextTable.of(tests["pairs"], header, words=2, caption=caption)


def study_proofs(tables: Sequence[Comparison], proofs: Sequence[Record]) -> Blocks:
    """How many fits were proved, the gaps, and the distances from the bound."""
    labels, rows = [*labels_of(tables), CONSTANT], []
    for each in proofs:
        start = [each["table"], each["method"], f"{each['proved']} of {each['fits']}"]
        gaps = f"{each['mean_gap']:.1%}", f"{each['greatest_gap']:.1%}"
        rows.append([*start, *gaps, *map(each["distances"].get, labels)])
    if distances := sorted({each["distance"].partition("_")[0] for each in proofs}):
        header = ["table", "bound of", "proved", "mean gap", "greatest gap", *labels]
        caption = f"Under each method: its mean training {' or '.join(distances)} above the proved bound."
        yield TextTable(header, rows, 2, caption)


def _with_error(metrics: Mapping[str, Any], name: str) -> str:
    """A mean and its standard error."""
    mean, error = metrics.get(name), metrics.get(f"{name}_se")
    if mean is None or error is None or error <= 1e-6 * abs(mean):
        return cell(mean)
    return f"{cell(mean)} ± {cell(float(f'{error:.2g}'))}"


def draw_comparison(figure: Any, records: Sequence[Record]) -> None:
    """Draw each method's main metrics."""
    names = [name for name in _DRAWN if any(record["test"].get(name) is not None for record in records)]
    _draw_panels(figure, [("", records, "test", name) for name in names])


def draw_curve(figure: Any, points: Sequence[Record]) -> None:
    """Draw the training and the test error against the budget, on one scale."""
    sides = ("Training rows", points, "train", "error"), ("Test rows", points, "test", AT_EQUAL_WIDTH)
    _draw_panels(figure, sides)
    figure.axes[0].sharey(figure.axes[1])
    figure.axes[0].autoscale(axis="y")


def study_figures(tables: Sequence[Comparison], tests: Record) -> dict[str, Drawing | None]:
    """By name, each figure that a study can have; None for those that do not apply to this one."""
    # The constant's records come last, and are left out.
    means = [(t.experiment.name, t.summary()[: -len(t.experiment.sizes)], "test", t.metric) for t in tables]
    caption = "Each table's metric, with one standard error over the splits either side."
    figures = {"budgets": None, "tables": Drawing(_draw_panels, [means], caption), "ranks": None}
    if not tests["friedman"]:
        return figures
    ranks = tests["friedman"]["mean_ranks"]
    caption = "Mean ranks, of which 1 is the best. A bar joins methods that Nemenyi's test cannot tell apart."
    figures["ranks"] = Drawing(_draw_ranks, (ranks, tests["critical_difference"]), caption)
    (sizes, metric), *others = {(t.experiment.reference and t.experiment.sizes, t.metric) for t in tables}
    if not others and len(sizes or ()) > 1 and metric == AT_EQUAL_WIDTH:
        caption = "Test error at equal width: on each table, by budget, and relative to the first method."
        figures["budgets"] = Drawing(_draw_budgets, (tables, list(ranks)), caption)
    return figures


def _draw_panels(figure: Any, wanted: Sequence[tuple[str, Sequence[Record], str, str]]) -> None:
    """For each title, records, side and metric, a panel: lines over several budgets, or else dots.

    Both show one standard error either side.
    """
    styles, entries = _styles([record["method"] for each in wanted for record in each[1]]), dict[str, Any]()
    height = max(4.4 if len(wanted) < 3 else 3, 1.3 + 0.25 * len(styles))
    for axes, (title, own, side, metric) in zip(panels(figure, len(wanted), height), wanted, strict=True):
        several = len({record["budget"] for record in own}) > 1
        entries |= _lines(axes, own, side, metric, styles) if several else _dots(axes, own, metric)
        axes.set(title=label(title), **{"ylabel" if several else "xlabel": _words(metric)})
    legend(axes, entries)


def _draw_budgets(figure: Any, tables: Sequence[Comparison], labels: Sequence[str]) -> None:
    """The three panels of the first paper's Figure 1, for the methods that have a result on every table."""
    errors = np.array([[each.scores()[method].mean(axis=1) for each in tables] for method in labels])
    sizes, styles = np.array(tables[0].experiment.sizes), _styles(labels_of(tables))
    figure.set_size_inches(10, 7)
    focal, means, first = np.abs(sizes - 1).argmin(), errors.mean(axis=1), label(labels[0])
    ratios = np.divide(means, means[0], out=np.full_like(means, np.nan), where=means[0] > 0)
    bars, by_budget, relative = figure.subplot_mosaic("AA;BC").values()
    entries, step = {}, 0.8 / len(labels)
    for place, method in enumerate(labels):
        across = np.arange(len(tables)) - 0.4 + (place + 0.5) * step
        bars.bar(across, errors[place, :, focal], step, color=styles[method]["color"])
        (entries[label(method)],) = by_budget.plot(sizes, means[place], markersize=4, **styles[method])
        relative.plot(means[0], ratios[place], markersize=4, **styles[method])
    bars.set_xticks(range(len(tables)), [label(t.experiment.name) for t in tables], rotation=20, ha="right")
    bars.set(title=f"A. Each table, at the relative budget {sizes[focal]:g}", ylabel="test error")
    by_budget.set(title="B. Mean over the tables", xlabel="relative budget", ylabel="test error")
    relative.set(title=f"C. Relative to {first}", xlabel=f"test error of {first}", ylabel="ratio of errors")
    legend(bars, entries)


def _draw_ranks(figure: Any, ranks: Mapping[str, float], critical: float) -> None:
    """A critical-difference diagram, as in Demšar (2006)."""
    (axes,), count = panels(figure, height=1.4 + 0.25 * len(ranks)), len(ranks)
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
    """Draw a metric against the budget, and return the entries of the legend.

    Where the least training error is not proved, a hatched band reaches down to its bound.
    """
    entries = {}
    for method, style in styles.items():
        own = [point for point in points if point["method"] == method]
        budgets, (means, errors) = [point["budget"] for point in own], _series(own, side, name)
        (entries[label(method)],) = axes.plot(budgets, means, markersize=4, **style)
        axes.fill_between(budgets, means - errors, means + errors, facecolor=style["color"], alpha=0.12)
        if side == "train" and any(each["bound"] is not None and each["status"] != "optimal" for each in own):
            bounds = np.array([each["bound"] for each in own], float)
            band = axes.fill_between(budgets, bounds, means, fc="none", ec=style["color"], hatch="////")
            entries[f"{label(method)}: down to its bound"] = band
    axes.set_xlabel("budget (mean width)")
    return entries


def _series(records: Sequence[Record], side: str, name: str) -> tuple[Array, Array]:
    """The means and their errors, without a solver's rounding, which would fill a panel of equal values."""
    means, errors = (np.array([r[side].get(key) for r in records], float) for key in (name, f"{name}_se"))
    return np.array([float(f"{mean:.6g}") for mean in means]), np.where(errors > 1e-6 * abs(means), errors, 0)
