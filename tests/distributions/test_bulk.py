import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import stats

from rmtest.distributions import (
    GeneralMarchenkoPastur,
    empirical_stieltjes,
    estimate_population_spectrum,
    hoffman_wielandt,
    marchenko_pastur,
    semicircle,
)

THREE_LEVELS = np.repeat([1.0, 3.0, 10.0], [40, 80, 80])


@pytest.mark.parametrize("ratio", [1e-4, 0.25, 0.999, 1, 4])
def test_tails_against_quadrature(ratio):
    with mp.workdps(20):
        lower, upper = (1 - mp.sqrt(ratio)) ** 2, (1 + mp.sqrt(ratio)) ** 2

        def density(x):
            return mp.sqrt(abs((x - lower) * (upper - x))) / (2 * mp.pi * ratio * x)

        for position in (1e-5, 0.3, 0.6, 1 - 1e-5):
            x = float(lower + (upper - lower) * position)
            cdf = max(0, 1 - 1 / ratio) + mp.quad(density, [lower, (lower + x) / 2, x])
            sf = mp.quad(density, [x, (upper + x) / 2, upper])
            assert_allclose(marchenko_pastur.cdf(x, ratio), float(cdf), rtol=1e-9)
            assert_allclose(marchenko_pastur.sf(x, ratio), float(sf), rtol=1e-9)
            assert_allclose(marchenko_pastur.pdf(x, ratio), float(density(x)), rtol=1e-9)


def test_the_atom():
    law = marchenko_pastur(4, scale=2)
    assert law.support() == (0, 18)
    assert_allclose(law.cdf([-1e-300, 0, 1.9]), [0, 0.75, 0.75])
    assert law.ppf([0, 0.5, 0.75]).tolist() == [0, 0, 0] and law.ppf(0.7501) > 2
    assert_allclose(law.sf(law.isf(1e-9)), 1e-9)
    assert_allclose((law.rvs(4000, random_state=0) == 0).mean(), 0.75, atol=0.03)
    assert_allclose([law.mean(), law.var(), law.expect(lambda x: 1)], [2, 16, 1])
    assert_allclose(law.expect(lb=1, conditional=True), 8)
    assert_allclose(law.moment(5), law.expect(lambda x: x**5))


def test_ratio_one_is_a_squared_semicircle():
    x = np.array([1e-8, 0.5, 3.9])
    assert_allclose(marchenko_pastur.sf(x, 1), 2 * semicircle.sf(np.sqrt(x)), rtol=1e-12)
    assert_allclose(marchenko_pastur.ppf(1e-100, 1), (np.pi * 1e-100 / 2) ** 2, rtol=1e-10)
    assert marchenko_pastur.pdf(0, 1) == np.inf


def test_semicircle_against_scipy():
    x, other = np.linspace(-7, 7, 29), stats.semicircular(scale=6)
    assert_allclose(semicircle.cdf(x, scale=3), other.cdf(x), atol=1e-15)
    assert_allclose(semicircle.moment(6, scale=3), other.moment(6))


@pytest.mark.parametrize("z", [1 + 0.5j, 1 - 0.5j, -7, 30, 1e9j])
def test_stieltjes_transforms(z):
    def transform(law):
        return law.expect(lambda x: 1 / (z - x), complex_func=True)

    assert_allclose(semicircle.stieltjes(z, 2), transform(semicircle(scale=2)), rtol=1e-6)
    for ratio in (0.5, 3):
        expected = transform(marchenko_pastur(ratio, scale=2))
        assert_allclose(marchenko_pastur.stieltjes(z, ratio, 2), expected, rtol=1e-6)


def test_stieltjes_on_the_axis_and_of_a_sample(gaussian_spectra):
    assert_allclose(marchenko_pastur.stieltjes(1, 0.5).imag, -np.pi * marchenko_pastur.pdf(1, 0.5))
    assert_allclose(marchenko_pastur.stieltjes(0, 0.5), -2)
    sample, z = gaussian_spectra(1, 400, 200)[0] / 400, np.array([[-1], [1 + 1j]])
    assert_allclose(empirical_stieltjes(z, sample), marchenko_pastur.stieltjes(z, 0.5), rtol=0.01)


@pytest.mark.parametrize("ratio", [0.01, 1, 4])
def test_general_law_reduces_to_the_white_one(ratio):
    general, white = GeneralMarchenkoPastur([2, 2], ratio), marchenko_pastur(ratio, scale=2)
    x, q = np.linspace(0.01, 20, 99), np.linspace(0, 1, 11)
    assert_allclose(general.edges[0], marchenko_pastur.edges(ratio, 2), atol=1e-12)
    assert_allclose(general.cdf(x), white.cdf(x), atol=1e-12)
    assert_allclose(general.pdf(x), white.pdf(x), atol=1e-10)
    assert_allclose(general.ppf(q), white.ppf(q), atol=1e-10)
    assert_allclose(general.stats(moments="mvsk"), white.stats(moments="mvsk"), atol=1e-9)


