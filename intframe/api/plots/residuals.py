"""Pictures of what interval data allows: the p-boxes of residuals or of scores, and Turnbull's estimate."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from intframe.api.plots import BLUE, GREY, MOST_POINTS, ORANGE, label, legend, picture
from intframe.contract import Array, Dataset, Indices, Loss, PBox, sample
from intframe.contract.pbox import CdfBounds
from intframe.tasks.boxes import ClassPredictor
from intframe.tasks.targets.conditional import censored_at_limits
from intframe.tasks.targets.predictor import PointPredictor

_MOST_CLASSES, _MOST_RESIDUALS = 10, 20_000
_SHARE = "cumulative share"
_ITERATIONS = 500
_GAP = 1e-7
"""The search ends once the mean log-likelihood is proved to be within this of its maximum."""


def plot_residuals(predictor: PointPredictor, rows: Dataset, path: Path) -> None:
    """Draw the distribution of standardised residuals three ways, and a quantile plot for its tails.

    Without a likelihood there is only the p-box to draw.
    """
    if predictor.error_model is None:
        _plot_pbox(predictor.residual_pbox(rows), predictor.loss, path)
        return
    predictor.target.check(rows)
    own, rows = predictor.conditional(predictor.outputs(rows)), censored_at_limits(rows, predictor.target)
    box = PBox(own.residuals(rows.lower, rows.entries), own.residuals(rows.upper, rows.entries), rows.weights)
    distribution, chosen = own.distribution, sample(len(rows), _MOST_RESIDUALS)
    start, end, masses = turnbull(box.lower[chosen], box.upper[chosen], box.weights[chosen])
    reached = np.cumsum(masses)
    low, high = np.clip(1.2 * distribution.quantile(np.array([0.002, 0.998])), -12, 12)
    z = np.linspace(low, high, 1200)
    # Within an interval that holds mass, the estimate is known only to lie between its values at the ends.
    least, most = (np.append(0, reached)[np.searchsorted(ends, z, "right")] for ends in (end, start))
    name = f"t ({distribution.df:g} df)" if distribution.name == "t" else distribution.name

    with picture(path, panels=2) as (cdf, tails):
        entries = {
            "p-box": cdf.fill_between(z, box.belief(z), box.plausibility(z), step="post", color="#dddddd"),
            "Turnbull's estimate": cdf.fill_between(z, least, most, step="post", color=BLUE, linewidth=1.2),
            f"fitted {name}": cdf.plot(z, 1 - distribution.survival(z), color=ORANGE)[0],
        }
        legend(cdf, entries)
        cdf.set(xlabel="residual / sigma", ylabel=_SHARE, title=f"Residuals of {len(rows):,} rows")

        middle, levels = start / 2 + end / 2, reached - masses / 2
        known = np.flatnonzero(np.isfinite(middle))
        known = known[np.unique(np.linspace(0, len(known) - 1, min(len(known), MOST_POINTS)).astype(int))]
        tails.scatter(distribution.quantile(levels[known]), middle[known], s=10, color=BLUE, linewidths=0)
        tails.axline((0, 0), slope=1, color=ORANGE)
        tails.set(xlabel=f"quantile of {name}", ylabel="Turnbull's quantile")
        tails.set_title("Points near the line support the fit")


def _plot_pbox(box: PBox, loss: Loss, path: Path) -> None:
    """Draw the residuals' p-box with the worst and the best CDF inside it."""
    z = _grid([box])
    with picture(path) as (axes,):
        between = axes.fill_between(z, box.belief(z), box.plausibility(z), step="post", color="#dddddd")
        (worst,) = axes.step(z, box.worst_cdf(z, loss), where="post", color=ORANGE, linewidth=2)
        (best,) = axes.step(z, box.best_cdf(z), where="post", color=BLUE, linestyle="--")
        legend(axes, {"p-box, from Bel to Pl": between, "worst CDF, F_U": worst, "best CDF, F_L": best})
        risks = f"({loss.name} loss): from {box.lower_risk(loss):.3g} to {box.upper_risk(loss):.3g}"
        axes.set(xlabel="residual", ylabel=_SHARE, title=f"Risk over the p-box {risks}")


