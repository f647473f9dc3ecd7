"""Side constraints, separate penalties and scalars, against the simplex method."""

from dataclasses import replace

import numpy as np
import pytest

from intframe.contract import InfeasibleError, Largest, Penalty, Piece, Piecewise
from support.problems import fan
from support.statements import SHAPES, budget, constrained, fan_rows, rows_of, simplex_optimum, solve, total

INF = np.inf
SOME = (
    (-INF, {(0, 1): 1}, -1.0),
    (0.1, {(0, 2): 0.6, (-1, 3): -0.8}, 0.1),
    (-50, {(-1, 0): 1}, 50),
    (0.05, {(-1, 2): 1}, 0.2),
)


def assert_optimal(statement, rows):
    result = solve(statement, rows)
    found = result.objective + statement.penalty(rows, result.coefficients)
    assert found == pytest.approx(simplex_optimum(statement, rows), rel=1e-7)
    assert statement.violation(rows, result.coefficients) <= 1e-8
    return result


@pytest.mark.parametrize("shape", ["budget", "max_loss", "distance", "boxes"])
@pytest.mark.parametrize("changes", [{}, {"l1": 0.02, "weighted": True}], ids=["plain", "l1"])
def test_inequalities_equations_and_ranges_are_kept_at_the_optimum(shape, changes):
    rows = fan_rows(50, **changes)
    assert_optimal(constrained(SHAPES[shape](rows), rows, *SOME), rows)


@pytest.mark.parametrize(
    "constraints",
    [
        [(0, {(0, 1): 1}, INF), (-INF, {(0, 1): 1}, 0)],
        [(0.2, {(0, 1): 1}, 0.2)] * 2,
        [(0, {(1, j): 1}, 0) for j in (1, 2, 3)],
        [(1000, {(0, 1): 1}, INF)],
        [(0, {}, 0), (-INF, {(0, 1): 1}, 1e12)],
    ],
    ids=["no interior", "repeated", "constant width", "far away", "idle"],
)
def test_degenerate_constraints_are_solved(constraints):
    rows = fan_rows(50)
    assert_optimal(constrained(budget(rows), rows, *constraints), rows)


@pytest.mark.parametrize("count", [200, 3500], ids=["whole", "screened"])
def test_a_dual_is_the_optimums_derivative_by_the_limit(count):
    rows, shift = fan_rows(count, l2=0.05), 1e-4

    def optimum(number, change):
        moved = list(SOME)
        moved[number] = (SOME[number][0] + change, SOME[number][1], SOME[number][2] + change)
        return total(solve(constrained(budget(rows), rows, *moved), rows), rows)

    duals = solve(constrained(budget(rows), rows, *SOME), rows).duals
    for number in 0, 1, 3:
        derivative = (optimum(number, shift) - optimum(number, -shift)) / (2 * shift)
        assert duals[f"c{number}"] == pytest.approx(derivative, abs=2e-4)
    assert duals["c0"] < -0.01
    assert duals["c2"] == 0


@pytest.mark.parametrize("count", [40, 3500], ids=["whole", "screened"])
@pytest.mark.parametrize(
    "constraints",
    [[(1, {(0, 1): 1}, INF), (0, {(0, 1): 1}, 0)], [(-INF, {(1, 0): 1}, -1)], [(5, {(1, 1): 1}, INF)]],
    ids=["each other", "the rows", "the budget"],
)
def test_constraints_that_conflict_are_proved_infeasible(constraints, count):
    rows = fan_rows(count)
    with pytest.raises(InfeasibleError):
        solve(constrained(budget(rows), rows, *constraints), rows)


@pytest.mark.parametrize(("share", "expected"), [(0.8, [0.8, 0.2]), (0.1, [0.5, 0.5])])
def test_copies_of_a_column_get_the_least_slopes_that_keep_a_constraint(share, expected):
    features, target = fan(60, 1)
    plain, twice = rows_of(features, target), rows_of(np.hstack([features, features]), target)
    slope = solve(budget(plain), plain).coefficients[0, 1]
    statement = constrained(budget(twice), twice, (share * abs(slope), {(0, 1): np.sign(slope)}, INF))
    assert solve(statement, twice).coefficients[0, 1:] / slope == pytest.approx(expected, abs=1e-6)


def test_a_violation_counts_side_constraints():
    rows = fan_rows(10)
    statement = constrained(SHAPES["pinball"](rows), rows, (2, {(0, 1): 1}, 2))
    assert statement.violation(rows, np.full((1, 4), 0.5)) == 1.5


@pytest.mark.parametrize("factor", [0, 5])
def test_an_l1_penalty_on_mixes_of_the_outputs(factor):
    rows = fan_rows(50, l1=0.01)
    edges = [Penalty("lower", (1, -0.5)), Penalty("upper", (1, 0.5), factor)]
    assert_optimal(replace(budget(rows), penalties=edges), rows)


@pytest.mark.parametrize("count", [40, 3500], ids=["whole", "screened"])
def test_a_scalar_gives_the_mean_of_the_largest_errors(count):
    """The least over t of t + mean(max(0, error - t)) / 0.2 is the mean of the largest fifth."""
    rows = fan_rows(count)
    excess = Largest([Piece((0, 0)), Piece((1, -1), -rows.y), Piece((-1, -1), rows.y)], factor=5)
    statement = Piecewise(("prediction", "t"), [excess, Largest([Piece((0, 1))])], scalars=1)
    result = solve(statement, rows)
    errors = np.sort(np.abs(rows.y - rows.design @ result.coefficients[0]))
    assert result.objective == pytest.approx(errors[-count // 5 :].mean(), rel=1e-7)
    assert not result.coefficients[1, 1:].any()
    pinned = constrained(replace(statement, scalars=0), rows, *[(0, {(1, j): 1}, 0) for j in (1, 2, 3)])
    assert result.objective == pytest.approx(solve(pinned, rows).objective, rel=1e-7)
