"""How the sizes of a large table's cells are arranged, which is all its null law depends on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rmtest.inference.noise.resampled import chance_band_energy
from rmtest.tools.lazy import Parts
from rmtest.tools.linalg import squared

#: Up to this side, every pair's variance is measured and the null law is simulated.
SIMULATED_SIDE = 100


@dataclass(frozen=True, eq=False)
class Texture:
    """Fourth moments of residuals. "Short" and "long" name the sides of the table.

    Attributes
    ----------
    inflation : float
        The mean variance of a short-side pair's correlation, over that of independent cells.
    profile : ndarray
        That ratio for each pair, among at most `SIMULATED_SIDE` short-side indices.
    energies : ndarray
        The sum of squares at each long-side index.
    kurtosis : ndarray
        Of each column.
    chance_band : float
        `chance_band_energy`, for a trace of 1.
    """

    inflation: float
    profile: np.ndarray
    energies: np.ndarray
    kurtosis: np.ndarray
    chance_band: float

    @staticmethod
    def parts(errors: np.ndarray, tall: bool, width: int) -> Parts:
        """What one block of residuals adds."""
        magnitudes = squared(errors)
        by_row, by_column = magnitudes.sum(axis=1), magnitudes.sum(axis=0)
        fourth = np.einsum("ij,ij->j", magnitudes, magnitudes)
        oriented = magnitudes if tall else magnitudes.T
        picked = oriented[:, _picked(oriented.shape[1])]
        totals = [picked.T @ picked, chance_band_energy(magnitudes, width)]
        if tall:
            return [*totals, by_column, fourth], [by_row]
        return [*totals, by_row], [by_column, fourth]

    @classmethod
    def from_parts(cls, totals: list, pieces: list, tall: bool) -> Texture:
        """Combine the `parts` of all blocks."""
        pairs, chance_band, short = totals[:3]
        long, fourth = pieces[0], (totals if tall else pieces)[-1]
        trace, short = max(short.sum(), 1e-150), np.maximum(short, 1e-150)
        inflation = len(long) * (long @ long - fourth.sum()) / max(trace**2 - short @ short, 1e-300)
        picked = short[_picked(len(short))]
        columns, n_rows = (short, len(long)) if tall else (long, len(short))
        kurtosis = n_rows * fourth / np.maximum(columns, 1e-150) ** 2
        profile = len(long) * pairs / np.outer(picked, picked)
        return cls(max(inflation, 1e-3), profile, long, kurtosis, chance_band / trace**2)

    @classmethod
    def gaussian(cls, side: int) -> Texture:
        """The texture of independent Gaussian cells."""
        side = min(side, SIMULATED_SIDE)
        return cls(1.0, np.ones((side, side)), np.ones(1), np.full(2, 3.0), 0.0)

    def is_sparse(self, cells: int) -> bool:
        """Whether a few rare cells decide the correlations, so that no limit law applies."""
        root, (second, first) = np.sqrt(cells), np.sort(self.kurtosis)[-2:]
        return self.kurtosis.mean() > 4 + 0.04 * root or np.sqrt(first * second) > 8 + 0.12 * root


def _picked(side: int) -> np.ndarray:
    return np.linspace(0, side - 1, min(side, SIMULATED_SIDE)).round().astype(int)
