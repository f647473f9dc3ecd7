"""The linear program that makes chosen rows win on their whole boxes."""

from itertools import combinations

import numpy as np

from intframe.contract import Array
from intframe_plugins.interval_features.indicator.best import BestClassifier
from intframe_plugins.interval_features.margins import class_scores
from intframe_plugins.row_search.program import Frame, RowProgram


class Separation:
    """The least shortfall from a margin of 1 between each kept row's class and every rival.

    The variables are the coefficients, the size of each gap between two classes' slopes, and the shortfall.
    A `gap_penalty` above 0 also charges for those gaps, which asks for the widest margin.
    """

    def __init__(self, best: BestClassifier, gap_penalty: float = 0.0) -> None:
        problem = best.problem
        self._frame, self._shape = Frame.of(problem), best.coefficients.shape
        design, radii = self._frame.design(problem), problem.radii / self._frame.spreads
        scores = class_scores(problem)
        pairs = list(combinations(range(len(scores)), 2))

        blocks, owners = [], []
        for pair, (first, second) in zip(np.eye(len(pairs)), pairs, strict=True):
            for own, rival in (first, second), (second, first):
                rows = np.flatnonzero(problem.labels == own)
                owners.append(rows)
                margin = np.kron(scores[own] - scores[rival], design[rows])
                blocks.append([margin, -np.kron(pair, radii[rows]), np.ones((len(rows), 1))])
        differences = np.array([scores[first] - scores[second] for first, second in pairs])
        gaps = np.kron(differences, np.eye(design.shape[1])[1:])
        extra = np.eye(len(gaps) + 1)
        blocks += [[gaps, extra[:-1]], [-gaps, extra[:-1]], [np.zeros(gaps.shape[1]), extra[-1]]]

        matrix, owner = np.block(blocks), np.concatenate(owners)
        cost = np.concatenate([np.zeros(gaps.shape[1]), np.full(len(gaps), gap_penalty), [1.0]])
        limits = (np.arange(len(matrix)) < len(owner)).astype(float)
        self.program = RowProgram(cost, matrix, limits, owner, self._frame.precision, best.check_in)

    def model(self, point: Array) -> Array:
        """(outputs, 1 + d) the coefficients at a point of the program."""
        return self._frame.restore(point[: np.prod(self._shape)].reshape(self._shape))
