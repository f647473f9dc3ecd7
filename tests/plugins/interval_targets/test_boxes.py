from dataclasses import replace
from io import StringIO
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from intframe import InputError, IntervalTargetRegressor, evaluate
from intframe.contract import Status
from intframe.solvers.session import open_session
from intframe_plugins.interval_targets import Minimax
from support.command import run, run_json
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


@pytest.mark.parametrize(("risk", "metric"), [("rows", "upper_risk"), ("p-box", "pbox_upper_risk")])
def test_the_range_is_that_of_the_corners_and_the_reported_risk_is_the_objective(risk, metric):
    centres, lower, upper = brackets()
    radii = np.random.default_rng(2).uniform(0, 0.3, centres.shape)
    X, y = np.stack([centres - radii, centres + radii], axis=2), np.c_[lower, upper]
    model = IntervalTargetRegressor("minimax", boxes=True, l2=0, options={"risk": risk}).fit(X, y)
    corners = [model.predict(np.stack([X[:, range(3), ends]] * 2, 2)) for ends in product([0, 1], repeat=3)]
    assert model.predict(X) == pytest.approx(np.mean(corners, axis=0))
    assert model.predict_range(X) == pytest.approx(np.c_[np.min(corners, axis=0), np.max(corners, axis=0)])
    report = evaluate(model, X, y).iloc[0]
    assert report[metric] == pytest.approx(model.result_.objective)
    assert report["pbox_upper_risk"] == pytest.approx(model.pbox(X, y).upper_risk())


def test_the_command_line_reads_pairs_as_boxes_beside_a_category_and_keeps_a_constraint(tmp_path):
    centres, y, _ = brackets()
    pairs = {"a_lower": centres[:, 0] - 0.1, "a_upper": centres[:, 0] + 0.3}
    pd.DataFrame({**pairs, "g": np.resize(["u", "v"], 40), "y": y}).to_csv(tmp_path / "rows.csv", index=False)
    model, rows = tmp_path / "model.json", tmp_path / "rows.csv"
    fit = ("fit", rows, "--target", "y", "--boxes", "--l2", 0, "-o", model)
    assert run_json(*fit, "--constraint", "prediction[a] == -2")["method"] == "minimax"
    written = pd.read_csv(StringIO(run("predict", model, rows).stdout))
    assert (written.upper - written.prediction).values == pytest.approx(0.4)
    assert (written.prediction - written.lower).values == pytest.approx(0.4)


@pytest.mark.parametrize("options", [{}, {"risk": "p-box"}, {"risk": "p-box", "loss": "squared"}], ids=str)
def test_the_order_of_the_columns_and_the_units_do_not_matter(options):
    centres, lower, upper = brackets()
    X, y = np.stack([centres - 0.1, centres + 0.2], axis=2), np.c_[lower, upper]
    other = ((X + 7) * [[1e-6], [1], [1e5]])[:, ::-1]
    model = IntervalTargetRegressor("minimax", boxes=True, l2=0, options=options)
    expected = 1e4 * model.fit(X, y).predict(X) + 3
    assert model.fit(other, 1e4 * y + 3).predict(other) == pytest.approx(expected, abs=0.1)
