"""Centred rows and their eigensystem, computed on the smaller side of the data."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rmtest.covariance.eigensystem import (
    Eigensystem,
    column_scales,
    decompose,
    has_mixed_units,
    positive_part,
    restore_units,
)
from rmtest.tools.lazy import Parts, load, sweep
from rmtest.tools.limits import require_square_fits
from rmtest.tools.matrix import LabelledMatrix, is_dask, name_some


class Sample:
    """Centred rows, in memory or in Dask. Their covariance is ``rows.T @ rows / dof``."""

    def __init__(self, rows: Any, dof: int) -> None:
        self.rows = rows
        self.dof = dof
        self.nobs, self.nvars = rows.shape
        self.is_wide = self.nvars > self.nobs

    @cached_property
    def variances(self) -> np.ndarray:
        return (
            _column_sums(self.rows, lambda block: [np.einsum("ij,ij->j", block, block)])[0]
            / self.dof
        )

    @property
    def gram(self) -> np.ndarray:
        """The covariance matrix, or for wide data the n x n matrix with its eigenvalues."""
        return self._products[0]

    @property
    def squared_lengths(self) -> np.ndarray:
        return self._products[1]

    @cached_property
    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        require_square_fits(min(self.rows.shape))
        # In memory, one product is faster than a sum of several.
        spans = None if is_dask(self.rows) else [slice(None)]
        if self.is_wide:
            (gram,), _ = sweep(self.rows, lambda x, _: ([x @ x.T], []), 1, spans)
            return gram / self.dof, np.diagonal(gram).copy()
        (gram,), (lengths,) = sweep(
            self.rows, lambda x, _: ([x.T @ x], [np.einsum("ij,ij->i", x, x)]), 0, spans
        )
        return gram / self.dof, lengths

    def standardized(self) -> Sample:
        sample = Sample(self.rows / column_scales(self.variances), self.dof)
        sample.variances = np.sign(self.variances)
        return sample

    def eigensystem(self) -> Eigensystem:
        """The non-zero eigenvalues of the covariance matrix, ascending, and their vectors."""
        if not self.is_wide:
            return decompose(self.gram)
        if has_mixed_units(self.variances):
            return restore_units(self.standardized().eigensystem(), np.sqrt(self.variances))
        values, left = positive_part(self.gram)
        values, left = values[-self.dof :], left[:, -self.dof :]
        return Eigensystem(values, self.rows.T @ (left / np.sqrt(self.dof * values)))


def centre(table: LabelledMatrix) -> tuple[np.ndarray, Sample]:
    """The column means, and the rows less those means."""
    require_square_fits(min(table.values.shape))
    origin, nobs = origin_of(table), len(table.rows)
    rows = table.values - origin
    sums, squares = _column_sums(
        rows, lambda block: [block.sum(axis=0), np.einsum("ij,ij->j", block, block)]
    )
    require_finite(squares, table.columns)
    offset = sums / nobs
    rows -= offset
    sample = Sample(rows, nobs - 1)
    sample.variances = np.maximum(squares - offset * sums, 0) / sample.dof
    return origin + offset, sample


def origin_of(table: LabelledMatrix) -> np.ndarray:
    """A point among the rows that is no outlier.

    Subtracting it first makes a large shift harmless, and a constant column exactly zero.
    """
    with np.errstate(invalid="ignore"):
        origin = np.median(load(table.values[:15]), axis=0)
    require_finite(origin, table.columns)
    return origin


def require_finite(totals: np.ndarray, columns: pd.Index) -> None:
    """Refuse the columns whose total is not finite. Dask input is first read in such a total."""
    if not np.isfinite(totals).all():
        raise ValueError(
            f"X has missing (NaN), infinite or overflowing values in column(s) "
            f"{name_some(columns[~np.isfinite(totals)])}: drop, fill in or rescale them"
        )


def _column_sums(rows: Any, sums: Callable[[np.ndarray], list[np.ndarray]]) -> list[np.ndarray]:
    is_wide = rows.shape[1] > rows.shape[0]

    def visit(block: np.ndarray, span: slice) -> Parts:
        with np.errstate(invalid="ignore", over="ignore"):
            return ([], sums(block)) if is_wide else (sums(block), [])

    totals, pieces = sweep(rows, visit, axis=int(is_wide))
    return pieces if is_wide else totals


def unseen_variance(smallest: float, rank: int, dof: int) -> float:
    """The variance to give the directions in which tall data never varies.

    With many more rows than its rank, the columns must depend on each other, and the direction
    is nearly constant. With fewer, repeated or filtered rows could be the cause, so it is safer
    to give it the `smallest` variance found elsewhere.
    """
    return smallest / dof if 2 * rank <= dof else smallest