def plot_class_pboxes(predictor: ClassPredictor, rows: Dataset, method: str, path: Path) -> None:
    """Draw each class's p-box, with a line on its worst CDF. Of too many classes, the riskiest are drawn."""
    boxes = {predictor.classes[own]: box for own, box in predictor.class_pboxes(rows).items()}
    two, soft = len(predictor.classes) == 2, predictor.loss == "logistic"
    quantity = "score" if two else "log-odds of the class" if soft else "margin over the best other class"
    riskiest = sorted(boxes, key=lambda name: -boxes[name].upper_risk())[:_MOST_CLASSES]
    shown = {name: box for name, box in boxes.items() if name in riskiest}
    z, entries = _grid(shown.values()), {}
    with picture(path, height=4.2 + 0.2 * len(shown)) as (axes,):
        for position, (name, box) in enumerate(shown.items()):
            belief, plausibility, colour = box.belief(z), box.plausibility(z), f"C{position}"
            axes.fill_between(z, belief, plausibility, step="post", color=colour, alpha=0.15, linewidth=0)
            (worst,) = axes.step(z, plausibility if box.sign > 0 else belief, where="post", color=colour)
            entries[f"class {label(name)}: risk {box.lower_risk():.3g} to {box.upper_risk():.3g}"] = worst
        axes.axvline(0, color=GREY, linestyle="--")
        axes.figure.legend(entries.values(), entries, loc="outside lower center", ncols=2)
        title = f"{method}: risk over each p-box ({predictor.loss} loss)"
        axes.set(xlabel=f"{quantity}; each line is a worst CDF", ylabel=_SHARE, title=title)


def _grid(boxes: Iterable[CdfBounds]) -> Array:
    """Points from a little below to a little above 0 and all but the most extreme ends."""
    ends = np.concatenate([[0.0], *(np.r_[box.lower, box.upper] for box in boxes)])
    low, high = np.quantile(ends[np.isfinite(ends)], (0.002, 0.998))
    margin = 0.08 * (high - low) or 1
    return np.linspace(min(low, 0) - margin, max(high, 0) + margin, 1200)


def turnbull(lower: Array, upper: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Turnbull's (1976) nonparametric maximum-likelihood estimate from intervals ``(lower, upper]``.

    Equal ends are an exact value. It gives starts, ends and masses: each mass lies somewhere in its
    ``(start, end]``, and the data cannot say where. On right-censored rows it is the Kaplan-Meier estimate.
    """
    values, ranks = np.unique(np.append(lower, upper), return_inverse=True)
    starts, ends = 2 * ranks[: len(lower)] + (lower != upper), 2 * ranks[len(lower) :]
    # Mass can lie only between a start and an end that have no other start or end between them.
    in_order = np.sort(np.append(2 * starts, 2 * ends + 1))
    innermost = np.flatnonzero((in_order[:-1] % 2 == 0) & (in_order[1:] % 2 == 1))
    left, right = in_order[innermost] // 2, in_order[innermost + 1] // 2
    first, after = np.searchsorted(left, starts), np.searchsorted(right, ends, side="right")
    masses = np.diff(_maximise(first, after, weights / weights.sum(), len(left)))
    kept = masses > 1e-12
    return values[left[kept] // 2], values[right[kept] // 2], masses[kept]


def _maximise(first: Indices, after: Indices, shares: Array, cells: int) -> Array:
    """The (1 + cells,) rising F from 0 to 1 with the greatest mean of ``log(F[after] - F[first])``.

    Steps of EM, which is slow on wide intervals, alternate with those of the iterative convex minorant,
    which is slow on exact values (Wellner and Zhan, 1997).
    """
    from scipy.optimize import isotonic_regression

    def at_ends(values: Array, sign: float) -> Array:
        return np.bincount(after, values, cells + 1) + sign * np.bincount(first, values, cells + 1)

    cdf = np.linspace(0, 1, cells + 1)
    for _ in range(_ITERATIONS):
        # The derivatives by the masses are at most 1 at the maximum, and any excess bounds the gap to it.
        slopes = -np.cumsum(at_ends(shares / (cdf[after] - cdf[first]), -1))[:-1]
        if slopes.max() < 1 + _GAP:
            break
        cdf = np.append(0.0, np.cumsum(np.diff(cdf) * slopes))
        chances = cdf[after] - cdf[first]
        gradient, curvature = at_ends(shares / chances, -1)[1:-1], at_ends(shares / chances**2, 1)[1:-1]
        aim = isotonic_regression(cdf[1:-1] + gradient / curvature, weights=curvature).x
        step = np.pad(np.clip(aim, 0, cdf[-1]) - cdf[1:-1], 1)
        for length in 0.5 ** np.arange(10):
            growth = length * (step[after] - step[first]) / chances
            if growth.min() > -0.999 and shares @ np.log1p(growth) > 0:
                cdf = cdf + length * step
                break
    return cdf
