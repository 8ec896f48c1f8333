"""Fit an autoregression to the products of neighbouring rows.

It is a lattice, as in Burg's algorithm: stage l regresses each row's prediction error on that of
the row l before. A coefficient is common to the table, plus a part for its own row, which linked
markers and dependence in one stretch need.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rmtest.inference.noise import constants
from rmtest.tools.linalg import median, squared


class Autoregression(NamedTuple):
    """Row t's error is the sum over l of ``coefficients[l, t]`` times row t - l.

    `chi2` is the largest evidence at any lag, less the allowance for that lag. `common_order` is
    the last lag with a common coefficient, and `window` the rows that overlapping sums would span.
    """

    coefficients: np.ndarray
    first_lag: complex
    chi2: float
    deviance: float
    common_order: int
    window: int

    @property
    def order(self) -> int:
        return len(self.coefficients) - 1


class _Lattice:
    """The forward and backward prediction errors of each row, without the rows themselves.

    An error is kept as its coefficients on the rows around it, and its products with them. The
    forward errors count those rows backwards, and the backward errors count them forwards.
    """

    def __init__(self, band: np.ndarray) -> None:
        self.longest, self.order, n_rows = len(band) - 1, 0, band.shape[1]
        self.forward, self.backward = np.zeros((2, 2, 2 * self.longest + 1, n_rows), band.dtype)
        self.forward[0, self.longest] = 1
        self.forward[1, self.longest :] = band
        for lag in range(1, self.longest + 1):
            self.forward[1, self.longest - lag, :-lag] = band[lag, lag:].conj()
        self.backward[:] = self.forward[:, ::-1]
        # An empty row must not be divided by.
        self.ahead = band[0].real + 1e-9 * median(band[0].real) + 1e-30
        self.behind, self.usual = self.ahead.copy(), median(self.ahead)
        self.gains, self.repeats = np.ones(n_rows), np.zeros(n_rows, bool)

    def products(self, lag: int) -> np.ndarray:
        """Of each forward error with the backward error `lag` rows before."""
        seen = self.forward[1, self.longest + lag - self.order : self.longest + lag + 1, lag:]
        return np.einsum("it,it->t", seen[::-1], self._backward_coefficients(lag))

    def pairs(self, lag: int) -> Pairs:
        return Pairs(self.products(lag), self.ahead[lag:], self.behind[:-lag])

    def backward_products(self, lag: int) -> np.ndarray:
        """Of each backward error with the one `lag` rows before."""
        seen = self.backward[1, self.longest - lag : self.longest - lag + self.order + 1, lag:]
        return np.einsum("it,it->t", seen, self._backward_coefficients(lag))

    def advance(self, lag: int, alpha: np.ndarray, beta: np.ndarray) -> None:
        """Take from each error its regression on the other kind, `lag` rows away."""
        products, before = self.products(lag), self.ahead[lag:].copy()
        behind = self.behind[:-lag].copy()
        # Only so many of the coefficients can differ from 0.
        for part, kept in enumerate([slice(self.longest - lag, self.longest + 1), slice(None)]):
            later = self.forward[part, lag:, lag:][kept]
            earlier = self.backward[part, lag:, :-lag][::-1][kept]
            prediction = alpha * earlier
            earlier -= beta * later
            later -= prediction
        self.ahead[lag:] = _left_over(before, products, behind, alpha)
        self.behind[:-lag] = _left_over(behind, products.conj(), before, beta)
        # A row that all but repeats its neighbours, as a marker in full linkage does, adds nothing.
        # It is emptied, and must neither be divided by nor set the scale.
        left, repeats = self.ahead[lag:] / before, _repeats(self.ahead[lag:], before)
        np.copyto(self.ahead[lag:], before, where=repeats)
        np.copyto(self.behind[:-lag], behind, where=_repeats(self.behind[:-lag], behind))
        self.repeats[lag:] |= repeats
        # This keeps the first rows, which later stages cannot reach, on the scale of the rest.
        self.gains[lag:] /= np.sqrt(median(left[~repeats]))
        self.order, self.usual = lag, median(self.ahead)

    def coefficients(self) -> np.ndarray:
        gains = np.where(self.repeats, constants.PRECISION**2, self.gains)
        return self.forward[0, self.longest : self.longest + self.order + 1] * gains

    def _backward_coefficients(self, lag: int) -> np.ndarray:
        return self.backward[0, self.longest : self.longest + self.order + 1, :-lag].conj()


def _repeats(errors: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Which errors are negligible beside the larger ones, and as a share of what they were."""
    if (errors > constants.LEAST_NEW * before * (errors / before).max()).all():
        return np.zeros(len(errors), bool)
    by_size, by_share = (
        x < constants.LEAST_NEW * np.quantile(x, 0.9) for x in (errors, errors / before)
    )
    return by_size & by_share


