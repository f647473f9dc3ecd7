"""The commands that compare methods: `compare`, `curve` and `study`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from intframe.cli import options
from intframe.cli.options import option
from intframe.cli.progress import progress
from intframe.cli.terminal import finish, print_table, say, tell, width

if TYPE_CHECKING:
    from intframe.cli.flags import Flags

_outputs = options.together(
    options.running,
    options.output("FILE", "Write each method and split as .csv or .parquet, or the means as .tex or .md."),
    options.plot,
    options.as_json,
)


@options.command(writes="report")
@options.data
@options.study
@options.one_goal
@_outputs
@options.details
def compare(flags: "Flags") -> Any:
    """Fit several methods on the same splits, beside a constant.

    Without --methods, a point target compares exact, surrogate, direct and auto. The time limit is for each
    fit.

    \b
    Example:
      intframe compare houses.csv --target price --budget 40000 --time-limit 5 --jobs 2
    """
    from intframe.api.studies import reports
    from intframe.cli.study_file import run_flags

    (comparison,) = comparisons = run_flags(flags)
    records, tests = comparison.summary(), comparison.tests()
    _write(flags, comparisons, reports.comparison_table(records, tests), reports.comparison_figure(records))
    blocks = reports.short_comparison(records, tests)
    if flags.get("details"):
        blocks = reports.full_comparison(records, tests, per_table=max((width() - 25) // 19, 1))
    return {"methods": records, "tests": tests}, lambda _: _print(blocks)


@options.command(writes="report")
@options.data
@options.study
@options.budgets
@_outputs
def curve(flags: "Flags") -> Any:
    """Trace error against budget. Without --methods, for surrogate and direct.

    With exact, one search on each split serves all the budgets, and each point has a proved bound.

    \b
    Example:
      intframe curve houses.csv --target price --budgets 20000,40000,80000 --plot curve.png
    """
    from intframe.api.studies import reports, results
    from intframe.cli.study_file import run_flags

    points = results.curve_points(comparisons := run_flags(flags, tune_once=True))
    _write(flags, comparisons, table := reports.curve_table(points), reports.curve_figure(points))
    return {"points": points}, lambda _: _print([table])


@click.command(cls=options.Command)
@click.argument("source", metavar="STUDY.toml", type=options.FILE)
@option(
    "-o --output folder", "FOLDER", "Keep the fits and write the results here.", options.FILE, required=True
)
@option("--data", "FOLDER", "Where the tables' files are.  [default: beside STUDY.toml]", options.FILE)
@options.running
@options.as_json
def study(source: str, folder: str, **given: Any) -> None:
    """Compare methods over several tables, for a paper.

    It writes the tables, the figures and the tests.
    Each fit is kept as it ends, so the same command later does only what is missing or outdated. The keys of
    STUDY.toml are the flags of compare, at the top or for one table.

    \b
    Example:
      intframe study study.toml -o results --jobs 2
    \b
    study.toml:
      methods = ["exact:time_limit=10", "surrogate", "svr"]
      relative-budgets = [0.75, 1.0, 1.25]
      [[table]]
      file = "concrete.csv"
      target = "strength"
    """
    from intframe.api.studies import reports
    from intframe.cli.flags import Flags, plugin_files
    from intframe.cli.study_file import run_file
    from intframe.contract.notes import quietly

    flags = Flags(given | {"plugins": plugin_files()})
    with progress("reading") as shown:
        try:
            found = run_file(source, Path(folder), flags, report=shown.report, advance=shown.advance)
        except KeyboardInterrupt:
            tell("The finished fits are kept. The same command does the rest.")
            raise
    counts = ", ".join(f"{count:,} {kind}" for kind, count in found.counts.items())
    blocks = [reports.study_table(found), *reports.study_tests(found), *reports.study_proofs(found)]
    blocks.append(f"Fits: {counts}. The report is {Path(folder, 'report.html')}.")
    tables = [
        {"table": c.experiment.name, "budget": c.budget, "methods": c.summary(), "tests": quietly(c.tests)}
        for c in found.comparisons
    ]
    document = {**found.counts, "tests": found.tests, "proofs": found.proofs, "tables": tables}
    finish(document, lambda _: _print(blocks))


def _write(flags: "Flags", comparisons: Any, table: Any, figure: Any) -> None:
    from intframe.api.studies.results import flat_table
    from intframe.api.tables import save_table

    if flags.get("plot"):
        figure.save(flags.get("plot"))
    if output := flags.get("output"):
        save_table(output, table, flat_table(row for each in comparisons for row in each.rows()))


def _print(blocks: Iterable[Any]) -> None:
    """Print paragraphs, and tables with their captions."""
    for place, block in enumerate(blocks):
        if isinstance(block, str):
            say(block)
            continue
        if place:
            say()
        print_table(block.header, [*block.rows, *block.footer], block.words)
        say(block.caption)
