"""A third party's basis, calibrator or metric in a fit, and who is blamed when something fails."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

from intframe import InputError, SolveError, load
from intframe.contract import Array, Basis, Calibrator, PluginError
from intframe.fit import pipeline
from support.command import ENGEL, QUICK, refusal, run_json
from support.methods import quick

X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
Y = X[:, 0] ** 2 + np.random.default_rng(1).uniform(-0.1, 0.1, 100)


@dataclass(frozen=True, eq=False)
class Squares(Basis):
    name = "squares"

    means: Array

    @classmethod
    def fit(cls, rows, context):
        return cls(rows.features.mean(axis=0))

    def transform(self, features):
        return np.c_[features, (features - self.means) ** 2]


@dataclass(frozen=True, eq=False)
class Largest(Calibrator):
    name = "largest"

    score: float

    @classmethod
    def fit(cls, rows):
        return cls(rows.scores().max())

    def quantile(self, bands, level, side):
        return self.score


def test_a_saved_model_needs_its_basis_and_calibrator_and_names_them(tmp_path):
    model = quick("linreg", basis=Squares, calibration=Largest).fit(X, Y)
    model.save(path := tmp_path / "m.json")
    assert np.array_equal(load(path, [Squares, Largest]).predict_interval(X), model.predict_interval(X))
    assert np.diff(model.predict_interval(X)).max() < 0.3
    with pytest.raises(InputError, match=r"calibrator 'largest' from .*test_plugins.*plugins=\["):
        load(path, [Squares])
    assert "--plugin" in refusal("show", path)
    assert np.allclose(load(path, [Squares, Largest]).fit(X, Y).coef_, model.coef_)


def test_a_state_that_is_not_plain_data_leaves_no_file(tmp_path):
    @dataclass(frozen=True, eq=False)
    class Holding(Squares):
        helper: object = print

    with pytest.raises(PluginError, match=r"basis squares .* cannot be saved"):
        quick("linreg", basis=Holding).fit(X, Y).save(tmp_path / "m.json")
    assert list(tmp_path.iterdir()) == []


def test_a_fault_is_put_down_to_the_part_that_has_it(monkeypatch):
    @dataclass(frozen=True, eq=False)
    class Failing(Squares):
        def transform(self, features):
            return features[:, 5]

    @dataclass(frozen=True, eq=False)
    class Flat(Squares):
        def transform(self, features):
            return features[:, 0]

    with pytest.raises(SolveError, match=r"^The basis squares .* at test_plugins.py:\d+ with IndexError"):
        quick("surrogate", basis=Failing).fit(X, Y)
    with pytest.raises(PluginError, match=r"^The basis squares .* shape"):
        quick("surrogate", basis=Flat).fit(X, Y)
    with pytest.raises(InputError, match=r"^The basis could not be fitted"):
        quick("surrogate", basis=FunctionTransformer(lambda Z: Z[:, 5])).fit(X, Y)
    monkeypatch.setattr(pipeline, "_training_metrics", lambda *_: {}["gone"])
    with pytest.raises(SolveError, match=r"^intframe failed .*KeyError.* bug in its core"):
        quick("surrogate").fit(X, Y)


def test_a_calibrator_that_ignores_strata_is_refused(houses):
    with pytest.raises(InputError, match="largest does not take calibrate_by"):
        quick("linreg", calibration=Largest, calibrate_by="region", coverage=0.7).fit(
            houses.iloc[:, :-1], houses["price"]
        )


def test_a_metric_that_fails_is_left_out_and_the_fit_goes_on(tmp_path):
    (tmp_path / "odd.py").write_text(
        "from intframe.contract import Metric, Task, hookimpl\n"
        "class Odd(Metric):\n"
        "    name, task = 'odd', Task.PREDICTION_INTERVALS\n"
        "class Rows(Odd):\n"
        "    name = 'count'\n"
        "    def value(self, rows, predicted): return len(rows)\n"
        "@hookimpl\n"
        "def intframe_metrics(): return [Odd, Rows]\n"
    )
    fit = run_json("--plugin", tmp_path / "odd.py", "fit", ENGEL, "--target", "food", *QUICK)
    assert fit["train"]["count"] == 235 - 47
    assert any("The metric odd failed" in text for text in fit["warnings"])


@pytest.mark.parametrize(
    ("keywords", "flags", "in_python", "on_the_line"),
    [
        ({"min": 1e9}, "--min 1e9", "min=1e+09", "--min 1e+09"),
        ({"coverage": 0.999}, "--coverage 0.999", "calibrate=False", "--no-calibrate"),
        ({"log_target": True, "budget": 1}, "--log-target --budget 1", "log_target", "--log-target"),
    ],
)
def test_an_error_names_a_setting_as_its_caller_wrote_it(keywords, flags, in_python, on_the_line):
    with pytest.raises(InputError) as caught:
        quick("linreg", **keywords).fit(X, Y)
    assert in_python in str(caught.value)
    assert "--" not in str(caught.value)
    assert on_the_line in refusal("fit", ENGEL, "--target", "food", *flags.split())
