"""The text of a comparison and of a curve."""

from collections.abc import Mapping
from typing import Any

from intframe.cli.terminal import cell, joined, print_table, say, width

_MAIN = (
    ("train", "misses"),
    *(("test", name) for name in ("coverage", "mean_width", "inside", "concordance")),
    *(("test", name) for name in ("accuracy", "certified_accuracy")),
)
"""The columns of the short comparison, where the methods have them."""


def print_comparison(document: dict[str, Any]) -> None:
    """Print a line for each method, and say which is best."""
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


def print_comparison_details(document: dict[str, Any]) -> None:
    """Print every metric with its standard error, and the tests."""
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
                [f"{side} {name.replace('_', ' ')}", *(_with_error(record[side], name) for record in records)]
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
        say(f"Friedman's test, which does not allow for shared rows, gives P = {cell(friedman['p_value'])}.")
        say(f"Mean ranks: {ranks}.")


def print_curve(document: dict[str, Any]) -> None:
    """Print a line for each method and budget."""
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
                *(_with_error(p[side], name) for side, name in columns),
                *map(p.get, proofs),
            ]
            for p in points
        ),
    )
    say(
        f"Means over the splits{' that did not fail' * failed}, ± one standard error."
        + " The bound is on the training error." * ("bound" in proofs)
    )


def _with_error(metrics: Mapping[str, Any], name: str) -> str:
    """A mean and its standard error."""
    mean, error = metrics.get(name), metrics.get(f"{name}_se")
    if mean is None or error is None or error <= 1e-6 * abs(mean):
        return cell(mean)
    return f"{cell(mean)} ±{cell(float(f'{error:.2g}'))}"
