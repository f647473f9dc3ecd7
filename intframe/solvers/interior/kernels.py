"""The compiled passes over the rows of a piecewise program.

A row's cost is an epigraph variable `t`, with `piece_p + slack_p = t` for each piece. In Newton's equations
each inequality has the weight `w_p = dual_p / slack_p`. Eliminating `t` (a Schur complement) leaves

    sum over pairs p < q of  w_p w_q / sum(w) * (a_p - a_q)(a_p - a_q)'

where `a_p` is the gradient of a piece. This form has no subtraction, so it stays accurate when the weights
are thirty orders of magnitude apart. A row that costs `cost * t^2` has one more piece, the constant 0, with
the weight `2 * cost`. A constraint row is the same with a huge weight, which holds `t` at 0.

Every inner loop runs along the rows, so that it can use vector instructions.
"""

from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from intframe.contract.compiled import Table, Vector, inner, kernel
from intframe.solvers.interior import iteration, matrices
from intframe.solvers.interior.coordinates import Columns
from intframe.solvers.interior.iteration import Iterate, Path, arrive, correct, proximal_weight
from intframe.solvers.interior.matrices import add, assign, dot, vectorised

_TILE = 512
"""So many rows of four columns stay in the fastest cache."""

BLOCK = np.dtype(
    [(name, np.intp) for name in ("start", "pieces", "rows", "first_piece", "first_row", "function", "tail")]
    + [("curvature", float)]
)
Blocks = Annotated[NDArray[np.void], numba.from_dtype(BLOCK)[::1]]
"""Each block is some rows with the same pieces.

Its (pieces, rows) part of a vector over all inequalities begins at `start`, and its rows among the `Columns`
at `first_row`. From `first_piece` on, a table of *mixes* says what each piece reads: a mix of the outputs on
the design's columns, and then a mix of the bounds that begin at `tail` on the radii.
"""


class Layout(NamedTuple):
    """The order of Newton's equations.

    First is a multiplier for each of the `functions`. Then for each of `rank` coordinates come the `outputs`.
    A term over boxes adds a tail: for each feature, a bound on the absolute slope of each piece. The columns
    after the first `shared` are the levels of a category, and each of those is a tail too. `head` and `tail`
    are the sizes of an arrowhead matrix.
    """

    functions: int
    outputs: int
    rank: int
    shared: int
    head: int
    tail: int


class Rows(NamedTuple):
    """The blocks of a program, with each inequality's offset and cost.

    The functions' own inequalities come first. `line` is room for a number for each column, and `room` for
    two for each row of a block, or for each unknown.
    """

    layout: Layout
    blocks: Blocks
    mixes: Table
    columns: Columns
    offsets: Vector
    costs: Vector
    line: Vector
    room: Table


class Base(NamedTuple):
    """What Newton's equations have at every iterate.

    Attributes
    ----------
    matrix, constants
        An arrowhead matrix of the objective's curvature outside the blocks, bordered by the functions' linear
        parts; and the functions' constants. The rows that have no choice of pieces are in both.
    shifts
        What each pivot is moved by. A huge one keeps its unknown from moving.
    limit_costs
        For each limit up to the last that has rows, the costs of its inequalities, and 0 for the others.
    """

    matrix: Table
    constants: Vector
    shifts: Vector
    limit_costs: Table


class Linearised(NamedTuple):
    """Newton's equations at an iterate.

    Attributes
    ----------
    right, shifts
        For each equation, the function's value or the Lagrangian's gradient, and what its pivot is moved by.
    residuals, weights, shares
        For each inequality, `piece + slack - t`, its weight, and its share of its row's weight.
    prices
        For each of the first limits, how its multiplier moves the duals of its rows.
    matrix
        It lacks the blocks' part until `add_curvature`, and is then replaced by its factors.
    gram
        Room for as many rows of a Gram matrix as one call may compute.
    """

    right: Vector
    shifts: Vector
    residuals: Vector
    weights: Vector
    shares: Vector
    prices: Table
    matrix: Table
    gram: Table


@inner
def _part(block: Any, piece: int) -> slice:
    """Where a piece of a block is, in a vector over all inequalities."""
    return slice(block.start + piece * block.rows, block.start + (piece + 1) * block.rows)


@inner
def _reads(layout: Layout, tail: int, mix: Vector, column: int) -> tuple[int, slice]:
    """The first of the unknowns that make up a piece's coefficient on a column, and their part of its mix."""
    if column < layout.rank:
        return layout.functions + column * layout.outputs, slice(0, layout.outputs)
    return tail + (column - layout.rank) * (len(mix) - layout.outputs), slice(layout.outputs, len(mix))


