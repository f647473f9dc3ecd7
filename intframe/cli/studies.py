"""The commands that compare methods: `compare` and `curve`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from intframe.cli import options
from intframe.cli.progress import progress
from intframe.cli.study_text import print_comparison, print_comparison_details, print_curve
from intframe.cli.terminal import finish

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
    from intframe.api.studies.figures import plot_comparison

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
    from intframe.api.studies.figures import plot_curve

    findings = _study(given, "tracing", partial(curve_of_table, budgets=given["budgets"]), plot_curve)
    finish({"points": findings.summary}, print_curve)


def _study(given: dict[str, Any], doing: str, run: Callable[..., Any], plot: Callable[..., None]) -> Any:
    """Run a study, write its picture and its table of splits, and return its findings."""
    from intframe.api.findings import flat_table
    from intframe.api.parallel import Runner
    from intframe.api.study import Design
    from intframe.cli.flags import Flags, load_registry
    from intframe.contract.errors import with_flags
    from intframe.data.writing import table_format, write_table

    flags = Flags(given, prints_table=True)
    table_format(given["output"] or "-")  # An unknown format is refused before any work is done.
    with progress(doing) as shown:
        runner = Runner(given["jobs"], given["scheduler"], shown.report, shown.advance)
        registry, table, methods = load_registry(), flags.table(), given["methods"]
        entries = None if methods is None else [entry for entry in methods.split(",") if entry.strip()]
        folds = None if given["folds"] is None else table.text(given["folds"])
        design = Design(registry, table, flags.roles, entries, flags.settings, given["splits"], folds)
        findings = run(design, runner=runner).worded(with_flags)
    if flags.plot:
        plot(findings.summary, flags.plot)
    if given["output"] is not None:
        write_table([flat_table(findings.by_split)], given["output"])
    return findings
