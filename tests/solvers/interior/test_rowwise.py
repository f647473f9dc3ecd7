"""Pyomo models that the interior point recognises, against HiGHS through Pyomo's own interface."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import brentq

from intframe import InputError, IntervalPredictor, SolveError
from intframe.contract import (
    InfeasibleError,
    Method,
    Status,
    Takes,
    Task,
    add_linear,
    mean,
    minimise,
    new_model,
)
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.interval_features.classifier import MinimaxClassifier
from intframe_plugins.interval_targets.strategies import Minimax, Minimin
from intframe_plugins.prediction_intervals.baselines import Gaussian, LinReg, Quantile, Svr
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.problems import fan, problem
from support.statements import fan_rows, rows_of


def random_model(seed, odd=None):
    """A problem and its model. A known point is feasible, and the loss cannot be negative."""
    rng = np.random.default_rng(seed)
    penalties = {"l1": rng.choice([0, 0.02]), "l2": rng.choice([0, 0.05])}
    rows = fan_rows(rng.integers(30, 70), rng.integers(4), seed, weighted=rng.random() < 0.5, **penalties)
    model, slots = new_model(rows), range(rng.integers(1, 5))
    outputs = [add_linear(model, rows, f"output{k}") for k in range(rng.integers(1, 4))]
    model.own = pyo.Var(model.rows, slots, bounds=lambda _, i, j: (0, 30 if j == 1 else None))
    model.scalar = pyo.Var(range(rng.integers(3)), bounds=(0, None))
    model.limits = pyo.ConstraintList()
    for variable in model.component_data_objects(pyo.Var):
        variable.value = 0.0 if variable.lb is None else rng.uniform(0, 2)

    def limit(body, kind="at most"):
        value, room = pyo.value(body), rng.exponential(0.5)
        ends = {"at most": (None, body, value + room), "range": (value - room, body, value + room)}
        model.limits.add(body == value if kind == "equal" else ends[kind])

    def random_row():
        """The mixes of a row's variables, outputs and scalars, of which the last may be an equation."""
        shape = rng.integers(2, 6), len(slots) + len(outputs) + len(model.scalar)
        mixes = rng.standard_normal(shape) * (rng.random(shape) < 0.7)
        mixes[:, 0] = -rng.uniform(0.5, 2, len(mixes))
        return mixes, ["at most"] * (len(mixes) - 1) + [rng.choice(["at most", "range", "equal"])]

    patterns = [random_row() for _ in range(rng.integers(1, 4))]
    for i in model.rows:
        parts = [*model.own[i, :], *(output[i] for output in outputs), *model.scalar.values()]
        mixes, kinds = random_row() if odd == "pattern" and i == 17 else patterns[i % len(patterns)]
        for mix, kind in zip(mixes.tolist(), kinds, strict=True):
            limit(sum(number * part for number, part in zip(mix, parts, strict=True) if number), kind)
    groups = rng.integers(rng.choice([1, 3, 12]), size=len(rows))
    for group in np.unique(groups)[: rng.integers(13)]:
        members = np.flatnonzero(groups == group).tolist()
        terms = [model.own[i, 0] + group % 2 * outputs[0][i] for i in members]
        limit(sum(terms) / len(terms), rng.choice(["at most", "at most", "equal"]))
    if odd == "tie":
        limit(model.own[3, 0] - model.own[20, 0] + outputs[0][3] - outputs[-1][11], "equal")
    elif odd == "fixed":
        model.own[17, 0].fix()
    elif odd == "integer":
        model.whole = pyo.Var(within=pyo.Integers, initialize=1)
        limit(model.own[17, 0] - model.whole, "equal")

    costs, squared = rng.uniform(0.1, 1, len(slots)).tolist(), rng.random() < 0.4 and odd != "integer"
    losses = [
        sum(cost * own for cost, own in zip(costs, model.own[i, :], strict=True))
        + ((model.own[i, 0] + outputs[0][i] - rows.y[i]) ** 2 if squared else 0)
        for i in model.rows
    ]
    rows = replace(rows, l2=0.0) if odd == "integer" else rows
    minimise(model, rows, mean(rows, losses) + 0.3 * sum(model.scalar.values()))
    return rows, model


