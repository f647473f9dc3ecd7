"""The command line: flags in, one call of the API, text out.

So that `--help` is instant, the modules here import the rest of intframe inside their functions. The
exception is `flags`, which is itself imported that way.
"""

import os
import sys
from copy import copy
from typing import Any

import click

from intframe.cli import fitting, measuring, methods, studies, using
from intframe.cli.terminal import BAD_INPUT, INTERRUPTED, NO_SOLUTION, cell, discard, tell

_REMEDIES = {
    "--target": "A model has one target. Fit a model for each, and leave the other out with --ignore.",
    "--calibrate-by": "It takes one column. For each pair of values, make a column that joins the two.",
}


class _Commands(click.Group):
    """Turns errors into one message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.exceptions.Exit:
            raise
        except KeyboardInterrupt:
            message, code = "Interrupted.", INTERRUPTED
        except MemoryError:
            message, code = "Error: Out of memory. Use fewer rows or columns, or a smaller basis.", BAD_INPUT
        except BrokenPipeError:
            message, code = "Error: The pipe was closed before all of the output was written.", BAD_INPUT
        except Exception as error:
            from intframe.contract import InputError, IntframeError

            if isinstance(error, click.UsageError):
                error.message = cell(error.message)  # type: ignore[misc]
            if not isinstance(error, IntframeError):
                raise
            message, code = (
                f"Error: {cell(error.with_flags())}",
                BAD_INPUT if isinstance(error, InputError) else NO_SOLUTION,
            )
        tell(message)
        raise click.exceptions.Exit(code)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            _refuse_repeats(command, rest, click.Context(command, ctx, name, resilient_parsing=True))
        return name, command, rest

    def main(self, *args: Any, **keywords: Any) -> Any:
        for name, mode in ("stdin", "r"), ("stderr", "w"):
            if getattr(sys, name) is None:  # The caller closed it.
                setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115, PTH123
        try:
            # On Windows, click would otherwise expand an argument such as `--na ***` to the files it matches.
            return super().main(*args, **{"windows_expand_args": False, **keywords})
        except OSError as error:  # Click itself prints the help, the version and errors of usage.
            tell(f"Error: {error}")
            discard(sys.stdout)
            sys.exit(BAD_INPUT)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _refuse_repeats(command: click.Command, args: list[str], ctx: click.Context) -> None:
    """Refuse a flag of one value that is given two, of which click would keep the last."""
    gathering = copy(command)
    gathering.params = list(map(copy, command.params))
    single = [flag for flag in gathering.params if isinstance(flag, click.Option) and not flag.multiple]
    for flag in single:
        flag.multiple = True
    given = gathering.make_parser(ctx).parse_args(list(args))[0]
    for flag in single:
        texts = given.get(flag.name or "", ())
        values = {flag.type(text, flag, ctx): text for text in texts} if len(texts) > 1 else {}
        if len(values) > 1:
            name, remedy = flag.opts[-1], _REMEDIES.get(flag.opts[-1], "Give it once.")
            if "," in (flag.metavar or ""):
                remedy = "Give it once. Where the command takes several, put commas between them."
            first, second, *_ = values.values()
            raise click.UsageError(f"{name} was given as {first!r} and again as {second!r}. {remedy}", ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    metavar="FILE.py",
    help="Load plugins from a Python file. May be repeated.",
)
@click.version_option(package_name="intframe")
@click.pass_context
def main(context: click.Context, plugins: tuple[str, ...]) -> None:
    """Learn with intervals: prediction intervals, interval targets and interval features.

    Exit codes: 0 a result, 2 bad usage or input, 3 no solution, 130 interrupted.

    \b
    Example:
      intframe fit houses.csv --target price --coverage 0.9 -o model.json
      intframe predict model.json new_houses.csv
    """
    context.obj = plugins


for _command in (
    fitting.fit,
    using.predict,
    measuring.evaluate,
    fitting.calibrate,
    fitting.update,
    measuring.backtest,
    measuring.score,
    studies.compare,
    studies.curve,
    fitting.bounds,
    fitting.export,
    using.show,
    using.summary,
    methods.methods,
):
    main.add_command(_command)
