import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from rmtest import distributions as d


def test_limits_against_a_sample():
    rows = np.random.default_rng(0).normal(size=(12, 600, 200))
    rows[..., 0] *= np.sqrt(3)
    values, vectors = np.linalg.eigh(rows.mT @ rows / 600)
    assert_allclose(values[:, -1].mean(), d.sample_eigenvalue(3, 1 / 3), rtol=0.04)
    assert_allclose(np.mean(vectors[:, 0, -1] ** 2), d.eigenvector_overlap(3, 1 / 3), atol=0.03)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(1e-3, 1e3), st.floats(1.01, 1e200))
def test_population_eigenvalue_inverts_sample_eigenvalue(ratio, factor):
    spike = factor * d.detection_threshold(ratio)
    assert_allclose(d.population_eigenvalue(d.sample_eigenvalue(spike, ratio), ratio), spike, 1e-9)


def test_below_the_threshold_and_at_the_limits():
    assert_allclose(d.sample_eigenvalue([0.5, 1, 3], 4), 9)
    assert d.eigenvector_overlap([1, 3, np.inf], 4).tolist() == [0, 0, 1]
    assert d.eigenvector_overlap([1, 2], 0).tolist() == [0, 1]
    assert d.population_eigenvalue(8, 4) == d.detection_threshold(4) == 3
    assert np.isnan(d.sample_eigenvalue([-1, np.nan, 2], [1, 1, -1])).all()


@pytest.mark.parametrize(
    ("spike", "nobs", "nvars", "beta", "known"),
    [(3, 10, 3, 1, False), (1.9, 80, 30, 1, True), (4, 15, 60, 1, False), (2.2, 30, 10, 2, False)],
)
def test_power_against_simulation(gaussian_spectra, spike, nobs, nvars, beta, known):
    shapes = nobs - 1, nvars, beta
    spectra = gaussian_spectra(3000, *shapes, variances=np.r_[spike, np.ones(nvars - 1)])
    if known:
        rejected = spectra[:, -1] > d.wishart_max.isf(0.05, *shapes)
    else:
        rejected = spectra[:, -1] / spectra.sum(axis=1) > d.wishart_max_share.isf(0.05, *shapes)
    predicted = d.SpikePower(beta=beta, known_variance=known).power(spike, nobs, nvars)
    assert 0.2 < predicted < 0.9
    assert_allclose(predicted, rejected.mean(), atol=0.03)


def test_solving_for_each_argument():
    study = d.SpikePower()
    nobs = study.solve_power(spike=1.8, nvars=60, power=0.8)
    below, reached = study.power(1.8, [nobs - 1, nobs], 60)
    assert below < 0.8 <= reached
    nvars = study.solve_power(spike=6, nobs=9, power=0.6)
    assert study.power(6, 9, nvars + 1) < 0.6 <= study.solve_power(6, 9, nvars)
    assert_allclose(study.solve_power(None, nobs, 60, 0.05, reached), 1.8, rtol=2e-3)
    assert_allclose(study.solve_power(1.8, nobs, 60, None, reached), 0.05, rtol=0.02)
    assert_allclose(study.power([1, 1.0001, 1e300], nobs, 60), [0.05, 0.05, 1], atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"spike": 2, "nvars": 5}, "exactly one"),
        ({"spike": 0.5, "nobs": 50, "nvars": 5}, "spike"),
        ({"spike": 2, "nvars": 5, "power": 0.01}, "power"),
        ({"spike": 1.1, "nobs": 10, "power": 0.9}, "out of reach"),
        ({"spike": 1.00001, "nvars": 60, "power": 0.9}, "is above"),
        ({"spike": 2, "nobs": 10**8, "nvars": 10**8}, "limit"),
    ],
)
def test_impossible_requests_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        d.SpikePower().solve_power(**arguments)
