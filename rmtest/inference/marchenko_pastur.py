"""The test of a whole spectrum against the Marchenko-Pastur law."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from rmtest.distributions import marchenko_pastur
from rmtest.inference.base import GAUSSIAN_ROWS, NO_ROWS, DataTest, require_whole
from rmtest.inference.factor_model import gaussian_residuals, gaussian_test
from rmtest.inference.gaussian import simulated_correlation_calibrated
from rmtest.inference.noise import Assumptions, NoiseModel, Treatment, constants
from rmtest.inference.result import HypothesisResult, calibrated_fields, spectrum_fields
from rmtest.inference.spikes.components import debias
from rmtest.tools.checks import check_count


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarchenkoPasturResult(HypothesisResult):
    """The result of `MarchenkoPasturTest`.

    Attributes
    ----------
    n_spikes : int
        The components set aside.
    eigenvalues : ndarray
        Those of the ordinary correlation matrix, spikes included.
    noise_level : float
        The fitted mean of the correlation eigenvalues that are not spikes.
    noise_variance : float
        That share of the mean variance, in the data's units.
    ratio : float
        Variables over degrees of freedom, without the spikes.
    edges : tuple of float
        The ends of the fitted noise band.
    treatment : Treatment or None
        What the robust method found and did.
    """

    title: ClassVar[str] = "Marchenko-Pastur test"
    statistic_name: ClassVar[str] = "distance"

    n_spikes: int
    eigenvalues: np.ndarray
    noise_level: float
    noise_variance: float
    ratio: float
    edges: tuple[float, float]
    treatment: Treatment | None = None

    def _facts(self) -> dict[str, Any]:
        band = "{:.3g} to {:.3g}".format(*self.edges)
        fitted = {"Spikes set aside": self.n_spikes, "Noise level": self.noise_level}
        return fitted | {"Noise band": band} | super()._facts()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarchenkoPasturTest(DataTest):
    """Does the spectrum have the shape of noise?

    The null hypothesis is that, apart from `n_spikes` components, the correlation spectrum is
    that of independent observations of independent variables. Further components, serial
    dependence and common volatility are all alternatives. The statistic is the root-mean-square
    distance between the eigenvalues and the law's quantiles, in units of their mean. Its null
    distribution is simulated, because eigenvalues repel: a Kolmogorov-Smirnov p-value would always
    be near 1.

    Parameters
    ----------
    data : array_like, DataFrame, Dask array, Spectrum or fitted model
        Rows are observations.
    method : {"robust", "gaussian"}
        "robust" allows any tails and ties in the columns.
    n_spikes : int
        Components to set aside, with a noise variance fitted to each variable.
    {shared options}

    References
    ----------
    Marchenko and Pastur (1967), Distribution of eigenvalues for some sets of random matrices,
    Mat. Sb. 72.

    Examples
    --------
    >>> from rmtest import MarchenkoPasturTest
    >>> from rmtest.simulate import spiked
    >>> data = spiked(200, 50, [8], rng=0)
    >>> [MarchenkoPasturTest(data, n_spikes=k).fit().pvalue < 0.05 for k in (0, 1)]
    [True, False]
    """

    methods: ClassVar[tuple[str, ...]] = ("robust", "gaussian")

    n_spikes: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(self.n_spikes, "n_spikes", 0)

    def fit(self) -> MarchenkoPasturResult:
        """Run the test."""
        spectrum, rank = self._spectrum(), int(self.n_spikes)
        dof, nvars = require_whole(spectrum, "the Marchenko-Pastur test"), spectrum.nvars
        if rank and (spectrum.rank - rank < 2 or (nvars - rank) ** 2 <= nvars + rank):
            raise ValueError(
                f"n_spikes = {rank} leaves nothing to test in {nvars} variables with {dof} "
                "degrees of freedom: set fewer aside"
            )
        standardize = spectrum.has_matrix or spectrum.is_correlation
        values = spectrum.scaled_eigenvalues(standardize)
        method = self.method if spectrum.sample else "gaussian"
        resampling, distance = self._resampling(), _distance(*sorted((dof - rank, nvars - rank)))
        notes, treatment = (
            [GAUSSIAN_ROWS] if method == self.method else [NO_ROWS, GAUSSIAN_ROWS],
            None,
        )

        def of_grams(grams: np.ndarray) -> np.ndarray:
            return distance(np.linalg.eigvalsh(grams))

        if method == "robust":
            step = NoiseModel.of(spectrum, Assumptions(independent_rows=True)).step(rank)
            residuals, treatment, notes = step.noise.residuals, step.treatment, [_ROW_DEPENDENCE]
            distance = _distance(*sorted((residuals.nrows, residuals.ncolumns)))
            outcome = step.noise.test(of_grams, resampling)
            outcome = outcome.with_power_tail(constants.UNWEIGHTED_TAIL_INDEX)
        elif rank and spectrum.has_matrix and dof >= nvars:
            outcome = gaussian_test(gaussian_residuals(spectrum, rank), of_grams, resampling)
        else:
            observed = distance(values[rank:][::-1])
            if rank and spectrum.has_matrix:
                observed = of_grams(gaussian_residuals(spectrum, rank).gram)
            shape = dof - rank, nvars - rank, spectrum.beta
            outcome = simulated_correlation_calibrated(float(observed), of_grams, shape, resampling)

        level = float(nvars - debias(spectrum, values, rank)[0].sum()) / (nvars - rank)
        ratio = (nvars - rank) / (dof - rank)
        # Setting spikes aside takes their degrees of freedom out of the bulk.
        bulk = level * (dof - rank) / dof
        aside = f"apart from {rank} component{'s' * (rank != 1)}, " if rank else ""
        return MarchenkoPasturResult(
            method=method,
            treatment=treatment,
            null_hypothesis=f"{aside}the correlation spectrum is that of independent observations "
            "of independent variables",
            alternative="further components, serial dependence or common volatility",
            n_spikes=rank,
            eigenvalues=values,
            noise_level=level,
            noise_variance=level * spectrum.noise_variance,
            ratio=ratio,
            edges=(bulk * (1 - ratio**0.5) ** 2, bulk * (1 + ratio**0.5) ** 2),
            **calibrated_fields(outcome),
            **spectrum_fields(spectrum, notes, treatment),
        )


_ROW_DEPENDENCE = "Serial dependence and common volatility were left in place, to be detected."


@lru_cache(maxsize=32)
def _distance(short: int, long: int) -> Callable[[np.ndarray], np.ndarray]:
    quantiles = marchenko_pastur.ppf((np.arange(short) + 0.5) / short, short / long)

    def distance(ascending: np.ndarray) -> np.ndarray:
        values = ascending[..., -short:]
        gaps = values / np.maximum(values.mean(axis=-1, keepdims=True), 1e-30) - quantiles
        return np.sqrt(np.mean(gaps**2, axis=-1))

    return distance
