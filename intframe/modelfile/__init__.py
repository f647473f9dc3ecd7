"""The model file: versioned JSON. Opening one never runs or imports anything that it names."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from intframe import __version__
from intframe.contract import InputError
from intframe.data.writing import atomic
from intframe.fit.model import Model
from intframe.modelfile.mapping import Plugins, Record, from_record, to_record
from intframe.modelfile.migration import MIGRATIONS

FORMAT = "intframe-model"
VERSION = 1 + len(MIGRATIONS)
MAX_BYTES = 512 * 2**20


def save_models(models: Sequence[Model], path: str | Path) -> None:
    """Write one model, or those of several targets, atomically and in the current format."""
    records = json.loads(msgspec.json.encode(list(map(to_record, models))))
    content = records if len(records) > 1 else records[0]
    document = {
        "format": FORMAT,
        "format_version": VERSION,
        "written_by": __version__,
        "sha256": digest(content),
        "model": content,
    }
    encoded = msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"
    if len(encoded) > MAX_BYTES:
        raise InputError(
            f"The model is past the limit of {MAX_BYTES >> 20} MB for a file. Use a smaller basis."
        )
    with atomic(path) as temporary:
        temporary.write_bytes(encoded)


def load_models(path: str | Path, plugins: Plugins = ()) -> list[Model]:
    """Read the model of each target from a file of any released format, or refuse the file by name."""
    document = _document(Path(path))
    version, content = document.get("format_version", 0), document.get("model", {})
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has model format {version}, which is newer than this intframe reads ({VERSION}). "
            "Upgrade intframe."
        )
    if version not in range(1, VERSION + 1) or document.get("sha256") != digest(content):
        raise _damaged(path, "it was edited or damaged after it was saved")
    try:
        for migrate in MIGRATIONS[version - 1 :]:
            content = migrate(content)
        records = content if content and isinstance(content, list) else [content]
        return [from_record(msgspec.convert(each, Record), plugins) for each in records]
    except InputError as error:
        raise InputError(f"Cannot use the model {path}. {error.message}") from error
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise _damaged(path, f"its parts do not fit together ({error})") from error


def digest(content: object) -> str:
    """Of the content and not of its layout, so that other line ends or indentation do no harm."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _document(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise InputError(f"{path} is not a file within the limit of {MAX_BYTES >> 20} MB. Is it a model?")
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
    try:
        document = json.loads(raw, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, "it is not JSON, or it was cut short") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(
            f"{path} is not an intframe model. Give a file that `intframe fit -o` or save() wrote."
        )
    return document


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no number of JSON")


def _damaged(path: str | Path, cause: str) -> InputError:
    return InputError(f"Cannot use the model {path}: {cause}. Restore it from a copy, or fit it again.")
