"""Choosing among candidates. A plain fit has one, `basis="auto"` has several, and `method="auto"` has more.

Each basis is learned. Under `method="auto"`, a quick regression on its terms then rules out those that are
clearly worse than the best. The others are tuned, and the best held-out score wins.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Basis, Dataset, InputError, Session, effective_rows, sample, setting
from intframe.contract.limits import MAX_COLUMNS
from intframe.contract.notes import note
from intframe.fit.candidate import Candidate, Prepared, Trial, pose, prepare
from intframe.fit.recipe import Recipe
from intframe.fit.target import TargetScale
from intframe.fit.task import Score
from intframe.fit.tuning import first_guess, tune

_MOST_CELLS = 100_000_000
"""No basis of more rows times terms than this is made only to try it."""
_CELLS_A_SECOND = 1_000_000
"""Even in a hurry, a basis gets through only about so much of a table. With less time it is not begun."""
_MANY_TERMS, _TUNED_TERMS = 100, 40
"""Many terms are slow to solve. After a stack of learners, `auto` learns no basis with more than the first
number, and tunes one with more than the second only if it has the least rough error."""
_FINALISTS, _FINALIST_ROWS = 3, 15
"""At most so many bases are tuned. On n rows, each must be within a factor of 1 + 15/n of the best."""
_ROWS_A_TERM = 100
"""With more rows than this for each term, a penalty changes little, and `auto` does not tune it."""
_JUDGING_SECONDS = 1.0
"""A stack is slow to learn and quick to judge, so it gets this long even if it has run late."""
_MOST_COUNTED, _ROUGH_ROWS = 20, 5_000


def select(rows: Dataset, recipe: Recipe, session: Session) -> Prepared:
    """The tuned candidate with the best held-out score. The earlier one wins a tie."""
    comparing = recipe.is_auto or len(recipe.bases) > 1
    learning = session.within(0.7 * session.remaining()) if comparing else session
    errors = _learned(rows, recipe, learning)
    learned = list(errors)
    if not comparing:
        tuned = tune(learned[0], session)
        if tuned.trial.values and tuned.trial.result is None:
            guess = f"{' and '.join(tuned.trial.values)} took the middle of the usual range"
            note(f"Cross-validation had too few rows or too little time, so {guess}.")
        return tuned

    entrants = learned
    if recipe.is_auto:
        entrants = [each for own in _finalists(errors, rows) for each in _with_each_method(own, session)]
    score, best = Score(np.inf), _at_first_guess(learned[0])
    for done, entrant in enumerate(entrants):
        stacked, share = entrant.basis.cross_fitted, session.remaining() / min(len(entrants) - done, 2)
        if not share and (done or not stacked):
            note(f"{_chooser(recipe)} had no time left to tune every candidate.")
            break
        tuned = tune(entrant, session.within(share).at_least(_JUDGING_SECONDS * stacked), always=True)
        if (own := _score(tuned)).beats(score):
            score, best = own, tuned
    if not np.isfinite(score.value):
        note(
            f"{_chooser(recipe)} had too few rows or too little time to compare anything, so it took "
            f"{best.basis.name} as the basis of {best.method.name}."
        )
    return best


def choices(chosen: Prepared, calibration: str, folds: str) -> dict[str, str]:
    """What was chosen, and what was not free to choose. Empty unless the method was `auto`."""
    recipe, target = chosen.recipe, chosen.candidate.target
    if not recipe.is_auto:
        return {}
    method = chosen.scaling.restore_method(chosen.method)
    found = {"method": method.name, "basis": chosen.basis.name, "transform": target.name}
    if target.counts:
        found["target"] = "count"
    if recipe.calibrates:
        found["calibration"] = calibration
    options = ((each, getattr(method, each.name)) for each in method.options())
    found |= {each.name: str(value) for each, value in options if each.default not in (value, "cv")}
    found["folds"] = folds
    return found | ({"fixed": ",".join(sorted(recipe.fixed))} if recipe.fixed else {})


def _chooser(recipe: Recipe) -> str:
    return setting("method" if recipe.is_auto else "basis", "auto")


def _learned(rows: Dataset, recipe: Recipe, session: Session) -> dict[Prepared, float]:
    """Each basis on each scale of the target, prepared for the first method, with its rough error."""
    scales = for_stack = _scales(rows, recipe)
    (method, l2), errors = recipe.methods[0], dict[Prepared, float]()
    for basis, share in _bases(rows, recipe, session):
        found: list[Prepared] = []
        for target in for_stack if basis.cross_fitted else scales:
            if found and not share.remaining():
                note(f"{_chooser(recipe)} had no time left to try {target.name} with {basis.name}.")
                break
            candidate = Candidate(method, basis, target, recipe.settings.l1, l2)
            found.append(_prepared(candidate, rows, recipe, share))
            errors[found[-1]] = _rough_error(found[-1], share)
        # A stack is slow to learn, so it gets only the best transform. If that lost, it may only have bent a
        # trend that this basis needs straight, so the stack tries it beside the plain scale.
        plain, *transformed = found
        if transformed:
            best = min(transformed, key=errors.__getitem__)
            kept = [best] if errors[best] < errors[plain] else [plain, best]
            for_stack = [each.candidate.target for each in kept]
    return errors


def _scales(rows: Dataset, recipe: Recipe) -> list[TargetScale]:
    """The scales to fit the target on, the plain one first."""
    if not recipe.is_auto:
        return [recipe.target]
    scales = recipe.task.target_scales(rows, recipe.target, recipe.settings)
    if "transform" not in recipe.fixed:
        return scales
    counts = scales[0].counts
    return [replace(recipe.target, counts=counts, nonnegative=counts and scales[0].nonnegative)]


def _bases(rows: Dataset, recipe: Recipe, session: Session) -> Iterator[tuple[type[Basis], Session]]:
    """The first basis and each other that offers itself, with its share of the time that is left."""
    first, *others = recipe.bases
    sizes = {basis: _offered_terms(basis, rows, recipe) for basis in others if rows.names}
    others, stacked = [basis for basis, terms in sizes.items() if terms is not None], False
    yield first, session.within(session.remaining() / (1 + len(others)))
    for basis in others:
        # In time, new rows lie beyond the training rows, where products of features explode.
        if recipe.is_auto and stacked and (len(rows.times) or (sizes[basis] or 0) > _MANY_TERMS):
            continue
        if session.remaining() <= rows.features.size / _CELLS_A_SECOND:
            note(f"{_chooser(recipe)} had no time left to try {basis.name}.")
            continue
        stacked |= basis.cross_fitted
        yield basis, session if basis is others[-1] else session.within(0.7 * session.remaining())


def _offered_terms(basis: type[Basis], rows: Dataset, recipe: Recipe) -> int | None:
    try:
        terms = basis.offer(rows)
        if terms is not None and terms > min(MAX_COLUMNS, _MOST_CELLS / len(rows)):
            raise InputError("The table is too large for it.")
    except InputError as error:
        note(f"{_chooser(recipe)} left out the {basis.name} basis. {error.message}")
        return None
    return terms


def _prepared(candidate: Candidate, rows: Dataset, recipe: Recipe, session: Session) -> Prepared:
    """A basis that boosts the method's loss needs a number for each option, so a line tunes them first."""
    guide, boosts = None, candidate.basis.uses_gradient and recipe.task.has_row_losses
    if boosts and replace(candidate, l1=0.0, l2=0.0).untuned:
        fitted = recipe.task.targets(rows, candidate.target, candidate.method, recipe.settings)
        linear = pose(candidate, recipe, rows, Basis(), fitted)
        guide = tune(linear, session.within(session.remaining() / 4)).method
    return prepare(candidate, rows, recipe, session, guide)


