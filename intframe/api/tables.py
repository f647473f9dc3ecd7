"""Tables for people to read, as LaTeX, Markdown or HTML. The text of a cell is never taken for markup.

The command line's help imports this module, so the rest of intframe is imported inside functions.
"""

import html
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

Record = dict[str, Any]

_DATA_ENDINGS = ("", ".csv", ".tsv", ".parquet")

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi circ pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_LATEX = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: "{" + sign + "}" for sign in "[]*`"},  # These would be read with what comes before them.
        **{chr(0x3B1 + place): f"$\\{name}$" for place, name in enumerate(_GREEK.split())},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
    }
)
_BEYOND_PDFLATEX = re.compile(
    "(?:[^ -\u017e\u2013\u2014\u2018\u2019\u201c\u201d…€‰]|[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų])+"
)
"""What pdflatex cannot set in its default fonts."""
_FITTED = r"""\def\fit#1{\sbox0{\rows}\ifdim\wd0>\linewidth#1\tabcolsep=0.4em\fi}\fit\small\fit\footnotesize
\ifdefined\resizebox\fit{\let\wide\rows\def\rows{\resizebox{\linewidth}{!}{\wide}}}%
\else\fit\scriptsize\fit\tiny\fi\noindent\rows"""
"""Sets a table that is too wide in smaller type, and then scales it if the paper has loaded graphicx."""
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


class Bold(str):
    """A cell to set in bold, such as the best of its row."""


def cell(value: object) -> str:
    """A value as a person reads it, with any control characters written out."""
    from intframe.data.writing import printable

    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return printable(value)


def joined(names: Sequence[str]) -> str:
    """The names as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


@dataclass(frozen=True)
class TextTable:
    """A header and rows of any values.

    Attributes
    ----------
    words : int
        The first so many columns are set left, and the others right.
    caption : str
        What a reader must know about the cells. In LaTeX it is a comment above the table.
    footer : sequence of rows
        Rows that sum up the others, under a rule.

    Examples
    --------
    >>> print(TextTable(["term", "estimate"], [["a|b", 0.12345]]).markdown(), end="")
    | term | estimate |
    |:--|--:|
    | a\\|b | 0.1235 |
    """

    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    words: int = 1
    caption: str = ""
    footer: Sequence[Sequence[object]] = ()

    @classmethod
    def of(cls, records: Sequence[Record], header: Sequence[str] = (), **others: Any) -> Self:
        """A row for each record. The default header is their keys."""
        return cls(header or list(records[0]), [list(each.values()) for each in records], **others)

    def latex(self) -> str:
        """A `tabular` for the package booktabs, which shrinks to fit the line."""
        parts = self._parts(_latex, r"\textbf{{{}}}", " & ".join(["{}"] * len(self.header)) + " \\\\\n")
        comment = " ".join(filter(None, [cell(self.caption), r"Needs \usepackage{booktabs}."]))
        body, columns = "\\midrule\n".join(filter(None, parts)), "".join(self._aligned("l", "r"))
        tabular = f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}"
        return f"% {comment}\n{{\\def\\rows{{%\n{tabular}}}%\n{_FITTED}}}\n"

    def markdown(self) -> str:
        """A table with pipes, as GitHub and pandoc read it."""
        header, rows, footer = self._parts(_markdown, "**{}**", "| {} " * len(self.header) + "|\n")
        caption = f"\n{_markdown(cell(self.caption))}\n" if self.caption else ""
        return f"{header}|{'|'.join(self._aligned(':--', '--:'))}|\n{rows}{footer}{caption}"

    def html(self) -> str:
        """A `table` element without the caption. Cells that are set right have the class `number`."""
        cells = "".join(self._aligned("<td>{}</td>", '<td class="number">{}</td>'))
        header, rows, footer = self._parts(html.escape, "<b>{}</b>", f"<tr>{cells}</tr>\n")
        header = re.sub("(</?)td", r"\1th", header)
        return f"<table><thead>{header}</thead><tbody>{rows}</tbody><tfoot>{footer}</tfoot></table>"

    def _aligned(self, left: str, right: str) -> list[str]:
        return [left if column < self.words else right for column in range(len(self.header))]

    def _parts(self, escaped: Callable[[str], str], bold: str, line: str) -> list[str]:
        """The header, the rows and the footer as markup, from formats of a `bold` cell and of a `line`."""

        def marked(value: object) -> str:
            return (bold if isinstance(value, Bold) else "{}").format(escaped(cell(value)))

        parts = [self.header], self.rows, self.footer
        return ["".join(line.format(*map(marked, row)) for row in part) for part in parts]


Blocks = Iterator[str | TextTable]
"""Paragraphs and tables, in the order in which a terminal or a page shows them."""


def _latex(text: str) -> str:
    def for_each_engine(match: re.Match[str]) -> str:
        codes = "".join(f"(U+{ord(character):04X})" for character in match[0])
        return rf"\ifdefined\Umathcode {match[0]}\else {codes}\fi{{}}"

    text = re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))
    text = re.sub(r"(?<![^ (])-(?=\d|inf\b)", "$-$", text)
    return _BEYOND_PDFLATEX.sub(for_each_engine, text)


def _markdown(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", html.escape(text, quote=False))


_TEXT_FORMATS = {".tex": TextTable.latex, ".md": TextTable.markdown}


def check_table_ending(path: str | Path) -> None:
    """Refuse a name whose format `save_table` does not know. One with no ending, as a pipe has, gets CSV."""
    from intframe.contract import InputError
    from intframe.data.writing import table_format

    if Path(path).suffix.lower() not in _TEXT_FORMATS:
        if Path(Path(path).name.lower().removesuffix(".gz")).suffix not in _DATA_ENDINGS:
            remedy = "End it in .csv, .tsv, .csv.gz, .parquet, .tex or .md."
            raise InputError(f"A table cannot be written as {str(path)!r}. {remedy}")
        table_format(path)


def save_table(path: str | Path, shown: TextTable, records: Sequence[Record] = ()) -> None:
    """Write `shown` if the name ends in .tex or .md, and else the unrounded records, as the ending says."""
    from intframe.data.writing import atomic, write_table

    if markup := _TEXT_FORMATS.get(Path(path).suffix.lower()):
        with atomic(path) as temporary:
            temporary.write_text(markup(shown), "utf-8")
    else:
        write_table([flat_table(records)], path)


def flat_table(records: Sequence[Record]) -> Any:
    """The records as a DataFrame, with columns such as `test_coverage`."""
    import pandas as pd

    return pd.json_normalize(list(records), sep="_")
