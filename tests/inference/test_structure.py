"""What is real is found, and measured."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import rmtest
from rmtest import simulate
from rmtest.distributions import eigenvector_overlap


def three_factors(rng, nvars=60):
    columns = [rng.uniform(0.3, 1.5, nvars), *(s * rng.normal(size=nvars) for s in (0.35, 0.2))]
    return np.column_stack(columns), rng.uniform(0.6, 1.4, nvars)


def linked_genotypes(rng, sizes, markers, drift=0.02):
    ancestral, groups = rng.uniform(0.1, 0.5, markers), []
    for size in sizes:
        frequency = rng.beta(ancestral / drift, (1 - ancestral) / drift)
        runs = rng.normal(size=(2, size, markers // 10)).repeat(10, axis=2)
        latent = 0.9 * runs + np.sqrt(0.19) * rng.normal(size=runs.shape)
        groups.append((latent < ndtri(frequency)).sum(axis=0))
    return np.vstack(groups)


@pytest.mark.parametrize(
    "noise", ["gaussian", "t3", "outlying-rows", "multivariate-t4-gaps", "mixed-ar1", "complex"]
)
def test_three_factors_are_counted(noise, rng):
    counts = []
    for _ in range(5):
        loadings, scales = three_factors(rng)
        data = simulate.factor_data(300, loadings, noise=noise, noise_scale=scales, rng=rng)
        counts.append(rmtest.SpikeTest(data, n_resamples=19).fit().n_spikes)
    assert counts.count(3) >= 4


@pytest.mark.parametrize("noise", ["multivariate-t4", "gaussian-gaps", "ma2"])
@pytest.mark.parametrize("shape", [(8000, 50), (2000, 200), (150, 2500)])
def test_large_tables_are_counted(shape, noise, rng):
    loadings, scales = three_factors(rng, shape[1])
    data = simulate.factor_data(shape[0], loadings, noise=noise, noise_scale=scales, rng=rng)
    result = rmtest.SpikeTest(data, alpha=0.005).fit()
    assert result.n_spikes == 3
    assert np.median(result.noise_variance / scales**2) == pytest.approx(1, abs=0.25)


def test_the_table_describes_the_population(rng):
    loadings, scales = three_factors(rng)
    data = simulate.factor_data(300, loadings, noise_scale=scales, rng=rng)
    covariance = loadings @ loadings.T + np.diag(scales**2)
    sd = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    result = rmtest.SpikeTest(data).fit()
    table = result.table.iloc[:3]
    assert ((table["lower"] < values[:-4:-1]) & (values[:-4:-1] < table["upper"])).all()
    sample_values, sample_vectors = np.linalg.eigh(np.corrcoef(data.T))
    np.testing.assert_allclose(table["eigenvalue"], sample_values[:-4:-1])
    np.testing.assert_allclose(table["variance_share"], sample_values[:-4:-1] / 60)
    actual = np.sum(vectors * sample_vectors, axis=0)[:-4:-1] ** 2
    np.testing.assert_allclose(table["overlap"], actual, atol=0.08)
    np.testing.assert_allclose(result.noise_variance, scales**2, rtol=0.3)
    correlations = np.corrcoef(data.T, result.scores.T)[:60, 60:]
    np.testing.assert_allclose(result.loadings, correlations, atol=1e-9)


@pytest.mark.parametrize("shape", [(400, 200), (100, 400)])
def test_the_gaussian_count_debiases(shape, rng):
    results = [
        rmtest.SpikeTest(2 * simulate.spiked(*shape, [12, 6], rng=rng), method="gaussian").fit()
        for _ in range(20)
    ]
    means = pd.concat([result.table[:2] for result in results]).groupby("component").mean()
    np.testing.assert_allclose(means["population_eigenvalue"], [48, 24], rtol=0.1)
    expected = eigenvector_overlap([12, 6], shape[1] / shape[0])
    np.testing.assert_allclose(means["overlap"], expected, atol=0.05)
    assert np.mean([r.noise_variance for r in results]) == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("method", ["gaussian", "parallel", "onatski", "patterson"])
def test_every_method_counts_clear_spikes(method, rng):
    data = simulate.spiked(300, 60, [20, 15], rng=rng)
    assert rmtest.SpikeTest(data, method=method).fit().n_spikes == 2


@pytest.mark.parametrize("groups", [2, 3, 6])
def test_sorting_does_not_hide_groups(groups, rng):
    data = rng.normal(size=(240, 40)) + rng.normal(size=(groups, 40)).repeat(240 // groups, axis=0)
    result = rmtest.SpikeTest(data, alpha=0.01).fit()
    assert (result.n_spikes, result.treatment.memory_order) == (groups - 1, None)


def test_a_regime_shift_is_found_through_memory(rng):
    def count():
        data = simulate.null_data("ar1", 300, 40, rng=rng)
        data[150:] += 2 * rng.normal(size=40)
        return rmtest.SpikeTest(data, alpha=0.01).fit().n_spikes

    assert sum(count() == 1 for _ in range(20)) >= 17


@pytest.mark.parametrize(("sizes", "markers"), [([100], 1000), ([40] * 3, 2000), ([50] * 3, 4000)])
def test_linkage_is_not_population_structure(sizes, markers, rng):
    genotypes = linked_genotypes(rng, sizes, markers)
    result = rmtest.SpikeTest(genotypes, alpha=0.01).fit()
    assert result.treatment.linked_markers
    assert result.n_spikes == len(sizes) - 1
    assert result.scores.shape == (sum(sizes), len(sizes) - 1)
    assert rmtest.TracyWidomTest(genotypes, linked_markers=False).fit().pvalue < 1e-3


@pytest.mark.parametrize("nobs", [2000, 30_000])
def test_planned_gaps_add_no_factor(nobs, rng):
    loadings = np.c_[rng.uniform(0.6, 1.4, 12), 0.7 * rng.normal(size=12)]
    data = simulate.factor_data(nobs, loadings, rng=rng)
    data[np.arange(nobs)[:, None] % 3 == np.arange(12) % 4] = np.nan
    assert rmtest.SpikeTest(data, alpha=0.01).fit().n_spikes == 2


def test_rare_events_that_never_coincide_are_not_structure():
    data = np.zeros((80, 6))
    data[3 * np.arange(6), np.arange(6)] = 1
    assert rmtest.SpikeTest(data).fit().n_spikes == 0


def test_an_exact_fit_ends_the_count(rng):
    data = rng.normal(size=(80, 2)) @ rng.normal(size=(2, 12))
    result = rmtest.SpikeTest(data).fit()
    assert (result.n_spikes, result.at_limit) == (2, False)


def test_a_count_that_is_cut_short_says_so(rng):
    result = rmtest.SpikeTest(simulate.spiked(200, 30, [20, 15, 10], rng=rng), max_spikes=2).fit()
    assert (result.n_spikes, result.at_limit) == (2, True)
    assert "at least 2" in result.methods_sentence()


def test_near_collinearity(rng):
    data = rng.normal(size=(100, 10))
    data[:, 0] = data[:, 1:5].sum(axis=1) / 2 + 0.1 * data[:, 0]
    for options in ({}, {"sigma2": 1}, {"standardize": True}):
        result = rmtest.TracyWidomTest(data, method="gaussian", which="smallest", **options).fit()
        assert result.pvalue < 1e-4
        assert result.statistic < result.critical_values["1%"] < result.critical_values["5%"]


@pytest.mark.parametrize("model", ["multivariate-t4", "ma2"])
@pytest.mark.parametrize("shape", [(200, 50), (3000, 120), (120, 3000)])
def test_marchenko_pastur_sees_dependent_rows(model, shape, rng):
    assert (
        rmtest.MarchenkoPasturTest(simulate.null_data(model, *shape, rng=rng)).fit().pvalue < 0.01
    )


@pytest.mark.parametrize("method", ["robust", "gaussian"])
@pytest.mark.parametrize("shape", [(300, 60), (50, 200), (3000, 120), (120, 3000)])
def test_marchenko_pastur_sets_spikes_aside(shape, method, rng):
    loadings = 0.6 * rng.normal(size=(shape[1], 2))
    data = simulate.factor_data(shape[0], loadings, rng=rng)
    fewer, both = (
        rmtest.MarchenkoPasturTest(data, n_spikes=k, method=method, n_resamples=39).fit()
        for k in (1, 2)
    )
    assert fewer.pvalue < 0.005 < both.pvalue
    assert both.noise_level == pytest.approx(np.mean(1 / data.var(axis=0)), rel=0.08)


def test_sphericity_names_the_part_that_fails(rng):
    noise = simulate.null_data("multivariate-t4", 300, 20, rng=rng)
    unequal = rmtest.SphericityTest(noise * np.linspace(0.7, 1.3, 20)).fit()
    assert unequal.parts["equal variances"] < 1e-3 < unequal.parts["no correlation"]
    correlated = rmtest.SphericityTest(noise + 0.4 * rng.normal(size=(300, 1))).fit()
    assert correlated.parts["no correlation"] < 1e-3 < correlated.parts["equal variances"]
    assert max(unequal.pvalue, correlated.pvalue) < 5e-3


def test_wigner_edge_and_bulk(rng):
    noise = simulate.wigner(120, rng=rng)
    direction = rng.choice([-1, 1], 120)
    spiked = rmtest.WignerTest(noise - 2 * np.outer(direction, direction) / 120).fit()
    assert spiked.table.loc["edge", "pvalue"] < 1e-4
    scales = rng.choice([0.6, 1.3], 120)
    uneven = rmtest.WignerTest(noise * np.outer(scales, scales)).fit()
    assert uneven.table.loc["bulk", "pvalue"] < 1e-4


@pytest.mark.parametrize("shape", [(200, 8), (200, 40), (120, 3000)])
def test_only_the_lasting_factor_persists(shape, rng):
    lasting = rng.normal(size=shape[1])
    first, second = (
        pd.DataFrame(
            simulate.factor_data(shape[0], np.c_[lasting, 0.4 * rng.normal(size=shape[1])], rng=rng)
        )
        for _ in range(2)
    )
    result = rmtest.StabilityTest(first, second.iloc[:, ::-1], n_components=2).fit()
    assert result.table["persists"].tolist() == [True, False]
