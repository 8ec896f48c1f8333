"""A lattice filter that removes the dependence between neighbouring rows.

Each stage predicts a row from the one `lag` before it. Its coefficient is common to the table,
plus a part for each column (time series that differ) and a part for each row (linked markers).
Each part is kept only as far as it stands out from its sampling error.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from rmtest.inference.noise.margins import unit_columns
from rmtest.inference.noise.memory import (
    LONGEST_LAG,
    longest_lag,
    pooled_autocovariance,
    row_products,
)
from rmtest.tools.linalg import squared, sum_squares

_PATIENCE = 3
# Rows this alike by chance have too few free cells to fit a coefficient each.
_TOO_ALIKE = 0.3
_MOST_PERSISTENT = 0.9995
_SLOW_BANDS = ((1, 2), (2, 4), (4, 8), (8, 16))
_MOST_SLOW_EXCESS = 2.5


class _Stage(NamedTuple):
    lag: int
    by_column: np.ndarray
    by_row: tuple[np.ndarray, np.ndarray] | None

    def advance(self, forward: np.ndarray, backward: np.ndarray, pooled: bool) -> None:
        later, earlier = forward[self.lag :], backward[: -self.lag]
        coefficient = self.by_column.mean() if pooled else self.by_column
        ahead, behind = coefficient, np.conj(coefficient)
        if self.by_row is not None:
            ahead, behind = ahead + self.by_row[0][:, None], behind + self.by_row[1][:, None]
        prediction = ahead * earlier
        earlier -= behind * later
        later -= prediction
        # This keeps the first rows, which later stages cannot reach, on the scale of the rest.
        gain = (1 - np.abs(coefficient) ** 2) ** -0.5
        later *= gain
        earlier *= gain


@dataclass(frozen=True, eq=False)
class RowFilter:
    """A fitted filter. Its output lacks the first row, which nothing precedes.

    After the stages, the slowest cosines are reduced by the shares in `damping`.
    """

    stages: tuple[_Stage, ...]
    damping: np.ndarray

    @property
    def order(self) -> int:
        return self.stages[-1].lag if self.stages else 0

    @property
    def varies_by_row(self) -> bool:
        return any(stage.by_row is not None for stage in self.stages)

    def apply(self, values: np.ndarray, pooled: bool = False) -> np.ndarray:
        """Filter the columns; `pooled` uses their mean coefficients, for any other columns."""
        kind = np.result_type(values, *(stage.by_column for stage in self.stages))
        forward, backward = values.astype(kind), values.astype(kind)
        for stage in self.stages:
            stage.advance(forward, backward, pooled)
        filtered = forward[1:]
        if self.damping.any():
            cosines = _slow_cosines(len(filtered))
            filtered -= cosines @ (self.damping[:, None] * (cosines.T @ filtered))
        return filtered


def fit_filter(residuals: np.ndarray, by_column: bool) -> RowFilter:
    """Fit stages until a few in a row, and all longer lags, show nothing.

    Filters that differ by column would turn one factor into several, so `by_column` is for data
    without factors.
    """
    forward = unit_columns(residuals)
    backward, stages = forward.copy(), []
    n_rows, n_columns = forward.shape
    # Many columns can fix a coefficient from few rows, which overlapping sums need.
    longest = max(
        longest_lag(n_rows), min(n_rows - 4000 // n_columns, 3 * n_rows // 4, LONGEST_LAG)
    )
    reach, lag = _PATIENCE + 1, 0
    while lag < min(reach, longest):
        lag += 1
        stage = _fit_stage(forward[lag:], backward[:-lag], lag, by_column)
        if stage.by_row is not None or stage.by_column.any():
            stage.advance(forward, backward, pooled=False)
            stages.append(stage)
            reach = max(reach, lag + _PATIENCE)
        if lag == reach:
            reach = _next_lag(forward[1:], lag, longest)
    persistent = any(s.by_row is not None or s.by_column.real.max() > 0.4 for s in stages)
    return RowFilter(tuple(stages), _slow_damping(forward[1:]) if persistent else np.zeros(0))


def bridge_gaps(residuals: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Fill each missing cell with its prediction from the last one observed in its column."""
    both = observed[1:] & observed[:-1]
    later, earlier = residuals[1:] * both, residuals[:-1] * both
    energy = (sum_squares(later, 0) + sum_squares(earlier, 0)) / 2
    persistence = np.mean((later * earlier.conj()).sum(axis=0) / np.maximum(energy, 1e-300))
    steps = np.arange(len(residuals))[:, None]
    last = np.maximum.accumulate(steps * observed, axis=0)
    return np.take_along_axis(residuals * observed, last, 0) * persistence ** (steps - last)


