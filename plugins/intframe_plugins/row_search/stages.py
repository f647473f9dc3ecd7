"""The order of a search: a bound, restarts, and then a proof, as far as the size and the time allow."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from intframe_plugins.row_search.incumbent import Incumbent

Best = TypeVar("Best", bound=Incumbent)

QUICK_NODES = 3_000
"""A tree this small finds the optimum sooner than restarts would."""

_NODES_PER_SECOND = 20_000
"""Some three times the usual speed, so that a proof is tried whenever it has a chance."""

_LONGEST_PROOF_SECONDS = 86_400
RESTARTS_BEFORE_PROOF, _RESTARTS_WITHOUT_PROOF = 15, 150
"""How many restarts in a row may gain nothing."""


class Stages(ABC, Generic[Best]):
    """Improves `best` in place. Every stage counts steps and not seconds, so a finished search repeats."""

    def __init__(self, best: Best) -> None:
        self.best = best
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
    def prove(self) -> bool:
        """Search the whole tree, and return whether that proves the best model optimal."""

    @cached_property
    def rank(self) -> int:
        """The number of independent columns in the design."""
        return int(np.linalg.matrix_rank(self.best.problem.design))

    def prove_if_quick(self) -> bool:
        """Search the tree if it looks small, and give up if it is not. Returns whether the search ended."""
        if self.too_large or self.best.settled or self.nodes() > QUICK_NODES:
            return self.best.settled
        with self.best.limited_to(4 * QUICK_NODES):
            self._prove_or_warn()
            return True
        return False

    def finish(self) -> None:
        """Do what is left after the first descent, and stop early if nothing more is to be had."""
        best = self.best
        if self.prove_if_quick():
            return
        self.raise_bound()
        self.restart_until_stale(RESTARTS_BEFORE_PROOF)
        if not self._provable():
            self.restart_until_stale(_RESTARTS_WITHOUT_PROOF)
        if best.settled:
            return
        if self._provable():
            self._prove_or_warn()
        else:
            best.notes.append("The search stopped when it no longer gained. A proof would take far longer.")

    def _prove_or_warn(self) -> None:
        self.best.proved = self.prove()
        if not self.best.proved:
            self.best.notes.append(
                "The search finished, but some of its cases are too close to call in floating point, so "
                "there is no proof. Look for extreme values among the rows."
            )

    def _provable(self) -> bool:
        seconds = min(self.best.remaining(), _LONGEST_PROOF_SECONDS)
        return self.nodes() <= max(_NODES_PER_SECOND * seconds, QUICK_NODES)

    def restart_until_stale(self, patience: int) -> None:
        """Restart until this many restarts in a row have gained next to nothing."""
        attempt = last_gain = 0
        while attempt < last_gain + patience and not self.best.settled:
            value, attempt = self.best.value, attempt + 1
            self.restart(attempt)
            if self.best.value < value * (1 - 1e-3):
                last_gain = attempt
