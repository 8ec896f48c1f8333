"""The correlations of the Gaussian variables behind rating items."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rmtest.spectrum.sample import Sample, as_sample
from rmtest.tools.lazy import Parts, spaced_rows, sweep
from rmtest.tools.matrix import name_some

#: An item has at most this many levels, and a questionnaire at most this many items.
MOST_LEVELS, MOST_ITEMS = 12, 1000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_MOST_ROUNDS, _TOLERANCE, _LONGEST_STEP = 40, 1e-6, 0.4
_PAIRS_AT_ONCE = 4000
# A threshold this far out has nothing beyond it.
_FAR = 8.0


def polychoric(data: Any) -> Any:
    """The polychoric correlation matrix of ordinal items; for yes/no items, the tetrachoric.

    Each item is taken as a Gaussian variable cut at thresholds, which come from its own answers.
    Each correlation then maximises the likelihood of the rows that have both items, times
    sqrt(1 - r^2). That weak prior keeps it off 1 when a cell of their table is empty.

    Parameters
    ----------
    data : array_like, DataFrame or Dask array
        A column an item, with 2 to 12 ordered levels. NaN marks a missing answer.

    Returns
    -------
    ndarray or DataFrame
        It need not be positive semi-definite.

    References
    ----------
    Olsson (1979), Maximum likelihood estimation of the polychoric correlation coefficient,
    Psychometrika 44.

    Examples
    --------
    >>> latent = np.random.default_rng(0).multivariate_normal([0, 1], [[1, 0.6], [0.6, 1]], 5000)
    >>> polychoric(latent > 0).round(1)
    array([[1. , 0.6],
           [0.6, 1. ]])
    """
    sample = as_sample(data)
    matrix = latent_correlation(sample, require_items(sample))
    return pd.DataFrame(matrix, sample.columns, sample.columns) if sample.labelled else matrix


def item_levels(sample: Sample, most: int) -> list[np.ndarray] | None:
    """Each column's distinct values, unless one has more than `most`."""
    if sample.beta == 2 or any(len(x) > most for x in _distinct(spaced_rows(sample.given, 100))):
        return None

    def visit(block: np.ndarray, span: slice) -> Parts:
        levels = np.full((most + 1, block.shape[1]), np.nan)
        for column, found in zip(levels.T, _distinct(block), strict=True):
            column[: len(found)] = found[: most + 1]
        return [], [levels]

    levels = _distinct(sweep(sample.given, visit)[1][0])
    return levels if max(map(len, levels)) <= most else None


def require_items(sample: Sample) -> list[np.ndarray]:
    """The items' levels, or an error that says why these are not items."""
    if sample.constant_columns:
        raise ValueError(
            f"item(s) {name_some(sample.constant_columns)} have one level or none, so they have no "
            "latent correlation: drop them"
        )
    if sample.regressors is not None:
        raise ValueError('latent correlations cannot allow for exog: use family="continuous"')
    if sample.nvars > MOST_ITEMS:
        raise ValueError(
            f"latent correlations take at most {MOST_ITEMS:,} items, not {sample.nvars:,}: use "
            'family="continuous"'
        )
    levels = item_levels(sample, MOST_LEVELS)
    if levels is None:
        many = [len(found) > MOST_LEVELS for found in _distinct(spaced_rows(sample.given, 10_000))]
        raise ValueError(
            f"an item has at most {MOST_LEVELS} real levels, and column(s) "
            f'{name_some(sample.columns[many])} have more: drop them, or use family="continuous"'
        )
    return levels


def latent_correlation(sample: Sample, levels: list[np.ndarray]) -> np.ndarray:
    """The polychoric correlations of items with these `levels`."""
    nvars, width = sample.nvars, max(map(len, levels))
    padded = np.array([np.r_[found, np.full(width - len(found), np.nan)] for found in levels])

    def visit(block: np.ndarray, span: slice) -> Parts:
        chosen = (block[:, :, None] == padded).reshape(len(block), -1).astype(np.float32)
        return [(chosen.T @ chosen).astype(float)], []

    tables = sweep(sample.given, visit)[0][0].reshape(nvars, width, nvars, width)
    margins = np.einsum("jaja->ja", tables)
    cuts = special.ndtri(np.minimum(margins.cumsum(axis=1).T / margins.sum(axis=1), 1)).T
    cuts = cuts[:, :-1].clip(-_FAR, _FAR)
    matrix, pairs = np.eye(nvars), np.array(np.triu_indices(nvars, 1))
    for first, second in np.array_split(pairs, 1 + pairs.shape[1] // _PAIRS_AT_ONCE, axis=1):
        found = _fit_pairs(tables[first, :, second], cuts[first, :, None], cuts[second, None])
        matrix[first, second] = matrix[second, first] = found
    return matrix


def _fit_pairs(tables: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Fisher scoring for each table's correlation, on Fisher's z scale."""
    shares = [
        np.diff(special.ndtr(cuts), axis=axis, prepend=0, append=1)
        for axis, cuts in ((1, across), (2, down))
    ]
    independent, counts = shares[0] * shares[1], tables.sum(axis=(1, 2))
    z, moving = np.zeros(len(tables)), np.arange(len(tables))
    for done in range(_MOST_ROUNDS):
        a, b, r = across[moving], down[moving], np.tanh(z[moving])
        # The bivariate Gaussian's excess over independence is an integral over arcsin(r).
        angle, excess = np.arcsin(r)[:, None, None], 0.0
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            excess += weight * angle / 2 * _kernel(a, b, np.sin(angle * (node + 1) / 2))
        cells = np.maximum(independent[moving] + _cells(excess), 1e-12)
        slopes = _cells(_kernel(a, b, np.sin(angle)) * np.cos(angle))
        score = (tables[moving] * slopes / cells).sum(axis=(1, 2)) - r
        information = counts[moving] * (slopes**2 / cells).sum(axis=(1, 2)) + 1 - r**2
        # The cap shrinks, so that a step which keeps overshooting settles.
        longest = _LONGEST_STEP * 0.85 ** max(done - 8, 0)
        step = (score / information).clip(-longest, longest)
        z[moving] += step
        moving = moving[np.abs(step) > _TOLERANCE]
        if not len(moving):
            break
    return np.tanh(z)


def _kernel(a: np.ndarray, b: np.ndarray, r: np.ndarray) -> np.ndarray:
    """The bivariate Gaussian density, times sqrt(1 - r^2)."""
    return np.exp((a * b * r - (a * a + b * b) / 2) / (1 - r * r)) / (2 * np.pi)


def _cells(corners: Any) -> np.ndarray:
    """From a function at the thresholds, which is 0 at infinity, to its mass in each cell."""
    return np.diff(np.diff(np.pad(corners, ((0, 0), (1, 1), (1, 1))), axis=1), axis=2)


def _distinct(block: np.ndarray) -> list[np.ndarray]:
    return [np.unique(column[~np.isnan(column)]) for column in block.T]
