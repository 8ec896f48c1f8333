"""Columns with a trend or a cycle of their own, which a filter that all columns share must miss."""

from __future__ import annotations

import numpy as np
from scipy import fft

from rmtest.inference.noise import constants
from rmtest.inference.noise.factors import Fit
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import adjoint, squared, sum_squares


def with_peaks(table: BlockTable, fit: Fit) -> np.ndarray:
    """Mark the columns whose residuals have a cosine that stands out."""
    threshold = constants.PEAK * np.log(np.prod(table.shape))

    def visit(block: Block) -> Sums:
        power = squared(fft.dct(fit.residuals(block), axis=0, norm="ortho"))
        return Sums(columns=[(power > threshold * power.mean(axis=0)).sum(axis=0)])

    return table.sums(visit).columns[0] > 0


def wandering(table: BlockTable, fit: Fit) -> np.ndarray:
    """Mark the columns whose residuals are persistent even when the other such ones are known.

    Two such columns correlate by chance, as in a spurious regression. Columns that follow one
    sorted or persistent factor explain each other.
    """
    n_rows, n_columns = table.shape
    least = max(constants.WANDERING, np.sqrt(2 * np.log(n_rows * n_columns) / n_rows))

    def visit(block: Block) -> Sums:
        values = fit.residuals(block)
        lagged = np.einsum("ij,ij->j", values[1:].conj(), values[:-1]).real
        return Sums(columns=[lagged, sum_squares(values, 0)])

    lagged, squares = table.sums(visit).columns
    marked = lagged > least * squares
    if 1 < marked.sum() < n_rows:
        gram, lagged = _products(table, fit, marked)
        # Each column of this turns the marked columns into one's residual on the others.
        own = np.linalg.inv(gram + constants.PRECISION * np.diag(gram.diagonal()))
        squares, lagged = (((each @ own) * own.conj()).sum(axis=0).real for each in (gram, lagged))
        marked[marked] = lagged > constants.WANDERING * squares
    return marked & (1 < marked.sum() < n_rows)


def _products(table: BlockTable, fit: Fit, marked: np.ndarray) -> list[np.ndarray]:
    """The marked columns' products with each other, in one row and in neighbouring rows."""

    def of(values: np.ndarray) -> list[np.ndarray]:
        values = values.astype(np.result_type(values, float))
        return [adjoint(values) @ values, adjoint(values[1:]) @ values[:-1]]

    def visit(block: Block) -> Sums:
        values = fit.residuals(block)[:, marked[block.columns]]
        return Sums(whole=of(values)) if table.tall else Sums(columns=[values.T])

    sums = table.sums(visit)
    return list(sums.whole) if table.tall else of(sums.columns[0].T)