@pytest.mark.parametrize(("nobs", "bands", "atom"), [(4000, 3, 0), (400, 1, 0), (100, 1, 0.5)])
def test_general_law_against_a_sample(gaussian_spectra, nobs, bands, atom):
    law = GeneralMarchenkoPastur(THREE_LEVELS, 200 / nobs)
    sample = gaussian_spectra(1, nobs, 200, variances=THREE_LEVELS)[0] / nobs
    assert (len(law.edges), law.atom) == (bands, atom)
    assert_allclose(law.sf(sample[::-1]), (np.arange(sample.size) + 0.5) / 200, atol=0.02)
    assert_allclose(law.moment(2), np.mean(THREE_LEVELS**2) + 200 / nobs * 5.4**2)


def test_general_law_with_a_singular_population():
    law = GeneralMarchenkoPastur([0, 1], 0.8, weights=[3, 1])
    x = np.array([0, 0.1, 1, 2])
    assert_allclose(law.sf(x), marchenko_pastur.sf(x, 0.2) / 4)
    assert law.ppf(0.7) == 0 and np.isnan(law.entropy())


def test_general_law_over_twelve_orders_of_magnitude():
    law = GeneralMarchenkoPastur([1e-6, 1, 1e6], 0.3)
    assert_allclose(law.cdf(law.edges).ravel() * 3, [0, 1, 1, 2, 2, 3], atol=1e-9)
    q = np.array([0.1, 0.5, 0.9])
    assert_allclose(law.cdf(law.ppf(q)), q, rtol=1e-9)


@pytest.mark.parametrize("nobs", [400, 200, 100])
def test_inverse_beats_the_sample_fivefold(gaussian_spectra, nobs):
    spectra = gaussian_spectra(5, nobs, 200, variances=THREE_LEVELS) / nobs
    spectra = np.pad(spectra, [(0, 0), (200 - spectra.shape[1], 0)])
    estimates = np.array([estimate_population_spectrum(row, nobs)[::-1] for row in spectra])
    assert np.mean((estimates - THREE_LEVELS) ** 2) < np.mean((spectra - THREE_LEVELS) ** 2) / 5
    assert_allclose(estimates.sum(axis=1), spectra.sum(axis=1))


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(-150, 150), st.permutations([0, 0.4, 0.7, 1.1, 1.5, 6]))
def test_units_and_order_do_not_matter(exponent, values):
    unit, base = 10.0**exponent, [0, 0.4, 0.7, 1.1, 1.5, 6]
    scaled = unit * np.array(values)
    estimate = estimate_population_spectrum(base, 50)
    assert_allclose(estimate_population_spectrum(scaled, 50) / unit, estimate, rtol=1e-6)
    edges = GeneralMarchenkoPastur(base, 0.1).edges
    assert_allclose(GeneralMarchenkoPastur(scaled, 0.1).edges / unit, edges, rtol=1e-10)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([1e-200, 1, 1e200]))
def test_hoffman_wielandt_bounds_hold(seed, unit):
    parts = np.random.default_rng(seed).normal(size=(2, 2, 6, 6))
    square = parts[0] + 1j * parts[1]
    before, after = square + square.conj().mT
    shift = hoffman_wielandt(unit * before, unit * after)
    assert_allclose(shift.bound / unit, np.linalg.norm(after - before))
    assert_allclose(shift.shifts.sum() / unit, np.trace(after - before).real, atol=1e-10)
    assert 0 < shift.distance <= shift.bound and abs(shift.shifts).max() <= shift.single_bound


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: GeneralMarchenkoPastur([1, -1], 0.5), "negative"),
        (lambda: GeneralMarchenkoPastur([0], 0.5), "positive eigenvalue"),
        (lambda: GeneralMarchenkoPastur([1], 0), "ratio"),
        (lambda: GeneralMarchenkoPastur([1, 2], 1, weights=[1]), "weights"),
        (lambda: estimate_population_spectrum(np.eye(3), 10), "1-D"),
        (lambda: estimate_population_spectrum([1, np.nan], 10), "missing"),
        (lambda: estimate_population_spectrum([1, 2, 3], 2), "check nobs"),
        (lambda: estimate_population_spectrum([0, 0], 9), "all zero"),
        (lambda: hoffman_wielandt(np.eye(2), np.eye(3)), "same size"),
        (lambda: hoffman_wielandt(np.eye(2), np.tri(2)), "not symmetric"),
        (lambda: hoffman_wielandt(*(pd.DataFrame(1, [*c], [*c]) for c in ("ab", "ba"))), "order"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