def reference(model):
    """The optimum that Pyomo's own interface to HiGHS finds."""
    # Its tolerances are absolute. Its active-set method can fail at one scale and not at another.
    for factor in 100, 1:
        copy = model.clone()
        copy.objective.expr = factor * copy.objective.expr
        ended = pyo.SolverFactory("highs").solve(copy, load_solutions=False, options={"mip_rel_gap": 1e-9})
        if pyo.check_optimal_termination(ended):
            break
    pyo.assert_optimal_termination(ended)
    return ended.problem.upper_bound / factor


def assert_solved(model, rows, solver="interior-point"):
    expected, result = reference(model), open_session().solve_model(model, rows)
    assert (result.solver, result.status) == (solver, Status.OPTIMAL)
    assert model.objective() == pytest.approx(expected, rel=1e-6, abs=1e-9)
    assert result.objective == pytest.approx(model.loss())
    assert min(each.slack() for each in model.component_data_objects(pyo.Constraint, active=True)) > -1e-7
    return result


@pytest.mark.parametrize("seed", range(21))
def test_a_random_row_wise_model_has_the_optimum_of_highs(seed):
    rows, model = random_model(seed, [None, None, "pattern", "tie", "fixed"][seed % 5])
    assert "row-wise" in assert_solved(model, rows).solver_reason


@pytest.mark.parametrize("seed", range(3))
def test_one_integer_in_one_row_sends_the_model_to_highs(seed):
    rows, model = random_model(seed, "integer")
    assert "no integer variables" in assert_solved(model, rows, "highs").solver_reason


def brackets(rows):
    return replace(rows, lower=np.floor(rows.y), upper=np.floor(rows.y) + 1)


def classes(rows):
    return replace(rows, labels=np.digitize(rows.y, [-0.5, 0.5]), classes=("a", "b", "c"))


@pytest.mark.parametrize(
    ("method", "pose"),
    [
        (Surrogate(), lambda rows: replace(rows, budget=1.5)),
        (Surrogate(), lambda rows: replace(rows, budget=0.0)),
        (
            Surrogate(widths="clipped", form="edges", second_penalty=3),
            lambda rows: replace(rows, coverage=0.9),
        ),
        (Surrogate(max_loss=0.05), brackets),
        (Quantile(), lambda rows: replace(brackets(rows), coverage=0.8)),
        (LinReg(), lambda rows: rows),
        (Minimin(loss="squared", pessimism=0.3), brackets),
        (Minimax(radius_scale=0.5), brackets),
        (MinimaxClassifier(radius_scale=0.5), classes),
    ],
)
@pytest.mark.parametrize(
    "changes", [{}, {"l1": 0.01, "l2": 0.02, "weighted": True}], ids=["plain", "penalised"]
)
def test_a_built_in_model_has_the_optimum_of_its_piecewise_statement(method, pose, changes):
    rows, session = pose(fan_rows(80, **changes)), open_session("interior-point")
    found = session.solve_model(method.build(rows), rows)
    assert (found.solver, found.status) == ("interior-point", Status.OPTIMAL)
    assert found.objective == pytest.approx(session.solve(method, rows).objective, rel=1e-6)


@dataclass(frozen=True)
class Band(Method):
    name, task, takes = "band", Task.PREDICTION_INTERVALS, Takes.BUDGET | Takes.L1 | Takes.L2

    def build(self, problem):
        return Surrogate().build(problem)


def awkward(kind):
    features, target = fan(150)
    if kind == "outlier":
        target[0] = 1e5
    elif kind == "collinear":
        features = np.column_stack([features, features[:, 0], np.full(150, 7.0)])
    elif kind == "ties":
        features, target = features.round(), target.round()
    elif kind == "wide":
        features, target = fan(12, 30)
    return rows_of(features, target, budget=1e4 if kind == "no loss" else 1.0, l2=0.01 * (kind == "wide"))


