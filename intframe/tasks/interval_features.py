"""Classification on interval-valued features."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    Dataset,
    Indices,
    InputError,
    MarginLossName,
    Method,
    Metric,
    Predictions,
    Problem,
    Result,
    Session,
    Task,
    setting,
)
from intframe.contract.notes import Notes
from intframe.contract.pbox import ClassPBox
from intframe.preprocessing.target import TargetScale
from intframe.settings import Settings
from intframe.tasks.base import ENOUGH_GAIN, Constant, LearningTask, Predictor, Query, Solution, finite


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPredictor(Predictor):
    """A score for each of the `classes`, or for two, the second's margin. `loss` is that of class risks."""

    classes: tuple[str, ...]
    loss: MarginLossName

    def predict(self, rows: Dataset, notes: Notes, outputs: Array | None = None) -> Predictions:
        scores = self.outputs(rows) if outputs is None else outputs
        chosen, certain = winners(scores), np.empty(len(rows), bool)
        for winner in range(len(self.classes)):
            own = chosen == winner
            certain[own] = self._margins(winner, scores[:, own], rows.radii[own])[0] > 0
        return Predictions(chosen, certain=certain)

    def columns(self, rows: Dataset, query: Query, notes: Notes) -> dict[str, Any]:
        query.allow(because="it is a classifier, and makes no prediction intervals")
        scores = self.outputs(rows)
        predicted = self.predict(rows, notes, scores)
        columns = {
            "prediction": np.array(self.classes, object)[predicted.prediction],
            "certain": predicted.certain,
        }
        if self.loss == "logistic":
            ranges = self.probabilities(scores, rows.radii)
            for name, (least, centre, greatest) in zip(self.classes, ranges, strict=True):
                columns[f"probability_{name}"] = centre
                columns[f"lower_probability_{name}"] = least
                columns[f"upper_probability_{name}"] = greatest
        return columns

    def probabilities(self, scores: Array, radii: Array) -> Array:
        """(classes, 3, m) each class's least probability on the box, that at its centre, and its greatest."""
        log_odds = [self._margins(own, scores, radii, soft=True) for own in range(len(self.classes))]
        return np.exp(-np.logaddexp(0, -np.array(log_odds)))

    def class_pboxes(self, rows: Dataset) -> dict[int, ClassPBox]:
        """The p-box of each class that has rows: of the one score, or among more classes, of its margin."""
        scores, boxes = self.outputs(rows), {}
        for own in np.unique(rows.labels[rows.labels >= 0]).tolist():
            members = rows.labels == own
            margins = self._margins(own, scores[:, members], rows.radii[members], self.loss == "logistic")
            sign = -1 if len(self.classes) == 2 and own == 0 else 1
            lower, _, upper = (sign * margins)[::sign]
            boxes[own] = ClassPBox(lower, upper, rows.weights[members], sign, self.loss)
        return boxes

    def report(self, rows: Dataset, predicted: Predictions, metrics: Iterable[Metric]) -> dict[str, Any]:
        classes: list[dict[str, Any]] = [
            {
                "class": self.classes[own],
                "rows": len(box.weights),
                "share": float(box.weights.sum() / rows.weights.sum()),
                "lower_risk": finite(box.lower_risk()),
                "upper_risk": finite(box.upper_risk()),
            }
            for own, box in self.class_pboxes(rows).items()
        ]

        def overall(name: str) -> float | None:
            # A class that the model has not seen has no score, and so no risk.
            known = rows.labels.min() >= 0 and all(entry[name] is not None for entry in classes)
            return sum(entry["share"] * entry[name] for entry in classes) if known else None

        return {"lower_risk": overall("lower_risk"), "upper_risk": overall("upper_risk"), "classes": classes}

    def functions(self) -> dict[str, Array]:
        return dict(zip(_scored(self.classes), self.result.coefficients, strict=True))

    def remarks(self) -> list[str]:
        if len(self.classes) > 2:
            return ["The class with the highest score wins."]
        return [f"A score above 0 means {self.classes[1]}, and any other means {self.classes[0]}."]

    def check(self) -> None:
        if len(self.classes) < 2 or len(self.result.outputs) != len(_scored(self.classes)):
            raise ValueError("the outputs do not suit the classes")

    def _margins(self, own: int, scores: Array, radii: Array, soft: bool = False) -> Array:
        """(3, m) a class's margin over its best rival: the least on each box, at its centre, and the most.

        `soft` takes the margin over all rivals together, -log(sum(exp(-margin))), which is the class's
        log-odds. Each rival is taken at its own extreme corner, so for several rivals the range may be wider
        than the true one. The least margin that is not soft is always exact.
        """
        by_class = np.eye(len(self.classes))[:, -len(scores) :]  # The first of two classes scores 0.
        contrasts = np.delete(by_class[own] - by_class, own, axis=0)
        centres, spreads = contrasts @ scores, np.abs(contrasts @ self.result.coefficients[:, 1:]) @ radii.T
        margins = np.array([centres - spreads, centres, centres + spreads])
        return np.asarray(-np.logaddexp.reduce(-margins, axis=1) if soft else margins.min(axis=1))


