"""The methods that the paper compares with (section 6), and the normal-theory interval (Eq. 1)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from intframe.contract import Array, InputError, Mask, Problem, Result, Task, conformal_quantile, hold_out
from intframe.contract.method import Method, Session, Takes
from intframe.contract.modelling import add_linear, mean, minimise, new_model, pyo
from intframe.contract.piecewise import Largest, Piece, Piecewise


@dataclass(frozen=True)
class Svr(Method):
    """Support vector regression, with its tube as the interval (SVR).

    With centre f and the constant width B:

        minimise mean max(0, |y - f| - B/2)      (Eq. 11)

    The paper sets epsilon to B, but a tube of width B needs B/2. For an interval target, |y - f| is
    the distance to its further end.
    """

    name = "svr"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.L1 | Takes.L2 | Takes.INTERVALS

    def epsilon(self, problem: Problem) -> float:
        """The size of residual that costs nothing."""
        return (problem.budget or 0.0) / 2

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        model, epsilon = new_model(problem), self.epsilon(problem)
        centre = add_linear(model, problem, "centre")
        model.distance = distance = pyo.Var(model.rows, within=pyo.NonNegativeReals)
        floor, ceiling = problem.upper - epsilon, problem.lower + epsilon
        model.above = pyo.Constraint(model.rows, rule=lambda _, i: distance[i] >= floor[i] - centre[i])
        model.below = pyo.Constraint(model.rows, rule=lambda _, i: distance[i] >= centre[i] - ceiling[i])
        minimise(model, problem, mean(problem, distance))
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        epsilon = self.epsilon(problem)
        sides = (Piece((-1,), problem.upper - epsilon), Piece((1,), -problem.lower - epsilon))
        return Piecewise(("centre",), [Largest((Piece((0,)), *sides) if epsilon else sides)])


@dataclass(frozen=True)
class AbsReg(Svr):
    """Median regression, with a band as wide as the budget (AbsReg).

    With centre f:  minimise mean |y - f|
    """

    name = "absreg"

    def epsilon(self, problem: Problem) -> float:
        return 0.0


@dataclass(frozen=True)
class LinReg(Method):
    """Least squares, with a band as wide as the budget (LinReg).

    With centre f:  minimise mean (y - f)^2
    """

    name = "linreg"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.L1 | Takes.L2

    def refusal(self, what: Takes) -> str | None:
        if what is Takes.INTERVALS and what not in self.takes:
            return "least squares needs one residual for each row (absconf, absreg, quantile and svr do not)"
        return super().refusal(what)

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        model = new_model(problem)
        centre = add_linear(model, problem, "centre")
        model.residual = pyo.Var(model.rows)

        @model.Constraint(model.rows)
        def target_less_centre(model: pyo.ConcreteModel, i: int) -> Any:
            return model.residual[i] == problem.y[i] - centre[i]

        minimise(model, problem, mean(problem, [model.residual[i] ** 2 for i in model.rows]))
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        sides = (Piece((-1,), problem.y), Piece((1,), -problem.y))
        return Piecewise(("centre",), [Largest(sides, squared=True)])

    def objective_degree(self, problem: Problem) -> int:
        return 2


def _with_width(result: Result, width: float) -> Result:
    """A fitted centre, with a constant width as its second output."""
    coefficients = np.vstack([result.coefficients, np.zeros_like(result.coefficients)])
    coefficients[1, 0] = width
    return replace(result, outputs=("centre", "width"), coefficients=coefficients)


@dataclass(frozen=True)
class Quantile(Method):
    """Two quantile regressions with equal tails (QuantReg).

    With edges l and u, coverage c and pinball_t(r) = max(t r, (t - 1) r):

        minimise mean pinball_(1-c)/2 (y - l) + mean pinball_(1+c)/2 (y - u)

    which is  minimise (1-c)/2 mean (u - l) + mean max(0, l - y, y - u, l - u).

    The two fits are independent, so the edges may cross. Where they do, the interval is a point.
    An interval target is charged that sum at its worse end, so that a share c is covered in full.
    """

    name = "quantile"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.COVERAGE | Takes.L1 | Takes.L2 | Takes.INTERVALS

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        model = new_model(problem)
        lower, upper = add_linear(model, problem, "lower"), add_linear(model, problem, "upper")
        model.outside = outside = pyo.Var(model.rows, within=pyo.NonNegativeReals)
        model.below = pyo.Constraint(model.rows, rule=lambda _, i: outside[i] >= lower[i] - problem.lower[i])
        model.above = pyo.Constraint(model.rows, rule=lambda _, i: outside[i] >= problem.upper[i] - upper[i])
        model.crossed = pyo.Constraint(model.rows, rule=lambda _, i: outside[i] >= lower[i] - upper[i])
        mean_width = mean(problem, upper) - mean(problem, lower)
        minimise(model, problem, _tail(problem) * mean_width + mean(problem, outside))
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        below, above = Piece((1, 0), -problem.lower), Piece((0, -1), problem.upper)
        outside, width = Largest([Piece((0, 0)), below, above, Piece((1, -1))]), Piece((-1, 1))
        return Piecewise(("lower", "upper"), [outside, Largest([width], factor=_tail(problem))])


def _tail(problem: Problem) -> float:
    assert problem.coverage is not None
    return (1 - problem.coverage) / 2


@dataclass(frozen=True)
class _SplitConformal(Method):
    """Fits `regression` on half of the rows, which is the model and the objective. The rest set the width."""

    task = Task.PREDICTION_INTERVALS
    takes = Takes.COVERAGE | Takes.L1 | Takes.L2
    regression: ClassVar[AbsReg | LinReg]

    def refusal(self, what: Takes) -> str | None:
        return self.regression.refusal(what) if what is Takes.INTERVALS else super().refusal(what)

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        return self.regression.build(self._fitted_half(problem))

    def solve(self, problem: Problem, session: Session) -> Result:
        assert problem.coverage is not None
        if self.model_changed(problem, _SplitConformal):
            result = session.solve(self, problem)
        else:
            result = session.solve(self.regression, self._fitted_half(problem))
        held = _held_half(problem)
        distances = problem.reach(problem.design @ result.coefficients[0])[held]
        return _with_width(result, 2 * conformal_quantile(distances, problem.weights[held], problem.coverage))

    def objective(self, problem: Problem, result: Result) -> float:
        half = self._fitted_half(problem)
        return self.regression.piecewise(half).loss(half, result.coefficients[:1])

    def objective_degree(self, problem: Problem) -> int:
        return self.regression.objective_degree(problem)

    def _fitted_half(self, problem: Problem) -> Problem:
        held = _held_half(problem)
        if held.all():
            raise InputError(
                f"The method {self.name} holds out half of the rows, in whole groups, and that leaves "
                "none to fit. Give more rows or smaller groups."
            )
        return problem.take(~held)


@dataclass(frozen=True)
class AbsConf(_SplitConformal):
    """Split conformal prediction around median regression (AbsConf).

    The centre f minimises mean |y - f| on a random half of the rows. With n rows in the other half and
    coverage c, the width is twice the ceil(c (n + 1))-th smallest |y - f| among those.
    """

    name = "absconf"
    takes = _SplitConformal.takes | Takes.INTERVALS
    regression = AbsReg()


@dataclass(frozen=True)
class SqrConf(_SplitConformal):
    """Split conformal prediction around least squares (SqrConf).

    The centre f minimises mean (y - f)^2 on a random half of the rows. With n rows in the other half and
    coverage c, the width is twice the ceil(c (n + 1))-th smallest |y - f| among those.
    """

    name = "sqrconf"
    regression = LinReg()


def _held_half(problem: Problem) -> Mask:
    return hold_out(len(problem), (len(problem) + 1) // 2, problem.groups, problem.seed)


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
        assert problem.coverage is not None
        if problem.coverage >= 1:
            raise InputError("No normal interval has a coverage of 1. Give gaussian a lower coverage.")
        result = session.solve(self, problem)
        # A weight of 2 is two rows, but weights that are shares must not make the rows vanish.
        rows = max(float(problem.weights.sum()), len(problem))
        parameters = _effective_coefficients(problem, result.coefficients[0])
        freedom = rows - parameters
        if freedom < 0.5:
            note = "The fit leaves no rows to estimate the variance, so its width means little. Raise l2."
            result, freedom = replace(result, notes=(*result.notes, note)), 1.0
        mean_square = problem.mean((problem.y - problem.design @ result.coefficients[0]) ** 2)
        deviation = math.sqrt(mean_square * (rows + parameters) / freedom)
        return _with_width(result, 2 * deviation * scipy.special.stdtrit(freedom, (1 + problem.coverage) / 2))


def _effective_coefficients(problem: Problem, centre: Array) -> float:
    """The trace of the hat matrix, over the features that an l1 penalty has kept."""
    kept = problem.features[:, np.abs(centre[1:]) > 1e-6] if problem.l1 else problem.features
    centred = (kept - problem.shares @ kept) * np.sqrt(problem.shares)[:, None]
    # Z'Z and ZZ' have the same non-zero eigenvalues, so the smaller will do.
    tall = centred if len(centred) >= centred.shape[1] else centred.T
    variances = np.linalg.eigvalsh(tall.T @ tall)
    variances = variances[variances > 1e-12 * variances.max(initial=1.0)]
    return 1 + float(np.sum(variances / (variances + problem.l2 / 2)))


BASELINES = (Svr, AbsReg, LinReg, Quantile, AbsConf, SqrConf, Gaussian)
