"""A fit on one basis, made ready for its final solve: the terms, their scaling, and tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from intframe.contract import Basis, BasisContext, Gradient, Mask, Method, Problem, Result, Session, Task
from intframe.contract.dataset import Dataset
from intframe.fitting.custom_basis import Custom
from intframe.fitting.gradient import loss_gradient
from intframe.fitting.settings import Settings
from intframe.fitting.solve import match, needs_matching, solve
from intframe.fitting.tune import Trial, first_guess, tune, with_values
from intframe.preprocessing.scaling import Scaling
from intframe.registry import Registry


@dataclass(frozen=True, eq=False)
class Plan:
    """A fit that is ready for its final solve.

    Attributes:
        training: the rows to fit, on the fitted scale, with the basis's terms as features.
        held: marks the calibration rows among those given.
        method, problem: scaled, with the tuned values in place and the goal that the user gave.
        trial: the cross-validation of those values, if there was any.
    """

    training: Dataset
    held: Mask
    basis: Basis
    scaling: Scaling
    method: Method
    problem: Problem
    trial: Trial

    def solve(self, session: Session) -> tuple[Problem, Result]:
        """The problem that the method was given, and its result."""
        if needs_matching(self.method, self.problem):
            return match(self.method, self.problem, session)
        return self.problem, solve(self.method, self.problem, session)


def plan_with(choice: object, rows: Dataset, held: Mask, settings: Settings, session: Session) -> Plan:
    """The plan for training rows on the fitted scale, with a named basis or a tuple of estimators."""
    context = BasisContext(
        settings.seed, session.report, session.within(0.75 * session.remaining()).remaining
    )
    if choice == "boosted" and settings.method.task is Task.INTERVAL_TARGETS:
        context = replace(context, gradient=_own_gradient(rows, held, settings, session))
    basis, terms = (
        Custom.learn_from(choice, rows, context)
        if isinstance(choice, tuple)
        else Registry.installed().bases[str(choice)].fit_transform(rows, context)
    )
    names = basis.term_names(rows.names) or [f"term{j + 1}" for j in range(terms.shape[1])]
    training = replace(rows, features=terms, names=tuple(names))

    scaling = Scaling.learn(training)
    method = scaling.method(settings.method)
    problem = replace(scaling.problem(training, settings.budget, settings.coverage), seed=settings.seed)
    asked = {"l2": settings.l2, "l1": settings.l1} | {
        o.name: getattr(method, o.name) for o in method.options()
    }
    to_tune = [name for name, value in asked.items() if value == "cv"]
    fixed = {name: float(asked[name]) for name in ("l1", "l2") if name not in to_tune}
    method, problem = with_values(method, problem, fixed)

    trial = Trial({})
    if to_tune or settings.basis == "auto":
        posed = problem
        if needs_matching(method, problem):
            guessed = with_values(method, problem, first_guess(method, problem, to_tune))
            posed = match(*guessed, session.within(session.remaining() / 4))[0]
        trial = tune(method, posed, to_tune, session, judged_as=problem)
        method, problem = with_values(method, replace(problem, start=trial.start), trial.values)
    return Plan(training, held, basis, scaling, method, problem, trial)


def _own_gradient(
    rows: Dataset, held: Mask, settings: Settings, session: Session
) -> Callable[[Mask], Gradient]:
    """The loss to boost needs a number for each option. Where one is `cv`, a linear fit chooses it."""
    if any(getattr(settings.method, option.name) == "cv" for option in settings.method.options()):
        linear = plan_with("linear", rows, held, settings, session.within(session.remaining() / 4))
        return partial(loss_gradient, linear.method, linear.problem)
    targets = replace(rows, features=rows.features[:, :0], names=())
    scaling = Scaling.learn(targets)
    return partial(loss_gradient, scaling.method(settings.method), scaling.problem(targets))
