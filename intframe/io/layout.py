"""Where the table is in a grid of cells: below any title, and without its empty rows and columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from intframe.contract import Indices, InputError
from intframe.io.column import Cells, spell
from intframe.io.heading import HEAD_ROWS, QUOTED_BLANK, Row, extent, first_row
from intframe.io.notation import Notation, decimal_shown
from intframe.io.table import Table

_BLOCK_CELLS = 2**16
"""How many cells are Python objects at one time."""


@dataclass
class Grid:
    """The rows of a text file or a sheet.

    Attributes:
        source: the file's name, for messages.
        dtype: what holds the cells.
        skipped: the empty rows with cells that were passed over since the last batch.
    """

    rows: Iterator[Row]
    source: str
    place_word: str
    dtype: Any
    skipped: int = 0

    def tables(self, header: bool, notation: Notation, batch_cells: int | None) -> Iterator[Table]:
        """The table, in batches of about `batch_cells` cells, or whole. There is always at least one."""
        head = self._head(header)
        start = first_row(head, header)
        titles = [spell(cell).strip() for cell in head[start][1]] if header else []
        body = head[start + header :]
        if notation.separator == " " and titles[:1] == ["#"] and body and len(body[0][1]) < len(titles):
            del titles[0]  # The mark of a comment, which numpy puts before a header.
        needed = extent(titles) if header else max(extent(cells) for _, cells in body)
        width = len(titles) or max(len(cells) for _, cells in body)
        names = [title or f"c{i + 1}" for i, title in enumerate(titles or [""] * width)]
        untitled = frozenset(names) - frozenset(titles) if header else frozenset()
        notation.guesses.extend(
            f"{self.place_word.capitalize()} {place} is as wide as the table, but was skipped as a title or "
            "comment. If it belongs to the table, remove its comment mark or the empty row below it."
            for place, cells in head[:start]
            if extent(cells) == needed > 0
        )
        written = {cell.strip() for _, cells in body for cell in cells[:100] if isinstance(cell, str)}
        notation.shown.update(filter(None, map(decimal_shown, written - set(notation.na))))

        blocks = self._blocks(self._table_rows(chain(body, self.rows), width, needed), width)
        per_batch = None if batch_cells is None else max(batch_cells // _BLOCK_CELLS, 1)
        while batch := list(islice(blocks, per_batch)):
            places = np.concatenate([places for places, _ in batch])
            columns = [np.concatenate([cells[:, i] for _, cells in batch]) for i in range(width)]
            kept = [i for i, name in enumerate(names) if name not in untitled or extent(columns[i])]
            skipped, self.skipped = self.skipped, 0
            del batch
            yield Table(
                tuple(names[i] for i in kept),
                tuple(columns[i] for i in kept),
                places,
                self.place_word,
                notation,
                named=header,
                from_file=True,
                untitled=untitled,
                skipped=skipped,
            )

    def _head(self, header: bool) -> list[Row]:
        """The first rows, from the first that is not empty."""
        for row in self.rows:
            if extent(row[1]) or (row[1] == QUOTED_BLANK and not header):
                return [row, *islice(self.rows, HEAD_ROWS)]
        raise InputError(f"{self.source} is empty.")

    def _table_rows(self, rows: Iterator[Row], width: int, needed: int) -> Iterator[Row]:
        """The rows of data, each `width` long.

        With one column, an empty cell is a missing value, and so is a blank line that has a row below it.
        """
        blanks: list[int] = []
        for row in rows:
            place, cells = row
            if not cells:
                blanks += [place] * (width == 1)
            elif width > 1 and not (str(cells[0]).strip() or extent(cells)):
                self.skipped += 1
            else:
                if blanks:
                    yield from ((blank, [""]) for blank in blanks)
                    blanks = []
                yield row if len(cells) == width else (place, self._fitted(place, cells, width, needed))

    def _fitted(self, place: int, cells: list[Any], width: int, needed: int) -> list[Any]:
        """A row of another length, if only blanks without a column name make the difference."""
        if len(cells) < needed or extent(cells) > width:
            remedy = (
                "Quote any cell that holds the separator" if len(cells) > width else "Complete or delete it"
            )
            raise InputError(
                f"{self.source} has {needed} column{'s' * (needed > 1)}, but {self.place_word} {place} has "
                f"{len(cells)} cell{'s' * (len(cells) > 1)}. {remedy}, or pass --sep if the split is wrong."
            )
        return (cells + [""] * width)[:width]

    def _blocks(self, rows: Iterator[Row], width: int) -> Iterator[tuple[Indices, Cells]]:
        """(k,) places and (k, width) cells at a time. The first block may be empty, and so may the last."""
        first, size = True, max(_BLOCK_CELLS // width, 1)
        while True:
            places: list[int] = []
            flat: list[Any] = []
            for place, cells in islice(rows, size):
                places.append(place)
                flat += cells
            if places or first or self.skipped:
                yield np.array(places, dtype=np.intp), np.array(flat, dtype=self.dtype).reshape(-1, width)
            if len(places) < size:
                return
            first = False
