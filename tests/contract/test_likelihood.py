import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import exp1
from scipy.stats import gumbel_l, logistic, norm, t

from intframe.contract import Distribution, interval_loss

INF = np.inf
# Each distribution, scipy's own, its log density up to a constant, and places far in both tails.
CASES = {
    "normal": (Distribution(), norm, lambda z: -z * z / 2, [-300, -40, 40, 300]),
    "logistic": (Distribution("logistic"), logistic, lambda z: -z - 2 * np.logaddexp(0, -z), [-900, 900]),
    "extreme": (Distribution("extreme"), gumbel_l, lambda z: z - np.exp(z), [-900, -40, 7]),
    "t": (Distribution("t"), t(4), lambda z: -2.5 * np.log1p(z * z / 4), [-1e4, 40]),
    "t of 900": (Distribution("t", 900), t(900), lambda z: -450.5 * np.log1p(z * z / 900), [-40, 90]),
}
EVERY = pytest.mark.parametrize(("distribution", "law", "shape", "tails"), CASES.values(), ids=CASES)


def loss(distribution, lower, upper, location=0.0, log_sigma=0.0):
    lower, upper, location, log_sigma = np.broadcast_arrays(np.atleast_1d(lower), upper, location, log_sigma)
    return interval_loss(distribution, lower, upper, location, np.exp(log_sigma))


@EVERY
def test_the_likelihood_and_the_mean_equal_quadrature_in_far_tails_and_on_narrow_intervals(
    distribution, law, shape, tails
):
    for start in np.array([-0.5, 1.0, *tails]):
        for end in start + np.array([1e-10, 1e-5, 1e-3, 1.0]):
            peak = np.clip(0, start, end)
            mass, first, growth = (
                quad(
                    lambda z, g=g, p=peak: g(z - p) * np.exp(shape(z) - shape(p)),
                    start,
                    end,
                    epsabs=0,
                    epsrel=1e-9,
                    full_output=1,
                )[0]
                for g in (np.ones_like, np.positive, np.exp)
            )
            assert loss(distribution, start, end)[0] == pytest.approx(
                -law.logpdf(peak) - np.log(mass), abs=1e-6
            )
            ends = np.array([[start], [end], [1.0]])
            assert distribution.truncated_mean(*ends) - peak == pytest.approx(first / mass, abs=1e-7)
            assert distribution.truncated_mean(*ends, log=True) - peak == pytest.approx(
                np.log(growth / mass), abs=1e-7
            )


@EVERY
def test_the_derivatives_equal_differences(distribution, law, shape, tails):
    places = np.array([-2.0, -0.2, 0.7, *tails])
    lower = np.concatenate([places, places, places, places, places - INF, [-INF, -1e200]])
    upper = np.concatenate([places, places + 1e-7, places + 0.8, places + INF, places, [INF, 1e200]])
    found = loss(distribution, lower, upper, 0.1, -0.05)
    by_location, by_scale = (
        (
            loss(distribution, lower, upper, 0.1 + a, b - 0.05)
            - loss(distribution, lower, upper, 0.1 - a, -b - 0.05)
        )
        / 2e-5
        for a, b in 1e-5 * np.eye(2)
    )
    expected = np.array([by_location[0], by_scale[0], by_location[1], by_scale[1], by_scale[2]])
    assert found[1:] == pytest.approx(expected, rel=1e-4, abs=1e-5)


@EVERY
def test_quantiles_and_tails_equal_scipys(distribution, law, shape, tails):
    levels = np.array([1e-15, 1e-4, 0.3, 0.6, 1 - 1e-9])
    assert distribution.quantile(levels) == pytest.approx(law.ppf(levels), rel=1e-6)
    assert distribution.survival(law.isf(levels)) == pytest.approx(levels, rel=1e-6, abs=0)
    assert distribution.survival(np.array([-INF, INF])).tolist() == [1, 0]


def test_open_means_equal_their_closed_forms():
    z, one = np.array([-30.0, -1.0, 0.5, 3.0, 30.0]), np.ones(5)
    above, below = (z, INF * one), (-INF * one, z)
    normal, student = Distribution(), Distribution("t", 2)
    assert normal.truncated_mean(*above, one) == pytest.approx(
        np.exp(norm.logpdf(z) - norm.logsf(z)), abs=1e-9
    )
    assert normal.truncated_mean(*below, 3 * one, True) == pytest.approx(
        4.5 + norm.logcdf(z - 3) - norm.logcdf(z)
    )
    assert student.truncated_mean(*above, one) == pytest.approx((2 + z * z) * t.pdf(z, 2) / t.sf(z, 2))
    extreme = Distribution("extreme")  # an exponential variable has no memory
    assert extreme.truncated_mean(*above, one, True) == pytest.approx(np.log1p(np.exp(z)), abs=1e-9)
    assert extreme.truncated_mean(z[1:4], INF * one[1:4], one[1:4]) == pytest.approx(
        z[1:4] + np.exp(np.exp(z[1:4])) * exp1(np.exp(z[1:4]))
    )
    whole = Distribution("logistic").truncated_mean(-INF * one, INF * one, 0.9 * one, True)
    assert whole == pytest.approx(-np.log(np.sinc(0.9)))
