"""Good intervals without proof: smoothed descent, trimming and refitting, and swaps of rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Mask
from intframe_plugins.prediction_intervals.descent import descend
from intframe_plugins.prediction_intervals.exact.best import BestInterval, outside
from intframe_plugins.prediction_intervals.exact.cover import Cover

_TEMPERATURES = (0.24, 0.12, 0.06, 0.03, 0.015)
_SWAPS = 15


def smoothed(
    best: BestInterval,
    start: Array | None,
    remaining: Callable[[], float],
    rng: np.random.Generator | None = None,
) -> Array:
    """Descend on the smoothed count of misses. With `rng`, random weights lead to another local optimum."""
    problem, temperatures = best.problem, _TEMPERATURES[1:]
    best.check_in()
    stages = [(problem, temperatures)]
    if rng is not None:
        shaken = replace(problem, weights=problem.weights * rng.exponential(size=len(problem)))
        first = rng.integers(3)
        stages = [(shaken, _TEMPERATURES[first : first + 1]), (problem, _TEMPERATURES[max(first, 1) + 1 :])]
    for variant, temperatures in stages:
        start, interrupted = descend(variant, temperatures, start, remaining)
        best.offer(start)
        if interrupted:
            raise KeyboardInterrupt
    return start


def swap_rows(cover: Cover, model: Array, rng: np.random.Generator, patience: int = _SWAPS) -> None:
    """Trim and refit, then let go of rows that hold the edges out and take in the nearest missed ones.

    Stops when `patience` swaps in a row have gained nothing.
    """
    best = cover.best
    kept, failures, excess, holding = _trimmed(best, model), 0, math.inf, np.empty(0, np.intp)
    while failures <= patience and not best.settled:
        value = best.value
        solution, fitted = cover.fit(kept)
        if fitted is None:
            return
        trial = solution.floor - best.cutoff(0) + (best.costs @ ~kept if best.trades_rows else 0)
        failures += 1
        if best.value < value or trial < excess - 1e-9:
            model, holding, failures = fitted, cover.program.owners[solution.support], 0
            excess = math.inf if best.value < value else trial
            if not np.array_equal(kept, kept := _trimmed(best, model)):
                continue
        released = _trimmed(best, model)
        released[holding[rng.random(len(holding)) < rng.uniform(0.1, 0.6)]] = False
        loosened = cover.fit(released)[1]
        kept = _trimmed(best, model if loosened is None else loosened)


def _trimmed(best: BestInterval, model: Array) -> Mask:
    """The rows left when the furthest out are given up, as many as a better model may miss."""
    order = np.argsort(-outside(best.problem, model), kind="stable")
    kept = np.ones(len(order), bool)
    kept[order[np.cumsum(best.costs[order]) <= best.allowance]] = False
    return kept
