"""Genotypes whose neighbouring columns are linked: correlation that is not population structure."""

from __future__ import annotations

import numpy as np

from rmtest.inference.noise.margins import unit_columns
from rmtest.spectrum.sample import Sample, as_sample
from rmtest.tools.lazy import load
from rmtest.tools.linalg import without_rows
from rmtest.tools.matrix import LabelledMatrix

_LEAST_MARKERS = 100
_CHECKED_MARKERS = 2000


def looks_like_linked_markers(sample: Sample) -> bool:
    """More columns than rows, all coded 0, 1 or 2, each most like its neighbours."""
    if sample.nvars < max(_LEAST_MARKERS, sample.nobs) or sample.regressors is not None:
        return False
    values = load(sample.values[:, :_CHECKED_MARKERS])
    if not np.isin(values[:20][~np.isnan(values[:20])], (0, 1, 2)).all():
        return False
    count = values.shape[1]
    standard = unit_columns(
        without_rows(np.nan_to_num(values - sample.mean[:count]), sample.design)
    )
    near, far = (
        np.einsum("ij,ij->j", standard, np.roll(standard, shift, axis=1)) ** 2
        for shift in (1, count // 2)
    )
    return bool((near - far).mean() > 3.5 * (near - far).std() / np.sqrt(count))


def markers_as_rows(sample: Sample) -> Sample:
    """The standardised markers as rows, where linkage is memory and the people are variables."""
    values = ((sample.values - sample.mean) / sample.sd).T
    return as_sample(LabelledMatrix(values, sample.columns, sample.rows, sample.labelled))
