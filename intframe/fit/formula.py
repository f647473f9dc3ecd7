"""A formula and its terms, as R's `model.matrix` makes them with treatment contrasts. It is never run."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, product
from typing import ClassVar

import numpy as np
from msgspec import Struct, structs

from intframe.contract import Array, Basis, BasisContext, Dataset, InputError, blurred_quantile, setting
from intframe.contract.dataset import MAX_COLUMNS, check_size
from intframe.contract.errors import did_you_mean
from intframe.data.features import Category, Single, singles, spans
from intframe.data.notation import loosely
from intframe.data.schema import Schema
from intframe.data.table import Roles

FUNCTIONS = {"log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp}
FUNCTIONS |= {"sqrt": np.sqrt, "abs": np.abs, "I": np.positive}
CURVES = {"poly": ("degree", 10), "spline": ("df", 50), "ns": ("df", 50)}
"""The functions that give several columns, with the keyword for how many, and its limit."""
_FACTORS = ("factor", "as.factor", "C")

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.])"
_NAME = r"`[^`]+`|[\w.]+"
_BINDING = {"<": 1, "<=": 1, ">": 1, ">=": 1, "==": 1, "+": 2, "-": 2, "*": 3, "/": 3, ":": 4, "^": 6}
_SIGN_BINDING, _MAX_DEPTH = 5, 30

Term = frozenset[int]
"""The variables that an interaction multiplies, by their positions."""


class Node(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An operator or a function with its arguments, or else a `column` or a `number`.

    Attributes
    ----------
    text
        As R would print it, but without backticks.
    size
        The degree of a polynomial, or the degrees of freedom of a spline.
    numbers
        A number's value. Once a curve is fitted, its knots or its coefficients.
    features
        Once a column is fitted, the positions of the encoded features that stand for it.
    """

    op: str
    text: str
    args: tuple["Node", ...] = ()
    size: int = 0
    numbers: tuple[float, ...] = ()
    features: tuple[int, ...] = ()

    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [self.text] if self.op == "column" else [name for arg in self.args for name in arg.columns()]


