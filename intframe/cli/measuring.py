"""The commands that measure predictions: `evaluate`, `score` and `backtest`."""

from typing import Any

import click

from intframe.cli import options
from intframe.cli.metric_text import print_report
from intframe.cli.progress import progress
from intframe.cli.terminal import finish


@click.command(cls=options.Command)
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
    from intframe.api.plots import fits, reports
    from intframe.api.report import evaluate_model
    from intframe.cli.flags import Flags, load_registry

    flags = Flags(given)
    model = flags.model()
    with progress("evaluating"):
        table, registry = flags.table(), load_registry()
        rows = model.labelled(table)
        report, level = evaluate_model(model, table, rows, registry, given["by"], given["bins"])
    if flags.plot and "groups" in report:
        reports.plot_groups(report, level, flags.plot)
    elif flags.plot:
        fits.plot_evaluation(model, rows, flags.plot)
    finish(report, lambda document: print_report(document, level))


@click.command(cls=options.Command)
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
    from intframe.api.plots.reports import plot_groups
    from intframe.api.report import evaluate_intervals, given_intervals
    from intframe.cli.flags import Flags, load_registry
    from intframe.contract.notes import note
    from intframe.settings import DEFAULT_COVERAGE

    if given["plot"] and given["by"] is None:
        raise click.UsageError("--plot draws the coverage of each group, so it needs --by.")
    flags = Flags(given)
    table, registry = flags.table(), load_registry()
    level = DEFAULT_COVERAGE if given["coverage"] is None else given["coverage"]
    rows, predicted = given_intervals(
        table, given["target"], given["lower"], given["upper"], level, given["weight"]
    )
    report = evaluate_intervals(table, rows, predicted, registry, given["by"], given["bins"])
    if flags.plot:
        plot_groups(report, level, flags.plot)
    note(*table.notation.guesses)
    finish(report, print_report)


@click.command(cls=options.Command)
@click.argument("data")
@options.target
@click.option("--start", type=float, default=0.5, metavar="SHARE", help="The rows to fit on.  [default: 0.5]")
@options.method
@options.goal
@options.model
@options.reading
@click.option("-o", "--output", metavar="rows.csv", help="Write each predicted row, with its target.")
@options.plot
@options.as_json
def backtest(**given: Any) -> None:
    """Fit on the first rows, then predict each later row before its outcome arrives.

    \b
    Example:
      intframe backtest demand.csv --target load --time hour --calibration online --delay 24 --plot drift.png
    """
    from intframe.api.plots.reports import plot_backtest
    from intframe.api.replay import run_backtest
    from intframe.cli.flags import Flags, load_registry
    from intframe.data.writing import beside, write_table
    from intframe.tasks import PREDICTION_INTERVALS
    from intframe.tasks.recipes import make_recipe

    flags = Flags(given)
    with progress("reading") as shown:
        recipe, table = make_recipe(load_registry(), flags.settings, PREDICTION_INTERVALS), flags.table()
        run = run_backtest(table, flags.roles, recipe, given["start"], shown.report)
    if given["output"]:
        roles, positions = recipe.roles(flags.roles).resolve(table), table.rows_at(run.rows.places)
        names = filter(None, (roles.time, roles.calibrate_by, *roles.ends))
        kept = {name: table.copied(name)[positions] for name in names}
        write_table([beside(kept, run.columns, table.columns)], given["output"])
    if flags.plot:
        plot_backtest(run.rows, run.predicted, " to ".join(flags.roles.ends), flags.plot)
    finish(run.report, print_report)
