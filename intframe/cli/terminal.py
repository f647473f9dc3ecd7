"""Results on standard output, and warnings on standard error. Users' text is never markup."""

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from intframe.cli import tell
from intframe.contract.notes import Notes
from intframe.contract.wording import with_flags
from intframe.data.files.writing import printable, send_result


def finish(document: Mapping[str, Any], notes: Notes, as_json: bool, show: Callable[[Any], None]) -> None:
    """Print a command's result, as JSON or through `show`, and its warnings."""
    warn(notes)
    if as_json:
        print_json({**document, "warnings": list(map(with_flags, notes))})
    else:
        show(document)


def warn(notes: Notes) -> None:
    """Print the warnings."""
    for text in notes:
        tell(f"Warning: {printable(with_flags(text))}")


def print_json(document: Mapping[str, Any]) -> None:
    """Print strict JSON, in which a number that is infinite or undefined is null."""
    _write(json.dumps(json.loads(json.dumps(document), parse_constant=lambda _: None), indent=2))


def cell(value: object) -> str:
    """A value as a person reads it."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return printable(value)


def joined(words: Sequence[str]) -> str:
    """A list in words: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def with_error(metrics: Mapping[str, Any], name: str) -> str:
    """A mean and its standard error."""
    mean, error = metrics.get(name), metrics.get(f"{name}_se")
    if mean is None or error is None or error <= 1e-6 * abs(mean):
        return cell(mean)
    return f"{cell(mean)} ±{cell(float(f'{error:.2g}'))}"


def width() -> int:
    """The columns that output may take."""
    return shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else 160


def say(text: str = "") -> None:
    """Print a paragraph."""
    _print(printable(text))


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]], words: int = 1) -> None:
    """Print a table whose first `words` columns are set left, and the rest right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    cells = [[Text(cell(value)) for value in row] for row in rows]
    table = Table(
        box=box.SIMPLE_HEAD if header else None, show_header=bool(header), show_edge=False, pad_edge=False
    )
    for position, name in enumerate(header or [""] * len(cells[0])):
        table.add_column(
            Text(printable(name)), justify="left" if position < words else "right", overflow="fold"
        )
    for row in cells:
        table.add_row(*row)
    _print(table)


def _print(content: Any) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, width=width())
    lines = "".join(segment.text for segment in console.render(content)).splitlines()
    _write("\n".join(line.rstrip() for line in lines))


def _write(text: str) -> None:
    with suppress(
        BrokenPipeError
    ):  # The reader has all that it wants, and the command still saves its files.
        send_result(text + "\n")
