"""Maximising the likelihood of interval targets by Newton's method.

A point holds ``coefficients / sigma``, then ``1 / sigma``, then any slopes of ``log sigma``. With one sigma
and a log-concave density the loss is convex in these unknowns (Olsen, 1978), and linear constraints on the
coefficients stay linear. The penalty is on the point's slopes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

import numpy as np

from intframe.contract import ENTRIES, Array, Indices, Problem, loss_derivatives, row_losses, sample
from intframe.contract.distributions import Distribution, ErrorModel
from intframe.contract.errors import InfeasibleError, setting

_ITERATIONS = 200
_GAIN = 1e-11
"""A step that promises less than this ends the search."""
_MOVE = 1e-2
"""A last step that still moves a prediction by this many sigmas is on its way to infinity."""
_LEAST_SIGMA = 1e-10
_GREATEST_SIGMA = 1e4
"""As a multiple of the first guess."""
_LOG_SIGMA_SPREAD = 12.0
"""A row whose log sigma is this far from the mean is being fitted without error."""
_FLAT = 1e-13
"""Curvature below this share of the largest is rounding, as between collinear columns."""


@dataclass(frozen=True, eq=False)
class Kinks:
    """The l1 penalty and the side constraints: the greatest ``m . (rows @ point)`` for m within `bounds`.

    A row's multiplier m lies in [-l1, l1] for a penalised slope. A limit on the coefficients has the row
    ``(matrix, -limit)`` on ``(coefficients / sigma, 1 / sigma)``, and a multiplier without a bound on the
    side that breaks it. `names` are those of the limits, whose rows come last.
    """

    rows: Array
    bounds: Array
    names: tuple[str, ...]

    @classmethod
    def of(cls, problem: Problem, slopes: Indices, size: int) -> Self:
        """Those of a point of this size, whose penalised entries are at `slopes`."""
        rows = list(np.eye(size)[slopes]) if problem.l1 else []
        bounds, names, limits = [(-problem.l1, problem.l1)] * len(rows), [], problem.constraints
        stated = zip(limits.names, limits.matrix, limits.lower, limits.upper, strict=True) if limits else ()
        for name, (row,), lower, upper in stated:
            for limit in filter(np.isfinite, sorted({lower, upper})):
                rows.append(np.pad(np.append(row, -limit), (0, size - len(row) - 1)))
                bounds.append((-np.inf if limit == lower else 0.0, np.inf if limit == upper else 0.0))
                names.append(name)
        return cls(np.reshape(rows, (-1, size)), np.reshape(bounds, (-1, 2)).T, tuple(names))

    def step(self, gradient: Array, basis: Array, point: Array) -> tuple[Array, Array]:
        """The s that minimises ``gradient . s + |s|^2 / 2 + kinks(point + basis s)``, and the multipliers."""
        if not len(self.rows):
            return -gradient, np.empty(0)
        from scipy.optimize import lsq_linear

        # With rows @ point = matrix @ origin, the dual is least squares within the multipliers' bounds.
        matrix, values = self.rows @ basis, self.rows @ point
        origin = np.linalg.lstsq(matrix, values)[0]
        dual = lsq_linear(matrix.T, origin - gradient, self.bounds, "bvls", 1e-14, max_iter=20 * len(matrix))
        step = -gradient - matrix.T @ dual.x
        zero = dual.active_mask == 0  # put exactly on their kink, which the dual only implies
        return step - np.linalg.lstsq(matrix[zero], (values + matrix @ step)[zero])[0], dual.x

    def duals(self, multipliers: Array, precision: float) -> dict[str, float]:
        """The objective's derivative by each constraint's binding limit, where ``precision = 1 / sigma``."""
        duals = dict.fromkeys(self.names, 0.0)
        for name, multiplier in zip(self.names, multipliers[len(self.rows) - len(self.names) :], strict=True):
            duals[name] -= float(multiplier * precision)
        return duals


class Ending(Enum):
    """Why the search ended, as the user is told."""

    CONVERGED = None
    SEPARATED = (
        "The likelihood has no maximum: some rows can be fitted without error, so it goes on rising as sigma "
        "falls to 0. The model predicts, but gives no errors, quantiles or chances."
    )
    UNBOUNDED = (
        "The likelihood has no maximum: it goes on rising as a coefficient grows, as it does for a category "
        "whose rows are all open on one side. The size of that coefficient is arbitrary, and the others "
        f"stand. Merge the category with another, or give a penalty ({setting('l2')})."
    )
    NO_SCALE = (
        "These intervals give no finite estimate of sigma, so it was held at the spread of their ends. A "
        "prediction tells only on which side of a limit a row lies, and there are no errors, quantiles or "
        "chances. For those, add rows with two finite ends."
    )
    UNFINISHED = "Newton's method stopped before it reached the maximum of the likelihood."


SETTLED = (Ending.CONVERGED, Ending.UNBOUNDED)
"""The endings at which sigma has an estimate."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The point at which a search ended, and its mean loss in the problem's units."""

    point: Array
    loss: float
    ending: Ending
    duals: dict[str, float]


