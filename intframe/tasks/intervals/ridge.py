"""A quick ridge regression that tunes itself, for the task's own first estimates and checks."""

import numpy as np

from intframe.contract import Array, Problem, weighted_median

_RIDGES = 10.0 ** np.arange(-6, 3)


def ridge(problem: Problem) -> tuple[Array, Array]:
    """A ridge regression's (1 + d,) coefficients, and its (m,) leave-one-out residuals, of median 0."""
    design, shares = problem.design, problem.shares
    y = np.clip(problem.y, -50, 50)  # in scaled units: only a wild cell is cut
    centred = y - shares @ y
    eigenvalues, vectors = np.linalg.eigh(design[:, 1:].T @ (design[:, 1:] * shares[:, None]))
    components = design[:, 1:] @ vectors
    inverses = 1 / (np.maximum(eigenvalues, 0) + _RIDGES[:, None])
    slopes = inverses * ((shares * centred) @ components)
    # A row's leave-one-out residual is its residual over 1 - leverage.
    leverages = shares * (1 + inverses @ np.square(components).T)
    residuals = (centred - slopes @ components.T) / np.maximum(1 - leverages, 1e-12)
    best = (np.abs(residuals) @ shares).argmin()
    median = weighted_median(residuals[best], problem.weights)
    return np.r_[shares @ y + median, vectors @ slopes[best]], residuals[best] - median + problem.y - y
