"""Landmarks for a kernel that lie among the rows, and are none of them."""

import numpy as np

from intframe.contract import Array

_NEIGHBOURS = 5


def landmarks_among(points: Array, count: int, seed: int, scales: Array | float = 1.0) -> Array:
    """Up to `count` random weighted means, each of five distinct points that are close when scaled."""
    rng, distinct = np.random.default_rng(seed), np.unique(points, axis=0)
    if len(distinct) < _NEIGHBOURS:
        return np.asarray(rng.dirichlet(np.full(len(distinct), 2.0), _NEIGHBOURS) @ distinct)
    distinct = rng.permutation(distinct)[: _NEIGHBOURS * count]
    scaled = distinct * scales
    # The squared distance, less a constant for each landmark. Ties go to the earlier point.
    distances = (np.square(scaled).sum(axis=1) - 2 * scaled[:count] @ scaled.T).astype(np.float32)
    nearest = np.sort(np.argpartition(distances, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS], axis=1)
    shares = rng.dirichlet(np.full(_NEIGHBOURS, 2.0), len(nearest))
    return np.asarray(np.einsum("lk,lkd->ld", shares, distinct[nearest]))
