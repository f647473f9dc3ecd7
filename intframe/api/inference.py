"""A model's table of estimates, with standard errors from its likelihood or from the bootstrap."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.api.fitting import Source
from intframe.blame import blaming
from intframe.contract import Array, InputError, either, group_codes, setting
from intframe.contract.errors import first_few
from intframe.contract.notes import note, quietly
from intframe.data.outcomes import side_values
from intframe.fit import pipeline
from intframe.fit.candidate import PENALTIES
from intframe.fit.linear import finite
from intframe.fit.model import Model
from intframe.fit.recipe import Recipe
from intframe.solvers.threads import single_blas_thread
from intframe.tasks.intervals.goals import checked_share
from intframe.tasks.targets import PointPredictor
from intframe.tasks.targets.estimates import Estimates, blocks_of, reference_levels

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("estimate", "std_error", "z", "p_value", "lower", "upper")
_MOST_FITS = 100_000
_FEW_GROUPS = 40
_BOOTSTRAP = either("call bootstrap(X, y)", "give the training data after the model")


def summarise(model: Model, level: float, estimates: Estimates | None = None) -> dict[str, Any]:
    """The report of `summary`, with the model's own `estimates` unless others are given."""
    from scipy.special import chdtrc

    predictor, details, level = _point_predictor(model), model.result.details, checked_share("level", level)
    if level == 1:
        raise InputError(f"Limits at a {setting('level')} of 1 are infinite. Give a lower one, such as 0.95.")
    estimates = estimates or predictor.estimates
    if estimates is None:
        blocks = blocks_of(replace(predictor.result, error_model=predictor.error_model))
        estimates = Estimates.without_errors(model.schema, predictor, blocks)
        note(_why_no_errors(model, predictor))
    _note_caveats(estimates, predictor)

    values, errors = np.array([(line.value, line.std_error) for line in estimates.lines], float).T
    z = values / errors
    p_values, critical = _reference_distribution(z, level, estimates.groups)
    margin = critical * errors
    table = np.column_stack([values, errors, z, p_values, values - margin, values + margin])
    test = None
    # The ratio is chi-squared only for independent rows and a free maximum.
    if estimates.kind == "observed information" and estimates.slopes and not model.settings.constraints:
        ratio = 2 * (details.get("log_likelihood", np.nan) - details.get("constant_log_likelihood", np.nan))
        p_value = chdtrc(estimates.slopes, ratio)
        test = {"chi2": finite(ratio), "df": estimates.slopes, "p_value": finite(p_value)}
    return {
        "method": model.settings.method,
        "errors": predictor.error_model and predictor.error_model.distribution.name,
        "log_target": predictor.target.log,
        "rows": model.rows - (predictor.bound.rows if predictor.bound else 0),
        "groups": estimates.groups or None,
        "weights": None if model.schema.roles.weight is None else "sampling",
        "covariance": estimates.kind,
        "level": level,
        "references": reference_levels(model.schema),
        **{name: details.get(name) for name in ("sigma", "log_likelihood", "aic", "constant_log_likelihood")},
        "likelihood_ratio": test,
        "terms": [
            {"term": line.term, **dict(zip(COLUMNS, map(finite, row), strict=True))}
            for line, row in zip(estimates.lines, table, strict=True)
        ],
    }


def _reference_distribution(z: Array, level: float, groups: int) -> tuple[Array, float]:
    """The two-sided p-values, and the critical z. With G groups, z is ``sqrt(G / (G - 1))`` times t(G - 1).

    That is exact for a mean of equal groups, whose sandwich variance divides by G.
    """
    from scipy.special import ndtr, ndtri, stdtr, stdtrit

    if groups < 2:
        return 2 * ndtr(-np.abs(z)), ndtri((1 + level) / 2)
    factor = np.sqrt(groups / (groups - 1))
    return 2 * stdtr(groups - 1, -np.abs(z) / factor), factor * stdtrit(groups - 1, (1 + level) / 2)


def estimates_frame(report: dict[str, Any]) -> "pd.DataFrame":
    """The report's table, indexed by term, with the rest of it in `attrs`."""
    import pandas as pd

    frame = pd.DataFrame(report["terms"]).set_index("term").astype(float)
    frame.attrs.update({name: value for name, value in report.items() if name != "terms"})
    return frame