def fit_lattice(
    band: np.ndarray, n_columns: int, trust: np.ndarray, scales: np.ndarray | None, longest: int
) -> Autoregression:
    """Fit the lags up to `longest` that stand out. ``band[l, t]`` is row t times row t - l.

    A row moves at most the share `trust` of the way to a slope of its own. With `scales`, the
    autoregression is that of the rows divided by them.
    """
    n_rows, penalty = band.shape[1], np.log(band.shape[1] * n_columns)
    common_order, most, first_lag = 0, 0.0, 0j
    scales, n_parameters = (np.ones(n_rows), 0.0) if scales is None else (scales, n_rows)
    earlier = scales[np.arange(n_rows) - np.arange(len(band))[:, None]]
    lattice = _Lattice(band / (scales * earlier))
    for lag in range(1, longest + 1):
        pairs = lattice.pairs(lag)
        if lag > lattice.order + 1 and pairs.rough_chi2(lattice.usual) < 4 * np.log(lag):
            continue
        common, back, chi2 = common_slopes(pairs, n_columns)
        if lag == 1 and abs(1 - common) < min(constants.UNIT_ROOT / n_rows, constants.NEAR_ROOT):
            # Centring biases this slope, and what that left of a large jump would be a trend.
            common = back = 1.0
        threshold = penalty + 2 * np.log(lag)
        if chi2 > threshold and not lattice.order and abs(common) < constants.PERSISTENT:
            # In skewed rows the weights make a little correlation, the same at every lag.
            chi2 *= min(abs(1 - _far_slope(lattice, n_columns) / common) ** 2, 1)
        first_lag = common if lag == 1 else first_lag
        # Each further lag adds an echo of every wild row, so it has to be worth that.
        is_common = chi2 > max(threshold, constants.HARM * n_rows * bool(lattice.order))
        shares, own_chi2 = np.zeros(len(pairs.later)), 0.0
        if (is_common or lag <= lattice.order + 1) and lag < constants.MOST_SPENT * n_columns:
            chance = _by_chance(lattice, pairs, lag, common)
            shares, own_chi2 = _own_shares(pairs, common, chance, lag, threshold)
            shares *= np.maximum(trust[lag:], trust[:-lag])
        most = max(most, max(chi2, own_chi2) - 4 * np.log(lag))
        common_order = lag if is_common else common_order
        # A lone pair matters only as the echo of a filter.
        if is_common or own_chi2 > threshold or (lattice.order and shares.any()):
            alpha = common + shares * (pairs.products / pairs.earlier - common)
            lattice.advance(
                lag, alpha, back + shares * (pairs.products.conj() / pairs.later - back)
            )
            n_parameters += 1 + shares.sum()
    return Autoregression(
        coefficients=lattice.coefficients() / earlier[: lattice.order + 1] * scales,
        first_lag=first_lag,
        chi2=most,
        deviance=n_columns * np.log(lattice.ahead * scales**2).sum() + n_parameters * penalty,
        common_order=common_order,
        window=_window(band),
    )


def _window(band: np.ndarray) -> int:
    """Moving sums of h rows have differences that correlate -1/2 at lag h. It is 1 for others."""
    lengths, lags = np.sqrt(band[0].real + 1e-30), np.arange(len(band))
    # The band is 0 before its start, so the lengths may wrap around.
    earlier = lengths[np.arange(len(lengths)) - lags[:, None]]
    pooled = (band.real / earlier) @ (1 / lengths) / (len(lengths) - lags)
    bends = np.diff(pooled[1:], 2) / max(2 * (1 - pooled[1]), constants.PRECISION)
    return int(bends.argmax()) + 2 if bends.max(initial=0) > 1 / 4 else 1


