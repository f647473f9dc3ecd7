"""Newton's equations for a row-wise Pyomo model.

With `W = duals / slacks`, the equations' matrix is `J' W J + Hessian`, bordered by the constraints whose
multipliers are unknowns. It is sparse, since an output's value on a row is one column. The blocks are
eliminated first, and only then do the features enter, as `X' S X` for a sparse `S`.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, combinations_with_replacement, pairwise, starmap

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from intframe.contract import Array, InfeasibleError, Job, Problem, Result, SolveError
from intframe.contract.solver import UnboundedError
from intframe.solvers.interior import elimination, iteration
from intframe.solvers.interior.blocks import Blocks, OneSidedForm, recognised
from intframe.solvers.interior.chunks import Clock, OutOfTime, chunks, product, running
from intframe.solvers.interior.coordinates import Coordinates, SparseRows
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
        The constraints whose multipliers are unknowns, and where those are, counted from the end of either
        vector. In an iterate they are 0.
    """

    def __init__(self, form: OneSidedForm, blocks: Blocks, designs: list[Array]) -> None:
        self.form, self.blocks, self.designs, self.inner = form, blocks, designs, len(blocks.inner)
        rows, columns = form.functions.linear.shape
        order = np.concatenate([blocks.inner, np.arange(form.output_columns), blocks.shared])
        self.from_nodes = Matrix(selection(order, columns + rows).T)[:columns]
        self.functions = form.functions.substituted(self.from_nodes)
        self.curved = bool(self.functions.is_quadratic[:OBJECTIVE].any())
        self.parts = list(starmap(slice, pairwise(accumulate(map(len, designs), initial=self.inner))))
        self.head, nodes = sum(design.shape[1] for design in designs), np.flatnonzero(order >= columns)
        self.bordered, self.slots = order[nodes] - columns, nodes - len(order)
        self.border = Matrix((np.ones(len(nodes)), (nodes, self.bordered)), (len(order), rows))
        self.at_zero = _Derivatives(self, np.zeros(len(order)), np.eye(1, rows, rows - 1)[0])

    def spread(self, unknowns: Array) -> Array:
        """From unknowns to nodes."""
        first, last = self.inner, self.inner + self.head
        values = map(np.dot, self.designs, unknowns[first:last].reshape(len(self.designs), -1))
        return np.concatenate([unknowns[:first], *values, unknowns[last:]])

    def gather(self, nodes: Array) -> Array:
        """The transpose of `spread`, without the blocks' unknowns."""
        sums = [nodes[part] @ design for design, part in zip(self.designs, self.parts, strict=True)]
        return np.concatenate([*sums, nodes[self.parts[-1].stop :]])

    def complement(self, factor: SparseRows) -> Array:
        """The Schur complement of the blocks, in the coordinates and the shared unknowns."""
        head, size, shared = self.head, self.designs[0].shape[1], len(self.blocks.shared)
        half, pairs = np.zeros((head + shared,) * 2), list(zip(self.designs, self.parts, strict=True))
        for (p, (left, rows)), (q, (right, columns)) in combinations_with_replacement(enumerate(pairs), 2):
            for part in chunks(*left.shape):
                out = np.empty_like(left[part])
                elimination.half_product(factor, rows.start + part.start, columns.start, right, out)
                half[p * size : (p + 1) * size, q * size : (q + 1) * size] += left[part].T @ out
        if shared:
            last = Matrix(factor[::-1])[:, -shared:]
            half[:head, head:] = np.vstack([design.T @ last[part] for design, part in pairs])
            half[head:, head:] = last[-shared:].toarray() * (1 - np.eye(shared) / 2)
        return half + half.T

    def solve(self, cautious: bool) -> Iterate | None:
        """The optimum, from 0 with slacks that exceed the mean violation there, and by far if `cautious`."""
        form, count = self.form, self.form.inequalities
        excess = self.functions.constants[:count]
        violation = np.maximum(excess, 0).sum() / max(np.count_nonzero(excess > 0), 1)
        floor = (300 if cautious else 2) * max(0.5, violation)
        # A constraint on many rows has a multiplier as large as all of theirs together.
        on_rows = self.from_nodes[:, : self.inner].sum(axis=1)
        on_rows[: form.output_columns] = form.is_value
        wide = (abs(form.functions.linear) @ on_rows == 0)[:count]
        wide[self.bordered[self.bordered < count]] = True
        slacks = np.maximum(np.abs(excess), floor)
        shares = 1 / max(count, 1) + 0.1 * wide / max(wide.sum(), 1)
        unknowns = np.zeros(self.inner + self.head + len(self.blocks.shared))
        start = Iterate(unknowns, slacks, floor * shares / slacks, np.zeros(form.equations))
        path = Path(shares / shares.sum(), 150, _TOLERANCE, 1e9 * floor, cautious)
        point, error = iteration.follow_path(partial(_Newton, self), start, path)
        return point if error <= ACCEPTABLE_ERROR else None


