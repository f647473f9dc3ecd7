"""The text of an evaluation."""

import re
from itertools import groupby
from typing import Any

from intframe.cli.terminal import cell, print_table, say


def print_report(document: dict[str, Any], level: float | None = None) -> None:
    """Print the metrics, with their confidence limits. `level` is the coverage that was asked for."""
    if level is not None and "coverage_high" in document and "groups" not in document:
        short = " That is lower than chance explains." * (document["coverage_high"] < level)
        mean_width = document.get("mean_width")
        say(
            f"{document['coverage']:.1%} of {document['rows']:,} rows are covered, where {100 * level:g}% "
            f"was asked for.{short}" + f" The mean width is {cell(mean_width)}." * (mean_width is not None)
        )
        say()
    numbers = (name for name, value in document.items() if not isinstance(value, str | list))
    names = [name for name in numbers if not name.endswith(("_low", "_high"))]

    def shown(entry: dict[str, Any], name: str) -> str:
        if f"{name}_low" not in entry:
            return cell(entry.get(name))
        return f"{cell(entry[name])} ({entry[name + '_low']:.3f} to {entry[name + '_high']:.3f})"

    if "groups" in document:
        entries = [*document["groups"], {**document, "value": "(all)"}]
        # Several levels side by side would not fit a terminal, so each has its own table.
        for position, (_, own) in enumerate(groupby(names, lambda name: re.findall(r"_[\d.]+$", name))):
            columns = list(own)
            if position:
                say()
            lines = ([entry["value"], *(shown(entry, name) for name in columns)] for entry in entries)
            print_table([document["by"], *columns], lines)
    else:
        print_table(None, ([name, shown(document, name)] for name in names), words=2)
    endless = any(document[name] is None for name in names)
    say("In brackets: 95% confidence limits." + " A dash is infinite or undefined." * endless)
    if document.get("classes"):
        say()
        print_table(list(document["classes"][0]), (list(entry.values()) for entry in document["classes"]))
