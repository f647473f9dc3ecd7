"""`intframe show`."""

import click

from intframe.cli import options

_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.option(
    "--epsilon", type=_SHARE, default=0.05, help="The excess error for the sample size.  [default: 0.05]"
)
@click.option("--delta", type=_SHARE, default=0.05, help="The chance that a bound fails.  [default: 0.05]")
@options.details
@options.as_json
def show(model_file: str, epsilon: float, delta: float, details: bool, as_json: bool) -> None:
    """Print a model's columns, its coefficients in the data's own units, and its guarantees.

    \b
    Example:
      intframe show model.json
    """
    from intframe.api.description import description
    from intframe.cli.flags import plugin_files
    from intframe.cli.summaries import print_description
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.modelfile import load_model

    model, notes = load_model(model_file, plugin_files()), Notes()
    notes.add(*model.warnings)
    finish(description(model, epsilon, delta), notes, as_json, lambda each: print_description(each, details))
