"""The components that stand apart from the bulk."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rmtest
from rmtest import Spectrum, SpikeTest, graphics, simulate
from rmtest.inference.spikes.gaps import View, gap_test
from rmtest.reporting import results_table
from rmtest.simulate.nulls import autoregress


def correlated_noise(rng):
    """Three factors, and noise that takes a quarter of each neighbour."""
    noise = rng.normal(size=(200, 100))
    noise = noise + 0.25 * (np.roll(noise, 1, axis=1) + np.roll(noise, -1, axis=1))
    return rng.normal(size=(200, 3)) @ rng.normal(0, 0.6, (3, 100)) + noise


@pytest.fixture(scope="module")
def data():
    return correlated_noise(np.random.default_rng(0))


@pytest.fixture(scope="module")
def result(data):
    return SpikeTest(data).fit()


def genotypes(rng, people, markers, linkage):
    latent = autoregress(rng.normal(size=(markers, 2, people)), linkage)
    return (latent < rng.uniform(-1, 1, (markers, 1, 1))).sum(axis=1).T.astype(float)


def plink_eigenvalues(rng, missing, markers=5000, linkage=0.0):
    """Those of a relationship matrix that averages each pair over the markers that both have."""
    values = genotypes(rng, 200, markers, linkage)
    seen = rng.random(values.shape) >= missing
    mean = (values * seen).sum(axis=0) / seen.sum(axis=0)
    standard = (values - mean) / np.sqrt(mean * (1 - mean / 2)) * seen
    return np.linalg.eigvalsh(standard @ standard.T / (1.0 * seen @ seen.T))[::-1]


def test_correlated_noise_is_detected_but_not_kept(result):
    assert result.n_major == 3
    assert result.n_spikes > 15
    gaps = result.table["gap_pvalue"]
    assert list(gaps <= 0.05) == [True] * 3 + [False] * (len(gaps) - 3)
    assert (gaps >= result.table["pvalue"]).all()


def test_a_matrix_and_the_leading_eigenvalues_give_the_same_count(data):
    matrix = np.corrcoef(data.T)
    leading = np.linalg.eigvalsh(matrix)[::-1][:20]
    for spectrum in (
        Spectrum.from_covariance(matrix, 200),
        Spectrum.from_eigenvalues(leading, 100, 200, trace=100),
        Spectrum.from_eigenvalues(leading, 100, trace=100),
    ):
        assert SpikeTest(spectrum, max_spikes=8).fit().n_major == 3


@pytest.mark.parametrize("shape", [(300, 3), (300, 4), (40, 100_000)])
def test_any_number_of_variables(shape, rng):
    data = rng.normal(size=(shape[0], 1)) * rng.uniform(0.7, 1, shape[1]) + rng.normal(size=shape)
    assert SpikeTest(data, n_resamples=39).fit().n_major == 1


@pytest.mark.parametrize("nvars", [12, 150])
def test_the_gap_test_holds_its_level_in_correlated_noise(nvars, rng):
    def rejects():
        values = np.linalg.eigvalsh(np.cov(autoregress(rng.normal(size=(nvars, 200)), 0.3)))[::-1]
        view = View(values, 199, nvars, 1)
        return min(gap_test(view, number).pvalue for number in range(1, 7)) <= 0.05

    assert 2 <= sum(rejects() for _ in range(200)) <= 24


def test_dosages_of_one_population_keep_nothing(rng):
    markers = rng.binomial(2, rng.uniform(0.2, 0.8, 100), (60, 100)).repeat(10, axis=1)
    dosages = (markers + 0.05 * rng.normal(size=(60, 1000))).clip(0, 2)
    result = SpikeTest(dosages, max_spikes=8).fit()
    assert (result.n_major, result.n_spikes) == (0, 8)


@pytest.mark.parametrize("damage", [{"missing": 0.05}, {"missing": 0, "linkage": 0.5}])
def test_the_short_list_of_plink_shows_no_structure(damage, rng):
    def count():
        values = plink_eigenvalues(rng, markers=2000, **damage)
        return SpikeTest(Spectrum.from_eigenvalues(values[:10], 200, 2000, values.sum())).fit()

    assert sum(count().n_spikes > 0 for _ in range(20)) <= 3


def test_a_list_too_short_for_a_gap_is_refused(rng):
    with pytest.raises(ValueError, match="list 20 or more"):
        SpikeTest(Spectrum.from_eigenvalues([1.5, 1.4], 200, 5000, 210)).fit()


def test_the_whole_list_of_plink_may_end_below_zero(rng):
    values = plink_eigenvalues(rng, missing=0.1)
    assert values[-1] < -0.1 * values.mean()
    assert SpikeTest(Spectrum.from_eigenvalues(values, 200, 5000)).fit().n_major == 0


def test_intervals_do_not_depend_on_max_spikes(data, result):
    columns = ["population_eigenvalue", "lower", "upper", "gap_pvalue"]
    for most in (3, 8):
        table = SpikeTest(data, max_spikes=most).fit().table
        pd.testing.assert_frame_equal(table[columns][:3], result.table[columns][:3])
    major = result.table.iloc[:3]
    assert (major["upper"] < 1.5 * major["lower"]).all()
    assert (major["lower"] < major["eigenvalue"]).all()
    assert result.table["lower"].iloc[3:].isna().all()


def test_a_gap_beyond_max_spikes_is_reported_as_a_bound(rng):
    result = SpikeTest(simulate.spiked(400, 80, [20] * 6, rng=rng), max_spikes=3).fit()
    assert (result.n_major, result.at_limit) == (3, True)
    assert "at least 3 components" in result.methods_sentence()


def test_a_pair_of_series_is_named_and_not_kept(rng):
    data = rng.normal(size=(3000, 30)) + 0.5 * rng.normal(size=(3000, 1))
    data[:, 7] = data[:, 3] + 0.2 * rng.normal(size=3000)
    result = SpikeTest(pd.DataFrame(data).add_prefix("s")).fit()
    assert (result.n_major, result.n_spikes) == (1, 2)
    assert result.table["effective_variables"].iloc[0] > 25
    assert result.table["effective_variables"].iloc[1] < 3
    (note,) = (note for note in result.notes if "rest on" in note)
    assert {"PC2", "'s3'", "'s7'"} <= set(note.replace(",", "").rstrip(".").split())


def test_two_relatives_are_named_and_not_kept(rng):
    data = genotypes(rng, 60, 3000, 0)
    data[41] = np.where(rng.random(3000) < 0.8, data[5], data[41])
    result = SpikeTest(pd.DataFrame(data, [f"p{i}" for i in range(60)]), ordered=False).fit()
    assert (result.n_major, result.n_spikes) == (0, 1)
    assert result.table["effective_rows"].iloc[0] < 3
    assert any("'p5'" in note and "'p41'" in note for note in result.notes)


def test_missing_blocks_make_no_component_of_their_own(rng):
    data = rng.normal(size=(400, 2)) @ rng.normal(size=(2, 60)) + rng.normal(size=(400, 60))
    data[:200, :30] = np.nan
    assert SpikeTest(data).fit().n_major == 2


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_units_order_and_shifts_change_no_gap(seed):
    rng = np.random.default_rng(seed)
    data = simulate.spiked(120, 20, [8, 5], rng=rng)
    changed = (data * rng.lognormal(0, 3, 20) + rng.normal(size=20))[:, rng.permutation(20)]
    first, second = (SpikeTest(x).fit().table["gap_pvalue"] for x in (data, changed))
    np.testing.assert_allclose(np.log(first), np.log(second), atol=0.05)


def test_the_number_to_keep_comes_first(result):
    lines = result.summary().as_text().splitlines()
    assert lines[2].startswith("Components to keep:  3 ")
    assert lines[3].startswith(f"Further detectable:  {result.n_spikes - 3}")
    assert sum(line[:1].isdigit() for line in lines) == 6 + 3
    assert result.methods_sentence().startswith("We kept 3 components")
    table = results_table([result, rmtest.TracyWidomTest(simulate.spiked(50, 5, [3], rng=0)).fit()])
    assert table.table["n_major"].iloc[0] == 3
    assert str(table).index("Components to keep") < str(table).index("Statistic")


@pytest.mark.parametrize("factors", [True, False])
def test_the_band_of_the_scree_plot_agrees_with_the_test(factors, result, rng):
    result = result if factors else SpikeTest(rng.normal(size=(100, 30))).fit()
    ax = graphics.plot_scree(result, graphics.detached_axes())
    (band,) = ax.patches
    assert (ax.lines[0].get_ydata() > band.get_y() + band.get_height() + 1e-9).sum() == 3 * factors
    labels = " ".join(text.get_text() for text in ax.get_legend().get_texts())
    assert (f"Further detectable ({result.n_spikes - 3})" in labels) == factors


def test_the_loadings_plot_names_the_largest_of_many(data):
    result = SpikeTest(pd.DataFrame(data).add_prefix("v"), max_spikes=4).fit()
    texts = graphics.plot_loadings(result, graphics.detached_axes()).texts
    named = [text.get_text().split()[1] for text in texts]
    assert named == list(result.loadings.abs().idxmax()[:3])


def test_people_sorted_by_population_do_not_widen_the_interval(rng):
    frequencies = rng.uniform(0.2, 0.8, 1000) + rng.normal(0, 0.08, (2, 1000))
    data = rng.binomial(2, frequencies.clip(0.05, 0.95).repeat([80, 20], axis=0))
    tables = [SpikeTest(x, linked_markers=True).fit().table for x in (data, rng.permutation(data))]
    widths = [table["upper"].iloc[0] / table["lower"].iloc[0] for table in tables]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)
