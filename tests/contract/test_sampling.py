import numpy as np
import pytest

from intframe.contract import InputError, conformal_quantile, hold_out, weighted_quantile


@pytest.mark.parametrize(
    ("count", "coverage", "rank"), [(19, 0.9, 18), (99, 0.55, 55), (9, 0.9, 9), (99, 0.07, 7)]
)
def test_the_conformal_rank_is_exact(count, coverage, rank):
    scores = np.random.default_rng(0).permutation(count) + 1.0
    assert conformal_quantile(scores, np.ones(count), coverage) == rank


@pytest.mark.parametrize(("count", "coverage", "needed"), [(8, 0.9, 9), (48, 0.99, 99)])
def test_too_few_scores_are_refused_with_the_minimum(count, coverage, needed):
    with pytest.raises(InputError, match=f"at least {needed} calibration rows"):
        conformal_quantile(np.arange(count), np.ones(count), coverage)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.7, 1.0])
def test_a_weight_counts_as_repeated_values(share):
    rng = np.random.default_rng(1)
    values, counts = rng.normal(size=15), rng.integers(1, 4, 15)
    right = np.quantile(np.repeat(values, counts), share, method="inverted_cdf")
    assert weighted_quantile(values, counts.astype(float), share) == right


def test_whole_groups_are_held_out():
    groups = np.repeat(np.arange(10), 5)
    held = hold_out(50, 12, groups, seed=3)
    assert held.sum() == 15
    assert not set(groups[held]) & set(groups[~held])
