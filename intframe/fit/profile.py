"""What a model remembers of its training columns, to tell whether new rows differ. It holds no row."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from intframe.contract import Dataset, by_stratum, sample
from intframe.contract.sampling import effective_rows, independent_rows
from intframe.data.schema import Schema
from intframe.data.variables import Variable, feature_variables

_MOST_ROWS = 10_000
"""A sample of this size shows any difference that is large enough to report."""
_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


class Shares(Struct, frozen=True, forbid_unknown_fields=True):
    """The weighted share of some rows in each cell of one column.

    The cells of a number or a date are "at most" each of the `edges`, and those of a category are its levels.
    The last cell is "missing".

    Attributes
    ----------
    edges
        Each is the mean of five values around a quantile.
    rows
        For each share, the number of independent rows that it is worth.
    """

    edges: tuple[float, ...]
    shares: tuple[float, ...]
    rows: tuple[int, ...]


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """A summary of the training rows.

    Attributes
    ----------
    columns
        One for each feature of the schema.
    stratum
        The commonest value of ``calibrate_by``, as in `Dataset.strata`.
    prediction
        The mean of the user's own predictions, if the intervals surround any.
    """

    columns: tuple[Shares, ...]
    stratum: str
    prediction: float


def profile_of(schema: Schema, rows: Dataset, fitted: Dataset) -> Profile:
    """That of all the `rows`. Only those that were `fitted` have the predictions of a user's estimator."""
    stratum, _ = max(by_stratum(rows.strata), key=lambda each: rows.weights[each[1]].sum())
    prediction = np.average(fitted.around, weights=fitted.weights) if len(fitted.around) else 0
    return Profile(tuple(shares for _, shares in column_shares(schema, rows)), stratum, float(prediction))


def column_shares(
    schema: Schema, rows: Dataset, trained: Profile | None = None
) -> Iterator[tuple[Variable, Shares]]:
    """Each feature's shares: in the cells of a `trained` profile, or else in cells made for these rows."""
    rows = rows.take(sample(len(rows), _MOST_ROWS))
    weights, size = rows.weights / rows.weights.sum(), effective_rows(rows.weights)
    for position, variable in enumerate(feature_variables(schema.features, rows)):
        values, gaps = variable.values, np.isnan(variable.values)
        edges = trained.columns[position].edges if trained else ()
        if variable.levels:
            cells = values == np.arange(len(variable.levels))[:, None]
            if not trained:  # New levels are expected as often as a level has one row (Good and Turing).
                cells[-1] = cells[cells.sum(axis=1) == 1].any(axis=0)
        else:
            if not trained:
                known = np.sort(values[~gaps])
                places = (int(q * len(known)) for q in _QUANTILES if min(q, 1 - q) * len(known) >= 5)
                edges = tuple(sorted({sum((known[at - 2 : at + 3] / 5).tolist()) for at in places}))
            # A value at an edge must stay there after a trip through single precision.
            cells = values <= (edges + 1e-7 * np.abs(edges))[:, None]
        cells = np.vstack([cells, gaps])
        sizes = (independent_rows(cell, weights, rows.groups) if len(rows.groups) else size for cell in cells)
        yield variable, Shares(edges, tuple((cells @ weights).round(5).tolist()), tuple(map(round, sizes)))
