"""A test of equal variances that allows heavy tails, a shared row scale and memory.

No such test can be exact: an unseen tail can hide any variance. Each allowance below widens the
standard errors only when the data shows the need, so the test errs on the safe side.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from rmtest.spectrum.sample import Sample
from rmtest.tools.linalg import squared, sum_squares

_SLOWEST = 3
_MOST_COSINES = 48


def equal_variances_log_pvalue(sample: Sample, shared_scale: bool, memory: bool = False) -> float:
    """Compare the columns' log variances, all together and the largest alone."""
    n_rows, n_columns, count = sample.nobs, sample.nvars, sample.count
    relative = np.clip(sample.sd / np.median(sample.sd), 1e-15, 1e15)

    def row_energy(block: np.ndarray, rows: slice, columns: slice) -> tuple[list, list]:
        seen = (~np.isnan(block)).sum(axis=1)
        return [squared(np.nan_to_num(block, copy=False)) @ relative[columns] ** 2, seen], []

    (energy, seen), _ = sample.sweep_standardized(row_energy)
    usual = np.quantile(energy / np.maximum(seen, 1), 0.6) + 1e-100
    weights = np.minimum(1, usual * seen / np.maximum(energy, 1e-100)) ** shared_scale

    def weighted_sums(block: np.ndarray, rows: slice, columns: slice) -> tuple[list, list]:
        return [], [weights[rows] @ ~np.isnan(block), weights[rows] @ np.nan_to_num(block)]

    total_weight, total = sample.sweep_standardized(weighted_sums)[1]
    common = weights * energy / np.maximum(seen, 1)
    common /= common.mean()
    n_cosines = max(_SLOWEST, min(n_rows // 8, _MOST_COSINES))

    def moments(block: np.ndarray, rows: slice, columns: slice) -> tuple[list, list]:
        observed = ~np.isnan(block)
        squares = squared(np.nan_to_num(block - (total / total_weight)[columns]))
        if shared_scale:
            # A cell must not enter its own weight, or heavy-tailed columns would shrink the most.
            others = energy[rows, None] - squared(np.nan_to_num(block) * relative[columns])
            squares /= np.maximum(others / np.maximum(seen[rows, None] - 1, 1) / usual, 1)
        steps = np.arange(n_rows)[rows] + 0.5
        cosines = np.cos(np.outer(steps, np.arange(1, n_cosines + 1)) * (np.pi / n_rows))
        shared = common[rows, None] * observed
        pairs = [(squares, squares), (squares, shared), (shared, shared)]
        sums = [np.einsum("ij,ij->j", *pair) for pair in pairs]
        peak = sum_squares(squares * squares, 0)
        drifts = [squares.T @ cosines, shared.T @ cosines]
        return [], [squares.sum(axis=0), shared.sum(axis=0), *sums, peak, *drifts]

    own, shared, own2, across, shared2, peak, own_drift, shared_drift = sample.sweep_standardized(
        moments
    )[1]
    own, shared = np.maximum(own, 1e-60), np.maximum(shared, 1e-60)
    # The variance of each log variance, less the part that all columns share.
    scatter = np.maximum(own2 / own**2 - 2 * across / (own * shared) + shared2 / shared**2, 1e-30)
    drift = 2 * (own_drift / own[:, None] - shared_drift / shared[:, None]) ** 2 / scatter[:, None]
    scatter *= n_columns / (n_columns - 1)
    scatter = np.maximum(scatter, np.median(scatter)) * n_rows / max(sample.dof - 3, 1)
    scatter = np.maximum(scatter, 4 / count**2)
    estimates = np.log(own / shared * relative**2 * count / (count - 1)) + scatter / 2
    wild = np.maximum(peak**0.25 / own - 1.2 * (105 * count) ** 0.25 / count, 0)
    variances = (scatter + 9 * wild**2) * _memory_inflation(drift, n_rows, memory)

    centre = np.average(estimates, weights=1 / variances)
    scores = (estimates - centre) / np.sqrt(variances)
    # The standard errors are estimates too.
    dof = 2 * drift.size
    together = special.fdtrc(n_columns - 1, dof, scores @ scores / (n_columns - 1))
    alone = n_columns * special.stdtr(dof, -scores.max())
    return float(np.log(max(min(1, together / 0.8, alone / 0.2), 1e-300)))


def _memory_inflation(drift: np.ndarray, n_rows: int, memory: bool) -> float:
    """From slow cosines of the squares, which have power 1 unless volatility clusters."""
    slow, error = drift.mean(), np.sqrt(2 / drift.size)
    undetectable = 1 + min(1.5, 4 * error) * (1 + memory)
    if slow < 1 + error:
        return undetectable
    # What lasts longer than the sample cannot be seen in it, so the excess is extrapolated.
    excess = max(slow, drift[:, :_SLOWEST].mean()) - 1
    most = n_rows / (5 if memory or slow > 1 + 3 * error else 14)
    return max(undetectable, 1 + 3 * excess, 1 + min((3 + 600 / n_rows) * excess, most))
