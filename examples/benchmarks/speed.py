"""The CPU time of whole fits, beside R's quantreg and the Python peers. Every side has one thread.

python examples/benchmarks/speed.py DATA_FOLDER
    [--sections small,quantreg,python,cvxpy,growth,warm,constraints,levels]

The folder holds `point/<name>.csv`, each with its target last. The first two sections need R with quantreg.
"""

import argparse
import os
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import speed_peers as peers
from speed_peers import LEVELS, timed
from threadpoolctl import threadpool_limits

from intframe import IntervalFeatureClassifier, IntervalPredictor, IntervalTargetRegressor, curve
from intframe.contract import Array, Problem, Result, Session
from intframe.solvers.session import open_session
from intframe_plugins.prediction_intervals.surrogate import Surrogate

Row = tuple[object, ...]


def synthetic(rows: int, columns: int, kind: str = "plain") -> tuple[Array, Array]:
    """Normal features and a linear target whose noise grows with the first, or an awkward variant."""
    rng = np.random.default_rng(0)
    slopes = rng.standard_normal(columns) / np.sqrt(columns)
    draw = partial(rng.standard_t, 2) if kind == "heavy tails" else rng.standard_normal
    features = draw((rows, columns))
    if kind == "rare categories":
        features[:, -5:] = np.digitize(rng.permutation(rows), [3, 10, 40, 200, 1000])[:, None] == np.arange(5)
    y = features @ slopes + 0.5 * np.exp(0.4 * features[:, 0].clip(-4, 4)) * draw(rows)
    order = np.argsort(y) if kind == "sorted" else slice(None)
    return features[order], y[order]


def real(folder: Path, name: str) -> tuple[Array, Array]:
    """A table with its text columns coded at full rank, which quantreg needs."""
    table = pd.read_csv(folder / "point" / f"{name}.csv")
    features = pd.get_dummies(table.iloc[:, :-1], drop_first=True).to_numpy(float)
    return np.ascontiguousarray(features), table.iloc[:, -1].to_numpy(float)


def surrogate(features: Array, y: Array, **keywords: Any) -> Any:
    """The result of a fit that is proved optimal, by the interior-point solver."""
    result = (
        IntervalPredictor(method="surrogate", calibrate=False, **{"l2": 0, **keywords})
        .fit(features, y)
        .result_
    )
    assert (result.status, result.solver) == ("optimal", "interior-point")
    return result


def pinball(features: Array, y: Array, edges: Array) -> float:
    """The sum of two quantiles' mean losses. It is the surrogate's objective, if the edges do not cross."""
    residuals = y - edges[:, 1:] @ features.T - edges[:, :1]
    return float((residuals * (np.array(LEVELS)[:, None] - (residuals < 0))).mean(axis=1).sum())


def quantreg_seconds(features: Array, y: Array) -> list[float]:
    return [peers.quantreg(features, y, method)[0] for method in ("fn", "pfn")]


def small(_: Path) -> Iterator[Row]:
    """A budget, at the sizes that tuning and studies solve. They repeat only the solve."""
    yield (
        "Data",
        "Whole fit (ms)",
        "Solve (ms)",
        "fn (ms)",
        "pfn (ms)",
        "Whole fit / faster",
        "Solve / faster",
    )
    for rows, columns in (500, 5), (2_400, 9), (5_000, 40):
        features, y = synthetic(rows, columns)
        IntervalPredictor(Recording, budget=1.5, l2=0).fit(features, y)
        fit = partial(surrogate, features, y, budget=1.5)
        solve_alone = partial(open_session().solve, Surrogate(), Recording.problems.pop())
        # The machine's speed drifts within seconds, so the sides take turns, and each keeps its best.
        rounds = [(timed(fit)[0], timed(solve_alone)[0], *quantreg_seconds(features, y)) for _ in range(8)]
        whole, solve, *theirs = 1e3 * np.min(rounds, axis=0)
        yield f"{rows:,} x {columns}", whole, solve, *theirs, whole / min(theirs), solve / min(theirs)


