import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def houses():
    """A small table with two numbers, a category and a price whose noise depends on them."""
    rng, rows = np.random.default_rng(0), 150
    frame = pd.DataFrame(
        {
            "size": rng.uniform(30, 200, rows).round(1),
            "age": rng.integers(0, 80, rows),
            "region": rng.choice(["north", "south", "None"], rows),
        }
    )
    noise = rng.standard_normal(rows) * frame["size"] * np.where(frame["region"] == "north", 0.3, 0.1)
    frame["price"] = (120 + 3 * frame["size"] - frame["age"] + noise).round(1)
    return frame


@pytest.fixture
def houses_csv(houses, tmp_path):
    houses.to_csv(path := tmp_path / "houses.csv", index=False)
    return path
