"""Prediction intervals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from intframe.contract import Array, Method, Solver, Task, Tunable
from intframe.contract.notes import Notes
from intframe.estimators.base import IntervalEstimator
from intframe.fitting.calibration import Calibration
from intframe.fitting.intervals import calibrated
from intframe.fitting.settings import DEFAULT_COVERAGE, DEFAULT_METHODS
from intframe.io.arrays import is_frame


class IntervalPredictor(RegressorMixin, IntervalEstimator):
    """Prediction intervals with a mean width of at most `budget`, or with a `coverage`.

    Args:
        method: a registered method's name, or a `Method`.
        budget: the mean width, in the target's units.
        coverage: the share of new rows to cover; 0.9 if there is no budget.
        calibrate: with a coverage, hold rows out and calibrate on them. If not, the coverage is that of the
            training rows. The attribute of this name can also be called: see `Calibrate`.
        basis: `linear`, `pairwise`, `rbf`, `boosted`, `auto`, or scikit-learn transformers and regressors.
        l1, l2: a penalty, or `cv`. An `l2` of None is `cv` where the method takes it.
        options: the method's own options.
        solver: `auto`, `interior-point`, `highs`, a plugin's, or any Pyomo solver.
        time_limit: seconds for the whole fit; 60 for a search over integers.
        random_state: the same seed gives the same model, time limits aside.
        calibrate_by: a column of `X` within whose values the coverage holds.
        min, max: known limits of the target.
        log_target: fit the target's logarithm. Results stay in its own units.
        missing: `impute` missing features, `drop` their training rows, or give an `error`, in `predict` too.
    """

    task = Task.PREDICTION_INTERVALS

    def __init__(
        self,
        method: str | Method = DEFAULT_METHODS[task],
        *,
        budget: float | None = None,
        coverage: float | None = None,
        calibrate: bool = True,
        basis: Any = "linear",
        l1: Tunable = 0.0,
        l2: Tunable | None = None,
        options: Mapping[str, Any] | None = None,
        solver: str | Solver = "auto",
        time_limit: float | None = None,
        random_state: int | None = 0,
        calibrate_by: str | None = None,
        min: float | None = None,
        max: float | None = None,
        log_target: bool = False,
        missing: str = "impute",
    ) -> None:
        self.method, self.options = method, options
        self.budget, self.coverage = budget, coverage
        self.calibrate, self.calibrate_by = calibrate, calibrate_by
        self.basis, self.l1, self.l2 = basis, l1, l2
        self.solver, self.time_limit, self.random_state = solver, time_limit, random_state
        self.min, self.max, self.log_target, self.missing = min, max, log_target, missing

    @property
    def calibrate(self) -> Calibrate:
        """Call `calibrate(X, y)` to calibrate on rows of your choice. As a truth value, it is the keyword."""
        return Calibrate(self)

    @calibrate.setter
    def calibrate(self, value: bool) -> None:
        self.__dict__["calibrate"] = value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's keywords."""
        return {**super().get_params(deep), "calibrate": vars(self)["calibrate"]}

    @property
    def calibration_(self) -> Calibration | None:
        """The `coverage`, `rows`, held-out `mean_width` and `guarantee` of the calibration, if any."""
        return self._model.calibration

    def predict_interval(self, X: Any, *, budget: float | None = None, confidence: bool = False) -> Any:
        """(n, 2) lower and upper edges; for a DataFrame, a frame with its index.

        Args:
            budget: rescale the widths so that their mean over these rows is this.
            confidence: add a third column, the estimated chance that each interval covers.
        """
        predicted = self._predictions(X, budget, confidence)
        names = ("lower", "upper", "confidence")[: 2 + bool(confidence)]
        columns: dict[str, Array] = {name: getattr(predicted, name) for name in names}
        if not is_frame(X):
            return np.column_stack(list(columns.values()))
        import pandas as pd

        return pd.DataFrame(columns, index=getattr(X, "index", None))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean interval score, so that higher is better."""
        score = self._metrics(self._labelled(X, y, sample_weight, Notes()))["interval_score"]
        return -np.inf if score is None else -score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the score is not an R^2
        return tags


@dataclass(frozen=True, eq=False)
class Calibrate:
    """`IntervalPredictor.calibrate`, which is both a constructor keyword and a method."""

    _predictor: IntervalPredictor

    def __call__(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, coverage: float | None = None
    ) -> IntervalPredictor:
        """Calibrate on rows that the fit has not seen, in place of any earlier calibration.

        `coverage` defaults to the model's, or for a model fitted to a budget, to 0.9.
        """
        predictor, notes = self._predictor, Notes()
        rows = predictor._labelled(X, y, sample_weight, notes, groups)
        level = predictor.model_.coverage or DEFAULT_COVERAGE if coverage is None else coverage
        predictor.model_ = calibrated(predictor.model_, rows, level, notes)
        notes.warn()
        return predictor

    def __bool__(self) -> bool:
        return bool(vars(self._predictor)["calibrate"])

    def __eq__(self, other: object) -> bool:
        return bool(self) == other

    def __repr__(self) -> str:
        return repr(bool(self))
