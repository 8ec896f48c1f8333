"""Search blocks of consecutive rows for a change in their matrix.

Each block gives a score: how its products differ from the whole table's, over the cells that it
has. The statistic at a split is the squared distance between the mean scores before and after.
It leaves out each block's product with itself and with its neighbours, which rows that depend on
each other, or heavy tails, would inflate.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rmtest.inference.calibration import Calibrated, Resampling, calibrate
from rmtest.inference.comparing.pooled import prior_rows, ridge
from rmtest.inference.comparing.rows import Rows
from rmtest.inference.shuffles import random_signs, single
from rmtest.tools.linalg import DENSE_SIDE, adjoint, squared

_TILE_CELLS = 4_000_000
_FEW_MISSING = 0.01
_MANY_BLOCKS = 20
_WINDOW = 5
# In a wide table a correlation is clear at this many standard errors, and in a tall one at fewer.
_CLEAR = 3.5
# This head start gives the second metric about three quarters of the level: it sees more changes.
_HEAD_START = 0.5


@dataclass(frozen=True, eq=False)
class Scan:
    """`kernels` hold the scores' inner products in each metric.

    Those of blocks within `reach` of each other are not used.
    """

    kernels: np.ndarray
    reach: int

    @classmethod
    def of(cls, rows: Rows, blocks: np.ndarray, standardize: bool, dependent: bool) -> Scan:
        """One metric is that of the variables. The other gives every direction equal weight.

        That one is fitted, and with many missing cells its error would pass for a change.
        """
        # Seasons reach past the next block. So do sizes, but they may be the change itself.
        reach = 2 if rows.serial or (dependent and blocks[-1] + 1 >= _MANY_BLOCKS) else 1
        cells = _Blocks(rows.values, rows.observed, blocks, standardize)
        kernels = [cells.kernel()]
        if rows.observed.mean() < 1 - _FEW_MISSING:
            return cls(np.array(kernels), reach)
        if rows.values.shape[1] <= DENSE_SIDE:
            scores, errors, pooled = cells.scores()
            values, vectors = np.linalg.eigh(pooled)
            values = np.maximum(values, -values[0])
            root = vectors / np.sqrt(values + ridge(values, *rows.values.shape))
            kernels.append(_inner(adjoint(root) @ np.stack([scores, errors]) @ root))
        elif rows.rank:
            kernels.append(_Blocks(rows.noise, rows.observed, blocks, standardize).kernel())
        return cls(np.array(kernels), reach)

    @cached_property
    def splits(self) -> np.ndarray:
        return candidate_splits(len(self.kernels[0]))

    @cached_property
    def path(self) -> np.ndarray:
        """The statistic at each split, in the metric where it is larger."""
        return self._normal_scores(self._terms.sum(axis=(2, 3))).max(axis=0)

    @property
    def best(self) -> int:
        """The most likely split, without the scaling by which a large change flattens the path."""
        metric = self._normal_scores(self._terms.sum(axis=(2, 3))).max(axis=1).argmax()
        lengths = np.linalg.norm(self._weights, axis=(1, 2))
        return int(np.argmax((self._weights * self.kernels[metric]).sum(axis=(1, 2)) / lengths))

    def flipped(self, resampling: Resampling) -> Calibrated:
        """Rank the path's peak among those of the scores with random signs."""
        count = self._terms.shape[-1]
        terms = single(self._terms.reshape(-1, count**2).T)

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            signs = random_signs(rng, (size, count))
            sums = single(signs[:, :, None] * signs[:, None]).reshape(size, -1) @ terms
            return self._normal_scores(sums.reshape(size, *self._skewness.shape)).max(axis=(1, 2))

        source = f"random sign flips of {count} blocks of rows"
        return calibrate(float(self.path.max()), draw, source, resampling, count**2)

    def _normal_scores(self, sums: np.ndarray) -> np.ndarray:
        """Wilson and Hilferty's cube root, so that a skewed metric does not drown the other."""
        skewness = self._skewness
        roots = np.cbrt(np.maximum(1 + skewness * sums / 2, 0))
        head_starts = _HEAD_START * np.arange(len(skewness))[:, None]
        return 6 / skewness * (roots - 1) + skewness / 6 + head_starts

    @cached_property
    def _skewness(self) -> np.ndarray:
        return np.maximum(8 * (self._terms @ self._terms * self._terms).sum(axis=(2, 3)), 0.01)

    @cached_property
    def _weights(self) -> np.ndarray:
        steps = np.arange(len(self.kernels[0]))
        contrasts = (steps >= self.splits[:, None]) - (1 - self.splits[:, None] / len(steps))
        return _centred(contrasts[:, :, None] * contrasts[:, None], self.reach)

    @cached_property
    def _terms(self) -> np.ndarray:
        """By metric and split, each pair of blocks' term, at variance 1 under the flips."""
        terms = _centred(self.kernels, self.reach)[:, None] * self._weights
        return terms / np.sqrt(2 * (terms**2).sum(axis=(2, 3), keepdims=True) + 1e-300)


