"""`intframe predict`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option("-o", "--output", metavar="out.csv", help="Write here.  [default: standard output]")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy a column of DATA. May be repeated.")
@click.option("--budget", type=float, metavar="B", help="Rescale the widths so that their mean here is B.")
@click.option("--confidence", is_flag=True, help="Add the estimated chance that each interval covers.")
@click.option(
    "--coverage", type=options.Numbers(), metavar="C[,C]", help="Other levels than the model's own."
)
@click.option("--quantiles", type=options.Numbers(always=True), metavar="Q,Q", help="Add these quantiles.")
@click.option("--exceeds", type=float, metavar="T", help="Add the chance that the target is above T.")
@click.option("--impute", is_flag=True, help="Add the expected value inside each row's own interval target.")
@options.reading
def predict(**given: Any) -> None:
    """Write one prediction for each row of DATA, in order.

    \b
    Example:
      intframe predict model.json new_houses.csv --keep id -o intervals.csv
    """
    from intframe.cli.batches import predicted_frames
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.cli.terminal import warn
    from intframe.contract.notes import Notes
    from intframe.data.files.reading import read_batches
    from intframe.data.files.writing import write_table
    from intframe.fit.linear import Query

    flags, notes = Flags(given, prints_table=True), Notes()
    model = flags.model()
    # A budget is a mean over all the rows, so they cannot come in batches.
    expansion = model.schema.expansion if given["budget"] is None else None
    with progress("predicting", prints=given["output"] in (None, "-")) as shown:
        tables = read_batches(given["data"], flags.reading, expansion)
        query = Query(**{name: given[name] for name in vars(Query()) if given[name] is not None})
        write_table(
            predicted_frames(model, tables, query, given["keep"], notes, shown.report), given["output"]
        )
    warn(notes)
