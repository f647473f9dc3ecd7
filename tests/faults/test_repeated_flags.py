"""A flag of one value that is given two is an error, in every command."""

import click
import pytest

from intframe.cli import main
from intframe.settings import ABOUT
from support.command import ENGEL, QUICK, refusal, run_json

REPEATED = {"targets", "features", "ignore", "keep", "na", "contrast", "pairs"}
REPEATED |= {name for name, about in ABOUT.items() if about.repeats}


@pytest.mark.parametrize("command", main.commands)
def test_every_flag_of_one_value_refuses_a_second(command):
    options = [each for each in main.commands[command].params if isinstance(each, click.Option)]
    for option in (each for each in options if not (each.is_flag or each.name in REPEATED)):
        shares = isinstance(option.type, click.FloatRange)
        values = getattr(option.type, "choices", ("0.1", "0.2") if shares else ("1", "2"))
        if len(values) > 1:
            message = refusal(command, option.opts[0], values[0], f"{option.opts[-1]}={values[1]}")
            assert f"{option.opts[-1]} takes one value, but was given" in message
            assert all(value in message.partition("was given")[2] for value in values[:2])


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--coverage", "0.5", "--coverage", "0.8"], "commas"),
        (["--set", "form=edges", "--set", "form=centre-width"], "Give one"),
        (
            ["--solver", "highs", "--solver-option", "solver=ipm", "--solver-option", "solver=simplex"],
            "Give one",
        ),
    ],
)
def test_the_refusal_says_what_to_do(flags, remedy):
    assert remedy in refusal("fit", ENGEL, "--target", "food", *QUICK, *flags)


def test_the_same_value_twice_is_taken_quietly():
    flags = ["--target", "food", *QUICK, "--json", "--no-calibrate"]
    fit = run_json("fit", ENGEL, *flags, *flags, "--coverage", "0.8", "--coverage", ".80")
    assert (fit["coverage"], fit["warnings"]) == (0.8, [])
