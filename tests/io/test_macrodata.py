import numpy as np
import pytest

from rmtest.io import example


def test_the_example_is_changes_with_no_redundant_column():
    data = example().data
    assert data.notna().all(axis=None)
    assert np.linalg.eigvalsh(data.corr())[0] > 0.02
    assert max(column.autocorr() for _, column in data.items()) < 0.7
    assert data.loc["2009-07-01", "realgdp"] == pytest.approx(100 * np.log(12990.341 / 12901.504))
