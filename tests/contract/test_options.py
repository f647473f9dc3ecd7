from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

from intframe.contract import InputError, Method, Tunable, option


@dataclass(frozen=True)
class Example(Method):
    name = "example"
    steps: int = 3
    loud: bool = False
    share: float = option(0.5, "a share", low=0, high=1)
    margin: Tunable = option(0.0, "a distance", low=0)
    kind: Literal["a", "b"] = "a"
    some_names: tuple[str, ...] = ()


@pytest.mark.parametrize(
    ("key", "given", "read"),
    [
        ("steps", "7", 7),
        ("steps", np.int64(7), 7),
        ("loud", "true", True),
        ("share", "1e-1", 0.1),
        ("share", ".25", 0.25),
        ("margin", "cv", "cv"),
        ("margin", 2, 2.0),
        ("some-names", "x, y", ("x", "y")),
        ("some_names", ["x"], ("x",)),
    ],
)
def test_text_and_python_values_become_the_fields_type(key, given, read):
    assert getattr(Example().configured({key: given}), key.replace("-", "_")) == read


@pytest.mark.parametrize(
    ("key", "given", "remedy"),
    [
        ("steps", "1.5", "a whole number"),
        ("share", "2", "a number from 0 to 1"),
        ("share", "nan", "a number from 0 to 1"),
        ("margin", "-1", "a number of at least 0 or cv"),
        ("kind", "c", "a or b"),
        ("step", "1", "Its options are steps, loud"),
    ],
)
def test_a_bad_value_is_refused_with_the_allowed_ones(key, given, remedy):
    with pytest.raises(InputError, match=remedy):
        Example().configured({key: given})
