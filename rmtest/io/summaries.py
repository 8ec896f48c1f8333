"""Rows at either end of a table that describe the data: totals, means, counts, codes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from rmtest.io.cells import as_text, show
from rmtest.io.dates import looks_like_date, read_compact_dates
from rmtest.io.grid import Grid
from rmtest.tools.matrix import name_some

_TOTAL = r"(grand |sub)?(totals?|totale|sum|summe|gesamt)"
_STATISTIC_NAME = (
    r"mean|average|avg|median|minimum|maximum|count|std\.?( ?dev\.?)?|stdev|standard deviation|"
    r"variance"
)
# These also name people and places: Max, or South Dakota.
_ABBREVIATION = r"m|n|sd|s\.d\.|se|var|min|max"
_STATISTICS: dict[str, Callable[..., Any]] = {
    "count": lambda data, axis: np.isfinite(data).sum(axis),
    "sum": np.nansum,
    "mean": np.nanmean,
    "std": partial(np.nanstd, ddof=1),
    "population std": np.nanstd,
    "var": partial(np.nanvar, ddof=1),
    **{f"{q}%": partial(np.nanpercentile, q=q) for q in (0, 25, 50, 75, 100)},
}
_MOST_ROWS = 10
_COMPARED_COLUMNS = 20
# How near a row is to a statistic, in standard deviations of the data.
_NEAR, _EQUAL = 0.1, 0.006


def names_summary(
    label: str, spellings: str = f"{_TOTAL}|{_STATISTIC_NAME}|{_ABBREVIATION}"
) -> bool:
    """Whether `label` could be that of a summary row."""
    return bool(re.fullmatch(rf"(?:{spellings})(?: ?:)?", label, re.IGNORECASE))


@np.errstate(all="ignore")  # infinities are refused later, with their place
def without_summaries(grid: Grid, notes: list[str]) -> Grid:
    """Set aside the rows at either end that are not data. Those at one end can hide the other's."""
    for step, side in [(1, "below"), (-1, "above"), (1, "below")]:
        labels = _labels(grid)[::step]
        # The first column may number the rows, and so hold no total.
        values = grid.values.real[::step, int(len(grid.names) > 2) :][:, -_COMPARED_COLUMNS:]
        dated = _is_dated(grid)
        starts = range(max(2, len(labels) - _MOST_ROWS), len(labels))
        start = next((s for s in starts if _are_summaries(labels, values, s, dated)), None)
        if start is not None:
            rows = np.arange(len(labels))[::step]
            label = next(filter(None, labels[start:][::step]), "")
            what = f"starting {show(label)}" if label else "which sum or average the others"
            unit = "column" if grid.flipped else grid.unit
            lines = name_some(np.sort(grid.lines[rows[start:]]))
            notes.append(f"Set aside {unit}(s) {lines} {side} the data, {what}.")
            grid = grid.take_rows(np.sort(rows[:start]))
    return grid


def _labels(grid: Grid) -> np.ndarray:
    """The words of the first column that has any, and nothing for its numbers."""
    if not grid.words:
        return np.full(len(grid.values), "", object)
    found = grid.words[min(grid.words)]
    return np.where(found.mask, found.cells, "")


def _is_dated(grid: Grid) -> bool:
    """Whether the rows in the middle start with dates."""
    middle = len(grid.values) // 2
    if 0 not in grid.words or not middle:
        return False
    rows = slice(middle - 1, middle + 2)
    numbers = grid.values.real[rows, 0]
    is_compact = (np.diff(numbers) != 0).all() and read_compact_dates(numbers) is not None
    return is_compact or all(map(looks_like_date, grid.words[0].cells[rows]))


def _are_summaries(labels: np.ndarray, values: np.ndarray, start: int, dated: bool) -> bool:
    """Whether every row from `start` on describes those before."""
    for row in range(start, len(labels)):
        label = as_text(labels[row])
        # Dashes for units or for a rule read as a row with nothing in it.
        if row > start and not label and np.isnan(values[row]).all():
            continue
        if names_summary(label, _TOTAL) and labels[start // 2] != labels[row]:
            continue
        is_named = names_summary(label) or label.endswith(":")
        if is_named or (dated and re.fullmatch(r"\D+", label)):
            if labels[row] in labels[:start]:
                return False  # a category, such as a rating of Average
            if row > start or not names_summary(label, _ABBREVIATION):
                continue
        if is_named or row > start:
            matches = _is_statistic(values[row], values[:start])
        else:
            matches = not dated and _is_total_or_mean(values[row], values[:start])
        if not matches:
            return False
    return True


def _is_total_or_mean(row: np.ndarray, data: np.ndarray) -> bool:
    """With no label to go by, a row must match closely, and in ways that chance would not."""
    if len(data) < 5 or np.count_nonzero(np.nan_to_num(row)) < 2:
        return False
    names = (
        ["count", "sum", "mean", "std"]
        if (np.abs(row - row.round()) > 0).any()
        else ["count", "sum"]
    )
    # One column first, so that an ordinary row costs little.
    last = np.flatnonzero(~np.isnan(row))[-1:]
    return (
        _is_statistic(row[last], data[:, last], names, _EQUAL)
        and _is_statistic(row, data, names, _EQUAL)
        and bool(np.count_nonzero(data) > 2 * len(row))
    )


def _is_statistic(
    row: np.ndarray, data: np.ndarray, names: Iterable[str] = _STATISTICS, slack: float = _NEAR
) -> bool:
    """Whether `row` is within `slack` standard deviations of one of the columns' statistics."""
    filled = np.isfinite(row) & (np.isfinite(data).sum(axis=0) > 1)
    row, data = row[filled], data[:, filled]
    tolerance = slack * np.nanstd(data, axis=0)
    for name in names if filled.any() else ():
        # The rounding of the cells adds up in a total.
        rounding = 1e-3 * np.abs(row) if name == "sum" else 0
        if (np.abs(row - _STATISTICS[name](data, axis=0)) <= tolerance + rounding).all():
            return True
    return False
