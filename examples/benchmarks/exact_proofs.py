"""Check the proofs of `exact` on awkward seeded problems, and print every disagreement.

python examples/benchmarks/exact_proofs.py [--problems N] [--first SEED]

Tiny problems are solved by trying every set of missed rows, and larger ones by the row search. The slope
search must reach the same optimum, with no bound in its trace above it. The problems are those of the tests.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from intframe.contract import Problem, Result
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.prediction_intervals.exact import Exact
from support.brute_force import KINDS, awkward_problem, best_value


def verdict(result: Result, optimum: float) -> str:
    slack = 1e-6 * abs(optimum) + 1e-8
    if (
        max([result.bound or 0, *(point["bound"] for point in result.trace)]) > optimum + slack
        or result.objective < optimum - slack
    ):
        return "WRONG"
    return f"proved by {result.solver}" if result.status == "optimal" else "not proved"


def check(problem: Problem, tiny: bool) -> list[str]:
    slopes, rows = (
        solve_checked(Exact(branch=by), problem, open_session(seconds=10)) for by in ("slopes", "rows")
    )
    if tiny:
        optimum = best_value(problem)
        return [
            f"slopes against brute force: {verdict(slopes, optimum)}",
            f"rows against brute force: {verdict(rows, optimum)}",
        ]
    if rows.status != "optimal":
        return ["the row search gave no optimum to compare with"]
    return [f"slopes against rows: {verdict(slopes, rows.objective)}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=600)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    for seed in range(arguments.first, arguments.first + arguments.problems):
        size = 8 if seed % 2 else 20 + seed % 13
        for line in check(awkward_problem(seed, size), size == 8):
            counts[line] += 1
            if "proved by" not in line:
                print(f"seed {seed}, {size} rows, {KINDS[seed % len(KINDS)]}: {line}", flush=True)
    for line, count in sorted(counts.items()):
        print(f"{count:5} {line}")
    sys.exit(any("WRONG" in line for line in counts))
