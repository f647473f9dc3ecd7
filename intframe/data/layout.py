"""Where the table is in a grid of cells: below any title, and without its empty rows and columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from intframe.contract import InputError
from intframe.data.column import Cells
from intframe.data.notation import Notation, decimal_shown, is_number
from intframe.data.table import Table

Row = tuple[int, list[Any]]
"""A row's number in its source, and its cells."""

HEAD_ROWS = 100
"""How many rows are looked at to find the layout."""

_BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class Grid:
    """The rows of a text file or a sheet that are not empty.

    Attributes:
        source: the file's name, for messages.
        dtype: what holds the cells.
    """

    rows: Iterator[Row]
    source: str
    place_word: str
    dtype: Any

    def tables(self, header: bool, notation: Notation, batch_cells: int | None) -> Iterator[Table]:
        """The table, in batches of about `batch_cells` cells, or whole. There is always at least one."""
        head = list(islice(self.rows, HEAD_ROWS))
        if not head:
            raise InputError(f"{self.source} is empty.")
        start = _first_row(head, header)
        titles = [str(cell).strip() for cell in head[start][1]] if header else []
        body = head[start + header :]
        width = max(len(titles), *(len(cells) for _, cells in body or head[start:]))
        needed = _extent(titles) if header else max(_extent(cells) for _, cells in body)
        names = [title or f"c{i + 1}" for i, title in enumerate(titles + [""] * (width - len(titles)))]
        untitled = frozenset(names) - frozenset(titles) if header else frozenset()
        written = {cell.strip() for _, cells in body for cell in cells[:200] if isinstance(cell, str)}
        notation.shown.update(filter(None, map(decimal_shown, written - set(notation.na))))
        blocks = self._blocks(chain(body, self.rows), len(titles) or width, needed)
        names = names[: len(titles) or width]
        per_batch = None if batch_cells is None else max(batch_cells // _BLOCK_CELLS, 1)
        while batch := list(islice(blocks, per_batch)):
            places = np.concatenate([places for places, _ in batch])
            columns = {i: np.concatenate([cells[:, i] for _, cells in batch]) for i in range(len(names))}
            kept = [i for i in columns if (names[i] not in untitled and i < needed) or _extent(columns[i])]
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
            )

    def _blocks(self, rows: Iterator[Row], width: int, needed: int) -> Iterator[tuple[Cells, Cells]]:
        """(k,) places and (k, width) cells at a time, so that few cells are Python objects at once."""
        first = True
        while True:
            places: list[int] = []
            flat: list[Any] = []
            for place, cells in islice(rows, max(_BLOCK_CELLS // width, 1)):
                places.append(place)
                flat += cells if len(cells) == width else self._fitted(place, cells, width, needed)
            if not (places or first):
                return
            first = False
            yield np.array(places, dtype=np.intp), np.array(flat, dtype=self.dtype).reshape(-1, width)

    def _fitted(self, place: int, cells: list[Any], width: int, needed: int) -> list[Any]:
        """A row of another length, if only blanks without a column name make the difference."""
        if len(cells) < needed or _extent(cells) > width:
            remedy = (
                "Quote any cell that holds the separator" if len(cells) > width else "Complete or delete it"
            )
            raise InputError(
                f"{self.source} has {needed} columns, but {self.place_word} {place} has {len(cells)} "
                f"cell{'s' * (len(cells) > 1)}. {remedy}, or pass --sep if the columns were split wrongly."
            )
        return (cells + [""] * width)[:width]


def _extent(cells: Sequence[Any] | Cells) -> int:
    """The length of a row or column without its blank end."""
    return next((i + 1 for i in range(len(cells) - 1, -1, -1) if str(cells[i]).strip()), 0)


def _filled(cells: list[Any]) -> list[str]:
    return [text for cell in cells if (text := str(cell).strip())]


def _first_row(head: list[Row], header: bool) -> int:
    """The position of the header, or of the first row of data. What is above it is a title.

    A title is narrower than the table, or set apart from a header of words by an empty row.
    """
    filled = [_filled(cells) for _, cells in head]
    wordy = [not any(map(is_number, cells)) for cells in filled]
    if not header:
        wide = max(map(len, filled)) > 1
        titles = (
            wide and len(cells) == 1 and wordy[i] and _extent(head[i][1]) == 1
            for i, cells in enumerate(filled)
        )
        return next(i for i, is_title in enumerate(titles) if not is_title)
    extents = [_extent(cells) for _, cells in head]
    counts = Counter(extent for extent, words in zip(extents, wordy, strict=True) if not words or all(wordy))
    usual = max(counts, key=lambda extent: (counts[extent], extent))
    data = next(i for i, extent in enumerate(extents) if extent == usual and (not wordy[i] or all(wordy)))
    full = [i for i in range(data + 1) if extents[i] >= usual and 2 * len(filled[i]) >= usual]
    full = [i for i in full if len(filled[i]) > 1] or full or [0]
    start = full[0]
    for i in full[1:]:
        if (
            wordy[i]
            and not all(wordy)
            and (head[i][0] > head[i - 1][0] + 1 or filled[start][0].startswith("#"))
        ):
            start = i
    if start and not wordy[start] and wordy[start - 1] and 2 * len(filled[start - 1]) > usual:
        return start - 1
    return start
