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
from rmtest.inference.noise.factors import Fit, Projection
from rmtest.inference.noise.lattice import Autoregression, fit_lattice
from rmtest.inference.shuffles import single
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import add_product, adjoint, median, squared


@dataclass(frozen=True, eq=False)
class Filter:
    """Row t becomes the sum over l of ``coefficients[l, t]`` times row t - l.

    A missing cell is the filter's own prediction. Before a column's first cell, and for the spread
    of a prediction, the rows are taken to keep the share `persistence` of their neighbours.
    """

    coefficients: np.ndarray
    persistence: complex = 0.0

    @classmethod
    def none(cls, n_rows: int) -> Filter:
        return cls(np.ones((1, n_rows)))

    @classmethod
    def differences(cls, n_rows: int) -> Filter:
        return cls(np.array([np.ones(n_rows), -np.sign(np.arange(n_rows))]), 1.0)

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

    @property
    def is_explosive(self) -> bool:
        """Whether a steady input makes the series grow far faster than two unit roots would."""
        gains = self.coefficients[0]
        return not (np.abs(self.undo(gains)) < len(gains) ** 2 / constants.PRECISION).all()

    def scaled_like(self, other: Filter) -> Filter:
        """This filter with the usual gain of `other`, so that the scales fitted after it hold."""
        gain, wanted = (median(np.abs(each.coefficients[0])) for each in (self, other))
        if min(gain, wanted) < constants.PRECISION:
            return self
        return replace(self, coefficients=self.coefficients * (wanted / gain))

    def apply(self, table: BlockTable, fit: Fit) -> tuple[BlockTable, Fit]:
        """Filter a table and its fit."""
        whitened = replace(fit, scores=self.whiten(fit.scores))

        def visit(block: Block) -> np.ndarray:
            if block.missing is None:
                return self._filtered(block, block.values)
            shocks = self._filtered(block, self.filled(block, block.values - fit.signal(block)))
            return self._discounted(block, shocks) + whitened.signal(block)

        return table.with_history(2 * self.order).map(visit), whitened

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """Filter complete columns."""
        return self._matrix @ columns

    def undo(self, filtered: np.ndarray) -> np.ndarray:
        """The columns that the filter would turn into these."""
        bands = np.array([np.roll(row, -lag) for lag, row in enumerate(self.coefficients)])
        return _solve_band(bands, filtered)

    def distance(self, other: Filter) -> float:
        """The mean sum of squares of a row's changes of slope."""
        slopes = np.zeros(
            (2, max(self.order, other.order) + 1, self.coefficients.shape[1]), complex
        )
        for own, given in zip(slopes, (self.coefficients, other.coefficients), strict=True):
            own[: len(given)] = given / given[0]
        return float(squared(slopes[0] - slopes[1]).sum(axis=0).mean())

    def filled(self, block: Block, errors: np.ndarray) -> np.ndarray:
        """`errors` with each missing cell predicted, in place."""
        errors = block.masked(errors)
        if block.missing is None or not self.order:
            return errors
        rows, columns = block.missing.positions()
        first, last, gaps = _gaps(rows, columns)
        early = first[gaps] == 0
        start = np.minimum(last + 1, len(errors) - 1)[gaps[early]]
        decay = single(self.persistence ** np.arange(len(errors)))[start - rows[early]]
        errors[rows[early], columns[early]] = errors[start, columns[early]] * decay
        if not early.all():
            self._predict(block, errors, rows[~early], columns[~early])
        return errors

    def _predict(
        self, block: Block, errors: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> None:
        """Give these empty cells, listed column by column, the values that are filtered to 0."""
        lags, coefficients = np.arange(self.order + 1)[:, None], self.coefficients[:, block.rows]
        slopes = single(coefficients / coefficients[0] * (np.arange(len(errors)) >= lags))
        cells = rows * errors.shape[1] + columns
        before = errors.take(np.maximum(cells - lags * errors.shape[1], 0))
        given = -np.einsum("lc,lc->c", slopes[:, rows], before)
        # In that order the cells depend on each other through one triangular band.
        places = columns * (len(errors) + self.order) + rows
        later = np.minimum(np.arange(len(rows)) + lags, len(rows) - 1)
        apart = places[later] - places
        band = slopes[np.minimum(apart, self.order), rows[later]] * (apart <= self.order)
        predicted = _solve_band(band, given)
        # Regularly spaced gaps can feed each other's errors without end.
        errors.put(cells, np.where(np.abs(predicted) < 2 * np.abs(errors).max(), predicted, 0))

    def _discounted(self, block: Block, shocks: np.ndarray) -> np.ndarray:
        """The cell after a gap holds the gap's shocks too, so it is weighted by its precision."""
        assert block.missing is not None
        rows, columns = block.missing.positions()
        first, last, gaps = _gaps(rows, columns)
        ends = (rows == last[gaps]) & (first[gaps] > 0) & (rows + 1 < len(shocks))
        variances = np.cumsum(abs(self.persistence) ** np.arange(0.0, 2 * len(shocks), 2))
        shocks[rows[ends] + 1, columns[ends]] /= variances[(last - first + 1)[gaps[ends]]]
        return shocks

    def _filtered(self, block: Block, values: np.ndarray) -> np.ndarray:
        whole = len(values) == self.coefficients.shape[1]
        part = self._matrix if whole else self._matrix[block.rows, block.rows]
        return part.astype(values.dtype) @ values

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        lags = np.flatnonzero(self.coefficients.any(axis=1))
        diagonals = [self.coefficients[lag, lag:] for lag in lags]
        return sparse.diags_array(diagonals, offsets=-lags, format="csr")


def _solve_band(band: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Solve the lower triangular system whose entry (i + l, i) is ``band[l, i]``."""
    return linalg.get_lapack_funcs("tbtrs", (band, given))(band, given, uplo="L")[0]


def _gaps(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of missing cells listed column by column: each gap's first and last row, and each's gap."""
    starts = (np.diff(rows, prepend=-2) != 1) | (np.diff(columns, prepend=-1) != 0)
    return rows[starts], rows[np.roll(starts, -1)], np.cumsum(starts) - 1


def fit_filter(table: BlockTable, fit: Fit, used: Filter) -> tuple[Filter, Autoregression]:
    """Fit a filter to what `fit`, which was made after the filter `used`, leaves of `table`."""
    n_rows, n_columns = table.shape
    longest = min(constants.LONGEST_LAG, 2 * n_rows // 3)
    raw = replace(fit, scores=used.undo(fit.scores), weights=np.ones(n_rows))
    # The fit took the noise along its scores too, which would bias every autocorrelation.
    of_columns = Projection.onto(fit.row_directions)
    taken = single(used.undo(of_columns.basis / fit.weights[:, None]))
    noise = of_columns.sampling_errors(n_columns, np.random.default_rng(0))
    noise = single(adjoint(noise) * np.sqrt(n_rows / np.maximum(table.counts[True], 1)))
    table = table.with_history(2 * longest)

    def visit(block: Block) -> Sums:
        errors = add_product(raw.errors(block), taken[block.rows], noise[:, block.columns])
        return Sums([_lagged_products(used.filled(block, errors), longest)])

    band = table.sums(visit).rows[0].T
    # A noisy row's echo is so large that it needs its own slope, however few the columns.
    loudness = np.maximum(median(fit.weights) / fit.weights, 1) ** 2
    trust = np.minimum(most_trust(n_rows, n_columns) ** 2 * loudness, 1)
    fits = [_stable_lattice(band, n_columns, trust)]
    if (used.order or fit.reliability > 1 / 2) and n_columns > 2 * np.log(n_rows * n_columns):
        # A row's scale may multiply the series itself, and not its shocks.
        lengths = np.sqrt(band[0].real)
        scales = lengths.clip(np.median(lengths) / constants.MOST_WEIGHT)
        fits.append(_stable_lattice(band, n_columns, trust, scales))
    best = min(fits, key=lambda fit: fit.deviance)
    return Filter(best.coefficients, best.first_lag), best


def _stable_lattice(
    band: np.ndarray, n_columns: int, trust: np.ndarray, scales: np.ndarray | None = None
) -> Autoregression:
    """A lattice that skips lags can be explosive. It then loses its last lags."""
    found = fit_lattice(band, n_columns, trust, scales, len(band) - 1)
    while found.order > 1 and Filter(found.coefficients).is_explosive:
        found = fit_lattice(band, n_columns, trust, scales, found.order - 1)
    return found


def _lagged_products(errors: np.ndarray, longest: int) -> np.ndarray:
    """Each row's inner products with itself and with the `longest` rows before it."""
    n_rows, tiles = len(errors), -(-len(errors) // longest)
    # In single precision, persistent rows would lose their differences.
    padded = np.zeros(((tiles + 1) * longest, errors.shape[1]), np.result_type(errors, float))
    padded[longest : longest + n_rows] = errors
    stack = padded.reshape(-1, longest, errors.shape[1])
    products = np.concatenate([stack[1:] @ adjoint(stack[:-1]), stack[1:] @ adjoint(stack[1:])], 2)
    rows = np.arange(longest)[:, None]
    band = products[:, rows, longest + rows - np.arange(longest + 1)]
    return band.reshape(-1, longest + 1)[:n_rows]
