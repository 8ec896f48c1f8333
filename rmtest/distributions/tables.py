"""Laws read from the shipped tables, which ``python -m validation.make_tables`` writes."""

from __future__ import annotations

import functools
from importlib import resources

import numpy as np
from numpy.polynomial import chebyshev

from rmtest.distributions.fixed import FixedLaw, blockwise, density_from_log_odds

TABLE_FILE = "tracy_widom.npz"

#: Beyond the table the log-odds are a multiple of log|s| plus a sum of these powers of |s|.
LEFT_POWERS = (3.0, 1.5, 0.0, -1.5, -3.0, -4.5, -6.0)
RIGHT_POWERS = (1.5, 0.0, -1.5, -3.0, -4.5, -6.0)

# The Chebyshev pieces are re-expanded as quartics on this many cells a unit, for speed.
_CELLS, _DEGREE = 128, 4
# From this many points on, a finer table of the upper tail itself repays its making.
_MANY, _SF_CELLS = 100_000, 1024


class TabulatedLaw(FixedLaw):
    """Chebyshev pieces for the log-odds and the logarithm of their slope, and tail series."""

    def __init__(self, beta: int, k: int) -> None:
        super().__init__()
        name, self._is_largest = table_name(beta, k), k == 1
        with (resources.files(__package__) / TABLE_FILE).open("rb") as file, np.load(file) as data:
            self._breaks = data["breaks"]
            self._odds_pieces, self._slope_pieces = data[f"{name}_pieces"]
            self._left, self._right = data[f"{name}_left"], data[f"{name}_right"]
        self._start, self._end = map(float, self._breaks[[0, -1]])
        self._odds = self._quartics(self._odds_pieces)
        self.centre = self._start + np.searchsorted(self._odds[0], 0) / _CELLS
        self.width = 1.0

    @functools.cached_property
    def _slope(self) -> np.ndarray:
        return self._quartics(self._slope_pieces)

    def log_odds(self, x: np.ndarray) -> np.ndarray:
        if x.size == 1 and self._start <= (point := x.item()) <= self._end:
            cell = round(point * _CELLS)
            offset, value = point * _CELLS - cell, 0.0
            for term in self._odds[::-1, cell - int(self._start * _CELLS)].tolist():
                value = value * offset + term
            return np.array([value])
        return blockwise(super().log_odds, x)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return blockwise(lambda block: _chance_against(-self.log_odds(block)), x)

    def sf(self, x: np.ndarray) -> np.ndarray:
        if x.size >= _MANY and self._is_largest:
            return blockwise(self._sf_directly, x)
        return blockwise(self._sf_from_odds, x)

    def _sf_from_odds(self, x: np.ndarray) -> np.ndarray:
        return _chance_against(self.log_odds(x))

    def _sf_directly(self, x: np.ndarray) -> np.ndarray:
        """From quartics for the tail itself, which spare the exponential."""
        quartics, start, end = self._sf_quartics
        if not x.max() <= end:
            return self._sf_from_odds(x)
        return np.minimum(_piecewise(quartics, np.maximum(x, start), start, _SF_CELLS), 1)

    @functools.cached_property
    def _sf_quartics(self) -> tuple[np.ndarray, float, float]:
        """Coefficients, from where the tail rounds to 1 to where it is about 1e-50."""
        start, end = self._start + np.searchsorted(self._odds[0], [-38, 115]) / _CELLS
        nodes = chebyshev.chebpts1(_DEGREE + 1) / 2
        points = (np.arange(start * _SF_CELLS, end * _SF_CELLS + 1) + nodes[:, None]) / _SF_CELLS
        values = blockwise(self._sf_from_odds, points.ravel()).reshape(points.shape)
        middle = values[_DEGREE // 2]
        quartics = np.linalg.inv(np.vander(nodes, increasing=True)) @ (values - middle)
        quartics[0] = middle
        return quartics, start, end

    def _log_odds(self, x: np.ndarray) -> np.ndarray:
        return self._evaluate(self._odds, x, slope=False)

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        return density_from_log_odds(self._log_odds(x), self.log_slope(x))

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        """Logarithm of the derivative of the log-odds, at finite points."""
        return self._evaluate(self._slope, x, slope=True)

    def _evaluate(self, quartics: np.ndarray, x: np.ndarray, slope: bool) -> np.ndarray:
        result = _piecewise(quartics, x.clip(self._start, self._end), self._start, _CELLS)
        for beyond, powers, terms in (
            (x < self._start, LEFT_POWERS, self._left),
            (x > self._end, RIGHT_POWERS, self._right),
        ):
            if beyond.any():
                result[beyond] = _tail(abs(x[beyond]), np.array(powers), terms, slope)
        return result

    def _quartics(self, pieces: np.ndarray) -> np.ndarray:
        """Taylor coefficients about every cell's centre, a row for each order."""
        centres = np.arange(self._start * _CELLS, self._end * _CELLS + 1) / _CELLS
        groups = np.split(centres, np.searchsorted(centres, self._breaks[1:-1]))
        columns = []
        for low, high, piece, group in zip(
            self._breaks[:-1], self._breaks[1:], pieces, groups, strict=True
        ):
            half, rows = (high - low) / 2, []
            for order in range(1, _DEGREE + 2):
                rows.append(chebyshev.chebval((group - low) / half - 1, piece))
                piece = chebyshev.chebder(piece) / (order * half * _CELLS)
            columns.append(rows)
        return np.concatenate(columns, axis=1)


@functools.cache
def tabulated(beta: int, k: int = 1) -> TabulatedLaw:
    """The Tracy-Widom law of the k-th largest eigenvalue."""
    return TabulatedLaw(beta, k)


def table_name(beta: int, k: int) -> str:
    return f"beta{beta}_k{k}"


def _piecewise(terms: np.ndarray, x: np.ndarray, start: float, cells: int) -> np.ndarray:
    """Evaluate polynomials centred on a grid from `start`, with `cells` to a unit."""
    offset = x * cells
    nearest = np.rint(offset)
    offset -= nearest
    nearest -= start * cells
    cell = nearest.astype(np.intp)
    result = terms[-1].take(cell, mode="wrap")
    for row in terms[-2::-1]:
        result *= offset
        result += row.take(cell, mode="wrap")
    return result


def _chance_against(log_odds: np.ndarray) -> np.ndarray:
    # Twice as fast as scipy.special.expit, which is not vectorised.
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(log_odds))


def _tail(t: np.ndarray, powers: np.ndarray, terms: np.ndarray, slope: bool) -> np.ndarray:
    """The tail series at t = |s|, or the logarithm of its slope. `terms[-1]` goes with log t."""
    leading = powers[0]
    relative = t[:, None] ** (powers - leading)
    if slope:
        factor = relative @ (terms[:-1] * powers) + terms[-1] * t**-leading
        return (leading - 1) * np.log(t) + np.log(abs(factor))
    with np.errstate(over="ignore"):
        series = t**leading * (relative @ terms[:-1]) + terms[-1] * np.log(t)
    # The logarithm of a positive probability stays finite, even where it overflows a double.
    return np.nan_to_num(series)
