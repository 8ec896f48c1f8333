"""Nonlinear shrinkage: each eigenvalue becomes the true variance along its eigenvector."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from rmtest.covariance.resolvent import EqualRows, Rows, WeightedRows
from rmtest.covariance.sample import unseen_variance
from rmtest.covariance.shrinker import Shrinker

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
    half_life, missing
        As in `WeightedEstimator`.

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

    def _shrink(self, spectrum: np.ndarray, dof: float) -> np.ndarray:
        return shrink_spectrum(spectrum, dof, self._row_weights)


def shrink_spectrum(
    spectrum: np.ndarray, dof: float, weights: np.ndarray | None = None
) -> np.ndarray:
    """Shrink all p sample eigenvalues, given in ascending order with exact zeros first.

    If the rows have `weights`, `dof` is their effective number less one.
    """
    nvars, unit = len(spectrum), spectrum.mean()
    values = spectrum[spectrum > 0] / unit
    rank, most = len(values), round(dof) if weights is None else len(weights) - 1
    if rank > most:
        # Missing values leave more eigenvalues than the rows could. The smallest then stand for
        # the null space, and their mean is a floor under all.
        floor = spectrum[:-most].mean()
        excess = np.concatenate([np.zeros(nvars - most), spectrum[-most:] - floor])
        return floor + shrink_spectrum(excess, dof, weights) if excess.any() else spectrum
    if nvars > most:
        # Rows that repeat others add no degrees of freedom.
        shrunk = _shrink_full_rank(values, nvars, _rows(rank, weights), min(dof, rank))
    else:
        shrunk = _shrink_full_rank(values, rank, _rows(most, weights), dof)
        unseen = unseen_variance(shrunk[0], rank, dof)
        shrunk = np.concatenate([np.full(nvars - rank, unseen), shrunk])
    return shrunk * (unit / shrunk.mean())


def _rows(count: int, weights: np.ndarray | None) -> Rows:
    return EqualRows(count) if weights is None else WeightedRows(count, weights)


def _shrink_full_rank(values: np.ndarray, nvars: int, rows: Rows, dof: float) -> np.ndarray:
    rank = len(values)
    widths = np.sqrt(5) * dof ** (-1 / 3) * values
    tiles = np.array_split(values[:, None], min(rank**2 // _TILE + 1, rank))
    hilbert, density = np.hstack(
        [np.array(_epanechnikov((tile - values) / widths)) @ (1 / widths) for tile in tiles]
    )
    shrunk = values * rows.gain(rank - values * (hilbert - 1j * density))
    floor = _lowest_variance(values, nvars, rows)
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


def _lowest_variance(values: np.ndarray, nvars: int, rows: Rows) -> float:
    """The true variance along the lowest eigenvectors, where the kernel estimate fails.

    For a ridge t, generalised cross-validation gives the mean of the true variances with
    weights t / (eigenvalue + t). Its relative error is about one over the root of |n - p| plus
    the sum of the weights, so t is raised until that count is large enough.
    """
    rank, gap = len(values), abs(rows.count - nvars)
    wanted = min(2 * np.sqrt(rank), rank / 2) - gap
    if wanted <= 0:
        if nvars <= rows.count:
            return 0.0
        return rows.inverse_weight_sum / np.sum(1 / values) / gap
    logs = np.log(values)
    log_ridge = optimize.brentq(
        lambda log_t: special.expit(log_t - logs).sum() - wanted, logs[0] - 40, logs[-1] + 40
    )
    return np.exp(log_ridge) * rows.trace(rank - wanted) / (nvars - rank + wanted)
