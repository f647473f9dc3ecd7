"""The commands that read a saved model: `predict`, `show` and `summary`."""

from collections.abc import Iterator
from typing import Any

import click

from intframe.cli import options
from intframe.cli.model_text import print_description, print_estimates
from intframe.cli.progress import progress
from intframe.cli.terminal import finish, warn

_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


@click.command(cls=options.Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option("-o", "--output", metavar="out.csv", help="Write here.  [default: standard output]")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy a column of DATA. May be repeated.")
@click.option("--budget", type=float, metavar="B", help="Rescale the widths so that their mean here is B.")
@click.option("--confidence", is_flag=True, help="Add the estimated chance that each interval covers.")
@click.option(
    "--coverage", type=options.Numbers(), metavar="C[,C]", help="Other levels than the model's own."
)
@click.option("--quantiles", type=options.Numbers(always=True), metavar="Q,Q", help="Add these quantiles.")
@click.option("--exceeds", type=float, metavar="T", help="Add the chance that the target is above T.")
@click.option("--impute", is_flag=True, help="Add the expected value inside each row's own interval target.")
@options.reading
def predict(**given: Any) -> None:
    """Write one prediction for each row of DATA, in order.

    \b
    Example:
      intframe predict model.json new_houses.csv --keep id -o intervals.csv
    """
    from intframe.cli.flags import Flags
    from intframe.data.reading import read_batches
    from intframe.data.writing import beside, write_table
    from intframe.fit.linear import Query

    flags = Flags(given, prints_table=True)
    model = flags.model()
    # A budget is a mean over all the rows, so they cannot come in batches.
    expansion = model.schema.expansion if given["budget"] is None else None
    query = Query(**{name: given[name] for name in vars(Query()) if given[name] is not None})

    def predictions() -> Iterator[Any]:
        """For each batch, a frame of its kept columns and then its predictions."""
        done = 0
        for table in read_batches(given["data"], flags.reading, expansion):
            rows = model.encode(table)
            if query.impute and not model.schema.classes:
                rows = model.schema.with_targets(rows, table)
            own = model.predictor.columns(rows, query)
            kept = {name: table.copied(name) for name in map(table.find, given["keep"])}
            yield beside(kept, own, table.columns)
            done += len(table)
            shown.report(f"{done:,} rows predicted")

    with progress("predicting", prints=given["output"] in (None, "-")) as shown:
        write_table(predictions(), given["output"])
    warn()


@click.command(cls=options.Command)
@click.argument("model_file", metavar="MODEL")
@click.option(
    "--epsilon", type=_SHARE, default=0.05, help="The excess error for the sample size.  [default: 0.05]"
)
@click.option("--delta", type=_SHARE, default=0.05, help="The chance that a bound fails.  [default: 0.05]")
@options.details
@options.as_json
def show(model_file: str, epsilon: float, delta: float, details: bool, **_: Any) -> None:
    """Print a model's columns, its coefficients in the data's own units, and its guarantees.

    \b
    Example:
      intframe show model.json
    """
    from intframe.api.description import description
    from intframe.cli.flags import plugin_files
    from intframe.contract.notes import note
    from intframe.modelfile import load_model

    model = load_model(model_file, plugin_files())
    note(*model.warnings)
    finish(description(model, epsilon, delta), lambda each: print_description(each, details))


@click.command(cls=options.Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("data", required=False)
@click.option("-o", "--output", metavar="table.csv", help="Also write the table here.")
@click.option("--level", type=_SHARE, default=0.95, help="The confidence of the limits.  [default: 0.95]")
@click.option("--replicates", type=int, metavar="N", help="The fits of the bootstrap.  [default: 200]")
@options.reading
@options.as_json
def summary(**given: Any) -> None:
    """Print a regression's estimates with their standard errors, tests and confidence limits.

    The errors are those of the likelihood. Given DATA, the rows of the fit, they are bootstrap errors.

    \b
    Example:
      intframe fit wells.csv --target arsenic -o model.json
      intframe summary model.json -o table.csv
    """
    from intframe.api.inference import bootstrap, estimates_frame, point_predictor, summarise
    from intframe.cli.flags import Flags, load_registry
    from intframe.contract import InputError
    from intframe.data.writing import write_table
    from intframe.tasks.recipes import make_recipe

    flags, estimates = Flags(given, prints_table=True), None
    if given["data"] is None and given["replicates"] is not None:
        raise InputError("The bootstrap needs the rows of the fit. Give their file after the model.")
    model = flags.model()
    point_predictor(model)
    if given["data"] is not None:
        with progress("bootstrap") as shown:
            rows = model.labelled(flags.table())
            recipe = make_recipe(load_registry(), model.settings)
            replicates = 200 if given["replicates"] is None else given["replicates"]
            estimates = bootstrap(model, rows, recipe, replicates, shown.advance)
    report = summarise(model, given["level"], estimates)
    if given["output"]:
        write_table([estimates_frame(report).reset_index()], given["output"])
    finish(report, print_estimates)
