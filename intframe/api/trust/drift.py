"""Drift: the columns in which new rows differ from the training rows, by the model's profile of those."""

from typing import Any

import numpy as np

from intframe.api.trust.slices import divergence
from intframe.contract import Dataset
from intframe.data.schema import Schema
from intframe.fit.profile import Profile, column_shares

_FALSE_ALARMS = 0.05
"""The chance of naming any column, for rows from the same source, is kept below this."""
_LEAST_CHANGE, _LEAST_RATIO = 0.05, 2
"""A change is worth reporting if a share moves by this much, or is multiplied or divided by this."""


def changed_columns(schema: Schema, profile: Profile, rows: Dataset) -> list[dict[str, Any]]:
    """For each column that differs, the clearest of its changes. The largest come first."""
    found: list[dict[str, Any]] = []
    for old, (variable, new) in zip(profile.columns, column_shares(schema, rows, profile), strict=True):
        shares, sizes = np.array([old.shares, new.shares]), np.array([old.rows, new.rows])
        if variable.levels:  # It is no change to have fewer new levels than were expected.
            shares[1, -2] = shares[:, -2].max()
        evidence = (sizes * divergence(shares, np.average(shares, axis=0, weights=sizes))).sum(axis=0)
        multiplied = [side.max(axis=0) > _LEAST_RATIO * side.min(axis=0) for side in (shares, 1 - shares)]
        evidence *= np.any([np.ptp(shares, axis=0) >= _LEAST_CHANGE, *multiplied], axis=0)
        # The likelihood ratio of two shares must pass a bound that allows for all cells of all columns.
        if evidence[cell := evidence.argmax()] > np.log(len(profile.columns) * len(evidence) / _FALSE_ALARMS):
            if cell < len(old.edges):
                above = shares[0, cell] > 0.5  # The smaller side reads better.
                text = f"{'>' if above else '<='} {variable.text(float(f'{old.edges[cell]:.6g}'))}"
                shares = np.abs(1 - shares - shares[:, -1:]).round(5) if above else shares
            else:
                text = f"= {variable.levels[cell]}" if cell < len(variable.levels) else "is missing"
            change = {"column": variable.name, "description": f"{variable.name} {text}"}
            found.append(change | {"training": shares[0, cell].item(), "now": shares[1, cell].item()})
    return sorted(found, key=lambda change: -abs(change["now"] - change["training"]))
