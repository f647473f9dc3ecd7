"""The commands that learn from labelled rows: `fit`, `calibrate`, `update`, `bounds` and `export`."""

from pathlib import Path
from typing import Any

import click

from intframe.cli import options
from intframe.cli.model_text import print_bounds, print_calibration, print_summary
from intframe.cli.progress import progress
from intframe.cli.terminal import finish, say, warn

_OF_THE_SOLVE = ("solver", "constraints", "options", "gap")
"""With one of these settings, or a named method, `fit` also prints the status and the objective."""


@click.command(cls=options.Command)
@click.argument("data")
@options.target
@options.method
@options.goal
@options.model
@options.reading
@click.option("-o", "--output", metavar="model.json", help="Save the model.")
@options.plot
@options.details
@options.as_json
def fit(**given: Any) -> None:
    """Fit a model to the table DATA, or to standard input for -.

    \b
    Example:
      intframe fit houses.csv --target price -o model.json
      intframe fit houses.csv --target price --budget 40000 -o model.json
      intframe fit incomes.csv --lower from --upper to --set loss=squared
    """
    from intframe.api.description import summary
    from intframe.cli.flags import Flags
    from intframe.data.writing import together
    from intframe.fit import pipeline
    from intframe.modelfile import save_model

    flags = Flags(given)
    with progress("reading") as shown:
        schema, rows, recipe = flags.training()
        model = pipeline.fit(schema, rows, recipe, shown.report)[0]
    with together():
        if given["output"]:
            save_model(model, given["output"])
        if flags.plot:
            from intframe.api.plots.fits import plot_fit

            plot_fit(model, rows, flags.plot)
        solve = (
            given["details"] or given["method"] not in (None, "auto") or any(map(given.get, _OF_THE_SOLVE))
        )
        finish(summary(model), lambda document: print_summary(document, solve))
    if model.result.interrupted:
        raise KeyboardInterrupt


@click.command(cls=options.Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option(
    "--coverage", type=options.Numbers(), metavar="C[,C]", help="[default: the model's own, or 0.9]"
)
@options.model_output
@options.target
@options.reading
@options.as_json
def calibrate(**given: Any) -> None:
    """Calibrate a model again, on labelled rows that it was not fitted to.

    \b
    Example:
      intframe calibrate model.json last_month.csv --coverage 0.95 -o model.json
    """
    from intframe.api.recalibration import band_predictor, recalibrate
    from intframe.cli.flags import Flags, load_registry
    from intframe.data.writing import rewriting

    flags = Flags(given, rewrites_model=True)
    with progress("reading"):
        table = flags.table()
    with rewriting(given["output"]):
        model = flags.model()
        band_predictor(model, "calibrated")
        with progress("calibrating"):
            rows = model.labelled(table)
            model = recalibrate(model, rows, given["coverage"], load_registry())
        flags.save(model)
        finish({"rows": len(rows), **model.predictor.summary()}, print_calibration)


@click.command(cls=options.Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option(
    "--batch-id",
    metavar="TEXT",
    help="A name for these outcomes, by which a retry is recognised.  [default: by their values]",
)
@options.model_output
@options.target
@options.reading
@options.as_json
def update(**given: Any) -> None:
    """Feed outcomes, in order, to a model that was fitted with --calibration online.

    A batch that the model has already learned from changes nothing, so a job can be retried.

    \b
    Example:
      intframe update model.json yesterday.csv -o model.json
    """
    from intframe.api import recalibration
    from intframe.cli.flags import Flags
    from intframe.data.writing import rewriting, version

    flags = Flags(given, rewrites_model=True)
    with progress("reading"):
        table = flags.table()
    with rewriting(given["output"]):
        model = flags.model()
        recalibration.band_predictor(model, "updated")
        with progress("updating"):
            rows = model.labelled(table)
            source = None if given["data"] == "-" else version(given["data"])
            updated = recalibration.update(model, rows, given["batch_id"], source)
        flags.save(updated)
        learned = 0 if updated is model else len(rows)
        finish({"rows": learned}, lambda _: say(f"Learned from {learned:,} outcomes."))


@click.command(cls=options.Command)
@click.argument("data")
@options.target
@options.columns
@options.settings("min", "max", "log_target", "categorical", "intercept_only")
@options.reading
@click.option("-o", "--output", metavar="bounds.csv", help="Write the table here too.")
@options.as_json
def bounds(**given: Any) -> None:
    """Bound each least-squares coefficient over all targets inside the intervals.

    Nothing is assumed about where a value lies in its interval. Open ends need --min and --max.

    \b
    Example:
      intframe bounds incomes.csv --lower from --upper to --min 0 --max 250000
    """
    import pandas as pd

    from intframe.api.coefficient_bounds import bounds_of_table
    from intframe.cli.flags import Flags
    from intframe.data.writing import write_table

    flags = Flags(given)
    with progress("bounding"):
        terms, ends, rows = bounds_of_table(flags.table(), flags.roles, flags.settings)
    table = pd.DataFrame({"term": terms, "lower": ends[:, 0], "upper": ends[:, 1]})
    if given["output"]:
        write_table([table], given["output"])
    finish({"rows": rows, "terms": table.to_dict("records")}, print_bounds)


@click.command(cls=options.Command)
@click.argument("data")
@options.target
@options.method
@options.goal
@options.model
@options.reading
@click.option("-o", "--output", required=True, metavar="FILE", help="The file to write: .lp, .mps or .nl.")
def export(**given: Any) -> None:
    """Write the model that fit would solve, for another solver.

    With --l2 0 and no --l1, the file's optimal value is the objective of a fit that is optimal, unless
    the file is a big-M model. Such a model may cut off the optimum, so its bound proves nothing.
    Beside an .nl file go a .col and a .row file, with the names of its variables and constraints.

    \b
    Example:
      intframe export houses.csv --target price --method surrogate --budget 40000 --l2 0 -o model.lp
    """
    from intframe.api.export import check_format, pyomo_model, side_files, write_model
    from intframe.cli.flags import Flags

    path = Path(given["output"])
    check_format(path)
    flags = Flags(given, side_files=side_files(path))
    with progress("building the model") as shown:
        schema, rows, recipe = flags.training(one_model=True)
        write_model(pyomo_model(schema, rows, recipe, shown.report), path)
    warn()
