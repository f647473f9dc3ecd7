"""Coefficients as a statistician reports them: against reference levels, and with their covariance.

Every confidence limit and Wald test follows from `Estimates.root`, and every limit from `Limits`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from intframe.contract import Array, Basis, Indices, InputError, Problem, Result, setting
from intframe.contract.errors import note
from intframe.contract.likelihood import ErrorKind, binding_constraints, null_directions, unbounded_directions
from intframe.data.features import Category, spans
from intframe.data.schema import Schema
from intframe.fit.model import LinearModel, finite
from intframe.fit.task import Solution

KINDS: dict[str, ErrorKind] = {"model": "observed information", "robust": "sandwich"}
"""The kinds of errors that a user can ask for."""

Change = Callable[[Array], Array]
"""From the true sigma over its estimate, to the (m,) changes of some quantities."""

MOST_COVARIED = 1_000
"""A model of more coefficients keeps only their standard errors. The covariances of so many take 16 MB."""
_FEWEST_GROUPS = 8
"""Fewer get no limits or tests. In simulations, 95% limits held as little as 88% on six, and 74% on three."""
_GROUP_ALLOWANCE = 7
"""G groups give the variance of log sigma from fourth moments, which are too small in most samples, and
most so where sigma is. For large groups, simulations call for a factor of 1 + 7 / (G - 1)."""
_STEP = 1e-5
"""That of a numerical derivative by log sigma."""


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
    rows : int
        The observations that were fitted. Format 2 did not keep them.
    places : tuple of int
        That of each line among all the coefficients and then those of log sigma, reference levels included.
    roots : dict
        For each kind of errors, the lower triangle of `root`, row by row, as little-endian doubles. Formats
        1 and 2 did not keep them.
    """

    lines: tuple[Estimate, ...]
    kind: ErrorKind | None = None
    groups: int = 0
    binding: int = 0
    slopes: int = 0
    rows: int = 0
    places: tuple[int, ...] = ()
    roots: dict[ErrorKind, bytes] = field(default_factory=dict)

    @classmethod
    def without_errors(cls, schema: Schema, linear: LinearModel, blocks: Sequence[Array]) -> Self:
        """Those of the coefficients, and of any log sigma, in the data's units."""
        lines, terms = [], linear.terms
        for position, stored in enumerate(blocks):
            values, kept = as_named(linear.basis, stored[None])[0].copy(), np.ones(len(stored), bool)
            for levels, reference in categories(schema, terms) if len(stored) > 1 else ():
                values[0] += values[reference]
                values[levels] -= values[reference]
                kept[reference] = False
            lines += [Estimate(_name(terms, position, j), float(v)) for j, v in enumerate(values) if kept[j]]
        return cls(tuple(lines))

    @classmethod
    def with_errors(cls, solution: Solution, covariances: Mapping[ErrorKind, Array]) -> Self:
        """Those of a solve, whose scaled coefficients and log sigma have these covariances.

        The first kind is the one that the table shows unless another is asked for.
        """
        problem, result, terms = solution.problem, solution.result, solution.linear.terms
        references = {terms[reference - 1] for _, reference in categories(solution.split.schema, terms)}
        shown = [True, *(references.isdisjoint(term.split("*")) for term in terms)]
        # Among collinear columns, reference levels and their products give way first, and then the last.
        order = sorted(range(1, len(shown)), key=lambda j: (shown[j], -j))
        folding, aliased = _fold_aliases(null_directions(problem.design), order)

        blocks, basis, lines, places = blocks_of(result), solution.linear.basis, [], []
        jacobian = np.zeros((sum(map(len, blocks)),) * 2)
        for position, block in enumerate(blocks):
            size, first = len(block), position * len(shown)
            slope, shift = solution.scaling.unscaling(size, of_log_sigma=position > 0)
            own = slice(first, first + size)
            jacobian[own, own] = as_named(basis, (slope @ folding[:size, :size]).T).T
            values = (jacobian[own, own] @ block + shift).tolist()
            kept = [j for j in range(size) if shown[j] or j not in aliased]
            lines += [Estimate(_name(terms, position, j), None if j in aliased else values[j]) for j in kept]
            places += [first + j for j in kept]

        jacobian, groups = jacobian[places], len(np.unique(problem.groups))
        drifts = np.abs(jacobian[:, : len(shown)] @ unbounded_directions(problem, result).T).sum(axis=1)
        unknown = drifts > 1e-7 * np.abs(jacobian).sum(axis=1)
        binding, roots = len(binding_constraints(problem, result.coefficients[0])), {}
        for kind, covariance in covariances.items():
            root = _root(jacobian, covariance, constrained=bool(binding))
            root[unknown | (groups == 1 and kind != KINDS["model"])] = np.nan
            roots[kind] = root[np.tril_indices(len(root))].astype("<f8").tobytes()
        slopes = free_parameters(problem, result) - len(blocks)
        kind, rows = next(iter(roots)), solution.rows.units()
        found = cls((), kind, groups, binding, slopes, rows, tuple(places), roots)
        pairs = zip(lines, np.linalg.norm(found.root, axis=1), strict=True)
        lines = [replace(line, std_error=finite(error) or None) for line, error in pairs]
        return replace(found, lines=tuple(lines), roots=roots if len(lines) <= MOST_COVARIED else {})

    def using(self, errors: str | None) -> Self:
        """The same estimates with "model" or "robust" errors, or their own. They must have a covariance."""
        if errors not in (None, *KINDS):
            raise InputError(f"{setting('errors')} must be model or robust, not {errors!r}.")
        kind = KINDS[errors] if errors else self.kind
        if kind not in self.roots:
            reason = "it was saved in format 1 or 2. Fit it again"
            if len(self.lines) > MOST_COVARIED:
                reason = f"it has more than {MOST_COVARIED:,} coefficients. Fit fewer"
            elif self.roots:
                reason = f"its errors are of another kind. Leave out {setting('errors')}"
            raise InputError(f"The model holds no covariance for this, because {reason}.")
        return replace(self, kind=kind, groups=0 if kind == KINDS["model"] else self.groups)

    @property
    def few_groups(self) -> bool:
        """Whether there are errors, but from too few groups for limits to hold their level."""
        return 1 < self.groups < _FEWEST_GROUPS

    @cached_property
    def values(self) -> Array:
        """(lines,) NaN for a term that others repeat."""
        return np.array([line.value for line in self.lines], float)

    @cached_property
    def root(self) -> Array:
        """(lines, lines) R, where R R' is the covariance. A fixed estimate has 0s, and an unbounded one NaNs.

        Unlike the covariance itself, it keeps the digits of a prediction from a feature far from 0. Where
        only the standard errors were kept, it is their diagonal.
        """
        if self.kind not in self.roots:
            return np.diag(np.array([line.std_error for line in self.lines], float))
        root = np.zeros((len(self.places),) * 2)
        root[np.tril_indices(len(root))] = np.frombuffer(self.roots[self.kind], "<f8")
        return root

    def errors_of(self, gradients: Array) -> Array:
        """(m,) the standard errors of quantities that have these (m, lines) derivatives by the estimates."""
        sizes = np.linalg.norm(self.root, axis=1)
        errors = np.linalg.norm(gradients @ np.nan_to_num(self.root), axis=1)
        errors[errors < 1e-13 * np.abs(gradients) @ np.nan_to_num(sizes)] = 0  # A constraint fixes it.
        return np.where((np.abs(gradients[:, np.isnan(sizes)]) > 1e-9).any(axis=1), np.nan, errors)

    def p_value(self, statistic: float, df: int) -> float:
        """That of a chi-squared statistic. With G groups it is Hotelling's, on G - df degrees of freedom.

        That is exact for means of equal groups, whose sandwich divides by G. Too few groups give NaN.
        """
        if self.groups < _FEWEST_GROUPS:
            return np.nan if self.groups else float(scipy.special.chdtrc(df, statistic))
        return float(scipy.special.fdtrc(df, self.groups - df, statistic * (1 / df - 1 / self.groups)))


