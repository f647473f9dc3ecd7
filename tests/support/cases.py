"""Small problems whose optimal objectives were each confirmed by two independent routes."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "cases"
CASES = json.loads((FOLDER / "expected.json").read_text())


def cases_of(*methods):
    return [pytest.param(case, id=case["name"]) for case in CASES if case["method"] in methods]


def expected(case):
    if case["objective"] == 0:
        return pytest.approx(0, abs=1e-6)
    loose = case["method"] == "exact" and "coverage" in case["params"]
    return pytest.approx(case["objective"], rel=1e-5 if loose else 1e-6, abs=0)
