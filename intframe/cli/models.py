"""The commands that make, use and change a model file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from intframe.cli import options, text
from intframe.cli.options import SHARE, command, option
from intframe.cli.progress import progress
from intframe.cli.terminal import finish, say, warn

if TYPE_CHECKING:
    from intframe.cli.flags import Flags

_OF_THE_SOLVE = ("solution", "solver", "constraints", "options", "gap", "details")
"""With one of these flags, or a named method, `fit` also prints the status and the objective."""


@command()
@options.training_on_several
@options.output("model.json", "Save the model.")
@option("--solution", "FILE", "Another solver's solution of the model that export wrote.", options.FILE)
@options.plot
@options.details
@options.as_json
def fit(flags: Flags) -> None:
    """Fit a model to the table DATA, or to standard input for -.

    \b
    Example:
      intframe fit houses.csv --target price -o model.json
      intframe fit houses.csv --target price --budget 40000 -o model.json
      intframe fit incomes.csv --lower from --upper to --set loss=squared
    """
    from intframe.api import fitting, joint
    from intframe.api.plots.predictions import plot_fit
    from intframe.data.writing import together

    solution, targets = flags.get("solution"), flags.targets
    solve = flags.get("method") not in (None, "auto") or any(map(flags.get, _OF_THE_SOLVE))
    flags.refuse_for_several(targets, "solution", "plot")
    with progress("reading") as shown:
        source, recipe = flags.training(only_intervals=len(targets) > 1, one_model=solution is not None)
        if len(targets) > 1:
            models = joint.fit_targets(joint.sources_of(source, targets, recipe), recipe, shown.report)
        else:
            model, rows = fitting.fit(source, recipe, shown.report, solution)
            models = [model]
    with together():
        flags.save(*models)
        if flags.plot:
            plot_fit(model, rows, flags.plot)
        finish(
            joint.by_target(models, map(fitting.summary, models)), text.print_each, text.print_summary, solve
        )
    if models[0].result.interrupted:
        raise KeyboardInterrupt


@command(prints_table=True)
@options.model_file
@options.data
@options.output("out.csv", "Write here.  [default: standard output]")
@option("--keep", "COLUMN", "Copy a column of DATA. May be repeated.", multiple=True)
@option("--budget", "B", "Rescale the widths so that their mean here is B.", float)
@click.option("--confidence", is_flag=True, help="Add the estimated chance that each interval covers.")
@option("--coverage", "C[,C]", "Other levels than the model's own.", options.Numbers())
@option("--quantiles", "Q,Q", "Add these quantiles.", options.Numbers(always=True))
@option("--exceeds", "T", "Add the chance that the target is above T.", float)
@click.option("--impute", is_flag=True, help="Add the expected value inside each row's own interval target.")
@click.option("--explain", is_flag=True, help="Add what each column adds to the width, as why_<column>.")
@click.option("--mean", is_flag=True, help="Add the mean of the fitted distribution.")
@option("--limits", "L", "Add confidence limits to the mean, the quantiles and the chance.", SHARE)
@options.errors
@options.reading
def predict(flags: Flags) -> None:
    """Write one prediction for each row of DATA, in order.

    \b
    Example:
      intframe predict model.json new_houses.csv --keep id -o intervals.csv
    """
    from intframe.api.joint import predicted_columns
    from intframe.data.reading import read_batches
    from intframe.data.writing import beside, write_table
    from intframe.fit.linear import Query

    models, query = flags.models(), Query(**flags.among(vars(Query())))
    # A budget is a mean over all the rows, so they cannot come in batches.
    expansion = models[0].schema.expansion if query.budget is None else None

    def predictions() -> Iterator[Any]:
        """For each batch, a frame of its kept columns and then its predictions."""
        done = 0
        for table in read_batches(flags.get("data"), flags.reading, expansion):
            own = predicted_columns(models, table, query, flags.get("explain"))
            kept = {name: table.copied(name) for name in map(table.find, flags.get("keep"))}
            yield beside(kept, own, table.columns)
            done += len(table)
            shown.report(f"{done:,} rows predicted")

    with progress("predicting", prints=flags.get("output") in (None, "-")) as shown:
        write_table(predictions(), flags.get("output"))
    warn()


@command()
@options.model_file
@option("--epsilon", "E", "The excess error for the sample size.", SHARE, default=0.05)
@option("--delta", "D", "The chance that a bound fails.", SHARE, default=0.05)
@options.details
@options.as_json
def show(flags: Flags) -> None:
    """Print a model's columns, coefficients and guarantees.

    The coefficients are in the data's own units.

    \b
    Example:
      intframe show model.json
    """
    from intframe.api.fitting import description
    from intframe.api.joint import by_target
    from intframe.contract.notes import note

    note(*(warning for model in flags.saved for warning in model.warnings))
    described = (description(model, flags.get("epsilon"), flags.get("delta")) for model in flags.saved)
    finish(by_target(flags.saved, described), text.print_each, text.print_description, flags.get("details"))


@command(rewrites_model=True)
@options.labelled
@option("--coverage", "C[,C]", "[default: the model's own, or 0.9]", options.Numbers())
@options.settings("assurance")
@options.model_output
@options.as_json
def calibrate(flags: Flags) -> None:
    """Calibrate a model again, on new labelled rows.

    The model must not have been fitted to them.

    \b
    Example:
      intframe calibrate model.json last_month.csv --coverage 0.95 -o model.json
    """
    from intframe.api.recalibration import recalibrate

    with flags.rewriting() as source:
        with progress("calibrating"):
            goal = flags.get("coverage"), flags.get("assurance")
            model, rows = recalibrate(flags.model(), source, flags.registry, *goal)
        flags.save(model)
        finish({"rows": rows, **model.predictor.summary()}, text.print_calibration)


@command(rewrites_model=True)
@options.labelled
@option("--batch-id", "TEXT", "A name by which a retry is recognised.  [default: the outcomes' values]")
@options.model_output
@options.as_json
def update(flags: Flags) -> None:
    """Feed outcomes, in order, to an online model.

    The model must have been fitted with --calibration online.
    A batch that the model has already learned from changes nothing, so a job can be retried.

    \b
    Example:
      intframe update model.json yesterday.csv -o model.json
    """
    from intframe.api import recalibration
    from intframe.data.writing import version

    with flags.rewriting() as source:
        file = None if flags.get("data") == "-" else version(flags.get("data"))
        with progress("updating"):
            model, rows = recalibration.update(flags.model(), source, flags.get("batch_id"), file)
        flags.save(model)
        finish({"rows": rows}, lambda _: say(f"Learned from {rows:,} outcomes."))


@command(writes_pyomo=True)
@options.training
@options.output("FILE", "The file to write: .lp, .mps or .nl.", required=True)
@options.as_json
def export(flags: Flags) -> None:
    """Write the model that fit would solve, for another solver.

    It needs a method with one Pyomo model, so the default here is direct, minimin or minimax-classifier.

    With --l2 0 and no --l1, the file's optimal value is the objective of a fit that is optimal, unless
    the file is a big-M model. Such a model may cut off the optimum, so its bound proves nothing.
    Beside an .nl file go a .col and a .row file, with the names of its variables and constraints.
    To make a model of the solver's answer, give fit the same flags and --solution.

    \b
    Example:
      intframe export houses.csv --target price --method surrogate --budget 40000 --l2 0 -o model.lp
    """
    from intframe.api.export import write_model
    from intframe.api.fitting import pyomo_model

    with progress("building the model") as shown:
        files = write_model(pyomo_model(*flags.training(one_model=True), shown.report), flags.get("output"))
    finish({"files": list(map(str, files))}, lambda _: None)