def bootstrap(
    model: Model, source: Source, recipe: Recipe, replicates: int, advance: Callable[[int, int], object]
) -> Estimates:
    """The estimates, with errors from fits to the training rows under random weights.

    Each row or group is weighted by an exponential variable (Rubin, 1981). Unlike a resample, that never
    loses a rare category. Whatever was tuned stays fixed.
    """
    predictor, rows = _point_predictor(model), source.rows_for(model)
    model.schema.require(rows, "weight", "group")
    column = source.table.at(rows.places).column
    rows = replace(rows, columns={name: side_values(column(name)) for name in recipe.method.side_columns()})
    if not isinstance(replicates, Integral) or not 20 <= replicates <= _MOST_FITS:
        raise InputError(f"{setting('replicates')} must be from 20 to {_MOST_FITS:,}, not {replicates!r}.")
    if predictor.basis.learns or (predictor.error_model and not predictor.error_model.estimated):
        raise InputError(_why_no_errors(model, predictor))
    options = {name: value for name, value in model.tuned.items() if name not in PENALTIES}
    l1, l2 = model.tuned.get("l1", recipe.settings.l1), model.tuned.get("l2", recipe.methods[0][1])
    fixed = replace(
        recipe,
        settings=replace(recipe.settings, random_state=model.settings.random_state, l1=l1),
        methods=((recipe.method.configured(options), l2),),
        bases=tuple(basis for basis in recipe.bases if basis.name == predictor.basis.name),
        target=predictor.target,
        is_auto=False,
    )
    again, solution = quietly(pipeline.fit, model.schema, rows, fixed)
    if again.rows != model.rows or not np.isclose(again.result.objective, model.result.objective, 1e-5, 1e-9):
        raise InputError("These rows do not give this model. Give the rows and weights of the fit.")

    problem, random = solution.problem, np.random.default_rng(fixed.seed)
    codes, draws, doubtful = group_codes(len(problem), problem.groups), [], 0
    with single_blas_thread(), blaming(fixed.providers, fixed.method):
        for done in range(replicates):
            advance(done, replicates)
            weights = problem.weights * random.exponential(size=codes.max() + 1)[codes]
            result = fixed.task.solve(solution.method, replace(problem, weights=weights), fixed.session())
            if result.interrupted:
                raise KeyboardInterrupt
            draws.append(np.concatenate(blocks_of(result)))
            doubtful += bool(result.notes)
    if doubtful:
        note(f"{doubtful} of the {replicates} fits ended with a warning, so the errors may mislead.")
    if predictor.penalties:
        remedy = " and ".join(setting(name, 0) for name in predictor.penalties)
        note(f"The estimates are shrunk by a penalty, and the limits leave out that bias. Fit with {remedy}.")
    return Estimates.with_errors(solution, np.atleast_2d(np.cov(draws, rowvar=False)), "bootstrap")


def _point_predictor(model: Model) -> PointPredictor:
    """The model's predictor, if it is a regression on intervals."""
    if not isinstance(model.predictor, PointPredictor):
        raise InputError(
            f"Only a model of interval targets has a summary, and this one is for {model.task.kind}. "
            f"Use show, or fit with {setting('method', 'tobit')}, which takes exact targets too."
        )
    return model.predictor


def _why_no_errors(model: Model, predictor: PointPredictor) -> str:
    if predictor.basis.learns:
        return (
            f"The {predictor.basis.name} basis is learned from the rows, so it has no standard errors. "
            f"Fit with {setting('basis', 'linear')}."
        )
    if predictor.error_model and model.result.notes:
        return f"There are no standard errors. {' '.join(model.result.notes)}"
    if predictor.shrinkage:
        return f"{predictor.shrinkage} Only that has standard errors."
    if predictor.error_model is None:
        unpenalised = f", best after a fit with {setting('l2', 0)}" * bool(predictor.penalties)
        return (
            f"The method {model.settings.method} has no formula for standard errors. For bootstrap errors, "
            f"{_BOOTSTRAP}{unpenalised}. Or fit with {setting('method', 'tobit')}."
        )
    return f"The model holds no standard errors. Fit it again, or for bootstrap errors, {_BOOTSTRAP}."


def _note_caveats(estimates: Estimates, predictor: PointPredictor) -> None:
    if aliased := first_few([repr(line.term) for line in estimates.lines if line.value is None]):
        note(f"Terms that are constant, or that earlier terms repeat, have no estimate: {aliased}.")
    if estimates.kind and predictor.result.notes:
        blank = [repr(line.term) for line in estimates.lines if line.value and line.std_error is None]
        note(" ".join(predictor.result.notes) + f" Without errors: {first_few(blank)}." * bool(blank))
    if estimates.groups == 1:
        note(f"One group gives no standard errors. Fit without {setting('groups')}.")
    if 1 < estimates.groups < _FEW_GROUPS:
        note(f"With only {estimates.groups} groups, the errors and limits may be too small.")
    if estimates.binding and estimates.kind != "bootstrap":
        note(
            "The errors treat each constraint that binds as an equation, so a coefficient that one fixes has "
            "none. For an inequality, they leave out the chance that other data would not reach it."
        )
