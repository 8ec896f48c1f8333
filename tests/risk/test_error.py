import pickle

import numpy as np
import pytest
from scipy import stats

from rmtest.risk import estimation_error, required_nobs, solve_quadratic


@pytest.mark.parametrize("constraints", [1, 3])
def test_law_and_correction_match_simulated_portfolios(constraints):
    rng = np.random.default_rng(0)
    nobs, nvars = 16, 7
    root = rng.normal(size=(nvars, nvars))
    true, A = root.T @ root, rng.normal(size=(constraints, nvars))
    rows = rng.normal(size=(20000, nobs, nvars)) @ root
    rows -= rows.mean(axis=1, keepdims=True)
    matrices = np.concatenate([[true], rows.mT @ rows / (nobs - 1)])
    directions = np.linalg.solve(matrices, A.T)
    weights = (directions @ np.linalg.inv(A @ directions)).sum(axis=2)
    variances = np.einsum("ri,ij,rj->r", weights, true, weights)
    in_sample = np.einsum("ri,rij,rj->r", weights, matrices, weights)[1:]
    q0 = np.sqrt(variances[1:] / variances[0])

    error = estimation_error(nobs, nvars, constraints=constraints)
    assert stats.kstest(q0, error.law.cdf).pvalue > 0.01
    assert np.sqrt(np.mean(q0**2)) == pytest.approx(error.q0_exact, rel=0.005)
    ratio = np.sqrt(variances[1:].mean() / in_sample.mean())
    assert ratio == pytest.approx(error.risk_correction, rel=0.01)
    lower, upper = error.interval(0.1)
    assert np.mean((lower < q0) & (q0 < upper)) == pytest.approx(0.9, abs=0.01)
    solution = solve_quadratic(matrices[1], A=A, b=np.ones(constraints))
    assert solution.q0(true) == pytest.approx(q0[0])
    assert solution.estimation_error(nobs).q0_exact == error.q0_exact


def test_law_is_consistent_with_itself():
    law = pickle.loads(pickle.dumps(estimation_error(60, 20))).law
    assert law.mean() == pytest.approx(law.expect())
    assert law.moment(2) == pytest.approx(58 / 39)
    assert law.sf(law.isf(1e-30)) == pytest.approx(1e-30, rel=1e-8, abs=0)
    assert law.cdf(law.ppf(1e-12)) == pytest.approx(1e-12, rel=1e-8, abs=0)
    assert stats.kstest(law.rvs(2000, random_state=0), law.cdf).pvalue > 0.01


def test_exact_tends_to_asymptotic_and_diverges():
    error = estimation_error(10**6, 750_000)
    assert error.q0 == 2
    assert error.q0_exact == pytest.approx(2, rel=1e-5)
    assert error.risk_correction == pytest.approx(4, rel=1e-5)
    assert estimation_error(11, 10).q0_exact == np.inf
    assert "q0, asymptotic" in estimation_error(11, 10).summary().as_text()


@pytest.mark.parametrize(("nvars", "q0"), [(100, 1.1), (10, 2), (500, 1.01)])
def test_required_history_is_the_shortest(nvars, q0):
    nobs = required_nobs(nvars, q0)
    assert estimation_error(nobs, nvars).q0_exact <= q0 < estimation_error(nobs - 1, nvars).q0_exact
    nobs = required_nobs(nvars, q0, probability=0.9)
    shorter, enough = (estimation_error(n, nvars).law.cdf(q0) for n in (nobs - 1, nobs))
    assert shorter < 0.9 <= enough


def test_refusals():
    with pytest.raises(ValueError, match="singular"):
        estimation_error(50, 50)
    with pytest.raises(ValueError, match="nothing to estimate"):
        estimation_error(50, 1)
    with pytest.raises(ValueError, match="q0 must be"):
        required_nobs(10, 1.0)
