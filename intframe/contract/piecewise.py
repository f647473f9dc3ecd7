"""A convex problem as plain data, for the interior-point solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from intframe.contract.problem import Array, Indices, LinearConstraints, Problem


@dataclass(frozen=True, eq=False)
class Piece:
    """An affine function of a row's outputs: ``slopes . outputs_i + offset_i``.

    Attributes
    ----------
    slopes : sequence of float
        One number for each output.
    offset : float or ndarray of shape (m,), default 0
        A number, or one for each row. ``-inf`` leaves the piece out of that row.

    Examples
    --------
    With the outputs centre and width, this is how far each target lies above the upper edge:

    >>> y = np.array([0.0, 1.0, 5.0])
    >>> above = Piece((-1, -0.5), y)
    """

    slopes: Sequence[float]
    offset: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class Largest:
    """``factor`` times the weighted mean, over rows, of each row's largest piece.

    Attributes
    ----------
    pieces : sequence of Piece
        A few affine pieces. Every row needs one that is finite.
    squared : bool, default False
        Take ``max(0, largest piece) ** 2`` instead.
    factor : float, default 1
        A multiplier, at least 0.
    rows : ndarray of int, optional
        The rows that contribute, if not all. The offsets then have one entry for each of these, and
        the other rows count as 0 in the mean.

    Examples
    --------
    The mean absolute error of one output ``f`` is the mean of ``max(y - f, f - y)``:

    >>> y = np.array([0.0, 1.0, 5.0])
    >>> absolute_error = Largest([Piece((-1,), y), Piece((1,), -y)])
    """

    pieces: Sequence[Piece]
    squared: bool = False
    factor: float = 1.0
    rows: Indices | None = None


@dataclass(frozen=True, eq=False)
class Limit:
    """The constraint ``term <= at_most``.

    Attributes
    ----------
    term : Largest
        A mean that is not squared.
    at_most : float
        Its limit, in the problem's scaled units.

    Examples
    --------
    With the outputs centre and width, a mean width of at most 1.5:

    >>> budget = Limit(Largest([Piece((0, 1))]), 1.5)
    """

    term: Largest
    at_most: float


@dataclass(frozen=True, eq=False)
class Penalty:
    """``factor`` times the problem's penalty on the slopes of ``mix . outputs``.

    Attributes
    ----------
    name : str
        What the mix is called, in the index of the Pyomo model's ``slope_size``.
    mix : sequence of float
        One number for each output.
    factor : float, default 1
        A multiplier of both ``l1`` and ``l2``, at least 0.

    Examples
    --------
    With the outputs centre and width, ten times the penalty on the upper edge:

    >>> upper = Penalty("upper", (1, 0.5), factor=10)
    """

    name: str
    mix: Sequence[float]
    factor: float = 1.0

    @classmethod
    def on_each(cls, outputs: Sequence[str]) -> list["Penalty"]:
        """Return the usual penalties: one on each of the named outputs, all with a factor of 1."""
        return [cls(name, [float(name == other) for other in outputs]) for name in outputs]


@dataclass(frozen=True, eq=False)
class Piecewise:
    """Minimise the sum of ``losses`` and the problem's penalty, over linear ``outputs``.

    Attributes
    ----------
    outputs : tuple of str
        The names of the linear functions, as in `Result`.
    losses : sequence of Largest
        The terms of the objective.
    nonnegative : sequence of Piece
        Pieces that must be at least 0 on every row.
    limits : sequence of Limit
        Constraints on means.
    radius_scale : float, default 0
        Above 0, every piece of a loss or limit is taken at its worst point in the row's box, with the
        radii multiplied by this.
    constraints : LinearConstraints, optional
        Linear constraints on these outputs' coefficients. The core fills in the user's.
    penalties : sequence of Penalty
        What the penalty is put on. By default it is put on each output alike.
    scalars : int, default 0
        How many of the last outputs are plain numbers: they have an intercept, and slopes of 0.

    Examples
    --------
    Median regression, and its loss where the prediction is 1 on every row:

    >>> y = np.array([0.0, 1.0, 6.0])
    >>> problem = Problem(np.ones((3, 1)), (), np.ones(3), lower=y, upper=y)
    >>> median = Piecewise(("prediction",), [Largest([Piece((-1,), y), Piece((1,), -y)])])
    >>> round(median.loss(problem, np.array([[1.0]])), 6)
    2.0
    """

    outputs: tuple[str, ...]
    losses: Sequence[Largest]
    nonnegative: Sequence[Piece] = ()
    limits: Sequence[Limit] = ()
    radius_scale: float = 0.0
    constraints: LinearConstraints | None = None
    penalties: Sequence[Penalty] = ()
    scalars: int = 0

    def loss(self, problem: Problem, coefficients: Array) -> float:
        """Count the objective, without the penalty, from the data.

        Parameters
        ----------
        problem : Problem
            The rows that the statement was made for.
        coefficients : ndarray of shape (outputs, 1 + d)
            Each output's intercept, then its slopes.

        Returns
        -------
        float
            The sum of the losses.
        """
        outputs = problem.outputs(coefficients)
        return sum(self._mean(term, problem, coefficients, outputs) for term in self.losses)

    def penalty(self, problem: Problem, coefficients: Array) -> float:
        """Count the penalty. The parameters are those of `loss`.

        Returns
        -------
        float
            What a solver minimises beside the loss.
        """
        penalties = self.penalties or Penalty.on_each(self.outputs)
        return sum(each.factor * problem.penalty(np.dot([each.mix], coefficients)) for each in penalties)

    def violation(self, problem: Problem, coefficients: Array) -> float:
        """Check every constraint against the data. The parameters are those of `loss`.

        Returns
        -------
        float
            The most by which any constraint is broken, or 0.
        """
        broken = [np.abs(coefficients[len(coefficients) - self.scalars :, 1:]).max(initial=0.0)]
        if self.constraints is not None:
            broken.append(self.constraints.violation(coefficients))
        if self.nonnegative or self.limits:
            outputs = problem.outputs(coefficients)
            broken += [-(np.dot(piece.slopes, outputs) + piece.offset).min() for piece in self.nonnegative]
            broken += [self._mean(c.term, problem, coefficients, outputs) - c.at_most for c in self.limits]
        return float(np.max(broken))

    def _mean(self, term: Largest, problem: Problem, coefficients: Array, outputs: Array) -> float:
        rows = slice(None) if term.rows is None else term.rows
        own_outputs = outputs[:, rows]

        def values(piece: Piece) -> Array:
            value: Array = np.dot(piece.slopes, own_outputs) + piece.offset
            if self.radius_scale and any(piece.slopes):
                # Over a box, w . x is at most w . centre + |w| . radii.
                abs_slopes = np.abs(np.dot(piece.slopes, coefficients[:, 1:]))
                value += (problem.radii @ (self.radius_scale * abs_slopes))[rows]
            return value

        largest = reduce(np.maximum, map(values, term.pieces))
        if term.squared:
            largest = np.square(np.maximum(largest, 0))
        return term.factor * float(problem.shares[rows] @ largest)
