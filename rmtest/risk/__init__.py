"""Estimation error, and portfolios whose risk is stated out of sample."""

from rmtest.risk.error import EstimationError, estimation_error, required_nobs
from rmtest.risk.frontier import EfficientFrontier, efficient_frontier
from rmtest.risk.portfolio import MinimumVariance, MinimumVarianceResult
from rmtest.risk.quadratic import QuadraticSolution, solve_quadratic
from rmtest.risk.rolling import BacktestResult, backtest

__all__ = [
    "BacktestResult",
    "EfficientFrontier",
    "EstimationError",
    "MinimumVariance",
    "MinimumVarianceResult",
    "QuadraticSolution",
    "backtest",
    "efficient_frontier",
    "estimation_error",
    "required_nobs",
    "solve_quadratic",
]
