"""`tobit`: the likelihood fit of interval targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from intframe.contract import Array, InputError, Loss, Problem, Result, Status, Task, option, setting
from intframe.contract.distributions import Distribution, DistributionName
from intframe.contract.likelihood import ENTRIES, likelihood_covariance, row_counts, row_losses
from intframe.contract.method import Method, Session, Takes, TargetHooks
from intframe_plugins.interval_targets.newton import SETTLED, maximise, model_at, unknowns

_QUICK_UNKNOWNS, _SECONDS_A_CUBE = 500, 3e-10
"""Nothing can stop the factorisation in a step, whose time grows with the cube of the unknowns."""

_ROWS_A_SLOPE, _ENDS_A_SLOPE = 4, 2
"""With fewer rows for each slope, or fewer finite ends on either side, the maximum follows the noise."""


@dataclass(frozen=True)
class Tobit(Method, TargetHooks):
    """Maximum likelihood: Tobit, interval regression, and accelerated failure times.

        minimise the mean of  -log P(lower <= f + sigma Z <= upper)

    over the linear f and sigma, with the density in place of P on exact rows. With a log target, normal,
    logistic and extreme errors make it log-normal, log-logistic and Weibull. The penalties are on the
    slopes divided by sigma, which keeps the problem convex, and on the slopes of log sigma. With t errors,
    scale=features or delayed entry it is not convex, so a maximum is only `feasible`. There is no Pyomo
    model.

    It has no penalty unless one is given, the basis is learned, the rows are too few or there is no maximum.
    """

    name = "tobit"
    task = Task.INTERVAL_TARGETS
    takes = Takes.L1 | Takes.L2 | Takes.INTERVALS | Takes.OPEN_ENDS
    has_likelihood = takes_entry = True
    default_l2 = 0.0

    distribution: DistributionName = option("normal", "the distribution of the errors Z")
    scale: Literal["constant", "features"] = option("constant", "one sigma, or log sigma linear in the terms")
    df: float | None = option(None, "the degrees of freedom of t; 4 unless given", low=1, high=1000)

    @classmethod
    def offer(cls, goal: Takes) -> list[Self]:
        return [cls()]

    def solve(self, problem: Problem, session: Session) -> Result:
        if self.model_changed(problem, Tobit):
            return session.solve(self, problem)
        distribution = Distribution(self.distribution, self.df or Distribution.df)
        scale_slopes = self.scale == "features"
        size = unknowns(problem) * (1 + scale_slopes)
        step_seconds = size**3 * _SECONDS_A_CUBE * (10 if problem.l1 else 1)
        if size > _QUICK_UNKNOWNS and step_seconds > session.remaining():
            raise InputError(
                f"One Newton step on {size:,} unknowns would take longer than the {setting('time_limit')}. "
                "Give more time, fewer features or another method."
            )
        found = maximise(problem, distribution, scale_slopes, lambda: session.remaining() > 0)
        coefficients, errors = model_at(found.point, problem.design.shape[1], distribution)
        doubt = found.ending.value
        convex = distribution.log_concave and not scale_slopes and ENTRIES not in problem.columns
        return Result(
            ("prediction",),
            coefficients[None],
            _in_target_units(problem, found.loss),
            Status.OPTIMAL if convex and not doubt else Status.FEASIBLE,
            "newton",
            notes=(doubt,) if doubt else (),
            details={"sigma": float(np.exp(errors.log_scale[0])) * problem.unit},
            duals=found.duals,
            error_model=replace(errors, estimated=found.ending in SETTLED),
        )

    def objective(self, problem: Problem, result: Result) -> float | None:
        if result.error_model is None:
            return None
        (losses,) = row_losses(problem, problem.design @ result.coefficients[0], result.error_model, False)
        return _in_target_units(problem, problem.mean(losses))

    def held_out_loss(self, problem: Problem, result: Result) -> float | None:
        return self.objective(problem, result)

    def covariance(self, problem: Problem, result: Result) -> Array | None:
        errors = result.error_model
        return likelihood_covariance(problem, result) if errors and errors.estimated else None

    def needs_penalty(self, problem: Problem, result: Result | None) -> str | None:
        if result is not None:
            failed = result.notes and problem.names
            return "no maximum of its likelihood was found without one" if failed else None
        every = (np.zeros(len(problem)), problem.lower, problem.upper)
        rows, lower, upper = (round(row_counts(problem)[np.isfinite(ends)].sum()) for ends in every)
        if not (lower and upper):
            raise InputError(
                f"Every target is open {'above' if lower else 'below'}, so no value can be estimated. Add "
                f"rows that are not, or give {setting('method', 'minimin')} to keep the limits alone."
            )
        most = min(rows / _ROWS_A_SLOPE, min(lower, upper) / _ENDS_A_SLOPE)
        if len(problem.names) <= most or (slopes := np.linalg.matrix_rank(problem.features)) <= most:
            return None
        censored = rows - min(lower, upper)
        counted = f", of which {censored:,} are open on one side," * bool(censored)
        return f"{rows:,} rows{counted} are too few for {slopes:,} slope{'s' * int(slopes > 1)}"

    def review(self, problem: Problem, result: Result, session: Session) -> Sequence[str]:
        if self.df is None or self.distribution == "t":
            return ()
        return [f"The option df has no effect on {self.distribution} errors. Set distribution=t too."]

    def objective_degree(self, problem: Problem) -> int:
        return 0

    def residual_loss(self) -> Loss:
        return Loss("squared")


def _in_target_units(problem: Problem, loss: float) -> float:
    """Unlike a probability, a density changes with the unit."""
    return loss + float(np.log(problem.unit)) * problem.mean(problem.lower == problem.upper)
