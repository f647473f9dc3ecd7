"""How far the sheets of an xlsx file reach. The reader allocates that whole rectangle before it returns."""

import io
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from intframe.contract import InputError
from intframe.contract.limits import MAX_SHEET_CELLS

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]{1,3})(\d{1,7})["'][^>]*(?<!/)>(?!</)""")


def check_spans(content: bytes, names: Sequence[str], source: str) -> None:
    """Refuse a workbook if one of these sheets is huge but nearly empty, as a stray cell makes it."""
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            for name, member in _members(archive):
                if name in names:
                    _check_span(archive.open(member), f"The sheet {name!r} of {source}")
    except (BadZipFile, KeyError, ElementTree.ParseError, zlib.error, EOFError, RuntimeError):
        return  # It is another kind of workbook, or a damaged one, which the reader reports.


def _members(archive: ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's name, and its file in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
        yield sheet.attrib["name"], str(PurePosixPath("/xl", targets[link])).removeprefix("/")


def _check_span(xml: IO[bytes], sheet: str) -> None:
    # The size that a sheet declares counts cells that are only formatted, so the filled ones are sought.
    filled, rest = 0, b""
    last_rows: dict[bytes, bytes] = {}
    for chunk in iter(lambda: xml.read(2**20), b""):
        text = rest + chunk
        cells = _FILLED_CELL.findall(text)
        filled, rest = filled + len(cells), text[-200:]  # A cell may straddle two chunks.
        last_rows.update(cells)
    ends = [(letters.decode(), int(row)) for letters, row in last_rows.items()] or [("A", 1)]
    lowest, rightmost = max(ends, key=lambda end: end[1]), max(ends, key=lambda end: (len(end[0]), end[0]))
    width = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(rightmost[0])))
    if lowest[1] * width > max(MAX_SHEET_CELLS, 20 * filled):
        cells = [f"{letters}{row}" for letters, row in dict.fromkeys([lowest, rightmost])]
        raise InputError(
            f"{sheet} has about {filled:,} filled cells, but reaches as far as {' and '.join(cells)}. "
            f"A sheet so empty may span {MAX_SHEET_CELLS:,} cells. Delete what lies outside the table."
        )
