"""Every public name has a numpydoc docstring, and the examples in them run."""

import doctest
import inspect
import re
import sys

import pytest

import intframe
import intframe.contract
import intframe.metrics
import intframe.testing

PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in (intframe, intframe.contract, intframe.metrics, intframe.testing)
    for name in getattr(module, "__all__", dir(module))
    if (inspect.isfunction(value := getattr(module, name)) or inspect.isclass(value))
    and value.__module__.startswith("intframe")
}
HOMES = {kind.__module__ for value in PUBLIC.values() for kind in getattr(value, "__mro__", [value])}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_documents_its_parameters(name):
    value = PUBLIC[name]
    text = inspect.getdoc(value)
    assert text
    assert not re.search(r"^(Args|Attributes|Returns):", text, re.MULTILINE)
    if inspect.isfunction(value):
        section = text.partition("Parameters\n---")[2]
        assert [each for each in inspect.signature(value).parameters if each not in section] == []


@pytest.mark.parametrize("home", sorted(home for home in HOMES if home.startswith("intframe")))
def test_the_examples_run(home):
    assert doctest.testmod(sys.modules[home]).failed == 0
