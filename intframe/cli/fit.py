"""`intframe fit`."""

from typing import Any

import click

from intframe.cli import options

_OF_THE_SOLVE = ("solver", "constraints", "options", "gap")
"""Whoever gives one of these, or names a method, is also told the status and the objective."""


@click.command()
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
    from intframe.cli.progress import progress
    from intframe.cli.summaries import print_summary
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.data.files.writing import together
    from intframe.fit import pipeline
    from intframe.modelfile import save_model

    flags, notes = Flags(given), Notes()
    with progress("reading") as shown:
        schema, rows, recipe = flags.training(notes)
        model = pipeline.fit(schema, rows, recipe, notes, shown.report)[0]
    with together():
        if given["output"]:
            save_model(model, given["output"])
        if flags.plot:
            from intframe.api.plots.models import plot_fit

            plot_fit(model, rows, flags.plot)
        solve = (
            given["details"] or given["method"] not in (None, "auto") or any(map(given.get, _OF_THE_SOLVE))
        )
        finish(summary(model), notes, given["as_json"], lambda document: print_summary(document, solve))
    if model.result.interrupted:
        raise KeyboardInterrupt
