"""Asynchronous tick series on one clock."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rmtest.covariance.base import real_table
from rmtest.tools.matrix import name_some


def refresh_times(ticks: Any) -> pd.DataFrame:
    """Sample every series each time that all of them have traded again.

    Parameters
    ----------
    ticks : mapping of name to Series, list of Series, DataFrame or array
        Each Series is indexed by its own trade times, numbers or timestamps. In a table, rows
        are times and NaN means no trade. Of several trades at one time, the last counts.

    Returns
    -------
    DataFrame
        The latest value of each series at each refresh time.

    References
    ----------
    Barndorff-Nielsen, Hansen, Lunde and Shephard (2011), "Multivariate realised kernels",
    Journal of Econometrics 162.

    Examples
    --------
    >>> a = pd.Series([10, 11, 12, 13], index=[1, 2, 3, 7])
    >>> b = pd.Series([20, 21, 22], index=[2, 5, 6])
    >>> refresh_times({"a": a, "b": b})
          a     b
    2  11.0  20.0
    5  12.0  21.0
    7  13.0  22.0
    """
    names, series = _read(ticks)
    clock = series[0].index.append([one.index for one in series[1:]]).unique().sort_values()
    trades = [clock.get_indexer(one.index) for one in series]
    # Offsetting each series' positions lets one search find the next trade of all of them.
    offsets = np.arange(len(series)) * (len(clock) + 1)
    keys = np.concatenate(
        [np.append(t, len(clock)) + o for t, o in zip(trades, offsets, strict=True)]
    )
    refreshes = [-1]
    while refreshes[-1] < len(clock):
        following = keys[np.searchsorted(keys, offsets + refreshes[-1], side="right")]
        refreshes.append(int((following - offsets).max()))
    moments = refreshes[1:-1]
    latest = [
        one.to_numpy()[np.searchsorted(times, moments, side="right") - 1]
        for one, times in zip(series, trades, strict=True)
    ]
    return pd.DataFrame(np.column_stack(latest), clock[moments], names)


def has_names(ticks: Any) -> bool:
    """Whether `ticks` is a pandas object or a collection of Series, and not a bare array."""
    return isinstance(ticks, Mapping | pd.DataFrame | pd.Series) or _is_series_list(ticks)


def _is_series_list(ticks: Any) -> bool:
    return isinstance(ticks, list | tuple) and all(isinstance(one, pd.Series) for one in ticks)


def _read(ticks: Any) -> tuple[pd.Index, list[pd.Series]]:
    if isinstance(ticks, Mapping):
        named = list(ticks.items())
    elif _is_series_list(ticks):
        named = [(i if one.name is None else one.name, one) for i, one in enumerate(ticks)]
    else:
        table = real_table(ticks, "ticks", allow_nan=True)
        named = list(pd.DataFrame(table.values, table.rows, table.columns).items())
    if not named:
        raise ValueError("ticks holds no series")
    series = [_trades(name, one) for name, one in named]
    clocks = {(one.index.dtype.kind in "iuf", one.index.dtype.kind in "m") for one in series}
    zoned = {getattr(one.index, "tz", None) is not None for one in series}
    if len(clocks) > 1 or len(zoned) > 1:
        raise ValueError(
            "the series must share one kind of time: all numbers, all timestamps with a time "
            "zone, or all timestamps without one"
        )
    return pd.Index([name for name, _ in named]), series


def _trades(name: Any, series: Any) -> pd.Series:
    label = f"series {name_some([name])}"
    if not isinstance(series, pd.Series):
        raise TypeError(f"{label} must be a pandas Series indexed by its trade times")
    if series.index.dtype.kind not in "iufmM" or series.index.hasnans:
        raise ValueError(
            f"the index of {label} must hold times: numbers or timestamps, none missing"
        )
    series = series.dropna().sort_index(kind="stable")
    series = series[~series.index.duplicated(keep="last")]
    if len(series) < 2:
        raise ValueError(f"{label} trades at {len(series)} time(s): drop it")
    return pd.Series(real_table(series.rename(name), "ticks").values[:, 0], series.index)
