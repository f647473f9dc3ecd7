"""The commands that make, use, change and measure one model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from intframe.cli import options, text
from intframe.cli.options import SHARE, command, option
from intframe.cli.progress import progress
from intframe.cli.terminal import finish, say, warn
from intframe.settings import DEFAULT_COVERAGE

if TYPE_CHECKING:
    from intframe.api.evaluation import Evaluation
    from intframe.cli.flags import Flags

_OF_THE_SOLVE = ("solution", "solver", "constraints", "options", "gap", "details")
"""With one of these flags, or a named method, `fit` also prints the status and the objective."""


@command()
@options.training_on_several
@options.output("model.json", "Save the model.")
@option("--solution", "FILE", "Another solver's solution of the model that export wrote.", options.FILE)
@options.plot
@options.details
@options.as_json
def fit(flags: Flags) -> None:
    """Fit a model to the table DATA, or to standard input for -.

    \b
    Example:
      intframe fit houses.csv --target price -o model.json
      intframe fit houses.csv --target price --budget 40000 -o model.json
      intframe fit incomes.csv --lower from --upper to --set loss=squared
    """
    from intframe.api import fitting
    from intframe.api.plots import plot_fit
    from intframe.data.writing import together

    solution, targets = flags.get("solution"), flags.targets
    solve = flags.get("method") not in (None, "auto") or any(map(flags.get, _OF_THE_SOLVE))
    flags.refuse_for_several(targets, "solution", "plot")
    with progress("reading") as shown:
        source, recipe = flags.training(only_intervals=len(targets) > 1, one_model=solution is not None)
        if len(targets) > 1:
            models = fitting.fit_targets(fitting.sources_of(source, targets, recipe), recipe, shown.report)
        else:
            model, rows = fitting.fit(source, recipe, shown.report, solution)
            models = [model]
    with together():
        flags.save(*models)
        if flags.plot:
            plot_fit(model, rows, flags.plot)
        finish(
            fitting.by_target(models, map(fitting.summary, models)),
            text.print_each,
            text.print_summary,
            solve,
        )
    if models[0].result.interrupted:
        raise KeyboardInterrupt


@command(prints_table=True)
@options.model_file
@options.data
@options.output("out.csv", "Write here.  [default: standard output]")
@option("--keep", "COLUMN", "Copy a column of DATA. May be repeated.", multiple=True)
@option("--budget", "B", "Rescale the widths so that their mean here is B.", float)
@click.option("--confidence", is_flag=True, help="Add the estimated chance that each interval covers.")
@option("--coverage", "C[,C]", "Other levels than the model's own.", options.Numbers())
@option("--quantiles", "Q,Q", "Add these quantiles.", options.Numbers(always=True))
@option("--exceeds", "T", "Add the chance that the target is above T.", float)
@click.option("--impute", is_flag=True, help="Add the expected value inside each row's own interval target.")
@click.option("--explain", is_flag=True, help="Add what each column adds to the width, as why_<column>.")
@click.option("--mean", is_flag=True, help="Add the mean of the fitted distribution.")
@option("--limits", "L", "Add confidence limits to the mean, the quantiles and the chance.", SHARE)
@options.errors
@options.reading
def predict(flags: Flags) -> None:
    """Write one prediction for each row of DATA, in order.

    \b
    Example:
      intframe predict model.json new_houses.csv --keep id -o intervals.csv
    """
    from intframe.api.trust.explanation import explain
    from intframe.contract.notes import quietly
    from intframe.data.reading import read_batches
    from intframe.data.writing import beside, write_table
    from intframe.fit.model import Query

    models, query = flags.models(), Query(**flags.among(vars(Query())))
    # A budget is a mean over all the rows, so they cannot come in batches.
    expansion = models[0].schema.expansion if query.budget is None else None

    def predictions() -> Iterator[Any]:
        """For each batch, a frame of its kept columns and then its predictions."""
        done = 0
        for table in read_batches(flags.get("data"), flags.reading, expansion):
            own: dict[str, Any] = {}
            for model in models:
                # All targets read the same features, so one warning about them is enough.
                rows = quietly(model.encode, table) if own else model.encode(table)
                if query.impute and not model.schema.classes:
                    rows = model.schema.with_targets(rows, table)
                columns = model.predictor.columns(rows, query)
                if flags.get("explain"):
                    columns |= {f"why_{name}": each for name, each in explain(model, rows, query)[0].items()}
                prefix = f"{model.schema.roles.target}_" if len(models) > 1 else ""
                own |= {prefix + name: values for name, values in columns.items()}
            kept = {name: table.copied(name) for name in map(table.find, flags.get("keep"))}
            yield beside(kept, own, table.columns)
            done += len(table)
            shown.report(f"{done:,} rows predicted")

    with progress("predicting", prints=flags.get("output") in (None, "-")) as shown:
        write_table(predictions(), flags.get("output"))
    warn()


@command()
@options.model_file
@option("--epsilon", "E", "The excess error for the sample size.", SHARE, default=0.05)
@option("--delta", "D", "The chance that a bound fails.", SHARE, default=0.05)
@options.details
@options.as_json
def show(flags: Flags) -> None:
    """Print a model's columns, coefficients and guarantees.

    The coefficients are in the data's own units.

    \b
    Example:
      intframe show model.json
    """
    from intframe.api.fitting import by_target, description
    from intframe.contract.notes import note

    note(*(warning for model in flags.saved for warning in model.warnings))
    described = (description(model, flags.get("epsilon"), flags.get("delta")) for model in flags.saved)
    finish(by_target(flags.saved, described), text.print_each, text.print_description, flags.get("details"))


@command(rewrites_model=True)
@options.labelled
@option("--coverage", "C[,C]", "[default: the model's own, or 0.9]", options.Numbers())
@options.settings("assurance")
@options.model_output
@options.as_json
def calibrate(flags: Flags) -> None:
    """Calibrate a model again, on new labelled rows.

    The model must not have been fitted to them.

    \b
    Example:
      intframe calibrate model.json last_month.csv --coverage 0.95 -o model.json
    """
    from intframe.api.recalibration import recalibrate

    with flags.rewriting() as source:
        with progress("calibrating"):
            goal = flags.get("coverage"), flags.get("assurance")
            model, rows = recalibrate(flags.model(), source, flags.registry, *goal)
        flags.save(model)
        finish({"rows": rows, **model.predictor.summary()}, text.print_calibration)


@command(rewrites_model=True)
@options.labelled
@option("--batch-id", "TEXT", "A name by which a retry is recognised.  [default: the outcomes' values]")
@options.model_output
@options.as_json
def update(flags: Flags) -> None:
    """Feed outcomes, in order, to an online model.

    The model must have been fitted with --calibration online.
    A batch that the model has already learned from changes nothing, so a job can be retried.

    \b
    Example:
      intframe update model.json yesterday.csv -o model.json
    """
    from intframe.api import recalibration
    from intframe.data.writing import version

    with flags.rewriting() as source:
        file = None if flags.get("data") == "-" else version(flags.get("data"))
        with progress("updating"):
            model, rows = recalibration.update(flags.model(), source, flags.get("batch_id"), file)
        flags.save(model)
        finish({"rows": rows}, lambda _: say(f"Learned from {rows:,} outcomes."))


@command(writes_pyomo=True)
@options.training
@options.output("FILE", "The file to write: .lp, .mps or .nl.", required=True)
@options.as_json
def export(flags: Flags) -> None:
    """Write the model that fit would solve, for another solver.

    It needs a method with one Pyomo model, so the default here is direct, minimin or minimax-classifier.

    With --l2 0 and no --l1, the file's optimal value is the objective of a fit that is optimal, unless
    the file is a big-M model. Such a model may cut off the optimum, so its bound proves nothing.
    Beside an .nl file go a .col and a .row file, with the names of its variables and constraints.
    To make a model of the solver's answer, give fit the same flags and --solution.

    \b
    Example:
      intframe export houses.csv --target price --method surrogate --budget 40000 --l2 0 -o model.lp
    """
    from intframe.api.export import write_model
    from intframe.api.fitting import pyomo_model

    with progress("building the model") as shown:
        files = write_model(pyomo_model(*flags.training(one_model=True), shown.report), flags.get("output"))
    finish({"files": list(map(str, files))}, lambda _: None)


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
    from intframe.api.fitting import for_each_target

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
    from intframe.api.plots import plot_evaluation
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
    from intframe.api.plots import plot_backtest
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
    from intframe.api.inference import full_summary, terms_frame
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
