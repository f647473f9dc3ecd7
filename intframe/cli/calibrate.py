"""`intframe calibrate`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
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
    from intframe.cli.progress import progress
    from intframe.cli.summaries import print_calibration
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.data.files.writing import rewriting

    flags, notes = Flags(given, rewrites_model=True), Notes()
    with progress("reading"):
        table = flags.table()
    with rewriting(given["output"]):
        model = flags.model()
        band_predictor(model, "calibrated")
        with progress("calibrating"):
            rows = model.labelled(table, notes)
            model = recalibrate(model, rows, given["coverage"], load_registry(notes), notes)
        flags.save(model)
        finish({"rows": len(rows), **model.predictor.summary()}, notes, given["as_json"], print_calibration)
