"""The built-in bases."""

from intframe.contract import Basis, hookimpl
from intframe_plugins.bases.boosted import Boosted
from intframe_plugins.bases.expansions import Linear, Pairwise, Rbf


@hookimpl
def intframe_bases() -> list[type[Basis]]:
    # `auto` tries them in this order, so the likeliest winner comes early, in case the time runs out.
    return [Linear, Boosted, Pairwise, Rbf]
