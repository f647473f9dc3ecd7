"""How `auto` judges a plan: by its out-of-fold predictions, in the target's own units."""

from dataclasses import dataclass

import numpy as np

from intframe.contract import Array, Mask, Takes, weighted_quantile
from intframe.contract.sampling import effective_rows
from intframe.recipe import Recipe
from intframe.selection.plan import Plan
from intframe.tasks.prediction_intervals.band import FLOOR
from intframe.tasks.prediction_intervals.one_sided import one_end

_SLICES, _SLICE_ROWS = 5, 40
_MOST_COUNTED = 20
_TOLERANCE = 0.4
"""A slice may have this share more misses than the coverage allows, beyond two standard errors."""


@dataclass(frozen=True)
class Score:
    """A held-out loss, and whether each fifth of the predictions was covered well."""

    value: float
    even: bool = True

    def beats(self, other: "Score") -> bool:
        """Whether it is even where the other is not, or else lower by more than rounding."""
        if self.even != other.even and np.isfinite(self.value):
            return self.even
        return self.value < other.value * (1 - 1e-6)


def makes_bands(recipe: Recipe) -> bool:
    """Whether the method fits a centre and a width, as one that takes a budget or a coverage does."""
    return not (recipe.method.refusal(Takes.BUDGET) and recipe.method.refusal(Takes.COVERAGE))


def held_out_score(plan: Plan) -> Score:
    """The interval score once the widths are calibrated. For other goals, the task's own loss."""
    recipe, trial, unseen = plan.recipe, plan.trial, plan.cross_validated(("centre", "width"))
    if unseen is None or trial.start is None:
        return Score(np.inf)
    if recipe.coverage is None or not makes_bands(recipe):
        return Score(recipe.task.loss(plan.problem.take(trial.positions), trial.outputs))

    target, side, coverage = recipe.target, recipe.settings.side, recipe.coverage
    rows = one_end(target.closed(unseen.rows), side)
    centre = unseen.outputs[0] + (target.forward(rows.around) if len(rows.around) else 0)
    half = np.maximum(unseen.outputs[1], 0) / 2
    half = np.maximum(half, FLOOR * np.median(half) or plan.scaling.unit)
    bounded = {"lower": (-1, rows.lower), "upper": (1, rows.upper)}
    sides = bounded.values() if side == "both" else [bounded[side]]
    scores = np.max([sign * (target.forward(end) - centre) / half for sign, end in sides], axis=0)
    quantile = weighted_quantile(scores, rows.weights, coverage)

    # Each edge's pinball loss at its share of the misses. Their sum is proportional to the interval score.
    tail, losses, missed = (1 - coverage) / len(sides), np.zeros(len(rows)), np.zeros(len(rows), bool)
    for sign, end in sides:
        beyond = sign * (end - target.restore(centre + sign * quantile * half))
        losses += np.maximum(beyond, 0) - tail * beyond
        missed |= beyond > 1e-6 * plan.scaling.unit
    # On few rows the score rests on a handful of misses, so the plan with fewer coefficients is favoured.
    doubt = 1 + min(int(np.count_nonzero(trial.start)), _MOST_COUNTED) / effective_rows(rows.weights)
    loss = doubt * np.average(losses, weights=rows.weights)
    return Score(float(loss), _even(missed, centre, rows.weights, coverage))


def _even(missed: Mask, centre: Array, weights: Array, coverage: float) -> bool:
    """Whether no slice of the rows, in the order of their predictions, is clearly missed too often."""
    for rows in np.array_split(
        np.argsort(centre, kind="stable"), np.clip(len(centre) // _SLICE_ROWS, 1, _SLICES)
    ):
        error = np.sqrt(coverage * (1 - coverage) / effective_rows(weights[rows]))
        if np.average(missed[rows], weights=weights[rows]) > (1 + _TOLERANCE) * (1 - coverage) + 2 * error:
            return False
    return True