def against_quantreg(folder: Path) -> Iterator[Row]:
    """Two quantiles at 90% coverage. The surrogate's edges may not cross, so its objective can be higher.

    The check is therefore `quantile`, which is quantreg's own problem, and must agree with it to 1e-6.
    """
    yield (
        "Data",
        "surrogate (s)",
        "fn (s)",
        "pfn (s)",
        "Ours / the faster",
        "quantile's objective / R's - 1",
        "surrogate's",
    )
    sizes = (5_000, 40), (10_000, 100), (100_000, 20), (1_000_000, 20)
    sets = {f"{rows:,} x {columns}": partial(synthetic, rows, columns) for rows, columns in sizes}
    for name, load in (
        sets | {name: partial(real, folder, name) for name in ("protein_casp", "diamonds")}
    ).items():
        features, y = load()
        seconds, result = timed(partial(surrogate, features, y, coverage=0.9))
        fn, pfn = (peers.quantreg(features, y, method) for method in ("fn", "pfn"))
        best = min(pinball(features, y, edges) for _, edges in (fn, pfn))
        crossing = IntervalPredictor(method="quantile", coverage=0.9, l2=0, calibrate=False).fit(features, y)
        excess = [objective / best - 1 for objective in (crossing.result_.objective, result.objective)]
        assert abs(excess[0]) < 1e-6
        assert excess[1] > -1e-6
        yield name, seconds, fn[0], pfn[0], seconds / min(fn[0], pfn[0]), *(f"{e:.0e}" for e in excess)


def against_python(_: Path) -> Iterator[Row]:
    """The same two quantiles. scikit-learn is left out at 100,000 rows, where its time is many minutes."""
    yield "Data", "Peer", "Peer (s)", "surrogate (s)", "Peer / ours", "Peer's objective / quantile's - 1"
    for rows, columns in (5_000, 40), (100_000, 20):
        features, y = synthetic(rows, columns)
        seconds = timed(partial(surrogate, features, y, coverage=0.9))[0]
        best = (
            IntervalPredictor(method="quantile", coverage=0.9, l2=0, calibrate=False).fit(features, y).result_
        )
        for peer in [peers.statsmodels, peers.rehline, peers.scikit_learn][: 3 if rows < 100_000 else 2]:
            theirs, edges = peer(features, y)
            excess = pinball(features, y, edges) / best.objective - 1
            assert excess > -1e-6
            yield f"{rows:,} x {columns}", peer.__name__, theirs, seconds, theirs / seconds, f"{excess:.0e}"


def against_cvxpy(_: Path) -> Iterator[Row]:
    """The budget form, against cvxpy with Clarabel."""
    yield "Data", "cvxpy (s)", "surrogate (s)", "cvxpy / ours", "Our objective / cvxpy's - 1"
    features, y = synthetic(5_000, 40)
    seconds, result = timed(partial(surrogate, features, y, budget=1.5))
    theirs, (objective, _duals) = timed(partial(peers.clarabel, features, y, 1.5))
    assert abs(result.objective / objective - 1) < 1e-6
    yield "5,000 x 40", theirs, seconds, theirs / seconds, f"{result.objective / objective - 1:.0e}"


def _task(method: str, features: Array, y: Array) -> tuple[Callable[[], Any], int]:
    """One fit of a method to data made from these rows, and the bytes of its input."""
    if method in ("surrogate", "direct"):
        model: Any = IntervalPredictor(method=method, budget=1.5, l2=0)
    elif method == "minimax-classifier":
        centres, radii = features[:, -10:], np.abs(features[:, :10]).clip(max=3) / 20
        features, y = np.stack([centres - radii, centres + radii], axis=2), y > 0
        model = IntervalFeatureClassifier(method, l2=0)
    else:
        y = np.column_stack([np.floor(y), np.floor(y) + 1 + (features[:, 1] > 0)])
        model = IntervalTargetRegressor(method=method, l2=0)
    return partial(model.fit, features, y), features.nbytes + y.nbytes


def growth(_: Path) -> Iterator[Row]:
    """Ten times the rows, with 20 numbers in each."""
    yield "Method", "Rows", "100,000 (s)", "1,000,000 (s)", "Ratio", "Peak allocation / input"
    for kind in "plain", "sorted", "heavy tails", "rare categories":
        small, large = synthetic(100_000, 20, kind), synthetic(1_000_000, 20, kind)
        for method in "surrogate", "minimax", "minimin", "minimax-classifier", "direct":
            fit, size = _task(method, *large)
            fewer, more = timed(_task(method, *small)[0], 1)[0], timed(fit, 1)[0]
            tracemalloc.start()
            fit()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield method, kind, fewer, more, more / fewer, peak / size


@dataclass(frozen=True)
class Recording(Surrogate):
    """The surrogate, which notes each problem that it is given."""

    problems: ClassVar[list[Problem]] = []

    def solve(self, problem: Problem, session: Session) -> Result:
        self.problems.append(problem)
        return super().solve(problem, session)


def cold(problems: list[Problem]) -> None:
    for problem in problems:
        surrogate(problem.features, problem.y, budget=problem.budget, l2=problem.l2)


