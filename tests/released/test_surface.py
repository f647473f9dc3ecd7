"""What release 0.1.0 offered is still there. Its record, `0.1.0.json`, is never made again."""

import json
from pathlib import Path

from support import surface

RELEASED = json.loads(Path(__file__).with_name("0.1.0.json").read_text())


def test_every_name_keeps_its_arguments_their_order_and_their_defaults():
    today = surface.python_names()
    assert RELEASED["python"].keys() - today.keys() == set()
    for name, parameters in RELEASED["python"].items():
        named, now = ([p for p in each if p[1] != "VAR_KEYWORD"] for each in (parameters, today[name]))
        assert now[: len(named)] == named, name
        assert len(today[name]) - len(now) >= len(parameters) - len(named), name
        assert not parameters or all(default != "required" for *_, default in now[len(named) :]), name


def test_every_command_keeps_its_flags():
    today = surface.flags()
    for command, flags in RELEASED["flags"].items():
        assert flags.items() <= today[command].items(), command


def test_every_report_keeps_its_keys(tmp_path):
    today = surface.json_keys(tmp_path)
    for report, keys in RELEASED["json"].items():
        assert set(keys) - set(today[report]) == set(), report
