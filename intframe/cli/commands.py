"""The commands that fit, use and measure one model. Each makes one call of the API, and prints its result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from intframe.cli import options, text
from intframe.cli.options import option
from intframe.cli.progress import progress
from intframe.cli.terminal import finish, say, warn
from intframe.settings import DEFAULT_COVERAGE

if TYPE_CHECKING:
    from intframe.api.evaluation import Evaluation
    from intframe.cli.flags import Flags
    from intframe.fit.model import Model

_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_TABLE = "Write the table here too: .csv, .tsv, .parquet, .tex or .md."
_OF_THE_SOLVE = ("solution", "solver", "constraints", "options", "gap", "details")
"""With one of these flags, or a named method, `fit` also prints the status and the objective."""


def command(**about: bool) -> Callable[[Callable[[Flags], None]], click.Command]:
    """Make a command of a function that takes its `Flags`, which get these keywords."""

    def decorate(function: Callable[[Flags], None]) -> click.Command:
        @wraps(function)
        def run(**given: Any) -> None:
            from intframe.cli.flags import Flags

            function(Flags(given, **about))

        return click.command(cls=options.Command)(run)

    return decorate


@command()
@options.several_targets
@options.training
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
    from intframe.api.plots.predictions import plot_fit
    from intframe.data.writing import together

    solution, targets = flags.get("solution"), flags.get("target")
    solve = flags.get("method") not in (None, "auto") or any(map(flags.get, _OF_THE_SOLVE))
    flags = replace(flags, given={**flags.given, "target": next(iter(targets), None)})
    if len(set(targets)) > 1:
        _fit_several(flags, targets, solve)
        return
    with progress("reading") as shown:
        model, rows = fitting.fit(*flags.training(one_model=solution is not None), shown.report, solution)
    with together():
        flags.save(model)
        if flags.plot:
            plot_fit(model, rows, flags.plot)
        finish(fitting.summary(model), text.print_summary, solve)
    if model.result.interrupted:
        raise KeyboardInterrupt


def _fit_several(flags: Flags, targets: tuple[str, ...], solve: bool) -> None:
    from intframe.api import fitting, joint
    from intframe.data.writing import together
    from intframe.tasks import PREDICTION_INTERVALS

    flags.refuse_for_several("solution", "plot")
    with progress("reading") as shown:
        source, recipe = flags.training(PREDICTION_INTERVALS)
        models = joint.fit_targets(joint.by_target(source, targets, recipe), recipe, shown.report)
    with together():
        flags.save(*models)
        finish(_by_target(models, map(fitting.summary, models)), text.print_each, text.print_summary, solve)


def _by_target(models: list[Model], records: Iterable[Any]) -> dict[str, Any]:
    """The record of a lone model, or else those of all its targets by name."""
    named = {model.schema.roles.ends[0]: record for model, record in zip(models, records, strict=True)}
    return {"targets": named} if len(named) > 1 else named.popitem()[1]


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
@option("--limits", "L", "Add confidence limits to the mean, the quantiles and the chance.", _SHARE)
@options.errors
@options.reading
def predict(flags: Flags) -> None:
    """Write one prediction for each row of DATA, in order.

    \b
    Example:
      intframe predict model.json new_houses.csv --keep id -o intervals.csv
    """
    from intframe.api.trust.explanation import explain
    from intframe.data.reading import read_batches
    from intframe.data.writing import beside, write_table
    from intframe.fit.linear import Query

    models, query = flags.models(), Query(**flags.among(vars(Query())))
    # A budget is a mean over all the rows, so they cannot come in batches.
    expansion = models[0].schema.expansion if query.budget is None else None

    def predictions() -> Iterator[Any]:
        """For each batch, a frame of its kept columns and then its predictions."""
        done = 0
        for table in read_batches(flags.get("data"), flags.reading, expansion):
            own: dict[str, Any] = {}
            for model in models:
                rows, prefix = model.encode(table), f"{model.schema.roles.target}_" * (len(models) > 1)
                if query.impute and not model.schema.classes:
                    rows = model.schema.with_targets(rows, table)
                own |= {prefix + name: each for name, each in model.predictor.columns(rows, query).items()}
                effects = explain(model, rows, query)[0] if flags.get("explain") else {}
                own |= {f"{prefix}why_{name}": each for name, each in effects.items()}
            kept = {name: table.copied(name) for name in map(table.find, flags.get("keep"))}
            yield beside(kept, own, table.columns)
            done += len(table)
            shown.report(f"{done:,} rows predicted")

    with progress("predicting", prints=flags.get("output") in (None, "-")) as shown:
        write_table(predictions(), flags.get("output"))
    warn()


@command()
@options.labelled
@options.by
@options.plot
@options.report
@options.as_json
def evaluate(flags: Flags) -> None:
    """Measure a model on labelled rows. The target's columns default to those of the fit.

    \b
    Example:
      intframe evaluate model.json test.csv --by region --plot regions.png
    """
    from intframe.api.evaluation import Evaluation, joint_report

    models, by = flags.models(), (flags.get("by"), flags.get("bins"))
    with progress("evaluating"):
        source = flags.labelled()
        evaluations = [Evaluation.of_model(model, source, flags.registry) for model in models]
        report = _by_target(models, (each.report(*by) for each in evaluations))
    if len(models) > 1:
        flags.refuse_for_several("plot", "report")
        report |= joint_report(evaluations)
    _finish_evaluation(flags, evaluations[0], report)


def _finish_evaluation(flags: Flags, evaluation: Evaluation, report: dict[str, Any]) -> None:
    """Write any page and picture, and print the report."""
    from intframe.api.plots.predictions import plot_evaluation
    from intframe.api.trust.report import report_page
    from intframe.contract.errors import with_flags
    from intframe.data.writing import together

    with together():
        if flags.get("report"):
            with progress("writing the report"):
                report_page(evaluation, report, with_flags).save(flags.get("report"))
        if flags.plot:
            plot_evaluation(evaluation, report, flags.plot)
        finish(report, text.print_each, text.print_report, evaluation.predicted.coverage)


@command(rewrites_model=True)
@options.labelled
@option("--coverage", "C[,C]", "[default: the model's own, or 0.9]", options.Numbers())
@options.settings("assurance")
@options.model_output
@options.as_json
def calibrate(flags: Flags) -> None:
    """Calibrate a model again, on labelled rows that it was not fitted to.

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
    """Feed outcomes, in order, to a model that was fitted with --calibration online.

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


@command()
@options.training
@option("--start", "SHARE", "The rows to fit on.", float, default=0.5)
@options.output("rows.csv", "Write each predicted row, with its target.")
@options.by
@options.plot
@options.as_json
def backtest(flags: Flags) -> None:
    """Fit on the first rows, then predict each later row before its outcome arrives.

    \b
    Example:
      intframe backtest demand.csv --target load --time hour --calibration online --delay 24 --plot drift.png
    """
    from intframe.api.backtest import run_backtest
    from intframe.api.plots.predictions import plot_backtest
    from intframe.data.writing import beside, write_table
    from intframe.tasks import PREDICTION_INTERVALS

    with progress("reading") as shown:
        source, recipe = flags.training(PREDICTION_INTERVALS)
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


@command()
@options.data
@option("--target", "COLUMN", "The observed values.", required=True)
@option("--lower", "COLUMN", "The lower bounds; -inf for none.", required=True)
@option("--upper", "COLUMN", "The upper bounds; inf for none.", required=True)
@option("--coverage", "C", "The level of the interval score.", float, default=DEFAULT_COVERAGE)
@option("--weight", "COLUMN", "Row weights.")
@option("--group", "COLUMN", "Groups whose rows are not independent.")
@options.by
@options.reading
@options.plot
@options.report
@options.as_json
def score(flags: Flags) -> None:
    """Measure intervals from any tool. A missing value is an error, and an infinite metric is null in JSON.

    \b
    Example:
      intframe score forecasts.csv --target sales --lower p05 --upper p95 --by store
    """
    from intframe.api.evaluation import Evaluation

    if flags.plot and flags.get("by") is None:
        raise click.UsageError("--plot draws the coverage of each group, so it needs --by.")
    evaluation = Evaluation.of_intervals(flags.source(), flags.get("coverage"), flags.registry)
    _finish_evaluation(flags, evaluation, evaluation.report(flags.get("by"), flags.get("bins")))


@command(writes_report=True)
@options.data
@options.target
@options.columns
@options.settings("min", "max", "log_target", "categorical", "intercept_only")
@options.reading
@options.output("FILE", _TABLE)
@options.as_json
def bounds(flags: Flags) -> None:
    """Bound each least-squares coefficient over all targets inside the intervals.

    Nothing is assumed about where a value lies in its interval. Open ends need --min and --max.

    \b
    Example:
      intframe bounds incomes.csv --lower from --upper to --min 0 --max 250000
    """
    from intframe.api.coefficient_bounds import bounds_of

    with progress("bounding"):
        table = bounds_of(flags.source(), flags.settings).reset_index()
    flags.write(table, text.bounds_caption(table.attrs["rows"]))
    finish({"rows": table.attrs["rows"], "terms": table.to_dict("records")}, text.print_bounds)


@command(writes_pyomo=True)
@options.training
@options.output("FILE", "The file to write: .lp, .mps or .nl.", required=True)
@options.as_json
def export(flags: Flags) -> None:
    """Write the model that fit would solve, for another solver.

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


