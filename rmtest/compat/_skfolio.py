"""rmtest's estimators as skfolio's, which must subclass its own base class."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rmtest.covariance import NonlinearShrinkage

try:
    from skfolio.moments import BaseCovariance
    from sklearn.base import clone
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError("SkfolioCovariance needs skfolio: pip install skfolio") from error


class SkfolioCovariance(BaseCovariance):
    """Use an rmtest estimator wherever skfolio takes a `covariance_estimator`.

    Parameters
    ----------
    estimator : estimator, optional
        Any estimator with `fit`, `covariance_` and `location_`; `NonlinearShrinkage` by
        default. A copy of it is fitted, and kept as `estimator_`.
    nearest : bool, default True
        Let skfolio replace a singular estimate by a near positive definite one.

    Examples
    --------
    >>> from skfolio.optimization import MeanRisk
    >>> from skfolio.prior import EmpiricalPrior
    >>> from rmtest.covariance import RobustShrinkage
    >>> returns = np.random.default_rng(0).normal(scale=0.01, size=(100, 5))
    >>> prior = EmpiricalPrior(covariance_estimator=SkfolioCovariance(RobustShrinkage()))
    >>> MeanRisk(prior_estimator=prior).fit(returns).weights_.round(1)
    array([0.2, 0.2, 0.2, 0.2, 0.2])
    """

    def __init__(self, estimator: Any = None, *, nearest: bool = True) -> None:
        super().__init__(nearest=nearest)
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the estimator to the returns `X`."""
        estimator = NonlinearShrinkage() if self.estimator is None else clone(self.estimator)
        self.estimator_ = estimator.fit(X)
        validate_data(self, X, skip_check_array=True)
        self.location_ = np.array(self.estimator_.location_)
        self._set_covariance(np.array(self.estimator_.covariance_))
        return self
