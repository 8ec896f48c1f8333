"""The law of an extreme Wishart eigenvalue over the trace.

The share U is independent of the trace T, which is a gamma variable with shape n. So the density
of the eigenvalue U T, divided by x^(n - 1), is the Laplace transform of V = 1 / U weighted by
V^n. A saddlepoint approximation inverts that transform; it is then normalised and integrated.
"""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy import interpolate, special

from rmtest.distributions.fixed import FixedLaw, density_from_log_odds
from rmtest.distributions.wishart.asymptotic import extreme_law
from rmtest.distributions.wishart.shape import Extreme

# A share needs the eigenvalue's density at a hundred points, so it turns asymptotic sooner.
_EXACT_LIMIT = 40
# With few eigenvalues the saddlepoint is off by a few per cent, which the exact mean corrects.
_RECENTRE_LIMIT = 8
_SUBDIVISIONS = 32
# The far tail's log-odds are shrunk by this fraction, which outweighs the saddlepoint's error.
_MARGIN, _MARGIN_ONSET = 0.004, 4.0


def share_law(shape: Extreme) -> FixedLaw:
    return PairShareLaw(shape) if shape.short == 2 else SaddlepointShareLaw(shape)


class PairShareLaw(FixedLaw):
    """With two eigenvalues the law is exact: 4 U (1 - U) is a beta variable."""

    def __init__(self, shape: Extreme) -> None:
        super().__init__()
        self.lower, self.upper = _support(shape)
        self._outward = shape.outward
        self._shapes = shape.beta * (shape.long - 1) / 2, (shape.beta + 1) / 2
        self.centre = -shape.outward * math.log(shape.long) / 2

    def _log_odds(self, u: np.ndarray) -> np.ndarray:
        a, b = self._shapes
        product, square = 4 * u * (1 - u), (2 * u - 1) ** 2
        outer = np.where(
            product < 0.5, special.betainc(a, b, product), special.betaincc(b, a, square)
        )
        # The first term of the tail's series takes over where a double underflows; it errs upward.
        leading = a * self._log_product(u) - math.log(a) - special.betaln(a, b)
        leading += (b - 1) * np.log(square + product / (a + 1))
        log_outer = np.where(outer > 1e-290, np.log(np.maximum(outer, 1e-290)), leading)
        return self._outward * (np.log(special.betainc(b, a, square)) - log_outer)

    def _logpdf(self, u: np.ndarray) -> np.ndarray:
        a, b = self._shapes
        log_kernel = (a - 1) * self._log_product(u) + (2 * b - 1) * np.log(abs(2 * u - 1))
        return log_kernel + math.log(4) - special.betaln(a, b)

    @staticmethod
    def _log_product(u: np.ndarray) -> np.ndarray:
        return np.log(2 * u) + np.log(2 - 2 * u)


