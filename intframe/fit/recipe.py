"""How to make one fit: checked settings, with their plugins."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from intframe.contract import (
    Basis,
    Calibrator,
    Indices,
    Method,
    Metric,
    Report,
    Solver,
    Tunable,
)
from intframe.contract.solver import silent
from intframe.data.files.roles import Roles
from intframe.fit.constraints import sort_constraints
from intframe.fit.target import TargetScale
from intframe.fit.task import LearningTask
from intframe.settings import DEFAULTS, Settings
from intframe.solvers.session import SolverSession, open_session

_ROLES = ("calibrate_by", "missing", "time", "around", "intercept_only", "boxes")
"""The settings that are about columns, and go to the reader."""

_OF_THE_RUN = ("estimator", "n_jobs", "solver_log")
"""The settings that a model does not remember."""


@dataclass(frozen=True, eq=False)
class Auto:
    """What ``method="auto"`` may choose from.

    Attributes
    ----------
    methods : tuple of pairs
        Each method that offered itself and takes the settings, with its `l2`.
    fixed : frozenset of str
        The choices that the user has made.
    cross : type
        The calibrator for small tables.
    """

    methods: tuple[tuple[Method, Tunable | None], ...]
    fixed: frozenset[str]
    cross: type[Calibrator]


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to make one fit.

    Attributes
    ----------
    settings : Settings
        Checked, with every default in place and every number in the target's own units.
    solver : Solver or None
        None is `auto`.
    bases : tuple of type
        The basis, or for `auto`, all that might offer themselves.
    metrics : tuple of Metric
        Those of the task.
    providers : dict
        The distribution of each "method NAME", "basis NAME" and so on.
    folds : tuple of pairs of arrays
        The places of the training and test rows of the user's own splitter, if there is one.
    auto : Auto or None
        If the method is still to be chosen. Until then, `method` is the first candidate.
    default_penalty : bool
        Whether the user gave no penalty.
    """

    settings: Settings
    task: LearningTask
    method: Method
    solver: Solver | None
    bases: tuple[type[Basis], ...]
    calibrator: type[Calibrator]
    metrics: tuple[Metric, ...]
    target: TargetScale
    providers: Mapping[str, str]
    folds: tuple[tuple[Indices, Indices], ...] = ()
    auto: Auto | None = None
    default_penalty: bool = False

    @property
    def seed(self) -> int:
        """For every random choice."""
        return self.settings.random_state or 0

    @property
    def coverage(self) -> float | None:
        """The coverage that the method is fitted for: the highest, if there are several."""
        return max(self.settings.levels, default=None)

    @property
    def calibrates(self) -> bool:
        """Whether the fit is calibrated."""
        return self.settings.calibrate and self.coverage is not None

    @property
    def cross_calibrates(self) -> bool:
        """Whether it is calibrated on out-of-fold predictions."""
        return self.calibrates and self.calibrator.holds_out == "folds"

    def session(self, report: Report = silent) -> SolverSession:
        """A session whose time limit starts now."""
        settings = self.settings
        seconds, jobs = settings.time_limit or math.inf, settings.n_jobs or 1
        return open_session(
            self.solver, seconds, report, jobs, settings.gap, settings.solver_options, settings.solver_log
        )

    def roles(self, roles: Roles) -> Roles:
        """The columns' roles, with those that the settings give."""
        given = {name: getattr(self.settings, name) for name in _ROLES}
        return replace(
            roles,
            categorical=tuple(self.settings.categorical or ()),
            features=tuple(self.settings.features or roles.features),
            not_na=tuple(self.settings.not_na or ()),
            side_columns=tuple(self.method.side_columns()),
            **given,
        )

    def remembered(self) -> Settings:
        """The settings as plain values, as a model keeps them. What is code is left out."""
        settings = self.settings
        return replace(
            settings,
            method=self.method.name,
            options=asdict(self.method),
            basis=settings.basis if isinstance(settings.basis, str | None) else self.bases[0].name,
            solver=self.solver.name if self.solver else "auto",
            calibration=settings.calibration and self.calibrator.name,
            cv=settings.cv if isinstance(settings.cv, int) else None,
            constraints=list(sort_constraints(settings.constraints)[0]) or None,
            **{name: DEFAULTS[name] for name in _OF_THE_RUN},
        )
