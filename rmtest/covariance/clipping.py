"""Eigenvalue clipping: the noise band becomes one value."""

from __future__ import annotations

import numpy as np

from rmtest.covariance.shrinker import Shrinker
from rmtest.distributions import tracy_widom
from rmtest.tools.checks import check_count

# How often noise may pass the edge. It passes the bare Marchenko-Pastur edge one time in six.
_FALSE_ALARMS = 0.01


class EigenvalueClipping(Shrinker):
    """Keep the eigenvalues above the noise band, and replace the others by their mean.

    Parameters
    ----------
    rank : int, optional
        How many eigenvalues to keep. By default, those above the Marchenko-Pastur edge of the
        eigenvalues after them, with a margin that pure noise passes about once in 100.
    standardize : bool, default True
        Clean the correlation matrix, and keep the sample variances. The noise band assumes
        equal variances, so this is the default here.
    half_life, missing
        As in `WeightedEstimator`.

    Attributes
    ----------
    rank_ : int
    sample_eigenvalues_, eigenvalues_ : ndarray
        The eigenvalues before and after, largest first.

    References
    ----------
    Laloux, Cizeau, Bouchaud and Potters (1999), "Noise dressing of financial correlation
    matrices", Physical Review Letters 83.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> data = rng.normal(size=(400, 100)) + rng.normal(size=(400, 1))
    >>> EigenvalueClipping().fit(data).rank_
    1
    """

    def __init__(
        self,
        *,
        rank: int | None = None,
        standardize: bool = True,
        half_life: float | None = None,
        missing: str = "observed",
    ) -> None:
        self.rank = rank
        super().__init__(standardize=standardize, half_life=half_life, missing=missing)

    def _shrink(self, spectrum: np.ndarray, dof: float) -> np.ndarray:
        given = self.rank is not None
        self.rank_ = check_rank(self.rank, spectrum) if given else _count_above_band(spectrum, dof)
        clipped, noise = spectrum.copy(), slice(len(spectrum) - self.rank_)
        clipped[noise] = spectrum[noise].mean()
        return clipped


def check_rank(rank: object, spectrum: np.ndarray) -> int:
    """Return `rank` if it leaves a non-zero eigenvalue to measure the noise by."""
    count, available = check_count(rank, "rank", minimum=0), np.count_nonzero(spectrum)
    if count >= available:
        raise ValueError(
            f"rank must be at most {available - 1}, not {count}: the data has {available} "
            f"non-zero eigenvalue(s) in {len(spectrum)} feature(s), and one at least must be left "
            "for the noise"
        )
    return count


def _count_above_band(spectrum: np.ndarray, dof: float) -> int:
    kept = np.arange(min(int(np.count_nonzero(spectrum)), round(dof)))
    remaining = len(spectrum) - kept
    noise = np.cumsum(spectrum)[remaining - 1] / (remaining * (dof - kept))
    a, b = np.sqrt(dof - kept - 0.5), np.sqrt(remaining - 0.5)
    margin = tracy_widom.isf(_FALSE_ALARMS, 1)
    edge = noise * ((a + b) ** 2 + margin * (a + b) * np.cbrt(1 / a + 1 / b))
    above = spectrum[remaining - 1] > edge
    above[-1] = False
    return int(above.argmin())
