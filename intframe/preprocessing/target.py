"""The target's known limits and its logarithm, each beside its inverse."""

from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, Dataset, InputError, setting

_LARGEST_LOG = 700.0


@dataclass(frozen=True)
class TargetScale:
    """How the target's own values map to the values that are fitted."""

    min: float | None = None
    max: float | None = None
    log: bool = False

    @property
    def limits(self) -> tuple[float, float]:
        """The least and greatest possible target."""
        return -np.inf if self.min is None else self.min, np.inf if self.max is None else self.max

    def check(self, rows: Dataset) -> None:
        """Refuse targets that the limits or the logarithm rule out."""
        least, greatest = self.limits
        if self.min is not None and (below := rows.upper < least).any():
            raise InputError(
                f"The target is below {setting('min', least)} on {rows.where(below)}. Mend either."
            )
        if self.max is not None and (above := rows.lower > greatest).any():
            raise InputError(
                f"The target is above {setting('max', greatest)} on {rows.where(above)}. Mend either."
            )
        if self.log and (negative := rows.upper <= 0).any():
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
        if not self.log:
            return rows
        lower = self.forward(rows.lower)
        return replace(
            rows, lower=lower, upper=lower if rows.lower is rows.upper else self.forward(rows.upper)
        )

    def forward(self, values: Array) -> Array:
        """The target's own values on the fitted scale."""
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0)) if self.log else values

    def restore(self, values: Array) -> Array:
        """Fitted values in the target's own units, within its limits."""
        own = np.exp(np.minimum(values, _LARGEST_LOG)) if self.log else values
        return own if self.min is None and self.max is None else np.clip(own, *self.limits)
