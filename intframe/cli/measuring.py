"""The commands that measure predictions: `evaluate`, `score`, `backtest`, `compare` and `curve`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from intframe.cli import options
from intframe.cli.metric_text import print_comparison, print_comparison_details, print_curve, print_report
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
    from intframe.data.files.writing import beside, write_table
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


_STUDY_FLAGS = (
    click.option(
        "--methods",
        metavar="A,B",
        help="The methods. Each may carry options, penalties, solver and basis: surrogate:l2=0:basis=rbf.",
    ),
    click.option("--splits", type=int, metavar="N", help="The number of 80/20 splits.  [default: 5]"),
    click.option("--folds", metavar="COLUMN", help="Stored folds, in place of random splits."),
    click.option("--jobs", type=int, default=1, metavar="N", help="Processes; -1 for one on each core."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
    click.option("-o", "--output", metavar="rows.csv", help="Write one row for each method and split."),
)


def _study_flags(command: Callable[..., Any]) -> Any:
    """Add the flags of a study."""
    for option in reversed(_STUDY_FLAGS):
        command = option(command)
    return command


@click.command(cls=options.Command)
@click.argument("data")
@options.target
@_study_flags
@click.option("--metric", metavar="NAME", help="The test metric on which differences are tested.")
@options.goal
@options.model
@options.reading
@options.plot
@options.details
@options.as_json
def compare(**given: Any) -> None:
    """Fit several methods on the same splits, beside a constant.

    Without --methods, a point target compares exact, surrogate and direct. The time limit is for each fit.

    \b
    Example:
      intframe compare houses.csv --target price --budget 40000 --time-limit 5 --jobs 2
    """
    from intframe.api.comparison import compare_on_table
    from intframe.api.plots.reports import plot_comparison

    findings = _study(given, "comparing", partial(compare_on_table, metric=given["metric"]), plot_comparison)
    show = print_comparison_details if given["details"] else print_comparison
    finish({"methods": findings.summary, "tests": findings.tests}, show)


@click.command(cls=options.Command)
@click.argument("data")
@options.target
@click.option(
    "--budgets",
    metavar="B1,B2",
    type=options.Numbers(always=True),
    help="Mean widths.  [default: eight that suit the data]",
)
@_study_flags
@options.model
@options.reading
@options.plot
@options.as_json
def curve(**given: Any) -> None:
    """Trace error against budget. Without --methods, for surrogate and direct.

    With exact, one search on each split serves all the budgets, and each point has a proved bound.

    \b
    Example:
      intframe curve houses.csv --target price --budgets 20000,40000,80000 --plot curve.png
    """
    from intframe.api.budget_curve import curve_of_table
    from intframe.api.plots.reports import plot_curve

    findings = _study(given, "tracing", partial(curve_of_table, budgets=given["budgets"]), plot_curve)
    finish({"points": findings.summary}, print_curve)


def _study(given: dict[str, Any], doing: str, run: Callable[..., Any], plot: Callable[..., None]) -> Any:
    """Run a study, write its picture and its table of splits, and return its findings."""
    from intframe.api.findings import flat_table
    from intframe.api.parallel import Runner
    from intframe.cli.flags import Flags
    from intframe.contract.errors import with_flags
    from intframe.data.files.writing import table_format, write_table

    flags = Flags(given, prints_table=True)
    table_format(given["output"] or "-")  # An unknown format is refused before any work is done.
    with progress(doing) as shown:
        runner = Runner(given["jobs"], given["scheduler"], shown.report, shown.advance)
        findings = run(flags.design(), runner=runner).worded(with_flags)
    if flags.plot:
        plot(findings.summary, flags.plot)
    if given["output"] is not None:
        write_table([flat_table(findings.by_split)], given["output"])
    return findings
