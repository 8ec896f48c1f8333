"""How collinearity and the number of predictors inflate the error of least squares."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rmtest.regression.design import Design, design_of_ols
from rmtest.tools.matrix import name_some, read_only

if TYPE_CHECKING:
    from rmtest.tools.summary import Summary

# Belsley, Kuh and Welsch's rules of thumb.
_HIGH_CONDITION = 30
_HIGH_PROPORTION = 0.5


@dataclass(frozen=True, eq=False)
class RegressionDiagnostics:
    """The conditioning of a least-squares design.

    Attributes
    ----------
    nobs, nvars : int
        Rows, and predictors other than the constant.
    eigenvalues : ndarray
        The characteristic roots of X'X with the columns, constant included, scaled to unit
        length and not centred. Largest first.
    condition_indices : ndarray
        The root of the largest of `eigenvalues` over each.
    variance_proportions : DataFrame
        The share of each coefficient's variance (columns) that each root (rows) causes.
    correlation_eigenvalues : ndarray
        The roots of the predictors' correlation matrix, which no shift changes.
    vif : Series
        Variance inflation factors; uncentred if there is no constant column.
    q0 : float
        The root mean square prediction error on new rows over that of the true coefficients,
        exact for Gaussian predictors.
    q0_asymptotic : float
        ``1 / sqrt(1 - nvars / nobs)``.
    q0_leverage : float
        The same inflation for leave-one-out prediction in this very design,
        ``sqrt(mean(1 / (1 - leverage)))``. Outlying rows raise it above `q0`.
    residual_std, prediction_std : float
        The estimated noise level, and `q0` times it.
    """

    nobs: int
    nvars: int
    eigenvalues: np.ndarray
    condition_indices: np.ndarray
    variance_proportions: pd.DataFrame = field(repr=False)
    correlation_eigenvalues: np.ndarray = field(repr=False)
    vif: pd.Series
    q0: float
    q0_asymptotic: float
    q0_leverage: float
    residual_std: float
    prediction_std: float

    @property
    def condition_number(self) -> float:
        """The largest scaled condition index."""
        return float(self.condition_indices[-1])

    def to_frame(self) -> pd.DataFrame:
        """A row a root: its size, its condition index and its variance proportions."""
        roots = {"eigenvalue": self.eigenvalues, "condition index": self.condition_indices}
        shares = self.variance_proportions
        return pd.concat([pd.DataFrame(roots, shares.index), shares], axis=1)

    def summary(self) -> Summary:
        """The roots, the inflation factors and the near dependences."""
        from rmtest.tools.summary import Summary

        facts = {
            "Observations": self.nobs,
            "Predictors": self.nvars,
            "Condition number": self.condition_number,
            "q0, Gaussian predictors": self.q0,
            "q0, from the leverages": self.q0_leverage,
            "Residual std. dev.": self.residual_std,
            "Prediction std. dev.": self.prediction_std,
        }
        roots = self.to_frame().iloc[:, :2]
        roots["near dependence among"] = [
            name_some(shares.index[shares > _HIGH_PROPORTION])
            if index > _HIGH_CONDITION and (shares > _HIGH_PROPORTION).sum() > 1
            else ""
            for index, (_, shares) in zip(
                self.condition_indices, self.variance_proportions.iterrows(), strict=True
            )
        ]
        notes = [
            "Roots are those of X'X with columns of unit length, not centred. A near dependence "
            f"has an index above {_HIGH_CONDITION} and causes over half the variance of two or "
            "more coefficients.",
            "q0 is the prediction error on new rows over that of the true coefficients. It "
            "grows with the number of predictors; collinearity inflates the coefficients' "
            "errors but not q0.",
        ]
        tables = {"Characteristic roots": roots, "Variance inflation": self.vif.to_frame()}
        return Summary("Regression diagnostics", facts, tables, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the variance inflation factors on `ax`, and return the axes. It needs matplotlib."""
        from rmtest import graphics

        return graphics.plot_result(self, ax=ax)

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def diagnose(ols_results: Any) -> RegressionDiagnostics:
    """Diagnose the design of a least-squares fit.

    Parameters
    ----------
    ols_results : statsmodels results
        From ``OLS(endog, exog).fit()`` or its formula form.

    Returns
    -------
    RegressionDiagnostics

    References
    ----------
    Belsley, Kuh and Welsch (1980), Regression Diagnostics, chapter 3. Kondor and
    Varga-Haszonits (2008), European Physical Journal B 64.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.longley.load_pandas()
    >>> report = diagnose(sm.OLS(data.endog, sm.add_constant(data.exog)).fit())
    >>> round(report.condition_number), round(report.q0, 2)
    (43275, 1.36)
    """
    design = design_of_ols(ols_results)
    design.require_full_rank()
    svd, nobs, ncolumns = design.svd, design.nobs, len(design.names)
    if nobs == ncolumns:
        raise ValueError(
            f"{ncolumns} columns fit {nobs} rows exactly, so the error cannot be estimated: "
            "drop columns, or use Ridge"
        )
    # A full set of dummies holds a constant too.
    has_constant = int(ols_results.model.k_constant > 0 or design.k_constant)
    nvars = ncolumns - has_constant
    q0 = _gaussian_q0(nobs, nvars, has_constant)
    values, shares = _scaled_roots(design)
    slack = 1 - design.k_constant / nobs - np.sum(svd.left**2, axis=1)
    vif = nobs * np.sum((svd.right / svd.values) ** 2, axis=1)
    noise = math.sqrt(svd.ols_ssr / (nobs - ncolumns))
    return RegressionDiagnostics(
        nobs=nobs,
        nvars=nvars,
        eigenvalues=read_only(values**2),
        condition_indices=read_only(values[0] / values),
        variance_proportions=shares,
        correlation_eigenvalues=read_only(svd.values**2 / nobs),
        vif=design.label(vif, design.names[design.is_slope]).rename("VIF"),
        q0=q0,
        q0_asymptotic=math.sqrt(nobs / (nobs - nvars)),
        q0_leverage=math.sqrt(np.mean(1 / slack)) if slack.min() > 1e-10 else math.inf,
        residual_std=noise,
        prediction_std=q0 * noise,
    )


def _gaussian_q0(nobs: int, nvars: int, has_constant: int) -> float:
    df = nobs - has_constant - 1
    return math.sqrt((1 + has_constant / nobs) * df / (df - nvars)) if df > nvars else math.inf


def _scaled_roots(design: Design) -> tuple[np.ndarray, pd.DataFrame]:
    unit = design.exog / np.linalg.norm(design.exog, axis=0)
    _, values, right = np.linalg.svd(unit, full_matrices=False)
    parts = (right / values[:, None]) ** 2
    roots = pd.RangeIndex(1, len(values) + 1, name="root")
    return values, pd.DataFrame(parts / parts.sum(axis=0), roots, design.names)
