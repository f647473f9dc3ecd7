"""Newton's equations for a row-wise Pyomo model.

With `W = duals / slacks`, the equations' matrix is `J' W J + Hessian`, bordered by the constraints whose
multipliers are unknowns. It is sparse, since an output's value on a row is one column. Each block is
eliminated by its own small inverse, and only then do the features enter, as `X' S X` for a sparse `S`.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, pairwise, starmap

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from intframe.contract import Array, InfeasibleError, Job, Problem, Result, SolveError
from intframe.contract.solver import UnboundedError
from intframe.solvers.interior import iteration
from intframe.solvers.interior.blocks import Blocks, OneSidedForm, recognised
from intframe.solvers.interior.chunks import Clock, OutOfTime, product, running
from intframe.solvers.interior.coordinates import Coordinates
from intframe.solvers.interior.iteration import ACCEPTABLE_ERROR, Iterate, Path
from intframe.solvers.matrices import OBJECTIVE, Functions, Matrix, MatrixForm, diagonal, selection

_TOLERANCE = 1e-10
_LEAST_OBJECTIVE = 1e-3
"""Below this, the error in a scaled objective is measured absolutely."""
_LEAST_CURVATURE = 1e-7
"""It keeps the directions that no constraint holds from magnifying rounding errors."""


class RowwiseProgram:
    """A model in the order of its blocks, with whitened coefficients.

    The *nodes* are the blocks' unknowns, the outputs' columns, and the shared unknowns. A vector of unknowns
    is the same, with each output's coordinates in place of its columns.

    Attributes
    ----------
    designs
        For each output, the matrix that takes its coordinates to its columns.
    bordered, slots
        The constraints whose multipliers are unknowns, and where those are. In an iterate they are 0.
    """

    def __init__(self, form: OneSidedForm, blocks: Blocks, designs: list[Array]) -> None:
        self.form, self.blocks, self.designs, self.inner = form, blocks, designs, len(blocks.inner)
        rows, columns = form.functions.linear.shape
        order = np.concatenate([blocks.inner, np.arange(form.output_columns), blocks.shared])
        self.from_nodes = Matrix(selection(order, columns + rows).T)[:columns]
        self.functions = form.functions.substituted(self.from_nodes)
        self.curved = bool(self.functions.is_quadratic[:OBJECTIVE].any())
        self.parts = list(starmap(slice, pairwise(accumulate(map(len, designs), initial=0))))
        self.head, nodes = sum(design.shape[1] for design in designs), np.flatnonzero(order >= columns)
        self.bordered = order[nodes] - columns
        self.slots = nodes - form.output_columns + self.head
        self.border = Matrix((np.ones(len(nodes)), (nodes, self.bordered)), (len(order), rows))
        self.at_zero = _Derivatives(self, np.zeros(len(order)), np.eye(1, rows, rows - 1)[0])

    def spread(self, unknowns: Array, first: int) -> Array:
        """From unknowns to nodes, for a vector with `first` entries before the outputs."""
        values = map(np.dot, self.designs, unknowns[first : first + self.head].reshape(len(self.designs), -1))
        return np.concatenate([unknowns[:first], *values, unknowns[first + self.head :]])

    def gather(self, nodes: Array, first: int) -> Array:
        """The transpose of `spread`, which also takes a matrix."""
        sums = [design.T @ nodes[first:][part] for design, part in zip(self.designs, self.parts, strict=True)]
        return np.concatenate([nodes[:first], *sums, nodes[first + self.form.output_columns :]])

    def solve(self, widening: float) -> Iterate | None:
        """The optimum, from 0 with slacks of at least this many times the mean violation there."""
        form, count = self.form, self.form.inequalities
        excess = self.functions.constants[:count]
        floor = widening * max(0.5, np.maximum(excess, 0).sum() / max(np.count_nonzero(excess > 0), 1))
        # A constraint on many rows has a multiplier as large as all of theirs together.
        on_rows = self.from_nodes[:, : self.inner].sum(axis=1)
        on_rows[: form.output_columns] = form.is_value
        wide = (abs(form.functions.linear) @ on_rows == 0)[:count]
        wide[self.bordered[self.bordered < count]] = True
        slacks = np.maximum(np.abs(excess), floor)
        shares = 1 / max(count, 1) + 0.1 * wide / max(wide.sum(), 1)
        unknowns = np.zeros(self.inner + self.head + len(self.blocks.shared))
        start = Iterate(unknowns, slacks, floor * shares / slacks, np.zeros(form.equations))
        path = Path(shares / shares.sum(), 150, _TOLERANCE, 1e9 * floor)
        point, error = iteration.follow_path(partial(_Newton, self), start, path)
        return point if error <= ACCEPTABLE_ERROR else None


class _Derivatives:
    """The Jacobian and the Lagrangian's Hessian, and from them Newton's matrix for any weights.

    That matrix is `[J' W, bordered Hessian] @ [J; I]`, with the bordered constraints left out of J. Its
    factors are split once between the blocks and the rest, since slicing costs as much as a small product.
    """

    def __init__(self, program: RowwiseProgram, z: Array, multipliers: Array) -> None:
        functions, inner, self.jacobian = program.functions, program.inner, program.functions.jacobian(z)
        self.transposed, border = Matrix(self.jacobian.T), program.border @ self.jacobian
        self.hessian = functions.hessian(Matrix(np.maximum(multipliers, 0)[None]) @ functions.weights)
        self.local = np.arange(len(multipliers)) < len(multipliers) - 1
        self.local[program.bordered] = False
        bordered_hessian = self.hessian + border + border.T
        left = sparse.hstack([self.transposed @ diagonal(self.local), bordered_hessian], "csr")
        right = sparse.vstack([self.jacobian, sparse.eye_array(len(z), format="csr")], "csr")
        self._left, self._right = (left[:inner], left[inner:]), (right[:, :inner], right[:, inner:])
        self._entries = [part.data.copy() for part in self._left]

    def matrices(self, weights: Array) -> tuple[Matrix, Matrix, Matrix]:
        """The blocks against themselves and against the rest, and the rest against itself."""
        weights = np.append(weights, np.ones(self.jacobian.shape[1]))
        for part, entries in zip(self._left, self._entries, strict=True):
            part.data = entries * weights[part.indices]
        (top, bottom), (inner, outer) = self._left, self._right
        return top @ inner, top @ outer, bottom @ outer


class _Newton:
    """As `Newton` in `iteration.py`. The answer is the vector of nodes."""

    def __init__(self, program: RowwiseProgram, point: Iterate) -> None:
        self._program, self._point, inner, count = program, point, program.inner, len(point.slacks)
        self._nodes = z = program.spread(point.unknowns, inner)
        multipliers = np.concatenate([point.duals, point.equation_duals, [1.0]])
        derivatives = _Derivatives(program, z, multipliers) if program.curved else program.at_zero
        self._derivatives, self.curved = derivatives, bool(derivatives.hessian.nnz)
        gradient = derivatives.transposed @ multipliers + (0 if program.curved else derivatives.hessian @ z)
        self._gradient, self._residual = program.gather(gradient, inner), program.functions(z)

        objective, self._residual[OBJECTIVE] = abs(float(self._residual[OBJECTIVE])) + _LEAST_OBJECTIVE, 0
        violation = max(self._residual.max(), -self._residual[count:].min())
        self._residual[:count] += point.slacks
        self.gap = float(point.duals @ point.slacks + np.abs(multipliers) @ np.abs(self._residual))
        self.size, errors = 1 + float(np.abs(point.unknowns[inner:]).max()), np.abs(self._gradient)
        dual = max(errors[:inner].sum(), errors[inner:].max())
        most = 1 + point.duals.sum()
        self.error = iteration.relative_error(objective, self.gap, dual, violation, self.size, most)

    def answer(self) -> Array:
        return self._nodes

    @cached_property
    def _weights(self) -> Array:
        """Each constraint's. An equation's is large, and grows as that of an inequality that binds does."""
        point, large = self._point, (1e5 + 1 / max(self.gap, 1e-10)) / len(self._residual)
        return np.append(point.duals / point.slacks, np.full(len(point.equation_duals) + 1, large))

    @cached_property
    def _solver(self) -> Callable[[Array], Array]:
        """Solves Newton's equations, by eliminating the blocks and factorising what is left."""
        program, inner = self._program, self._program.inner
        proximal = max(iteration.proximal_weight(self.gap, self.size), _LEAST_CURVATURE / self.size)
        shift = np.full(len(self._gradient), proximal)
        # An equation's slight entry keeps those that repeat each other from making the matrix singular.
        is_inequality = program.bordered < len(self._point.duals)
        shift[program.slots] = np.where(is_inequality, -1 / self._weights[program.bordered], -1e-12)

        blocks, cross, rest = self._derivatives.matrices(self._weights)
        factor = program.blocks.inverse_factor(blocks, proximal / max(inner, 1))
        reduced = factor @ cross
        factor_transposed, reduced_transposed = factor.T, reduced.T.tocsr()
        dense = self._dense(rest - reduced_transposed @ reduced)
        dense.flat[:: len(dense) + 1] += shift[inner:] + 2e-15 * dense.diagonal()
        scales = np.maximum(np.abs(dense.diagonal()), 1e-6) ** -0.5
        factors, pivots, _ = lapack.dgetrf(dense * scales * scales[:, None])

        def solve(right: Array) -> Array:
            own = factor @ right[:inner]
            outer = right[inner:] - program.gather(reduced_transposed @ own, 0)
            outer = scales * lapack.dgetrs(factors, pivots, scales * outer)[0]
            return np.concatenate([factor_transposed @ (own - reduced @ program.spread(outer, 0)), outer])

        return solve

    def _dense(self, complement: Matrix) -> Array:
        """The Schur complement in the coordinates and the shared unknowns."""
        program, shared = self._program, slice(self._program.form.output_columns, None)
        pairs = zip(program.designs, program.parts, strict=True)
        dense = np.hstack([program.gather(complement[:, part] @ design, 0) for design, part in pairs])
        if len(program.blocks.shared):
            last_columns = np.vstack([dense[program.head :].T, complement[shared, shared].toarray()])
            dense = np.hstack([dense, last_columns])
        return dense

    def step(self, wanted: Array) -> Iterate:
        program, point, derivatives, count = self._program, self._point, self._derivatives, len(wanted)
        moves, weights = self._residual.copy(), self._weights * derivatives.local
        moves[:count] += wanted / point.duals
        right = -self._gradient - program.gather(derivatives.transposed @ (weights * moves), program.inner)
        right[program.slots] = -moves[program.bordered]
        unknowns = self._solver(right)
        duals = weights * (moves + derivatives.jacobian @ program.spread(unknowns, program.inner))
        duals[program.bordered], unknowns[program.slots] = unknowns[program.slots], 0
        slacks = (wanted - point.slacks * duals[:count]) / point.duals
        return Iterate(unknowns, slacks, duals[:count], duals[count:OBJECTIVE])


