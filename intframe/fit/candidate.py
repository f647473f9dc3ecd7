"""One way to fit, and the steps that every fit takes with it: transform, basis, scale, solve, unscale."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    BasisContext,
    Dataset,
    Indices,
    InputError,
    Method,
    PluginError,
    Problem,
    Result,
    Session,
    Tunable,
    target_scale,
)
from intframe.fit.constraints import SideConstraints, parse_constraints
from intframe.fit.gaps import common_gaps, with_gap_features
from intframe.fit.gradient import loss_gradient
from intframe.fit.matching import solve_for_goal
from intframe.fit.model import HeldOutPredictions, LinearModel, finite
from intframe.fit.recipe import Recipe
from intframe.fit.scaling import Scaling
from intframe.fit.target import TargetScale
from intframe.solvers.verify import confirmed

PENALTIES = ("l2", "l1")


@dataclass(frozen=True)
class Candidate:
    """A method, a basis, a transform of the target and the penalties. What is `cv` is still to be tuned."""

    method: Method
    basis: type[Basis]
    target: TargetScale
    l1: Tunable = 0.0
    l2: Tunable = 0.0

    @property
    def untuned(self) -> list[str]:
        """The names of the penalties and options that are `cv`."""
        penalties = [name for name in PENALTIES if getattr(self, name) == "cv"]
        options = [each.name for each in self.method.options()]
        return penalties + [name for name in options if getattr(self.method, name) == "cv"]


@dataclass(frozen=True, eq=False)
class Trial:
    """The cross-validation of one set of values.

    Attributes
    ----------
    values : dict
        The penalties and options that were tried, in scaled units.
    positions : ndarray of shape (n,)
        The rows of the problem that were held out, fold after fold. Empty if the trial could not be made.
    outputs : ndarray of shape (outputs, n)
        Their out-of-fold values.
    result : Result or None
        The first fold's, which is a good start for the final solve.
    """

    values: Mapping[str, float]
    loss: float = np.inf
    positions: Indices = field(default_factory=lambda: np.arange(0))
    outputs: Array = field(default_factory=lambda: np.empty((0, 0)))
    result: Result | None = None


@dataclass(frozen=True, eq=False)
class Prepared:
    """A candidate with its basis learned and its problem posed: ready to tune, and then to solve.

    Attributes
    ----------
    rows : Dataset
        The training rows, as they were given.
    terms : Dataset
        The same, with the targets that the method is to fit and the basis's terms as features.
    marked : tuple of int
        The features whose gaps the basis got as further features.
    method, problem
        Scaled, with the goal that the user gave and any tuned values in place.
    offset : ndarray or float
        What to add to the coefficients that solve `problem`. See `LearningTask.pose`.
    side : SideConstraints or None
        The user's, which `problem` holds in scaled form.
    trial : Trial
        The cross-validation of the tuned values.
    """

    candidate: Candidate
    recipe: Recipe
    rows: Dataset
    basis: Basis
    terms: Dataset
    marked: tuple[int, ...]
    scaling: Scaling
    method: Method
    problem: Problem
    offset: Array | float
    side: SideConstraints | None
    trial: Trial = field(default_factory=lambda: Trial({}))

    def with_trial(self, trial: Trial) -> "Prepared":
        """With the trial's options and penalties in place, and its coefficients as the start."""
        method, problem = with_values(self.method, self.problem, trial.values)
        start = trial.result.coefficients if trial.result else None
        return replace(self, method=method, problem=replace(problem, start=start), trial=trial)

    def solve(self, session: Session) -> tuple[Problem, Result]:
        """The problem that the method was given, and its checked result."""
        return confirmed(partial(solve_for_goal, self.method, self.problem), session)

    def unscaled(self, problem: Problem, result: Result) -> LinearModel:
        """What `solve` gave, in the data's own units."""
        moved = replace(result, coefficients=result.coefficients + self.offset)
        restored, target = (
            self.scaling.restore(moved, self.method.objective_degree(problem)),
            self.candidate.target,
        )
        details = {
            name: float(value) for name, value in restored.details.items() if finite(value) is not None
        }
        return LinearModel(
            basis=self.basis,
            terms=self.terms.names,
            marked=self.marked,
            result=replace(restored, objective=float(restored.objective), details=details),
            target=target,
            unit=self.scaling.unit if target.is_linear else target_scale(self.rows)[1],
        )

    def tuned(self, problem: Problem) -> dict[str, float]:
        """What cross-validation chose, and any goal that was found to meet the user's."""
        method = self.scaling.restore_method(self.method)
        chosen = {
            name: float(getattr(problem if name in PENALTIES else method, name)) for name in self.trial.values
        }
        if self.problem.budget is None and problem.budget is not None:
            chosen["budget"] = problem.budget * self.scaling.unit
        if self.problem.coverage is None and problem.coverage is not None:
            chosen["coverage"] = problem.coverage
        return chosen

    def cross_validated(self) -> HeldOutPredictions | None:
        """The rows that tuning held out, with their outputs."""
        positions, outputs = self.trial.positions, self.trial.outputs
        if self.trial.result is None:
            return None
        if np.ndim(self.offset):
            outputs = outputs + self.problem.take(positions).outputs(np.asarray(self.offset))
        restored = self.scaling.restore_outputs(self.trial.result.outputs, outputs)
        return HeldOutPredictions(self.rows.take(positions % len(self.rows)), restored)


