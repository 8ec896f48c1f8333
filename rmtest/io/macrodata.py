"""The built-in example."""

from __future__ import annotations

import numpy as np
import pandas as pd

from rmtest.io.table import Table

_GROWING = ["realgdp", "realcons", "realinv", "realgovt", "realdpi", "m1"]


def example() -> Table:
    """Quarterly changes in ten US economic series, 1959 to 2009, from statsmodels' macrodata.

    Output, spending, income and money are growth rates: 100 times the change in the
    logarithm. The bill rate and unemployment are changes in percentage points. Growth of
    prices and of population is itself persistent, so those two are changes in the growth
    rate. macrodata's ``infl`` and ``realint`` are left out, being computed from the others.

    Returns
    -------
    Table
        As from `read_table`.

    Examples
    --------
    >>> example().data.shape
    (201, 10)
    """
    from statsmodels.datasets import macrodata

    levels = macrodata.load_pandas().data
    months = {"year": levels["year"], "month": 3 * levels["quarter"] - 2, "day": 1}
    levels.index = pd.DatetimeIndex(pd.to_datetime(months), name="quarter")
    growth = 100 * np.log(levels[[*_GROWING, "cpi", "pop"]]).diff()
    parts = [growth[_GROWING], levels[["tbilrate", "unemp"]].diff(), growth[["cpi", "pop"]].diff()]
    data = pd.concat(parts, axis=1).dropna()
    first, last = data.index.to_period("Q")[[0, -1]]
    notes = (
        f"Read the US economic series of statsmodels' macrodata, {first} to {last}: "
        f"{len(data)} rows of {data.shape[1]} variables.",
        f"{', '.join(_GROWING)} are quarterly growth rates in percent, tbilrate and unemp are "
        "quarterly changes, and cpi and pop are changes in the growth rate.",
        "Set aside infl and realint, which are computed from cpi and tbilrate.",
    )
    return Table(data, notes)
