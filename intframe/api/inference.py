"""A model's table of estimates, its contrasts, its tests of terms and its bootstrap."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from intframe.api.fitting import Source
from intframe.contract import Array, Dataset, Problem, Result, group_codes, row_counts, row_losses
from intframe.contract.errors import InputError, first_few, note, quietly, setting
from intframe.data.features import Box, spans
from intframe.data.outcomes import side_values
from intframe.fit import candidate, pipeline
from intframe.fit.constraints.parsing import parse_contrast
from intframe.fit.model import Model, Predictor, finite
from intframe.fit.recipe import Recipe
from intframe.fit.task import Solution
from intframe.registry import blaming
from intframe.solvers import threads, verify
from intframe.tasks.targets.estimates import KINDS, Estimates, Limits, blocks_of, reference_levels
from intframe.tasks.targets.predictor import PointPredictor, below_1

_MOST_FITS = 100_000

Solve = Callable[[Problem], Result]


def summarise(
    model: Model,
    training: tuple[Source, Recipe] | None = None,
    advance: Callable[[int, int], object] = lambda done, total: None,
    *,
    level: float,
    errors: str | None = None,
    wald: bool = False,
    tests: bool = False,
    contrast: Sequence[str] = (),
    replicates: int | None = None,
) -> dict[str, Any]:
    """The report of `summary`. The `training` rows give bootstrap errors, unless they are there for tests."""
    predictor, level = point_predictor(model), below_1("confidence level", level)
    if errors and replicates is not None:
        raise InputError(f"Give {setting('errors')} or {setting('replicates')}: each chooses the errors.")
    if training and (replicates is not None or not (predictor.estimates and (tests or errors))):
        found = _bootstrap(model, *training, 200 if replicates is None else replicates, advance)
        predictor = replace(predictor, estimates=found)
    estimates = predictor.covaried(errors) if errors or contrast else predictor.estimates
    if estimates is None:
        blocks = blocks_of(replace(predictor.result, error_model=predictor.error_model))
        estimates = Estimates.without_errors(model.schema, predictor, blocks)
        note(predictor.why_no_errors)
    estimates = replace(estimates, rows=model.rows - (predictor.bound.rows if predictor.bound else 0))
    _note_caveats(estimates, predictor)
    # The small-sample rule asks how well sigma is known. If it has slopes, only their covariance says that.
    if estimates.kind and not estimates.roots and "log(sigma)" in predictor.functions():
        wald = wald or not estimates.few_groups

    table, test = _table(model, estimates, contrast, level, wald), None
    details, roles = model.result.details, model.schema.roles
    # The ratio is chi-squared only for independent rows and a free maximum.
    if estimates.kind == KINDS["model"] and estimates.slopes and not model.settings.constraints:
        ratio = 2 * (details.get("log_likelihood", np.nan) - details.get("constant_log_likelihood", np.nan))
        p_value = finite(estimates.p_value(ratio, estimates.slopes))
        test = {"chi2": finite(ratio), "df": estimates.slopes, "p_value": p_value}
    return {
        "method": model.settings.method,
        "errors": predictor.error_model and predictor.error_model.distribution.name,
        "log_target": predictor.target.log,
        "rows": estimates.rows,
        "groups": estimates.groups or None,
        "weights": None if roles.weight is None else "sampling",
        "counts": roles.count,
        "entry": roles.entry,
        "covariance": estimates.kind,
        "level": level,
        "limits": "Wald" if wald else "small-sample",
        "references": reference_levels(model.schema),
        **{name: details.get(name) for name in ("sigma", "log_likelihood", "aic", "constant_log_likelihood")},
        "likelihood_ratio": test,
        "mean": predictor.one_sample_mean(level, errors, wald),
        "terms": table[: len(estimates.lines)],
        "contrasts": table[len(estimates.lines) :],
        **(term_tests(model, estimates, training) if tests else {}),
    }


@np.errstate(over="ignore")
def _table(
    model: Model, estimates: Estimates, contrasts: Sequence[str], level: float, wald: bool
) -> list[Any]:
    """A record for each estimate, and then for each contrast."""
    terms = [line.term for line in estimates.lines]
    parsed = [_contrast(text, estimates, model) for text in contrasts]
    weights = np.vstack([np.eye(len(terms)), *(own for own, _ in parsed)])
    values, errors = np.append(estimates.values, [value for _, value in parsed]), estimates.errors_of(weights)
    errors[errors == 0] = np.nan

    # The lines of log sigma come last. If it has slopes, it is taken where it is best known.
    first = len(terms) - (1 + terms[::-1].index("log(sigma)") if point_predictor(model).error_model else 0)
    of_sigma, root = np.eye(1, len(terms), first)[0], np.nan_to_num(estimates.root)
    of_sigma[first + 1 :] = -np.linalg.lstsq(root[first + 1 :].T, of_sigma @ root)[0]
    limits, is_location = Limits.of(estimates, weights, of_sigma, wald), weights[:, :first].any(axis=1)

    def change(r: Array) -> Array:
        return np.where(np.isnan(errors), np.nan, limits.slope * np.where(is_location, r - 1, np.log(r)))

    lower, upper = values + limits.distances((1 - level) / 2, change)
    found = {"estimate": values, "std_error": errors, "z": values / errors}
    found |= {"p_value": limits.p_values(values, change), "lower": lower, "upper": upper}
    if model.predictor.target.log:
        found |= {"ratio": np.exp(values), "ratio_lower": np.exp(lower), "ratio_upper": np.exp(upper)}
    names = enumerate([*terms, *contrasts])
    return [{"term": term} | {column: finite(own[j]) for column, own in found.items()} for j, term in names]


def _contrast(text: str, estimates: Estimates, model: Model) -> tuple[Array, float]:
    """The weights and the value of a linear function of the estimates. A reference level is 0."""
    terms = [line.term for line in estimates.lines]
    references = [f"{column}={level}" for column, level in reference_levels(model.schema).items()]
    if "log(sigma)" in terms[:-1]:  # It has slopes too.
        references += [f"log(sigma):{name}" for name in references]
    parsed = parse_contrast(text, terms[1:] + [name for name in references if name not in terms])
    weights, constant = parsed[: len(terms)], parsed[-1]
    value = weights[weights != 0] @ estimates.values[weights != 0]
    if not weights.any() or np.isnan(value):
        raise InputError(f"The contrast {text!r} needs terms that have an estimate. See the table for them.")
    return weights, value + constant


def terms_frame(report: dict[str, Any], part: str = "terms") -> pd.DataFrame:
    """One table of a report, indexed by term, with the rest of the report in `attrs`."""
    frame = pd.DataFrame(report[part]).set_index("term")
    frame = frame.astype({name: float for name in frame if name != "df"})
    frame.attrs.update({name: value for name, value in report.items() if not isinstance(value, list)})
    return frame


def point_predictor(model: Model) -> PointPredictor:
    """The model's predictor, if it is a regression on intervals."""
    if not isinstance(model.predictor, PointPredictor):
        raise InputError(
            f"Only a model of interval targets has a summary, and this one is for {model.task}. "
            f"Use show, or fit with {setting('method', 'tobit')}, which takes exact targets too."
        )
    return model.predictor


