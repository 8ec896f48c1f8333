"""Ridge and principal-component regression, and the diagnosis of a least-squares design."""

from rmtest.regression.comparison import RegressionComparison, compare
from rmtest.regression.components import PrincipalComponentRegression, PrincipalComponentResults
from rmtest.regression.diagnostics import RegressionDiagnostics, diagnose
from rmtest.regression.results import ShrinkageResults
from rmtest.regression.ridge import Ridge, RidgeResults

__all__ = [
    "PrincipalComponentRegression",
    "PrincipalComponentResults",
    "RegressionComparison",
    "RegressionDiagnostics",
    "Ridge",
    "RidgeResults",
    "ShrinkageResults",
    "compare",
    "diagnose",
]
