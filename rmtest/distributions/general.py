"""The Marchenko-Pastur law for any population spectrum.

With population eigenvalues t, weights w and ratio c, a sample eigenvalue x and the variable
u = 1 / (the companion matrix's Stieltjes transform) satisfy x = u + c u sum(w t / (u - t)).
Real x traces a curve in the upper half-plane of u. It leaves the real axis, and there the
density is positive, where the crowding c sum(w t^2 / (u - t)^2) exceeds 1. Both the density and
the distribution function are elementary in u.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.optimize import elementwise

from rmtest.distributions.base import Law
from rmtest.distributions.eigenvalues import as_eigenvalues
from rmtest.distributions.fixed import FixedLaw, blockwise
from rmtest.distributions.quadrature import gauss_rule
from rmtest.tools.checks import check_between
from rmtest.tools.matrix import read_only

_BLOCK_CELLS = 2**18


class _SampleLaw(FixedLaw):
    """Computed in units of the population's mean."""

    def __init__(self, values: np.ndarray, weights: np.ndarray, ratio: float) -> None:
        super().__init__()
        self._unit, self._ratio = weights @ values, ratio
        self._values, self._weights = values[values > 0] / self._unit, weights[values > 0]
        self._pull = ratio * self._weights * self._values**2
        self._nonzero = min(1 - weights[values == 0].sum(), 1 / ratio)
        self.atom = 1 - self._nonzero
        self._spans = self._find_spans()
        self._edges = self._position(self._spans.ravel()).clip(0)
        self.bands = self._unit * self._edges.reshape(-1, 2)
        self.lower, self.upper = 0.0 if self.atom else self.bands[0, 0], self.bands[-1, 1]

    def log_odds(self, x: np.ndarray) -> np.ndarray:
        return np.where(x == 0, special.logit(self.atom), super().log_odds(x))

    def _log_odds(self, x: np.ndarray) -> np.ndarray:
        return -special.logit(self._blocks(self._tail, self._solve(self._position, x / self._unit)))

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        real = self._solve(self._position, x / self._unit)
        imag = np.sqrt(self._blocks(self._height_squared, real))
        with np.errstate(divide="ignore"):
            return np.log(imag / (np.pi * self._ratio * (real**2 + imag**2))) - math.log(self._unit)

    def _quantiles(self, log_odds: np.ndarray) -> np.ndarray:
        tail = special.expit(-log_odds)
        result = np.where(tail == 0, self.upper, np.where(np.isnan(tail), np.nan, self.lower))
        inside = (tail > 0) & (log_odds > special.logit(self.atom))
        real = self._solve(lambda at: -self._blocks(self._tail, at), -tail[inside])
        result[inside] = self._unit * self._position(real).clip(self._edges[0], self._edges[-1])
        return result

    def raw_moment(self, order: int) -> float:
        # Lagrange inversion: a coefficient of (1 + c sum_k m_k y^k)^(order + 1).
        if order == 0:
            return 1.0
        powers = self._weights @ self._values[:, None] ** np.arange(1, order + 1)
        series = np.polynomial.polynomial.polypow(np.r_[1, self._ratio * powers], order + 1, None)
        return series[order] / (self._ratio * (order + 1)) * self._unit**order

    @property
    def moments(self) -> tuple[float, float, float, float]:
        second, third, fourth = (self.raw_moment(k) / self._unit**k for k in (2, 3, 4))
        variance = second - 1
        skewness = (third - 3 * second + 2) / variance**1.5
        kurtosis = (fourth - 4 * third + 6 * second - 3) / variance**2 - 3
        return self._unit, variance * self._unit**2, skewness, kurtosis

    def entropy(self) -> float:
        if self.atom:
            return math.nan
        nodes, weights = gauss_rule(64)
        lows, widths = self.bands[:, :1], np.diff(self.bands)
        x = lows + widths * np.sin(np.pi * nodes / 2) ** 2
        lengths = widths * weights * np.pi / 2 * np.sin(np.pi * nodes)
        return special.entr(self.pdf(x.ravel())) @ lengths.ravel()

    def _blocks(self, function: Callable, real: np.ndarray) -> np.ndarray:
        size = max(1, _BLOCK_CELLS // self._values.size)
        return blockwise(function, np.ravel(real), size).reshape(np.shape(real))

    def _crowding(self, real: np.ndarray, power: int = 2) -> np.ndarray:
        return self._blocks(lambda at: (at[:, None] - self._values) ** -power @ self._pull, real)

    def _find_spans(self) -> np.ndarray:
        """The intervals of real u where the crowding exceeds 1."""
        values, near = self._values, np.sqrt(self._pull) / 2
        # Between two values the crowding is convex. Those two alone often keep it above 1.
        roots = np.cbrt(self._pull)
        gaps = np.flatnonzero((roots[:-1] + roots[1:]) ** 3 < np.diff(values) ** 2)
        left, right = values[gaps] + near[gaps], values[gaps + 1] - near[gaps + 1]
        lowest = elementwise.find_root(lambda at: self._crowding(at, 3), (left, right)).x
        is_open = self._crowding(lowest) < 1
        left, lowest, right = left[is_open], lowest[is_open], right[is_open]
        reach = 2 * math.sqrt(self._pull.sum())
        lows = np.r_[values[0] - reach, left, lowest, values[-1] + near[-1]]
        highs = np.r_[values[0] - near[0], lowest, right, values[-1] + reach]
        ends = elementwise.find_root(lambda at: self._crowding(at) - 1, (lows, highs)).x
        return np.sort(ends).reshape(-1, 2)

    def _height_squared(self, real: np.ndarray) -> np.ndarray:
        """The curve's squared imaginary part. 1 / crowding is concave, so Newton is monotone."""
        distances = (real[:, None] - self._values) ** 2
        height = (self._pull - distances).max(axis=1, initial=0)
        active = np.arange(real.size)
        while active.size:
            inverse = 1 / (distances[active] + height[active, None])
            crowding = inverse @ self._pull
            step = (crowding - 1) * crowding / (inverse**2 @ self._pull)
            height[active] += step.clip(0)
            active = active[crowding > 1 + 1e-12]
        return height

    def _position(self, real: np.ndarray) -> np.ndarray:
        """The sample eigenvalue at this real part of u; it increases along the curve."""

        def block(at: np.ndarray) -> np.ndarray:
            u = at + 1j * np.sqrt(self._height_squared(at))
            return (u * (1 + 1 / (u[:, None] - self._values) @ (self._pull / self._values))).real

        return self._blocks(block, real)

    def _tail(self, real: np.ndarray) -> np.ndarray:
        """The share of eigenvalues above, from the imaginary part of the logarithmic potential."""
        u = real + 1j * np.sqrt(self._height_squared(real))
        offsets = u[:, None] - self._values
        share = (self._values / offsets).imag @ self._weights + np.angle(offsets) @ self._weights
        share += (1 / self._ratio - self._weights.sum()) * np.angle(u)
        return (share / np.pi).clip(0, self._nonzero)

    def _solve(self, increasing: Callable, targets: np.ndarray) -> np.ndarray:
        """The real part of u at which a function of it meets each target, or the nearer end."""
        ends = self._spans[[0, -1], [0, 1]] + 1e-9 * self._values[[0, -1]] * [-1, 1]
        grid = np.unique(np.r_[ends, self._spans.ravel(), np.linspace(ends[0], ends[1], 17)])
        levels = np.maximum.accumulate(increasing(grid))
        cell = np.searchsorted(levels, targets).clip(1, grid.size - 1)
        found = elementwise.find_root(
            lambda at, target: increasing(at) - target,
            (grid[cell - 1], grid[cell]),
            args=(targets,),
        )
        below, above = abs(levels[cell - 1] - targets), abs(levels[cell] - targets)
        return np.where(found.success, found.x, grid[cell - (below < above)])


class GeneralMarchenkoPastur(Law):
    """The limiting law of sample eigenvalues for a given population, as a `scipy.stats` law.

    Parameters
    ----------
    population : array_like
        The population covariance's eigenvalues.
    ratio : float
        Variables over observations.
    weights : array_like, optional
        The relative share of each eigenvalue; equal by default.

    Attributes
    ----------
    edges : ndarray
        The lower and upper edge of each band of non-zero eigenvalues, a row a band.
    atom : float
        The share of eigenvalues at zero. Only `pdf` leaves it out.

    References
    ----------
    Silverstein and Choi (1995), Analysis of the limiting spectral distribution of large
    dimensional random matrices.

    Examples
    --------
    >>> from rmtest.distributions import GeneralMarchenkoPastur
    >>> law = GeneralMarchenkoPastur([1, 10], 0.1, weights=[3, 1])
    >>> law.edges.round(2)
    array([[ 0.51,  1.59],
           [ 7.17, 13.49]])
    >>> print(law.cdf(5).round(12), law.mean())
    0.75 3.25
    """

    def __init__(
        self, population: ArrayLike, ratio: float, *, weights: ArrayLike | None = None
    ) -> None:
        values = as_eigenvalues(population, "population", semidefinite=True)
        shares = np.ones_like(values) if weights is None else np.asarray(weights, dtype=float)
        if shares.shape != values.shape or not (np.isfinite(shares) & (shares >= 0)).all():
            raise ValueError("weights must hold one finite, non-negative number an eigenvalue")
        if not (values[shares > 0] > 0).any():
            raise ValueError("population needs a positive eigenvalue with a positive weight")
        values, which = np.unique(values[shares > 0], return_inverse=True)
        shares = np.bincount(which, shares[shares > 0]) / shares.sum()
        self._arguments = {"population": values, "ratio": ratio, "weights": shares}
        self._law = _SampleLaw(values, shares, check_between(ratio, "ratio"))
        self.edges, self.atom = read_only(self._law.bands), float(self._law.atom)
        super().__init__(name="general_marchenko_pastur", shapes="")

    def __reduce__(self) -> tuple:
        return functools.partial(type(self), **self._arguments), ()

    def _fixed(self) -> FixedLaw:  # type: ignore[override]
        return self._law

    def _updated_ctor_param(self) -> dict[str, Any]:
        # SciPy freezes a law by building it again from these.
        return self._arguments
