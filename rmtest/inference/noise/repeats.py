"""Rows that repeat exactly: market holidays, prices carried forward, records entered twice."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from rmtest.spectrum.sample import Sample, as_sample
from rmtest.tools.lazy import Parts, load, sweep
from rmtest.tools.matrix import LabelledMatrix

_CHECKED_ROWS = 500
_CHECKED_COLUMNS = 200
_SCREENED_COLUMNS = 32
_CHANCE = 0.01


def without_repeats(sample: Sample) -> Sample:
    """Keep the first of each set of equal rows, unless ties could have made them by chance."""
    if sample.regressors is not None:
        return sample
    # A few columns usually tell all the rows apart.
    if len(np.unique(row_keys(sample.values[:, :_SCREENED_COLUMNS]))) == sample.nobs:
        return sample
    first = np.unique(row_keys(sample.values), return_index=True)[1]
    if not 8 <= len(first) < sample.nobs:
        return sample
    first.sort()
    if _chance_pairs(sample, first) > _CHANCE:
        return sample
    table = LabelledMatrix(sample.values[first], sample.rows[first], sample.columns, False)
    distinct = as_sample(table)
    return replace(distinct, labelled=sample.labelled) if distinct.nvars == sample.nvars else sample


def row_keys(values: Any) -> np.ndarray:
    """A 64-bit hash of each row."""
    width, tall = 1 + (values.dtype.kind == "c"), values.shape[0] >= values.shape[1]
    odd = np.random.default_rng(0).integers(2**63, size=(values.shape[1], width), dtype=np.uint64)

    def visit(block: np.ndarray, span: slice) -> Parts:
        # Adding zero makes -0.0 and 0.0 alike; the shift brings the exponent into the low bits.
        bits = np.add(block, 0.0, order="C").view(np.uint64)
        bits ^= bits >> np.uint64(29)
        keys = bits @ (2 * (odd if tall else odd[span]).ravel() + 1)
        return ([], [keys]) if tall else ([keys], [])

    totals, pieces = sweep(values, visit, 0 if tall else 1)
    return (pieces if tall else totals)[0]


def _chance_pairs(sample: Sample, distinct: np.ndarray) -> float:
    """How many pairs of equal rows independent columns with these ties would give."""
    rows = distinct[:: -(-len(distinct) // _CHECKED_ROWS)]
    values = load(sample.values[:, :_CHECKED_COLUMNS][rows])
    counts = [np.unique(column, return_counts=True)[1] for column in values.T]
    matches = [max(int(count @ (count - 1)), 1) / (len(rows) * (len(rows) - 1)) for count in counts]
    return sample.nobs**2 / 2 * float(np.prod(matches))
