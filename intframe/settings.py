"""Every setting of a fit, declared once.

The estimators' keywords and their docstrings, the command line's flags and its help are all made from
`Settings`. This module needs only the standard library, so that `--help` is instant.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Literal, get_args, get_origin

DEFAULT_COVERAGE = 0.9
DEFAULT_BASIS, DEFAULT_CALIBRATION = "linear", "split"
"""What a named method takes where the user gives none."""

INTERVALS = ("prediction-intervals",)
REGRESSION = (*INTERVALS, "interval-targets")
ALL = (*REGRESSION, "interval-features")


@dataclass(frozen=True)
class About:
    """What the front ends need to know of a setting.

    Attributes
    ----------
    help : str
        Its meaning, for docstrings and `--help`.
    metavar : str
        What follows its flag; empty for a switch or a choice.
    tasks : tuple of str
        The tasks that take it.
    kind : type
        What its flag takes: bool for a switch, tuple for several numbers, and dict for ``KEY=VALUE``.
    choices : tuple of str
        Its values, if it has only a few.
    flag : str or None
        Its flag, if that is not its keyword with dashes. None if it exists only in Python.
    repeats : bool
        Whether its flag may be given several times.
    python : str
        What else it takes in Python.
    negated : str
        The help of a flag that turns it off.
    """

    help: str
    metavar: str = ""
    tasks: tuple[str, ...] = ALL
    kind: type = str
    choices: tuple[str, ...] = ()
    flag: str | None = ""
    repeats: bool = False
    python: str = ""
    negated: str = ""


def _setting(default: Any, *args: Any, **keywords: Any) -> Any:
    return field(default=default, metadata={"about": About(*args, **keywords)})


def _about(setting: Field[Any]) -> About:
    """The annotation gives the choices, and the kind if that is a plain number or a switch."""
    about: About = setting.metadata["about"]
    kind = next((each for each in (bool, int, float) if setting.type in (each, each | None)), about.kind)
    choices = get_args(setting.type) if get_origin(setting.type) is Literal else ()
    return replace(about, kind=kind, choices=choices)


@dataclass(frozen=True)
class Settings:
    """What the user asks of a fit. Where `auto` can choose a setting, None leaves it the choice."""

    method: Any = _setting(
        None,
        "A method's name, or auto to choose one by held-out score. The default is auto, and tobit for an "
        "interval target. `intframe methods` lists them.",
        "NAME",
        python="It may also be a `Method`.",
    )
    budget: float | None = _setting(None, "The mean width, in the target's units.", "B", INTERVALS)
    coverage: float | Sequence[float] | None = _setting(
        None,
        "The share of new rows to cover, or several shares for nested bands. Without a budget it is 0.9.",
        "C[,C]",
        REGRESSION,
        kind=tuple,
    )
    calibrate: bool = _setting(
        True,
        "Whether to calibrate a coverage on unseen rows. If not, the coverage is the training rows'.",
        tasks=INTERVALS,
        flag="--no-calibrate",
        negated="Hold no rows out: the coverage is the training rows'.",
    )
    basis: Any = _setting(
        None,
        "The terms that the model is linear in: linear, pairwise, rbf, boosted, a plugin's, or auto. A named "
        "method takes linear by default.",
        "NAME",
        python="It may also be a `Basis` class, or scikit-learn transformers and regressors.",
    )
    terms: str | None = _setting(
        None,
        "The model's terms as a formula, such as 'log(depth) + land * season + spline(age, 4)'. The columns "
        "that it names are the features. It is never run as code.",
        "FORMULA",
        REGRESSION,
    )
    l1: float | Literal["cv"] = _setting(0.0, "The lasso penalty, or cv to tune it.", "NUMBER|cv")
    l2: float | Literal["cv"] | None = _setting(
        None, "The ridge penalty, or cv to tune it, which is the default where it applies.", "NUMBER|cv"
    )
    options: Mapping[str, Any] | None = _setting(
        None,
        "Options of the method, the basis or the calibrator.",
        "KEY=VALUE",
        kind=dict,
        flag="--set",
        repeats=True,
    )
    solver: Any = _setting("auto", "auto, interior-point, highs, a plugin's or Pyomo's.", "NAME")
    time_limit: float | None = _setting(
        None, "Seconds for a whole fit. A search for the exact optimum gets 60 by default.", "S"
    )
    random_state: int | None = _setting(
        0, "The same seed gives the same model, time limits aside.", "N", flag="--seed"
    )
    calibrate_by: str | Sequence[str] | None = _setting(
        None,
        "A column, or several, within each of whose values the coverage holds.",
        "COLUMN",
        INTERVALS,
        repeats=True,
    )
    assurance: float | None = _setting(
        None,
        "The probability, over the calibration rows, that the coverage is reached. It implies split.",
        "P",
        REGRESSION,
    )
    min: float | None = _setting(None, "The least value that the target can have.", "NUMBER", REGRESSION)
    max: float | None = _setting(None, "The greatest value that the target can have.", "NUMBER", REGRESSION)
    log_target: bool | None = _setting(
        None, "Fit the target's logarithm. Results stay in its own units.", tasks=REGRESSION
    )
    missing: Literal["impute", "drop", "error"] = _setting(
        "impute", "What to do with a row that lacks a feature. A row to predict is never dropped."
    )
    calibration: Any = _setting(
        None,
        "How to calibrate: split holds rows out, cross fits on all, and online follows drift. A named method "
        "takes split by default.",
        "NAME",
        INTERVALS,
        python="It may also be a `Calibrator` class.",
    )
    side: Literal["both", "upper", "lower"] = _setting(
        "both", "Fit both edges, or one bound alone.", tasks=REGRESSION
    )
    tails: Literal["free", "equal"] = _setting(
        "free", "With equal, each edge is calibrated on its own, to half the misses.", tasks=INTERVALS
    )
    integer: bool | None = _setting(
        None,
        "The target is a count, and the edges are whole numbers. auto sees that by itself.",
        tasks=INTERVALS,
    )
    around: str | None = _setting(
        None, "A column of your own predictions, to put the intervals around.", "COLUMN", INTERVALS
    )
    estimator: Any = _setting(
        None,
        "Your own regressor or pipeline, to put the intervals around. It gets `X` as it was passed. An "
        "unfitted one is cross-fitted, and one in a `FrozenEstimator` is used as it is.",
        tasks=INTERVALS,
        flag=None,
    )
    time: str | None = _setting(
        None, "A column that orders the rows. Every split keeps that order.", "COLUMN"
    )
    cv: Any = _setting(
        None,
        "The number of folds for tuning and cross calibration.",
        "N",
        kind=int,
        python="It may also be a scikit-learn splitter, or pairs of training and test positions.",
    )
    gap: float = _setting(
        0.0, "Stop a search for the exact optimum once its relative gap is under this.", "G"
    )
    n_jobs: int | None = _setting(
        1, "Threads for the search and the bases; -1 for one on each core.", "N", flag="--jobs"
    )
    constraints: Sequence[str] | Callable[..., Any] | None = _setting(
        None,
        "Linear constraints on coefficients, in the data's units, such as 'centre[income] <= 0.5'.",
        "TEXT",
        flag="--constraint",
        repeats=True,
        python="A function instead gets the model of `to_pyomo`, and adds to it.",
    )
    solver_options: Mapping[str, Any] | None = _setting(
        None, "Options for the named solver.", "KEY=VALUE", kind=dict, flag="--solver-option", repeats=True
    )
    solver_log: str | None = _setting(None, "A file to which the solvers add their logs.", "FILE")
    categorical: Sequence[str] | Mapping[str, Any] | None = _setting(
        None, "Columns whose codes are categories, with any reference level.", "COLUMN[=LEVEL]", repeats=True
    )
    features: Sequence[str] | None = _setting(
        None,
        "The columns to use, by default all. A named one is used even if it looks like an id or the target.",
        flag=None,
    )
    not_na: Sequence[float] | None = _setting(
        None,
        "Numbers such as -999 that are real values, and no codes for missing.",
        "NUMBER",
        kind=float,
        repeats=True,
    )
    intercept_only: bool = _setting(False, "Use no features: the rows are one sample.", tasks=REGRESSION)
    boxes: bool = _setting(
        False,
        "Read column pairs such as age_lower and age_upper as interval features.",
        tasks=REGRESSION[1:],
        python="An `X` of shape (n, d, 2) is read so too.",
    )
    delay: int = _setting(
        1, "Under online calibration, how many rows after its prediction an outcome arrives.", "N", INTERVALS
    )

    @property
    def is_auto(self) -> bool:
        """Whether the method is to be chosen."""
        return bool(self.method == "auto")

    @property
    def levels(self) -> tuple[float, ...]:
        """The coverages, once they are checked: none, or one or more in the order given."""
        return as_levels(self.coverage)

    @property
    def overlapping(self) -> bool:
        """Whether, once it is checked, `calibrate_by` names several columns."""
        return not isinstance(self.calibrate_by, str | None)

    def changed(self) -> list[str]:
        """The settings that do not stand at their defaults."""
        given = [(name, value) for name, value in vars(self).items() if value is not DEFAULTS[name]]
        # Only plain values are compared, since an array has no one answer to !=.
        return [name for name, x in given if not isinstance(x, str | int | float) or x != DEFAULTS[name]]

    def demands(self) -> list[str]:
        """The changed settings that ask something of a task, which turning a thing off does not."""
        given = {name: getattr(self, name) for name in self.changed()}
        return [
            name
            for name, value in given.items()
            if value is not False and (name, value) != ("calibration", DEFAULT_CALIBRATION)
        ]


ABOUT: Mapping[str, About] = {each.name: _about(each) for each in fields(Settings)}
DEFAULTS: Mapping[str, Any] = {each.name: each.default for each in fields(Settings)}

_ARGUMENTS = {"groups": "--group", "sample_weight": "--weight"}


def flag(keyword: str) -> str:
    """The command line's name for a keyword."""
    own = ABOUT[keyword].flag if keyword in ABOUT else _ARGUMENTS.get(keyword)
    return own or "--" + keyword.replace("_", "-")


def as_levels(coverage: float | Sequence[float] | None) -> tuple[float, ...]:
    """No coverage, one or several, as a tuple."""
    if coverage is None:
        return ()
    return tuple(coverage) if isinstance(coverage, Sequence) else (coverage,)
