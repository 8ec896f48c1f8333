"""Rolling backtests of minimum-variance portfolios."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rmtest.covariance import LinearShrinkage, NonlinearShrinkage, SampleCovariance
from rmtest.risk.estimators import check_estimator, default_estimator, estimator_name
from rmtest.risk.inputs import MIN_ROWS, as_returns
from rmtest.risk.portfolio import MinimumVariance
from rmtest.tools.checks import check_between, check_count, check_flag
from rmtest.tools.matrix import LabelledMatrix

if TYPE_CHECKING:
    from rmtest.tools.summary import Summary

_FORECASTS = ["predicted_risk", "in_sample_risk", "model_risk"]


@dataclass(frozen=True, eq=False)
class BacktestResult:
    """Realised and predicted risk for each estimator.

    Attributes
    ----------
    table : DataFrame
        A row an estimator. `realised_risk` is the standard deviation of its column of
        `returns`; the other risks are root mean squares over the same rows. `turnover` is the
        mean sum of absolute changes in the weights from one fit to the next.
    periods : DataFrame
        The same risks for each estimator and holding period, labelled by its first row.
    weights : DataFrame
        The rows of `periods`, and a column an asset.
    returns : DataFrame
        The out-of-sample return of each estimator's portfolio.
    window, step : int
    long_only : bool
    periods_per_year : float
    left_out : int
        How many times an asset was left out of a fit for being constant in its window.
    """

    table: pd.DataFrame
    periods: pd.DataFrame = field(repr=False)
    weights: pd.DataFrame = field(repr=False)
    returns: pd.DataFrame = field(repr=False)
    window: int
    step: int
    long_only: bool
    periods_per_year: float
    left_out: int

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def summary(self) -> Summary:
        """The table and the design of the backtest."""
        from rmtest.tools.summary import Summary

        facts = {
            "Assets": self.weights.shape[1],
            "Window": f"{self.window} rows, moved by {self.step}",
            "Rows out of sample": len(self.returns),
            "Short sales": "banned" if self.long_only else "allowed",
            "Risk": f"standard deviation over {self.periods_per_year:g} row(s)",
        }
        notes = ["Weights use earlier rows only, and stay fixed until the next fit. No costs."]
        if self.left_out:
            notes.append(f"{self.left_out} time(s), an asset constant in a window was not held.")
        table = self.table.rename(columns=lambda name: name.removesuffix("_risk"))
        return Summary("Minimum-variance backtest", facts, {"": table}, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw predicted and realised risk on `ax`, and return the axes. It needs matplotlib."""
        from rmtest import graphics

        return graphics.plot_result(self, ax=ax)

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def backtest(
    returns: Any,
    estimators: Any = None,
    *,
    window: int = 252,
    step: int | None = None,
    long_only: bool = False,
    periods_per_year: float = 1,
    folds: int | None = None,
    check_returns: bool = True,
) -> BacktestResult:
    """Fit `MinimumVariance` on a moving window, and hold its weights over the next rows.

    Parameters
    ----------
    returns : array or DataFrame
        A row a period, oldest first.
    estimators : mapping of name to estimator, or sequence of estimators, optional
        By default the sample matrix (if the window allows), linear and nonlinear shrinkage,
        and the default of `MinimumVariance`.
    window : int
        Rows in each fit.
    step : int, optional
        Rows between fits; by default a quarter of the window.
    periods_per_year : float
        Risks are multiplied by its root: 252 annualises daily returns.
    long_only, folds, check_returns
        As in `MinimumVariance`.

    Returns
    -------
    BacktestResult

    Examples
    --------
    >>> returns = np.random.default_rng(0).normal(size=(400, 30))
    >>> table = backtest(returns, {"sample": SampleCovariance()}, window=60, step=20).table
    >>> table.loc["sample", ["in_sample_risk", "predicted_risk", "realised_risk"]].round(2).tolist()
    [0.14, 0.28, 0.27]
    """
    table = as_returns(returns, check_returns)
    nobs, nvars = table.values.shape
    window = check_count(window, "window", MIN_ROWS)
    step = window // 4 if step is None else check_count(step, "step")
    long_only = check_flag(long_only, "long_only")
    units = math.sqrt(check_between(periods_per_year, "periods_per_year"))
    if nobs < window + 2:
        raise ValueError(
            f"a window of {window} leaves fewer than 2 of the {nobs} rows to test on: shorten it"
        )
    _require_time_order(table.rows)
    starts = np.arange(window, nobs, step)
    period_of = np.arange(nobs - window) // step
    index = table.rows[starts].to_flat_index().rename("start")
    moving = np.array(
        [np.ptp(table.values[start - window : start], axis=0) > 0 for start in starts]
    )
    summaries, periods, weights, realised = {}, {}, {}, {}
    for name, estimator in _named(estimators, long_only or window > nvars + 2).items():
        held, risks = np.zeros((len(starts), nvars)), np.empty((len(starts), len(_FORECASTS)))
        for period, start in enumerate(starts):
            past = _window(table, slice(start - window, start), moving[period])
            try:
                fit = MinimumVariance(
                    past, estimator, long_only, folds=folds, check_returns=False
                ).fit()
            except ValueError as error:
                where = f"{name}, in the {window} rows before {index[period]}"
                raise ValueError(f"{where}: {error}") from error
            held[period, moving[period]] = fit.weights
            risks[period] = [units * getattr(fit, forecast) for forecast in _FORECASTS]
        earned = pd.Series(np.sum(table.values[window:] * held[period_of], axis=1))
        realised[name] = earned.to_numpy()
        weights[name] = pd.DataFrame(held, index, table.columns)
        periods[name] = pd.DataFrame(risks, index, _FORECASTS)
        periods[name].insert(0, "realised_risk", units * earned.groupby(period_of).std().to_numpy())
        summaries[name] = _overall(units * earned.std(), risks[period_of], held)
    return BacktestResult(
        table=pd.DataFrame(summaries).T.rename_axis("estimator"),
        periods=pd.concat(periods, names=["estimator"]),
        weights=pd.concat(weights, names=["estimator"]),
        returns=pd.DataFrame(realised, table.rows[window:]),
        window=window,
        step=step,
        long_only=long_only,
        periods_per_year=float(periods_per_year),
        left_out=int(np.sum(~moving)),
    )


