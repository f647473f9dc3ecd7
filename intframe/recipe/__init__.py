"""The settings of one fit, checked and with their plugins found, before any data is touched."""

from intframe.recipe.making import make_recipe, metrics_of, penalty
from intframe.recipe.record import Auto, Recipe

__all__ = ["Auto", "Recipe", "make_recipe", "metrics_of", "penalty"]
