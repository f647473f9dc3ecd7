"""The likelihood of intervals under ``y = location + sigma Z``, and the errors of its maximum."""

from dataclasses import dataclass

import numpy as np

from intframe.contract.distributions import Curve, Distribution, Family
from intframe.contract.problem import Array, Problem
from intframe.contract.sampling import group_codes

_NARROW = 1e-4
"""An interval that holds less than this share of the tail beyond it counts as density times width."""
FLAT = 1e-12
"""Information below this share of the largest is rounding, as between collinear columns."""
_BLOCK_ROWS, _BLOCK_CELLS = 2**12, 2**15
"""Work goes in blocks that stay in the cache."""


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """How targets scatter around a fitted location: ``y = location + sigma Z``.

    A method for interval targets that puts one in its `Result` gets quantiles, intervals, exceedances,
    imputation and a log-likelihood from the core.

    Parameters
    ----------
    distribution : Distribution
        That of Z.
    log_scale : ndarray of shape (1,) or (1 + d,)
        ``log sigma``, or its intercept and slopes.

    Examples
    --------
    >>> ErrorModel(Distribution("normal"), np.log([2.0])).sigma(np.zeros((3, 5)))
    array([2., 2., 2.])
    """

    distribution: Distribution
    log_scale: Array

    def sigma(self, terms: Array) -> Array:
        """Return the (m,) scales of rows with (m, d) terms."""
        slopes = self.log_scale[1:]
        return np.asarray(np.exp(np.clip(self.log_scale[0] + terms[:, : len(slopes)] @ slopes, -300, 300)))