class Pairs(NamedTuple):
    """The products of pairs of errors, and the sum of squares of each member."""

    products: np.ndarray
    later: np.ndarray
    earlier: np.ndarray

    def rough_chi2(self, usual: float) -> float:
        """The evidence of a slope near 0, where a member's sum of squares is `usual`."""
        terms = self.products / (self.later + self.earlier + 2 * usual)
        return len(terms) * abs(terms.mean()) ** 2 / max(terms.var(), 1e-300)

    def left(self, common: complex) -> tuple[np.ndarray, np.ndarray]:
        """The squared products that a `common` coefficient leaves, and the most they could be."""
        errors = _left_over(self.later, self.products, self.earlier, common)
        return squared(self.products - common * self.earlier), errors * self.earlier


def _left_over(own: np.ndarray, products: np.ndarray, other: np.ndarray, slope: Any) -> np.ndarray:
    """The sum of squares of one vector less `slope` times the other."""
    left = own - (2 * slope.conjugate() * products).real + abs(slope) ** 2 * other
    return np.maximum(left, 1e-12 * own, out=left)


def common_slopes(pairs: Pairs, n_columns: int) -> tuple[Any, Any, float]:
    """The forward and backward slopes over all the pairs, and their chi-square."""
    sizes = pairs.later + pairs.earlier
    # Reweighted least squares, from a start on which no pair has much influence.
    for _ in range(3):
        influence = 1 / (sizes + median(sizes))
        total = influence @ pairs.products
        slopes = total / (influence @ pairs.earlier), total.conj() / (influence @ pairs.later)
        if abs(slopes[0]) < constants.TOLERANCE:
            break
        sizes = _left_over(pairs.later, pairs.products, pairs.earlier, slopes[0])
        # Only near a unit root can a large earlier row be trusted not to be a wild one.
        sizes += max(1 - abs(slopes[0]) ** 2, 0) * pairs.earlier
    left, most = pairs.left(slopes[0])
    # Correlated columns repeat each other's evidence, which the rows' own scatter shows.
    chi2 = float(squared(total) / max(influence**2 @ left, influence**2 @ most / n_columns))
    forward, backward = (slope / max(1, abs(slope)) for slope in slopes)
    return forward, backward, chi2


def _far_slope(lattice: _Lattice, n_columns: int) -> complex:
    lags = range(lattice.longest, lattice.longest // 2, -2)
    return median(np.real([common_slopes(lattice.pairs(lag), n_columns)[0] for lag in lags]))


def _by_chance(lattice: _Lattice, pairs: Pairs, lag: int, common: complex) -> np.ndarray:
    """The squared correlations of the same errors with rows too far off to matter."""
    errors = _left_over(pairs.later, pairs.products, pairs.earlier, common)
    squares = [np.empty(0)]
    for far in range(max(lag + 1, lattice.longest - 2), lattice.longest + 1):
        products = lattice.products(far) - common * lattice.backward_products(far - lag)[:-lag]
        correlations = products / np.sqrt(errors[far - lag :] * lattice.behind[:-far])
        squares.append(squared(correlations))
    return np.concatenate(squares).clip(0, 1 - 1e-9)


def _own_shares(
    pairs: Pairs, common: complex, chance: np.ndarray, lag: int, threshold: float
) -> tuple[np.ndarray, float]:
    """How far each row moves to its own slope, and a chi-square for their differences."""
    if not len(chance) or lag * chance.mean() > constants.MOST_SPENT:
        return np.zeros(len(pairs.later)), 0.0
    own, noise = np.minimum(np.divide(*pairs.left(common)), 1 - 1e-9), max(chance.mean(), 1e-12)
    error = max(chance.var(), 2 * noise**2) * (1 / len(own) + 1 / len(chance))
    chi2, odds = max(own.mean() - noise, 0) ** 2 / error, own / (1 - own)
    if chi2 > threshold:
        return 1 - noise / np.maximum(own.mean(), odds), chi2
    # One pair may stand out alone, as the row after a wild one does.
    usual = max(-np.log1p(-chance.max()), noise * np.log(len(chance)))
    return np.where(np.log1p(odds) > 2 * usual, 1 - noise / np.maximum(odds, noise), 0), chi2
