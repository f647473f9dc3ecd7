"""Setting up and running highspy.

Pyomo's own interface is not used: it drops constraints with extreme coefficients, hangs when two threads
solve at once, passes only the integers of a start, and loses the incumbent on Ctrl-C.
"""

import atexit
import gc
import math
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import highspy
import numpy as np

from intframe.contract import Array, InfeasibleError, InputError, Job, SolveError, setting
from intframe.contract.errors import did_you_mean
from intframe.contract.solver import UnboundedError, silent
from intframe.solvers.matrices import OBJECTIVE, MatrixForm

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
