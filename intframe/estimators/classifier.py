"""Classification on interval-valued features."""

from typing import Any

from sklearn.base import ClassifierMixin

from intframe.contract import Array, Mask
from intframe.contract.notes import Notes
from intframe.estimators.base import IntervalEstimator
from intframe.estimators.keywords import with_settings
from intframe.tasks import INTERVAL_FEATURES
from intframe.tasks.interval_features import winners


@with_settings
class IntervalFeatureClassifier(ClassifierMixin, IntervalEstimator):
    """A linear classifier of boxes, trained on each box's worst point.

    `X` is an (n, d, 2) array of lower and upper ends, or a DataFrame with column pairs such as
    ``name_lower`` and ``name_upper``. A plain column is a box of radius 0. `basis` can only be ``linear``.

    Parameters
    ----------
    {settings}

    Examples
    --------
    >>> boxes = [[[0, 1]], [[1, 2]], [[4, 5]], [[5, 6]]]
    >>> model = IntervalFeatureClassifier(l2=0.01).fit(boxes, ["low", "low", "high", "high"])
    >>> model.predict([[[0, 2]], [[2, 6]]]).tolist(), model.predict_certain([[[0, 2]], [[2, 6]]]).tolist()
    (['low', 'high'], [True, False])
    """

    task = INTERVAL_FEATURES

    @property
    def classes_(self) -> Any:
        """The labels, sorted."""
        return self._model.schema.class_values()

    def predict(self, X: Any) -> Any:
        """Predict the class at the centre of each box.

        Parameters
        ----------
        X : array-like of shape (n, d, 2), or DataFrame

        Returns
        -------
        ndarray of shape (n,)
        """
        return self.classes_[winners(self._scores(X))]

    def predict_certain(self, X: Any) -> Mask:
        """Return whether the predicted class wins at every point of each box.

        Parameters
        ----------
        X : array-like of shape (n, d, 2), or DataFrame

        Returns
        -------
        ndarray of shape (n,)
        """
        certain: Mask = self._columns(X)["certain"]
        return certain

    def decision_function(self, X: Any) -> Array:
        """Return the scores at the centres of the boxes.

        Parameters
        ----------
        X : array-like of shape (n, d, 2), or DataFrame

        Returns
        -------
        ndarray of shape (n,) or (n, classes)
            For two classes, the second's margin.
        """
        scores = self._scores(X)
        return scores[0] if len(scores) == 1 else scores.T

    def _scores(self, X: Any) -> Array:
        notes = Notes()
        scores = self._model.predictor.outputs(self._encoded(X, notes))
        notes.warn(depth=2)
        return scores
