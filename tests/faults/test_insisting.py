"""What is refused or left out by default is used on request, from Python and from the command line."""

import numpy as np
import pandas as pd

from intframe import IntervalPredictor, load
from support.command import QUICK, run, run_json

T = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["a", "b", "y"])


def test_features_names_the_columns_in_python(tmp_path):
    X = T[["a", "b"]].assign(id=np.arange(100), copy=2 * T["y"])
    model = IntervalPredictor("linreg", budget=1, l2=0, features=["a", "id", "copy"]).fit(X, T["y"])
    model.save(tmp_path / "m.json")
    assert load(tmp_path / "m.json").terms_ == ("a", "id", "copy")
    np.testing.assert_allclose(model.predict(X), T["y"], atol=1e-6)


def test_not_na_keeps_a_value_and_the_model_remembers_it(tmp_path):
    frame, model = T.assign(y=np.r_[-999, T["y"][1:]]), tmp_path / "m.json"
    frame.to_csv(data := tmp_path / "d.csv", index=False)
    run("fit", data, "--target", "y", *QUICK, "--not-na", "-999", "-o", model)
    assert run_json("evaluate", model, data)["rows"] == 100
    assert "--not-na -9999" in run("predict", model, "-", stdin="a,b\n-9999,1\n", code=2).stderr
    assert (
        len(run("predict", model, "-", "--not-na", "-9999", stdin="a,b\n-9999,1\n").stdout.splitlines()) == 2
    )
    fitted = IntervalPredictor("linreg", budget=1, l2=0, not_na=[-999]).fit(frame[["a", "b"]], frame["y"])
    assert fitted.intercept_[0] < -5
