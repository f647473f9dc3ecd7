"""Everything that comes before the final solve: held-out rows, the basis, scaling and tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from intframe.contract import InputError, Mask, Method, Problem, Result, Session, Takes, Task
from intframe.contract.extras import has_extra
from intframe.contract.notes import Notes
from intframe.data.bases import BASES, Basis, Custom, Guide
from intframe.data.bases.base import Gradient
from intframe.data.bases.rbf import LANDMARKS
from intframe.data.dataset import Dataset
from intframe.data.limits import MAX_COLUMNS
from intframe.data.scaling import Scaling
from intframe.fitting.calibration import calibration_rows
from intframe.fitting.gradient import loss_gradient
from intframe.fitting.settings import Settings
from intframe.fitting.solve import match, needs_matching, solve
from intframe.fitting.tune import Trial, first_guess, tune, with_values

_AUTO_PAIRWISE_FEATURES = 25
_AUTO_CELLS = 100_000_000
"""`auto` makes no basis of more rows times terms than this only to try it."""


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


def make_plan(rows: Dataset, settings: Settings, session: Session, notes: Notes) -> Plan:
    """Plan a fit on rows in the target's own units."""
    settings.target.check(rows)
    rows = settings.target.fitted(settings.target.closed(rows))
    _check_targets(rows, settings)
    held = np.zeros(len(rows), bool)
    if settings.calibrate and settings.coverage is not None:
        held = calibration_rows(rows, settings.coverage, settings.seed)
        if 2 * held.sum() > len(rows):
            notes.add(
                f"Calibration takes {held.sum()} of the {len(rows)} rows. More rows would give a better fit."
            )
        rows = rows.take(~held)
    elif len(rows.strata):
        raise InputError("--calibrate-by needs calibration: give a coverage, and leave out --no-calibrate.")

    preparing = session.within(0.7 * session.remaining())
    if settings.basis == "auto":
        best = _best_plan(rows, held, settings, preparing, notes)
    else:
        best = _plan_with(settings.basis, rows, held, settings, preparing)
    if best.trial.values and best.trial.rows is None:
        notes.add(
            f"Cross-validation had too few rows or too little time, so {' and '.join(best.trial.values)} "
            "took the middle of the usual range."
        )
    return best


def _check_targets(rows: Dataset, settings: Settings) -> None:
    method = settings.method
    if method.task is Task.INTERVAL_FEATURES or rows.lower is rows.upper:
        return
    ranged, open_ended = rows.lower != rows.upper, np.isinf(rows.lower) | np.isinf(rows.upper)
    if (
        ranged.any()
        and method.task is Task.PREDICTION_INTERVALS
        and (reason := method.refusal(Takes.INTERVALS))
    ):
        raise InputError(
            f"The method {method.name} takes only point targets, because {reason}, and the target is an "
            f"interval on {rows.where(ranged)}. Give --target, or another method."
        )
    if open_ended.any() and (reason := method.refusal(Takes.OPEN_ENDS)):
        logs = " (a lower end of 0 is open on a log scale)" if settings.target.log else ""
        raise InputError(
            f"The method {method.name} takes no open ends, because {reason}, and the target is open on "
            f"{rows.where(open_ended)}{logs}. Close the ends with --min and --max."
        )


def _best_plan(rows: Dataset, held: Mask, settings: Settings, session: Session, notes: Notes) -> Plan:
    """The plan whose basis has the least cross-validated loss. The earlier basis wins a tie."""
    bases = _other_bases(rows, notes)
    best = _plan_with("linear", rows, held, settings, session.within(session.remaining() / (1 + len(bases))))
    if best.trial.rows is None:
        notes.add("--basis auto had too few rows or too little time to compare bases, so it took linear.")
        return best
    for basis in bases:
        if not session.remaining():
            notes.add(f"--basis auto had no time left to try {basis}.")
            continue
        share = session if basis == bases[-1] else session.within(0.7 * session.remaining())
        plan = _plan_with(basis, rows, held, settings, share)
        if plan.trial.loss < best.trial.loss - 1e-7 * abs(best.trial.loss) - 1e-12:
            best = plan
    return best


def _other_bases(rows: Dataset, notes: Notes) -> list[str]:
    """Those that `auto` tries after linear. The likeliest comes first, in case the time runs out."""
    count = len(rows.names)
    terms = {"pairwise": count * (count + 3) // 2} if count < _AUTO_PAIRWISE_FEATURES else {}
    terms["rbf"] = count + LANDMARKS
    bases = [basis for basis, size in terms.items() if size <= min(MAX_COLUMNS, _AUTO_CELLS / len(rows))]
    if large := [basis for basis in terms if basis not in bases]:
        notes.add(f"--basis auto left out {' and '.join(large)}, because the table is too large.")
    if has_extra("boost"):
        bases.insert(0, "boosted")
    else:
        notes.add("--basis auto left out the boosted basis, because the 'boost' extra is not installed.")
    return bases if count else []


def _plan_with(choice: object, rows: Dataset, held: Mask, settings: Settings, session: Session) -> Plan:
    guide = Guide(settings.seed, session.report, session.within(0.75 * session.remaining()).remaining)
    if choice == "boosted" and settings.method.task is Task.INTERVAL_TARGETS:
        guide = replace(guide, gradient=_own_gradient(rows, held, settings, session))
    if isinstance(choice, tuple):
        learned: tuple[Basis, Dataset] = Custom.learn_from(choice, rows, guide)
    else:
        learned = BASES[str(choice)].learn(rows, guide)
    basis, training = learned

    scaling = Scaling.learn(training)
    method = scaling.method(settings.method)
    problem = replace(scaling.problem(training, settings.budget, settings.coverage), seed=settings.seed)
    asked = {"l2": settings.l2, "l1": settings.l1} | {
        o.name: getattr(method, o.name) for o in method.options()
    }
    to_tune = [name for name, value in asked.items() if value == "cv"]
    problem = replace(problem, **{name: asked[name] for name in ("l1", "l2") if name not in to_tune})  # type: ignore[arg-type]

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
        linear = _plan_with("linear", rows, held, settings, session.within(session.remaining() / 4))
        return partial(loss_gradient, linear.method, linear.problem)
    targets = replace(rows, features=rows.features[:, :0], names=())
    scaling = Scaling.learn(targets)
    return partial(loss_gradient, scaling.method(settings.method), scaling.problem(targets))
