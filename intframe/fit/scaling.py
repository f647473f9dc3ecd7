"""The one place where the features and the target are transformed and scaled, and results are turned back."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from intframe.contract import ENTRIES, Dataset, InputError, Method, Result, setting, target_scale
from intframe.contract.design import row_blocks
from intframe.contract.likelihood import COUNTS
from intframe.contract.problem import Array, LinearConstraints, Mask, Problem

AnyMethod = TypeVar("AnyMethod", bound=Method)


def feature_scale(rows: Dataset) -> tuple[Array, Array]:
    """Each feature's weighted mean and standard deviation. A constant one gets an infinite deviation."""
    shares = rows.weights / rows.weights.sum()
    means = shares @ rows.features
    drift, variances = np.zeros((2, len(means)))
    with np.errstate(over="ignore", invalid="ignore"):
        for block in row_blocks(*rows.features.shape):
            centred = rows.features[block] - means
            drift += shares[block] @ centred
            variances += shares[block] @ np.square(centred, out=centred)
    for column in np.flatnonzero(~np.isfinite(variances)):
        raise InputError(f"Column {rows.names[column]!r} has values too large to square. Rescale it.")
    means, deviations = means + drift, np.sqrt(np.maximum(variances - drift**2, 0))
    return means, np.where(deviations > 1e-14 * np.abs(means), deviations, np.inf)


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
        for block in row_blocks(*rows.features.shape):
            design[block, 0], design[block, 1:] = 1.0, (rows.features[block] - self.means) * factors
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


_LARGEST_LOG = 700.0


@dataclass(frozen=True)
class TargetScale:
    """How the target's own values map to the values that are fitted.

    Attributes
    ----------
    min, max, log
        As the user gave them.
    power, shift : float
        The Box-Cox transform of ``1 + y / shift``, times `shift`, and mirrored for negative values. It takes
        zeros, and a power of 1 changes nothing.
    knee : float or None
        Beyond this size the transform goes on as a straight line, so that a model that extrapolates cannot
        give an edge that grows exponentially.
    nonnegative : bool
        Whether predictions are cut at 0 because no training target was below it. Unlike `min`, this refuses
        no later target.
    counts : bool
        Whether edges are whole numbers because every training target was. It refuses no later target either.
    """

    min: float | None = None
    max: float | None = None
    log: bool = False
    power: float = 1.0
    shift: float = 1.0
    knee: float | None = None
    nonnegative: bool = False
    counts: bool = False

    def __post_init__(self) -> None:
        if not (0 <= self.power <= 1 and self.shift > 0):
            raise ValueError("the target's transform is not valid")

    @property
    def is_linear(self) -> bool:
        """Whether the fitted scale is the target's own."""
        return not self.log and self.power == 1

    @property
    def name(self) -> str:
        """The transform, in a word or a formula."""
        if self.power == 1:
            return "log" if self.log else "none"
        return f"log(y + {self.shift:g})" if self.power == 0 else f"(y + {self.shift:g})^{self.power:g}"

    @property
    def limits(self) -> tuple[float, float]:
        """The least and greatest possible target."""
        least = 0.0 if self.nonnegative else -np.inf
        return least if self.min is None else self.min, np.inf if self.max is None else self.max

    def check(self, rows: Dataset) -> None:
        """Refuse targets that the limits or the logarithm rule out."""
        least, greatest = self.limits
        if self.min is not None and (below := rows.upper < least).any():
            raise InputError(
                f"The target is below {setting('min', least)} on {rows.where(below)}. "
                f"Lower {setting('min')}, or correct these rows."
            )
        if self.max is not None and (above := rows.lower > greatest).any():
            raise InputError(
                f"The target is above {setting('max', greatest)} on {rows.where(above)}. "
                f"Raise {setting('max')}, or correct these rows."
            )
        # A censored time counts by its limit: one that no target can be below is a mistake in the data.
        if self.log and (negative := (rows.upper <= 0) | _censored_below_0(rows)).any():
            raise InputError(
                f"{setting('log_target')} needs a target above 0, which it is not on {rows.where(negative)}. "
                f"Leave those rows out, or fit without {setting('log_target')}."
            )

    def closed(self, rows: Dataset) -> Dataset:
        """The rows with every interval, an open one too, cut to the limits."""
        if rows.lower is rows.upper or (self.min is None and self.max is None):
            return rows
        least, greatest = self.limits
        lower = np.minimum(np.maximum(rows.lower, least), rows.upper)
        return replace(rows, lower=lower, upper=np.maximum(np.minimum(rows.upper, greatest), lower))

    def fitted(self, rows: Dataset) -> Dataset:
        """The closed rows on the fitted scale, where a lower end of 0 or less has an open logarithm."""
        if self.is_linear:
            return rows
        lower = self.forward(rows.lower)
        upper = lower if rows.lower is rows.upper else self.forward(rows.upper)
        return replace(rows, lower=lower, upper=upper, entries=self.forward(rows.entries))

    def forward(self, values: Array) -> Array:
        """The target's own values on the fitted scale."""
        if self.power == 1:
            with np.errstate(divide="ignore"):
                return np.log(np.maximum(values, 0)) if self.log else values
        # This is scipy.special.boxcox1p, whose import would take as long as the rest of `predict`.
        curved = np.minimum(np.abs(values), self.knee or np.inf)
        logs = np.log1p(curved / self.shift)
        bent = np.expm1(self.power * logs) / self.power if self.power else logs
        beyond = (np.abs(values) - curved) * self.slope(curved) if self.knee else 0
        return np.asarray(np.sign(values) * (self.shift * bent + beyond))

    def slope(self, values: Array) -> Array:
        """The derivative of the Box-Cox transform at these values."""
        curved = np.minimum(np.abs(values), self.knee or np.inf)
        return np.asarray((1 + curved / self.shift) ** (self.power - 1))

    def restore(self, values: Array) -> Array:
        """Fitted values in the target's own units, within its limits."""
        own = np.exp(_capped(values, _LARGEST_LOG)) if self.log else values
        if self.power != 1:
            knee = np.array(self.knee or np.inf)
            bent = np.minimum(np.abs(values), self.forward(knee))
            size = bent / self.shift
            logs = np.log1p(self.power * size) / self.power if self.power else size
            beyond = (np.abs(values) - bent) / self.slope(knee) if self.knee else 0
            own = np.sign(values) * (self.shift * np.expm1(_capped(logs, _LARGEST_LOG / 2)) + beyond)
        return own if self.limits == (-np.inf, np.inf) else np.clip(own, *self.limits)


def _censored_below_0(rows: Dataset) -> Mask:
    return np.asarray(np.isposinf(rows.upper) & np.isfinite(rows.lower) & (rows.lower < 0))


def _capped(logs: Array, most: float) -> Array:
    """An open end stays open, and no other becomes so."""
    return np.where(np.isinf(logs), logs, np.minimum(logs, most))
