"""Centred rows and their eigensystem, computed on the smaller side of the data."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from rmtest.covariance.eigensystem import (
    Eigensystem,
    column_scales,
    decompose,
    has_mixed_units,
    positive_part,
    restore_units,
)
from rmtest.tools.limits import require_square_fits


class Sample:
    """Rows that are already centred. Their covariance is ``rows.T @ rows / dof``."""

    def __init__(self, rows: np.ndarray, dof: int) -> None:
        self.rows = rows
        self.dof = dof
        self.nobs, self.nvars = rows.shape
        self.is_wide = self.nvars > self.nobs

    @cached_property
    def variances(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.rows, self.rows) / self.dof

    @cached_property
    def gram(self) -> np.ndarray:
        """The covariance matrix, or for wide data the n x n matrix with its eigenvalues."""
        require_square_fits(min(self.rows.shape))
        return (self.rows @ self.rows.T if self.is_wide else self.rows.T @ self.rows) / self.dof

    @cached_property
    def squared_lengths(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.rows, self.rows)

    def standardized(self) -> Sample:
        return Sample(self.rows / column_scales(self.variances), self.dof)

    def eigensystem(self) -> Eigensystem:
        """The non-zero eigenvalues of the covariance matrix, ascending, and their vectors."""
        if not self.is_wide:
            return decompose(self.gram)
        if has_mixed_units(self.variances):
            return restore_units(self.standardized().eigensystem(), np.sqrt(self.variances))
        values, left = positive_part(self.gram)
        values, left = values[-self.dof :], left[:, -self.dof :]
        return Eigensystem(values, self.rows.T @ (left / np.sqrt(self.dof * values)))


def centre(values: np.ndarray) -> tuple[np.ndarray, Sample]:
    """The column means, and the rows less those means."""
    # Subtracting a row first makes a constant column exactly zero, and a large shift harmless.
    rows = values - values[0]
    offset = rows.mean(axis=0)
    rows -= offset
    return values[0] + offset, Sample(rows, len(rows) - 1)


def unseen_variance(smallest: float, rank: int, dof: int) -> float:
    """The variance to give the directions in which tall data never varies.

    With many more rows than its rank, the columns must depend on each other, and the direction
    is nearly constant. With fewer, repeated or filtered rows could be the cause, so it is safer
    to give it the `smallest` variance found elsewhere.
    """
    return smallest / dof if 2 * rank <= dof else smallest
