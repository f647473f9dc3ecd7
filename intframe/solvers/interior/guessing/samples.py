"""A close guess, from descents on ever larger samples of the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.clock import Clock
from intframe.solvers.interior.guess import Guess
from intframe.solvers.interior.guessing.blur import Blur, probe_count
from intframe.solvers.interior.guessing.descent import Descent
from intframe.solvers.interior.guessing.walls import Walls
from intframe.solvers.interior.passes import mean_squares
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.survey import Survey
from intframe.solvers.interior.terms import Kind, Term

_GROWTH = 8
_FIRST_WIDTH = 0.5


def close_guess(statement: Statement, clock: Clock) -> Guess:
    """A guess that starts from the problem's own `start`, if that is usable. It may raise `LinAlgError`."""
    generator, start = np.random.default_rng(0), statement.start
    head = np.zeros(statement.head) if start is None else statement.unknowns(start, 0.0)[: statement.head]
    descent = Descent(statement, head, generator, clock)
    samples = _samples(statement, generator) if start is None else [(len(statement.problem), statement.terms)]
    for number, (rows, terms) in enumerate(samples):
        costs, walls = [term for term in terms if term.kind is not Kind.HARD], Walls(statement, terms)
        # With more rows a step is dearer, and leaving more of them to the interior point is cheaper.
        level = max(1.0, (rows / statement.head) ** 0.75 / 30)
        if number:
            blur = descent.doubts(costs, rows).at_level(max(level, 0.4 * (rows / statement.head) ** 0.5))
        elif start is None:
            blur = Blur.even(costs, _FIRST_WIDTH)
        else:
            blur = Blur.even(costs, _width_that_blurs(6 * level * statement.head, statement, costs, start))
        blur, doubts = descent.run(blur, walls, rows, level)

    # The blur's noise averages out over the blurred rows, which leaves the geometric mean of the two.
    errors = {
        t: np.sqrt(d * np.maximum(d, w))
        for t, d, w in zip(blur.terms, doubts.widths, blur.widths, strict=True)
    }
    # A hard row is in as much doubt as the same row's cost.
    shared = next((errors[term] for term in blur.terms if term.kinked and term.rows is None), None)
    in_order = [
        errors.get(term, np.full(len(term), blur.usual, np.float32) if shared is None else shared)
        for term in statement.terms
    ]
    return Guess(
        statement.coefficients(descent.head), in_order, descent.rounding, descent.prices, walls.pushes
    )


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


def _width_that_blurs(rows: float, statement: Statement, terms: Sequence[Term], coefficients: Array) -> float:
    """The distance from a kink within which so many rows lie."""
    leads = np.concatenate([Survey(statement.problem, term, coefficients).leads for term in terms])
    rank = min(int(rows), len(leads) // 2)
    return float(np.clip(np.partition(leads, rank)[rank], 1e-3, _FIRST_WIDTH))