@dataclass(frozen=True, eq=False)
class Limits:
    """Confidence limits for m quantities, by one rule that holds on few rows and tends to Wald's on many.

    Let r be the true sigma over its estimate. A quantity's error has one part that goes with r, and a rest.

    - r squared is taken as ``size / chi-squared(size * share)``. A complete normal sample of `size` rows
      knows sigma as well as the fit does, and `share` is that of the rows which the coefficients leave over.
    - The rest is Student's t. Its degrees of freedom are the harmonic mean of sigma's and the rows'.

    On each side, the two distances from the median are added in squares (MOVER; Zou and Donner, 2008). For
    complete normal rows that gives the t limits of least squares, and the chi-squared limits of sigma.

    Attributes
    ----------
    slope : ndarray of shape (m,)
        That of each estimate's regression on the estimate of log sigma.
    rest : ndarray of shape (m,)
        The standard error that this leaves.
    size : ndarray of shape (m,)
    share : float
    estimates : Estimates
    wald : bool
        Give the limits of the delta method instead, as survreg does.
    """

    slope: Array
    rest: Array
    size: Array
    share: float
    estimates: Estimates
    wald: bool

    @classmethod
    def of(cls, estimates: Estimates, gradients: Array, of_sigma: Array, wald: bool) -> Self:
        """Those of quantities that have these (m, lines) derivatives, as log sigma has those `of_sigma`."""
        # A slope of log sigma counts three times, since its error also gives the rows the wrong weights.
        slopes = estimates.slopes + 2 * sum(line.term.startswith("log(sigma):") for line in estimates.lines)
        used = max((1 + slopes) / estimates.rows, 1 / (estimates.groups or np.inf))
        share, scale = max(1 - used, 1 / estimates.rows), 1.0
        if estimates.kind == KINDS["robust"] and "jackknife" in estimates.roots and not wald:
            # The jackknife has already allowed for the share, and twice over.
            estimates, scale = replace(estimates, kind="jackknife"), share
        root = np.nan_to_num(estimates.root)
        variance = np.maximum(np.square(of_sigma @ root).sum(axis=-1), 1e-16)
        slope = np.sum((gradients @ root) * (of_sigma @ root), axis=1) / variance
        rest = estimates.errors_of(gradients - slope[:, None] * of_sigma)
        if estimates.few_groups:
            found = "Wald's limits are too narrow" if wald else "the limits and p-values are left blank"
            note(f"Limits need at least {_FEWEST_GROUPS} groups. With only {estimates.groups}, {found}.")
            rest = rest if wald else np.nan * rest
        elif (groups := estimates.groups) > 1 and not wald:
            variance = variance * (1 + _GROUP_ALLOWANCE * (1 - groups / estimates.rows) / (groups - 1))
        size = np.ones(len(slope)) / (2 * scale**2 * variance)
        return cls(slope, scale * rest, size, share, estimates, wald)

    @np.errstate(all="ignore")
    def distances(self, tail: Array | float, change: Change, in_sigmas: bool = False) -> Array:
        """(2, m) from each estimate to its lower and its upper limit, each of which leaves this `tail`.

        A quantity that is counted `in_sigmas` has a rest of known spread, unless that comes from groups.
        """
        from scipy.special import gammainccinv, gammaincinv, ndtri, stdtrit

        if self.wald:
            by_sigma = (change(np.array(1 + _STEP)) - change(np.array(1 - _STEP))) / (2 * _STEP)
            return np.outer([1, -1], ndtri(tail) * np.hypot(self.rest, by_sigma / np.sqrt(2 * self.size)))
        groups, df = self.estimates.groups, self.size * self.share
        most = max(groups - 1, 1) if groups else self.estimates.rows * self.share
        critical = stdtrit(2 / (1 / most + 1 / np.minimum(df, most)), tail) / np.sqrt(self.share)
        rest = self.rest * (ndtri(tail) if in_sigmas and not groups else critical)
        halves = gammainccinv(df / 2, tail), gammaincinv(df / 2, 0.5), gammaincinv(df / 2, tail)
        changes = np.array([change(np.sqrt(self.size / 2 / half)) for half in halves])
        median = np.where(np.isinf(changes[1]), 0.0, changes[1])
        below, above = median - changes.min(axis=0), changes.max(axis=0) - median
        return np.array([median - np.hypot(rest, below), median + np.hypot(rest, above)])

    def p_values(self, values: Array, change: Change) -> Array:
        """(m,) 1 less the level at which a limit reaches 0, by bisection. So tests agree with limits."""
        low, high = np.full(len(values), -700.0), np.full(len(values), np.log(0.5))
        for _ in range(40):
            lower, upper = values + self.distances(np.exp(middle := (low + high) / 2), change)
            rejected = (lower > 0) | (upper < 0)
            low, high = np.where(rejected, low, middle), np.where(rejected, middle, high)
        return np.where(np.isnan(lower), np.nan, 2 * np.exp(high))