@pytest.mark.parametrize("kind", ["outlier", "collinear", "ties", "wide", "no loss"])
def test_awkward_rows_have_the_optimum_of_the_piecewise_statement(kind):
    found, expected = (
        solve_checked(method, awkward(kind), open_session()) for method in (Band(), Surrogate())
    )
    assert (found.solver, found.status) == ("interior-point", Status.OPTIMAL)
    assert found.objective == pytest.approx(expected.objective, rel=1e-6, abs=1e-9)
    if kind == "collinear":
        assert found.coefficients == pytest.approx(expected.coefficients, abs=1e-5)


def chain(model):
    model.chain = pyo.Constraint(range(1, 400), rule=lambda m, i: m.hinge[i] <= m.hinge[i - 1] + 1)


def test_constraints_that_tie_all_rows_together_go_to_highs_and_the_result_says_why():
    result = IntervalPredictor("surrogate", budget=1, l2=0, constraints=chain).fit(*fan(400)).result_
    assert (result.solver, "400 linked" in result.solver_reason) == ("highs", True)
    with pytest.raises(InputError, match=r"interior-point cannot take .* ties the rows .* Try solver='auto'"):
        IntervalPredictor(Band, budget=1, l2=0, constraints=chain, solver="interior-point").fit(*fan(400))


@pytest.mark.parametrize("size", [2, 7, 60])
def test_a_limit_for_each_group_is_recognised_whatever_the_size_of_the_groups(size):
    rows = fan_rows(420, 2, budget=1.0)
    model = Band().build(rows)
    model.worst = pyo.Var()

    @model.Constraint(range(0, 420, size))
    def in_group(model, first):
        return (
            sum(model.hinge[i] + model.width[i] / 10 for i in range(first, first + size))
            <= size * model.worst
        )

    model.objective.expr += model.worst
    assert_solved(model, rows)


@pytest.mark.parametrize("solver", ["interior-point", "highs"])
@pytest.mark.parametrize("power", [1, 2])
def test_variables_in_a_tiny_unit_have_the_same_optimum(power, solver):
    def in_unit(unit):
        model = Band().build(rows)
        model.gain = pyo.Var(bounds=(0, 1 / unit))
        model.again = pyo.Var(model.rows, within=pyo.NonNegativeReals)
        model.copy = pyo.Constraint(model.rows, rule=lambda m, i: unit * m.again[i] >= m.hinge[i])
        again = mean(rows, [(unit * each) ** power for each in model.again.values()])
        model.objective.expr += again - unit * model.gain
        return model

    rows = fan_rows(30, budget=1.0)
    model = in_unit(1e-9)
    assert open_session(solver).solve_model(model, rows).status is Status.OPTIMAL
    assert (model.objective(), model.gain.value) == pytest.approx((reference(in_unit(1)), 1e9))


def test_an_equation_on_every_row_may_repeat_the_others():
    rows = fan_rows(150, budget=2.0)
    model = Band().build(rows)
    model.constant = pyo.Constraint(model.rows, rule=lambda m, i: m.width[i] == 1)
    assert assert_solved(model, rows).coefficients[1] == pytest.approx([1, 0, 0, 0], abs=1e-8)


def test_an_output_that_the_model_redefines_or_puts_on_other_features_is_read_as_it_stands():
    rows = fan_rows(40, budget=1.0)
    model = Band().build(rows)
    model.centre[5].expr += 3
    other = add_linear(model, replace(rows, design=rows.design**2), "other")
    model.above = pyo.Constraint(model.rows, rule=lambda m, i: other[i] >= m.hinge[i])
    model.objective.expr += mean(rows, [other[i] for i in model.rows])
    assert_solved(model, rows)


def with_cross_terms(model, two, three):
    model.centre_slope["x1"].fix(0.25)
    for i, hinge in model.hinge.items():
        cross = two * hinge * hinge - hinge * (model.width[i] - 1) + model.width[i] ** two
        model.objective.expr += (cross / three + pyo.exp(two) * hinge ** (three - two)) / 30
    return model


def test_fixed_variables_parameters_and_convex_cross_terms_are_read():
    rows = fan_rows(30, budget=1.0)
    model = Band().build(rows)
    model.two, model.three = pyo.Var(initialize=2), pyo.Param(initialize=3, mutable=True)
    model.two.fix()
    result = open_session().solve_model(with_cross_terms(model, model.two, model.three), rows)
    assert model.objective() == pytest.approx(reference(with_cross_terms(Band().build(rows), 2, 3)))
    assert (result.solver, result.coefficients[0, 1]) == ("interior-point", 0.25)


