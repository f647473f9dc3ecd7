"""The slope search for an interval: its edges separately, and then jointly. Importing this loads numba.

Let U(k) be the least mean of an upper edge that misses a weight of k, and L(j) that of a negated lower edge.
Edges that do not cross miss different points, so a model that misses a weight of K has a mean width of

    at least   min over k of U(k) + L(K - k),

and just that if the best pair does not cross. The two curves serve every budget and every coverage.

This relaxation leaves a gap if both edges may miss one interval target, if the best pair crosses, or if real
weights were rounded down. `close_gap` deals with these.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple, Self

import numpy as np
import scipy

from intframe.contract import Array, Indices, Mask, Problem
from intframe_plugins.prediction_intervals.exact.rows import IntervalSearch
from intframe_plugins.search.kernel import Rows, Staircase
from intframe_plugins.search.rows import PATIENCE_BEFORE_PROOF, Node, RobustScaling
from intframe_plugins.search.slopes import Edge, Frontier, Workers, cube, enclosing_radius

MAX_JOINT_SLOPES = 3
"""The most independent features for which both edges are searched jointly."""

_EASY_RANK, _EASY_WORK = 7, 3_000
"""With at most this many coefficients an edge, the heuristics wait until this much work is done."""

_UNAFFORDABLE = 2.0
"""The weight of a row that no model may miss."""

_STIFFNESS = 8.0
"""How much a broken side constraint weighs against a residual, in the choice of where to split a box."""

_MAX_LEVEL = 1.5
"""No edge is searched for above this level, where the widest model's two edges add up to about 1."""

_TOLERANCE = 1e-8
"""How near a proved level comes to one that was found."""

_COARSEST, _FINEST = 2.0**-3, 2.0**-6
"""The resolutions at which `_count_misses_once` lists boxes."""

_FINE_GRID, _SHORT_WORK = 12, 300
_MAX_LEAF_CELLS = 30_000_000

_ROUNDING, _WORST_PRECISION = 2e-14, 1e-8
_MAX_TARGET = 1e25
_MAX_UNITS = 2**16


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Whitened features with a weighted mean of 0, and targets less a rough centre, in units of `scale`.

    An edge's mean over the rows is then its intercept, so the slopes have left the objective.

    Attributes
    ----------
    x : ndarray of shape (m, rank)
    upper, lower : ndarray of shape (m,)
        The targets' ends, each moved inwards by its rounding error.
    basis : ndarray of shape (1 + d, 1 + rank)
        Turns an intercept and slopes of `x` into coefficients of the problem's design.
    centre : ndarray of shape (1 + d,)
    precision : float
        The relative error of `x`.
    """

    x: Array
    upper: Array
    lower: Array
    basis: Array
    centre: Array
    scale: float
    precision: float

    @classmethod
    def of(cls, problem: Problem, centre: Array, width: float) -> Self | None:
        """Coordinates around a model, or None if they would lose too many digits for a proof."""
        scaling, mean = RobustScaling(problem), problem.shares @ problem.features
        centred = problem.features - mean
        _, sizes, axes = np.linalg.svd(centred * np.sqrt(problem.shares)[:, None], full_matrices=False)
        # One far row makes the others' differences look like rounding, unless each row is given one length.
        unit_rows = scaling.design / np.linalg.norm(scaling.design, axis=1, keepdims=True)
        rank = int(np.linalg.matrix_rank(unit_rows, rtol=1e-14)) - 1
        if not rank or rank > np.count_nonzero(sizes > 1e-6 * sizes[0]):
            return None
        # Of all whitenings, take the nearest to some of the columns, so that a dummy stays on one axis.
        independent = np.sort(scipy.linalg.qr(axes[:rank], mode="r", pivoting=True)[1][:rank])
        whitening = axes[:rank].T / sizes[:rank] @ scipy.linalg.polar(axes[:rank, independent])[0]
        precision = _ROUNDING * float(sizes[0] * np.linalg.norm(whitening, 2)) + 10 * scaling.precision

        fitted = problem.design @ centre
        upper, lower = problem.upper - fitted, problem.lower - fitted
        error = 1e-15 * (np.abs(problem.design) @ np.abs(centre))
        scale = max(width, float(np.median(np.abs(upper))), 1e-5)
        if precision > _WORST_PRECISION or max(upper.max(), -lower.min()) > _MAX_TARGET * scale:
            return None
        basis = np.block([[np.ones((1, 1)), -mean @ whitening], [np.zeros((len(mean), 1)), whitening]])
        x = centred @ whitening
        return cls(x, (upper - error) / scale, (lower + error) / scale, basis, centre, scale, precision)

    def model(self, upper: Array, negated_lower: Array) -> Array:
        """(2, 1 + d) the centre and the width between two edges, each an intercept and slopes."""
        own = np.array([(upper - negated_lower) / 2, upper + negated_lower])
        centre, width = self.scale * own @ self.basis.T
        return np.array([self.centre + centre, width])


def _rare_groups(problem: Problem, allowance: float) -> Indices:
    """(groups, size) sets of rows that a model could give up whole, but of which some optimum covers one.

    They are the rows on which a column leaves its usual value, as those of a rare category do. Were they all
    missed, that column could move both edges together until one is covered, which changes nothing else.
    Without this, one edge alone could give them up and tilt without limit. Repeats pad the smaller sets.
    """
    groups = []
    for column in () if problem.constraints else problem.features.T:
        values, codes = np.unique(column, return_inverse=True)
        rows = np.flatnonzero(column != values[np.bincount(codes, problem.shares).argmax()])
        points = np.array_equal(problem.lower[rows], problem.upper[rows])
        if points and 0 < problem.shares[rows].sum() <= 2 * allowance:
            groups.append(rows)
    size = max(map(len, groups), default=1)
    return np.array([np.resize(group, size) for group in groups], np.intp).reshape(-1, size)


def _whole_units(problem: Problem, allowance: float) -> float:
    """How many units the total weight is cut into: as few as make each row's whole, or else many."""
    shares = problem.shares / np.where(problem.lower < problem.upper, 2, 1)
    coarsest, most = 1 / shares.min(), _MAX_UNITS / float(np.clip(allowance, 1e-9, 1))
    for units in coarsest * np.arange(1, 13):
        if units <= most and np.allclose(shares * units, np.round(shares * units), rtol=5e-14, atol=0):
            return float(units)
    return min(8 * len(problem) * max(min(allowance, 1) * len(problem), 8), most)


