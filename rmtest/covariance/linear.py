"""Shrinkage of all eigenvalues towards their mean by one factor."""

from __future__ import annotations

import numpy as np

from rmtest.covariance.eigensystem import Dense, Estimate
from rmtest.covariance.sample import eigensystem, gram
from rmtest.covariance.shrinker import Shrinker
from rmtest.spectrum.sample import Sample
from rmtest.tools.checks import check_between


class LinearShrinkage(Shrinker):
    """Ledoit-Wolf shrinkage towards a multiple of the identity.

    The divisor is n, as in scikit-learn's ``ledoit_wolf``, whose result this equals.

    Parameters
    ----------
    standardize : bool, default False
        Clean the correlation matrix, and keep the sample variances (divisor n - 1).
    half_life, missing
        As in `WeightedEstimator`.

    Attributes
    ----------
    shrinkage_ : float
        The weight of the identity, from 0 to 1.

    References
    ----------
    Ledoit and Wolf (2004), "A well-conditioned estimator for large-dimensional covariance
    matrices", Journal of Multivariate Analysis 88.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=(40, 20)) * np.linspace(1, 3, 20)
    >>> round(LinearShrinkage().fit(data).shrinkage_, 1)
    0.5
    """

    def _clean(self, sample: Sample) -> Estimate:
        self.shrinkage_ = ledoit_wolf_intensity(sample, self._used_rows)
        return shrink_linearly(sample, self.shrinkage_, sample.divisor / (sample.divisor + 1))


class ConditionShrinkage(Shrinker):
    """The least linear shrinkage that brings the condition number down to `max_condition`.

    Parameters
    ----------
    max_condition : float
        The largest ratio of eigenvalues allowed; above 1.
    standardize : bool, default False
        Apply the limit to the correlation matrix, and keep the sample variances.
    half_life, missing
        As in `WeightedEstimator`.

    Attributes
    ----------
    shrinkage_ : float
        The weight of the identity; 0 if the sample matrix already meets the limit.
    sample_eigenvalues_, eigenvalues_ : ndarray
        The eigenvalues before and after, largest first.

    References
    ----------
    The family of matrices is that of Ledoit and Wolf (2004), Journal of Multivariate Analysis 88.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=(20, 30))
    >>> print(round(np.linalg.cond(ConditionShrinkage(10).fit(data).covariance_), 6))
    10.0
    """

    def __init__(
        self,
        max_condition: float,
        *,
        standardize: bool = False,
        half_life: float | None = None,
        missing: str = "observed",
    ) -> None:
        self.max_condition = max_condition
        super().__init__(standardize=standardize, half_life=half_life, missing=missing)

    def _shrink(self, spectrum: np.ndarray, dof: float) -> np.ndarray:
        limit = check_between(self.max_condition, "max_condition", low=1)
        excess = max(spectrum[-1] - limit * spectrum[0], 0.0)
        self.shrinkage_ = float(excess / (excess + (limit - 1) * spectrum.mean()))
        return towards_mean(spectrum, self.shrinkage_)


def ledoit_wolf_intensity(sample: Sample, nobs: int) -> float:
    """The sampling variance of the covariance matrix over its squared distance from the target.

    The first `nobs` rows are observations; any others stand for missing values.
    """
    # In units of the mean variance, fourth powers neither overflow nor vanish.
    squares = np.linalg.norm(gram(sample) / sample.variances.mean()) ** 2
    distance = squares - sample.nvars
    lengths = sample.cross_products[1][:nobs]
    noise = np.sum((sample.nvars * (lengths / lengths.sum())) ** 2) - squares / (sample.divisor + 1)
    return float(np.clip(noise / distance, 0, 1)) if distance > 1e-14 * squares else 0.0


def towards_mean(spectrum: np.ndarray, intensity: float) -> np.ndarray:
    return (1 - intensity) * spectrum + intensity * spectrum.mean()


def shrink_linearly(sample: Sample, intensity: float, scale: float = 1.0) -> Estimate:
    """The covariance of `sample`, shrunk by `intensity` and multiplied by `scale`."""
    if not sample.tall:
        system = eigensystem(sample)
        return system.with_spectrum(scale * towards_mean(system.spectrum(), intensity))
    matrix = scale * (1 - intensity) * gram(sample)
    matrix[np.diag_indices_from(matrix)] += scale * intensity * sample.variances.mean()
    return Dense(matrix)
