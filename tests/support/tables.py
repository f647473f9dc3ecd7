"""Small tables, read from files as a user's would be."""

import re
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from intframe.contract import InputError, Task
from intframe.contract.errors import COLLECTOR, Notes, with_flags
from intframe.data.reading import ReadOptions, read_table
from intframe.data.schema import learn_schema
from intframe.data.table import Roles


def table_from(content, **options):
    """The table in a file with this text or these bytes."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options))


def prepared(table, task=Task.PREDICTION_INTERVALS, **roles):
    """The schema, rows and joined warnings of a table or a file's text. The target is `y` by default."""
    notes = new_notes()
    table = table_from(table) if isinstance(table, str | bytes) else table
    schema, rows = learn_schema(
        table, Roles(**(roles if "lower" in roles else {"target": "y"} | roles)), task
    )
    return schema, rows, with_flags(" ".join(notes))


def encoded(schema, table):
    """The rows and joined warnings of new data."""
    notes = new_notes()
    rows = schema.encode(table_from(table) if isinstance(table, str) else table)
    return rows, with_flags(" ".join(notes))


@contextmanager
def refused(pattern):
    """Expect an error that matches on the command line, and that names no flag in Python."""
    with pytest.raises(InputError) as caught:
        yield
    assert re.search(pattern, caught.value.with_flags()), caught.value.with_flags()
    assert not re.search(r" \(?--[a-z]", str(caught.value)), str(caught.value)


def by_name(rows):
    """Each encoded feature as a list."""
    return dict(zip(rows.names, rows.features.T.tolist(), strict=True))


def one_column(*cells, sep=","):
    """A file whose column `x` holds these cells, beside a target."""
    return f"x{sep}y\n" + "".join(f'"{cell}"{sep}{row}\n' for row, cell in enumerate(cells))


def new_notes():
    """Start to collect warnings afresh."""
    COLLECTOR.set(notes := Notes())
    return notes