class _Derivatives:
    """The Jacobian and the Lagrangian's Hessian.

    Newton's matrix is `base` plus the weighted outer products of the `rows`, which are the gradients of the
    `local` constraints. The other constraints border the Hessian in `base`.
    """

    def __init__(self, program: RowwiseProgram, z: Array, multipliers: Array) -> None:
        functions, self.jacobian = program.functions, program.functions.jacobian(z)
        self.transposed, border = self.jacobian.T, program.border @ self.jacobian
        self.hessian = functions.hessian(Matrix(np.maximum(multipliers, 0)[None]) @ functions.weights)
        self.local = np.arange(len(multipliers)) < len(multipliers) - 1
        self.local[program.bordered] = False
        rows = diagonal(self.local) @ self.jacobian
        self.base = elimination.with_fill(self.hessian + border + border.T, rows, program.inner)
        self.rows = SparseRows.of(rows)


class _Newton:
    """As `Newton` in `iteration.py`. The answer is the vector of nodes."""

    def __init__(self, program: RowwiseProgram, point: Iterate) -> None:
        self._program, self._point, inner, count = program, point, program.inner, len(point.slacks)
        self._nodes = z = program.spread(point.unknowns)
        multipliers = np.concatenate([point.duals, point.equation_duals, [1.0]])
        derivatives = _Derivatives(program, z, multipliers) if program.curved else program.at_zero
        self._derivatives = derivatives
        gradient = derivatives.transposed @ multipliers + (0 if program.curved else derivatives.hessian @ z)
        self._gradient, self._residual = gradient, program.functions(z)

        self.objective = abs(float(self._residual[OBJECTIVE])) + _LEAST_OBJECTIVE
        self._residual[OBJECTIVE] = 0
        violation = max(self._residual.max(), -self._residual[count:].min())
        self._residual[:count] += point.slacks
        self.gap = float(point.duals @ point.slacks + np.abs(multipliers) @ np.abs(self._residual))
        self.size = 1 + float(np.abs(point.unknowns[inner:]).max())
        dual = max(np.abs(gradient[:inner]).sum(), np.abs(program.gather(gradient)).max())
        most = 1 + point.duals.sum()
        self.error = iteration.relative_error(self.objective, self.gap, dual, violation, self.size, most)

    def answer(self) -> Array:
        return self._nodes

    @cached_property
    def _weights(self) -> Array:
        """Each constraint's. An equation's is large, and grows as that of an inequality that binds does."""
        point, large = self._point, (1e5 + 1 / max(self.gap, 1e-10)) / len(self._residual)
        return np.append(point.duals / point.slacks, np.full(len(point.equation_duals) + 1, large))

    @cached_property
    def _solver(self) -> Callable[[Array], Array]:
        """Replaces a right-hand side on the nodes by the solution, and gives that as a vector of unknowns."""
        program, inner, derivatives = self._program, self._program.inner, self._derivatives
        proximal = max(iteration.proximal_weight(self.gap, self.size), _LEAST_CURVATURE / self.size)
        factor = derivatives.base._replace(entries=derivatives.base.entries.copy())
        elimination.factorise(factor, derivatives.rows, self._weights, inner, proximal / max(inner, 1))
        dense = program.complement(factor)
        shift = np.full(len(dense), proximal)
        # An equation's slight entry keeps those that repeat each other from making the matrix singular.
        is_inequality = program.bordered < len(self._point.duals)
        shift[program.slots] = np.where(is_inequality, -1 / self._weights[program.bordered], -1e-12)
        dense.flat[:: len(dense) + 1] += shift + 2e-15 * dense.diagonal()
        scales = np.maximum(np.abs(dense.diagonal()), 1e-6) ** -0.5
        factors, pivots, _ = lapack.dgetrf(dense * scales * scales[:, None])

        def solve(nodes: Array) -> Array:
            elimination.forward(factor, inner, nodes)
            outer = scales * lapack.dgetrs(factors, pivots, scales * program.gather(nodes))[0]
            nodes[:] = program.spread(np.concatenate([nodes[:inner], outer]))
            elimination.backward(factor, inner, nodes)
            return np.concatenate([nodes[:inner], outer])

        return solve

    def step(self, wanted: Array) -> Iterate:
        program, point, derivatives, count = self._program, self._point, self._derivatives, len(wanted)
        moves, weights = self._residual.copy(), self._weights * derivatives.local
        moves[:count] += wanted / point.duals
        duals, unknowns, nodes = weights * moves, np.zeros_like(point.unknowns), np.zeros_like(self._nodes)
        for unmet in [moves[program.bordered], 0.0][: 1 + (self.error < iteration.REFINED_BELOW)]:
            nodes = -self._gradient - derivatives.transposed @ duals - derivatives.hessian @ nodes
            nodes[program.slots] = -unmet
            unknowns += self._solver(nodes)
            duals += weights * (derivatives.jacobian @ nodes)
            duals[program.bordered] += nodes[program.slots]
        unknowns[program.slots] = 0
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
            clock.latest = partial(program.spread, point.unknowns)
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
    found = program.solve(cautious=False)
    if found is None:
        _diagnose(program.form, program.designs)
        found = program.solve(cautious=True)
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
    if (found := program.solve(cautious=False)) is None:
        return np.nan
    return float(program.functions(program.spread(found.unknowns))[OBJECTIVE])
