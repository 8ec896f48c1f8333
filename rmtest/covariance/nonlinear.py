"""Nonlinear shrinkage: each eigenvalue becomes the true variance along its eigenvector."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from rmtest.covariance.base import Shrinker
from rmtest.covariance.sample import unseen_variance

# Past this many half-widths the closed form of the kernel's Hilbert transform cancels.
_FAR = 30.0
# Pairs of eigenvalues handled at once: few enough to stay in the cache.
_TILE = 2**13


class NonlinearShrinkage(Shrinker):
    """Analytical nonlinear shrinkage, for any n and p.

    Keeps the sample eigenvectors, and estimates the true variance along each. The result is
    positive definite, and has the trace of the sample covariance (divisor n - 1).

    Parameters
    ----------
    standardize : bool, default False
        Clean the correlation matrix, and keep the sample variances. Use it for mixed units.

    Attributes
    ----------
    sample_eigenvalues_, eigenvalues_ : ndarray
        The eigenvalues before and after, largest first; with `standardize`, those of the
        correlation matrix.

    Notes
    -----
    Three steps are added to the published formula. Near p = n, the smallest eigenvalues get a
    floor from generalised cross-validation. Isotonic regression then restores the order of
    the eigenvalues, and one factor restores the trace.

    References
    ----------
    Ledoit and Wolf (2020), "Analytical nonlinear shrinkage of large-dimensional covariance
    matrices", Annals of Statistics 48.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(100, 100))
    >>> fitted = NonlinearShrinkage().fit(noise)
    >>> fitted.sample_eigenvalues_[[0, -1]].round(1), fitted.eigenvalues_[[0, -1]].round(1)
    (array([3.9, 0. ]), array([1.4, 0.9]))
    """

    def __init__(self, *, standardize: bool = False) -> None:
        self.standardize = standardize

    def _shrink(self, spectrum: np.ndarray, dof: int) -> np.ndarray:
        return shrink_spectrum(spectrum, dof)


def shrink_spectrum(spectrum: np.ndarray, dof: int) -> np.ndarray:
    """Shrink all p sample eigenvalues, given in ascending order with exact zeros first."""
    nvars, unit = len(spectrum), spectrum.mean()
    values = spectrum[spectrum > 0] / unit
    rank = len(values)
    if nvars > dof:
        # Rows that repeat others add no degrees of freedom.
        shrunk = _shrink_full_rank(values, rank, nvars)
    else:
        shrunk = _shrink_full_rank(values, dof, rank)
        unseen = unseen_variance(shrunk[0], rank, dof)
        shrunk = np.concatenate([np.full(nvars - rank, unseen), shrunk])
    return shrunk * (unit / shrunk.mean())


def _shrink_full_rank(values: np.ndarray, dof: int, nvars: int) -> np.ndarray:
    rank = len(values)
    widths = np.sqrt(5) * dof ** (-1 / 3) * values
    tiles = np.array_split(values[:, None], min(rank**2 // _TILE + 1, rank))
    hilbert, density = np.hstack(
        [np.array(_epanechnikov((tile - values) / widths)) @ (1 / widths) for tile in tiles]
    )
    shrunk = values * dof**2 / ((dof - rank + values * hilbert) ** 2 + (values * density) ** 2)
    floor = _lowest_variance(values, dof, nvars)
    shrunk = np.maximum(np.concatenate([np.zeros(nvars - rank), shrunk]), floor)
    return optimize.isotonic_regression(shrunk).x


def _epanechnikov(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Real and imaginary parts of the Stieltjes transform of the kernel 3 (1 - x^2) / 4."""
    far = np.abs(x) > _FAR
    near = np.where(far, 0.0, x)
    kernel = 0.75 * (1 - near**2)
    # The kernel vanishes at its ends, where the tiny term keeps the logarithm finite.
    hilbert = 1.5 * near + kernel * np.log(
        (np.abs(1 + near) + 1e-300) / (np.abs(1 - near) + 1e-300)
    )
    inverse = 1 / x[far]
    hilbert[far] = inverse * (1 + inverse**2 * (1 / 5 + inverse**2 * 3 / 35))
    return hilbert, np.where(far, 0.0, np.pi * np.maximum(kernel, 0))


def _lowest_variance(values: np.ndarray, dof: int, nvars: int) -> float:
    """The true variance along the lowest eigenvectors, where the kernel estimate fails.

    For a ridge t, generalised cross-validation gives the mean of the true variances with
    weights t / (eigenvalue + t). Its relative error is about one over the root of |n - p| plus
    the sum of the weights, so t is raised until that count is large enough.
    """
    rank, gap = len(values), abs(dof - nvars)
    wanted = min(2 * np.sqrt(rank), rank / 2) - gap
    if wanted <= 0:
        return dof / gap / np.mean(1 / values) if nvars > dof else 0.0
    logs = np.log(values)
    log_ridge = optimize.brentq(
        lambda log_t: special.expit(log_t - logs).sum() - wanted, logs[0] - 40, logs[-1] + 40
    )
    return np.exp(log_ridge) * dof * (rank - wanted) / (wanted * (gap + wanted))
