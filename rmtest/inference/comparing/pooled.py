"""Samples pooled under one covariance matrix, and the statistics that tell them apart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rmtest.inference.calibration import Calibrated, Resampling, calibrate_each
from rmtest.inference.margins import unit_columns
from rmtest.inference.noise import constants
from rmtest.inference.shuffles import single
from rmtest.tools.linalg import adjoint, short_gram, squared, sum_squares, without_rows

_SCALE_ERROR = 40
# In robust units the samples' variances are alike, so they are shrunk this many times as far.
_COMPARABLE = 10


@dataclass(frozen=True, eq=False)
class Pooled:
    """Rows that are exchangeable under the null hypothesis, sample after sample.

    With `standardize`, each sample's columns get variance 1 before anything is compared. With
    `shape_only`, the samples' matrices get equal traces. The rows are residuals on `basis`, and
    each draw is made so again: a wild cell moves all the residuals of its own sample.
    """

    values: np.ndarray
    sizes: np.ndarray
    standardize: bool
    shape_only: bool = False
    basis: np.ndarray | None = None
    #: The share of its cells that each column has.
    coverage: np.ndarray | float = 1.0

    @property
    def compared(self) -> range:
        """The samples to set against the rest. Of two, the second says it all."""
        return range(len(self.sizes) == 2, len(self.sizes))

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum(self.sizes).tolist()
        return list(map(slice, [0, *ends[:-1]], ends))

    @cached_property
    def given(self) -> np.ndarray:
        """The rows as they are compared."""
        return self._standardized(self.values[None])[0]

    @cached_property
    def sphered(self) -> np.ndarray:
        return sphere(self.given[None], self.standardize)[0]

    def differences(self, sphered: np.ndarray) -> np.ndarray:
        """For a stack of rows, each compared sample's matrix less the rest's."""
        grams = np.stack([adjoint(sphered[:, at]) @ sphered[:, at] for at in self.spans], axis=1)
        rest = grams.sum(axis=1, keepdims=True) - grams
        own, rest = (x[:, self.compared.start :] for x in (grams, rest))
        divisors = self._divisors(np.trace(grams, axis1=2, axis2=3).real)
        return own / divisors[0][..., None, None] - rest / divisors[1][..., None, None]

    def permuted(self, runs: np.ndarray, source: str, resampling: Resampling) -> list[Calibrated]:
        """Test each statistic by dealing the `runs` of rows out again.

        They are the sum of squared differences; then, for each compared sample, the direction
        with most variance; then that with least.
        """
        labels = np.unique(runs, return_inverse=True)[1]
        rows = single(self.given if self.standardize else self.sphered)

        def statistics(stack: np.ndarray) -> np.ndarray:
            if self.basis is not None:
                stack = without_rows(stack, single(self.basis))
            return self._statistics(
                sphere(self._standardized(stack), True) if self.standardize else stack
            )

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            keys = rng.random((size, labels.max() + 1))[:, labels]
            return statistics(rows[np.argsort(keys, axis=1, kind="stable")])

        outcomes = calibrate_each(statistics(rows[None])[0], draw, source, resampling, rows.size)
        # A fitted tail must not go beyond the number of ways to deal the runs out.
        dealt = (labels.max() + 1) * self.sizes / self.sizes.sum()
        least = float(special.gammaln(dealt + 1).sum() - special.gammaln(dealt.sum() + 1))
        return [outcome.at_least(least) for outcome in outcomes]

    def _statistics(self, sphered: np.ndarray) -> np.ndarray:
        values = np.linalg.eigvalsh(self.differences(sphered)).astype(float)
        lengths = sum_squares(sphered, 1).astype(float)
        starts, first = [span.start for span in self.spans], self.compared.start
        traces, own = (np.add.reduceat(x, starts, axis=1) for x in (lengths, lengths**2))
        divisors, rest = self._divisors(traces), own.sum(axis=1, keepdims=True) - own
        # A row's product with itself says nothing of the matrices, and adds noise.
        alone = own[:, first:] / divisors[0] ** 2 + rest[:, first:] / divisors[1] ** 2
        squares = (values**2).sum(axis=2) - alone
        shares = (self.sizes * (self.sizes.sum() - self.sizes) ** 2)[self.compared.start :]
        return np.column_stack([squares @ shares, values[..., -1], -values[..., 0]])

    def _divisors(self, traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of each compared sample's Gram matrix, and of the rest's."""
        total = traces.sum(axis=1, keepdims=True)
        own = traces if self.shape_only else total * single(self.sizes / self.sizes.sum())
        return own[:, self.compared.start :], (total - own)[:, self.compared.start :]

    @cached_property
    def _shrinkage(self) -> np.ndarray:
        """Each column's variance in robust units, and as how many rows that counts in a sample."""
        usual = squared(self.values).mean(axis=0)
        own = np.vstack([squared(unit_columns(self.values[at])) for at in self.spans])
        own *= self.sizes.repeat(self.sizes)[:, None]
        # Missing cells are no sign of a sparse column.
        prior = prior_rows(own.mean(axis=0), (own**2).mean(axis=0) * self.coverage)
        return np.array([usual, _COMPARABLE * prior])

    def _standardized(self, stack: np.ndarray) -> np.ndarray:
        if not self.standardize:
            return stack
        starts = [span.start for span in self.spans]
        usual, prior = single(self._shrinkage)
        sums = np.add.reduceat(squared(stack), starts, axis=1) + prior * usual
        variances = sums / (single(self.sizes[:, None]) + prior)
        return stack / np.sqrt(variances + constants.PRECISION**3).repeat(self.sizes, axis=1)


def sphere(stack: np.ndarray, standardized: bool = False) -> np.ndarray:
    """Each table's principal components, at equal variances as far as its rows can tell them."""
    values, vectors = np.linalg.eigh(short_gram(stack))
    values = values.clip(0)[:, None]
    shrunk = values + ridge(values, *stack.shape[1:])
    # Each sample's own scales move a direction by this much variance, even one that has none.
    shrunk += _SCALE_ERROR * standardized
    if stack.shape[1] >= stack.shape[2]:
        return stack @ (vectors / np.sqrt(shrunk))
    return vectors * np.sqrt(values / shrunk)


def prior_rows(variances: np.ndarray, fourth_moments: np.ndarray) -> np.ndarray:
    """A sparse column is empty for stretches by chance, so its kurtosis counts as more rows."""
    return np.maximum(fourth_moments / (variances**2 + 1e-30) - 3, 0) / 2


def ridge(values: np.ndarray, nobs: int, nvars: int) -> np.ndarray:
    """What to add to eigenvalues before dividing by them. It vanishes when rows are plenty."""
    middle = np.median(values, axis=-1, keepdims=True)
    least = constants.PRECISION / 10 * values.max(axis=-1, keepdims=True)
    return middle * min(nvars / nobs, 1) ** 2 + least
