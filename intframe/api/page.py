"""A report as one HTML page that needs no other file and runs no script. All text on it is escaped."""

import base64
import html
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from intframe.api.drawing import Drawing
from intframe.api.tables import TextTable, cell
from intframe.contract.errors import has_extra, with_keywords
from intframe.data.writing import atomic

_CSS = Path(__file__).with_suffix(".css").read_text("utf-8")
_LEAST_PIXELS_PER_INCH = 60
"""On a narrow screen a figure shrinks to this, and is then scrolled, so that its text can still be read."""

Block = str | TextTable | Drawing
Sections = Mapping[str, Iterable[Block | None]]
Spell = Callable[[str], str]


class Page:
    """A self-contained HTML page, which a notebook shows in place.

    Parameters
    ----------
    title : str
    lead : str
        Any conclusion, which is set apart from the rest.
    sections : dict
        The paragraphs, tables and figures under each heading. None and an empty section are passed over.
    spell : callable
        Names the settings in a paragraph, as keywords or as flags.

    Examples
    --------
    >>> "size &lt;50" in Page("Prices", "", {"Misses": ["Rows with size <50"]}).html()
    True
    """

    def __init__(self, title: str, lead: str, sections: Sections, spell: Spell = with_keywords) -> None:
        self._title = _escaped(title)
        self._parts = [f"<h1>{self._title}</h1>", f'<p class="lead">{_escaped(lead)}</p>' * bool(lead)]
        for heading, blocks in sections.items():
            if marked := [_markup(block, spell) for block in blocks if block]:
                self._parts += [f"<h2>{_escaped(heading)}</h2>", *marked]

    def html(self) -> str:
        """The whole document."""
        return (
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{self._title}</title>\n<style>{_CSS}</style>\n</head>\n"
            f"<body>\n{self._body()}\n</body>\n</html>\n"
        )

    def save(self, path: str | Path) -> None:
        """Write the page to a file."""
        with atomic(path) as temporary:
            temporary.write_text(self.html(), "utf-8")

    def _repr_html_(self) -> str:
        return f"<style>{_CSS}</style>{self._body()}"

    def _body(self) -> str:
        # The other two classes keep a notebook's MathJax from reading a user's "$" as a formula.
        return '<div class="intframe tex2jax_ignore mathjax_ignore">\n' + "\n".join(self._parts) + "\n</div>"


def _markup(block: Block, spell: Spell) -> str:
    if isinstance(block, str):
        return f"<p>{_escaped(spell(block))}</p>"
    if isinstance(block, TextTable):
        content = block.html()
    elif has_extra("plot"):
        source = "data:image/svg+xml;base64," + base64.b64encode(block.rendered("svg")).decode()
        style = f"min-width: {_LEAST_PIXELS_PER_INCH * block.figure.get_figwidth():.0f}px"
        content = f'<img src="{source}" style="{style}" alt="{_escaped(block.caption)}">'
    else:
        return "<p>A figure is left out here, because matplotlib is not installed.</p>"
    caption = f"<figcaption>{_escaped(block.caption)}</figcaption>" if block.caption else ""
    return f"<figure><div>{content}</div>{caption}</figure>"


def _escaped(text: str) -> str:
    return html.escape(cell(text))
