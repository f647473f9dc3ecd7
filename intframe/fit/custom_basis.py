"""A basis made of the user's own scikit-learn transformers and regressors."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from intframe.contract import Array, Basis, BasisContext, Dataset, InputError, Mask, setting
from intframe.fit.splitters import RandomSplitter, out_of_fold


@dataclass(frozen=True, eq=False)
class Custom(Basis):
    """A transformer gives its output as terms. A regressor gives one term, out of fold on the training rows.

    Both see the encoded features as an array, and the middle of each target.
    """

    name = "custom"
    unfitted: ClassVar[tuple[Any, ...]] = ()

    parts: tuple[Any, ...]

    @classmethod
    def of(cls, parts: object) -> type["Custom"]:
        """The basis class that fits this estimator, or these."""
        listed = tuple(parts) if isinstance(parts, list | tuple) else (parts,)
        if not listed or not all(
            hasattr(part, "fit") and (_predicts(part) or hasattr(part, "transform")) for part in listed
        ):
            raise InputError(
                f"The basis cannot be {parts!r}. Give linear, pairwise, rbf, boosted or auto; or in Python, "
                "a Basis class, a scikit-learn transformer or regressor, or a list of them."
            )
        return type("Custom", (cls,), {"unfitted": listed})

    @classmethod
    def fit_transform(cls, rows: Dataset, context: BasisContext) -> tuple["Custom", Array]:
        from sklearn.base import clone

        parts = tuple(clone(part) for part in cls.unfitted)
        try:
            terms = np.column_stack([_training_terms(part, rows, context) for part in parts])
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"The basis could not be fitted. {type(error).__name__}: {error}") from error
        return Custom(parts), terms

    def transform(self, features: Array) -> Array:
        return np.column_stack(
            [_dense((part.predict if _predicts(part) else part.transform)(features)) for part in self.parts]
        )

    def state(self) -> dict[str, Any]:
        raise InputError(
            "A model whose basis is your own scikit-learn estimator cannot be saved, because a model file "
            "holds only data and no code. Use pickle, or write the basis as a plugin."
        )


def _training_terms(part: Any, rows: Dataset, context: BasisContext) -> Array:
    """Fit the part. No row's terms come from its own target, if the part can help it."""
    from sklearn.base import clone

    if not _predicts(part):
        # An encoder of the target cross-fits in fit_transform, and leaks in fit and then transform.
        if hasattr(part, "fit_transform"):
            return _dense(_call(part, "fit_transform", rows))
        return _dense(_call(part, "fit", rows).transform(rows.features))

    def predictions(_: int, train: Mask, test: Mask) -> Array:
        context.report(f"fitting {type(part).__name__} out of fold")
        return _dense(_call(clone(part), "fit", rows.take(train)).predict(rows.features[test])).ravel()

    whole, own = _call(part, "fit", rows), RandomSplitter(context.seed).folds(rows, 5)
    return out_of_fold(own, predictions)[1] if own else _dense(whole.predict(rows.features)).ravel()


def _call(part: Any, name: str, rows: Dataset) -> Any:
    from sklearn.utils.validation import has_fit_parameter

    open_ended = np.isinf(rows.lower) | np.isinf(rows.upper)
    if _predicts(part) and open_ended.any():
        raise InputError(
            f"A regressor in the basis needs finite targets, unlike those on {rows.where(open_ended)}. "
            f"Use the boosted basis, or close the ends with {setting('min')} and {setting('max')}."
        )
    middle = None if open_ended.any() else (rows.lower + rows.upper) / 2
    weighted = np.ptp(rows.weights) > 0
    if weighted and has_fit_parameter(part, "sample_weight"):
        return getattr(part, name)(rows.features, middle, sample_weight=rows.weights)
    if weighted and _predicts(part):
        raise InputError(
            f"{type(part).__name__} takes no sample_weight, so it cannot be a basis for weighted rows."
        )
    return getattr(part, name)(rows.features, middle)


def _predicts(part: Any) -> bool:
    from sklearn.base import is_regressor

    return hasattr(part, "predict") and (not hasattr(part, "transform") or bool(is_regressor(part)))


def _dense(terms: Any) -> Array:
    return np.asarray(terms.toarray() if hasattr(terms, "toarray") else terms, float)
