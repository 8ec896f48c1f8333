"""The first screen of a report, and its length."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtest import Spectrum, SpikeTest
from rmtest.io import read_table
from rmtest.reporting import Report, report
from rmtest.simulate import factor_data, spiked


def noise(nobs, nvars):
    return np.random.default_rng(0).normal(size=(nobs, nvars))


def as_read(frame):
    return read_table(io.BytesIO(frame.to_csv(index=False).encode()))


def of_count(spikes, notes=()):
    return Report(title="Title", results={"spikes": spikes}, notes=notes, summarised=True)


def checked(found):
    """The opening as one line, once the limits are known to hold."""
    text = found.as_text()
    opening = text.split("\n\n")[1]
    assert len(opening.splitlines()) <= 5
    assert len(text.splitlines()) <= 80
    assert max(map(len, text.splitlines())) <= 78
    return " ".join(opening.split())


@pytest.fixture(scope="module")
def two():
    """A general factor, and one that sets a against b."""
    loadings = np.ones((12, 2))
    loadings[:, 1] = [1.6, -1.3, *[0.6, -0.6] * 5]
    data = pd.DataFrame(factor_data(400, loadings, rng=0), columns=list("abcdefghijkl"))
    return SpikeTest(data).fit()


def test_the_answer_has_the_count_its_share_and_its_variables(two):
    how_many, how_sure, what, _ = of_count(two).answer
    share = two.eigenvalues[:2].sum() / 12
    assert how_many == f"Keep 2 components ({share:.0%} of the variance)."
    assert how_sure.startswith("PC2 clearly stands apart")
    assert what.startswith("PC1 moves all the variables together; PC2 is led by a")
    assert "against b" in what


@pytest.mark.parametrize(
    ("gaps", "words"),
    [
        ([0.001, 0.03, 0.5], "could be 1, as PC2 only just stands apart (p = 0.030)"),
        ([0.001, 0.001, 0.07], "could be 3, as PC3 almost stands apart (p = 0.070)"),
        ([0.001, 0.03, 0.07], "could be 1 to 3"),
    ],
)
def test_a_close_call_gives_the_other_count(two, gaps, words):
    assert words in checked(of_count(replace(two, table=two.table.assign(gap_pvalue=gaps))))


@pytest.mark.parametrize(("gap", "text"), [(1e-6, "< 1e-6"), (5e-5, "< 5e-5"), (2e-4, "= 2.0e-4")])
def test_a_gap_that_has_a_steps_bound_is_a_bound(two, gap, text):
    steps = np.array([1e-10, 1e-6, 0.5])
    table = two.table.assign(pvalue=steps, log_pvalue=np.log(steps), gap_pvalue=[1e-10, gap, 0.5])
    found = of_count(replace(two, table=table.assign(pvalue_is_bound=[True, True, False])))
    assert f"(p {text})" in found.answer[1]
    assert "< 1e-6" in found.as_text().split("\n\n")[2]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    name=st.text(st.characters(max_codepoint=255), max_size=200),
    notes=st.lists(st.integers(1, 300), max_size=40),
)
def test_no_names_or_notes_break_the_limits(two, name, notes):
    named = replace(two, columns=pd.Index([f"{name}{number}" for number in range(12)]))
    checked(of_count(named, tuple(f"{n} {'word ' * words}" for n, words in enumerate(notes))))


def test_notes_that_do_not_fit_are_counted_and_kept_for_the_full_report(two):
    found = of_count(two, ("Short.", "word " * 2000))
    assert "* Short." in found.as_text() and "For 1 more note," in found.as_text()
    assert found.as_text(full=True).count("word") == 2000


def test_many_components_keep_the_limits_and_show_the_boundary():
    data = spiked(900, 200, np.linspace(60, 40, 30), rng=0)
    found = of_count(SpikeTest(data, method="gaussian").fit())
    assert checked(found).startswith("Keep 30 components")
    rows = [line.split()[:2] for line in found.as_text().splitlines()]
    assert ["30", "yes"] in rows and ["31", "no"] in rows


def test_a_diffuse_component_names_no_variable():
    found = of_count(SpikeTest(factor_data(30, 0.3 * noise(6000, 1), rng=1)).fit())
    assert "PC1 is spread over about" in checked(found)


def test_uncorrelated_columns_have_nothing_to_keep_or_to_fear():
    opening = checked(report(np.linalg.qr(noise(60, 6)).Q, n_resamples=19))
    assert opening.startswith("Keep no component") and "Caution" not in opening


def test_a_matrix_cannot_be_checked():
    found = report(Spectrum.from_covariance(np.cov(noise(60, 6).T), 60), n_resamples=19)
    assert "only the rows would show them" in checked(found)


def test_a_gap_that_could_not_be_tested_is_not_called_absent():
    found = report(Spectrum.from_eigenvalues([9, 2], 20, 200, trace=20))
    assert "too few eigenvalues to judge PC1" in checked(found)


@pytest.mark.parametrize(("nobs", "family"), [(5, None), (60, "counts")])
def test_rows_that_went_unchecked_get_no_clean_bill(nobs, family):
    counts = np.random.default_rng(0).poisson(20, (nobs, 20))
    assert "not audited" in checked(report(counts, family=family, n_resamples=19))


def test_levels_are_the_first_caution_from_a_file_or_an_array(two):
    walks = noise(200, 6).cumsum(axis=0)
    notes = as_read(pd.DataFrame(walks).add_prefix("x")).notes
    for found in (of_count(two, notes), report(walks, n_resamples=19)):
        assert "Caution: the series look like levels" in checked(found)


def test_long_format_is_a_caution(two):
    panel = pd.DataFrame(noise(40, 3)).add_prefix("x")
    panel = panel.assign(firm=np.repeat(list("abcd"), 10), year=np.tile(range(2000, 2010), 4))
    notes = as_read(panel).notes
    assert "Caution: the table is in long format" in checked(of_count(two, notes))


def test_depth_is_a_caution():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer(rng.lognormal(0, 0.8, 100), np.ones(30)))
    found = of_count(SpikeTest(counts, family="continuous").fit())
    assert "PC1 follows the row totals" in checked(found)


def test_sorted_groups_give_the_other_count():
    data = noise(60, 100) + np.random.default_rng(1).normal(size=(10, 100)).repeat(6, axis=0)
    other = SpikeTest(data, ordered=False).fit().n_major
    assert f"not a series, keep {other}" in checked(of_count(SpikeTest(data).fit()))


def test_many_sorted_groups_are_not_counted_to_the_end():
    data = noise(120, 200) + np.random.default_rng(1).normal(size=(20, 200)).repeat(6, axis=0)
    result = SpikeTest(data, alpha=0.01).fit()
    assert f"at least {result.n_spikes + 10} detectable components" in " ".join(result.notes)
    assert "not a series, there are more components" in checked(of_count(result))


def test_a_first_component_made_of_three_rows_is_a_caution():
    data = noise(200, 20)
    data[[7, 50, 120]] += 8
    assert "PC1 rests on three rows or fewer" in checked(of_count(SpikeTest(data).fit()))


def test_wild_rows_and_missing_values_are_cautions_and_are_noted_once():
    frame = pd.DataFrame(noise(100, 8)).add_prefix("x")
    frame.iloc[[5, 60, 99]] += 9
    frame.iloc[10:55, 0] = np.nan
    found = report(as_read(frame), n_resamples=19)
    opening, rest = checked(found), found.as_text().split("Other tests")[1].lower()
    assert "3 rows lie far from the rest" in opening and "5.6% of the values" in opening
    assert (rest.count("missing"), rest.count("outlying rows:")) == (1, 1)