class Formula:
    """A formula that has been read. A dot in it stands for the `columns`, whose spelling it takes.

    Attributes
    ----------
    variables : list of Node
        The columns and the functions of columns, as they first appear.
    terms : list of frozenset
        In R's order: the main effects, then the interactions of two variables, and so on.
    """

    def __init__(self, text: str, columns: Sequence[str] = (".",)) -> None:
        tokens = re.findall(rf"{_NUMBER}|{_NAME}|[<>=]=|\*\*|\S", text.strip().removeprefix("~"))
        if "~" in tokens:
            raise refusal(f"Write only what follows the ~. For log(y), give {setting('log_target', True)}.")
        self._tokens = ["", *("^" if token == "**" else token for token in reversed(tokens))]
        self._columns, self._spellings = columns, {loosely(name): name for name in columns}
        self._positions: dict[Node, int] = {}
        self._factors: list[str] = []
        tree = self._expression(0, 0)
        self._take("")
        self.terms, self.variables = sorted(self._expanded(tree), key=len), list(self._positions)
        if not self.terms:
            raise refusal(f"It has no term. For a model without any, give {setting('intercept_only', True)}.")

    def roles(self, roles: Roles) -> Roles:
        """The roles, with the terms' columns as the features. Under a dot, those are the usual ones."""
        used = [name for variable in self.variables for name in variable.columns()]
        for name in set(used) & set(roles.ends):
            raise refusal(f"Column {name!r} is the target, so it cannot be in a term.")
        roles = replace(roles, categorical=(*self._factors, *roles.categorical))
        if roles.features and "." not in used:
            raise refusal(f"It names the features itself. Leave out {setting('features')}.")
        return roles if "." in used else replace(roles, features=tuple(used))

    def _take(self, pattern: str) -> str:
        """The next token, which must match."""
        if not re.fullmatch(pattern, token := self._tokens.pop()):
            example = "log(x) + a * b + spline(z, 4), with backticks around a name that has spaces or signs"
            raise refusal(f"{repr(token) if token else 'The end'} is out of place. Write, say, {example}.")
        return token

    def _expression(self, binding: int, depth: int) -> Node:
        """Read on while the operators bind more tightly than this."""
        if depth > _MAX_DEPTH:
            raise refusal(f"It is nested past the limit of {_MAX_DEPTH} levels.")
        left = self._operand(depth + 1)
        while _BINDING.get(op := self._tokens[-1], 0) > binding:
            if _BINDING[self._tokens.pop()] == _BINDING.get(left.op) == _BINDING["<"]:
                raise refusal("Comparisons cannot be chained. Write I((1 < x) * (x < 2)).")
            depth += left.op != op
            right = self._expression(_BINDING[op] - (op == "^"), depth)
            text = (op if op in "/:^" else f" {op} ").join([left.text, right.text])
            left = Node(op, text, (*(left.args if left.op == op else [left]), right))
        return left

    def _operand(self, depth: int) -> Node:
        token = self._take(rf"[-(]|{_NUMBER}|{_NAME}")
        if token == "-":
            inner = self._expression(_SIGN_BINDING, depth)
            return Node("-", f"-{inner.text}", (Node("number", "0", numbers=(0.0,)), inner))
        if token == "(":
            inner = self._expression(0, depth)
            self._take("[)]")
            return Node("(", f"({inner.text})", (inner,))
        if re.fullmatch(_NUMBER, token):
            return Node("number", token, numbers=(float(token),))
        if self._tokens[-1] == "(":
            return self._call(token, depth)
        name = token.strip("`")
        return Node("column", name if name in self._columns else self._spellings.get(loosely(name), name))

    def _call(self, name: str, depth: int) -> Node:
        if name not in (known := (*FUNCTIONS, *CURVES, *_FACTORS)):
            raise refusal(f"There is no function {name!r}. The functions are {', '.join(known)}.")
        self._tokens.pop()
        inner, rest = self._expression(0, depth), []
        while self._tokens[-1] not in ("", ")"):
            rest.append(self._tokens.pop())
        self._take("[)]")
        if name in CURVES:
            keyword, most = CURVES[name]
            found = re.fullmatch(f", ((?:{keyword} = )?([0-9][0-9]?))", " ".join(rest))
            if not found or not 1 <= int(found[2]) <= most:
                raise refusal(f"Write {name}({inner.text}, K) with no other argument, K from 1 to {most}.")
            return Node(name, f"{name}({inner.text}, {found[1]})", (inner,), int(found[2]))
        if rest or (name in _FACTORS and inner.op != "column"):
            raise refusal(f"{name} takes one {'column' if name in _FACTORS else 'argument'} alone.")
        self._factors += [inner.text] * (name in _FACTORS)
        return inner if name in _FACTORS else Node(name, f"{name}({inner.text})", (inner,))

    def _expanded(self, node: Node) -> list[Term]:
        """The distinct terms that a part of the formula stands for."""
        if node.numbers == (1,):
            return []
        if node.op in ("(", "+", "*", ":"):
            return reduce(lambda left, right: _combined(left, node.op, right), map(self._expanded, node.args))
        if node.op in ("number", *_BINDING):
            advice = "Join terms by +, : and *. Put arithmetic inside I(), and a name with signs in backticks"
            raise refusal(f"{node.text} is no term. {advice}. Every model has an intercept.")
        variables = [Node("column", name) for name in self._columns] if node.text == "." else [node]
        return [Term([self._positions.setdefault(each, len(self._positions))]) for each in variables]


def _combined(left: list[Term], op: str, right: list[Term]) -> list[Term]:
    """The terms of `left op right`, where `a * b` is `a + b + a:b`."""
    terms = dict.fromkeys([] if op == ":" else left + right)
    for first in [] if op == "+" else left:
        terms |= dict.fromkeys(first | second for second in right)
        if len(terms) > MAX_COLUMNS:
            raise refusal(f"It has more terms than the limit of {MAX_COLUMNS:,}. Use fewer interactions.")
    return list(terms)


def refusal(reason: str) -> InputError:
    """The error for a formula that cannot be used."""
    return InputError(f"Cannot use the formula in {setting('terms')}. {reason}")


_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_OPERATORS |= {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal}

_Columns = Mapping[str, tuple[Single, slice]]
"""Each column's feature, and its run of encoded features."""


