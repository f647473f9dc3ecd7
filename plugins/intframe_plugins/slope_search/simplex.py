"""The lowest edge over some rows, with its slopes in a box: a dual simplex method for a few variables."""

import numpy as np

from intframe.contract import Array, Indices
from intframe_plugins.compiled import in_place

_VIOLATION, _PIVOT = 1e-12, 1e-9


@in_place
def lowest_edge(
    x: Array, y: Array, radius: Array, enough: float, point: Array, support: Indices, work: Array
) -> float:
    """Minimise `level` subject to `level + x[i] @ slopes >= y[i]` and `|slopes| <= radius`.

    Parameters
    ----------
    x : ndarray of shape (n, d)
    y : ndarray of shape (n,)
        ``-inf`` leaves a row out.
    enough : float
        Stop once the level is known to be above this.
    point, support : ndarray of shape (d + 1,)
        Filled with the slopes and then the level; and with the rows that have a positive dual, or -1.
    work : ndarray of shape (d + 2, d + 1)

    Returns
    -------
    float
        A lower bound on the level over the support alone. It holds however the pivots went.
    """
    n, d = len(y), len(radius)
    top, highest = -1, -np.inf
    for i in range(n):
        if y[i] > highest:
            top, highest = i, y[i]
    for q in range(d + 1):
        point[q], support[q] = 0.0, -1
        for j in range(d + 1):
            work[q, j] = 0.0
    if top < 0:
        return -np.inf

    # Row q of `work` is how the point moves as constraint q of the basis is raised, so its last entry is
    # that constraint's dual. The start is the highest row, and the corner of the box that suits it.
    point[d], support[d], work[d, d] = highest, top, 1.0
    for j in range(d):
        work[j, j] = -1.0 if x[top, j] > 0 else 1.0
        work[j, d], point[j] = abs(x[top, j]), -work[j, j] * radius[j]
        point[d] -= work[j, d] * radius[j]

    for _ in range(20 * (d + 1)):
        if point[d] > enough:
            break
        row, wall, violation = -1, -1, _VIOLATION
        for i in range(n):
            above = y[i] - point[d]
            for j in range(d):
                above -= x[i, j] * point[j]
            if above > violation:
                row, violation = i, above
        for j in range(d):
            if abs(point[j]) - radius[j] > violation:
                row, wall, violation = -1, j, abs(point[j]) - radius[j]
        if row < 0 and wall < 0:
            break

        leaving, least_ratio = -1, np.inf
        for q in range(d + 1):
            if row < 0:
                rate = -work[q, wall] if point[wall] > 0 else work[q, wall]
            else:
                rate = work[q, d]
                for j in range(d):
                    rate += x[row, j] * work[q, j]
            work[d + 1, q] = rate
            if rate > _PIVOT and work[q, d] < least_ratio * rate:
                leaving, least_ratio = q, work[q, d] / rate
        if leaving < 0:
            break
        support[leaving], inverse = row, 1 / work[d + 1, leaving]
        for j in range(d + 1):
            work[leaving, j] *= inverse
            point[j] += violation * work[leaving, j]
        for q in range(d + 1):
            if q != leaving:
                for j in range(d + 1):
                    work[q, j] -= work[d + 1, q] * work[leaving, j]

    # Weak duality: the level is at least any weighted mean of the residuals, at its least over the box.
    total = bound = 0.0
    for q in range(d + 1):
        if support[q] >= 0 and work[q, d] > 1e-14:
            total += work[q, d]
            bound += work[q, d] * y[support[q]]
        else:
            support[q] = -1
    for j in range(d):
        tilt = 0.0
        for q in range(d + 1):
            if support[q] >= 0:
                tilt += work[q, d] * x[support[q], j]
        bound -= abs(tilt) * radius[j]
    return bound / total if total > 0 else -np.inf
