"""Reports and pictures stay legible for the less usual models."""

from matplotlib.figure import Figure

from support.command import ENGEL, QUICK, run


def test_each_level_has_its_own_table_of_groups(tmp_path):
    run("fit", ENGEL, "--target", "food", *QUICK, "--coverage", "0.5,0.875", "-o", tmp_path / "m.json")
    lines = run("evaluate", tmp_path / "m.json", ENGEL, "--by", "income", "--bins", "2").stdout.splitlines()
    headings = [line.split()[1] for line in lines if line.startswith("income")]
    assert headings == ["rows", "coverage_50", "coverage_87.5"]


def test_the_rows_of_one_sample_are_drawn_side_by_side(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.extend(figure.axes))
    fit = ["fit", "-", "--lower", "low", "--upper", "high", "--intercept-only", "--method", "minimax"]
    run(*fit, "--l2", "0", "--plot", tmp_path / "fit.png", stdin="low,high\n3,3\n1,1\n2,2\n7,7\n")
    points = [point for each in drawn[0].collections[1::2] for point in each.get_offsets().tolist()]
    assert sorted(points) == [[1, 1], [2, 2], [3, 3], [4, 7]]


def test_a_solvers_rounding_is_not_drawn_as_a_difference_of_widths(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.extend(figure.axes))
    compare = ["compare", ENGEL, "--target", "food", "--budget", 200, "--methods", "svr,linreg", "--l2", 0]
    run(*compare, "--plot", tmp_path / "compare.png")
    ((low, high),) = (axes.get_xlim() for axes in drawn if axes.get_xlabel() == "mean width")
    assert low < 199 < 201 < high
