"""What every task provides, and the fitted predictor that it ends in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    Calibrator,
    Dataset,
    InputError,
    IntframeError,
    Method,
    Metric,
    Predictions,
    Problem,
    Result,
    Session,
    Status,
    Takes,
    Task,
    setting,
)
from intframe.contract.notes import Notes
from intframe.contract.problem import products
from intframe.data.schema import Schema
from intframe.fit.constraints import ConstraintReport
from intframe.fit.gaps import with_gap_features
from intframe.fit.scaling import Scaling
from intframe.fit.target import TargetScale
from intframe.settings import Settings
from intframe.solvers.verify import solve_checked

Metrics = dict[str, float | None]
"""An infinite or unknown value is None."""

ENOUGH_GAIN = 0.97
"""A fit counts as better than a constant if its loss is below this share of the constant's."""

_BLOCK_CELLS = 2**22
"""New rows go through the basis in blocks of this many terms, so memory does not grow with the basis."""


@dataclass(frozen=True)
class Query:
    """What `predict` is asked for, besides the model's usual columns.

    Attributes
    ----------
    budget : float or None
        Rescale the widths to this mean.
    confidence : bool
        Add each interval's estimated chance of covering.
    coverage : float, tuple of float or None
        Other levels than the model's own. A tuple gives numbered columns, even for one level.
    quantiles : tuple of float
    exceeds : float or None
        Add the chance that the target is above this.
    impute : bool
        Add the expected value inside each row's own interval target.
    """

    budget: float | None = None
    confidence: bool = False
    coverage: float | tuple[float, ...] | None = None
    quantiles: tuple[float, ...] = ()
    exceeds: float | None = None
    impute: bool = False

    def allow(self, *names: str, because: str) -> None:
        """Refuse whatever is asked for beyond `names`."""
        for each in fields(self):
            if each.name not in names and getattr(self, each.name) is not each.default:
                raise InputError(f"This model cannot give {setting(each.name)}, because {because}.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear:
    """Outputs that are linear in a basis's terms: what a solve leaves, whatever the task.

    Attributes
    ----------
    terms : tuple of str
        The names of the basis's terms.
    result : Result
        In the data's own units, or under a transform of the target, in those of the transform.
    unit : float
        The scale of the target, in its own units.
    constraints : tuple of ConstraintReport
        The user's side constraints.
    marked : tuple of int
        The features whose gaps the basis gets as further features.
    """

    basis: Basis
    terms: tuple[str, ...]
    result: Result
    target: TargetScale
    unit: float
    constraints: tuple[ConstraintReport, ...] = ()
    marked: tuple[int, ...] = ()

    def outputs(self, rows: Dataset) -> Array:
        """(outputs, m) the linear outputs on the fitted scale."""
        values, step = np.empty((len(self._coefficients), len(rows))), _BLOCK_CELLS // (len(self.terms) + 1)
        features = with_gap_features(rows, self.marked).features
        for first in range(0, len(rows), step):
            terms = self.basis.transform(features[first : first + step])
            values[:, first : first + step] = self.on_terms(terms)
        broken = ~np.isfinite(values.sum(axis=0))
        if broken.any():
            raise InputError(
                f"The features are too large to predict from on {rows.where(broken)}. Check their units."
            )
        return values

    def on_terms(self, terms: Array) -> Array:
        """(outputs, m) the linear outputs of rows that have been through the basis."""
        with np.errstate(over="ignore", invalid="ignore"):
            return products(self._coefficients[:, 1:], terms) + self._coefficients[:, :1]

    @property
    def _coefficients(self) -> Array:
        return self.result.coefficients


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(Linear, ABC):
    """A fitted model of one task. It holds all that prediction needs, and nothing of the method.

    Attributes
    ----------
    calibrator : Calibrator or None
        The fitted plugin, if the task calibrates. A model of format 1 has none.
    """

    calibrator: Calibrator | None = None

    @abstractmethod
    def predict(self, rows: Dataset, notes: Notes, outputs: Array | None = None) -> Predictions:
        """The model's usual predictions, as metrics see them. Pass the `outputs` if they are known."""

    @abstractmethod
    def columns(self, rows: Dataset, query: Query, notes: Notes) -> dict[str, Any]:
        """The columns that `predict` writes, by name."""

    @abstractmethod
    def functions(self) -> dict[str, Array]:
        """The (1 + terms,) coefficients that `show` prints, by name."""

    @abstractmethod
    def check(self) -> None:
        """Raise `ValueError` if the parts, as a file gave them, do not fit together."""

    def summary(self) -> dict[str, Any]:
        """What the task adds to the report of `fit` and `show`."""
        return {}

    def description(self, epsilon: float, delta: float) -> dict[str, Any]:
        """What the task adds to the report of `show` alone. The arguments are those of its VC bounds."""
        return {}

    @property
    def level(self) -> float | None:
        """The coverage that the predictions aim at, if any."""
        return None

    @property
    def added_terms(self) -> int:
        """How many of the `terms` the task adds to those of the basis."""
        return 0

    def remarks(self) -> list[str]:
        """Sentences that tell how to read `functions`."""
        return []

    def at_training_time(self) -> "Predictor":
        """The predictor that the training rows are measured with."""
        return self

    def measured(self, rows: Dataset) -> Dataset:
        """The labelled rows as metrics see them."""
        return self.target.closed(rows)

    def report(self, rows: Dataset, predicted: Predictions, metrics: Iterable[Metric]) -> dict[str, Any]:
        """What the task adds to the report of `evaluate`."""
        return {}

    def measure(
        self, rows: Dataset, predicted: Predictions, metrics: Iterable[Metric], notes: Notes
    ) -> Metrics:
        """The value of each metric that applies to these labelled rows."""
        return measure(self.measured(rows), predicted, metrics, notes)


@dataclass(frozen=True, eq=False)
class Unseen:
    """Labelled rows in the target's own units, and their (outputs, m) values from fits that left them out."""

    rows: Dataset
    outputs: Array


@dataclass(frozen=True)
class Score:
    """A held-out loss, and whether all kinds of row were served about equally well."""

    value: float
    even: bool = True

    def beats(self, other: "Score") -> bool:
        """Whether it is even where the other is not, or else lower by more than rounding."""
        if self.even != other.even and np.isfinite(self.value):
            return self.even
        return self.value < other.value * (1 - 1e-6)


@dataclass(frozen=True, eq=False)
class Solution:
    """A solved fit, for its task to finish.

    Attributes
    ----------
    method, problem, result
        The final solve, in scaled units.
    rows : Dataset
        The rows that were fitted, in the target's own units.
    terms : ndarray of shape (m, terms)
        Their terms, out of fold where the basis learns from the target.
    tuning : Unseen or None
        Training rows as the folds of tuning saw them.
    calibration : Unseen or None
        The rows that the calibrator asked for.
    exchangeable : bool
        Whether all the rows given count alike, stand alone and have no order.
    auto : bool
        Whether ``method="auto"`` made the choices. `prediction` then estimates the target's mean.
    digest : str
        That of all the rows given.
    clock : int or None
        The feature that is a date by which the rows turned out to be sorted.
    """

    linear: Linear
    settings: Settings
    schema: Schema
    scaling: Scaling
    method: Method
    problem: Problem
    result: Result
    rows: Dataset
    terms: Array
    tuning: Unseen | None
    calibration: Unseen | None
    calibrator: type[Calibrator]
    exchangeable: bool
    auto: bool = False
    digest: str = ""
    clock: int | None = None


class LearningTask(ABC):
    """What is particular to one kind of learning. The pipeline asks it, and never tests which kind it is.

    Attributes
    ----------
    kind : Task
        The tag by which methods and metrics declare their task.
    default_method, compared
        The methods of a `fit` and of a `compare` that name none.
    model_method : str or None
        Takes the default's place where one Pyomo model is needed, or one of its own options is given.
    judged_by : tuple of str
        `compare` tests on the first of these metrics that every method has.
    constant : Method
        The best prediction that ignores the features.
    predictor_type : type
        What `predictor` returns.
    has_row_losses : bool
        Whether a method's loss is a sum over rows of one prediction each, which a basis can boost.
    cross_calibrates : bool
        Whether it can be calibrated on out-of-fold predictions.
    stays_linear : bool
        Whether it takes only the features themselves as terms, so that `auto` tries no other basis.
    constrained : tuple of str
        The outputs that constraints given as text are about; none if the task takes no such text.
    """

    kind: ClassVar[Task]
    default_method: ClassVar[str]
    model_method: ClassVar[str | None] = None
    compared: ClassVar[tuple[str, ...]]
    judged_by: ClassVar[tuple[str, ...]]
    constant: ClassVar[Method]
    predictor_type: ClassVar[type[Predictor]]
    has_row_losses: ClassVar[bool] = False
    cross_calibrates: ClassVar[bool] = False
    stays_linear: ClassVar[bool] = False
    constrained: ClassVar[tuple[str, ...]] = ("prediction",)

    def usual_method(self, settings: Settings) -> str:
        """The method for a fit that names none."""
        return self.default_method

    def checked(self, settings: Settings, method: Method, bases: Iterable[type[Basis]]) -> Settings:
        """The settings with the task's own defaults, unless some do not go together."""
        return settings

    @abstractmethod
    def targets(self, rows: Dataset, target: TargetScale, method: Method, settings: Settings) -> Dataset:
        """The rows with the targets that the method is to fit. Refuses those that it cannot take."""

    def pose(self, problem: Problem, method: Method, settings: Settings) -> tuple[Problem, Array | float]:
        """The problem that the method solves in place of this one, and what to add to its coefficients.

        Its rows are those of `problem`, once or several times over.
        """
        return problem, 0.0

    def solve(self, method: Method, problem: Problem, session: Session) -> Result:
        """One checked solve, with the task's usual outputs."""
        return solve_checked(method, problem, session)

    @abstractmethod
    def loss(self, problem: Problem, outputs: Array) -> float:
        """What tuning minimises over (outputs, m) out-of-fold values, unless the method has its own."""

    def calibrated_level(self, settings: Settings) -> float:
        """The highest quantile that calibration will ask for, which decides how many rows it needs."""
        return max(settings.levels)

    def target_scales(self, rows: Dataset, target: TargetScale, settings: Settings) -> list[TargetScale]:
        """The scale that `auto` is to fit the target on, and perhaps a transform to try as well."""
        return [target]

    def rough_error(self, problem: Problem, rows: Dataset, target: TargetScale) -> float | None:
        """A quick measure of the problem's terms, by which `auto` rules bases out without solving."""
        return None

    def score(self, unseen: Unseen, target: TargetScale, settings: Settings, unit: float) -> Score | None:
        """What `auto` compares plans by, if not by `loss`."""
        return None

    def is_degenerate(self, problem: Problem, result: Result) -> bool:
        """Whether tuning should rank this fit to these rows behind every other."""
        return False

    @abstractmethod
    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        """Whether (outputs, m) scaled values on the problem's rows clearly beat ignoring the features."""

    @abstractmethod
    def predictor(self, solution: Solution, notes: Notes) -> Predictor:
        """The fitted predictor, with whatever the task learns after the solve."""


@dataclass(frozen=True)
class Constant(Method):
    """The base of each task's `constant`."""

    name = "constant"
    takes = Takes.INTERVALS | Takes.OPEN_ENDS | Takes.BOXES

    def _result(self, problem: Problem, intercepts: dict[str, float]) -> Result:
        coefficients = np.outer(list(intercepts.values()), np.eye(1, problem.design.shape[1]))
        return Result(tuple(intercepts), coefficients, np.nan, Status.FEASIBLE, "none")


def measure(rows: Dataset, predicted: Predictions, metrics: Iterable[Metric], notes: Notes) -> Metrics:
    """The value of each metric that applies. One that fails is left out, with a warning."""
    found = {}
    for metric in metrics:
        try:
            with np.errstate(invalid="ignore"):
                value = metric.value(rows, predicted)
            if value is not None:
                found[metric.name] = finite(value)
        except Exception as error:
            reason = error.message if isinstance(error, IntframeError) else repr(error)
            notes.add(f"The metric {metric.name} failed, and is left out: {reason}")
    return found


def refuse_open_ends(rows: Dataset, target: TargetScale, method: Method) -> None:
    """Refuse infinite ends on the fitted scale, unless the method takes them."""
    reason = method.refusal(Takes.OPEN_ENDS)
    if rows.lower is rows.upper or not reason:
        return
    open_ended = np.isinf(rows.lower) | np.isinf(rows.upper)
    if open_ended.any():
        least = f"a {setting('min')} above 0 (a logarithm is open at 0)" if target.log else setting("min")
        needed = [
            name for name, end in ((least, rows.lower), (setting("max"), rows.upper)) if np.isinf(end).any()
        ]
        remedy = f"Close the ends with {' and '.join(needed)}"
        raise InputError(
            f"The method {method.name} takes no open ends, because {reason}, and the target is open on "
            f"{rows.where(open_ended)}. {remedy}; or give a method that takes open ends."
        )


def finite(value: float | np.floating | None) -> float | None:
    """The value as strict JSON can hold it."""
    return float(value) if value is not None and np.isfinite(value) else None


def percent(level: float) -> str:
    """A share as it stands in a column's name: 50, or 97.5."""
    return f"{100 * level:.10g}"
