"""The flags that several commands share, and how they are read from a line or a TOML file.

Those of a fit's settings are made from `Settings`.
"""

import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click
from click import UsageError

from intframe.settings import ABOUT, DEFAULTS, flag

Decorator = Callable[[Any], Any]

FILE = click.Path(readable=False)
"""A name that a shell completes as a file's. Whoever opens it says what is wrong with it."""
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


def numbers(text: str) -> tuple[float, ...]:
    """The type of a flag that takes numbers with commas between them."""
    return tuple(map(click.FLOAT, text.split(",")))


def levels(text: str) -> float | tuple[float, ...]:
    """Like `numbers`, but one alone stays a number."""
    return numbers(text) if "," in text else numbers(text)[0]


class Plugins(click.ParamType):  # type: ignore[type-arg]
    """The name of a plugin of one kind, or several with commas between them, which a shell can complete."""

    name = "name"

    def __init__(self, kind: str, *others: str) -> None:
        self.kind, self.others = kind, others

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        from intframe.registry import Registry

        earlier = incomplete[: incomplete.rfind(",") + 1]
        names = (earlier + name for name in (*self.others, *getattr(Registry.installed(), self.kind)))
        return [CompletionItem(name) for name in names if name.startswith(incomplete)]


_TYPES: dict[Any, Any] = {
    tuple: levels,
    dict: str,
    "method": Plugins("methods", "auto"),
    "basis": Plugins("bases", "auto"),
    "solver": Plugins("solvers", "auto"),
    "calibration": Plugins("calibrators"),
    "solver_log": FILE,
}
"""The type of a setting's flag, by the setting's name or else by its kind."""

_SECTIONS = {
    "Options": "",
    "Columns": "features ignore categorical weight count group time around intercept_only boxes",
    "Censored targets": "lower upper censored censoring event entry",
    "Intervals": "calibrate calibration calibrate_by assurance side tails delay",
    "Model": "terms basis log_target integer min max l1 l2 options constraints cv random_state",
    "Solving": "solver time_limit gap n_jobs solver_options solver_log",
    "Reading DATA": "sep decimal encoding sheet no_header header_row skip_rows skip_footer "
    "na not_na missing blank_ends dates",
}
"""The sections of `--help`. The first has the required flags, and those that no other names."""


