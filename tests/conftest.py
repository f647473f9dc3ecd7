import gc
import os

# The tests run side by side, so pools of threads would only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import pytest


def pytest_collection_finish():
    """Keep the garbage collector from scanning the libraries and the collected tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def small_learners(monkeypatch):
    """Fewer trees and steps in the boosted basis, for speed."""
    from intframe_plugins.bases import boosted, smooth, trees

    monkeypatch.setattr(trees, "_FOREST_TREES", 4)
    monkeypatch.setattr(trees, "MOST_TREES", 30)
    monkeypatch.setattr(boosted, "_QUICK_KERNEL", smooth.Effort(40, 60, 4))


@pytest.fixture
def quick_tuning(monkeypatch):
    """Tuning on two folds and in one pass, for tests that are not about what it chooses."""
    monkeypatch.setattr("intframe.fit.tuning.FOLDS", 2)
    monkeypatch.setattr("intframe.fit.tuning._FEW_ROWS", 0)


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