def model_at(point: Array, terms: int, distribution: Distribution) -> tuple[Array, ErrorModel]:
    """The (terms,) coefficients and the error model of a point."""
    log_scale = np.append(-np.log(point[terms]), point[terms + 1 :])
    return point[:terms] / point[terms], ErrorModel(distribution, log_scale)


def maximise(
    problem: Problem, distribution: Distribution, scale_slopes: bool, in_time: Callable[[], bool]
) -> Estimate:
    """The penalised maximum-likelihood estimate, with a guess for sigma where the data gives none."""
    limits = problem.constraints
    if unknowns(problem) < problem.features.shape[1]:
        from scipy.linalg import block_diag

        spanning = np.vstack([problem.features, *([limits.matrix[:, 0, 1:]] if limits else [])])
        basis = block_diag(1.0, np.linalg.qr(spanning.T)[0])
        limits = limits and replace(limits, matrix=limits.matrix @ basis)
        narrow = replace(problem, design=problem.design @ basis, constraints=limits)
        found = maximise(narrow, distribution, scale_slopes, in_time)
        widening = block_diag(basis, basis if len(found.point) > basis.shape[1] + 1 else 1.0)
        return replace(found, point=widening @ found.point)

    guess = max(float(np.sqrt(problem.mean(np.square(np.clip(0.0, problem.lower, problem.upper))))), 1.0)
    newton = _Newton(problem, distribution, guess, in_time)
    if limits is not None or _has_scale(problem):
        estimate = newton.in_stages(scale_slopes)
        if estimate.ending is not Ending.NO_SCALE:
            return estimate
    return replace(newton.run(newton.first_point(), hold_sigma=True), ending=Ending.NO_SCALE)


def unknowns(problem: Problem) -> int:
    """The number of slopes that the search works with.

    A wide problem is solved on an orthonormal basis of its rows and constraints. Slopes outside that space
    change nothing but the l2 penalty, which they raise.
    """
    slopes, limits = problem.features.shape[1], len(problem.constraints.names) if problem.constraints else 0
    return int(slopes if problem.l1 else min(slopes, len(problem) + limits))


def _has_scale(problem: Problem) -> bool:
    """Rows that are all open, at limits that the unpenalised coefficients can follow, are only a probit."""
    closed_below, closed_above = np.isfinite(problem.lower), np.isfinite(problem.upper)
    if (closed_below & closed_above).any():
        return True
    limited = closed_below | closed_above
    limits = np.where(closed_below, problem.lower, problem.upper)[limited]
    design = problem.design[limited, : 1 if problem.penalised else None]
    return bool(np.abs(limits - design @ np.linalg.lstsq(design, limits)[0]).max(initial=0.0) > 1e-9)


