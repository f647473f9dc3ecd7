"""One run of HiGHS on a linear, mixed-integer or quadratic program."""

import math
from dataclasses import replace

import highspy
from scipy import sparse

from intframe.contract import Job, Result, SolveError
from intframe.solvers.answers import gap_is_closed
from intframe.solvers.highs.engine import loaded, require_integers, run
from intframe.solvers.highs.matrices import Matrices
from intframe.solvers.highs.tangents import solve_by_tangents


def run_highs(job: Job, name: str) -> Result:
    """Solve the job's model, and leave the answer in its variables."""
    form = Matrices.of(job)
    highs = loaded(form, job)
    if form.hessian.nnz:
        half, triangular = sparse.tril(form.hessian, format="csc"), highspy.HessianFormat.kTriangular
        passed = highs.passHessian(len(form.cost), half.nnz, triangular, half.indptr, half.indices, half.data)
        if passed == highspy.HighsStatus.kError:
            raise SolveError(
                "HiGHS refused the objective. It takes no coefficient of 1e15 or more, and no NaN."
            )
    if form.integer.any():
        require_integers(highs, form, form.start)
    ended = run(highs, job)

    if form.integer.any():
        proved, bound = ended.status == "optimal" and gap_is_closed(ended.value, ended.bound), ended.bound
    else:
        proved, bound = ended.status == "optimal" and form.proves(ended.point(), ended.duals), -math.inf
    # The active-set method loses its way on some harmless programs, such as one with a tiny bound.
    stopped = ended.interrupted or "time limit" in ended.status or "qp_iteration_limit" in job.options
    if form.hessian.nnz and not proved and not stopped:
        return solve_by_tangents(job, name)
    result = form.result(job, name, ended.point(), proved, bound, ended.duals)
    return replace(result, interrupted=ended.interrupted)
