"""Recognising a row-wise model: its variables fall into small blocks, once a few are set aside.

The coefficients are *shared*, and so is a variable that is in many constraints, such as a threshold. A
constraint on many other variables is *spanning*, such as a limit on a group's mean. What is left falls into
connected components, the blocks: usually one for each row of the data. Only the pattern of the whole matrix
is read, so rows may differ from each other, and names and indices do not matter.
"""

from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from intframe.contract import Indices, Mask
from intframe.solvers.interior import iteration
from intframe.solvers.matrices import LOSS, OBJECTIVE, Functions, Matrix, MatrixForm, diagonal, selection

_MANY = (3, 8, 40)
"""The counts that are tried for what "many" is."""
MAX_BLOCK, MAX_SHARED = 100, 3_000
"""The most unknowns in one block, and outside all blocks. The time is cubic in both."""


@dataclass(frozen=True, eq=False)
class OneSidedForm:
    """Minimise the last function. The `equations` before it are 0, and the others are at most 0.

    Attributes
    ----------
    origins
        The matrix that made the functions from those of the `MatrixForm`.
    is_value
        For each of the first columns, which are the outputs', whether it is a value and not a coefficient.
    """

    functions: Functions
    equations: int
    origins: Matrix
    is_value: Mask

    @classmethod
    def of(cls, form: MatrixForm) -> Self:
        """The model with each constraint and its loss scaled, so that their entries add up to about 1."""
        functions, (lower, upper) = _with_sums_on_coefficients(form), form.limits.T
        factors = abs(functions.left).sum(axis=1) * abs(functions.right).sum(axis=1)
        sizes = abs(functions.linear).sum(axis=1) + abs(functions.weights) @ factors
        sizes[OBJECTIVE] = min(sizes[LOSS] or np.inf, sizes[OBJECTIVE])
        sides = iteration.one_sided(lower, upper)
        rows, limits = np.append(sides.sources, len(sizes) - 1), np.append(sides.limits, 0)
        scales = np.append(sides.signs, 1) / np.where(sizes > 0, sizes, 1.0)[rows]
        origins = diagonal(scales) @ selection(rows, len(sizes))
        is_value = np.concatenate([np.repeat([True, False], design.shape) for design in form.designs])
        return cls(functions.mixed(origins, -scales * limits), sides.equations, origins, is_value)

    @property
    def output_columns(self) -> int:
        return len(self.is_value)

    @property
    def inequalities(self) -> int:
        return len(self.functions.constants) - 1 - self.equations


def _with_sums_on_coefficients(form: MatrixForm) -> Functions:
    """The functions, with any sum of the outputs over many rows written in the coefficients."""
    is_value = np.ones(form.functions.linear.shape[1])
    is_value[form.columns] = 0

    def rewritten(matrix: Matrix) -> Matrix:
        many = abs(matrix.sign()) @ is_value > _MANY[-1]
        if not many.any():
            return matrix
        sums = diagonal(many) @ matrix @ form.expansion @ selection(form.columns, len(is_value))
        return diagonal(~many) @ matrix + sums

    parts = {name: rewritten(getattr(form.functions, name)) for name in ("linear", "left", "right")}
    return replace(form.functions, **parts)


@dataclass(frozen=True, eq=False)
class Blocks:
    """Where each unknown of Newton's equations belongs, apart from the outputs' columns.

    Attributes
    ----------
    inner, sizes
        The columns in blocks, and the size of each one's block.
    shared
        The other columns; and then, counted on from the last column, the constraints that are solved for
        their multipliers. Those are the spanning ones, and equations on shared variables if they are few.
    """

    inner: Indices
    sizes: Indices
    shared: Indices
    max_shared: int

    @classmethod
    def of(cls, form: OneSidedForm) -> Self:
        """The cheapest of a few ways to split a model."""
        functions = form.functions
        factors = abs(functions.left) + abs(functions.right)
        constraints = (abs(functions.linear) + abs(functions.weights) @ factors)[:OBJECTIVE]
        products = factors[np.unique(functions.weights.indices)]
        ties = sparse.vstack([constraints, products], format="csr") != 0
        splits = []
        for many in _MANY:
            splits.append(cls._split(form, ties, many))
            if splits[-1].is_small and len(splits[-1].shared) <= 50:
                break
        small = [each for each in splits if each.is_small]
        return min(small or splits, key=lambda each: each.cost if small else len(each.shared))

    @classmethod
    def _split(cls, form: OneSidedForm, ties: Matrix, many: int) -> Self:
        """`ties` is the pattern of the constraints, and then of the products."""
        rows, columns = np.arange(ties.shape[0]), np.arange(ties.shape[1])
        other, is_constraint = columns >= form.output_columns, rows < form.inequalities + form.equations
        own = other & (np.bincount(ties.indices, minlength=len(columns)) <= many)
        counts, equation = ties @ own.astype(int), is_constraint & (rows >= form.inequalities)
        spanning: Mask = is_constraint & (counts > many)
        if np.count_nonzero(equation & (counts == 0)) <= MAX_BLOCK:
            spanning |= equation & (counts == 0)

        row, column = ties.nonzero()
        local = own[column] & ~spanning[row]
        edges = np.ones(local.sum()), (column[local], len(columns) + row[local])
        labels = connected_components(Matrix(edges, (sum(ties.shape),) * 2), directed=False)[1]
        inner = np.flatnonzero(own)
        sizes = np.bincount(labels[inner])[labels[inner]]
        coefficients = int(np.count_nonzero(~form.is_value))
        most = min(MAX_BLOCK + 5 * coefficients + int(form.is_value.argmin()) // 4, MAX_SHARED - coefficients)
        return cls(inner, sizes, np.flatnonzero(np.append(other & ~own, spanning)), most)

    @property
    def is_small(self) -> bool:
        """Whether the blocks and the shared unknowns are within the limits."""
        return bool(self.sizes.max(initial=0) <= MAX_BLOCK and len(self.shared) <= self.max_shared)

    @property
    def cost(self) -> float:
        """The time of a step, in multiplications of dense algebra. Those in blocks are far slower."""
        return float(100 * np.square(self.sizes).sum() + len(self.shared) ** 3)


_RECOGNISED: WeakKeyDictionary[MatrixForm, tuple[OneSidedForm, Blocks]] = WeakKeyDictionary()


def recognised(form: MatrixForm) -> tuple[OneSidedForm, Blocks]:
    """A model's scaled functions and its blocks, which are found once."""
    if form not in _RECOGNISED:
        _RECOGNISED[form] = (sided := OneSidedForm.of(form)), Blocks.of(sided)
    return _RECOGNISED[form]


def refusal(form: MatrixForm) -> str | None:
    """Why the interior point cannot take a model, or None."""
    reason = form.refusal("quadratic_objective", "quadratic_constraint")
    if reason := reason or getattr(form.model, "needs_vertex", None):
        return reason
    blocks = recognised(form)[1]
    if blocks.max_shared < 0:
        return f"it takes no Pyomo model with more than {MAX_SHARED:,} coefficients"
    if (largest := blocks.sizes.max(initial=0)) > MAX_BLOCK:
        example = form.variables[form.columns.searchsorted(blocks.inner[blocks.sizes.argmax()])].name
        return f"the model ties the rows together: {example} is one of {largest:,} linked variables"
    if not blocks.is_small:
        return f"the model ties the rows together by {len(blocks.shared):,} variables and constraints"
    return None
