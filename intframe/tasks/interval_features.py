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
    Mask,
    Method,
    Predictions,
    Problem,
    Result,
    Session,
    Task,
    setting,
)
from intframe.contract.notes import Notes
from intframe.preprocessing.target import TargetScale
from intframe.settings import Settings
from intframe.tasks.base import ENOUGH_GAIN, Constant, LearningTask, Predictor, Query, Solution


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPredictor(Predictor):
    """A score for each of the `classes`, or for two, the second's margin. `loss` is that of class risks."""

    classes: tuple[str, ...]
    loss: MarginLossName

    def predict(self, rows: Dataset, notes: Notes, outputs: Array | None = None) -> Predictions:
        scores = self.outputs(rows) if outputs is None else outputs
        chosen = winners(scores)
        return Predictions(chosen, certain=self._certain(rows, scores, chosen))

    def columns(self, rows: Dataset, query: Query, notes: Notes) -> dict[str, Any]:
        query.allow(because="it is a classifier, and makes no prediction intervals")
        predicted = self.predict(rows, notes)
        return {
            "prediction": np.array(self.classes, object)[predicted.prediction],
            "certain": predicted.certain,
        }

    def functions(self) -> dict[str, Array]:
        return dict(zip(_scored(self.classes), self.result.coefficients, strict=True))

    def remarks(self) -> list[str]:
        if len(self.classes) > 2:
            return ["The class with the highest score wins."]
        return [f"A score above 0 means {self.classes[1]}, and any other means {self.classes[0]}."]

    def check(self) -> None:
        if len(self.classes) < 2 or len(self.result.outputs) != len(_scored(self.classes)):
            raise ValueError("the outputs do not suit the classes")

    def _certain(self, rows: Dataset, scores: Array, chosen: Indices) -> Mask:
        """Whether the chosen class keeps its margin over every other at the worst corner of the box."""
        slopes = self.result.coefficients[:, 1:]
        if len(scores) == 1:
            return np.asarray(np.abs(scores[0]) > rows.radii @ np.abs(slopes[0]))
        certain = np.empty(len(rows), bool)
        for winner in range(len(scores)):
            own = chosen == winner
            worst = np.abs(slopes[winner] - slopes) @ rows.radii[own].T
            margins = scores[winner, own] - scores[:, own] - worst
            certain[own] = (np.delete(margins, winner, axis=0) > 0).all(axis=0)
        return certain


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
        plot_boxes(rows, predictor.result.coefficients[:, 1:], right, f"{title}: accuracy", path)


def winners(scores: Array) -> Indices:
    """The class with the highest of (outputs, m) scores. One output is the second class's margin."""
    return (scores[0] > 0).astype(np.intp) if len(scores) == 1 else np.asarray(scores.argmax(axis=0))


def _scored(classes: tuple[str, ...]) -> tuple[str, ...]:
    """The classes that have an output."""
    return classes[1:] if len(classes) == 2 else classes
