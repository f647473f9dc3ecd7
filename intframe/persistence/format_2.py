"""Model format 2. A record that format 1 had already is reused, or extended by fields with defaults."""

from typing import Any

from msgspec import field

from intframe.persistence import format_1
from intframe.persistence.format_1 import Loss, Number, Record, Result, Sample


class Plugin(Record, frozen=True):
    """A fitted basis or calibrator. The layout of `state` is the plugin's own."""

    name: str
    distribution: str
    state: dict[str, Any]


class Method(Record, frozen=True):
    name: str
    distribution: str
    options: dict[str, Any]


class Roles(format_1.Roles, frozen=True):
    time: str | None = None
    around: str | None = None
    censored: str | None = None
    censoring: str | None = None
    event: str | None = None
    categorical: tuple[str, ...] = ()
    intercept_only: bool = False
    boxes: bool = False
    side_columns: tuple[str, ...] = ()


class Date(format_1.Date, frozen=True, tag="date"):
    sliding_century: bool = False


class Category(format_1.Category, frozen=True, tag="category"):
    reference: str | None = None


class Box(Record, frozen=True, tag_field="kind", tag="box"):
    name: str
    lower: Number | Date
    upper: Number | Date


class Schema(Record, frozen=True):
    task: format_1.TaskName
    roles: Roles
    header: list[str]
    named: bool
    features: list[Number | Date | Category | Box]
    na: list[str]
    separator: str | None
    decimal: str | None
    classes: list[str]
    class_type: str
    time_day_first: bool | None = None


class Target(format_1.Target, frozen=True):
    power: float = 1.0
    shift: float = 1.0
    nonnegative: bool = False


class Confidence(format_1.Confidence, frozen=True):
    bends: list[list[float]] | None = None


class Estimate(Record, frozen=True):
    coefficients: list[float]
    factor: float


class Calibration(Record, frozen=True):
    coverage: float
    factor: float
    factors: dict[str, float]
    rows: int
    groups: int
    exact: bool
    mean_width: float | None
    guarantee: str
    uniform: bool = True
    one_end: bool = False


class Fingerprints(Record, frozen=True):
    hashes: tuple[int, ...] = ()
    chance: float = 0.0


class Constraint(Record, frozen=True):
    text: str
    slack: float | None
    dual: float | None
    stretchable: bool
    inward: float | None
    outward: float | None


class Predictor(Record, frozen=True, kw_only=True, tag_field="task"):
    """What every task stores. Each has a record of its own, tagged with its name."""

    terms: list[str]
    result: Result
    target: Target
    unit: float
    constraints: tuple[Constraint, ...] = ()


class BandPredictor(Predictor, frozen=True, tag="prediction-intervals"):
    coverage: float | list[float] | None
    floor: float
    calibration: Calibration | None
    confidence: Confidence | None
    sample: Sample | None
    side: str = "both"
    tails: str = "free"
    integer: bool = False
    margin: float = 0.0
    step: float = 0.0
    anchored: bool = False
    follows_drift: bool = False
    delay: int = 1
    latest: dict[str, float] = field(default_factory=dict)
    fingerprints: Fingerprints = Fingerprints()
    estimate: Estimate | None = None


class Distribution(Record, frozen=True):
    name: str
    df: float


class ErrorModel(Record, frozen=True):
    distribution: Distribution
    log_scale: list[float]


class TermEstimate(Record, frozen=True):
    term: str
    value: float | None
    std_error: float | None


class Estimates(Record, frozen=True):
    lines: list[TermEstimate]
    kind: str | None
    groups: int
    binding: int
    slopes: int


class Bound(Record, frozen=True):
    side: str
    coverage: float | list[float]
    rows: int
    guarantee: str


class PointPredictor(Predictor, frozen=True, tag="interval-targets"):
    loss: Loss
    censoring: dict[str, int] | None = None
    penalties: tuple[str, ...] = ()
    error_model: ErrorModel | None = None
    one_sample: tuple[float, float] | None = None
    estimates: Estimates | None = None
    bound: Bound | None = None


class ClassPredictor(Predictor, frozen=True, tag="interval-features"):
    classes: list[str]
    loss: str


class Model(Record, frozen=True):
    """`settings` holds the estimator's keywords that are not at their defaults, but for the method's."""

    method: Method
    settings: dict[str, Any]
    schema: Schema
    basis: Plugin
    calibrator: Plugin | None
    predictor: BandPredictor | PointPredictor | ClassPredictor
    tuned: dict[str, float]
    rows: int
    train: dict[str, float | None]
    warnings: list[str]
    choices: dict[str, str]
