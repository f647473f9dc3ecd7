"""An estimator's constructor and the `Parameters` of its docstring, made from `Settings`."""

import inspect
import textwrap
from dataclasses import field, fields, make_dataclass
from typing import Any, TypeVar

from intframe.settings import ABOUT, Settings

Estimator = TypeVar("Estimator", bound=type[Any])


def with_settings(estimator: Estimator) -> Estimator:
    """Give the class one keyword for each setting of its task, in place of `{settings}` in its docstring."""
    own = [each for each in fields(Settings) if estimator.task in ABOUT[each.name].tasks]
    specification = [
        (each.name, each.type, field(default=each.default, kw_only=each.name != "method")) for each in own
    ]
    estimator.__init__ = vars(make_dataclass(estimator.__name__, specification))["__init__"]

    entries = []
    for each in own:
        about = ABOUT[each.name]
        kind = "{" + ", ".join(map(repr, about.choices)) + "}" if about.choices else str(each.type)
        meaning = textwrap.fill(
            f"{about.help} {about.python}", 100, initial_indent="    ", subsequent_indent="    "
        )
        entries.append(f"{each.name} : {kind}, default={each.default!r}\n{meaning}")
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").replace("{settings}", "\n".join(entries))
    return estimator
