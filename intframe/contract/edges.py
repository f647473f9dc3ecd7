"""The three ways in which a result states prediction intervals, brought to one."""

import numpy as np

from intframe.contract.errors import PluginError
from intframe.contract.problem import Array
from intframe.contract.result import Result


def centre_and_width(result: Result, budget: float | None) -> Array:
    """(2, 1 + d) the coefficients of the centre and of the width."""
    named = dict(zip(result.outputs, result.coefficients, strict=True))
    if named.keys() == {"centre", "width"}:
        return np.array([named["centre"], named["width"]])
    if named.keys() == {"lower", "upper"}:
        return np.array([(named["lower"] + named["upper"]) / 2, named["upper"] - named["lower"]])
    if named.keys() == {"centre"} and budget is not None:
        return np.array([named["centre"], budget * np.eye(1, len(named["centre"]))[0]])
    raise PluginError(
        f"The outputs {', '.join(result.outputs)} do not state an interval. Use centre and width, "
        "lower and upper, or with a budget, centre alone."
    )
