"""Constraints as text: read as the arithmetic that they look like, or refused with the cause."""

import os
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intframe import InputError
from intframe.fit.constraints.parsing import parse_linear

TERMS = (
    "income",
    "floor area",
    "size [m2]",
    "size",
    "a-b*c",
    "age=<=30",
    "x]",
    "größe",
    "intercept",
    " pad ",
)
BOTH = ("centre", "width")
CENTRE, WIDTH = np.random.default_rng(0).standard_normal((2, 1 + len(TERMS)))
VALUES = {"centre": CENTRE, "width": WIDTH, "lower": CENTRE - WIDTH / 2, "upper": CENTRE + WIDTH / 2}
SEEDED = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)), derandomize=True, deadline=None)


def slack(text):
    matrix, lower, upper = parse_linear(text, TERMS, BOTH)
    value = np.sum(matrix * [CENTRE, WIDTH])
    return value - lower, upper - value


def reference(output, j):
    name = "intercept" if j == 0 else "'intercept'" if TERMS[j - 1] == "intercept" else TERMS[j - 1]
    return f"{output}[{name}]", VALUES[output][j]


numbers = st.sampled_from([("2", 2), (".5", 0.5), ("1e-2", 0.01), ("3.", 3), ("-4", -4), ("1E+1", 10)])
sums = st.recursive(
    st.builds(reference, st.sampled_from(list(VALUES)), st.integers(0, len(TERMS))),
    lambda parts: st.one_of(
        st.builds(lambda a, b: (f"{a[0]} + {b[0]}", a[1] + b[1]), parts, parts | numbers),
        st.builds(lambda a, b: (f"{a[0]}-({b[0]})", a[1] - b[1]), parts | numbers, parts),
        st.builds(lambda k, a: (f"{k[0]}*( {a[0]} )", k[1] * a[1]), numbers, parts),
        st.builds(lambda a, k: (f"-({a[0]}) / {k[0]}", -a[1] / k[1]), parts, numbers),
    ),
    max_leaves=6,
)


@SEEDED
@given(sums, sums | numbers)
def test_text_means_what_its_arithmetic_does(left, right):
    try:
        above, below = slack(f"{left[0]} <= {right[0]}")
    except InputError as error:
        if "limits no coefficient" not in str(error):  # the two sides cancel
            raise
    else:
        assert (above, below) == (np.inf, pytest.approx(right[1] - left[1], abs=1e-9))


PIECES = [
    *VALUES,
    *TERMS,
    *"[]()+-*/.e019 '\"=<>\n\0\u0663\ud800\ue000",
    "<=",
    ">=",
    "==",
    "1e308",
    "width[size]",
]


@SEEDED
@given(
    st.lists(st.sampled_from(PIECES), max_size=5).map("".join), sums, st.integers(0, 80), st.integers(0, 3)
)
def test_any_text_is_read_or_refused(noise, valid, place, cut):
    text = f"{valid[0]} >= 1"
    try:
        matrix, lower, upper = parse_linear(text[:place] + noise + text[place + cut :], TERMS, BOTH)
    except InputError as error:
        str(error).encode()
    else:
        assert np.isfinite(matrix).all()
        assert np.isfinite([lower, upper]).any()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("centre[income] == 2", (CENTRE[1] - 2, 2 - CENTRE[1])),
        ("-1 <= centre[ income ] + 1 <= 3", (CENTRE[1] + 2, 2 - CENTRE[1])),
        ("3 >= centre[income] >= -1", (CENTRE[1] + 1, 3 - CENTRE[1])),
        ('centre["size [m2]"] \u2265 \u22121', (CENTRE[3] + 1, np.inf)),
        ("width [size] - 2 * width[size [m2]] >= 0", (WIDTH[4] - 2 * WIDTH[3], np.inf)),
    ],
)
def test_ranges_quotes_and_typeset_signs(text, expected):
    assert slack(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("centre[incme] <= 1", "no term 'incme'. Did you mean 'income'?"),
        ("centre[INCOME] <= 1", "Did you mean 'income'?"),
        ("centre[size [m3]] <= 1", "Did you mean 'size [m2]'?"),
        ("centre[qqq] <= 1", "The terms are 'intercept', 'income'"),
        ("center[income] <= 1", "no output 'center'. Did you mean 'centre'?"),
        ("income <= 1", "a coefficient such as centre[income]"),
        ("centre[income] < 1", "<=, >= or =="),
        ("centre[income] <= 0,5", "At character 20, ',5',"),
        ("centre[income <= 1", "a coefficient such as centre[income]"),
        ("centre[income] * width[size] <= 1", "not linear"),
        ("1 / centre[income] <= 1", "not linear"),
        ("centre[income] ** 2 <= 1", "should be a number"),
        ("centre[income] / 0 <= 1", "divides by 0"),
        ("centre[income] <= 1e999", "too large"),
        ("-1e308 <= centre[income] + 1e308 <= 0", "too large"),
        ("centre[income] <= nan", "should be a number"),
        ("0 <= centre[income] >= 1", "A range"),
        ("upper[size] - lower[size] == width[size]", "limits no coefficient"),
        ("", "At its end"),
        pytest.param("(" * 5_000 + "1", "nested too deeply", id="deep"),
        pytest.param("1+" * 60_000, "past the limit of 100,000", id="long"),
    ],
)
def test_bad_text_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        parse_linear(text, TERMS, BOTH)


def test_text_is_never_run(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        parse_linear(f"centre[income] <= len(open({str(tmp_path / 'made')!r}, 'w').name)", TERMS, BOTH)
    assert not list(tmp_path.iterdir())
