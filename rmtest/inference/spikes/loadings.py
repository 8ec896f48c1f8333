"""The variables' correlations with components that are not eigenvectors of their matrix.

An eigenvector times the root of its variance holds those correlations. Any other direction times
that root does not, and can pass 1.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from rmtest.spectrum import products
from rmtest.spectrum.sample import Sample
from rmtest.tools.linalg import adjoint, sum_squares

_MOST_ROUNDS, _TOLERANCE = 30, 1e-3
# Keeps a component with no variance from being divided by.
_RIDGE = 1e-9


def implied_loadings(variances: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Under the factor model that spans `vectors` and gives them these `variances`.

    The sample's own correlations would bring back what misled ordinary PCA.
    """
    noise = (1 - sum_squares(vectors * np.sqrt(variances), 1)).clip(0)
    for _ in range(_MOST_ROUNDS):
        within = np.diag(variances) - adjoint(vectors) @ (vectors * noise[:, None])
        values, rotation = np.linalg.eigh(within)
        common = vectors @ (rotation * np.sqrt(values.clip(0)))
        noise, before = (1 - sum_squares(common, 1)).clip(0), noise
        if np.abs(noise - before).max() < _TOLERANCE:
            break
    covariances = common @ (adjoint(common) @ vectors) + vectors * noise[:, None]
    return _correlations(covariances, adjoint(vectors) @ covariances)


def observed_loadings(rows: Sample, scores: np.ndarray) -> np.ndarray:
    """From the rows themselves, for columns that the factor model leaves out."""
    covariances = products.times_rows(rows, scores) / (rows.count[:, None] - 1)
    return _correlations(covariances, adjoint(scores) @ scores / (rows.nobs - 1))


def _correlations(covariances: np.ndarray, among_scores: np.ndarray) -> np.ndarray:
    """With each score less the earlier ones. A variable shares at most all of its variance."""
    root = np.linalg.cholesky(among_scores + _RIDGE * np.eye(len(among_scores)))
    loadings = adjoint(linalg.solve_triangular(root, adjoint(covariances), lower=True))
    return loadings / np.sqrt(np.maximum(sum_squares(loadings, 1), 1))[:, None]
