"""Errors and warnings, and how to word them. A message says what was wrong, where, and what to do.

A setting is a keyword in Python, and a flag on the command line. A message holds both spellings between
private-use characters, and each front end keeps its own. `repr` escapes those characters, so a user's quoted
text cannot pose as a setting.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.util import find_spec
from typing import ParamSpec, TypeVar

from intframe.settings import flag

_BOTH = re.compile("\ue000([^\ue000-\ue002]*)\ue001([^\ue000-\ue002]*)\ue002")


class IntframeError(Exception):
    """The base of every error that intframe raises on purpose.

    Its text names each setting by its Python keyword. See `setting`.
    """

    @property
    def message(self) -> str:
        """The text with both spellings of each setting, to quote in another error or in a warning."""
        return super().__str__()

    def __str__(self) -> str:
        return with_keywords(self.message)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def with_flags(self) -> str:
        """Return the text with each setting named by its flag."""
        return with_flags(self.message)


class InputError(IntframeError, ValueError):
    """Bad data, options or usage. The command line exits with 2."""


class PluginError(InputError):
    """A plugin broke the contract. The command line exits with 2."""


class SolveError(IntframeError, RuntimeError):
    """No solution: the problem is infeasible, or the solver failed. The command line exits with 3."""


class InfeasibleError(SolveError):
    """No model meets the constraints."""


class IntframeWarning(UserWarning):
    """The result is usable, but there is something to know about it."""


def either(python: str, command_line: str) -> str:
    """Word a part of an error or a warning for each front end.

    Parameters
    ----------
    python, command_line : str
        What each caller reads. One may be empty, where only the other has a remedy.

    Returns
    -------
    str
        Text to put in the message.

    Examples
    --------
    >>> from intframe import InputError
    >>> print(InputError(f"Mend the cell{either('', ', or pass --na')}."))
    Mend the cell.
    """
    return f"\ue000{python}\ue001{command_line}\ue002"


def setting(keyword: str, value: object = None) -> str:
    """Name a setting in an error or a warning, so that each front end can spell it.

    Parameters
    ----------
    keyword : str
        The estimators' keyword.
    value : object, optional
        A value to show with it.

    Returns
    -------
    str
        Text to put in the message.

    Examples
    --------
    >>> from intframe import InputError
    >>> error = InputError(f"Give {setting('time_limit', 5)}.")
    >>> str(error), error.with_flags()
    ('Give time_limit=5.', 'Give --time-limit 5.')
    """
    if value is None or isinstance(value, bool):
        return either(keyword if value is None else f"{keyword}={value}", flag(keyword))
    shown = f"{value:g}" if isinstance(value, float) else value
    return either(f"{keyword}={repr(value) if isinstance(value, str) else shown}", f"{flag(keyword)} {shown}")


def first_few(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def did_you_mean(name: str, known: Iterable[str], what: str) -> str:
    """A sentence for someone who wrote an unknown name: the nearest known one, or else a list of `what`."""
    folded, name = {each.casefold(): each for each in known}, name.casefold()
    near = get_close_matches(name, folded, 1) or [each for each in folded if name and each.startswith(name)]
    if near:
        return f"Did you mean {folded[near[0]]!r}?"
    return f"The {what} are {first_few([repr(each[:60]) for each in folded.values()], 20)}."


def with_keywords(message: str) -> str:
    """The message for a Python caller."""
    return _BOTH.sub(r"\1", message)


def with_flags(message: str) -> str:
    """The message for the command line."""
    return _BOTH.sub(r"\2", message)


_MODULES = {"dask": "distributed", "excel": "python_calamine", "parquet": "pyarrow", "plot": "matplotlib"}


def has_extra(extra: str) -> bool:
    """Whether the extra is installed."""
    return find_spec(_MODULES[extra]) is not None


def require_extra(extra: str, purpose: str) -> None:
    """Refuse `purpose` unless the extra is installed.

    Parameters
    ----------
    extra : {"dask", "excel", "parquet", "plot"}
    purpose : str
        What needs it, as the subject of a sentence.
    """
    if not has_extra(extra):
        raise InputError(
            f"{purpose} needs the '{extra}' extra, which is not installed. "
            f'Run pip install ".[{extra}]" in a checkout of intframe.'
        )


def distinct(names: Iterable[str], mark: str = "_") -> tuple[str, ...]:
    """The names, each with as many marks added as it takes to differ from the earlier ones."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += mark
        found[name] = None
    return tuple(found)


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
