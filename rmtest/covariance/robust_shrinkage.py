"""Nonlinear shrinkage for heavy-tailed rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rmtest.covariance.base import require_variation
from rmtest.covariance.eigensystem import Eigensystem, Estimate, Rescaled
from rmtest.covariance.nonlinear import NonlinearShrinkage, shrink_spectrum
from rmtest.covariance.reweighting import reweight
from rmtest.covariance.sample import centre, standardized
from rmtest.covariance.volatility import remove_common_volatility
from rmtest.spectrum.sample import Sample
from rmtest.tools.checks import check_count, check_flag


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
        A warning is given if the weights have not settled by then. With missing values the
        weights are found in one step, and are not iterated.
    half_life, missing
        As in `WeightedEstimator`.

    Attributes
    ----------
    weights_ : ndarray
        The weight that each row used gets for its length, with mean 1.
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

    def __init__(
        self,
        *,
        standardize: bool = False,
        max_iter: int = 200,
        half_life: float | None = None,
        missing: str = "observed",
    ) -> None:
        self.max_iter = max_iter
        super().__init__(standardize=standardize, half_life=half_life, missing=missing)

    def _estimate_weighted(
        self, sample: Sample, weights: np.ndarray | None
    ) -> tuple[np.ndarray, Estimate]:
        standardize = check_flag(self.standardize, "standardize")
        require_variation(sample.sd, sample.columns, every=standardize)
        sd = centre(sample, weights)[1].sd
        location, rows = self._scaled_rows(sample)
        offset, scaled = centre(Sample.of(replace(sample.table(), values=rows), "X"), weights)
        location = location + offset / np.average(np.sqrt(self.weights_), weights=weights)
        self.weights_ /= self.weights_.mean()
        if standardize:
            return location, Rescaled(self._clean(standardized(scaled)), sd)
        size = np.linalg.norm(sd) / np.linalg.norm(scaled.sd)
        resized = replace(scaled, values=size * scaled.values, sd=size * scaled.sd)
        return location, self._clean(resized)

    def _scaled_rows(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        max_iter = check_count(self.max_iter, "max_iter")
        if sample.n_missing:
            location, rows, self.weights_ = remove_common_volatility(sample.values)
            self.n_iter_, self.converged_ = 1, True
            return location, rows
        fit = reweight(sample.values, _lengths, max_iter)
        self.weights_, self.n_iter_, self.converged_ = fit.weights, fit.n_iter, fit.converged
        return fit.location, fit.sample.values


def _lengths(sample: Sample, system: Eigensystem) -> np.ndarray:
    shrunk = system.with_spectrum(shrink_spectrum(system.spectrum(), sample.divisor))
    return shrunk.squared_lengths(sample.values)