class Endpoints:
    """The targets' distinct ends, as the upper edge (side 0) sees them or, negated, the lower (side 1).

    Both edges can miss one interval target, which must then count once. So while that is possible, half of
    its weight lies on the end further out and half on the other. `outer` and `inner` are their positions.
    """

    def __init__(self, problem: Problem, coordinates: Coordinates, side: int, units: float, groups: Indices):
        upper, lower = coordinates.upper, coordinates.lower
        outer, inner = (-lower, -upper) if side else (upper, lower)
        ends = np.append(outer, np.where(problem.lower == problem.upper, outer, inner))
        points = np.column_stack([np.tile(coordinates.x, (2, 1)), ends])
        points, positions = np.unique(points, axis=0, return_inverse=True)
        self.outer, self.inner = positions.reshape(2, -1)
        self._halves = np.tile(problem.shares * units / 2, 2)
        columns, y = points[:, :-1].T.copy(), points[:, -1].copy()
        self._rows = Rows(columns, y, np.zeros(len(y)), 0, self.outer[groups], coordinates.precision)

    def rows(self, twice: Mask | bool = True) -> Rows:
        """The rows, where those in `twice` may be missed by both edges. Rounding a weight down is safe."""
        positions = np.append(self.outer, np.where(twice, self.inner, self.outer))
        weights = np.bincount(positions, self._halves, len(self._rows.y))
        return self._rows._replace(weights=np.floor(weights * (1 + 1e-13)))


class Claim(NamedTuple):
    """That no model which misses at most `cap` units of weight is narrower than `width`."""

    cap: int
    width: float


