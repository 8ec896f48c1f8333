"""Tools for a finite list of eigenvalues."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from rmtest.distributions.fixed import blockwise
from rmtest.tools.matrix import as_hermitian, read_only

_ROUNDING = 1e-10


class SpectrumShift(NamedTuple):
    """How far a perturbation moved a spectrum, and how far it could have."""

    shifts: np.ndarray
    """The change in each eigenvalue, from the largest down."""
    distance: float
    """The root of the sum of squared shifts."""
    bound: float
    """The perturbation's Frobenius norm, which `distance` cannot exceed (Hoffman-Wielandt)."""
    single_bound: float
    """Its spectral norm, which no one shift can exceed (Weyl)."""


def hoffman_wielandt(matrix: ArrayLike, perturbed: ArrayLike) -> SpectrumShift:
    """Compare the ordered eigenvalues of two symmetric or Hermitian matrices with their bounds.

    The bounds depend only on ``perturbed - matrix``, so they hold for any matrix that is given
    the same perturbation.

    Parameters
    ----------
    matrix, perturbed : array_like
        Of the same size. Two DataFrames must have the same columns, in the same order.

    Returns
    -------
    SpectrumShift

    References
    ----------
    Hoffman and Wielandt (1953), The variation of the spectrum of a normal matrix.

    Examples
    --------
    >>> shift = hoffman_wielandt([[3, 0], [0, 0]], [[3, 2], [2, 0]])
    >>> print(shift.shifts, round(shift.distance, 3), round(shift.bound, 3))
    [ 1. -1.] 1.414 2.828
    """
    before, after = as_hermitian(matrix), as_hermitian(perturbed, "perturbed")
    if before.values.shape != after.values.shape:
        raise ValueError(
            f"matrix has {len(before.values)} rows but perturbed has {len(after.values)}: "
            "they must be the same size"
        )
    if before.labelled and after.labelled and not before.columns.equals(after.columns):
        raise ValueError("matrix and perturbed have different columns: give both the same order")
    shifts = (linalg.eigvalsh(after.values) - linalg.eigvalsh(before.values))[::-1]
    change = linalg.eigvalsh(after.values - before.values)
    norms = linalg.norm(shifts), linalg.norm(change), abs(change).max()
    return SpectrumShift(read_only(shifts), *map(float, norms))


def empirical_stieltjes(z: ArrayLike, eigenvalues: ArrayLike) -> Any:
    """The Stieltjes transform of a list of eigenvalues: the mean of 1 / (z - eigenvalue).

    Parameters
    ----------
    z : array_like
        Real or complex points.
    eigenvalues : array_like
        All of them, zeros included.

    Examples
    --------
    >>> print(empirical_stieltjes(1j, [-1, 1]))
    -0.5j
    """
    values, points = as_eigenvalues(eigenvalues), np.asarray(z, dtype=complex)

    def transform(block: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (1 / (block[:, None] - values)).mean(axis=1)

    size = max(1, 2**18 // values.size)
    return blockwise(transform, points.ravel(), size).reshape(points.shape)[()]


def as_eigenvalues(
    values: ArrayLike, name: str = "eigenvalues", *, semidefinite: bool = False
) -> np.ndarray:
    """Check a list of real eigenvalues. If `semidefinite`, rounding below zero is set to zero."""
    array = np.atleast_1d(values)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be a 1-D list of real numbers, such as eigvalsh returns")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has missing or infinite values")
    if not semidefinite:
        return array.astype(float)
    slack = max(_ROUNDING, 100 * np.finfo(np.result_type(array, np.float32)).eps)
    if array.min() < -slack * array.max():
        raise ValueError(f"{name} has a negative value, {array.min():.3g}: a covariance has none")
    return array.astype(float).clip(0)
