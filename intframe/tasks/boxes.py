"""Classification on interval-valued features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intframe.contract import Basis, Dataset, InputError, MarginLossName, Metric, Predictions, Result, setting
from intframe.contract.loss import ClassPBox
from intframe.contract.method import ClassifierHooks, Method, Session
from intframe.contract.problem import Array, Indices, Problem, Task
from intframe.fit.candidate import Prepared
from intframe.fit.model import HeldOutPredictions, Predictor, Query, finite
from intframe.fit.scaling import TargetScale
from intframe.fit.task import DEGENERATE, ENOUGH_GAIN, Constant, LearningTask, Solution
from intframe.settings import Settings

Widths = tuple[tuple[int, float, bool], ...]
"""Positions of features, each with its mean width in training, and whether that width was ever 0."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassPredictor(Predictor):
    """A score for each of the `classes`, or for two, the second's margin.

    Attributes
    ----------
    loss : str
        That of class risks.
    widths : Widths
        Those that are further terms.
    """

    classes: tuple[str, ...]
    loss: MarginLossName
    widths: Widths = ()

    @property
    def has_probabilities(self) -> bool:
        """Whether the scores give probabilities."""
        return self.loss == "logistic"

    def outputs(self, rows: Dataset) -> Array:
        return super().outputs(_with_widths(rows, self.widths))

    def radii(self, rows: Dataset) -> Array:
        """(m, terms) the radius of each term."""
        return _with_widths(rows, self.widths).radii

    def predict(self, rows: Dataset, outputs: Array | None = None) -> Predictions:
        scores = self.outputs(rows) if outputs is None else outputs
        chosen, certain = winners(scores), np.empty(len(rows), bool)
        radii = self.radii(rows)
        for winner in range(len(self.classes)):
            own = chosen == winner
            certain[own] = self._margins(winner, scores[:, own], radii[own])[0] > 0
        return Predictions(chosen, certain=certain)

    def columns(self, rows: Dataset, query: Query) -> dict[str, Any]:
        query.allow(because="it is a classifier, and makes no prediction intervals")
        scores = self.outputs(rows)
        predicted = self.predict(rows, scores)
        names = np.array(self.classes, object)
        columns = {"prediction": names[predicted.prediction], "certain": predicted.certain}
        if self.has_probabilities:
            ranges = self.probabilities(rows, scores)
            for name, (least, centre, greatest) in zip(self.classes, ranges, strict=True):
                columns[f"probability_{name}"] = centre
                columns[f"lower_probability_{name}"] = least
                columns[f"upper_probability_{name}"] = greatest
        return columns

    def probabilities(self, rows: Dataset, scores: Array) -> Array:
        """(classes, 3, m) each class's least probability on the box, that at its centre, and its greatest."""
        radii = self.radii(rows)
        log_odds = [self._margins(own, scores, radii, soft=True) for own in range(len(self.classes))]
        return np.exp(-np.logaddexp(0, -np.array(log_odds)))

    def class_pboxes(self, rows: Dataset) -> dict[int, ClassPBox]:
        """The p-box of each class that has rows: of the one score, or among more classes, of its margin."""
        scores, radii, boxes = self.outputs(rows), self.radii(rows), {}
        for own in np.unique(rows.labels[rows.labels >= 0]).tolist():
            members = rows.labels == own
            margins = self._margins(own, scores[:, members], radii[members], self.loss == "logistic")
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
        remarks = ["The class with the highest score wins."]
        if len(self.classes) == 2:
            remarks = [f"A score above 0 means {self.classes[1]}, and any other means {self.classes[0]}."]
        if self.widths:
            remarks.append("A box's widths are terms too. They stay fixed while `certain` checks its points.")
        return remarks

    def check(self) -> None:
        if len(self.classes) < 2 or len(self.result.outputs) != len(_scored(self.classes)):
            raise ValueError("the outputs do not suit the classes")
        if not all(0 <= each[0] < len(self.terms) - len(self.widths) for each in self.widths):
            raise ValueError("the widths are not those of features")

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
    default_method = "auto"
    model_method = "minimax-classifier"
    compared = ("auto", "minimax-classifier")
    judged_by = ("accuracy",)
    constant = ConstantClass()
    predictor_type = ClassPredictor
    stays_linear = True

    def checked(self, settings: Settings, method: Method, bases: Iterable[type[Basis]]) -> Settings:
        require_linear(bases, "A classifier of boxes")
        return settings

    def targets(self, rows: Dataset, target: TargetScale, method: Method, settings: Settings) -> Dataset:
        return _with_widths(rows, _widths_for(method, rows))

    def loss(self, problem: Problem, outputs: Array) -> float:
        return problem.mean(winners(outputs) != problem.labels)

    def score(self, tuned: Prepared, unseen: HeldOutPredictions, settings: Settings) -> float:
        """The log loss, with a constant last."""
        rows = unseen.rows
        scores = np.eye(len(rows.classes))[:, -len(unseen.outputs) :] @ unseen.outputs
        losses = np.logaddexp.reduce(scores - scores[rows.labels, np.arange(len(rows))], axis=0)
        is_constant = np.ptp(winners(unseen.outputs)) == 0
        return float(rows.mean(losses) + DEGENERATE * is_constant)

    def is_degenerate(self, problem: Problem, result: Result) -> bool:
        return bool(np.ptp(winners(problem.outputs(result.coefficients))) == 0)

    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        majority = float(np.bincount(problem.labels, problem.shares).max())
        return self.loss(problem, outputs) < ENOUGH_GAIN * (1 - majority)

    def finish(self, solution: Solution) -> ClassPredictor:
        classes, loss = solution.problem.classes, ClassifierHooks.of(solution.method).margin_loss()
        widths = _widths_for(solution.method, solution.rows)
        return ClassPredictor(**vars(solution.linear), classes=classes, loss=loss, widths=widths)