def _require_time_order(rows: pd.Index) -> None:
    dated = rows.inferred_type in ("datetime64", "datetime", "date", "period")
    if rows.inferred_type == "string":
        rows = pd.to_datetime(rows, format="ISO8601", errors="coerce", utc=True)
        dated = not rows.hasnans
    if dated and not rows.is_monotonic_increasing:
        raise ValueError(
            "the dates of returns are not in increasing order, so the backtest would look "
            "ahead: pass returns.sort_index()"
        )


def _named(estimators: Any, sample_works: bool) -> dict[Any, Any]:
    if estimators is None:
        estimators = [SampleCovariance()] if sample_works else []
        estimators += [LinearShrinkage(), NonlinearShrinkage(), default_estimator()]
    if isinstance(estimators, Mapping):
        named = {name: check_estimator(estimator) for name, estimator in estimators.items()}
    else:
        listed = estimators if isinstance(estimators, list | tuple) else [estimators]
        named = {estimator_name(each): each for each in map(check_estimator, listed)}
        if len(named) < len(listed):
            raise ValueError("two estimators are of one class: name them in a dict")
    if not named:
        raise ValueError("estimators is empty: give at least one")
    return named


def _window(table: LabelledMatrix, rows: slice, columns: np.ndarray) -> Any:
    values = table.values[rows][:, columns]
    if table.labelled:
        return pd.DataFrame(values, table.rows[rows], table.columns[columns])
    return values


def _overall(realised: float, risks: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    forecasts = dict(zip(_FORECASTS, np.sqrt(np.mean(risks**2, axis=0)), strict=True))
    changes = np.abs(np.diff(weights, axis=0)).sum(axis=1)
    return {
        "realised_risk": realised,
        **forecasts,
        "realised/predicted": realised / forecasts["predicted_risk"],
        "turnover": changes.mean() if len(changes) else math.nan,
    }
