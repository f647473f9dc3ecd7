"""An estimator's constructor and the `Parameters` of its docstring, made from `Settings`."""

import inspect
import textwrap
from dataclasses import field, fields, make_dataclass
from typing import Any, TypeVar

from intframe.settings import ABOUT, DEFAULTS, Settings
from intframe.tasks import TASKS

Estimator = TypeVar("Estimator", bound=type[Any])


def with_settings(estimator: Estimator) -> Estimator:
    """Give the class one keyword for each setting of its task, in place of `{settings}` in its docstring."""
    defaults = {**DEFAULTS, "method": TASKS[estimator.task].default_method}
    own = [each for each in fields(Settings) if estimator.task in ABOUT[each.name].tasks]
    own.sort(key=lambda each: each.name in getattr(estimator, "_newer_keywords", ()))
    specification = [
        (each.name, each.type, field(default=defaults[each.name], kw_only=each.name != "method"))
        for each in own
    ]
    estimator.__init__ = vars(make_dataclass(estimator.__name__, specification))["__init__"]

    entries = []
    for each in own:
        about = ABOUT[each.name]
        kind = "{" + ", ".join(map(repr, about.choices)) + "}" if about.choices else str(each.type)
        meaning = textwrap.fill(
            f"{about.help} {about.python}", 100, initial_indent="    ", subsequent_indent="    "
        )
        entries.append(f"{each.name} : {kind}, default={defaults[each.name]!r}\n{meaning}")
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").replace("{settings}", "\n".join(entries))
    return estimator