@kernel
def add_values(rows: Rows, unknowns: Vector, values: Vector) -> None:
    """Add the pieces at a point, without their offsets."""
    (dense, (starts, numbers, entries)), line = rows.columns, rows.line
    for block in rows.blocks:
        for piece in range(block.pieces):
            own, mix = values[_part(block, piece)], rows.mixes[block.first_piece + piece]
            if not dot(mix, mix):
                continue
            for column in range(len(line)):
                first, part = _reads(rows.layout, block.tail, mix, column)
                line[column] = dot(mix[part], unknowns[first:])
            for column in range(len(dense)):
                add(own, line[column], dense[column, block.first_row : block.first_row + block.rows])
            for i in range(block.rows if len(starts) else 0):
                for k in range(starts[block.first_row + i], starts[block.first_row + i + 1]):
                    own[i] += line[numbers[k]] * entries[k]


@kernel
def add_gradient(rows: Rows, duals: Vector, total: Vector) -> None:
    """The transpose of `add_values`: add the pieces' gradients, weighted by the duals."""
    (dense, (starts, numbers, entries)), line = rows.columns, rows.line
    for block in rows.blocks:
        for piece in range(block.pieces):
            own, mix = duals[_part(block, piece)], rows.mixes[block.first_piece + piece]
            if not dot(mix, mix):
                continue
            for column in range(len(line)):
                line[column] = dot(own, dense[column, block.first_row :]) if column < len(dense) else 0.0
            for i in range(block.rows if len(starts) else 0):
                for k in range(starts[block.first_row + i], starts[block.first_row + i + 1]):
                    line[numbers[k]] += own[i] * entries[k]
            for column in range(len(line)):
                first, part = _reads(rows.layout, block.tail, mix, column)
                add(total[first:], line[column], mix[part])


@vectorised
def _balance(rows: Rows, multipliers: Vector, duals: Vector) -> None:
    """Scale the duals of each row with a linear cost to add up to that cost, as the elimination assumes."""
    for block in rows.blocks:
        if not block.curvature:
            total, cost = rows.room[0, : block.rows], rows.costs[block.start :]
            total.fill(0.0)
            for piece in range(block.pieces):
                add(total, 1 / multipliers[block.function], duals[_part(block, piece)])
            for piece in range(block.pieces):
                dual = duals[_part(block, piece)]
                for i in range(block.rows):
                    dual[i] *= cost[i] / total[i]


@vectorised
def _eliminate_rows(rows: Rows, duals: Vector, at: Linearised) -> None:
    """Find each row's `t`, take it from the residuals, and add its cost to its function."""
    total, t = rows.room[0], rows.room[1]
    for block in rows.blocks:
        cost, curvature = rows.costs[block.start :], block.curvature
        for i in range(block.rows):
            total[i], t[i] = curvature * cost[i], 0.0
        # A curved cost has curvature * cost * t = sum(duals). Otherwise any t gives the same step.
        for piece in range(block.pieces):
            part = _part(block, piece)
            dual, weight, residual = duals[part], at.weights[part], at.residuals[part]
            for i in range(block.rows):
                total[i] += weight[i]
                t[i] += dual[i] if curvature else weight[i] * residual[i]
        value = corner = 0.0
        for i in range(block.rows):
            t[i] /= curvature * cost[i] if curvature else total[i]
            total[i] = 1 / total[i]
            value += cost[i] * t[i] * (curvature * t[i] / 2 if curvature else 1.0)
            corner += cost[i] * cost[i] * total[i]
        at.right[block.function] += value
        at.shifts[block.function] += corner
        for piece in range(block.pieces):
            part = _part(block, piece)
            share, weight, residual = at.shares[part], at.weights[part], at.residuals[part]
            for i in range(block.rows):
                residual[i] -= t[i]
                share[i] = weight[i] * total[i]


