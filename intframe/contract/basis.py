"""What a basis provides: the terms, made from the encoded features, in which a model is linear."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar, Self

from intframe.contract.dataset import Dataset, check_size
from intframe.contract.errors import PluginError, setting
from intframe.contract.options import Stateful
from intframe.contract.problem import Array, Mask
from intframe.contract.solver import Report, silent

Gradient = Callable[[Array], Array]
"""From scaled predictions to each row's derivative of the loss."""


@dataclass(frozen=True)
class BasisContext:
    """What a basis may know about the fit that it serves.

    Attributes
    ----------
    seed : int
        For any random choice.
    report : callable
        Shows a line of progress.
    remaining : callable
        Returns the seconds left for the basis, which may be infinite.
    gradient : callable or None
        For interval targets, if the basis sets ``uses_gradient``: from a mask of rows to the derivative of
        the method's own loss on them.
    jobs : int
        The threads that the basis may use.
    options
        The basis's `Options`, with the values that the user gave.
    """

    seed: int = 0
    report: Report = silent
    remaining: Callable[[], float] = lambda: inf
    gradient: Callable[[Mask], Gradient] | None = None
    jobs: int = 1
    options: Any = None


@dataclass(frozen=True, eq=False)
class Basis(Stateful):
    """A fitted map from features to terms. Subclass it as a frozen dataclass of what it learns.

    Most bases set ``name``, and write `fit` and `transform`.

    Attributes
    ----------
    name : str
        What ``basis=`` and ``--basis`` take.
    remark : str
        A sentence that ``show`` prints under the coefficients.
    learns : bool
        Whether the span of the terms depends on the training rows. If so, neither the VC bounds nor
        standard errors apply.
    identity : bool
        Whether the terms are the features themselves, as boxes and constraints need.
    uses_gradient : bool
        Whether the context should hold the gradient of the method's loss.
    cross_fitted : bool
        Whether a training row's terms come from models that did not see it. Such terms can be
        cross-validated as they are, without learning the basis again.
    """

    remark: ClassVar[str] = ""
    learns: ClassVar[bool] = True
    identity: ClassVar[bool] = False
    uses_gradient: ClassVar[bool] = False
    cross_fitted: ClassVar[bool] = False

    @classmethod
    def fit(cls, rows: Dataset, context: BasisContext) -> Self:
        """Learn the basis.

        Parameters
        ----------
        rows : Dataset
            The training rows, with encoded features in their own units. No calibration row is among them.
        context : BasisContext

        Returns
        -------
        Self
        """
        raise PluginError(f"{cls.__name__} needs a class method fit or fit_transform.")

    def transform(self, features: Array) -> Array:
        """Compute the terms of new rows.

        Parameters
        ----------
        features : ndarray of shape (m, d)
            Never write to it.

        Returns
        -------
        ndarray of shape (m, terms)
        """
        raise PluginError(f"{type(self).__name__} needs a method transform.")

    @classmethod
    def fit_transform(cls, rows: Dataset, context: BasisContext) -> tuple[Self, Array]:
        """Learn the basis, and compute the terms of its training rows.

        Override this in place of `fit` if the terms are learned from the target. A training row's terms
        must then come from models that did not see it, or the fit will trust them too much.

        Parameters
        ----------
        rows : Dataset
        context : BasisContext

        Returns
        -------
        basis : Self
        terms : ndarray of shape (m, terms)
        """
        basis = cls.fit(rows, context)
        return basis, basis.transform(rows.features)

    def check_rows(self, rows: Dataset) -> None:
        """Raise an `InputError` that says why some of these rows have terms that are not finite.

        It is called only once that has happened, and without it the error is a general one.

        Parameters
        ----------
        rows : Dataset
        """

    def term_names(self, features: Sequence[str]) -> Sequence[str] | None:
        """Name the terms.

        Parameters
        ----------
        features : sequence of str
            The features' names.

        Returns
        -------
        sequence of str or None
            None stands for ``term1``, ``term2`` and so on.
        """
        return None

    def effects(self, terms: Sequence[str], columns: Mapping[str, str]) -> Sequence[str]:
        """Say which terms are tested together, as the levels of a category are.

        Parameters
        ----------
        terms : sequence of str
            The terms' names.
        columns : mapping of str to str
            The user's column behind each feature, such as ``land`` for ``land=farm``.

        Returns
        -------
        sequence of str
            For each term, the name of the effect that it is a part of.
        """
        return [columns.get(term, term) for term in terms]

    def as_named(self, coefficients: Array) -> Array:
        """Restate coefficients for the terms as they are named, where `transform` centres them.

        Parameters
        ----------
        coefficients : ndarray of shape (k, 1 + terms)
            Intercepts, and slopes of what `transform` gives.

        Returns
        -------
        ndarray of shape (k, 1 + terms)
            The same functions, as users read and constrain them. The map must be linear.
        """
        return coefficients

    @classmethod
    def offer(cls, rows: Dataset) -> int | None:
        """Offer the basis to ``basis="auto"``.

        Parameters
        ----------
        rows : Dataset

        Returns
        -------
        int or None
            About how many terms it would have, or None to stay out. An `InputError` becomes a warning
            that says why it stayed out.
        """
        return None

    @classmethod
    def check_size(cls, rows: int, terms: int) -> None:
        """Refuse terms that are past the limits. Call it before making them.

        Parameters
        ----------
        rows, terms : int
        """
        remedy = f"Use fewer features, or {setting('basis', 'boosted')}."
        check_size(f"The {cls.name} basis", rows, terms, remedy)
