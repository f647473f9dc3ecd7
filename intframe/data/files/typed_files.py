"""Excel and Parquet files, whose cells have types of their own."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from intframe.contract import InputError, setting
from intframe.contract.extras import require_extra
from intframe.contract.limits import MAX_CELLS
from intframe.data.files.arrays import as_cells
from intframe.data.files.column import listed
from intframe.data.files.heading import QUOTED_BLANK, Row, extent
from intframe.data.files.options import ReadOptions
from intframe.data.files.spans import check_spans
from intframe.data.files.table import Table


def sheet_rows(content: bytes, source: str, options: ReadOptions) -> Iterator[Row]:
    """The rows of the chosen sheet, or else of the only visible one that holds more than a note."""
    require_extra("excel", "Reading an Excel file")
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
        names = visible if options.sheet is None else [_sheet_name(book.sheet_names, options.sheet, source)]
        check_spans(content, names, source)
        sheets = [found for found in map(book.get_sheet_by_name, names) if found.height]
        sheets = [found for found in sheets if found.height > 1 and found.width > 1] or sheets
        if len(sheets) > 1:
            tables = listed([found.name for found in sheets])
            raise InputError(
                f"{source} has tables in the sheets {tables}. Choose one with {setting('sheet')}."
            )
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else []
        merged = sheets[0].merged_cell_ranges if sheets else None
    except CalamineError as error:
        raise InputError(f"{source} is not a readable Excel file: {error}. Unpack or resave it.") from error
    # A value that is merged downwards belongs to each of its rows. A row that is otherwise empty stays so.
    for (top, left), (bottom, _) in merged or ():
        for cells in filter(extent, rows[top + 1 : bottom + 1]):
            cells[left : left + 1] = rows[top][left : left + 1]
    rows = rows[options.lines_above : max(len(rows) - options.skip_footer, 0)]
    return enumerate(([] if cells == QUOTED_BLANK else cells for cells in rows), options.lines_above + 1)


def _sheet_name(names: list[str], wanted: str, source: str) -> str:
    by_key = {str(number): name for number, name in enumerate(names, start=1)}
    by_key |= {name.strip().casefold(): name for name in names}
    key = wanted.strip().casefold()
    if key not in by_key:
        raise InputError(f"{source} has no sheet {wanted!r}. Its sheets are {listed(names)}.")
    return by_key[key]


def parquet_tables(
    file: BinaryIO, source: str, options: ReadOptions, batch_cells: int | None
) -> Iterator[Table]:
    """The table, in batches of about `batch_cells` cells, or whole. There is always at least one."""
    require_extra("parquet", "Reading a Parquet file")
    if options.skips:
        raise InputError(f"{source} is a Parquet file, which has no rows above or below its table to skip.")
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        names = tuple(name for name in parquet.schema_arrow.names if not name.startswith("__index_level_"))
        if batch_cells is None and parquet.metadata.num_rows * len(names) > MAX_CELLS:
            size = parquet.metadata.num_rows * len(names)
            raise InputError(f"{source} has {size:,} cells, and the limit is {MAX_CELLS:,}. Take a sample.")
        if batch_cells is None or not parquet.metadata.num_rows:
            batches: Any = [parquet.read(names, use_threads=False)]
        else:
            size = max(batch_cells // max(len(names), 1), 1)
            batches = parquet.iter_batches(size, columns=names, use_threads=False)
        # pandas notes what Parquet has no type for: the frame's index, and categories that are numbers.
        frame = parquet.schema_arrow.pandas_metadata or {}
        levels = frame.get("index_columns", ())
        # An index of evenly spaced integers is not stored, only described. A slice keeps a stale description.
        ranges = [one for one in levels if isinstance(one, dict) and one["name"] not in (None, *names)]
        count = parquet.metadata.num_rows
        ranges = [one for one in ranges if len(range(one["start"], one["stop"], one["step"])) == count]
        index = frozenset([name for name in levels if name in names] + [str(one["name"]) for one in ranges])
        declared = {field.name for field in parquet.schema_arrow if pa.types.is_dictionary(field.type)}
        declared |= {
            c.get("field_name") for c in frame.get("columns", ()) if c.get("pandas_type") == "categorical"
        }
        empty = Table((), (), np.arange(0), notation=options.notation(), from_file=True, index=index)
        empty, first = replace(empty, categorical=frozenset(declared)), 1
        for batch in batches:
            places = np.arange(first, first + batch.num_rows)
            for one in ranges:
                batch = batch.append_column(
                    str(one["name"]), pa.array(one["start"] + one["step"] * (places - 1))
                )
            cells = tuple(as_cells(c.to_pandas(integer_object_nulls=True), source) for c in batch.columns)
            yield replace(empty, columns=tuple(batch.column_names), cells=cells, places=places, stored=batch)
            first += batch.num_rows
    except InputError:
        raise
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{source} is not a readable Parquet file: {error} Copy it again.") from error
