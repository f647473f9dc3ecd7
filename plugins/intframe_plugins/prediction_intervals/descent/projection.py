"""The nearest coefficients that keep the user's linear constraints."""

from collections.abc import Sequence

import numpy as np

from intframe.contract import Array, InfeasibleError, LinearConstraints


class Projection:
    """Projection onto the constraints, where distance is the length of the steps that make a move.

    Parameters
    ----------
    constraints : LinearConstraints
    steps : two ndarrays of shape (1 + d, any)
        In columns, the change in the centre's and in the width's coefficients of each step of length 1.
    """

    def __init__(self, constraints: LinearConstraints, steps: Sequence[Array]) -> None:
        # Each finite limit becomes one row of G x >= h.
        limits = np.r_[constraints.lower, -constraints.upper]
        self.limits = limits[np.isfinite(limits)]
        self.matrix = np.r_[constraints.matrix, -constraints.matrix][np.isfinite(limits)]
        normals = [self.matrix[:, output] @ own for output, own in enumerate(steps)]
        lengths = np.maximum(np.linalg.norm(np.hstack(normals), axis=1), 1e-12)
        self.lengths, self.triangle = lengths, np.linalg.qr(np.hstack(normals).T / lengths, mode="r")
        self.moves = np.stack([along @ own.T for along, own in zip(normals, steps, strict=True)], axis=1)

    def __call__(self, coefficients: Array) -> Array:
        """(2, 1 + d) the nearest coefficients that keep the constraints."""
        for _ in range(2):  # the second pass removes the rounding of the first
            coefficients = coefficients + np.tensordot(self._multipliers(coefficients), self.moves, 1)
        return coefficients

    def distance(self, coefficients: Array) -> tuple[float, Array]:
        """Half the squared distance to the nearest such coefficients, and its gradient."""
        multipliers = self._multipliers(coefficients)
        value = np.square(self.triangle @ (multipliers * self.lengths)).sum() / 2
        return float(value), -np.tensordot(multipliers, self.matrix, 1)

    def _multipliers(self, coefficients: Array) -> Array:
        """Least distance programming by non-negative least squares (Lawson and Hanson, chapter 23)."""
        from scipy.optimize import nnls

        # The margin keeps an equation, which is two opposite limits, feasible under rounding.
        shortfalls = (self.limits - 1e-11 - np.tensordot(self.matrix, coefficients, 2)) / self.lengths
        size = shortfalls.max(initial=0.0)
        if size <= 0:
            return np.zeros(len(shortfalls))
        system = np.vstack([shortfalls / size, self.triangle])
        weights, residual = nnls(system, np.eye(1, len(system))[0], maxiter=30 * len(system))
        if residual < 1e-9:
            raise InfeasibleError("No model meets the constraints.")
        return np.asarray(weights * size / residual**2 / self.lengths)