@dataclass(frozen=True, eq=False)
class Curves:
    """U and L for one table, with the total weight cut into `units`.

    They run from 0 to `max_weight`. That is -1, and there are no `edges`, if the slopes are unbounded.
    """

    coordinates: Coordinates
    units: float
    max_weight: int
    ends: Sequence[Endpoints]
    edges: Sequence[Edge]

    @classmethod
    def start(
        cls, search: IntervalSearch, allowance: float, coordinates: Coordinates, workers: Workers
    ) -> Self:
        """The curves up to this share of the rows, or as far as they are bounded, with nothing proved."""
        problem = search.problem
        units, groups = _whole_units(problem, allowance), _rare_groups(problem, allowance)
        ends = [Endpoints(problem, coordinates, side, units, groups) for side in range(2)]
        # U(k) is minus infinity once k reaches the halfspace depth of the features' mean.
        weight = math.floor((allowance if problem.budget is None else min(allowance, 0.5)) * units)
        while weight >= 0:
            radius = max(enclosing_radius(side.rows(), weight, _MAX_LEVEL, workers) for side in ends)
            if radius < math.inf:
                edges = [Edge(side.rows(), weight, radius, workers) for side in ends]
                return cls(coordinates, units, weight, ends, edges)
            weight = -1 if problem.budget is None else math.ceil(0.8 * weight) - 1
        return cls(coordinates, units, -1, ends, [])

    def claim(self, search: IntervalSearch) -> Claim:
        """The claim that makes the search's best model optimal."""
        return Claim(math.floor(search.allowance * self.units), search.cutoff() / self.coordinates.scale)

    def bound(self, search: IntervalSearch) -> tuple[float, bool]:
        """A lower bound on the objective of any better model, and whether it shows that there is none."""
        (cap, width), (upper, lower) = self.claim(search), (edge.proved for edge in self.edges)
        if search.problem.budget is None:
            least = float(_widths(upper, lower, cap).min())
            return least * self.coordinates.scale, least >= width
        weight = _least_weight(upper, lower, width)
        return weight / self.units, weight > cap

    def best_pair(self, search: IntervalSearch) -> tuple[Array, Array] | None:
        """The best pair of known edges, if it would beat the search's model were crossing allowed."""
        (cap, width), (upper, lower) = self.claim(search), self.edges
        if search.problem.budget is not None:
            cap = min(cap, _least_weight(upper.best, lower.best, width))
        if not 0 <= cap <= self.max_weight:
            return None
        widths = _widths(upper.best, lower.best, cap)
        k = int(widths.argmin())
        return (upper.at(k), lower.at(cap - k)) if widths[k] < width else None

    def advance(self, searches: Sequence[IntervalSearch], gap: float | None) -> None:
        """Raise each search's bound to within a gap of the best pair of edges, even if that crosses.

        With no gap, find U and L exactly wherever a pair could beat a search's model. That raises no
        bound, since the curves may be those of one branch.
        """
        while True:
            before = np.array([edge.proved for edge in self.edges])
            for side, edge in enumerate(self.edges):
                edge.search(partial(self._levels, side, searches, gap))
            if np.array_equal(before, [edge.proved for edge in self.edges]):
                return

    def _claims(self, searches: Sequence[IntervalSearch], gap: float | None) -> Iterator[Claim]:
        """Give each search its best pair and its bound, and yield what is still to be proved for it."""
        for search in searches:
            if pair := self.best_pair(search):
                search.offer(self.coordinates.model(*pair))
            if not search.done and gap is not None:
                bound, search.proved = self.bound(search)
                search.raise_bound(bound)
            if not search.done:
                yield from [self.claim(search)] if gap is None else self._claim_within(search, gap)

    def _claim_within(self, search: IntervalSearch, gap: float) -> list[Claim]:
        """The claim within a gap of the strongest that no pair of known edges refutes, if any."""
        (cap, width), (upper, lower) = self.claim(search), self.edges
        if search.problem.budget is not None:
            cap = min(cap, _least_weight(upper.best, lower.best, width) - 1, self.max_weight)
            return [Claim(math.ceil((cap + 1) * (1 - gap)) - 1, width)] if cap >= 0 else []
        narrowest = float(_widths(upper.best, lower.best, cap).min())
        return [Claim(cap, min(width, narrowest) * (1 - gap))] if narrowest > 0 else []

    def _levels(self, side: int, searches: Sequence[IntervalSearch], gap: float | None) -> Array:
        """The levels that one edge has to prove for the searches' claims.

        At each split of the weight, the best pair is wider than the claim by some slack. The edge proves
        what the other's bound leaves to be proved if that is easy, and otherwise takes half of the slack.
        """
        edge, other = self.edges[side], self.edges[1 - side]
        levels = np.full(self.max_weight + 1, -np.inf)
        for cap, width in self._claims(searches, gap):
            width += 1e-13
            own = np.minimum(edge.best[: cap + 1], _MAX_LEVEL)
            slack = own + np.minimum(other.best[cap::-1], _MAX_LEVEL) - width
            rest, half = width - other.proved[cap::-1], own - np.maximum(slack / 2, _TOLERANCE)
            half[half <= edge.proved[: cap + 1] + _TOLERANCE / 4] = -np.inf
            wanted = np.where(rest <= own - np.maximum(slack / 4, _TOLERANCE / 2), rest, half)
            levels[: cap + 1] = np.maximum(levels[: cap + 1], wanted)
        return levels

    def levels_to_beat(self, search: IntervalSearch) -> list[Array] | None:
        """For each side, levels that its edge of any better model is under; None if they are out of range."""
        (cap, width), sides = self.claim(search), []
        for edge, other in zip(self.edges, self.edges[::-1], strict=True):
            levels = np.full(self.max_weight + 1, -np.inf)
            levels[: cap + 1] = width - other.proved[cap::-1]
            sides.append(np.where(levels > edge.proved, levels, -np.inf))
        return sides if np.max(sides) <= _MAX_LEVEL else None


