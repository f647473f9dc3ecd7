"""Reports and pictures stay legible for the less usual models."""

import numpy as np
from matplotlib.figure import Figure

from intframe.api.plots.fits import plot_targets
from intframe.contract import Dataset, Predictions
from support.command import ENGEL, QUICK, run


def test_each_level_has_its_own_table_of_groups(tmp_path):
    run("fit", ENGEL, "--target", "food", *QUICK, "--coverage", "0.5,0.875", "-o", tmp_path / "m.json")
    lines = run("evaluate", tmp_path / "m.json", ENGEL, "--by", "income", "--bins", "2").stdout.splitlines()
    headings = [line.split()[1] for line in lines if line.startswith("income")]
    assert headings == ["rows", "coverage_50", "coverage_87.5"]


def test_the_rows_of_one_sample_are_drawn_side_by_side(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path: drawn.extend(figure.axes))
    y = np.array([3.0, 1.0, 2.0])
    rows = Dataset(np.empty((3, 0)), (), np.ones(3), np.arange(3), y, y)
    plot_targets(rows, Predictions(np.full(3, 2.0)), y > 0, "inside", "y", tmp_path / "fit.png")
    assert drawn[0].collections[1].get_offsets().tolist() == [[3, 3], [1, 1], [2, 2]]
