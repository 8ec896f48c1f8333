"""Rows that repeat exactly: market holidays, prices carried forward, records entered twice."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rmtest.inference.noise import constants
from rmtest.inference.noise.constraints import find_constraints
from rmtest.inference.shuffles import single
from rmtest.spectrum.sample import Sample
from rmtest.tools.lazy import Parts, load, sweep


class Repeats(NamedTuple):
    """The positions of the later `copies`, those of their `originals`, and a p-value."""

    copies: np.ndarray
    originals: np.ndarray
    pvalue: float


def distinct_rows(sample: Sample, mixed: bool = False) -> np.ndarray:
    """The first of each set of equal rows; all the rows, if chance explains the repeats.

    Columns may be `mixed` from discrete ones. They then tie only all together, and the sign of
    chance is a row that keeps coming back.
    """
    rows, repeats = np.arange(sample.nobs), find_repeats(sample)
    distinct, labels = np.delete(rows, repeats.copies), rows.copy()
    labels[repeats.copies] = repeats.originals
    places = np.bincount(labels[np.diff(labels, prepend=-1) != 0])[distinct]
    by_chance = repeats.pvalue >= constants.APART or (
        mixed and places.max() > 2 * np.median(places)
    )
    enough = len(distinct) - sample.design.shape[1] >= constants.SPARE_ROWS
    return distinct if enough and not by_chance else rows


def find_repeats(sample: Sample) -> Repeats:
    """Hash every row, and weigh the repeats against the ties that the columns have anyway.

    A repeat must be unlikely among independent columns with these ties. It must also be far from
    every other row: in correlated discrete data, chance repeats come with near repeats. In rows
    that were centred, only the differences between columns still tie.
    """
    values, none = sample.given, np.empty(0, int)
    # A few columns usually tell all the rows apart.
    if len(np.unique(_hashes(values[:, :8]))) == sample.nobs:
        return Repeats(none, none, 1.0)
    _, first, group = np.unique(_hashes(values), return_index=True, return_inverse=True)
    copies = np.flatnonzero(first[group] != np.arange(sample.nobs))
    if not len(copies):
        return Repeats(none, none, 1.0)

    centred, unit = find_constraints(values, sample.sd)[1].size > 0, sample.sd.max()

    def some(rows: np.ndarray, most: int) -> np.ndarray:
        rows = np.unique(rows)
        cells = load(values[:, : constants.START_ROWS][rows[:: -(-len(rows) // most)]])
        return _comparable(single((cells - cells[:, :1]) / unit) if centred else cells)

    originals, distinct = first[group[copies]], some(first, 8 * constants.START_ROWS)
    pairs = len(distinct) * (len(distinct) - 1) / 2
    counts = (np.unique(column, return_counts=True)[1] for column in distinct.T)
    ties = np.array([(count @ (count - 1) / 2 + 1) / (pairs + 1) for count in counts])
    among_independent = np.log(ties).sum() + np.log(sample.nobs * (sample.nobs - 1) / 2)
    isolation = min(_log_isolation(row, distinct, ties) for row in some(originals, 50))
    isolation += np.log(sample.nobs**2 / len(distinct))
    return Repeats(copies, originals, float(np.exp(min(max(among_independent, isolation), 0))))


def _comparable(values: np.ndarray) -> np.ndarray:
    """Values in which missing cells equal each other, and so do the two zeros."""
    return np.where(np.isnan(values), np.inf, values + 0.0)


def _hashes(values: Any) -> np.ndarray:
    """A 64-bit hash of each row."""
    tall = values.shape[0] >= values.shape[1]

    def visit(block: np.ndarray, span: slice) -> Parts:
        bits = np.ascontiguousarray(_comparable(block)).view(np.uint64)
        start = 0 if tall else 2 * span.start
        bits ^= pd.util.hash_array(np.arange(start + 1, start + 1 + bits.shape[1]))
        sums = pd.util.hash_array(bits.ravel()).reshape(bits.shape).sum(axis=1)
        return ([], [sums]) if tall else ([sums], [])

    return sweep(values, visit, int(not tall))[int(tall)][0]


def _log_isolation(row: np.ndarray, distinct: np.ndarray, ties: np.ndarray) -> float:
    """The log chance of matching `row` in the cells where its nearest other row does not."""
    same = distinct == row
    same = same[~same.all(axis=1)]
    if not len(same):
        return 0.0
    counts = same.sum(axis=0)
    chances = np.where(counts > 0, counts / len(same), np.minimum(ties, 1 / len(same)))
    # Correlated columns agree together, so each counts for less than a whole piece of evidence.
    return 2 / 3 * float((~same @ np.log(chances)).max())