def warm(folder: Path) -> Iterator[Row]:
    """A curve of 20 budgets and a fit with `l2="cv"`, each against the same fits made one by one."""
    yield "Data", "Curve (s)", "Separate fits (s)", "Ratio", "Tuned fit (s)", "Separate fits (s)", "Ratio"
    sets = {
        f"{r:,} x {c}": synthetic(r, c) for r, c in ((1_000, 10), (5_000, 40), (10_000, 100), (100_000, 20))
    }
    for name, (features, y) in (sets | {"protein_casp": real(folder, "protein_casp")}).items():
        budgets, training = np.linspace(0.5, 2.5, 20) * y.std(), slice(len(y) * 4 // 5)
        keywords = {"methods": ["surrogate"], "budgets": budgets, "splits": 1, "l2": 0}
        together = timed(partial(curve, features, y, **keywords))[0]
        fit = partial(surrogate, features[training], y[training])
        apart = timed(lambda fit=fit, budgets=budgets: [fit(budget=budget) for budget in budgets])[0]
        Recording.problems.clear()
        IntervalPredictor(Recording, budget=1.5 * y.std()).fit(features, y)
        tuned = timed(partial(surrogate, features, y, budget=1.5 * y.std(), l2="cv"))[0]
        untuned = timed(partial(cold, Recording.problems))[0]
        yield name, together, apart, together / apart, tuned, untuned, tuned / untuned


def constraint_sets(columns: int) -> dict[str, list[peers.Constraint]]:
    """Side constraints that bind on the synthetic rows."""
    features = range(columns)
    return {
        "one inequality": [({("centre", 0): 1}, "<=", -0.2)],
        "two equations": [({("centre", 0): 1, ("centre", 1): -1}, "==", 0), ({("width", 0): 1}, "==", 0.1)],
        "every slope at least 0": [({(o, j): 1}, ">=", 0) for o in ("centre", "width") for j in features],
        "a constant width": [({("width", j): 1}, "==", 0) for j in features],
    }


def as_text(constraint: peers.Constraint) -> str:
    terms, sense, limit = constraint
    return (
        " ".join(f"{number:+g} * {output}[x{j + 1}]" for (output, j), number in terms.items())
        + f" {sense} {limit}"
    )


def constraints(_: Path) -> Iterator[Row]:
    """The budget form under side constraints: its time at 100,000 x 20, and its optimum at 2,000 x 20."""
    yield (
        "Constraints",
        "Free (s)",
        "Constrained (s)",
        "Ratio",
        "Our objective / cvxpy's - 1",
        "Duals differ by",
    )
    large, small = synthetic(100_000, 20), synthetic(2_000, 20)
    for name, given in constraint_sets(20).items():
        texts = list(map(as_text, given))
        free = timed(partial(surrogate, *large, budget=1.5))[0]
        seconds = timed(partial(surrogate, *large, budget=1.5, constraints=texts))[0]
        result = surrogate(*small, budget=1.5, constraints=texts)
        objective, duals = peers.clarabel(*small, 1.5, given)
        excess, apart = (
            result.objective / objective - 1,
            np.abs([result.duals[t] for t in texts] - duals).max(),
        )
        assert abs(excess) < 1e-6
        yield name, free, seconds, seconds / free, f"{excess:.0e}", f"{apart:.0e}"


def levels(folder: Path) -> Iterator[Row]:
    """A tuned fit to 8,000 rows, with a category that is a grid of cells over two of the columns."""
    yield "Data", "Levels", "Without (s)", "With (s)", "Ratio"
    for name in "california_housing", "protein_casp":
        table = pd.read_csv(folder / "point" / f"{name}.csv").sample(8_000, random_state=0)
        features, y = table.iloc[:, :-1], table.iloc[:, -1]
        cells = [pd.qcut(features.iloc[:, j].rank(method="first"), 27, labels=False) for j in (0, 2)]
        category = "cell " + (27 * cells[0] + cells[1]).astype(str)
        fit = IntervalPredictor(method="surrogate").fit
        without = timed(partial(fit, features, y))[0]
        seconds = timed(partial(fit, features.assign(cell=category), y), 6)[0]
        yield name, category.nunique(), without, seconds, seconds / without


SECTIONS = {
    "small": small,
    "quantreg": against_quantreg,
    "python": against_python,
    "cvxpy": against_cvxpy,
    "growth": growth,
    "warm": warm,
    "constraints": constraints,
    "levels": levels,
}


def print_table(name: str, rows: Iterator[Row]) -> None:
    """Print a header and the rows after it as Markdown, each as soon as it is ready."""
    header = next(rows)
    print(f"\n## {name}\n\n| {' | '.join(map(str, header))} |\n{'|---' * len(header)}|")
    for row in rows:
        print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sections", default=",".join(SECTIONS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1)
    for name in arguments.sections.split(","):
        print_table(name, SECTIONS[name](arguments.folder))


if __name__ == "__main__":
    main()