@kernel
def linearise(rows: Rows, base: Base, point: Iterate, at: Linearised) -> tuple[float, float, float, float]:
    """Fill `at`, and copy the multipliers among the unknowns.

    Return the objective, the duality gap, 1 more than the largest unknown, and the matrix's largest part in
    the gradient.
    """
    functions, full = rows.layout.functions, point.unknowns
    count = functions - 1 - len(point.equation_duals)
    full[0] = 1.0
    for i in range(functions - 1):
        full[1 + i] = point.duals[i] if i < count else point.equation_duals[i - count]
    _balance(rows, full, point.duals)
    at.right.fill(0.0)
    assign(at.shifts, 1.0, base.shifts)
    assign(at.residuals, 1.0, rows.offsets)
    matrices.add_product(base.matrix, rows.layout.head, full, at.right)
    quadratic = dot(full[functions:], at.right[functions:]) - dot(full[:functions], at.right)
    add(at.right, 1.0, base.constants)
    size = cancelling = 0.0
    for i in range(functions, len(full)):
        size, cancelling = max(size, abs(full[i])), max(cancelling, abs(at.right[i]))
    add_gradient(rows, point.duals, at.right)
    add_values(rows, full, at.residuals)
    for i in range(len(point.slacks)):
        at.residuals[i] += point.slacks[i]
        at.weights[i] = point.duals[i] / point.slacks[i]
    _eliminate_rows(rows, point.duals, at)
    gap = 0.0
    for i in range(functions - 1):
        if i < count:
            at.residuals[i] += at.right[1 + i]
            at.shifts[1 + i] += 1 / at.weights[i]
        else:
            gap += abs(full[1 + i] * at.right[1 + i])
    for i in range(len(point.slacks)):
        gap += point.duals[i] * (point.slacks[i] + abs(at.residuals[i]))
    for i in range(len(full)):
        assign(at.matrix[i], 1.0, base.matrix[i])
        at.shifts[i] += proximal_weight(gap, 1 + size) if i >= functions else 0.0
    for limit in range(len(at.prices)):  # The rows of a limit add to its multiplier's column.
        for i in range(len(at.shares)):
            at.prices[limit, i] = base.limit_costs[limit, i] * at.shares[i]
        rows.room[0].fill(0.0)
        add_gradient(rows, at.prices[limit], rows.room[0])
        for i in range(len(full)):
            at.matrix[i, 1 + limit] += rows.room[0, i]
    return at.right[0] + quadratic / 2, gap, 1 + size, cancelling


@vectorised
def _dual_changes(rows: Rows, at: Linearised, moves: Vector, changes: Vector) -> None:
    """Find how the duals change when the pieces move."""
    for block in rows.blocks:
        cost, curvature = rows.costs[block.start :], block.curvature
        for p in range(block.pieces):
            share, move, change = at.shares[_part(block, p)], moves[_part(block, p)], changes[_part(block, p)]
            for i in range(block.rows):
                change[i] = share[i] * (curvature * cost[i]) * move[i]
            for q in range(p):
                other = _part(block, q)
                weight, other_move, other_change = at.weights[other], moves[other], changes[other]
                for i in range(block.rows):
                    flow = share[i] * weight[i] * (move[i] - other_move[i])
                    change[i] += flow
                    other_change[i] -= flow


@kernel
def newton_step(rows: Rows, at: Linearised, duals: Vector, wanted: Vector, step: Iterate) -> None:
    """Find the step that changes each `slack * dual` by `wanted`, once the matrix is factorised."""
    functions, moves, prices = rows.layout.functions, step.slacks, at.prices
    assign(step.unknowns, 1.0, at.right)
    count = functions - 1 - len(step.equation_duals)
    for i in range(len(moves)):
        moves[i] = wanted[i] / duals[i] + at.residuals[i]
    _dual_changes(rows, at, moves, step.duals)
    add_gradient(rows, step.duals, step.unknowns)
    for i in range(count):
        step.unknowns[1 + i] = moves[i] + (dot(prices[i], moves) if i < len(prices) else 0.0)
    matrices.solve(at.matrix, rows.layout.head, step.unknowns)
    assign(step.unknowns, -1.0, step.unknowns)

    add_values(rows, step.unknowns, moves)
    _dual_changes(rows, at, moves, step.duals)
    for i, multiplier in enumerate(step.unknowns[1:functions]):
        if i < count:
            step.duals[i] = multiplier
        else:
            step.equation_duals[i - count] = multiplier
        if i < len(prices):
            add(step.duals[count:], multiplier, prices[i, count:])
    for i in range(len(moves)):
        step.slacks[i] = wanted[i] / duals[i] - step.duals[i] / at.weights[i]


@vectorised
def _add_outer(total: Vector, factor: float, left: Vector, right: Vector) -> None:
    """`total += factor * outer(left, right).ravel()`."""
    for k in range(len(right)):
        if right[k]:
            for b in range(len(left)):
                total[b * len(right) + k] += factor * right[k] * left[b]


@kernel
def add_gram(
    layout: Layout, tail: int, mix: Vector, gram: Table, first: int, last: int, matrix: Table
) -> None:
    """Add the curvature of `c @ gram @ c / 2`, where `c` is what the mix reads, to an arrowhead matrix.

    `gram` holds the rows `first` to `last` of a lower triangle, and a level's own entry is its last.
    """
    on_design, on_radii = mix[: layout.outputs], mix[layout.outputs :]
    for a in range(first, last):
        (row, part), sums = _reads(layout, tail, mix, a), gram[a - first, : a + 1]
        for k, factor in enumerate(mix[part]):
            if factor:
                _add_outer(matrix[row + k, layout.functions :], factor, sums[: layout.rank], on_design)
                _add_outer(matrix[row + k, layout.head :], factor, sums[layout.rank :], on_radii)


