"""A small neural network, for smooth interactions of many features, which neither trees nor a kernel find."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array
from intframe_plugins.bases.coordinates import bounded
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.targets import Targets
from intframe_plugins.bases.packed import Packed

MOST_STEPS = 2_000
_HIDDEN, _BATCH, _EPOCHS, _RATE, _DECAY = (64, 64), 128, 80, 0.02, 0.05
_BLOCK_ROWS = 4_096


class Network(msgspec.Struct, frozen=True):
    """A perceptron with SiLU activations. Each layer is a matrix whose last row is the bias."""

    layers: tuple[Packed, ...]

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        layers, predictions = [layer.array.astype(float) for layer in self.layers], np.empty(len(points))
        for first in range(0, len(points), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            predictions[block] = _forward(layers, bounded(points[block]))[0]
        return predictions


def fit_network(fitting: CrossFitting, fold: int, targets: Targets) -> Network:
    """A fold's network, trained by AdamW with a rate that falls to 0."""
    rng = np.random.default_rng([fitting.context.seed, fold])
    rows = fitting.training_rows(fold)
    points = bounded(fitting.points).astype(np.float32)
    means, scales = points[rows].mean(axis=0), np.maximum(points[rows].std(axis=0), 0.3)
    points = (points - means) / scales
    sizes = pairwise((len(means), *_HIDDEN, 1))
    layers = [(rng.standard_normal((a + 1, b)) / np.sqrt(a)).astype(np.float32) for a, b in sizes]
    layers[-1][:] = 0
    firsts, seconds = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    steps = min(_EPOCHS * len(rows) // _BATCH + 100, MOST_STEPS)
    for step, batch in enumerate(rng.choice(rows, (steps, _BATCH)), 1):
        if not fitting.context.remaining():
            break
        predictions, inputs, slopes = _forward(layers, points[batch])
        errors = fitting.weights[batch] * (predictions - targets.take(batch).imputed(predictions))
        gradients = list(_backward(layers, inputs, slopes, errors.astype(np.float32)))[::-1]
        rate = _RATE * min(step / 20, 1 - step / steps)
        for layer, gradient, first, second in zip(layers, gradients, firsts, seconds, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.02 * (np.square(gradient) - second)
            layer -= rate * (first / (np.sqrt(second / (1 - 0.98**step)) + 1e-6) + _DECAY * layer)
    # The first layer takes over the standardisation.
    layers[0][:-1] /= scales[:, None]
    layers[0][-1] -= means @ layers[0][:-1]
    return Network(tuple(Packed.of(layer, "<f4") for layer in layers))


def _forward(layers: Sequence[NDArray[Any]], points: NDArray[Any]) -> tuple[Array, list[Array], list[Array]]:
    """The predictions, each layer's input, and the slope of each activation."""
    inputs, slopes = [points], []
    for layer in layers[:-1]:
        sums = inputs[-1] @ layer[:-1] + layer[-1]
        sigmoid = 0.5 + 0.5 * np.tanh(0.5 * sums)
        inputs.append(sums * sigmoid)
        slopes.append(sigmoid + inputs[-1] * (1 - sigmoid))
    return inputs[-1] @ layers[-1][:-1, 0] + layers[-1][-1, 0], inputs, slopes


def _backward(
    layers: Sequence[NDArray[Any]], inputs: list[Array], slopes: list[Array], errors: NDArray[Any]
) -> Iterator[Array]:
    """The gradient of each layer, from the last to the first."""
    errors = errors[:, None]
    for depth in reversed(range(len(layers))):
        yield np.vstack([inputs[depth].T @ errors, errors.sum(axis=0)])
        if depth:
            errors = (errors @ layers[depth][:-1].T) * slopes[depth - 1]
