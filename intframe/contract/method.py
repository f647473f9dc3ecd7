"""What a formulation provides, and the session that solves it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cache
from typing import Any, ClassVar, Protocol, Self, get_type_hints

from intframe.contract.errors import InputError
from intframe.contract.loss import Loss, MarginLossName
from intframe.contract.modelling import pyo
from intframe.contract.options import Option, Tunable, options_of
from intframe.contract.piecewise import Piecewise
from intframe.contract.problem import Array, Problem, Task
from intframe.contract.result import Result

_L1_GRID = (0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 0.0)
_L2_GRID = (10.0, 1.0, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)

SEARCH_SECONDS = 60.0
"""The time limit of a search over integers when the user sets none."""


class Takes(Flag):
    """What a method can be given."""

    BUDGET = auto()
    COVERAGE = auto()
    L1 = auto()
    L2 = auto()
    INTERVALS = auto()
    """Targets whose ends differ."""
    OPEN_ENDS = auto()
    """Targets with an infinite end."""
    BOXES = auto()
    """Interval features, in a regression."""


@dataclass(frozen=True)
class Method:
    """One formulation. Subclass it as a frozen dataclass: the fields are the options.

    Most methods set `name`, `task` and `takes`, and write `build`. The rest is optional.
    What only one task needs is in `IntervalHooks`, `TargetHooks` and `ClassifierHooks`.

    Attributes
    ----------
    name : str
        What ``method=`` and ``--method`` take.
    task : Task
    takes : Takes
        The goals, penalties and kinds of target that it can be given.
    """

    name: ClassVar[str]
    task: ClassVar[Task]
    takes: ClassVar[Takes] = Takes(0)
    default_l2: ClassVar[Tunable] = "cv"
    """The ridge penalty when the user gives none, if the method takes one."""
    _types: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        # Resolved now, while the defining module is at hand: a class sent to a worker leaves it behind.
        cls._types = get_type_hints(cls)

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        """The formulation as a Pyomo model.

        Parameters
        ----------
        problem : Problem
            The scaled data, with the goal and the penalty.

        Returns
        -------
        ConcreteModel
            Made with `new_model`, `add_linear` and `minimise`. It is the authority on what the method solves.
            It must depend only on the method and the problem, since one model may serve several solves.
        """
        raise InputError(
            f"The method {self.name} has no Pyomo model, so there is nothing to export, and nothing for a "
            "function to change. Use another method, or fit this one with any constraints given as text."
        )

    def piecewise(self, problem: Problem) -> Piecewise | None:
        """The same formulation as plain data, if it is convex and has that shape.

        A convex method is fast without it. It saves the time and the memory of building the Pyomo model.

        Parameters
        ----------
        problem : Problem
            The scaled data, with the goal and the penalty.

        Returns
        -------
        Piecewise or None
        """
        return None

    def solve(self, problem: Problem, session: Session) -> Result:
        """Find the coefficients. Override this where one solve is not enough.

        Parameters
        ----------
        problem : Problem
            The scaled data, with the goal and the penalty.
        session : Session
            The solvers and the clock.

        Returns
        -------
        Result
            In scaled units. The core checks it against the data.
        """
        return session.solve(self, problem)

    def model_changed(self, problem: Problem, shortcut: str | type[Method] = "solve") -> bool:
        """Whether the Pyomo model may differ from the one that `shortcut` was written for.

        It may if the user amends it, or if a subclass overrides `build` and not the shortcut.

        Parameters
        ----------
        problem : Problem
        shortcut : str or type, default="solve"
            The name of a method that does without the model, such as ``solve``, ``piecewise`` or
            ``objective``. Inside such a method, pass its class: a subclass may reach it through ``super()``.

        Returns
        -------
        bool
        """
        for kind in type(self).__mro__:
            if kind is shortcut or shortcut in vars(kind):
                return problem.amend is not None
            if "build" in vars(kind):
                break
        return True

    def objective(self, problem: Problem, result: Result) -> float | None:
        """The objective without the penalty, counted from the data, against which the core checks a result.

        None leaves the check to the Pyomo model's own constraints and objective.

        Parameters
        ----------
        problem : Problem
            The scaled data, with the goal and the penalty.
        result : Result

        Returns
        -------
        float or None
        """
        piecewise = self.piecewise(problem)
        # A method may add outputs after its solve, as one that sets a constant width does.
        return piecewise.loss(problem, result.coefficients[: len(piecewise.outputs)]) if piecewise else None

    def objective_degree(self, problem: Problem) -> int:
        """The power of the target's unit in the objective: 0 for a share, 1 for a distance, 2 if squared."""
        return 0 if self.task is Task.INTERVAL_FEATURES else 1

    def refusal(self, what: Takes) -> str | None:
        """Why the method cannot take `what`, as a clause that follows "because"; None if it can."""
        return None if what in self.takes else "its formulation has no place for that"

    def side_columns(self) -> Sequence[str]:
        """Further columns that the method needs while fitting. They arrive in `problem.columns`."""
        return ()

    def time_limit(self) -> float | None:
        """Seconds for the whole fit when the user sets no limit."""
        return None

    def grid(self, name: str, problem: Problem) -> Sequence[float]:
        """The values that `cv` tries for `l1`, `l2` or an option, in the problem's scaled units.

        The search starts in the middle and walks both ways while it gains. Earlier values win ties.

        Parameters
        ----------
        name : str
        problem : Problem

        Returns
        -------
        sequence of float
        """
        grids = {"l1": _L1_GRID, "l2": _L2_GRID}
        if name not in grids:
            raise InputError(f"The method {self.name} has no grid for {name}. Give a number instead of cv.")
        return grids[name]

    def held_out_loss(self, problem: Problem, result: Result) -> float | None:
        """What `cv` minimises, on rows that `result` has not seen. None asks for the task's usual measure."""
        return None

    def review(self, problem: Problem, result: Result, session: Session) -> Sequence[str]:
        """Warnings about the final result of a fit. Not called while tuning."""
        return ()

    @classmethod
    def offer(cls, goal: Takes) -> Sequence[Self]:
        """Offer the method to ``method="auto"``. A subclass does not inherit the offer.

        Parameters
        ----------
        goal : Takes
            ``Takes.COVERAGE`` or ``Takes.BUDGET``; for a task that has neither, ``Takes(0)``.

        Returns
        -------
        sequence of Method
            The method with each set of options that is worth a trial. By default it stays out.
        """
        return ()

    @classmethod
    @cache
    def options(cls) -> tuple[Option, ...]:
        """The method's options."""
        return options_of(cls, cls._types)

    def configured(self, values: Mapping[str, Any]) -> Self:
        """A copy with these options set, and every option checked. Values may be text."""
        options = {option.name: option for option in self.options()}
        given = {str(key).replace("-", "_"): value for key, value in values.items()}
        for key in given.keys() - options.keys():
            remedy = f"Its options are {', '.join(options)}." if options else "It has no options."
            raise InputError(f"The method {self.name} has no option {key!r}. {remedy}")
        return replace(self, **{k: o.read(given.get(k, getattr(self, k))) for k, o in options.items()})