@vectorised
def _plus(sums: Any, factor: float, values: Any) -> Any:
    return (
        sums[0] + factor * values[0],
        sums[1] + factor * values[1],
        sums[2] + factor * values[2],
        sums[3] + factor * values[3],
    )


@vectorised
def _dense_gram(dense: Table, start: int, weights: Vector, first: int, last: int, gram: Table) -> None:
    """Add a weighted Gram matrix of the rows from `start` on. Eight sums at a time fill the registers."""
    end = len(dense) - 1
    for a in range(first, min(last, len(dense)), 4):
        a0, a1 = dense[a, start:], dense[min(a + 1, end), start:]
        a2, a3 = dense[min(a + 2, end), start:], dense[min(a + 3, end), start:]
        for b in range(0, min(a + 4, len(dense)), 2):
            b0, b1 = dense[b, start:], dense[min(b + 1, end), start:]
            even = odd = 0.0, 0.0, 0.0, 0.0
            for i in range(len(weights)):
                values = a0[i], a1[i], a2[i], a3[i]
                even, odd = _plus(even, weights[i] * b0[i], values), _plus(odd, weights[i] * b1[i], values)
            for k in range(min(4, len(dense) - a, last - a)):
                gram[a + k - first, b] += even[k]
                gram[a + k - first, b + 1] += odd[k]


@inner
def _sparse_gram(columns: Columns, start: int, weights: Vector, first: int, last: int, gram: Table) -> None:
    """The same for the sparse columns."""
    dense, (starts, numbers, entries) = columns
    for i in range(start, start + len(weights) if len(starts) else 0):
        for k in range(starts[i], starts[i + 1]):
            if first <= numbers[k] < last:
                row, factor = gram[numbers[k] - first], weights[i - start] * entries[k]
                for b in range(len(dense)):
                    row[b] += factor * dense[b, i]
                for other in range(starts[i], starts[i + 1]):
                    if numbers[other] <= numbers[k]:
                        row[min(numbers[other], len(row) - 1)] += factor * entries[other]


@kernel
def add_curvature(rows: Rows, at: Linearised, first: int, last: int) -> None:
    """Add what the pairs of pieces give to the matrix's rows for the columns `first` to `last`."""
    pair, mix, gram = rows.room[0], rows.room[1, : rows.mixes.shape[1]], at.gram
    for block in rows.blocks:
        mixes = rows.mixes[block.first_piece :]
        for p in range(block.pieces):
            for q in range(p + (block.curvature > 0)):  # With q = p, the other piece is the constant 0.
                factor, weights = (1.0, at.weights) if q < p else (block.curvature, rows.costs)
                share, weight = at.shares[_part(block, p)], weights[_part(block, q)]
                for i in range(block.rows):
                    pair[i] = share[i] * (factor * weight[i])
                for k in range(len(mix)):
                    mix[k] = mixes[p, k] - (q < p) * mixes[q, k]
                gram.fill(0.0)
                for start in range(0, block.rows, _TILE):
                    tile = pair[start : min(start + _TILE, block.rows)]
                    _dense_gram(rows.columns.dense, block.first_row + start, tile, first, last, gram)
                    _sparse_gram(rows.columns, block.first_row + start, tile, first, last, gram)
                add_gram(rows.layout, block.tail, mix, gram, first, last, at.matrix)


@kernel
def approach(
    rows: Rows, base: Base, at: Linearised, point: Iterate, step: Iterate, wanted: Vector, path: Path
) -> int:
    """Take the steps of `follow_path` until it might stop. The matrix must have no tails.

    Return their number. If that is odd, the point is in `step`.
    """
    for taken in range(path.steps):
        objective, gap, size, _ = linearise(rows, base, point, at)
        if not gap < np.inf:
            return max(taken - 1, 0)
        closed = gap <= max(path.tolerance, iteration.ACCEPTABLE_ERROR) * abs(objective) + 1e-9 * size
        if closed or objective <= 2 * gap <= 2e-3 * size or size > path.max_size or taken == path.steps - 1:
            break
        add_curvature(rows, at, 0, len(rows.line))
        matrices.eliminate_panel(at.matrix[None], at.shifts[None], 0, 0, len(at.right), rows.layout.functions)
        for i in range(len(wanted)):
            wanted[i] = -point.slacks[i] * point.duals[i]
        newton_step(rows, at, point.duals, wanted, step)
        correct(point, step, path, wanted)
        newton_step(rows, at, point.duals, wanted, step)
        arrive(point, step, path, gap, objective)
        point, step = step, point
    return taken
