"""Text files: from bytes to rows of cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

from intframe.contract import InputError
from intframe.io.heading import HEAD_ROWS, Row
from intframe.io.notation import is_number

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_PADDING = re.compile(r" *([,;\t|\r\n]) *")
_SAMPLE_CHARACTERS = 20_000
_END = "\0"
"""A line added after the last. If it ends up inside a cell, a quote was left open."""


def detect_encoding(sample: bytes, source: str) -> str:
    """The encoding of a file that starts with `sample`."""
    import chardet

    encoding = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{source} is neither a table in UTF-8, UTF-16 or Windows-1252, nor a gzip, Excel or Parquet "
            "file. If it is text, pass --encoding, such as utf-16-le."
        )
    return "utf-8" if encoding == "ascii" else encoding


def detect_separator(lines: list[str], header: bool) -> str:
    """What parts the cells of these lines. A single column, which has none, is read as tab-separated.

    Spaces that only pad cells are taken out of the sample, or they would be taken for the separator.
    """
    from clevercsv import Detector

    whole_lines = io.StringIO("".join(lines), newline="").readlines(_SAMPLE_CHARACTERS)
    sample = _PADDING.sub(r"\1", "".join(whole_lines)[: 2 * _SAMPLE_CHARACTERS])
    dialect = Detector().detect(sample, delimiters=_candidates(lines, header))
    return (dialect and dialect.delimiter) or "\t"


def _candidates(lines: list[str], header: bool) -> list[str]:
    """The separators on offer. In a single column, 1,5 and Very Good are one cell each."""
    one_number = header and "," not in lines[0] and all(map(is_number, lines[1:]))
    spaced = any(
        is_number(word.strip('"')) for line in lines[1:][-3:] or lines if " " in line for word in line.split()
    )
    return [";", "\t", "|"] + [","] * (not one_number) + [" "] * spaced


def read_rows(
    stream: BinaryIO, source: str, encoding: str, separator: str | None, header: bool
) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows."""
    lines = _lines(stream, source, encoding)
    head = list(islice(lines, HEAD_ROWS)) or [""]
    head[0] = head[0].removeprefix("\N{BYTE ORDER MARK}")
    if damaged := [number for number, line in enumerate(head, start=1) if "\0" in line]:
        raise InputError(
            f"{source} has a NUL byte in line {damaged[0]}. Remove it, or pass --encoding if this is UTF-16."
        )
    if head[0].lower().startswith("sep=") and len(head[0].rstrip("\r\n")) == 5:
        separator, head[0] = separator or head[0][4], "\n"
    separator = (
        detect_separator(head, header) if separator is None else _SEPARATOR_NAMES.get(separator, separator)
    )
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--sep must be one character, 'tab' or 'space', not {separator!r}.")
    return separator, _rows(chain(head, lines), source, separator)


def _lines(stream: BinaryIO, source: str, encoding: str) -> Iterator[str]:
    try:
        yield from io.TextIOWrapper(stream, encoding, newline="")
    except LookupError as error:
        raise InputError(f"--encoding {encoding!r} is unknown. Try utf-8, utf-16 or cp1252.") from error
    except UnicodeError as error:
        raise InputError(
            f"{source} is not all {encoding} text. Name its encoding with --encoding."
        ) from error


def _rows(lines: Iterable[str], source: str, separator: str) -> Iterator[Row]:
    """The rows. A blank line has no cells, which tells it from one quoted empty cell."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    line = ""

    def watched() -> Iterator[str]:
        nonlocal line
        for line in chain(lines, [_END]):  # noqa: UP028
            yield line

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True)
    place, following, cells = 0, 1, [_END]
    try:
        for later in reader:
            if place:
                yield place, cells
            place, following, cells = following, reader.line_num + 1, later if line.strip(" \r\n") else []
    except csv.Error as error:
        raise InputError(f"{source} has a huge cell in line {following}. Is a quote left open?") from error
    if cells != [_END]:
        raise InputError(f"{source} has a quote in line {place} that is never closed. Close or remove it.")
