"""Why a row's interval is as wide as it is: Shapley values of the width, against a typical row."""

import json
from dataclasses import replace
from math import comb
from typing import Any

import numpy as np

from intframe.api.recalibration import band_predictor
from intframe.contract import Array, Dataset, Indices, InputError, Mask, Predictions, setting
from intframe.contract.errors import quietly
from intframe.data.features import Category, Date, singles
from intframe.data.outcomes import with_context
from intframe.data.table import Roles, Table
from intframe.fit.model import Model, Query
from intframe.fit.user_objects import with_predictions
from intframe.settings import as_levels

_EXACT_COLUMNS = 9
_STEPS = 160
"""With more columns, about so many columns are added one by one in random orders, and again in reverse."""
_BLOCK_CELLS = 2**23


def widths(predicted: Predictions) -> Array:
    """(m,) the distances between the edges, or for one bound alone, its distances from the predictions."""
    lower = predicted.prediction if predicted.side == "upper" else predicted.lower
    return np.asarray((predicted.prediction if predicted.side == "lower" else predicted.upper) - lower)


def explain(model: Model, rows: Dataset, query: Query) -> tuple[dict[str, Array], dict[str, Any]]:
    """What each column adds to the widths at the query's highest level; and the typical row and width."""
    predictor, schema, roles = band_predictor(model, "explained"), model.schema, model.schema.roles
    if query.budget is not None:
        raise InputError(f"Under {setting('budget')} a width depends on all rows, so it cannot be explained.")
    levels = query.coverage
    if predictor.calibration:  # The last columns are then those of the highest level.
        levels = tuple(sorted(as_levels(predictor.coverage if levels is None else levels)))

    def width(some: Dataset) -> Array:
        prediction, *_, lower, upper = quietly(predictor.columns, some, Query(coverage=levels)).values()
        return widths(Predictions(prediction, lower, upper, side=predictor.side))

    cells = _typical_cells(model)
    table = Table(tuple(cells), tuple(np.array([cell]) for cell in cells.values()), np.arange(1))
    typical, around = quietly(schema.encode, table), roles.around
    owners = [getattr(one, "column", one.names[0]) for one in schema.features for _ in one.names]
    if model.user_model and model.profile:  # Its prediction is the last feature.
        owners.append(around := "prediction" + "_" * ("prediction" in cells))
        cells[around] = model.profile.prediction
        typical = with_predictions(typical, np.array([cells[around]]))
    names = list(dict.fromkeys([*owners, *roles.strata, *filter(None, [around])]))
    coalitions, before, after, weights = _coalitions(len(names))
    strata = _strata_columns(roles.strata, rows.strata)

    def effects(chosen: Indices) -> Array:
        """Each row is predicted once for each coalition, whose columns alone keep their values."""
        mixed = rows.take(copied := np.repeat(chosen, len(coalitions)))
        kept = dict(zip(names, np.tile(coalitions.T, len(chosen)), strict=True))
        own = np.array([kept[name] for name in owners], bool).reshape(-1, len(mixed)).T
        mixed = replace(mixed, features=np.where(own, mixed.features, typical.features))
        for marks in filter(len, (mixed.gaps, mixed.unknown)):
            marks &= own[:, : marks.shape[1]]
        if around:
            mixed = replace(mixed, around=np.where(kept[around], mixed.around, typical.around))
        texts = tuple(np.where(kept[name], each[copied], cells[name]) for name, each in strata.items())
        table, alone = Table(roles.strata, texts, mixed.places), Roles(calibrate_by=roles.calibrate_by)
        values = width(with_context(mixed, table, alone, None, schema.literal_strata))
        values = values.reshape(len(chosen), -1)
        return np.asarray(np.average(values[:, after] - values[:, before], axis=2, weights=weights))

    blocks = len(rows) * len(coalitions) * (len(owners) + 64) // _BLOCK_CELLS + 1
    found = np.concatenate([effects(own) for own in np.array_split(np.arange(len(rows)), blocks) if len(own)])
    baseline = {"typical_row": cells, "typical_width": width(typical).item()}
    return dict(zip(names, found.T, strict=True)), baseline


def _typical_cells(model: Model) -> dict[str, Any]:
    """The central value of each number, and the commonest level of each category and of ``calibrate_by``."""
    roles, cells = model.schema.roles, dict[str, Any]()
    for one in singles(model.schema.features):
        cells[one.column] = one.values[int(np.argmax(one.shares))] if isinstance(one, Category) else one.fill
        if isinstance(one, Date):
            cells[one.column] = np.datetime64(round(86_400 * one.fill), "s")
    if model.profile:
        strata = _strata_columns(roles.strata, [model.profile.stratum])
        cells |= {name: values[0] for name, values in strata.items()}
        cells |= {roles.around: cells.get(roles.around, model.profile.prediction)} if roles.around else {}
    if unknown := [name for name in (*roles.strata, roles.around) if name and name not in cells]:
        raise InputError(f"This model's file is too old for a typical value of {unknown[0]!r}. Fit it again.")
    return cells


def _strata_columns(names: tuple[str, ...], strata: Any) -> dict[str, Any]:
    """The (m,) values of each column of ``calibrate_by``. The strata of several columns are JSON."""
    return {n: np.array([json.loads(s)[n] for s in strata] if names[1:] else strata, object) for n in names}


def _coalitions(count: int) -> tuple[Mask, Indices, Indices, list[float]]:
    """(k, count) sets of columns; (count, j) the sets that each column joins, and makes; and their j weights.

    A column's effect is what it adds to the columns before it, on average over their orders. So the effects
    add up whichever orders are sampled. An order and its reverse are exact for interactions of two columns.
    """
    if 0 < count <= _EXACT_COLUMNS:
        bits = 1 << np.arange(count)[:, None]
        held = np.arange(2**count) & bits > 0
        before = np.nonzero(~held)[1].reshape(count, -1)
        sizes = held.sum(axis=0)[before[0]]
        return held.T, before, before + bits, [1 / comb(count - 1, size) for size in sizes]
    places = np.random.default_rng(0).random((max(_STEPS // (count or 1), 2), count)).argsort(axis=1)
    places = np.r_[places, count - 1 - places]
    prefixes = np.concatenate(places[:, None] < np.arange(count + 1)[:, None])
    coalitions, which = np.unique(prefixes, axis=0, return_inverse=True)
    before = (count + 1) * np.arange(len(places)) + places.T
    return coalitions, which.ravel()[before], which.ravel()[before + 1], [1.0] * len(places)
