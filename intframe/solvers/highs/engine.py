"""Setting up and running highspy.

Pyomo's own interface is not used: it drops constraints with extreme coefficients, hangs when two threads
solve at once, passes only the integers of a start, and loses the incumbent on Ctrl-C.

Outer approximation solves a convex quadratic model as a series of linear ones. Each quadratic term is a sum
of squares z^2 / 2, with z = F x. A variable t stands for each square, held above the tangents
t >= a z - a^2 / 2 at the points a seen so far. The linear program is a relaxation, so its optimum is a dual
bound, and tangents are added at its solution until the two meet. With integers, a mixed-integer program
proposes their values, and the linear programs refine the rest.
"""

import atexit
import gc
import math
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from intframe.contract import Array, Indices, Job, Result, sample
from intframe.contract.errors import InfeasibleError, InputError, SolveError, did_you_mean, setting
from intframe.contract.modelling import TOLERANCE, gap_is_closed
from intframe.contract.solver import UnboundedError, silent
from intframe.solvers.matrices import LOSS, OBJECTIVE, Matrix, MatrixForm, square_root

_DEFAULTS = {
    "output_flag": False,
    "log_to_console": False,
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "mip_abs_gap": 1e-8,
}
_GRACE_SECONDS = 0.3
"""How long HiGHS has to answer Ctrl-C. Its presolve and its quadratic solver can ignore it for far longer."""


def new_highs(options: Mapping[str, Any]) -> Any:
    """An empty solver with these options, whose values may be text."""
    highs = highspy.Highs()
    for key, value in (_DEFAULTS | dict(options)).items():
        if highs.getOptionType(key)[0] == highspy.HighsStatus.kError:
            hint = did_you_mean(key, [each for each in dir(highs.getOptions()) if each[0] != "_"], "options")
            raise InputError(f"The solver highs has no option {key!r}. {hint}")
        if highs.setOptionValue(key, str(value)) == highspy.HighsStatus.kError:
            raise InputError(f"The option {key} of the solver highs cannot be {value!r}.")
    return highs


def loaded(form: MatrixForm, job: Job) -> Any:
    """A solver that holds the linear part of the model, with integers relaxed.

    HiGHS's tolerances are absolute, so its objective is a sum over the rows and not a mean.
    """
    flat, (count, size), rows = form.flat, (len(form.constraints), len(form.variables)), len(job.problem)
    own = {"threads": job.threads, "mip_rel_gap": max(job.gap, 1e-7), "output_flag": job.log is not None}
    own["qp_iteration_limit"] = 10_000 + 50 * (count + size)  # The active-set method can cycle for ever.
    highs, matrix = new_highs(own | dict(job.options)), flat.linear[:count].sorted_indices()
    limits = (form.limits.T - flat.constants)[:, :count].copy()
    outcomes = [
        highs.addVars(size, *form.bounds.T.copy()),
        highs.changeColsCost(size, np.arange(size), rows * flat.linear[[OBJECTIVE]].toarray()[0]),
        highs.changeObjectiveOffset(rows * flat.constants[OBJECTIVE]),
        highs.addRows(count, *limits, matrix.nnz, matrix.indptr, matrix.indices, matrix.data),
    ]
    if highspy.HighsStatus.kError in outcomes:
        raise SolveError("HiGHS refused the model. It takes no coefficient of 1e15 or more.")
    return highs


def require_integers(highs: Any, form: MatrixForm, start: Array | None) -> None:
    """Make it a search over integers, from the point `start` if there is one."""
    size = len(form.variables)
    highs.changeColsIntegrality(size, np.arange(size), form.integer.astype(np.uint8))
    if start is not None:
        highs.setSolution(len(start), np.arange(len(start)), start)


