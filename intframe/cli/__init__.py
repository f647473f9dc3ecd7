"""The command line: flags in, one call of the API, text out.

So that `--help` is instant, the modules here import the rest of intframe inside their functions. The
exceptions are `flags` and `study_file`, which are themselves imported that way.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from intframe.api.tables import cell
from intframe.cli import commands
from intframe.cli.terminal import BAD_INPUT, INTERRUPTED, NO_SOLUTION, discard, print_error, tell


@contextmanager
def _reported() -> Iterator[None]:
    """Turn an error into one message and an exit code, and under --json into a document too."""
    try:
        yield
        return
    except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
        raise
    except click.UsageError as error:
        print_error("usage", error.format_message())
        error.message = cell(error.message)  # type: ignore[misc]
        raise
    except KeyboardInterrupt:
        tell("Interrupted.")
        raise click.exceptions.Exit(INTERRUPTED) from None
    except MemoryError:
        kind, message = "memory", "Out of memory. Use fewer rows or columns, or a smaller basis."
    except BrokenPipeError:
        kind, message = "input", "The pipe was closed before all of the output was written."
    except Exception as error:
        from intframe.contract import InfeasibleError, InputError, IntframeError, PluginError

        if not isinstance(error, IntframeError):
            raise
        kinds = {PluginError: "plugin", InputError: "input", InfeasibleError: "infeasible"}
        kind = next((name for base, name in kinds.items() if isinstance(error, base)), "no-solution")
        message = error.with_flags()
    tell(f"Error: {cell(message)}")
    print_error(kind, message)
    raise click.exceptions.Exit(NO_SOLUTION if kind in ("infeasible", "no-solution") else BAD_INPUT)


class _Commands(click.Group):
    """Lists the commands in the order in which they were added, and reports their errors."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["json"] = "--json" in args  # An error of usage may come before that flag has been read.
        with _reported():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reported():
            return super().invoke(ctx)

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


for _command in vars(commands).values():
    if isinstance(_command, click.Command):
        main.add_command(_command)
