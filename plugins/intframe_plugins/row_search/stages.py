"""The order of a search: a bound, restarts, and then a proof, as far as the size and the time allow."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from intframe_plugins.row_search.incumbent import Incumbent, OutOfStepsError

Best = TypeVar("Best", bound=Incumbent)

QUICK_NODES = 3_000
"""A tree this small finds the optimum sooner than restarts would."""

_NODES_PER_SECOND = 20_000
"""Some three times the usual speed, so that a proof is tried whenever it has a chance."""

_LONGEST_PROOF_SECONDS = 86_400
_RESTARTS_BEFORE_PROOF, _RESTARTS_WITHOUT_PROOF = 15, 150
"""How many restarts in a row may gain nothing."""


class Stages(ABC, Generic[Best]):
    """Improves `best` in place. Every stage counts steps and not seconds, so a finished search repeats."""

    def __init__(self, best: Best, remaining: Callable[[], float]) -> None:
        self.best, self.remaining = best, remaining
        self.rng = np.random.default_rng(best.problem.seed)

    @property
    @abstractmethod
    def too_large(self) -> bool:
        """Whether the linear program is too large to solve many times."""

    @abstractmethod
    def nodes(self) -> float:
        """About how many solves a proof would take."""

    @abstractmethod
    def raise_bound(self) -> None:
        """Raise the bound without a tree."""

    @abstractmethod
    def restart(self, attempt: int) -> None:
        """Go to another local optimum."""

    @abstractmethod
    def prove(self) -> None:
        """Search the whole tree."""

    @cached_property
    def rank(self) -> int:
        """The number of independent columns in the design."""
        return int(np.linalg.matrix_rank(self.best.problem.design))

    def prove_if_quick(self) -> bool:
        """Search the tree if it looks small, and give up if it is not. Returns whether the search ended."""
        if self.too_large or self.best.settled or self.nodes() > QUICK_NODES:
            return self.best.settled
        self.best.steps_left = 4 * QUICK_NODES
        try:
            self.prove()
        except OutOfStepsError:
            return False
        finally:
            self.best.steps_left = math.inf
        return True

    def finish(self) -> None:
        """Do what is left after the first descent, and stop early if nothing more is to be had."""
        best = self.best
        if self.prove_if_quick():
            return
        self.raise_bound()
        self._restart_until_stale(_RESTARTS_BEFORE_PROOF)
        if not self._provable():
            self._restart_until_stale(_RESTARTS_WITHOUT_PROOF)
        if best.settled:
            return
        if self._provable():
            self.prove()
        else:
            best.notes.append("The search stopped when it no longer gained. A proof would take far longer.")

    def _provable(self) -> bool:
        seconds = min(self.remaining(), _LONGEST_PROOF_SECONDS)
        return self.nodes() <= max(_NODES_PER_SECOND * seconds, QUICK_NODES)

    def _restart_until_stale(self, patience: int) -> None:
        attempt = last_gain = 0
        while attempt < last_gain + patience and not self.best.settled:
            value, attempt = self.best.value, attempt + 1
            self.restart(attempt)
            if self.best.value < value * (1 - 1e-3):
                last_gain = attempt