def require_linear(bases: Iterable[type[Basis]], model: str) -> None:
    """Refuse any other basis than the features themselves."""
    if not all(basis.identity for basis in bases):
        reason = "only then is a box's worst point one of its corners"
        raise InputError(f"{model} stays linear: {reason}. Leave {setting('basis')} out.")


def winners(scores: Array) -> Indices:
    """The class with the highest of (outputs, m) scores. One output is the second class's margin."""
    return (scores[0] > 0).astype(np.intp) if len(scores) == 1 else np.asarray(scores.argmax(axis=0))


def _widths_for(method: Method, rows: Dataset) -> Widths:
    """If the method's option `widths` is true, the features whose widths differ."""
    if getattr(method, "widths", False) is not True:
        return ()
    known = np.ma.masked_array(2 * rows.radii, rows.gaps if len(rows.gaps) else False)
    # Widths that differ only by the rounding of their ends would be standardised into noise.
    differ = np.ma.ptp(known, axis=0) > 1e-12 * (np.abs(rows.features) + rows.radii).max(axis=0)
    means, has_points = known.mean(axis=0).tolist(), (known.min(axis=0) == 0).tolist()
    return tuple((j, means[j], has_points[j]) for j in np.flatnonzero(differ.filled(False)).tolist())


def _with_widths(rows: Dataset, usual: Widths) -> Dataset:
    """The rows with these features' widths as further features, which have no radius.

    A box that was filled in gets the usual width, with a radius that reaches any width that fits in that box.
    A point gets the usual width too, unless training had points: a width of 0 would be far outside its range.
    """
    if not usual:
        return rows
    columns, means, has_points = map(np.array, zip(*usual, strict=True))
    widths = 2 * rows.radii[:, columns]
    widths = np.where((widths > 0) | has_points, widths, means)
    gaps = rows.gaps[:, columns] if len(rows.gaps) else np.zeros(widths.shape, bool)
    return replace(
        rows,
        features=np.hstack([rows.features, np.where(gaps, means, widths)]),
        radii=np.hstack([rows.radii, np.where(gaps, np.maximum(means, widths - means), 0.0)]),
        gaps=np.hstack([rows.gaps, gaps]) if len(rows.gaps) else rows.gaps,
        names=(*rows.names, *(f"width({rows.names[each]})" for each in columns)),
    )


def _scored(classes: tuple[str, ...]) -> tuple[str, ...]:
    """The classes that have an output."""
    return classes[1:] if len(classes) == 2 else classes
