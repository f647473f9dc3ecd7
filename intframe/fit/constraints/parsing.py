"""Reading a linear constraint, or a contrast, from text. Nothing in it is ever run.

constraint = sum ("<=" | ">=" | "==") sum  |  number "<=" sum "<=" number
sum        = product {("+" | "-") product}
product    = factor {("*" | "/") factor}
factor     = {"+" | "-"} (number | output "[" term "]" | "(" sum ")")

A contrast is a sum in which a term stands by itself, without an output and brackets.
"""

import re
from collections.abc import Sequence

import numpy as np

from intframe.contract import Array, InputError
from intframe.contract.errors import did_you_mean

MAX_CHARACTERS, MAX_DEPTH = 100_000, 50

AS_CENTRE_AND_WIDTH = {"centre": (1.0, 0.0), "width": (0.0, 1.0), "lower": (1.0, -0.5), "upper": (1.0, 0.5)}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_COMPARISON = "<=|>=|==|\N{LESS-THAN OR EQUAL TO}|\N{GREATER-THAN OR EQUAL TO}"
_SIGN = "[-+\N{MINUS SIGN}]"


def parse_linear(text: str, terms: Sequence[str], outputs: Sequence[str]) -> tuple[Array, float, float]:
    """Read `lower <= sum(matrix * coefficients) <= upper`, and return the matrix and the two limits.

    The matrix is (outputs, 1 + terms), where the outputs are the centre and the width, or one prediction.
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A constraint of {len(text):,} characters is past the limit of {MAX_CHARACTERS:,}.")
    with np.errstate(all="ignore"):
        return _Parser(text, terms, outputs).constraint()


def parse_contrast(text: str, terms: Sequence[str]) -> Array:
    """(2 + terms,) what multiplies the intercept and each term, and last a constant."""
    parser = _ContrastParser(str(text), terms, ["prediction"])
    with np.errstate(all="ignore"):
        value = parser.sum(0)
    if not parser.sees(r"\Z"):
        raise parser.expected("an operator or the end")
    return value


class _Parser:
    """Recursive descent. A value is a vector: what multiplies each coefficient, and last a constant."""

    what = "constraint"

    def __init__(self, text: str, terms: Sequence[str], outputs: Sequence[str]) -> None:
        self.text, self.at, self.shape = text, 0, (len(outputs), 1 + len(terms))
        self.outputs = AS_CENTRE_AND_WIDTH if len(outputs) == 2 else {outputs[0]: (1.0,)}
        self.terms = {term: j for j, term in enumerate(terms, 1)}
        # Quotes reach a term that is itself called intercept.
        quoted = {f"{mark}{term}{mark}": j for term, j in self.terms.items() for mark in "'\""}
        self.spellings = quoted | self.terms | {"intercept": 0}
        self.longest = max(map(len, self.spellings))

    def constraint(self) -> tuple[Array, float, float]:
        left, sense, right = self.sum(0), self.comparison(), self.sum(0)
        if self.sees(_COMPARISON):
            again, last = self.comparison(), self.sum(0)
            if again != sense or not sense or left[:-1].any() or last[:-1].any():
                raise self.error("A range has a number at each end, as in 0 <= ... <= 1.")
            body, limits = right, [left[-1], last[-1]][::sense]
        else:
            body, limits = left - right, [-np.inf if sense > 0 else 0.0, np.inf if sense < 0 else 0.0]
            self.finite(body)
        if not self.sees(r"\Z"):
            raise self.expected("an operator or the end (give each constraint apart)")
        if not body[:-1].any():
            raise self.error(f"It limits no coefficient. Write one as in {self.example}.")
        self.finite(np.array([limit - body[-1] for limit in limits if np.isfinite(limit)]))
        return body[:-1].reshape(self.shape), float(limits[0] - body[-1]), float(limits[1] - body[-1])

    def comparison(self) -> int:
        """1 for at most, -1 for at least and 0 for equal."""
        found = self.take(_COMPARISON)
        if not found:
            raise self.expected("an operator, or <=, >= or ==")
        return 0 if found == "==" else 1 if found in ("<=", "\N{LESS-THAN OR EQUAL TO}") else -1

    def sum(self, depth: int) -> Array:
        total = self.product(depth)
        while self.sees(_SIGN):  # which the next factor reads as its own
            total = total + self.product(depth)
        return self.finite(total)

    def product(self, depth: int) -> Array:
        value = self.factor(depth)
        while self.sees("[*/]"):
            dividing, other = self.take("[*/]") == "/", self.factor(depth)
            if other[:-1].any() and (dividing or value[:-1].any()):
                raise self.error(
                    "It is not linear: a coefficient may only be multiplied or divided by a number."
                )
            if dividing:
                value = value / other[-1]
            else:
                value = value[-1] * other if other[:-1].any() else value * other[-1]
            self.finite(value)
        return value

    def factor(self, depth: int) -> Array:
        sign = 1.0
        while self.sees(_SIGN):
            sign *= 1 if self.take(_SIGN) == "+" else -1
        return sign * self.finite(self.operand(depth))

    def operand(self, depth: int) -> Array:
        value = np.zeros(self.shape[0] * self.shape[1] + 1)
        if self.sees(_NUMBER):
            value[-1] = float(self.take(_NUMBER))
        elif self.take(r"\("):
            if depth == MAX_DEPTH:
                raise self.error(f"Its parentheses are nested past the limit of {MAX_DEPTH}.")
            value = self.sum(depth + 1)
            if not self.take(r"\)"):
                raise self.expected("an operator or )")
        else:
            shares = self.output()
            value[self.term() : -1 : self.shape[1]] = shares
        return value

    def output(self) -> tuple[float, ...]:
        if not self.sees(r"\w+\s*\["):
            raise self.expected(f"a number, or a coefficient such as {self.example}")
        name = self.take(r"\w+")
        if name not in self.outputs:
            raise self.error(f"There is no output {name!r}. {did_you_mean(name, self.outputs, 'outputs')}")
        self.take(r"\[")
        return self.outputs[name]

    def term(self) -> int:
        """A name may hold any character, so the longest known one that a ] follows is taken."""
        window = self.text[self.at : self.at + self.longest + 100]
        inside = [window[: end.start()] for end in re.finditer(r"\]", window)]
        for name in reversed(inside):
            for spelling in (name, name.strip()):
                if spelling in self.spellings:
                    self.at += len(name) + 1
                    return self.spellings[spelling]
        if not inside:
            raise self.expected("a term's name and then ]")
        name = next((name for name in inside if name.count("[") == name.count("]")), inside[0]).strip()
        raise self.error(
            f"There is no term {name!r}. {did_you_mean(name, ['intercept', *self.terms], 'terms')}"
        )

    def sees(self, pattern: str) -> re.Match[str] | None:
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        return re.compile(pattern).match(self.text, self.at)

    def take(self, pattern: str) -> str:
        found = self.sees(pattern)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def finite(self, value: Array) -> Array:
        if not np.isfinite(value).all():
            raise self.error("It divides by 0, or holds too large a number.")
        return value

    @property
    def example(self) -> str:
        return f"{next(iter(self.outputs))}[{next(iter(self.terms), 'intercept')}]"

    def expected(self, what: str) -> InputError:
        rest = self.text[self.at :]
        place = f"At character {self.at + 1}, {_shortened(rest, 20)!r}," if rest else "At its end"
        return self.error(f"{place} there should be {what}.")

    def error(self, fault: str) -> InputError:
        return InputError(f"Cannot read the {self.what} {_shortened(self.text, 200)!r}. {fault}")


class _ContrastParser(_Parser):
    what = "contrast"

    def operand(self, depth: int) -> Array:
        """The longest term that stands here. One that is spelled like a number needs quotes."""
        names = sorted((name for name in self.spellings if not re.fullmatch(_NUMBER, name)), key=len)
        if name := self.take(rf"(?:{'|'.join(map(re.escape, names[::-1]))})(?![\w=.:])"):
            return np.eye(1, self.shape[1] + 1, self.spellings[name]).ravel()
        if self.sees(rf"{_NUMBER}|\("):
            return super().operand(depth)
        if not (name := self.take(r"\S+")):
            raise self.expected("a number or a term")
        raise self.error(
            f"There is no term {name!r}. {did_you_mean(name, ['intercept', *self.terms], 'terms')}"
        )


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}..."
