"""Warnings, gathered on the way and shown once at the end."""

import warnings
from collections.abc import Iterator

from intframe.contract.errors import IntframeWarning, first_few, with_keywords


class Notes:
    """The warnings of one piece of work. Repeats merge, and their row counts add up across batches.

    A warning may be `about` a kind of trouble and a column. Three or more of one kind become one line.
    """

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}
        self._kinds: dict[str, dict[str, str]] = {}

    def add(self, *texts: str, about: tuple[str, str] | None = None) -> None:
        """Note whole sentences."""
        for text in texts:
            self._rows.setdefault(text, 0)
            if about:
                self._kinds.setdefault(about[0], {})[text] = about[1]

    def count(self, text: str, rows: int, about: tuple[str, str] | None = None) -> None:
        """Note that `text`, a sentence without its full stop, holds for `rows` more rows."""
        if rows:
            self.add(text, about=about)
            self._rows[text] += int(rows)

    def __iter__(self) -> Iterator[str]:
        lines = {text: text + self._counted(text) + "." * bool(rows) for text, rows in self._rows.items()}
        for columns in self._kinds.values():
            first, *others = sorted(columns, key=self._rows.__getitem__, reverse=True)
            if len(others) > 1:
                named = first_few([repr(columns[text]) + self._counted(text) for text in others])
                lines[first] += f" The same goes for the columns {named}."
                for text in others:
                    del lines[text]
        return iter(lines.values())

    def _counted(self, text: str) -> str:
        rows = self._rows[text]
        return f" ({rows} {'row' if rows == 1 else 'rows'})" if rows else ""

    def warn(self, depth: int = 1) -> None:
        """Issue each note as an `IntframeWarning`, blamed on the code `depth` calls above the caller."""
        for text in self:
            warnings.warn(with_keywords(text), IntframeWarning, stacklevel=2 + depth)
