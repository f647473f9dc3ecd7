"""Classification on interval-valued features."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from intframe.api.estimators.base import IntervalEstimator
from intframe.contract import Array, ClassifierHooks, Dataset, Mask, Task
from intframe.contract.errors import issuing_warnings
from intframe.contract.loss import ClassPBox
from intframe.tasks.boxes import ClassPredictor, winners


def _has_probabilities(classifier: "IntervalFeatureClassifier") -> bool:
    """Whether the scores give probabilities. As in scikit-learn, there is otherwise no such method at all."""
    if hasattr(classifier, "model_"):
        found = classifier._predictor.has_probabilities
    else:
        recipe = classifier._recipe()
        found = recipe.settings.is_auto or ClassifierHooks.of(recipe.method).margin_loss() == "logistic"
    if not found:
        raise AttributeError("This loss gives no probabilities. Give options={'loss': 'logistic'}.")
    return True


class IntervalFeatureClassifier(ClassifierMixin, IntervalEstimator, task=Task.INTERVAL_FEATURES):
    """A linear classifier of boxes, trained on each box's worst point.

    `X` is an (n, d, 2) array of lower and upper ends, or a DataFrame with column pairs such as
    ``name_lower`` and ``name_upper``. A plain column is a box of radius 0. `basis` can only be ``linear``.
    With no `method`, cross-validation chooses the loss, how much of each box's radius to train on, and
    whether the widths are features too.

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

    _predictor: ClassPredictor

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
        return self.classes_[winners(self._rows_and_scores(X)[1])]

    def predict_certain(self, X: Any) -> Mask:
        """Return whether the predicted class wins at every point of each box.

        If the widths are features, they stay those of the box.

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
        scores = self._rows_and_scores(X)[1]
        return scores[0] if len(scores) == 1 else scores.T

    def decision_range(self, X: Any) -> Array:
        """Return the least and the greatest value of `decision_function` on each box.

        Parameters
        ----------
        X : array-like of shape (n, d, 2), or DataFrame

        Returns
        -------
        ndarray of shape (n, 2) or (n, classes, 2)
        """
        rows, scores = self._rows_and_scores(X)
        spreads = self._predictor.radii(rows) @ np.abs(self.coef_.T)
        ends = np.stack([scores.T - spreads, scores.T + spreads], axis=-1)
        return ends[:, 0] if len(scores) == 1 else ends

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class at the centre of each box.

        It needs the default method, or the logistic loss.

        Parameters
        ----------
        X : array-like of shape (n, d, 2), or DataFrame

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of `classes_`, and under the priors of the fit.
        """
        rows, scores = self._rows_and_scores(X)
        return self._predictor.probabilities(rows, scores)[:, 1].T

    @available_if(_has_probabilities)
    def predict_proba_range(self, X: Any) -> Array:
        """Return the least and the greatest value of `predict_proba` on each box.

        Parameters
        ----------
        X : array-like of shape (n, d, 2), or DataFrame

        Returns
        -------
        ndarray of shape (n, classes, 2)
            Exact for two classes. For more, it holds the true range and may be wider.

        Examples
        --------
        >>> boxes = [[[0, 1]], [[1, 2]], [[4, 5]], [[5, 6]]]
        >>> model = IntervalFeatureClassifier(l2=0.1, options={"loss": "logistic"}).fit(boxes, [0, 0, 1, 1])
        >>> model.predict_proba([[[2, 4]]]).round(2).tolist()
        [[0.5, 0.5]]
        >>> model.predict_proba_range([[[2, 4]]])[:, 1].round(2).tolist()
        [[0.31, 0.69]]
        """
        rows, scores = self._rows_and_scores(X)
        return self._predictor.probabilities(rows, scores)[:, ::2].transpose(2, 0, 1)

    @issuing_warnings()
    def pbox(self, X: Any, y: Any, sample_weight: Any = None) -> dict[Any, ClassPBox]:
        """Return the p-box of each class's scores, with its lower and upper risk.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        dict of ClassPBox
            One for each of `classes_` that `y` holds. For two classes it is of `decision_function`. For more
            it is of the class's margin over its best rival, or under the logistic loss, of its log-odds.

        Examples
        --------
        >>> boxes, labels = [[[0, 1]], [[1, 4]], [[3, 5]], [[5, 6]]], ["low", "low", "high", "high"]
        >>> box = IntervalFeatureClassifier(l2=0.1).fit(boxes, labels).pbox(boxes, labels)["low"]
        >>> box.lower_risk("indicator"), box.upper_risk("indicator")
        (0.0, 0.5)
        """
        rows, labels = self._source(X, y, sample_weight).rows_for(self._model), self.classes_.tolist()
        return {labels[own]: box for own, box in self._predictor.class_pboxes(rows).items()}

    @issuing_warnings(depth=2)
    def _rows_and_scores(self, X: Any) -> tuple[Dataset, Array]:
        rows = self._encoded(X)
        return rows, self._predictor.outputs(rows)