def _widths(upper: Array, lower: Array, cap: int) -> Array:
    """U(k) + L(cap - k) for each k."""
    return upper[: cap + 1] + lower[cap::-1]


def _least_weight(upper: Array, lower: Array, width: float) -> int:
    """The least k + j with U(k) + L(j) under the width, or one more than the curves reach."""
    weights = np.arange(len(upper)) + np.searchsorted(-lower, upper - width, side="right")
    return int(weights.min())


def search_separately(searches: Sequence[IntervalSearch]) -> Curves | None:
    """Prove all that holds for edges that may cross, for all these goals on one table at once.

    None if the features are too ill-conditioned, or if it takes longer than the row search is expected to.
    """
    first = searches[0]
    # An easy proof finds the optimum sooner than any heuristic. A hard one may never get to it.
    for search in searches if first.rank > _EASY_RANK else ():
        search.improve(PATIENCE_BEFORE_PROOF // len(searches))
        search.bound_by_conflicts()
    width = max(each.value if each.problem.budget is None else each.problem.budget for each in searches)
    coordinates = Coordinates.of(first.problem, first.coefficients[0], width)
    if coordinates is None or all(search.done for search in searches):
        return None
    for search in searches:
        search.solver = "slope-search" if search.solver == "row-search" else search.solver
    with first.work_limit(2 * _EASY_WORK + max(search.tree_size() for search in searches)):
        allowance = max(search.allowance for search in searches)
        curves = Curves.start(searches[-1], allowance, coordinates, _workers(first))
        for gap in _gaps(first) if curves.edges else ():
            curves.advance(searches, gap)
            for search in searches if first.work > _EASY_WORK else ():
                search.improve(2)
        return curves
    return None


def close_gap(search: IntervalSearch, curves: Curves) -> None:
    """Finish a proof for which the separate edges are not enough, as where the best pair crosses."""
    search.improve()
    slopes = curves.coordinates.x.shape[1]
    # A model that need cover only a few rows can tilt without limit, which the joint search cannot bound.
    joint = slopes <= MAX_JOINT_SLOPES and search.max_misses + search.rank < len(search.problem)
    with search.work_limit(2 * _EASY_WORK + search.tree_size()):
        if curves.claim(search).cap <= curves.max_weight and not search.done:
            for edge in curves.edges:
                edge.workers = _workers(search)
            curves = _count_misses_once(search, curves)
            # The joint search always ends, so it takes over after about the work that it would need.
            # Only it knows the side constraints, so with those it comes sooner.
            work = (8 if search.problem.constraints else 30) ** slopes * (1 + len(search.problem) / 200)
            with search.work_limit(work if joint else math.inf):
                _branch_on_crossings(search, curves)
        if joint and not search.done:
            _search_jointly(search, curves.coordinates)


def _workers(search: IntervalSearch) -> Workers:
    return Workers(search.session.jobs if search.session else 1, search.checkpoint)


def _gaps(search: IntervalSearch) -> Iterator[float]:
    """Falling gaps to prove. Each pass costs some times the last, so a time limit leaves a strong bound."""
    gap, power = 0.3, 1 if search.problem.budget is None else 3  # Misses change thrice as fast as the width.
    while gap > 4 / len(search.problem) and gap * power > 1.5 * search.gap:
        yield 1 - (1 - gap) ** power
        gap /= 3
    yield search.gap * 0.999


def _count_misses_once(search: IntervalSearch, curves: Curves) -> Curves:
    """The curves with full weight on each interval target that no better model misses on both sides."""
    coordinates, resolution = curves.coordinates, _COARSEST
    twice = search.problem.lower < search.problem.upper
    if twice.any() and curves.levels_to_beat(search) is None:
        curves.advance([search], None)
    while resolution >= _FINEST and twice.any() and not search.done:
        levels, before = curves.levels_to_beat(search), np.count_nonzero(twice)
        if levels is None:
            break
        upper, lower = (curves.edges[s].lowest_values(levels[s], coordinates.x, resolution) for s in range(2))
        twice &= (upper < coordinates.upper + 1e-6) & (lower < 1e-6 - coordinates.lower)
        pairs = zip(curves.edges, curves.ends, strict=True)
        edges = [edge.with_rows(ends.rows(twice)) for edge, ends in pairs]
        curves = replace(curves, edges=edges)
        # The higher bound leaves fewer edges that could win, and so fewer such rows the next time.
        curves.advance([search], resolution / 8 if twice.mean() > 0.2 else 0)
        resolution /= 2 if np.count_nonzero(twice) > 0.8 * before else 1
    return curves


def _branch_on_crossings(search: IntervalSearch, root: Curves) -> None:
    """Branch and bound, the least bound first, until the best pair of edges no longer crosses."""
    order = count()
    heap = [(search.bound, next(order), root)]
    while heap and not search.done:
        bound, _, curves = heapq.heappop(heap)
        search.raise_bound(bound)
        curves.advance([search], None)
        bound, pruned = curves.bound(search)
        children = [] if pruned else _children(search, curves)
        # On a fine grid of weights a node is slow, so a short attempt to do without children pays.
        if not pruned and (not children or curves.units > _FINE_GRID * len(search.problem)):
            with search.work_limit(_SHORT_WORK if children else math.inf):
                pruned = _refit_pairs(search, curves)
        if not pruned and not children:
            return
        for child in () if pruned else children:
            heapq.heappush(heap, (bound, next(order), child))
    search.proved = search.proved or not heap


def _children(search: IntervalSearch, curves: Curves) -> list[Curves]:
    """The two cases at the row where the best pair crosses the most; none if it does not cross.

    Take a value between the two edges there. Edges in order have the upper one above that value or the lower
    one below it. Either case is one more row for an edge to keep.
    """
    pair, x = curves.best_pair(search), curves.coordinates.x
    if pair is None or search.problem.constraints:
        return []
    upper, negated_lower = (edge[0] + x @ edge[1:] for edge in pair)
    row = int(np.argmin(upper + negated_lower))
    if upper[row] + negated_lower[row] >= -1e-6:
        return []
    between, (above, below) = (upper[row] - negated_lower[row]) / 2, curves.edges
    cases = [above.keeping(x[row], between), below], [above, below.keeping(x[row], -between)]
    return [replace(curves, edges=edges) for edges in cases]


def _refit_pairs(search: IntervalSearch, curves: Curves) -> bool:
    """List each side's edges that a better model could have, and give their pairs to the row search.

    Returns whether that proves that the curves hold no better model.
    """
    levels = curves.levels_to_beat(search)
    uppers = levels and _missed_sets(search, curves, 0, levels[0])
    lowers = levels and uppers and _missed_sets(search, curves, 1, levels[1])
    if not uppers or not lowers:
        return False
    shares, (lower_missed, lower_bounds) = search.problem.shares, lowers
    lower_costs, points = lower_missed @ shares, search.problem.lower == search.problem.upper

    def roots() -> Iterator[Node]:
        for missed, bound in zip(*uppers, strict=True):
            search.checkpoint(0)
            # An interval target may be among the lower edge's misses too, so it is not yet counted.
            affordable = shares @ (missed & points) + lower_costs <= search.allowance
            unions = missed | lower_missed[affordable & (bound + lower_bounds < search.cutoff())]
            yield from map(Node.giving_up, unions[unions @ shares <= search.allowance])

    return search.branch_and_bound(roots())


def _missed_sets(
    search: IntervalSearch, curves: Curves, side: int, levels: Array
) -> tuple[Mask, Array] | None:
    """Sets of rows, of which each edge under the levels misses one, and a bound on those edges' mean.

    None if there are too many to hold.
    """
    bounds, m = dict[bytes, float](), len(search.problem)
    for leaves in curves.edges[side].below(levels):
        for missed, bound in zip(leaves.missed[:, curves.ends[side].outer], leaves.bounds, strict=True):
            bounds[missed.tobytes()] = min(bound, bounds.get(missed.tobytes(), math.inf))
        search.checkpoint(len(leaves.bounds) / 20)
        if len(bounds) * m > _MAX_LEAF_CELLS:
            return None
    sets = np.frombuffer(b"".join(bounds), bool).reshape(-1, m)
    return sets, curves.coordinates.scale * np.fromiter(bounds.values(), float)


def _search_jointly(search: IntervalSearch, coordinates: Coordinates) -> None:
    """Search both edges together, to within each gap in turn, unless the slopes are unbounded.

    The "slopes" are those of both edges and the centre's mean, and the level is half the mean width.
    The row search finishes each leaf, which is a set of missed rows.
    """
    problem, workers, m = search.problem, _workers(search), len(search.problem)

    def step(gap: float) -> tuple[float, float]:
        cap, level = search.allowance, search.cutoff() / coordinates.scale / 2
        return (cap, level * (1 - gap)) if problem.budget is None else (cap * (1 - gap), level)

    def bound(gap: float) -> float:
        return (1 - gap) * (search.cutoff() if problem.budget is None else search.allowance)

    rows = _joint_rows(problem, coordinates, *step(0))
    radius = enclosing_radius(rows, *step(0), workers)
    for gap in _gaps(search) if radius < np.inf else ():
        if search.done or search.bound >= bound(gap):
            continue
        rows = _joint_rows(problem, coordinates, *step(gap))
        frontier = Frontier(rows, Staircase.step(*step(gap)), cube(len(rows.columns), radius), workers)
        for leaves in frontier.leaves():
            missed = leaves.missed[:, : 2 * m : 2] | leaves.missed[:, 1 : 2 * m : 2]
            if not search.branch_and_bound(map(Node.giving_up, missed)) or search.done:
                return
            frontier.steps = Staircase.step(*step(gap))
            if problem.constraints:  # Their rows are set against the level, and would now cut off too much.
                frontier.rows = _joint_rows(problem, coordinates, *step(gap))
        search.proved = not gap
        search.raise_bound(bound(gap))


def _joint_rows(problem: Problem, coordinates: Coordinates, cap: float, level: float) -> Rows:
    """Rows 2i and 2i + 1 are row i against the two edges. The rest must hold, and come twice if paired."""
    x, paired = coordinates.x, int((problem.lower < problem.upper).any())
    ones, zeros, distinct = np.ones((len(x), 1)), np.zeros_like(x), np.unique(x, axis=0)
    above = np.column_stack([x, zeros, ones, coordinates.upper])
    below = np.column_stack([zeros, x, -ones, -coordinates.lower])
    in_order = np.column_stack([distinct / 2, distinct / 2, np.zeros((len(distinct), 2))])
    hard = np.vstack([in_order, *_side_constraints(problem, coordinates, level)]).repeat(1 + paired, axis=0)
    lines = np.vstack([np.stack([above, below], axis=1).reshape(2 * len(x), -1), hard])
    # Edges in order cannot both miss a point. They can both miss an interval, which must then count once.
    weights = np.append(problem.shares.repeat(2) / (1 + paired), np.full(len(hard), _UNAFFORDABLE))
    groups = 2 * _rare_groups(problem, cap)
    columns, y = lines[:, :-1].T.copy(), lines[:, -1].copy()
    return Rows(columns, y, weights, paired, np.vstack([groups, groups + 1]), coordinates.precision)


def _side_constraints(problem: Problem, coordinates: Coordinates, level: float) -> list[Array]:
    """Rows whose residual reaches the level only where no width up to twice the level keeps a constraint."""
    constraints, rank = problem.constraints, coordinates.x.shape[1]
    if constraints is None or rank < len(problem.names):  # Or a coefficient could move, and no edge with it.
        return []
    origin = constraints.values(coordinates.model(*np.zeros((2, rank + 1))))
    units = np.eye(2 * rank + 2).reshape(-1, 2, rank + 1)
    rates = np.array([constraints.values(coordinates.model(*unit)) - origin for unit in units]).T
    upper, lower = rates[:, : rank + 1], rates[:, rank + 1 :]
    matrix = np.column_stack([upper[:, 1:], lower[:, 1:], upper[:, 0] - lower[:, 0]])
    lines = []
    for sign, limits in (1, constraints.upper), (-1, constraints.lower):
        room = sign * (limits - origin) + np.maximum(-sign * (upper[:, 0] + lower[:, 0]) * level, 0) + 1e-9
        factor = _STIFFNESS / np.linalg.norm(rates, axis=1)
        line = np.column_stack([-sign * factor[:, None] * matrix, level - factor * room])
        lines.append(line[np.isfinite(limits)])
    return lines
