"""Solve a statement."""

import numpy as np

from intframe.contract import Array, Job, Piecewise
from intframe.solvers.interior.coordinates import Coordinates
from intframe.solvers.interior.path import ACCEPTABLE, TOLERANCE, Ending, follow
from intframe.solvers.interior.program import Program
from intframe.solvers.interior.terms import read_terms


def minimise(job: Job, piecewise: Piecewise) -> tuple[Array, Ending]:
    """The best coefficients found, and why the search ended."""
    problem, outputs = job.problem, len(piecewise.outputs)
    terms = read_terms(piecewise, problem)
    coordinates = Coordinates.learn(problem, problem.l1 > 0 or any(term.radius_scale for term in terms))
    kept = [np.array([np.isfinite(offsets) for offsets in term.offsets]) for term in terms]
    program = Program(
        problem, coordinates, terms, kept, [limit.at_most for limit in piecewise.limits], outputs
    )
    best, least = np.zeros((outputs, problem.design.shape[1])), np.inf
    softness = max(1.0, abs(piecewise.loss(problem, best)), piecewise.violation(problem, best))
    with np.errstate(all="ignore"):
        for coefficients, error in follow(program, best, softness):
            if error < least:
                best, least = coefficients, error
            if error <= TOLERANCE or (least <= ACCEPTABLE and error > least):
                break
            if not job.remaining():
                return coefficients, Ending.OUT_OF_TIME
    return best, Ending.CONVERGED if least <= ACCEPTABLE else Ending.STALLED
