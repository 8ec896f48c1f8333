"""A sparse table of counts, scaled so that its noise has variance 1 in every row and column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from rmtest.spectrum.known import regressor_matrix, split_named
from rmtest.tools.lazy import load
from rmtest.tools.linalg import orthonormal, without_rows
from rmtest.tools.matrix import LabelledMatrix, as_labelled, as_numbers, name_some

_LEAST_SIDE = 10
_SCALING_ROUNDS = 20
# The same share of (n p)^(1/4) deviations as in the default for continuous data.
_WINSOR_SHARE = 0.5


class CountScale(NamedTuple):
    """A row of depth d has means ``d * shares``, and variances ``d * linear + d**2 * quadratic``.

    Those are in units of each column's `scales`, and averaged over the columns.
    """

    shares: np.ndarray
    scales: np.ndarray
    linear: float
    quadratic: float
    limit: float

    def deviations(self, depths: np.ndarray) -> np.ndarray:
        """The scale of each row."""
        return np.sqrt(depths * self.linear + depths**2 * self.quadratic)

    def apply(self, counts: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
        """The counts, scaled and winsorised but not centred; and each row's expected level."""
        depths, lengths = counts.sum(axis=1), np.diff(counts.indptr)
        deviations = np.maximum(self.deviations(depths), 1e-300)
        levels = depths / deviations
        cells = counts.data / self.scales[counts.indices] / deviations.repeat(lengths)
        caps = (self.shares / self.scales)[counts.indices] * levels.repeat(lengths) + self.limit
        np.minimum(cells, caps, out=cells)
        return sparse.csr_array((cells, counts.indices, counts.indptr), counts.shape), levels


@dataclass(frozen=True, eq=False)
class Counts:
    """The residuals are `cells` with `row_basis` and `column_basis` projected off.

    That takes out each column's mean at every depth, any regressors, and each row's depth.
    """

    cells: sparse.csr_array
    row_basis: np.ndarray
    column_basis: np.ndarray
    levels: np.ndarray
    depths: np.ndarray
    scale: CountScale
    rows: pd.Index
    columns: pd.Index
    given: LabelledMatrix


def as_counts(data: Any, exog: Any = None) -> Counts:
    """Check and biwhiten counts. Empty rows and columns are left out, and nothing is densified."""
    data, exog, _ = split_named(data, exog, None)
    table = sparse_counts(data, "data")
    counts, regressors = table.values, np.ones((len(table.rows), 1))
    if exog is not None:
        regressors = regressor_matrix(exog, table.rows, table.labelled)
    rows = (counts.sum(axis=1) > 0) & ~np.isnan(regressors).any(axis=1)
    counts = counts if rows.all() else counts[rows]
    columns = counts.sum(axis=0) > 0
    counts = counts if columns.all() else counts[:, columns]
    if min(counts.shape[0] - regressors.shape[1] + 1, counts.shape[1]) < _LEAST_SIDE:
        raise ValueError(
            f'family="counts" needs at least {_LEAST_SIDE} rows and columns that are not empty, '
            f'beside any exog; there are {rows.sum()} and {columns.sum()}: use family="continuous"'
        )
    scale = _biwhiten(counts)
    cells, levels = scale.apply(counts)
    return Counts(
        cells=cells,
        row_basis=orthonormal(regressors[rows] * levels[:, None]),
        column_basis=orthonormal((scale.shares / scale.scales)[:, None]),
        levels=levels,
        depths=counts.sum(axis=1),
        scale=scale,
        rows=table.rows[rows],
        columns=table.columns[columns],
        given=LabelledMatrix(None, table.rows, table.columns, table.labelled),
    )


def holds_counts(data: Any) -> bool:
    """Whether `data` is an AnnData or a file's table in memory, of whole numbers from 0."""
    if (table := as_labelled(data)) is None:
        return False
    values = sparse.csr_array(table.values).data if sparse.issparse(table.values) else table.values
    return isinstance(values, np.ndarray) and bool(_is_count(values).all())


def sparse_counts(data: Any, name: str, min_rows: int = 2) -> LabelledMatrix:
    """`data` as a CSR array of floats, or an error that names a cell which is no count."""
    table = as_labelled(data)
    if table is None and sparse.issparse(data):
        rows, columns = map(pd.RangeIndex, data.shape)
        table = LabelledMatrix(data, rows, columns, False)
    table = table or as_numbers(data, name, min_rows=min_rows)
    if table.values.dtype.kind == "c":
        raise ValueError(f'{name} is complex, so it holds no counts: use family="continuous"')
    values = table.values if sparse.issparse(table.values) else load(table.values)
    counts = sparse.csr_array(values, dtype=float)
    if not (counts.has_canonical_format and counts.data.all()):
        counts = counts.copy()
        counts.sum_duplicates()
        counts.eliminate_zeros()
    if not (is_count := _is_count(counts.data)).all():
        at = int(is_count.argmin())
        value, row = counts.data[at], np.searchsorted(counts.indptr, at, "right") - 1
        fault = "missing" if np.isnan(value) else "negative" if value < 0 else "not a whole number"
        raise ValueError(
            f"{name} must hold counts, but {value:g} in row {name_some([table.rows[row]])}, column "
            f"{name_some([table.columns[counts.indices[at]]])} is {fault}: pass the raw counts, or "
            'use family="continuous"'
        )
    return LabelledMatrix(counts, table.rows, table.columns, table.labelled)


def project(vectors: np.ndarray, matrix: Any, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """`matrix` times `vectors`, with a basis projected off `before` the product and `after` it."""
    return without_rows(matrix @ without_rows(vectors, before), after)


def _is_count(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values == np.floor(values)) & np.isfinite(values)


def _biwhiten(counts: sparse.csr_array) -> CountScale:
    """Scale the rows and the columns in turn, until the variances average 1 along each.

    A cell of mean m has variance m + phi m^2, with a moment estimate of phi for each column.
    """
    depths, totals = counts.sum(axis=1), counts.sum(axis=0)
    shares = totals / totals.sum()
    # The squared Pearson residuals, less their Poisson part, give each column's overdispersion.
    pearson = (counts.multiply(counts).T @ (1 / depths)) / shares - totals
    excess = np.maximum(pearson - (len(depths) - 1), 0) / totals * shares**2
    linear, quadratic = 1.0, 0.0
    for _ in range(_SCALING_ROUNDS):
        weights = 1 / (depths * linear + depths**2 * quadratic)
        variances = (shares * (weights @ depths) + excess * (weights @ depths**2)) / len(depths)
        linear, quadratic = np.mean(shares / variances), np.mean(excess / variances)
    limit = _WINSOR_SHARE * (len(depths) * len(shares)) ** 0.25
    return CountScale(shares, np.sqrt(variances), float(linear), float(quadratic), limit)
