"""Every built-in method keeps a constraint, whichever way it is given, or says why it cannot."""

from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
import pytest

from intframe import InputError, IntervalFeatureClassifier, IntervalPredictor, IntervalTargetRegressor
from intframe.contract import Status, Takes, Task
from support.methods import BUILT_IN

rng = np.random.default_rng(0)
X = rng.standard_normal((14, 2))
y = X.sum(axis=1) + 0.5 * rng.standard_normal(14)

WITHOUT_A_MODEL = ("direct", "tobit")


def flatten(model):
    slope = model.component(f"{model.outputs.first()}_slope")
    model.flat = pyo.Constraint(expr=slope["x1"] == 0)


def estimator(method, **settings):
    """With the goal that the method takes itself, and its target."""
    if method.task is Task.INTERVAL_FEATURES:
        return IntervalFeatureClassifier(method, l2=0, **settings), y > 0
    if method.task is Task.INTERVAL_TARGETS:
        return IntervalTargetRegressor(method, l2=0, **settings), y
    goal = {"coverage": 0.8, "calibrate": False} if method.refusal(Takes.BUDGET) else {"budget": 1.0}
    return IntervalPredictor(method, l2=0, **goal, **settings), y


@pytest.mark.parametrize("how", ["subclass", "function"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_fit_has_the_optimum_of_the_changed_model(name, how):
    @dataclass(frozen=True)
    class Flat(type(BUILT_IN[name])):
        def build(self, problem):
            model = super().build(problem)
            flatten(model)
            return model

    fitter, target = (
        estimator(Flat()) if how == "subclass" else estimator(BUILT_IN[name], constraints=flatten)
    )
    if name in WITHOUT_A_MODEL:
        with pytest.raises(InputError, match="no Pyomo model"):
            fitter.fit(X, target)
        return
    model, result = fitter.to_pyomo(X, target), fitter.fit(X, target).result_
    pyo.SolverFactory("highs").solve(model)  # Pyomo's own interface, which shares no code with a fit
    assert (result.status, result.objective) == (
        Status.OPTIMAL,
        pytest.approx(pyo.value(model.objective), rel=1e-5),
    )
    first = [1, -0.5] if model.outputs.first() == "lower" else np.eye(len(result.outputs))[0]
    assert first @ fitter.coef_[:, 0] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    "name", [name for name, m in BUILT_IN.items() if m.task is not Task.INTERVAL_FEATURES]
)
def test_every_regression_keeps_constraints_given_as_text(name):
    intervals = BUILT_IN[name].task is Task.PREDICTION_INTERVALS
    output, shares = ("upper", [1, 0.5]) if intervals else ("prediction", [1])
    texts = [f"{output}[x1] <= 0.2", f"{output}[x1] + {output}[x2] == 0.9"]
    fitter, target = estimator(BUILT_IN[name], constraints=texts)
    slopes = shares @ fitter.fit(X, target).coef_
    assert slopes[0] <= 0.2 + 1e-6
    assert slopes.sum() == pytest.approx(0.9, abs=1e-6)