class SaddlepointShareLaw(FixedLaw):
    """Tabulated over z, the logit of the share's position in its support."""

    def __init__(self, shape: Extreme) -> None:
        super().__init__()
        self._shape = shape
        self.lower, self.upper = _support(shape)
        eigenvalue = extreme_law(shape, _EXACT_LIMIT)
        z, log_density = self._extend(*self._saddlepoints(eigenvalue))
        log_odds, log_slope = _integrate(z, log_density)
        if shape.short <= _RECENTRE_LIMIT:
            mean = eigenvalue.moments[0] / (shape.long * shape.short)
            log_odds += self._shift_to_mean(z, log_odds, mean)
        depth = shape.outward * log_odds - _MARGIN_ONSET
        log_odds -= shape.outward * _MARGIN * np.logaddexp(0, depth)
        slope = np.exp(log_slope) * (1 - _MARGIN * special.expit(depth))
        # A Hermite cubic is monotone if no slope is above three times a neighbouring secant.
        secants = np.diff(log_odds) / np.diff(z)
        slope = np.minimum(slope, 2.5 * np.minimum(np.r_[secants, np.inf], np.r_[np.inf, secants]))
        self._curve = interpolate.CubicHermiteSpline(z, log_odds, slope)
        low, self.centre, high = np.interp([-1.5, 0, 1.5], log_odds, z)
        self.width = (high - low) / 2

    def _log_odds(self, u: np.ndarray) -> np.ndarray:
        return self._curve(np.log(u - self.lower) - np.log(self.upper - u))

    def _logpdf(self, u: np.ndarray) -> np.ndarray:
        below, above = np.log(u - self.lower), np.log(self.upper - u)
        log_slope = np.log(self._curve(below - above, 1) * (self.upper - self.lower))
        return density_from_log_odds(self._curve(below - above), log_slope - below - above)

    def _shift_to_mean(self, z: np.ndarray, log_odds: np.ndarray, mean: float) -> float:
        """The shift of the log-odds that gives the law its exact mean, by one Newton step."""
        u, cdf = self._from_line(z), special.expit(log_odds)
        excess = u @ np.gradient(cdf) - mean
        return excess / np.trapezoid(cdf * (1 - cdf), u)

    def _saddlepoints(self, law: FixedLaw) -> tuple[np.ndarray, np.ndarray]:
        """Points z and their log-density, up to a constant: one for each eigenvalue in a grid."""
        shape, count = self._shape, self._shape.short
        inward = _ladder(law.width, min(12 * law.width, 2.5 if shape.largest else 6))
        outward = _ladder(law.width, math.log(100 * count) if shape.largest else 12)
        offsets = np.sort(shape.outward * np.r_[-inward[1:], outward])
        step = np.minimum(np.hypot(law.width, offsets) / 100, 3e-3)
        y = law.centre + offsets
        before, level, after = (law.logpdf(np.exp(at)) + at for at in (y - step, y, y + step))
        slope, bend = (after - before) / (2 * step), (after - 2 * level + before) / step**2
        gamma_shape = shape.beta * shape.long * count / 2
        v = (gamma_shape - slope) / (shape.beta / 2 * np.exp(y))
        with np.errstate(invalid="ignore", divide="ignore"):
            log_density = level + y - slope - gamma_shape * np.log1p(-slope / gamma_shape)
            log_density -= np.log(gamma_shape + bend - slope) / 2
            z = np.log(1 / v - self.lower) - np.log(self.upper - 1 / v)
            log_density += 2 * np.log(v) + special.log_expit(z) + special.log_expit(-z)
        # Far from the bulk, an asymptotic density is no longer a Laplace transform.
        sound = np.isfinite(log_density[1:] + log_density[:-1]) & (np.diff(z) > 0)
        faults, middle = np.flatnonzero(~sound), np.argmin(abs(offsets))
        first = faults[faults < middle].max(initial=-2) + 2
        last = faults[faults >= middle].min(initial=len(z))
        return z[first:last], log_density[first:last]

    def _extend(self, z: np.ndarray, log_density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate finely, and continue with the exact powers at the ends of the support."""
        spline = interpolate.make_interp_spline(z, log_density, k=5)
        fine = np.interp(np.arange(0, len(z) - 1 + 1e-9, 1 / _SUBDIVISIONS), np.arange(len(z)), z)
        pieces = []
        for end, step in ((fine[0], fine[0] - fine[1]), (fine[-1], fine[-1] - fine[-2])):
            reach = math.ceil(math.log1p(0.03 * 800 / abs(step)) / 0.03)
            beyond = end + step * np.expm1(0.03 * np.arange(1, reach + 1)) / 0.03
            # What the powers leave is smooth up to the end: continue it linearly in the share.
            probes = np.array([end, end - step / 8])
            rest = spline(probes) - self._boundary_form(probes)
            position = special.expit(-np.sign(end) * np.r_[probes, beyond])
            trend = (rest[1] - rest[0]) / (position[1] - position[0])
            rest = rest[0] + trend * (position[2:] - position[0])
            pieces.append((beyond, self._boundary_form(beyond) + rest))
        (left, left_values), (right, right_values) = pieces
        return np.r_[left[::-1], fine, right], np.r_[left_values[::-1], spline(fine), right_values]

    def _boundary_form(self, z: np.ndarray) -> np.ndarray:
        """The factors of the density of z that vanish at the ends of the support."""
        count, long, beta, largest = self._shape
        all_equal = count - 1 + beta * math.comb(count, 2)
        if not largest:
            singular = beta * (long - count + 1) / 2
            return singular * special.log_expit(z) + all_equal * special.log_expit(-z)
        rank_one = beta * (long - 1) * (count - 1) / 2
        log_share = np.log(self.lower + (1 - self.lower) * special.expit(z))
        powers = all_equal * special.log_expit(z) + rank_one * special.log_expit(-z)
        return powers + (beta * long * count / 2 - all_equal - rank_one) * log_share


def _support(shape: Extreme) -> tuple[float, float]:
    return (1 / shape.short, 1.0) if shape.largest else (0.0, 1 / shape.short)


def _ladder(width: float, reach: float) -> np.ndarray:
    """Distances from 0 to about `reach`, in steps that grow from a fraction of `width`."""
    rungs = itertools.accumulate(
        itertools.count(), lambda at, _: at + min(0.3 * math.hypot(1.5 * width, at), 0.5)
    )
    return np.array(list(itertools.takewhile(lambda at: at <= reach, rungs)), dtype=float)


def _integrate(z: np.ndarray, log_density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log-odds and the logarithm of their slope, taking the density as exponential in each cell."""
    rises, widths = np.diff(log_density), np.diff(z)
    cells = np.maximum(log_density[1:], log_density[:-1])
    cells += np.log(widths * special.exprel(-abs(rises)))
    first, last = log_density[[0, -1]] - np.log(abs(rises / widths)[[0, -1]])
    below = np.logaddexp.accumulate(np.r_[first, cells])
    above = np.logaddexp.accumulate(np.r_[last, cells[::-1]])[::-1]
    return below - above, np.logaddexp(log_density - below, log_density - above)
