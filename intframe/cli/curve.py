"""`intframe curve`."""

from typing import Any

import click

from intframe.cli import options
from intframe.cli.studies import check_table, report, study_flags


@click.command()
@click.argument("data")
@options.target
@click.option(
    "--budgets",
    metavar="B1,B2",
    type=options.Numbers(always=True),
    help="Mean widths.  [default: eight that suit the data]",
)
@study_flags
@options.model
@options.reading
@options.plot
@options.as_json
def curve(**given: Any) -> None:
    """Trace error against budget. Without --methods, for surrogate and direct.

    With exact, one search on each split serves all the budgets, and each point has a proved bound.

    \b
    Example:
      intframe curve houses.csv --target price --budgets 20000,40000,80000 --plot curve.png
    """
    from intframe.api.budget_curve import curve_of_table
    from intframe.api.parallel import Runner
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.contract.notes import Notes
    from intframe.contract.wording import with_flags

    flags, notes = Flags(given, prints_table=True), Notes()
    check_table(given)
    with progress("tracing") as shown:
        runner = Runner(given["jobs"], given["scheduler"], shown.report, shown.advance)
        findings = curve_of_table(flags.design(notes), given["budgets"], runner, notes).worded(with_flags)
    if flags.plot:
        from intframe.api.plots.studies import plot_curve

        plot_curve(findings.summary, flags.plot)
    report(findings, {"points": findings.summary}, notes, given, _print)


def _print(document: dict[str, Any]) -> None:
    from intframe.cli.terminal import print_table, say, with_error

    columns = [
        ("train", "error"),
        ("test", "error"),
        ("test", "mean_width"),
        ("test", "error_at_equal_width"),
    ]
    points = document["points"]
    failed = any(point["failed_splits"] for point in points)
    proofs = ["bound", "status"] if any(point["bound"] is not None for point in points) else []
    proofs += ["failed_splits"] * failed
    print_table(
        [
            "method",
            "budget",
            *(f"{side} {name.replace('_', ' ')}" for side, name in columns),
            *(name.replace("_", " ") for name in proofs),
        ],
        (
            [
                p["method"],
                p["budget"],
                *(with_error(p[side], name) for side, name in columns),
                *map(p.get, proofs),
            ]
            for p in points
        ),
    )
    say(
        f"Means over the splits{' that did not fail' * failed}, ± one standard error."
        + " The bound is on the training error." * ("bound" in proofs)
    )