def _fit_stage(later: np.ndarray, earlier: np.ndarray, lag: int, by_column: bool) -> _Stage:
    n_pairs, n_columns = later.shape
    if lag == 1:
        later, earlier = later - later.mean(axis=0), earlier - earlier.mean(axis=0)
    spread = np.sqrt(np.maximum((sum_squares(later, 0) + sum_squares(earlier, 0)) / 2, 1e-30))
    later, earlier = later / spread, earlier / spread
    estimates = np.einsum("ij,ij->j", later, earlier.conj())
    surprises = (later - estimates * earlier) * earlier.conj()
    # In sparse columns whose rare cells never meet, the surprises alone would be near zero.
    noise = max(sum_squares(surprises, 0).mean(), (1 - squared(estimates).mean()) / (4 * n_pairs))
    # Correlated columns repeat each other's evidence.
    pooled_noise = max(noise / n_columns, squared(surprises.mean(axis=1)).sum())
    # Centring biases a correlation downward, and most of all near a unit root.
    bias = _centring(later) + 2 * estimates
    if lag == 1:
        closeness = np.abs(estimates) ** (n_pairs / 8)
        bias += estimates + 2.5 * closeness * np.sign(estimates.real)
        noise += 30 * closeness.mean() / n_pairs**2
    estimates = estimates + bias / n_pairs

    common, variance = estimates.mean(), estimates.var(ddof=1)
    stands_out = abs(common) > (1.0 if lag == 1 else 2.5) * np.sqrt(pooled_noise)
    coefficients = np.full(n_columns, common * stands_out)
    if by_column and variance > noise * (1 + (lag > 1) * 3 * np.sqrt(2 / n_columns)):
        coefficients += (1 - noise / variance) * (estimates - common)
    coefficients /= np.maximum(np.abs(coefficients) / _MOST_PERSISTENT, 1)
    return _Stage(lag, coefficients, _row_parts(later, earlier, coefficients))


def _centring(errors: np.ndarray) -> float:
    """How much of their mean unit-length errors have lost; differences have lost none."""
    return 1 - min(float(squared(errors.sum(axis=0)).mean()), 1.0)


def _row_parts(
    later: np.ndarray, earlier: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    errors = later - coefficients * earlier
    error_energy, earlier_energy = _energies(errors), _energies(earlier)
    products = row_products(errors, earlier)
    likeness = squared(products) / (error_energy * earlier_energy)
    # Rows a little further apart show how alike two rows are by chance, whatever the factors,
    # the tails and the volatility of the moment.
    chance = np.concatenate(
        [
            squared(row_products(errors, np.roll(earlier, shift, axis=0)))
            / (error_energy * np.roll(earlier_energy, shift))
            for shift in (min(len(later) // 3, 20), min(len(later) // 2, 30))
        ]
    )
    # Centring a persistent series makes its first and last rows differ a little from the rest.
    centring = 3 * abs(coefficients.mean()) ** 4 / len(later)
    margin = max(3.5 * chance.std() * np.sqrt(1.5 / len(later)), 0.5 * chance.mean())
    if likeness.mean() - chance.mean() <= centring + margin:
        return None
    # Dense rows are alike by 1/p at least. Far below that, most rows are empty.
    if not 0.2 / later.shape[1] < chance.mean() <= _TOO_ALIKE:
        return None
    kept = 1 - chance.mean() / np.maximum(likeness.mean(), likeness)
    back = row_products(earlier - coefficients.conj() * later, later)
    return kept * products / earlier_energy, kept * back / _energies(later)


def _slow_cosines(n_rows: int) -> np.ndarray:
    return fft.idct(np.eye(n_rows, min(_SLOW_BANDS[-1][1], n_rows // 2)), axis=0, norm="ortho")


def _slow_damping(errors: np.ndarray) -> np.ndarray:
    """Under strong memory a small error in a coefficient leaves a large excess of slow drift."""
    errors = unit_columns(errors - errors.mean(axis=0))
    n_rows, n_columns = errors.shape
    power = sum_squares(_slow_cosines(n_rows).T @ errors, 1) * (n_rows - 1) / n_columns
    damping = np.zeros(len(power))
    for start, stop in _SLOW_BANDS:
        band = power[start:stop]
        if len(band) and band.mean() > 1 + 1.5 * np.sqrt(2 / (n_columns * len(band))):
            damping[start:stop] = 1 - min(band.mean(), _MOST_SLOW_EXCESS) ** -0.5
    return damping


def _energies(values: np.ndarray) -> np.ndarray:
    """Squared row lengths, kept from zero: a duplicate row leaves nothing to regress on."""
    energies = sum_squares(values, 1)
    return np.maximum(energies, 0.01 * np.median(energies) + 1e-15)


def _next_lag(errors: np.ndarray, lag: int, longest: int) -> int:
    """The next lag at which the errors are plainly correlated, as at a season; else `lag`."""
    errors = unit_columns(errors)
    n_rows, n_columns = errors.shape
    pairs = n_rows - np.arange(1, longest + 1)
    sums = (
        pooled_autocovariance(errors, longest) + _centring(errors) * n_columns * pairs / n_rows**2
    )
    scores = np.abs(sums) / np.sqrt(
        np.maximum(pooled_autocovariance(squared(errors), longest), 1e-30)
    )
    repeats = sum_squares(row_products(errors, errors, n_rows // 3)[:, None], 0)[0] / max(
        row_products(squared(errors), squared(errors), n_rows // 3).sum(), 1e-30
    )
    later = np.flatnonzero(scores[lag:] > 4.5 * np.sqrt(max(repeats, 1)))
    return lag + 1 + int(later[0]) if len(later) else lag
