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
from rmtest.inference.noise.biwhiten import most_trust
from rmtest.inference.noise.factors import Fit
from rmtest.inference.noise.lattice import Autoregression, Pairs, common_slopes, fit_lattice
from rmtest.inference.shuffles import single
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import adjoint, median, orthonormal, squared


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
    def period(self) -> int:
        """The lag whose usual slope is over twice that of any earlier lag, as a season's is."""
        slopes = np.median(np.abs(self.coefficients[1:] / self.coefficients[0]), axis=1)
        lag = int(slopes.argmax())
        return lag + 1 if slopes[lag] > 2 * slopes[:lag].max(initial=0) else 1

    @property
    def n_dropped(self) -> int:
        """The rows that it empties, because their neighbours predict them almost exactly."""
        return int((np.abs(self.coefficients[0]) < constants.PRECISION).sum())

    def scaled_like(self, other: Filter) -> Filter:
        """This filter with the usual gain of `other`, so that the scales fitted after it hold."""
        gain, wanted = (median(np.abs(each.coefficients[0])) for each in (self, other))
        if min(gain, wanted) < constants.PRECISION:
            return self
        return replace(self, coefficients=self.coefficients * (wanted / gain))

    def apply(self, table: BlockTable, fit: Fit) -> tuple[BlockTable, Fit]:
        """Filter a table and its fit."""

        def visit(block: Block) -> np.ndarray:
            if block.missing is None:
                return self._filtered(block, block.values)
            signal = fit.signal(block)
            signal += self.filled(block, block.values - signal)[0]
            return self._filtered(block, signal)

        filtered = table.with_history(2 * self.order).map(visit)
        return filtered, replace(fit, scores=self.whiten(fit.scores))

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """Filter complete columns."""
        return self._matrix @ columns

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
        errors, (n_rows, n_columns) = block.masked(errors), errors.shape
        if block.missing is None:
            return errors, np.ones(n_rows)
        rows, columns = block.missing.positions()
        known = 1 - np.bincount(rows, minlength=n_rows) / n_columns
        if not self.order:
            return errors, known
        weights = single(self.weights[block.rows] ** 2)
        totals = block.observed_sums(weights[:, None], by_row=False)[:, 0]
        means = weights @ errors / np.maximum(totals, constants.PRECISION**2 * weights.sum())
        nearest = _nearest_observed(rows, columns, n_rows)
        decay = single(self.persistence ** np.arange(n_rows + 1))[np.abs(rows - nearest)]
        errors -= means
        errors[rows, columns] = errors[nearest, columns] * decay
        known += np.bincount(rows, np.abs(decay), n_rows) / n_columns
        later = nearest < rows
        self._predict(block, errors, rows[later], columns[later])
        errors += means
        return errors, known

    def _predict(
        self, block: Block, errors: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> None:
        """Each round makes one more cell of a run of missing ones the filter's own prediction."""
        lags = np.arange(1, self.order + 1)[:, None]
        coefficients = self.coefficients[:, block.rows]
        slopes = single(-coefficients[1:] / coefficients[0] * (np.arange(len(errors)) >= lags))
        slopes, cells = slopes[:, rows], rows * errors.shape[1] + columns
        before = np.maximum(cells - lags * errors.shape[1], 0)
        for _ in range(constants.FILL_ROUNDS if self.order > 1 else 1):
            errors.put(cells, np.einsum("lc,lc->c", slopes, errors.take(before)))

    def _filtered(self, block: Block, values: np.ndarray) -> np.ndarray:
        whole = len(values) == len(self.weights)
        part = self._matrix if whole else self._matrix[block.rows, block.rows]
        return part.astype(values.dtype) @ values

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        lags = np.flatnonzero(self.coefficients.any(axis=1))
        diagonals = [self.coefficients[lag, lag:] for lag in lags]
        return sparse.diags_array(diagonals, offsets=-lags, format="csr")


def _nearest_observed(rows: np.ndarray, columns: np.ndarray, n_rows: int) -> np.ndarray:
    """For missing cells listed column by column, the row before their run, or else after it."""
    starts = np.diff(columns * (n_rows + 1) + rows, prepend=-2) > 1
    first, last = rows[starts], rows[np.roll(starts, -1)]
    return np.where(first > 0, first - 1, np.minimum(last + 1, n_rows - 1))[np.cumsum(starts) - 1]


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
        return Sums([_lagged_products(errors, restored, longest)])

    band = table.sums(visit).rows[0].T
    # A noisy row's echo is so large that it needs its own slope, however few the columns.
    noise = np.maximum(median(fit.weights) / fit.weights, 1) ** 2
    trust = np.minimum(most_trust(n_rows, n_columns) ** 2 * noise, 1)
    fits = [fit_lattice(band, n_columns, trust)]
    if (used.order or fit.reliability > 1 / 2) and n_columns > 2 * np.log(n_rows * n_columns):
        # A row's scale may multiply the series itself, and not its shocks.
        lengths = np.sqrt(band[0].real)
        scales = lengths.clip(np.median(lengths) / constants.MOST_WEIGHT)
        fits.append(fit_lattice(band, n_columns, trust, scales))
    best = min(fits, key=lambda fit: fit.deviance)
    persistence = used.persistence if used.order else best.first_lag
    return Filter(best.coefficients, fit.weights, persistence), best


def _lagged_products(errors: np.ndarray, restored: np.ndarray, longest: int) -> np.ndarray:
    """Each joined row's inner products with itself and with the `longest` rows before it."""
    n_rows, tiles = len(errors), -(-len(errors) // longest)
    # In single precision, persistent rows would lose their differences.
    shape = (tiles + 1) * longest, errors.shape[1] + restored.shape[1]
    padded = np.zeros(shape, np.result_type(errors, restored, float))
    np.concatenate([errors, restored], axis=1, out=padded[longest : longest + n_rows])
    stack = padded.reshape(-1, longest, shape[1])
    products = np.concatenate([stack[1:] @ adjoint(stack[:-1]), stack[1:] @ adjoint(stack[1:])], 2)
    rows = np.arange(longest)[:, None]
    band = products[:, rows, longest + rows - np.arange(longest + 1)]
    return band.reshape(-1, longest + 1)[:n_rows]


def _persistence(table: BlockTable, raw: Fit) -> complex:
    """The slope on the row before, over the pairs of cells that are both observed."""
    kind = np.result_type(raw.loadings, float)

    def visit(block: Block) -> Sums:
        assert block.missing is not None
        errors, (rows, columns) = raw.errors(block), block.missing.positions()
        n_rows, squares = len(errors), np.einsum("ij,ij->i", errors, errors.conj(), dtype=kind).real

        def beside(shift: int) -> np.ndarray:
            """Each row's squares, less those of the cells that are `shift` below a missing one."""
            at = (rows + shift) % n_rows
            lost = np.bincount(at, squared(errors[at, columns].astype(kind)), n_rows)
            return (squares - lost) * (lost < (1 - constants.PRECISION**3) * squares)

        products = np.einsum("ij,ij->i", errors[1:], errors[:-1].conj(), dtype=kind)
        return Sums([np.r_[0, part] for part in (products, beside(1)[1:], beside(-1)[:-1])])

    products, later, earlier = table.sums(visit).rows
    some = earlier * later > 0
    pairs = Pairs(products[some], later[some], earlier[some])
    return common_slopes(pairs, table.shape[1])[0] if some.any() else 0.0
