"""Results on standard output, and warnings on standard error. Users' text is never markup."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

BAD_INPUT, NO_SOLUTION, INTERRUPTED = 2, 3, 130


def finish(document: Mapping[str, Any], show: Callable[..., None] | None = None, *arguments: Any) -> None:
    """Print the running command's warnings and its result: as JSON under --json, or else through `show`.

    `show` gets the record of each of several targets, and then what holds for all of them together.
    Under `-o -` the command's table is on standard output already, so only the warnings are printed.
    """
    from intframe.contract.errors import with_flags
    from intframe.contract.notes import noted

    given, warnings = click.get_current_context().params, list(map(with_flags, noted()))
    for text in warnings:
        tell(f"Warning: {cell(text)}")
    if given.get("as_json"):
        print_json({**document, "warnings": warnings})
    elif show and given.get("output") != "-":
        for target, record in document.get("targets", {}).items():
            say(f"The target {target}:")
            show(record, *arguments)
            say()
        if document.keys() != {"targets"}:
            show(document, *arguments)


def tell(line: str) -> None:
    """Print a line to standard error. If that cannot be written, the work goes on without it."""
    try:
        click.echo(line, err=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: Any) -> None:
    """Drop what a failed stream still holds. Python would try again at exit, and change the exit code."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(document: Mapping[str, Any]) -> None:
    """Print strict JSON, in which a number that is infinite or undefined is null."""
    click.get_current_context().meta["json"] = False  # No error may add a second document.
    _write(json.dumps(json.loads(json.dumps(document), parse_constant=lambda _: None), indent=2))


def print_error(kind: str, message: str) -> None:
    """Under --json, print an error as the command's document, if standard output can still be written."""
    if click.get_current_context().meta.get("json"):
        with suppress(ValueError):
            print_json({"error": {"kind": kind, "message": message}})


def cell(value: object) -> str:
    """A value as a person reads it, with any control characters written out."""
    from intframe.api import tables

    return tables.cell(value)


def width() -> int:
    """The columns that output may take."""
    return shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else 160


def say(text: str = "") -> None:
    """Print a paragraph."""
    _print(cell(text))


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]], words: int = 1) -> None:
    """Print a table whose first `words` columns are set left, and the rest right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    cells, rule = [[Text(cell(value)) for value in row] for row in rows], box.SIMPLE_HEAD if header else None
    table = Table(box=rule, show_header=bool(header), show_edge=False, pad_edge=False)
    for position, name in enumerate(header or [""] * len(cells[0])):
        table.add_column(Text(cell(name)), justify="left" if position < words else "right", overflow="fold")
    for row in cells:
        table.add_row(*row)
    _print(table)


def _print(content: Any) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, width=width())
    lines = "".join(segment.text for segment in console.render(content)).splitlines()
    _write("\n".join(line.rstrip() for line in lines))


def _write(text: str) -> None:
    from intframe.data.writing import send_result

    with suppress(BrokenPipeError):  # A reader such as `head` may stop early. The files are still saved.
        send_result(text + "\n")
