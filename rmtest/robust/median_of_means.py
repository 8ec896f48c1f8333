"""The geometric median of block covariances."""

from __future__ import annotations

import numpy as np

from rmtest.covariance.base import CovarianceEstimator, require_variation
from rmtest.covariance.eigensystem import Estimate, decompose
from rmtest.robust.blocks import MatrixBlocks
from rmtest.robust.partition import (
    block_covariances,
    default_block_count,
    given_block_count,
    split_rows,
)
from rmtest.tools.checks import DEFAULT_SEED, Seed
from rmtest.tools.matrix import LabelledMatrix

_MAX_STEPS = 500
_MAX_WHITENINGS = 30


class MedianOfMeans(CovarianceEstimator):
    """The geometric median of the covariances of random blocks of rows.

    It is a weighted mean of those matrices, so it is positive semi-definite, and it turns with
    the data under a rotation. It resists wild rows while they fall in well under half of the
    blocks. It is singular when p exceeds n less the number of blocks.

    Parameters
    ----------
    n_blocks, block_size : int, optional
        The number of blocks, or the least number of rows in one. The default is about
        sqrt(n) / 2 blocks, or up to 25 if each then has 8 rows.
    rng : int or Generator, default 0
        Deals the rows into blocks.

    Attributes
    ----------
    n_blocks_ : int
    weights_ : ndarray
        The weight of each block; they sum to 1.

    Notes
    -----
    Distances are Frobenius norms. When n is at least 4 p times the root of the block size, they
    are taken after whitening by the estimate itself, so that units do not matter. A factor of
    order one over the block size removes the median's bias on Gaussian data.

    References
    ----------
    Minsker (2015), "Geometric median and robust estimation in Banach spaces", Bernoulli 21.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=(20_000, 2))
    >>> data[:10] *= 1000
    >>> np.diag(MedianOfMeans().fit(data).covariance_).round(1)
    array([1., 1.])
    """

    def __init__(
        self,
        *,
        n_blocks: int | None = None,
        block_size: int | None = None,
        rng: Seed = DEFAULT_SEED,
    ) -> None:
        self.n_blocks = n_blocks
        self.block_size = block_size
        self.rng = rng

    def _estimate(self, table: LabelledMatrix) -> tuple[np.ndarray, Estimate]:
        nobs, nvars = table.values.shape
        given = given_block_count(nobs, self.n_blocks, self.block_size)
        count = given or default_block_count(nobs, nvars)
        part = split_rows(table, block_covariances, count, not given, self.rng)
        require_variation(part.diagonals.mean(axis=0), table.columns, every=False)
        traces, blocks = part.diagonals.sum(axis=1), part.blocks
        unit = np.median(traces[traces > 0])
        products = blocks.inner_products(unit)
        weights = geometric_median_weights(products)
        if isinstance(blocks, MatrixBlocks) and nobs >= 4 * nvars * np.sqrt(part.dof + 1):
            weights, dimension = _whitened_weights(blocks, weights)
        else:
            dimension = (weights @ traces / unit) ** 2 / _squared_norm(products, weights)
        self.n_blocks_, self.weights_ = len(blocks), weights
        # Large blocks lie far from the median and get small weights; this is the first-order loss.
        factor = 1 + 2 / (part.dof * (dimension + 2))
        return part.origin + weights @ part.means, blocks.combine(factor * weights)


def geometric_median_weights(products: np.ndarray, tolerance: float = 1e-11) -> np.ndarray:
    """Weights that give the geometric median of points, from their inner products.

    This is Weiszfeld's iteration. It starts near the smaller points, which are the tame ones.
    """
    squares = np.diagonal(products)
    typical = np.median(squares[squares > 0])
    weights = 1 / np.sqrt(np.maximum(squares, typical))
    weights /= weights.sum()
    for _ in range(_MAX_STEPS):
        towards = products @ weights
        # The floor keeps a weight finite when the median is one of the points.
        distances = np.maximum(squares - 2 * towards + weights @ towards, 1e-10 * typical)
        previous, weights = weights, 1 / np.sqrt(distances)
        weights /= weights.sum()
        if np.abs(weights / previous - 1).max() < tolerance:
            break
    return weights


def _whitened_weights(blocks: MatrixBlocks, weights: np.ndarray) -> tuple[np.ndarray, float]:
    for _ in range(_MAX_WHITENINGS):
        system = decompose(blocks.combine(weights).matrix)
        white = blocks.transformed(system.vectors / np.sqrt(system.values))
        previous, weights = weights, geometric_median_weights(white.inner_products(1.0))
        if np.abs(weights / previous - 1).max() < 1e-10:
            break
    return weights, len(system.values)


def _squared_norm(products: np.ndarray, weights: np.ndarray) -> float:
    """tr(Sigma^2) from pairs of different blocks, whose noise is independent."""
    own = weights**2 @ np.diagonal(products)
    whole = weights @ products @ weights
    return max((whole - own) / (1 - weights @ weights), 1e-6 * whole)
