"""A cache of compiled code that cannot be used costs a compilation, and nothing else."""

import ctypes
import signal
import time

import numba
import numpy as np
import pytest

from intframe.cli import terminal
from intframe.contract.compiled import compiled


def doubled(values):
    return 2 * values


def compilations():
    """Call a new dispatcher, as a new process would, and count the times that it compiled."""
    function = compiled(doubled)
    assert function(np.arange(3.0)).tolist() == [0, 2, 4]
    return sum(function.stats.cache_misses.values())


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def block(path):
    path.unlink()
    path.mkdir()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [compilations(), compilations()] == [1, 0]
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "damage", "mended"),
    [
        ("*.nbi", lambda path: path.write_bytes(b""), True),
        ("*.nbc", lambda path: path.write_bytes(b""), True),
        ("*.nbc", flip_a_bit, True),
        ("*.nbi", block, False),
        ("*.nbc", block, False),
    ],
)
def test_a_damaged_or_unwritable_file_compiles_again(cache, pattern, damage, mended):
    (path,) = cache.rglob(pattern)
    damage(path)
    assert [compilations(), compilations()] == [1, 0 if mended else 1]


def test_the_command_line_says_when_it_compiles(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(terminal, "_FIRST_LINE_SECONDS", 0.0)
    for is_first in (True, False):
        with terminal.progress("working"):
            compilations()
        assert ("compiling" in capsys.readouterr().err) == is_first


def test_ctrl_c_is_not_lost_in_a_callback_such_as_the_compiler_makes():
    callback = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))

    def work():
        with terminal.progress("working"):
            callback()
            for _ in range(1000):
                time.sleep(0.01)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.signal(signal.SIGINT, before)


def test_it_compiles_where_no_cache_can_be_written():
    def twice(number):
        return 2 * number

    # Numba finds no place for the cache of a function without a file, as it finds none in read-only folders.
    twice.__code__ = twice.__code__.replace(co_filename="<nowhere>")
    assert compiled(twice)(21) == 42
