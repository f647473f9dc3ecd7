"""The model file: versioned JSON. Opening one never runs or imports anything that it names."""

import hashlib
import json
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from intframe.contract import InputError, Task
from intframe.fitting.custom_basis import Custom
from intframe.fitting.model import Model
from intframe.io.writing import atomic
from intframe.registry import Registry

FORMAT = "intframe-model"
VERSION = 1
MAX_BYTES = 512 * 2**20


def save_model(model: Model, path: str | Path) -> None:
    """Write the model atomically."""
    if isinstance(model.basis, Custom):
        raise InputError(
            "A model whose basis is your own scikit-learn estimator cannot be saved, because a model file "
            "holds only data and no code. Use pickle, or one of the built-in bases."
        )
    # Without its timing, the same seed gives the same file.
    timeless = replace(
        model,
        result=replace(model.result, seconds=0.0),
        basis={"name": model.basis.name, **model.basis.state()},
    )
    content = json.loads(msgspec.json.encode(timeless, enc_hook=lambda value: value.tolist()))
    document = {
        "format": FORMAT,
        "format_version": VERSION,
        "written_by": metadata.version("intframe"),
        "sha256": _digest(content),
        "model": content,
    }
    encoded = msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"
    if len(encoded) > MAX_BYTES:
        raise InputError(
            f"The model is past the limit of {MAX_BYTES >> 20} MB for a file. Use a smaller basis."
        )
    with atomic(path) as temporary:
        temporary.write_bytes(encoded)


def load_model(path: str | Path) -> Model:
    """Read a model, or refuse the file by name."""
    document = _document(Path(path))
    version = document.get("format_version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has model format {version}, which is newer than this intframe reads ({VERSION}). "
            "Upgrade intframe."
        )
    if version != VERSION or document.get("sha256") != _digest(document.get("model")):
        raise _damaged(path, "it was edited or damaged after it was saved")
    try:
        model = msgspec.convert(document.get("model"), Model, dec_hook=_array)
        model = replace(
            model, basis=Registry.installed().bases[model.basis.pop("name")].from_state(model.basis)
        )
        _check_shapes(model)
    except InputError:
        raise
    except (ValueError, TypeError, IndexError) as error:
        raise _damaged(path, f"its parts do not fit together ({error})") from error
    return model


def _document(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise InputError(f"{path} is not a file within the limit of {MAX_BYTES >> 20} MB. Is it a model?")
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, "it is not JSON, or it was cut short") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(
            f"{path} is not an intframe model. Give a file that `intframe fit -o` or save() wrote."
        )
    return document


def _damaged(path: str | Path, cause: str) -> InputError:
    return InputError(f"Cannot use the model {path}: {cause}. Restore it from a copy, or fit it again.")


def _digest(content: object) -> str:
    """Of the content and not of its layout, so that other line ends or indentation do no harm."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _array(kind: Any, value: Any) -> Any:
    array = np.array(value, float)
    if not np.isfinite(array).all():
        raise ValueError("a number is missing")
    return array


def _check_shapes(model: Model) -> None:
    classes = len(model.schema.classes)
    outputs = 2 if model.task is Task.PREDICTION_INTERVALS else classes if classes > 2 else 1
    if (
        model.result.coefficients.shape != (outputs, 1 + len(model.terms))
        or len(model.result.outputs) != outputs
    ):
        raise ValueError("the coefficients do not match the terms")
    if model.basis.transform(np.zeros((1, len(model.schema.names)))).shape != (1, len(model.terms)):
        raise ValueError("the basis does not match the terms")
    if model.task is Task.PREDICTION_INTERVALS:
        if model.confidence is None or not model.floor > 0:
            raise ValueError("the intervals are incomplete")
        model.confidence.of(*np.ones((3, 1)))
