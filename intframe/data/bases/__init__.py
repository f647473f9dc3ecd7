"""Bases: the terms, made from the encoded features, in which a model is linear."""

from intframe.data.bases.base import Basis, Guide, Linear
from intframe.data.bases.boosted import Boosted
from intframe.data.bases.custom import Custom
from intframe.data.bases.pairwise import Pairwise
from intframe.data.bases.rbf import Rbf

BASES: dict[str, type[Basis]] = {"linear": Linear, "pairwise": Pairwise, "rbf": Rbf, "boosted": Boosted}

AnyBasis = Linear | Pairwise | Rbf | Boosted
"""The bases that a model file can hold."""

__all__ = ["BASES", "AnyBasis", "Basis", "Custom", "Guide", "Linear"]
