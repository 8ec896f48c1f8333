"""Least squares, ridge and principal components in one table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rmtest.regression.components import PrincipalComponentResults, fit_components, random_folds
from rmtest.regression.design import Design, design_of_ols, make_design
from rmtest.regression.results import BIAS_NOTE, ShrinkageResults, shrunken_fit
from rmtest.regression.ridge import RidgeResults, fit_ridge
from rmtest.tools.checks import DEFAULT_SEED, Seed

if TYPE_CHECKING:
    from rmtest.tools.summary import Summary


@dataclass(frozen=True, eq=False)
class RegressionComparison:
    """Three fits to the same data.

    Attributes
    ----------
    ols : ShrinkageResults or None
        None if the design is singular.
    ridge : RidgeResults
    pcr : PrincipalComponentResults
    cv_rmse : Series
        The cross-validated prediction error of each, with the tuning repeated in every fold.
    """

    ols: ShrinkageResults | None
    ridge: RidgeResults
    pcr: PrincipalComponentResults
    cv_rmse: pd.Series

    def to_frame(self) -> pd.DataFrame:
        """Coefficients and standard errors, then the measures of fit."""
        measures = ["Effective df", "R-squared", "CV RMSE"]
        index = [*self.ridge.design.names, *measures]
        columns = {}
        for name, fit in {"OLS": self.ols, "Ridge": self.ridge, "PCR": self.pcr}.items():
            if fit is None:
                columns[name] = columns[f"{name} se"] = np.full(len(index), np.nan)
                continue
            columns[name] = np.r_[fit.params, fit.df_model, fit.rsquared, self.cv_rmse[name]]
            columns[f"{name} se"] = np.r_[fit.bse, np.full(len(measures), np.nan)]
        return pd.DataFrame(columns, index)

    def summary(self) -> Summary:
        """The table, with the tuning and what the standard errors mean."""
        from rmtest.tools.summary import Summary

        facts = {
            "Dep. variable": self.ridge.design.endog_name,
            "Observations": self.ridge.nobs,
            f"Ridge penalty ({self.ridge.selection})": self.ridge.penalty,
            f"Components ({self.pcr.selection})": self.pcr.n_components,
        }
        notes = [BIAS_NOTE, "Compare the fits by CV RMSE, the error on rows that were held out."]
        if self.ols is None:
            notes.append("The design matrix is singular, so OLS has no unique solution.")
        return Summary("OLS, ridge and principal components", facts, {"": self.to_frame()}, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the three fits' slopes on `ax`, and return the axes. It needs matplotlib."""
        from rmtest import graphics

        return graphics.plot_result(self, ax=ax)

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def compare(
    endog: Any,
    exog: Any = None,
    *,
    penalty: Any = "gcv",
    n_components: int | str = "cv",
    folds: int = 10,
    rng: Seed = DEFAULT_SEED,
) -> RegressionComparison:
    """Set OLS, ridge and principal-component regression side by side.

    Parameters
    ----------
    endog : array, Series or statsmodels OLS results
        Results bring their own data, so leave `exog` out.
    exog : array or DataFrame
    penalty, n_components, folds, rng
        As in `Ridge.fit` and `PrincipalComponentRegression.fit`.

    Returns
    -------
    RegressionComparison

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.longley.load_pandas()
    >>> table = compare(data.endog, sm.add_constant(data.exog), n_components=3).to_frame()
    >>> table.loc["Effective df", ["OLS", "Ridge", "PCR"]].round(2).tolist()
    [6.0, 5.61, 3.0]
    """
    design = design_of_ols(endog) if exog is None else make_design(endog, exog)
    ridge, pcr = fit_ridge(design, penalty), fit_components(design, n_components, folds, rng)
    squares = np.zeros(3)
    for training, held in random_folds(design, folds, rng):
        rank = len(training.svd.values)
        count = n_components if isinstance(n_components, str) else min(n_components, rank)
        # A fold can be singular where the whole is not, and would refuse a penalty of zero.
        tuning = penalty if isinstance(penalty, str) else np.maximum(penalty, 1e-100)
        shrinkage = [
            np.ones(rank),
            fit_ridge(training, tuning).shrinkage,
            fit_components(training, count, folds, rng).shrinkage,
        ]
        kept = np.array(shrinkage) * training.svd.projections
        predicted = training.scores(design.exog[held]) @ kept.T
        errors = design.endog[held, None] - training.svd.response_mean - predicted
        squares += np.sum(errors**2, axis=0)
    ols = _least_squares(design)
    squares[0] = np.nan if ols is None else squares[0]
    cv_rmse = pd.Series(np.sqrt(squares / design.nobs), ["OLS", "Ridge", "PCR"], name="CV RMSE")
    return RegressionComparison(ols, ridge, pcr, cv_rmse)


def _least_squares(design: Design) -> ShrinkageResults | None:
    nvars, rank = design.svd.right.shape
    return ShrinkageResults(**shrunken_fit(design, np.ones(rank))) if rank == nvars else None
