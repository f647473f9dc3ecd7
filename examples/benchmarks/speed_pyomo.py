"""The CPU time of methods that are stated only in Pyomo, beside HiGHS and Clarabel. All have one thread.

python examples/benchmarks/speed_pyomo.py [--sections peers,growth,tuned] [--cache FILE] [--highs-seconds N]

The peers take most of the time, so `--cache` keeps their times and optima in a JSON file between runs.
"""

import argparse
import gc
import json
import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyomo_methods import METHODS
from scipy import sparse
from speed import Row, print_table, synthetic
from speed_peers import timed
from threadpoolctl import threadpool_limits

from intframe import IntervalPredictor, SolveError
from intframe.contract import Array, Dataset, Method
from intframe.fit.scaling import Scaling
from intframe.solvers.matrices import LOSS, OBJECTIVE
from intframe.solvers.model import compiled
from intframe.solvers.session import open_session

BUDGET = 1.5


def fit(method: type[Method], features: Array, y: Array, l2: float) -> Any:
    """A whole fit, with the build of its model, which the interior point proves optimal."""
    model = IntervalPredictor(method, budget=BUDGET, l2=l2).fit(features, y)
    assert (model.result_.status, model.result_.solver) == ("optimal", "interior-point")
    return model


def clarabel(model: Any) -> tuple[float, float]:
    """The seconds of Clarabel's solve alone, and the loss at its optimum."""
    import clarabel

    form = compiled(model)
    flat, (lower, upper) = form.flat, form.limits.T - form.flat.constants
    equal = lower == upper
    below, above = np.isfinite(upper) & ~equal, np.isfinite(lower) & ~equal
    matrix = sparse.vstack([flat.linear[equal], flat.linear[below], -flat.linear[above]], "csc")
    cones = [clarabel.ZeroConeT(int(equal.sum())), clarabel.NonnegativeConeT(int(below.sum() + above.sum()))]
    rows, settings = len(model.rows), clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    # On sums over the rows, in place of means, its default tolerances give seven digits.
    hessian = rows * sparse.triu(flat.hessian(flat.weights[[OBJECTIVE]]), format="csc")
    cost, limits = (
        rows * flat.linear[[OBJECTIVE]].toarray()[0],
        np.r_[upper[equal], upper[below], -lower[above]],
    )
    began = time.process_time()
    found = clarabel.DefaultSolver(hessian, cost, matrix, limits, cones, settings).solve()
    return time.process_time() - began, float(flat(np.array(found.x))[LOSS])


def peer_runs(method: type[Method], features: Array, y: Array, l2: float, seconds: float) -> list[Any]:
    """Clarabel's seconds and loss, then HiGHS's. Its loss is None if the time ran out."""
    names = tuple(f"x{j + 1}" for j in range(features.shape[1]))
    rows = Dataset(features, names, np.ones(len(y)), np.arange(len(y)), lower=y, upper=y)
    scaling = Scaling.learn(rows)
    problem = replace(scaling.problem(rows, BUDGET), l2=l2)
    model = method().build(problem)
    theirs, loss = clarabel(model)
    # On a linear program of this shape, HiGHS's interior point is faster than its simplex method.
    options = {} if model.objective.polynomial_degree() == 2 else {"solver": "ipm", "run_crossover": "off"}
    began = time.process_time()
    try:
        result = open_session("highs", seconds, options=options).solve_model(model, problem)
        highs = result.objective * scaling.unit if result.status == "optimal" else None
    except SolveError:
        highs = None
    return [theirs, loss * scaling.unit, time.process_time() - began, highs]


def peers(arguments: argparse.Namespace) -> Iterator[Row]:
    """10,000 rows of 20 features."""
    yield (
        "Method",
        "l2",
        "Whole fit (s)",
        "Clarabel (s)",
        "Ratio",
        "HiGHS (s)",
        "Ratio",
        "Our loss / Clarabel's - 1",
    )
    cache, (features, y) = arguments.cache, synthetic(10_000, 20)
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    fit(METHODS[0], *synthetic(50, 2), 0)  # The first fit of a process also imports Pyomo and numba.
    for method, l2 in product(METHODS, (0, 0.01)):
        gc.collect()
        seconds, model = timed(partial(fit, method, features, y, l2), 4)
        if (key := f"{method.name} {l2}") not in known:
            known[key] = peer_runs(method, features, y, l2, arguments.highs_seconds)
            if cache:
                cache.write_text(json.dumps(known))
        (theirs, loss, highs, highs_loss), ours = known[key], model.result_.objective
        assert all(abs(ours / each - 1) < 1e-6 for each in (loss, highs_loss) if each is not None)
        more, less = ("", "") if highs_loss is not None else ("over ", "under ")
        against_highs = f"{more}{highs:.0f}", f"{less}{seconds / highs:.2g}"
        yield method.name, l2, seconds, theirs, seconds / theirs, *against_highs, f"{ours / loss - 1:.0e}"


def alone(method: type[Method], rows: int) -> tuple[float, float]:
    """In a new process, the seconds of a fit and the megabytes that it adds to the peak of memory."""
    warnings.simplefilter("ignore")
    fit(method, *synthetic(50, 2), 0)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = timed(partial(fit, method, *synthetic(rows, 20), 0), 0.01)[0]
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def growth(_: argparse.Namespace) -> Iterator[Row]:
    """Ten times the rows, with 20 features: the least of three runs in turn."""
    yield "Method", "5,000 (s)", "50,000 (s)", "Ratio", "5,000 (MB)", "50,000 (MB)", "Ratio"
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for method in METHODS:
            runs = [list(pool.map(partial(alone, method), (5_000, 50_000))) for _ in range(3)]
            few, many = np.min(runs, axis=0)
            yield method.name, few[0], many[0], many[0] / few[0], few[1], many[1], many[1] / few[1]


def tuned(_: argparse.Namespace) -> Iterator[Row]:
    """The default fit to the example data, which tunes `l2`, searches for a budget and calibrates."""
    yield "Method", "Fit (s)"
    table = pd.read_csv(Path(__file__).parents[1] / "engel.csv")
    for method in METHODS:
        yield method.name, timed(partial(IntervalPredictor(method).fit, table[["income"]], table["food"]))[0]


SECTIONS = {"peers": peers, "growth": growth, "tuned": tuned}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sections", default=",".join(SECTIONS))
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--highs-seconds", type=float, default=60)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    for name in arguments.sections.split(","):
        print_table(name, SECTIONS[name](arguments))


if __name__ == "__main__":
    main()