@command()
@options.model_file
@option("--epsilon", "E", "The excess error for the sample size.", _SHARE, default=0.05)
@option("--delta", "D", "The chance that a bound fails.", _SHARE, default=0.05)
@options.details
@options.as_json
def show(flags: Flags) -> None:
    """Print a model's columns, its coefficients in the data's own units, and its guarantees.

    \b
    Example:
      intframe show model.json
    """
    from intframe.api.fitting import description
    from intframe.contract.notes import note

    note(*(warning for model in flags.saved for warning in model.warnings))
    described = (description(model, flags.get("epsilon"), flags.get("delta")) for model in flags.saved)
    finish(_by_target(flags.saved, described), text.print_each, text.print_description, flags.get("details"))


@command(prints_table=True, writes_report=True)
@options.model_file
@click.argument("data", type=options.FILE, required=False)
@options.output("FILE", _TABLE)
@option("--level", "L", "The confidence of the limits.", _SHARE, default=0.95)
@options.errors
@click.option("--tests", is_flag=True, help="Test each term: by likelihood ratio given DATA, else by Wald.")
@option("--contrast", "TEXT", "Add a row such as 'land=farm - land=town'. May be repeated.", multiple=True)
@option("--replicates", "N", "The fits of the bootstrap.  [default: 200]", int)
@options.reading
@options.as_json
def summary(flags: Flags) -> None:
    """Print a regression's estimates with their standard errors, tests and confidence limits.

    The errors are those of the likelihood. Given DATA, the rows of the fit, they are bootstrap errors,
    unless DATA is there for --tests. With --tests, -o writes the tests in place of the estimates.

    \b
    Example:
      intframe fit wells.csv --target arsenic -o model.json
      intframe summary model.json --contrast 'land=farm - land=town' -o table.tex
      intframe summary model.json wells.csv --tests
    """
    from intframe.api.inference import point_predictor, summarise, terms_frame
    from intframe.api.refits import bootstrap, term_tests
    from intframe.tasks.recipes import make_recipe

    tests, errors, replicates = flags.get("tests"), flags.get("errors"), flags.get("replicates")
    if flags.get("data") is None and replicates is not None:
        raise click.UsageError("The bootstrap needs the rows of the fit. Give their file after the model.")
    model = flags.model()
    estimates = point_predictor(model).estimates
    training = flags.get("data") and (flags.labelled(), make_recipe(flags.registry, model.settings))
    with progress("fitting again") as shown:
        if training and (replicates is not None or not (estimates and (tests or errors))):
            estimates = bootstrap(
                model, training[0], training[1], flags.get("replicates", 200), shown.advance
            )
        report = summarise(model, flags.get("level"), estimates, errors, flags.get("contrast"))
        if tests:
            report |= term_tests(
                model, (estimates or point_predictor(model).covaried()).using(errors), training
            )
    table = report["tests"] if tests else report["terms"] + report["contrasts"]
    flags.write(terms_frame({"terms": table}).reset_index(), text.estimates_note(report))
    finish(report, text.print_estimates)
