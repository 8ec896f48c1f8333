"""Remove serial dependence by one autoregression, which all the columns share.

A filter that differed by column would turn one factor into several. This one is fitted to the
products of neighbouring rows, so one pass over the table is enough.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from rmtest.inference.noise import constants
from rmtest.inference.noise.factors import Fit
from rmtest.inference.noise.lattice import Autoregression, Pairs, common_slopes, fit_lattice
from rmtest.inference.shuffles import single
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import adjoint, orthonormal, squared, sum_squares


@dataclass(frozen=True, eq=False)
class Filter:
    """Row t becomes the sum over l of ``coefficients[l, t]`` times row t - l.

    A first guess at a missing cell is the last one observed, which decays by `persistence` towards
    its column's mean. That mean has these row `weights`.
    """

    coefficients: np.ndarray
    weights: np.ndarray
    persistence: complex = 0.0

    @classmethod
    def none(cls, weights: np.ndarray) -> Filter:
        return cls(np.ones((1, len(weights))), weights)

    @classmethod
    def differences(cls, weights: np.ndarray) -> Filter:
        return cls(np.array([np.ones(len(weights)), -np.sign(np.arange(len(weights)))]), weights, 1)

    @property
    def order(self) -> int:
        return len(self.coefficients) - 1

    @property
    def n_dropped(self) -> int:
        """The rows that it empties, because their neighbours predict them almost exactly."""
        return int((np.abs(self.coefficients[0]) < constants.PRECISION).sum())

    def apply(self, table: BlockTable, fit: Fit) -> tuple[BlockTable, Fit]:
        """Filter a table and its fit."""

        def visit(block: Block) -> np.ndarray:
            if block.observed is None:
                return self._filtered(block, block.values)
            signal = fit.signal(block)
            return self._filtered(block, signal + self.filled(block, block.values - signal)[0])

        filtered = table.with_history(2 * self.order).map(visit)
        return filtered, replace(fit, scores=self._matrix @ fit.scores)

    def undo(self, filtered: np.ndarray) -> np.ndarray:
        """The columns that the filter would turn into these."""
        bands = np.array([np.roll(row, -lag) for lag, row in enumerate(self.coefficients)])
        return linalg.get_lapack_funcs("tbtrs", (bands, filtered))(bands, filtered, uplo="L")[0]

    def distance(self, other: Filter) -> float:
        """The mean sum of squares of a row's changes of slope."""
        slopes = np.zeros((2, max(self.order, other.order) + 1, len(self.weights)), complex)
        for own, given in zip(slopes, (self.coefficients, other.coefficients), strict=True):
            own[: len(given)] = given / given[0]
        return float(squared(slopes[0] - slopes[1]).sum(axis=0).mean())

    def filled(self, block: Block, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`errors` with each missing cell predicted, and the share of each row that is known."""
        observed, errors = block.observed, block.masked(errors)
        if observed is None or not self.order:
            return errors, np.ones(len(errors)) if observed is None else observed.mean(axis=1)
        weights = single(self.weights[block.rows] ** 2)
        means = weights @ errors / np.maximum(weights @ observed, 1e-30)
        steps = np.arange(len(errors), dtype=np.int32)[:, None]
        nearest = np.maximum.accumulate(steps * observed, axis=0)
        nearest = np.maximum(nearest, observed.argmax(axis=0).astype(np.int32))
        decay = single(self.persistence ** np.arange(len(errors)))[np.abs(steps - nearest)]
        errors = np.take_along_axis(errors - means, nearest, 0) * decay
        # Each round makes one more cell of a run of missing ones the filter's own prediction.
        absent = ~observed * single(1 / self.coefficients[0, block.rows, None])
        absent[steps < observed.argmax(axis=0)] = 0
        for _ in range(constants.FILL_ROUNDS if self.order > 1 else 1):
            errors -= absent * self._filtered(block, errors)
        return errors + means, np.abs(decay).mean(axis=1)

    def _filtered(self, block: Block, values: np.ndarray) -> np.ndarray:
        whole = len(values) == len(self.weights)
        part = self._matrix if whole else self._matrix[block.rows, block.rows]
        return part.astype(values.dtype) @ values

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        lags = np.flatnonzero(self.coefficients.any(axis=1))
        diagonals = [self.coefficients[lag, lag:] for lag in lags]
        return sparse.diags_array(diagonals, offsets=-lags, format="csr")


def fit_filter(table: BlockTable, fit: Fit, used: Filter) -> tuple[Filter, Autoregression]:
    """Fit a filter to what `fit`, which was made after the filter `used`, leaves of `table`."""
    n_rows, n_columns = table.shape
    longest = min(constants.LONGEST_LAG, 2 * n_rows // 3)
    raw = replace(fit, scores=used.undo(fit.scores), weights=np.ones(n_rows))
    # The fit took the noise along its scores too, which would bias every autocorrelation.
    taken = used.undo(orthonormal(fit.row_directions) / fit.weights[:, None])
    table = table.with_history(2 * longest)
    if used.order and not table.complete:
        used = replace(used, weights=fit.weights, persistence=_persistence(table, raw))

    def visit(block: Block) -> Sums:
        errors, known = used.filled(block, raw.errors(block))
        restored = taken[block.rows] * (known[:, None] * np.sqrt(errors.shape[1]))
        # Joined in double precision, without which persistent rows lose their differences.
        return Sums([_lagged_products(np.hstack([errors, restored]), longest)])

    band = table.sums(visit).rows[0].T
    fits = [fit_lattice(band, n_columns)]
    if used.order and n_columns > 2 * np.log(n_rows * n_columns):
        # A row's scale may multiply the series itself, and not its shocks.
        lengths = np.sqrt(band[0].real)
        scales = lengths.clip(np.median(lengths) / constants.MOST_WEIGHT)
        fits.append(fit_lattice(band, n_columns, scales))
    best = min(fits, key=lambda fit: fit.deviance)
    persistence = used.persistence if used.order else best.first_lag
    return Filter(best.coefficients, fit.weights, persistence), best


def _lagged_products(values: np.ndarray, longest: int) -> np.ndarray:
    """Each row's inner products with itself and with the `longest` rows before it."""
    (n_rows, n_columns), tiles = values.shape, -(-len(values) // longest)
    padded = np.zeros(((tiles + 1) * longest, n_columns), values.dtype)
    padded[longest : longest + n_rows] = values
    stack = padded.reshape(-1, longest, n_columns)
    products = np.concatenate([stack[1:] @ adjoint(stack[:-1]), stack[1:] @ adjoint(stack[1:])], 2)
    rows = np.arange(longest)[:, None]
    band = products[:, rows, longest + rows - np.arange(longest + 1)]
    return band.reshape(-1, longest + 1)[:n_rows]


def _persistence(table: BlockTable, raw: Fit) -> complex:
    """The slope on the row before, over the pairs of cells that are both observed."""

    def visit(block: Block) -> Sums:
        assert block.observed is not None
        errors, both = raw.errors(block), block.observed[1:] & block.observed[:-1]
        later, earlier = errors[1:] * both, errors[:-1] * both
        sums = (later * earlier.conj()).sum(axis=1), sum_squares(later, 1), sum_squares(earlier, 1)
        return Sums([np.r_[0, part].astype(np.result_type(part, float)) for part in sums])

    products, later, earlier = table.sums(visit).rows
    some = earlier * later > 0
    pairs = Pairs(products[some], later[some], earlier[some])
    return common_slopes(pairs, table.shape[1])[0] if some.any() else 0.0
