"""`--config`: a TOML file whose keys are the names of a command's flags."""

import tomllib
from collections.abc import Container, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click


def configured(path: str, ctx: click.Context, skip: Container[str | None]) -> Iterator[str]:
    """The file as words of a command line, so that both are checked alike. The flags to `skip` stay out."""
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        ctx.fail(f"Cannot read {path} as TOML: {getattr(error, 'strerror', error)}.")
    if values.get("json") is True:
        ctx.meta["json"] = True
    options = [each for each in ctx.command.params if isinstance(each, click.Option)]
    flags = {name.lstrip("-"): each for each in options for name in each.opts if name != "--config"}
    for key, value in values.items():
        if key not in flags:
            remedy = "".join(f" Did you mean {near}?" for near in get_close_matches(key, flags, 1))
            ctx.fail(f"{path} has the key {key!r}, and {ctx.info_name} has no such flag.{remedy}")
        flag, name = flags[key], flags[key].opts[-1]
        if flag.is_flag != isinstance(value, bool):
            ctx.fail(f"In {path}, {key} takes {'' if flag.is_flag else 'a value, not '}true or false.")
        if isinstance(value, list) and len(value) > 1 and not (flag.multiple or "," in (flag.metavar or "")):
            ctx.fail(f"In {path}, {key} has {len(value)} values, and {ctx.info_name} takes one.")
        if flag.name in skip or value is False:
            continue
        texts = _texts(value) if flag.multiple else [",".join(_texts(value))]
        yield from [name] if flag.is_flag else (f"{name}={text}" for text in texts)


def _texts(value: Any) -> list[str]:
    """One text for each entry of a list, and ``KEY=VALUE`` for each of a table."""
    if isinstance(value, dict):
        return [f"{key}={','.join(_texts(each))}" for key, each in value.items()]
    entries = value if isinstance(value, list) else [value]
    return [str(each).lower() if isinstance(each, bool) else str(each) for each in entries]