@dataclass
class RunResult:
    """How a run ended: HiGHS's status in words, its feasible point if any, and its duals or dual bound."""

    status: str = "interrupted"
    x: Array | None = None
    value: float = math.inf
    bound: float = -math.inf
    duals: Array = field(default_factory=lambda: np.empty(0))
    interrupted: bool = False

    def point(self) -> Array:
        """The feasible point, or the error that says why there is none."""
        if self.status == "infeasible":
            raise InfeasibleError("No model meets the constraints.")
        if self.status == "unbounded":
            raise UnboundedError
        stopped = re.search("optimal|limit|interrupt|target", self.status)
        if stopped and self.x is not None:
            return self.x
        if self.interrupted:
            raise KeyboardInterrupt
        remedy = f" Allow more time with {setting('time_limit')}, or give fewer rows."
        raise SolveError(f"HiGHS ended without a solution ({self.status}).{remedy if stopped else ''}")


def run(highs: Any, job: Job) -> RunResult:
    """Run in a worker thread, so that this one can receive Ctrl-C."""
    latest, stop, done = RunResult(), threading.Event(), threading.Event()
    _listen(highs, job, latest, stop)
    # HiGHS's clock runs on from one run to the next.
    seconds = min(job.remaining(), float(job.options.get("time_limit", math.inf)))
    highs.setOptionValue("time_limit", highs.getRunTime() + seconds)

    def work() -> None:
        try:
            highs.run()
        finally:
            done.set()

    try:
        threading.Thread(target=work, daemon=True).start()
        while not done.wait(0.1):
            if latest.x is not None and math.isfinite(latest.bound):
                gap = (latest.value - latest.bound) / (abs(latest.value) or 1)
                job.report(f"HiGHS has a model, with a gap of {gap:.1%}")
    except KeyboardInterrupt:
        latest.interrupted = True
        atexit.register(gc.freeze)  # Collecting a large Pyomo model would hold up the exit for seconds.
    finally:
        stop.set()
    if not done.wait(_GRACE_SECONDS):
        return replace(latest)  # the thread ends by itself when HiGHS next looks
    info, found = highs.getInfo(), highs.getSolution()
    return RunResult(
        highs.modelStatusToString(highs.getModelStatus()).lower(),
        np.array(found.col_value) if info.primal_solution_status == highspy.kSolutionStatusFeasible else None,
        info.objective_function_value,
        info.mip_dual_bound,
        np.array(found.row_dual),
        latest.interrupted,
    )


def _listen(highs: Any, job: Job, latest: RunResult, stop: threading.Event) -> None:
    """Have HiGHS write the log, keep `latest` up to date, and look at `stop`."""
    kinds, log = highspy.cb.HighsCallbackType, job.log or silent

    def callback(kind: int, message: str, output: Any, answer: Any, _: None) -> None:
        if kind == kinds.kCallbackLogging:
            log(message)
        elif kind == kinds.kCallbackMipImprovingSolution:
            latest.x, latest.value = np.array(output.mip_solution), output.objective_function_value
        else:
            answer.user_interrupt = stop.is_set()
            if kind == kinds.kCallbackMipInterrupt:
                latest.bound = output.mip_dual_bound

    highs.setCallback(callback, None)
    for name, kind in kinds.__members__.items():
        if name.endswith(("Interrupt", "ImprovingSolution", "CallbackLogging")):
            highs.startCallback(kind)


_MAX_ROUNDS = 200
_TANGENT_TOLERANCE = 2e-9
"""How far a square may lie above its variable. HiGHS would not notice a tangent that cuts off less."""