def interval_loss(
    distribution: Distribution, lower: Array, upper: Array, location: Array, sigma: Array
) -> Array:
    """Return minus the log-likelihood of each interval, and its derivatives.

    Parameters
    ----------
    distribution : Distribution
    lower, upper : ndarray of shape (m,)
        Infinite where open. Equal ends count by their density.
    location, sigma : ndarray of shape (m,)

    Returns
    -------
    ndarray of shape (6, m)
        The loss; its derivatives by the location ``u`` and by ``s = log sigma``; and the second
        derivatives by ``uu``, ``us`` and ``ss``.

    Examples
    --------
    >>> zero, one = np.zeros(1), np.ones(1)
    >>> np.exp(-interval_loss(Distribution("normal"), zero, np.inf * one, zero, one)[0])
    array([0.5])
    """
    losses = np.empty((6, len(lower)))
    for first in range(0, len(lower), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        losses[:, rows] = _losses(distribution.family, lower[rows], upper[rows], location[rows], sigma[rows])
    return losses


@np.errstate(all="ignore")
def _losses(family: Family, lower: Array, upper: Array, location: Array, sigma: Array) -> Array:
    start, end = (lower - location) / sigma, (upper - location) / sigma
    losses, narrow, middle = np.zeros((6, len(start))), lower == upper, start / 2 + end / 2
    # Each interval is measured in the tail that it lies towards, as tail(near) (1 - exp(-drop)).
    for side, tail, near, far in (
        (middle >= 0, family.above, start, end),
        (middle < 0, family.below, end, start),
    ):
        rows = np.flatnonzero(side & ~narrow)
        loss = _chain(near[rows], tail(near[rows]))
        closed = np.flatnonzero(np.isfinite(far[rows]))
        drop = _chain(far[rows[closed]], tail(far[rows[closed]])) - loss[:, closed]
        loss[:, closed] += np.where(drop[0] < 100, _share_loss(drop), 0.0)
        losses[:, rows], narrow[rows[closed]] = loss, drop[0] < _NARROW
    rows = np.flatnonzero(narrow)
    loss, width = _chain(middle[rows], family.density(middle[rows])), upper[rows] - lower[rows]
    loss[0] += np.log(sigma[rows] / np.where(width > 0, width, 1.0))
    loss[2] += 1
    losses[:, rows] = loss
    losses[[1, 3, 4]] /= sigma
    losses[3] /= sigma
    return losses


def _chain(z: Array, curve: Curve) -> Array:
    """From derivatives by ``z = (y - location) / sigma`` to those by location, in sigmas, and log sigma."""
    value, first, second = curve
    mixed = first + z * second
    return np.array([value, -first, -z * first, second, mixed, z * mixed])


def _share_loss(drop: Array) -> Array:
    """``-log(1 - exp(-drop))`` and its derivatives, from those of the drop."""
    odds = 1 / np.expm1(drop[0])
    loss = -odds * drop
    loss[0] = np.log1p(odds)
    loss[3:] += odds * (1 + odds) * drop[[1, 1, 2]] * drop[[1, 2, 2]]
    return np.asarray(loss)


def loss_derivatives(problem: Problem, losses: Array, scale_terms: int) -> tuple[Array, Array]:
    """Return the gradient and Hessian of the mean loss, by the coefficients and then those of log sigma.

    Parameters
    ----------
    problem : Problem
    losses : ndarray of shape (6, m)
        From `interval_loss`.
    scale_terms : int
        The length of `ErrorModel.log_scale`.

    Returns
    -------
    gradient : ndarray of shape (1 + d + scale_terms,)
    hessian : ndarray of shape (1 + d + scale_terms, 1 + d + scale_terms)
    """
    terms, weighted = problem.design.shape[1], losses * problem.shares
    gradient, hessian = np.zeros(terms + scale_terms), np.zeros((terms + scale_terms,) * 2)
    step = max(_BLOCK_CELLS // terms, 512)
    for first in range(0, len(problem), step):
        design = problem.design[first : first + step]
        scale, (_, u, s, uu, us, ss) = design[:, :scale_terms], weighted[:, first : first + step]
        gradient += np.append(u @ design, s @ scale)
        hessian[:terms, :terms] += (design.T * uu) @ design
        hessian[terms:, :terms] += (scale.T * us) @ design
        hessian[terms:, terms:] += (scale.T * ss) @ scale
    hessian[:terms, terms:] = hessian[terms:, :terms].T
    return gradient, hessian


def likelihood_covariance(problem: Problem, coefficients: Array, errors: ErrorModel) -> Array:
    """Return the covariance of a maximum-likelihood estimate, for `Method.covariance`.

    It is the inverse of the observed information H. With groups or weights it is the sandwich
    ``H^-1 (sum of g g') H^-1`` over the groups' weighted scores g, with no correction for few groups.
    Side constraints that bind count as equations. Collinear columns give a generalised inverse.

    Parameters
    ----------
    problem : Problem
    coefficients : ndarray of shape (1 + d,)
    errors : ErrorModel

    Returns
    -------
    ndarray
        Square, over the coefficients and then `errors.log_scale`.
    """
    design, sigma, scale_terms = problem.design, errors.sigma(problem.features), len(errors.log_scale)
    losses = interval_loss(errors.distribution, problem.lower, problem.upper, design @ coefficients, sigma)
    hessian = loss_derivatives(problem, losses, scale_terms)[1]
    # The location is measured in sigmas, so that a small sigma does not make the rest look flat.
    axes = np.diag(np.append(np.full(len(coefficients), np.exp(errors.log_scale[0])), np.ones(scale_terms)))
    if len(binding := binding_constraints(problem, coefficients)):
        from scipy.linalg import null_space

        axes = axes @ null_space(np.pad(binding, ((0, 0), (0, scale_terms))))
    inverse = axes @ np.linalg.pinv(axes.T @ hessian @ axes, FLAT, hermitian=True) @ axes.T
    if not needs_sandwich(problem):
        return np.asarray(inverse / len(problem))
    by_location, by_scale = losses[1:3, :, None] * problem.shares[:, None]
    scores = np.hstack([by_location * design, by_scale * design[:, :scale_terms]])
    if len(problem.groups):
        codes = group_codes(len(problem), problem.groups)
        scores = np.column_stack([np.bincount(codes, column) for column in scores.T])
    return np.asarray(inverse @ (scores.T @ scores) @ inverse)


def needs_sandwich(problem: Problem) -> bool:
    """Whether the rows have groups or weights, so that the information alone misstates the errors."""
    return bool(len(problem.groups) or (problem.weights != 1).any())


def binding_constraints(problem: Problem, coefficients: Array) -> Array:
    """(k, 1 + d) the side constraints that hold with equality at (1 + d,) coefficients."""
    if problem.constraints is None:
        return np.empty((0, len(coefficients)))
    limits, values = problem.constraints, problem.constraints.values(coefficients[None])
    slack = np.minimum(values - limits.lower, limits.upper - values)
    return np.asarray(limits.matrix[slack < 1e-7 * (1 + np.abs(values)), 0])
