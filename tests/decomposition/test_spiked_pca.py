import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from rmtest import SpikeTest, simulate
from rmtest.decomposition import SpikedPCA


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_transformer():
    check_estimator(SpikedPCA())


def test_it_keeps_the_major_components(rng):
    frame = pd.DataFrame(simulate.spiked(200, 30, [12, 7], rng=rng)).add_prefix("x").assign(x3=1.0)
    pca = SpikedPCA().set_output(transform="pandas")
    scores, result = pca.fit_transform(frame), SpikeTest(frame).fit()
    assert pca.n_components_ == result.n_major == 2
    assert list(scores) == ["spikedpca0", "spikedpca1"]
    np.testing.assert_allclose(scores, result.scores, atol=1e-9)
    standard = ((frame - frame.mean()) / frame.std()).fillna(0)
    np.testing.assert_allclose(standard @ pca.components_.T, scores, atol=1e-9)


def test_a_search_over_a_pipeline_with_missing_values(rng):
    factors = rng.normal(size=(150, 2))
    data = factors @ rng.normal(size=(2, 40)) + rng.normal(size=(150, 40))
    data[rng.random(data.shape) < 0.05] = np.nan
    pipeline = make_pipeline(SpikedPCA(), LinearRegression())
    search = GridSearchCV(pipeline, {"spikedpca__alpha": [0.01, 0.05]}, cv=2)
    assert search.fit(data, factors @ [1, -2]).best_score_ > 0.9


def test_noise_gives_later_steps_a_column(rng):
    noise = rng.normal(size=(100, 10))
    pca = SpikedPCA(alpha=1e-4).fit(noise)
    assert (pca.n_components_, pca.transform(noise).shape) == (0, (100, 1))
    assert SpikedPCA(alpha=1e-4, min_components=0).fit_transform(noise).shape == (100, 0)


def test_sparse_counts(rng):
    means = rng.lognormal(0, 0.6, (3, 80))[np.arange(150) % 3] * rng.lognormal(0, 0.4, (150, 1))
    scores = SpikedPCA(family="counts").fit_transform(sparse.csr_array(rng.poisson(means)))
    assert scores.shape == (150, 2)