def _root(jacobian: Array, covariance: Array, constrained: bool) -> Array:
    """The lower triangular root of ``jacobian @ covariance @ jacobian.T``, which may be singular."""
    sizes = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    variances, axes = np.linalg.eigh(covariance / sizes / sizes[:, None])
    root = jacobian @ (sizes[:, None] * axes * np.sqrt(np.where(variances > 1e-13, variances, 0)))
    rounding = 1e-7 * np.linalg.norm(jacobian, axis=1) * sizes.max() * constrained
    root[np.linalg.norm(root, axis=1) < rounding] = 0
    return np.asarray(np.linalg.qr(root.T, "r")).T


def blocks_of(result: Result) -> list[Array]:
    """The coefficients, and then those of log sigma if there are any."""
    return [result.coefficients[0], *([result.error_model.log_scale] if result.error_model else [])]


def as_named(basis: Basis, block: Array) -> Array:
    """(k, 1 + terms) coefficients of the terms as they are named. A lone intercept stays as it is."""
    return basis.as_named(block) if block.shape[1] > 1 else block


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


def categories(schema: Schema, terms: Sequence[str]) -> Iterator[tuple[Indices, int]]:
    """For each category whose levels are all terms, their places after the intercept, and its reference's."""
    places, names = {term: j for j, term in enumerate(terms, 1)}, schema.names
    for category, own in spans(schema.features):
        if isinstance(category, Category) and all(name in places for name in names[own]):
            levels = np.array([places[name] for name in names[own]])
            yield levels, int(levels[category.values.index(category.baseline)])


def _name(terms: Sequence[str], block: int, place: int) -> str:
    if block:
        return f"log(sigma):{terms[place - 1]}" if place else "log(sigma)"
    return terms[place - 1] if place else "intercept"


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
