"""Residuals and regressors from a fitted statsmodels model with several equations."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

_LEAST_SQUARES = {"OLS", "WLS", "GLS", "MultivariateLS", "_MultivariateOLS", "MANOVA"}


def is_fitted_model(data: Any) -> bool:
    """Whether `data` is a statsmodels result, without importing statsmodels."""
    return any(base.__module__.startswith("statsmodels.") for base in type(data).__mro__)


def residual_covariance(results: Any) -> tuple[pd.DataFrame, int, int] | None:
    """The matrix, n and regressor count of a `_MultivariateOLS` fit, which keeps no rows."""
    if type(results).__name__ != "_MultivariateOLSResults":
        return None
    params, dof, _, products = results._fittedmod
    names = results.endog_names
    return pd.DataFrame(products / dof, names, names), dof + len(params), len(params)


def residuals_and_regressors(results: Any) -> tuple[Any, np.ndarray]:
    """A table whose least-squares residuals on the regressors are the model's."""
    if hasattr(results, "endog_lagged") and hasattr(results, "resid"):
        return results.resid, np.asarray(results.endog_lagged)
    model = getattr(results, "model", results)
    if type(model).__name__ not in _LEAST_SQUARES or np.ndim(model.endog) != 2:
        raise TypeError(
            f"a {type(results).__name__} is not a VAR or a least-squares fit of several "
            "equations: pass one of those (VAR, MultivariateLS, OLS or MANOVA), or "
            "Spectrum.from_data(responses, exog=regressors)"
        )
    # Weighted fits keep their whitened data under these names.
    endog, exog = getattr(model, "wendog", model.endog), getattr(model, "wexog", model.exog)
    original = model.data.orig_endog
    if isinstance(original, pd.DataFrame) and original.shape == endog.shape:
        endog = pd.DataFrame(endog, original.index, original.columns)
    return endog, np.asarray(exog)
