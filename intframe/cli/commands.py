"""The commands, in the order in which the help lists them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from intframe.api.tables import Record, TextTable
from intframe.cli import options, terminal, text
from intframe.cli.options import SHARE, Plugins, command, option
from intframe.settings import DEFAULT_COVERAGE

if TYPE_CHECKING:
    from intframe.cli.flags import Flags

Printed = tuple[Record, Iterable[str | TextTable]]
"""What a command returns: its document for --json, and the same as paragraphs and tables."""

_OF_THE_SOLVE = ("solution", "solver", "constraints", "options", "gap", "details")
"""With one of these flags, or a named method, `fit` also prints the status and the objective."""

_model_output = options.output("model.json", "Save the model here, which may be MODEL itself.", required=True)
_table_output = options.output("FILE", "Write the table here too: .csv, .tsv, .parquet, .tex or .md.")
_report = option("--report", "FILE.html", "Write a page on coverage, weak slices and widths.", options.FILE)


@command()
@options.data
@option("--target targets", "COLUMN", f"{options.TARGET} Repeat it to cover several at once.", multiple=True)
@options.censoring
@options.settings("method")
@options.fitting
@options.output("model.json", "Save the model.")
@option("--solution", "FILE", "Another solver's solution of the model that export wrote.", options.FILE)
@options.plot
@options.details
@options.as_json
def fit(flags: Flags) -> Printed:
    """Fit a model to the table DATA, or to standard input for -.

    \b
    Example:
      intframe fit houses.csv --target price -o model.json
      intframe fit houses.csv --target price --budget 40000 -o model.json
      intframe fit incomes.csv --lower from --upper to --set loss=squared
    """
    from intframe.api import fitting, plots

    solution, targets = flags.get("solution"), list(dict.fromkeys(flags.get("targets")))
    flags.refuse_for_several(targets, "solution", "plot")
    source, recipe = flags.training(only_intervals=len(targets) > 1, one_model=solution is not None)
    models = fitting.fit(source.for_each(targets, recipe), recipe, flags.progress.report, solution)
    flags.failure = KeyboardInterrupt() if models[0].result.interrupted else None
    flags.save(*models)
    flags.plot(plots.draw_fit, models[0], source, flags.registry)
    solve = flags.get("method") not in (None, "auto") or any(map(flags.get, _OF_THE_SOLVE))
    return text.by_target(text.summary, fitting.by_target(models, map(fitting.summary, models)), solve)


@command(writes="table")
@options.model_file
@options.data
@options.output("out.csv", "Write here, or to standard output for -.", default="-")
@option("--keep", "COLUMN", "Copy a column of DATA. May be repeated.", multiple=True)
@option("--budget", "B", "Rescale the widths so that their mean here is B.", float)
@click.option("--confidence", is_flag=True, help="Add the estimated chance that each interval covers.")
@option("--coverage", "C[,C]", "Other levels than the model's own.", options.levels)
@option("--quantiles", "Q,Q", "Add these quantiles.", options.numbers)
@option("--exceeds", "T", "Add the chance that the target is above T.", float)
@click.option("--impute", is_flag=True, help="Add the expected value inside each row's own interval target.")
@click.option("--explain", is_flag=True, help="Add what each column adds to the width, as why_<column>.")
@click.option("--mean", is_flag=True, help="Add the mean of the fitted distribution.")
@option("--limits", "L", "Add confidence limits to the mean, the quantiles and the chance.", SHARE)
@options.errors
@options.wald
@options.reading
def predict(flags: Flags) -> Printed:
    """Write one prediction for each row of DATA, in order.

    \b
    Example:
      intframe predict model.json new_houses.csv --keep id -o intervals.csv
    """
    from intframe.api.trust.explanation import explain
    from intframe.contract.errors import sharing_warnings
    from intframe.data.reading import read_batches
    from intframe.data.writing import beside, write_table
    from intframe.fit.model import Query

    models, query = flags.models(), Query(**flags.among(vars(Query())))

    def predictions(table: Any) -> Any:
        """A frame of a batch's kept columns, and then its predictions."""
        columns: dict[str, Any] = {}
        for model in sharing_warnings(models):
            rows = model.encode(table)
            if query.impute and not model.schema.classes:
                rows = model.schema.with_targets(rows, table)
            own = model.predictor.columns(rows, query)
            if flags.get("explain"):
                own |= {f"why_{name}": effects for name, effects in explain(model, rows, query)[0].items()}
            prefix = f"{model.schema.roles.target}_" if len(models) > 1 else ""
            columns |= {prefix + name: values for name, values in own.items()}
        flags.progress.report(f"predicted up to {table.place_word} {table.places.max(initial=0):,}")
        kept = {name: table.copied(name) for name in map(table.find, flags.get("keep"))}
        return beside(kept, columns, table.columns)

    # A budget is a mean over all the rows, so they cannot come in batches.
    expansion = models[0].schema.expansion if query.budget is None else None
    batches = read_batches(flags.get("data"), flags.reading, expansion)
    write_table(map(predictions, batches), flags.get("output"))
    return {}, ()


