import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import integrate, stats

from rmtest.distributions import wishart_max, wishart_max_share, wishart_min, wishart_min_share
from rmtest.distributions.precise.hankel import chance_between
from rmtest.distributions.wishart.asymptotic import extreme_law
from rmtest.distributions.wishart.shape import Extreme


def test_reference_values(reference):
    for row in reference["wishart_max"]:
        for sides in ((row["n"], row["p"]), (row["p"], row["n"])):
            value = wishart_max.sf(float(row["x"]), *sides, row["beta"])
            assert_allclose(value, float(row["sf"]), rtol=1e-11)


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize("sides", [(3, 3), (11, 10), (7, 30), (100_000, 5)])
def test_both_tails_against_moment_matrices(sides, beta):
    q = [1e-30, 2e-3]
    with mp.workdps(100):
        for x in np.r_[wishart_max.ppf(q, *sides, beta), wishart_max.isf(q, *sides, beta)]:
            cdf = chance_between(0, x, *sides, beta)
            assert_allclose(wishart_max.cdf(x, *sides, beta), float(cdf), rtol=1e-10)
            assert_allclose(wishart_max.sf(x, *sides, beta), float(1 - cdf), rtol=1e-10)
        for x in wishart_min.ppf([*q, 0.99], *sides, beta):
            cdf = 1 - chance_between(x, mp.inf, *sides, beta)
            assert_allclose(wishart_min.cdf(x, *sides, beta), float(cdf), rtol=1e-10)


@pytest.mark.parametrize("law", [wishart_max, wishart_min])
def test_one_variable_is_chi_square(law):
    x = np.geomspace(1e-30, 1200, 12)
    assert_allclose(law.logsf(x, 7, 1, 1), stats.chi2.logsf(x, 7), rtol=1e-11)
    assert_allclose(law.logpdf(x, 1, 7, 2), stats.gamma.logpdf(x, 7), rtol=1e-11)


def test_closed_form_at_the_largest_exact_size():
    x = np.array([1e-200, 1e-9, 0.01, 1e6])
    assert_allclose(wishart_min.logsf(x, 250, 250, 2), -250 * x, rtol=1e-9)
    assert wishart_min.is_exact(250, 10**6, 2) is True
    assert wishart_max.is_exact([251, 5, 0], 300, 1).tolist() == [False, True, False]


def test_interpolated_arrays_match_single_values():
    x = np.linspace(30, 90, 400)
    single = [wishart_max.sf(point, 20, 10, 1) for point in x[::20]]
    assert_allclose(wishart_max.sf(x, 20, 10, 1)[::20], single, rtol=1e-11)


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize(("long", "largest"), [(80, True), (9000, True), (400, False)])
def test_approximations_are_close_and_safe_far_out(long, largest, beta):
    shape = Extreme(80, long, beta, largest)
    exact, approximate = extreme_law(shape, 80), extreme_law(shape, 40)
    q = np.array([0.05, 1e-10])
    x = exact.isf(q) if largest else exact.ppf(q)
    near, far = (approximate.sf(x) if largest else approximate.cdf(x)) / q
    assert 0.99 < near < 1.05 and 0.99 < far < 1.5


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize("long", [80, 81, 90])
def test_nearly_square_matrices_borrow_a_smaller_law(long, beta):
    shape, q = Extreme(80, long, beta, False), np.array([0.9, 0.05, 1e-10])
    assert_allclose(extreme_law(shape, 40).cdf(extreme_law(shape, 80).ppf(q)), q, rtol=0.02)


@pytest.mark.parametrize(
    "shapes", [(6, 2, 1), (3, 3, 1), (4, 3, 2), (40, 3, 1), (5, 20, 1), (12, 10, 1)]
)
def test_shares_hold_their_level(gaussian_spectra, shapes):
    spectra, q = gaussian_spectra(40_000, *shapes), np.array([0.5, 0.05, 0.01])
    shares = spectra / spectra.sum(axis=1, keepdims=True)
    above = (shares[:, -1:] > wishart_max_share.isf(q, *shapes)).mean(axis=0)
    below = (shares[:, :1] < wishart_min_share.ppf(q, *shapes)).mean(axis=0)
    for rate in (above, below):
        assert (abs(rate / q - 1) < [0.03, 0.1, 0.2]).all()


@pytest.mark.parametrize("sides", [(100_000, 5), (200, 50), (50, 50)])
def test_share_times_trace_is_the_eigenvalue(sides):
    q, trace = np.array([0.05, 0.01]), stats.chi2(np.prod(sides))
    totals = np.linspace(trace.ppf(1e-9), trace.isf(1e-9), 201)
    for tail, x in (
        (wishart_max_share.sf, wishart_max.isf(q, *sides, 1)),
        (wishart_min_share.cdf, wishart_min.ppf(q, *sides, 1)),
    ):
        mixed = np.trapezoid(tail(x[:, None] / totals, *sides, 1) * trace.pdf(totals), totals)
        assert_allclose(mixed, q, rtol=0.06)


@pytest.mark.parametrize("nobs", [4, 12])
def test_far_tail_of_the_share_errs_upward(nobs):
    def mass_above(u):
        def density(b, a):
            c = 1 - a - b
            return (a * b * c) ** (nobs / 2 - 2) * (a - b) * (a - c) * (b - c)

        limits = (lambda a: (1 - a) / 2, lambda a: min(a, 1 - a))
        return integrate.dblquad(density, u, 1, *limits, epsabs=0, epsrel=1e-5)[0]

    for q in (1e-4, 1e-10):
        exact = mass_above(wishart_max_share.isf(q, nobs, 3, 1)) / mass_above(1 / 3)
        assert 0.85 * q < exact < q


def test_smallest_share_of_a_square_complex_matrix():
    u = np.geomspace(1e-5, 0.1, 8)
    assert_allclose(wishart_min_share.cdf(u, 5, 5, 2), 1 - (1 - 5 * u) ** 24, rtol=0.02)


@pytest.mark.parametrize("sides", [(3000, 2), (3, 3), (10**9, 4), (41, 41), (10**7, 1000)])
@pytest.mark.parametrize("law", [wishart_max_share, wishart_min_share])
def test_shares_are_finite_and_monotone_across_the_support(law, sides):
    lower, upper = law.support(*sides, 1)
    position = np.geomspace(1e-12, 0.49, 500)
    u = lower + (upper - lower) * np.r_[position, 1 - position[::-1]]
    log_odds = law.logcdf(u, *sides, 1) - law.logsf(u, *sides, 1)
    assert np.isfinite(log_odds).all() and (np.diff(log_odds) > 0).all()
