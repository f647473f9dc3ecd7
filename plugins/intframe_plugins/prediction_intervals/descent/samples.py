"""The rows that the descent works on: all the distinct ones of a small problem, a sample of a large one."""

import math
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.prediction_intervals.descent.goal import Fit

_ROWS, _ROWS_PER_TERM = 10_000, 50
_LEAST_ROWS, _WORK_PER_SECOND = 300, 2e9


def sample_size(problem: Problem, seconds: float = math.inf) -> int:
    """The number of rows up to which the descent uses them all.

    The search for the axes cannot be stopped, so on a wide table it gets no more rows than the time allows.
    """
    terms = problem.design.shape[1]
    size = min(len(problem), max(_ROWS, _ROWS_PER_TERM * terms))
    while size > _LEAST_ROWS and size * terms * min(size, terms) > _WORK_PER_SECOND * max(seconds, 0.2):
        size = size * 3 // 4
    return size


def distinct(problem: Problem) -> Problem:
    """The problem with equal rows merged, in an order that does not depend on the given one."""
    table = np.column_stack([problem.upper, problem.lower, problem.features])
    as_bytes = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()
    order = np.argsort(as_bytes, kind="stable")  # np.unique would hold three copies of the table
    starts, places = np.unique(np.searchsorted(as_bytes, as_bytes, sorter=order), return_inverse=True)
    return replace(problem.take(order[starts]), weights=np.bincount(places, problem.weights).astype(float))


def overview(problem: Problem, size: int) -> Problem:
    """A sample that favours rows with unusual features, so that it sees rare categories."""
    lengths = np.einsum("ij,ij->i", problem.design, problem.design)
    return _draw(problem, problem.shares * (1 + lengths / problem.mean(lengths)), size)


def near_edges(problem: Problem, fit: Fit, temperature: float) -> Problem:
    """A larger sample, mostly of the rows near an edge, since those alone pull on it."""
    centre, width = problem.outputs(fit.coefficients)
    outside = problem.reach(centre) - width / 2
    nearness = 1 / (1 + np.square(outside / (3 * temperature * np.maximum(width, fit.mean_width))))
    importance = problem.shares * (1 + 7 * nearness / problem.mean(nearness))
    size = int(np.clip(len(problem) // 2, 2 * sample_size(problem), 6 * sample_size(problem)))
    return _draw(problem, importance, size)


def _draw(problem: Problem, importance: Array, size: int) -> Problem:
    """Up to about `size` rows, drawn in proportion to their importance and weighted to stand for all."""
    chances = np.minimum(importance * (size / importance.sum()), 1)
    rows = np.flatnonzero(np.random.default_rng(problem.seed).random(len(problem)) < chances)
    return replace(problem.take(rows), weights=problem.weights[rows] / chances[rows])
