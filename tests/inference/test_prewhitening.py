"""The filter for dependent rows, and the nulls on which its errors would pass for components."""

import numpy as np
import pytest

import rmtest
from rmtest.inference.base import component_model
from rmtest.inference.calibration import Resampling
from rmtest.inference.noise.prewhiten import Filter
from rmtest.simulate import TRAITS, composed_null
from rmtest.simulate.ensembles import gaussian_entries
from rmtest.tools.blocks import BlockTable


def block_of(values):
    kind = "c8" if np.iscomplexobj(values) else "f4"
    (block,) = BlockTable.of(values, False, lambda block: block.values.astype(kind)).blocks
    return block


def null_model(rng, shape, **traits):
    """A null with these traits and no other, and the default's model of it."""
    plain = {name: values[0] for name, values in TRAITS.items()}
    null = composed_null(rng=rng, shape=shape, **plain | traits)
    spectrum = rmtest.Spectrum.from_data(null.data, exog=null.exog, groups=null.groups)
    return null, component_model(spectrum, True, None)


def rejections(rng, runs, shape, **traits):
    cases = (null_model(rng, shape, **traits) for _ in range(runs))
    return sum(model.largest(x.n_factors, Resampling(19)).pvalue <= 0.05 for x, model in cases)


@pytest.mark.parametrize("more", [False, True])
def test_differences_predict_a_missing_cell_by_its_neighbour(more, rng):
    values = rng.normal(size=(200, 3))
    values[:2, 0] = values[5:8, 1] = values[-1, 1] = np.nan
    values[100 : 100 + 60 * more, 2] = np.nan
    block = block_of(values)
    assert block.missing.are_few != more
    filled = Filter.differences(200).filled(block, block.values.copy())
    expected = [values[2, 0], values[4, 1], values[-2, 1]]
    np.testing.assert_allclose(filled[[0, 7, -1], [0, 1, 1]], expected, rtol=1e-4)


@pytest.mark.parametrize("beta", [1, 2])
def test_missing_cells_are_predicted_as_by_a_loop_over_the_rows(beta, rng):
    values = gaussian_entries(rng, (40, 5), beta)
    missing = rng.random(values.shape) < 0.3
    missing[0], missing[10:25, 1], missing[30:, 2] = False, True, True
    coefficients = np.vstack([np.full(40, 2.0), 0.5 * gaussian_entries(rng, (3, 40), beta)])
    block = block_of(np.where(missing, np.nan, values))
    for row in range(1, 40):
        lags = np.arange(1, min(row, 3) + 1)
        predicted = -coefficients[lags, row] @ values[row - lags] / coefficients[0, row]
        values[row] = np.where(missing[row], predicted, values[row])
    filled = Filter(coefficients).filled(block, block.values.copy())
    np.testing.assert_allclose(filled, values, atol=1e-5)


def test_wide_overlapping_sums_with_a_missing_block(rng):
    traits = {"dependence": "overlapping sums", "missing": "blocks", "design": "regressors"}
    assert rejections(rng, 16, (30, 1000), **traits) <= 3


def test_random_walks_with_covariates_and_missing_cells(rng):
    traits = {"dependence": "random walks", "missing": "at random", "design": "regressors"}
    assert rejections(rng, 16, (30, 1500), **traits) <= 3


def test_wide_groups_with_wild_rows(rng):
    assert rejections(rng, 24, (40, 1000), design="groups", variances="cauchy rows") <= 4


def test_a_narrow_table_gets_no_long_echo_of_its_wild_rows(rng):
    traits = {"dependence": "one stretch", "variances": "cauchy rows"}
    orders = [null_model(rng, (2000, 6), **traits)[1].step(0).normalized.order for _ in range(8)]
    assert 1 <= np.median(orders) <= 2


def test_factors_that_take_the_drift_do_not_hide_it(rng):
    steps = rng.normal(size=(150, 60))
    steps[[50, 100]] *= 100
    data = steps.cumsum(axis=0) + 25 * rng.normal(size=(150, 2)) @ rng.normal(size=(2, 60))
    model = component_model(rmtest.Spectrum.from_data(data), True, None)
    assert model.step(2).treatment.serially_dependent
    assert model.largest(2, Resampling()).pvalue > 1e-3
