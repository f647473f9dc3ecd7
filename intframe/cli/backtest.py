"""`intframe backtest`."""

from typing import Any

import click

from intframe.cli import options


@click.command()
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
    from intframe.api.replay import run_backtest
    from intframe.cli.flags import Flags, load_registry
    from intframe.cli.progress import progress
    from intframe.cli.reports import print_report
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.tasks import PREDICTION_INTERVALS
    from intframe.tasks.recipes import make_recipe

    flags, notes = Flags(given), Notes()
    with progress("reading") as shown:
        recipe, table = make_recipe(load_registry(notes), flags.settings, PREDICTION_INTERVALS), flags.table()
        run = run_backtest(table, flags.roles, recipe, given["start"], notes, shown.report)
    if given["output"]:
        from intframe.data.files.writing import beside, write_table

        roles, positions = recipe.roles(flags.roles).resolve(table), table.rows_at(run.rows.places)
        names = filter(None, (roles.time, roles.calibrate_by, *roles.ends))
        kept = {name: table.copied(name)[positions] for name in names}
        write_table([beside(kept, run.columns, table.columns, notes)], given["output"])
    if flags.plot:
        from intframe.api.plots.progress import plot_backtest

        plot_backtest(run.rows, run.predicted, " to ".join(flags.roles.ends), flags.plot)
    finish(run.report, notes, given["as_json"], print_report)
