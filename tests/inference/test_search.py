"""The shortcuts that make a count fast, each beside the long way."""

import numpy as np
import pytest

import rmtest
from rmtest import simulate
from rmtest.inference.base import component_model
from rmtest.inference.calibration import Resampling
from rmtest.inference.noise import constants
from rmtest.inference.noise.normalize import Problem


def model_of(data):
    return component_model(rmtest.Spectrum.from_data(data), True, None)


@pytest.mark.parametrize("rank", [3, 30])
def test_the_fits_do_not_grow_with_the_count(rank, monkeypatch, rng):
    data = simulate.factor_data(600, 0.5 * rng.normal(size=(150, rank)), rng=rng)
    fitted, normalize = [], Problem.normalize
    monkeypatch.setattr(Problem, "normalize", lambda *x: fitted.append(x[1]) or normalize(*x))
    result = rmtest.SpikeTest(data, alpha=0.005).fit()
    assert result.n_spikes == rank and len(fitted) <= 3
    assert (result.table["pvalue"].iloc[:rank] == 1e-10).all()


def test_a_step_that_is_passed_would_have_rejected(rng):
    loadings = rng.normal(size=(60, 10)) * np.geomspace(0.9, 0.1, 10)
    data = simulate.factor_data(400, loadings, noise="t3", rng=rng)
    table, model = rmtest.SpikeTest(data).fit().table, model_of(data)
    own = [model.largest(rank, Resampling()).pvalue for rank in range(len(table))]
    assert table["pvalue_is_bound"].iloc[1:].any()
    assert max(own[:-1]) <= 0.05 < own[-1] == table["pvalue"].iloc[-1]
    assert ((table["statistic"] > table["critical_value"]) == (table["pvalue"] <= 0.05)).all()


@pytest.mark.parametrize("shape", [(400, 80), (80, 400)])
def test_a_few_missing_values_need_no_regression_of_their_own(shape, monkeypatch, rng):
    data = simulate.factor_data(shape[0], rng.normal(size=(shape[1], 3)), rng=rng)
    data[rng.random(shape) < 0.015] = np.nan
    quick = np.linalg.eigvalsh(model_of(data).step(3).noise.residuals.gram)
    monkeypatch.setattr(constants, "FEW_MISSING", 0)
    exact = np.linalg.eigvalsh(model_of(data).step(3).noise.residuals.gram)
    np.testing.assert_allclose(quick[-5:], exact[-5:], rtol=0.005)


def test_least_squares_finds_the_factors_that_eigenvectors_would(monkeypatch, rng):
    data = simulate.factor_data(500, 0.4 * rng.normal(size=(260, 3)), noise="t3", rng=rng)
    quick = np.linalg.eigvalsh(model_of(data).step(3).noise.residuals.gram)
    monkeypatch.setattr(constants, "SEPARATED", np.inf)
    exact = np.linalg.eigvalsh(model_of(data).step(3).noise.residuals.gram)
    np.testing.assert_allclose(quick[-5:], exact[-5:], rtol=0.002)


@pytest.mark.parametrize("missing", ["at random", "uneven by row"])
def test_random_walks_with_missing_values_are_filled_from_the_settled_fit(missing, rng):
    plain = {"columns": "gaussian", "variances": "equal", "design": "none", "factors": "strong"}
    for _ in range(3):
        null = simulate.composed_null(
            rng=rng, shape=(1200, 20), dependence="random walks", missing=missing, **plain
        )
        assert model_of(null.data).largest(null.n_factors, Resampling(19)).pvalue > 1e-3
