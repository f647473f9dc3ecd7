"""A model's table of estimates, its contrasts and its covariance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import InputError, setting
from intframe.contract.errors import first_few
from intframe.contract.notes import note
from intframe.fit.constraints.parsing import parse_contrast
from intframe.fit.model import Model, finite
from intframe.tasks.targets.estimates import KINDS, Estimates, blocks_of, reference_levels
from intframe.tasks.targets.predictor import PointPredictor, below_1

if TYPE_CHECKING:
    import pandas as pd

_FEW_GROUPS = 40


def summarise(
    model: Model,
    level: float,
    estimates: Estimates | None = None,
    errors: str | None = None,
    contrasts: Sequence[str] = (),
) -> dict[str, Any]:
    """The report of `summary`, with the model's own `estimates` unless others are given."""
    predictor, details = point_predictor(model), model.result.details
    level = below_1("confidence level", level)
    predictor = replace(predictor, estimates=estimates or predictor.estimates)
    if predictor.estimates or errors or contrasts:
        estimates = predictor.covaried(errors)
    else:
        blocks = blocks_of(replace(predictor.result, error_model=predictor.error_model))
        estimates = Estimates.without_errors(model.schema, predictor, blocks)
        note(predictor.why_no_errors)
    _note_caveats(estimates, predictor)

    row = partial(_row, estimates, level, predictor.target.log)
    test, roles = None, model.schema.roles
    # The ratio is chi-squared only for independent rows and a free maximum.
    if estimates.kind == KINDS["model"] and estimates.slopes and not model.settings.constraints:
        ratio = 2 * (details.get("log_likelihood", np.nan) - details.get("constant_log_likelihood", np.nan))
        p_value = estimates.p_value(np.array(ratio), estimates.slopes).item()
        test = {"chi2": finite(ratio), "df": estimates.slopes, "p_value": finite(p_value)}
    return {
        "method": model.settings.method,
        "errors": predictor.error_model and predictor.error_model.distribution.name,
        "log_target": predictor.target.log,
        "rows": model.rows - (predictor.bound.rows if predictor.bound else 0),
        "groups": estimates.groups or None,
        "weights": None if roles.weight is None else "sampling",
        "counts": roles.count,
        "entry": roles.entry,
        "covariance": estimates.kind,
        "level": level,
        "references": reference_levels(model.schema),
        **{name: details.get(name) for name in ("sigma", "log_likelihood", "aic", "constant_log_likelihood")},
        "likelihood_ratio": test,
        "mean": predictor.one_sample_mean(level, errors),
        "terms": [row(line.term, line.value, line.std_error) for line in estimates.lines],
        "contrasts": [row(text, *_contrast(text, estimates, model)) for text in contrasts],
    }


@np.errstate(over="ignore")
def _row(
    estimates: Estimates, level: float, log: bool, term: str, value: float | None, error: float | None
) -> dict[str, Any]:
    """The columns of the table, for an estimate and its standard error."""
    estimate, std_error = np.array([value, error], float)
    z, margin = estimate / std_error, estimates.critical(level) * std_error
    found = {"estimate": estimate, "std_error": std_error, "z": z, "p_value": estimates.p_value(z * z)}
    found |= {"lower": estimate - margin, "upper": estimate + margin}
    if log:
        found["ratio"] = np.exp(estimate)
        found |= {f"ratio_{end}": np.exp(found[end]) for end in ("lower", "upper")}
    return {"term": term} | {name: finite(each) for name, each in found.items()}


def _contrast(text: str, estimates: Estimates, model: Model) -> tuple[float, float | None]:
    """The value and the standard error of a linear function of the estimates. A reference level is 0."""
    terms = [line.term for line in estimates.lines]
    references = [f"{column}={level}" for column, level in reference_levels(model.schema).items()]
    if "log(sigma)" in terms[:-1]:  # It has slopes too.
        references += [f"log(sigma):{name}" for name in references]
    parsed = parse_contrast(text, terms[1:] + [name for name in references if name not in terms])
    weights, constant = parsed[: len(terms)], parsed[-1]
    value = weights[weights != 0] @ estimates.values[weights != 0]
    if not weights.any() or np.isnan(value):
        raise InputError(f"The contrast {text!r} needs terms that have an estimate. See the table for them.")
    return value + constant, estimates.errors_of(weights[None])[0] or None


def covariance_frame(model: Model, errors: str | None = None) -> "pd.DataFrame":
    """The covariance of the estimates, with the table's terms as index and as columns."""
    import pandas as pd

    estimates = point_predictor(model).covaried(errors)
    root = np.where(np.isnan(estimates.values)[:, None], np.nan, estimates.root)
    terms = pd.Index([line.term for line in estimates.lines], name="term")
    return pd.DataFrame(root @ root.T, terms, terms)


def terms_frame(report: dict[str, Any], part: str = "terms") -> "pd.DataFrame":
    """One table of a report, indexed by term, with the rest of the report in `attrs`."""
    import pandas as pd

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
    if 1 < estimates.groups < _FEW_GROUPS:
        note(f"With only {estimates.groups} groups, the errors and limits may be too small.")
    if estimates.binding and estimates.kind != "bootstrap":
        note(
            "The errors treat each constraint that binds as an equation, so a coefficient that one fixes has "
            "none. For an inequality, they leave out the chance that other data would not reach it."
        )
