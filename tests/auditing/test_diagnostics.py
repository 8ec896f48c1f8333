import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rmtest.auditing import diagnose
from rmtest.auditing.excerpt import Excerpt
from rmtest.auditing.features import _skewed_tail, tail_weight
from rmtest.auditing.outliers import outlier_pvalues
from rmtest.simulate import factor_data, null_data
from rmtest.spectrum.sample import as_sample


def flags(data, **options):
    return set(diagnose(data, **options).query("flag").index)


def gaussian(nobs=500, nvars=50, seed=0):
    return np.random.default_rng(seed).normal(size=(nobs, nvars))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("t3", {"heavy tails"}),
        ("multivariate-t4", {"heavy tails", "shared row scale"}),
        ("ar1", {"memory"}),
        ("mixed-units", {"unequal variances"}),
        ("outlying-rows", {"outlying rows"}),
        ("gaussian-gaps", {"missing cells"}),
        ("complex", set()),
    ],
)
def test_a_planted_problem_is_named_and_little_else(model, expected):
    found = [flags(null_data(model, 500, 50, rng=seed)) for seed in range(6)]
    assert all(expected <= named for named in found)
    assert sum(named == expected for named in found) >= 4


@pytest.mark.parametrize("shape", [(200, 10), (40, 100)])
def test_real_components_raise_no_flag(shape):
    loadings = np.random.default_rng(0).normal(size=(shape[1], 2))
    sd = np.sqrt(1 + (loadings**2).sum(axis=1))
    assert sum(bool(flags(factor_data(shape[0], loadings, rng=s) / sd)) for s in range(50)) <= 6


def test_sorted_groups_are_not_memory():
    data = gaussian()
    data[:250] += 1
    assert "memory" not in flags(data)


def test_unordered_rows_have_no_memory():
    row = diagnose(null_data("ar1", 200, 20, rng=0), ordered=False).loc["memory"]
    assert not row["flag"] and np.isnan(row["pvalue"]) and "no order" in row["detail"]


def test_copies_are_flagged_and_do_not_pass_for_memory():
    assert flags(gaussian(250).repeat(2, axis=0)) == {"duplicate rows"}


def test_ties_in_discrete_data_are_chance_but_a_copied_answer_sheet_is_not():
    rng = np.random.default_rng(0)
    latent = 0.8 * rng.normal(size=(500, 1)) + 0.6 * rng.normal(size=(500, 12))
    row = diagnose(np.digitize(latent, [0, 0.7, 1.2, 1.7])).loc["duplicate rows"]
    assert row["statistic"] > 20 and not row["flag"]
    answers = null_data("likert", 500, 50, rng=0)
    answers[9] = answers[400]
    assert "duplicate rows" in flags(answers)


def test_a_cluster_of_wild_rows_cannot_hide_itself():
    data = gaussian()
    data[:40] += 3
    assert diagnose(data).loc["outlying rows", "statistic"] == 40


def test_a_gross_cell_stands_out_from_heavy_tails():
    data = null_data("t5", 500, 20, rng=0)
    data[3, 3] = 1e4
    assert flags(data) == {"heavy tails", "outlying rows"}


def test_outlier_pvalues_match_hotelling_with_each_row_left_out():
    data = gaussian(100, 3) @ [[1, 2, 0], [0, 1, 3], [0, 0, 1]]
    data[0] = [4, 8, 0]
    rest = data[1:]
    step = data[0] - rest.mean(axis=0)
    t2 = step @ np.linalg.solve(np.cov(rest.T), step) * 99 / 100
    expected = 100 * stats.f.sf(t2 * 96 / (3 * 98), 3, 96)
    assert outlier_pvalues(Excerpt.of(as_sample(data)))[0][0] == pytest.approx(expected)


def test_the_kurtosis_law_agrees_with_scipy():
    # SciPy takes a cube root for the same law, which is accurate short of the far tail.
    columns = gaussian(300, 40)
    expected = stats.kurtosistest(columns, alternative="greater").pvalue
    found = [0.8 * tail_weight(column[:, None]).pvalue for column in columns.T]
    np.testing.assert_allclose(found, np.minimum(expected, 0.8), rtol=0.05)
    assert _skewed_tail(np.array(2.0), np.array(1e-3)) == pytest.approx(stats.norm.sf(2), rel=0.01)


def test_gaps_that_follow_another_column_are_named():
    frame = pd.DataFrame(gaussian(300, 4), columns=list("abcd"))
    frame.loc[frame["c"] > 1, "a"] = np.nan
    row = diagnose(frame).loc["missing cells"]
    assert row["pvalue"] < 1e-6 and "column 'a' go with the values of column 'c'" in row["detail"]
    assert "left out" in diagnose(frame, missing="drop").loc["missing cells", "detail"]


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 99), st.sampled_from([1e-100, 1.0, 1e100]), st.booleans())
def test_units_shifts_and_column_order_change_nothing(seed, unit, wide):
    data = null_data("multivariate-t4", *((30, 60) if wide else (120, 9)), rng=seed)
    order = np.random.default_rng(seed).permutation(data.shape[1])
    moved = diagnose((data[:, order] + 1e8) * unit)
    np.testing.assert_allclose(moved["pvalue"], diagnose(data)["pvalue"], rtol=1e-3)
