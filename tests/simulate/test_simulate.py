import numpy as np
import pytest
from scipy import stats

from rmtest import simulate
from rmtest.distributions import wishart_max


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize("shape", [(12, 5), (4, 9)])
def test_both_wishart_models_follow_the_exact_law(shape, beta, rng):
    dense = np.linalg.eigvalsh(simulate.wishart(*shape, beta=beta, size=400, rng=rng))[:, -1]
    fast = simulate.wishart_eigenvalues(*shape, beta=beta, size=400, rng=rng)[:, 0]
    for draws in (dense, fast):
        assert stats.kstest(draws, wishart_max(*shape, beta).cdf).pvalue > 0.005


@pytest.mark.parametrize("beta", [1, 2])
def test_the_tridiagonal_wigner_model_matches_the_dense_one(beta, rng):
    dense = np.linalg.eigvalsh(simulate.wigner(6, beta=beta, size=1500, rng=rng))[:, ::-1]
    fast = simulate.wigner_eigenvalues(6, beta=beta, size=1500, rng=rng)
    assert stats.ks_2samp(dense, fast).pvalue.min() > 0.001


def test_the_largest_few_are_those_of_the_whole_spectrum():
    whole = simulate.wishart_eigenvalues(300, 100, rng=1)
    np.testing.assert_allclose(simulate.wishart_eigenvalues(300, 100, largest=2, rng=1), whole[:2])


@pytest.mark.parametrize("beta", [1, 2])
def test_spikes_are_population_eigenvalues(beta, rng):
    values = np.linalg.eigvalsh(np.cov(simulate.spiked(50_000, 4, [5, 2], beta=beta, rng=rng).T))
    np.testing.assert_allclose(values, [1, 1, 2, 5], rtol=0.03)


@pytest.mark.parametrize("name", sorted(set(simulate.NULL_MODELS) - {"cauchy"}))
def test_null_models_are_what_they_claim(name, rng):
    data = np.nan_to_num(simulate.null_data(name, 30_000, 5, rng=rng))
    assert np.abs(np.corrcoef(data.T) - np.eye(5)).max() < 0.1
    # Some models draw their variances at random, and five of them can fall close together.
    more = [np.nan_to_num(simulate.null_data(name, 30_000, 5, rng=rng)) for _ in range(8)]
    scales = np.std([data, *more], axis=1)
    spread = np.median(scales.max(axis=1) / scales.min(axis=1))
    assert (spread < 1.2) == simulate.NULL_MODELS[name].spherical


def test_draws_are_fresh_unless_seeded():
    assert simulate.wigner(3)[0, 0] != simulate.wigner(3)[0, 0]
    assert simulate.wigner(3, rng=1)[0, 0] == simulate.wigner(3, rng=1)[0, 0]


def test_a_study_of_uniform_pvalues():
    rates = simulate.rejection_rates(lambda rng: rng.random(), runs=2000, rng=0)
    assert ((rates["lower"] < rates.index) & (rates.index < rates["upper"])).all()


def test_composed_nulls_cover_every_trait_and_size():
    nulls = [simulate.composed_null(rng=seed, max_cells=3000) for seed in range(250)]
    for trait, values in simulate.TRAITS.items():
        assert {null.traits[trait] for null in nulls} == set(values)
    assert {null.n_factors for null in nulls} == set(range(6))
    assert all(null.data.size <= 3000 and not np.isinf(null.data).any() for null in nulls)


@pytest.mark.parametrize("columns", ["likert", "pearson residuals", "mixture", "lognormal"])
def test_composed_columns_are_uncorrelated(columns):
    plain = {trait: values[0] for trait, values in simulate.TRAITS.items()}
    traits = plain | {"columns": columns, "variances": "persistent rows", "dependence": "ma"}
    data = simulate.composed_null(rng=0, shape=(40_000, 6), **traits).data
    assert np.abs(np.corrcoef(data.T) - np.eye(6)).max() < 0.05


@pytest.mark.parametrize("family", ["strict", "panels", "local", "scales", "clusters"])
def test_factor_models_have_the_factors_that_they_say(family, rng):
    def gap(count):
        model = simulate.factor_model(family, n_factors=count, messy=False, rng=rng)
        values = np.linalg.svdvals((model.data - model.data.mean(0)) / model.data.std(0))
        return values[1] / values[2]

    assert np.median([gap(2) for _ in range(9)]) > np.median([gap(1) for _ in range(9)]) + 0.03
