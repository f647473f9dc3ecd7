"""Where the table is in a grid of cells: below any title, and without its empty rows and columns."""

from collections.abc import Iterator
from itertools import chain, dropwhile, islice

import numpy as np

from intframe.contract import Indices, InputError, setting
from intframe.io.column import Cells, spell
from intframe.io.heading import QUOTED_BLANK, Row, extent, first_row, take_head, without_end
from intframe.io.notation import decimal_shown
from intframe.io.options import ReadOptions
from intframe.io.table import Table

_BLOCK_CELLS = 2**16
"""How many cells are Python objects at one time."""


def grid_tables(
    separator: str | None, rows: Iterator[Row], source: str, options: ReadOptions, batch_cells: int | None
) -> Iterator[Table]:
    """The table in the rows of a text file, or of a sheet if there is no separator.

    It comes in batches of about `batch_cells` cells, or whole. There is always at least one.
    """
    header, notation, word = options.header, options.notation(separator), "line" if separator else "row"
    head = take_head(dropwhile(lambda row: not extent(row[1]) and (header or row[1] != QUOTED_BLANK), rows))
    if not head:
        raise InputError(f"{source} is empty{', but for what is skipped' * options.skips}.")
    start = 0 if options.header_row else first_row(head, header)
    titles = [spell(cell).strip() for cell in head[start][1]] if header else []
    body = head[start + header :]
    if separator == " " and titles[:1] == ["#"] and body and len(body[0][1]) < len(titles):
        del titles[0]  # The mark of a comment, which numpy puts before a header.
    needed = extent(titles) if header else max(extent(cells) for _, cells in body)
    width = len(titles) or max(len(cells) for _, cells in body)
    names = [title or f"c{i + 1}" for i, title in enumerate(titles or [""] * width)]
    untitled = frozenset(names) - frozenset(titles) if header else frozenset()
    notation.guesses.extend(
        f"{word.capitalize()} {place} is as wide as the table, but was skipped as a title or comment. "
        f"If it is the header, give {setting('header_row', place)}."
        for place, cells in head[:start]
        if extent(cells) == needed > 0
    )
    skipped = options.skip_rows * header
    written = {cell.strip() for _, cells in body[skipped:] for cell in cells[:100] if isinstance(cell, str)}
    notation.shown.update(filter(None, map(decimal_shown, written - set(notation.na))))

    data: Iterator[Row] = islice(chain(body, rows), skipped, None)
    if width == 1:  # A blank line that has a row below it is then a missing value.
        data = ((place, cells or [""]) for place, cells in without_end(data, 0, lambda row: row[1]))
    blocks = _blocks(data, width, needed, source, separator)
    while batch := list(islice(blocks, batch_cells and max(batch_cells // _BLOCK_CELLS, 1))):
        places, empty = np.concatenate([block[0] for block in batch]), sum(block[2] for block in batch)
        columns = [np.concatenate([block[1][:, i] for block in batch]) for i in range(width)]
        del batch
        kept = [i for i, name in enumerate(names) if name not in untitled or extent(columns[i])]
        named, cells = tuple(names[i] for i in kept), tuple(columns[i] for i in kept)
        yield Table(
            named, cells, places, word, notation, header, from_file=True, untitled=untitled, skipped=empty
        )


def _blocks(
    rows: Iterator[Row], width: int, needed: int, source: str, separator: str | None
) -> Iterator[tuple[Indices, Cells, int]]:
    """(k,) places and (k, width) cells at a time, and how many empty rows with cells were passed over.

    A row may have another length, if only blanks without a column name make the difference.
    """
    dtype = np.dtypes.StringDType() if separator else np.dtype(object)
    places: list[int] = []
    flat: list[object] = []
    empty = 0
    for place, cells in rows:
        if len(flat) >= _BLOCK_CELLS:
            yield np.array(places, np.intp), np.array(flat, dtype).reshape(-1, width), empty
            places, flat, empty = [], [], 0
        if not cells or (width > 1 and not (str(cells[0]).strip() or extent(cells))):
            empty += bool(cells)
            continue
        if len(cells) != width and (len(cells) < needed or extent(cells) > width):
            remedy = "Quote any cell that holds the separator" if len(cells) > width else "Complete it"
            raise InputError(
                f"{source} has {needed} column{'s' * (needed > 1)}, but line {place} has {len(cells)} "
                f"cell{'s' * (len(cells) > 1)}. {remedy}, or give {setting('sep')} if the split is wrong. "
                f"To pass over notes, give {setting('header_row')}, "
                f"{setting('skip_rows')} or {setting('skip_footer')}."
            )
        places.append(place)
        flat += cells if len(cells) == width else (cells + [""] * width)[:width]
    yield np.array(places, np.intp), np.array(flat, dtype).reshape(-1, width), empty
