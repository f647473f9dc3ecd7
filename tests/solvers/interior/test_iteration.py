"""The steps of the iteration, and its last digits."""

from dataclasses import replace

import pytest

from intframe.solvers.interior.newton import Start, solve_program
from intframe.solvers.interior.program import KeptRows, Program
from intframe.solvers.interior.standard_form import StandardForm
from support.statements import SHAPES, fan_rows


def solved(shape, rows, steps, cautious=False):
    form = StandardForm(SHAPES[shape](rows), rows)
    program = Program(form, list(map(KeptRows.everything, form.terms)))
    return solve_program(program, replace(Start.cold(form), cautious=cautious), steps)


@pytest.mark.parametrize("shape", SHAPES)
def test_whole_dual_steps_end_where_cautious_steps_do(shape):
    rows = fan_rows(300, l1=0.01, l2=0.01)
    usual, cautious = (solved(shape, rows, 60, cautious) for cautious in (False, True))
    assert usual.converged
    assert cautious.converged
    assert usual.coefficients[:, 1:] == pytest.approx(cautious.coefficients[:, 1:], abs=1e-6)


def test_whole_dual_steps_are_fewer_on_many_rows():
    rows = fan_rows(20_000, 10)
    assert solved("coverage", rows, 25).converged
    assert not solved("coverage", rows, 25, cautious=True).converged


@pytest.mark.parametrize(("shape", "count"), [("budget", 20_000), ("max_loss", 100_000)])
def test_whole_dual_steps_do_not_close_the_gap_at_a_wrong_vertex(shape, count):
    assert solved(shape, fan_rows(count), 60).converged


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shape", ["two_limits", "four_classes"])
def test_a_wide_fit_whose_objective_is_all_penalty_converges_at_the_first_attempt(shape, seed):
    assert solved(shape, fan_rows(40, 70, seed, l2=0.05), 60).converged
