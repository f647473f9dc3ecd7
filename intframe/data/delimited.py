"""Text files: from bytes to rows of cells."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

from intframe.contract import InputError
from intframe.data.layout import HEAD_ROWS, Row

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|", " "]
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_SAMPLE_CHARACTERS = 20_000


def detect_encoding(sample: bytes, source: str) -> str:
    """The encoding of some whole lines."""
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if best is None:
        raise InputError(f"{source} is not UTF-8, UTF-16 or Windows-1252 text. Pass --encoding.")
    return best.encoding


def detect_separator(lines: list[str]) -> str:
    """What parts the cells of these lines. A single column counts as comma-separated."""
    from clevercsv import Detector

    sample = "".join(line.strip(" \r\n") + "\n" for line in lines if line.strip())[:_SAMPLE_CHARACTERS]
    dialect = Detector().detect(sample[: sample.rfind("\n") + 1] or sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def read_rows(
    stream: BinaryIO, source: str, encoding: str, separator: str | None
) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows that are not empty."""
    lines = _lines(stream, source, encoding)
    head = list(islice(lines, HEAD_ROWS))
    if head:
        head[0] = head[0].removeprefix("\N{BYTE ORDER MARK}")
        if head[0].lower().startswith("sep=") and len(head[0].rstrip("\r\n")) == 5:
            separator, head[0] = separator or head[0][4], "\n"
    if any("\0" in line for line in head):
        raise InputError(f"{source} is not a text table. If it is UTF-16, pass --encoding utf-16-le.")
    separator = detect_separator(head) if separator is None else _SEPARATOR_NAMES.get(separator, separator)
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
            f"{source} is not all {codecs.lookup(encoding).name} text. Pass --encoding, such as cp1252."
        ) from error


def _rows(lines: Iterable[str], source: str, separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    last = 0
    try:
        for cells in reader:
            if cells and (cells[0].strip() or any(map(str.strip, cells))):
                yield last + 1, cells
            last = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source} cannot be read from line {last + 1}: {error}. Is a quote left open?"
        ) from error
