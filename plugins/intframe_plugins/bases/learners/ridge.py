"""Ridge regression on points or intervals. Trees need many rows to follow a plain trend in many features."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from intframe.contract import Array
from intframe_plugins.bases.coordinates import bounded
from intframe_plugins.bases.learners.cross_fitting import CrossFitting, Model
from intframe_plugins.bases.learners.targets import Targets
from intframe_plugins.bases.packed import Packed

MOST_FEATURES = 1_000
_RIDGES = 10.0 ** np.arange(0, -7, -1)
"""For standardised features and a mean loss."""
_MOST_CELLS, _IMPUTATIONS = 1_000_000, 150


class Line(msgspec.Struct, frozen=True):
    """`intercept + slopes . x`, where x is the coordinates, or if `straight`, the scaled features."""

    slopes: Packed
    intercept: float
    straight: bool

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        return np.asarray(_features(points, self.straight) @ self.slopes.array + self.intercept)


def fit_lines(fitting: CrossFitting, targets: Sequence[Targets], pilot: Array) -> tuple[Line, ...]:
    """Each fold's regression on its own targets, with the features and the ridge that do best out of fold."""
    return best_of_paths(
        fitting.each_fold(
            lambda part, fold: _path(part, fold, targets[fold], pilot[fold]), "ridge regression"
        )
    )


def best_of_paths(paths: Sequence[tuple[Sequence[Model], Array]]) -> tuple[Model, ...]:
    """From each fold's models and their held-out errors, the first model of least total error."""
    errors = np.sum([errors for _, errors in paths], axis=0)
    best = int(np.argmax(errors <= errors.min() * (1 + 1e-6) + 1e-12))
    return tuple(models[best] for models, _ in paths)


def ridge_path(
    terms: Array,
    weights: Array,
    targets: Targets,
    ridges: Array,
    pilot: Array,
    imputations: int,
    remaining: Callable[[], float],
) -> tuple[Array, Array]:
    """The (ridges, terms) slopes and (ridges,) intercepts, for a loss that is summed over the rows.

    For intervals it imputes and regresses in turn, from the `pilot` predictions, with Nesterov's momentum.
    """
    from scipy.linalg import cho_factor, cho_solve

    shares, roots = weights / weights.sum(), np.sqrt(weights)
    means = shares @ terms
    terms = (terms - means) * roots[:, None]
    gram = terms.T @ terms
    factors = [cho_factor(gram + ridge * np.eye(len(gram)), check_finite=False) for ridge in ridges]
    fitted = ahead = np.tile(pilot, (len(ridges), 1))
    for step in range(1 if targets.are_points else imputations):
        imputed = targets.imputed(ahead)
        levels, moments = imputed @ shares, (imputed * roots) @ terms
        slopes = np.array(
            [cho_solve(*pair, check_finite=False) for pair in zip(factors, moments, strict=True)]
        )
        before, fitted = fitted, slopes @ terms.T / roots + levels[:, None]
        ahead = fitted + step / (step + 3) * (fitted - before)
        if not remaining():
            break
    return slopes, levels - slopes @ means


def _path(fitting: CrossFitting, fold: int, targets: Targets, pilot: Array) -> tuple[list[Line], Array]:
    """A fold's regressions, and their held-out errors."""
    rows = fitting.training_rows(fold, max(min(_MOST_CELLS // fitting.points.shape[1], 8_000), 2_000))
    weights, lines = fitting.weights[rows], []
    for straight in (True, False):
        features = _features(fitting.points[rows], straight)
        scales = np.maximum(features.std(axis=0), 0.3)
        slopes, intercepts = ridge_path(
            features / scales,
            weights,
            targets.take(rows),
            _RIDGES * weights.sum(),
            pilot[rows],
            _IMPUTATIONS,
            fitting.context.remaining,
        )
        lines += [
            Line(Packed.of(own / scales, "<f8"), float(intercept), straight)
            for own, intercept in zip(slopes, intercepts, strict=True)
        ]
    held = np.flatnonzero(fitting.held_out[fold])[: len(rows)]
    predictions = np.array([line.predict(fitting.points[held]) for line in lines])
    return lines, np.square(targets.take(held).excess(predictions)) @ fitting.weights[held]


def _features(points: Array, straight: bool) -> Array:
    return np.sinh(bounded(points)) if straight else bounded(points)
