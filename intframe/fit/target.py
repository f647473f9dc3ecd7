"""The target's known limits and its transforms, each beside its inverse."""

from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, Dataset, InputError, setting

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
        # A censored time counts by its limit: one that no target can be below is a mistake in the data.
        reported = np.where(np.isposinf(rows.upper) & np.isfinite(rows.lower), rows.lower, rows.upper)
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
        if self.log and (negative := (rows.upper <= 0) | (reported < 0)).any():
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
        if self.power != 1:
            size = np.abs(values)
            curved = np.minimum(size, self.knee or np.inf)
            beyond = (size - curved) * self.slope(curved) if self.knee else 0
            return np.asarray(
                np.sign(values) * (self.shift * _box_cox(curved / self.shift, self.power) + beyond)
            )
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0)) if self.log else values

    def slope(self, values: Array) -> Array:
        """The derivative of the Box-Cox transform at these values."""
        return np.asarray(
            (1 + np.minimum(np.abs(values), self.knee or np.inf) / self.shift) ** (self.power - 1)
        )

    def restore(self, values: Array) -> Array:
        """Fitted values in the target's own units, within its limits."""
        # An open end stays open, and no other becomes so.
        own = (
            np.exp(np.where(np.isinf(values), values, np.minimum(values, _LARGEST_LOG)))
            if self.log
            else values
        )
        if self.power != 1:
            bend = self.forward(np.array(self.knee or np.inf))
            size = np.minimum(np.abs(values), bend) / self.shift
            logs = np.log1p(self.power * size) / self.power if self.power else size
            logs = np.where(np.isinf(logs), logs, np.minimum(logs, _LARGEST_LOG / 2))
            beyond = (
                np.maximum(np.abs(values) - bend, 0) / self.slope(np.array(self.knee)) if self.knee else 0
            )
            own = np.sign(values) * (self.shift * np.expm1(logs) + beyond)
        return own if np.isinf(self.limits).all() else np.clip(own, *self.limits)


def _box_cox(values: Array, power: float) -> Array:
    """``scipy.special.boxcox1p``, whose import would take as long as the rest of `predict`."""
    return np.expm1(power * np.log1p(values)) / power if power else np.log1p(values)
