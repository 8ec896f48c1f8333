"""Write the components where scanpy looks for them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rmtest.inference import SpikeResult, SpikeTest
from rmtest.tools.matrix import LabelledMatrix, as_labelled


def scanpy_pca(adata: Any, *, layer: str | None = None, **options: Any) -> SpikeResult:
    """Count an AnnData's components, and store those to keep as ``scanpy.pp.pca`` would.

    It sets ``obsm["X_pca"]``, ``varm["PCs"]`` and ``uns["pca"]``, replacing any that are there. A
    cell or a gene that was left out gets zeros. If no component stands apart, it raises an error
    and changes nothing.

    Parameters
    ----------
    adata : AnnData
    layer : str, optional
        Use this layer, and not `X`. Raw counts are best.
    **options
        As for `rmtest.SpikeTest`. `exog` and `groups` may name columns of `obs`.

    Returns
    -------
    SpikeResult

    Examples
    --------
    >>> from anndata import AnnData
    >>> from rmtest.simulate import spiked
    >>> adata = AnnData(spiked(200, 30, [12, 7], rng=0))
    >>> scanpy_pca(adata).n_major, adata.obsm["X_pca"].shape
    (2, (200, 2))
    """
    if isinstance(adata, LabelledMatrix) or (table := as_labelled(adata, layer)) is None:
        raise TypeError(f"adata must be an AnnData, not a {type(adata).__name__}")
    # Names may repeat, so cells and genes go by their positions until the result is stored.
    rows, columns = (
        x if x.is_unique else pd.RangeIndex(len(x)) for x in (table.rows, table.columns)
    )
    table = replace(table, rows=rows, columns=columns)
    for name in ("exog", "groups"):
        names = [given] if isinstance(given := options.get(name), str) else given
        if isinstance(names, list) and len(names) < len(rows):
            options[name] = adata.obs[names].set_axis(rows)
    result = SpikeTest(table, **options).fit()
    if not result.n_major:
        raise ValueError(
            "no component stands apart from the noise, so there is nothing to store: the cells "
            "look like one population. rmtest.SpikeTest shows the evidence"
        )
    kept, variances = slice(result.n_major), result.table["variance"].to_numpy()[: result.n_major]
    vectors = result.loadings.iloc[:, kept] / np.sqrt(variances)
    adata.obsm["X_pca"] = result.scores.iloc[:, kept].reindex(rows, fill_value=0).to_numpy()
    adata.varm["PCs"] = vectors.reindex(columns, fill_value=0).to_numpy()
    adata.uns["pca"] = {
        "params": {"zero_center": True, "method": "rmtest", "family": result.family},
        "variance": variances,
        "variance_ratio": variances / result.nvars,
        "gap_pvalue": result.table["gap_pvalue"].to_numpy()[kept],
    }
    return result
