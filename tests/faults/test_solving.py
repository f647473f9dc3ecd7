"""Time limits, scalars in a statement, and the baselines on interval targets."""

import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

from intframe import InputError, IntervalPredictor
from intframe.contract import (
    Largest,
    Limit,
    Method,
    Piece,
    Piecewise,
    Takes,
    Task,
    add_linear,
    mean,
    minimise,
    new_model,
)
from intframe.testing import check_method
from support.command import ENGEL
from support.problems import fan

SLOW_IMPORT = """
import sys, time
class Slow:
    def find_spec(self, name, *_):
        if name == "pyomo.environ":
            clock = time.monotonic
            time.monotonic = lambda: clock() + 1000
sys.meta_path.insert(0, Slow())
from intframe.cli import main
main(sys.argv[1:])
"""


def test_imports_are_not_charged_to_the_time_limit():
    flags = ["--target", "food", "--method", "surrogate", "--l2", "0", "--solver", "highs", "--json"]
    command = [sys.executable, "-c", SLOW_IMPORT, "fit", ENGEL, *flags, "--time-limit", "100"]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["status"] == "optimal"


@dataclass(frozen=True)
class WorstFifth(Method):
    """The mean distance of the fifth of the rows that lie furthest outside. Its threshold t is a scalar."""

    name, task, takes = "worst-fifth", Task.PREDICTION_INTERVALS, Takes.BUDGET | Takes.L2
    t_is_output: bool = False

    def piecewise(self, problem):
        beyond = [Piece((0, 0, 0)), Piece((-1, -0.5, -1), problem.y), Piece((1, -0.5, -1), -problem.y)]
        losses, width = [Largest(beyond, factor=5), Largest([Piece((0, 0, 1))])], Piece((0, 1, 0))
        budget = Limit(Largest([width]), problem.budget)
        return Piecewise(("centre", "width", "t"), losses, [width], [budget], scalars=1)

    def build(self, problem):
        model = new_model(problem)
        centre, width = add_linear(model, problem, "centre"), add_linear(model, problem, "width")
        if self.t_is_output:
            t = add_linear(model, problem, "t")[0]
            model.t_slope.fix(0)
        else:
            model.t = t = pyo.Var()
        model.beyond = pyo.Var(model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.rows, [-1, 1])
        def outside(model, i, sign):
            return model.beyond[i] >= sign * (problem.y[i] - centre[i]) - width[i] / 2 - t

        model.in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)
        model.budget = pyo.Constraint(expr=mean(problem, width) <= problem.budget)
        minimise(model, problem, 5 * mean(problem, model.beyond) + t)
        return model


def flat_width(model):
    model.width_slope.fix(0)


@pytest.mark.parametrize("t_is_output", [False, True])
def test_a_statement_of_intervals_may_have_scalars(t_is_output):
    method, (X, y) = WorstFifth(t_is_output), fan(40, 1)
    check_method(method)
    IntervalPredictor(method, coverage=0.8, cv=2).fit(X, y)
    objectives = []
    for settings in (
        {"constraints": "width[x1] == 0"},
        {"constraints": "width[x1] == 0", "solver": "highs"},
        {"constraints": flat_width},
    ):
        model = IntervalPredictor(method, budget=1.0, l2=0, **settings).fit(X, y)
        lower, upper = model.predict_interval(X).T
        assert model.result_.objective == pytest.approx(np.sort(np.maximum(lower - y, y - upper))[-8:].mean())
        objectives.append(model.result_.objective)
    assert objectives == pytest.approx(objectives[:1] * 3)


def brackets(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 4, rows)
    y = 2 * x + rng.standard_normal(rows)
    return x[:, None], np.column_stack([y - rng.exponential(0.5, rows), y + rng.exponential(0.5, rows)])


@pytest.mark.parametrize("method", ["svr", "absreg", "absconf", "quantile"])
def test_a_baseline_covers_whole_interval_targets(method):
    X, ends = brackets(5_000, seed=1)
    model = IntervalPredictor(method, coverage=0.8, l2=0, calibrate=False).fit(*brackets(1_500))
    lower, upper = model.predict_interval(X).T
    assert np.mean((lower <= ends[:, 0]) & (ends[:, 1] <= upper)) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("solver", ["interior-point", "highs"])
def test_quantile_charges_an_interval_target_at_its_worse_end(solver):
    X, ends = brackets(30)
    design, lines, limits = np.column_stack([np.ones(30), X]), [], []
    for y in ends.T:
        for low in 0.1, -0.9:
            for high in 0.9, -0.1:
                lines.append(np.hstack([-low * design, -high * design, -np.eye(30)]))
                limits.append(-(low + high) * y)
    truth = linprog(
        np.r_[np.zeros(4), np.ones(30) / 30], np.vstack(lines), np.ravel(limits), bounds=(None, None)
    )
    model = IntervalPredictor("quantile", coverage=0.8, l2=0, calibrate=False, solver=solver).fit(X, ends)
    assert model.result_.objective == pytest.approx(truth.fun)


@pytest.mark.parametrize("method", ["linreg", "sqrconf", "gaussian"])
def test_least_squares_says_why_it_takes_no_interval_target(method):
    with pytest.raises(InputError, match=r"one residual for each row .*svr"):
        IntervalPredictor(method, l2=0).fit(*brackets(100))
