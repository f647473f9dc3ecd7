"""A fitted model, for people to read."""

from collections.abc import Mapping
from typing import Any

from intframe.cli.terminal import cell, print_table, say


def print_summary(fit: Mapping[str, Any]) -> None:
    """How the fit went."""
    proof = (
        ""
        if fit["bound"] is None or fit["status"] == "optimal"
        else f" (bound {cell(fit['bound'])}, gap {fit['gap']:.1%})"
    )
    took = f" in {fit['seconds']:.2f} s" if "seconds" in fit else ""
    lines = [
        ("method", f"{fit['method']}, {fit['basis']} basis"),
        ("status", f"{fit['status']}, by {fit['solver']}{took}"),
        (
            "objective",
            cell(fit["objective"]) + proof + (", before calibration" if fit["calibration"] else ""),
        ),
        ("rows", str(fit["rows"])),
        *([("targets", _listed(fit["censoring"]))] if fit.get("censoring") else []),
        *([("auto", _listed(fit["choices"]))] if fit["choices"] else []),
        *([("chosen", _listed(fit["tuned"]))] if fit["tuned"] else []),
        ("training", _listed(fit["train"])),
        *([("note", fit["note"])] if "note" in fit else []),
    ]
    print_table(None, lines + _calibration_lines(fit["calibration"]), words=2)


def print_calibration(model: Mapping[str, Any]) -> None:
    """How a model is calibrated."""
    print_table(None, _calibration_lines(model["calibration"]), words=2)


def _calibration_lines(calibration: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    if calibration is None:
        return []
    held_out = f"{calibration['rows']} rows, mean_width {cell(calibration['mean_width'])}"
    return [("held out", held_out), ("guarantee", calibration["guarantee"])]


def print_description(model: Mapping[str, Any]) -> None:
    """The summary, the coefficients and the guarantees."""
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


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {cell(value)}" for name, value in values.items())
