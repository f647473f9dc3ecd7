"""Processes and a real Dask cluster give what one process gives."""

import pytest
from distributed import LocalCluster

from support.command import refusal, run_json

PLUGIN = """
import os, signal
from dataclasses import dataclass
from pathlib import Path
from intframe.contract import hookimpl
from intframe_plugins.prediction_intervals.surrogate import Surrogate

@dataclass(frozen=True)
class Mine(Surrogate):
    name = "mine"
    fuse: str = ""

    def solve(self, problem, session):
        try:
            Path(self.fuse).unlink()
        except OSError:
            return super().solve(problem, session)
        os.kill(os.getpid(), signal.SIGKILL)

intframe_methods = hookimpl(lambda: [Mine])
"""


@pytest.fixture
def compared(houses_csv, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN)

    def run(*flags):
        given = [
            "--target",
            "price",
            "--budget",
            60,
            "--methods",
            "svr,mine:l2=0,direct:temperature=0.1",
            "--splits",
            2,
        ]
        methods = run_json("--plugin", plugin, "compare", houses_csv, *given, *flags)["methods"]
        assert [method["error"] for method in methods] == [None] * 4
        return [{**method, "seconds": None} for method in methods]

    return run


def test_jobs_give_identical_results(compared):
    assert compared("--jobs", 2) == compared()


def test_dask_gives_identical_results_though_a_worker_is_killed_part_way(compared, tmp_path):
    (fuse := tmp_path / "fuse").touch()
    with LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        on_dask = compared("--scheduler", cluster.scheduler_address, "--set", f"fuse={fuse}")
    assert not fuse.exists()
    assert on_dask == compared()


def test_a_malformed_scheduler_address_is_bad_input(houses_csv):
    assert "No Dask scheduler" in refusal(
        "compare", houses_csv, "--target", "price", "--scheduler", "nosuch://x"
    )
