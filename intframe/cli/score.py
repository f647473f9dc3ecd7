"""`intframe score`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("data")
@click.option("--target", required=True, metavar="COLUMN", help="The observed values.")
@click.option("--lower", required=True, metavar="COLUMN", help="The lower bounds; -inf for none.")
@click.option("--upper", required=True, metavar="COLUMN", help="The upper bounds; inf for none.")
@click.option("--coverage", type=float, metavar="C", help="The level of the interval score.  [default: 0.9]")
@click.option("--weight", metavar="COLUMN", help="Row weights.")
@options.by
@options.reading
@options.plot
@options.as_json
def score(**given: Any) -> None:
    """Measure intervals from any tool. A missing value is an error, and an infinite metric is null in JSON.

    \b
    Example:
      intframe score forecasts.csv --target sales --lower p05 --upper p95 --by store
    """
    from intframe.api.report import report
    from intframe.api.scoring import given_intervals
    from intframe.cli.flags import Flags, load_registry
    from intframe.cli.reports import grouped, print_report
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.settings import DEFAULT_COVERAGE
    from intframe.tasks import PREDICTION_INTERVALS
    from intframe.tasks.recipes import metrics_of

    if given["plot"] and given["by"] is None:
        raise click.UsageError("--plot draws the coverage of each group, so it needs --by.")
    flags, notes = Flags(given), Notes()
    table, metrics = flags.table(), metrics_of(load_registry(notes), PREDICTION_INTERVALS)
    level = DEFAULT_COVERAGE if given["coverage"] is None else given["coverage"]
    rows, predicted = given_intervals(
        table, given["target"], given["lower"], given["upper"], level, given["weight"]
    )
    document = grouped(
        lambda own: report(rows.take(own), predicted.take(own), metrics, notes), table, rows, predicted, flags
    )
    notes.add(*table.notation.guesses)
    finish(document, notes, given["as_json"], print_report)
