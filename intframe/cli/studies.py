"""What `compare` and `curve` share: their flags, and the table of splits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from intframe.cli.options import Command

if TYPE_CHECKING:
    from intframe.api.findings import Findings
    from intframe.contract.notes import Notes

_FLAGS = (
    click.option(
        "--methods",
        metavar="A,B",
        help="The methods. Each may carry options, penalties, solver and basis: surrogate:l2=0:basis=rbf.",
    ),
    click.option("--splits", type=int, metavar="N", help="The number of 80/20 splits.  [default: 5]"),
    click.option("--folds", metavar="COLUMN", help="Stored folds, in place of random splits."),
    click.option("--jobs", type=int, default=1, metavar="N", help="Processes; -1 for one on each core."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
    click.option("-o", "--output", metavar="rows.csv", help="Write one row for each method and split."),
)


def study_flags(command: Command) -> Command:
    """Add the flags of a study."""
    for option in reversed(_FLAGS):
        command = option(command)
    return command


def check_table(given: Mapping[str, Any]) -> None:
    """Refuse, before any work is done, a table of splits that could not be written."""
    from intframe.data.files.writing import table_format

    table_format(given["output"] or "-")


def report(
    findings: Findings,
    document: Mapping[str, Any],
    notes: Notes,
    given: Mapping[str, Any],
    show: Callable[[Any], None],
) -> None:
    """Write the table of splits if it is asked for, and print the document unless that table is printed."""
    from intframe.api.findings import flat_table
    from intframe.cli.terminal import finish, warn
    from intframe.data.files.writing import write_table

    if given["output"] is not None:
        write_table([flat_table(findings.by_split)], given["output"])
    if given["output"] == "-":
        warn(notes)
    else:
        finish(document, notes, given["as_json"], show)
