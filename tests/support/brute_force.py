"""The interval 0/1 problem by trying every set of missed rows, and awkward small problems."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy.optimize import milp

from intframe.contract import LinearConstraints
from support.problems import problem

KINDS = ("plain", "leverage", "outlier", "ties", "weights", "intervals", "skewed", "collinear")
KINDS += ("dummies", "crossing", "real weights", "repeats", "grid", "constrained", "outliers")


def awkward_problem(seed, rows=8):
    """One of each kind in turn, with a budget or a coverage."""
    rng = np.random.default_rng(seed)
    kind, features = KINDS[seed % len(KINDS)], rng.standard_normal((rows, rng.integers(1, 3)))
    y, fields = features.sum(axis=1) + rng.standard_normal(rows) * np.exp(0.5 * features[:, 0]), {}
    if kind == "leverage":
        features[0] *= 10.0 ** rng.integers(1, 5)
    elif kind == "outlier":
        y[0] = rng.choice([-1, 1]) * 10.0 ** rng.choice([2, 6, 12])
    elif kind == "ties":
        features, y = features.round(), y.round()
    elif kind == "weights":
        fields["weights"] = rng.integers(1, 4, rows)
    elif kind == "intervals":
        fields["upper"] = y + rng.exponential(0.7, rows) * (rng.random(rows) < 0.7)
    elif kind == "skewed":
        features, y = np.exp(1.5 * features), np.exp(y)
    elif kind == "collinear":
        features = np.column_stack([features[:, 0], 2 * features[:, 0], np.arange(rows) < 2])
    elif kind == "dummies":
        features = np.column_stack([features[:, 0], np.eye(3)[np.digitize(np.arange(rows), [1, 3])]])
    elif kind == "crossing":
        y = np.maximum(features[:, 0], 0.02) * 3 * rng.standard_normal(rows)
    elif kind == "real weights":
        fields["weights"] = rng.exponential(size=rows) + 0.05
    elif kind == "repeats":
        again = np.append(np.arange(rows - rows // 3), rng.integers(rows // 2, size=rows // 3))
        features, y = features[again], y[again]
    elif kind == "grid":  # The mean lies between points of the design, so that optima are flat.
        features = np.column_stack([np.arange(rows) % 2, np.arange(rows) // 2 % 2])
    elif kind == "outliers":
        y[:2] = rng.choice([-1e12, 1e12], 2)
    coverage = rng.choice([0.6, 0.75, 0.85] if rows < 15 else [0.8, 0.85, 0.9])
    coverage = coverage if rng.random() < 0.5 else None
    budget = rng.choice([0.0, 1.0, 2.0]) if kind == "ties" else rng.uniform(0.3, 2)
    budget = None if coverage else budget + (rows >= 15)
    task = replace(problem(features, y, budget=budget, coverage=coverage, **fields), seed=seed)
    if kind == "constrained":
        matrix = np.zeros((2, 2, task.design.shape[1]))
        matrix[0, 0, 1] = matrix[1, 1, -1] = 1
        limits = np.array([[-np.inf, 0], [rng.uniform(-0.5, 1), rng.choice([0, np.inf])]])
        task = replace(task, constraints=LinearConstraints(("centre", "width"), matrix, *limits))
    return task


def best_value(task):
    """The least objective plus penalty."""
    rows, weights = range(len(task)), [Fraction(weight) for weight in task.weights]
    subsets = [missed for size in rows for missed in combinations(rows, size)]
    share = {missed: sum(weights[i] for i in missed) / sum(weights) for missed in subsets}
    if task.coverage is not None:
        allowed = [set(missed) for missed in subsets if share[missed] <= 1 - Fraction(str(task.coverage))]
        return min(_cover(task, missed) for missed in allowed if not any(missed < more for more in allowed))
    best = 1.0
    for missed in sorted(subsets, key=share.get):
        if share[missed] >= best:
            break
        best = min(best, float(share[missed]) + _cover(task, missed))
    return best


def _cover(task, missed):
    """The least mean width plus penalty, or within a budget the least penalty, that covers the other rows."""
    kept = np.setdiff1d(np.arange(len(task)), list(missed))
    design, mean = task.design, task.shares @ task.design
    matrix = np.block(
        [[-design[kept], -design[kept] / 2], [design[kept], -design[kept] / 2], [0 * design, -design]]
    )
    limits = np.concatenate([-task.upper[kept], task.lower[kept], np.zeros(len(task))])
    mean_width = np.append(0 * mean, mean)
    if task.constraints:
        sides = task.constraints.matrix.reshape(len(task.constraints.names), -1)
        matrix = np.vstack([matrix, sides, -sides])
        limits = np.concatenate([limits, task.constraints.upper, -task.constraints.lower])
    if task.budget is not None:
        matrix, limits = np.vstack([matrix, mean_width]), np.append(limits, task.budget)
    cost = mean_width * (task.budget is None)
    penalty = np.tile([0] + [task.l1] * len(task.names), 2)
    answer = milp(
        np.append(penalty + cost, penalty - cost), constraints=(np.hstack([matrix, -matrix]), -np.inf, limits)
    )
    return answer.fun if answer.success else np.inf
