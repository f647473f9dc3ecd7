"""What is particular to one kind of learning. The pipeline asks its task, and never tests which it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from intframe.contract import Array, Basis, Dataset, Method, Problem, Result, Status, Takes, Task
from intframe.contract.errors import InputError, setting
from intframe.data.schema import Schema
from intframe.fit.calibration import CalibrationPlan
from intframe.fit.candidate import Prepared
from intframe.fit.model import HeldOutPredictions, LinearModel, Predictor
from intframe.fit.scaling import TargetScale
from intframe.fit.user_objects import UserModel
from intframe.settings import Settings

ENOUGH_GAIN = 0.97
"""A fit counts as better than a constant if its loss is below this share of the constant's."""
DEGENERATE = 1e3
"""Added to the loss of a fit that is to rank behind every other."""


@dataclass(frozen=True, eq=False)
class Split:
    """The rows to fit, and those held out for calibration, if any. Both are in time order if there is one.

    Attributes
    ----------
    schema, rows
        All the rows, as they were read.
    plan : CalibrationPlan
    cross_calibrates : bool
        Whether the training rows calibrate too, out of fold.
    kept_together : str
        Which rows every split keeps together, in words.
    clock : int or None
        The feature that is a date by which the rows turned out to be sorted.
    user_model : UserModel or None
        The user's own regressor, once it is fitted to the training rows.
    """

    schema: Schema
    rows: Dataset
    training: Dataset
    held_out: Dataset | None
    plan: CalibrationPlan
    cross_calibrates: bool
    kept_together: str
    clock: int | None
    user_model: UserModel | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Prepared):
    """The chosen candidate once it is solved, for its task to finish. `problem` is the one that was solved.

    Attributes
    ----------
    began : float
        When the fit began, by `time.monotonic`.
    result : Result
        In scaled units.
    linear : LinearModel
        The same in the data's own units.
    unseen : HeldOutPredictions or None
        The rows that the calibrator asked for, each predicted by a fit that did not see it.
    """

    began: float
    settings: Settings
    split: Split
    result: Result
    linear: LinearModel
    unseen: HeldOutPredictions | None


class LearningTask(ABC):
    """What is particular to one kind of learning.

    Attributes
    ----------
    kind : Task
        The tag by which methods and metrics declare their task.
    default_method, compared
        The methods of a `fit` and of a `compare` that name none.
    model_method : str
        Takes the default's place where one Pyomo model is needed, or one of its own options is given.
    judged_by : tuple of str
        `compare` tests on the first of these metrics that every method has.
    constant : Method
        The best prediction that ignores the features.
    predictor_type : type
        What `finish` returns.
    outputs : tuple of str
        What a regression predicts, as constraints name it. A classifier has none.
    marks_gaps : bool
        Whether `auto` adds a feature for each column that is often missing.
    stays_linear : bool
        Whether it takes only the features themselves as terms, so that `auto` tries no other basis.
    takes_entry : bool
        Whether any of its methods can allow for delayed entry.
    """

    kind: ClassVar[Task]
    default_method: ClassVar[str]
    model_method: ClassVar[str]
    compared: ClassVar[tuple[str, ...]]
    judged_by: ClassVar[tuple[str, ...]]
    constant: ClassVar[Method]
    predictor_type: ClassVar[type[Predictor]]
    outputs: ClassVar[tuple[str, ...]] = ()
    marks_gaps: ClassVar[bool] = False
    stays_linear: ClassVar[bool] = False
    takes_entry: ClassVar[bool] = False

    @abstractmethod
    def checked(self, settings: Settings, method: Method, bases: Iterable[type[Basis]]) -> Settings:
        """The settings with the task's own defaults, unless some do not go together."""

    @abstractmethod
    def targets(self, rows: Dataset, target: TargetScale, method: Method, settings: Settings) -> Dataset:
        """The rows with the targets that the method is to fit. Refuses those that it cannot take."""

    def pose(self, problem: Problem, method: Method, settings: Settings) -> tuple[Problem, Array | float]:
        """The problem that the method solves in place of this one, and what to add to its coefficients.

        Its rows are those of `problem`, once or several times over.
        """
        return problem, 0.0

    @abstractmethod
    def loss(self, problem: Problem, outputs: Array) -> float:
        """What tuning minimises over (outputs, m) out-of-fold values, unless the method has its own."""

    def target_scales(self, rows: Dataset, target: TargetScale, settings: Settings) -> list[TargetScale]:
        """The scale that `auto` is to fit the target on, and perhaps a transform to try as well."""
        return [target]

    def rough_error(self, problem: Problem, rows: Dataset, target: TargetScale) -> float | None:
        """A quick measure of the problem's terms, by which `auto` rules bases out without solving."""
        return None

    @abstractmethod
    def score(self, tuned: Prepared, unseen: HeldOutPredictions, settings: Settings) -> float:
        """What `auto` compares candidates by, across methods and scales, from their held-out predictions."""

    def is_degenerate(self, problem: Problem, result: Result) -> bool:
        """Whether tuning should rank this fit to these rows behind every other."""
        return False

    @abstractmethod
    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        """Whether (outputs, m) scaled values on the problem's rows clearly beat ignoring the features."""

    @abstractmethod
    def finish(self, solution: Solution) -> Predictor:
        """The fitted predictor, with whatever the task learns after the solve."""


@dataclass(frozen=True)
class Constant(Method):
    """The base of each task's `constant`."""

    name = "constant"
    takes = Takes.INTERVALS | Takes.OPEN_ENDS | Takes.BOXES

    def _result(self, problem: Problem, intercepts: dict[str, float]) -> Result:
        coefficients = np.outer(list(intercepts.values()), np.eye(1, problem.design.shape[1]))
        return Result(tuple(intercepts), coefficients, np.nan, Status.FEASIBLE, "none")


def refuse_open_ends(rows: Dataset, target: TargetScale, method: Method) -> None:
    """Refuse infinite ends on the fitted scale, unless the method takes them."""
    reason = method.refusal(Takes.OPEN_ENDS)
    if rows.lower is rows.upper or not reason:
        return
    if rows.open_ended.any():
        least = f"a {setting('min')} above 0 (a logarithm is open at 0)" if target.log else setting("min")
        limits = {least: rows.lower, setting("max"): rows.upper}
        needed = " and ".join(name for name, ends in limits.items() if np.isinf(ends).any())
        raise InputError(
            f"The method {method.name} takes no open ends, because {reason}, and the target is open on "
            f"{rows.where(rows.open_ended)}. Close the ends with {needed}; "
            "or give a method that takes open ends."
        )
