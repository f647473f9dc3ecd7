"""`intframe curve`."""

from typing import Any

import click

from intframe.cli import options


def _budgets(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(part, parameter, context) for part in text.split(",")]


@click.command()
@click.argument("data")
@options.target
@click.option("--budgets", metavar="B1,B2", callback=_budgets, help="[default: eight that suit the data]")
@options.study
@options.model
@options.reading
@options.plot
@options.as_json
def curve(**given: Any) -> None:
    """Trace error against budget. Without --methods, for surrogate and direct.

    \b
    Example:
      intframe curve houses.csv --target price --budgets 20000,40000,80000 --plot curve.png
    """
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.evaluation.budget_curve import curve_of_table
    from intframe.evaluation.parallel import Runner

    flags, notes = Flags(given), Notes()
    with progress("tracing") as shown:
        runner = Runner(given["jobs"], given["scheduler"], shown.report, shown.advance)
        records = curve_of_table(flags.design(notes), given["budgets"], runner, notes)
    if flags.plot:
        from intframe.plots.studies import plot_curve

        plot_curve(records, flags.plot)
    finish({"points": records}, notes, given["as_json"], _print)


def _print(document: dict[str, Any]) -> None:
    from intframe.cli.terminal import print_table, say, with_error

    columns = [
        ("train", "error"),
        ("test", "error"),
        ("test", "mean_width"),
        ("test", "error_at_equal_width"),
    ]
    print_table(
        ["method", "budget", *(f"{side} {name.replace('_', ' ')}" for side, name in columns)],
        (
            [p["method"], p["budget"], *(with_error(p[side], name) for side, name in columns)]
            for p in document["points"]
        ),
    )
    say("Means over the splits, ± one standard error.")
