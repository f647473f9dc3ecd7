"""Ctrl-C while the main thread is in compiled code."""

import subprocess
import sys

import pytest

# With SIGINT blocked in the main thread, another thread takes it, and a wait for a lock is as deaf as LAPACK.
DEAF = """
import os, signal, sys, threading
from intframe.cli.terminal import progress
from intframe.data.writing import atomic

signal.signal(signal.SIGINT, signal.default_int_handler)
with progress("solving"), atomic(sys.argv[1]):
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    threading.Event().wait()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_call_that_never_returns_is_ended_and_leaves_no_file(tmp_path):
    command = [sys.executable, "-c", DEAF, tmp_path / "out.csv"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (130, "Interrupted.\n")
    assert not list(tmp_path.iterdir())
