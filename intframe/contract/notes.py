"""Warnings, gathered on the way and shown once at the end."""

import warnings
from collections.abc import Iterator

from intframe.contract.errors import IntframeWarning
from intframe.contract.wording import with_keywords


class Notes:
    """The warnings of one piece of work. Repeats merge, and their row counts add up across batches."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}

    def add(self, *texts: str) -> None:
        """Note whole sentences."""
        for text in texts:
            self._rows.setdefault(text, 0)

    def count(self, text: str, rows: int) -> None:
        """Note that `text`, a sentence without its full stop, holds for `rows` more rows."""
        if rows:
            self._rows[text] = self._rows.get(text, 0) + int(rows)

    def __iter__(self) -> Iterator[str]:
        for text, rows in self._rows.items():
            yield f"{text} ({rows} {'row' if rows == 1 else 'rows'})." if rows else text

    def warn(self, depth: int = 1) -> None:
        """Issue each note as an `IntframeWarning`, blamed on the code `depth` calls above the caller."""
        for text in self:
            warnings.warn(with_keywords(text), IntframeWarning, stacklevel=2 + depth)
