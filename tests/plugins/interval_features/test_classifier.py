from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog, minimize
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from intframe import IntervalFeatureClassifier
from intframe.contract import InputError, Status
from intframe.solvers.session import open_session
from intframe_plugins.interval_features import MinimaxClassifier
from support.intervals import SOLVERS, box_problem, boxes, solve

LOSSES = ["hinge", "squared-hinge", "logistic"]


def corner_margins(scaled):
    """(rows, rivals, corners, coefficients) each margin at each corner, as a linear function."""
    signs = np.array(list(product([-1, 1], repeat=len(scaled.names))))
    corners = np.insert(scaled.features[:, None] + signs * scaled.radii[:, None], 0, 1, axis=2)
    scores = np.eye(len(scaled.classes)) if len(scaled.classes) > 2 else np.array([[0], [1]])
    contrasts = np.array([np.delete(scores[own] - scores, own, axis=0) for own in scaled.labels])
    return np.einsum("iro,icj->ircoj", contrasts, corners).reshape(*contrasts.shape[:2], len(signs), -1)


def predictions(scaled, result):
    scores = scaled.design @ result.coefficients.T
    return scores.argmax(axis=1) if len(result.outputs) > 1 else (scores[:, 0] > 0).astype(int)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("loss", ["hinge", "squared-hinge"])
