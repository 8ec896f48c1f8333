"""A test of equal variances that allows heavy tails, common volatility and dependent rows.

No such test can be exact: an unseen tail, or volatility that outlasts the sample, can hide any
variance. Draws from the sample would not show either, so this test widens standard errors instead,
and errs on the safe side.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from rmtest.inference.noise import NoiseModel
from rmtest.inference.noise.groups import first_rows
from rmtest.tools.blocks import Block, Sums
from rmtest.tools.linalg import squared, sum_squares

_SLOWEST = 3
_MOST_COSINES = 48
_MOST_DOF = 100


def equal_variances_log_pvalue(model: NoiseModel) -> float:
    """Compare the columns' log variances, all together and the largest alone."""
    table, fit, groups = model.problem.table, model.problem.unfiltered, model.problem.groups
    (n_rows, n_columns), treatment = table.shape, model.step(0).treatment
    log_scales = np.log(fit.scales) + np.log(np.abs(model.units))
    first = np.full(n_rows, True) if groups is None else first_rows(table, groups)
    n_clusters = first.sum() if groups is not None else n_rows - fit.n_regressors
    n_cosines = max(_SLOWEST, min(n_rows // 8, _MOST_COSINES))

    def squares_of(block: Block) -> np.ndarray:
        return squared(fit.errors(block) / fit.weights[block.rows, None])

    def by_row(block: Block) -> Sums:
        counts = block.observed_sums(np.ones((block.values.shape[1], 1)), by_row=True)[:, 0]
        return Sums([squares_of(block).sum(axis=1), counts])

    totals, seen = table.sums(by_row).rows
    levels = totals / np.maximum(seen, 1)
    usual = np.quantile(levels, 0.6) + 1e-100 if treatment.shared_scale else np.inf
    common = np.minimum(levels, usual)

    def by_column(block: Block) -> Sums:
        squares, rows = squares_of(block), block.rows
        # A cell must not enter its own weight, or heavy-tailed columns would shrink the most.
        others = (totals[rows, None] - squares) / np.maximum(seen[rows, None] - 1, 1)
        squares /= np.maximum(others / usual, 1)
        count = block.observed_sums(np.ones((len(squares), 1)), by_row=False)[:, 0]
        shared = block.masked(np.repeat(common[rows, None], squares.shape[1], axis=1))
        steps = (model.rows[rows] + 0.5) / (model.rows.max() + 1)
        cosines = np.cos(np.outer(steps, np.arange(1, n_cosines + 1)) * np.pi)
        drifts = [squares.T @ cosines, shared.T @ cosines]
        if groups is not None:
            squares, shared = (
                np.add.reduceat(x, np.flatnonzero(first[rows])) for x in (squares, shared)
            )
        pairs = [(squares, squares), (squares, shared), (shared, shared)]
        products = [np.einsum("ij,ij->j", *pair) for pair in pairs]
        peak = sum_squares(squares * squares, 0)
        return Sums(
            columns=[count, squares.sum(axis=0), shared.sum(axis=0), *products, peak, *drifts]
        )

    count, own, shared, own2, across, shared2, peak, own_drift, shared_drift = table.sums(
        by_column
    ).columns
    own, shared, count = np.maximum(own, 1e-60), np.maximum(shared, 1e-60), np.maximum(count, 2)
    clusters = np.minimum(count, n_clusters)
    # The variance of each log variance, less the part that all columns share.
    scatter = np.maximum(own2 / own**2 - 2 * across / (own * shared) + shared2 / shared**2, 1e-30)
    drift = 2 * (own_drift / own[:, None] - shared_drift / shared[:, None]) ** 2 / scatter[:, None]
    scatter *= n_columns / (n_columns - 1) * clusters / np.maximum(clusters - 3, 1)
    scatter = np.maximum.reduce([scatter, np.median(scatter * count) / count, 4 / count**2])
    estimates = np.log(own / shared * count / (count - 1)) + 2 * log_scales + scatter / 2
    # 105 is the mean eighth power of a Gaussian cell.
    wild = np.maximum(peak**0.25 / own - 1.2 * (105 * clusters) ** 0.25 / clusters, 0)
    dependent = groups is not None or treatment.serially_dependent
    variances = (scatter + 9 * wild**2) * _clustering(drift, n_rows, dependent)

    scores = (estimates - np.average(estimates, weights=1 / variances)) / np.sqrt(variances)
    # The standard errors are estimates too, and more columns do not lessen the error they share.
    dof = min(2 * drift.size, _MOST_DOF)
    together = special.fdtrc(n_columns - 1, dof, scores @ scores / (n_columns - 1))
    alone = n_columns * special.stdtr(dof, -scores.max())
    return float(np.log(max(min(1, together / 0.8, alone / 0.2), 1e-300)))


def _clustering(drift: np.ndarray, n_rows: int, dependent: bool) -> float:
    """An inflation from slow cosines of the squares, of power 1 unless volatility clusters."""
    slow, error = drift.mean(), np.sqrt(2 / drift.size)
    undetectable = 1 + min(1.5, max(4 * error, 6 / np.sqrt(n_rows))) * (1 + dependent)
    # A season's echoes raise the slowest cosines, and lower the others as much.
    slowest = drift[:, :_SLOWEST]
    if slow < 1 + 2 * error and slowest.mean() < 1 + 4 * np.sqrt(2 / slowest.size):
        return undetectable
    # What lasts longer than the sample cannot be seen in it, so the excess is extrapolated.
    excess = max(slow, slowest.mean()) - 1
    most = n_rows / (5 if dependent or slow > 1 + 3 * error else 14)
    return max(undetectable, 1 + 3 * excess, 1 + min((3 + 600 / n_rows) * excess, most))
