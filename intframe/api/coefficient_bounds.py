"""Bounds on least-squares coefficients over all targets inside the intervals (Beresteanu and Molinari, 2008).

The coefficients are ``A y`` for the least-squares operator A. Each is linear in y, so it is least and
greatest at ends of the intervals, and ranges over ``A midpoints -+ |A| radii``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from intframe.api.fitting import Source
from intframe.contract import Array, Dataset, InputError, setting
from intframe.contract.errors import first_few, issuing_warnings, note
from intframe.data.arrays import from_arrays
from intframe.fit.scaling import Scaling
from intframe.registry import installed
from intframe.settings import Settings
from intframe.tasks import INTERVAL_TARGETS, recipes
from intframe.tasks.targets.estimates import categories

_RANK_TOLERANCE = 1e-9
"""A direction of the standardised features with a spread below this share of the largest is collinearity."""


@issuing_warnings()
def coefficient_bounds(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    counts: Any = None,
    min: float | None = None,
    max: float | None = None,
    log_target: bool = False,
    categorical: Sequence[str] | Mapping[str, Any] | None = None,
    intercept_only: bool = False,
    missing: Any = "impute",
) -> pd.DataFrame:
    """Return the least and the greatest value of each least-squares coefficient over all possible targets.

    Nothing is assumed about where a value lies in its interval. Each bound is reached by some choice of
    values, but not all at once. They describe these rows, and are no confidence limits.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n, d)
    y : array-like of shape (n, 2) or (n,)
        Interval targets, in any form that `IntervalTargetRegressor` takes.
    sample_weight : array-like of shape (n,), optional
        A weight of 2 counts as the row twice.
    counts : array-like of shape (n,), optional
        How many rows each row stands for.
    min, max : float, optional
        The least and the greatest value that the target can have. Open ends need them.
    log_target : bool, default=False
        Bound the coefficients of the target's logarithm.
    categorical : list of str or dict, optional
        Columns whose codes are categories, with any reference level.
    intercept_only : bool, default=False
        Use no features, and so bound the mean.
    missing : {"impute", "drop", "error"}, default="impute"
        What to do with a row that lacks a feature.

    Returns
    -------
    DataFrame
        The columns ``lower`` and ``upper``, in the data's own units, indexed by term with ``intercept``
        first. A category's levels are stated against its reference level, which has no row. A coefficient
        that collinear columns leave undetermined has infinite bounds.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"dose": [0, 0, 1, 1]})
    >>> bounds = coefficient_bounds(X, [[1, 2], [1, 4], [5, 6], [5, 8]])
    >>> bounds.round(6).to_dict("index")
    {'intercept': {'lower': 1.0, 'upper': 3.0}, 'dose': {'lower': 2.0, 'upper': 6.0}}
    """
    columns = Settings(categorical=categorical, intercept_only=intercept_only, missing=missing)
    source = Source(*from_arrays(X, y, INTERVAL_TARGETS.kind, sample_weight, counts=counts))
    return bounds_of(source, replace(columns, min=min, max=max, log_target=log_target))


def bounds_of(source: Source, settings: Settings) -> pd.DataFrame:
    """The frame of `coefficient_bounds`, with the number of rows that were used in its `attrs`."""
    if source.roles.entry is not None:
        raise InputError(f"Least squares cannot allow for {setting('entry')}. Fit tobit instead.")
    schema, rows, recipe = source.training(recipes.make_recipe(installed(), settings, INTERVAL_TARGETS))
    recipe.target.check(rows)
    rows = recipe.target.fitted(recipe.target.closed(rows))
    if rows.open_ended.any():
        above_0 = f", with a {setting('min')} above 0 for the logarithm" if settings.log_target else ""
        raise InputError(
            f"The target is open on {rows.where(rows.open_ended)}, which leaves the coefficients without "
            f"bounds. Close the ends with {setting('min')} and {setting('max')}{above_0}."
        )

    # Each category's reference level is left out, since the other levels and the intercept fix its dummy.
    references = [reference - 1 for _, reference in categories(schema, rows.names)]
    kept = np.delete(np.arange(len(rows.names)), references)
    rows = replace(rows, features=rows.features[:, kept], names=tuple(rows.names[j] for j in kept))
    frame = pd.DataFrame(_bounds(rows), pd.Index(["intercept", *rows.names], name="term"), ["lower", "upper"])
    if free := [repr(term) for term in frame.index[np.isinf(frame["lower"])]]:
        note(
            f"Least squares cannot determine {first_few(free)}, so their bounds are infinite. "
            "Leave out columns that are constant or collinear, or give more rows than terms."
        )
    frame.attrs["rows"] = rows.units()
    return frame


def _bounds(rows: Dataset) -> Array:
    """(1 + d, 2) the bounds, for finite ends."""
    scaling = Scaling.learn(rows)
    problem, (matrix, shift) = scaling.problem(rows), scaling.unscaling(1 + len(rows.names))
    roots = np.sqrt(problem.shares)
    u, spreads, directions = np.linalg.svd(roots[:, None] * problem.design, full_matrices=False)
    seen = spreads > _RANK_TOLERANCE * spreads.max()
    along = matrix @ directions[seen].T
    operator = (along / spreads[seen]) @ (roots * u.T[seen])
    middle = (problem.lower + problem.upper) / 2
    centres, radii = operator @ middle + shift, np.abs(operator) @ (problem.upper - middle)

    # The rows determine a coefficient only if it lies among the directions in which they spread.
    unseen, sizes = np.linalg.norm([matrix - along @ directions[seen], matrix], axis=2)
    radii[unseen >= 1e-7 * sizes] = np.inf
    return np.column_stack([centres - radii, centres + radii])
