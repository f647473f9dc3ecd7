"""The normal-theory interval around least squares."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import Array, InputError, Problem, Result, Session, Takes
from intframe_plugins.prediction_intervals.baselines.bands import LinReg, centre_problem, with_width


@dataclass(frozen=True)
class Gaussian(LinReg):
    """Least squares, with the interval that normal noise of one variance would give (Eq. 1).

    The centre f minimises mean (y - f)^2. With m rows, p effective coefficients and coverage c:

        width = 2 t s sqrt(1 + p/m)      s^2 = sum (y - f)^2 / (m - p)

    where t is Student's (1 + c)/2 quantile with m - p degrees of freedom. This is the textbook interval
    with each row's leverage replaced by the mean leverage p/m, so the width is constant.
    """

    name = "gaussian"
    takes = Takes.COVERAGE | Takes.L1 | Takes.L2

    @classmethod
    def offer(cls, goal: Takes) -> list[Self]:
        # A constant width, for rows too few to learn another from.
        return [cls()] if goal is Takes.COVERAGE else []

    def solve(self, problem: Problem, session: Session) -> Result:
        from scipy.special import stdtrit

        assert problem.coverage is not None
        if problem.coverage >= 1:
            raise InputError("No normal interval has a coverage of 1. Give gaussian a lower coverage.")
        result = session.solve(self, centre_problem(problem))
        # A weight of 2 is two rows, but weights that are shares must not make the rows vanish.
        rows = max(float(problem.weights.sum()), len(problem))
        parameters = _effective_coefficients(problem, result.coefficients[0])
        freedom = rows - parameters
        if freedom < 0.5:
            note = "The fit leaves no rows to estimate the variance, so its width means little. Raise l2."
            result, freedom = replace(result, notes=(*result.notes, note)), 1.0
        deviation = math.sqrt(self.objective(problem, result) * (rows + parameters) / freedom)
        return with_width(result, 2 * deviation * stdtrit(freedom, (1 + problem.coverage) / 2))

    def objective(self, problem: Problem, result: Result) -> float:
        return self.piecewise(problem).loss(problem, result.coefficients[:1])


def _effective_coefficients(problem: Problem, centre: Array) -> float:
    """The trace of the hat matrix, over the features that an l1 penalty has kept."""
    kept = problem.features[:, np.abs(centre[1:]) > 1e-6] if problem.l1 else problem.features
    centred = (kept - problem.shares @ kept) * np.sqrt(problem.shares)[:, None]
    # Z'Z and ZZ' have the same non-zero eigenvalues, so the smaller will do.
    tall = centred if len(centred) >= centred.shape[1] else centred.T
    variances = np.linalg.eigvalsh(tall.T @ tall)
    variances = variances[variances > 1e-12 * variances.max(initial=1.0)]
    return 1 + float(np.sum(variances / (variances + problem.l2 / 2)))
