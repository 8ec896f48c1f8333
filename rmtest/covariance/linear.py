"""Shrinkage of all eigenvalues towards their mean by one factor."""

from __future__ import annotations

import numpy as np

from rmtest.covariance.base import Shrinker
from rmtest.covariance.eigensystem import Dense, Estimate
from rmtest.covariance.sample import Sample
from rmtest.tools.checks import check_between


class LinearShrinkage(Shrinker):
    """Ledoit-Wolf shrinkage towards a multiple of the identity.

    The divisor is n, as in scikit-learn's ``ledoit_wolf``, whose result this equals.

    Parameters
    ----------
    standardize : bool, default False
        Clean the correlation matrix, and keep the sample variances (divisor n - 1).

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

    def __init__(self, *, standardize: bool = False) -> None:
        self.standardize = standardize

    def _clean(self, sample: Sample) -> Estimate:
        self.shrinkage_ = ledoit_wolf_intensity(sample)
        return shrink_linearly(sample, self.shrinkage_, sample.dof / sample.nobs)


class ConditionShrinkage(Shrinker):
    """The least linear shrinkage that brings the condition number down to `max_condition`.

    Parameters
    ----------
    max_condition : float
        The largest ratio of eigenvalues allowed; above 1.
    standardize : bool, default False
        Apply the limit to the correlation matrix, and keep the sample variances.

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

    def __init__(self, max_condition: float, *, standardize: bool = False) -> None:
        self.max_condition = max_condition
        self.standardize = standardize

    def _shrink(self, spectrum: np.ndarray, dof: int) -> np.ndarray:
        limit = check_between(self.max_condition, "max_condition", low=1)
        excess = max(spectrum[-1] - limit * spectrum[0], 0.0)
        self.shrinkage_ = float(excess / (excess + (limit - 1) * spectrum.mean()))
        return towards_mean(spectrum, self.shrinkage_)


def ledoit_wolf_intensity(sample: Sample) -> float:
    """The sampling variance of the covariance matrix over its squared distance from the target."""
    # In units of the mean variance, fourth powers neither overflow nor vanish.
    unit, nobs = sample.variances.mean(), sample.nobs
    squares = np.linalg.norm(sample.gram / unit) ** 2
    distance = squares - sample.nvars
    lengths = sample.squared_lengths / (unit * sample.dof / nobs)
    noise = (np.mean(lengths**2) - squares) / nobs
    return float(np.clip(noise / distance, 0, 1)) if distance > 1e-14 * squares else 0.0


def towards_mean(spectrum: np.ndarray, intensity: float) -> np.ndarray:
    return (1 - intensity) * spectrum + intensity * spectrum.mean()


def shrink_linearly(sample: Sample, intensity: float, scale: float = 1.0) -> Estimate:
    """The covariance of `sample`, shrunk by `intensity` and multiplied by `scale`."""
    if sample.is_wide:
        system = sample.eigensystem()
        return system.with_spectrum(scale * towards_mean(system.spectrum(), intensity))
    matrix = scale * (1 - intensity) * sample.gram
    matrix[np.diag_indices_from(matrix)] += scale * intensity * sample.variances.mean()
    return Dense(matrix)
