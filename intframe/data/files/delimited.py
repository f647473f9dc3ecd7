"""Text files: from bytes to rows of cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from intframe.contract import InputError, setting
from intframe.contract.limits import MAX_LINE, MAX_LINE_CELLS
from intframe.data.files.brackets import readings
from intframe.data.files.heading import Row, take_head, without_end
from intframe.data.files.notation import is_number
from intframe.data.files.options import ReadOptions

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_PADDING = re.compile(r" *([,;\t|\r\n]) *")
_SAMPLE_CHARACTERS = 20_000
_END = "\0"
"""A line added after the last. If it ends up inside a cell, a quote was left open."""


def read_rows(stream: io.BufferedReader, source: str, options: ReadOptions) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows."""
    lines: Iterator[str] = islice(_lines(stream, source, options.encoding), options.lines_above, None)
    if options.skip_footer:
        lines = without_end(lines, options.skip_footer, str.strip)
    head, separator = take_head(lines) or [""], options.sep
    head[0] = head[0].removeprefix("\N{BYTE ORDER MARK}")  # An encoding that the user names leaves it in.
    if re.fullmatch("sep=.[\r\n]*", head[0], re.IGNORECASE):  # Excel's hint.
        separator, head[0] = separator or head[0][4], "\n"
    separator = _SEPARATOR_NAMES.get(separator or "", separator) or _detect_separator(head, options.header)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"{setting('sep')} must be one character, 'tab' or 'space', not {separator!r}.")
    return separator, _rows(chain(head, lines), source, separator, options.lines_above)


def _lines(stream: io.BufferedReader, source: str, encoding: str | None) -> Iterator[str]:
    import chardet

    remedy = f"If it is text, name its encoding with {setting('encoding')}, such as utf-16-le or cp1250."
    encoding = (
        encoding or chardet.detect(stream.peek(), max_bytes=2**31, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise InputError(f"{source} is not a text, gzip, Excel or Parquet file. {remedy}")
    try:
        # Only the start was seen, and what starts as ASCII may go on as UTF-8.
        text = io.TextIOWrapper(stream, encoding.replace("ascii", "utf-8"), newline="")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), start=1):
            if "\0" in line:
                raise InputError(f"{source} has a NUL byte in line {number}. Remove it. {remedy}")
            if len(line) > MAX_LINE:
                raise InputError(f"{source} has a huge line {number}: the limit is {MAX_LINE:,} characters.")
            yield line
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{source} cannot be decoded: {error}. {remedy}") from error


def _detect_separator(lines: list[str], header: bool) -> str:
    """CleverCSV's choice of a separator. A single column, which has none, is read as tab-separated."""
    from clevercsv import Detector

    first, *data = (line[: 2 * _SAMPLE_CHARACTERS] for line in lines)
    # 1,5 and Very Good and 5 to 10 may be one cell each, so commas and spaces must show that they part cells.
    data = [line for line in data if not readings(line) or all(map(is_number, line.split()))]
    commas = not header or "," in first or not all(map(is_number, data))
    spaces = any(
        is_number(word.strip('"')) for line in data[-3:] or [first] if " " in line for word in line.split()
    )
    # Spaces that only pad cells are taken out, or they would be taken for the separator.
    sample = "".join(io.StringIO("".join(lines), newline="").readlines(_SAMPLE_CHARACTERS))
    sample = _PADDING.sub(r"\1", sample[: 2 * _SAMPLE_CHARACTERS])
    dialect = Detector().detect(sample, delimiters=list(";\t|" + "," * commas + " " * spaces))
    return (dialect and dialect.delimiter) or "\t"


def _rows(lines: Iterable[str], source: str, separator: str, above: int) -> Iterator[Row]:
    """The rows. A blank line has no cells, which tells it from one quoted empty cell."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    lines = (line.lstrip(" ") if line.isspace() else line for line in lines)
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    place = above + 1
    try:
        for cells in reader:
            if len(cells) > MAX_LINE_CELLS:
                raise InputError(f"{source} has a huge line {place}: the limit is {MAX_LINE_CELLS:,} cells.")
            if not cells or _END not in cells[-1]:
                yield place, cells
            elif cells != [_END]:
                raise InputError(f"{source} has a quote in line {place} that is never closed. Close it.")
            place = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source} has a huge cell in line {place}. Is a quote left open?") from error
