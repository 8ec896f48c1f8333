"""The sequential count of components."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rmtest.inference.base import (
    EQUAL_VARIANCES,
    GAUSSIAN_ROWS,
    NO_ROWS,
    DataTest,
    component_model,
)
from rmtest.inference.calibration import SMALLEST_PVALUE, Calibrated
from rmtest.inference.gaussian import on_calibrated_scale
from rmtest.inference.noise import NoiseModel
from rmtest.inference.noise.model import most_factors
from rmtest.inference.result import OWN, calibrated_fields, spectrum_fields
from rmtest.inference.spikes import steps
from rmtest.inference.spikes.components import (
    Components,
    Found,
    debias,
    gaussian_strength,
    principal_components,
)
from rmtest.inference.spikes.result import SpikeResult
from rmtest.inference.spikes.tested import tested_components, without_outlying
from rmtest.spectrum import Spectrum, products
from rmtest.tools.checks import check_between, check_count
from rmtest.tools.matrix import read_only

_MOST_SPIKES = 50
_MOST_ONATSKI = 8
_DECISIVE = 1e-4
_REFERENCES = {
    "robust": OWN,
    "gaussian": "Johnstone 2001",
    "parallel": "Horn 1965; Buja and Eyuboglu 1992",
    "onatski": "Onatski 2009, applied to the real eigenvalues",
    "patterson": "Patterson, Price and Reich 2006",
}
_NOTES = {
    "parallel": "Each eigenvalue is compared with the same one of uncorrelated data. That assumes "
    "no serial dependence or common volatility, and a strong component hides weaker ones.",
    "onatski": "The statistic is a ratio of gaps between eigenvalues. It allows correlated noise "
    "with light tails, and needs the true count to be at most max_spikes.",
    "patterson": steps.PATTERSON,
}


@dataclass(frozen=True)
class _Counter:
    """One method's steps, and how many of them the input allows."""

    method: str
    standardize: bool
    step: Callable[[int], Calibrated]
    limit: int
    notes: list[str]
    model: NoiseModel | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpikeTest(DataTest):
    """How many principal components are real?

    For k = 0, 1, ... the null hypothesis is that there are at most k common components, and the
    alternative is that there are more. The count stops at the first k that is not rejected, so it
    is too high with probability about `alpha`.

    Parameters
    ----------
    data : array_like, DataFrame, Dask array, Spectrum or fitted model
        Rows are observations.
    method : str
        "robust" fits a noise variance for each variable, and allows heavy tails, common
        volatility, ties and serial dependence. "gaussian" is the textbook sequence of Tracy-Widom
        tests. "parallel" is parallel analysis, "onatski" is Onatski's ratio test, and "patterson"
        is EIGENSOFT's `twstats`. Without rows, "robust" gives way to the safest method that the
        input allows.
    alpha : float
        The level of each step.
    max_spikes : int, optional
        The most components to test: 50 by default, and 8 for "onatski".
    standardize : bool, optional
        Use the correlation matrix. By default all methods but "gaussian" do.
    sigma2 : float, optional
        For "gaussian": the known noise variance.
    effective_nobs : float, optional
        For "patterson": use this sample size instead of estimating one, as ``twstats -n`` does.
    linked_markers : bool, optional
        For "robust": see `TracyWidomTest`.
    {shared options}

    References
    ----------
    Johnstone (2001), On the distribution of the largest eigenvalue in principal components
    analysis, Ann. Statist. 29, for the statistic. The default procedure is rmtest's own.

    Examples
    --------
    >>> import numpy as np
    >>> from rmtest import SpikeTest
    >>> from rmtest.simulate import factor_data
    >>> loadings = np.random.default_rng(0).normal(size=(30, 2))
    >>> SpikeTest(factor_data(200, loadings, noise="t3", rng=0)).fit().n_spikes
    2
    """

    methods: ClassVar[tuple[str, ...]] = tuple(_REFERENCES)

    alpha: float = 0.05
    max_spikes: int | None = None
    standardize: bool | None = None
    sigma2: float | None = None
    effective_nobs: float | None = None
    linked_markers: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between(self.alpha, "alpha", 1e-10, 1)
        if self.max_spikes is not None:
            check_count(self.max_spikes, "max_spikes")
        if self.effective_nobs is not None:
            check_between(self.effective_nobs, "effective_nobs", 1)
        self._check_variance_options(self.standardize, self.sigma2)
        self._only_for("effective_nobs", "patterson")
        self._only_for("linked_markers", "robust")

    def fit(self) -> SpikeResult:
        """Count the components."""
        spectrum = self._spectrum()
        counter = self._counter(spectrum)
        usual = without_outlying(spectrum, counter.model, 0)[0] if counter.model else spectrum
        values = usual.scaled_eigenvalues(counter.standardize)
        # An exact fit leaves nothing to test.
        unexplained = spectrum.nvars - np.r_[0, np.cumsum(values)[:-1]]
        testable = int((np.minimum(unexplained, values * spectrum.nvars) > 1e-9).sum())
        limit = min(counter.limit, self.max_spikes or _MOST_SPIKES, testable)
        outcomes = [counter.step(0)]
        while outcomes[-1].pvalue <= self.alpha and len(outcomes) < limit:
            outcomes += _next_steps(counter, outcomes[-1], len(outcomes), limit, self.alpha)
        count = sum(outcome.pvalue <= self.alpha for outcome in outcomes)
        at_limit = count == len(outcomes) and (count < testable or spectrum.is_cut_short)

        ordinary = principal_components(spectrum, count, counter.standardize)
        if counter.model is None:
            found, notes = _ordinary(spectrum, ordinary, count, counter.standardize), counter.notes
        else:
            found = tested_components(spectrum, counter.model, ordinary)
            notes = _pca_notes(found) + self._if_only_sorted(
                spectrum, counter.model.step(count).treatment
            )
        correlations = estimate = found.strength.estimate
        if not counter.standardize and spectrum.has_matrix:
            correlations = debias(spectrum, spectrum.correlation_eigenvalues, count)[0]
        unit = 1.0 if counter.standardize else spectrum.noise_variance
        if at_limit:
            notes = [*notes, _limit_note(count == counter.limit, spectrum)]
        null = "there are at most k common components, for k = 0, 1, ..."
        if EQUAL_VARIANCES in notes or counter.method == "patterson":
            null = "all but k eigenvalues are equal, for k = 0, 1, ..."
        return SpikeResult(
            method=counter.method,
            reference=_REFERENCES[counter.method],
            null_hypothesis=null,
            alternative="more than k",
            n_spikes=count,
            n_major=int((correlations > 1).sum()),
            at_limit=at_limit,
            table=_table(spectrum, outcomes, ordinary.values, found, unit),
            eigenvalues=read_only(ordinary.values * unit),
            tested_eigenvalues=read_only(found.spectrum * unit),
            matches_pca=found.matches_pca,
            null_laws=tuple(outcome.source for outcome in outcomes),
            noise_level=unit * (spectrum.nvars - estimate.sum()) / (spectrum.nvars - count),
            dof=spectrum.dof,
            matrix="correlation" if counter.standardize else "covariance",
            alpha=self.alpha,
            treatment=found.treatment,
            **_by_variable_and_row(spectrum, found, unit),
            **calibrated_fields(outcomes[0]),
            **spectrum_fields(spectrum, notes, found.treatment),
        )

    def _counter(self, spectrum: Spectrum) -> _Counter:
        method, notes, resampling = self.method, [], self._resampling()
        if method == "robust" and spectrum.sample is not None:
            return self._robust_counter(spectrum)
        standardize = spectrum.is_correlation or (spectrum.has_matrix and method != "gaussian")
        standardize = standardize if self.standardize is None else self.standardize
        standardize = (standardize and self.sigma2 is None) or method == "parallel"
        if method == "robust":
            notes = [NO_ROWS]
            by_law = spectrum.has_matrix or (spectrum.is_cut_short and spectrum.dof is not None)
            method = "gaussian" if by_law else "patterson"
        values = spectrum.scaled_eigenvalues(standardize)
        known = int((values > 1e-9 * values.mean()).sum())
        limit = max(1, known if spectrum.is_cut_short else known - 1)
        if method == "gaussian":
            fits_noise = standardize and spectrum.has_matrix
            notes += [GAUSSIAN_ROWS] if fits_noise else [GAUSSIAN_ROWS, EQUAL_VARIANCES]
            limit = (
                1 + most_factors(spectrum.dof or 0, spectrum.nvars)
                if fits_noise
                else min(known, spectrum.rank - 1)
            )

        def step(rank: int) -> Calibrated:
            if method == "gaussian":
                return steps.textbook_step(spectrum, rank, standardize, self.sigma2, resampling)
            if method == "onatski":
                return steps.onatski_step(spectrum, rank, limit, standardize)
            nobs = self.effective_nobs or (spectrum.dof if spectrum.is_cut_short else None)
            return steps.patterson_step(spectrum, rank, nobs, standardize)

        if method == "onatski":
            limit = min(self.max_spikes or _MOST_ONATSKI, known - 2)
            if limit < 1:
                raise ValueError('method="onatski" needs at least 3 non-zero eigenvalues')
        chosen = steps.ParallelAnalysis(spectrum, resampling) if method == "parallel" else step
        notes += [_NOTES[method]] if method in _NOTES else []
        return _Counter(method, standardize, chosen, limit, notes)

    def _robust_counter(self, spectrum: Spectrum) -> _Counter:
        model = component_model(spectrum, self.ordered, self.linked_markers)

        @cache
        def step(rank: int) -> Calibrated:
            return on_calibrated_scale(
                model.step(rank).noise.largest(self._resampling()), spectrum.beta
            )

        return _Counter("robust", True, step, 1 + model.most_factors, [], model)


