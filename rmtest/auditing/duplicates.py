"""Rows that repeat another exactly, and whether chance can explain them."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from rmtest.auditing.excerpt import Excerpt
from rmtest.tools.lazy import Parts, load

_MOST_EXAMINED = 50
# Correlated columns agree together, so each counts for less than a whole piece of evidence.
_INDEPENDENCE = 2 / 3


class Repeats(NamedTuple):
    """The positions of the later `copies`, those of their `originals`, and a p-value."""

    copies: np.ndarray
    originals: np.ndarray
    pvalue: float


def find_repeats(excerpt: Excerpt) -> Repeats:
    """Hash every row, and weigh the repeats against the ties that the columns have anyway.

    A repeat must be unlikely among independent columns with these ties. It must also be far from
    every other row: in correlated discrete data, chance repeats come with near repeats.
    """
    sample = excerpt.sample
    totals, pieces = sample.sweep(partial(_hash_rows, sample.tall))
    hashes = (pieces if sample.tall else totals)[0]
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    is_copy = first[group] != np.arange(sample.nobs)
    copies, originals = np.flatnonzero(is_copy), first[group[is_copy]]
    if not len(copies):
        return Repeats(copies, originals, 1.0)

    _, once = np.unique(group[excerpt.rows], return_index=True)
    distinct = _comparable(excerpt.values[once])
    ties = _tie_rates(distinct)
    among_independent = np.log(ties).sum() + np.log(sample.nobs * (sample.nobs - 1) / 2)
    examined = np.unique(originals)
    examined = examined[:: -(-len(examined) // _MOST_EXAMINED)]
    patterns = _comparable(load(sample.values[examined][:, excerpt.columns]))
    isolation = min(_log_isolation(pattern, distinct, ties) for pattern in patterns)
    isolation += np.log(sample.nobs**2 / len(excerpt.rows))
    return Repeats(copies, originals, float(np.exp(min(max(among_independent, isolation), 0))))


def _comparable(values: np.ndarray) -> np.ndarray:
    """Values in which gaps equal each other, and so do the two zeros."""
    return np.where(np.isnan(values), np.inf, values + 0.0)


def _hash_rows(tall: bool, block: np.ndarray, span: slice) -> Parts:
    bits = np.ascontiguousarray(_comparable(block)).view(np.uint64)
    start = 0 if tall else 2 * span.start
    bits ^= pd.util.hash_array(np.arange(start + 1, start + 1 + bits.shape[1]))
    sums = pd.util.hash_array(bits.ravel()).reshape(bits.shape).sum(axis=1)
    return ([], [sums]) if tall else ([sums], [])


def _tie_rates(distinct: np.ndarray) -> np.ndarray:
    """For each column, the share of pairs of rows that tie in it; never zero."""
    ordered, steps = np.sort(distinct, axis=0), np.arange(len(distinct))[:, None]
    is_new = np.vstack([np.ones_like(ordered[:1], bool), ordered[1:] != ordered[:-1]])
    tied = (steps - np.maximum.accumulate(steps * is_new, axis=0)).sum(axis=0)
    return (tied + 1) / (len(distinct) * (len(distinct) - 1) / 2 + 1)


def _log_isolation(pattern: np.ndarray, distinct: np.ndarray, ties: np.ndarray) -> float:
    """The log chance of matching `pattern` in the cells where its nearest other row does not."""
    same = distinct == pattern
    same = same[~same.all(axis=1)]
    if not len(same):
        return 0.0
    counts = same.sum(axis=0)
    chances = np.where(counts > 0, counts / len(same), np.minimum(ties, 1 / len(same)))
    return _INDEPENDENCE * float((~same @ np.log(chances)).max())
