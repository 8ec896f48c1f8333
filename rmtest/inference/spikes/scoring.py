"""From rows to scores along the fitted components, and from scores back to denoised rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rmtest.inference.spikes.components import Projection, debias, positive
from rmtest.spectrum import Spectrum
from rmtest.spectrum.counts import CountScale, sparse_counts
from rmtest.spectrum.sample import Sample
from rmtest.tools.limits import physical_memory
from rmtest.tools.linalg import adjoint
from rmtest.tools.matrix import LabelledMatrix, as_labelled, as_matrix, name_some

# The same row gives the same scores to within rounding.
_SAME = 1e-9
# This keeps a row that lacks all of a component's variables from getting a wild score.
_MOST_COMMON = 0.99


@dataclass(frozen=True, eq=False)
class Scoring:
    """A `projection`, and what using it on other rows needs.

    `columns` are those used, of the `n_given`. Each component has the share `common` of its
    variance beyond the noise. A new row's score is multiplied by its `gain`, and a denoised row
    keeps the share `shrinkage` of it. Counts are first turned into profiles, by `counts`.
    """

    columns: pd.Index
    n_given: int
    labelled: bool
    projection: Projection
    common: np.ndarray
    gain: np.ndarray
    shrinkage: np.ndarray
    has_exog: bool
    counts: CountScale | None = None
    depths: np.ndarray | None = None

    def new_scores(self, data: Any, fitted: np.ndarray) -> tuple[np.ndarray, pd.Index | None]:
        """The rows' scores, and their labels if they have any. Fitted rows keep their own."""
        if self.has_exog:
            raise ValueError(
                "these components are of residuals on exog, which new rows do not have: regress "
                "the covariates out of all the rows first, and count the residuals' components"
            )
        table, (centre, scale, weights, _) = self._read(data), self.projection
        values = table.values[:, self._positions(table)]
        if self.counts is not None:
            cells, levels = self.counts.apply(values)
            profiles = cells @ weights / np.where(levels > 0, levels, np.nan)[:, None]
            scores = profiles - (centre / scale) @ weights
        else:
            standard, absent = (values - centre) / scale, np.isnan(values)
            scores, some = np.nan_to_num(standard) @ weights, absent.any(axis=1)
            scores[some] = self._completed(scores[some], self._lost(absent[some]))
            scores[absent.all(axis=1)] = np.nan
        # A fitted row helped to choose the directions, which is what a new row lacks.
        scores[~_are_among(scores, fitted)] *= self.gain
        return scores, table.rows if table.labelled else None

    def with_missing_cells(self, scores: np.ndarray, sample: Sample) -> np.ndarray:
        """Improve `scores` for which the sample's missing cells counted as their columns' means."""
        if not (sample.n_missing and scores.size):
            return scores

        def visit(block: np.ndarray, rows: slice, columns: slice) -> tuple[list, list]:
            lost = self._lost(np.isnan(block), columns)
            return [self._completed(scores[rows], lost) if sample.tall else lost], []

        (found,), _ = sample.sweep_standardized(visit)
        return found if sample.tall else self._completed(scores, found)

    def denoised(self, scores: np.ndarray) -> np.ndarray:
        """The rows that the major components' shrunk `scores` give."""
        count, needed = len(self.shrinkage), 16 * len(scores) * len(self.columns)
        if needed > physical_memory():
            raise MemoryError(
                f"the denoised table needs about {needed / 2**30:,.0f} GiB: use the scores instead"
            )
        centre, scale, _, patterns = self.projection
        values = (scores[:, :count] * self.shrinkage) @ adjoint(
            patterns[:, :count]
        ) * scale + centre
        return values if self.depths is None else values.clip(0) * self.depths[:, None]

    def _lost(self, absent: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """For each row, what its missing cells would give each score for a unit of each other."""
        weights, patterns = (
            self.projection.weights[columns],
            adjoint(self.projection.patterns[columns]),
        )
        lost = np.zeros((len(absent), len(patterns), len(patterns)), weights.dtype)
        for row in np.flatnonzero(absent.any(axis=1)):
            lost[row] = patterns[:, absent[row]] @ weights[absent[row]]
        return lost

    def _completed(self, scores: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """The scores when each missing cell is what the row's own scores predict."""
        rows, scores = lost.any(axis=(1, 2)), scores.copy()
        kept = np.eye(len(self.common)) - self.common[:, None] * lost[rows]
        scores[rows] = np.linalg.solve(kept.mT, scores[rows, :, None])[..., 0]
        return scores

    def _read(self, data: Any) -> LabelledMatrix:
        if isinstance(data, pd.Series):
            data = data.to_frame().T
        elif not (as_labelled(data) or sparse.issparse(data)) and np.ndim(data) == 1:
            data = np.atleast_2d(data)
        if self.labelled and isinstance(data, pd.DataFrame) and data.columns.is_unique:
            # Other columns, such as names, need not be numbers.
            data = data[self._among(data)]
        if self.counts is not None:
            return sparse_counts(data, "new_rows", min_rows=1)
        return as_matrix(data, "new_rows", allow_nan=True, min_rows=1)

    def _among(self, frame: pd.DataFrame | LabelledMatrix) -> pd.Index:
        if len(lacking := self.columns.difference(frame.columns, sort=False)):
            raise ValueError(
                f"new_rows lacks the fitted column(s) {name_some(lacking)}: give it the data's "
                "columns, with NaN where a value is unknown"
            )
        return self.columns

    def _positions(self, table: LabelledMatrix) -> np.ndarray:
        """Where the fitted columns are: by label if both have labels, else by position."""
        width = len(table.columns)
        if self.labelled and table.labelled and table.columns.is_unique:
            return table.columns.get_indexer(self._among(table))
        if width == len(self.columns):
            return np.arange(width)
        if width == self.n_given and not self.labelled:
            return self.columns.to_numpy()
        wanted = len(self.columns) if self.labelled else self.n_given
        raise ValueError(f"new_rows has {width} columns, but the fit had {wanted}: give the same")


def component_shares(
    spectrum: Spectrum, values: np.ndarray, count: int, n_major: int
) -> dict[str, Any]:
    """`common`, `gain` and `shrinkage`, from each eigenvalue and its debiased value.

    Under white noise the gain undoes the shrinkage of Lee, Zou and Wright (2010), and the
    shrinkage is that of Gavish and Donoho (2017) for squared error.
    """
    values = positive(values)
    population, _ = debias(spectrum, values, count)
    major, slope = debias(spectrum, values, n_major)
    noise = max(spectrum.nvars - major.sum(), 0) / (spectrum.nvars - n_major)
    rest = max(spectrum.nvars - population.sum(), 0) / (spectrum.nvars - count)
    return {
        "common": (1 - rest / values[:count]).clip(0, _MOST_COMMON),
        "gain": values[:count] / np.r_[major, population[n_major:]],
        "shrinkage": (slope * (major - noise) / values[:n_major]).clip(0, 1),
    }


def _are_among(scores: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Which rows of `scores` are also rows of `fitted`."""
    if not scores.shape[1]:
        return np.zeros(len(scores), bool)
    tolerance, fitted = _SAME * np.abs(fitted).mean(), fitted[np.argsort(fitted[:, 0].real)]
    at = np.searchsorted(fitted[:, 0].real, scores[:, 0].real - tolerance).clip(max=len(fitted) - 1)
    return np.abs(fitted[at] - scores).max(axis=1) <= tolerance
