"""Outputs are whole or absent, and text stays text."""

import errno
import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from intframe.contract import InputError
from intframe.data.reading import read_table
from intframe.data.writing import atomic, check_output, write_table

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and devices")


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    return path


@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_fault_part_way_leaves_the_earlier_file_and_nothing_else(earlier, fault, seen):
    def batches():
        yield pd.DataFrame({"a": [1.0]})
        raise fault

    with pytest.raises(seen):
        write_table(batches(), earlier)
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_process_that_dies_while_writing_leaves_the_earlier_file(earlier):
    script = (
        "import os, sys; from intframe.data.writing import atomic\n"
        "with atomic(sys.argv[1]) as path: path.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, earlier], check=False).returncode == 9
    assert earlier.read_text() == "earlier"


@posix
def test_permissions_and_links_survive(earlier):
    link, fresh, plain = (earlier.with_name(name) for name in ("link.csv", "fresh.png", "plain"))
    link.symlink_to(earlier)
    earlier.chmod(0o640)
    plain.touch()
    for path in (link, fresh):
        with atomic(path) as temporary:
            assert temporary.suffix == path.suffix
            temporary.write_text("new")
    assert link.is_symlink()
    assert (earlier.read_text(), stat.S_IMODE(earlier.stat().st_mode)) == ("new", 0o640)
    assert fresh.stat().st_mode == plain.stat().st_mode


@posix
def test_a_pipe_is_written_to_rather_than_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with atomic(pipe) as temporary:
        temporary.write_text("through")
    assert os.read(reader, 100) == b"through"
    assert pipe.is_fifo()
    os.close(reader)


@posix
def test_an_input_is_never_an_output_under_any_name(earlier):
    soft, hard = earlier.with_name("soft"), earlier.with_name("hard")
    soft.symlink_to(earlier)
    hard.hardlink_to(earlier)
    for path in (earlier, soft, hard, earlier.parent / ".." / earlier.parent.name / earlier.name):
        with pytest.raises(InputError, match="also an input"):
            check_output(path, ["-", earlier])


def test_an_impossible_output_is_refused_early(tmp_path):
    for path, message in [
        (tmp_path, "is a folder"),
        (tmp_path / "no" / "out.csv", "No such file or directory"),
    ]:
        with pytest.raises(InputError, match=message):
            check_output(path, [])
    with pytest.raises(InputError, match=r"End it in \.csv"):
        write_table([], tmp_path / "out.xlsx")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.TSV.gz", "out.parquet"])
def test_batches_read_back_exactly(name, tmp_path):
    values = np.random.default_rng(0).normal(size=6) * 10.0 ** np.array([-300, -7, 0, 0, 17, 300])
    values[2] = -np.inf
    words = ["007", 'a "b", c', "x\ty", "two\nlines", "Zürich", ""]
    frame = pd.DataFrame({"kept": words, "value": values})
    write_table([frame[:4], frame[4:]], tmp_path / name)
    table = read_table(tmp_path / name)
    assert table.text("kept").tolist() == words
    assert list(map(float, table.text("value"))) == values.tolist()


def test_formulas_stay_text_and_negative_numbers_stay_numbers(capsys):
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "-3.5", "-", None]
    write_table([pd.DataFrame({"=head": texts, "n": -1.0, "certain": True})], None)
    header, *lines = capsys.readouterr().out.splitlines()
    assert header == "'=head,n,certain"
    cells = ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "' =1", "-3.5", "-", ""]
    assert lines == [f"{cell},-1.0,True" for cell in cells]


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_while_writing_leaves_nothing_and_still_ends_the_process(earlier, name):
    script = (
        "import signal, sys; from intframe.data.writing import atomic\n"
        f"signal.signal(signal.{name}, signal.SIG_DFL)\n"
        f"with atomic(sys.argv[1]) as path: path.write_text('half'); signal.raise_signal(signal.{name})"
    )
    done = subprocess.run([sys.executable, "-c", script, earlier], check=False)
    assert done.returncode == -getattr(signal, name)
    assert (list(earlier.parent.iterdir()), earlier.read_text()) == ([earlier], "earlier")
