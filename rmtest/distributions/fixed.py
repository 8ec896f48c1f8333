"""Laws with fixed shape parameters. Their methods take and return flat float arrays."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special
from scipy.optimize import elementwise

# Up to this many quantiles are solved one at a time, and remembered.
_FEW_QUANTILES = 8


class FixedLaw(ABC):
    """A law described by its log-odds, log(cdf / sf).

    An absolute error in the log-odds is a relative error in whichever tail is smaller, so one
    function gives both tails and their logarithms without cancellation.

    Root finding and quadrature run in a coordinate that spans the real line: x itself, log x or
    logit x, to suit the support. `centre` and `width` locate the bulk in it, roughly.
    """

    lower, upper = -math.inf, math.inf
    centre, width = 0.0, 1.0
    #: The probability of exactly zero.
    atom = 0.0

    def __init__(self) -> None:
        self._cached_root = functools.lru_cache(maxsize=64)(self._root)

    @functools.cached_property
    def bands(self) -> np.ndarray:
        """The intervals on which the density is positive, a row each."""
        return np.array([[self.lower, self.upper]])

    @abstractmethod
    def _log_odds(self, x: np.ndarray) -> np.ndarray:
        """Log-odds at points strictly inside the support."""

    @abstractmethod
    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        """Log-density at points strictly inside the support."""

    def log_odds(self, x: np.ndarray) -> np.ndarray:
        return self._on_support(self._log_odds, x, -np.inf, np.inf)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self._on_support(self._logpdf, x, -np.inf, -np.inf)

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return np.exp(self.logpdf(x))

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return special.expit(self.log_odds(x))

    def sf(self, x: np.ndarray) -> np.ndarray:
        return special.expit(-self.log_odds(x))

    def logcdf(self, x: np.ndarray) -> np.ndarray:
        return special.log_expit(self.log_odds(x))

    def logsf(self, x: np.ndarray) -> np.ndarray:
        return special.log_expit(-self.log_odds(x))

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return self._quantiles(special.logit(q))

    def isf(self, q: np.ndarray) -> np.ndarray:
        return self._quantiles(-special.logit(q))

    def rvs(self, size: int, rng: Any) -> np.ndarray:
        return self._quantiles(rng.logistic(size=size))

    @functools.cached_property
    def moments(self) -> tuple[float, float, float, float]:
        """Mean, variance, skewness and excess kurtosis."""
        x, mass, _ = self._quadrature
        mean = mass @ x
        variance, third, fourth = (mass @ (x - mean) ** order for order in (2, 3, 4))
        return mean, variance, third / variance**1.5, fourth / variance**2 - 3

    def raw_moment(self, order: int) -> float:
        x, mass, _ = self._quadrature
        return mass @ x**order

    def entropy(self) -> float:
        _, mass, log_density = self._quadrature
        return -mass @ log_density

    @functools.cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points, their masses and log-densities: a trapezoid rule, stretched in the tails."""
        grid = np.linspace(-3.8, 3.8, 153)
        x = self._from_line(self.centre + 3 * self.width * np.sinh(grid))
        inside = (x > self.lower) & (x < self.upper)
        x, mass = x[inside], np.cosh(grid[inside])
        log_density = self._logpdf(x)
        for end in filter(math.isfinite, (self.lower, self.upper)):
            mass *= abs(x - end)
        mass *= np.exp(log_density)
        return x, mass / mass.sum(), log_density

    def _on_support(
        self, function: Callable, x: np.ndarray, below: float, above: float
    ) -> np.ndarray:
        inside = (x > self.lower) & (x < self.upper)
        if inside.all():
            return function(x)
        result = np.where(x <= self.lower, below, np.where(x >= self.upper, above, np.nan))
        if inside.any():
            result[inside] = function(x[inside])
        return result

    def _from_line(self, z: np.ndarray) -> np.ndarray:
        if self.lower == -math.inf:
            return z
        if self.upper == math.inf:
            return self.lower + np.exp(np.minimum(z, 700))
        return self.lower + (self.upper - self.lower) * special.expit(z)

    def _quantiles(self, log_odds: np.ndarray) -> np.ndarray:
        result = np.where(log_odds > 0, self.upper, np.where(log_odds < 0, self.lower, np.nan))
        finite = np.isfinite(log_odds)
        targets = log_odds[finite]
        if targets.size <= _FEW_QUANTILES:
            roots = np.array([self._cached_root(target) for target in targets])
        else:
            ends = self._bracket(targets.min())[0], self._bracket(targets.max())[1]
            grid = np.linspace(*ends, min(targets.size, 4096))
            values = np.maximum.accumulate(self._excess(grid, 0.0))
            # A cell to spare on each side absorbs rounding.
            cell, step = np.searchsorted(values, targets), grid[1] - grid[0]
            bracket = grid[0] + (cell - 2) * step, grid[0] + (cell + 1) * step
            tolerances = {"xatol": 4e-16 * self.width, "fatol": 1e-14}
            roots = elementwise.find_root(
                self._excess, bracket, args=(targets,), tolerances=tolerances
            ).x
        result[finite] = self._from_line(roots)
        return result

    def _excess(self, z: Any, target: Any) -> np.ndarray:
        """Log-odds less their target, kept finite for the root finders."""
        log_odds = self.log_odds(self._from_line(np.ravel(z))).reshape(np.shape(z))
        return np.maximum(np.minimum(log_odds, 1e4), -1e4) - target

    def _bracket(self, target: float) -> tuple[float, float]:
        near = self.centre
        side = -1 if self._excess(near, target) > 0 else 1
        step = 2 * side * self.width
        while side * self._excess(near + step, target) < 0:
            near, step = near + step, 2 * step
        return min(near, near + step), max(near, near + step)

    def _root(self, target: float) -> float:
        return optimize.brentq(
            self._excess, *self._bracket(target), args=(target,), xtol=4e-16 * self.width
        )


def density_from_log_odds(log_odds: np.ndarray, log_slope: np.ndarray) -> np.ndarray:
    """The log-density, from the log-odds and the logarithm of their derivative."""
    return special.log_expit(log_odds) + special.log_expit(-log_odds) + log_slope


def blockwise(function: Callable, x: np.ndarray, size: int = 12288) -> np.ndarray:
    """Apply `function` to a flat array in blocks, whose temporaries stay small and in cache."""
    if x.size <= size:
        return function(x)
    return np.concatenate([function(x[first : first + size]) for first in range(0, x.size, size)])
