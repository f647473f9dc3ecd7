"""Out-of-fold predictions of gradient-boosted trees."""

from typing import Any, Self

import numpy as np

from intframe.contract import Array, InputError
from intframe.contract.extras import require_extra
from intframe.data.bases.base import Basis, Guide, with_terms
from intframe.data.dataset import Dataset
from intframe.data.scaling import target_scale
from intframe.data.splits import folds


class Boosted(Basis, frozen=True):
    """One term for each kind of booster, averaged over its fold models, which are LightGBM's own text."""

    models: tuple[tuple[str, ...], ...]

    @classmethod
    def learn(cls, rows: Dataset, guide: Guide) -> tuple[Self, Dataset]:
        require_extra("boost", "The boosted basis")
        import lightgbm

        held_out = folds(len(rows), 5, rows.groups, rows.labels, guide.seed)
        if not held_out:
            raise InputError("The boosted basis needs at least two rows or groups. Use --basis linear.")
        centre, unit = target_scale(rows)
        target = (np.nan_to_num(rows.lower / 2 + rows.upper / 2, nan=0, posinf=0, neginf=0) - centre) / unit
        settings: dict[str, Any] = {
            "learning_rate": 0.08,
            "verbose": -1,
            "num_threads": 1,
            "seed": guide.seed,
        }
        terms, models = np.empty((len(rows), 1)), []
        for held in held_out:
            if guide.gradient:
                gradient = guide.gradient(~held)
                settings["objective"] = lambda f, _, g=gradient: (g(f), np.ones(len(f)))
            data = lightgbm.Dataset(rows.features[~held], target[~held], weight=rows.weights[~held])
            booster = lightgbm.train(settings, data, 200)
            terms[held, 0] = booster.predict(rows.features[held])
            models.append(booster.model_to_string())
        return cls((tuple(models),)), with_terms(rows, terms, ["boosted mean"])

    def expand(self, features: Array) -> Array:
        require_extra("boost", "A model with the boosted basis")
        import lightgbm

        return np.column_stack(
            [
                np.mean([lightgbm.Booster(model_str=m).predict(features) for m in kind], axis=0)
                for kind in self.models
            ]
        )
