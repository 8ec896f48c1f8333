"""Block estimates as plain functions, for resampling loops.

They check nothing. Rows must be centred already, and may be complex. Row i goes to block
i modulo the number of blocks, so shuffle rows whose order has a period. Each `_factor`
function returns F with at most n rows and ``F.conj().T @ F`` equal to the matrix, so that wide
data needs no p x p eigenproblem.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from rmtest.robust.blocks import RowBlocks
from rmtest.robust.median_of_means import geometric_median_weights

#: The median of |N(0, 1)|, and of the modulus of a complex normal variable of variance 1.
_REAL_MEDIAN, _COMPLEX_MEDIAN = special.ndtri(0.75), np.sqrt(np.log(2))


def median_of_means_factor(rows: np.ndarray, block_size: int | None = None) -> np.ndarray:
    """The rows, weighted so that their cross-products give `median_of_means_matrix`."""
    nobs, nvars = rows.shape
    stacked, sizes = _deal(rows, block_size or max(4, nobs // 50))
    depth, count = stacked.shape[:2]
    # Comparing two blocks costs p^2 through their matrices, and depth^2 p through their rows.
    if nvars <= depth**2:
        flat = (stacked.conj().transpose(1, 2, 0) @ stacked.transpose(1, 0, 2)).reshape(count, -1)
        products = (flat @ flat.conj().T).real
    else:
        products = RowBlocks(rows, np.arange(nobs) % count, count).inner_products(1.0)
    weights = geometric_median_weights(products / np.outer(sizes, sizes), tolerance=1e-6)
    return rows * np.resize(np.sqrt(weights / sizes), nobs)[:, None]


def median_of_means_matrix(rows: np.ndarray, block_size: int | None = None) -> np.ndarray:
    """The geometric median, in Frobenius norm, of the blocks' mean cross-products.

    By default there are about 50 blocks, of at least 4 rows.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(2000, 2))
    >>> np.diag(median_of_means_matrix(rows, block_size=100)).round(1)
    array([1., 1.])
    """
    factor = median_of_means_factor(rows, block_size)
    return factor.conj().T @ factor


def slab_factor(rows: np.ndarray, block_size: int = 2) -> np.ndarray:
    """Orthogonal rows whose squared lengths are the eigenvalues of `slab_matrix`."""
    stacked, sizes = _deal(rows, block_size)
    sums = stacked.sum(axis=0) / np.sqrt(sizes)[:, None]
    lengths = np.linalg.norm(sums, axis=1)
    signs = sums / np.where(lengths > 0, lengths, 1)[:, None]
    if len(signs) < signs.shape[1]:
        values, left = np.linalg.eigh(signs @ signs.conj().T)
        keep = values > 1e-12 * values[-1]
        axes = signs.conj().T @ (left[:, keep] / np.sqrt(values[keep]))
    else:
        axes = np.linalg.eigh(signs.conj().T @ signs)[1]
    median = _COMPLEX_MEDIAN if np.iscomplexobj(rows) else _REAL_MEDIAN
    return (axes * (np.median(np.abs(sums @ axes), axis=0) / median)).conj().T


def slab_matrix(rows: np.ndarray, block_size: int = 2) -> np.ndarray:
    """The slab variances along the principal axes of the block sums' directions.

    It is positive semi-definite and turns with the data, and takes one eigenproblem where
    `SlabBody.covariance_` takes a least-squares fit.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(20_000, 2))
    >>> np.allclose(slab_matrix(rows), np.eye(2), atol=0.1)
    True
    """
    factor = slab_factor(rows, block_size)
    return factor.conj().T @ factor


def _deal(rows: np.ndarray, block_size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows as (position, block, variable), padded with zeros, and the blocks' sizes."""
    nobs, nvars = rows.shape
    count = max(nobs // block_size, 1)
    padded = np.concatenate([rows, np.zeros((-nobs % count, nvars))])
    return padded.reshape(-1, count, nvars), np.bincount(np.arange(nobs) % count)
