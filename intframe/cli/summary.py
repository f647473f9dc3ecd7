"""`intframe summary`."""

from collections.abc import Mapping
from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data", required=False)
@click.option("-o", "--output", metavar="table.csv", help="Also write the table here.")
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    help="The confidence of the limits.  [default: 0.95]",
)
@click.option("--replicates", type=int, metavar="N", help="The fits of the bootstrap.  [default: 200]")
@options.reading
@options.as_json
def summary(**given: Any) -> None:
    """Print a regression's estimates with their standard errors, tests and confidence limits.

    The errors are those of the likelihood. Given DATA, the rows of the fit, they are bootstrap errors.

    \b
    Example:
      intframe fit wells.csv --target arsenic -o model.json
      intframe summary model.json -o table.csv
    """
    from intframe.api.inference import bootstrap, estimates_frame, point_predictor, summarise
    from intframe.cli.flags import Flags, load_registry
    from intframe.cli.progress import progress
    from intframe.cli.terminal import finish, warn
    from intframe.contract import InputError
    from intframe.contract.notes import Notes
    from intframe.data.files.writing import write_table
    from intframe.tasks.recipes import make_recipe

    flags, notes, estimates = Flags(given, prints_table=True), Notes(), None
    if given["data"] is None and given["replicates"] is not None:
        raise InputError("The bootstrap needs the rows of the fit. Give their file after the model.")
    model = flags.model()
    point_predictor(model)
    if given["data"] is not None:
        with progress("bootstrap") as shown:
            rows, recipe = (
                model.labelled(flags.table(), notes),
                make_recipe(load_registry(notes), model.settings),
            )
            replicates = 200 if given["replicates"] is None else given["replicates"]
            estimates = bootstrap(model, rows, recipe, replicates, notes, shown.advance)
    report = summarise(model, given["level"], notes, estimates)
    if given["output"]:
        write_table([estimates_frame(report).reset_index()], given["output"])
    if given["output"] == "-":
        warn(notes)
    else:
        finish(report, notes, given["as_json"], _print_estimates)


def _print_estimates(report: Mapping[str, Any]) -> None:
    from intframe.cli.terminal import cell, print_table, say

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
