"""A small neural network, for smooth interactions of many features, which neither trees nor a kernel find."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array
from intframe_plugins.bases.coordinates import bounded
from intframe_plugins.bases.cross_fitting import CrossFitting, Targets
from intframe_plugins.bases.packed import Packed

MOST_STEPS = 1_500
_HIDDEN, _BATCH, _EPOCHS, _RATE, _DECAY = (64, 64), 96, 60, 0.025, 0.05
_BLOCK_ROWS = 512


class Network(msgspec.Struct, frozen=True):
    """A perceptron with SiLU activations. Each layer is a matrix whose last row is the bias."""

    layers: tuple[Packed, ...]

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        layers, predictions = [layer.array.astype(float) for layer in self.layers], np.empty(len(points))
        for first in range(0, len(points), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            predictions[block] = _forward(layers, bounded(points[block]), slopes=False)[0]
        return predictions


def fit_networks(fitting: CrossFitting, targets: Targets) -> tuple[tuple[Network, ...], Array]:
    """One network for each fold, and the out-of-fold predictions. A mean of networks errs less than one.

    They are trained together, as a stack of matrices, by AdamW with a rate that falls to 0.
    """
    fitting.context.report("training neural networks")
    rng, training = np.random.default_rng(fitting.context.seed), fitting.training[:-1]
    points = bounded(fitting.points).astype(np.float32)
    means, scales = points.mean(axis=0), np.maximum(points.std(axis=0), 0.3)
    points = (points - means) / scales
    sizes = pairwise((len(means), *_HIDDEN, 1))
    layers = [(rng.standard_normal((len(training), a + 1, b)) / a**0.5).astype(np.float32) for a, b in sizes]
    layers[-1][:] = 0
    firsts, seconds = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    steps = min(_EPOCHS * len(points) // _BATCH + 100, MOST_STEPS)
    batches = np.stack([rng.choice(np.flatnonzero(own), (steps, _BATCH)) for own in training], axis=1)
    for step, batch in enumerate(batches, 1):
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
    layers[0][:, :-1] /= scales[:, None]
    layers[0][:, -1] -= means @ layers[0][:, :-1]
    networks = tuple(Network(tuple(Packed.of(x, "<f4") for x in own)) for own in zip(*layers, strict=True))
    unseen = np.empty(len(points))
    for network, own in zip(networks, training, strict=True):
        unseen[~own] = network.predict(fitting.points[~own])
    return networks, unseen


def _forward(
    layers: Sequence[NDArray[Any]], points: NDArray[Any], slopes: bool = True
) -> tuple[Array, list[Array], list[Array]]:
    """The predictions, each layer's input, and if asked for, the slope of each activation."""
    inputs, found = [points], []
    for layer in layers[:-1]:
        sums = inputs[-1] @ layer[..., :-1, :] + layer[..., -1:, :]
        sigmoid = 0.5 + 0.5 * np.tanh(0.5 * sums)
        inputs.append(sums * sigmoid)
        if slopes:
            found.append(sigmoid + inputs[-1] * (1 - sigmoid))
    return (inputs[-1] @ layers[-1][..., :-1, :] + layers[-1][..., -1:, :])[..., 0], inputs, found


def _backward(
    layers: Sequence[NDArray[Any]], inputs: list[Array], slopes: list[Array], errors: NDArray[Any]
) -> Iterator[Array]:
    """The gradient of each layer, from the last to the first."""
    errors = errors[..., None]
    for depth in reversed(range(len(layers))):
        yield np.concatenate([inputs[depth].mT @ errors, errors.sum(axis=1, keepdims=True)], axis=1)
        if depth:
            errors = (errors @ layers[depth][:, :-1].mT) * slopes[depth - 1]