class Command(click.Command):
    """A command that groups its help."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        homes = {name: title for title, names in _SECTIONS.items() for name in names.split()}
        sections: dict[str, list[Any]] = {title: [] for title in _SECTIONS}
        for each in (each for each in self.get_params(ctx) if isinstance(each, click.Option)):
            title = "Options" if each.required else homes.get(str(each.name), "Options")
            sections[title].append(each.get_help_record(ctx))
        for title in filter(sections.get, sections):
            with formatter.section(title):
                formatter.write_dl(sections[title])


def command(writes: str = "file") -> Callable[[Callable[[Any], Any]], click.Command]:
    """Make a command of a function that takes its `Flags`, and returns what to print. See `Flags.run`."""

    def decorate(function: Callable[[Any], Any]) -> Any:
        @wraps(function)
        def run(**given: Any) -> None:
            from intframe.cli.flags import Flags

            Flags(given, click.get_current_context().obj or ()).run(function, writes)

        help = "Take flags from a file. Those on the line win."
        config = option("--config", "FILE.toml", help, FILE, is_eager=True, callback=_configure)
        return config(click.command(cls=Command)(run))

    return decorate


def _once(ctx: click.Context, flag: click.Parameter, values: Sequence[Any]) -> Any:
    """The one value of a flag, if it has any. Click itself would keep the last of several."""
    first, *others = dict.fromkeys(values or [None])
    if others:
        remedy = " Where the command takes a list, put commas in it." * ("," in (flag.metavar or ""))
        remedy += " Only fit takes several. Leave the other out with --ignore." * (flag.name == "target")
        ctx.fail(f"{flag.opts[-1]} takes one value, but was given {first!r} and {others[0]!r}.{remedy}")
    return first


def _configure(ctx: click.Context, flag: click.Parameter, paths: Sequence[str]) -> Any:
    """Make the keys of a `--config` file the defaults of the other flags."""
    if (path := _once(ctx, flag, paths)) is not None:
        keys = read_keys(path)
        ctx.meta["json"] = ctx.meta["json"] or keys.get("json") is True
        ctx.default_map = flag_values(keys, ctx.command, path)
    return path


def together(*options: Decorator) -> Decorator:
    """Several flags as one decorator, in this order."""
    return lambda command: reduce(lambda function, option: option(function), reversed(options), command)


def option(name: str, metavar: str | None, help: str, kind: Any = str, **keywords: Any) -> Decorator:
    """A flag that takes one value, or is `multiple`."""
    if "default" in keywords:
        help, keywords["default"] = f"{help}  [default: {keywords['default']}]", [keywords["default"]]
    if not keywords.get("multiple"):
        keywords = {"callback": _once, **keywords, "multiple": True}
    return click.option(*name.split(), metavar=metavar, help=help, type=kind, **keywords)


def output(metavar: str, help: str, **keywords: Any) -> Decorator:
    """The flag `-o`."""
    return option("-o --output", metavar, help, FILE, **keywords)


def _setting(name: str) -> Decorator:
    """The flag of a setting. Its value is None, or an empty tuple, unless it is given."""
    about, default = ABOUT[name], DEFAULTS[name]
    if about.kind is bool:
        help = about.negated or about.help
        return click.option(flag(name), name, flag_value=not default, default=None, help=help)
    kind = _TYPES.get(name) or _TYPES.get(about.kind) or about.kind
    kind = click.Choice(about.choices) if about.choices else kind
    help = about.help + ("" if default is None else f"  [default: {default}]")
    return option(f"{flag(name)} {name}", about.metavar or None, help, kind, multiple=about.repeats)


def settings(*names: str) -> Decorator:
    """The flags of these settings."""
    return together(*map(_setting, names))


def choice(name: str, values: str, help: str) -> Decorator:
    """A flag that takes one of a few words."""
    return option(name, None, help, click.Choice(values.split()))


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
errors = choice("--errors", "model robust", "Standard errors.  [default: robust with groups or weights]")
wald = click.option("--wald", is_flag=True, help="Give survreg's limits, with no correction for few rows.")
details = click.option("--details", is_flag=True, help="Print the full report.")
plot = option("--plot", "FILE", "Draw a picture: .png, .svg or .pdf.", FILE)
data = click.argument("data", type=FILE)
model_file = click.argument("model_file", metavar="MODEL", type=FILE)

reading = together(
    option("--sep", None, "The separator between cells.  [default: detected]"),
    option("--decimal", None, "The decimal mark, . or ,  [default: detected]"),
    option("--encoding", None, "The text encoding.  [default: detected]"),
    option("--sheet", None, "A workbook's sheet, by name or by number from 1."),
    click.option("--no-header", is_flag=True, help="The first row is data. Columns are c1, c2, ..."),
    option("--header-row", "N", "The header's line, from 1.  [default: detected]", click.IntRange(1)),
    option("--skip-rows", "N", "Rows to skip under the header, such as units.", click.IntRange(0)),
    option("--skip-footer", "N", "Rows to skip at the end, such as notes.", click.IntRange(0)),
    option("--na", "VALUE", "A further spelling of missing. May be repeated.", multiple=True),
    choice("--dates", "day-first month-first", "The order in 01/02/2024."),
    settings("not_na", "missing"),
    choice("--blank-ends", "open", "Read a blank end of a target as infinite."),
)
TARGET = "The column to predict: numbers, cells such as <0.5 or 10-20, or labels."
censoring = together(
    option("--lower", "COLUMN", "The lower end of an interval target."),
    option("--upper", "COLUMN", "The upper end of an interval target."),
    option("--censored", "COLUMN[=VALUE]", "Flags, signs or this value mark a target as only a limit."),
    choice("--censoring", "left right", "The side of a flagged limit.  [default: left for detection limits]"),
    option("--event", "COLUMN[=VALUE]", "Flags or this value mark a time as exact, and not a lower limit."),
)
target = together(option("--target", "COLUMN", TARGET), censoring)
by = together(
    option("--by", "COLUMN", "Also measure each value of this column, or of prediction or width."),
    option("--bins", "N", "Cut the numbers or dates of --by into N equal shares of the rows.", int),
)
columns = together(
    option("--features", "A,B", "The columns to use.  [default: all without another role]", multiple=True),
    option("--ignore", "A,B", "Columns to leave out.", multiple=True),
    option("--weight", "COLUMN", "Row weights."),
    option("--count", "COLUMN", "How many rows each row stands for."),
    option("--entry", "COLUMN", "Delayed entry: a row was seen only because its target is above this."),
)

_GOAL = ("budget", "coverage", *_SECTIONS["Intervals"].split())
_ELSEWHERE = ("method", "n_jobs", *_GOAL, "not_na", "missing")

model = together(
    columns,
    option("--group", "COLUMN", "Groups that stay on one side of every split."),
    settings(*(name for name, about in ABOUT.items() if about.flag is not None and name not in _ELSEWHERE)),
)
fitting = together(settings(*_GOAL), model, settings("n_jobs"), reading)
"""What a command that fits takes, besides the target and the method."""
labelled = together(model_file, data, target, reading)
"""What a command takes that gives labelled rows to a saved model."""

_RELATIVE = "of the width that sqrconf needs for a coverage of 90%"

running = together(
    option("--jobs", "N", "Processes; -1 for one on each core.  [default: 1]", int),
    option("--scheduler", "ADDRESS", "Run on the Dask cluster with this scheduler."),
)
study = together(
    target,
    option("--methods", "A,B", "Each may carry settings: svr:l2=0:basis=rbf.", Plugins("methods", "auto")),
    option("--splits", "N", "The number of 80/20 splits.  [default: 5]", int),
    option("--folds", "COLUMN", "Stored folds, in place of random splits."),
    click.option("--shuffle", is_flag=True, help="Split at random even if neighbouring rows are related."),
    model,
    reading,
)
"""What `compare`, `curve` and a study file all take."""
one_goal = together(
    option("--coverage", "C", "The share of new rows to cover. Without a budget it is 0.9.", float),
    settings(*(name for name in _GOAL if name != "coverage")),
    option("--relative-budget", "R", f"The budget, as a multiple {_RELATIVE}.", float),
    option("--metric", "NAME", "The test metric on which differences are tested."),
)
budgets = together(
    option("--budgets", "B1,B2", "Mean widths.  [default: eight that suit the data]", numbers),
    option("--relative-budgets", "R1,R2", f"The budgets, as multiples {_RELATIVE}.", numbers),
)

STUDY_KEYS = click.Command("compare")
"""Never run. Its flags are the keys of a study file, and it has the name that errors should refer to."""
together(study, one_goal, budgets, running)(STUDY_KEYS)
together(*(option(name, None, "") for name in ("--file", "--name", "--title")))(STUDY_KEYS)
together(click.option("--tune-once", is_flag=True), click.option("--plugin", multiple=True))(STUDY_KEYS)


def read_keys(path: str | Path) -> dict[str, Any]:
    """The content of a TOML file."""
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UsageError(f"Cannot read {path} as TOML: {reason}.") from error


def flag_values(keys: Mapping[str, Any], command: click.Command, place: str) -> dict[str, Any]:
    """The keys as a `default_map`, for click to convert and check. `place` is for messages."""
    from intframe.contract.errors import did_you_mean

    options = [each for each in command.params if isinstance(each, click.Option)]
    flags = {name.lstrip("-"): each for each in options for name in each.opts if name != "--config"}
    found: dict[str, Any] = {}
    for key, value in keys.items():
        if (flag := flags.get(str(key).replace("_", "-"))) is None:
            remedy = did_you_mean(str(key), flags, "keys")
            raise UsageError(f"{place} has the key {key!r}, and {command.name} has no such flag. {remedy}")
        if flag.name in found:
            raise UsageError(f"{place} gives {flag.opts[-1]} under two keys. Give it once.")
        if flag.is_flag != isinstance(value, bool):
            takes = "true or false" if flag.is_flag else "a value, not true or false"
            raise UsageError(f"In {place}, {key} takes {takes}.")
        texts = [",".join(_texts(value))] if flag.callback and "," in (flag.metavar or "") else _texts(value)
        # A switch such as --no-calibrate gives its setting the value False.
        found[str(flag.name)] = (flag.flag_value is not False if value else None) if flag.is_flag else texts
    return found


def _texts(value: Any) -> list[str]:
    """One text for each entry of a list, and ``KEY=VALUE`` for each of a table."""
    if isinstance(value, Mapping):
        return [f"{key}={','.join(_texts(each))}" for key, each in value.items()]
    entries = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [str(each).lower() if isinstance(each, bool) else str(each) for each in entries]