def _note_caveats(estimates: Estimates, predictor: PointPredictor) -> None:
    if aliased := first_few([repr(line.term) for line in estimates.lines if line.value is None]):
        note(f"Terms that are constant, or that earlier terms repeat, have no estimate: {aliased}.")
    if estimates.kind and predictor.result.notes:
        blank = [repr(line.term) for line in estimates.lines if line.value and line.std_error is None]
        note(" ".join(predictor.result.notes) + f" Without errors: {first_few(blank)}." * bool(blank))
    if estimates.groups == 1:
        note(f"One group gives no standard errors. Fit without {setting('groups')}.")
    if estimates.binding and estimates.kind != "bootstrap":
        note(
            "The errors treat each constraint that binds as an equation, so a coefficient that one fixes has "
            "none. For an inequality, they leave out the chance that other data would not reach it."
        )


def _bootstrap(
    model: Model, source: Source, recipe: Recipe, replicates: int, advance: Callable[[int, int], object]
) -> Estimates:
    """The estimates, with errors from fits to the training rows under random weights.

    Each row or group is weighted by an exponential variable (Rubin, 1981), and a row that stands for several
    by the mean of as many. Unlike a resample, that never loses a rare category.
    """
    predictor = point_predictor(model)
    if not isinstance(replicates, Integral) or not 20 <= replicates <= _MOST_FITS:
        raise InputError(f"{setting('replicates')} must be from 20 to {_MOST_FITS:,}, not {replicates!r}.")
    if predictor.basis.learns or (predictor.error_model and not predictor.error_model.estimated):
        raise InputError(predictor.why_no_errors)
    _, solution, solve = _fitted_again(model, source, recipe)
    problem, random = solution.problem, np.random.default_rng(model.settings.random_state or 0)
    codes, draws, doubtful = group_codes(len(problem), problem.groups), [], 0
    counts = np.ones(codes.max() + 1) if len(problem.groups) else row_counts(problem)
    with threads.single_blas_thread():
        for done in range(replicates):
            advance(done, replicates)
            result = solve(replace(problem, weights=problem.weights * (random.gamma(counts) / counts)[codes]))
            draws.append(np.concatenate(blocks_of(result)))
            doubtful += bool(result.notes)
    if doubtful:
        note(f"{doubtful} of the {replicates} fits ended with a warning, so the errors may mislead.")
    if predictor.penalties:
        remedy = " and ".join(setting(name, 0) for name in predictor.penalties)
        note(f"The estimates are shrunk by a penalty, and the limits leave out that bias. Fit with {remedy}.")
    return Estimates.with_errors(solution, {"bootstrap": np.atleast_2d(np.cov(draws, rowvar=False))})


