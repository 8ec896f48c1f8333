"""Several samples of the same variables, as one table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from rmtest.inference.comparing.rows import normalised_rows, plain_rows, uncorrelated
from rmtest.inference.margins import robust_margins
from rmtest.simulate.ensembles import gaussian_entries
from rmtest.spectrum import Spectrum
from rmtest.spectrum.sample import Sample
from rmtest.tools.checks import DEFAULT_SEED
from rmtest.tools.linalg import adjoint, sum_squares, top_eigenpairs

_LEAST_UNIT = 0.25


class Stack(NamedTuple):
    """The rows, each `sample` with regressors and groups of its own."""

    values: np.ndarray
    sample: np.ndarray
    design: np.ndarray
    groups: np.ndarray | None


def stacked(samples: list[Sample], standardize: bool) -> Stack:
    """Centre each sample at its medians, and with `standardize` put it in its own units."""
    tables, groups, start = [], [], 0
    for sample in samples:
        values = sample.loaded("this test")
        centre, unit = robust_margins(values, sample.mean, sample.sd)
        if standardize and sample.design.shape[1] > 1:
            unit = _residual_units(values, sample.design, unit)
        tables.append((values - centre) / (unit if standardize else 1))
        groups.append(start + (np.arange(sample.nobs) if sample.groups is None else sample.groups))
        start += sample.nobs
    grouped = any(sample.groups is not None for sample in samples)
    return Stack(
        values=np.vstack(_missing_alike(tables)),
        sample=np.arange(len(samples)).repeat([sample.nobs for sample in samples]),
        design=linalg.block_diag(*(sample.design for sample in samples)),
        groups=np.concatenate(groups) if grouped else None,
    )


def gaussian_rows(spectra: list[Spectrum], standardize: bool) -> list[np.ndarray]:
    """For each sample, as many independent rows as its degrees of freedom, in common units."""
    rng, tables = np.random.default_rng(DEFAULT_SEED), []
    for spectrum in spectra:
        dof, sample = spectrum.dof or 0, spectrum.sample
        if sample is not None:
            residuals = plain_rows(sample.loaded("this test"), sample.design).values
            rows = uncorrelated(residuals, sample.design)[0] * np.sqrt(dof / sample.nobs)
        else:
            # Given their matrix, Gaussian rows are a random rotation of its square root.
            values, vectors = top_eigenpairs(spectrum.correlation(), spectrum.rank)
            turn = np.linalg.qr(gaussian_entries(rng, (dof, len(values)), spectrum.beta)).Q
            rows = turn @ adjoint(vectors * np.sqrt(dof * values.clip(0)))
        tables.append(rows if standardize else rows * (spectrum.sd / spectra[0].sd))
    return tables


def _residual_units(values: np.ndarray, design: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The robust units after a robust fit, since a wild cell pulls a least-squares slope.

    A column of which that fit leaves nothing keeps its `given` unit.
    """
    rows = normalised_rows(values, design, None, ordered=False)
    residuals = np.where(rows.observed, rows.values / rows.weights[:, None], np.nan)
    deviations = np.sqrt(sum_squares(rows.values, 0) / (rows.weights**2 @ rows.observed + 1e-30))
    # The zeros of a sparse column no longer tie, and their spread is only the fit's error.
    units = np.maximum(robust_margins(residuals).unit, _LEAST_UNIT * deviations) * rows.units
    return np.where(np.isfinite(units), units, given)


def _missing_alike(tables: list[np.ndarray]) -> list[np.ndarray]:
    """Each row also loses the cells that a random row of each other sample lacks.

    Otherwise a difference in what is missing would pass for a difference in the covariances.
    """
    rng, absent = np.random.default_rng(DEFAULT_SEED), [np.isnan(table) for table in tables]
    alike = []
    for table, own in zip(tables, absent, strict=True):
        lost = own.copy()
        for other in absent:
            if other is not own and other.any():
                lost |= other[rng.integers(len(other), size=len(table))]
        alike.append(np.where(lost, np.nan, table))
    return alike
