"""`intframe compare`."""

from typing import Any

import click

from intframe.cli import options
from intframe.cli.studies import check_table, report, study_flags

_MAIN = (
    ("train", "misses"),
    *(("test", name) for name in ("coverage", "mean_width", "inside", "concordance")),
    *(("test", name) for name in ("accuracy", "certified_accuracy")),
)
"""The columns of the short report, where the methods have them."""


@click.command()
@click.argument("data")
@options.target
@study_flags
@click.option("--metric", metavar="NAME", help="The test metric on which differences are tested.")
@options.goal
@options.model
@options.reading
@options.plot
@options.details
@options.as_json
def compare(**given: Any) -> None:
    """Fit several methods on the same splits, beside a constant.

    Without --methods, a point target compares exact, surrogate and direct. The time limit is for each fit.

    \b
    Example:
      intframe compare houses.csv --target price --budget 40000 --time-limit 5 --jobs 2
    """
    from intframe.api.comparison import compare_on_table
    from intframe.api.parallel import Runner
    from intframe.cli.flags import Flags
    from intframe.cli.progress import progress
    from intframe.contract.notes import Notes
    from intframe.contract.wording import with_flags

    flags, notes = Flags(given, prints_table=True), Notes()
    check_table(given)
    with progress("comparing") as shown:
        runner = Runner(given["jobs"], given["scheduler"], shown.report, shown.advance)
        findings = compare_on_table(flags.design(notes), runner, notes, given["metric"]).worded(with_flags)
    if flags.plot:
        from intframe.api.plots.studies import plot_comparison

        plot_comparison(findings.summary, flags.plot)
    show = _print_details if given["details"] else _print
    report(findings, {"methods": findings.summary, "tests": findings.tests}, notes, given, show)


def _print(document: dict[str, Any]) -> None:
    from intframe.cli.terminal import joined, print_table, say

    records, tests = document["methods"], document["tests"]
    wanted = dict.fromkeys([*_MAIN, *([("test", tests["metric"])] if tests else [])])
    columns = [(side, name) for side, name in wanted if any(r[side].get(name) is not None for r in records)]
    print_table(
        ["method", "status", *(f"{side} {name.replace('_', ' ')}" for side, name in columns)],
        ([r["method"], r["status"], *(r[side].get(name) for side, name in columns)] for r in records),
        words=2,
    )
    say()
    if tests and tests["differences"]:
        chances = {each["method"]: each["p_holm"] for each in tests["differences"]}
        worse = [method for method, chance in chances.items() if chance is not None and chance < 0.05]
        near = [method for method in chances if method not in worse]
        verdict = f" It is significantly better than {joined(worse)}." * bool(worse)
        verdict += f" Its difference from {joined(near)} may be chance." * bool(near)
        say(f"{tests['best']} has the best test {tests['metric'].replace('_', ' ')}.{verdict}")
        if tests["metric"] == "interval_mse":
            say("That measure is 0 anywhere in a target's interval, so it cannot show a bias from censoring.")
    say("These are means over the splits. --details prints every metric, with standard errors and tests.")


def _print_details(document: dict[str, Any]) -> None:
    from intframe.cli.terminal import cell, print_table, say, width, with_error

    records = document["methods"]
    lines: list[list[object]] = [
        ["status", *(record["status"] for record in records)],
        ["splits proved optimal", *(record["optimal_splits"] for record in records)],
        ["gap", *(None if record["gap"] is None else f"{record['gap']:.1%}" for record in records)],
        ["seconds", *(cell(record["seconds"] and round(record["seconds"], 2)) for record in records)],
    ]
    for side in ("train", "test"):
        known = (name for record in records for name, value in record[side].items() if value is not None)
        for name in dict.fromkeys(name for name in known if not name.endswith("_se")):
            lines.append(
                [f"{side} {name.replace('_', ' ')}", *(with_error(record[side], name) for record in records)]
            )
    per_table = max((width() - 25) // 18, 1)
    for first in range(0, len(records), per_table):
        shown = [record["method"] for record in records[first : first + per_table]]
        print_table(["", *shown], ([line[0], *line[1 + first : 1 + first + per_table]] for line in lines))
        say()
    say("Means over the splits, ± one standard error.")
    if document["tests"] and document["tests"]["differences"]:
        _print_tests(document["tests"])


def _print_tests(tests: dict[str, Any]) -> None:
    from intframe.cli.terminal import cell, print_table, say

    say()
    say(f"Difference in test {tests['metric'].replace('_', ' ')} from the best method, {tests['best']}:")
    print_table(
        ["method", "difference", f"{tests['confidence']:.0%} from", "to", "P", "P by Holm"],
        (list(each.values()) for each in tests["differences"]),
    )
    if tests["splits"] == 1:
        say("One split gives no intervals. Give more with --splits.")
    else:
        say("The intervals allow for the training rows that splits share.")
    friedman = tests["friedman"]
    if friedman:
        ranks = ", ".join(f"{label} {rank:.1f}" for label, rank in friedman["mean_ranks"].items())
        say(f"Friedman's test, which does not: P = {cell(friedman['p_value'])}. Mean ranks: {ranks}.")
