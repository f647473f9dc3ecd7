"""What `show` prints of a pairwise fit reproduces its predictions."""

import numpy as np
import pytest

from intframe import load
from support.command import run, run_json


def test_the_shown_products_are_plain_ones(houses, houses_csv, tmp_path):
    model, flags = tmp_path / "model.json", ("--method", "tobit", "--basis", "pairwise")
    run("fit", houses_csv, "--target", "price", "--features", "size,age", *flags, "-o", model)
    line = run_json("show", model)["coefficients"]["prediction"]
    terms = [slope * houses[term.split("*")].prod(axis=1) for term, slope in line["slopes"].items()]
    assert line["intercept"] + np.sum(terms, axis=0) == pytest.approx(load(model).predict(houses))
