"""Ridge regression on points or intervals. Trees need many rows to follow a plain trend in many features."""

from collections.abc import Sequence

import msgspec
import numpy as np

from intframe.contract import Array, Indices
from intframe_plugins.bases.coordinates import bounded
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.targets import Targets
from intframe_plugins.bases.packed import Packed

MOST_FEATURES = 1_000
_RIDGES = 10.0 ** np.array([0.5, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
"""For standardised features and a mean loss."""
_MOST_CELLS, _IMPUTATIONS = 2_000_000, 40
_FEW_TERMS = 200
"""With more terms, two folds choose the ridge."""


class Line(msgspec.Struct, frozen=True):
    """`intercept + slopes . x`, where x is the coordinates, or if `straight`, the scaled features."""

    slopes: Packed
    intercept: float
    straight: bool

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        return np.asarray(_features(points, self.straight) @ self.slopes.array + self.intercept)


def fit_line(fitting: CrossFitting, targets: Targets, start: Array) -> tuple[Line, Array]:
    """The regression that does best out of fold, and its (m,) out-of-fold predictions."""
    rows, found = fitting.sample(max(_MOST_CELLS // fitting.points.shape[1], 2_000)), []
    for straight in (True, False):
        features = _features(fitting.points, straight)
        scales = np.maximum(features[rows].std(axis=0), 0.3)
        slopes, intercepts, error = best_ridge(
            fitting, rows, features[rows] / scales, targets, start, _RIDGES * len(rows)
        )
        line = Line(Packed.of(slopes[-1] / scales, "<f8"), float(intercepts[-1]), straight)
        found.append((error, line, fitting.out_of_fold((slopes / scales) @ features.T + intercepts[:, None])))
    return (found[1] if found[1][0] < found[0][0] * (1 - 1e-6) else found[0])[1:]


def best_ridge(
    fitting: CrossFitting, rows: Indices, terms: Array, targets: Targets, start: Array, ridges: Array
) -> tuple[Array, Array, float]:
    """Each fit's slopes and intercept at the ridge of least out-of-fold error, and that error.

    `terms` are those of the `rows`, and the `ridges` fall. For intervals it imputes and regresses in turn,
    from the (fits, m) predictions `start`, with Nesterov's momentum.
    """
    from scipy.linalg import cho_factor, cho_solve

    targets, training, means = targets.take(rows), fitting.training[:, rows], terms.mean(axis=0)
    weights, design = fitting.weights[rows], np.column_stack([terms - means, np.ones(len(rows))])
    # A fit's Gram matrix is that of all the rows less its fold's.
    held = [(part := design[~own] * np.sqrt(weights[~own, None])).T @ part for own in training]
    whole, penalised = np.sum(held, axis=0), np.append(np.ones(len(means)), 1e-9)

    def regress(ridge: float, fits: Sequence[int]) -> Array:
        penalty = np.diag(ridge * penalised + 1e-12 * np.diag(whole))
        factors = [cho_factor(whole - held[fit] + penalty, check_finite=False) for fit in fits]
        fitted = ahead = start[fits][:, rows]
        for step in range(1 if targets.are_points else _IMPUTATIONS):
            moments = (targets.imputed(ahead) * weights * training[fits]) @ design
            pairs = zip(factors, moments, strict=True)
            coefficients = np.array([cho_solve(*pair, check_finite=False) for pair in pairs])
            before, fitted = fitted, coefficients @ design.T
            ahead = fitted + step / (step + 3) * (fitted - before)
            if not fitting.context.remaining():
                break
        return coefficients

    judges = list(range(len(training) - 1))[: None if len(means) <= _FEW_TERMS else 2]
    least, best = np.inf, ridges[0]
    for ridge in ridges:
        errors = np.square(targets.excess(regress(ridge, judges) @ design.T))
        error = float(np.sum(errors * weights * ~training[judges]))
        if error > 1.02 * least or not fitting.context.remaining():
            break
        if error < least * (1 - 1e-6):
            least, best = error, ridge
    coefficients = regress(best, list(range(len(training))))
    return coefficients[:, :-1], coefficients[:, -1] - coefficients[:, :-1] @ means, least


def _features(points: Array, straight: bool) -> Array:
    return np.sinh(bounded(points)) if straight else bounded(points)
