"""What a method may add for one task. The core finds these by name, so inheriting them is optional."""

from collections.abc import Sequence
from typing import ClassVar, Self

from intframe.contract.loss import Loss, MarginLossName
from intframe.contract.method import Method, Session
from intframe.contract.problem import Array, Problem
from intframe.contract.result import Result


class _Hooks:
    @classmethod
    def of(cls, method: Method) -> Self:
        """Return the hooks that a method defines, with the defaults for the others."""
        hooks = cls()
        for name in vars(cls):
            if not name.startswith("_") and hasattr(method, name):
                setattr(hooks, name, getattr(method, name))
        return hooks


class IntervalHooks(_Hooks):
    """What a method for prediction intervals may define."""

    zero_one: ClassVar[bool] = False
    """The objective is that of the exact 0/1 problem, so `compare` holds its bound against other methods."""

    def solve_budgets(
        self, problem: Problem, budgets: Sequence[float], session: Session
    ) -> list[Result] | None:
        """Solve for several budgets at once, where one search can serve them all.

        Parameters
        ----------
        problem : Problem
            The scaled data, with the goal and the penalty.
        budgets : sequence of float
            Increasing, and in scaled units.
        session : Session

        Returns
        -------
        list of Result, or None
            One for each budget. None has the core solve them one by one.
        """
        return None


class TargetHooks(_Hooks):
    """What a method for interval targets may define."""

    has_likelihood: ClassVar[bool] = False
    """It fits a distribution, and returns it as `Result.error_model`. The target's limits then only cut
    predictions: closing an open end with one would erase the censoring."""

    takes_entry: ClassVar[bool] = False
    """Its likelihood allows for delayed entry, as one that is made of `row_losses` does."""

    def residual_loss(self) -> Loss:
        """The loss by which the fitted model's lower and upper risks are reported."""
        return Loss()

    def gradient(self, problem: Problem, predictions: Array) -> Array | None:
        """Each row's derivative of the loss, which the boosted basis follows.

        Scale it to a curvature of about 1 at most, since boosting takes plain gradient steps.
        None takes it from `Method.piecewise`, or failing that from the squared distance to the interval.
        """
        return None

    def covariance(self, problem: Problem, result: Result) -> Array | None:
        """The covariance of the coefficients, then of `error_model.log_scale`.

        It is asked of a final fit without a penalty, and `summary` reports from it. See
        `likelihood_covariance`. None leaves the standard errors to the bootstrap.
        """
        return None

    def needs_penalty(self, problem: Problem, result: Result | None) -> str | None:
        """Why a fit without a penalty will not do, as a clause that follows "because"; None if it will.

        It is asked of a method whose `default_l2` is 0 if the user gave no penalty: before the solve, when
        `result` is None, and again after it. Given a reason, the core tunes `l2` and says why.
        """
        return None


class ClassifierHooks(_Hooks):
    """What a classifier of interval features may define."""

    def margin_loss(self) -> MarginLossName:
        """The loss by which class risks are reported. ``logistic`` makes the scores log-odds."""
        return "hinge"