class Session(Protocol):
    """The solvers and the clock of one fit. Every answer that it gives has been checked."""

    @property
    def solver(self) -> str:
        """The name of the solver that the user asked for, or `auto`."""

    @property
    def jobs(self) -> int:
        """The threads that a search may use."""

    @property
    def gap(self) -> float:
        """The relative gap at which a search may stop; 0 asks for a proof."""

    def build(self, method: Method, problem: Problem) -> pyo.ConcreteModel:
        """Build the model that ``to_pyomo`` gives: the method's own, with the user's side constraints.

        Parameters
        ----------
        method : Method
        problem : Problem

        Returns
        -------
        pyomo.environ.ConcreteModel
        """

    def solve(self, method: Method, problem: Problem) -> Result:
        """Solve a method's statement once, with the user's side constraints.

        That is its ``piecewise`` form, unless it has none or its Pyomo model has been changed.

        Parameters
        ----------
        method : Method
        problem : Problem

        Returns
        -------
        Result

        Raises
        ------
        SolveError
            If there is no answer.
        """

    def solve_model(self, model: pyo.ConcreteModel, problem: Problem) -> Result:
        """Solve a Pyomo model as it stands, and leave the answer in its variables.

        Parameters
        ----------
        model : pyomo.environ.ConcreteModel
            From `build` or `new_model`. If every variable has a value, a search over integers starts there.
        problem : Problem

        Returns
        -------
        Result
        """

    def remaining(self) -> float:
        """Seconds left, which may be infinite."""

    def within(self, seconds: float) -> Session:
        """Return the same session, ending no later than some time from now.

        Parameters
        ----------
        seconds : float

        Returns
        -------
        Session
        """

    def at_least(self, seconds: float) -> Session:
        """Return the same session, ending no sooner than some time from now: for a start that must exist.

        Parameters
        ----------
        seconds : float

        Returns
        -------
        Session
        """

    def automatic(self) -> Session:
        """The same session with the solver `auto`, for inner solves that the user's choice is not about."""

    def report(self, text: str) -> None:
        """Show a line of progress, in place of the last.

        Parameters
        ----------
        text : str
        """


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