@dataclass(frozen=True)
class ConstantClass(Constant):
    """The majority class for every row."""

    task = Task.INTERVAL_FEATURES

    def solve(self, problem: Problem, session: Session) -> Result:
        majority = problem.classes[np.bincount(problem.labels, problem.weights).argmax()]
        scores = {name: 1.0 if name == majority else -1.0 for name in _scored(problem.classes)}
        return self._result(problem, scores)


class IntervalFeatures(LearningTask):
    """A linear classifier of boxes."""

    kind = Task.INTERVAL_FEATURES
    default_method = "minimax-classifier"
    compared = ("minimax-classifier",)
    judged_by = ("accuracy",)
    constant = ConstantClass()
    predictor_type = ClassPredictor
    constrained = ()

    def checked(self, settings: Settings, method: Method, bases: Iterable[type[Basis]]) -> Settings:
        if not all(basis.identity for basis in bases):
            raise InputError(
                "A classifier of boxes stays linear: only then is a box's worst point one of its corners, "
                f"which both the loss and `certain` rely on. Leave {setting('basis')} out."
            )
        return settings

    def targets(self, rows: Dataset, target: TargetScale, method: Method, settings: Settings) -> Dataset:
        return rows

    def loss(self, problem: Problem, outputs: Array) -> float:
        return problem.mean(winners(outputs) != problem.labels)

    def is_degenerate(self, problem: Problem, result: Result) -> bool:
        return bool(np.ptp(winners(problem.outputs(result.coefficients))) == 0)

    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        majority = float(np.bincount(problem.labels, problem.shares).max())
        return self.loss(problem, outputs) < ENOUGH_GAIN * (1 - majority)

    def predictor(self, solution: Solution, notes: Notes) -> ClassPredictor:
        classes, loss = solution.problem.classes, solution.method.margin_loss()
        return ClassPredictor(**vars(solution.linear), classes=classes, loss=loss)

    def plot_fit(self, predictor: ClassPredictor, rows: Dataset, title: str, target: str, path: Path) -> None:
        from intframe.plots.fits import plot_boxes

        right = predictor.predict(rows, Notes()).prediction == rows.labels
        result = predictor.result
        plot_boxes(rows, result.coefficients[:, 1:], right, f"{title}: accuracy", path, result.trace)

    def plot_report(
        self, predictor: ClassPredictor, rows: Dataset, title: str, target: str, path: Path
    ) -> None:
        from intframe.plots.reports import plot_class_pboxes

        two, soft = len(predictor.classes) == 2, predictor.loss == "logistic"
        quantity = "score" if two else "log-odds of the class" if soft else "margin over the best other class"
        boxes = {predictor.classes[own]: box for own, box in predictor.class_pboxes(rows).items()}
        plot_class_pboxes(boxes, quantity, f"{title}: risk over each p-box ({predictor.loss} loss)", path)


def winners(scores: Array) -> Indices:
    """The class with the highest of (outputs, m) scores. One output is the second class's margin."""
    return (scores[0] > 0).astype(np.intp) if len(scores) == 1 else np.asarray(scores.argmax(axis=0))


def _scored(classes: tuple[str, ...]) -> tuple[str, ...]:
    """The classes that have an output."""
    return classes[1:] if len(classes) == 2 else classes
