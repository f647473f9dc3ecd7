"""The target's known limits and its transforms, each beside its inverse."""

from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, Dataset, InputError, Mask, setting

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
        return own if np.isinf(self.limits).all() else np.clip(own, *self.limits)


def _censored_below_0(rows: Dataset) -> Mask:
    return np.asarray(np.isposinf(rows.upper) & np.isfinite(rows.lower) & (rows.lower < 0))


def _capped(logs: Array, most: float) -> Array:
    """An open end stays open, and no other becomes so."""
    return np.where(np.isinf(logs), logs, np.minimum(logs, most))
