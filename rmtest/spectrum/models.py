"""Residuals and regressors from a fitted statsmodels model with several equations."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


def is_fitted_model(data: Any) -> bool:
    """Whether `data` is a statsmodels result, without importing statsmodels."""
    return any(base.__module__.startswith("statsmodels.") for base in type(data).__mro__)


def residuals_and_regressors(results: Any) -> tuple[Any, np.ndarray]:
    """The residuals of a VAR or a multivariate least-squares fit, and its regressors."""
    if hasattr(results, "endog_lagged") and hasattr(results, "resid"):
        return results.resid, np.asarray(results.endog_lagged)
    model = getattr(results, "model", None) or getattr(results, "_fittedmod_model", None)
    if model is None and hasattr(results, "exog") and hasattr(results, "endog"):
        model = results
    if model is None and hasattr(results, "_fittedmod"):
        raise TypeError(
            "this result keeps no residuals: fit statsmodels' MultivariateLS instead, or pass "
            "Spectrum.from_data(endog, exog=exog)"
        )
    exog = getattr(model, "wexog", getattr(model, "exog", None))
    endog = getattr(model, "wendog", getattr(model, "endog", None))
    least_squares = type(model).__name__ in {"OLS", "WLS", "GLS", "MultivariateLS", "MANOVA"}
    if not least_squares or np.ndim(endog) != 2 or exog is None:
        raise TypeError(
            f"a {type(results).__name__} is not a VAR or a least-squares fit of several "
            "equations: pass one of those, or Spectrum.from_data(responses, exog=regressors)"
        )
    original = model.data.orig_endog  # type: ignore[union-attr]
    if isinstance(original, pd.DataFrame) and original.shape == np.shape(endog):
        endog = pd.DataFrame(endog, original.index, original.columns)
    return endog, np.asarray(exog)
