"""Forms in which a covariance matrix is kept until someone asks for its entries."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import linalg

from rmtest.tools.limits import require_square_fits

# Past this ratio of variances, an ordinary eigensolver starts to lose the small eigenvalues.
_MIXED_UNITS = 1e6


class Estimate(Protocol):
    """A symmetric matrix that can be written out and inverted."""

    def dense(self) -> np.ndarray: ...

    def inverse(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Dense:
    """A matrix kept entry by entry."""

    matrix: np.ndarray

    def dense(self) -> np.ndarray:
        return self.matrix

    def inverse(self) -> np.ndarray:
        return invert(self.matrix)


@dataclass(frozen=True, eq=False)
class Eigensystem:
    """Eigenvalues `values` along the columns of `vectors`, and `rest` in all other directions."""

    values: np.ndarray
    vectors: Any
    rest: float = 0.0

    @property
    def nvars(self) -> int:
        return self.vectors.shape[0]

    @property
    def nullity(self) -> int:
        """How many directions `vectors` leaves out."""
        return self.nvars - len(self.values)

    def spectrum(self) -> np.ndarray:
        """Every eigenvalue: `rest` first, then `values` in their order."""
        return np.concatenate([np.full(self.nullity, self.rest), self.values])

    def with_spectrum(self, spectrum: np.ndarray) -> Eigensystem:
        """The same eigenvectors with new eigenvalues, laid out as `spectrum` returns them."""
        rest = float(spectrum[: self.nullity].mean()) if self.nullity else 0.0
        return replace(self, values=spectrum[self.nullity :], rest=rest)

    def dense(self) -> np.ndarray:
        require_square_fits(self.nvars)
        excess = self.values - self.rest
        factor = np.asarray(self.vectors) * np.sqrt(np.abs(excess))
        # A product with its own transpose is exactly symmetric, at half the cost.
        above, below = factor[:, excess > 0], factor[:, excess < 0]
        matrix = above @ above.T
        if below.size:
            matrix -= below @ below.T
        matrix[np.diag_indices_from(matrix)] += self.rest
        return matrix

    def inverse(self) -> np.ndarray:
        if not (self.spectrum() > 0).all():
            raise _singular(len(self.values), self.nvars)
        if has_mixed_units(self.spectrum()):
            # The tiny entries of the eigenvectors are too rough to be divided by tiny eigenvalues.
            return invert(self.dense())
        return self.with_spectrum(1 / self.spectrum()).dense()

    def squared_lengths(self, rows: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis length of each row of the data that gave the eigenvectors."""
        scores = rows @ self.vectors
        return np.square(scores, out=scores) @ (1 / self.values)


@dataclass(frozen=True, eq=False)
class Rescaled:
    """The correlations of `inner`, with the standard deviations `scales`."""

    inner: Estimate
    scales: np.ndarray

    def dense(self) -> np.ndarray:
        matrix = self.inner.dense()
        factors = self.scales / np.sqrt(np.diagonal(matrix))
        return matrix * np.outer(factors, factors)

    def inverse(self) -> np.ndarray:
        factors = np.sqrt(np.diagonal(self.inner.dense())) / self.scales
        return self.inner.inverse() * np.outer(factors, factors)


def invert(matrix: np.ndarray) -> np.ndarray:
    """Invert a covariance matrix, judging its rank in a way that ignores the units."""
    scales = column_scales(np.diagonal(matrix))
    units = np.outer(scales, scales)
    factor, failed = linalg.lapack.dpotrf(matrix / units, lower=True)
    tolerance = _tolerance(len(matrix))
    if not failed:
        inverse = np.tril(linalg.lapack.dpotri(factor, lower=True)[0])
        # The diagonal holds variance inflation factors, which explode at a dependency.
        if np.diagonal(inverse).max() * tolerance < 1:
            return (inverse + np.tril(inverse, -1).T) / units
    raise _singular(len(positive_part(matrix / units)[0]), len(matrix))


def decompose(matrix: np.ndarray) -> Eigensystem:
    """The non-zero eigenvalues, ascending, of a positive semi-definite matrix in any units."""
    variances = np.diagonal(matrix)
    if not has_mixed_units(variances):
        return Eigensystem(*positive_part(matrix))
    scales = column_scales(variances)
    unit_free = Eigensystem(*positive_part(matrix / np.outer(scales, scales)))
    return restore_units(unit_free, np.sqrt(variances))


def restore_units(unit_free: Eigensystem, scales: np.ndarray) -> Eigensystem:
    """Decompose `unit_free` with its rows and columns multiplied by `scales`.

    The Jacobi SVD of Drmac and Veselic (2008) keeps every singular value to full relative
    accuracy under such a scaling.
    """
    factor = scales[:, None] * np.asarray(unit_free.vectors) * np.sqrt(unit_free.values)
    singular, left, _, work, _, failed = linalg.lapack.dgejsv(factor, joba=2, jobv=3, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("the eigenvalues did not converge: try standardize=True")
    return Eigensystem((singular[::-1] * (work[0] / work[1])) ** 2, left[:, ::-1].copy())


def positive_part(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues above rounding error, ascending, and their eigenvectors."""
    values, vectors = np.linalg.eigh(matrix)
    keep = values > _tolerance(len(values)) * max(values[-1], 0.0)
    return values[keep], vectors[:, keep]


def has_mixed_units(variances: np.ndarray) -> bool:
    positive = variances[variances > 0]
    return bool(positive.size and positive.max() / _MIXED_UNITS > positive.min())


def column_scales(variances: np.ndarray) -> np.ndarray:
    """Standard deviations that are safe to divide by: 1 for a constant column."""
    return np.sqrt(np.where(variances > 0, variances, 1.0))


def _tolerance(side: int) -> float:
    return (side + 100) * np.finfo(float).eps


def _singular(rank: int, side: int) -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        f"the covariance matrix is singular (rank {min(rank, side - 1)} of {side}), so it has no "
        "inverse: there are too few rows, or some columns are constant or combinations of "
        "others. Drop those columns, or use an estimator that shrinks, such as NonlinearShrinkage"
    )
