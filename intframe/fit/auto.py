"""The method `auto`: choosing the method, the basis, a transform of the target and the calibration.

Each basis is learned, and a quick regression on its terms rules out those that are clearly worse than the
best. The others are cross-validated with every method that offers itself, and the best score wins.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Dataset, InputError, Session, sample, setting
from intframe.contract.notes import Notes
from intframe.contract.sampling import effective_rows
from intframe.fit.bases import bases_to_try, learn_terms
from intframe.fit.plan import Plan, scale
from intframe.fit.recipe import Recipe
from intframe.fit.task import Score
from intframe.fit.tuning import first_guess, tune

_CROSS_ROWS = 10_000
"""Up to here every row is needed for the fit. Beyond, a split's guarantee costs a tenth of them or less."""
_FINALISTS, _FINALIST_ROWS = 3, 15
"""At most so many bases are tuned. On n rows, each must be within a factor of 1 + 15/n of the best."""
_MANY_TERMS, _TUNED_TERMS = 100, 40
"""A basis with more terms is slow to solve, and is not tried once a stack of learners has been."""
_ROWS_A_TERM = 100
"""With more rows than this for each term, a penalty changes little, and is not tuned."""
_JUDGING_SECONDS = 1.0
"""A stack is slow to learn and quick to judge, so it gets this long even if it has run late."""
_MOST_COUNTED, _ROUGH_ROWS = 20, 5_000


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
    screened = list(_screened(rows, recipe, session.within(0.8 * session.remaining()), notes))
    candidates = [each for plan in _finalists(screened, rows) for each in _with_each_method(plan, session)]
    score, best = Score(np.inf), _at_first_guess(screened[0][1])
    for done, candidate in enumerate(candidates):
        if not session.remaining() and (done or not candidate.terms.basis.cross_fitted):
            notes.add(f"{setting('method', 'auto')} had no time left to tune every method.")
            break
        share = session.within(session.remaining() / min(len(candidates) - done, 2))
        plan = tune(
            candidate,
            share.at_least(_JUDGING_SECONDS) if candidate.terms.basis.cross_fitted else share,
            always=True,
        )
        if (own := _score(plan)).beats(score):
            score, best = own, plan
    if not np.isfinite(score.value):
        notes.add(
            f"{setting('method', 'auto')} had too few rows or too little time to compare anything, so it "
            f"took {best.method.name} on the {best.terms.basis.name} basis."
        )
    return best


def choices(plan: Plan, folds: str) -> dict[str, str]:
    """What was chosen, and what was not free to choose. Empty unless the method was `auto`."""
    recipe = plan.recipe
    if recipe.auto is None:
        return {}
    method = plan.scaling.restore_method(plan.method)
    chosen = {"method": method.name, "basis": plan.terms.basis.name, "transform": recipe.target.name}
    if recipe.target.counts:
        chosen["target"] = "count"
    if recipe.calibrates:
        chosen["calibration"] = recipe.calibrator.name
    options = ((each, getattr(method, each.name)) for each in method.options())
    chosen |= {each.name: str(value) for each, value in options if each.default not in (value, "cv")}
    chosen["folds"] = folds
    return chosen | ({"fixed": ",".join(sorted(recipe.auto.fixed))} if recipe.auto.fixed else {})


def _screened(rows: Dataset, recipe: Recipe, session: Session, notes: Notes) -> Iterator[tuple[float, Plan]]:
    """Each basis on each scale of the target, with its rough error."""
    assert recipe.auto is not None
    scales, stacked = recipe.task.target_scales(rows, recipe.target, recipe.settings), False
    if "transform" in recipe.auto.fixed:
        counts = scales[0].counts
        scales = [replace(recipe.target, counts=counts, nonnegative=counts and scales[0].nonnegative)]
    for_stack = scales
    for basis, share in bases_to_try(rows, recipe, session, notes):
        if stacked and (basis.offer(rows) or 0) > _MANY_TERMS:
            continue
        stacked |= basis.cross_fitted
        found: list[tuple[float, Plan]] = []
        for target in for_stack if basis.cross_fitted else scales:
            if found and not share.remaining():
                notes.add(
                    f"{setting('method', 'auto')} had no time left to try {target.name} with {basis.name}."
                )
                break
            own = replace(recipe, target=target)
            plan = scale(learn_terms(basis, rows, own, share), own)
            found.append((_rough_error(plan, share), plan))
        # A stack is slow to learn, so it gets only the best transform. If that lost, it may only have bent a
        # trend that this basis needs straight, so the stack tries it beside the plain scale.
        plain, *transformed = found
        if transformed:
            best = min(transformed, key=_error)
            for_stack = [plan.recipe.target for _, plan in ([best] if best[0] < plain[0] else [plain, best])]
        yield from found


