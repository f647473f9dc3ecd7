"""Other packages' fits of the same problems, for speed.py. Most return their seconds and their answer."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from intframe.contract import Array

LEVELS = (0.05, 0.95)
Constraint = tuple[dict[tuple[str, int], float], str, float]
"""The multipliers of some outputs' slopes, a sense such as `<=`, and a limit."""


def timed(work: Callable[[], Any], seconds: float = 3) -> tuple[float, Any]:
    """The least CPU seconds of up to seven runs, stopping once so many are spent, and the last answer."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < seconds:
        began = time.process_time()
        answer = work()
        times.append(time.process_time() - began)
    return min(times), answer


def quantreg(features: Array, y: Array, method: str) -> tuple[float, Array]:
    """The CPU time of R's Frisch-Newton method, `fn`, or of the same with preprocessing, `pfn`."""
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([features.T, y]).tofile(file := Path(folder, "rows"))
        repeats = 3 if features.size < 5e6 else 1
        command = ["Rscript", Path(__file__).with_name("speed.R"), file, len(y), method, repeats]
        run = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    seconds, *coefficients = map(float, run.stdout.split())
    return seconds, np.reshape(coefficients, (2, -1))


def statsmodels(features: Array, y: Array) -> tuple[float, Array]:
    from statsmodels.regression.quantile_regression import QuantReg

    design = np.column_stack([np.ones(len(y)), features])
    return timed(lambda: np.array([QuantReg(y, design).fit(level).params for level in LEVELS]))


def rehline(features: Array, y: Array) -> tuple[float, Array]:
    """ReHLine needs a ridge. At its default of C = 1 against a sum of losses, that is a slight one."""
    from rehline import plqERM_Ridge

    design = np.column_stack([np.ones(len(y)), features])
    models = [plqERM_Ridge(loss={"name": "QR", "qt": level}, C=1.0) for level in LEVELS]
    return timed(lambda: np.array([model.fit(design, y).coef_ for model in models]))


def scikit_learn(features: Array, y: Array) -> tuple[float, Array]:
    from sklearn.linear_model import QuantileRegressor

    def fit(level: float) -> Array:
        model = QuantileRegressor(quantile=level, alpha=0, solver="highs-ipm").fit(features, y)
        return np.append(model.intercept_, model.coef_)

    return timed(lambda: np.array([fit(level) for level in LEVELS]))


def clarabel(
    features: Array, y: Array, budget: float, given: Sequence[Constraint] = ()
) -> tuple[float, Array]:
    """The surrogate's budget form, stated in cvxpy: its optimum, and that one's derivative by each limit."""
    import cvxpy as cp

    design = np.column_stack([np.ones(len(y)), features])
    coefficients = {name: cp.Variable(design.shape[1]) for name in ("centre", "width")}
    centre, width = (design @ each for each in coefficients.values())
    side = []
    for terms, sense, limit in given:
        value = sum(number * coefficients[output][1 + j] for (output, j), number in terms.items())
        side.append({"<=": value <= limit, ">=": value >= limit, "==": value == limit}[sense])
    hinge = cp.mean(cp.pos(cp.abs(y - centre) - width / 2))
    optimum = cp.Problem(cp.Minimize(hinge), [width >= 0, cp.mean(width) <= budget, *side]).solve("CLARABEL")
    signs = [1 if sense == ">=" else -1 for _, sense, _ in given]
    return float(optimum), np.multiply(signs, [float(each.dual_value) for each in side])
