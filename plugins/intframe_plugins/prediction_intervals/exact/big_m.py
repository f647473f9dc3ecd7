"""The 0/1 problem as a mixed-integer program, and its big-M: how far out a missed row may lie."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy

from intframe.contract import Array, Indices, Problem, add_linear, as_fraction, mean, minimise, new_model, pyo
from intframe_plugins.prediction_intervals.exact.rows import WIDTH_TOLERANCE, IntervalSearch, outside

_MAX_PROVABLE = 1e3
"""Past this, a solver's tolerance for integers lets rows slip through, and a proof is of no use."""

_MAX_M, _MAX_ROWS, _SPLITS = 1e7, 500, 30


def provable_big_m(search: IntervalSearch) -> Array | None:
    """(2, m) an M that holds for every model at least as good as the best one, if there is a usable one.

    Such a model misses at most K rows, so of K + 1 groups of rows it covers one in full. Any other row is a
    linear combination of that group's, and so are the edges at it. That limits them, since an edge at a
    covered row lies between the row's target and the greatest width there.
    """
    problem = search.problem
    share = search.value if problem.coverage is None else search.allowance
    groups = 1 + int(np.searchsorted(np.cumsum(np.sort(problem.shares)), share + 1e-9))
    if len(problem) > _MAX_ROWS or groups * search.rank > len(problem) or math.isinf(search.value):
        return None
    widest = _widest(search) * (search.value if problem.budget is None else problem.budget + WIDTH_TOLERANCE)
    rng, big_m = np.random.default_rng(problem.seed), np.full((2, len(problem)), np.inf)
    for _ in range(_SPLITS):
        search.checkpoint()
        split = np.array_split(rng.permutation(len(problem)), groups)
        big_m = np.minimum(big_m, np.max([_furthest_out(problem, group, widest) for group in split], axis=0))
    return np.maximum(big_m, 0) + 1e-3 if big_m.max() <= _MAX_PROVABLE else None


def _widest(search: IntervalSearch) -> Array:
    """(m,) the greatest width on each row, among widths that are at least 0 and have a mean of 1."""
    design, shares = search.problem.design, search.problem.shares
    matrix, limits = np.vstack([-design, shares @ design]), np.append(np.zeros(len(design)), 1)
    widest = 1 / shares
    for row, features in enumerate(design):
        search.checkpoint()
        answer = scipy.optimize.linprog(-features, matrix, limits, bounds=(None, None))
        if answer.success:
            widest[row] = -answer.fun * (1 + 1e-6)
    return widest


def _furthest_out(problem: Problem, group: Indices, widest: Array) -> Array:
    """(2, m) the furthest above and below that each row can lie while the group is covered."""
    design, lower, upper = problem.design, problem.lower, problem.upper
    combination = design @ np.linalg.pinv(design[group])
    plus, minus = np.maximum(combination, 0), np.maximum(-combination, 0)
    lowest_upper_edge = plus @ upper[group] - minus @ (lower + widest)[group]
    highest_lower_edge = plus @ lower[group] - minus @ (upper - widest)[group]
    spanned = np.abs(combination @ design[group] - design).max(axis=1) < 1e-12
    return np.where(spanned, [upper - lowest_upper_edge, highest_lower_edge - lower], np.inf)


def heuristic_big_m(search: IntervalSearch, *others: Array) -> Array:
    """(2, m) an M with room for the best model and for these others. It may cut off a better one.

    It is twice their own misses, plus the targets' usual range, which counts more for far-off features.
    """
    problem = search.problem
    spread = max(float(np.quantile(problem.upper, 0.8) - np.quantile(problem.lower, 0.2)), 1.0)
    leverage = np.sqrt(np.square(search.scaling.design).mean(axis=1))
    distances = np.maximum([outside(problem, model) for model in (search.coefficients, *others)], 0)
    big_m = np.minimum(2 * distances.max(axis=0) + 4 * spread * np.maximum(leverage, 1), _MAX_M)
    return np.tile(np.where(distances[0] > _MAX_M, np.inf, big_m), (2, 1))


def big_m_model(problem: Problem, big_m: Array) -> pyo.ConcreteModel:
    """Eq. 9 or Eq. 10, where a missed row lies at most `big_m` (2, m) above or below its interval.

    An infinite M gives the row up from the start.
    """
    model, (above, below) = new_model(problem), big_m
    centre = add_linear(model, problem, "centre")
    width = add_linear(model, problem, "width")
    model.missed = pyo.Var(model.rows, within=pyo.Binary)

    @model.Constraint(model.rows)
    def under_upper_edge(model: pyo.ConcreteModel, i: int) -> Any:
        if math.isinf(above[i]):
            return model.missed[i] == 1
        return problem.upper[i] <= centre[i] + width[i] / 2 + above[i] * model.missed[i]

    @model.Constraint(model.rows)
    def over_lower_edge(model: pyo.ConcreteModel, i: int) -> Any:
        if math.isinf(below[i]):
            return model.missed[i] == 1
        return problem.lower[i] >= centre[i] - width[i] / 2 - below[i] * model.missed[i]

    model.edges_in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)

    if problem.coverage is None:
        model.budget = pyo.Constraint(expr=mean(problem, width) <= problem.budget)
        minimise(model, problem, mean(problem, model.missed))
    else:
        allowed = float(1 - as_fraction(problem.coverage))
        model.coverage = pyo.Constraint(expr=mean(problem, model.missed) <= allowed)
        minimise(model, problem, mean(problem, width))
    return model
