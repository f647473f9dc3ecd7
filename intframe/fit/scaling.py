"""The one place where data is scaled, and where results are scaled back."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from intframe.contract import Array, InputError, LinearConstraints, Method, Problem, Result
from intframe.contract.dataset import Dataset, target_scale
from intframe.contract.likelihood import COUNTS, ENTRIES

AnyMethod = TypeVar("AnyMethod", bound=Method)

_BLOCK_CELLS = 2**16
"""Passes over the features work on blocks of this many numbers, which stay in the cache."""


def feature_scale(rows: Dataset) -> tuple[Array, Array]:
    """Each feature's weighted mean and standard deviation. A constant one gets an infinite deviation."""
    shares = rows.weights / rows.weights.sum()
    means = shares @ rows.features
    drift, variances = np.zeros_like(means), np.zeros_like(means)
    with np.errstate(over="ignore", invalid="ignore"):
        for block in _blocks(rows.features):
            centred = rows.features[block] - means
            drift += shares[block] @ centred
            variances += shares[block] @ np.square(centred, out=centred)
    for column in np.flatnonzero(~np.isfinite(variances)):
        raise InputError(f"Column {rows.names[column]!r} has values too large to square. Rescale it.")
    means, deviations = means + drift, np.sqrt(np.maximum(variances - drift**2, 0))
    return means, np.where(deviations > 1e-14 * np.abs(means), deviations, np.inf)


def _blocks(features: Array) -> list[slice]:
    step = max(_BLOCK_CELLS // max(features.shape[1], 1), 1)
    return [slice(first, first + step) for first in range(0, len(features), step)]


@dataclass(frozen=True, eq=False)
class Scaling:
    """Features become `(x - means) / deviations`, and the target `(y - centre) / unit`."""

    means: Array
    deviations: Array
    centre: float
    unit: float

    @classmethod
    def learn(cls, rows: Dataset) -> Self:
        """The scaling of these rows."""
        return cls(*feature_scale(rows), *target_scale(rows))

    def problem(self, rows: Dataset, budget: float | None = None, coverage: float | None = None) -> Problem:
        """The rows as a method sees them."""
        design, factors = np.empty((len(rows), 1 + len(rows.names))), 1 / self.deviations
        for block in _blocks(rows.features):
            centred = rows.features[block] - self.means
            centred *= factors
            design[block, 0], design[block, 1:] = 1.0, centred
        lower = (rows.lower - self.centre) / self.unit
        own = {ENTRIES: (rows.entries - self.centre) / self.unit, COUNTS: rows.counts}
        return Problem(
            design,
            rows.names,
            rows.weights,
            lower=lower,
            upper=lower if rows.upper is rows.lower else (rows.upper - self.centre) / self.unit,
            radii=rows.radii * factors if len(rows.radii) else rows.radii,
            labels=rows.labels,
            classes=rows.classes,
            groups=rows.groups,
            budget=None if budget is None else budget / self.unit,
            coverage=coverage,
            unit=self.unit,
            columns={**rows.columns, **{key: values for key, values in own.items() if len(values)}},
        )

    def constraints(self, given: LinearConstraints) -> tuple[LinearConstraints, Array]:
        """Constraints on coefficients in the data's units as ones on the scaled, and what divided each.

        This is `restore` substituted into them. The first output is a level, and any second is a width.
        """
        on_intercepts = given.matrix[:, :, :1]
        on_slopes = (given.matrix[:, :, 1:] - on_intercepts * self.means) / self.deviations
        matrix = self.unit * np.concatenate([on_intercepts, on_slopes], 2)
        shift = self.centre * on_intercepts[:, 0, 0]
        norms = np.hypot.reduce(matrix.reshape(len(matrix), -1), axis=1, initial=0.0)
        norms[norms == 0] = 1.0
        lower, upper = (given.lower - shift) / norms, (given.upper - shift) / norms
        return LinearConstraints(given.names, matrix / norms[:, None, None], lower, upper), norms

    def method(self, method: AnyMethod) -> AnyMethod:
        """The method with its distances in scaled units."""
        return _times(method, 1 / self.unit)

    def restore_method(self, method: AnyMethod) -> AnyMethod:
        """The inverse of `method`."""
        return _times(method, self.unit)

    def restore_outputs(self, names: tuple[str, ...], values: Array) -> Array:
        """(outputs, m) values in the target's units. A width is a distance, so it is not shifted."""
        shifts = np.array([[0.0 if name == "width" else self.centre] for name in names])
        return np.asarray(self.unit * values + shifts)

    def in_features(self, coefficients: Array) -> Array:
        """(outputs, 1 + d) coefficients of the scaled features as those of the features themselves."""
        slopes = coefficients[:, 1:] / self.deviations[: coefficients.shape[1] - 1]
        return np.column_stack([coefficients[:, 0] - slopes @ self.means[: slopes.shape[1]], slopes])

    def unscaling(self, size: int, of_log_sigma: bool = False) -> tuple[Array, Array]:
        """`restore` of the first `size` coefficients, or of those of log sigma, as a matrix and a shift.

        A change of the target's unit multiplies the coefficients, and adds to log sigma.
        """
        factor, shift = (1.0, np.log(self.unit)) if of_log_sigma else (self.unit, self.centre)
        return factor * self.in_features(np.eye(size)).T, shift * np.eye(1, size)[0]

    def restore(self, result: Result, degree: int) -> Result:
        """The result in the data's own units, for an objective of the given degree."""
        own, factor = self.in_features(result.coefficients), self.unit**degree
        own = np.column_stack([self.restore_outputs(result.outputs, own[:, :1]), self.unit * own[:, 1:]])
        trace = [point.copy() for point in result.trace]
        for point in trace:
            point["objective"] *= factor
            point["bound"] = point["bound"] and point["bound"] * factor
        objective, bound = result.objective * factor, result.bound and result.bound * factor
        return replace(result, coefficients=own, objective=objective, bound=bound, trace=trace)


def _times(method: AnyMethod, factor: float) -> AnyMethod:
    values = {option.name: getattr(method, option.name) for option in method.options() if option.target_units}
    return replace(method, **{k: v * factor for k, v in values.items() if isinstance(v, int | float)})
