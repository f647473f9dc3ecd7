"""What the user says about a file."""

from dataclasses import dataclass
from typing import Literal

from intframe.contract import InputError, setting
from intframe.data.files.notation import Notation


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is None is found out from the file.

    Attributes
    ----------
    sheet
        A sheet's name, or its number from 1.
    header
        Whether a row names the columns. If not, they are c1, c2, ...
    na
        Further spellings of "missing".
    dates
        The order in dates like 01/02/2024.
    header_row
        The header's line or row, from 1.
    skip_rows
        How many lines to pass over under the header, or at the top if there is none.
    skip_footer
        How many lines to pass over, back from the last that is not blank.
    empty_rows
        Whether a row of empty cells is kept, as it is where each row gets a prediction.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool = True
    na: tuple[str, ...] = ()
    dates: Literal["day-first", "month-first"] | None = None
    header_row: int | None = None
    skip_rows: int = 0
    skip_footer: int = 0
    empty_rows: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{setting('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.header_row is not None and not self.header:
            raise InputError(f"Without a header, give {setting('skip_rows')}, not {setting('header_row')}.")

    @property
    def lines_above(self) -> int:
        """How many lines at the top are known to be no part of the table."""
        return (self.header_row or 1) - 1 if self.header else self.skip_rows

    @property
    def skips(self) -> bool:
        """Whether any lines are to be passed over."""
        return bool(self.header_row or self.skip_rows or self.skip_footer)

    def notation(self, separator: str | None = None) -> Notation:
        """What these options say about the way values are written."""
        day_first = None if self.dates is None else self.dates == "day-first"
        return Notation(separator, self.decimal, day_first, tuple(text.strip() for text in self.na))
