"""A fitted model, in memory. `modelfile` maps it to a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from intframe.contract import Basis, Dataset, Result
from intframe.data.roles import Roles
from intframe.data.schema import Schema
from intframe.data.table import Table
from intframe.fit.linear import Metrics, Predictor
from intframe.fit.profile import Profile
from intframe.fit.task import LearningTask
from intframe.fit.user_model import UserModel
from intframe.settings import Settings


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that prediction needs, and a record of the fit.

    Attributes
    ----------
    settings : Settings
        What was asked for, as plain values.
    providers : dict
        The distribution of the "method NAME", the "basis NAME" and any "calibrator NAME".
    schema : Schema
        How to read new rows.
    predictor : Predictor
        The basis, the coefficients and whatever else the task has learned.
    tuned : dict
        The values that cross-validation or a search chose.
    rows : int
        Those used, for fitting and for calibration.
    train : dict
        The metrics on the rows that were fitted.
    choices : dict
        What ``method="auto"`` chose.
    profile : Profile or None
        A summary of the training rows. Files of formats 1 and 2 have none.
    user_model : UserModel or None
        The user's own regressor, which the intervals surround.
    """

    task: LearningTask
    settings: Settings
    providers: Mapping[str, str]
    schema: Schema
    predictor: Predictor
    tuned: dict[str, float]
    rows: int
    train: Metrics
    warnings: tuple[str, ...]
    choices: dict[str, str] = field(default_factory=dict)
    user_model: UserModel | None = None
    profile: Profile | None = None

    @property
    def basis(self) -> Basis:
        """The fitted basis."""
        return self.predictor.basis

    @property
    def result(self) -> Result:
        """The final solve, in the data's own units."""
        return self.predictor.result

    def encode(self, table: Table, X: Any = None) -> Dataset:
        """Every row of the table, to predict. `X` is the table as a Python caller passed it."""
        rows = self.schema.encode(table)
        return rows if self.user_model is None else self.user_model.attach(rows, X)

    def labelled(self, table: Table, roles: Roles | None = None, X: Any = None) -> Dataset:
        """The rows that have a target, with it. `roles` names the target, weight and group anew."""
        rows = self.schema.labelled(table, roles)
        return rows if self.user_model is None else self.user_model.attach(rows, X)
