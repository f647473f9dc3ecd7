"""Pictures: their common style, and how they are written. Only drawing one imports matplotlib."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from intframe.contract import InputError, require_extra
from intframe.data.writing import atomic

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"
MOST_POINTS = 1_500

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_STYLE = Path(__file__).with_suffix(".mplstyle")
_REPEATABLE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Drawing:
    """A figure that is yet to be drawn.

    Attributes
    ----------
    draw : callable
        Gets an empty matplotlib `Figure` and the `arguments`, and gives the figure its size.
    """

    draw: Callable[..., object]
    arguments: Sequence[object] = ()
    caption: str = ""

    def rendered(self, kind: str) -> bytes:
        """The figure in a format such as "svg" or "pdf"."""
        import matplotlib

        with matplotlib.rc_context(fname=_STYLE):
            self.figure.savefig(content := io.BytesIO(), format=kind, metadata=_REPEATABLE.get(kind))
        return content.getvalue()

    @cached_property
    def figure(self) -> Any:
        """Drawn and laid out once for all formats, since that takes most of the time."""
        from matplotlib.figure import Figure
        from matplotlib.layout_engine import ConstrainedLayoutEngine

        self.draw(figure := Figure(layout=(layout := ConstrainedLayoutEngine())), *self.arguments)
        layout.execute(figure)
        figure.set_layout_engine(None)
        return figure

    def save(self, path: str | Path) -> None:
        """Write the figure in the format of the name's ending."""
        with atomic(path) as temporary:
            temporary.write_bytes(self.rendered(temporary.suffix[1:].lower()))


def check_picture(path: Path) -> None:
    """Refuse a picture that could not be drawn, before any work is done."""
    require_extra("plot", "--plot")
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell the format of the picture {path}. End it in .png, .svg or .pdf.")


def panels(figure: Any, count: int = 1, height: float = 4.4) -> list[Any]:
    """Give an empty figure this many axes, three to a row of this `height`, and a size that suits them."""
    rows, columns = math.ceil(count / 3), min(count, 3)
    figure.set_size_inches(min(3 + 4.2 * columns, 11.4), height * rows)
    return [figure.add_subplot(rows, columns, 1 + place) for place in range(count)]


def legend(axes: Any, entries: dict[str, Any], most: int = 4) -> None:
    """A legend under the panels. Entries are explicit, because matplotlib hides labels that start with _."""
    axes.figure.legend(entries.values(), entries, loc="outside lower center", ncols=min(len(entries), most))


def label(text: str, most: int = 48) -> str:
    """A user's text, short enough for a picture and free of control characters."""
    shown = "".join(character if character.isprintable() else " " for character in text)
    return shown if len(shown) <= most else shown[: most - 3] + "..."
