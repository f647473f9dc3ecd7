"""One column of a table, and its cells as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Indices, InputError, Mask, either
from intframe.contract.dataset import name_places
from intframe.data.files.notation import MISSING, Notation, spell_number

Cells = NDArray[Any]
"""(n,) text, numbers, dates, or objects where these are mixed."""

_CONTAINERS = {dict, list, set, tuple, complex, np.ndarray}


class CellTypeError(InputError, TypeError):
    """A cell holds something that is neither text, a number nor a date."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells, with what it takes to read them and to point at one.

    Attributes
    ----------
    categorical
        Whether the source itself declares the cells to be categories.
    """

    name: str
    cells: Cells
    places: Indices
    place_word: str
    notation: Notation
    categorical: bool = False

    @cached_property
    def distinct(self) -> tuple[list[str], Indices]:
        """The different texts, without the spaces around them, and (n,) each row's position among them."""
        if self.cells.dtype.kind in "fiubM":
            values, positions = np.unique(self.cells, return_inverse=True)
            values = values.astype("datetime64[us]") if values.dtype.kind == "M" else values
            return [spell(value) for value in values.tolist()], positions
        texts = self.cells.tolist()
        types: set[type] = {str} if self.cells.dtype.kind == "T" else set(map(type, texts))
        if types == {str, type(None)}:
            texts = [text or "" for text in texts]
        elif types != {str}:
            self._refuse_containers(types & _CONTAINERS)
            texts = [spell(cell) for cell in texts]
        words: dict[str, int] = {}
        codes = {text: words.setdefault(text.strip(), len(words)) for text in dict.fromkeys(texts)}
        return list(words), np.fromiter(map(codes.__getitem__, texts), np.intp, len(texts))

    def absent_words(self, spellings: frozenset[str] = MISSING) -> Mask:
        """Which of the different texts spell "missing"."""
        own = self.notation.na
        return np.array([word.lower() in spellings or word in own for word in self.distinct[0]], dtype=bool)

    def absent(self, spellings: frozenset[str] = MISSING) -> Mask:
        """(n,) the cells that spell "missing"."""
        return self.absent_words(spellings)[self.distinct[1]]

    def refuse_strays(self, strays: Mask, kind: str) -> None:
        """Refuse the marked cells, which should each be `kind`."""
        if not np.count_nonzero(strays):
            return
        if strays.all() and len(self.distinct[0]) > 1:
            raise InputError(
                f"Column {self.name!r} has {self.quote(strays)} where {kind} is expected, and every other "
                "row has such a text too. Check that it is the right column, and how it is written."
            )
        value, layout = self.quote(strays), self.advice_on_layout(strays)
        flags = either("", f" or pass --na {value}{'. ' * bool(layout)}{layout}")
        raise InputError(
            f"Column {self.name!r} has {value} where {kind} is expected, in {self.where(strays)}. "
            f"Correct it. If it means missing, blank it{flags}."
        )

    def advice_on_layout(self, strays: Mask) -> str:
        """The flag that passes over the marked cells, if they are just the first or the last few rows."""
        rows = np.flatnonzero(strays)
        if rows[-1] < 3 and rows[-1] == len(rows) - 1:
            count = self.places[rows[-1]] - self.places[0] + 1
            return f"If it is no data, but units for instance, pass --skip-rows {count}"
        if rows[0] >= max(len(strays) - 5, 3):
            count = self.places[-1] - self.places[rows[0]] + 1
            return f"If it is a total or a note, pass --skip-footer {count}"
        return ""

    def where(self, rows: Mask) -> str:
        """The marked rows, in words."""
        return name_places(self.place_word, np.unique(self.places[rows]))

    def quote(self, rows: Mask) -> str:
        """The first marked cell, for a message."""
        return quoted(spell(self.cells[int(rows.argmax())]).strip())

    def _refuse_containers(self, types: set[type]) -> None:
        if types:
            rows = np.array([type(cell) in types for cell in self.cells])
            raise CellTypeError(
                f"Column {self.name!r} holds a {type(self.cells[rows.argmax()]).__name__} in "
                f"{self.where(rows)}, but each cell of that argument must be a string, a number or a date."
            )


def spell(cell: object) -> str:
    """A cell of any type as text, which is blank if the cell is missing."""
    if isinstance(cell, float | np.floating):
        return spell_number(float(cell))
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)


def quoted(text: str) -> str:
    """A user's text, shortened and with control characters escaped, for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(quoted, names[:12])) + more
