"""The likelihood of intervals under ``y = location + sigma Z``, and the errors of its maximum.

`row_losses` alone says what a row of a `Problem` adds to the likelihood. The fit, its objective and its
standard errors all go through it.
"""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import scipy

from intframe.contract.design import SparseDesign, row_blocks
from intframe.contract.distributions import Curve, Distribution, ErrorModel, Family
from intframe.contract.problem import Array, Indices, Problem
from intframe.contract.result import Result, Status
from intframe.contract.sampling import group_codes

ErrorKind = Literal["observed information", "sandwich", "jackknife", "bootstrap"]

ENTRIES, COUNTS = "intframe:entries", "intframe:counts"
"""The keys of `Problem.columns` that hold `Dataset.entries`, scaled like the target, and `Dataset.counts`."""

_NARROW = 1e-4
"""An interval that holds less than this share of the tail beyond it counts as density times width."""
_CERTAIN = 1e-9
"""A row that adds less than this to the mean loss is fitted with certainty."""
_FLAT = 1e-12
"""Information below this share of the largest is rounding, as between collinear columns."""
_MOST_LEVERAGE = 0.75
"""A group that decides a coefficient alone has a leverage of 1, and a score of 0 but for rounding."""


def row_losses(problem: Problem, location: Array, errors: ErrorModel, derivatives: bool = True) -> Array:
    """Return `interval_loss` for the rows of a problem.

    Parameters
    ----------
    problem : Problem
    location : ndarray of shape (m,)
    errors : ErrorModel
    derivatives : bool, default=True

    Returns
    -------
    ndarray of shape (6, m), or (1, m) without the derivatives
    """
    sigma, entries = errors.sigma(problem.features), problem.columns.get(ENTRIES, np.empty(0))
    ends = problem.lower, problem.upper
    return interval_loss(errors.distribution, *ends, location, sigma, derivatives, entries)


