import anndata
import numpy as np
import pytest
from scipy import sparse

from rmtest.compat import scanpy_pca

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")


@pytest.fixture
def adata(rng):
    means = rng.lognormal(0, 0.6, (3, 80))[np.arange(150) % 3] * rng.lognormal(0, 0.4, (150, 1))
    counts = rng.poisson(means)
    counts[7], counts[:, 5] = 0, 0
    made = anndata.AnnData(np.log1p(counts), layers={"counts": sparse.csr_matrix(counts)})
    made.var_names = ["twin", "twin", *made.var_names[2:]]
    made.obs["type"] = np.array(list("abc"))[np.arange(150) % 3]
    return made


def test_the_components_go_where_scanpy_looks(adata, tmp_path):
    result = scanpy_pca(adata, layer="counts")
    assert (result.family, result.n_major) == ("counts", 2)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    stored = anndata.read_h5ad(tmp_path / "cells.h5ad")
    scores, vectors = stored.obsm["X_pca"], stored.varm["PCs"]
    np.testing.assert_allclose(np.delete(scores, 7, axis=0), result.scores.iloc[:, :2])
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(2), atol=1e-9)
    assert not scores[7].any()
    assert not vectors[5].any()
    assert len(stored.uns["pca"]["variance_ratio"]) == 2


def test_no_component_changes_nothing(adata):
    adata.obsm["X_pca"] = np.ones((150, 3))
    with pytest.raises(ValueError, match="no component stands apart"):
        scanpy_pca(adata, layer="counts", exog="type")
    assert adata.obsm["X_pca"].shape == (150, 3)
    with pytest.raises(TypeError, match="must be an AnnData"):
        scanpy_pca(adata.X)
