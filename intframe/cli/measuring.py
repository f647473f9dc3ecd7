"""The commands that report on labelled rows: metrics of predictions, and tables of estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from intframe.cli import options, text
from intframe.cli.options import SHARE, command, option
from intframe.cli.progress import progress
from intframe.cli.terminal import finish
from intframe.settings import DEFAULT_COVERAGE

if TYPE_CHECKING:
    from intframe.api.evaluation import Evaluation
    from intframe.cli.flags import Flags

_TABLE = "Write the table here too: .csv, .tsv, .parquet, .tex or .md."


@command()
@options.labelled
@options.by
@options.plot
@options.report
@options.as_json
def evaluate(flags: Flags) -> None:
    """Measure a model on labelled rows.

    It also finds where the coverage fails, and which columns have drifted.
    The target's columns default to those of the fit.

    \b
    Example:
      intframe evaluate model.json test.csv --by region --plot regions.png
    """
    from intframe.api.evaluation import Evaluation
    from intframe.api.joint import for_each_target

    models = flags.models()
    flags.refuse_for_several(models, "plot", "report")
    with progress("reading"):
        source, registry = flags.labelled(), flags.registry
        parts = for_each_target(lambda model: Evaluation.of_model(model, source, registry), models)
    _finish_evaluation(flags, parts)


@command()
@options.data
@option("--target", "COLUMN", "The observed values.", required=True)
@option("--lower", "COLUMN", "The lower bounds; -inf for none.", required=True)
@option("--upper", "COLUMN", "The upper bounds; inf for none.", required=True)
@option("--coverage", "C", "The level that the intervals promise.", float, default=DEFAULT_COVERAGE)
@option("--weight", "COLUMN", "Row weights.")
@option("--group", "COLUMN", "Groups whose rows are not independent.")
@options.by
@options.reading
@options.plot
@options.report
@options.as_json
def score(flags: Flags) -> None:
    """Measure intervals from any tool.

    It also finds where their coverage fails. A missing value is an error, and an infinite metric is null
    in JSON.

    \b
    Example:
      intframe score forecasts.csv --target sales --lower p05 --upper p95 --by store
    """
    from intframe.api.evaluation import Evaluation

    if flags.plot and flags.get("by") is None:
        raise click.UsageError("--plot draws the coverage of each group, so it needs --by.")
    _finish_evaluation(
        flags, [Evaluation.of_intervals(flags.source(), flags.get("coverage"), flags.registry)]
    )


def _finish_evaluation(flags: Flags, parts: list[Evaluation]) -> None:
    """Write any page and picture, and print the report."""
    from intframe.api.plots.predictions import plot_evaluation
    from intframe.api.trust.findings import full_report
    from intframe.api.trust.report import report_page
    from intframe.contract.errors import with_flags
    from intframe.data.writing import together

    with progress("evaluating"):
        evaluation, report = parts[0], full_report(parts, flags.get("by"), flags.get("bins"))
    with together():
        if flags.get("report"):
            with progress("writing the report"):
                report_page(evaluation, report, with_flags).save(flags.get("report"))
        if flags.plot:
            plot_evaluation(evaluation, report, flags.plot)
        finish(report, text.print_each, text.print_report, evaluation.predicted.coverage)


@command()
@options.training
@option("--start", "SHARE", "The share of the rows to fit on.", float, default=0.5)
@options.output("rows.csv", "Write each predicted row, with its target.")
@options.by
@options.plot
@options.as_json
def backtest(flags: Flags) -> None:
    """Show what a fit would have done as outcomes arrived.

    It fits on the first rows, then predicts each later row before its outcome is known.

    \b
    Example:
      intframe backtest demand.csv --target load --time hour --calibration online --delay 24 --plot drift.png
    """
    from intframe.api.backtest import run_backtest
    from intframe.api.plots.predictions import plot_backtest
    from intframe.data.writing import beside, write_table

    with progress("reading") as shown:
        source, recipe = flags.training(only_intervals=True)
        later, columns = run_backtest(source, recipe, flags.get("start"), shown.report)
    report = later.grouped(flags.get("by"), flags.get("bins"))
    table, roles = source.table, source.roles_under(recipe).resolve(source.table)
    if flags.get("output"):
        names = filter(None, (roles.time, *roles.strata, *roles.ends))
        kept = {name: table.copied(name)[table.rows_at(later.rows.places)] for name in names}
        write_table([beside(kept, columns, table.columns)], flags.get("output"))
    if flags.plot:
        plot_backtest(later, " to ".join(roles.ends), flags.plot)
    finish(report, text.print_report)


@command(prints_table=True, writes_report=True)
@options.model_file
@click.argument("data", type=options.FILE, required=False)
@options.output("FILE", _TABLE)
@option("--level", "L", "The confidence of the limits.", SHARE, default=0.95)
@options.errors
@click.option("--tests", is_flag=True, help="Test each term: by likelihood ratio given DATA, else by Wald.")
@option("--contrast", "TEXT", "Add a row such as 'land=farm - land=town'. May be repeated.", multiple=True)
@option("--replicates", "N", "The fits of the bootstrap.  [default: 200]", int)
@options.reading
@options.as_json
def summary(flags: Flags) -> None:
    """Print a regression's estimates, standard errors and tests.

    The errors are those of the likelihood. Given DATA, the rows of the fit, they are bootstrap errors,
    unless you give --tests or --errors. With --tests, -o writes the tests in place of the estimates.

    \b
    Example:
      intframe fit wells.csv --target arsenic -o model.json
      intframe summary model.json --contrast 'land=farm - land=town' -o table.tex
      intframe summary model.json wells.csv --tests
    """
    from intframe.api.inference import terms_frame
    from intframe.api.refits import full_summary
    from intframe.tasks.recipes import make_recipe

    if flags.get("data") is None and flags.get("replicates") is not None:
        raise click.UsageError("The bootstrap needs the rows of the fit. Give their file after the model.")
    model, asked = flags.model(), flags.among(["level", "errors", "tests", "contrast", "replicates"])
    training = flags.get("data") and (flags.labelled(), make_recipe(flags.registry, model.settings))
    with progress("fitting again") as shown:
        report = full_summary(model, training, shown.advance, **asked)
    table = report["tests"] if flags.get("tests") else report["terms"] + report["contrasts"]
    flags.write(terms_frame({"terms": table}).reset_index(), text.estimates_note(report))
    finish(report, text.print_estimates)


@command(writes_report=True)
@options.data
@options.target
@options.columns
@options.settings("min", "max", "log_target", "categorical", "intercept_only")
@options.reading
@options.output("FILE", _TABLE)
@options.as_json
def bounds(flags: Flags) -> None:
    """Bound the least-squares coefficients of an interval target.

    The bounds hold wherever each value lies in its interval. Open ends need --min and --max.

    \b
    Example:
      intframe bounds incomes.csv --lower from --upper to --min 0 --max 250000
    """
    from intframe.api.coefficient_bounds import bounds_of

    with progress("bounding"):
        table = bounds_of(flags.source(), flags.settings).reset_index()
    flags.write(table, text.bounds_caption(table.attrs["rows"]))
    finish({"rows": table.attrs["rows"], "terms": table.to_dict("records")}, text.print_bounds)
