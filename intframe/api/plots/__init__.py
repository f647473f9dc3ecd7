"""Pictures. They need the `plot` extra, so import the modules here only after `check_picture`."""

from pathlib import Path

from intframe.contract import InputError
from intframe.contract.extras import require_extra

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_picture(path: Path) -> None:
    """Refuse a picture that could not be drawn, before any work is done."""
    require_extra("plot", "--plot")
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            f"Cannot tell the format of the picture {path}. End its name with .png, .svg or .pdf."
        )
