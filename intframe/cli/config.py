"""Flags from a TOML file, for `--config` and for a study. Keys become words of a command line for click."""

import tomllib
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import click
from click import UsageError

from intframe.contract.errors import did_you_mean


def configured(path: str, ctx: click.Context, skip: Container[str | None]) -> list[str]:
    """The words that a `--config` file adds to the line. The flags to `skip` stay out."""
    keys = read_keys(path)
    if keys.get("json") is True:
        ctx.meta["json"] = True
    by_flag = flag_words(keys, ctx.command, path)
    return [word for flag, words in by_flag.items() if flag.name not in skip for word in words]


def read_keys(path: str | Path) -> dict[str, Any]:
    """The content of a TOML file."""
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UsageError(f"Cannot read {path} as TOML: {reason}.") from error


def flag_words(keys: Mapping[str, Any], command: click.Command, place: str) -> dict[click.Option, list[str]]:
    """Each key's flag, with the words that would give it that value. `place` is for messages."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    flags = {name.lstrip("-"): each for each in options for name in each.opts if name != "--config"}
    found: dict[click.Option, list[str]] = {}
    for key, value in keys.items():
        if (flag := flags.get(str(key).replace("_", "-"))) is None:
            remedy = did_you_mean(str(key), flags, "keys")
            raise UsageError(f"{place} has the key {key!r}, and {command.name} has no such flag. {remedy}")
        name, texts = flag.opts[-1], _texts(value)
        if flag in found:
            raise UsageError(f"{place} gives {name} under two keys. Give it once.")
        if flag.is_flag != isinstance(value, bool):
            takes = "true or false" if flag.is_flag else "a value, not true or false"
            raise UsageError(f"In {place}, {key} takes {takes}.")
        if flag.is_flag:
            found[flag] = [name] if value else []
        elif flag.multiple:
            found[flag] = [f"{name}={text}" for text in texts]
        elif len(texts) == 1 or "," in (flag.metavar or ""):
            found[flag] = [f"{name}={','.join(texts)}"]
        else:
            raise UsageError(f"In {place}, {key} takes one value, not {value!r}.")
    return found


def _texts(value: Any) -> list[str]:
    """One text for each entry of a list, and ``KEY=VALUE`` for each of a table."""
    if isinstance(value, Mapping):
        return [f"{key}={','.join(_texts(each))}" for key, each in value.items()]
    entries = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [str(each).lower() if isinstance(each, bool) else str(each) for each in entries]
