"""Shrinkage for a few components in white noise."""

from __future__ import annotations

import numpy as np

from rmtest.covariance.clipping import check_rank
from rmtest.covariance.shrinker import Shrinker
from rmtest.distributions.spiked import population_eigenvalue

_MAX_STEPS = 200


class SpikedShrinkage(Shrinker):
    """Shrink `rank` leading eigenvalues by the spiked model, and give the others one value.

    Each leading eigenvalue becomes the true variance along its sample eigenvector, which is
    optimal in Frobenius norm. One that lies inside the noise band joins the noise. The trace
    is kept.

    Parameters
    ----------
    rank : int
        The number of components; `rmtest.SpikeTest` estimates it.
    standardize : bool, default False
        Clean the correlation matrix, and keep the sample variances.
    half_life, missing
        As in `WeightedEstimator`.

    Attributes
    ----------
    rank_ : int
        How many of the components lie above the noise band.
    noise_variance_ : float
    sample_eigenvalues_, eigenvalues_ : ndarray
        The eigenvalues before and after, largest first.

    References
    ----------
    Donoho, Gavish and Johnstone (2018), "Optimal shrinkage of eigenvalues in the spiked
    covariance model", Annals of Statistics 46.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=(200, 400)) * np.r_[4, np.ones(399)]
    >>> fitted = SpikedShrinkage(1).fit(data)
    >>> round(fitted.noise_variance_, 1)
    1.0
    >>> print(round(fitted.sample_eigenvalues_[0] - fitted.eigenvalues_[0]))
    4
    """

    def __init__(
        self,
        rank: int,
        *,
        standardize: bool = False,
        half_life: float | None = None,
        missing: str = "observed",
    ) -> None:
        self.rank = rank
        super().__init__(standardize=standardize, half_life=half_life, missing=missing)

    def _shrink(self, spectrum: np.ndarray, dof: float) -> np.ndarray:
        nvars, rank = len(spectrum), check_rank(self.rank, spectrum)
        ratio, leading = nvars / dof, spectrum[nvars - rank :]
        noise = spectrum[: nvars - rank].mean()
        for _ in range(_MAX_STEPS):
            leading = leading[leading > noise * (1 + np.sqrt(ratio)) ** 2]
            spikes = population_eigenvalue(leading / noise, ratio)
            bulk = spectrum[: nvars - len(leading)]
            # Each sample spike draws this many noise variances out of the bulk.
            drawn = np.sum(ratio * spikes / (spikes - 1))
            previous, noise = noise, (bulk.sum() + noise * drawn) / len(bulk)
            if abs(noise / previous - 1) < 1e-12:
                break
        self.rank_, self.noise_variance_ = len(leading), float(noise)
        # (spike - 1)(1 - eigenvector_overlap), in a form that does not cancel for a huge spike.
        missed = noise * ratio * spikes / (spikes - 1 + ratio)
        rest = np.full(len(bulk), noise + missed.sum() / len(bulk))
        return np.concatenate([rest, noise * spikes - missed])
