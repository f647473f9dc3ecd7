"""`intframe update`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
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
    from intframe.cli.progress import progress
    from intframe.cli.terminal import finish, say
    from intframe.contract.notes import Notes
    from intframe.data.files.writing import rewriting, version

    flags, notes = Flags(given, rewrites_model=True), Notes()
    with progress("reading"):
        table = flags.table()
    with rewriting(given["output"]):
        model = flags.model()
        recalibration.band_predictor(model, "updated")
        with progress("updating"):
            rows = model.labelled(table, notes)
            source = None if given["data"] == "-" else version(given["data"])
            updated = recalibration.update(model, rows, notes, given["batch_id"], source)
        flags.save(updated)
        learned = 0 if updated is model else len(rows)
        finish(
            {"rows": learned}, notes, given["as_json"], lambda _: say(f"Learned from {learned:,} outcomes.")
        )
