"""A scale that the cells of a row share: finding it, and the weights that remove it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rmtest.inference.noise.margins import clip
from rmtest.tools.linalg import squared, sum_squares

_MOST_TILT = 0.9
_MOST_STEPS = 250


def magnitude_scores(values: np.ndarray, observed: np.ndarray | None) -> np.ndarray:
    """The part of each squared cell that the cell's own value does not predict linearly.

    A rare allele or a high count is large because it is rare, not because its row is. For a
    two-valued column nothing is left.
    """
    count = len(values) if observed is None else np.maximum(observed.sum(axis=0), 1)
    spread = np.sqrt(sum_squares(values, 0) / count)
    values = values / np.where(spread > 0, spread, 1)
    magnitudes = squared(values)
    magnitudes -= magnitudes.sum(axis=0) / count
    if not np.iscomplexobj(values):
        magnitudes -= values * (np.einsum("ij,ij->j", magnitudes, values) / count)
    return magnitudes if observed is None else magnitudes * observed


def shared_scale_score(values: np.ndarray, observed: np.ndarray | None) -> float:
    """How far magnitudes agree across centred columns, in standard errors."""
    return _agreement(values, observed)[0]


def scale_reliability(values: np.ndarray, observed: np.ndarray | None) -> float:
    """How far to trust a row's energy as its scale: the share of its variance that is shared.

    It is never so low that a wild row could keep an eigenvalue of its own.
    """
    least = 1 / (1 + np.sqrt(values.shape[0] / values.shape[1]))
    return float(np.clip(_agreement(values, observed)[1], least, 1))


def _agreement(values: np.ndarray, observed: np.ndarray | None) -> tuple[float, float]:
    magnitudes = magnitude_scores(values, observed)
    energies = sum_squares(magnitudes, 0)
    pairs = energies.sum() ** 2 - energies @ energies
    if pairs < 1e-9 * values.size**2:
        return 0.0, 0.0
    total = max(squared(magnitudes.sum(axis=1)).sum(), 1e-300)
    shared, n_columns = total - energies.sum(), values.shape[1]
    score = shared / np.sqrt(2 * pairs / (len(values) - 1))
    return float(score), float(shared / total * n_columns / (n_columns - 1))


def rows_share_scale(values: np.ndarray, observed: np.ndarray | None) -> bool:
    """Whether to weight the rows. With few rows a missed scale costs more, so less is asked."""
    threshold = min(max(0.12 * np.sqrt(len(values)), 1.0), 2.33)
    return shared_scale_score(values, observed) > threshold


class Shrinkage(NamedTuple):
    """Weights are pulled towards `typical`, as far as the rows' energies are not `trusted`.

    Scaling a row by noise gains nothing, and in skewed data it correlates the columns.
    """

    trusted: float = 1.0
    typical: float = 1.0


@dataclass(frozen=True, eq=False)
class RowEnergy:
    """A measure of a row's size that is uncorrelated with each of its cells.

    Dividing skewed cells by their row's plain length would correlate them. So a cell counts as
    ``x**2 - tilt * x * |x|``, with the tilt that cancels its column's skewness.
    """

    limit: np.ndarray
    tilt: np.ndarray
    expected: np.ndarray

    @classmethod
    def fit(cls, clipped: np.ndarray, limit: np.ndarray, observed: np.ndarray | None) -> RowEnergy:
        """Measure each column of residuals that have been clipped at `limit`."""
        count = len(clipped) if observed is None else np.maximum(observed.sum(axis=0), 1)
        total, tilt = sum_squares(clipped, 0), np.zeros(clipped.shape[1])
        if not np.iscomplexobj(clipped):
            size = np.abs(clipped)
            signed = clipped * size
            cubes = np.einsum("ij,ij->j", signed, clipped)
            tilt = np.einsum("ij,ij->j", signed, size) / np.maximum(cubes, 1e-300)
            tilt = np.clip(tilt * count / (count + 30), -_MOST_TILT, _MOST_TILT)
            total = total - tilt * signed.sum(axis=0)
        return cls(limit, tilt, total / count)

    def of(self, clipped: np.ndarray, observed: np.ndarray | None) -> np.ndarray:
        """Each row's energy, which averages 1."""
        energy = sum_squares(clipped, 1)
        if not np.iscomplexobj(clipped):
            signed = np.abs(clipped)
            signed *= clipped
            energy = energy - signed @ self.tilt
        expected = self.expected.sum() if observed is None else observed @ self.expected
        return np.maximum(energy, 1e-300) / np.maximum(expected, 1e-30)

    def weights(
        self,
        residuals: np.ndarray,
        observed: np.ndarray | None,
        start: np.ndarray,
        target: np.ndarray,
        most: float,
        shrinkage: Shrinkage,
    ) -> np.ndarray:
        """Step from `start` towards weights, at most `most`, that give each row `target` energy."""
        trust, typical = shrinkage
        weights = start.copy()
        rows: slice | np.ndarray = slice(None)
        # Clipping hides how wild a row is, so the wild ones take more steps.
        for _ in range(_MOST_STEPS):
            clipped = clip(residuals[rows] * weights[rows, None], self.limit)
            excess = self.of(clipped, None if observed is None else observed[rows]) / target[rows]
            excess = trust * excess + (1 - trust) * (weights[rows] / typical) ** 2
            weights[rows] = np.minimum(weights[rows] / np.sqrt(excess), most)
            rows = np.arange(len(weights))[rows][excess > 1.5]
            if not len(rows):
                break
        return weights
