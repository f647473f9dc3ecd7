import numpy as np
import pytest
from scipy.optimize import linprog

from intframe import PBox
from intframe.contract import InputError, Loss

LOSSES = [Loss(), Loss("pinball", tau=0.8), Loss("epsilon", epsilon=1.5), Loss("squared")]
GRID = np.arange(-6.0, 12.0)


def random_box(seed):
    rng = np.random.default_rng(seed)
    lower = rng.integers(-6, 5, 9)
    return PBox(lower, lower + rng.integers(0, 8, 9), rng.uniform(0.1, 3, 9))


def least_mean_over_cdfs(box, values):
    """An LP over the masses on the grid, whose running sums stay between Bel and Pl."""
    shares, running = box.weights / box.weights.sum(), np.tri(len(GRID))
    belief, plausibility = (box.upper <= GRID[:, None]) @ shares, (box.lower <= GRID[:, None]) @ shares
    return linprog(values, np.vstack([running, -running]), np.append(plausibility, -belief)).fun


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_the_risks_equal_an_lp_over_cdfs(loss):
    for box in map(random_box, range(15)):
        assert box.lower_risk(loss) == pytest.approx(least_mean_over_cdfs(box, loss(GRID)))
        assert box.upper_risk(loss) == pytest.approx(-least_mean_over_cdfs(box, -loss(GRID)))
        assert box.row_upper_risk(loss) <= box.upper_risk(loss) + 1e-12


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_the_best_and_worst_cdfs_lie_in_the_box_and_reach_its_risks(loss):
    for box in map(random_box, range(15)):
        best, worst = box.best_cdf(GRID), box.worst_cdf(GRID, loss)
        for cdf, risk in [(best, box.lower_risk(loss)), (worst, box.upper_risk(loss))]:
            assert cdf == pytest.approx(np.clip(cdf, box.belief(GRID), box.plausibility(GRID)))
            assert np.diff(cdf, prepend=0) @ loss(GRID) == pytest.approx(risk)


def test_nested_intervals_have_a_greater_risk_as_a_pbox_than_row_by_row():
    box = PBox([-3, -1], [3, 1])
    assert (box.upper_risk("absolute"), box.row_upper_risk("absolute")) == (3, 2)
    assert box.worst_cdf([-4, -3, 0, 3], "absolute").tolist() == [0, 0.5, 0.5, 1]


def test_open_ends_keep_their_mass_at_infinity():
    box = PBox([-np.inf, 0, 3, -np.inf], [-2, 1, np.inf, np.inf])
    assert (box.plausibility(-1e300), box.belief(1e300)) == (0.5, 0.5)
    assert box.lower_risk("squared") == (4 + 9) / 4
    assert box.upper_risk("squared") == box.row_upper_risk("squared") == np.inf


def test_a_weight_repeats_or_removes_a_row():
    weighted, repeated = PBox([-3, -1, 0], [3, 2, np.inf], [2, 1, 0]), PBox([-3, -3, -1], [3, 3, 2])
    assert weighted.upper_risk() == pytest.approx(repeated.upper_risk())
    assert weighted.belief(GRID) == pytest.approx(repeated.belief(GRID))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 2], [1, 1]), "row 1"),
        (([np.nan], [1]), "row 0"),
        (([np.inf], [np.inf]), "row 0"),
        (([0, 1], [1]), "shapes"),
        (([], []), "positive weight"),
        (([0, 0], [1, 1], [1, -1]), "at least 0"),
    ],
)
def test_bad_intervals_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        PBox(*arguments)


def test_an_unknown_loss_is_refused():
    with pytest.raises(InputError, match="pinball"):
        PBox([0], [1]).upper_risk("huber")
