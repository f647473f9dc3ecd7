"""`intframe evaluate`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@options.by
@options.target
@options.reading
@options.plot
@options.as_json
def evaluate(**given: Any) -> None:
    """Measure a model on labelled rows. The target's columns default to those of the fit.

    \b
    Example:
      intframe evaluate model.json test.csv --by region --plot regions.png
    """
    from intframe.api.report import model_reporter
    from intframe.cli.flags import Flags, load_registry
    from intframe.cli.progress import progress
    from intframe.cli.reports import grouped, print_report
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.tasks.recipes import metrics_of

    flags, notes = Flags(given), Notes()
    model = flags.model()
    with progress("evaluating"):
        table, metrics = flags.table(), metrics_of(load_registry(notes), model.task)
        rows = model.labelled(table, notes)
        model.schema.require(rows, "weight")
        predicted = model.predictor.predict(rows, notes)
        reporter = model_reporter(model.predictor, rows, predicted, metrics, notes)
        document = grouped(reporter, table, rows, predicted, flags)
    if flags.plot and "groups" not in document:
        from intframe.api.plots.models import plot_report

        plot_report(model, rows, flags.plot)
    finish(document, notes, given["as_json"], lambda report: print_report(report, predicted.coverage))
