"""An estimate of the target's mean. The middle of an interval is a poor one where the target is skewed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import Array, sample
from intframe.fit.target import TargetScale
from intframe.fit.task import Solution
from intframe.tasks.intervals.targets import one_end, ridge

_MOST_ROWS, _MOST_TERMS = 20_000, 500
"""With more terms the regression would be slow, and the centre is only shifted."""
_WILD = 5.0
"""A target more than this many widths from its centre counts as only that far."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A ridge regression on the model's terms.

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
        problem = scaling.problem(
            replace(rows, features=terms, names=linear.terms, lower=y, upper=y, dummies=())
        )
        # What the centre misses is regressed, so that the penalty shrinks towards the centre.
        residuals = (y - centre) / scaling.unit
        correction = np.zeros(1 + len(linear.terms))
        if len(linear.terms) <= _MOST_TERMS:
            correction = ridge(replace(problem, lower=residuals, upper=residuals))[0]
        correction[0] += problem.mean(residuals - problem.design @ correction)
        slopes = scaling.unit * correction[1:] / scaling.deviations
        moved = np.r_[scaling.unit * correction[0] - slopes @ scaling.means, slopes]
        estimate = cls(linear.result.coefficients[0] + moved)
        if target.is_linear:
            return estimate
        fitted = problem.mean(target.restore(centre + scaling.unit * problem.design @ correction))
        return replace(estimate, factor=problem.mean(target.restore(y)) / fitted if fitted > 0 else 1.0)

    def restored(self, values: Array, target: TargetScale) -> Array:
        """(m,) the estimates in the target's own units, from their values on the fitted scale."""
        return self.factor * target.restore(values)
