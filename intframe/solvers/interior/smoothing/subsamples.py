"""A warm start, from descents on ever larger samples of the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.chunked import mean_squares
from intframe.solvers.interior.ranking import Ranking
from intframe.solvers.interior.smoothing.active_set import ActiveSet
from intframe.solvers.interior.smoothing.bandwidths import Bandwidths, probe_count
from intframe.solvers.interior.smoothing.descent import Descent
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Kind, Term
from intframe.solvers.interior.warm_start import WarmStart

_GROWTH = 8
_FIRST_BANDWIDTH = 0.5


def smoothed_optimum(statement: Statement) -> WarmStart:
    """The smoothed loss's optimum, from the problem's `start` if it has one. It may raise `LinAlgError`."""
    generator, start = np.random.default_rng(0), statement.start
    head = np.zeros(statement.head) if start is None else statement.unknowns(start, 0.0)[: statement.head]
    descent = Descent(statement, head, generator)
    samples = _samples(statement, generator) if start is None else [(len(statement.problem), statement.terms)]
    for number, (rows, terms) in enumerate(samples):
        costs = [term for term in terms if term.kind is not Kind.HARD]
        active_set, rows_each = ActiveSet(statement, terms), rows / statement.head
        # With more rows a step is dearer, and leaving more of them to the interior point is cheaper.
        level = max(1.0, rows_each**0.75 / 30)
        if number:
            bandwidths = descent.influences(costs, rows).at_level(max(level, 0.4 * rows_each**0.5))
        elif start is None:
            distance = statement.side.violation(statement.coefficients(head))
            bandwidths = Bandwidths.constant(costs, _FIRST_BANDWIDTH * max(1.0, distance))
        else:
            margin = _margin_of_rank(6 * level * statement.head, statement, costs, start)
            bandwidths = Bandwidths.constant(costs, margin)
        bandwidths, influences = descent.run(bandwidths, active_set, rows, level)

    # The smoothing's noise averages out over the rows near a kink: error = sqrt(influence * bandwidth).
    triples = zip(costs, influences.values, bandwidths.values, strict=True)
    errors = {term: np.sqrt(influence * np.maximum(influence, h)) for term, influence, h in triples}
    # A hard row has the same error as that row has in a loss.
    shared = next((errors[term] for term in costs if term.kinked and term.rows is None), None)
    in_order = [
        errors.get(term, np.full(len(term), bandwidths.typical, np.float32) if shared is None else shared)
        for term in statement.terms
    ]
    coefficients = statement.coefficients(descent.head)
    return WarmStart(coefficients, in_order, descent.epsilon, descent.duals, active_set.row_duals)


def _samples(statement: Statement, generator: np.random.Generator) -> Iterator[tuple[int, Sequence[Term]]]:
    """Nested samples of the terms with their sizes, ending with all rows.

    Heavy rows are likelier to be drawn, and so are rows with leverage, such as those of rare categories.
    """
    everything, terms = len(statement.problem), statement.terms
    sizes, least = [everything], 25 * statement.head + 1000
    while sizes[0] > 2.5 * least:
        sizes.insert(0, max(least, sizes[0] // _GROWTH))
    if len(sizes) > 1:
        # The axes are orthonormal, so a row's length along random mixes of them measures its leverage.
        lines = generator.standard_normal((probe_count(statement), statement.rank)) @ statement.axes.T
        leverage = mean_squares(statement.problem.design, lines)
        leverage += leverage.mean()
        draws = generator.random(everything, dtype=np.float32)
        for size in sizes[:-1]:
            counts = [max(len(term) * size // everything, 10 * statement.rank) for term in terms]
            yield size, [term.sample(n, leverage, draws) for term, n in zip(terms, counts, strict=True)]
        del leverage, draws
    yield everything, terms


def _margin_of_rank(rows: float, statement: Statement, terms: Sequence[Term], coefficients: Array) -> float:
    """The distance from a kink within which so many rows lie."""
    margins = np.concatenate([Ranking(statement.problem, term, coefficients).margins for term in terms])
    rank = min(int(rows), len(margins) // 2)
    return float(np.clip(np.partition(margins, rank)[rank], 1e-3, _FIRST_BANDWIDTH))