@command()
@options.model_file
@option("--epsilon", "E", "The excess error for the sample size.", SHARE, default=0.05)
@option("--delta", "D", "The chance that a bound fails.", SHARE, default=0.05)
@options.details
@options.as_json
def show(flags: Flags) -> Printed:
    """Print a model's columns, coefficients and guarantees.

    The coefficients are in the data's own units.

    \b
    Example:
      intframe show model.json
    """
    from intframe.api.fitting import by_target, description
    from intframe.contract.errors import note

    note(*(warning for model in flags.saved for warning in model.warnings))
    described = (description(model, flags.get("epsilon"), flags.get("delta")) for model in flags.saved)
    return text.by_target(text.description, by_target(flags.saved, described), flags.get("details"))


@command(writes="model")
@options.labelled
@option("--coverage", "C[,C]", "[default: the model's own, or 0.9]", options.levels)
@options.settings("assurance")
@_model_output
@options.as_json
def calibrate(flags: Flags) -> Printed:
    """Calibrate a model again, on new labelled rows.

    The model must not have been fitted to them.

    \b
    Example:
      intframe calibrate model.json last_month.csv --coverage 0.95 -o model.json
    """
    from intframe.api.recalibration import recalibrate

    source, goal = flags.rewriting(), (flags.get("coverage"), flags.get("assurance"))
    model, rows = recalibrate(flags.model(), source, flags.registry, *goal)
    flags.save(model)
    document = {"rows": rows, **model.predictor.summary()}
    return document, [text.facts(text.calibration_lines(document))]


@command(writes="model")
@options.labelled
@option("--batch-id", "TEXT", "A name by which a retry is recognised.  [default: the outcomes' values]")
@_model_output
@options.as_json
def update(flags: Flags) -> Printed:
    """Feed outcomes, in order, to an online model.

    The model must have been fitted with --calibration online.
    A batch that the model has already learned from changes nothing, so a job can be retried.

    \b
    Example:
      intframe update model.json yesterday.csv -o model.json
    """
    from intframe.api import recalibration
    from intframe.data.writing import version

    source, file = flags.rewriting(), None if flags.get("data") == "-" else version(flags.get("data"))
    model, rows = recalibration.update(flags.model(), source, flags.get("batch_id"), file)
    flags.save(model)
    return {"rows": rows}, [f"Learned from {rows:,} outcomes."]


