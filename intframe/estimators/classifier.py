"""Classification on interval-valued features."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import ClassifierMixin

from intframe.contract import Array, Mask, Method, Solver, Task, Tunable
from intframe.contract.notes import Notes
from intframe.estimators.base import IntervalEstimator
from intframe.fitting.settings import DEFAULT_METHODS
from intframe.io.table import as_table


class IntervalFeatureClassifier(ClassifierMixin, IntervalEstimator):
    """A linear classifier of boxes, trained on each box's worst point.

    `X` is an (n, d, 2) array of lower and upper ends, or a DataFrame with column pairs such as
    `name_lower` and `name_upper`. A plain column is a box of radius 0. The keywords are those of
    `IntervalPredictor`; `basis` can only be `linear`.
    """

    task = Task.INTERVAL_FEATURES

    def __init__(
        self,
        method: str | Method = DEFAULT_METHODS[task],
        *,
        basis: str = "linear",
        l1: Tunable = 0.0,
        l2: Tunable | None = None,
        options: Mapping[str, Any] | None = None,
        solver: str | Solver = "auto",
        time_limit: float | None = None,
        random_state: int | None = 0,
        missing: str = "impute",
    ) -> None:
        self.method, self.options = method, options
        self.basis, self.l1, self.l2, self.missing = basis, l1, l2, missing
        self.solver, self.time_limit, self.random_state = solver, time_limit, random_state

    @property
    def classes_(self) -> Any:
        """The labels, sorted."""
        return self._model.schema.class_values()

    def predict(self, X: Any) -> Any:
        """(n,) the class at the centre of each box."""
        return self.classes_[self._predictions(X).prediction]

    def predict_certain(self, X: Any) -> Mask:
        """(n,) whether the predicted class wins at every point of the box."""
        return self._predictions(X).certain

    def decision_function(self, X: Any) -> Array:
        """Scores at the centres: (n,) the second class's lead, or (n, classes) for more than two."""
        model, notes = self._model, Notes()
        scores = model.outputs(model.schema.encode(as_table(X), notes))
        notes.warn()
        return scores[0] if len(scores) == 1 else scores.T
