"""The settings of one fit, checked and with their plugins found."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from intframe.contract import Basis, Calibrator, Indices, Method, Metric, Report, Solver, Tunable
from intframe.contract.solver import silent
from intframe.data.schema import Schema
from intframe.data.table import Roles
from intframe.fit.constraints import sort_constraints
from intframe.fit.formula import Formula, FormulaBasis
from intframe.fit.scaling import TargetScale
from intframe.fit.task import LearningTask
from intframe.fit.user_objects import UserModel, user_folds
from intframe.registry import blaming
from intframe.settings import DEFAULTS, Settings
from intframe.solvers.session import SolverSession, open_session
from intframe.solvers.threads import highs_threads_released, single_blas_thread

_ROLES = ("calibrate_by", "missing", "time", "around", "intercept_only", "boxes")
"""The settings that are about columns, and go to the reader."""

_OF_THE_RUN = ("estimator", "n_jobs", "solver_log")
"""The settings that a model does not remember."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """The settings of one fit, checked and with their plugins found, before any data is touched.

    Attributes
    ----------
    settings : Settings
        With every number in the target's own units.
    methods : tuple of pairs
        The method, or under `auto` each that offered itself, with its `l2`.
    bases, calibrators : tuple of type
        The one that was named, or all that `auto` may choose from. The first calibrator serves large tables.
    solver : Solver or None
        None leaves the choice to the core.
    metrics : tuple of Metric
        Those of the task.
    providers : dict
        The distribution of each "method NAME", "basis NAME" and so on.
    options : dict
        Those of the given options that belong to a basis or a calibrator.
    default_penalty : bool
        Whether the user gave no penalty.
    fixed : frozenset of str
        The choices that the user has taken from `auto`.
    folds : tuple of pairs of arrays
        The row numbers of the training and test rows of the user's own splitter, if there is one.
    user_model : UserModel or None
        The user's own regressor, which the intervals surround.
    """

    settings: Settings
    task: LearningTask
    methods: tuple[tuple[Method, Tunable], ...]
    bases: tuple[type[Basis], ...]
    calibrators: tuple[type[Calibrator], ...]
    solver: Solver | None
    metrics: tuple[Metric, ...]
    target: TargetScale
    providers: Mapping[str, str]
    options: Mapping[str, Any]
    default_penalty: bool
    fixed: frozenset[str] = frozenset()
    folds: tuple[tuple[Indices, Indices], ...] = ()
    user_model: UserModel | None = None

    @property
    def method(self) -> Method:
        """The method, or under `auto` the first that offered itself."""
        return self.methods[0][0]

    @property
    def follows_drift(self) -> bool:
        """Whether the calibrator learns from later outcomes."""
        return self.calibrators[0].holds_out == "latest"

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

    def session(self, report: Report = silent) -> SolverSession:
        """A session whose time limit starts now."""
        settings = self.settings
        seconds, jobs = settings.time_limit or math.inf, settings.n_jobs or 1
        wishes = {"gap": settings.gap, "options": settings.solver_options, "log": settings.solver_log}
        return open_session(self.solver, seconds, report, jobs=jobs, **wishes)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within the block, linear algebra has one thread, and a plugin's error is reported as its own."""
        with single_blas_thread(), highs_threads_released(), blaming(self.providers):
            yield

    def with_arguments(self, X: Any, y: Any, groups: Any) -> "Recipe":
        """With the user's own splitter and regressor, which get the arguments of `fit` as they were given."""
        cv, estimator = self.settings.cv, self.settings.estimator
        folds = () if isinstance(cv, int | None) else user_folds(cv, X, y, groups)
        user_model = None if estimator is None else UserModel.of(estimator, X)
        return replace(self, folds=folds, user_model=user_model)

    def roles(self, roles: Roles) -> Roles:
        """The columns' roles, with those that the settings give."""
        given = {name: getattr(self.settings, name) for name in _ROLES}
        roles = replace(
            roles,
            categorical=tuple(self.settings.categorical or ()),
            features=tuple(self.settings.features or roles.features),
            not_na=tuple(self.settings.not_na or ()),
            side_columns=tuple(self.method.side_columns()),
            **given,
        )
        return roles if self.settings.terms is None else Formula(self.settings.terms).roles(roles)

    def over(self, schema: Schema) -> "Recipe":
        """The recipe for these columns, in which a formula finds its categories and their references."""
        terms = self.settings.terms
        return self if terms is None else replace(self, bases=(FormulaBasis.of(terms, schema),))

    def remembered(self, method: Method, l2: Tunable) -> Settings:
        """The settings as plain values, as a model keeps them. What is code is left out."""
        settings = self.settings
        return replace(
            settings,
            method=method.name,
            options=asdict(method) | dict(self.options),
            l2=l2,
            basis=settings.basis if isinstance(settings.basis, str | None) else self.bases[0].name,
            solver=self.solver.name if self.solver else "auto",
            calibration=settings.calibration and self.calibrators[0].name,
            cv=settings.cv if isinstance(settings.cv, int) else None,
            constraints=list(sort_constraints(settings.constraints)[0]) or None,
            **{name: DEFAULTS[name] for name in _OF_THE_RUN},
        )
