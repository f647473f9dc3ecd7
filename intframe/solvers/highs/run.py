"""One run of HiGHS on a linear, mixed-integer or quadratic program."""

import math
from dataclasses import replace

import highspy
import numpy as np
from scipy import sparse

from intframe.contract import Array, Job, Result, SolveError, sample, setting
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
    linear = not (form.integer.any() or form.hessian.nnz)
    ill_conditioned = linear and _is_ill_conditioned(job.problem.design)
    if ill_conditioned and "solver" not in job.options:
        # So is every vertex: the simplex method and the crossover stall, and then fail.
        highs.setOptionValue("solver", "ipm")
        highs.setOptionValue("run_crossover", job.options.get("run_crossover", "off"))
    ended = run(highs, job)

    if form.integer.any():
        proved, bound = ended.status == "optimal" and gap_is_closed(ended.value, ended.bound), ended.bound
    else:
        proved, bound = ended.status == "optimal" and form.proves(ended.point(), ended.duals), -math.inf
    # The active-set method loses its way on some harmless programs, such as one with a tiny bound.
    stopped = ended.interrupted or "time limit" in ended.status or "qp_iteration_limit" in job.options
    if form.hessian.nnz and not proved and not stopped:
        return solve_by_tangents(job, name)
    # Coefficients of 1e8 turn the tolerance on the duals into whole percents of the objective.
    result = form.result(job, name, ended.point(), proved and not ill_conditioned, bound, ended.duals)
    if ill_conditioned:
        doubt = f"The terms are nearly dependent, so no optimum can be proved. Give {setting('l2')} above 0."
        result = replace(result, notes=(*result.notes, doubt))
    return replace(result, interrupted=ended.interrupted)


def _is_ill_conditioned(design: Array) -> bool:
    """Whether several terms are almost, but not exactly, combinations of others, as those of a kernel are.

    A rounded sum of other columns counts, since HiGHS works on the terms as they are. The interior-point
    solver drops such a direction unharmed, so `Spectrum.was_cut` asks only whether it dropped a real one.
    """
    spread = np.linalg.svd(design[sample(len(design), 1_000)], compute_uv=False)
    return bool(np.count_nonzero((spread > 1e-12 * spread[0]) & (spread < 1e-7 * spread[0])) >= 3)
