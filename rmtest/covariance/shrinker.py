"""The estimators that start from the sample covariance, with weights and missing values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rmtest.covariance.base import CovarianceEstimator, require_variation
from rmtest.covariance.eigensystem import Estimate, Rescaled
from rmtest.covariance.sample import centre, eigensystem, sample_estimate, standardized
from rmtest.covariance.weights import effective_size, row_weights
from rmtest.spectrum.sample import MISSING, Sample
from rmtest.tools.checks import check_choice, check_flag
from rmtest.tools.matrix import LabelledMatrix, name_some

# A row with less of the largest weight than this cannot change a sum.
_NEGLIGIBLE_WEIGHT = 1e-100


class WeightedEstimator(CovarianceEstimator):
    """An estimator that takes row weights and missing values.

    Parameters
    ----------
    half_life : float, optional
        A row's weight halves with every `half_life` rows of age. The newest row is the one with
        the latest date or, without dates, the last.
    missing : {"observed", "drop", "raise"}, default "observed"
        Use every observed cell, use the complete rows, or refuse missing values.

    Attributes
    ----------
    effective_nobs_ : float
        ``sum(w) ** 2 / sum(w ** 2)`` for the row weights w. It sets how much is shrunk.
    n_observed_ : ndarray or Series
        How many values of each column were used.
    notes_ : tuple of str
        What was done about weights and missing values.
    """

    _takes_missing = True
    half_life: float | None
    missing: str

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the covariance of the columns of `X`, and return the estimator.

        `X` is 2-D, its rows are observations, and NaN marks a missing value. `y` is ignored.
        `sample_weight` gives each row's importance, not a count of copies: only ratios matter.
        """
        self._forget()
        table = self._read(X)
        missing = check_choice(self.missing, "missing", MISSING)
        sample, weights = self._usable(table, self._weights(table, sample_weight), missing)
        self._used_rows, self._row_weights = sample.nobs, weights
        self.effective_nobs_ = float(sample.nobs if weights is None else effective_size(weights))
        if self.effective_nobs_ < 2 - 1e-9:
            raise ValueError(
                f"the weights leave {self.effective_nobs_:.3g} effective rows, and a covariance "
                "needs 2: use a longer half_life or a more even sample_weight"
            )
        self.n_observed_ = (
            pd.Series(sample.count, table.columns) if table.labelled else sample.count
        )
        self.notes_ = self._notes(sample, weighted=weights is not None)
        return self._keep(table, *self._estimate_weighted(sample, weights))

    def _estimate_weighted(
        self, sample: Sample, weights: np.ndarray | None
    ) -> tuple[np.ndarray, Estimate]:
        raise NotImplementedError

    def _weights(self, table: LabelledMatrix, sample_weight: Any) -> np.ndarray | None:
        return row_weights(table, sample_weight, self.half_life)

    def _usable(
        self, table: LabelledMatrix, weights: np.ndarray | None, missing: str
    ) -> tuple[Sample, np.ndarray | None]:
        """The rows that count, and their weights with sum 1."""
        sample = Sample.of(table, "X")
        kept = np.full(sample.nobs, True) if weights is None else weights > _NEGLIGIBLE_WEIGHT
        if sample.n_missing:
            if missing == "raise":
                refuse_missing(table.columns[sample.count < sample.nobs], "X")
            table = replace(table, values=sample.loaded("an estimate with missing values"))
            sample, absent = replace(sample, values=table.values), np.isnan(table.values)
            kept &= ~(absent.any(axis=1) if missing == "drop" else absent.all(axis=1))
        if kept.sum() < 2:
            raise ValueError(
                f"X has {kept.sum()} usable row(s) under missing={missing!r} and these weights, "
                "and a covariance needs 2"
            )
        if not kept.all():
            table = replace(table, values=table.values[kept], rows=table.rows[kept])
            sample = replace(Sample.of(table, "X"), n_dropped_rows=int(np.sum(~kept)))
        if (sample.count < 2).any():
            raise ValueError(
                f"column(s) {name_some(table.columns[sample.count < 2])} of X have fewer than 2 "
                "values that are not missing (NaN), so they have no variance: drop them"
            )
        require_variation(sample.sd, table.columns, every=False)
        return sample, None if weights is None else weights[kept] / weights[kept].sum()

    def _notes(self, sample: Sample, weighted: bool) -> tuple[str, ...]:
        notes = []
        if sample.n_dropped_rows:
            notes.append(
                f"Rows left out for missing values or a weight of zero: {sample.n_dropped_rows:,}."
            )
        if sample.n_missing:
            notes.append(missing_note(sample.count, sample.nobs, sample.columns))
        if weighted:
            notes.append(
                f"The {sample.nobs:,} weighted rows count as {self.effective_nobs_:,.1f} rows."
            )
        return tuple(notes)