def _finalists(screened: list[tuple[float, Plan]], rows: Dataset) -> list[Plan]:
    """The few plans whose rough errors are near the least."""
    ranked = sorted(screened, key=_error)
    # Many terms are slow to tune, so they must win outright.
    ranked[1:] = [entry for entry in ranked[1:] if len(entry[1].problem.names) <= _TUNED_TERMS]
    near = [plan for error, plan in ranked if error <= ranked[0][0] * (1 + _FINALIST_ROWS / len(rows))]
    if len(rows.groups) or len(rows.times):
        # A rough error takes the rows for independent, which flatters all terms but those out of fold.
        near = [*[plan for _, plan in ranked if plan.terms.basis.cross_fitted][:1], *near]
    return list(dict.fromkeys(near))[:_FINALISTS]


def _error(entry: tuple[float, Plan]) -> float:
    return entry[0]


def _rough_error(plan: Plan, session: Session) -> float:
    """The task's quick measure of the terms; or failing that, the score at the middle of each grid."""
    recipe, rows = plan.recipe, plan.terms.rows
    chosen = sample(len(rows), _ROUGH_ROWS, recipe.seed)
    error = recipe.task.rough_error(
        plan.scaling.problem(plan.terms.training.take(chosen)), rows, recipe.target
    )
    if error is not None:
        return error
    if recipe.task.stays_linear:  # There is nothing to rule out.
        return 0.0
    untuned = replace(recipe, settings=replace(recipe.settings, l1=0.0, l2=0.0))
    judging = session.at_least(_JUDGING_SECONDS) if plan.terms.basis.cross_fitted else session
    return _score(tune(replace(_at_first_guess(plan), recipe=untuned), judging, always=True)).value


def _at_first_guess(plan: Plan) -> Plan:
    guess = first_guess(plan.method, plan.problem, plan.untuned)
    return replace(plan.with_values(guess), trial=replace(plan.trial, values=guess))


def _with_each_method(plan: Plan, session: Session) -> Iterator[Plan]:
    """The plan with each of the offered methods that takes these targets."""
    recipe, terms = plan.recipe, plan.terms
    assert recipe.auto is not None
    plenty = effective_rows(terms.rows.weights) > _ROWS_A_TERM * len(terms.training.names)
    for method, l2 in recipe.auto.methods:
        if l2 == "cv" and plenty and recipe.default_penalty and recipe.task.cross_calibrates:
            l2 = min(method.grid("l2", plan.problem))
        own = replace(recipe, method=method, settings=replace(recipe.settings, l2=l2))
        try:
            recipe.task.targets(terms.rows, recipe.target, method, recipe.settings)
        except InputError:
            continue
        # The features themselves cost nothing, and a task may add to them for one method.
        yield scale(
            learn_terms(type(terms.basis), terms.rows, own, session) if terms.basis.identity else terms, own
        )


def _score(plan: Plan) -> Score:
    """That of the plan's out-of-fold predictions."""
    recipe, trial, unseen = plan.recipe, plan.trial, plan.cross_validated()
    if unseen is None or trial.start is None:
        return Score(np.inf)
    score = recipe.task.score(unseen, recipe.target, recipe.settings, plan.scaling.unit)
    if score is None:
        return Score(recipe.task.loss(plan.problem.take(trial.positions), trial.outputs))
    # On few rows the score rests on a handful of misses, so the plan with fewer coefficients is favoured.
    coefficients = min(int(np.count_nonzero(trial.start)), _MOST_COUNTED)
    return replace(score, value=score.value * (1 + coefficients / effective_rows(unseen.rows.weights)))
