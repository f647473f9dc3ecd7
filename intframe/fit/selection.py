"""Choosing among candidates. A plain fit has one, `basis="auto"` has several, and `method="auto"` has more.

Each basis is learned. Under `method="auto"`, a quick regression on its terms then rules out those that are
clearly worse than the best. The others are tuned, and the best held-out score wins.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Basis, Dataset, InputError, Session, effective_rows, sample, setting
from intframe.contract.dataset import MAX_COLUMNS
from intframe.contract.errors import note
from intframe.fit import posing, tuning
from intframe.fit.candidate import Candidate, Prepared
from intframe.fit.recipe import Recipe
from intframe.fit.scaling import TargetScale
from intframe.fit.task import Solution

_MOST_CELLS = 100_000_000
"""No basis of more rows times terms than this is made only to try it."""
_CELLS_A_SECOND = 1_000_000
"""Even in a hurry, a basis gets through only about so much of a table. With less time it is not begun."""
_MANY_TERMS = 100
"""More terms are slow to solve, so `auto` does not try them after a stack of learners."""
_FINALISTS, _FINALIST_ROWS = 3, 15
"""At most so many bases are tuned. On n rows, each must be within a factor of 1 + 15/n of the best."""
_ROWS_A_TERM = 100
"""With more rows than this for each term, a penalty changes little, and `auto` does not tune it."""
_JUDGING_SECONDS = 1.0
"""A stack is slow to learn and quick to judge, so it gets this long even if it has run late."""
_MOST_COUNTED, _ROUGH_ROWS = 20, 5_000


def select(rows: Dataset, recipe: Recipe, session: Session) -> Prepared:
    """The tuned candidate with the best held-out score. The earlier one wins a tie."""
    if not recipe.settings.is_auto and len(recipe.bases) == 1:
        only = posing.prepare(_first(recipe, recipe.bases[0], recipe.target), rows, recipe, session)
        only = tuning.tune(only, recipe, session) if only.candidate.untuned else only
        if only.trial.values and only.tuning is None:
            guess = f"{' and '.join(only.trial.values)} took the middle of the usual range"
            note(f"Cross-validation had too few rows or too little time, so {guess}.")
        return only

    errors = _learned(rows, recipe, session.within(0.7 * session.remaining()))
    entrants = list(errors)
    least, best = np.inf, entrants[0].guessed()
    if recipe.settings.is_auto:
        entrants = [each for own in _finalists(errors, rows) for each in _variants(own, recipe, session)]
    for done, entrant in enumerate(entrants):
        share = session.remaining() / min(len(entrants) - done, 2)
        if not share and (done or not entrant.basis.cross_fitted):
            note(f"{_chooser(recipe)} had no time left to tune every candidate.")
            break
        score, tuned = _scored(entrant, recipe, session.within(share))
        if score + 1e-6 * abs(score) < least:
            least, best = score, tuned
    if least == np.inf:
        cause = "had too few rows or too little time to compare anything"
        note(f"{_chooser(recipe)} {cause}, so it took {best.basis.name} as the basis of {best.method.name}.")
    return best


def choices(solution: Solution, recipe: Recipe) -> dict[str, str]:
    """What `auto` chose, and what it was not free to choose."""
    method, target = solution.scaling.restore_method(solution.method), solution.candidate.target
    found = {"method": method.name, "basis": solution.basis.name, "transform": target.name}
    if target.counts:
        found["target"] = "count"
    if recipe.calibrates:
        found["calibration"] = solution.split.plan.kind.name
    options = ((each, getattr(method, each.name)) for each in method.options())
    found |= {each.name: str(value) for each, value in options if each.default not in (value, "cv")}
    found["folds"] = solution.split.kept_together
    return found | ({"fixed": ",".join(sorted(recipe.fixed))} if recipe.fixed else {})


def _chooser(recipe: Recipe) -> str:
    return setting("method" if recipe.settings.is_auto else "basis", "auto")


def _first(recipe: Recipe, basis: type[Basis], target: TargetScale) -> Candidate:
    """The candidate of the first method, for which a basis is learned."""
    method, l2 = recipe.methods[0]
    return Candidate(method, basis, target, recipe.settings.l1, l2)


def _learned(rows: Dataset, recipe: Recipe, session: Session) -> dict[Prepared, float]:
    """Each basis that offers itself, on each scale of the target, with its rough error."""
    first, *others = recipe.bases
    sizes = {basis: terms for basis in others if (terms := _offered_terms(basis, rows, recipe))}
    scales, errors = _scales(rows, recipe), dict[Prepared, float]()
    screened = recipe.settings.is_auto and len(scales) + len(sizes) > 1

    def learn(basis: type[Basis], target: TargetScale, share: float) -> None:
        own = session.within(share * session.remaining())
        if errors and session.remaining() <= rows.features.size / _CELLS_A_SECOND:
            tried = f"{basis.name} on {target.name}" if target is not scales[0] else basis.name
            note(f"{_chooser(recipe)} had no time left to try {tried}.")
        else:
            prepared = posing.prepare(_first(recipe, basis, target), rows, recipe, own)
            errors[prepared] = _rough_error(prepared, recipe, own) if screened else 0.0

    for target in scales:
        learn(first, target, 1 / (len(scales) + len(sizes)))
    # A stack is slow to learn, so it gets only the best transform. If that lost, it may only have bent a
    # trend that the first basis needs straight, so the stack tries it beside the plain scale.
    ranked = [each.candidate.target for each in sorted(errors, key=errors.__getitem__)]
    for_stack = ranked[: 2 if ranked[0] is scales[0] else 1]
    for basis, terms in sizes.items():
        stacked = recipe.settings.is_auto and any(each.basis.cross_fitted for each in errors)
        # In time, new rows lie beyond the training rows, where products of features explode.
        if not (stacked and (len(rows.times) or terms > _MANY_TERMS)):
            for target in for_stack if basis.cross_fitted else scales:
                learn(basis, target, 0.7)
    return errors


def _scales(rows: Dataset, recipe: Recipe) -> list[TargetScale]:
    """The scales to fit the target on, the plain one first."""
    if not recipe.settings.is_auto:
        return [recipe.target]
    scales = recipe.task.target_scales(rows, recipe.target, recipe.settings)
    if "transform" not in recipe.fixed:
        return scales
    counts = scales[0].counts
    return [replace(recipe.target, counts=counts, nonnegative=counts and scales[0].nonnegative)]


def _offered_terms(basis: type[Basis], rows: Dataset, recipe: Recipe) -> int | None:
    try:
        terms = basis.offer(rows) if rows.names else None
        if terms is not None and terms > min(MAX_COLUMNS, _MOST_CELLS / len(rows)):
            raise InputError("The table is too large for it.")
    except InputError as error:
        note(f"{_chooser(recipe)} left out the {basis.name} basis. {error.message}")
        return None
    return terms


def _rough_error(prepared: Prepared, recipe: Recipe, session: Session) -> float:
    """The task's quick measure of the terms; or failing that, the score at the middle of each grid."""
    rows, candidate = prepared.rows, prepared.candidate
    some = prepared.expanded.take(sample(len(rows), _ROUGH_ROWS, recipe.seed))
    error = recipe.task.rough_error(prepared.scaling.problem(some), rows, candidate.target)
    if error is not None:
        return error
    guessed = replace(prepared.guessed(), candidate=replace(candidate, l1=0.0, l2=0.0))
    return _scored(guessed, recipe, session)[0]


