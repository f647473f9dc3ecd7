"""Seeded interval targets and boxes, and a checked solve."""

import numpy as np

from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from support.problems import fan, problem

SOLVERS = ["interior-point", "highs"]


def solve(method, scaled, solver="auto"):
    return solve_checked(method, scaled, open_session(solver))


def brackets(rows=40, seed=0, open_ends=False):
    """Features and the two ends. Every fifth row is exact; with `open_ends` two fifths are half open."""
    features, y = fan(rows, seed=seed)
    lower, upper = y + [[-1], [1]] * np.random.default_rng(seed).uniform(0, 0.6, (2, rows))
    lower[::5] = upper[::5] = y[::5]
    if open_ends:
        lower[1::5], upper[2::5] = -np.inf, np.inf
    return features, lower, upper


def boxes(classes=2, rows=45, radius=0.4, seed=0, columns=3):
    """Centres, radii and labels of overlapping classes, of which the first is the largest."""
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % (classes + 1) % classes
    centres = 1.2 * np.eye(classes, columns)[labels] + 0.7 * rng.standard_normal((rows, columns))
    return centres, rng.uniform(0, radius, (rows, columns)), labels


def box_problem(centres, radii, labels, **fields):
    return problem(centres, radii=radii, labels=labels, classes=tuple("abcdef"[: labels.max() + 1]), **fields)
