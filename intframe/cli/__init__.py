"""The command line: flags in, one call of the API, text out.

So that `--help` is instant, the modules here import the rest of intframe inside their functions. The
exception is `flags`, which is itself imported that way.
"""

import os
import sys
from typing import Any

import click

from intframe.cli import commands, methods, studies
from intframe.cli.terminal import BAD_INPUT, INTERRUPTED, NO_SOLUTION, cell, discard, tell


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
            message = f"Error: {cell(error.with_flags())}"
            code = BAD_INPUT if isinstance(error, InputError) else NO_SOLUTION
        tell(message)
        raise click.exceptions.Exit(code)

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


for _module in (commands, studies, methods):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