@dataclass(frozen=True, eq=False)
class _Newton:
    problem: Problem
    distribution: Distribution
    guess: float
    in_time: Callable[[], bool]

    @property
    def terms(self) -> int:
        """The number of coefficients, which is also the place of 1 / sigma in a point."""
        return int(self.problem.design.shape[1])

    def in_stages(self, scale_slopes: bool) -> Estimate:
        """Start each search from an easier one: on a sample, with one sigma, and without delayed entry."""
        problem, enough = self.problem, max(2_000, 100 * self.terms, len(self.problem) // 16)
        if len(problem) > 5 * enough:
            rough = replace(self, problem=problem.take(sample(len(problem), enough))).in_stages(scale_slopes)
            if rough.ending is Ending.CONVERGED and (found := self.run(rough.point)).ending is rough.ending:
                return found
        if scale_slopes:
            constant = self.in_stages(False)
            if constant.ending not in SETTLED:
                return constant
            return self.run(np.append(constant.point, np.zeros(self.terms - 1)))
        if ENTRIES in problem.columns:
            untruncated = replace(self, problem=replace(problem, columns={})).in_stages(False)
            if untruncated.ending in SETTLED:
                return self.run(untruncated.point)
        return self.run(self.first_point())

    def first_point(self) -> Array:
        """The coefficients nearest to 0 that keep the constraints, with a sigma that reaches every row."""
        point = np.append(np.zeros(self.terms), 1.0)
        if self.problem.constraints is not None:
            kinks = Kinks.of(self.problem, np.arange(0), len(point))
            point += kinks.step(0 * point, np.eye(len(point)), point)[0]
            if point[-1] < 1e-13 or self.problem.constraints.violation(point[None, :-1] / point[-1]) > 1e-7:
                raise InfeasibleError("No model meets the constraints.")
        coefficients = point[:-1] / point[-1]
        location = self.problem.design @ coefficients
        distances = np.clip(location, self.problem.lower, self.problem.upper) - location
        sigma = max(self.guess, float(np.sqrt(self.problem.mean(np.square(distances)))))
        if self.distribution.name == "extreme":  # its loss grows as exp(z), of which a step undoes only 1
            sigma = max(sigma, distances.max() / 8)
        return np.asarray(np.append(coefficients, 1.0) / sigma)

    def run(self, point: Array, hold_sigma: bool = False) -> Estimate:
        """Take damped steps from a point that keeps the constraints."""
        terms, ending = self.terms, Ending.UNFINISHED
        slopes = np.delete(np.arange(len(point)), [0, terms])
        kinks = Kinks.of(self.problem, slopes, len(point))
        greatest_sigma = _GREATEST_SIGMA * max(self.guess, 1 / point[terms])
        (value, losses), duals = self._evaluate(point, slopes), {}
        for _ in range(_ITERATIONS if np.isfinite(value) else 0):
            step, gain, multipliers, curved = self._step(point, slopes, losses, kinks, hold_sigma)
            if abs(gain) < _GAIN:
                of_sigma, of_location = self._moves(point, step)
                if max(of_sigma, of_location) >= _MOVE:
                    ending = Ending.SEPARATED if of_sigma >= _MOVE else Ending.UNBOUNDED
                elif curved:
                    point, ending = point + step, Ending.CONVERGED
                    duals = kinks.duals(multipliers, point[terms])
                break
            # No step multiplies sigma by more than 10, or changes a row's share of it by more than e^2.
            longest = 1 / max(1.0, -step[terms] / point[terms] / 0.9, self._scale_spread(step) / 2)
            for length in longest * 0.5 ** np.arange(30):
                trial_value, losses = self._evaluate(point + length * step, slopes)
                if trial_value <= value - 1e-4 * length * gain:
                    point, value = point + length * step, trial_value
                    break
            else:
                break
            if 1 / point[terms] > greatest_sigma:
                ending = Ending.NO_SCALE
            elif 1 / point[terms] < _LEAST_SIGMA or self._scale_spread(point) > _LOG_SIGMA_SPREAD:
                ending = Ending.SEPARATED
            if ending is not Ending.UNFINISHED or not self.in_time():
                break
        return Estimate(point, value - self._penalty(point[slopes]), ending, duals)

    def _penalty(self, slopes: Array) -> float:
        return self.problem.penalty(np.append(0.0, slopes)[None])

    def _evaluate(self, point: Array, slopes: Indices) -> tuple[float, Array]:
        """The penalised mean loss, and each row's loss and derivatives."""
        problem, (coefficients, errors) = self.problem, model_at(point, self.terms, self.distribution)
        losses = row_losses(problem, problem.outputs(coefficients[None])[0], errors)
        return problem.mean(losses[0]) + self._penalty(point[slopes]), losses

    def _scale_spread(self, point: Array) -> float:
        """The most that the slopes of log sigma add to it, or take from it, on any row."""
        slopes = point[self.terms + 1 :]
        return float(np.abs(self.problem.features[:, : len(slopes)] @ slopes).max())

    def _moves(self, point: Array, step: Array) -> tuple[float, float]:
        """The most that a step changes log sigma, and a location in sigmas, where no penalty holds it."""
        growth = step[self.terms] / point[self.terms]
        unheld = slice(1 if self.problem.penalised else self.terms)
        moves = self.problem.design[:, unheld] @ (step - growth * point)[unheld]
        spread = 0.0 if self.problem.penalised else self._scale_spread(step)
        return max(abs(growth), spread), float(np.abs(moves).max(initial=0.0))

    def _derivatives(self, point: Array, slopes: Indices, losses: Array) -> tuple[Array, Array]:
        """The gradient and Hessian of the loss and the l2 penalty, along the axes of `_step`."""
        terms, ridge, jacobian = self.terms, np.zeros(len(point)), np.ones(len(point))
        # A move (u, t) adds sigma u (1 - t) to the coefficients and -t + t^2 / 2 to log sigma.
        jacobian[:terms], jacobian[terms], ridge[slopes] = 1 / point[terms], -1.0, self.problem.l2
        gradient, hessian = loss_derivatives(self.problem, losses, len(point) - terms)
        gradient, hessian = gradient * jacobian, hessian * np.outer(jacobian, jacobian) + np.diag(ridge)
        by_penalty = ridge * point
        by_penalty[terms] = by_penalty[:terms] @ point[:terms]
        hessian[: terms + 1, terms] += (by_penalty - gradient)[: terms + 1]
        hessian[terms, :terms] = hessian[:terms, terms]
        return gradient + by_penalty, hessian

    def _step(
        self, point: Array, slopes: Indices, losses: Array, kinks: Kinks, hold_sigma: bool
    ) -> tuple[Array, float, Array, bool]:
        """Newton's step, the fall that it promises, the kinks' multipliers, and whether this is no saddle.

        Each unknown is an axis, but for 1 / sigma. Its axis is the point itself, along which only sigma
        changes. These axes stay far from parallel when sigma is small, which the plain ones do not.
        """
        terms, free = self.terms, self.terms if hold_sigma else len(point)
        gradient, hessian = self._derivatives(point, slopes, losses)
        whitening, curved = _whitening(hessian[:free, :free], keep_flat=bool(len(kinks.rows)))
        gradient, basis = gradient[:free] @ whitening, np.zeros((len(point), whitening.shape[1]))
        basis[:free] = whitening
        basis[:terms] += np.outer(point[:terms], basis[terms])
        basis[terms] *= point[terms]
        whitened, multipliers = kinks.step(gradient, basis, point)
        step = basis @ whitened
        saved = self.problem.l1 * (np.abs(point[slopes]).sum() - np.abs((point + step)[slopes]).sum())
        step[slopes] = np.where(np.abs((point + step)[slopes]) < 1e-12, -point[slopes], step[slopes])
        return step, float(saved - gradient @ whitened), multipliers, curved


def _whitening(hessian: Array, keep_flat: bool) -> tuple[Array, bool]:
    """Columns along which the curvature is 1, and whether none of it was negative.

    Negative curvature counts by its size, which still gives a way down. Directions without curvature are left
    out, unless there are kinks, which may need them.
    """
    curvatures, directions = np.linalg.eigh(hessian)
    sizes = np.abs(curvatures)
    flat = _FLAT * max(sizes.max(), _FLAT)
    if keep_flat:
        return directions / np.sqrt(np.maximum(sizes, 1e3 * flat)), True
    return directions[:, sizes > flat] / np.sqrt(sizes[sizes > flat]), bool(curvatures[0] > -1e4 * flat)
