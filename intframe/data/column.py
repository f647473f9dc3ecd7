"""One column of a table, read as text or as numbers."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, InputError, Mask
from intframe.data.dataset import name_places
from intframe.data.notation import MISSING, NO_NUMBER, Notation, decimal_shown, parse_number, spell_number

Cells = NDArray[Any]
"""(n,) text, numbers, dates, or objects where these are mixed."""

TEXT = np.dtypes.StringDType()


class CellTypeError(InputError, TypeError):
    """A cell holds something that is neither text, a number nor a date."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells, with what it takes to read them and to point at one.

    Attributes:
        categorical: whether the source itself declares the cells to be categories.
    """

    name: str
    cells: Cells
    places: Indices
    place_word: str
    notation: Notation
    categorical: bool = False

    @cached_property
    def text(self) -> list[str]:
        """Each cell's own text."""
        if self.cells.dtype.kind in "TU":
            return list(self.cells.tolist())
        cells = self.cells.astype("datetime64[us]") if self.cells.dtype.kind == "M" else self.cells
        return [self._spell(cell) for cell in cells.tolist()]

    @cached_property
    def distinct(self) -> tuple[list[str], Indices]:
        """The different texts, without the spaces around them, and (n,) each row's position among them."""
        words: dict[str, int] = {}
        codes = {text: words.setdefault(text.strip(), len(words)) for text in dict.fromkeys(self.text)}
        return list(words), np.fromiter(map(codes.__getitem__, self.text), np.intp, len(self.text))

    def absent(self, spellings: frozenset[str] = MISSING) -> Mask:
        """(n,) the cells that spell "missing"."""
        words, codes = self.distinct
        return np.array([self._is_absent(word, spellings) for word in words], dtype=bool)[codes]

    def numbers(self, decimal: str | None = None) -> Array:
        """(n,) the cells as numbers, NaN where missing. `decimal` is the training file's mark."""
        values, strays = self.parse(decimal)
        self.refuse_strays(strays, "a number")
        return values

    def parse(self, decimal: str | None = None) -> tuple[Array, Mask]:
        """(n,) the numbers, NaN where there is none, and (n,) the cells that hold something else."""
        strays = np.zeros(len(self.cells), dtype=bool)
        if self.cells.dtype.kind in "fiub":
            values = self.cells.astype(np.float64, copy=False)
        elif (plain := self._plain_numbers()) is not None:
            values = plain
        else:
            values, strays = self._written_numbers(decimal)
        mark = self.notation.decimals.get(self.name, ".")
        for text in self.notation.na:
            code = parse_number(text, ".") if decimal_shown(text) == "." else parse_number(text, mark)
            if code is not None:
                values = np.where(values == code, np.nan, values)
        return values, strays

    def refuse_strays(self, strays: Mask, kind: str) -> None:
        """Refuse the marked cells, which should each be `kind`."""
        if strays.any():
            value = self.quote(strays)
            raise InputError(
                f"Column {self.name!r} has {value} where {kind} is expected, in {self.where(strays)}. "
                f"Correct it, or if it stands for a missing value, blank it or pass --na {value}."
            )

    def where(self, rows: Mask) -> str:
        """The marked rows, in words."""
        return name_places(self.place_word, self.places[rows])

    def quote(self, rows: Mask) -> str:
        """The first marked cell, for a message."""
        return quoted(self.text[int(rows.argmax())].strip())

    def _is_absent(self, word: str, spellings: frozenset[str]) -> bool:
        return word.lower() in spellings or word in self.notation.na

    def _plain_numbers(self) -> Array | None:
        """The quick way, for a column that Python can read as it stands and that leaves no doubt."""
        notation = self.notation
        if self.cells.dtype.kind != "T":
            return None
        try:
            values = self.cells.astype(np.float64)
        except ValueError:
            return None
        if (np.strings.find(self.cells, "_") >= 0).any():
            return None
        mark = notation.decimal or notation.decimals.get(self.name)
        if mark != "." and len(dotted := np.flatnonzero(np.strings.find(self.cells, ".") >= 0)):
            if mark or not any(decimal_shown(self.cells[row].strip()) for row in dotted[:100]):
                return None
            notation.decimals[self.name] = "."
        return values

    def _written_numbers(self, trained: str | None) -> tuple[Array, Mask]:
        words, codes = self.distinct
        absent = np.array([self._is_absent(word, NO_NUMBER) for word in words], dtype=bool)
        if {word.lower() for word, gone in zip(words, absent, strict=True) if not gone} <= {"true", "false"}:
            truths = np.where(absent, np.nan, [word.lower() == "true" for word in words])
            return truths[codes], np.zeros(len(codes), dtype=bool)
        typed = np.zeros(len(codes), dtype=bool)
        if self.cells.dtype.kind == "O":
            typed = np.array([isinstance(cell, Real | Decimal) for cell in self.cells], dtype=bool)
        written = [words[code] for code in np.unique(codes[~typed]) if not absent[code]]
        mark = self._decimal(written, trained)
        values = np.array([parse_number(word, mark) for word in words], dtype=np.float64)
        values = np.where(absent, np.nan, values)[codes]
        values[typed] = self.cells[typed].astype(np.float64)
        return values, np.isnan(values) & ~absent[codes]

    def _decimal(self, words: list[str], trained: str | None) -> str:
        """The decimal mark: as stated, as most of the column shows, or as the rest of the file suggests."""
        notation = self.notation
        mark = notation.decimal or notation.decimals.get(self.name)
        if mark is None:
            marked = [word for word in words if "." in word or "," in word]
            votes = Counter(filter(None, map(decimal_shown, marked[:: len(marked) // 1000 + 1])))
            if votes:
                mark = "," if votes[","] > votes["."] else "."
            elif doubtful := next((word for word in marked if parse_number(word, ".") is not None), None):
                mark = notation.presume_decimal(doubtful, trained) or self._refuse_doubt(doubtful)
            else:
                return "."
        notation.decimals[self.name] = mark
        return mark

    def _refuse_doubt(self, word: str) -> str:
        words, codes = self.distinct
        point, comma = (spell_number(parse_number(word, mark) or 0.0) for mark in ".,")
        raise InputError(
            f"Column {self.name!r} has {word!r} in {self.where(codes == words.index(word))}, which is "
            f"{point} with a decimal point and {comma} with a decimal comma. "
            "Say which with --decimal . or --decimal , (in Python, convert the column to numbers)."
        )

    def _spell(self, cell: object) -> str:
        if isinstance(cell, float | np.floating):
            return spell_number(float(cell))
        if isinstance(cell, datetime):
            return cell.isoformat(" ").removesuffix(" 00:00:00")
        if isinstance(cell, bytes):
            return cell.decode(errors="backslashreplace")
        if isinstance(cell, dict | list | set | tuple | complex | np.ndarray):
            rows = np.array([other is cell for other in self.cells])
            raise CellTypeError(
                f"Column {self.name!r} holds a {type(cell).__name__} in {self.where(rows)}, "
                "but each cell of that argument must be a string, a number or a date."
            )
        return "" if cell is None else cell.isoformat() if isinstance(cell, date | time) else str(cell)


def quoted(text: str) -> str:
    """A user's text, shortened and with control characters escaped, for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
