"""The best classifier so far. Here a problem's radii are already scaled, and its weights hold the priors."""

import math

import numpy as np

from intframe.contract import Array, Mask, Problem
from intframe_plugins.interval_features.margins import class_scores, worst_margins
from intframe_plugins.row_search.incumbent import Incumbent

_TIE = 1e-12
"""A win by less than this share of the scores' size is rounding, as where two boxes touch."""


def rival_margins(problem: Problem, coefficients: Array) -> Array:
    """(m, classes) the least by which the row's class outscores each other one; `inf` for its own."""
    margins = worst_margins(problem, coefficients, 1.0)
    margins[np.arange(len(problem)), problem.labels] = np.inf
    return margins


def wrong_rows(problem: Problem, coefficients: Array) -> Mask:
    """(m,) the rows whose class does not win strictly on the whole box."""
    size = np.abs(coefficients).sum() * (np.abs(problem.features) + problem.radii).max(axis=1, initial=1)
    wrong: Mask = rival_margins(problem, coefficients).min(axis=1) <= _TIE * size
    return wrong


class BestClassifier(Incumbent):
    """An incumbent that starts as the constant for the weightiest class."""

    def __init__(self, problem: Problem) -> None:
        scores = class_scores(problem)
        constant = np.zeros((scores.shape[1], problem.design.shape[1]))
        constant[:, 0] = 2 * (
            scores[np.bincount(problem.labels, problem.shares).argmax()] - scores.mean(axis=0)
        )
        super().__init__(problem, constant)

    def cutoff(self, given_up: float) -> float:
        # The shortfall from a margin of 1 is 0 if the kept rows can all win, and 1 if they cannot.
        return 0.5 if given_up <= self.allowance else -math.inf

    def recount(self, coefficients: Array) -> tuple[Array, float]:
        centred = coefficients - coefficients.mean(axis=0) if len(coefficients) > 1 else coefficients
        return centred, self.problem.mean(wrong_rows(self.problem, centred))
