"""Standard errors of loadings, from leaving out one group of rows at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from rmtest.inference.margins import unit_columns
from rmtest.inference.spikes.components import principal_components
from rmtest.spectrum import Spectrum
from rmtest.spectrum.items import latent_correlation
from rmtest.spectrum.sample import Sample
from rmtest.tools.linalg import top_eigenpairs

_GROUPS = 40
# Below this cosine, the loadings of the rows are not the ones that were reported.
_SAME = 0.9


@dataclass(frozen=True, eq=False)
class Jackknife:
    """The rows behind some loadings. `levels` are their items', for latent correlations."""

    sample: Sample
    standardize: bool
    serially_dependent: bool
    levels: list[np.ndarray] | None = None

    def standard_errors(
        self, reported: np.ndarray, rotate: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """Those of the `reported` loadings, which `rotate` made from the principal ones."""
        sample, count, groups = self.sample, reported.shape[1], self._groups()

        def loadings(rows: Sample) -> np.ndarray:
            if rows.nvars < sample.nvars:
                raise ValueError("a variable varies in too few rows for standard errors: drop it")
            return _matched(rotate(self._principal(rows, count)), reported)

        if (unit_columns(loadings(sample)) * unit_columns(reported)).sum(axis=0).min() < _SAME:
            raise ValueError(
                "the tested components are not ordinary PCA's, for which the standard errors hold: "
                "remove the wild values, or difference the series, and count again"
            )
        labels = np.unique(groups)
        left_out = [loadings(sample.take_rows(np.flatnonzero(groups != one))) for one in labels]
        return np.sqrt((len(labels) - 1) * np.var(left_out, axis=0))

    def _groups(self) -> np.ndarray:
        """Rows that may depend on each other leave together."""
        rows = np.arange(self.sample.nobs)
        if self.sample.groups is not None:
            return self.sample.groups % _GROUPS
        if self.serially_dependent:
            return rows * min(_GROUPS, round(len(rows) ** 0.5)) // len(rows)
        return np.random.default_rng(0).permutation(rows) % _GROUPS

    def _principal(self, rows: Sample, count: int) -> np.ndarray:
        if self.levels is not None:
            values, vectors = top_eigenpairs(latent_correlation(rows, self.levels), count)
            return vectors * np.sqrt(values)
        spectrum = Spectrum.of(rows)
        found = principal_components(spectrum, count, self.standardize)
        unit = 1 if self.standardize else spectrum.noise_variance
        return np.asarray(found.vectors) * np.sqrt(found.values[:count] * unit)


def _matched(loadings: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`loadings` in the order and with the signs that are closest to `target`."""
    cosines = unit_columns(target).T @ unit_columns(loadings)
    rows, order = optimize.linear_sum_assignment(-np.abs(cosines))
    return loadings[:, order] * np.sign(cosines[rows, order])
