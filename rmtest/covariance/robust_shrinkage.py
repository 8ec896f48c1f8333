"""Nonlinear shrinkage for heavy-tailed rows."""

from __future__ import annotations

import numpy as np

from rmtest.covariance.base import require_variation
from rmtest.covariance.eigensystem import Eigensystem, Estimate, Rescaled
from rmtest.covariance.nonlinear import NonlinearShrinkage, shrink_spectrum
from rmtest.covariance.reweighting import reweight
from rmtest.covariance.sample import Sample, centre
from rmtest.tools.checks import check_count, check_flag
from rmtest.tools.matrix import LabelledMatrix


class RobustShrinkage(NonlinearShrinkage):
    """Nonlinear shrinkage, iterated on rows scaled by their Mahalanobis length.

    The shape of the matrix resists heavy tails and outlying rows. Its size does not: it has
    the trace of the sample covariance, so that risk is not understated. For a robust size too,
    use `rmtest.robust.Tyler`.

    Parameters
    ----------
    standardize : bool, default False
        Clean the correlation matrix, and keep the sample variances.
    max_iter : int, default 200
        A warning is given if the weights have not settled by then.

    Attributes
    ----------
    weights_ : ndarray
        The weight of each row, with mean 1.
    n_iter_ : int
    converged_ : bool
    sample_eigenvalues_, eigenvalues_ : ndarray
        The eigenvalues of the weighted rows before and after shrinkage, largest first.

    References
    ----------
    For the idea: Hediger, Naf and Wolf (2023), "R-NL: covariance matrix estimation for
    elliptical distributions based on nonlinear shrinkage", IEEE Transactions on Signal
    Processing 71.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=(200, 20))
    >>> data[7] *= 50
    >>> fitted = RobustShrinkage().fit(data)
    >>> int(fitted.weights_.argmin()), bool(np.linalg.cond(fitted.covariance_) < 2)
    (7, True)
    """

    _takes_dask = False

    def __init__(self, *, standardize: bool = False, max_iter: int = 200) -> None:
        self.standardize = standardize
        self.max_iter = max_iter

    def _estimate(self, table: LabelledMatrix) -> tuple[np.ndarray, Estimate]:
        standardize = check_flag(self.standardize, "standardize")
        variances = centre(table)[1].variances
        require_variation(variances, table.columns, every=standardize)
        fit = reweight(table.values, _lengths, check_count(self.max_iter, "max_iter"))
        self.weights_ = fit.weights / fit.weights.mean()
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        if standardize:
            cleaned = self._clean(fit.sample.standardized())
            return fit.location, Rescaled(cleaned, np.sqrt(variances))
        size = np.sqrt(variances.sum() / fit.sample.variances.sum())
        return fit.location, self._clean(Sample(size * fit.sample.rows, fit.sample.dof))


def _lengths(sample: Sample, system: Eigensystem) -> np.ndarray:
    shrunk = system.with_spectrum(shrink_spectrum(system.spectrum(), sample.dof))
    return shrunk.squared_lengths(sample.rows)