def _fitted_again(model: Model, source: Source, recipe: Recipe) -> tuple[Model, Solution, Solve]:
    """The same fit, and a way to solve variants of its problem. Whatever was tuned stays fixed."""
    predictor, rows = model.predictor, source.rows_for(model)
    model.schema.require(rows, "weight", "group")
    column = source.table.at(rows.places).column
    rows = replace(rows, columns={name: side_values(column(name)) for name in recipe.method.side_columns()})
    options = {name: value for name, value in model.tuned.items() if name not in candidate.PENALTIES}
    l1, l2 = model.tuned.get("l1", recipe.settings.l1), model.tuned.get("l2", recipe.methods[0][1])
    fixed = replace(
        recipe,
        settings=replace(recipe.settings, method=None, random_state=model.settings.random_state, l1=l1),
        methods=((recipe.method.configured(options), l2),),
        bases=tuple(basis for basis in recipe.bases if basis.name == predictor.basis.name),
        target=predictor.target,
    )
    again, solution = quietly(pipeline.fit, model.schema, rows, fixed)
    if not _is_same_fit(model, again, solution.rows, recipe):
        raise InputError("These rows do not give this model. Give the rows and weights of the fit.")

    def solve(problem: Problem) -> Result:
        with blaming(fixed.providers):
            result = verify.solve_checked(solution.method, problem, fixed.session())
        if result.interrupted:
            raise KeyboardInterrupt
        return result

    return again, solution, solve


def _is_same_fit(model: Model, again: Model, rows: Dataset, recipe: Recipe) -> bool:
    """Whether a fit to these rows has the model's objective, and the model itself fits them as it should.

    A shifted column leaves the objective as it was. The coefficients are no test, since optima may tie.
    """

    def measured(predictor: Predictor, name: str) -> float | None:
        metrics = [each for each in recipe.metrics if each.name == name]
        return predictor.measure(rows, quietly(predictor.predict, rows), metrics).get(name)

    name = "log_likelihood" if point_predictor(model).error_model else "interval_mse"
    expected = measured(again.predictor, name) if name == "log_likelihood" else model.train.get(name)
    found = np.array([again.result.objective, measured(model.predictor, name)], float)
    stored = np.array([model.result.objective, expected], float)
    return again.rows == model.rows and np.allclose(found, stored, 1e-5, 1e-9, equal_nan=True)


