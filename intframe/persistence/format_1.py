"""Model format 1, as release 0.1.0 wrote it. These records never change."""

from typing import Any, Literal

from msgspec import Struct

TaskName = Literal["prediction-intervals", "interval-targets", "interval-features"]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a model file."""


class Request(Record, frozen=True):
    method: str
    options: dict[str, Any]
    budget: float | None
    coverage: float | None
    calibrate: bool
    basis: str
    l1: float | Literal["cv"]
    l2: float | Literal["cv"]
    solver: str
    time_limit: float | None
    random_state: int


class Roles(Record, frozen=True):
    target: str | None
    lower: str | None
    upper: str | None
    weight: str | None
    group: str | None
    calibrate_by: str | None
    features: list[str]
    ignore: list[str]
    blank_ends_open: bool
    missing: str


class Number(Record, frozen=True, tag_field="kind", tag="number"):
    column: str
    fill: float
    low: float
    high: float


class Date(Number, frozen=True, tag="date"):
    day_first: bool | None = None


class Category(Record, frozen=True, tag_field="kind", tag="category"):
    column: str
    values: list[str]
    shares: list[float]


class Box(Record, frozen=True, tag_field="kind", tag="box"):
    name: str
    lower: Number | Date
    upper: Number | Date


class Schema(Record, frozen=True):
    task: TaskName
    roles: Roles
    header: list[str]
    named: bool
    features: list[Number | Date | Category | Box]
    na: list[str]
    separator: str | None
    decimal: str | None
    classes: list[str]
    class_type: str


class Target(Record, frozen=True):
    min: float | None
    max: float | None
    log: bool


class Result(Record, frozen=True):
    outputs: list[str]
    coefficients: list[list[float]]
    objective: float
    status: str
    solver: str
    bound: float | None
    seconds: float
    interrupted: bool
    notes: list[str]
    details: dict[str, float]


class Loss(Record, frozen=True):
    name: str
    tau: float
    epsilon: float


class Calibration(Record, frozen=True):
    coverage: float
    factor: float
    factors: dict[str, float]
    rows: int
    groups: int
    exact: bool
    mean_width: float


class Confidence(Record, frozen=True):
    source: str
    stretches: list[float]
    width_knots: list[float]
    centre_knots: list[float]
    coefficients: list[list[float]]


class Sample(Record, frozen=True):
    rows: float
    error: float
    mean_width: float
    largest_width: float


class Model(Record, frozen=True):
    """`basis` holds the `name` of a built-in basis beside that basis's state."""

    task: TaskName
    request: Request
    distribution: str
    schema: Schema
    target: Target
    basis: dict[str, Any]
    terms: list[str]
    result: Result
    tuned: dict[str, float]
    unit: float
    loss: Loss
    rows: int
    train: dict[str, float | None]
    warnings: list[str]
    floor: float
    calibration: Calibration | None
    confidence: Confidence | None
    sample: Sample | None
