"""The surrogate's separate penalties."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from intframe import IntervalPredictor
from intframe.solvers.session import open_session
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.problems import fan, problem

FORMS = {"centre-width": np.eye(2), "edges": np.array([[1, -0.5], [1, 0.5]])}


def fitted(rows, solver="interior-point", **options):
    return open_session(solver).solve(Surrogate(**options), rows).coefficients


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("second", [0.0, 8.0])
def test_both_statements_have_the_optimum_of_the_formula(form, second):
    rows = replace(problem(*fan(16, 2), coverage=0.6), l1=0.01, l2=0.1)

    def penalty(slopes):
        return (0.05 * slopes**2 + 0.01 * np.abs(slopes)).sum(axis=1) @ [1, second]

    def objective(coefficients):
        centre, width = coefficients @ rows.design.T
        hinge = np.maximum(np.abs(rows.y - centre) - width / 2, 0)
        return hinge.mean() + 0.2 * width.mean() + penalty(FORMS[form] @ coefficients[:, 1:])

    fast, slow = (fitted(rows, s, form=form, second_penalty=second) for s in ("interior-point", "highs"))
    assert objective(fast) == pytest.approx(objective(slow), rel=1e-6)
    ordered = {"type": "ineq", "fun": lambda flat: rows.design @ flat[3:]}
    search = minimize(lambda flat: objective(flat.reshape(2, 3)), 0.8 * fast.ravel(), constraints=ordered)
    assert search.fun * (1 - 1e-2) <= objective(fast) <= search.fun * (1 + 1e-6)


@pytest.mark.parametrize("count", [80, 4000], ids=["whole", "screened"])
def test_a_ridge_on_the_edges_is_one_on_the_centre_and_a_lighter_one_on_the_width(count):
    rows = problem(*fan(count), budget=1.5)
    edges = fitted(replace(rows, l2=0.05), form="edges")
    assert edges == pytest.approx(fitted(replace(rows, l2=0.1), second_penalty=0.25), abs=1e-6)


def test_a_heavy_second_penalty_gives_a_constant_width_around_a_free_centre():
    features, target = fan(200)
    keywords = {"method": "surrogate", "budget": 2, "l2": 1e-3, "options": {"second_penalty": 1e8}}
    edges = IntervalPredictor(**keywords).fit(features, target).predict_interval(features)
    assert np.diff(edges) == pytest.approx(2, abs=1e-3)
    assert np.corrcoef(edges[:, 0], target)[0, 1] > 0.5


def test_the_second_penalty_can_be_tuned_and_is_light_where_the_width_varies():
    features, target = fan(300, 1)
    model = IntervalPredictor(method="surrogate", budget=2, l2=1, options={"second_penalty": "cv"})
    heavy = IntervalPredictor(method="surrogate", budget=2, l2=1)
    target = (target - np.polyval(np.polyfit(features[:, 0], target, 1), features[:, 0])) * 2
    tuned, fixed = (np.diff(m.fit(features, target).predict_interval(features)) for m in (model, heavy))
    assert tuned.std() > 2 * fixed.std()
