"""Find a few random walks among stationary columns.

Their chance correlations are as large as a factor's loadings, so they would bend the fit. The slow
movements of sorted groups are shared by many columns; those of a random walk are its own.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from rmtest.inference.noise import constants
from rmtest.inference.noise.biwhiten import biwhiten
from rmtest.inference.noise.factors import Fit
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import adjoint, squared, sum_squares


class Stretches(NamedTuple):
    """The stretch of each row, each column's means in the stretches, and their F ratio."""

    labels: np.ndarray
    means: np.ndarray
    ratios: np.ndarray

    @classmethod
    def of(cls, table: BlockTable, fit: Fit) -> Stretches:
        """Cut the n rows of residuals into the root of n stretches."""
        n_rows = table.shape[0]
        count = math.isqrt(n_rows)
        labels = np.arange(n_rows) * count // n_rows

        def visit(block: Block) -> Sums:
            values, own = fit.residuals(block), labels[block.rows]
            ones = np.ones(len(own), np.float32)
            members = sparse.csc_array((ones, own, np.arange(len(own) + 1)), (count, len(own)))
            sums = members @ values
            cells = members @ (ones[:, None] if block.observed is None else block.observed)
            return Sums(
                columns=[sums.T, np.broadcast_to(cells, sums.shape).T, sum_squares(values, 0)]
            )

        sums, cells, squares = table.sums(visit).columns
        means = sums / np.maximum(cells, 1)
        between = (cells * squared(means)).sum(axis=1)
        within = (squares - between).clip(1e-30) / np.maximum(cells.sum(axis=1) - count, 1)
        return cls(labels, means, between / count / within)

    @property
    def slow(self) -> np.ndarray:
        """Marks the columns whose stretches differ beyond chance."""
        n_columns, count = self.means.shape
        tail = constants.APART / n_columns
        return self.ratios > special.fdtri(count, len(self.labels) - count, 1 - tail)


def few_walks(table: BlockTable, fit: Fit, stretches: Stretches, rank: int) -> np.ndarray:
    """Mark the walks, from a `fit` with no factor and its `stretches`.

    Factors would hide them, so `rank` of those are first fitted to the faster columns.
    """
    slow = stretches.slow & (stretches.ratios > np.median(stretches.ratios))
    if rank and slow.any():
        muted = replace(fit, scales=fit.scales / np.where(slow, constants.APART, 1))
        fit = biwhiten(table, muted, rank, rounds=1).fit
        stretches = Stretches.of(table, fit)
    marked = stretches.slow & (stretches.ratios > constants.WALK)
    (n_columns, count), n_rows = stretches.means.shape, table.shape[0]
    if not 1 < marked.sum() < min(count - 1, n_columns):
        return np.zeros_like(marked)
    least = special.fdtri(count - marked.sum(), n_rows - count, 1 - constants.APART)
    marked[marked] = _own_ratios(table, fit, stretches, marked) > least
    return marked & (marked.sum() > 1)


def _own_ratios(
    table: BlockTable, fit: Fit, stretches: Stretches, marked: np.ndarray
) -> np.ndarray:
    """The F ratio of each `marked` column, less the regression of its means on the others."""
    labels, means, _ = stretches
    n_rows, count, kind = len(labels), means.shape[1], np.result_type(means, float)

    def visit(block: Block) -> Sums:
        at = np.flatnonzero(marked[block.columns])
        values = fit.residuals(block)[:, at] - means[block.columns][at].T[labels[block.rows]]
        values = (values if block.observed is None else values * block.observed[:, at]).astype(kind)
        return Sums(whole=[adjoint(values) @ values]) if table.tall else Sums(columns=[values.T])

    found, means_taken = table.sums(visit), means[marked].astype(kind)
    within = found.whole[0] if table.tall else found.columns[0].conj() @ found.columns[0].T
    between = means_taken.conj() @ means_taken.T * (n_rows / count)
    own = np.linalg.inv(between + constants.PRECISION**2 * np.diag(between.diagonal()))
    between, within = (((each @ own) * own.conj()).sum(axis=0).real for each in (between, within))
    return between / (count - marked.sum()) / (within.clip(1e-300) / (n_rows - count))