def _finalists(errors: dict[Prepared, float], rows: Dataset) -> list[Prepared]:
    """The few whose rough errors are near the least."""
    ranked = sorted(errors, key=errors.__getitem__)
    near = [each for each in ranked if errors[each] <= errors[ranked[0]] * (1 + _FINALIST_ROWS / len(rows))]
    if len(rows.groups) or len(rows.times):
        # A rough error takes the rows for independent, which flatters all terms but those out of fold.
        near = [*[each for each in ranked if each.basis.cross_fitted][:1], *near]
    return list(dict.fromkeys(near))[:_FINALISTS]


def _variants(prepared: Prepared, recipe: Recipe, session: Session) -> Iterator[Prepared]:
    """The same terms, posed for each of the offered methods that takes these targets."""
    rows = prepared.rows
    # Classes that can be separated need a penalty however many rows they have.
    plenty = effective_rows(rows.weights) > _ROWS_A_TERM * len(prepared.problem.names) and not rows.classes
    for method, l2 in recipe.methods:
        if l2 == "cv" and plenty and recipe.default_penalty:
            l2 = min(method.grid("l2", prepared.problem))
        candidate = replace(prepared.candidate, method=method, l2=l2)
        try:
            recipe.task.targets(rows, candidate.target, method, recipe.settings)
        except InputError:
            continue
        if prepared.basis.identity:  # The features cost nothing, and a task may add to them for one method.
            yield posing.prepare(candidate, rows, recipe, session)
        else:
            yield posing.pose(candidate, recipe, rows, prepared.basis, prepared.expanded, prepared.marked)


def _scored(prepared: Prepared, recipe: Recipe, session: Session) -> tuple[float, Prepared]:
    """Its held-out score, and the candidate tuned. A named method is judged by the loss that tuned it."""
    tuned = tuning.tune(prepared, recipe, session.at_least(_JUDGING_SECONDS * prepared.basis.cross_fitted))
    if tuned.tuning is None or tuned.trial.result is None or not recipe.settings.is_auto:
        return tuned.trial.loss, tuned
    score = recipe.task.score(tuned, tuned.tuning, recipe.settings)
    # On few rows a score rests on a handful of misses, so fewer coefficients are favoured.
    coefficients = min(int(np.count_nonzero(tuned.trial.result.coefficients)), _MOST_COUNTED)
    favour = coefficients / effective_rows(tuned.tuning.rows.weights) if recipe.settings.budget is None else 0
    return float(score * (1 + favour)), tuned
