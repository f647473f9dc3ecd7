"""Where the table is in a grid of cells: below any title, and without its empty rows and columns."""

from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import Any

import numpy as np

from intframe.contract import Indices, InputError, setting
from intframe.data.files.column import Cells, spell
from intframe.data.files.heading import QUOTED_BLANK, Row, extent, first_row, take_head, without_end
from intframe.data.files.notation import decimal_shown, is_number, parse_number
from intframe.data.files.options import ReadOptions
from intframe.data.files.table import Table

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
    if header and not options.header_row:
        _refuse_data_as_header(titles, body, source, head[start][0])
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
    elif options.empty_rows:
        data = _without_padding(data, width, notation.guesses)
    else:
        data = (row for row in data if not _is_empty(row[1]))
    blocks = _blocks(data, width, needed, source, separator)
    while batch := list(islice(blocks, batch_cells and max(batch_cells // _BLOCK_CELLS, 1))):
        places = np.concatenate([block[0] for block in batch])
        columns = [np.concatenate([block[1][:, i] for block in batch]) for i in range(width)]
        del batch
        kept = [i for i, name in enumerate(names) if name not in untitled or extent(columns[i])]
        named, cells = tuple(names[i] for i in kept), tuple(columns[i] for i in kept)
        yield Table(named, cells, places, word, notation, header, from_file=True, untitled=untitled)


def _is_empty(cells: list[Any]) -> bool:
    return not cells or not (str(cells[0]).strip() or extent(cells))


def _without_padding(rows: Iterator[Row], width: int, warnings: list[str]) -> Iterator[Row]:
    """The rows but for blank lines, and for the run of empty rows that a spreadsheet leaves at the end."""
    empty: list[int] = []
    for place, cells in rows:
        if not _is_empty(cells):
            yield from ((held, [""] * width) for held in empty)
            yield place, cells
            empty.clear()
        elif cells:
            empty.append(place)
    if len(empty) < 3:
        yield from ((held, [""] * width) for held in empty)
    else:
        warnings.append(f"The {len(empty):,} empty rows at the end are padding, and get no prediction.")


def _refuse_data_as_header(titles: list[str], body: list[Row], source: str, place: int) -> None:
    """Refuse a header that has a number above each column of numbers, and one that could be among them.

    Whole numbers in rising order, as years are, count as names.
    """
    names = []
    for title, *cells in zip(
        titles, *(cells for _, cells in body[:50] if len(cells) == len(titles)), strict=True
    ):
        if not is_number(title):
            if any(is_number(spell(cell)) for cell in cells[:5]):
                return
            continue
        name, *values = (
            parse_number(spell(cell).strip(), decimal_shown(title) or ".") for cell in [title, *cells]
        )
        below = [value for value in values if value is not None]
        if (
            name is None
            or not below
            or not 2 * min(below) - max(below) <= name <= 2 * max(below) - min(below)
        ):
            return
        names.append(name)
    if names != sorted(set(names)) or not all(name.is_integer() for name in names):
        raise InputError(
            f"{source} starts with data, not with the names of its columns. Pass {setting('no_header')}, "
            f"which names them c1, c2, ... If those are the names, give {setting('header_row', place)}."
        )


def _blocks(
    rows: Iterator[Row], width: int, needed: int, source: str, separator: str | None
) -> Iterator[tuple[Indices, Cells]]:
    """(k,) places and (k, width) cells at a time.

    A row may have another length, if only blanks without a column name make the difference.
    """
    dtype = np.dtypes.StringDType() if separator else np.dtype(object)
    places: list[int] = []
    flat: list[object] = []
    for place, cells in rows:
        if len(flat) >= _BLOCK_CELLS:
            yield np.array(places, np.intp), np.array(flat, dtype).reshape(-1, width)
            places, flat = [], []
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
    yield np.array(places, np.intp), np.array(flat, dtype).reshape(-1, width)
