"""The picture of each kind of fitted model, for `fit` and for `evaluate`."""

from pathlib import Path

from intframe.api.plots.fits import plot_boxes, plot_targets
from intframe.api.plots.reports import plot_class_pboxes, plot_pbox
from intframe.api.plots.residuals import plot_residuals
from intframe.contract import Dataset, PBox, Predictions
from intframe.contract.notes import Notes
from intframe.fit.model import Model
from intframe.tasks.boxes import ClassPredictor
from intframe.tasks.targets.conditional import censored_at_limits
from intframe.tasks.targets.predictor import PointPredictor


def plot_fit(model: Model, rows: Dataset, path: Path) -> None:
    """Draw the predictions against the rows."""
    predictor, title, target = model.predictor, model.settings.method, " to ".join(model.schema.roles.ends)
    predicted, trace = predictor.predict(rows, Notes()), model.result.trace
    if isinstance(predictor, ClassPredictor):
        slopes = model.result.coefficients[:, 1 : 1 + len(rows.names)]
        plot_boxes(rows, slopes, predicted.prediction == rows.labels, f"{title}: accuracy", path, trace)
        return
    rows = predictor.measured(rows)
    if isinstance(predictor, PointPredictor):
        inside = (rows.lower <= predicted.prediction) & (predicted.prediction <= rows.upper)
        plot_targets(rows, Predictions(predicted.prediction), inside, f"{title}: inside", target, path)
    else:
        plot_targets(rows, predicted, predicted.covers(rows), f"{title}: coverage", target, path, trace)


def plot_report(model: Model, rows: Dataset, path: Path) -> None:
    """Draw what `evaluate` shows of labelled rows."""
    predictor = model.predictor
    if isinstance(predictor, ClassPredictor):
        two, soft = len(predictor.classes) == 2, predictor.loss == "logistic"
        quantity = "score" if two else "log-odds of the class" if soft else "margin over the best other class"
        boxes = {predictor.classes[own]: box for own, box in predictor.class_pboxes(rows).items()}
        title = f"{model.settings.method}: risk over each p-box ({predictor.loss} loss)"
        plot_class_pboxes(boxes, quantity, title, path)
    elif not isinstance(predictor, PointPredictor):
        plot_fit(model, rows, path)
    elif predictor.error_model is None:
        plot_pbox(predictor.residual_pbox(rows), predictor.loss, path)
    else:
        predictor.target.check(rows)
        own, rows = predictor.conditional(predictor.outputs(rows)), censored_at_limits(rows, predictor.target)
        box = PBox(own.standardised(rows.lower), own.standardised(rows.upper), rows.weights)
        plot_residuals(box, own.distribution, path)