@command(writes="pyomo")
@options.data
@options.target
@option("--method", "NAME", "A method that has a Pyomo model.", Plugins("methods"))
@options.fitting
@options.output("FILE", "The file to write: .lp, .mps or .nl.", required=True)
@options.as_json
def export(flags: Flags) -> Printed:
    """Write the model that fit would solve, for another solver.

    The default method here is direct, minimin or minimax-classifier.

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

    model = pyomo_model(*flags.training(one_model=True), flags.progress.report)
    return {"files": list(map(str, write_model(model, flags.get("output"))))}, ()


@command()
@options.labelled
@options.by
@options.plot
@_report
@options.as_json
def evaluate(flags: Flags) -> Printed:
    """Measure a model on labelled rows.

    It also finds where the coverage fails, and which columns have drifted.
    The target's columns default to those of the fit.

    \b
    Example:
      intframe evaluate model.json test.csv --by region --plot regions.png
    """
    from intframe.api.evaluation import Evaluation
    from intframe.contract.errors import sharing_warnings

    models, source, registry = flags.models(), flags.labelled(), flags.registry
    return _evaluated(flags, [Evaluation.of_model(one, source, registry) for one in sharing_warnings(models)])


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
@_report
@options.as_json
def score(flags: Flags) -> Printed:
    """Measure intervals from any tool.

    It also finds where their coverage fails. A missing value is an error, and an infinite metric is null
    in JSON.

    \b
    Example:
      intframe score forecasts.csv --target sales --lower p05 --upper p95 --by store
    """
    from intframe.api.evaluation import Evaluation

    if flags.get("plot") and flags.get("by") is None:
        raise click.UsageError("--plot draws the coverage of each group, so it needs --by.")
    return _evaluated(flags, [Evaluation.of_intervals(flags.source(), flags.get("coverage"), flags.registry)])


def _evaluated(flags: Flags, parts: list[Any]) -> Printed:
    """The findings of each target's `Evaluation`, with any page and picture written."""
    from intframe.api import plots
    from intframe.api.trust import findings, report
    from intframe.contract.errors import with_flags

    document = findings.full_report(parts, flags.get("by"), flags.get("bins"))
    if flags.get("report"):
        report.report_page(parts[0], document, with_flags).save(flags.get("report"))
    flags.plot(plots.draw_evaluation, parts[0], document)
    return text.by_target(text.metrics, document)


@command()
@options.data
@options.target
@options.settings("method")
@options.fitting
@option("--start", "SHARE", "The share of the rows to fit on.", float, default=0.5)
@options.output("rows.csv", "Write each predicted row, with its target.")
@options.by
@options.plot
@options.as_json
def backtest(flags: Flags) -> Printed:
    """Show what a fit would have done as outcomes arrived.

    It fits on the first rows, then predicts each later row before its outcome is known.

    \b
    Example:
      intframe backtest demand.csv --target load --time hour --calibration online --delay 24 --plot drift.png
    """
    from intframe.api.backtest import run_backtest
    from intframe.api.plots import draw_backtest
    from intframe.data.writing import beside, write_table

    source, recipe = flags.training(only_intervals=True)
    later, columns = run_backtest(source, recipe, flags.get("start"), flags.progress.report)
    table, roles = source.table, source.roles_under(recipe).resolve(source.table)
    if flags.get("output"):
        names = filter(None, (roles.time, *roles.strata, *roles.ends))
        kept = {name: table.copied(name)[table.rows_at(later.rows.places)] for name in names}
        write_table([beside(kept, columns, table.columns)], flags.get("output"))
    flags.plot(draw_backtest, later, " to ".join(roles.ends))
    return text.by_target(text.metrics, later.grouped(flags.get("by"), flags.get("bins")))


