"""Coefficients as a statistician reports them: against reference levels, and with standard errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from intframe.contract import Array, Basis, Indices, Problem, Result, Status
from intframe.contract.likelihood import binding_constraints, null_directions, unbounded_directions
from intframe.data.features import Category
from intframe.data.schema import Schema
from intframe.fit.linear import LinearModel, finite
from intframe.fit.scaling import Scaling
from intframe.fit.task import Solution

ErrorKind = Literal["observed information", "sandwich", "bootstrap"]


@dataclass(frozen=True)
class Estimate:
    """One line of a table. A term that others repeat has no value, and a fixed or unbounded one no error."""

    term: str
    value: float | None
    std_error: float | None = None


@dataclass(frozen=True)
class Estimates:
    """A table of estimates, in the data's own units.

    Attributes
    ----------
    lines : tuple of Estimate
        The intercept and the slopes, then those of log sigma if the model has a likelihood.
    kind : str or None
        Where the errors come from; None if there are none.
    groups : int
        The number of groups that the errors allow for, or 0.
    binding : int
        The side constraints that hold with equality.
    slopes : int
        The free parameters beyond those of a constant.
    """

    lines: tuple[Estimate, ...]
    kind: ErrorKind | None = None
    groups: int = 0
    binding: int = 0
    slopes: int = 0

    @classmethod
    def without_errors(cls, schema: Schema, linear: LinearModel, blocks: Sequence[Array]) -> Self:
        """Those of the coefficients, and of any log sigma, in the data's units."""
        lines, terms = [], linear.terms
        families = list(_categories(schema, terms))
        for position, stored in enumerate(blocks):
            block = as_named(linear.basis, stored[None])[0]
            values, kept = block.copy(), np.ones(len(block), bool)
            for levels, reference in families if len(block) > 1 else ():
                values[0] = values[0] + block[reference]
                values[levels] = block[levels] - block[reference]
                kept[reference] = False
            lines += [
                Estimate(_name(terms, position, j), float(values[j])) for j in np.flatnonzero(kept).tolist()
            ]
        return cls(tuple(lines))

    @classmethod
    def with_errors(cls, solution: Solution, covariance: Array, kind: ErrorKind) -> Self:
        """Those of a solve, whose scaled coefficients and log sigma have this covariance."""
        problem, result, terms = solution.problem, solution.result, solution.linear.terms
        references = [reference for _, reference in _categories(solution.schema, terms)]
        # Among collinear columns, reference levels and their products give way first, and then the last.
        named = {terms[j - 1] for j in references}
        order = sorted(
            range(1, 1 + len(terms)), key=lambda j: (named.isdisjoint(terms[j - 1].split("*")), -j)
        )
        folding, aliased = _fold_aliases(null_directions(problem.design), order)
        binding = binding_constraints(problem, result.coefficients[0])
        unbounded, groups = unbounded_directions(problem, result), len(np.unique(problem.groups))

        lines, first, basis = [], 0, solution.linear.basis
        for position, block in enumerate(blocks_of(result)):
            size, scaling = len(block), _scaling_of(solution.scaling, position, len(block))
            own, first = covariance[first : first + size, first : first + size], first + size
            values = as_named(basis, _restored(scaling, (folding[:size, :size] @ block)[None]))[0]
            jacobian = as_named(basis, _restored(replace(scaling, centre=0.0), folding[:size, :size].T)).T
            variances = ((jacobian @ own) * jacobian).sum(axis=1)
            rounding = 1e-14 * np.square(jacobian).sum(axis=1) * own.max() * bool(len(binding))
            drifts = np.abs(jacobian @ unbounded[:, :size].T).sum(axis=1) * (position == 0)
            drifting = drifts > 1e-7 * np.abs(jacobian).sum(axis=1)
            errors = np.sqrt(np.where((variances > rounding) & ~drifting & (groups != 1), variances, np.nan))
            for j in range(size):
                if j not in aliased:
                    lines.append(Estimate(_name(terms, position, j), float(values[j]), finite(errors[j])))
                elif named.isdisjoint(terms[j - 1].split("*")):
                    lines.append(Estimate(_name(terms, position, j), None))
        slopes = free_parameters(problem, result) - len(blocks_of(result))
        return cls(tuple(lines), kind, groups, len(binding), slopes)


