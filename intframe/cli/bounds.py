"""`intframe bounds`."""

import math
from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("data")
@options.target
@options.columns
@options.settings("min", "max", "log_target", "categorical", "intercept_only")
@options.reading
@click.option("-o", "--output", metavar="bounds.csv", help="Write the table here too.")
@options.as_json
def bounds(**given: Any) -> None:
    """Bound each least-squares coefficient over all targets inside the intervals.

    Nothing is assumed about where a value lies in its interval. Open ends need --min and --max.

    \b
    Example:
      intframe bounds incomes.csv --lower from --upper to --min 0 --max 250000
    """
    from intframe.api.coefficient_bounds import bounds_of_table
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.cli.terminal import finish
    from intframe.contract.notes import Notes
    from intframe.fit.linear import finite

    flags, notes = Flags(given), Notes()
    with progress("bounding"):
        terms, ends, rows = bounds_of_table(flags.table(), flags.roles, flags.settings, notes)
    if given["output"]:
        import pandas as pd

        from intframe.data.files.writing import write_table

        write_table(
            [pd.DataFrame({"term": terms, "lower": ends[:, 0], "upper": ends[:, 1]})], given["output"]
        )
    records = [
        {"term": term, "lower": finite(lower), "upper": finite(upper)}
        for term, (lower, upper) in zip(terms, ends, strict=True)
    ]
    finish({"rows": rows, "terms": records}, notes, given["as_json"], _print)


def _print(document: dict[str, Any]) -> None:
    from intframe.cli.terminal import print_table, say

    def cells(term: str, lower: float | None, upper: float | None) -> list[object]:
        return [term, -math.inf, math.inf] if lower is None else [term, lower, upper]

    print_table(["term", "lower", "upper"], (cells(**entry) for entry in document["terms"]))
    say(
        f"Over all targets inside the intervals of {document['rows']:,} rows. These are no confidence limits."
    )