@pytest.mark.parametrize("sign", [1, -1])
def test_slopes_in_a_ball_are_those_of_a_ridge_whose_penalty_is_the_dual_price(sign):
    def ball(model):
        size = sum(slope**2 for slope in model.centre_slope.values())
        model.ball = pyo.Constraint(expr=size <= 0.1 if sign > 0 else -size >= -0.1)

    def ridge(l2):
        return np.linalg.solve(
            rows.features.T @ rows.features / 40 + l2 / 2 * np.eye(3), rows.y @ rows.features / 40
        )

    rows = fan_rows(40, budget=1.0)
    result = solve_checked(LinReg(), replace(rows, amend=ball), open_session("interior-point"))
    l2 = brentq(lambda l2: np.square(ridge(l2)).sum() - 0.1, 0, 1e3)
    assert result.coefficients[0, 1:] == pytest.approx(ridge(l2), abs=1e-6)
    assert (result.solver, result.duals["ball"]) == (
        "interior-point",
        pytest.approx(-sign * l2 / 2, rel=1e-5),
    )


def test_a_quadratic_limit_that_ties_neighbouring_rows_has_the_optimum_of_its_lagrangian():
    rows = fan_rows(40)
    model = new_model(rows)
    centre, model.miss = add_linear(model, rows, "centre"), pyo.Var(model.rows)
    model.outside = pyo.Constraint(
        model.rows, [-1, 1], rule=lambda m, i, side: m.miss[i] >= side * (rows.y[i] - centre[i])
    )
    roughness = sum((model.miss[i] - model.miss[i + 1]) ** 2 for i in range(39)) / 39
    minimise(model, rows, mean(rows, model.miss))
    model.objective.expr = model.loss + 2 * roughness
    expected = assert_solved(model, rows).objective
    model.smooth, model.objective.expr = pyo.Constraint(expr=roughness <= roughness()), model.loss
    result = open_session().solve_model(model, rows)
    assert (result.solver, result.objective) == ("interior-point", pytest.approx(expected, rel=1e-6))


def test_a_quadratic_constraint_on_each_row_has_the_optimum_of_outer_approximation():
    rows, method = brackets(fan_rows(60, l2=0.01)), Minimax(loss="squared", risk="p-box")
    found = open_session().solve_model(method.build(rows), rows)
    assert found.solver == "interior-point"
    by_tangents = solve_checked(method, rows, open_session("highs"))
    assert found.objective == pytest.approx(by_tangents.objective, rel=1e-6)


@pytest.mark.parametrize("method", ["surrogate", Gaussian])
def test_a_function_gives_the_optimum_and_the_duals_of_the_same_constraints_as_text(method):
    def limits(model):
        slopes = model.slope_in_data_units
        model.low = pyo.Constraint(expr=slopes["centre", "x1"] >= 1)
        model.tied = pyo.Constraint(expr=slopes["centre", "x2"] - slopes["centre", "x3"] == 0.5)
        model.idle = pyo.Constraint(expr=slopes["centre", "x2"] <= 50)

    texts = ["centre[x1] >= 1", "centre[x2] - centre[x3] == 0.5", "centre[x2] <= 50"]
    found, expected = (
        IntervalPredictor(method, l2=0.01, calibrate=False, constraints=given).fit(*fan(100))
        for given in (limits, texts)
    )
    assert (found.result_.solver, found.result_.status) == ("interior-point", "optimal")
    assert found.coef_ == pytest.approx(expected.coef_, abs=1e-6)
    assert list(found.result_.duals.values()) != [0, 0, 0]
    duals = [[each.dual for each in model.constraints_[-3:]] for model in (found, expected)]
    assert duals[0] == pytest.approx(duals[1], abs=1e-5)


