"""The flags that several commands share. Those of a fit's settings are made from `Settings`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from intframe.settings import ABOUT, DEFAULTS, flag

Function = TypeVar("Function", bound=Callable[..., Any])


class Numbers(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases of click
    """Numbers with commas between them, as a tuple. One alone stays a number, unless `always` a tuple."""

    name = "numbers"

    def __init__(self, always: bool = False) -> None:
        self.always = always

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        numbers = tuple(click.FLOAT(part, param, ctx) for part in str(value).split(","))
        return numbers if self.always or len(numbers) > 1 else numbers[0]


_TYPES: dict[type, Any] = {tuple: Numbers(), dict: str}

_SECTIONS = {
    "Options": "",
    "Columns": "features ignore categorical weight group time around intercept_only boxes",
    "Censored targets": "lower upper censored censoring event blank_ends",
    "Intervals": "calibrate calibration calibrate_by side tails delay integer",
    "Model": "basis log_target min max l1 l2 options constraints cv random_state",
    "Solving": "solver time_limit gap n_jobs solver_options solver_log",
    "Reading DATA": "sep decimal encoding sheet no_header header_row skip_rows skip_footer "
    "na not_na missing dates",
}
"""The sections of `--help`. The first has the flags that no other names, which are those most used."""


class Command(click.Command):
    """A command whose help lists its flags in sections, and that collects its warnings."""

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


def _together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(command: Function) -> Function:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _refuse_counts(_: click.Context, __: click.Parameter, value: str | None) -> None:
    if value is not None:
        raise click.UsageError(
            "--count is not supported. Repeat each row as often as its count says. --weight gives the same "
            "estimates, but its standard errors take the counts for sampling weights."
        )


def _column(flag: str, help: str) -> Callable[[Any], Any]:
    return click.option(flag, metavar="COLUMN", help=help)


def _setting(name: str) -> Callable[[Any], Any]:
    """The flag of a setting. Its value is None, or an empty tuple, unless it is given."""
    about, default = ABOUT[name], DEFAULTS[name]
    if about.kind is bool:
        return click.option(
            flag(name), name, flag_value=not default, default=None, help=about.negated or about.help
        )
    return click.option(
        flag(name),
        name,
        type=click.Choice(about.choices) if about.choices else _TYPES.get(about.kind, about.kind),
        metavar=about.metavar or None,
        multiple=about.repeats,
        help=about.help + ("" if default is None else f"  [default: {default}]"),
    )


def settings(*names: str) -> Callable[[Function], Function]:
    """The flags of these settings."""
    return _together(*map(_setting, names))


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
details = click.option("--details", is_flag=True, help="Print the full report.")
plot = click.option("--plot", metavar="FILE", help="Draw a picture: .png, .svg or .pdf.")
model_output = click.option(
    "-o",
    "--output",
    required=True,
    metavar="model.json",
    help="Save the model here, which may be MODEL itself.",
)

reading = _together(
    click.option("--sep", help="The separator between cells.  [default: detected]"),
    click.option("--decimal", help="The decimal mark, . or ,  [default: detected]"),
    click.option("--encoding", help="The text encoding.  [default: detected]"),
    click.option("--sheet", help="A workbook's sheet, by name or by number from 1."),
    click.option("--no-header", is_flag=True, help="The first row is data. Columns are c1, c2, ..."),
    click.option(
        "--header-row",
        type=click.IntRange(1),
        metavar="N",
        help="The header's line, from 1.  [default: detected]",
    ),
    click.option(
        "--skip-rows",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Rows to skip under the header, such as units.",
    ),
    click.option(
        "--skip-footer",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Rows to skip at the end, such as totals.",
    ),
    click.option(
        "--na", multiple=True, metavar="VALUE", help="A further spelling of missing. May be repeated."
    ),
    click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="The order in 01/02/2024."),
    settings("not_na", "missing"),
    click.option(
        "--blank-ends", type=click.Choice(["open"]), help="Read a blank end of a target as infinite."
    ),
)

target = _together(
    _column(
        "--target", "The column to predict: numbers, cells such as <0.5 or 10-20, or a classifier's labels."
    ),
    _column("--lower", "The lower end of an interval target."),
    _column("--upper", "The upper end of an interval target."),
    _column("--censored", "Flags or signs that mark a target as only a limit."),
    click.option(
        "--censoring",
        type=click.Choice(["left", "right"]),
        help="The side of a flagged limit. Detection limits are left without it.",
    ),
    click.option(
        "--event",
        metavar="COLUMN[=VALUE]",
        help="Flags that are true, or have this value, where a time is exact. Other times are lower limits.",
    ),
)

by = _together(
    _column("--by", "Also give the metrics for each value of this column, or of the prediction."),
    click.option(
        "--bins",
        type=int,
        metavar="N",
        help="Cut the numbers or dates of --by into N equal shares of the rows.",
    ),
)

_METHOD = ("method", "n_jobs")
_GOAL = ("budget", "coverage", "calibrate", "calibration", "calibrate_by", "side", "tails", "delay")

method = settings(*_METHOD)
goal = settings(*_GOAL)
columns = _together(
    click.option(
        "--features", multiple=True, metavar="A,B", help="The columns to use.  [default: all but the target]"
    ),
    click.option("--ignore", multiple=True, metavar="A,B", help="Columns to leave out."),
    _column("--weight", "Row weights."),
    click.option("--count", hidden=True, expose_value=False, callback=_refuse_counts),
)
model = _together(
    columns,
    _column("--group", "Groups that stay on one side of every split."),
    settings(
        *(
            name
            for name, about in ABOUT.items()
            if about.flag is not None and name not in (*_METHOD, *_GOAL, "not_na", "missing")
        )
    ),
)
