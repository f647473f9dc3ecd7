"""One run of HiGHS.

Pyomo's own interface is not used: it drops constraints with extreme coefficients, hangs when two threads
solve at once, passes only the integers of a start, and loses the incumbent on Ctrl-C.
"""

import math
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from intframe.contract import InfeasibleError, Job, Result, SolveError, Status, read_result, setting
from intframe.contract.solver import Report
from intframe.solvers.highs.matrices import Matrices

_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "mip_rel_gap": 1e-7,
    "mip_abs_gap": 1e-8,
}


def run_highs(job: Job, name: str) -> Result:
    """Solve the job's model, and leave the answer in its variables."""
    # HiGHS's tolerances are absolute, so it gets sums over the rows and not means.
    factor = float(len(job.problem))
    form = Matrices.of(job.model, factor)
    highs = _loaded(form)
    highs.setOptionValue("time_limit", job.remaining())
    interrupted = _run(highs, job.report)

    ended, info, solution = highs.getModelStatus(), highs.getInfo(), highs.getSolution()
    if ended == highspy.HighsModelStatus.kInfeasible:
        raise InfeasibleError("No model meets the constraints.")
    stopped = ended.name in ("kOptimal", "kTimeLimit", "kIterationLimit", "kInterrupt")
    if not stopped or info.primal_solution_status != highspy.kSolutionStatusFeasible:
        if interrupted:
            raise KeyboardInterrupt
        remedy = (
            f" Give a longer {setting('time_limit')}, fewer rows, or {setting('l2', 0)}." if stopped else ""
        )
        raise SolveError(
            f"HiGHS ended without a solution ({highs.modelStatusToString(ended).lower()}).{remedy}"
        )

    x = np.array(solution.col_value)
    for variable, value in zip(form.variables, np.where(form.integer, x.round(), x).tolist(), strict=True):
        variable.set_value(value, skip_validation=True)
    proved, bound = ended == highspy.HighsModelStatus.kOptimal, None
    if not form.integer.any():
        proved = proved and form.proves(x, np.array(solution.row_dual))
    elif math.isfinite(info.mip_dual_bound):
        bound = info.mip_dual_bound / factor
    result = read_result(job.model, name, Status.OPTIMAL if proved else Status.FEASIBLE, bound)
    return replace(result, interrupted=interrupted)


def _loaded(form: Matrices) -> Any:
    highs = highspy.Highs()
    for key, value in _OPTIONS.items():
        highs.setOptionValue(key, value)
    matrix, size = form.matrix, len(form.variables)
    outcomes = [
        highs.addVars(size, *form.bounds.T.copy()),
        highs.changeColsCost(size, np.arange(size), form.cost),
        highs.changeObjectiveOffset(form.offset),
        highs.addRows(
            matrix.shape[0], *form.row_bounds.T.copy(), matrix.nnz, matrix.indptr, matrix.indices, matrix.data
        ),
    ]
    if form.hessian.nnz:
        half = sparse.tril(form.hessian, format="csc")
        triangular = highspy.HessianFormat.kTriangular
        outcomes.append(highs.passHessian(size, half.nnz, triangular, half.indptr, half.indices, half.data))
        # The active-set method can cycle for ever.
        highs.setOptionValue("qp_iteration_limit", 10_000 + 50 * sum(matrix.shape))
    if highspy.HighsStatus.kError in outcomes:
        raise SolveError("HiGHS refused the model. It takes no coefficient of 1e15 or more, and no NaN.")
    if form.integer.any():
        highs.changeColsIntegrality(size, np.arange(size), form.integer.astype(np.uint8))
        start = [variable.value for variable in form.variables]
        if None not in start:
            highs.setSolution(size, np.arange(size), np.array(start, float))
    return highs


def _run(highs: Any, report: Report) -> bool:
    """Run in a worker thread, so that this one hears Ctrl-C. Returns whether it did."""
    stop = threading.Event()
    for callback in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
        callback.subscribe(lambda event: event.interrupt(stop.is_set()))
    latest = SimpleNamespace(gap=math.inf)
    highs.cbMipInterrupt.subscribe(lambda event: setattr(latest, "gap", event.data_out.mip_gap))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(highs.run)
        while not running.done():
            try:
                wait([running], timeout=0.1)
                if math.isfinite(latest.gap):
                    report(f"HiGHS has a model, with a gap of {latest.gap:.1%}")
            except KeyboardInterrupt:
                stop.set()
    running.result()
    return stop.is_set()
