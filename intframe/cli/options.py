"""The flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _column(flag: str, help: str) -> Callable[[Any], Any]:
    return click.option(flag, metavar="COLUMN", help=help)


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
plot = click.option("--plot", metavar="FILE", help="Draw a picture: .png, .svg or .pdf.")

reading = _together(
    click.option("--sep", help="The separator between cells.  [default: detected]"),
    click.option("--decimal", help="The decimal mark, . or ,  [default: detected]"),
    click.option("--encoding", help="The text encoding.  [default: detected]"),
    click.option("--sheet", help="A workbook's sheet, by name or by number from 1."),
    click.option("--no-header", is_flag=True, help="The first row is data. Columns are c1, c2, ..."),
    click.option(
        "--na", multiple=True, metavar="VALUE", help="A further spelling of missing. May be repeated."
    ),
    click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="The order in 01/02/2024."),
    click.option(
        "--missing",
        type=click.Choice(["impute", "drop", "error"]),
        help="What to do with a row that lacks a feature. predict never drops one.  [default: impute]",
    ),
    click.option(
        "--blank-ends", type=click.Choice(["open"]), help="Read a blank end of a target as infinite."
    ),
)

target = _together(
    _column("--target", "The column to predict: numbers, or a classifier's labels."),
    _column("--lower", "The lower end of an interval target."),
    _column("--upper", "The upper end of an interval target."),
)

method = click.option(
    "--method",
    metavar="NAME",
    help="See `intframe methods`.  [default: direct; minimin for an interval; minimax-classifier for boxes]",
)

goal = _together(
    click.option("--budget", type=float, metavar="B", help="The mean width, in the target's units."),
    click.option(
        "--coverage", type=float, metavar="C", help="The share of new rows to cover.  [default: 0.9]"
    ),
    click.option(
        "--no-calibrate", is_flag=True, help="Hold no rows out: the coverage is the training rows'."
    ),
    _column("--calibrate-by", "Hold the coverage within each value of this column."),
)

model = _together(
    click.option(
        "--basis",
        type=click.Choice(["linear", "pairwise", "rbf", "boosted", "auto"]),
        default="linear",
        help="The terms that the model is linear in.  [default: linear]",
    ),
    click.option(
        "--l2", metavar="NUMBER|cv", help="The ridge penalty.  [default: cv where the method takes it]"
    ),
    click.option("--l1", metavar="NUMBER|cv", default="0", help="The lasso penalty.  [default: 0]"),
    click.option(
        "--set", "options", multiple=True, metavar="KEY=VALUE", help="One of the method's own options."
    ),
    click.option(
        "--solver", default="auto", metavar="NAME", help="auto, interior-point, highs, a plugin's or Pyomo's."
    ),
    click.option(
        "--time-limit", type=float, metavar="S", help="Seconds for a whole fit.  [default: 60 for a MILP]"
    ),
    click.option(
        "--features", multiple=True, metavar="A,B", help="The columns to use.  [default: all but the target]"
    ),
    click.option("--ignore", multiple=True, metavar="A,B", help="Columns to leave out."),
    _column("--weight", "Row weights."),
    _column("--group", "Groups that stay on one side of every split."),
    click.option("--min", type=float, metavar="NUMBER", help="The least value that the target can have."),
    click.option("--max", type=float, metavar="NUMBER", help="The greatest value that the target can have."),
    click.option("--log-target", is_flag=True, help="Fit the logarithm. Results stay in the target's units."),
    click.option(
        "--seed", type=int, default=0, metavar="N", help="The same seed gives the same model.  [default: 0]"
    ),
)

study = _together(
    click.option(
        "--methods", metavar="A,B", help="The methods. Each may carry options: minimin:loss=squared."
    ),
    click.option("--splits", type=int, metavar="N", help="The number of 80/20 splits.  [default: 5]"),
    _column("--folds", "Stored folds, in place of random splits."),
    click.option("--jobs", type=int, default=1, metavar="N", help="Processes; -1 for one on each core."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
)