@dataclass(frozen=True, eq=False)
class FormulaBasis(Basis):
    """The terms of a formula, and then any features that the fit adds, such as the marks of gaps.

    Attributes
    ----------
    interactions : tuple of tuple of Node
        For each term of the formula, its fitted variables. Each product of their columns is a term here.
    names, labels : tuple of str
        The name of each of those products, and of the formula's term that it is a part of.
    count : int
        The number of the schema's own features.
    """

    name = "formula"
    learns = False
    formula: ClassVar[str]
    columns: ClassVar[_Columns]

    interactions: tuple[tuple[Node, ...], ...]
    names: tuple[str, ...]
    labels: tuple[str, ...]
    count: int

    @classmethod
    def of(cls, formula: str, schema: Schema) -> type["FormulaBasis"]:
        """The basis class that fits this formula to these columns."""
        columns = {one.column: (one, own) for one, own in spans(singles(schema.features))}
        return type(cls.__name__, (cls,), {"formula": formula, "columns": columns})

    @classmethod
    def fit(cls, rows: Dataset, context: BasisContext) -> "FormulaBasis":
        formula = Formula(cls.formula, list(cls.columns))
        coded = [_codings(variable, cls.columns, rows) for variable in formula.variables]
        interactions, names, labels = [], list[str](), list[str]()
        for position, term in enumerate(formula.terms):
            # R's rule: a category loses its reference level if an earlier term holds the rest of this one.
            earlier = [frozenset(), *formula.terms[:position]]
            parts = [coded[j][any(term - {j} <= other for other in earlier)] for j in sorted(term)]
            size = math.prod(len(own) for _, own in parts)
            check_size("The formula", len(rows), len(names) + size, "Use fewer interactions or categories.")
            interactions.append(tuple(node for node, _ in parts))
            names += [":".join(each[::-1]) for each in product(*(own for _, own in parts[::-1]))]
            labels += [":".join(node.text for node, _ in parts)] * size
        count = max(own.stop for _, own in cls.columns.values())
        basis = FormulaBasis(tuple(interactions), tuple(names), tuple(labels), count)
        _refuse_rounding(basis, rows)
        return basis

    def transform(self, features: Array) -> Array:
        values = {node: _values(node, features) for node in set().union(*self.interactions)}
        terms = [reduce(_crossed, map(values.__getitem__, nodes)) for nodes in self.interactions]
        return np.hstack([*terms, features[:, self.count :]])

    def check_rows(self, rows: Dataset) -> None:
        for node in chain(*self.interactions):
            _checked_values(node, rows)

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        return [*self.names, *features[self.count :]]

    def effects(self, terms: Sequence[str], columns: Mapping[str, str]) -> Sequence[str]:
        return [*self.labels, *terms[len(self.labels) :]]


@np.errstate(all="ignore")
def _refuse_rounding(basis: FormulaBasis, rows: Dataset) -> None:
    """Refuse a term that varies no more than the last digits of its columns move it.

    It would be standardised into noise, and get a huge slope.
    """
    spreads = np.ptp(basis.transform(rows.features), axis=0)
    # Both lie beyond the rows' own values, so that a comparison such as x > 5 is the same at each.
    near, far = (basis.transform(rows.features[:100] * (1 + step)) for step in (1e-15, 2e-15))
    for name, spread, noise in zip(basis.names, spreads, np.median(np.abs(far - near), axis=0), strict=False):
        if 0 < spread <= noise:
            raise refusal(f"{name} is the same on all the rows, but for rounding. Leave it out.")


def _codings(node: Node, columns: _Columns, rows: Dataset) -> list[tuple[Node, list[str]]]:
    """A fitted variable and its columns' names: first with all of a category's levels, then as contrasts."""
    one, own = columns.get(node.text, (None, slice(0)))
    if node.op == "column" and isinstance(one, Category):
        reference = own.start + one.values.index(one.baseline)
        others = tuple(j for j in range(own.start, own.stop) if j != reference)
        codings = (reference, *others), others
        return [(structs.replace(node, features=kept), [rows.names[j] for j in kept]) for kept in codings]
    names = [f"{node.text}{j + 1}" for j in range(node.size)] if node.size > 1 else [node.text]
    if node.op not in CURVES:
        return [(_on_features(node, columns), names)] * 2
    rows.require_repeated(node.text)
    inner = _on_features(node.args[0], columns)
    read = [columns[name][1].start for name in inner.columns()]
    known = ~rows.gaps[:, read].any(axis=1) if len(rows.gaps) else slice(None)
    numbers = _curve(node, _checked_values(inner, rows)[known, 0], rows.weights[known])
    return [(structs.replace(node, args=(inner,), numbers=tuple(numbers.tolist())), names)] * 2


