"""Whether a solve failed because no model meets the constraints."""

from dataclasses import replace

import numpy as np

from intframe.contract import InfeasibleError, Job, Largest, Limit, Piece, Piecewise, SolveError
from intframe.solvers.interior.path import Ending
from intframe.solvers.interior.rounds import minimise


def explain_failure(job: Job, piecewise: Piecewise) -> SolveError:
    """`InfeasibleError` if the least that some limit's term can be, given those before it, is too much."""
    unpenalised = replace(job, problem=replace(job.problem, l1=0.0, l2=0.0, start=None))
    trials = [
        (limit, replace(piecewise, losses=[limit.term], limits=piecewise.limits[:number]))
        for number, limit in enumerate(piecewise.limits)
    ]
    if piecewise.nonnegative:
        negated = [Piece([-s for s in p.slopes], np.negative(p.offset)) for p in piecewise.nonnegative]
        shortfall = Largest([Piece([0.0] * len(piecewise.outputs)), *negated])
        trials.insert(0, (Limit(shortfall, 0.0), Piecewise(piecewise.outputs, [shortfall])))
    for limit, trial in trials:
        coefficients, ending = minimise(unpenalised, trial)
        least = trial.loss(job.problem, coefficients)
        if ending is Ending.CONVERGED and least > limit.at_most + 1e-6 * abs(least) + 1e-9:
            return InfeasibleError("No model meets the constraints. Loosen the budget or the other limits.")
    return SolveError("The interior-point solver did not converge. Try a penalty, or the solver highs.")