def blocks_of(result: Result) -> list[Array]:
    """The coefficients, and then those of log sigma if there are any."""
    return [result.coefficients[0], *([result.error_model.log_scale] if result.error_model else [])]


def as_named(basis: Basis, block: Array) -> Array:
    """(k, 1 + terms) coefficients of the terms as they are named. A lone intercept stays as it is."""
    return basis.as_named(block) if block.shape[1] > 1 else block


def restored_log_scale(scaling: Scaling, log_scale: Array) -> Array:
    """The coefficients of log sigma in the data's own units."""
    return np.asarray(_restored(_scaling_of(scaling, 1, len(log_scale)), log_scale[None])[0])


def free_parameters(problem: Problem, result: Result) -> int:
    """The coefficients that the data determines, less those that binding constraints fix."""
    design, binding = problem.design, binding_constraints(problem, result.coefficients[0])
    rank = _rank(design)
    count = sum(rank if len(block) > 1 else 1 for block in blocks_of(result))
    if len(binding):  # a constraint that only picks among equal fits adds to the rank, and fixes nothing
        count += _rank(np.vstack([design, binding * np.sqrt(len(design))])) - rank - _rank(binding)
    return count


def _rank(matrix: Array) -> int:
    tall = matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T
    return int(tall.shape[1] - len(null_directions(tall)))


def reference_levels(schema: Schema) -> dict[str, str]:
    """Each categorical column's reference level."""
    return {each.column: each.baseline for each in schema.features if isinstance(each, Category)}


def _categories(schema: Schema, terms: Sequence[str]) -> Iterator[tuple[Indices, int]]:
    """For each category whose levels are all terms, their places after the intercept, and its reference's."""
    places, names = {term: j for j, term in enumerate(terms, 1)}, schema.names
    categories = [each for each in schema.features if isinstance(each, Category)]
    for category, (first, after) in zip(categories, schema.dummies, strict=True):
        if all(name in places for name in names[first:after]):
            levels = np.array([places[name] for name in names[first:after]])
            yield levels, int(levels[category.values.index(category.baseline)])


def _name(terms: Sequence[str], block: int, place: int) -> str:
    if block:
        return f"log(sigma):{terms[place - 1]}" if place else "log(sigma)"
    return terms[place - 1] if place else "intercept"


def _scaling_of(scaling: Scaling, block: int, size: int) -> Scaling:
    """A change of the target's unit multiplies the coefficients, and adds to log sigma."""
    if not block:
        return scaling
    return Scaling(
        scaling.means[: size - 1], scaling.deviations[: size - 1], float(np.log(scaling.unit)), 1.0
    )


def _restored(scaling: Scaling, coefficients: Array) -> Array:
    return scaling.restore(
        Result(("",) * len(coefficients), coefficients, 0.0, Status.FEASIBLE, ""), 0
    ).coefficients


def _fold_aliases(null: Array, order: Sequence[int]) -> tuple[Array, set[int]]:
    """The matrix that gives the same fit with a 0 for each redundant column, and those columns.

    This is Gaussian elimination on the null space, with the columns taken in `order`.
    """
    folding, aliased = np.eye(null.shape[1]), set()
    for column in order:
        if np.abs(null[:, column]).max(initial=0.0) > 1e-5:
            pivot = np.abs(null[:, column]).argmax()
            direction = null[pivot] / null[pivot, column]
            folding -= np.outer(direction, folding[column])
            null = np.delete(null - np.outer(null[:, column], direction), pivot, axis=0)
            aliased.add(column)
    return folding, aliased
