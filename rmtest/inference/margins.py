"""One column at a time: robust units, winsorising and normal scores."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from rmtest.tools.linalg import sum_squares

_MAD_TO_SD = 1.4826
# Past this many units a cell is winsorised anyway, and in single precision its fourth power must
# not overflow.
_FARTHEST = 1e8
# Cells that differ by less than this share of their size are ties.
_ROUNDING = 1e-14


class Margins(NamedTuple):
    """Each column's median, and its typical deviation from that among the cells that differ."""

    centre: np.ndarray
    unit: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        """`values` in these units, with 0 in the missing cells."""
        return np.nan_to_num(in_units(values, *self), copy=False)


def in_units(values: np.ndarray, centre: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Centred and scaled `values`, which single precision can hold."""
    scaled = values - centre
    with np.errstate(over="ignore", invalid="ignore"):
        scaled /= unit
        return winsorise(scaled, _FARTHEST)


def observed_cells(values: np.ndarray) -> np.ndarray | None:
    """Which cells are observed; None if all are."""
    absent = np.isnan(values)
    return ~absent if absent.any() else None


def robust_margins(values: np.ndarray, mean: Any = 0.0, sd: Any = 1.0) -> Margins:
    """Measure the columns, whatever their tails and ties. One that does not vary gets `sd`."""
    centre = _median(values.real)
    if np.iscomplexobj(values):
        centre = centre + 1j * _median(values.imag + 0 * values.real)
    distances = np.abs(values - centre)
    differs = distances > _ROUNDING * np.abs(centre)
    typical = _MAD_TO_SD * _median(np.where(differs, distances, np.nan))
    return Margins(np.where(np.isnan(centre), mean, centre), np.where(typical > 0, typical, sd))


def _median(values: np.ndarray) -> np.ndarray:
    """Of each column's observed cells. NumPy's nanmedian would loop over the columns."""
    count = (~np.isnan(values)).sum(axis=0)
    middle = np.take_along_axis(np.sort(values.T), np.c_[(count - 1) // 2, count // 2], 1)
    return middle[:, 0] / 2 + middle[:, 1] / 2


def winsorise(values: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    """Pull the moduli above `limit` in to it, in place."""
    if np.iscomplexobj(values):
        values /= np.maximum(np.abs(values) / limit, 1)
        return values
    # With a limit for each column, np.clip takes twice as long.
    return np.maximum(np.minimum(values, limit, out=values), -limit, out=values)


def unit_columns(values: np.ndarray) -> np.ndarray:
    """Scale each column, of a matrix or a stack, to length 1. Empty columns stay empty."""
    lengths = np.sqrt(sum_squares(values, 0))
    return values / np.where(lengths > 0, lengths, 1)[..., None, :]


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Blom's scores of mid-ranks, centred and of length 1, with 0 in the missing cells."""
    by_column = np.ascontiguousarray(values.T)
    order = np.argsort(by_column)
    ordered = np.take_along_axis(by_column, order, 1)
    observed, steps = ~np.isnan(ordered), np.arange(len(values))
    same = ordered[:, 1:] == ordered[:, :-1]
    ranks, count = steps, len(values)
    if same.any() or not observed.all():
        starts = np.where(np.pad(same, ((0, 0), (1, 0))), 0, steps)
        ends = np.where(np.pad(same, ((0, 0), (0, 1))), len(values), steps)
        last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
        ranks = np.where(observed, (np.maximum.accumulate(starts, axis=1) + last) / 2, 0)
        count = observed.sum(axis=1, keepdims=True)
    sorted_scores = ndtri((ranks + 0.625) / (count + 0.25)) * observed
    sorted_scores -= sorted_scores.sum(axis=1, keepdims=True) / count * observed
    scores = np.empty(by_column.shape)
    np.put_along_axis(scores, order, sorted_scores, 1)
    return unit_columns(scores.T)