def _on_features(node: Node, columns: _Columns) -> Node:
    """An expression that gives one number for each row, with the position of each column in it."""
    if node.op in (*CURVES, ":"):
        raise refusal(f"{node.text} cannot stand inside a function. Write it as a term of its own.")
    if node.op != "column":
        return structs.replace(node, args=tuple(_on_features(arg, columns) for arg in node.args))
    if node.text not in columns:
        advice = did_you_mean(node.text, columns, "features")
        raise refusal(f"There is no column {node.text!r} among the features. {advice}")
    one, own = columns[node.text]
    if isinstance(one, Category):
        raise refusal(f"Column {node.text!r} holds categories, so it cannot stand inside a function.")
    return structs.replace(node, features=(own.start,))


def _curve(node: Node, x: Array, weights: Array) -> Array:
    """A spline's knots, the outer ones included; or a polynomial's centre, scale and coefficients."""
    if len(np.unique(x)) > node.size:
        if node.op == "poly":
            upper = np.linalg.qr(np.vander((x - x.mean()) / x.std(), node.size + 1, increasing=True), "r")
            return np.append([x.mean(), x.std()], (np.linalg.inv(upper) * np.sign(np.diag(upper)))[:, 1:])
        shares = np.linspace(0, 1, node.size + 1)
        knots = [np.quantile(x, q) if node.op == "ns" else blurred_quantile(x, weights, q) for q in shares]
        if (np.diff(knots) > 0).all():
            return np.asarray(knots)
    raise refusal(f"{node.args[0].text} has too few different values for {node.text}. Lower the {node.size}.")


def _checked_values(node: Node, rows: Dataset) -> Array:
    """`_values`, unless some are not finite. The error names the innermost expression that has none."""
    values = _values(node, rows.features)
    if (broken := np.asarray(~np.isfinite(values).all(axis=1))).any():
        for arg in node.args:
            _checked_values(arg, rows)
        raise InputError(f"{node.text} has no finite value on {rows.where(broken)}. Leave such rows out.")
    return values


@np.errstate(all="ignore")
def _values(node: Node, features: Array) -> Array:
    """(m, columns) a fitted variable. It is not finite where any step towards it is not."""
    args = [_values(arg, features) for arg in node.args]
    if node.op == "column":
        return features[:, node.features]
    if node.op == "number":
        return np.full((len(features), 1), node.numbers[0])
    if node.op == "poly":
        centre, scale, *coefficients = node.numbers
        powers = np.vander((args[0][:, 0] - centre) / scale, node.size + 1, increasing=True)
        return np.asarray(powers @ np.reshape(coefficients, (-1, node.size)))
    if node.op in CURVES:
        return _natural_spline(args[0][:, 0], node.numbers)
    values = reduce(_OPERATORS[node.op], args) if node.op in _OPERATORS else args[0]
    if node.op in FUNCTIONS:
        values = FUNCTIONS[node.op](values)
    return np.where(np.isfinite(args).all(axis=0), values, np.nan)


def _natural_spline(x: Array, knots: Sequence[float]) -> Array:
    """The cubic B-splines but the first, in the combinations that are straight from the outer knots on."""
    from scipy.interpolate import BSpline

    ends, padded = [knots[0], knots[-1]], np.pad(knots, 3, "edge")
    bends = BSpline(padded, np.eye(len(knots) + 2), 3)(ends, 2)[:, 1:]
    straight = np.linalg.qr(bends.T + 0.0, "complete")[0][:, 2:]  # a -0.0 would flip the signs that R has
    spline, inside = BSpline(padded, np.pad(straight, ((1, 0), (0, 0))), 3), np.clip(x, knots[0], knots[-1])
    return np.asarray(spline(inside) + (x - inside)[:, None] * spline(inside, 1))


@np.errstate(all="ignore")
def _crossed(left: Array, right: Array) -> Array:
    """The product of each pair of columns, with those of `left` changing fastest."""
    FormulaBasis.check_size(len(left), count := left.shape[1] * right.shape[1])
    return np.asarray(right[:, :, None] * left[:, None, :]).reshape(len(left), count)
