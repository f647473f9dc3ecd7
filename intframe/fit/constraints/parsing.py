"""Reading a linear constraint, or a contrast, from text. Nothing in it is ever run.

constraint = sum ("<=" | ">=" | "==") sum  |  number "<=" sum "<=" number
sum        = product {("+" | "-") product}
product    = factor {("*" | "/") factor}
factor     = {"+" | "-"} (number | output "[" term "]" | "(" sum ")")

A contrast is a sum in which a term stands by itself, without an output and brackets.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from intframe.contract import Array, InputError
from intframe.contract.errors import did_you_mean

MAX_CHARACTERS = 100_000

AS_CENTRE_AND_WIDTH = {"centre": (1.0, 0.0), "width": (0.0, 1.0), "lower": (1.0, -0.5), "upper": (1.0, 0.5)}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_SIGNS = {"+": 1, "-": -1, "\N{MINUS SIGN}": -1}
_SENSES = {"<=": 1, "\N{LESS-THAN OR EQUAL TO}": 1, ">=": -1, "\N{GREATER-THAN OR EQUAL TO}": -1, "==": 0}
_SIGN, _COMPARISON = ("|".join(map(re.escape, each)) for each in (_SIGNS, _SENSES))


def parse_linear(text: str, terms: Sequence[str], outputs: Sequence[str]) -> tuple[Array, float, float]:
    """Read `lower <= sum(matrix * coefficients) <= upper`, and return the matrix and the two limits.

    The matrix is (outputs, 1 + terms), where the outputs are the centre and the width, or one prediction.
    """
    parser = _Parser(text, terms, AS_CENTRE_AND_WIDTH if len(outputs) == 2 else {outputs[0]: (1.0,)})
    sides, senses = parser.read()
    if not senses:
        raise parser.error("It needs one of <=, >= or ==.")
    with np.errstate(over="ignore"):
        if len(senses) == 1:
            body = sides[0] - sides[1]
            limits = np.array([-np.inf if senses[0] > 0 else 0.0, np.inf if senses[0] < 0 else 0.0])
        elif senses in ([1, 1], [-1, -1]) and not (sides[0][:-1].any() or sides[2][:-1].any()):
            body, limits = sides[1], np.array([sides[0][-1], sides[2][-1]])[:: senses[0]]
        else:
            raise parser.error("A range has a number at each end, as in 0 <= ... <= 1.")
        parser.require_finite(body, limits[np.isfinite(limits)] - body[-1])
    if not body[:-1].any():
        raise parser.error(f"It limits no coefficient. Write {parser.wanted}.")
    return body[:-1].reshape(len(outputs), -1), float(limits[0] - body[-1]), float(limits[1] - body[-1])


def parse_contrast(text: str, terms: Sequence[str]) -> Array:
    """(2 + terms,) what multiplies the intercept and each term, and last a constant."""
    parser = _Parser(str(text), terms, {"": (1.0,)})
    sides, senses = parser.read()
    if senses:
        raise parser.error("It is a sum, and has no <=, >= or ==.")
    return sides[0]


class _Parser:
    """Recursive descent. A value is a vector: what multiplies each coefficient, and last a constant.

    `outputs` gives each name's share in the model's own outputs. That of a contrast has no name.
    """

    def __init__(self, text: str, terms: Sequence[str], outputs: Mapping[str, tuple[float, ...]]) -> None:
        self.text, self.at, self.outputs, self.terms = text, 0, outputs, ("intercept", *terms)
        first, shares = next(iter(outputs.items()))
        self.size = len(shares) * len(self.terms) + 1
        # Quotes reach a term that is itself called intercept, or in a contrast is spelled like a number.
        self.positions = {f"{q}{term}{q}": j for q in ("'", '"', "") for j, term in enumerate(terms, 1)}
        self.positions["intercept"] = 0
        # A name may hold any character, so the longest known one is taken.
        spellings = (name for name in self.positions if first or not re.fullmatch(_NUMBER, name))
        known = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        if first:
            example = f"{first}[{next(iter(terms), 'intercept')}]"
            self.what, self.wanted = "constraint", f"a coefficient such as {example}"
            self.coefficient = rf"(\w+)\s*\[\s*?({known})\s*\]|(\w+)\s*\[((?:[^][]|\[[^][]*\])*)\]"
        else:
            self.what, self.wanted = "contrast", "a term"
            self.coefficient = rf"()({known})(?![\w=.:])|(?!{_NUMBER}|\()()(\S+)"

    def read(self) -> tuple[list[Array], list[int]]:
        """The sums, and the comparisons between them: 1 for at most, -1 for at least and 0 for equal."""
        if len(self.text) > MAX_CHARACTERS:
            raise self.error(f"It is past the limit of {MAX_CHARACTERS:,} characters.")
        try:
            with np.errstate(all="ignore"):
                sides, senses = [self.sum()], []
                while found := self.take(_COMPARISON):
                    senses.append(_SENSES[found[0]])
                    sides.append(self.sum())
        except RecursionError:
            raise self.error("Its parentheses are nested too deeply.") from None
        if not self.take(r"\Z"):
            raise self.expected("an operator or the end. A comparison is <=, >= or ==")
        self.require_finite(*sides)
        return sides, senses

    def sum(self) -> Array:
        total = self.product()
        while self.take(f"(?={_SIGN})"):  # The next factor reads the sign as its own.
            total = total + self.product()
        return total

    def product(self) -> Array:
        value = self.factor()
        while operator := self.take("[*/]"):
            dividing, other = operator[0] == "/", self.factor()
            self.require_finite(value, other)
            if other[:-1].any() and (dividing or value[:-1].any()):
                raise self.error("It is not linear. Multiply or divide a coefficient only by a number.")
            if dividing:
                value = value / other[-1]
            else:
                value = value[-1] * other if other[:-1].any() else value * other[-1]
        return value

    def factor(self) -> Array:
        sign, value = 1, np.zeros(self.size)
        while found := self.take(_SIGN):
            sign *= _SIGNS[found[0]]
        if found := self.take(self.coefficient):
            # The pattern's first half has a known term, and its second any other.
            output, term = (part for part in found.groups() if part is not None)
            if output not in self.outputs:
                raise self.unknown("output", output, list(self.outputs))
            if term not in self.positions:
                raise self.unknown("term", term.strip(), self.terms)
            value[self.positions[term] : -1 : len(self.terms)] = self.outputs[output]
        elif found := self.take(_NUMBER):
            value[-1] = float(found[0])
        elif self.take(r"\("):
            value = self.sum()
            if not self.take(r"\)"):
                raise self.expected("an operator or )")
        else:
            raise self.expected(f"a number or {self.wanted}")
        return sign * value

    def take(self, pattern: str) -> re.Match[str] | None:
        """Move past any spaces, and past the pattern if that comes next."""
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        found = re.compile(pattern).match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found

    def require_finite(self, *values: Array) -> None:
        if not np.isfinite(np.concatenate(values)).all():
            raise self.error("It divides by 0, or holds too large a number.")

    def unknown(self, kind: str, name: str, known: Sequence[str]) -> InputError:
        return self.error(f"There is no {kind} {name!r}. {did_you_mean(name, known, f'{kind}s')}")

    def expected(self, what: str) -> InputError:
        rest = self.text[self.at :]
        place = f"At character {self.at + 1}, {rest[:20]!r}," if rest else "At its end"
        return self.error(f"{place} there should be {what}.")

    def error(self, fault: str) -> InputError:
        shown = self.text if len(self.text) <= 200 else f"{self.text[:200]}..."
        return InputError(f"Cannot read the {self.what} {shown!r}. {fault}")
