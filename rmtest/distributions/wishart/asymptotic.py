"""Approximate laws of an extreme Wishart eigenvalue, for matrices beyond the exact range."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from rmtest.distributions.fixed import FixedLaw, blockwise, density_from_log_odds
from rmtest.distributions.quadrature import gauss_rule
from rmtest.distributions.tables import tabulated
from rmtest.distributions.wishart.exact import ExactLaw
from rmtest.distributions.wishart.shape import Extreme


def extreme_law(shape: Extreme, exact_limit: int) -> FixedLaw:
    """The exact law if the short side is within `exact_limit`, else the better approximation."""
    if shape.short <= exact_limit:
        return ExactLaw(shape)
    if not shape.largest and shape.excess < exact_limit:
        return HardEdgeLaw(shape, exact_limit)
    return SoftEdgeLaw(shape)


class SoftEdgeLaw(FixedLaw):
    """Tracy-Widom in the Liouville-Green variable of the Laguerre functions.

    The variable s solves (2/3) s^1.5 = the integral of sqrt(|x - lower| |x - upper|) / (2 x) from
    the edge. Near the edge this is the second-order centring and scaling of Ma (2012). Far out it
    gives the tail its true exponential rate, where a linear s would make it too thin.
    """

    lower = 0.0

    def __init__(self, shape: Extreme) -> None:
        super().__init__()
        self.centre, self.width = shape.bulk()
        self._outward, self._limit = shape.outward, tabulated(shape.beta, 1)
        self._edge = shape.edge()[0]
        self._gap = 4 * math.prod(shape.roots)
        # Past the middle of the spectrum, s continues in a straight line.
        self._middle = self._outward * math.log1p(-self._outward * self._gap / self._edge / 2)

    def _log_odds(self, x: np.ndarray) -> np.ndarray:
        return self._outward * self._limit.log_odds(self._variable(x)[0])

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        s, slope = self._variable(x)
        log_slope = self._limit.log_slope(s) + np.log(slope) - np.log(x)
        return density_from_log_odds(self._limit.log_odds(s), log_slope)

    def _variable(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """s, and its derivative in the outward distance of log x from the edge."""
        distance = self._outward * (np.log(np.minimum(x, 1e300)) - math.log(self._edge))
        curved = np.maximum(distance, self._middle)
        nodes, weights = gauss_rule(32)
        weights = 3 * weights * nodes**2
        mean = blockwise(lambda block: self._rate(block[:, None] * nodes**2) @ weights, curved)
        slope = self._rate(curved) / np.cbrt(mean)
        return curved * np.cbrt(mean) ** 2 + slope * (distance - curved), slope

    def _rate(self, distance: np.ndarray) -> np.ndarray:
        """The integrand in log x, over the square root of the distance."""
        near = self._edge * special.exprel(self._outward * distance)
        return np.sqrt(near) * np.sqrt(self._gap + near * distance) / 2


class HardEdgeLaw(FixedLaw):
    """The smallest eigenvalue of a nearly square matrix, from a smaller one's exact law.

    Tracy-Widom fails here. The limit depends on the difference of the sides, which is kept.
    """

    lower = 0.0

    def __init__(self, shape: Extreme, size: int) -> None:
        super().__init__()
        smaller = shape._replace(short=size, long=size + shape.excess)
        self._smaller = ExactLaw(smaller)
        self.centre, self.width = shape.bulk()
        padding = int(shape.excess == 0)
        self._edge, scale = shape.edge(padding)
        self._smaller_edge, smaller_scale = smaller.edge(padding)
        if padding:
            self._smaller_edge = self._edge * (sum(shape.roots) / sum(smaller.roots)) ** 2
        self._power = smaller_scale / scale

    def _log_odds(self, x: np.ndarray) -> np.ndarray:
        return self._smaller.log_odds(self._matching(x))

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        matching = self._matching(x)
        return self._smaller.logpdf(matching) + np.log(self._power * matching) - np.log(x)

    def _matching(self, x: np.ndarray) -> np.ndarray:
        return self._smaller_edge * (x.clip(1e-280, 1e280) / self._edge) ** self._power
