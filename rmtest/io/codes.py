"""Missing values written as codes, such as -999."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rmtest.io.cells import any_number, as_text
from rmtest.io.grid import Grid

_USUAL_CODES = [-9, -99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -99999, 99, 999, 9999, 99999]
# A code lies this many times the range of its column's other values away from them.
_GAP = 1.5
_FEWEST_OTHERS = 5


def numeric_codes(na_values: Sequence[str]) -> list[float]:
    """The numbers among the spellings of a missing value."""
    return [code for code in map(any_number, na_values) if code is not None]


def blank_codes(grid: Grid, na_values: Sequence[str]) -> Grid:
    """Mark the listed numbers and words as missing."""
    values = np.where(np.isin(grid.values, numeric_codes(na_values)), np.nan, grid.values)
    listed = {spelling.strip().lower() for spelling in na_values}
    words = {}
    for column, found in grid.words.items():
        mask = found.mask & [as_text(cell).lower() not in listed for cell in found.cells]
        if mask.any():
            words[column] = replace(found, mask=mask)
    return replace(grid, values=values, words=words)


def refuse_odd_numbers(grid: Grid, columns: Sequence[int], values: np.ndarray, ask: bool) -> None:
    """Refuse infinities and, if `ask`, usual codes that lie far from the other values."""
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise ValueError(
            f"{grid.place(row, columns[column])}: the value is infinite. Correct it, or list "
            "it in the na_values option if it means missing"
        )
    if not ask or np.iscomplexobj(values):
        return
    extremes = np.r_[np.fmin.reduce(values), np.fmax.reduce(values)]
    for code in np.intersect1d(extremes, _USUAL_CODES):
        holders = np.flatnonzero((values == code).any(axis=0))
        others = np.where(values[:, holders] == code, np.nan, values[:, holders])
        low, high = np.fmin.reduce(others), np.fmax.reduce(others)
        far = np.maximum(low - code, code - high) > _GAP * (high - low)
        # Among values of about its own size, it is just another value.
        far &= np.maximum(np.abs(low), np.abs(high)) < 0.9 * abs(code)
        far &= (~np.isnan(others)).sum(axis=0) >= _FEWEST_OTHERS
        if 2 * far.sum() > len(holders):
            column = holders[far.argmax()]
            row = int((values[:, column] == code).argmax())
            raise ValueError(
                f"{grid.place(row, columns[column])}: {code:g} lies far from the other values "
                f"and looks like a code for a missing one. Set the na_values option to {code:g} "
                'if it is, or to "NA" if it is a real value'
            )
