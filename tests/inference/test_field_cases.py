"""Inputs that break other tools."""

import numpy as np
import pytest
import statsmodels.api as sm

from rmtest import IndependenceTest, Spectrum, SphericityTest, SpikeTest, TracyWidomTest


@pytest.mark.parametrize("scale", [1e-150, 1e-4, 1e150])
def test_units_do_not_change_mauchly(rng, scale):
    data = scale * rng.normal(size=(40, 4)) * [1, 1, 1, 3]
    assert SphericityTest(data, method="mauchly").fit().statistic == pytest.approx(
        0.054805, abs=5e-7
    )
    parts = SphericityTest(data).fit().parts
    assert parts == pytest.approx(SphericityTest(data / scale).fit().parts)
    assert parts["equal variances"] < 0.05
    assert SphericityTest(data).fit().pvalue < 0.05


@pytest.mark.parametrize(
    ("test", "method"), [(SphericityTest, "mauchly"), (IndependenceTest, "bartlett")]
)
def test_more_variables_than_rows(rng, test, method):
    data = rng.normal(size=(15, 16))
    with pytest.raises(ValueError, match=r'n = 15 .* p = 16.*method="robust"'):
        test(data, method=method).fit()
    assert 0.05 < test(data).fit().pvalue <= 1


@pytest.mark.parametrize("method", ["robust", "gaussian"])
def test_the_noise_level_is_estimated(rng, method):
    data = 3 * rng.normal(size=(200, 50)) + np.resize([1, -1], 200)[:, None]
    result = SpikeTest(data, method=method).fit()
    assert result.n_spikes == 1
    assert result.noise_variance.mean() == pytest.approx(9, rel=0.03)


def test_wide_data(rng):
    data = rng.normal(size=(27, 104))
    spectrum = Spectrum.from_data(data)
    assert (spectrum.eigenvalues > 1e-6).sum() == len(spectrum.eigenvalues) == 26
    levels = [SpikeTest(rng.normal(size=(27, 104))).fit().noise_variance.mean() for _ in range(10)]
    assert np.mean(levels) == pytest.approx(1, abs=0.03)


def test_heavy_tails_are_spherical(rng):
    draws = (
        rng.normal(size=(400, 100)) / np.sqrt(rng.chisquare(5, (400, 1)) / 5) for _ in range(40)
    )
    pvalues = np.array([SphericityTest(data, n_resamples=19).fit().pvalue for data in draws])
    assert (pvalues < 0.05).sum() <= 5
    assert pvalues.min() < 0.3


@pytest.mark.parametrize(
    ("test", "method"),
    [
        (TracyWidomTest, "robust"),
        (TracyWidomTest, "permutation"),
        (IndependenceTest, "robust"),
        (IndependenceTest, "breusch-pagan"),
        (IndependenceTest, "bartlett"),
    ],
)
def test_residuals_are_not_fresh_rows(rng, test, method):
    def fitted():
        exog = sm.add_constant(rng.normal(size=(40, 11)))
        return sm.OLS(exog @ rng.normal(size=(12, 8)) + rng.normal(size=(40, 8)), exog).fit()

    pvalues = np.array([test(fitted(), method=method).fit().pvalue for _ in range(120)])
    assert (pvalues < 0.05).mean() <= 0.11
    assert 0.4 < pvalues.mean() < 0.62