def candidate_splits(n_blocks: int) -> np.ndarray:
    """The blocks that may be the first after a change: a tenth of them at each end is left."""
    edge = max(round(n_blocks / 10), 3)
    return np.arange(edge, n_blocks - edge + 1)


class _Blocks:
    """The cells block by block. Short blocks are padded with missing rows."""

    def __init__(
        self, values: np.ndarray, observed: np.ndarray, blocks: np.ndarray, standardize: bool
    ) -> None:
        counts = np.bincount(blocks)
        within = np.arange(len(blocks)) - (np.cumsum(counts) - counts)[blocks]
        shape = len(counts), counts.max(), values.shape[1]
        self.values, self.seen = np.zeros(shape, single(values).dtype), np.zeros(shape, np.float32)
        self.values[blocks, within], self.seen[blocks, within] = values, observed
        squares, counts = squared(self.values).sum(axis=1), self.seen.sum(axis=1)
        usual = squares.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        # Each block's variances over the table's, on average.
        self.levels = (squares.sum(axis=1) / (counts @ usual))[:, None, None]
        self.standardize = standardize
        if standardize:
            # Each column is in units of its nearby blocks, so a change of variance is no change.
            steps = np.arange(len(counts))
            middles = steps.clip(_WINDOW // 2, len(steps) - 1 - _WINDOW // 2)
            near = single(np.abs(steps - middles[:, None]) <= _WINDOW // 2)
            fourth = (squared(self.values) ** 2).sum(axis=(0, 1)) / np.maximum(counts.sum(0), 1)
            prior = prior_rows(usual, fourth)
            local = (near @ squares + prior * usual) / np.maximum(near @ counts + prior, 1)
            self.values /= np.sqrt(local + 1e-30)[:, None]

    def scores(self, tile: slice = slice(None)) -> tuple[np.ndarray, ...]:
        """Some rows of each block's score, of a draw of its error, and of the pooled matrix.

        The pooled matrix errs alike in the blocks that have the same cells. Adding the products
        of such errors gives back what fitting it took from the scores' products.
        """
        values, seen = self.values, self.seen
        products, counts = adjoint(values[..., tile]) @ values, seen[..., tile].mT @ seen
        total = np.maximum(counts.sum(axis=0), 1)
        pooled = products.sum(axis=0) / total
        if self.standardize:
            # A correlation's influence function. Those that may be noise would add noise to it.
            crowding = min(values.shape[2] / (len(values) * values.shape[1]), 1)
            clear = pooled * (squared(pooled) * total > crowding * _CLEAR**2)
            excess = squared(values) - seen
            products -= clear / 2 * (excess[..., tile].mT @ seen + seen[..., tile].mT @ excess)
        else:
            # The overall variance has a test of its own.
            counts *= self.levels
            total = np.maximum(counts.sum(axis=0), 1e-30)
        products -= counts * (products.sum(axis=0) / total)
        signs = single(np.resize([1, -1], len(products)))
        return products, counts * (np.tensordot(signs, products, 1) / total), pooled

    def kernel(self) -> np.ndarray:
        n_blocks, _, nvars = self.values.shape
        step = max(_TILE_CELLS // (n_blocks * nvars), 1)
        tiles = (slice(start, start + step) for start in range(0, nvars, step))
        return np.sum([_inner(self.scores(tile)[:2]) for tile in tiles], axis=0)


def _inner(stacks: Iterable[np.ndarray]) -> np.ndarray:
    """The inner products among each stack's matrices, added up."""
    flats = (stack.reshape(len(stack), -1) for stack in stacks)
    return np.sum([(flat @ adjoint(flat)).real for flat in flats], axis=0, dtype=float)


def _centred(matrices: np.ndarray, reach: int) -> np.ndarray:
    """The entries of blocks beyond `reach`, less a least-squares effect of each block."""
    steps = np.arange(matrices.shape[-1])
    kept = np.abs(steps - steps[:, None]) > reach
    matrices = matrices * kept
    effects = np.linalg.solve(np.diag(kept.sum(axis=1)) + kept, matrices.sum(axis=-1).T).T
    return (matrices - effects[:, :, None] - effects[:, None]) * kept
