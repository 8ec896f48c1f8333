"""Null laws by resampling the cells of normalised residuals."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from rmtest.inference.calibration import Draw, Resampling, Verdict, resampled_verdict
from rmtest.inference.noise.cells import Residuals
from rmtest.inference.noise.margins import unit_columns
from rmtest.inference.noise.memory import SMALL_TABLE, row_products
from rmtest.inference.noise.shuffles import canonical_columns, permutations, sign_flips, single
from rmtest.simulate.ensembles import gaussian_entries
from rmtest.tools.linalg import (
    adjoint,
    largest_eigenvalues,
    short_gram,
    squared,
    sum_squares,
    top_singular_vectors,
    without_columns,
    without_rows,
)

# The correction for leftover memory is of first order, so it may move an eigenvalue this far.
_MOST_CORRECTION = 0.3
_LONGEST_RUN = 8
_SHORT_FILTER = 24
_LEAST_RANDOM_BITS = 12


def band_width(nobs: int, order: int | None) -> int:
    """How many neighbours of each row to watch for dependence that the filter has left."""
    if order is None:
        return 0
    if order > _SHORT_FILTER:
        # Overlapping sums outlast any filter, and leave most at and beyond its last lag.
        return min(2 * nobs // 3, order + 6, 64)
    return min(nobs // 6, max(10, min(order + 2, _SHORT_FILTER)))


def band_energy(products: Iterable[np.ndarray], basis: np.ndarray, trace: Any) -> Any:
    """Add up the squared `products` of rows 1, 2, ... apart, less what removing `basis` caused."""
    level = np.asarray(trace)[..., None] / (len(basis) - basis.shape[1])
    return 2 * sum(
        squared(band + level * row_products(basis, basis, lag)).sum(axis=-1)
        for lag, band in enumerate(products, 1)
    )


def chance_band_energy(magnitudes: np.ndarray, width: int) -> float:
    """What `band_energy` would be for cells with these squares and random signs."""
    return 2 * sum(row_products(magnitudes, magnitudes, lag + 1).sum() for lag in range(width))


def memory_inflation(excess: np.ndarray, nrows: int, ncolumns: int) -> np.ndarray:
    """The share by which leftover memory raises the squared correlations; `excess` has trace 1."""
    most = _MOST_CORRECTION * math.sqrt(nrows / ncolumns)
    return np.clip(excess * nrows, -most, most)


def _run_flips(values: np.ndarray, removed: np.ndarray, run: int) -> Draw:
    """Flip runs of cells. A run would keep the imprint of `removed`, so noise refills it."""
    spread = np.sqrt(sum_squares(values, 0) / (len(values) - removed.shape[1]))
    beta = 2 if np.iscomplexobj(values) else 1

    def draw(rng: np.random.Generator, size: int) -> np.ndarray:
        refill = gaussian_entries(rng, (removed.shape[1], len(spread)), beta) * spread
        return sign_flips(values + removed @ refill, run)(rng, size)

    return draw


class ResampledNoise:
    """Residuals whose null law is found by permuting their columns or flipping their signs.

    Permutation is exact for independent cells. Sign flips keep each cell's size in its place, so
    they allow any pattern of volatility, and in runs they keep what is left of memory too.
    """

    def __init__(self, residuals: Residuals) -> None:
        self.residuals = residuals
        self.treatment = residuals.treatment
        n_rows, n_columns = residuals.values.shape
        self.nrows = n_rows - residuals.row_basis.shape[1]
        self.ncolumns = n_columns - residuals.column_basis.shape[1]
        self.beta = 2 if np.iscomplexobj(residuals.values) else 1
        self.source = "column permutations" if residuals.exchangeable else "random sign flips"
        self._width = band_width(n_rows, self.treatment.memory_order)

    @cached_property
    def gram(self) -> np.ndarray:
        """The residuals' smaller Gram matrix."""
        return short_gram(self.residuals.values)

    def largest(self, resampling: Resampling) -> Verdict:
        """Test the largest eigenvalue's share of the trace."""

        def share(gram: np.ndarray, inflation: np.ndarray) -> np.ndarray:
            correction = 1 + math.sqrt(self.ncolumns / self.nrows) * inflation
            return largest_eigenvalues(gram) / correction

        return self.test(share, resampling, self._coincidence / self.ncolumns)

    def squares(self, resampling: Resampling) -> Verdict:
        """Test the sum of the squared correlations, over the pairs of columns."""
        ncolumns = self.ncolumns

        def total(gram: np.ndarray, inflation: np.ndarray) -> np.ndarray:
            energy = sum_squares(gram, 0).sum(axis=-1, dtype=float)
            return (ncolumns**2 * (energy - inflation / self.nrows) - ncolumns) / 2

        width = None
        if self.residuals.filtered_by_row:
            # A row's own coefficients also make it too unlike the rows that its regressors recall.
            order = self.treatment.memory_order or 0
            width = max(self._width, min(self.nrows // 2, 3 * order, 30))
        return self.test(total, resampling, self._coincidence**2, width)

    def test(
        self,
        statistic: Callable[[np.ndarray, np.ndarray], np.ndarray],
        resampling: Resampling,
        jump: float | None = None,
        band: int | None = None,
    ) -> Verdict:
        """Test ``statistic(grams of trace 1, memory inflation)``, which takes stacks.

        In sparse data one coincidence of two rare cells can move the statistic by `jump`, and is
        too rare for the draws to show. The fitted tail must allow for it. `band` replaces the
        usual `band_width`.
        """
        values, redraw = self.residuals.values, self.redraw
        band = band or self._width
        chance = chance_band_energy(squared(values), band) if band else 0.0
        chance /= max(self.gram.trace().real, 1e-30) ** 2

        def measure(stack: np.ndarray, gram: np.ndarray, width: int) -> np.ndarray:
            trace = np.maximum(np.trace(gram, axis1=1, axis2=2).real, 1e-30)
            inflation = np.zeros(len(stack))
            if width:
                wide, lags = gram.shape[-1] < stack.shape[-1], range(1, width + 1)
                products = (
                    gram.diagonal(-lag, 1, 2) if wide else row_products(stack, stack, lag)
                    for lag in lags
                )
                excess = band_energy(products, self.residuals.row_basis, trace) / trace**2 - chance
                inflation = memory_inflation(excess, self.nrows, self.ncolumns)
                inflation = inflation.clip(0) if values.size < SMALL_TABLE else inflation
            return statistic(gram / trace[:, None, None], inflation)

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            stack = redraw(rng, size)
            # A small table's filter is rough, so its draws keep their memory uncorrected.
            return measure(stack, short_gram(stack), band * (values.size >= SMALL_TABLE))

        observed = float(measure(values[None], self.gram[None], band)[0])
        floor = None if not jump else lambda excess: -excess / jump * math.log(len(values))
        return resampled_verdict(observed, draw, self.source, resampling, values.size, floor)

    def directions(self, count: int) -> np.ndarray:
        """The residuals' leading right singular vectors."""
        return top_singular_vectors(self.residuals.values, count)[1]

    def loadings(self) -> tuple[np.ndarray, np.ndarray]:
        """A basis of the fitted loadings in units of the noise, and those units."""
        return self.residuals.column_basis, self.residuals.scales

    @cached_property
    def column_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The order and signs in which the draws have their columns."""
        return canonical_columns(self.residuals.values)

    @cached_property
    def redraw(self) -> Draw:
        """Draw residuals under the null, and take from them what the fit took from the data."""
        residuals, (order, signs) = self.residuals, self.column_order
        values = (residuals.values * signs)[:, order]
        observed = None if residuals.observed is None else residuals.observed[:, order]
        rows = residuals.row_basis
        columns = (residuals.column_basis * signs[:, None])[order]
        if self.treatment.ranked:
            return permutations(values, observed)

        lengths = single(np.sqrt(sum_squares(values, 0)))
        # The fit shrank each row and column by its leverage.
        values = values / np.sqrt(np.maximum(1 - sum_squares(columns, 1), 1e-3))
        if self._width:
            runs = 1 + _LEAST_RANDOM_BITS / max(self.ncolumns - 1, 1)
            shuffle = _run_flips(values, rows, int(np.clip(len(values) / runs, 1, _LONGEST_RUN)))
        else:
            values /= np.sqrt(np.maximum(1 - sum_squares(rows, 1), 0.1))[:, None]
            values = values if observed is None else values * observed
            shuffle = (
                permutations(values, observed) if residuals.exchangeable else sign_flips(values)
            )
        rows, columns = single(rows), single(columns)

        coverage = None if observed is None else single(squared(rows).T @ observed + 1e-3)

        def draw(rng: np.random.Generator, size: int) -> np.ndarray:
            stack = shuffle(rng, size)
            if coverage is not None:
                # A column with gaps was centred on the rows that it has.
                stack = (stack - rows @ (adjoint(rows) @ stack / coverage)) * observed
            stack = without_columns(without_rows(stack, rows), columns)
            return without_columns(unit_columns(stack) * lengths, columns)

        return draw

    @cached_property
    def _coincidence(self) -> float:
        """The correlation that the two most extreme cells would give if they shared a row."""
        peaks = np.sort(np.abs(unit_columns(self.residuals.values)).max(axis=0))
        return float(peaks[-1] * peaks[-2])
