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
@options.reading
def predict(**given: Any) -> None:
    """Write one prediction for each row of DATA, in order.

    \b
    Example:
      intframe predict model.json new_houses.csv --keep id -o intervals.csv
    """
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.cli.terminal import warn
    from intframe.contract.notes import Notes
    from intframe.estimators.batches import predicted_frames
    from intframe.io.reading import read_batches
    from intframe.io.writing import write_table

    flags, notes = Flags(given), Notes()
    model = flags.model()
    # A budget is a mean over all the rows, so they cannot come in batches.
    whole = given["budget"] is not None
    with progress("predicting", prints=given["output"] in (None, "-")) as shown:
        tables = (
            [flags.table()] if whole else read_batches(given["data"], flags.reading, model.schema.expansion)
        )
        asked = {name: given[name] for name in ("keep", "budget", "confidence")}
        write_table(predicted_frames(model, tables, notes, shown.report, **asked), given["output"])
    warn(notes)