def run_highs(job: Job, name: str) -> Result:
    """Solve the job's model, and leave the answer in its variables."""
    form: MatrixForm = job.matrices()
    highs, hessian = loaded(form, job), len(job.problem) * form.flat.hessian(form.flat.weights[[OBJECTIVE]])
    if hessian.nnz:
        half, triangular = sparse.tril(hessian, format="csc"), highspy.HessianFormat.kTriangular
        passed = highs.passHessian(half.shape[0], half.nnz, triangular, half.indptr, half.indices, half.data)
        if passed == highspy.HighsStatus.kError:
            raise SolveError("HiGHS refused the objective. It takes no coefficient of 1e15 or more.")
    if form.integer.any():
        require_integers(highs, form, form.point())
    linear = not (form.integer.any() or hessian.nnz)
    ill_conditioned = linear and _is_ill_conditioned(job.problem.design)
    if ill_conditioned and "solver" not in job.options:
        # Every vertex is ill-conditioned too, so the simplex method and the crossover stall and fail.
        highs.setOptionValue("solver", "ipm")
        highs.setOptionValue("run_crossover", job.options.get("run_crossover", "off"))
    ended = run(highs, job)

    if form.integer.any():
        proved, bound = ended.status == "optimal" and gap_is_closed(ended.value, ended.bound), ended.bound
    else:
        proved, bound = ended.status == "optimal" and _proves(form, job, ended), -math.inf
    # The active-set method fails on some harmless programs, such as one with a tiny bound.
    stopped = ended.interrupted or "time limit" in ended.status or "qp_iteration_limit" in job.options
    if hessian.nnz and not proved and not stopped:
        return solve_by_tangents(job, name)
    # Coefficients of 1e8 turn the tolerance on the duals into whole percents of the objective.
    result = _result(job, name, ended.point(), proved and not ill_conditioned, ended.duals, bound)
    if ill_conditioned:
        note = f"The terms are nearly dependent, so no optimum can be proved. Give {setting('l2')} above 0."
        result = replace(result, notes=(*result.notes, note))
    return replace(result, interrupted=ended.interrupted)


def _result(job: Job, name: str, x: Array, proved: bool, duals: Array, bound: float) -> Result:
    form: MatrixForm = job.matrices()
    rows = len(job.problem)
    return form.result(name, x, proved, duals / rows, bound / rows if math.isfinite(bound) else None)


def _proves(form: MatrixForm, job: Job, ended: RunResult) -> bool:
    """Whether the constraints' duals certify that the point, if it is feasible, is optimal."""
    # KKT: each dual or reduced cost pushes against a finite limit, and their products with the slacks add
    # up to the duality gap.
    x, duals, rows = ended.point(), ended.duals, len(job.problem)
    values, jacobian = form.flat(x), form.flat.jacobian(x)
    cost = rows * jacobian[[OBJECTIVE]].toarray()[0]
    multipliers, (lower, upper) = np.append(duals, cost - duals @ jacobian[: len(duals)]), form.limits.T
    slack = np.where(multipliers > 0, (values - lower)[:LOSS], (upper - values)[:LOSS])
    dual_infeasibility = np.abs(multipliers[np.isinf(slack)]).max(initial=0)
    gap = np.abs(multipliers * np.where(np.isinf(slack), 0, slack)).sum()
    size, value = np.abs(np.append(cost, duals)).max(initial=1), rows * values[OBJECTIVE]
    return bool(dual_infeasibility <= TOLERANCE * size) and gap_is_closed(value, value - gap)


def _is_ill_conditioned(design: Array) -> bool:
    """Whether several terms are almost, but not exactly, combinations of others, as those of a kernel are.

    A rounded sum of other columns counts, since HiGHS works on the terms as they are. The interior-point
    solver drops such a direction without harm, so it has its own test, `Spectrum.lost_real_direction`.
    """
    spread = np.linalg.svd(design[sample(len(design), 1_000)], compute_uv=False)
    return bool(np.count_nonzero((spread > 1e-12 * spread[0]) & (spread < 1e-7 * spread[0])) >= 3)


def solve_by_tangents(job: Job, name: str) -> Result:
    """Solve the job's model, and leave the answer in its variables."""
    search, interrupted = _Relaxation(job, job.matrices()), False
    try:
        search.run()
    except (KeyboardInterrupt, SolveError) as stop:
        if search.best is None:
            raise
        interrupted = isinstance(stop, KeyboardInterrupt)
    assert search.best is not None
    x, proved = search.best[: len(search.form.variables)], gap_is_closed(search.value, search.bound)
    return replace(_result(job, name, x, proved, search.duals, search.bound), interrupted=interrupted)