def prepare(
    candidate: Candidate, rows: Dataset, recipe: Recipe, session: Session, guide: Method | None = None
) -> Prepared:
    """Transform the target, learn the basis and pose the problem.

    A basis that boosts a method's loss follows that of the `guide`, a scaled method with no option at `cv`.
    """
    fitted = recipe.task.targets(rows, candidate.target, candidate.method, recipe.settings)
    # Only `auto` adds features: a named method's coefficients are those of the user's columns.
    marked = common_gaps(rows) if recipe.is_auto and recipe.task.marks_gaps else ()
    fitted = with_gap_features(fitted, marked)
    remaining = session.within(0.75 * session.remaining()).remaining
    options = candidate.basis.configured(recipe.options)
    context = BasisContext(recipe.seed, session.report, remaining, jobs=session.jobs, options=options)
    if candidate.basis.uses_gradient and recipe.task.has_row_losses:
        no_terms = replace(fitted, features=fitted.features[:, :0], names=(), dummies=())
        plain = pose(candidate, recipe, rows, Basis(), no_terms)
        context = replace(context, gradient=partial(loss_gradient, guide or plain.method, plain.problem))
    basis, values = candidate.basis.fit_transform(fitted, context)
    names, dummies = _term_names(basis, values, fitted), fitted.dummies if basis.identity else ()
    terms = replace(fitted, features=np.asarray(values, float), names=names, dummies=dummies)
    return pose(candidate, recipe, rows, basis, terms, marked)


def pose(
    candidate: Candidate,
    recipe: Recipe,
    rows: Dataset,
    basis: Basis,
    terms: Dataset,
    marked: tuple[int, ...] = (),
) -> Prepared:
    """Standardise the terms of a learned basis and the target, and state the goal and the constraints."""
    settings, scaling = recipe.settings, Scaling.learn(terms)
    method = scaling.method(candidate.method)
    # Rounding the edges of counts inwards saves 1 of a moving band's width, and the fraction of a constant's.
    budget = settings.budget // 1 + 0.99 if settings.budget and candidate.target.counts else settings.budget
    problem = replace(scaling.problem(terms, budget, recipe.coverage), seed=recipe.seed)
    side = parse_constraints(settings.constraints, problem.names, recipe.task.constrained)
    if side and side.linear:  # They speak of the coefficients that users see.
        named = basis.as_named(np.eye(problem.design.shape[1]))
        side = replace(side, linear=replace(side.linear, matrix=side.linear.matrix @ named.T))
    problem, offset = recipe.task.pose(side.pose(problem, scaling) if side else problem, method, settings)
    fixed = {name: getattr(candidate, name) for name in PENALTIES if name not in candidate.untuned}
    method, problem = with_values(method, problem, fixed)
    return Prepared(candidate, recipe, rows, basis, terms, marked, scaling, method, problem, offset, side)


def with_values(method: Method, problem: Problem, values: Mapping[str, float]) -> tuple[Method, Problem]:
    """The method and the problem with these options and penalties."""
    options = {name: value for name, value in values.items() if name not in PENALTIES}
    penalised = replace(problem, l1=values.get("l1", problem.l1), l2=values.get("l2", problem.l2))
    return replace(method, **options), penalised


def _term_names(basis: Basis, terms: Array, rows: Dataset) -> tuple[str, ...]:
    """Distinct names for the terms, if those keep the contract."""
    if np.ndim(terms) != 2 or len(terms) != len(rows):
        raise PluginError(f"The terms have the shape {np.shape(terms)}, not ({len(rows)}, terms).")
    if terms is not rows.features:
        basis.check_size(*terms.shape)
        broken = np.asarray(~np.isfinite(terms).all(axis=1))
        if broken.any():
            basis.check_rows(rows)
            raise InputError(f"The basis {basis.name} gave no finite term on {rows.where(broken)}.")
    names: dict[str, None] = {}
    for name in basis.term_names(rows.names) or [f"term{j + 1}" for j in range(terms.shape[1])]:
        while name in names:
            name += "'"
        names[name] = None
    if len(names) != terms.shape[1]:
        raise PluginError(f"There are {len(names)} names for {terms.shape[1]} terms.")
    return tuple(names)
