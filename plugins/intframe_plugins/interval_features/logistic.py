"""The logistic loss at the worst point of each box, minimised by Newton's method.

The loss holds the absolute difference `|u|` between each two classes' slopes, and the l1 penalty holds that
of each slope. Each becomes `sqrt(u^2 + mu^2) - mu`, and `mu` falls towards 0. The curvature uses a running
estimate of the sign of `u`, which keeps the steps from overshooting a kink (Chan, Golub and Mulet, 1999).
"""

from functools import partial

import numpy as np

from intframe.contract import Array, Problem, Result, Session, Status, setting
from intframe_plugins.interval_features.margins import class_scores, output_names, worst_margins

_FIRST_MU, _LAST_MU = 1e-2, 1e-8
_TOLERANCE = 1e-12
"""The fit ends when a Newton step promises less than this gain."""
_ITERATIONS = 300


def logistic_loss(boxes: Problem, coefficients: Array) -> float:
    """The objective without the penalty."""
    return boxes.mean(np.logaddexp.reduce(-worst_margins(boxes, coefficients), axis=1))


class _Smoothed:
    """The smoothed objective. The rows are in equal blocks of one class each, padded with rows of no cost.

    `contrasts @ coefficients` gives the arguments of the absolute values: for each block, each class's
    coefficients less those of the block's own class; and then the coefficients themselves.
    """

    def __init__(self, boxes: Problem) -> None:
        scores = class_scores(boxes)
        length = -(-len(boxes) // len(scores))
        members = [np.flatnonzero(boxes.labels == own) for own in range(len(scores))]
        rows = np.concatenate([np.r_[each, np.full(-len(each) % length, -1)] for each in members])
        rows = rows.reshape(-1, length)
        self.design, self.costs = boxes.design[rows], np.where(rows < 0, 0.0, boxes.shares[rows])[:, None]
        self.radii = np.pad(boxes.radii, ((0, 0), (1, 0)))[rows]
        self.rivals = scores - scores[boxes.labels[rows[:, 0]], None]  # (blocks, classes, outputs)
        self.contrasts = np.vstack([*self.rivals, np.eye(scores.shape[1])])
        is_slope = np.tile(np.arange(boxes.design.shape[1]) > 0, (scores.shape[1], 1))
        self.l1, self.l2 = boxes.l1 * is_slope, boxes.l2 * is_slope

    def value(self, coefficients: Array, mu: float) -> tuple[float, Array]:
        """The value, and the (blocks, classes, rows) softmax of the worst-case scores."""
        differences = self.contrasts @ coefficients
        sizes = np.hypot(differences, mu) - mu
        exponents = self._on_rows(differences, sizes)
        top = exponents.max(axis=1, keepdims=True)
        odds = np.exp(exponents - top)
        total = odds.sum(axis=1, keepdims=True)
        penalty = np.sum(self.l1 * sizes[-len(coefficients) :] + self.l2 / 2 * coefficients**2)
        return float(np.sum(self.costs * (top + np.log(total))) + penalty), odds / total

    def step(self, coefficients: Array, softmax: Array, slopes: Array, bends: Array) -> tuple[Array, Array]:
        """The gradient and Newton's step, where the absolute values have these two derivatives."""
        weighted = self.costs * softmax
        on_sizes = np.vstack([*(weighted @ self.radii), self.l1])
        gradient = self._from_rows(weighted, slopes) + self.l2 * coefficients
        gradient += self.l1 * slopes[-len(coefficients) :]
        # (columns, outputs, outputs) the curvature that ties no column to another
        kinks = (self.contrasts.T * (on_sizes * bends).T[:, None]) @ self.contrasts
        kinks += (self.l2[0] + 1e-12)[:, None, None] * np.eye(len(coefficients))
        return gradient, self._solved(-gradient, softmax, slopes, kinks)

    def _solved(self, downhill: Array, softmax: Array, slopes: Array, kinks: Array) -> Array:
        """Newton's equations by conjugate gradients, so that the Hessian is never formed."""
        from scipy.sparse.linalg import LinearOperator, cg

        def by_column(blocks: Array, flat: Array) -> Array:
            return np.ravel(np.einsum("jab,bj->aj", blocks, flat.reshape(downhill.shape)))

        def curvature(flat: Array) -> Array:
            differences = self.contrasts @ flat.reshape(downhill.shape)
            moves = self._on_rows(differences, slopes * differences)
            moves -= (softmax * moves).sum(axis=1, keepdims=True)
            return self._from_rows(self.costs * softmax * moves, slopes).ravel() + by_column(kinks, flat)

        # The preconditioner holds the kinks, which are the stiff part, and one curvature for all the rest.
        rest = np.sum(self.costs * softmax * (1 - softmax)) / softmax.shape[1] + 1e-6
        inverses, shape = np.linalg.inv(kinks + rest * np.eye(len(downhill))), (downhill.size,) * 2
        hessian = LinearOperator(shape, curvature, dtype=float)
        inverse = LinearOperator(shape, partial(by_column, inverses), dtype=float)
        return np.reshape(cg(hessian, downhill.ravel(), rtol=0.05, maxiter=300, M=inverse)[0], downhill.shape)

    def _by_block(self, values: Array) -> Array:
        blocks, classes, outputs = self.rivals.shape
        return values[:-outputs].reshape(blocks, classes, -1)

    def _on_rows(self, differences: Array, sizes: Array) -> Array:
        """(blocks, classes, rows) each class's score less the row's own, at the corner where it is most."""
        at_centres = self._by_block(differences) @ self.design.swapaxes(1, 2)
        return np.asarray(at_centres + self._by_block(sizes) @ self.radii.swapaxes(1, 2))

    def _from_rows(self, weights: Array, slopes: Array) -> Array:
        """The gradient of `_on_rows` times these weights."""
        sums = weights @ self.design + (weights @ self.radii) * self._by_block(slopes)
        return np.asarray((self.rivals.swapaxes(1, 2) @ sums).sum(axis=0))


def fit_logistic(boxes: Problem, session: Session) -> Result:
    """Minimise the logistic loss plus the penalty. `optimal` means that Newton's method converged."""
    smoothed = _Smoothed(boxes)
    coefficients = np.zeros(smoothed.l2.shape)
    if boxes.start is not None and boxes.start.shape == coefficients.shape and boxes.penalised:
        coefficients = boxes.start
    mu = _FIRST_MU if boxes.l1 or smoothed.radii.any() else _LAST_MU
    differences, converged = smoothed.contrasts @ coefficients, False
    signs, (value, softmax) = differences / np.hypot(differences, mu), smoothed.value(coefficients, mu)
    for _ in range(_ITERATIONS):
        lengths = np.hypot(differences, mu)
        slopes = differences / lengths
        bends = (1 - signs * slopes) / lengths
        gradient, step = smoothed.step(coefficients, softmax, slopes, bends)
        gain = -float(np.sum(gradient * step))
        converged = mu == _LAST_MU and abs(gain) <= _TOLERANCE
        if converged or session.remaining() <= 0:
            break
        signs = np.clip(slopes + bends * (smoothed.contrasts @ step), -1, 1)
        for share in 0.5 ** np.arange(40):
            trial, softmax = smoothed.value(coefficients + share * step, mu)
            if trial <= value - 1e-4 * share * gain:
                break
        coefficients, value = coefficients + share * step, trial
        differences = smoothed.contrasts @ coefficients
        if gain < mu > _LAST_MU:
            mu = max(mu / 100, _LAST_MU)
            value, softmax = smoothed.value(coefficients, mu)

    notes = () if converged else ("The logistic fit stopped before it met the optimality conditions.",)
    rivals_beaten = (worst_margins(boxes, coefficients) > 0).sum(axis=1)
    if not boxes.penalised and (rivals_beaten[boxes.weights > 0] == len(boxes.classes) - 1).all():
        notes = (f"The classes are separable, so the logistic loss has no minimum. Raise {setting('l2')}.",)
    loss, status = logistic_loss(boxes, coefficients), Status.FEASIBLE if notes else Status.OPTIMAL
    return Result(output_names(boxes), coefficients, loss, status, "newton", notes=notes)
