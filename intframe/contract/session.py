"""What a method that overrides `solve` can call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

    from intframe.contract.method import Method
    from intframe.contract.problem import Problem
    from intframe.contract.result import Result

SEARCH_SECONDS = 60.0
"""The time limit of a search over integers when the user sets none."""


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

    def build(self, method: Method, problem: Problem) -> ConcreteModel:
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

    def solve_model(self, model: ConcreteModel, problem: Problem) -> Result:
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
