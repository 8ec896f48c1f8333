import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rmtest
from rmtest import simulate

MODELS = ["gaussian", "multivariate-t4-gaps", "ma2", "likert", "complex"]
SCALE_FREE = [
    rmtest.TracyWidomTest,
    rmtest.SpikeTest,
    rmtest.IndependenceTest,
    rmtest.MarchenkoPasturTest,
]
cases = given(
    test=st.sampled_from(SCALE_FREE),
    model=st.sampled_from(MODELS),
    shape=st.sampled_from([(60, 8), (30, 45)]),
    seed=st.integers(0, 1000),
)


def outcome(test, data, **options):
    result = test(data, n_resamples=19, **options).fit()
    return pytest.approx((result.statistic, result.log_pvalue), rel=2e-3, abs=2e-3)


@cases
@settings(max_examples=30)
def test_units_shifts_and_column_order(test, model, shape, seed):
    rng = np.random.default_rng(seed)
    data = simulate.null_data(model, *shape, rng=rng)
    expected = outcome(test, data).expected
    assert outcome(test, data * 10.0 ** rng.integers(-150, 151, shape[1])) == expected
    assert outcome(test, data + 1e8) == expected
    assert outcome(test, data[:, rng.permutation(shape[1])]) == expected


@pytest.mark.parametrize("scale", [1e-150, 1e150])
@pytest.mark.parametrize(
    "test", [*SCALE_FREE, rmtest.SphericityTest], ids=lambda test: test.__name__
)
def test_every_method_at_extreme_scales(test, scale, rng):
    data = simulate.spiked(40, 6, [2.5], rng=rng)
    for method in test.methods:
        assert (
            outcome(test, data * scale, method=method)
            == outcome(test, data, method=method).expected
        )


@pytest.mark.parametrize("shape", [(2000, 160), (160, 2000)])
def test_large_tables_ignore_units_and_shifts(shape, rng):
    data = simulate.spiked(*shape, [40], rng=rng) / np.sqrt(rng.chisquare(4, (shape[0], 1)))
    expected = rmtest.SpikeTest(data).fit().table
    for changed in (data * 10.0 ** rng.integers(-150, 151, shape[1]), data + 1e8):
        table = rmtest.SpikeTest(changed).fit().table
        np.testing.assert_allclose(table.astype(float), expected.astype(float), rtol=1e-3)


def test_results_repeat_for_any_workers_and_leave_the_data_alone(rng):
    data = simulate.null_data("multivariate-t4-gaps", 80, 20, rng=rng)
    before = data.copy()
    inputs = [(data, None), (data, 2), (rmtest.Spectrum.from_data(data), None)]
    results = {tuple(rmtest.TracyWidomTest(x, n_resamples=200, n_jobs=j).fit()) for x, j in inputs}
    assert len(results) == 1
    assert rmtest.TracyWidomTest(data, n_resamples=200, rng=1).fit().pvalue != results.pop()[1]
    np.testing.assert_array_equal(data, before)
    assert data.flags.writeable


@given(seed=st.integers(0, 1000), spike=st.floats(1, 3))
@settings(max_examples=25)
def test_critical_values_agree_with_the_pvalue(seed, spike):
    data = simulate.spiked(60, 10, [spike], rng=seed)
    for method in ("robust", "gaussian"):
        result = rmtest.TracyWidomTest(data, method=method).fit()
        for level, value in result.critical_values.items():
            assert (result.statistic > value) == (result.pvalue <= float(level[:-1]) / 100)


@given(
    seed=st.integers(0, 10_000),
    nobs=st.integers(3, 14),
    nvars=st.integers(2, 9),
    model=st.sampled_from(["gaussian", "poisson", "cauchy", "gaussian-gaps", "ma2"]),
)
@settings(max_examples=60)
def test_tiny_tables_give_a_pvalue_or_a_clear_error(seed, nobs, nvars, model):
    data = simulate.null_data(model, nobs, nvars, rng=seed)
    data[:, 1] += (seed % 2) * 3 * data[:, 0]
    try:
        spectrum = rmtest.Spectrum.from_data(data)
    except ValueError as error:
        assert "needed" in str(error)
        return
    for test in [*SCALE_FREE, rmtest.SphericityTest]:
        result = test(spectrum, n_resamples=19).fit()
        assert 0 < result.pvalue <= 1
        assert np.isfinite(result.statistic)
