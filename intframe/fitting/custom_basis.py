"""A basis made of the user's own scikit-learn transformers and regressors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from intframe.contract import Array, Basis, BasisContext, InputError
from intframe.contract.dataset import Dataset
from intframe.contract.sampling import folds


@dataclass(frozen=True, eq=False)
class Custom(Basis):
    """A transformer gives its output as terms. A regressor gives one term, out of fold on the training rows.

    Both see the encoded features as an array, and the middle of each target.
    """

    name = "custom"

    parts: tuple[Any, ...]

    @staticmethod
    def check(parts: object) -> tuple[Any, ...]:
        """One estimator or several, as a tuple."""
        listed = tuple(parts) if isinstance(parts, list | tuple) else (parts,)
        if not listed or not all(
            hasattr(part, "fit") and (_predicts(part) or hasattr(part, "transform")) for part in listed
        ):
            raise InputError(
                f"The basis cannot be {parts!r}. Give linear, pairwise, rbf, boosted or auto; or in Python, "
                "a scikit-learn transformer or regressor, or a list of them."
            )
        return listed

    @classmethod
    def learn_from(cls, parts: Sequence[Any], rows: Dataset, context: BasisContext) -> tuple[Self, Array]:
        """The basis with fitted clones of `parts`, and the rows with their terms as features."""
        try:
            fitted = tuple(_fitted(part, rows) for part in parts)
        except (ValueError, TypeError) as error:
            raise InputError(f"The basis could not be fitted. {error}") from error
        terms = np.column_stack(
            [
                _out_of_fold(part, rows, context) if _predicts(part) else _terms(part, rows.features)
                for part in fitted
            ]
        )
        cls.check_size(*terms.shape)
        if not np.isfinite(terms).all():
            raise InputError(
                f"The basis gave no finite term on {rows.where(~np.isfinite(terms.sum(axis=1)))}."
            )
        return cls(fitted), terms

    def transform(self, features: Array) -> Array:
        return np.column_stack([_terms(part, features) for part in self.parts])


def _predicts(part: Any) -> bool:
    from sklearn.base import is_regressor

    return hasattr(part, "predict") and (not hasattr(part, "transform") or bool(is_regressor(part)))


def _fitted(part: Any, rows: Dataset) -> Any:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    open_ended = np.isinf(rows.lower) | np.isinf(rows.upper)
    if _predicts(part) and open_ended.any():
        raise InputError(
            f"A regressor in the basis needs finite targets, unlike those on {rows.where(open_ended)}. "
            "Use the boosted basis, or close the ends with min and max."
        )
    middle = None if open_ended.any() else (rows.lower + rows.upper) / 2
    weighted = np.ptp(rows.weights) > 0
    if weighted and has_fit_parameter(part, "sample_weight"):
        return clone(part).fit(rows.features, middle, sample_weight=rows.weights)
    if weighted and _predicts(part):
        raise InputError(
            f"{type(part).__name__} takes no sample_weight, so it cannot be a basis for weighted rows."
        )
    return clone(part).fit(rows.features, middle)


def _terms(part: Any, features: Array) -> Array:
    terms = part.predict(features) if _predicts(part) else part.transform(features)
    return np.asarray(terms.toarray() if hasattr(terms, "toarray") else terms, float)


def _out_of_fold(part: Any, rows: Dataset, context: BasisContext) -> Array:
    term = _terms(part, rows.features).ravel()
    for held in folds(len(rows), 5, rows.groups, rows.labels, context.seed):
        context.report(f"fitting {type(part).__name__} out of fold")
        term[held] = _terms(_fitted(part, rows.take(~held)), rows.features[held]).ravel()
    return term