def solve_model(job: Job, name: str) -> Result:
    """Solve a model that has been recognised, and leave the answer in its variables."""
    form: MatrixForm = job.matrices()
    sided, blocks = recognised(form)
    x, duals, clock = np.zeros(len(form.variables)), np.empty(0), Clock(job, partial(np.empty, 0))
    with suppress(OutOfTime), running(clock):
        program = RowwiseProgram(sided, blocks, _whitened(form, job.problem))
        try:
            point = _optimum(program)
            clock.latest = partial(program.spread, point.unknowns, program.inner)
            duals = -(np.append(point.multipliers(), 0) @ sided.origins) / sided.origins[-1, -1]
        finally:
            if len(clock.latest()) == program.from_nodes.shape[1]:  # and not a point of `_diagnose`
                x = (program.from_nodes @ clock.latest())[form.columns]
    # An interior point stops just short of the bounds.
    for bound, side in zip(form.bounds.T, (1, -1), strict=True):
        x = np.where(side * (x - bound) < 1e-9, bound, x)
    return form.result(name, x, len(duals) > 0, duals)


def _whitened(form: MatrixForm, problem: Problem) -> list[Array]:
    """For each output, the matrix that takes whitened coordinates to its values and its coefficients."""
    axes = Coordinates(problem, True, np.empty(0)).axes
    distinct = {id(design): design for design in form.designs}
    turned = {key: np.vstack([product(design, axes), axes]) for key, design in distinct.items()}
    return [turned[id(design)] for design in form.designs]