def _next_steps(
    counter: _Counter, last: Calibrated, rank: int, limit: int, alpha: float
) -> list[Calibrated]:
    """The step at `rank`; or more, if the `last` one shows several components beyond all doubt.

    A rejection of at most k components rejects any fewer, so then only the last of them is fitted.
    """
    beyond_doubt = last.isf(np.array([SMALLEST_PVALUE]))[0]
    if counter.model is not None and last.statistic > beyond_doubt:
        values = np.linalg.eigvalsh(counter.model.step(rank - 1).noise.residuals.gram)[::-1]
        statistics = last.scale(values[1 : 1 + limit - rank])
        skipped = int((statistics > beyond_doubt).sum()) - 1
        while skipped > 0:
            landing = counter.step(rank + skipped)
            if landing.pvalue <= min(alpha, _DECISIVE):
                bound = replace(last, log_pvalue=landing.log_pvalue, is_bound=True)
                return [*(replace(bound, statistic=x) for x in statistics[:skipped]), landing]
            skipped //= 2
    return [counter.step(rank)]


def _pca_notes(found: Found) -> list[str]:
    """Where the tested components part from those of ordinary PCA."""
    if not len(found.components.values):
        return [] if found.matches_pca else ["The leading components of ordinary PCA are not real."]
    notes = []
    if not found.matches_pca:
        notes.append(
            "The leading components of ordinary PCA are not the real ones. Its eigenvalues are "
            "shown for comparison; the variances, loadings and scores are the tested components'."
        )
    if found.n_outlying:
        notes.append(f"The variances and loadings leave out {found.n_outlying:,} outlying row(s).")
    return notes


