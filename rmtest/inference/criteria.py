"""Published rules for the number of factors, from the descending eigenvalues of a matrix.

Each looks for at most `most` factors.
"""

from __future__ import annotations

import numpy as np
from scipy import optimize

from rmtest.tools.linalg import adjoint, squared, top_eigenpairs

_EDGE_WINDOW = 5
_EDGE_ROUNDS = 5


def bai_ng(values: np.ndarray, nobs: int, nvars: int, most: int) -> int:
    """The information criterion IC_p2."""
    penalty = (nobs + nvars) / (nobs * nvars) * np.log(min(nobs, nvars))
    return int(np.argmin(np.log(_remainders(values)[: most + 1]) + penalty * np.arange(most + 1)))


def eigenvalue_ratio(values: np.ndarray, most: int) -> int:
    """Ahn and Horenstein's ER."""
    values = _with_mock(values)[: most + 2]
    return int(np.argmax(values[:-1] / values[1:]))


def growth_ratio(values: np.ndarray, most: int) -> int:
    """Ahn and Horenstein's GR."""
    growth = np.log1p(_with_mock(values)[: most + 2] / _remainders(values)[: most + 2])
    return int(np.argmax(growth[:-1] / growth[1:]))


def edge_distribution(values: np.ndarray, most: int) -> int:
    """Onatski's ED: the last gap above twice the slope of the five eigenvalues after the count."""
    count, gaps = most, -np.diff(values[: most + 1])
    for _ in range(_EDGE_ROUNDS):
        ranks = np.arange(count, count + _EDGE_WINDOW)
        slope = np.polyfit(ranks ** (2 / 3), values[ranks], 1)[0]
        count = int(np.flatnonzero(gaps >= 2 * abs(slope)).max(initial=-1)) + 1
    return count


def empirical_kaiser(values: np.ndarray, nobs: int, nvars: int) -> int:
    """The leading eigenvalues above both 1 and the noise edge of the variance still left."""
    left = _remainders(values)[:-1] / (nvars - np.arange(len(values)))
    return int(np.cumprod(values > np.maximum((1 + np.sqrt(nvars / nobs)) ** 2 * left, 1)).sum())


def minimum_average_partial(correlation: np.ndarray, most: int) -> int:
    """Velicer's MAP: the count that leaves the least mean squared partial correlation."""
    values, vectors = top_eigenpairs(correlation, most)
    loadings, averages = vectors * np.sqrt(values.clip(0)), []
    for count in range(most + 1):
        partial = correlation - loadings[:, :count] @ adjoint(loadings[:, :count])
        precision = 1 / np.maximum(partial.diagonal().real, 1e-12)
        np.fill_diagonal(partial, 0)
        averages.append(precision @ squared(partial) @ precision)
    return int(np.argmin(averages))


def screenot(values: np.ndarray, nobs: int, nvars: int, most: int) -> int:
    """The singular values above the hard threshold that is best for the noise seen after them."""
    return int((np.sqrt(values) > screenot_threshold(values, nobs, nvars, most)).sum())


def screenot_threshold(values: np.ndarray, nobs: int, nvars: int, most: int) -> float:
    """The root of t D'(t) / D(t) = -4, with the top `most` of the noise imputed from the next."""
    short, long = sorted((nobs, nvars))
    noise = np.sqrt(np.pad(values, (0, short - len(values))))
    rise = (1 - (np.arange(most) / most) ** (2 / 3)) / (2 ** (2 / 3) - 1)
    noise[:most] = noise[most] + (noise[most] - noise[2 * most]) * rise

    def excess(threshold: float) -> float:
        return d_transform_slope(threshold, noise, short / long) + 4

    return float(optimize.brentq(excess, noise[0] * (1 + 1e-9) + 1e-300, 3 * noise[0] + 1e-290))


def d_transform_slope(point: float, noise: np.ndarray, ratio: float) -> float:
    """t D'(t) / D(t) for the D-transform of the singular values `noise`, above them all."""
    relative = (noise / point) ** 2
    transform, slope = np.mean(1 / (1 - relative)), -np.mean((1 + relative) / (1 - relative) ** 2)
    return float(slope / transform + (ratio * slope - 1 + ratio) / (ratio * transform + 1 - ratio))


def _remainders(values: np.ndarray) -> np.ndarray:
    """The sum of the eigenvalues after the first 0, 1, ..."""
    return np.maximum(np.r_[np.cumsum(values[::-1])[::-1], 0], 1e-12 * values[0])


def _with_mock(values: np.ndarray) -> np.ndarray:
    """Led by the mock eigenvalue that lets a ratio choose no factor."""
    return np.r_[values.sum() / np.log(len(values)), np.maximum(values, 1e-12 * values[0])]
