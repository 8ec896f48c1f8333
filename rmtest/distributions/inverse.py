"""Estimate a population spectrum from a sample one, by inverting the Marchenko-Pastur equation."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from rmtest.distributions.eigenvalues import as_eigenvalues
from rmtest.tools.checks import check_count

# Probes stand this far off the real axis, relative to the eigenvalue and to sqrt(p / n).
_HEIGHTS = (0.5, 1.5)
_TRACE_WEIGHT = 100


def estimate_population_spectrum(eigenvalues: ArrayLike, nobs: int) -> np.ndarray:
    """Estimate the eigenvalues of the population covariance from those of the sample's.

    At any complex point, the Marchenko-Pastur equation is linear in the population's spectral
    weights. They are fitted on a grid by non-negative least squares, with each equation
    weighted by the inverse of its sampling error, and with the trace kept.

    Parameters
    ----------
    eigenvalues : array_like
        All eigenvalues of the sample covariance, one a variable, zeros included.
    nobs : int
        Its degrees of freedom and divisor: the rows, less one if the data were centred.

    Returns
    -------
    ndarray
        One value a variable, from the largest down.

    References
    ----------
    El Karoui (2008), Spectrum estimation for large dimensional covariance matrices using random
    matrix theory.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(400, 200)) * np.sqrt(np.repeat([1, 5], 100))
    >>> sample = np.linalg.eigvalsh(rows.T @ rows / 400)
    >>> np.quantile(sample, [0.1, 0.9]).round(1)
    array([0.3, 7.6])
    >>> np.quantile(estimate_population_spectrum(sample, 400), [0.1, 0.9]).round(1)
    array([1. , 4.9])
    """
    values = np.sort(as_eigenvalues(eigenvalues, semidefinite=True))
    nobs = check_count(nobs, "nobs", 2)
    if not values[-1] > 0:
        raise ValueError("eigenvalues are all zero: the data have no variance")
    if values[:-nobs].max(initial=0) > 1e-5 * values[-1]:
        raise ValueError(
            f"more than nobs = {nobs} eigenvalues are positive, which no sample covariance "
            "allows: check nobs"
        )
    unit, nvars = values.mean(), values.size
    sample = values[-nobs:] / unit
    sample = sample[sample > nvars * np.finfo(float).eps * sample[-1]]
    # A rank below both sides shows that the missing directions have no variance at all.
    count = nvars if sample.size == nobs else sample.size
    grid, weights = _fit_weights(sample, nobs, count)
    estimate = _bin_means(grid, weights, count)
    return np.r_[estimate[::-1], np.zeros(nvars - count)] * (unit * nvars / estimate.sum())


def _fit_weights(sample: np.ndarray, nobs: int, nvars: int) -> tuple[np.ndarray, np.ndarray]:
    ratio, mean = nvars / nobs, sample.sum() / nvars
    # A nearly square matrix's smallest eigenvalues vary by orders of magnitude: they say little.
    erratic = min(max(0, 5 - abs(nobs - nvars)), sample.size // 2)
    landmarks, spread = _landmarks(sample[erratic:]), math.sqrt(min(ratio, 1))
    z = np.outer(1 + 1j * spread * np.array(_HEIGHTS), landmarks).ravel()
    # The companion matrix has nobs eigenvalues: the sample's, and zeros.
    zeros = 1 - sample.size / nobs
    first, second = np.array([_resolvent_sums(point, sample) for point in z]).T / nobs
    u = 1 / (first + zeros / z)
    slope = (second + zeros / z**2) * u**2
    # The central limit theorem for the transform gives the variance of each equation.
    variance = (1 / abs(z.imag * slope) ** 2 - 1 / u.imag**2) * abs(u) ** 2
    lowest = min(sample[0], mean / 100) if ratio > 1 else sample[0]
    nearby = np.outer(landmarks, 1 + spread * np.linspace(-0.3, 0.1, 600 // landmarks.size))
    grid = np.unique(np.r_[np.geomspace(lowest, sample[-1], 300), nearby.ravel(), mean])
    # For weights that sum to 1, each equation says that a weighted sum is zero.
    misfit = ratio * grid / (u[:, None] - grid) - (z / u - 1)[:, None]
    misfit /= np.sqrt(abs(variance))[:, None]
    trace = _TRACE_WEIGHT * (grid / mean - 1)
    design = np.vstack([misfit.real, misfit.imag, trace, np.ones_like(grid)])
    observed = np.r_[np.zeros(len(design) - 1), 1]
    norms = np.linalg.norm(design, axis=0)
    weights = optimize.nnls(design / norms, observed, maxiter=50 * grid.size)[0] / norms
    return grid, weights / weights.sum()


def _resolvent_sums(z: complex, sample: np.ndarray) -> tuple[complex, complex]:
    inverse = 1 / (z - sample)
    return inverse.sum(), inverse @ inverse


def _landmarks(sample: np.ndarray) -> np.ndarray:
    """Evenly ranked eigenvalues, and more among the largest, where spikes stand alone."""
    ranks = np.r_[np.linspace(1, sample.size, 120), np.geomspace(1, sample.size, 60)]
    return sample[-np.unique(ranks.round().astype(int))]


def _bin_means(grid: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The mean of a discrete law within each of `count` bins of equal probability."""
    levels, totals = np.r_[0, weights.cumsum()], np.r_[0, (weights * grid).cumsum()]
    return np.sort(count * np.diff(np.interp(np.linspace(0, 1, count + 1), levels, totals)))
