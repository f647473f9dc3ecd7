"""The command line. Its modules import only click at the top, so that `--help` is instant."""

import os
import sys
from collections import Counter
from typing import Any

import click

from intframe.cli import (
    backtest,
    bounds,
    calibrate,
    compare,
    curve,
    evaluate,
    export,
    fit,
    methods,
    predict,
    score,
    show,
    summary,
    update,
)

BAD_INPUT, NO_SOLUTION, INTERRUPTED = 2, 3, 130


class _Commands(click.Group):
    """Turns errors into one message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            message, code = "Interrupted.", INTERRUPTED
        except MemoryError:
            message, code = "Error: Out of memory. Use fewer rows or columns, or a smaller basis.", BAD_INPUT
        except BrokenPipeError:
            # The reader has all that it wants. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except Exception as error:
            from intframe.cli.terminal import printable
            from intframe.contract import InputError, IntframeError

            if not isinstance(error, IntframeError):
                raise
            message, code = (
                f"Error: {printable(error.with_flags())}",
                BAD_INPUT if isinstance(error, InputError) else NO_SOLUTION,
            )
        click.echo(message, err=True)
        raise click.exceptions.Exit(code)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """The command, having noted each flag that takes one value and is given several."""
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            lenient = click.Context(command, parent=ctx, resilient_parsing=True)
            counts = Counter(command.make_parser(lenient).parse_args(list(rest))[2])
            repeated = [flag for flag, count in counts.items() if count > 1 and not flag.multiple]
            ctx.meta["repeated"] = [flag.opts[-1] for flag in repeated if not getattr(flag, "is_flag", False)]
        return name, command, rest

    def main(self, *args: Any, **keywords: Any) -> Any:
        """On Windows, click would otherwise expand an argument such as `--na ***` to the files it matches."""
        return super().main(*args, **{"windows_expand_args": False, **keywords})

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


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
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    calibrate.calibrate,
    update.update,
    backtest.backtest,
    score.score,
    compare.compare,
    curve.curve,
    bounds.bounds,
    export.export,
    show.show,
    summary.summary,
    methods.methods,
):
    main.add_command(_command)
