"""Columns with a trend or a cycle of their own, which a filter that all columns share must miss.

Two such columns correlate by chance, as in a spurious regression. Columns that follow one sorted
or persistent factor are not among them, because they explain each other.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import fft

from rmtest.inference.noise import constants
from rmtest.inference.noise.factors import Fit
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import adjoint, squared, sum_squares

#: Gives each column of a block a figure. A column stands out if their sum is positive.
Excess = Callable[[np.ndarray], np.ndarray]


def trending_columns(table: BlockTable, fit: Fit, prewhitened: bool) -> np.ndarray:
    """Mark the columns whose residuals stand out, and still do when the other such are known."""
    n_rows, log_cells = table.shape[0], np.log(np.prod(table.shape))
    least = max(constants.WANDERING, np.sqrt(2 * log_cells / n_rows))

    def excess(values: np.ndarray) -> np.ndarray:
        lagged = np.einsum("ij,ij->j", values[1:].conj(), values[:-1]).real
        persistence = lagged - least * sum_squares(values, 0)
        if not prewhitened:
            return persistence
        power = squared(fft.dct(values, axis=0, norm="ortho"))
        return (persistence > 0) + (power > constants.PEAK * log_cells * power.mean(axis=0)).sum(0)

    marked = table.sums(lambda block: Sums(columns=[excess(fit.residuals(block))])).columns[0] > 0
    if 1 < marked.sum() < n_rows:
        marked[marked] = _own_excess(table, fit, marked, excess) > 0
    # Beside independent rows one such column is harmless. After a filter, the draws would spread
    # its autocorrelation over all the columns.
    return marked & ((0 if prewhitened else 1) < marked.sum() < n_rows)


def _own_excess(table: BlockTable, fit: Fit, marked: np.ndarray, excess: Excess) -> np.ndarray:
    """The excess of what the other `marked` columns leave of each."""

    def taken(block: Block) -> np.ndarray:
        values = fit.residuals(block)[:, marked[block.columns]]
        return values.astype(np.result_type(values, float))

    def precision(gram: np.ndarray) -> np.ndarray:
        return np.linalg.inv(gram + constants.PRECISION * np.diag(gram.diagonal()))

    def products(block: Block) -> Sums:
        values = taken(block)
        return Sums(whole=[adjoint(values) @ values])

    if not table.tall:
        values = table.sums(lambda block: Sums(columns=[taken(block).T])).columns[0].T
        return excess(values @ precision(adjoint(values) @ values))
    own = precision(table.sums(products).whole[0])
    return table.sums(lambda block: Sums(whole=[excess(taken(block) @ own)])).whole[0]