@pytest.mark.parametrize("solver", ["interior-point", "highs"])
@pytest.mark.parametrize(
    "constraint",
    [
        lambda m: m.width[7] <= -0.01,
        lambda m: sum(m.hinge.values()) == 0.001,
        lambda m: m.hinge[3] + m.hinge[4] == -1,
        lambda m: m.width_intercept >= 1.001,
    ],
)
def test_an_infeasible_model_is_named(constraint, solver):
    rows = fan_rows(60, budget=1.0)
    model = Band().build(rows)
    model.impossible = pyo.Constraint(expr=constraint(model))
    with pytest.raises(InfeasibleError, match="No model meets the constraints"):
        open_session(solver).solve_model(model, rows)


@pytest.mark.parametrize("solver", ["interior-point", "highs"])
@pytest.mark.parametrize("gain", [lambda m: m.hinge[3], lambda m: 2 * m.centre_intercept])
@pytest.mark.parametrize("l2", [0, 0.1])
def test_an_unbounded_model_is_named(gain, solver, l2, tmp_path):
    rows = fan_rows(60, budget=1.0, l2=l2)
    model = Band().build(rows)
    model.objective.expr -= gain(model)
    with pytest.raises(SolveError, match="unbounded"):
        open_session(solver, log=tmp_path / "log").solve_model(model, rows)
    assert (tmp_path / "log").read_text().count("== ") == 1


@pytest.mark.parametrize(
    "constraint",
    [
        lambda m: m.hinge[0] <= np.nan,
        lambda m: np.nan * m.hinge[0] <= 1,
        lambda m: m.hinge[0] >= m.width[0] - np.inf,
    ],
)
def test_a_constraint_that_is_not_finite_is_named_and_never_dropped(constraint):
    rows = fan_rows(20, budget=1.0)
    model = Band().build(rows)
    model.bad = pyo.Constraint(expr=constraint(model))
    with pytest.raises(SolveError, match="NaN in the constraint bad"):
        open_session().solve_model(model, rows)


def test_a_passed_deadline_is_not_taken_for_an_answer():
    with pytest.raises(SolveError, match="ran out of time"):
        replace(open_session(), deadline=time.monotonic() - 100).solve(Band(), problem(*fan(60), budget=1.0))


@dataclass(frozen=True)
class ByHand(Band):
    """`Band` without the contract's helpers."""

    def build(self, problem):
        model = pyo.ConcreteModel()
        model.outputs = pyo.Set(initialize=["centre", "width"])
        model.features = pyo.Set(initialize=problem.names)
        model.centre_intercept, model.centre_slope = pyo.Var(), pyo.Var(model.features)
        model.width_intercept, model.width_slope = pyo.Var(), pyo.Var(model.features)
        centre = problem.design @ [model.centre_intercept, *model.centre_slope.values()]
        width = problem.design @ [model.width_intercept, *model.width_slope.values()]
        model.miss, model.limits = pyo.Var(range(len(problem)), bounds=(0, None)), pyo.ConstraintList()
        for i, miss in model.miss.items():
            model.limits.add(width[i] >= 0)
            for side in -1, 1:
                model.limits.add(miss >= side * (problem.y[i] - centre[i]) - width[i] / 2)
        model.limits.add(problem.shares @ width <= problem.budget)
        model.loss = pyo.Expression(expr=problem.shares @ list(model.miss.values()))
        model.objective = pyo.Objective(expr=model.loss)
        return model


@pytest.mark.parametrize("solver", ["interior-point", "highs"])
def test_a_model_that_is_written_without_the_helpers_is_solved(solver):
    found, expected = (
        IntervalPredictor(method, budget=1, l2=0, solver=solver, constraints="centre[x1] >= 1").fit(*fan(50))
        for method in (ByHand, "surrogate")
    )
    assert (found.result_.solver, found.result_.status) == (solver, "optimal")
    assert found.result_.objective == pytest.approx(expected.result_.objective)


def test_a_subclass_of_a_built_in_method_gets_the_interior_point():
    @dataclass(frozen=True)
    class Rising(Svr):
        def build(self, problem):
            model = super().build(problem)
            model.centre_slope["x1"].setlb(2)
            return model

    result = solve_checked(Rising(), fan_rows(50, budget=1.0), open_session())
    assert (result.solver, result.coefficients[0, 1]) == ("interior-point", 2)
