"""Orthonormal functions for the Laguerre weight x^a exp(-x), cut off at a wall.

Everything is an integral over r, where x = anchor (1 + r)^2 and the anchor is the weight's peak
between the walls. The square removes the singularity at zero. Offsets from the anchor keep full
precision when a is in the millions, or when the wall is far out in a tail.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from rmtest.distributions.quadrature import gauss_rule, running_integral

_PANEL = 24


class Region:
    """A quadrature rule for `count` weighted polynomials on lower < x < upper."""

    def __init__(self, count: int, excess: int, lower: float = 0, upper: float = math.inf) -> None:
        self.count, self._power = count, excess + 0.5
        self.anchor = min(max(self._power, lower), upper)
        start, end = self._reach()
        start, end = max(start, self.offset(lower)), min(end, self.offset(upper))
        nodes, weights = _clustered_rule(count // 2 + 10)
        self.nodes, self.weights = start + (end - start) * nodes, (end - start) * weights

    def offset(self, x: float) -> float:
        """The value of r at x."""
        return math.sqrt(x) / math.sqrt(self.anchor) - 1

    def log_weight(self, r: np.ndarray | float) -> np.ndarray:
        """Logarithm of the weight's square root, relative to the anchor."""
        return self._power * np.log1p(r) - self.anchor * r * (1 + r / 2)

    def log_weight_at(self, x: float) -> float:
        """The same at a point x, however far away."""
        if 0.5 < x / self.anchor < 2:
            return float(self.log_weight(self.offset(x)))
        return (self._power * (math.log(x) - math.log(self.anchor)) - (x - self.anchor)) / 2

    def skew_products(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """De Bruijn's matrix for real data, and each function's integral.

        Entry (j, k) integrates sign(y - x) f_j(x) f_k(y), where f is `values` over sqrt(1 + r).
        """
        masses = values * (self.weights / np.sqrt(1 + self.nodes))
        panels = masses.reshape(self.count, -1, _PANEL)
        sums = panels.sum(axis=2)
        within = (panels.reshape(-1, _PANEL) @ running_integral(_PANEL).T).reshape(panels.shape)
        within += (sums.cumsum(axis=1) - sums)[..., None]
        ordered = within.reshape(masses.shape) @ masses.T
        return ordered - ordered.T, sums.sum(axis=1)

    def _reach(self) -> tuple[float, float]:
        """The range of r outside which no weighted polynomial of this degree matters."""
        depth = (math.sqrt(2 * self.count) + 6.5) ** 2
        slope = abs(self._power - self.anchor)
        # Parabolas that bound the logarithm of the weight on each side.
        left, right = (
            depth / (slope / 2 + math.hypot(slope / 2, math.sqrt(depth / 2) * math.sqrt(curvature)))
            for curvature in (self._power + self.anchor, self.anchor)
        )
        if self.anchor >= self._power:
            for _ in range(3):
                fall = self.anchor * (1 + right) - self._power / (1 + right)
                right += (float(self.log_weight(right)) + depth) / fall
        return -min(left, 1.0), right


class Basis:
    """The orthonormal functions of a region, by the Stieltjes procedure."""

    def __init__(self, region: Region) -> None:
        self.region, count = region, region.count
        y = region.nodes * (2 + region.nodes)
        self._span = y[-1] - y[0]
        y /= self._span
        root_weights = np.sqrt(region.weights)
        vectors = np.empty((count, y.size))
        self._means, self._norms = np.empty(count), np.empty(count)
        vector = np.exp(region.log_weight(region.nodes)) * root_weights
        for j in range(count):
            self._norms[j] = norm = math.sqrt(vector @ vector)
            current = np.divide(vector, norm, out=vectors[j])
            vector = y * current
            self._means[j] = mean = vector @ current
            vector -= mean * current
            if j:
                vector -= norm * vectors[j - 1]
        self.values = vectors / root_weights

    def log_volume(self, reference: Basis) -> float:
        """Logarithm of the product of the monic polynomials' norms, over that of `reference`."""
        count, anchor = self.region.count, self.region.anchor
        stretch = math.log(anchor) - math.log(reference.region.anchor)
        height = reference.region.log_weight_at(anchor) + stretch / 4
        stretch += math.log(self._span / reference._span)
        norms = np.arange(count, 0, -1) @ np.log(self._norms / reference._norms)
        return count * height + math.comb(count, 2) * stretch + float(norms)

    def evaluate(self, x: float, r: np.ndarray, log_weight: np.ndarray) -> tuple[np.ndarray, float]:
        """The functions at x (1 + r)^2, as values of at most 1 and the logarithm of their unit.

        `log_weight` is that of the points, relative to x.
        """
        anchor, count = self.region.anchor, self.region.count
        # Shrinking each step of the recurrence by its greatest growth prevents overflow.
        size = max(x, anchor)
        y = ((x - anchor) / size + x / size * r * (2 + r)) / self._span
        unit = anchor / size
        steps = (y - unit * self._means[:-1, None]) / self._norms[1:, None]
        growth = unit + abs(steps)
        steps /= growth
        shrink = unit / growth
        back = (self._norms[1:-1] / self._norms[2:])[:, None] * shrink[1:] * shrink[:-1]
        values = np.ones((count, r.size))
        for j in range(count - 1):
            np.multiply(steps[j], values[j], out=values[j + 1])
            if j:
                values[j + 1] -= back[j - 1] * values[j - 1]
        logs = np.vstack([log_weight, np.log(growth) - math.log(unit)]).cumsum(axis=0)
        peak = logs.max()
        values *= np.exp(logs - peak)
        top = abs(values).max()
        scale = peak + math.log(top / self._norms[0]) + self.region.log_weight_at(x)
        return values / top, scale


@functools.lru_cache(maxsize=32)
def _clustered_rule(panels: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss panels on [0, 1] that crowd at the ends, as the zeros of polynomials do at a wall."""
    nodes, weights = gauss_rule(_PANEL)
    angles = np.pi * (np.arange(panels)[:, None] + nodes) / panels
    return (np.sin(angles / 2) ** 2).ravel(), (
        np.pi / 2 / panels * weights * np.sin(angles)
    ).ravel()
