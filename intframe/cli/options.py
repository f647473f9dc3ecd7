"""The flags that several commands share, and how they are read from a line or a TOML file.

Those of a fit's settings are made from `Settings`.
"""

import tomllib
from collections.abc import Callable, Container, Iterable, Mapping
from copy import copy
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click import UsageError

from intframe.settings import ABOUT, DEFAULTS, flag

if TYPE_CHECKING:
    from intframe.cli.flags import Flags

Function = TypeVar("Function", bound=Callable[..., Any])

FILE = click.Path(readable=False)
"""A name that a shell completes as a file's. Whoever opens it says what is wrong with it."""
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


class Numbers(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases of click
    """Numbers with commas between them, as a tuple. One alone stays a number, unless `always` a tuple."""

    name = "numbers"

    def __init__(self, always: bool = False) -> None:
        self.always = always

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        numbers = tuple(click.FLOAT(part, param, ctx) for part in str(value).split(","))
        return numbers if self.always or len(numbers) > 1 else numbers[0]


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
    tuple: Numbers(),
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
    "Censored targets": "lower upper censored censoring event entry blank_ends",
    "Intervals": "calibrate calibration calibrate_by assurance side tails delay integer",
    "Model": "terms basis log_target min max l1 l2 options constraints cv random_state",
    "Solving": "solver time_limit gap n_jobs solver_options solver_log",
    "Reading DATA": "sep decimal encoding sheet no_header header_row skip_rows skip_footer "
    "na not_na missing dates",
}
"""The sections of `--help`. The first has the flags that no other names, which are those most used."""

_REMEDIES = {
    "--target": "Only fit takes several. Here, give one target, and leave the other out with --ignore.",
}