def _rough_error(prepared: Prepared, session: Session) -> float:
    """The task's quick measure of the terms; or failing that, the score at the middle of each grid."""
    task, rows = prepared.recipe.task, prepared.rows
    if task.stays_linear or not prepared.recipe.is_auto:  # There is nothing to rule out.
        return 0.0
    some = prepared.terms.take(sample(len(rows), _ROUGH_ROWS, prepared.recipe.seed))
    error = task.rough_error(prepared.scaling.problem(some), rows, prepared.candidate.target)
    if error is not None:
        return error
    guessed = replace(_at_first_guess(prepared), candidate=replace(prepared.candidate, l1=0.0, l2=0.0))
    return _score(tune(guessed, session.at_least(_JUDGING_SECONDS * prepared.basis.cross_fitted), True)).value


def _at_first_guess(prepared: Prepared) -> Prepared:
    return prepared.with_trial(
        Trial(first_guess(prepared.method, prepared.problem, prepared.candidate.untuned))
    )


def _finalists(errors: dict[Prepared, float], rows: Dataset) -> list[Prepared]:
    """The few whose rough errors are near the least."""
    best, *others = sorted(errors, key=errors.__getitem__)
    ranked = [best, *(each for each in others if len(each.problem.names) <= _TUNED_TERMS)]
    near = [each for each in ranked if errors[each] <= errors[best] * (1 + _FINALIST_ROWS / len(rows))]
    if len(rows.groups) or len(rows.times):
        # A rough error takes the rows for independent, which flatters all terms but those out of fold.
        near = [*[each for each in ranked if each.basis.cross_fitted][:1], *near]
    return list(dict.fromkeys(near))[:_FINALISTS]


def _with_each_method(prepared: Prepared, session: Session) -> Iterator[Prepared]:
    """The same terms, posed for each of the offered methods that takes these targets."""
    recipe, rows = prepared.recipe, prepared.rows
    plenty = effective_rows(rows.weights) > _ROWS_A_TERM * len(prepared.terms.names)
    for method, l2 in recipe.methods:
        if l2 == "cv" and plenty and recipe.default_penalty and not recipe.task.always_tunes:
            l2 = min(method.grid("l2", prepared.problem))
        candidate = replace(prepared.candidate, method=method, l2=l2)
        try:
            recipe.task.targets(rows, candidate.target, method, recipe.settings)
        except InputError:
            continue
        if prepared.basis.identity:  # The features cost nothing, and a task may add to them for one method.
            yield prepare(candidate, rows, recipe, session)
        else:
            yield pose(candidate, recipe, rows, prepared.basis, prepared.terms, prepared.marked)


def _score(tuned: Prepared) -> Score:
    """That of the out-of-fold predictions. A named method is judged by the loss that tuned it."""
    recipe, trial, held_out = tuned.recipe, tuned.trial, tuned.cross_validated()
    if held_out is None or trial.result is None or not recipe.is_auto:
        return Score(trial.loss)
    score = recipe.task.score(held_out, tuned.candidate.target, recipe.settings, tuned.scaling.unit)
    if score is None:
        return Score(recipe.task.loss(tuned.problem.take(trial.positions), trial.outputs))
    # On few rows the score rests on a handful of misses, so fewer coefficients are favoured.
    coefficients = min(int(np.count_nonzero(trial.result.coefficients)), _MOST_COUNTED)
    return replace(score, value=score.value * (1 + coefficients / effective_rows(held_out.rows.weights)))
