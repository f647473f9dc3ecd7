"""The text of the reports on one model: its fit, its coefficients and its metrics."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from typing import Any

from intframe.cli.terminal import cell, print_table, say

Record = dict[str, Any]
Lines = Iterator[tuple[str, str]]

_SHOWN_COLUMNS = 8


def print_summary(fit: Record, solve: bool = True, most: int = _SHOWN_COLUMNS) -> None:
    """The target, up to `most` of the columns, and the model. With `solve`, also how the solve went."""
    _print_lines([*_model_lines(fit, most), *_solve_lines(fit, solve), *_calibration_lines(fit)])


def print_calibration(model: Record) -> None:
    """How a model is calibrated."""
    _print_lines(_calibration_lines(model))


def _model_lines(fit: Record, most: int) -> Lines:
    """What is predicted from what, by which model, and whatever else ``auto`` chose."""
    *columns, last = fit["columns"] or ["no other column"]
    if len(columns) > most:
        columns, last = columns[:most], f"{len(columns) + 1 - most} more columns"
    source = " and ".join(filter(None, [", ".join(columns), last]))
    yield "predicts", f"{' to '.join(fit['predicts'])} from {source} ({fit['rows']:,} rows)"
    yield "targets", _listed(fit.get("censoring") or {})
    terms = "linear in the columns" if fit["basis"] == "linear" else f"on the {fit['basis']} basis"
    yield "model", f"the method {fit['method']}, {terms}" + ", a stack of learners" * fit["stacked"]
    for name, value in fit["choices"].items():
        if name not in ("method", "basis") and value not in ("none", "random"):
            yield name, value


def _solve_lines(fit: Record, solve: bool) -> Lines:
    if solve:
        took = f" in {fit['seconds']:.2f} s" if "seconds" in fit else ""
        yield "status", f"{fit['status']}, by {fit['solver']}{took}"
        objective = cell(fit["objective"])
        if fit["bound"] is not None and fit["status"] != "optimal":
            objective += f" (bound {cell(fit['bound'])}, gap {fit['gap']:.1%})"
        yield "objective", objective + ", before calibration" * bool(fit["calibration"])
        yield "tuned", _listed(fit["tuned"])
    if solve or not fit["calibration"]:
        yield "training", _listed(fit["train"])
    yield from _mean_lines(fit)
    yield "note", fit.get("note", "")


def _calibration_lines(model: Record) -> Lines:
    if calibration := model["calibration"]:
        held_out = f"set to cover {100 * calibration['coverage']:g}% of {calibration['rows']:,} held-out rows"
        if calibration["mean_width"] is not None:
            held_out += f", at a mean width of {cell(calibration['mean_width'])}"
        yield "intervals" if model.get("side", "both") == "both" else f"{model['side']} bound", held_out
        yield "guarantee", calibration["guarantee"]


def print_description(model: Record, details: bool) -> None:
    """The summary, the coefficients and the guarantees.

    The coefficients of a stack are those of its learners and not of the columns, so they need `details`.
    """
    short = model["stacked"] and not (details or model["constraints"])
    print_summary(model, solve=not short, most=len(model["columns"]))
    say()
    if short:
        say("The coefficients belong to the learners, not to the columns. --details prints them.")
        return
    functions, stage = model["coefficients"], " before calibration" if model["calibration"] else ""
    terms = next(iter(functions.values()))["slopes"]
    rows = [[term, *(function["slopes"][term] for function in functions.values())] for term in terms]
    print_table(["term", *functions], [["intercept", *(f["intercept"] for f in functions.values())], *rows])
    _print_records(model["constraints"], ["constraint", f"slack{stage}", "dual price"])
    say()
    for remark in _remarks(model):
        say(remark)
    if "levels" in model:
        _print_guarantees(model["guarantees"], stage)


def _remarks(model: Record) -> Iterator[str]:
    target, factors = model["target"], (model["calibration"] or {}).get("factors")
    if listed := _listed(model["options"] | model["details"], but=(None, "cv")):
        yield f"It was fitted with {listed}."
    yield from model["remarks"]
    if target["log"]:
        yield "The coefficients and the objective are those of the target's logarithm."
    if limits := _listed({name: target[name] for name in ("min", "max")}, but=(None,)):
        yield f"Predictions are cut to {limits}."
    if model["least_width"]:
        yield f"No width is taken as less than {cell(model['least_width'])}."
    if factors and model["step"]:
        moves = {value: (factor - 1) * model["step"] for value, factor in factors.items()}
        yield f"Edges are then moved outwards, by group: {_listed(moves)}."
    elif factors:
        yield f"Widths are then multiplied, by group: {_listed(factors)}."


def _print_guarantees(bounds: Record | None, stage: str) -> None:
    if bounds is None:
        say("The VC bounds do not apply to a learned basis, a transformed target, one bound or grouped rows.")
        return
    say(f"VC bounds{stage}, each with probability {1 - bounds['delta']:g}:")
    error, width = (
        f"at most {cell(bounds[name])}" + " (vacuous)" * bounds[f"{name}_vacuous"]
        for name in ("error_bound", "width_bound")
    )
    size = f"{bounds['sample_size']:,} rows keep the error within {bounds['epsilon']:g} of training"
    width += f", if no width exceeds {cell(bounds['largest_width'])}"
    lines = {"VC dimension": f"at most {bounds['vc_dimension']}", "expected error": error}
    _print_lines((lines | {"expected width": width, "sample size": size}).items())


def _estimates_title(report: Record) -> str:
    """What the table of `summary` is a table of."""
    errors = f", {report['errors']} errors" if report["errors"] else ""
    logarithm = ", on the target's logarithm" * report["log_target"]
    groups = f" in {report['groups']} groups" if report["groups"] else ""
    return f"{report['method']}{errors}{logarithm}: {report['rows']} rows{groups}"


def estimates_note(report: Record) -> str:
    """The title and the facts of the fit, as the note under a table in a paper."""
    return "; ".join([_estimates_title(report), *map(": ".join, _estimate_lines(report))]) + "."


def print_estimates(report: Record) -> None:
    """The table of `summary`, and the facts of its fit."""
    say(_estimates_title(report))
    _print_records(report["terms"] + report["contrasts"])
    _print_records(report.get("tests"))
    say()
    _print_lines(_estimate_lines(report))


def _estimate_lines(report: Record) -> Lines:
    yield from (("reference", f"{column}={level}") for column, level in report["references"].items())
    if report["weights"]:
        yield "weights", "sampling weights, not counts: only their ratios matter"
    if report["counts"]:
        yield "counts", f"each row stands for as many as {report['counts']} says"
    if report["entry"]:
        yield "delayed entry", f"at {report['entry']}"
    if "test" in report:
        yield "tests", f"{report['test']}, each without the interactions that contain its term"
    yield from _mean_lines(report)
    if report["covariance"]:
        yield "errors", f"{report['covariance']}, with {100 * report['level']:g}% {report['limits']} limits"
    if report["sigma"] is not None:
        yield "sigma", cell(report["sigma"])
    yield from ((key, f"{report[key]:.3f}") for key in ("log_likelihood", "aic") if report[key] is not None)
    if test := report["likelihood_ratio"]:
        yield "against a constant", f"chi2 {cell(test['chi2'])} on {test['df']} df, p {cell(test['p_value'])}"


def _mean_lines(report: Record) -> Lines:
    if mean := report.get("mean"):
        upper = "unknown on so little data" if mean["upper"] is None else cell(mean["upper"])
        limit = f"its one-sided {100 * mean['level']:g}% upper confidence limit is {upper}"
        yield "mean", f"{cell(mean['estimate'])}, and {limit}"


def print_bounds(document: Record, caption: str) -> None:
    """The table of `bounds`."""
    say(caption)
    _print_records(document["terms"])


def print_report(document: Record) -> None:
    """Any verdict, the metrics with their confidence limits, and what else was found."""
    from intframe.api.trust.findings import drift_lines, slice_lines
    from intframe.contract.errors import with_flags

    if "verdict" in document:
        say("All the targets together: " * ("targets" in document) + document["verdict"])
        say()
    numbers = (name for name, value in document.items() if not isinstance(value, str | list | dict))
    names = [name for name in numbers if not name.endswith(("_low", "_high"))]

    def shown(entry: Record, name: str) -> str:
        if f"{name}_low" not in entry:
            return cell(entry.get(name))
        return f"{cell(entry[name])} ({entry[name + '_low']:.3f} to {entry[name + '_high']:.3f})"

    if "groups" in document:
        entries = [*document["groups"], {**document, "value": "(all)"}]
        # Several levels side by side would not fit a terminal, so each has its own table.
        for own in (list(own) for _, own in groupby(names, lambda name: re.findall(r"_[\d.]+$", name))):
            rows = ([entry["value"], *(shown(entry, name) for name in own)] for entry in entries)
            print_table([document["by"], *own], rows)
    else:
        _print_lines((name, shown(document, name)) for name in names)
    if any(f"{name}_low" in document for name in names):
        say("In brackets: 95% confidence limits. A dash is infinite or undefined.")
    _print_records(document.get("classes"))
    found = [*slice_lines(document), *drift_lines(document, most=3)]
    for line in ["", *found] if found else ():
        say(with_flags(line))


def _print_lines(lines: Iterable[tuple[str, str]]) -> None:
    """Print each name beside its text, unless that is empty."""
    print_table(None, [line for line in lines if line[1]], words=2)


def _print_records(records: list[Record] | None, header: list[str] | None = None) -> None:
    """Print any records as a table, after a blank line."""
    if records:
        say()
        print_table(header or list(records[0]), (list(each.values()) for each in records))


def _listed(values: Record, but: Container[Any] = ()) -> str:
    """Each name with its value, `but` for these values."""
    return ", ".join(f"{name} {cell(value)}" for name, value in values.items() if value not in but)
