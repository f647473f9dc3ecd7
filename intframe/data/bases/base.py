"""What every basis provides, and the one that changes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import msgspec

from intframe.contract import Array, InputError, Mask
from intframe.contract.solver import Report
from intframe.data.dataset import Dataset
from intframe.data.limits import MAX_CELLS, MAX_COLUMNS

Gradient = Callable[[Array], Array]
"""From scaled predictions to each row's derivative of the loss."""


@dataclass(frozen=True)
class Guide:
    """What a basis may know about the fit that it serves.

    Attributes:
        gradient: for interval targets, the method's own `Gradient` on some of the rows.
        remaining: seconds left for the basis.
    """

    seed: int
    report: Report
    remaining: Callable[[], float]
    gradient: Callable[[Mask], Gradient] | None = None


class Basis(msgspec.Struct, frozen=True, tag_field="name", tag=str.lower):
    """A fitted map from features to terms."""

    learns: ClassVar[bool] = True
    """Whether the span of the terms depends on the training rows."""

    @classmethod
    def learn(cls, rows: Dataset, guide: Guide) -> tuple[Self, Dataset]:
        """The basis, and the rows with their terms as features."""
        raise NotImplementedError

    def expand(self, features: Array) -> Array:
        """(m, terms) the terms of new rows."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        """The name that `--basis` takes."""
        return type(self).__name__.lower()


class Linear(Basis, frozen=True):
    """The features themselves."""

    learns: ClassVar[bool] = False

    @classmethod
    def learn(cls, rows: Dataset, guide: Guide) -> tuple[Self, Dataset]:
        return cls(), rows

    def expand(self, features: Array) -> Array:
        return features


def with_terms(rows: Dataset, terms: Array, names: list[str]) -> Dataset:
    """The rows with other features. A term whose name a user's column already has gets a prime."""
    distinct: dict[str, None] = {}
    for name in names:
        while name in distinct:
            name += "'"
        distinct[name] = None
    return replace(rows, features=terms, names=tuple(distinct))


def check_size(basis: str, rows: int, terms: int) -> None:
    """Refuse a basis that is past the limits, before it is made."""
    if terms > MAX_COLUMNS or rows * terms > MAX_CELLS:
        raise InputError(
            f"The {basis} basis would have at least {terms:,} terms on {rows:,} rows, past the limit of "
            f"{MAX_COLUMNS:,} terms or {MAX_CELLS:,} cells. Use fewer --features, or --basis boosted."
        )
