"""The targets that a method is given: checked, on the fitted scale, and for one bound, folded.

One bound is posed so that any method of two edges can fit it. A first estimate `f` takes the centre's place.
Each target becomes `[-r, r]`, where `r` is how far it lies beyond `f` on the bounded side, and 0 if it lies
on the other. A band misses such a row exactly when the bound `f +- width / 2` does, and its mean width is
twice the bound's mean distance from `f`. So the method minimises its own loss on that side, and the other
side costs nothing.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import Array, Dataset, InputError, Method, Problem, Side, Takes, sample, setting
from intframe.contract.sampling import group_codes, weighted_median
from intframe.fit.scaling import TargetScale
from intframe.fit.task import Solution

_RIDGES = 10.0 ** np.arange(-6, 3)
_MOST_ROWS, _MOST_TERMS = 20_000, 500
"""With more terms the regression of an `Estimate` would be slow, and the centre is only shifted."""
_WILD = 5.0
"""A target more than this many widths from its centre counts as only that far."""


def fitted_targets(rows: Dataset, target: TargetScale, side: Side, integer: bool) -> Dataset:
    """The rows with the ends that this side must cover, unless the settings rule some target out."""
    if integer:
        odd = (rows.lower != np.round(rows.lower)) | (rows.upper != np.round(rows.upper))
        negative = (rows.upper < 0) & (target.min == 0)
        if (odd | negative).any():
            raise InputError(
                f"{setting('integer')} needs whole numbers, from 0 unless {setting('min')} says otherwise, "
                f"and the target is none on {rows.where(odd | negative)}."
            )
    target.check(rows)
    check_anchors(rows, target)
    return target.fitted(one_end(target.closed(rows), side))


def check_anchors(rows: Dataset, target: TargetScale) -> None:
    """Refuse predictions of the user's that have no place on the fitted scale."""
    if len(rows.around) and (impossible := ~np.isfinite(target.forward(rows.around))).any():
        raise InputError(
            f"Under {setting('log_target')}, your own prediction must be above 0, which it is not on "
            f"{rows.where(impossible)}."
        )


def one_end(rows: Dataset, side: Side) -> Dataset:
    """The rows with only the end that a bound on this side must pass. The other may be open."""
    if side == "both":
        return rows
    end = rows.upper if side == "upper" else rows.lower
    if np.isinf(end).any():
        raise InputError(
            f"No {side} bound covers the target on {rows.where(np.isinf(end))}, which is open on that side. "
            f"Bound the other side, or close the end with {setting('max' if side == 'upper' else 'min')}."
        )
    return replace(rows, lower=end, upper=end)


def folded(problem: Problem, method: Method, side: Side) -> tuple[Problem, Array]:
    """The problem of the distances `r`, and the coefficients of `f` as a centre with no width."""
    estimate, residuals = ridge(problem)
    beyond = np.maximum(residuals if side == "upper" else -residuals, 0)
    offset = np.array([estimate, np.zeros_like(estimate)])
    if not method.refusal(Takes.INTERVALS):
        return replace(problem, lower=-beyond, upper=beyond), offset
    # A method of point targets gets each row twice, at -r and at r, as one group.
    twice = replace(problem, groups=group_codes(len(problem), problem.groups))
    ends = np.r_[-beyond, beyond]
    return replace(twice.take(np.tile(np.arange(len(problem)), 2)), lower=ends, upper=ends), offset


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


@dataclass(frozen=True, eq=False)
class Estimate:
    """The target's mean, by a ridge regression on the terms. A skewed interval's middle is far from it.

    Attributes
    ----------
    coefficients : ndarray of shape (1 + terms,)
        On the fitted scale, with the intercept first.
    factor : float
        Undoing a concave transform gives less than the mean. This makes up for it on average.
    """

    coefficients: Array
    factor: float = 1.0

    @classmethod
    def learn(cls, solution: Solution) -> Self:
        """Regress the training targets, or the middles of their intervals, on their terms."""
        linear, scaling, chosen = solution.linear, solution.scaling, sample(len(solution.rows), _MOST_ROWS)
        target, terms = linear.target, solution.terms[chosen]
        rows = target.fitted(one_end(target.closed(solution.rows.take(chosen)), solution.settings.side))
        centre, width = linear.on_terms(terms)
        limit = _WILD * np.maximum(width, np.median(np.abs(width)))
        y = np.clip((rows.lower + rows.upper) / 2, centre - limit, centre + limit)
        rows = replace(rows, features=terms, names=linear.terms, lower=y, upper=y, dummies=())
        problem = scaling.problem(rows)
        # What the centre misses is regressed, so that the penalty shrinks towards the centre.
        residuals = (y - centre) / scaling.unit
        correction = np.zeros(1 + len(linear.terms))
        if len(linear.terms) <= _MOST_TERMS:
            correction = ridge(replace(problem, lower=residuals, upper=residuals))[0]
        correction[0] += problem.mean(residuals - problem.design @ correction)
        moved = scaling.unit * scaling.in_features(correction[None])[0]
        estimate = cls(linear.result.coefficients[0] + moved)
        if target.is_linear:
            return estimate
        fitted = problem.mean(target.restore(centre + scaling.unit * problem.design @ correction))
        return replace(estimate, factor=problem.mean(target.restore(y)) / fitted if fitted > 0 else 1.0)
