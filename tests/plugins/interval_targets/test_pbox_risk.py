from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import minimize_scalar

from intframe import PBox
from intframe.contract import LinearConstraints, Status
from intframe.solvers.session import open_session
from intframe_plugins.interval_targets import Minimax
from support.intervals import SOLVERS, solve
from support.problems import fan, problem

LOSSES = ["absolute", "pinball", "epsilon", "squared"]


def nested(rows=16, columns=1, **fields):
    """Intervals of such different widths that many lie inside others."""
    features, y = fan(rows, columns)
    radii = np.random.default_rng(1).exponential(size=(2, rows)) ** 2
    return problem(features, y - radii[0], y + radii[1], weights=1 + np.arange(rows) % 3, **fields)


def over_the_pbox(loss, **options):
    return Minimax(loss, tau=0.8, epsilon=0.2, risk="p-box", **options)


def residuals(scaled, coefficients):
    centre = scaled.design @ coefficients
    radius = scaled.radii @ np.abs(coefficients[1:]) if scaled.radii.size else 0
    return np.array([scaled.lower - centre - radius, scaled.upper - centre + radius])


def counted(method, scaled, coefficients):
    """The objective and the penalty. The worst distribution pairs the ends in their sorted order."""
    ends = np.sort(residuals(scaled, coefficients).repeat(scaled.weights.astype(int), axis=1))
    loss, share = method.residual_loss(), method.pessimism
    best = (1 - share) * loss.least(*ends) if share < 1 else 0
    return (share * loss.greatest(*ends) + best).mean() + scaled.penalty(coefficients[None])


def least(function):
    return minimize_scalar(function, bounds=(-30, 30), options={"xatol": 1e-6}).fun


def least_at_slope(method, scaled, slope):
    return least(lambda intercept: counted(method, scaled, np.array([intercept, slope])))


@pytest.mark.parametrize(
    ("method", "scaled"),
    [
        *((over_the_pbox(loss), nested()) for loss in LOSSES),
        (over_the_pbox("pinball", pessimism=0.6), replace(nested(), l1=0.02)),
        (over_the_pbox("squared", pessimism=0.6), replace(nested(), l2=0.1)),
        (over_the_pbox("absolute"), nested(radii=np.linspace([0.0], [0.1], 16))),
        (over_the_pbox("squared"), nested(radii=np.linspace([0.0], [0.1], 16))),
    ],
)
def test_the_fit_has_the_least_upper_risk_of_any_line(method, scaled):
    best = least(lambda slope: least_at_slope(method, scaled, slope))
    for solver in SOLVERS:
        result = solve(method, scaled, solver)
        total = result.objective + scaled.penalty(result.coefficients)
        assert (result.status, result.solver, result.outputs) == (Status.OPTIMAL, solver, ("prediction",))
        box, loss = PBox(*residuals(scaled, result.coefficients[0]), scaled.weights), method.residual_loss()
        blend = method.pessimism * box.upper_risk(loss) + (1 - method.pessimism) * box.lower_risk(loss)
        assert result.objective == pytest.approx(blend, rel=1e-9)
        assert total == pytest.approx(best, rel=2e-6)


def test_the_papers_nested_pair_costs_3_over_the_pbox_and_2_by_rows():
    scaled = problem(np.zeros((2, 1)), [-3, -1], [3, 1])
    risks = [solve(Minimax(risk=risk), scaled).objective * scaled.unit for risk in ("p-box", "rows")]
    assert risks == pytest.approx([3, 2])


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize("width", [0.0, 1.0])
def test_the_two_risks_agree_where_no_interval_lies_inside_another(loss, width):
    features, y = fan(30)
    scaled = problem(features, y, y + width)
    by_rows, result = solve(Minimax(loss), scaled), solve(over_the_pbox(loss), scaled)
    assert result.status is Status.OPTIMAL
    assert result.objective == pytest.approx(by_rows.objective)


def test_the_exported_linear_program_has_the_same_optimum():
    scaled, method, session = nested(30, 3), over_the_pbox("pinball"), open_session("highs")
    exported = session.solve_model(method.build(scaled), scaled)
    assert exported.objective == pytest.approx(solve(method, scaled).objective)


def test_the_exported_squared_model_holds_the_fit_at_the_same_objective():
    scaled, method = nested(), over_the_pbox("squared")
    result, model = solve(method, scaled), method.build(scaled)
    model.prediction_intercept.value, model.prediction_slope["x1"].value = result.coefficients[0]
    for (side, i), distance in model.slack.items():
        distance.value = 0
        distance.value = max(-model.component(side)[side, i].slack(), 0)

    def loss_at(threshold):
        model.threshold.value = threshold
        model.excess.set_values({at: max(d.value**2 - threshold, 0) for at, d in model.slack.items()})
        assert min(limit.slack() for limit in model.excess_over_threshold.values()) > -1e-12
        return pyo.value(model.loss)

    assert min(loss_at(d.value**2) for d in model.slack.values()) == pytest.approx(result.objective)


@dataclass(frozen=True)
class Steep(Minimax):
    def build(self, problem):
        model = super().build(problem)
        model.steep = pyo.Constraint(expr=model.prediction_slope["x1"] >= 2)
        return model


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize("way", ["subclass", "function", "text"])
def test_a_constraint_holds_however_it_is_given(loss, way):
    method, scaled = over_the_pbox(loss), nested()
    steep = LinearConstraints(("steep",), np.array([[[0.0, 1.0]]]), np.array([2.0]), np.array([np.inf]))
    result = {
        "subclass": lambda: solve(Steep(**vars(method)), scaled),
        "function": lambda: solve(method, replace(scaled, amend=lambda m: m.prediction_slope.setlb(2))),
        "text": lambda: solve(method, replace(scaled, constraints=steep)),
    }[way]()
    assert (result.status, result.coefficients[0, 1]) == (Status.OPTIMAL, pytest.approx(2))
    assert result.objective == pytest.approx(least_at_slope(method, scaled, 2), rel=2e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_gradient_for_boosting_is_that_of_the_objective(loss):
    method, scaled = over_the_pbox(loss, pessimism=0.7), replace(nested(), weights=np.ones(16))
    at, step = np.array([0.1, 0.3]), np.array([0, 1e-6])
    slope = (counted(method, scaled, at + step) - counted(method, scaled, at - step)) / 2e-6
    gradient = method.objective_degree(scaled) * method.gradient(scaled, scaled.design @ at)
    assert scaled.mean(gradient * scaled.features[:, 0]) == pytest.approx(slope)


def test_the_time_limit_leaves_a_usable_model_with_its_true_risk():
    method, scaled = over_the_pbox("squared"), nested()
    result = method.solve(scaled, open_session(seconds=0))
    assert (result.status, result.coefficients.shape) == (Status.FEASIBLE, (1, 2))
    assert result.objective == pytest.approx(counted(method, scaled, result.coefficients[0]))
