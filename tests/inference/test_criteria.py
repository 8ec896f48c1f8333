"""The published criteria, against what other people's code gives on the same tables."""

import numpy as np
import pytest

from rmtest import Spectrum, SpikeTest, compare_counts, simulate
from rmtest.inference import criteria

PEERS = {
    # GCCfactor 1.2.1 and phtt 3.1.2
    "Bai-Ng IC2": [2, 2, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2],
    # pvars 1.1.1
    "Eigenvalue ratio": [1, 1, 2, 1, 2, 2, 1, 1, 2, 2, 2, 2],
    "Growth ratio": [1, 2, 2, 3, 2, 2, 2, 1, 2, 2, 2, 2],
    # GCCfactor and pvars
    "Edge distribution": [3, 3, 2, 3, 3, 2, 3, 2, 2, 2, 2, 2],
    # The reference eigenvalues of EFAtools 0.6.0, up to the first that is not exceeded
    "Empirical Kaiser": [3, 5, 3, 4, 5, 6, 6, 6, 9, 11, 6, 10],
    # psych 2.2.9, which takes no wide table
    "Velicer's MAP": [3, None, 2, 3, None, 2, 3, None, 2, 3, None, 2],
    # screenot 0.0.2
    "ScreeNOT": [2, 3, 2, 3, 2, 2, 2, 2, 2, 2, 2, 2],
}


def table(seed):
    rng = np.random.default_rng(seed)
    n, p, k = [(200, 60, 3), (80, 150, 4), (500, 30, 2)][seed % 3]
    noise = rng.normal(size=(n, p))
    noise += 0.1 * (seed // 3) * np.roll(noise, 1, axis=1)
    return (rng.normal(size=(n, k)) * 0.6 ** np.arange(k)) @ rng.normal(size=(k, p)) * 0.6 + noise


@pytest.mark.parametrize("seed", range(12))
def test_each_count_is_its_peers(seed):
    counts = compare_counts(table(seed), max_count=8, method="patterson").to_frame()["count"]
    expected = {name: found[seed] for name, found in PEERS.items() if found[seed] is not None}
    assert counts[list(expected)].to_dict() == expected


@pytest.mark.parametrize(("seed", "threshold"), [(0, 24.421353), (1, 22.490595), (2, 32.429725)])
def test_the_threshold_of_screenot(seed, threshold):
    data = table(seed)
    squares = Spectrum.from_data(data).correlation_eigenvalues * (len(data) - 1)
    assert criteria.screenot_threshold(squares, *data.shape, 8) == pytest.approx(
        threshold, abs=1e-4
    )


@pytest.mark.parametrize(("seed", "statistic"), [(0, 4.415637), (1, 4.539313), (2, 13.743526)])
def test_the_statistic_of_onatski_is_that_of_factorselect(seed, statistic):
    assert SpikeTest(table(seed), method="onatski").fit().statistic == pytest.approx(statistic)


@pytest.mark.parametrize(("most", "published"), [(1, 4.52), (4, 7.01), (8, 8.59)])
def test_the_critical_values_of_onatski(most, published):
    result = SpikeTest(table(0), method="onatski", max_spikes=most).fit()
    assert result.critical_values["5%"] == pytest.approx(published, rel=0.04)


def test_the_ratios_can_choose_no_factor(rng):
    counts = compare_counts(rng.normal(size=(200, 100))).to_frame()["count"]
    assert counts[["Bai-Ng IC2", "Eigenvalue ratio", "Growth ratio", "ScreeNOT"]].eq(0).all()


def test_a_criterion_that_cannot_run_says_why():
    values = Spectrum.from_data(simulate.spiked(300, 50, [12, 8], rng=0)).correlation_eigenvalues
    compared = compare_counts(Spectrum.from_eigenvalues(values[:20], 50, 300, trace=50))
    counts = compared.to_frame()["count"]
    assert counts.dropna().to_dict() == dict.fromkeys(
        ["rmtest, to keep", "rmtest, detectable", "Edge distribution"], 2
    )
    assert "cut short" in compared.summary().as_latex()


def test_three_variables_and_missing_values(rng):
    data = rng.normal(size=(200, 1)) + rng.normal(size=(200, 3))
    data[:20, 0] = np.nan
    counts = compare_counts(data).to_frame()["count"]
    assert counts[["rmtest, to keep", "Parallel analysis", "Empirical Kaiser"]].eq(1).all()
