"""Exact relations among the columns: a column computed from others, or rows that were centred.

Such a relation holds in every row, so evenly spaced rows are enough to rule it out.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from rmtest.inference.margins import unit_columns
from rmtest.inference.noise import constants
from rmtest.inference.shuffles import single
from rmtest.tools.lazy import spaced_rows
from rmtest.tools.linalg import adjoint, orthonormal, without_rows

# So many rows show a fixed sum, as in a short panel with time effects.
_LEAST_ROWS = 4


class Constraints(NamedTuple):
    """The positions of the `computed` columns, and the loadings of what centring took from a row.

    `centring` has one column, in the data's units, or none.
    """

    computed: np.ndarray
    centring: np.ndarray


def find_constraints(values: Any, sd: np.ndarray) -> Constraints:
    """Look for fixed row sums, then a column of row means or totals, then any other relation."""
    n_rows, n_columns = values.shape
    computed, centring = np.empty(0, int), np.empty((n_columns, 0))
    if n_rows < _LEAST_ROWS or n_columns < 3:
        return Constraints(computed, centring)
    rows = spaced_rows(values, constants.START_ROWS) / sd.max()
    total, count = np.nansum(rows, axis=1, keepdims=True), (~np.isnan(rows)).sum(1, keepdims=True)
    spreads = _spread(rows)
    if n_columns > 3 and _spread(total)[0] < constants.EXACT**0.5 * np.linalg.norm(spreads):
        # Shares of a total give way in proportion to their means.
        means = np.nanmean(rows, axis=0) if (np.nan_to_num(rows.real) >= 0).all() else 1.0
        centring = np.ones((n_columns, 1)) * np.reshape(means, (-1, 1))
    elif n_rows >= constants.SPARE_ROWS:
        others = total - rows
        misfits = [_spread(rows - x) for x in (others, others / np.maximum(count - 1, 1))]
        misfit = np.minimum(*misfits) / np.maximum(spreads, 1e-300)
        misfit[spreads == 0] = np.inf
        if misfit.min() < constants.APART**0.5 * min(1, np.median(misfit)):
            computed = misfit.argmin()[None]
    if n_rows < n_columns + constants.SPARE_ROWS:
        return Constraints(computed, centring)

    # One column of a centred table follows from the rest, and would be found again.
    kept = np.delete(np.arange(n_columns), [spreads.argmax()] if centring.size else computed)
    wanted = 2 * len(kept) + constants.START_ROWS
    relations, scales, own = _relations(_complete_rows(values, kept, wanted))
    if relations.size and n_rows > wanted:
        # Sparse or sorted columns can agree in a few hundred rows and not in the rest.
        rows = _complete_rows(values, kept, n_rows)
        # Neighbours stay as far apart as before, at no fixed distance that a cycle could match.
        jitter = np.random.default_rng(0).uniform(0, 3 * len(rows) / wanted, len(rows))
        relations, scales, own = _relations(rows[np.argsort(np.arange(len(rows)) + jitter)])
    weights = relations[:, :1].real / scales[:, None] * np.sign(relations[:1, :1].real)
    if len(kept) == n_columns > 3 and relations.shape[1] == 1 and _alike(relations.real):
        return Constraints(computed, 1 / weights)
    if relations.size:
        # A sum has more variance of its own than its terms, and its sign is opposed to all of
        # theirs. Of two twins, the later is the copy.
        opposed = ((relations @ adjoint(relations)).real < -constants.EXACT).sum(axis=1)
        own = own * np.cbrt(np.maximum(opposed, 1)) * np.linspace(1, 1 + constants.EXACT, len(kept))
        relations = relations * own[:, None]
        pivots = linalg.qr(relations.T, mode="r", pivoting=True)[1]
        computed = np.r_[computed, kept[pivots[: relations.shape[1]]]]
    return Constraints(np.sort(computed), centring)


def _relations(rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """The combinations of standardised columns that hardly vary, and the columns' scales.

    The last array is each column's deviation once the columns outside any relation are known.
    """
    n_columns = rows.shape[1]
    none = np.empty((n_columns, 0)), np.ones(n_columns), np.ones(n_columns)
    if len(rows) < n_columns + constants.SPARE_ROWS:
        return none
    # Differences have no mean and no trend.
    rows = np.diff(rows, axis=0)
    units = np.abs(rows).mean(axis=0)
    varies = units > 0
    rows = rows / np.where(varies, units, 1)
    # A wild row would make all the columns alike.
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = rows / (lengths + np.median(lengths) + constants.PRECISION)
    scales = np.linalg.norm(rows, axis=0) * units
    rows = unit_columns(rows)
    rounded = single(rows)
    gram = adjoint(rounded) @ rounded + np.diag(single(~varies - constants.EXACT))
    if linalg.get_lapack_funcs("potrf", (gram,))(gram)[1] == 0:
        return none
    variances, vectors = np.linalg.eigh(adjoint(rows) @ rows + np.diag(~varies))
    variances = np.maximum(variances[: len(gram) // 2 + 1], 1e-12)
    apart = (variances[:-1] < constants.EXACT) & (variances[:-1] < constants.APART * variances[1:])
    count = np.flatnonzero(apart)[-1] + 1 if apart.any() else 0
    outside = np.linalg.norm(vectors[:, :count], axis=1) < constants.APART
    own = np.linalg.norm(without_rows(rows, orthonormal(rows[:, outside])), axis=0)
    return vectors[:, :count], np.where(varies, scales, 1), own


def _complete_rows(values: Any, columns: np.ndarray, wanted: int) -> np.ndarray:
    """Evenly spaced rows that have all these `columns`. More are read only if that may help."""
    needed = len(columns) + constants.SPARE_ROWS
    for count in (wanted, 4 * wanted, len(values)):
        read = spaced_rows(values, count).take(columns, axis=1)
        rows = read[~np.isnan(read).any(axis=1)]
        # The sample may have had few by chance, so half of what is needed is worth a look.
        promising = len(rows) < needed < 2 * len(rows) * len(values) / len(read)
        exhausted = len(read) < count or len(read) == len(values)
        if len(rows) == len(read) or exhausted or not (count == wanted or promising):
            break
    return rows[:wanted]


def _alike(weights: np.ndarray) -> bool:
    """Whether a relation is a sum of all the columns, with positive weights."""
    return bool((weights * np.sign(weights[0]) > constants.APART).all())


def _spread(rows: np.ndarray) -> np.ndarray:
    """The size of each column's steps from row to row, apart from the largest tenth."""
    steps = np.sort(np.abs(np.diff(rows, axis=0)).T)
    count = (~np.isnan(steps)).sum(axis=1)
    return np.nan_to_num(steps[np.arange(len(steps)), (0.9 * count).astype(int)])
