"""Whole commands, start-up included: help, the default fit against MAPIE's CV+, and a streamed predict.

python examples/benchmarks/commands.py DATA_FOLDER
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

INTFRAME = str(Path(sys.executable).with_name("intframe"))

MAPIE = """
import sys, time
import pandas as pd
from lightgbm import LGBMRegressor
from mapie.regression import CrossConformalRegressor

table = pd.read_csv(sys.argv[1])
X, y = pd.get_dummies(table.iloc[:, :-1]).to_numpy(float), table.iloc[:, -1]
trees = LGBMRegressor(n_estimators=200, learning_rate=0.08, n_jobs=int(sys.argv[2]), verbose=-1)
began = time.perf_counter()
CrossConformalRegressor(trees, confidence_level=0.9, method="plus", cv=5).fit_conformalize(X, y)
print(time.perf_counter() - began)
"""


def run(*command: object) -> tuple[float, float, str]:
    """A command's seconds, peak megabytes and output."""
    began = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command[:3]} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024, output


def side_by_side(repeats: int, *commands: list[object]) -> list[list[tuple[float, float, str]]]:
    """Each command's runs, taken in turn so that all meet the same noise."""
    return [list(runs) for runs in zip(*([run(*c) for c in commands] for _ in range(repeats)), strict=True)]


def seconds(runs: list[tuple[float, float, str]]) -> float:
    return statistics.median(taken for taken, _, _ in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with point/diamonds.csv")
    diamonds = parser.parse_args().data / "point" / "diamonds.csv"
    print("| Ours | Seconds | Peer | Seconds | Ratio |\n|---|---|---|---|---|")

    def line(ours: str, own: float, peer: str, theirs: float) -> None:
        print(f"| {ours} | {own:.3g} | {peer} | {theirs:.3g} | {own / theirs:.2f} |", flush=True)

    helps, clicks = side_by_side(21, [INTFRAME, "--help"], [sys.executable, "-c", "import click"])
    line("`intframe --help`", seconds(helps), '`python -c "import click"`', seconds(clicks))

    with tempfile.TemporaryDirectory() as folder:
        model, rows = Path(folder, "model.json"), Path(folder, "rows.csv")
        fit = [INTFRAME, "fit", diamonds, "--target", "price_usd", "--method", "direct", "-o", model]
        fits, *peers = side_by_side(5, fit, *([sys.executable, "-c", MAPIE, diamonds, n] for n in (1, 2)))
        line(
            "`intframe fit` on diamonds",
            seconds(fits),
            "MAPIE's CV+ as a script, 1 thread",
            seconds(peers[0]),
        )
        for threads, runs in enumerate(peers, 1):
            inner = statistics.median(float(output) for _, _, output in runs)
            line(
                "The same command",
                seconds(fits),
                f"Its fit alone, {threads} thread{'s' * (threads > 1)}",
                inner,
            )

        print("\n| Rows through `predict` | Seconds | Peak memory, MB |\n|---|---|---|")
        header, *lines = diamonds.read_text().splitlines(keepends=True)
        for millions in (1, 10):
            with rows.open("w") as file:
                file.write(header)
                file.writelines(lines[i % len(lines)] for i in range(millions * 10**6))
            taken, peak, _ = run(INTFRAME, "predict", model, rows, "-o", Path(folder, "out.csv"))
            print(f"| {millions * 10**6:,} | {taken:.0f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
