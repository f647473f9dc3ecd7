"""The method `auto`: choosing the method, the basis, a transform of the target and the calibration.

Linear fits choose the transform. Each basis is then learned, and screened with the first method at its first
guess. The best two are tuned with every method, and compared on their out-of-fold predictions.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Basis, Dataset, InputError, Session, sample, setting
from intframe.contract.notes import Notes
from intframe.contract.sampling import effective_rows
from intframe.preprocessing.target import TargetScale
from intframe.recipe import Recipe
from intframe.selection.bases import bases_to_try, learn_terms
from intframe.selection.plan import Plan, Terms, scale
from intframe.selection.tuning import first_guess, tune
from intframe.tasks.base import Score

_CROSS_ROWS = 10_000
"""Up to here every row is needed for the fit. Beyond, a split's guarantee costs a tenth of them or less."""
_FINALISTS, _FEW_ROWS, _WITHIN_ON_FEW, _WITHIN = 2, 1_000, 1.5, 1.15
"""So many screened bases are tuned, if their score is within a factor of the best."""
_MANY_TERMS = 100
"""A basis with more terms is slow to solve, and is not tried once a stack of learners has been."""
_JUDGING_SECONDS = 1.0
"""A stack is slow to learn and quick to judge, so it gets this long even if it has run late."""
_MOST_COUNTED, _TRANSFORM_ROWS = 20, 3_000
_DOUBT = 5
"""A transform must gain this share of the score, over the number of rows."""
_EXPLODED = 1.15
"""A line is not transformed if that multiplies its score in the target's own units by more than this."""


def with_calibration(rows: Dataset, recipe: Recipe) -> Recipe:
    """The recipe with the calibration that suits so many rows. It looks at none of their values."""
    auto = recipe.auto
    if (
        auto is None
        or "calibration" in auto.fixed
        or not (recipe.calibrates and recipe.task.cross_calibrates)
    ):
        return recipe
    # In time, the latest rows say most about the next ones, and folds would pool the errors of early fits.
    return recipe if len(rows) > _CROSS_ROWS or len(rows.times) else replace(recipe, calibrator=auto.cross)


def chosen_plan(rows: Dataset, recipe: Recipe, session: Session, notes: Notes) -> Plan:
    """The tuned plan with the best held-out score, among those that cover evenly if there are any."""
    target, scales = _scales(rows, recipe, session.within(0.15 * session.remaining()))
    recipe = replace(recipe, target=target)
    screened = [*_screened(rows, recipe, scales, session.within(0.75 * session.remaining()), notes)]
    screened.sort(key=lambda entry: entry[0].value)
    score, best = screened[0]
    if not np.isfinite(score.value):
        notes.add(
            f"{setting('method', 'auto')} had too few rows or too little time to compare anything, so it "
            f"took {best.method.name} on the {best.terms.basis.name} basis."
        )
        return best
    within = _WITHIN_ON_FEW if len(rows) < _FEW_ROWS else _WITHIN  # tuning gains most on few rows
    finalists = [plan for own, plan in screened[:_FINALISTS] if own.value <= within * score.value]
    candidates = [
        scale(_terms_for(own, plan.terms, session), own)
        for plan in finalists
        for own in _each_method(plan.recipe, rows)
    ]
    for done, candidate in enumerate(candidates):
        if not session.remaining():
            notes.add(f"{setting('method', 'auto')} had no time left to tune every method.")
            break
        share = session.within(session.remaining() / min(len(candidates) - done, 2))
        plan = tune(candidate, share, always=True)
        own = _score(plan)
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


