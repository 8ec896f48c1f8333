"""The spiked covariance model in the large-size limit: one eigenvalue above unit noise.

`spike` is that population eigenvalue, and `ratio` is variables over observations. The functions
broadcast, and give NaN for an invalid argument.

References
----------
Paul (2007), Asymptotics of sample eigenstructure for a large dimensional spiked covariance model.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def detection_threshold(ratio: ArrayLike) -> Any:
    """The spike above which a sample eigenvalue leaves the noise band: 1 + sqrt(ratio).

    Examples
    --------
    >>> print(detection_threshold(0.25))
    1.5
    """
    return 1 + np.sqrt(_valid_ratio(ratio))


def sample_eigenvalue(spike: ArrayLike, ratio: ArrayLike) -> Any:
    """Where the largest sample eigenvalue lands: the band's edge, unless the spike is detectable.

    Examples
    --------
    >>> sample_eigenvalue([1.2, 3], 0.25)
    array([2.25 , 3.375])
    """
    strength, ratio = _strength(spike, ratio)
    return (1 + strength) * (1 + _quotient(ratio, strength))


def population_eigenvalue(sample: ArrayLike, ratio: ArrayLike) -> Any:
    """The spike behind a sample eigenvalue, which is given in units of the noise variance.

    This inverts `sample_eigenvalue`. A sample eigenvalue inside the noise band identifies no
    spike, and gives `detection_threshold`: the largest spike that is consistent with it.

    Examples
    --------
    >>> population_eigenvalue([2, 3.375], 0.25)
    array([1.5, 3. ])
    """
    root = np.sqrt(_valid_ratio(ratio))
    beyond = np.maximum(_nonnegative(sample) - (1 + root) ** 2, 0)
    return 1 + root + beyond / 2 + np.sqrt(beyond) * np.sqrt(beyond + 4 * root) / 2


def eigenvector_overlap(spike: ArrayLike, ratio: ArrayLike) -> Any:
    """The squared cosine between the sample and true eigenvectors; 0 below the threshold.

    Examples
    --------
    >>> eigenvector_overlap([1.2, 3], 0.25).round(4)
    array([0.    , 0.8333])
    """
    strength, ratio = _strength(spike, ratio)
    root = _quotient(np.sqrt(ratio), strength)
    return (1 - root**2) * (strength > 0) / (1 + _quotient(ratio, strength))


def _strength(spike: ArrayLike, ratio: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The spike's excess over the noise, raised to the threshold; and the ratio."""
    checked = _valid_ratio(ratio)
    return np.maximum(_nonnegative(spike) - 1, np.sqrt(checked)), checked


def _quotient(numerator: np.ndarray, strength: np.ndarray) -> np.ndarray:
    # The strength is zero only where the ratio is.
    return numerator / np.where(strength == 0, 1, strength)


def _valid_ratio(ratio: ArrayLike) -> np.ndarray:
    return np.where(np.isfinite(ratio), _nonnegative(ratio), np.nan)


def _nonnegative(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    return np.where(array >= 0, array, np.nan)
