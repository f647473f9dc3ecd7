"""A fitted distribution against what its residuals say by themselves."""

from pathlib import Path

import numpy as np

from intframe.api.plots.canvas import BLUE, MOST_POINTS, ORANGE, legend, picture
from intframe.api.plots.turnbull import turnbull
from intframe.contract import Distribution, PBox, sample

_MOST_ROWS = 20_000


def plot_residuals(box: PBox, distribution: Distribution, path: Path) -> None:
    """Draw the distribution of standardised residuals three ways, and a quantile plot for its tails."""
    chosen = sample(len(box.lower), _MOST_ROWS)
    estimate = turnbull(box.lower[chosen], box.upper[chosen], box.weights[chosen])
    reached = np.cumsum(estimate.masses)
    low, high = distribution.quantile(np.array([0.002, 0.998]))
    z = np.linspace(max(1.2 * low, -12), min(1.2 * high, 12), 1200)
    # Within an interval that holds mass, the estimate is known only to lie between its values at the ends.
    least, most = (
        np.append(0, reached)[np.searchsorted(ends, z, "right")] for ends in (estimate.end, estimate.start)
    )
    name = f"t ({distribution.df:g} df)" if distribution.name == "t" else distribution.name

    with picture(path, panels=2) as (cdf, tails):
        entries = {
            "p-box": cdf.fill_between(z, box.belief(z), box.plausibility(z), step="post", color="#dddddd"),
            "Turnbull's estimate": cdf.fill_between(z, least, most, step="post", color=BLUE, linewidth=1.2),
            f"fitted {name}": cdf.plot(z, 1 - distribution.survival(z), color=ORANGE)[0],
        }
        legend(cdf, entries)
        cdf.set(
            xlabel="residual / sigma",
            ylabel="cumulative share",
            title=f"Residuals of {len(box.lower):,} rows",
        )

        middle, levels = estimate.start / 2 + estimate.end / 2, reached - estimate.masses / 2
        known = np.flatnonzero(np.isfinite(middle))
        known = known[np.unique(np.linspace(0, len(known) - 1, min(len(known), MOST_POINTS)).astype(int))]
        tails.scatter(distribution.quantile(levels[known]), middle[known], s=10, color=BLUE, linewidths=0)
        tails.axline((0, 0), slope=1, color=ORANGE)
        tails.set(
            xlabel=f"quantile of {name}",
            ylabel="Turnbull's quantile",
            title="Points near the line support the fit",
        )
