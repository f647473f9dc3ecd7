"""What `study` adds to the time of its fits, and how long a finished study takes to read again.

python examples/benchmarks/study.py

Four synthetic tables of 2,000 rows get three methods, with their default tuning, on five splits. All times
are CPU seconds of one process, after the libraries are loaded.
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import intframe
from intframe.api.studies.runner import Runner
from intframe.fit import pipeline

SPENT = {"fits": 0.0, "runner": 0.0}


def timed(name: str, function: Callable) -> Callable:
    def call(*arguments: object) -> object:
        began = time.process_time()
        try:
            return function(*arguments)
        finally:
            SPENT[name] += time.process_time() - began

    return call


def measure(title: str, keys: dict, folder: Path) -> None:
    SPENT.update(fits=0.0, runner=0.0)
    began = time.process_time()
    steps = {name: timed("fits", getattr(pipeline, name)) for name in ("solved", "model_of")}
    with patch.multiple(pipeline, **steps), patch.object(Runner, "run", timed("runner", Runner.run)):
        runs = intframe.study(keys, folder)
    whole, added = time.process_time() - began, SPENT["runner"] - SPENT["fits"]
    share = f" ({added / SPENT['fits']:.1%})" if SPENT["fits"] else ""
    print(
        f"{title}: {runs.attrs['fitted']} fitted, {runs.attrs['reused']} reused. Fits {SPENT['fits']:.1f} s; "
        f"finishing, metrics, cache {added:.2f} s{share}; reading and report {whole - SPENT['runner']:.1f} s."
    )


def main() -> None:
    warnings.simplefilter("ignore", intframe.IntframeWarning)
    with tempfile.TemporaryDirectory() as name:
        folder, tables = Path(name), []
        for seed in range(4):
            rng = np.random.default_rng(seed)
            X = rng.standard_normal((2_000, 8))
            y = X @ rng.standard_normal(8) + np.exp(0.5 * X[:, 0]) * rng.standard_normal(len(X))
            pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(folder / f"table{seed}.csv", index=False)
            tables.append({"file": folder / f"table{seed}.csv", "target": "y"})
        keys = {"methods": ["surrogate", "svr", "direct"], "relative-budget": 1, "table": tables}
        intframe.study(keys | {"splits": 1, "table": tables[:2]}, folder / "warm-up")
        measure("First run", keys, folder / "results")
        measure("Second run", keys, folder / "results")


if __name__ == "__main__":
    main()