@np.errstate(all="ignore")
def interval_loss(
    distribution: Distribution,
    lower: Array,
    upper: Array,
    location: Array,
    sigma: Array,
    derivatives: bool = True,
    entries: Array | None = None,
) -> Array:
    """Return minus the log-likelihood of each interval, and its derivatives.

    Parameters
    ----------
    distribution : Distribution
    lower, upper : ndarray of shape (m,)
        Infinite where open. Equal ends count by their density.
    location, sigma : ndarray of shape (m,)
    derivatives : bool, default=True
        Without them, the result has the shape (1, m).
    entries : ndarray of shape (m,), optional
        For delayed entry, none above `lower`. Each likelihood is divided by the chance of lying above it.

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
    family, losses = distribution.family, np.zeros((6 if derivatives else 1, len(lower)))
    for rows in row_blocks(len(lower), 1, 2**14):  # This bounds the memory of the intermediate arrays.
        _fill(losses[:, rows], family, lower[rows], upper[rows], location[rows], sigma[rows])
    if entries is not None and len(entries):
        open_end = np.full_like(upper, np.inf)
        losses -= interval_loss(distribution, entries, open_end, location, sigma, derivatives)
    return losses


def _fill(losses: Array, family: Family, lower: Array, upper: Array, location: Array, sigma: Array) -> None:
    def chain(function: Callable[[Array], Curve], z: Array) -> list[Array]:
        """From derivatives by z to those by the location, in sigmas, and by log sigma."""
        value, first, second = function(z)
        if len(losses) == 1:
            return [value]
        mixed = first + z * second
        return [value, -first, -z * first, second, mixed, z * mixed]

    def put(rows: Indices, parts: Iterable[Array]) -> None:
        for line, part in zip(losses, parts, strict=True):  # line by line is faster than all at once
            line[rows] = part

    start, end = (lower - location) / sigma, (upper - location) / sigma
    narrow, middle = lower == upper, start / 2 + end / 2
    # Each interval is measured in the tail that it lies towards, as tail(near) (1 - exp(-drop)).
    sides = (middle >= 0, family.above, start, end), (middle < 0, family.below, end, start)
    for side, tail, near, far in sides:
        rows = np.flatnonzero(side & np.isinf(far))
        if len(rows):
            put(rows, chain(tail, near[rows]))
        rows = np.flatnonzero(side & np.isfinite(far) & ~narrow)
        if len(rows):
            at_near = chain(tail, near[rows])
            drop = np.subtract(chain(tail, far[rows]), at_near)
            narrow[rows] = drop[0] < _NARROW
            put(rows, at_near + np.where(drop[0] < 100, _share_loss(drop), 0.0))

    rows = np.flatnonzero(narrow)
    width = upper[rows] - lower[rows]
    put(rows, chain(family.density, middle[rows]))
    losses[0, rows] += np.log(sigma[rows] / np.where(width > 0, width, 1.0))
    if len(losses) > 1:
        losses[2] += narrow
        losses[1] /= sigma
        losses[3] /= sigma * sigma
        losses[4] /= sigma


def _share_loss(drop: Array) -> Array:
    """``-log(1 - exp(-drop))`` and any derivatives, from those of the drop."""
    odds = 1 / np.expm1(drop[0])
    loss: Array = -odds * drop
    loss[0], spread = np.log1p(odds), odds * (1 + odds)
    for line, (i, j) in zip(loss[3:], ((1, 1), (1, 2), (2, 2)), strict=False):
        line += spread * drop[i] * drop[j]
    return loss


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
    weighted = losses[1:] * problem.shares
    u, s, _, us, ss = problem.sums(weighted)
    mixed, by_scale = us[None], ss[None, :1]
    if scale_terms > 1:
        mixed, by_scale = (_gram(problem.design, weights)[:scale_terms] for weights in weighted[3:])
    hessian = [[_gram(problem.design, weighted[2]), mixed.T], [mixed, by_scale[:, :scale_terms]]]
    return np.append(u, s[:scale_terms]), np.block(hessian)


def _gram(design: Array, weights: Array) -> Array:
    """``design.T @ diag(weights) @ design``. The dummies of a large category cost as little as one column."""
    if (form := SparseDesign.of(design)) is None:
        blocks = row_blocks(len(design), design.shape[1], 2**15)
        return np.asarray(sum((design[rows].T * weights[rows]) @ design[rows] for rows in blocks))
    dense = form.sums(form.dense.T * weights)[:, form.order]
    mixed, sparse = dense[:, len(dense) :], ((form.sparse.T * weights) @ form.sparse).toarray()
    sparse += np.outer(form.base, mixed[0]) + np.outer(weights @ form.sparse, form.base)
    places = np.argsort(form.order)
    return np.block([[dense], [mixed.T, sparse]])[np.ix_(places, places)]


def likelihood_covariance(problem: Problem, result: Result, kind: ErrorKind | None = None) -> Array:
    """Return the covariance of a maximum-likelihood estimate, for `TargetHooks.covariance`.

    It is the inverse of the observed information H. With groups or unequal weights it is the sandwich
    ``H^-1 (sum of g g') H^-1`` over the groups' weighted scores g, with no correction for few groups.
    Side constraints that bind count as equations. Collinear columns give a generalised inverse, and so do
    coefficients that grow without limit.

    Parameters
    ----------
    problem : Problem
    result : Result
        With an `error_model`.
    kind : {"observed information", "sandwich", "jackknife"}, optional
        The kind to give, whatever the groups and weights. The jackknife is the sandwich with each score
        divided by 1 less its group's leverage, which is about the change from leaving that group out.

    Returns
    -------
    ndarray
        Square, over the coefficients and then `error_model.log_scale`.
    """
    assert result.error_model is not None
    coefficients, errors = result.coefficients[0], result.error_model
    design, scale_terms = problem.design, len(errors.log_scale)
    losses = row_losses(problem, design @ coefficients, errors)
    hessian = loss_derivatives(problem, losses, scale_terms)[1]
    # The location is measured in sigmas, so that a small sigma does not make the rest look flat.
    axes = np.diag(np.append(np.full(len(coefficients), np.exp(errors.log_scale[0])), np.ones(scale_terms)))
    held = np.vstack([binding_constraints(problem, coefficients), unbounded_directions(problem, result)])
    if len(held):
        axes = axes @ scipy.linalg.null_space(np.pad(held, ((0, 0), (0, scale_terms))))
    inverse = axes @ np.linalg.pinv(axes.T @ hessian @ axes, _FLAT, hermitian=True) @ axes.T
    kind, (u, s), counts = kind or usual_kind(problem), losses[1:3], row_counts(problem)
    if kind == "observed information":
        return np.asarray(inverse / counts.sum())
    if kind == "sandwich" and not len(problem.groups):
        # Over single rows, the sum has the Hessian's form, with products of scores as second derivatives.
        losses[3:] = np.array([u * u, u * s, s * s]) * (problem.shares / counts)
        return np.asarray(inverse @ loss_derivatives(problem, losses, scale_terms)[1] @ inverse)
    codes, repeats = group_codes(len(problem), problem.groups), 1.0 if len(problem.groups) else counts
    pairs = [(u, column) for column in design.T] + [(s, column) for column in design.T[:scale_terms]]
    scores = np.array([np.bincount(codes, problem.shares * by * column) for by, column in pairs])
    steps = inverse @ scores
    if kind == "jackknife":
        # A group's leverage is its share of the curvature along its own step.
        u = np.sum(steps[:-scale_terms, codes] * design.T, 0)
        s = np.sum(steps[-scale_terms:, codes] * design.T[:scale_terms], 0)
        curvatures = np.bincount(codes, problem.shares * np.sum(losses[3:] * [u * u, 2 * u * s, s * s], 0))
        leverages = curvatures / repeats / np.maximum(np.sum(steps * scores, axis=0), 1e-300)
        steps /= 1 - np.clip(leverages, 0, _MOST_LEVERAGE)
    return np.asarray(steps / repeats @ steps.T)


def row_counts(problem: Problem) -> Array:
    """Return how many observations each row stands for, by which its weight is multiplied.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    ndarray of shape (m,)
    """
    return problem.columns.get(COUNTS, np.ones(len(problem)))


def null_directions(design: Array) -> Array:
    """(k, 1 + d) the changes of the coefficients that move no row of the design."""
    sizes, directions = np.linalg.eigh(design.T @ design)
    return np.asarray(directions[:, sizes <= _FLAT * sizes[-1]].T)


def unbounded_directions(problem: Problem, result: Result) -> Array:
    """(k, 1 + d) the changes of the coefficients that move only rows whose probability has reached 1.

    So it is for a category whose rows are all open on one side. The other coefficients still have a limit,
    and errors.
    """
    errors, none = result.error_model, np.empty((0, problem.design.shape[1]))
    if errors is None or result.status is Status.OPTIMAL:
        return none
    (loss,) = row_losses(problem, problem.design @ result.coefficients[0], errors, derivatives=False)
    certain = (problem.lower < problem.upper) & (problem.shares * loss < _CERTAIN)
    null = null_directions(problem.design[~certain]) if certain.any() else none
    if not len(null):
        return none
    _, moves, directions = np.linalg.svd(problem.design[certain] @ null.T, full_matrices=False)
    return np.asarray(directions[moves > 1e-3] @ null)


def usual_kind(problem: Problem) -> ErrorKind:
    """The sandwich for groups or unequal weights, under which the information alone misstates the errors."""
    weights = problem.weights / row_counts(problem)
    needs_sandwich = len(problem.groups) or np.ptp(weights) > 1e-12 * weights.max()
    return "sandwich" if needs_sandwich else "observed information"


def binding_constraints(problem: Problem, coefficients: Array) -> Array:
    """(k, 1 + d) the side constraints that hold with equality at (1 + d,) coefficients."""
    if problem.constraints is None:
        return np.empty((0, len(coefficients)))
    limits = problem.constraints
    values, slack = limits.values(coefficients[None]), limits.slack(coefficients[None])
    return np.asarray(limits.matrix[slack < 1e-7 * (1 + np.abs(values)), 0])
