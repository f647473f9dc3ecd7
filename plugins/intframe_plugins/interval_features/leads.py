"""The margins with the opposite sign, for the search under the indicator loss."""

from intframe.contract import Array, Problem
from intframe_plugins.interval_features.margins import class_scores, output_names, worst_margins

__all__ = ["class_scores", "output_names", "worst_leads"]


def worst_leads(problem: Problem, coefficients: Array, radius_scale: float) -> Array:
    return -worst_margins(problem, coefficients, radius_scale)