@pytest.mark.parametrize("penalty", [{}, {"l1": 0.02}, {"l2": 0.05}], ids=str)
def test_the_pyomo_and_piecewise_statements_agree(classes, loss, penalty):
    scaled = replace(box_problem(*boxes(classes), weights=1 + np.arange(45) % 2), **penalty)
    fast, slow = (solve(MinimaxClassifier(loss, "equal", 0.7), scaled, solver) for solver in SOLVERS)
    assert (fast.solver, fast.status, slow.status) == ("interior-point", Status.OPTIMAL, Status.OPTIMAL)
    totals = [result.objective + scaled.penalty(result.coefficients) for result in (fast, slow)]
    assert totals[0] == pytest.approx(totals[1], rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_compact_hinge_equals_the_lp_over_all_corners(classes, solver):
    scaled = box_problem(*boxes(classes))
    margins = corner_margins(scaled)
    size, slacks = margins.shape[-1], np.repeat(np.eye(45), margins[0, ..., 0].size, axis=0)
    matrix, bounds = (
        np.hstack([-margins.reshape(-1, size), -slacks]),
        [(None, None)] * size + [(0, None)] * 45,
    )
    best = linprog(np.append(np.zeros(size), scaled.shares), matrix, -np.ones(len(matrix)), bounds=bounds)
    assert solve(MinimaxClassifier(), scaled, solver).objective == pytest.approx(best.fun)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l2", [0.0, 0.05])
def test_the_logistic_fit_equals_a_general_solver_over_all_corners(classes, l2):
    scaled = replace(box_problem(*boxes(classes, rows=20, radius=0.8, columns=2)), l2=l2)
    margins = corner_margins(scaled)
    size = margins.shape[-1]

    def total(point):
        loss = np.log1p(np.exp(point[size:].reshape(20, -1)).sum(axis=1)).mean()
        return loss + scaled.penalty(point[:size].reshape(-1, 3))

    matrix = np.hstack([margins.reshape(-1, size), np.repeat(np.eye(20 * (classes - 1)), 4, axis=0)])
    at_corners = {"type": "ineq", "fun": lambda point: matrix @ point, "jac": lambda _: matrix}
    best = minimize(total, np.zeros(matrix.shape[1]), constraints=at_corners, tol=1e-12)
    result = solve(MinimaxClassifier("logistic"), scaled)
    assert result.status is Status.OPTIMAL
    assert result.objective + scaled.penalty(result.coefficients) == pytest.approx(best.fun)


def test_at_radius_0_the_hinge_is_scikit_learns_linear_svm():
    scaled = replace(box_problem(*boxes()), l2=0.05)
    peer = SVC(kernel="linear", C=1 / (0.05 * 45), class_weight="balanced", tol=1e-9)
    peer.fit(scaled.features, scaled.labels)
    result = solve(MinimaxClassifier(priors="equal", radius_scale=0.0), scaled)
    assert result.coefficients[0] == pytest.approx([*peer.intercept_, *peer.coef_[0]], abs=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_at_radius_0_the_logistic_loss_is_scikit_learns_logistic_regression(classes):
    scaled = replace(box_problem(*boxes(classes)), l2=0.05)
    peer = LogisticRegression(C=1 / (0.05 * 45), tol=1e-10).fit(scaled.features, scaled.labels)
    result = solve(MinimaxClassifier("logistic", radius_scale=0.0), scaled)
    assert result.coefficients == pytest.approx(np.column_stack([peer.intercept_, peer.coef_]), abs=1e-5)


def test_the_logistic_loss_of_separable_classes_has_no_optimum():
    centres, radii, labels = boxes()
    result = solve(MinimaxClassifier("logistic"), box_problem(centres + 9 * labels[:, None], radii, labels))
    assert result.status is Status.FEASIBLE
    assert "separable" in result.notes[0]


def test_the_time_limit_leaves_a_feasible_logistic_fit():
    result = MinimaxClassifier("logistic").solve(box_problem(*boxes()), open_session(seconds=0))
    assert result.status is Status.FEASIBLE


def test_the_logistic_loss_has_nothing_to_export():
    with pytest.raises(InputError, match="no Pyomo model"):
        MinimaxClassifier("logistic").build(box_problem(*boxes()))


@pytest.mark.parametrize("loss", LOSSES)
def test_priors_act_as_row_weights(loss):
    scaled = box_problem(*boxes(3))
    weighted = replace(scaled, weights=(np.array([1, 2, 5]) / np.bincount(scaled.labels))[scaled.labels])
    by_priors = solve(MinimaxClassifier(loss).configured({"priors": "1,2,5"}), scaled)
    assert by_priors.objective == pytest.approx(solve(MinimaxClassifier(loss), weighted).objective)


@pytest.mark.parametrize("priors", [(1.0,), (0.0, 0.0), (1.0, 1.0, 1.0)])
def test_bad_priors_are_refused_with_the_order_of_the_classes(priors):
    with pytest.raises(InputError, match="in this order: a, b"):
        solve(MinimaxClassifier(priors=priors), box_problem(*boxes()))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_class_that_a_split_left_without_rows_is_never_predicted(loss):
    scaled = replace(box_problem(*boxes(3)), l2=0.01)
    scaled = scaled.take(scaled.labels != 1)
    assert set(predictions(scaled, solve(MinimaxClassifier(loss, "equal"), scaled))) == {0, 2}


@pytest.mark.parametrize("loss", LOSSES)
class TestCollapse:
    @pytest.mark.parametrize("classes", [2, 3])
    def test_wide_boxes_give_slopes_of_0_which_must_be_asked_for(self, loss, classes):
        centres, radii, labels = boxes(classes, rows=44, radius=5)
        scaled, method = box_problem(centres, radii, classes - 1 - labels), MinimaxClassifier(loss)
        result = solve(method, scaled)
        assert not result.coefficients[:, 1:].any()
        assert set(predictions(scaled, result)) == {classes - 1}
        with pytest.raises(InputError, match="boxes are too wide"):
            method.review(replace(scaled, l2=0.01), result, open_session())
        (warning,) = method.review(scaled, result, open_session())
        assert "boxes are too wide" in warning
        advised = replace(method, radius_scale=0.0)
        assert len(set(predictions(scaled, solve(advised, scaled)))) > 1

    def test_the_penalty_is_blamed_when_it_is_the_cause(self, loss):
        scaled, method = replace(box_problem(*boxes()), l1=5.0), MinimaxClassifier(loss)
        assert "The penalty is the cause" in method.review(scaled, solve(method, scaled), open_session())[0]

    def test_no_radius_scale_is_promised_when_the_features_say_nothing(self, loss):
        centres, radii, labels = boxes()
        scaled, method = box_problem(0 * centres, radii, labels), MinimaxClassifier(loss)
        assert "no better rule" in method.review(scaled, solve(method, scaled), open_session())[0]

    def test_a_real_model_gets_no_warning(self, loss):
        scaled, method = box_problem(*boxes()), MinimaxClassifier(loss)
        assert not method.review(scaled, solve(method, scaled), open_session())


@pytest.mark.parametrize(("classes", "columns"), [(51, 1), (30, 50)])
def test_too_many_classes_are_refused_before_any_solve(classes, columns):
    points = np.random.default_rng(0).normal(size=(300, columns))
    with pytest.raises(InputError, match=f"{classes} classes .* past the classifier's limit"):
        IntervalFeatureClassifier().fit(points, np.arange(300) % classes)


def lift_a_slope(model):
    """On wide boxes the best slopes are 0, so clearing the residue would gain by dropping this one."""
    model.component(f"{model.outputs.first()}_slope")["x1"].setlb(1e-3)
    return model


@dataclass(frozen=True)
class Lifted(MinimaxClassifier):
    def build(self, problem):
        return lift_a_slope(super().build(problem))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("method", "amend"), [(Lifted, None), (MinimaxClassifier, lift_a_slope)])
def test_a_changed_model_is_kept_or_refused_where_there_is_none(method, amend, classes):
    scaled = replace(box_problem(*boxes(classes, radius=5)), amend=amend)
    for loss in "hinge", "squared-hinge":
        assert solve(method(loss), scaled).coefficients[0, 1] >= 0.999e-3
    with pytest.raises(InputError, match="no Pyomo model"):
        solve(method("logistic"), scaled)