def _optimum(program: RowwiseProgram) -> Iterate:
    """The optimal iterate. If the first attempt fails, the model is tested for having no optimum."""
    found = program.solve(2)
    if found is None:
        _diagnose(program.form, program.designs)
        found = program.solve(300)
    if found is None:
        raise SolveError("The interior-point solver did not converge.")
    return found


def _diagnose(form: OneSidedForm, designs: list[Array]) -> None:
    """Raise if solved problems prove that the model is infeasible or unbounded."""
    functions, each = form.functions, diagonal(np.ones(len(form.functions.constants)))
    sides = functions.mixed(sparse.vstack([each[:OBJECTIVE], -each[form.inequalities : OBJECTIVE]], "csr"))
    excess = _least_excess(form, sides, designs)
    if excess > 1e-6:
        raise InfeasibleError("No model meets the constraints. Loosen the budget or the other limits.")
    # Along a ray, no constraint tightens, no product changes, and the objective falls by 1.
    used = np.unique(functions.weights.indices)
    factors = sparse.vstack([functions.left[used], functions.right[used]])
    linear = sparse.vstack([sides.linear, factors, -factors, functions.linear[[OBJECTIVE]]], "csr")
    rows, none = linear.shape[0], linear[:0]
    ray = Functions(np.eye(1, rows, rows - 1)[0], linear, Matrix((rows, 0)), none, none)
    if excess < 1e-9 and _least_excess(form, ray, designs) < 1e-9:
        raise UnboundedError


def _least_excess(form: OneSidedForm, functions: Functions, designs: list[Array]) -> float:
    """The least t >= 0 that keeps all these functions of the form's columns at most t, or NaN."""
    rows, columns = functions.linear.shape
    wider = functions.substituted(sparse.eye_array(columns, columns + 1, format="csr"))
    wider = wider.mixed(sparse.eye_array(rows + 2, rows, format="csr"))  # t's bound, and the objective
    on_t = diagonal(np.append(-np.ones(rows + 1), 1)) @ selection(np.full(rows + 2, columns), columns + 1)
    trial = replace(form, functions=replace(wider, linear=wider.linear + on_t), equations=0)
    program = RowwiseProgram(trial, Blocks.of(trial), designs)
    if (found := program.solve(2)) is None:
        return np.nan
    return float(program.functions(program.spread(found.unknowns, program.inner))[OBJECTIVE])