def term_tests(model: Model, estimates: Estimates, training: tuple[Source, Recipe] | None) -> dict[str, Any]:
    """A test of each effect, in the model without the interactions that contain it (type II).

    It is by likelihood ratio where that is chi-squared and the training rows are given, and else by Wald.
    """
    if not model.predictor.terms:
        raise InputError("The model has only an intercept, so it has no term to test.")
    name, cost = "Wald", partial(_wald, estimates)
    if training and estimates.kind == KINDS["model"] and not model.settings.constraints:
        again, solution, solve = _fitted_again(model, *training)
        estimates = point_predictor(again).covaried("model")  # An old file lacks their places.
        name, cost = "likelihood ratio", partial(_deviance, estimates, solution.problem, solve)
    else:
        estimates.using(None)  # This refuses a model that holds no covariance.
    effects, remembered = _effects(model, estimates), cache(cost)
    factors = {label: Counter(re.split("[:*]", label)) for label in effects}
    tests = []
    with threads.single_blas_thread():
        for label, own in effects.items():
            wider = tuple(j for other in effects if factors[other] > factors[label] for j in effects[other])
            statistic = np.maximum(remembered(own + wider) - remembered(wider), 0) if own else np.nan
            p_value = finite(estimates.p_value(statistic, max(len(own), 1)))
            tests.append({"term": label, "df": len(own), "statistic": finite(statistic), "p_value": p_value})
    return {"test": name, "tests": tests}


def _effects(model: Model, estimates: Estimates) -> dict[str, tuple[int, ...]]:
    """For each effect, its lines of the table that have an estimate, those of log sigma included."""
    schema, terms = model.schema, model.predictor.terms
    columns = {
        name: one.name if isinstance(one, Box) else one.column
        for one, own in spans(schema.features)
        for name in schema.names[own]
    }
    # The pairwise basis names a product by its two features.
    labels = [
        "*".join(columns.get(part, part) for part in each.split("*"))
        for each in model.basis.effects(terms, columns)
    ]
    effects: dict[str, tuple[int, ...]] = dict.fromkeys(labels, ())
    for line, place in enumerate(estimates.places):
        if (term := place % (1 + len(terms))) and np.isfinite(estimates.values[line]):
            effects[labels[term - 1]] += (line,)
    return effects


def _wald(estimates: Estimates, lines: tuple[int, ...]) -> float:
    """Wald's statistic for all these estimates being 0. It is NaN if their covariance is singular."""
    root, values = estimates.root[list(lines)], estimates.values[list(lines)]
    errors = np.linalg.norm(root, axis=1)
    if not (errors > 0).all():
        return np.nan
    whitened, _, rank, _ = np.linalg.lstsq(root / errors[:, None], values / errors, rcond=1e-10)
    return float(whitened @ whitened) if rank == len(lines) else np.nan


def _deviance(estimates: Estimates, problem: Problem, solve: Solve, lines: tuple[int, ...]) -> float:
    """Minus twice the greatest log-likelihood without these estimates, but for a constant."""
    places = np.delete(np.where(np.isnan(estimates.values), 0, estimates.places), list(lines))
    kept = np.unique(places[places <= len(problem.names)])
    names = tuple(problem.names[j - 1] for j in kept[1:])
    result = solve(smaller := replace(problem, design=problem.design[:, kept], names=names, start=None))
    if not (result.error_model and result.error_model.estimated):
        return np.nan
    (losses,) = row_losses(smaller, smaller.design @ result.coefficients[0], result.error_model, False)
    return float(2 * row_counts(problem).sum() * problem.mean(losses))
