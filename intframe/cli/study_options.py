"""The flags of `compare` and `curve`, which are also the keys of a study file."""

import click

from intframe.cli import options
from intframe.cli.options import option

_RELATIVE = "of the width that sqrconf needs for a coverage of 90%"
_NUMBERS = options.Numbers(always=True)

running = options.together(
    option("--jobs", "N", "Processes; -1 for one on each core.  [default: 1]", int),
    option("--scheduler", "ADDRESS", "Run on the Dask cluster with this scheduler."),
)
table = options.together(
    options.target,
    option(
        "--methods",
        "A,B",
        "The methods. Each may carry options, penalties, solver and basis: surrogate:l2=0:basis=rbf.",
        options.Plugins("methods", "auto"),
    ),
    option("--splits", "N", "The number of 80/20 splits.  [default: 5]", int),
    option("--folds", "COLUMN", "Stored folds, in place of random splits."),
    click.option("--shuffle", is_flag=True, help="Split at random even if neighbouring rows are related."),
    options.model,
    options.reading,
)
one_goal = options.together(
    option("--metric", "NAME", "The test metric on which differences are tested."),
    options.goal,
    option("--relative-budget", "R", f"The budget, as a multiple {_RELATIVE}.", float),
)
budgets = options.together(
    option("--budgets", "B1,B2", "Mean widths.  [default: eight that suit the data]", _NUMBERS),
    option("--relative-budgets", "R1,R2", f"The budgets, as multiples {_RELATIVE}.", _NUMBERS),
)

KEYS = options.together(
    table,
    one_goal,
    budgets,
    running,
    *(option(name, None, "") for name in ("--file", "--name", "--title")),
    click.option("--tune-once", is_flag=True),
    click.option("--plugin", multiple=True),
)(click.Command("compare"))
"""Never run. Its flags are the keys of a study file, and it has the name that errors should refer to."""