class Shrinker(WeightedEstimator):
    """An estimator that cleans the sample covariance matrix, or the correlation matrix."""

    standardize: bool

    def __init__(
        self,
        *,
        standardize: bool = False,
        half_life: float | None = None,
        missing: str = "observed",
    ) -> None:
        self.standardize = standardize
        self.half_life = half_life
        self.missing = missing

    def _estimate_weighted(
        self, sample: Sample, weights: np.ndarray | None
    ) -> tuple[np.ndarray, Estimate]:
        standardize = check_flag(self.standardize, "standardize")
        require_variation(sample.sd, sample.columns, every=standardize)
        location, centred = centre(sample, weights)
        if not standardize:
            return location, self._clean(centred)
        return location, Rescaled(self._clean(standardized(centred)), centred.sd)

    def _clean(self, sample: Sample) -> Estimate:
        system = eigensystem(sample)
        cleaned = self._shrink(system.spectrum(), sample.divisor)
        self.sample_eigenvalues_ = system.spectrum()[::-1]
        self.eigenvalues_ = cleaned[::-1].copy()
        return system.with_spectrum(cleaned)

    def _shrink(self, spectrum: np.ndarray, dof: float) -> np.ndarray:
        """Map all p sample eigenvalues, ascending, to cleaned ones."""
        raise NotImplementedError


class SampleCovariance(WeightedEstimator):
    """The ordinary sample covariance, with divisor n - 1: the baseline for comparisons.

    Parameters
    ----------
    half_life, missing
        As in `WeightedEstimator`.

    Examples
    --------
    >>> SampleCovariance().fit([[0, 0], [1, 2], [2, 1]]).covariance_
    array([[1. , 0.5],
           [0.5, 1. ]])
    """

    def __init__(self, *, half_life: float | None = None, missing: str = "observed") -> None:
        self.half_life = half_life
        self.missing = missing

    def _estimate_weighted(
        self, sample: Sample, weights: np.ndarray | None
    ) -> tuple[np.ndarray, Estimate]:
        location, centred = centre(sample, weights)
        return location, sample_estimate(centred)


def refuse_missing(incomplete: pd.Index, name: str) -> None:
    """Raise if there are any `incomplete` columns, as ``missing="raise"`` asks."""
    if len(incomplete):
        raise ValueError(
            f"{name} has missing values (NaN) in column(s) {name_some(incomplete)}: "
            'use missing="observed", which keeps every observed cell'
        )


def missing_note(count: np.ndarray, nobs: int, columns: pd.Index) -> str:
    """Say how many cells are missing, where most, and what was done."""
    n_missing = nobs * len(count) - count.sum()
    shortest = np.argsort(count, kind="stable")[: np.sum(count < nobs)]
    return (
        f"Missing values: {n_missing:,} ({n_missing / (nobs * len(count)):.1%}), in column(s) "
        f"{name_some(columns[shortest])}; the first has {count.min():,} of {nobs:,} rows. Every "
        "observed value was used, by the EM algorithm, with shorter histories shrunk further "
        "towards a one-factor model."
    )
