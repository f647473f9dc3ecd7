"""Linear constraints on the coefficients, and the small quadratic programs that keep them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from intframe.contract import Array, Indices, Mask, Piecewise


@dataclass(frozen=True, eq=False)
class SideConstraints:
    """`normals . coefficients + offsets <= 0` for each finite limit, and `= 0` for the last `equations`.

    Attributes
    ----------
    normals, offsets
        (k, outputs, 1 + d) and (k,).
    names
        The constraints as they were given. One with two limits has become two.
    sources, signs : ndarray of shape (k,)
        The position in `names`, and -1 for a lower limit.
    """

    normals: Array
    offsets: Array
    equations: int
    names: tuple[str, ...]
    sources: Indices
    signs: Array

    @classmethod
    def of(cls, piecewise: Piecewise, columns: int) -> Self:
        """Those of a statement, which may have none."""
        given, none = piecewise.constraints, np.empty(0)
        if given is None:
            return cls(np.empty((0, len(piecewise.outputs), columns)), none, 0, (), none.astype(int), none)
        equal = given.lower == given.upper
        kinds, sources = np.nonzero(
            [np.isfinite(given.lower) & ~equal, np.isfinite(given.upper) & ~equal, equal]
        )
        signs = np.where(kinds == 0, -1.0, 1.0)
        offsets = np.where(kinds == 0, given.lower[sources], -given.upper[sources])
        normals = signs[:, None, None] * given.matrix[sources]
        return cls(normals, offsets, int(equal.sum()), given.names, sources, signs)

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def is_equation(self) -> Mask:
        """(k,) which are equations."""
        return np.arange(len(self)) >= len(self) - self.equations

    def duals(self, multipliers: Array) -> dict[str, float]:
        """The optimum's derivative by each named constraint's limit, from (k,) Lagrange multipliers."""
        derivatives = np.bincount(self.sources, -self.signs * multipliers, len(self.names))
        return dict(zip(self.names, derivatives.tolist(), strict=True))

    def least_norm(self, coefficients: Array, null_space: Array) -> Array:
        """The least slopes that keep the constraints and differ only by (1 + d, q) null directions.

        The directions' slopes are orthonormal.
        """
        if not null_space.size:
            return coefficients
        gradient = (coefficients[:, 1:] @ null_space[1:]).ravel()
        normals = (self.normals @ null_space).reshape(len(self), len(gradient))
        values = np.minimum(np.tensordot(self.normals, coefficients, 2) + self.offsets, 0)
        values[self.is_equation] = 0
        moved = np.linalg.norm(normals, axis=1) > 1e-9
        normals, values, equations = normals[moved], values[moved], int(self.is_equation[moved].sum())
        step = -gradient
        for _ in range(2):  # Project on the constraints. The second time removes the error of the first.
            step -= solve_dual(0 * step, normals.T, values + normals @ step, equations) @ normals
        least: Array = coefficients + step.reshape(len(coefficients), -1) @ null_space.T
        return least if self.violation(least) <= self.violation(coefficients) + 1e-9 else coefficients

    def violation(self, coefficients: Array) -> float:
        """The most by which one is broken. The normals have a length of about 1, so this is a distance."""
        values = np.tensordot(self.normals, coefficients, 2) + self.offsets
        return float(np.where(self.is_equation, np.abs(values), values).max(initial=0.0))


def solve_dual(gradient: Array, normals: Array, values: Array, equations: int = 0) -> Array:
    """The multipliers of: minimise `|x|^2 / 2 + gradient . x` subject to `values + x @ normals <= 0`.

    The last `equations` hold with equality. It may raise `LinAlgError`.
    """
    count = len(values)
    if not count:
        return values
    # The dual is: minimise |normals @ u + gradient|^2 / 2 - values . u. With normals' normals = R' R,
    # that is least squares in R u. The multiplier of an equation is the difference of two that are >= 0.
    products = normals.T @ normals
    sizes = np.sqrt(products.diagonal()) + 1e-100
    factor = np.linalg.cholesky(products / np.outer(sizes, sizes) + 1e-9 * np.eye(count))
    target = lapack.dtrtrs(factor, (values - gradient @ normals) / sizes, lower=True)[0]
    try:
        from scipy.optimize import nnls

        both = nnls(np.vstack([factor, -factor[count - equations :]]).T, target, maxiter=30 * count)[0]
    except (RuntimeError, ValueError) as error:
        raise np.linalg.LinAlgError("The multipliers were not found.") from error
    both[count - equations : count] -= both[count:]
    duals: Array = both[:count] / sizes
    return duals
