"""Running a whole method, which may call several solvers, and holding its answer to the user's model."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from intframe.contract import SEARCH_SECONDS, LinearConstraints, Method, Problem, Result, Session, Status
from intframe.contract.errors import InfeasibleError, IntframeError, PluginError, SolveError
from intframe.solvers.checks import checked_result, without_proof
from intframe.solvers.session import SolverSession

Found = TypeVar("Found")

_TRIAL_SECONDS = 2.0
"""For each solve that looks for a conflict. One that runs out of time counts as feasible."""


def confirmed(search: Callable[[Session], tuple[Problem, Found]], session: Session) -> tuple[Problem, Found]:
    """Run a search over penalties or goals, in which one compiled model serves many of them.

    The search returns the problem that it chose. If a reused model differs there from a new build, the
    search runs again without reuse.
    """
    assert isinstance(session, SolverSession)
    models: dict[Any, Any] = {}
    try:
        problem, found = search(replace(session, models=models))
        reused = [model for model in models.values() if model.served]
        if not reused or reused[-1].confirms(problem):
            return problem, found
    except SolveError:
        if not any(model.served for model in models.values()):
            raise
    return search(replace(session, models=None))


def solve_checked(method: Method, problem: Problem, session: Session) -> Result:
    """Run a method, and return a checked answer to the model that `to_pyomo` gives."""
    assert isinstance(session, SolverSession)
    try:
        return _solve(method, problem, session)
    except InfeasibleError:
        if problem.constraints is None:
            raise
        raise _conflict_error(method, problem, problem.constraints, session) from None


def _solve(method: Method, problem: Problem, session: SolverSession) -> Result:
    session = replace(session, latest=deque(maxlen=1))
    answer = method.solve(problem, session)
    result, by_model = checked_result(method, problem, answer), False
    if session.latest:
        solved, job, last = session.latest[0]
        by_model, is_own = job.piecewise is None, solved is method and job.problem is problem
        if is_own and np.array_equal(answer.coefficients[: len(last.outputs)], last.coefficients):
            return _bound_on_loss(result, job.model) if by_model else result  # The session has checked it.
    if not method.model_changed(problem):
        return result

    # The method's own `solve` may have ignored the change to its Pyomo model.
    from intframe.solvers.model import compiled

    model = session.build(method, problem)
    result = _bound_on_loss(result, model)
    if result.status is Status.OPTIMAL and not by_model and compiled(model).is_plain:
        result = without_proof(result, "The answer is not proved optimal for the changed Pyomo model.")
    if not admits(model, problem, answer, session):
        raise PluginError(
            "Its answer breaks the Pyomo model, which a subclass or a function has changed. Where "
            "self.model_changed(problem) is true, solve() must return session.solve(self, problem)."
        )
    return result


def admits(model: Any, problem: Problem, answer: Result, session: Session) -> bool:
    """Whether the answer's coefficients can meet the model's linear constraints. This alters the model."""
    from intframe.solvers.model import pinned

    try:
        session.automatic().at_least(SEARCH_SECONDS).solve_model(pinned(model, answer), problem)
    except InfeasibleError:
        return False
    return True


def _bound_on_loss(result: Result, model: Any) -> Result:
    """A proof about a changed objective bounds nothing about the loss, which is what is reported."""
    return result if model.objective.expr is model.loss else replace(result, bound=None)


def _conflict_error(
    method: Method, problem: Problem, constraints: LinearConstraints, session: SolverSession
) -> InfeasibleError:
    """The error that names the side constraints without which the method would have an answer."""

    def infeasible(kept: LinearConstraints) -> bool:
        brief = replace(session, models=None).automatic().at_least(_TRIAL_SECONDS).within(_TRIAL_SECONDS)
        try:
            _solve(method, replace(problem, constraints=kept if kept.names else None), brief)
        except IntframeError as error:
            return isinstance(error, InfeasibleError)
        return False

    names = constraints.conflict(infeasible)
    if not names:
        return InfeasibleError("No model meets the constraints, even without those given as text.")
    goal = "" if problem.budget is None else f" within the budget of {problem.budget * problem.unit:.4g}"
    added = ", with what the function adds" if problem.amend else ""
    involved = " together with ".join(map(repr, names))
    return InfeasibleError(
        f"No model of the method {method.name}{goal}{added} meets {involved}. "
        f"Loosen {'that constraint' if len(names) == 1 else 'one of these constraints'}."
    )
