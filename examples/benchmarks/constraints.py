"""What side constraints cost on the fast path, and their optima against cvxpy.

python examples/benchmarks/constraints.py [ROWS]
"""

import sys
import time
import warnings

import cvxpy as cp
import numpy as np

from intframe import IntervalPredictor

BUDGET, COLUMNS = 3.0, 20
SETS = {
    "one cap": ["centre[x1] <= 0.1"],
    "mixed": ["centre[x1] <= 0.1", "upper[x2] - 2 * upper[x3] >= 0.5", "width[x1] + width[x4] == 0.2"],
    "both edges rise with all 20": [
        f"{edge}[x{j + 1}] >= 0" for edge in ("lower", "upper") for j in range(COLUMNS)
    ],
}


def table(rows):
    """Slopes of either sign, and noise that grows with the first feature."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS))
    slopes = np.resize([0.5, -0.3, 0.2, -0.4], COLUMNS)
    return X, X @ slopes + np.exp(0.4 * X[:, 0]) * rng.standard_normal(rows)


def fit(X, y, constraints):
    return IntervalPredictor("surrogate", budget=BUDGET, l2=0, constraints=constraints).fit(X, y)


def seconds(X, y, constraints):
    """The least CPU time of three whole fits."""
    times = []
    for _ in range(3):
        began = time.process_time()
        fit(X, y, constraints)
        times.append(time.process_time() - began)
    return min(times)


def by_cvxpy(X, y, name):
    """The same problem, written in the data's own units."""
    design, centre, width = np.c_[np.ones(len(X)), X], cp.Variable(1 + COLUMNS), cp.Variable(1 + COLUMNS)
    lower, upper = centre - width / 2, centre + width / 2
    side = {
        "one cap": [centre[1] <= 0.1],
        "mixed": [centre[1] <= 0.1, upper[2] - 2 * upper[3] >= 0.5, width[1] + width[4] == 0.2],
        "both edges rise with all 20": [lower[1:] >= 0, upper[1:] >= 0],
    }[name]
    hinge = cp.pos(cp.abs(y - design @ centre) - design @ width / 2)
    limits = [design @ width >= 0, cp.mean(design @ width) <= BUDGET]
    return cp.Problem(cp.Minimize(cp.mean(hinge)), side + limits).solve(cp.CLARABEL)


def main():
    warnings.simplefilter("ignore")
    large, small = table(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000), table(1_000)
    free = seconds(*large, None)
    print(f"{'none':30} {free:6.2f} s")
    for name, texts in SETS.items():
        took, error = (
            seconds(*large, texts),
            fit(*small, texts).result_.objective / by_cvxpy(*small, name) - 1,
        )
        print(f"{name:30} {took:6.2f} s  {took / free:4.2f} times the free fit  {abs(error):.0e} from cvxpy")


if __name__ == "__main__":
    main()