@command(writes="report")
@options.model_file
@click.argument("data", type=options.FILE, required=False)
@_table_output
@option("--level", "L", "The confidence of the limits.", SHARE, default=0.95)
@options.errors
@options.wald
@click.option("--tests", is_flag=True, help="Test each term: by likelihood ratio given DATA, else by Wald.")
@option("--contrast", "TEXT", "Add a row such as 'land=farm - land=town'. May be repeated.", multiple=True)
@option("--replicates", "N", "The fits of the bootstrap.  [default: 200]", int)
@options.reading
@options.as_json
def summary(flags: Flags) -> Printed:
    """Print a regression's estimates, standard errors and tests.

    The errors are those of the likelihood. Given DATA, the rows of the fit, they are bootstrap errors,
    unless you give --tests or --errors. With --tests, -o writes the tests in place of the estimates.

    \b
    Example:
      intframe fit wells.csv --target arsenic -o model.json
      intframe summary model.json --contrast 'land=farm - land=town' -o table.tex
      intframe summary model.json wells.csv --tests
    """
    from intframe.api.inference import summarise
    from intframe.tasks.recipes import make_recipe

    if flags.get("data") is None and flags.get("replicates") is not None:
        raise click.UsageError("The bootstrap needs the rows of the fit. Give their file after the model.")
    model, asked = flags.model(), flags.among(["level", "errors", "wald", "tests", "contrast", "replicates"])
    training = flags.get("data") and (flags.labelled(), make_recipe(flags.registry, model.settings))
    report = summarise(model, training, flags.progress.advance, **asked)
    table = report["tests"] if flags.get("tests") else report["terms"] + report["contrasts"]
    flags.write(TextTable.of(table, caption=text.estimates_note(report)), table)
    return report, text.estimates(report)


@command(writes="report")
@options.data
@options.target
@options.columns
@options.settings("min", "max", "log_target", "categorical", "intercept_only")
@options.reading
@_table_output
@options.as_json
def bounds(flags: Flags) -> Printed:
    """Bound the least-squares coefficients of an interval target.

    The bounds hold wherever each value lies in its interval. Open ends need --min and --max.

    \b
    Example:
      intframe bounds incomes.csv --lower from --upper to --min 0 --max 250000
    """
    from intframe.api.coefficient_bounds import bounds_of

    table: Any = bounds_of(flags.source(), flags.settings)
    rows, terms = table.attrs["rows"], table.reset_index().to_dict("records")
    caption = f"These are no confidence limits: they hold for any targets in the intervals of {rows:,} rows."
    flags.write(shown := TextTable.of(terms, caption=caption), terms)
    return {"rows": rows, "terms": terms}, [shown]


_comparing = options.together(
    options.running,
    options.output("FILE", "Write each method and split as .csv or .parquet, or the means as .tex or .md."),
    options.plot,
    options.as_json,
)


@command(writes="report")
@options.data
@options.study
@options.one_goal
@_comparing
@options.details
def compare(flags: Flags) -> Printed:
    """Fit several methods on the same splits, beside a constant.

    Without --methods, a point target compares exact, surrogate, direct and auto. The time limit is for each
    fit.

    \b
    Example:
      intframe compare houses.csv --target price --budget 40000 --time-limit 5 --jobs 2
    """
    from intframe.api.studies import reports
    from intframe.cli.study_file import run_flags

    found = run_flags(flags)
    records, tests = found.summary(), found.tests()
    flags.write(reports.comparison_table(records, tests), found.rows())
    flags.plot(reports.draw_comparison, records)
    shown = reports.full_comparison if flags.get("details") else reports.short_comparison
    return {"methods": records, "tests": tests}, shown(records, tests)


@command(writes="report")
@options.data
@options.study
@options.budgets
@_comparing
def curve(flags: Flags) -> Printed:
    """Trace error against budget. Without --methods, for surrogate and direct.

    With exact, one search on each split serves all the budgets, and each point has a proved bound.

    \b
    Example:
      intframe curve houses.csv --target price --budgets 20000,40000,80000 --plot curve.png
    """
    from intframe.api.studies import reports
    from intframe.cli.study_file import run_flags

    found = run_flags(flags, tune_once=True)
    flags.write(table := reports.curve_table(points := found.summary(partly=True)), found.rows())
    flags.plot(reports.draw_curve, points)
    return {"points": points}, [table]


