"""The basis that changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from intframe.contract import Array, Basis, BasisContext, Dataset


@dataclass(frozen=True, eq=False)
class Linear(Basis):
    """The features themselves."""

    name = "linear"
    learns = False
    identity = True

    @classmethod
    def fit(cls, rows: Dataset, context: BasisContext) -> Self:
        return cls()

    def transform(self, features: Array) -> Array:
        return features

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        return features
