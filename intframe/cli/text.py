"""The commands' documents as paragraphs and tables. Those of studies are in `api/studies/reports.py`."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import groupby
from typing import Any

from intframe.api.tables import Blocks, Record, TextTable, cell, joined

Lines = Iterator[tuple[str, str]]

PLUGIN_KINDS = ("solvers", "bases", "calibrators", "metrics")
_SHOWN_COLUMNS = 8


def by_target(text: Callable[..., Blocks], document: Record, *arguments: Any) -> tuple[Record, list[Any]]:
    """The document with its `text`: that of each of several targets, and then of all of them together."""
    blocks: list[Any] = []
    for target, record in document.get("targets", {}).items():
        blocks += [f"The target {target}:", *text(record, *arguments), ""]
    return document, blocks if document.keys() == {"targets"} else [*blocks, *text(document, *arguments)]


def summary(fit: Record, solve: bool, most: int = _SHOWN_COLUMNS) -> Blocks:
    """The target, up to `most` of the columns, and the model. With `solve`, also how the solve went."""
    yield facts([*_model_lines(fit, most), *_solve_lines(fit, solve), *calibration_lines(fit)])


def _model_lines(fit: Record, most: int) -> Lines:
    """What is predicted from what, by which model, and whatever else ``auto`` chose."""
    columns = fit["columns"] or ["no other column"]
    if len(columns) > most + 1:
        columns = [*columns[:most], f"{len(columns) - most} more columns"]
    yield "predicts", f"{' to '.join(fit['predicts'])} from {joined(columns)} ({fit['rows']:,} rows)"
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


def calibration_lines(model: Record) -> Lines:
    """How a model is calibrated."""
    if calibration := model["calibration"]:
        held_out = f"set to cover {100 * calibration['coverage']:g}% of {calibration['rows']:,} held-out rows"
        if calibration["mean_width"] is not None:
            held_out += f", at a mean width of {cell(calibration['mean_width'])}"
        yield "intervals" if model.get("side", "both") == "both" else f"{model['side']} bound", held_out
        yield "guarantee", calibration["guarantee"]


def description(model: Record, details: bool) -> Blocks:
    """The summary, the coefficients and the guarantees.

    The coefficients of a stack are those of its learners and not of the columns, so they need `details`.
    """
    short = model["stacked"] and not (details or model["constraints"])
    yield from summary(model, solve=not short, most=len(model["columns"]))
    if short:
        yield "The coefficients belong to the learners, not to the columns. --details prints them."
        return
    functions, stage = model["coefficients"], " before calibration" if model["calibration"] else ""
    terms = ["intercept", *next(iter(functions.values()))["slopes"]]
    columns = ([each["intercept"], *each["slopes"].values()] for each in functions.values())
    yield TextTable(["term", *functions], list(zip(terms, *columns, strict=True)))
    if model["constraints"]:
        yield TextTable.of(model["constraints"], ["constraint", f"slack{stage}", "dual price"])
    yield from _remarks(model)
    if model["guarantees"]:
        yield facts(_guarantee_lines(model["guarantees"], stage))
    elif "levels" in model:
        yield "VC bounds do not apply to a learned basis, a transformed target, one bound or grouped rows."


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


def _guarantee_lines(bounds: Record, stage: str) -> Lines:
    def most(name: str) -> str:
        return f"at most {cell(bounds[name])}" + " (vacuous)" * bool(bounds[f"{name}_vacuous"])

    yield "VC bounds", f"each holds{stage} with probability {1 - bounds['delta']:g}"
    yield "VC dimension", f"at most {bounds['vc_dimension']}"
    yield "expected error", most("error_bound")
    yield "expected width", f"{most('width_bound')}, if no width exceeds {cell(bounds['largest_width'])}"
    yield "sample size", f"{bounds['sample_size']:,} rows for an excess error of {bounds['epsilon']:g}"


def _estimates_title(report: Record) -> str:
    """What the table of `summary` is a table of."""
    errors = f", {report['errors']} errors" if report["errors"] else ""
    logarithm = ", on the target's logarithm" * report["log_target"]
    groups = f" in {report['groups']} groups" if report["groups"] else ""
    return f"{report['method']}{errors}{logarithm}: {report['rows']} rows{groups}"


def estimates_note(report: Record) -> str:
    """The title and the facts of the fit, as the note under a table in a paper."""
    return "; ".join([_estimates_title(report), *map(": ".join, _estimate_lines(report))]) + "."


def estimates(report: Record) -> Blocks:
    """The tables of `summary`, and the facts of its fit."""
    yield _estimates_title(report)
    yield from map(TextTable.of, filter(None, [report["terms"] + report["contrasts"], report.get("tests")]))
    yield facts(_estimate_lines(report))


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


def metrics(document: Record) -> Blocks:
    """Any verdict, the metrics with their confidence limits, and what else was found."""
    from intframe.api.trust.findings import drift_lines, slice_lines

    if "verdict" in document:
        yield "All the targets together: " * ("targets" in document) + document["verdict"]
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
            rows = [[entry["value"], *(shown(entry, name) for name in own)] for entry in entries]
            yield TextTable([document["by"], *own], rows)
    else:
        yield facts((name, shown(document, name)) for name in names)
    if any(f"{name}_low" in document for name in names):
        yield "In brackets: 95% confidence limits. A dash is infinite or undefined."
    if document.get("classes"):
        yield TextTable.of(document["classes"])
    yield from (*slice_lines(document), *drift_lines(document, most=3))


def plugins(document: Record, one: Record | None) -> Blocks:
    """The description of `one` plugin, or else a list of all; and their options."""
    if one:
        described, takes = [one], f", takes: {', '.join(one['takes'])}" if "takes" in one else ""
        yield from [f"{one['name']}, from {one['distribution']}{takes}", "", *one["description"].splitlines()]
    else:
        described, listed = [*document["bases"], *document["calibrators"]], document["methods"]
        rows = [[m["name"], m["task"], m["distribution"], m["description"].split("\n")[0]] for m in listed]
        yield TextTable(["method", "task", "from", "what it does"], rows, words=4)
        names = {kind: ", ".join(each["name"] for each in document[kind]) for kind in PLUGIN_KINDS}
        yield f"Solvers: auto, {names.pop('solvers')}, or any of Pyomo's."
        yield from (f"{kind.capitalize()}: {own}." for kind, own in names.items())
    if rows := [[each["name"], *option.values()] for each in described for option in each["options"]]:
        yield TextTable(["plugin", "--set", "default", "values", "meaning"], rows, words=5)


def facts(lines: Iterable[tuple[str, str]]) -> TextTable:
    """Each name beside its text, unless that is empty."""
    return TextTable((), [line for line in lines if line[1]], words=2)


def _listed(values: Record, but: Container[Any] = ()) -> str:
    """Each name with its value, `but` for these values."""
    return ", ".join(f"{name} {cell(value)}" for name, value in values.items() if value not in but)
