"""The model file in its current format: versioned JSON. Opening one never runs or imports what it names.

`Schema` and each task's `Predictor` are stored field by field, so their fields are part of the format.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import numpy as np

from intframe import __version__
from intframe.contract import Dataset, InputError, PluginError, Task, either
from intframe.contract.errors import quietly, with_flags
from intframe.contract.options import Stateful, from_plain, to_plain
from intframe.data.schema import Schema
from intframe.data.writing import atomic
from intframe.fit.formula import FormulaBasis
from intframe.fit.model import Model, Predictor, Query
from intframe.fit.profile import Profile
from intframe.modelfile.migration import MIGRATIONS, OneLevel
from intframe.registry import KINDS, Registry, checked, installed
from intframe.settings import Settings
from intframe.tasks import TASKS

Plugins = Iterable[str | Path | type[Stateful]]
"""Plugin files, and classes of bases or calibrators, that are not installed."""

_OF_A_RESULT = (
    *("outputs", "coefficients", "objective", "status", "solver"),
    *("solver_reason", "bound", "interrupted", "notes", "details"),
)
"""What is stored of the final solve. Without its timing, the same seed gives the same file."""
_AS_THEY_ARE = ("tuned", "rows", "train", "choices", "profile")


class MethodRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The method, which a model does not need in order to predict."""

    name: str
    distribution: str
    options: dict[str, Any]


class PluginRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A fitted basis or calibrator. The layout of `state` is the plugin's own."""

    name: str
    distribution: str
    state: dict[str, Any]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A whole model. `settings` holds the keywords that are not at their defaults, but for the method's."""

    method: MethodRecord
    settings: dict[str, Any]
    schema: dict[str, Any]
    basis: PluginRecord
    calibrator: PluginRecord | None
    predictor: dict[str, Any]
    tuned: dict[str, float]
    rows: int
    train: dict[str, float | None]
    warnings: list[str]
    choices: dict[str, str]
    profile: Profile | None = None


def to_record(model: Model) -> Record:
    """The record of a model."""
    if model.user_model is not None:
        raise InputError(
            "A model around your own estimator cannot be saved, because a model file holds only data and no "
            "code. Use pickle; or put its predictions in a column, and name that with around."
        )
    predictor, settings = model.predictor, model.settings
    stored = {each.name: getattr(predictor, each.name) for each in fields(predictor)}
    basis, calibrator = stored.pop("basis"), stored.pop("calibrator")
    result = {name: getattr(model.result, name) for name in _OF_A_RESULT}
    given = {name: getattr(settings, name) for name in settings.changed()}
    name, options = given.pop("method"), given.pop("options")
    record = {
        "method": MethodRecord(name, model.providers[f"method {name}"], options),
        "settings": given,
        "schema": model.schema,
        "basis": _plugin_record(basis, "basis", model),
        "calibrator": calibrator and _plugin_record(calibrator, "calibrator", model),
        "predictor": {"task": model.task, **stored, "result": result},
        "warnings": list(map(with_flags, model.warnings)),
        **{name: getattr(model, name) for name in _AS_THEY_ARE},
    }
    return msgspec.convert(to_plain(record), Record)


def from_record(record: Record, plugins: Plugins) -> Model:
    """The model of a record. Raises `ValueError` or the like if its parts do not fit together."""
    stored, plugins = dict(record.predictor), list(plugins)
    task, method = TASKS[Task(stored.pop("task"))], record.method
    predictor = replace(
        from_plain({**stored, "basis": {}}, task.predictor_type),
        basis=_fitted(record.basis, "bases", plugins),
        calibrator=record.calibrator and _fitted(record.calibrator, "calibrators", plugins),
    )
    schema = from_plain(record.schema, Schema)
    if predictor.result.coefficients.shape != (len(predictor.result.outputs), 1 + len(predictor.terms)):
        raise ValueError("the coefficients do not match the terms")
    if schema.task != task.kind or schema.classes != tuple(stored.get("classes", ())):
        raise ValueError("the columns do not suit the task")
    predictor.check()
    _try_predicting(predictor, schema)
    used: dict[str, Any] = {"method": method, "basis": record.basis, "calibrator": record.calibrator}
    return Model(
        task=task.kind,
        settings=Settings(method.name, options=method.options, **record.settings),
        providers={f"{word} {each.name}": each.distribution for word, each in used.items() if each},
        schema=schema,
        predictor=predictor,
        warnings=tuple(record.warnings),
        **{name: getattr(record, name) for name in _AS_THEY_ARE},
    )


def _try_predicting(predictor: Predictor, schema: Schema) -> None:
    """Predict a row of each stratum, since only their use shows whether the plugins' states are whole."""
    strata = np.array([*((predictor.calibrator and predictor.calibrator.strata()) or ()), ""], dtype=object)
    ones, zeros = np.ones(len(strata)), np.zeros((len(strata), len(schema.names)))
    radii = zeros if schema.boxed else zeros[:0]
    rows = Dataset(zeros, schema.names, ones, np.arange(len(ones)), radii=radii)
    if schema.roles.calibrate_by is not None:
        rows = replace(rows, strata=strata)
    if schema.roles.around is not None:
        rows = replace(rows, around=ones)
    with suppress(InputError), np.errstate(all="ignore"):  # a refusal may be of these made-up rows alone
        quietly(predictor.columns, rows, Query())


def _plugin_record(plugin: Stateful, word: str, model: Model) -> PluginRecord:
    distribution = model.providers.get(f"{word} {plugin.name}", type(plugin).__module__)
    try:
        state = to_plain(plugin.state())
        json.dumps(state, allow_nan=False)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise PluginError(
            f"The {word} {plugin.name} from {distribution} cannot be saved: {error}. Its state must be "
            "finite numbers, text, arrays and containers of them. Else override state and from_state."
        ) from error
    return PluginRecord(plugin.name, distribution, state)


def _fitted(record: PluginRecord, kind: str, plugins: list[Any]) -> Any:
    """The plugin with its state. The built-in ones are tried first, so that `predict` loads no method."""
    word, base = KINDS[kind]
    classes: list[Any] = [each for each in plugins if isinstance(each, type) and issubclass(each, base)]
    known: dict[str, Any] = {each.name: checked(kind, each) for each in classes}
    known |= {each.name: each for each in (OneLevel, FormulaBasis) if issubclass(each, base)}
    known |= getattr(installed(only=(kind,)), kind)
    if record.name not in known:
        registry = Registry.installed(each for each in plugins if not isinstance(each, type))
        known = getattr(registry, kind)
    if record.name not in known:
        remedy = either(
            "pass its class or its file as load(path, plugins=[...])",
            "give its file with --plugin, before the command",
        )
        raise InputError(
            f"The model needs the {word} {record.name!r} from {record.distribution}, which is not installed. "
            f"Install it, or {remedy}. {' '.join(map(str, registry.broken))}".strip()
        )
    return known[record.name].from_state(record.state)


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