class Command(click.Command):
    """A command that takes --config, refuses repeated flags, collects its warnings, and groups its help."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        option("--config", "FILE.toml", "Take flags from a file. Those on the line win.", FILE)(self)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click keeps the last value of a flag, so the line is first read as if all of them could repeat.
        flags = [each for each in self.params if isinstance(each, click.Option)]
        gathering = click.Command(None, params=[copy(each) for each in flags])
        for each in gathering.params:
            each.multiple = True
        lenient = click.Context(gathering, resilient_parsing=True)
        given = gathering.make_parser(lenient).parse_args(list(args))[0]
        for each in flags:
            if not each.multiple and not ctx.resilient_parsing:
                _refuse_repeats(each, given.get(each.name or "", ()), ctx)
        if "config" in given and not ctx.resilient_parsing:
            args = [*configured(given["config"][0], ctx, skip=given), *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from intframe.contract.notes import collecting

        with collecting():
            return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        homes = {name: title for title, names in _SECTIONS.items() for name in names.split()}
        flags = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for title in _SECTIONS:
            own = [each for each in flags if homes.get(each.name or "", "Options") == title]
            if records := [record for each in own if (record := each.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)


def command(**about: bool) -> Callable[[Callable[["Flags"], None]], click.Command]:
    """Make a command of a function that takes its `Flags`, which get these keywords."""

    def decorate(function: Callable[["Flags"], None]) -> click.Command:
        @wraps(function)
        def run(**given: Any) -> None:
            from intframe.cli.flags import Flags

            function(Flags(given, **about))

        return click.command(cls=Command)(run)

    return decorate


def _refuse_repeats(option: click.Option, texts: list[Any], ctx: click.Context) -> None:
    values = list({option.type(text, option, ctx): text for text in texts}.values())
    if len(values) > 1:
        name, several = option.opts[-1], " Where the command takes several, put commas between them."
        remedy = _REMEDIES.get(name, "Give it once." + several * ("," in (option.metavar or "")))
        ctx.fail(f"{name} was given as {values[0]!r} and again as {values[1]!r}. {remedy}")


def together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(command: Function) -> Function:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def option(
    name: str, metavar: str | None, help: str, kind: Any = str, **keywords: Any
) -> Callable[[Function], Function]:
    """A flag that takes a value."""
    shown = f"  [default: {keywords['default']}]" if "default" in keywords else ""
    return click.option(*name.split(), metavar=metavar, help=help + shown, type=kind, **keywords)


def output(metavar: str, help: str, required: bool = False) -> Callable[[Function], Function]:
    """The flag `-o`."""
    return option("-o --output", metavar, help, FILE, required=required)


def _setting(name: str) -> Callable[[Any], Any]:
    """The flag of a setting. Its value is None, or an empty tuple, unless it is given."""
    about, default = ABOUT[name], DEFAULTS[name]
    if about.kind is bool:
        help = about.negated or about.help
        return click.option(flag(name), name, flag_value=not default, default=None, help=help)
    kind = _TYPES.get(name) or _TYPES.get(about.kind) or about.kind
    kind = click.Choice(about.choices) if about.choices else kind
    help = about.help + ("" if default is None else f"  [default: {default}]")
    return option(f"{flag(name)} {name}", about.metavar or None, help, kind, multiple=about.repeats)


def settings(*names: str) -> Callable[[Function], Function]:
    """The flags of these settings."""
    return together(*map(_setting, names))


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
errors = option(
    "--errors",
    None,
    "The kind of standard errors.  [default: robust with groups or weights]",
    click.Choice(["model", "robust"]),
)
details = click.option("--details", is_flag=True, help="Print the full report.")
plot = option("--plot", "FILE", "Draw a picture: .png, .svg or .pdf.", FILE)
report = option("--report", "FILE.html", "Write a page on coverage, weak slices and widths.", FILE)
data = click.argument("data", type=FILE)
model_file = click.argument("model_file", metavar="MODEL", type=FILE)
model_output = output("model.json", "Save the model here, which may be MODEL itself.", required=True)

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
    option("--dates", None, "The order in 01/02/2024.", click.Choice(["day-first", "month-first"])),
    settings("not_na", "missing"),
    option("--blank-ends", None, "Read a blank end of a target as infinite.", click.Choice(["open"])),
)
_TARGET = "The column to predict: numbers, cells such as <0.5 or 10-20, or labels."
_interval_target = together(
    option("--lower", "COLUMN", "The lower end of an interval target."),
    option("--upper", "COLUMN", "The upper end of an interval target."),
    option("--censored", "COLUMN[=VALUE]", "Flags, signs or this value mark a target as only a limit."),
    option(
        "--censoring",
        None,
        "The side of a flagged limit.  [default: left, for what are plainly detection limits]",
        click.Choice(["left", "right"]),
    ),
    option(
        "--event",
        "COLUMN[=VALUE]",
        "Flags that are true, or have this value, where a time is exact. Other times are lower limits.",
    ),
)
target = together(option("--target", "COLUMN", _TARGET), _interval_target)
by = together(
    option(
        "--by", "COLUMN", "Also give the metrics for each value of this column, or of prediction or width."
    ),
    option("--bins", "N", "Cut the numbers or dates of --by into N equal shares of the rows.", int),
)
columns = together(
    option("--features", "A,B", "The columns to use.  [default: all without another role]", multiple=True),
    option("--ignore", "A,B", "Columns to leave out.", multiple=True),
    option("--weight", "COLUMN", "Row weights."),
    option("--count", "COLUMN", "How many rows each row stands for."),
    option("--entry", "COLUMN", "Delayed entry: a row was seen only because its target is above this."),
)

_METHOD = ("method", "n_jobs")
_GOAL = (
    "budget",
    "coverage",
    "calibrate",
    "calibration",
    "calibrate_by",
    "assurance",
    "side",
    "tails",
    "delay",
)
_ELSEWHERE = (*_METHOD, *_GOAL, "not_na", "missing")

goal = settings(*_GOAL)
model = together(
    columns,
    option("--group", "COLUMN", "Groups that stay on one side of every split."),
    settings(*(name for name, about in ABOUT.items() if about.flag is not None and name not in _ELSEWHERE)),
)
_fitting = together(_interval_target, settings(*_METHOD), goal, model, reading)
training = together(data, option("--target", "COLUMN", _TARGET), _fitting)
"""What a command that fits takes."""
training_on_several = together(
    data,
    option("--target targets", "COLUMN", f"{_TARGET} Repeat it to cover several at once.", multiple=True),
    _fitting,
)
labelled = together(model_file, data, target, reading)
"""What a command takes that gives labelled rows to a saved model."""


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
    from intframe.contract.errors import did_you_mean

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
