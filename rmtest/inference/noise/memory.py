"""Whether neighbouring rows depend on each other.

Rows sorted by group look like memory too, but only in their leading components. Memory reaches
every component, so the evidence is weighed again with the leading ones set aside.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import chdtrc, ndtr

from rmtest.inference.noise.margins import unit_columns
from rmtest.tools.linalg import (
    adjoint,
    orthonormal,
    short_gram,
    squared,
    sum_squares,
    top_singular_vectors,
    without_rows,
)

LONGEST_LAG = 400
_NEIGHBOURS = (1, 2, 3)
_LEVEL = 2e-3
# Memory is ignored while it would move a statistic by less than this share of its deviation.
_HARMLESS = 0.1
_MOST_SET_ASIDE = 40
# Groups of fewer rows than this, one after another, cannot be told from linked markers.
_SHORTEST_GROUP = 16
#: With fewer cells than this, memory can be neither ruled out nor measured well.
SMALL_TABLE = 400


class Evidence(NamedTuple):
    """Autocorrelations pooled over the columns, and a test of them and of local likeness."""

    autocorrelation: np.ndarray
    error: float
    pvalue: float
    harm: float


class Memory(NamedTuple):
    """The verdict. `smooth` holds right vectors whose slow drift is structure, not memory."""

    found: bool
    pvalue: float
    first_lag: float
    smooth: np.ndarray | None = None


def longest_lag(nobs: int) -> int:
    """The longest lag that is tested or filtered."""
    return min(nobs // 3, LONGEST_LAG)


def pooled_autocovariance(values: np.ndarray, lags: int) -> np.ndarray:
    """Sums of products at lags 1 to `lags`, over all the columns."""
    length = fft.next_fast_len(len(values) + lags, real=True)
    if np.iscomplexobj(values):
        return fft.ifft(sum_squares(fft.fft(values, length, axis=0), 1))[1 : lags + 1]
    power = squared(fft.rfft(values, length, axis=0)).sum(axis=1)
    return fft.irfft(power, length)[1 : lags + 1]


def find_memory(residuals: np.ndarray, basis: np.ndarray) -> Memory:
    """Look for memory in bounded residuals from which the row directions `basis` were removed."""
    n_rows, n_columns = residuals.shape
    dof = n_rows - basis.shape[1]
    if dof < 8:
        return Memory(False, 1.0, 0.0)
    lengths = np.sqrt(sum_squares(residuals, 1))
    level = residuals / np.maximum(lengths, max(0.5 * np.median(lengths), 1e-150))[:, None]
    level = unit_columns(without_rows(level, basis))
    gram = short_gram(level)
    plain = _evidence(level, basis, gram)
    first, error = plain.autocorrelation[0], plain.error
    # With few cells, a first lag that is barely visible already spoils the test.
    suspect = (
        abs(first) > (1.2 if first.real > 0 else 2.0) * error
        and n_columns * abs(first) ** 2 > _HARMLESS
    )
    small = level.size < SMALL_TABLE and n_rows < 3 * _SHORTEST_GROUP
    # Runs show at the next lags as much as at the first.
    suspect |= small and plain.autocorrelation[:3].real.sum() > 2 * level.size**-0.5
    if not suspect and (plain.pvalue > _LEVEL or plain.harm < _HARMLESS):
        return Memory(False, plain.pvalue, first.real)

    values = np.linalg.eigvalsh(gram)[::-1]
    if small and values[0] < 10 * values[1]:
        # Too few cells would remain to clear the order of the rows.
        return Memory(True, plain.pvalue, first.real)
    count = _count_leading(values, dof, n_columns)
    left, right = top_singular_vectors(level, count)
    rest = _without_leading(level, basis, left)
    found = (rest.pvalue < _LEVEL and plain.harm > _HARMLESS) or (
        suspect and (rest.autocorrelation[0] / first).real > 0.35
    )
    gaps = np.flatnonzero(values[:count] > 3 * values[1 : count + 1])
    if found and len(gaps):
        apart = gaps[-1] + 1
        persistence = _without_leading(level, basis, left[:, :apart]).autocorrelation[0].real
        # A random walk has such gaps too, but what it leaves is still close to a random walk.
        if 1 - persistence > 15 * (apart + 0.5) / n_rows and persistence < 0.7:
            return Memory(True, rest.pvalue, first.real, right[:, :apart])
    return Memory(bool(found), max(rest.pvalue, plain.pvalue), first.real)


def _count_leading(values: np.ndarray, dof: int, n_columns: int) -> int:
    """One more than the number of eigenvalues above the noise band of those that follow."""
    most = max(1, min(dof // _SHORTEST_GROUP, n_columns // 2, _MOST_SET_ASIDE))
    steps = np.arange(most)
    remaining = values.sum() - np.r_[0, np.cumsum(values)][:most]
    edges = remaining * ((dof - steps) ** -0.5 + (n_columns - steps) ** -0.5) ** 2
    inside = np.flatnonzero(values[:most] <= edges)
    return int(inside[0]) + 1 if len(inside) else most


def _without_leading(level: np.ndarray, basis: np.ndarray, left: np.ndarray) -> Evidence:
    basis = orthonormal(np.hstack([basis, left]))
    rest = without_rows(level, basis)
    return _evidence(rest, basis, short_gram(rest))


def _evidence(level: np.ndarray, basis: np.ndarray, gram: np.ndarray) -> Evidence:
    n_rows, n_columns = level.shape
    lags, total = longest_lag(n_rows), gram.trace().real
    if total < 1e-20:
        return Evidence(np.zeros(lags), 1.0, 1.0, 0.0)
    # White noise put back along the removed directions leaves nothing correlated under the null.
    restored = np.hstack([level, basis * np.sqrt(total / (n_rows - basis.shape[1]))])
    energies = sum_squares(restored, 1)
    row_gram_squares = (
        squared(gram).sum() + total**2 * basis.shape[1] / (n_rows - basis.shape[1]) ** 2
    )
    variance = max(row_gram_squares - energies @ energies, 1e-12) / (n_rows * (n_rows - 1))
    # Clustered volatility makes neighbours' products more variable, without any correlation.
    magnitudes = squared(restored[:, :n_columns])
    variance = max(variance, row_products(magnitudes, magnitudes, 1).mean())
    pairs = n_rows - np.arange(1, lags + 1)
    autocorrelation = pooled_autocovariance(restored, lags) / (pairs * energies.mean())
    errors = np.sqrt(variance / pairs) / energies.mean()

    beta = 2 if np.iscomplexobj(level) else 1
    chi2 = beta * squared(autocorrelation / errors)
    windows = np.unique(np.minimum(2 ** np.arange(10), lags))
    by_window = chdtrc(beta * windows, np.cumsum(chi2)[windows - 1])
    pvalues = [len(windows) * by_window.min(), lags * chdtrc(beta, chi2.max())]
    excess = 2 * np.cumsum(squared(autocorrelation) - errors**2)[windows[by_window.argmin()] - 1]
    excess = max(excess, 2 * squared(autocorrelation[chi2.argmax()]))

    # Linked markers resemble their neighbours with either sign, which cancels in the sums above.
    near = np.concatenate([row_products(restored, restored, lag) for lag in _NEIGHBOURS])
    further = squared(row_products(restored, restored, min(n_rows // 2, 20))).mean()
    variance = max(variance, further) if n_rows > 200 else variance
    likeness = squared(near) / variance
    spread = max(likeness.std(), 1.0) / np.sqrt(len(likeness))
    pvalues.append(ndtr((1 - likeness.mean()) / spread))
    if pvalues[-1] < _LEVEL:
        local = 2 * len(_NEIGHBOURS) * (likeness.mean() - 1) * variance / energies.mean() ** 2
        excess = max(excess, local)
    return Evidence(autocorrelation, errors[0], min(1.0, 3 * min(pvalues)), excess * n_columns / 2)


def row_products(later: np.ndarray, earlier: np.ndarray, lag: int = 0) -> np.ndarray:
    """The inner product of each row of `later` with the row of `earlier` that is `lag` before."""
    earlier = adjoint(earlier).mT[..., : earlier.shape[-2] - lag, :]
    return np.einsum("...ij,...ij->...i", later[..., lag:, :], earlier)
