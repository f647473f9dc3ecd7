"""`intframe export`."""

from pathlib import Path
from typing import Any

import click

from intframe.cli import options


@click.command()
@click.argument("data")
@options.target
@options.method
@options.goal
@options.model
@options.reading
@click.option("-o", "--output", required=True, metavar="FILE", help="The file to write: .lp, .mps or .nl.")
def export(**given: Any) -> None:
    """Write the model that fit would solve, for another solver.

    With --l2 0 and no --l1, the file's optimal value is the objective of a fit that is optimal, unless
    the file is a big-M model. Such a model may cut off the optimum, so its bound proves nothing.
    Beside an .nl file go a .col and a .row file, with the names of its variables and constraints.

    \b
    Example:
      intframe export houses.csv --target price --method surrogate --budget 40000 --l2 0 -o model.lp
    """
    from intframe.api.export import check_format, pyomo_model, side_files, write_model
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.cli.terminal import warn
    from intframe.contract.notes import Notes

    path = Path(given["output"])
    check_format(path)
    flags, notes = Flags(given, side_files=side_files(path)), Notes()
    with progress("building the model") as shown:
        schema, rows, recipe = flags.training(notes, one_model=True)
        write_model(pyomo_model(schema, rows, recipe, notes, shown.report), path)
    warn(notes)
