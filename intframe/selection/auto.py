"""The method `auto`: choosing the method, the basis, a transform of the target and the calibration.

Linear fits choose the transform. Each basis is then learned once, and screened with the first method at its
first guess. The best two are tuned with every method, and compared on their out-of-fold predictions.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Basis, Dataset, Session, Takes, sample, setting, weighted_quantile
from intframe.contract.notes import Notes
from intframe.preprocessing.target import TargetScale
from intframe.recipe import Recipe
from intframe.selection.bases import bases_to_try, learn_terms
from intframe.selection.plan import Plan, Terms, scale
from intframe.selection.scoring import Score, held_out_score, makes_bands
from intframe.selection.tuning import first_guess, tune

_CROSS_ROWS = 10_000
"""Up to here every row is needed for the fit. Beyond, a split's guarantee costs a tenth of them or less."""
_FINALISTS, _WITHIN = 2, 1.5
"""So many screened bases are tuned, if their score is within this factor of the best."""
_MANY_TERMS = 100
"""A basis with more terms is slow to solve, and is not tried once a stack of learners has been."""
_JUDGING_SECONDS = 1.0
_SKEWED, _TRANSFORM_ROWS = 0.2, 3_000
_DOUBT = 5
"""A transform must gain this share of the score, over the number of rows."""


def with_calibration(rows: Dataset, recipe: Recipe) -> Recipe:
    """The recipe with the calibration that suits so many rows. It looks at none of their values."""
    auto = recipe.auto
    if auto is None or "calibration" in auto.fixed or not (recipe.calibrates and makes_bands(recipe)):
        return recipe
    # In time, the latest rows say most about the next ones, and folds would pool the errors of early fits.
    return recipe if len(rows) > _CROSS_ROWS or len(rows.times) else replace(recipe, calibrator=auto.cross)


def chosen_plan(rows: Dataset, recipe: Recipe, session: Session, notes: Notes) -> Plan:
    """The tuned plan with the best held-out score, among those that cover evenly if there are any."""
    recipe = replace(recipe, target=_best_scale(rows, recipe, session.within(0.15 * session.remaining())))
    screened = [*_screened(rows, recipe, session.within(0.75 * session.remaining()), notes)]
    screened.sort(key=lambda entry: entry[0].value)
    score, best = screened[0]
    if not np.isfinite(score.value):
        notes.add(
            f"{setting('method', 'auto')} had too few rows or too little time to compare anything, so it "
            f"took {best.method.name} on the {best.terms.basis.name} basis."
        )
        return best
    finalists = [plan for own, plan in screened[:_FINALISTS] if own.value <= _WITHIN * score.value]
    candidates = [scale(plan.terms, own) for plan in finalists for own in _each_method(plan.recipe, rows)]
    for done, candidate in enumerate(candidates):
        if not session.remaining():
            notes.add(f"{setting('method', 'auto')} had no time left to tune every method.")
            break
        share = session.within(session.remaining() / min(len(candidates) - done, 2))
        plan = tune(candidate, share, always=True)
        own = held_out_score(plan)
        if own.beats(score):
            score, best = own, plan
    return best


def choices(plan: Plan) -> dict[str, str]:
    """What was chosen, and what was not free to choose. Empty unless the method was `auto`."""
    recipe = plan.recipe
    if recipe.auto is None:
        return {}
    chosen = {"method": plan.method.name, "basis": plan.terms.basis.name, "transform": recipe.target.name}
    if recipe.calibrates:
        chosen["calibration"] = recipe.calibrator.name
    return chosen | ({"fixed": ",".join(sorted(recipe.auto.fixed))} if recipe.auto.fixed else {})


def _screened(rows: Dataset, recipe: Recipe, session: Session, notes: Notes) -> Iterator[tuple[Score, Plan]]:
    """Each basis, cross-validated once."""
    stacked = False
    for basis, share in bases_to_try(rows, recipe, session, notes):
        if not stacked or (basis.offer(rows) or 0) <= _MANY_TERMS:
            terms = learn_terms(basis, rows, recipe, share)
            # A stack is slow to learn and quick to judge, so it is judged even if it has run late.
            plan = _at_first_guess(terms, recipe, share.at_least(_JUDGING_SECONDS * basis.cross_fitted))
            stacked |= basis.cross_fitted
            yield held_out_score(plan), plan


def _at_first_guess(terms: Terms, recipe: Recipe, session: Session) -> Plan:
    plan = scale(terms, recipe)
    guess = first_guess(plan.method, plan.problem, plan.untuned)
    untuned = replace(recipe, settings=replace(recipe.settings, l1=0.0, l2=0.0))
    tried = tune(replace(plan.with_values(guess), recipe=untuned), session, always=True)
    return replace(tried, recipe=recipe, trial=replace(tried.trial, values=guess))


def _each_method(recipe: Recipe, rows: Dataset) -> Iterator[Recipe]:
    """The recipe with each of the offered methods that takes these targets."""
    assert recipe.auto is not None
    closed = recipe.target.closed(rows)
    widest = float((closed.upper - closed.lower).max()) if len(closed.lower) else 0.0
    # One bound needs only one end of each target.
    if recipe.settings.side != "both" and makes_bands(recipe):
        widest = 0.0
    needs = [Takes.INTERVALS] * (widest > 0) + [Takes.OPEN_ENDS] * (widest == np.inf)
    for method, l2 in recipe.auto.methods:
        if not any(map(method.refusal, needs)):
            yield replace(recipe, method=method, settings=replace(recipe.settings, l2=l2))


def _best_scale(rows: Dataset, recipe: Recipe, session: Session) -> TargetScale:
    """For a target that is never negative: cut at 0, and transformed if that scores better."""
    assert recipe.auto is not None
    target, budget = recipe.target, recipe.settings.budget
    if "transform" in recipe.auto.fixed or not makes_bands(recipe):
        return target
    positive = rows.lower > 0
    if (rows.lower < 0).any() or not positive.any():
        return target
    target = replace(target, nonnegative=target.min is None)
    quantiles = np.array([weighted_quantile(rows.lower, rows.weights, share) for share in (0.05, 0.5, 0.95)])

    def skewness(candidate: TargetScale) -> float:
        low, median, high = candidate.forward(quantiles)
        return round(float((high + low - 2 * median) / (high - low)), 6) if high > low else 0.0

    # A budget and the user's own predictions are in the target's units, which a transform would not keep.
    if budget is not None or len(rows.around) or skewness(target) <= _SKEWED:
        return target
    # Scores of a heavy tail are too noisy to tell two powers apart, so the more symmetric one is tried.
    shift = weighted_quantile(rows.lower[positive], rows.weights[positive], 0.05)
    powers = [replace(target, power=power, shift=shift) for power in (0.5, 0.0)]
    transformed = min(powers, key=lambda candidate: abs(skewness(candidate)))
    some = rows.take(sample(len(rows), _TRANSFORM_ROWS, recipe.seed))

    def score(candidate: TargetScale) -> float:
        own = replace(recipe, target=candidate)
        terms = Terms(Basis(), some, own.task.targets(some, candidate, own.method, own.settings))
        return held_out_score(_at_first_guess(terms, own, session)).value

    return transformed if score(transformed) * (1 + _DOUBT / len(some)) < score(target) else target
