"""Warnings, gathered on the way and shown once at the end."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

from intframe.contract.errors import IntframeWarning, first_few, with_keywords

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


@dataclass
class Notes:
    """The warnings of one piece of work. Repeats merge, and their row counts add up across batches.

    A warning may be about a kind of trouble and a column. Three or more of one kind become one line.

    Attributes
    ----------
    rows : dict
        For each text, the number of rows that it holds for; 0 if it counts none.
    kinds : dict
        For each kind of trouble, the column behind each text.
    """

    rows: dict[str, int] = field(default_factory=dict)
    kinds: dict[str, dict[str, str]] = field(default_factory=dict)

    def add(self, text: str, rows: int, about: tuple[str, str] | None) -> None:
        """Note a warning, or more rows for it."""
        self.rows[text] = self.rows.get(text, 0) + rows
        if about:
            self.kinds.setdefault(about[0], {})[text] = about[1]

    def __iter__(self) -> Iterator[str]:
        lines = {text: text + self._counted(text) + "." * bool(rows) for text, rows in self.rows.items()}
        for columns in self.kinds.values():
            first, *others = sorted(columns, key=self.rows.__getitem__, reverse=True)
            if len(others) > 1:
                named = first_few([repr(columns[text]) + self._counted(text) for text in others])
                lines[first] += f" The same goes for the columns {named}."
                for text in others:
                    del lines[text]
        return iter(lines.values())

    def _counted(self, text: str) -> str:
        rows = self.rows[text]
        return f" ({rows} {'row' if rows == 1 else 'rows'})" if rows else ""


COLLECTOR: ContextVar[Notes] = ContextVar("COLLECTOR")
"""Where warnings go. Each thread has its own, and without one they are dropped."""


def note(*texts: str, about: tuple[str, str] | None = None) -> None:
    """Give warnings, each of whole sentences."""
    for text in texts:
        COLLECTOR.get(Notes()).add(text, 0, about)


def note_rows(text: str, rows: int, about: tuple[str, str] | None = None) -> None:
    """Warn that `text`, a sentence without its full stop, holds for `rows` more rows."""
    if rows:
        COLLECTOR.get(Notes()).add(text, int(rows), about)


def noted() -> list[str]:
    """The warnings so far."""
    return list(COLLECTOR.get(Notes()))


@contextmanager
def collecting() -> Iterator[Notes]:
    """Gather the warnings of a block or a function, apart from any others."""
    token = COLLECTOR.set(notes := Notes())
    try:
        yield notes
    finally:
        COLLECTOR.reset(token)


@contextmanager
def issuing_warnings(depth: int = 1) -> Iterator[None]:
    """Decorate a function so that its warnings are issued at its end, blamed on the code `depth` calls up."""
    with collecting() as notes:
        yield
    for text in notes:
        warnings.warn(with_keywords(text), IntframeWarning, stacklevel=3 + depth)


def sharing_warnings(items: Iterable[Value]) -> Iterator[Value]:
    """Yield the items, such as the targets of one table. A warning that they share counts its rows once."""
    counts = COLLECTOR.get(Notes()).rows
    before, most = dict(counts), dict[str, int]()
    for item in items:
        counts.update({text: before.get(text, 0) for text in counts})
        yield item
        most = {text: max(rows, most.get(text, 0)) for text, rows in counts.items()}
    counts.update(most)


def quietly(
    function: Callable[Arguments, Value], *args: Arguments.args, **keywords: Arguments.kwargs
) -> Value:
    """Call the function, and drop its warnings."""
    with collecting():
        return function(*args, **keywords)
