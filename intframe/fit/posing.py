"""From a candidate and its rows to the problem that a method gets: transform, basis, scale and goal."""

from dataclasses import replace
from functools import partial

import numpy as np

from intframe.contract import Array, Basis, BasisContext, Dataset, Gradient, Largest, Mask, Method, Problem
from intframe.contract.errors import InputError, PluginError, distinct
from intframe.contract.method import Session, TargetHooks
from intframe.fit import constraints, gaps, tuning
from intframe.fit.candidate import PENALTIES, Candidate, Prepared, with_values
from intframe.fit.recipe import Recipe
from intframe.fit.scaling import Scaling


def prepare(candidate: Candidate, rows: Dataset, recipe: Recipe, session: Session) -> Prepared:
    """Transform the target, learn the basis and pose the problem.

    Where there is one output, a basis may boost the method's loss.
    """
    fitted = recipe.task.targets(rows, candidate.target, candidate.method, recipe.settings)
    # Only `auto` adds features: a named method's coefficients are those of the user's columns.
    marked = gaps.common_gaps(rows) if recipe.settings.is_auto and recipe.task.marks_gaps else ()
    fitted = gaps.with_gap_features(fitted, marked)
    remaining = session.within(0.75 * session.remaining()).remaining
    options = candidate.basis.configured(recipe.options)
    context = BasisContext(recipe.seed, session.report, remaining, jobs=session.jobs, options=options)
    if candidate.basis.uses_gradient and len(recipe.task.outputs) == 1:
        if replace(candidate, l1=0.0, l2=0.0).untuned:  # A line finds a number for each option first.
            line = pose(candidate, recipe, rows, Basis(), fitted)
            line = tuning.tune(line, recipe, session.within(session.remaining() / 4))
        else:
            no_terms = replace(fitted, features=fitted.features[:, :0], names=(), dummies=())
            line = pose(candidate, recipe, rows, Basis(), no_terms)
        context = replace(context, gradient=partial(loss_gradient, line.method, line.problem))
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
    side = constraints.parse_constraints(settings.constraints, problem.names, recipe.task.outputs)
    if side and side.linear:  # They speak of the coefficients that users see.
        named = basis.as_named(np.eye(problem.design.shape[1]))
        side = replace(side, linear=replace(side.linear, matrix=side.linear.matrix @ named.T))
    problem, offset = recipe.task.pose(side.pose(problem, scaling) if side else problem, method, settings)
    fixed = {name: value for name in PENALTIES if (value := getattr(candidate, name)) != "cv"}
    method, problem = with_values(method, problem, fixed)
    return Prepared(candidate, rows, basis, terms, marked, scaling, method, problem, offset, side)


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
    names = distinct(basis.term_names(rows.names) or [f"term{j + 1}" for j in range(terms.shape[1])], "'")
    if len(names) != terms.shape[1]:
        raise PluginError(f"There are {len(names)} names for {terms.shape[1]} terms.")
    return names


def loss_gradient(method: Method, problem: Problem, rows: Mask) -> Gradient:
    """From scaled predictions for these rows to each one's derivative of the loss.

    A squared loss is divided by its curvature, so that a full step is Newton's and cannot overshoot.
    """
    problem = replace(problem, design=problem.design[:, :1], names=(), l1=0.0, l2=0.0, start=None).take(rows)
    piecewise = method.piecewise(problem)
    losses = () if piecewise is None else piecewise.losses
    curvature = sum(_curvature(term) for term in losses) or 1.0

    def gradient(predictions: Array) -> Array:
        own = TargetHooks.of(method).gradient(problem, predictions)
        if own is not None:
            return own
        if not losses:
            return predictions - np.clip(predictions, problem.lower, problem.upper)
        return np.asarray(np.sum([_derivative(term, predictions) for term in losses], axis=0) / curvature)

    return gradient


def _curvature(term: Largest) -> float:
    return 2 * term.factor * max(piece.slopes[0] ** 2 for piece in term.pieces) if term.squared else 0.0


def _derivative(term: Largest, predictions: Array) -> Array:
    rows = slice(None) if term.rows is None else term.rows
    slopes = np.array([piece.slopes[0] for piece in term.pieces])
    values = np.array([piece.slopes[0] * predictions[rows] + piece.offset for piece in term.pieces])
    outer = 2 * np.maximum(values.max(axis=0), 0) if term.squared else 1
    gradient = np.zeros_like(predictions)
    gradient[rows] = term.factor * outer * slopes[values.argmax(axis=0)]
    return gradient
