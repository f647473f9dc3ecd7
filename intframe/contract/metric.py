"""What a metric provides: one number for how good predictions are."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from intframe.contract.calibrator import Side
from intframe.contract.dataset import Dataset
from intframe.contract.errors import PluginError
from intframe.contract.loss import Loss
from intframe.contract.problem import Array, Indices, Mask, Task, absent, take_rows


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's predictions, in the target's own units. What its task does not give is empty.

    Attributes
    ----------
    prediction : ndarray of shape (m,)
        A value, or a position in the classes.
    lower, upper : ndarray of shape (m,)
        The edges of a prediction interval, or of the prediction's range over a box.
    certain : ndarray of shape (m,)
        Whether the class wins at every point of the box.
    coverage : float or None
        The level that the intervals aim at, if any.
    side : {"both", "upper", "lower"}
        The edges that were fitted.
    loss : Loss
        For interval targets, the loss by which risks are measured.
    log_likelihood, constant_log_likelihood : ndarray of shape (m,)
        If the model has a likelihood: that of each row's target, and the same under its fit without features.
    """

    prediction: NDArray[Any]
    lower: Array = absent()
    upper: Array = absent()
    certain: Mask = absent()
    coverage: float | None = None
    side: Side = "both"
    loss: Loss = field(default_factory=Loss)
    log_likelihood: Array = absent()
    constant_log_likelihood: Array = absent()

    def covers(self, rows: Dataset) -> Mask:
        """Return whether each row's target lies wholly inside its interval, with no tolerance.

        Parameters
        ----------
        rows : Dataset
            The labelled rows that were predicted.

        Returns
        -------
        ndarray of shape (m,)
        """
        return (self.lower <= rows.lower) & (rows.upper <= self.upper)

    def residuals(self, rows: Dataset) -> tuple[Array, Array]:
        """Return the least and the greatest ``y - prediction`` over each row's target, and its box if any.

        Parameters
        ----------
        rows : Dataset
            The labelled rows that were predicted.

        Returns
        -------
        lower, upper : ndarray of shape (m,)
        """
        least, greatest = (self.lower, self.upper) if len(rows.radii) else (self.prediction, self.prediction)
        return rows.lower - greatest, rows.upper - least

    def take(self, rows: Indices | Mask | slice) -> Self:
        """Return the predictions of some of the rows."""
        return replace(self, **take_rows(self, rows))


class Metric:
    """A measure that ``fit``, ``evaluate`` and ``compare`` report for every model of its task.

    Set ``name`` and ``task``, and write `per_row`; or `value`, if the metric is no mean over rows.

    Attributes
    ----------
    name : str
        Its key in reports.
    task : Task
    share : bool
        Whether `per_row` is true or false, and ``evaluate`` should add confidence limits.
    greater_is_better : bool
    in_training : bool
        Whether every fit measures it on its own rows. Turn that off for a costly one.
    takes_entry : bool
        Whether it allows for ``rows.entries``. Under delayed entry, the other metrics are left out.
    """

    name: ClassVar[str]
    task: ClassVar[Task]
    share: ClassVar[bool] = False
    greater_is_better: ClassVar[bool] = False
    in_training: ClassVar[bool] = True
    takes_entry: ClassVar[bool] = False

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array | Mask | None:
        """Measure each row.

        Parameters
        ----------
        rows : Dataset
            The labelled rows, in the target's own units. Their features may be left out.
        predicted : Predictions

        Returns
        -------
        ndarray of shape (m,) or None
            None if the metric does not apply to this model.
        """
        raise PluginError(f"{type(self).__name__} needs a method per_row or value.")

    def value(self, rows: Dataset, predicted: Predictions) -> float | None:
        """Measure all the rows: by default, the weighted mean of `per_row`.

        Parameters
        ----------
        rows : Dataset
        predicted : Predictions

        Returns
        -------
        float or None
            None if the metric does not apply to this model.
        """
        each = self.per_row(rows, predicted)
        return None if each is None else float((rows.weights * each).sum() / rows.weights.sum())
