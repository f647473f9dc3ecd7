"""Tables as CSV or Parquet, at full precision and with text that stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from intframe.contract.extras import require_extra
from intframe.contract.notes import Notes
from intframe.data.files.column import spell
from intframe.data.files.notation import is_number

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def beside(
    kept: Mapping[str, Any], own: Mapping[str, Any], taken: Sequence[str], notes: Notes
) -> pd.DataFrame:
    """Columns of the input, then our `own`. One named like ours gets a name that is not `taken`."""
    import pandas as pd

    renamed = {}
    for column, values in kept.items():
        name = column
        while name in own or (name != column and name in taken):
            name += "_input"
        if name != column:
            notes.add(f"The kept column {column!r} is written as {name!r}, since a prediction has its name.")
        renamed[name] = values
    return pd.DataFrame({**renamed, **own})


def csv_text(batches: Iterable[pd.DataFrame], separator: str) -> Iterator[str]:
    """The text of each batch, the first with the header."""
    for number, batch in enumerate(batches):
        columns = [_spelled(column) for _, column in batch.items()]
        lines = [separator.join(_cell(str(name)) for name in batch.columns)] if number == 0 else []
        lines += map(separator.join, zip(*columns, strict=True))
        yield "".join((line or '""') + "\n" for line in lines)


def _spelled(column: pd.Series[Any]) -> list[str]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f" and len(column):
        values = column.to_numpy()
        # JSON's numbers are the shortest that read back exactly, and are made ten times faster than by repr.
        texts = msgspec.json.encode(values.tolist()).decode()[1:-1].split(",")
        for row in np.flatnonzero(~np.isfinite(values)):
            texts[row] = "" if np.isnan(values[row]) else str(values[row])
        return texts
    texts = list(map(spell, column.astype(object).where(column.notna(), "").tolist()))
    cells = {text: _cell(text) for text in set(texts)}
    return list(map(cells.__getitem__, texts))


def _cell(text: str) -> str:
    """Text as a CSV cell. An apostrophe goes before what a spreadsheet would run as a formula."""
    if _FORMULA.match(text) and len(text) > 1 and not is_number(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_parquet(batches: Iterable[pd.DataFrame], path: Path) -> None:
    """Write the batches as one Parquet file."""
    require_extra("parquet", "Writing a Parquet file")
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(batch, preserve_index=False, nthreads=1) for batch in batches)
    first = next(tables, pa.table({}))
    # pandas reads long integers with gaps as floats unless told, and cannot read Arrow's names of types.
    about = first.schema.pandas_metadata or {"columns": []}
    for column, field in zip(about["columns"], first.schema, strict=True):
        if column["numpy_type"].endswith(("[pyarrow]", "string")):
            integer = str(field.type).title().replace("Ui", "UI")
            column["numpy_type"] = integer if pa.types.is_integer(field.type) else "object"
    schema = first.schema.with_metadata({"pandas": msgspec.json.encode(about)} if first.num_columns else {})
    with pq.ParquetWriter(path, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))
