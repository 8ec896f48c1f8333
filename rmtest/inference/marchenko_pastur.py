"""The test of a whole spectrum against the Marchenko-Pastur law."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from rmtest.distributions import marchenko_pastur
from rmtest.inference.base import GAUSSIAN_ROWS, NO_ROWS, DataTest, require_whole
from rmtest.inference.calibration import Verdict
from rmtest.inference.gaussian import simulated_correlation_verdict
from rmtest.inference.noise import Noise, Plan, matrix_noise, noise_of
from rmtest.inference.noise.resampled import ResampledNoise
from rmtest.inference.result import HypothesisResult, spectrum_fields, verdict_fields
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
    """

    title: ClassVar[str] = "Marchenko-Pastur test"
    statistic_name: ClassVar[str] = "distance"

    n_spikes: int
    eigenvalues: np.ndarray
    noise_level: float
    noise_variance: float
    ratio: float
    edges: tuple[float, float]

    def _facts(self) -> dict[str, Any]:
        band = "{:.3g} to {:.3g}".format(*self.edges)
        fitted = {"Spikes set aside": self.n_spikes, "Noise level": self.noise_level}
        return fitted | {"Noise band": band} | super()._facts()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarchenkoPasturTest(DataTest):
    """Does the spectrum have the shape of noise?

    The null hypothesis is that, apart from `n_spikes` components, the correlation spectrum is
    that of independent observations of independent variables. Further components, memory and a
    shared row scale are all alternatives. The statistic is the root-mean-square distance between
    the eigenvalues and the law's quantiles, in units of their mean. Its null law is simulated,
    because eigenvalues repel: a Kolmogorov-Smirnov p-value would always be near 1.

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
        notes = [NO_ROWS] * (method != self.method) + [GAUSSIAN_ROWS] * (method == "gaussian")
        sample, noise = spectrum.sample, None
        if method == "robust" or (rank and sample and not sample.tall):
            bounded = method == "gaussian"
            noise = noise_of(spectrum, Plan(rank, independent_rows=True, bounded=bounded))
            notes += [] if bounded else [noise.treatment.sentences()[-1], _ROW_DEPENDENCE]
        elif rank and spectrum.has_matrix:
            noise = matrix_noise(spectrum, rank)
        verdict = self._verdict(noise, values[rank:], (dof - rank, nvars - rank, spectrum.beta))

        level = float(nvars - debias(spectrum, values, rank)[0].sum()) / (nvars - rank)
        ratio = (nvars - rank) / (dof - rank)
        # Setting spikes aside takes their degrees of freedom out of the bulk.
        bulk = level * (dof - rank) / dof
        aside = f"apart from {rank} component{'s' * (rank != 1)}, " * bool(rank)
        return MarchenkoPasturResult(
            method=method,
            reference="Marchenko and Pastur 1967",
            null_hypothesis=f"{aside}the correlation spectrum is that of independent observations "
            "of independent variables",
            alternative="further components, memory or a shared row scale",
            n_spikes=rank,
            eigenvalues=values,
            noise_level=level,
            noise_variance=level * spectrum.noise_variance,
            ratio=ratio,
            edges=(bulk * (1 - ratio**0.5) ** 2, bulk * (1 + ratio**0.5) ** 2),
            **verdict_fields(verdict),
            **spectrum_fields(spectrum, notes),
        )

    def _verdict(
        self, noise: Noise | None, values: np.ndarray, shape: tuple[int, int, int]
    ) -> Verdict:
        resampling, distance = self._resampling(), _distance(*sorted(shape[:2]))

        def of_grams(grams: np.ndarray) -> np.ndarray:
            return distance(np.linalg.eigvalsh(grams))

        if isinstance(noise, ResampledNoise):
            return noise.test(lambda grams, _: of_grams(grams), resampling)
        observed = float(distance(values[::-1]) if noise is None else of_grams(noise.gram))
        if noise is not None and noise.tall and noise.basis.size:
            return noise.simulate(observed, of_grams, resampling, noise.nrows)
        return simulated_correlation_verdict(observed, of_grams, shape, resampling)


_ROW_DEPENDENCE = "Memory and a shared row scale were left in place: this test detects them."


@lru_cache(maxsize=32)
def _distance(short: int, long: int) -> Callable[[np.ndarray], np.ndarray]:
    quantiles = marchenko_pastur.ppf((np.arange(short) + 0.5) / short, short / long)

    def distance(ascending: np.ndarray) -> np.ndarray:
        values = ascending[..., -short:]
        gaps = values / np.maximum(values.mean(axis=-1, keepdims=True), 1e-30) - quantiles
        return np.sqrt(np.mean(gaps**2, axis=-1))

    return distance
