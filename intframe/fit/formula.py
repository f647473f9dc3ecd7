"""A formula, read as R does and never run as code."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from msgspec import Struct

from intframe.contract import InputError, setting
from intframe.contract.dataset import MAX_COLUMNS
from intframe.data.notation import loosely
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