@command(writes="folder")
@click.argument("source", metavar="STUDY.toml", type=options.FILE)
@options.output("FOLDER", "Keep the fits and write the results here.", required=True)
@option("--data", "FOLDER", "Where the tables' files are.  [default: beside STUDY.toml]", options.FILE)
@options.running
@options.as_json
def study(flags: Flags) -> Printed:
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
    from intframe.cli.study_file import run_file

    try:
        _, findings, blocks = run_file(flags, report=flags.progress.report, advance=flags.progress.advance)
    except KeyboardInterrupt:
        terminal.tell("The finished fits are kept. The same command does the rest.")
        raise
    return findings, blocks


@command()
@click.argument("name", type=Plugins("methods"), required=False)
@click.option("--check", is_flag=True, help="Check that the named plugin conforms. A failure exits with 2.")
@option("--set pairs", "KEY=VALUE", "An option to check the method with.", multiple=True)
@option("--solver solvers", "NAME", "A solver to check.", Plugins("solvers"))
@option("--basis bases", "NAME", "A basis to check.", Plugins("bases"))
@option("--calibration calibrators", "NAME", "A calibrator to check.", Plugins("calibrators"))
@option("--metric metrics", "NAME", "A metric to check.", Plugins("metrics"))
@options.as_json
def methods(flags: Flags) -> Printed:
    """List the plugins, or describe or check one.

    \b
    Example:
      intframe methods surrogate
      intframe --plugin mine.py methods mine --check
      intframe --plugin mine.py methods --check --solver mine
    """
    from intframe.cli.flags import keys_and_values
    from intframe.contract import PluginError

    name, check, registry = flags.get("name"), flags.get("check"), flags.registry
    named = flags.among(text.PLUGIN_KINDS)
    if (named and not check) or (check and not named and name is None):
        raise click.UsageError("Give --check with a NAME, or --solver, --basis, --calibration or --metric.")
    kinds = [kind for kind in text.PLUGIN_KINDS if name in getattr(registry, kind) and kind not in named]
    if kinds and name not in registry.methods:
        name, named[kinds[0]] = None, name
    if flags.get("pairs") and name is None:
        raise click.UsageError("--set needs the NAME of a method. Other plugins are checked as they are.")
    own = [registry.method(name).configured(keys_and_values(flags.get("pairs")))] if name else []
    document: Record = {"methods": list(map(registry.describe, own or registry.methods.values()))}
    for kind in text.PLUGIN_KINDS:
        document[kind] = [registry.describe(each) for each in getattr(registry, kind).values()]
    document["broken"] = list(map(asdict, registry.broken))
    if not check:
        one = own or [registry.find(*each) for each in named.items()]
        return document, text.plugins(document, registry.describe(one[0]) if one else None)
    outcomes = [_checked(registry, *each) for each in (*(("methods", each) for each in own), *named.items())]
    document["checks"] = [each for records, _ in outcomes for each in records]
    if failure := " ".join(sentence for _, sentence in outcomes if sentence):
        flags.failure, document["error"] = PluginError(failure), {"kind": "plugin", "message": failure}
    return document, [TextTable.of(document["checks"], words=4)]


def _checked(registry: Any, kind: str, given: Any) -> tuple[list[dict[str, Any]], str]:
    """The records of a plugin's checks, and a sentence if any failed."""
    from intframe.contract.errors import with_flags
    from intframe.registry import KINDS
    from intframe.solvers.session import find_solver
    from intframe.testing import SUITES

    outside = kind == "solvers" and given not in registry.solvers
    plugin = find_solver(given) if outside else registry.find(kind, given)
    title, checks = f"{KINDS[kind][0]} {getattr(plugin, 'name', given)}", SUITES[kind].run(plugin)
    records = [{"plugin": title} | asdict(each) | {"detail": with_flags(each.detail)} for each in checks]
    failed = ", ".join(each.name for each in checks if each.outcome == "failed")
    return records, failed and f"The {title} from {registry.distribution(plugin)} fails: {failed}."
