"""The commands that compare methods: `compare`, `curve` and `study`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from intframe.cli import options, study_options
from intframe.cli.options import option
from intframe.cli.progress import progress
from intframe.cli.terminal import finish, print_table, say, tell, width

_outputs = options.together(
    study_options.running,
    options.output("FILE", "Write each method and split as .csv or .parquet, or the means as .tex or .md."),
    options.plot,
    options.as_json,
)


@click.command(cls=options.Command)
@options.data
@study_options.table
@study_options.one_goal
@_outputs
@options.details
def compare(**given: Any) -> None:
    """Fit several methods on the same splits, beside a constant.

    Without --methods, a point target compares exact, surrogate, direct and auto. The time limit is for each
    fit.

    \b
    Example:
      intframe compare houses.csv --target price --budget 40000 --time-limit 5 --jobs 2
    """
    from intframe.api.studies import figures, text

    (comparison,) = _run(given)
    records, tests = comparison.summary(), comparison.tests()
    _write(
        given, comparison.rows(), text.comparison_table(records, tests), figures.comparison_figure(records)
    )
    blocks = text.short_comparison(records, tests)
    if given["details"]:
        blocks = text.full_comparison(records, tests, per_table=max((width() - 25) // 19, 1))
    finish({"methods": records, "tests": tests}, lambda _: _print(blocks))


@click.command(cls=options.Command)
@options.data
@study_options.table
@study_options.budgets
@_outputs
def curve(**given: Any) -> None:
    """Trace error against budget. Without --methods, for surrogate and direct.

    With exact, one search on each split serves all the budgets, and each point has a proved bound.

    \b
    Example:
      intframe curve houses.csv --target price --budgets 20000,40000,80000 --plot curve.png
    """
    from intframe.api.studies import figures, text
    from intframe.api.studies.comparison import curve_points, curve_rows

    points = curve_points(comparisons := _run(given | {"tune_once": True}))
    _write(given, curve_rows(comparisons), table := text.curve_table(points), figures.curve_figure(points))
    finish({"points": points}, lambda _: _print([table]))


@click.command(cls=options.Command)
@click.argument("source", metavar="STUDY.toml", type=options.FILE)
@option(
    "-o --output folder", "FOLDER", "Keep the fits and write the results here.", options.FILE, required=True
)
@option("--data", "FOLDER", "Where the tables' files are.  [default: beside STUDY.toml]", options.FILE)
@study_options.running
@options.as_json
def study(**given: Any) -> None:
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
    from intframe.api.studies import text
    from intframe.api.studies.runner import Runner
    from intframe.cli.flags import plugin_files
    from intframe.cli.study_file import read_study

    with progress("reading") as shown:
        stated, folder = read_study(given["source"], given["data"], plugin_files()), Path(given["folder"])
        runner = Runner(*stated.where(given["jobs"], given["scheduler"]), shown.report, shown.advance)
        try:
            findings = stated.run(folder, runner)
        except KeyboardInterrupt:
            tell("The finished fits are kept. The same command does the rest.")
            raise
    counts = ", ".join(f"{count:,} {kind}" for kind, count in findings.counts.items())
    blocks = [text.study_table(findings), *text.study_tests(findings), *text.study_proofs(findings)]
    document = {
        **findings.counts,
        "tests": findings.tests,
        "proofs": findings.proofs,
        "tables": findings.means(),
    }
    finish(document, lambda _: _print([*blocks, f"Fits: {counts}. The report is {folder / 'report.html'}."]))


def _run(given: dict[str, Any]) -> Any:
    """The comparisons of one table, one for each budget."""
    from intframe.api.studies.runner import Runner
    from intframe.cli.flags import Flags
    from intframe.cli.study_file import experiment_of
    from intframe.contract.errors import with_flags

    flags = Flags(given, prints_table=True, writes_report=True)
    with progress("reading") as shown:
        runner = Runner(flags.get("jobs", 1), given["scheduler"], shown.report, shown.advance, with_flags)
        return runner.run(experiment_of(flags, flags.registry, flags.table()))


def _write(given: dict[str, Any], rows: Any, table: Any, figure: Any) -> None:
    from intframe.api.studies.comparison import flat_table
    from intframe.api.tables import save_table

    if given["plot"]:
        figure.save(given["plot"])
    if given["output"]:
        save_table(given["output"], table, flat_table(rows))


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
