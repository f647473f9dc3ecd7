"""The text that describes a fitted model and its coefficients."""

from collections.abc import Mapping
from typing import Any

from intframe.cli.terminal import cell, joined, print_table, say

_SHOWN_COLUMNS = 8
_CALIBRATIONS = {
    "split": "on rows that were set aside",
    "cross": "on all rows, each predicted by a fit to the other folds",
    "online": "on the latest rows; update keeps it current",
}


def print_summary(fit: Mapping[str, Any], solve: bool = True, most: int = _SHOWN_COLUMNS) -> None:
    """The target, up to `most` of the columns, and the model. With `solve`, also how the solve went."""
    lines = [
        _prediction_line(fit, most),
        *([("targets", _listed(fit["censoring"]))] if fit.get("censoring") else []),
        *_model_lines(fit),
        *(_solve_lines(fit) if solve else []),
        *([("training", _listed(fit["train"]))] if solve or not fit["calibration"] else []),
        *([("note", fit["note"])] if "note" in fit else []),
    ]
    print_table(None, lines + _calibration_lines(fit), words=2)


def print_calibration(model: Mapping[str, Any]) -> None:
    """How a model is calibrated."""
    print_table(None, _calibration_lines(model), words=2)


def _prediction_line(fit: Mapping[str, Any], most: int) -> tuple[str, str]:
    columns = fit["columns"]
    if len(columns) > most + 1:
        columns = [*columns[:most], f"{len(columns) - most} more columns"]
    source = f"from {joined(columns)}" if columns else "from no other column"
    return "predicts", f"{' to '.join(fit['predicts'])} {source} ({fit['rows']:,} rows)"


