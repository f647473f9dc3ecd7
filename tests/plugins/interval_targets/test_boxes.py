from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from intframe import InputError, IntervalTargetRegressor
from intframe.contract import Status
from intframe.solvers.session import open_session
from intframe_plugins.interval_targets import Minimax
from support.intervals import SOLVERS, brackets, solve
from support.problems import problem


def box_problem(radius=0.3, points=False):
    centres, lower, upper = brackets(15)
    radii = np.random.default_rng(2).uniform(0, radius, (15, 2))
    return problem(centres[:, :2], lower, lower if points else upper, radii=radii)


@pytest.mark.parametrize("loss", ["absolute", "pinball", "epsilon", "squared"])
@pytest.mark.parametrize("points", [False, True])
def test_the_compact_form_equals_the_program_over_all_corners(loss, points):
    scaled, method = replace(box_problem(points=points), l2=0.05), Minimax(loss, tau=0.8, epsilon=0.2)
    corners = [np.c_[np.ones(15), scaled.features + s * scaled.radii] for s in product([-1, 1], repeat=2)]
    (under, over), epsilon = method.residual_loss().slopes, method.residual_loss().tolerance

    def slacks(point):
        residuals = np.array([end - x @ point[:3] for x in corners for end in (scaled.lower, scaled.upper)])
        needed = np.r_[under * (residuals - epsilon), over * (-residuals - epsilon), np.zeros((1, 15))]
        return (point[3:] - needed).ravel()

    def total(point):
        return np.mean(point[3:] ** method.objective_degree(scaled)) + scaled.penalty(point[None, :3])

    best = minimize(total, np.ones(18), constraints={"type": "ineq", "fun": slacks}, tol=1e-11)
    for solver in SOLVERS:
        result = solve(method, scaled, solver)
        assert (result.status, result.solver) == (Status.OPTIMAL, solver)
        assert result.objective + scaled.penalty(result.coefficients) == pytest.approx(best.fun)


@pytest.mark.parametrize("solver", SOLVERS)
def test_radius_scale_shrinks_the_boxes(solver):
    scaled = box_problem()
    halved = solve(Minimax(), replace(scaled, radii=scaled.radii / 2), solver)
    assert solve(Minimax(radius_scale=0.5), scaled, solver).objective == pytest.approx(halved.objective)


@pytest.mark.parametrize(("radius", "collapses"), [(0.1, False), (9.0, True)])
def test_a_collapse_is_explained(radius, collapses):
    scaled = box_problem(radius)
    warnings = Minimax().review(scaled, solve(Minimax(), scaled), open_session())
    assert ["collapsed" in warning for warning in warnings] == [True] * collapses


@pytest.mark.parametrize(("method", "options"), [("minimin", {}), ("minimax", {"pessimism": 0.5})])
def test_the_best_case_is_refused_with_the_reason(method, options):
    with pytest.raises(InputError, match="not convex"):
        IntervalTargetRegressor(method, options=options, boxes=True).fit(np.ones((4, 1, 2)), np.arange(4))
