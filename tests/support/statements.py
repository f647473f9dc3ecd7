"""Piecewise statements of every shape, and an independent solution of the linear ones."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from intframe.contract import Job, Largest, Limit, LinearConstraints, Penalty, Piece, Piecewise
from intframe.solvers.interior import InteriorPoint
from support.problems import fan, problem

ZERO, WIDTH = Piece((0, 0)), Piece((0, 1))


def hinge(rows):
    return Largest((ZERO, Piece((-1, -0.5), rows.upper), Piece((1, -0.5), -rows.lower)))


def budget(rows, at_most=1.5):
    return Piecewise(("centre", "width"), [hinge(rows)], [WIDTH], [Limit(Largest([WIDTH]), at_most)])


def clipped(rows, at_most=0.7):
    return Piecewise(("centre", "width"), [hinge(rows)], [], [Limit(Largest([ZERO, WIDTH]), at_most)])


def coverage(rows, share=0.9):
    return Piecewise(("centre", "width"), [hinge(rows), Largest([WIDTH], factor=(1 - share) / 2)], [WIDTH])


def max_loss(rows, at_most=0.05):
    return Piecewise(("centre", "width"), [Largest([WIDTH])], [WIDTH], [Limit(hinge(rows), at_most)])


def two_limits(rows):
    above = Largest((ZERO, Piece((-1, -0.5), rows.upper)))
    limits = [Limit(Largest([WIDTH]), 2.0), Limit(above, np.abs(rows.upper).mean())]
    return Piecewise(("centre", "width"), [hinge(rows)], [Piece((0, 1), -0.25)], limits)


def pinball(rows, level=0.8):
    pieces = [Piece((-level,), level * rows.lower), Piece((1 - level,), (level - 1) * rows.upper)]
    return Piecewise(("prediction",), [Largest(pieces)])


def distance(rows, squared=False):
    """The distance to brackets around the target, a third of them open at one end."""
    side = np.arange(len(rows)) % 6
    lower = np.where(side == 0, -np.inf, np.floor(rows.lower))
    upper = np.where(side == 1, np.inf, np.floor(rows.upper) + 1)
    pieces = [Piece((0,)), Piece((-1,), lower), Piece((1,), -upper)]
    return Piecewise(("prediction",), [Largest(pieces, squared)])


def boxes(rows, classes=2, squared=False):
    """The worst-case hinge loss of classes that are slices of the target."""
    labels = np.searchsorted(np.linspace(-1, 1, classes + 1)[1:-1], rows.lower)
    scores = np.eye(classes)[:, -1:] if classes == 2 else np.eye(classes)
    losses = [
        Largest(
            [Piece(scores[other] - scores[own], float(other != own)) for other in range(classes)],
            squared,
            rows=np.flatnonzero(labels == own),
        )
        for own in range(classes)
    ]
    return Piecewise(tuple(f"score{k}" for k in range(scores.shape[1])), losses, radius_scale=0.5)


LINEAR = {
    **{shape.__name__: shape for shape in (budget, clipped, coverage, max_loss, two_limits)},
    **{shape.__name__: shape for shape in (pinball, distance, boxes)},
    "four_classes": lambda rows: boxes(rows, 4),
}
SQUARED = {
    "squared_distance": lambda rows: distance(rows, squared=True),
    "least_squares": lambda rows: Piecewise(
        ("prediction",), [Largest([Piece((-1,), rows.upper), Piece((1,), -rows.lower)], squared=True)]
    ),
    "squared_boxes": lambda rows: boxes(rows, squared=True),
    "squared_four_classes": lambda rows: boxes(rows, 4, squared=True),
}
SHAPES = LINEAR | SQUARED


def rows_of(features, target, seed=0, weighted=False, **changes):
    """A scaled problem that suits every shape."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.1, 3, len(target)) if weighted else None
    scaled = problem(features, target, weights=weights)
    return replace(scaled, radii=rng.uniform(0, 0.3, np.shape(features)), **changes)


def fan_rows(count, columns=3, seed=0, **changes):
    features, target = fan(count, max(columns, 1), seed)
    return rows_of(features[:, :columns], target, seed, **changes)


def constrained(statement, rows, *constraints):
    """The statement with constraints, each given as (lower, {(output, column): number}, upper)."""
    matrix = np.zeros((len(constraints), len(statement.outputs), rows.design.shape[1]))
    for normal, (_, entries, _) in zip(matrix, constraints, strict=True):
        for place, number in entries.items():
            normal[place] = number
    lower, upper = np.array([[each[0] for each in constraints], [each[2] for each in constraints]], float)
    names = tuple(f"c{number}" for number in range(len(constraints)))
    return replace(statement, constraints=LinearConstraints(names, matrix, lower, upper))


def solve(statement, rows, **job):
    return InteriorPoint().solve(Job(rows, statement, build=None, **job))


def total(result, rows):
    return result.objective + rows.penalty(result.coefficients)


def simplex_optimum(statement, rows):
    """The least loss plus l1 penalty, from scipy's simplex method on the program written out in full.

    It is infinite if the program is infeasible.
    """
    outputs, (_, columns) = len(statement.outputs), rows.design.shape
    costs, inequalities, right = {"coefficients": np.zeros(outputs * columns)}, [], []

    def absolute(name, slopes, price):
        costs[name], minus = np.full(columns - 1, price), -sparse.eye(columns - 1)
        for sign in (1, -1):
            inequalities.append({"coefficients": sign * np.kron(slopes, np.eye(columns)[1:]), name: minus})
            right.append(np.zeros(columns - 1))

    def levels(term):
        own, name = np.arange(len(rows)) if term.rows is None else term.rows, len(costs)
        costs[name] = np.zeros(len(own))
        for number, piece in enumerate(term.pieces):
            offsets = np.broadcast_to(piece.offset, len(own))
            finite = np.isfinite(offsets)
            entry = {"coefficients": np.kron(piece.slopes, rows.design[own[finite]])}
            entry[name] = -sparse.eye(len(own), format="csr")[finite]
            if statement.radius_scale:
                absolute((name, number), piece.slopes, 0.0)
                entry[name, number] = statement.radius_scale * rows.radii[own[finite]]
            inequalities.append(entry)
            right.append(-offsets[finite])
        return name, term.factor * rows.shares[own]

    for term in statement.losses:
        costs.update([levels(term)])
    for limit in statement.limits:
        name, shares = levels(limit.term)
        inequalities.append({name: shares[None]})
        right.append([limit.at_most])
    for piece in statement.nonnegative:
        inequalities.append({"coefficients": -np.kron(piece.slopes, rows.design)})
        right.append(np.broadcast_to(piece.offset, len(rows)))
    for penalty in statement.penalties or Penalty.on_each(statement.outputs):
        absolute(penalty.name, penalty.mix, penalty.factor * rows.l1)
    if (side := statement.constraints) is not None:
        for sign, limits in (1, side.upper), (-1, side.lower):
            finite = np.isfinite(limits)
            inequalities.append({"coefficients": sign * side.matrix[finite].reshape(-1, outputs * columns)})
            right.append(sign * limits[finite])
    blocks = [[sparse.coo_array(e[name]) if name in e else None for name in costs] for e in inequalities]
    tight = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
    objective = len(rows) * np.concatenate(list(costs.values()))
    answer = linprog(
        objective, sparse.bmat(blocks), np.concatenate(right), bounds=(None, None), options=tight
    )
    if answer.status == 2:
        return np.inf
    assert answer.success, answer.message
    return answer.fun / len(rows)
