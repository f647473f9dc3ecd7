"""A setting of the wrong type, or out of its range, is refused by name."""

import numpy as np
import pytest

from intframe import InputError, IntervalPredictor

X = np.random.default_rng(0).standard_normal((40, 2))


@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [
        ("side", "left", "both or upper or lower"),
        ("log_target", "yes", "True or False"),
        ("budget", "5", "a finite number"),
        ("min", np.nan, "a finite number"),
        ("max", True, "a finite number"),
        ("not_na", [-999, "x"], "a finite number"),
        ("time_limit", 0, "above 0"),
        ("gap", 5, "a share"),
        ("assurance", 1, "between 0 and 1"),
        ("cv", 1, "a whole number from 2"),
        ("n_jobs", 1.5, "a whole number from 1"),
        ("random_state", -1, "a whole number from 0"),
        ("solver_options", "threads=2", "a dict"),
        ("around", X[:, 0], "the name of a column"),
        ("calibrate_by", X[:, 0], "the name of a column"),
        ("terms", ["x0"], "one text"),
    ],
)
def test_a_bad_setting_is_named_with_what_it_takes(name, value, wanted):
    with pytest.raises(InputError, match=f"^{name} must be {wanted}"):
        IntervalPredictor("linreg", **{name: value}).fit(X, X[:, 0])


def test_numpy_numbers_and_the_usual_spellings_of_no_limit_are_taken():
    given = {"budget": np.float32(0.9), "time_limit": np.inf, "n_jobs": -1, "gap": None, "random_state": None}
    settings = IntervalPredictor("linreg", l2=0, **given).fit(X, X.sum(axis=1) ** 2).model_.settings
    assert (settings.budget, settings.time_limit, settings.gap) == (0.9, None, 0)
