"""The interior-point solver finds what other solvers find."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import ElasticNet
from sklearn.svm import SVC

from intframe.contract import Largest, Piece, Piecewise, Status
from support import statements
from support.statements import LINEAR, SQUARED, fan_rows, simplex_optimum, solve, total


@pytest.mark.parametrize("shape", LINEAR)
@pytest.mark.parametrize(
    ("count", "columns", "changes"),
    [
        (60, 3, {}),
        (60, 3, {"l1": 0.02, "weighted": True}),
        (30, 0, {"l1": 0.02}),
        (8, 12, {"l1": 0.001}),
        (1, 2, {}),
    ],
    ids=["plain", "weights and l1", "no features", "more features than rows", "one row"],
)
def test_a_linear_statement_has_the_optimum_of_the_simplex_method(shape, count, columns, changes):
    rows = fan_rows(count, columns, **changes)
    statement = LINEAR[shape](rows)
    result = solve(statement, rows)
    assert result.status is Status.OPTIMAL
    assert total(result, rows) == pytest.approx(simplex_optimum(statement, rows), rel=1e-7, abs=1e-11)
    assert statement.violation(rows, result.coefficients) <= 1e-8


@pytest.mark.parametrize("shape", SQUARED)
@pytest.mark.parametrize("l2", [0, 0.05])
def test_local_search_cannot_improve_on_a_squared_statement(shape, l2):
    rows = fan_rows(50, 2, weighted=True, l2=l2)
    statement = SQUARED[shape](rows)
    result = solve(statement, rows)

    def objective(flat):
        coefficients = flat.reshape(result.coefficients.shape)
        return statement.loss(rows, coefficients) + rows.penalty(coefficients)

    searched = minimize(objective, 0.9 * result.coefficients.ravel(), method="SLSQP", tol=1e-12).fun
    assert searched * (1 - 1e-4) <= total(result, rows) <= searched * (1 + 1e-8)


def test_least_squares_with_both_penalties_is_the_elastic_net():
    rows = fan_rows(80, 6, weighted=True, l1=0.2, l2=0.2)
    net = ElasticNet(alpha=0.2, l1_ratio=0.5, tol=1e-12).fit(rows.features, rows.y, rows.weights)
    coefficients = solve(SQUARED["least_squares"](rows), rows).coefficients[0]
    assert coefficients == pytest.approx([net.intercept_, *net.coef_], abs=1e-6)


def test_the_hinge_loss_with_a_ridge_is_the_support_vector_machine():
    rows = fan_rows(80, 3, l2=0.05)
    machine = SVC(kernel="linear", C=1 / (0.05 * 80), tol=1e-9).fit(rows.features, rows.y > 0)
    result = solve(replace(statements.boxes(rows), radius_scale=0), rows)
    assert result.coefficients[0, 1:] == pytest.approx(machine.coef_[0], abs=1e-5)


def test_twenty_classes_have_the_optimum_of_the_simplex_method():
    rows = fan_rows(60, 1)
    statement = statements.boxes(rows, 20)
    assert solve(statement, rows).objective == pytest.approx(simplex_optimum(statement, rows), rel=1e-7)


def test_a_term_with_one_piece_may_cover_some_rows_or_boxes():
    rows = fan_rows(40)
    some = Largest([Piece((0.1,), 1.0)], rows=np.arange(0, 40, 3))
    statement = Piecewise(("prediction",), [*statements.pinball(rows).losses, some], radius_scale=0.3)
    assert solve(statement, rows).objective == pytest.approx(simplex_optimum(statement, rows), rel=1e-7)
