"""Kinds of real data on which a default is easily wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtri

import rmtest
from rmtest import IndependenceTest, Spectrum, SpikeTest, TracyWidomTest
from rmtest.simulate import TRAITS, composed_null
from rmtest.simulate.nulls import autoregress


def assert_holds_its_level(draw, runs, test=TracyWidomTest):
    """No excess of rejections, no tiny p-value, and not every p-value large."""
    pvalues = np.array([draw(np.random.default_rng(seed), test) for seed in range(runs)])
    assert (pvalues <= 0.05).sum() <= stats.binom.isf(0.002, runs, 0.05)
    assert 1e-4 < pvalues.min() < 0.7


def pvalue(test, data, **options):
    # With dates, a test spends no time on its answer for rows that are only sorted.
    dated = pd.DataFrame(data, pd.DatetimeIndex(np.arange(len(data))))
    return test(dated, n_resamples=19, **options).fit().pvalue


def share_of(true, found):
    """The share of the span of `true` that lies in the span of `found`."""
    true, found = np.linalg.qr(true).Q, np.linalg.qr(found).Q
    return np.sum((true.T @ found) ** 2) / true.shape[1]


def linked_markers(rng, people, markers):
    runs = rng.normal(size=(2, people, markers // 10)).repeat(10, axis=2)
    latent = 0.9 * runs + np.sqrt(0.19) * rng.normal(size=runs.shape)
    return (latent < ndtri(rng.uniform(0.1, 0.5, markers))).sum(axis=0)


def test_a_missing_block():
    def draw(rng, test):
        data = rng.normal(size=(250, 1250))
        data[:125, :625] = np.nan
        return pvalue(test, data)

    assert_holds_its_level(draw, 8)


def test_late_starts():
    def draw(rng, test):
        data = rng.normal(size=(1000, 400))
        data[:, :200][np.arange(1000)[:, None] < rng.integers(990, size=200)] = np.nan
        return pvalue(test, data)

    assert_holds_its_level(draw, 6)


def test_unequal_skewness():
    def draw(rng, test):
        mean = np.outer(rng.lognormal(0, 0.4, 500), rng.lognormal(-2, 1, 300))
        return pvalue(test, (rng.poisson(mean) - mean) / np.sqrt(mean))

    assert_holds_its_level(draw, 12)


def test_dependence_in_one_stretch():
    def draw(rng, test):
        data = rng.normal(size=(10_000, 120))
        data[500:2300] = autoregress(data[500:2300], 0.8)
        return pvalue(test, data)

    assert_holds_its_level(draw, 4)


def test_overlapping_sums():
    def draw(rng, test):
        shocks = rng.normal(size=(64, 300))
        return pvalue(test, sum(shocks[lag : lag + 60] for lag in range(5)))

    assert_holds_its_level(draw, 30, IndependenceTest)


def test_fixed_effects():
    def draw(rng, test):
        data = rng.normal(size=(100, 10))
        data -= data.mean(axis=0)
        result = test(data - data.mean(axis=1, keepdims=True), n_resamples=19).fit()
        assert result.treatment.fixed_row_sums
        return result.pvalue

    assert_holds_its_level(draw, 40, IndependenceTest)


@pytest.mark.parametrize("decimals", [15, 2])
def test_a_computed_column_is_named_and_not_counted(decimals, rng):
    items = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 20)) + rng.normal(size=(300, 20))
    frame = pd.DataFrame(items).assign(mean=items.mean(axis=1).round(decimals))
    result = SpikeTest(frame, alpha=0.01).fit()
    assert (result.n_spikes, result.treatment.computed_columns) == (2, ("mean",))
    assert "'mean'" in result.methods_sentence()
    correlations = result.scores.corrwith(frame["mean"])
    np.testing.assert_allclose(result.loadings.loc["mean"], correlations, atol=0.01)


def test_the_total_of_a_subscale_is_the_column_set_aside(rng):
    frame = pd.DataFrame(
        rng.normal(size=(400, 12)) + rng.normal(size=(400, 1)) * [2, -2, *[1] * 10]
    )
    frame.insert(0, "total", frame[0] + frame[1] + frame[2])
    result = SpikeTest(frame, alpha=0.01).fit()
    assert (result.n_spikes, result.treatment.computed_columns) == (1, ("total",))


def test_a_strong_correlation_is_not_a_computed_column(rng):
    data = rng.normal(size=(200, 8))
    data[:, 1] = data[:, 0] + 0.1 * data[:, 1]
    result = IndependenceTest(data).fit()
    assert result.pvalue < 1e-4
    assert not result.treatment.computed_columns


def test_clustered_rows_in_any_order(rng):
    schools = np.arange(60).repeat(25)
    data = np.sqrt(0.3) * rng.normal(size=(60, 40))[schools] + np.sqrt(0.7) * rng.normal(
        size=(1500, 40)
    )
    assert SpikeTest(data, ordered=False, max_spikes=9, n_resamples=19).fit().n_spikes == 9
    order = rng.permutation(1500)
    results = [
        SpikeTest(data[at], groups=schools[at], alpha=0.01).fit() for at in (slice(None), order)
    ]
    assert [result.n_spikes for result in results] == [0, 0]
    weak = data + rng.normal(size=(1500, 1)) * rng.normal(0, 0.15, 40)
    assert SpikeTest(weak, groups=schools, alpha=0.01).fit().n_spikes == 1


def test_sorted_groups_get_both_answers(rng):
    data = rng.normal(size=(60, 100)) + rng.normal(size=(10, 100)).repeat(6, axis=0)
    assert SpikeTest(data, ordered=False, alpha=0.01).fit().n_spikes == 9
    result = SpikeTest(data, alpha=0.01).fit()
    text = " ".join(result.summary().as_text().split())
    assert result.n_spikes == 0
    assert "9 components: set ordered=False" in text
    assert "groups=" in text


def test_coding_changes_nothing(rng):
    latent = rng.normal(size=(150, 20)).repeat(10, axis=1) + rng.normal(size=(150, 200))
    zero_one, signs = (TracyWidomTest(x).fit() for x in (latent > 0, np.sign(latent)))
    assert zero_one.pvalue == pytest.approx(signs.pvalue, rel=1e-3)
    assert signs.pvalue < 1e-9
    assert zero_one.statistic == pytest.approx(signs.statistic, rel=1e-3)
    markers = linked_markers(rng, 60, 400)
    counted, centred = (TracyWidomTest(x).fit() for x in (markers, 1 - markers))
    assert counted.treatment.linked_markers
    assert counted.treatment == centred.treatment


def test_a_covariate_keeps_linkage_as_noise():
    def draw(rng, test):
        return pvalue(test, linked_markers(rng, 80, 1000), exog=rng.normal(size=80))

    assert_holds_its_level(draw, 10)


@pytest.mark.parametrize("missing", [0, 0.02])
def test_markers_in_full_linkage(missing):
    def draw(rng, test):
        markers = rng.binomial(2, 0.3, (60, 100)).repeat(5, axis=1)
        return pvalue(test, np.where(rng.random(markers.shape) < missing, np.nan, markers))

    assert_holds_its_level(draw, 10)


def test_the_order_of_calls_changes_nothing(rng):
    data = rng.normal(size=(3000, 120)) + rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 120))
    before, spectrum = IndependenceTest(data).fit(), Spectrum.from_data(data)
    SpikeTest(spectrum).fit()
    assert tuple(IndependenceTest(spectrum).fit()) == tuple(before)


def test_n_resamples_is_honoured_at_every_size(rng):
    spectrum = Spectrum.from_data(rng.normal(size=(250, 1250)))
    few, more = (TracyWidomTest(spectrum, n_resamples=count).fit() for count in (19, 99))
    assert (few.null_law, more.null_law) == ("19 random sign flips", "99 random sign flips")
    assert few.pvalue != more.pvalue


@pytest.mark.parametrize("noise", ["wild rows", "autoregression"])
def test_the_loadings_are_those_of_the_tested_components(noise, rng):
    loadings, errors = 0.35 * rng.normal(size=(60, 2)), rng.normal(size=(300, 60))
    if noise == "wild rows":
        errors[:6] *= 10
    else:
        errors = 0.7 * autoregress(errors, 0.95) / np.sqrt(1 - 0.95**2)
    data = rng.normal(size=(300, 2)) @ loadings.T + errors
    result = SpikeTest(data, alpha=0.01).fit()
    assert (result.n_spikes, result.matches_pca) == (2, False)
    assert share_of(loadings, result.loadings) > 0.8
    np.testing.assert_allclose(result.eigenvalues, np.linalg.eigvalsh(np.corrcoef(data.T))[::-1])
    assert "not the real ones" in " ".join(result.notes)


def test_a_wild_row_hides_no_factor(rng):
    data = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 30)) + rng.normal(size=(500, 30))
    clean = SpikeTest(data, alpha=0.01).fit()
    data[5] = 9999999
    result = SpikeTest(data, alpha=0.01).fit()
    assert result.n_spikes == 3
    np.testing.assert_allclose(result.loadings, clean.loadings, atol=0.05)


def test_the_filter_of_quarterly_series_is_short():
    assert SpikeTest(rmtest.io.example().data).fit().treatment.memory_order <= 12


def test_thinning_may_leave_a_column_empty(rng):
    data = rng.normal(size=(204, 200)).cumsum(axis=0)
    data = data[4:] - data[:-4]
    data[::4, 7] = np.nan
    result = TracyWidomTest(data).fit()
    assert result.treatment.stride == 4
    assert result.pvalue > 0.01


def test_few_rows_vouch_for_no_tiny_pvalue(rng):
    def tested(nobs):
        noise = rng.normal(size=(nobs, 1500))
        return TracyWidomTest(
            noise + np.outer(rng.normal(size=nobs), rng.normal(size=1500) / nobs**0.5)
        ).fit()

    few, many = tested(20), tested(200)
    assert few.statistic > 20
    assert 1e-4 < few.pvalue < 0.01
    assert many.pvalue < 1e-4


def test_markers_in_full_linkage_with_missing_values(rng):
    def pvalue():
        markers = rng.binomial(2, 0.3, (60, 100)).repeat(5, axis=1).astype(float)
        markers[rng.random(markers.shape) < 0.02] = np.nan
        return TracyWidomTest(markers, n_resamples=19).fit().pvalue

    assert np.mean([pvalue() for _ in range(10)]) > 0.35


def test_a_season_in_a_short_wide_table(rng):
    data = autoregress(rng.normal(size=(60, 600)), 0.5, lag=12)[-21:]
    assert TracyWidomTest(data, n_resamples=19).fit().treatment.memory_order == 12


@pytest.mark.parametrize(
    ("shape", "traits"),
    [
        ((80, 12), {"columns": "pearson residuals", "variances": "cauchy rows"}),
        ((25, 300), {"columns": "lognormal", "dependence": "random walks"}),
    ],
    ids=["sparse columns with a shared scale", "skewed random walks"],
)
def test_skewed_noise_holds_its_level(shape, traits, rng):
    plain = {name: values[0] for name, values in TRAITS.items()}
    nulls = (composed_null(rng=rng, shape=shape, **plain | traits) for _ in range(60))
    pvalues = [IndependenceTest(null.data, n_resamples=39).fit().pvalue for null in nulls]
    assert np.mean(np.array(pvalues) <= 0.025) < 0.1


def test_a_total_is_told_from_its_larger_term(rng):
    def named():
        data = rng.normal(size=(300, 1)) * [1, -1, 1, 1, 1] + rng.normal(size=(300, 5))
        data[:, 1] *= 5
        data = np.c_[data[:, :2].sum(axis=1), data]
        return TracyWidomTest(data, n_resamples=19).fit().treatment.computed_columns

    assert {named() for _ in range(10)} == {(0,)}


def test_a_wild_cell_takes_no_factor_from_the_marchenko_pastur_test(rng):
    def pvalue():
        data = 3 * rng.normal(size=(800, 3)) @ rng.normal(size=(3, 10))
        data += rng.standard_cauchy(data.shape)
        return rmtest.MarchenkoPasturTest(data, n_spikes=3).fit().pvalue

    assert min(pvalue() for _ in range(12)) > 1e-4


@pytest.mark.parametrize("n_items", [6, 40])
def test_centred_answers_lose_only_the_repeats_that_are_not_chance(n_items, rng):
    answers = rng.binomial(2, 0.3, (3000, n_items))[np.r_[:3000, :50, :5]]
    centred = answers - answers.mean(axis=1, keepdims=True)
    assert TracyWidomTest(centred).fit().treatment.n_repeats == 55 * (n_items == 40)


def test_a_subtotal_is_found_where_few_rows_are_complete(rng):
    data = rng.normal(size=(8000, 40))
    data[rng.random(data.shape) < 0.1] = np.nan
    result = TracyWidomTest(np.c_[data, data[:, :3].sum(axis=1)]).fit()
    assert result.treatment.computed_columns == (40,)
    assert result.pvalue > 1e-3


def test_a_long_narrow_table_of_dependent_counts(rng):
    traits = {name: values[0] for name, values in TRAITS.items()}
    traits |= {"columns": "sparse counts", "dependence": "one stretch"}
    data = [composed_null(rng=rng, shape=(6000, 8), **traits).data for _ in range(20)]
    assert sum(pvalue(IndependenceTest, each) <= 0.05 for each in data) <= 4


def test_cauchy_columns_are_not_taken_for_dependent_rows(rng):
    data = rng.standard_cauchy((2000, 30))
    assert TracyWidomTest(data).fit().treatment.memory_order is None
    assert TracyWidomTest(data + 1.5 * rng.normal(size=(2000, 1))).fit().pvalue < 0.001


def test_a_season_does_not_make_many_variances_differ(rng):
    data = autoregress(rng.normal(size=(460, 1500)), 0.7, lag=12)[60:]
    assert pvalue(rmtest.SphericityTest, data) > 1e-4


def test_short_rows_of_heavy_tails_are_no_common_volatility(rng):
    def pvalue():
        data = rng.lognormal(0, 1.5, (40, 60))
        data[:20, :36] = np.nan
        return rmtest.MarchenkoPasturTest(data, n_spikes=1, n_resamples=39).fit().pvalue

    assert sum(pvalue() <= 0.05 for _ in range(60)) <= 8


def test_a_wild_cell_that_centring_spread_over_its_row(rng):
    def pvalue():
        data = rng.standard_cauchy((1200, 24))
        data[600, 3] = 1e6
        return rmtest.MarchenkoPasturTest(data - data.mean(axis=1, keepdims=True)).fit().pvalue

    assert min(pvalue() for _ in range(6)) > 1e-3