def _screened(
    rows: Dataset, recipe: Recipe, scales: list[TargetScale], session: Session, notes: Notes
) -> Iterator[tuple[Score, Plan]]:
    """Each basis, cross-validated once. A stack is learned on each of the `scales`, and the better stays."""
    stacked = False
    for basis, share in bases_to_try(rows, recipe, session, notes):
        if stacked and (basis.offer(rows) or 0) > _MANY_TERMS:
            continue
        stacked |= basis.cross_fitted
        plans: list[Plan] = []
        for target in scales if basis.cross_fitted else [recipe.target]:
            if plans and not share.remaining():
                notes.add(
                    f"{setting('method', 'auto')} had no time left to try {target.name} with {basis.name}."
                )
                break
            own = replace(recipe, target=target)
            terms = learn_terms(basis, rows, own, share)
            judging = share.at_least(_JUDGING_SECONDS) if basis.cross_fitted else share
            plans.append(_at_first_guess(terms, own, judging))
        yield min(((_score(plan), plan) for plan in plans), key=lambda entry: entry[0].value)


def _at_first_guess(terms: Terms, recipe: Recipe, session: Session) -> Plan:
    plan = scale(terms, recipe)
    guess = first_guess(plan.method, plan.problem, plan.untuned)
    untuned = replace(recipe, settings=replace(recipe.settings, l1=0.0, l2=0.0))
    tried = tune(replace(plan.with_values(guess), recipe=untuned), session, always=True)
    return replace(tried, recipe=recipe, trial=replace(tried.trial, values=guess))


def _terms_for(recipe: Recipe, terms: Terms, session: Session) -> Terms:
    """The terms for another method. The features themselves cost nothing, and a task may add to them."""
    return learn_terms(type(terms.basis), terms.rows, recipe, session) if terms.basis.identity else terms


def _each_method(recipe: Recipe, rows: Dataset) -> Iterator[Recipe]:
    """The recipe with each of the offered methods that takes these targets."""
    assert recipe.auto is not None
    for method, l2 in recipe.auto.methods:
        try:
            recipe.task.targets(rows, recipe.target, method, recipe.settings)
        except InputError:
            continue
        yield replace(recipe, method=method, settings=replace(recipe.settings, l2=l2))


def _score(plan: Plan, judged_on: TargetScale | None = None) -> Score:
    """That of the plan's out-of-fold predictions, by default in the target's own units."""
    recipe, trial, unseen = plan.recipe, plan.trial, plan.cross_validated()
    if unseen is None or trial.start is None:
        return Score(np.inf)
    score = recipe.task.score(
        unseen, recipe.target, recipe.settings, plan.scaling.unit, judged_on or TargetScale()
    )
    if score is None:
        return Score(recipe.task.loss(plan.problem.take(trial.positions), trial.outputs))
    # On few rows the score rests on a handful of misses, so the plan with fewer coefficients is favoured.
    coefficients = min(int(np.count_nonzero(trial.start)), _MOST_COUNTED)
    return replace(score, value=score.value * (1 + coefficients / effective_rows(unseen.rows.weights)))


def _scales(rows: Dataset, recipe: Recipe, session: Session) -> tuple[TargetScale, list[TargetScale]]:
    """The target's scale for most bases, and those to learn a stack on. Linear fits decide."""
    assert recipe.auto is not None
    free = "transform" not in recipe.auto.fixed
    scales = recipe.task.target_scales(rows, recipe.target, recipe.settings) if free else [recipe.target]
    if len(scales) == 1:
        return scales[0], scales
    some, (plain, transformed) = rows.take(sample(len(rows), _TRANSFORM_ROWS, recipe.seed)), scales

    def fitted(target: TargetScale) -> Plan:
        terms = Terms(Basis(), some, recipe.task.targets(some, target, recipe.method, recipe.settings))
        return _at_first_guess(terms, replace(recipe, target=target), session)

    without, under = fitted(plain), fitted(transformed)
    # In the target's own units a few of the largest rows would decide. Quantiles keep their levels under a
    # transform, so the score is as proper on the transformed scale, and far steadier.
    if _score(under, transformed).value * (1 + _DOUBT / len(some)) >= _score(without, transformed).value:
        return plain, scales  # The transform may only have bent a straight trend, which a stack can follow.
    # A line through logarithms can explode on a few rows, where a stack levels off.
    explodes = _score(under).value > _EXPLODED * _score(without).value
    return plain if explodes else transformed, [transformed]
