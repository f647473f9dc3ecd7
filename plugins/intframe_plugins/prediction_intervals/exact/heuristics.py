"""Good intervals without proof: smoothed descent, trimming and refitting, and swaps of rows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Mask, Problem, SolveError
from intframe_plugins.prediction_intervals.descent import descend
from intframe_plugins.prediction_intervals.exact.best import BestInterval, outside
from intframe_plugins.prediction_intervals.exact.cover import Cover

_BANDWIDTHS = (0.24, 0.12, 0.06, 0.03, 0.015)
_SWAPS = 15


def smoothed(
    best: BestInterval,
    start: Array | None,
    rng: np.random.Generator | None = None,
) -> Array:
    """Descend on the smoothed count of misses. With `rng`, random weights lead to another local optimum."""
    problem, first = best.problem, 1
    best.check_in()
    if rng is not None:
        shaken = replace(problem, weights=problem.weights * rng.exponential(size=len(problem)))
        widest = int(rng.integers(3))
        start = _descended(best, shaken, _BANDWIDTHS[widest : widest + 1], start)
        first = max(widest, 1) + 1
    return _descended(best, problem, _BANDWIDTHS[first:], start)


def _descended(
    best: BestInterval,
    problem: Problem,
    bandwidths: Sequence[float],
    start: Array | None,
) -> Array:
    try:
        model, interrupted = descend(problem, bandwidths, start, best.remaining)
    except SolveError:  # It found no way to keep the side constraints.
        return best.coefficients
    best.offer(model)
    if interrupted:
        raise KeyboardInterrupt
    return model


def swap_rows(cover: Cover, model: Array, rng: np.random.Generator, patience: int = _SWAPS) -> None:
    """Trim and refit, then let go of rows that hold the edges out and take in the nearest missed ones.

    Stops when `patience` swaps in a row have gained nothing.
    """
    best, failures = cover.best, 0
    kept, least_excess, holding = _trimmed(best, model), math.inf, np.empty(0, np.intp)
    while failures <= patience and not best.settled:
        value = best.value
        solution, fitted = cover.fit(kept)
        if fitted is None:
            return
        gained, failures = best.value < value, failures + 1
        # How far these rows are from beating the best model. A gain moves that mark.
        excess = solution.dual_bound - best.cutoff(0) + (float(best.costs @ ~kept) if best.trades_rows else 0)
        if gained or excess < least_excess - 1e-9:
            model, holding, failures = fitted, cover.program.owners[solution.support], 0
            least_excess = math.inf if gained else excess
        trimmed = _trimmed(best, model)
        if failures or np.array_equal(trimmed, kept):
            trimmed[holding[rng.random(len(holding)) < rng.uniform(0.1, 0.6)]] = False
            loosened = cover.fit(trimmed)[1]
            trimmed = _trimmed(best, model if loosened is None else loosened)
        kept = trimmed


def _trimmed(best: BestInterval, model: Array) -> Mask:
    """The rows left when the furthest out are given up, as many as a better model may miss."""
    order = np.argsort(-outside(best.problem, model), kind="stable")
    kept = np.ones(len(order), bool)
    kept[order[np.cumsum(best.costs[order]) <= best.allowance]] = False
    return kept
