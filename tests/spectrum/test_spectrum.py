import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.multivariate.manova import MANOVA
from statsmodels.multivariate.multivariate_ols import MultivariateLS, _MultivariateOLS

from rmtest import Spectrum, simulate


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize("shape", [(50, 7), (7, 50), (40_000, 60), (60, 40_000)])
def test_eigenvalues_match_the_singular_values(shape, beta, rng):
    data = simulate.spiked(*shape, [4], beta=beta, rng=rng) * rng.uniform(1, 3, shape[1])
    centred, rank = data - data.mean(axis=0), min(shape[0] - 1, shape[1])
    spectrum = Spectrum.from_data(data + 1e4)
    for values, matrix in [
        (spectrum.eigenvalues, centred),
        (spectrum.correlation_eigenvalues, centred / data.std(axis=0, ddof=1)),
    ]:
        expected = np.linalg.svd(matrix, compute_uv=False)[:rank] ** 2 / (shape[0] - 1)
        np.testing.assert_allclose(values, expected, rtol=1e-9)


def test_the_three_constructors_agree(rng):
    data = rng.normal(size=(40, 6)) * np.arange(1, 7)
    expected = Spectrum.from_data(data).eigenvalues
    np.testing.assert_allclose(Spectrum.from_covariance(np.cov(data.T), 40).eigenvalues, expected)
    np.testing.assert_allclose(Spectrum.from_eigenvalues(expected[::-1], 6).eigenvalues, expected)


def test_it_keeps_its_own_rows(rng):
    data = rng.normal(size=(20, 3))
    spectrum, expected = Spectrum.from_data(data), np.linalg.eigvalsh(np.cov(data.T))[::-1]
    data[:] = 0
    np.testing.assert_allclose(spectrum.eigenvalues, expected)


def test_pairwise_correlations_are_those_of_pandas(rng):
    frame = pd.DataFrame(simulate.null_data("gaussian-gaps", 60, 5, rng=rng) + 1e6)
    spectrum = Spectrum.from_data(frame.astype("Float64"))
    np.testing.assert_allclose(spectrum.correlation(pairwise=True), frame.corr(), atol=1e-8)
    np.testing.assert_allclose(spectrum.variances, frame.var(), rtol=1e-8)


def test_regressions_give_their_residual_covariance(rng):
    exog = sm.add_constant(rng.normal(size=(30, 3)))
    endog = rng.normal(size=(30, 4)) + exog @ rng.normal(size=(4, 4))
    residuals = endog - exog @ np.linalg.lstsq(exog, endog)[0]
    expected = np.linalg.eigvalsh(residuals.T @ residuals / 26)[::-1]
    for spectrum in [
        Spectrum.from_data(MultivariateLS(endog, exog).fit()),
        Spectrum.from_data(sm.OLS(endog, exog).fit()),
        Spectrum.from_data(_MultivariateOLS(endog, exog).fit()),
        Spectrum.from_data(MANOVA(endog, exog)),
        Spectrum.from_data(endog, exog=exog[:, 1:]),
    ]:
        assert spectrum.dof == 26
        np.testing.assert_allclose(spectrum.eigenvalues, expected)
    with pytest.raises(TypeError, match="several equations"):
        Spectrum.from_data(sm.OLS(endog[:, 0], exog).fit())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": [1, 2, np.inf], "b": [1, 3, 2]}), "infinite values in column.* 'a'"),
        (pd.DataFrame({"a": [1, "two", 3], "b": [1, 3, 2]}), "'a' .* not numeric: row 1 .*'two'"),
        (np.array([["1", "x"], ["2", "y"], ["3", "z"]]), "not numeric"),
        (np.ones((1, 5)), "1 row"),
        (np.arange(5.0)[:, None], "1 column"),
        (np.arange(5.0), "must be 2-D"),
        (np.ones((4, 3, 2)), "not 3-D"),
        (np.full((9, 3), 0.1), "constant"),
        (np.full((9, 3), np.nan), "0 usable row"),
        ([[1, 2], [3]], "same length"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(ValueError, match=message):
        Spectrum.from_data(data)


@pytest.mark.parametrize(
    ("matrix", "nobs", "message"),
    [
        ([[1, 0.5], [0.2, 1]], 10, "not symmetric"),
        ([[1e-20, 1e-11], [0, 1]], 10, "not symmetric"),
        ([[1, 2], [2, 1]], 10, "not positive semi-definite"),
        ([[-1, 0], [0, 1]], 10, "not positive semi-definite"),
        (np.ones((2, 3)), 10, "must be square"),
        (np.eye(3), 2.5, "nobs must be"),
        (np.eye(20), 5, "check nobs"),
    ],
)
def test_bad_matrices(matrix, nobs, message):
    with pytest.raises(ValueError, match=message):
        Spectrum.from_covariance(matrix, nobs)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([5, 3, 1], {}, "cut short"),
        ([5, 3, 1], {"trace": 8}, "must lie between"),
        ([5, 3, 1], {"trace": 80}, "must lie between"),
        ([5, 3, -2], {"trace": 8}, "positive semi-definite"),
        ([5, np.nan], {"trace": 8}, "missing"),
        (np.ones(11), {}, "1 to nvars"),
    ],
)
def test_bad_lists(values, options, message):
    with pytest.raises(ValueError, match=message):
        Spectrum.from_eigenvalues(values, 10, **options)


def test_a_list_from_incomplete_genotypes_may_end_just_below_zero():
    assert Spectrum.from_eigenvalues([1.5, 1.3, 1.2, -0.018], 4).eigenvalues[-1] == 0


def test_a_problem_too_large_is_refused_before_it_is_read():
    huge = np.broadcast_to(np.float32(1), (10**6, 10**6))
    with pytest.raises(MemoryError, match=r"1,000,000 x 1,000,000 .* GiB"):
        Spectrum.from_data(huge)
