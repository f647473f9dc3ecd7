"""`intframe update`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@options.model_output
@options.target
@options.reading
@options.as_json
def update(**given: Any) -> None:
    """Feed outcomes, in order, to a model that was fitted with --calibration online.

    \b
    Example:
      intframe update model.json yesterday.csv -o model.json
    """
    from intframe import recalibration
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.cli.terminal import finish, say
    from intframe.contract.notes import Notes

    flags, notes = Flags(given, rewrites_model=True), Notes()
    model = flags.model()
    recalibration.band_predictor(model, "updated")
    with progress("updating"):
        rows = model.labelled(flags.table(), notes)
        model = recalibration.update(model, rows)
    flags.save(model)
    finish(
        {"rows": len(rows)}, notes, given["as_json"], lambda _: say(f"Learned from {len(rows):,} outcomes.")
    )