class _Relaxation:
    """The linear relaxation with its tangents, the best point (x, t) so far, and the dual bound."""

    def __init__(self, job: Job, form: MatrixForm) -> None:
        self.job, self.form, self.linear = job, form, loaded(form, job)
        self.best: Array | None = None
        self.value, self.bound, self.duals = math.inf, -math.inf, np.empty(0)

        # A convex term has an upper limit and a concave one a lower.
        flat, limited = form.flat, np.isfinite(form.limits[:LOSS])
        roots = [self._add_squares(len(job.problem) * flat.hessian(flat.weights[[OBJECTIVE]]), 1.0, {})]
        for row in np.flatnonzero(flat.is_quadratic[:LOSS] & limited.any(axis=1)):
            sign = 1.0 if limited[row, 1] else -1.0
            roots.append(self._add_squares(sign * flat.hessian(flat.weights[[row]]), 0.0, {int(row): sign}))
        self.root = sparse.vstack(roots, format="csr")
        # Steep tangents keep the first relaxation bounded.
        for steepness in (-1e3, 1e3):
            self._add_tangents(np.full(self.root.shape[0], steepness), np.arange(self.root.shape[0]))

    def _add_squares(self, hessian: Matrix, cost: float, entries: dict[int, float]) -> Matrix:
        """Add a variable for each square, with this cost and these entries by row, and return F."""
        root = square_root(hessian)
        assert root is not None
        for _ in range(root.shape[0]):
            self.linear.addCol(cost, 0, np.inf, len(entries), list(entries), list(entries.values()))
        return root

    def run(self) -> None:
        """Go on until the gap is closed. Raises `SolveError` if the time runs out first."""
        form, integers = self.form, np.flatnonzero(self.form.integer)
        if not len(integers):
            self._keep(self._refined())
            self.bound = self.linear.getObjectiveValue()
            return
        proposal, tried = form.point(), set()
        for _ in range(_MAX_ROUNDS):
            if proposal is not None:
                fixed = proposal[integers].round()
                if fixed.tobytes() in tried:
                    return
                tried.add(fixed.tobytes())
                self.linear.changeColsBounds(len(integers), integers, fixed, fixed)
            with suppress(InfeasibleError):  # the tangents that showed it stay, and rule these values out
                point = self._refined()
                if proposal is not None:
                    self._keep(point)
            self.linear.changeColsBounds(len(integers), integers, *form.bounds[integers].T.copy())
            if self.best is not None and self.value - self.bound <= max(self.job.gap, 1e-7) * abs(self.value):
                return
            proposal = self._proposal()

    def _proposal(self) -> Array:
        """The optimum of the relaxation with its integers, which raises the bound."""
        # Some time is kept back to refine what it proposes.
        job = replace(self.job, deadline=self.job.deadline - min(self.job.remaining() / 5, 1.0))
        master = loaded(self.form, job)
        master.passModel(self.linear.getLp())
        require_integers(master, self.form, self.best)
        ended = _uninterrupted(run(master, job))
        self.bound = max(self.bound, ended.bound)
        return ended.point()

    def _refined(self) -> Array:
        """The optimum within the present bounds, with each t set to its square."""
        size = len(self.form.variables)
        for _ in range(_MAX_ROUNDS):
            ended = _uninterrupted(run(self.linear, self.job))
            x, t = np.split(ended.point(), [size])
            if ended.status != "optimal":
                break
            z = self.root @ x
            above = np.flatnonzero(z**2 / 2 - t > _TANGENT_TOLERANCE * np.maximum(t, 1))
            if not len(above):
                self.duals = ended.duals
                return np.concatenate([x, z**2 / 2])
            self._add_tangents(z[above], above)
        raise SolveError("HiGHS stopped before its tangents met the quadratic terms.")

    def _keep(self, point: Array) -> None:
        value = len(self.job.problem) * self.form.flat(point[: len(self.form.variables)])[OBJECTIVE]
        if value < self.value:
            self.best, self.value = point, value

    def _add_tangents(self, points: Array, squares: Indices) -> None:
        own = sparse.eye_array(self.root.shape[0], format="csr")[squares]
        rows = sparse.hstack([self.root[squares].multiply(-points[:, None]), own], format="csr")
        limits = -(points**2) / 2, np.full(len(points), np.inf)
        self.linear.addRows(len(points), *limits, rows.nnz, rows.indptr, rows.indices, rows.data)


def _uninterrupted(ended: RunResult) -> RunResult:
    if ended.interrupted:
        raise KeyboardInterrupt
    return ended
