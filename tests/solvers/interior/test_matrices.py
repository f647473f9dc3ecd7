import numpy as np
import pytest

from intframe.solvers.interior import matrices
from intframe.solvers.interior.matrices import Columns, PieceMap


@pytest.mark.parametrize("most_columns", [0, 1_000])
def test_the_curvature_is_the_same_whether_or_not_pieces_go_one_at_a_time(most_columns, monkeypatch):
    monkeypatch.setattr(matrices, "_MAX_COLUMNS_AT_ONCE", most_columns)
    rng = np.random.default_rng(0)
    piece_map = PieceMap(rng.standard_normal((3, 2)), 4, rng.standard_normal((3, 2)), range(8, 14))
    columns, weights, point = Columns(rng.standard_normal((7, 9))), rng.random((3, 9)), rng.random(14)
    matrix = matrices.ArrowheadMatrix(np.zeros((8, 8)))
    matrix.add_rows(piece_map, columns, weights)
    pieces = columns.values(piece_map.read(point))
    assert point @ matrix.times(point) == pytest.approx((weights * pieces**2).sum())
