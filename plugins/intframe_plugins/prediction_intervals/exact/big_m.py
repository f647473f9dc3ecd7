"""The 0/1 problem as a mixed-integer program, and its big-M: how far out a missed row may lie."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import Array, Indices, Problem, add_linear, as_fraction, mean, minimise, new_model
from intframe_plugins.prediction_intervals.exact.best import WIDTH_TOLERANCE, BestInterval, outside
from intframe_plugins.search.rows import Frame

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

_LARGEST_PROVABLE = 1e3
"""Past this, a solver's tolerance for integers lets rows slip through, and a proof is of no use."""

_LARGEST = 1e7
_SPLITS = 30
_MOST_ROWS = 500

EDGES = ("under_upper_edge", "over_lower_edge")
"""The constraints that hold the M."""


@dataclass(frozen=True, eq=False)
class BigM:
    """How far each missed row may lie `above` and `below` its interval, (m,) each.

    An infinite M gives the row up from the start. If `provable`, no better model is cut off.
    """

    above: Array
    below: Array
    provable: bool = False


def choose_big_m(best: BestInterval) -> BigM:
    """The provable M if there is a usable one, and otherwise one that leaves the best model room."""
    return provable_big_m(best) or practical_big_m(best.problem, best.coefficients)


def provable_big_m(best: BestInterval) -> BigM | None:
    """An M that holds for every model at least as good as the best one.

    Such a model misses at most K rows, so of K + 1 groups of rows it covers one in full. Any other row is a
    linear combination of that group's, and so are the edges at it. That limits them, since an edge at a
    covered row lies between the row's target and the greatest width there.
    """
    problem = best.problem
    groups = best.most_misses(best.value if problem.coverage is None else best.allowance) + 1
    if len(problem) > _MOST_ROWS or groups * np.linalg.matrix_rank(problem.design) > len(problem):
        return None
    mean_width = best.value if problem.budget is None else problem.budget + WIDTH_TOLERANCE
    widest = mean_width * _widest(problem, best.check_in)
    rng, big_m = np.random.default_rng(problem.seed), np.full((2, len(problem)), np.inf)
    for _ in range(_SPLITS):
        best.check_in()
        split = np.array_split(rng.permutation(len(problem)), groups)
        big_m = np.minimum(big_m, np.max([_furthest_out(problem, group, widest) for group in split], axis=0))
    if big_m.max() > _LARGEST_PROVABLE:
        return None
    above, below = np.maximum(big_m, 0) + 1e-3
    return BigM(above, below, provable=True)


def _widest(problem: Problem, check_in: Callable[[], None]) -> Array:
    """(m,) the greatest width on each row, among widths that are at least 0 and have a mean of 1."""
    from scipy.optimize import linprog

    design, widest = problem.design, 1 / problem.shares
    matrix, limits = np.vstack([-design, problem.shares @ design]), np.append(np.zeros(len(design)), 1)
    for row, features in enumerate(design):
        check_in()
        answer = linprog(-features, matrix, limits, bounds=(None, None))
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


def practical_big_m(problem: Problem, *models: Array) -> BigM:
    """Twice these models' own misses, plus the targets' usual range, and more for far-off features."""
    spread = max(float(np.quantile(problem.upper, 0.8) - np.quantile(problem.lower, 0.2)), 1.0)
    leverage = np.sqrt(np.square(Frame.of(problem).design(problem)).mean(axis=1))
    distance = np.max([outside(problem, model) for model in models], axis=0, initial=0)
    big_m = np.minimum(2 * distance + 4 * spread * np.maximum(leverage, 1), _LARGEST)
    big_m[distance > _LARGEST] = np.inf
    return BigM(big_m, big_m)


def big_m_model(problem: Problem, big_m: BigM) -> ConcreteModel:
    """Eq. 9 or Eq. 10, where a missed row lies within its M of the interval."""
    import pyomo.environ as pyo

    model = new_model(problem)
    centre = add_linear(model, problem, "centre")
    width = add_linear(model, problem, "width")
    model.missed = pyo.Var(model.rows, within=pyo.Binary)

    @model.Constraint(model.rows)
    def under_upper_edge(model: ConcreteModel, i: int) -> Any:
        if math.isinf(big_m.above[i]):
            return model.missed[i] == 1
        return problem.upper[i] <= centre[i] + width[i] / 2 + big_m.above[i] * model.missed[i]

    @model.Constraint(model.rows)
    def over_lower_edge(model: ConcreteModel, i: int) -> Any:
        if math.isinf(big_m.below[i]):
            return model.missed[i] == 1
        return problem.lower[i] >= centre[i] - width[i] / 2 - big_m.below[i] * model.missed[i]

    model.edges_in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)

    if problem.coverage is None:
        model.budget = pyo.Constraint(expr=mean(problem, width) <= problem.budget)
        minimise(model, problem, mean(problem, model.missed))
    else:
        allowed = float(1 - as_fraction(problem.coverage))
        model.coverage = pyo.Constraint(expr=mean(problem, model.missed) <= allowed)
        minimise(model, problem, mean(problem, width))
    return model