def _limit_note(exhausted: bool, spectrum: Spectrum) -> str:
    if spectrum.is_cut_short and exhausted:
        return "Every eigenvalue in the list is significant: give more of them."
    if exhausted:
        return "The data has too few variables or rows to test for a further component."
    return "The count stopped at max_spikes: raise it to look for more."


def _ordinary(spectrum: Spectrum, components: Components, count: int, standardize: bool) -> Found:
    """The components of the methods that test ordinary PCA's own matrix."""
    (values, vectors), sample, scores = components, spectrum.sample, None
    if sample is not None and vectors is not None:
        weights = vectors if standardize else vectors * sample.sd[:, None]
        scores = products.times_columns(sample, weights) if count else np.empty((sample.nobs, 0))
    strength = gaussian_strength(spectrum, components, count, standardize)
    variances = spectrum.variances if spectrum.has_matrix else None
    return Found(Components(values[:count], vectors), scores, strength, variances, values)


def _table(
    spectrum: Spectrum, outcomes: list[Calibrated], values: np.ndarray, found: Found, unit: float
) -> pd.DataFrame:
    strength, count = found.strength, len(found.strength.estimate)
    sample_values = values if found.matches_pca else found.spectrum
    population, slope = debias(spectrum, sample_values, count)

    def padded(column: np.ndarray) -> np.ndarray:
        return np.r_[column, np.full(len(outcomes) - count, np.nan)]

    columns = {
        "eigenvalue": values[: len(outcomes)] * unit,
        "variance_share": values[: len(outcomes)] / spectrum.nvars,
        "statistic": [outcome.statistic for outcome in outcomes],
        "pvalue": [outcome.pvalue for outcome in outcomes],
        "population_eigenvalue": padded(strength.estimate * unit),
        "lower": padded(strength.lower * unit),
        "upper": padded(strength.upper * unit),
        "overlap": padded(np.minimum(slope * population / sample_values[:count], 1)),
        "log_pvalue": [outcome.log_pvalue for outcome in outcomes],
        "pvalue_is_bound": [outcome.is_bound for outcome in outcomes],
        "critical_value": [float(outcome.isf(np.array([0.05]))[0]) for outcome in outcomes],
        "variance": padded(found.components.values * unit),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(outcomes) + 1, name="component"))


def _by_variable_and_row(spectrum: Spectrum, found: Found, unit: float) -> dict[str, Any]:
    (values, vectors), sample, scores = found.components, spectrum.sample, found.scores
    if vectors is None:
        noise = read_only(found.strength.noise_share * spectrum.noise_variance)
        return {"noise_variance": noise, "loadings": None, "scores": None}
    loadings, noise = vectors * np.sqrt(values * unit), found.strength.noise_share * found.variances
    if not (sample.labelled if sample else not isinstance(spectrum.columns, pd.RangeIndex)):
        kept = None if scores is None else read_only(scores)
        return {"noise_variance": read_only(noise), "loadings": read_only(loadings), "scores": kept}
    names = [f"PC{number + 1}" for number in range(len(values))]
    return {
        "noise_variance": pd.Series(noise, spectrum.columns, name="noise_variance"),
        "loadings": pd.DataFrame(loadings, spectrum.columns, names),
        "scores": None if sample is None else pd.DataFrame(scores, sample.rows, names),
    }
