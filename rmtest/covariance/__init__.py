"""Covariance estimators that remove the sampling noise from the eigenvalues."""

from rmtest.covariance.base import CovarianceEstimator, SampleCovariance
from rmtest.covariance.clipping import EigenvalueClipping
from rmtest.covariance.linear import ConditionShrinkage, LinearShrinkage
from rmtest.covariance.matrices import oracle_covariance, to_correlation
from rmtest.covariance.nonlinear import NonlinearShrinkage
from rmtest.covariance.robust_shrinkage import RobustShrinkage

__all__ = [
    "ConditionShrinkage",
    "CovarianceEstimator",
    "EigenvalueClipping",
    "LinearShrinkage",
    "NonlinearShrinkage",
    "RobustShrinkage",
    "SampleCovariance",
    "oracle_covariance",
    "to_correlation",
]
