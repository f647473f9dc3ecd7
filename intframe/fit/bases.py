"""The basis stage: fitting a basis, and for `auto`, choosing among those that offer themselves."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    BasisContext,
    Dataset,
    InputError,
    Method,
    PluginError,
    Problem,
    Session,
    setting,
)
from intframe.contract.limits import MAX_COLUMNS
from intframe.contract.notes import Notes
from intframe.fit.gaps import common_gaps, with_gap_features
from intframe.fit.gradient import loss_gradient
from intframe.fit.plan import Plan, Terms, scale
from intframe.fit.recipe import Recipe
from intframe.fit.tuning import beats, tune

_AUTO_CELLS = 100_000_000
"""`auto` makes no basis of more rows times terms than this only to try it."""
_CELLS_A_SECOND = 1_000_000
"""Even in a hurry, a basis gets through only about so much of a table. With less time it is not begun."""


def bases_to_try(
    rows: Dataset, recipe: Recipe, session: Session, notes: Notes
) -> Iterator[tuple[type[Basis], Session]]:
    """The named basis, or under `auto` each that offers itself, with its share of the time that is left."""
    first, *others = recipe.bases
    chooser = setting("method" if recipe.auto else "basis", "auto")
    others = [basis for basis in others if rows.names and _offers(basis, rows, chooser, notes)]
    yield first, session.within(session.remaining() / (1 + len(others)))
    for basis in others:
        if session.remaining() <= rows.features.size / _CELLS_A_SECOND:
            notes.add(f"{chooser} had no time left to try {basis.name}.")
        else:
            yield basis, session if basis is others[-1] else session.within(0.7 * session.remaining())


def best_plan(plans: Iterable[Plan], notes: Notes) -> Plan:
    """The plan with the least cross-validated loss. The earlier wins a tie."""
    candidates = iter(plans)
    best = next(candidates)
    if not len(best.trial.positions):
        if len(best.recipe.bases) > 1:
            notes.add(
                f"{setting('basis', 'auto')} had too few rows or too little time to compare bases, so it "
                f"took {best.terms.basis.name}."
            )
        if best.trial.values:
            notes.add(
                f"Cross-validation had too few rows or too little time, so {' and '.join(best.trial.values)} "
                "took the middle of the usual range."
            )
        return best
    for plan in candidates:
        best = plan if beats(plan.trial, best.trial) else best
    return best


def learn_terms(basis: type[Basis], rows: Dataset, recipe: Recipe, session: Session) -> Terms:
    """Fit a basis to the training rows."""
    fitted = recipe.task.targets(rows, recipe.target, recipe.method, recipe.settings)
    # Only `auto` adds features: a named method's coefficients are those of the user's columns.
    marked = common_gaps(rows) if recipe.auto and recipe.task.cross_calibrates else ()
    fitted = with_gap_features(fitted, marked)
    context = BasisContext(
        recipe.seed, session.report, session.within(0.75 * session.remaining()).remaining, jobs=session.jobs
    )
    if basis.uses_gradient and recipe.task.has_row_losses:
        context = replace(context, gradient=partial(loss_gradient, *_own_loss(rows, fitted, recipe, session)))
    learned, terms = basis.fit_transform(fitted, context)
    names = _checked_names(learned, terms, fitted)
    dummies = fitted.dummies if basis.identity else ()
    training = replace(fitted, features=np.asarray(terms, float), names=names, dummies=dummies)
    return Terms(learned, rows, training, marked)


def _offers(basis: type[Basis], rows: Dataset, chooser: str, notes: Notes) -> bool:
    try:
        terms = basis.offer(rows)
        if terms is not None and terms > min(MAX_COLUMNS, _AUTO_CELLS / len(rows)):
            raise InputError("The table is too large for it.")
    except InputError as error:
        notes.add(f"{chooser} left out the {basis.name} basis. {error.message}")
        return False
    return terms is not None


def _checked_names(basis: Basis, terms: Array, rows: Dataset) -> tuple[str, ...]:
    """Distinct names for the terms, if those keep the contract."""
    if np.ndim(terms) != 2 or len(terms) != len(rows):
        raise PluginError(f"The terms have the shape {np.shape(terms)}, not ({len(rows)}, terms).")
    if terms is not rows.features:
        basis.check_size(*terms.shape)
        broken = np.asarray(~np.isfinite(terms).all(axis=1))
        if broken.any():
            raise InputError(f"The basis {basis.name} gave no finite term on {rows.where(broken)}.")
    names: dict[str, None] = {}
    for name in basis.term_names(rows.names) or [f"term{j + 1}" for j in range(terms.shape[1])]:
        while name in names:
            name += "'"
        names[name] = None
    if len(names) != terms.shape[1]:
        raise PluginError(f"There are {len(names)} names for {terms.shape[1]} terms.")
    return tuple(names)


def _own_loss(rows: Dataset, fitted: Dataset, recipe: Recipe, session: Session) -> tuple[Method, Problem]:
    """The loss to boost needs a number for each option. Where one is `cv`, a linear fit chooses it."""
    if any(getattr(recipe.method, option.name) == "cv" for option in recipe.method.options()):
        plan = tune(scale(Terms(Basis(), rows, fitted), recipe), session.within(session.remaining() / 4))
    else:
        plan = scale(
            Terms(Basis(), rows, replace(fitted, features=fitted.features[:, :0], names=(), dummies=())),
            recipe,
        )
    return plan.method, plan.problem