def _model_lines(fit: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The model, and whatever else ``auto`` chose."""
    choices = dict(fit["choices"])
    terms = "linear in the columns" if fit["basis"] == "linear" else f"on the {fit['basis']} basis"
    if fit["stacked"]:
        terms = f"on the predictions of a stack of learners (the {fit['basis']} basis)"
    lines = [("model", f"the method {fit['method']}, {terms}")]
    target = ["treated as a count"] * (choices.get("target") == "count")
    transform = choices.get("transform", "none")
    if transform != "none":
        target.append("fitted as its logarithm" if transform == "log" else f"fitted as {transform}")
    if target:
        lines.append(("target", joined(target)))
    if choices.get("folds", "random") != "random":
        lines.append(("folds", choices["folds"]))
    if calibration := choices.get("calibration"):
        lines.append(("calibrated", _CALIBRATIONS.get(calibration, f"by {calibration}")))
    worded = ("method", "basis", "target", "transform", "folds", "calibration", "fixed")
    if others := {name: value for name, value in choices.items() if name not in worded}:
        lines.append(("chosen", _listed(others)))
    return lines


def _solve_lines(fit: Mapping[str, Any]) -> list[tuple[str, str]]:
    objective = cell(fit["objective"])
    if fit["bound"] is not None and fit["status"] != "optimal":
        objective += f" (bound {cell(fit['bound'])}, gap {fit['gap']:.1%})"
    took = f" in {fit['seconds']:.2f} s" if "seconds" in fit else ""
    return [
        ("status", f"{fit['status']}, by {fit['solver']}{took}"),
        ("objective", objective + ", before calibration" * bool(fit["calibration"])),
        *([("tuned", _listed(fit["tuned"]))] if fit["tuned"] else []),
    ]


def _calibration_lines(model: Mapping[str, Any]) -> list[tuple[str, str]]:
    calibration = model["calibration"]
    if calibration is None:
        return []
    held_out = f"set to cover {100 * calibration['coverage']:g}% of {calibration['rows']:,} held-out rows"
    if calibration["mean_width"] is not None:
        held_out += f", at a mean width of {cell(calibration['mean_width'])}"
    kind = "intervals" if model.get("side", "both") == "both" else f"{model['side']} bound"
    return [(kind, held_out), ("guarantee", calibration["guarantee"])]


def print_description(model: Mapping[str, Any], details: bool = False) -> None:
    """The summary, the coefficients and the guarantees.

    The coefficients of a stack are those of its learners and not of the columns, so they need `details`.
    """
    if model["stacked"] and not (details or model["constraints"]):
        print_summary(model, solve=False, most=len(model["columns"]))
        say()
        say("The coefficients belong to the learners, not to the columns. --details prints them.")
        return
    print_summary(model)
    if own := {
        name: value
        for name, value in (model["options"] | model["details"]).items()
        if value not in (None, "cv")
    }:
        say(f"With {_listed(own)}.")
    say()
    functions = model["coefficients"]
    terms = next(iter(functions.values()))["slopes"]
    rows = [[term, *(function["slopes"][term] for function in functions.values())] for term in terms]
    print_table(["term", *functions], [["intercept", *(f["intercept"] for f in functions.values())], *rows])
    say()
    if model["constraints"]:
        slack = "slack before calibration" if model["calibration"] else "slack"
        print_table(
            ["constraint", slack, "dual price"], (list(each.values()) for each in model["constraints"])
        )
        say()
    for remark in _remarks(model):
        say(remark)
    if "levels" in model:
        _print_guarantees(model["guarantees"], " before calibration" if model["calibration"] else "")


def _remarks(model: Mapping[str, Any]) -> list[str]:
    target, calibration, remarks = model["target"], model["calibration"], list(model["remarks"])
    if target["log"]:
        remarks.append("The coefficients and the objective are those of the target's logarithm.")
    if limits := {name: target[name] for name in ("min", "max") if target[name] is not None}:
        remarks.append(f"Predictions are cut to {_listed(limits)}.")
    if model["least_width"]:
        remarks.append(f"No width is taken as less than {cell(model['least_width'])}.")
    if calibration and calibration["factors"] and model["step"]:
        moves = {value: (factor - 1) * model["step"] for value, factor in calibration["factors"].items()}
        remarks.append(f"Edges are then moved outwards, by group: {_listed(moves)}.")
    elif calibration and calibration["factors"]:
        remarks.append(f"Widths are then multiplied, by group: {_listed(calibration['factors'])}.")
    return remarks


def _print_guarantees(bounds: Mapping[str, Any] | None, stage: str) -> None:
    if bounds is None:
        say("The VC bounds do not apply to a learned basis, a transformed target, one bound or grouped rows.")
        return
    vacuous = {True: " (vacuous)", False: ""}
    say(f"VC bounds{stage}, each with probability {1 - bounds['delta']:g}:")
    error = f"at most {cell(bounds['error_bound'])}{vacuous[bounds['error_bound_vacuous']]}"
    width = f"at most {cell(bounds['width_bound'])}{vacuous[bounds['width_bound_vacuous']]}"
    lines = [
        ("VC dimension", f"at most {bounds['vc_dimension']}"),
        ("expected error", error),
        ("expected width", f"{width}, if no width exceeds {cell(bounds['largest_width'])}"),
        (
            "sample size",
            f"{bounds['sample_size']:,} rows keep the error within {bounds['epsilon']:g} of training",
        ),
    ]
    print_table(None, lines, words=2)


def print_estimates(report: Mapping[str, Any]) -> None:
    """The table of `summary`, and the facts of its fit."""
    errors = f", {report['errors']} errors" if report["errors"] else ""
    logarithm = ", on the target's logarithm" * report["log_target"]
    groups = f" in {report['groups']} groups" if report["groups"] else ""
    say(f"{report['method']}{errors}{logarithm}: {report['rows']} rows{groups}")
    say()
    print_table(list(report["terms"][0]), [list(line.values()) for line in report["terms"]])
    say()
    lines = [("reference", f"{column}={level}") for column, level in report["references"].items()]
    if report["weights"]:
        lines.append(("weights", "sampling weights, not counts: only their ratios matter"))
    if report["covariance"]:
        student = f" from t on {report['groups'] - 1} df" if report["groups"] else ""
        lines.append(("errors", f"{report['covariance']}, with {100 * report['level']:g}% limits{student}"))
    if report["sigma"] is not None:
        lines.append(("sigma", cell(report["sigma"])))
    lines += [(name, f"{report[name]:.3f}") for name in ("log_likelihood", "aic") if report[name] is not None]
    test = report["likelihood_ratio"]
    if test:
        lines.append(
            ("against a constant", f"chi2 {cell(test['chi2'])} on {test['df']} df, p {cell(test['p_value'])}")
        )
    if lines:
        print_table(None, lines, words=2)


def print_bounds(document: Mapping[str, Any]) -> None:
    """The table of `bounds`."""
    print_table(["term", "lower", "upper"], (list(entry.values()) for entry in document["terms"]))
    say(
        f"These hold for all targets inside the intervals of the {document['rows']:,} rows. "
        "They are not confidence limits."
    )


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {cell(value)}" for name, value in values.items())
