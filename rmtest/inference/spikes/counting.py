"""The count of components."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rmtest.inference.base import EQUAL_VARIANCES, DataTest, component_model
from rmtest.inference.result import OWN, calibrated_fields, spectrum_fields
from rmtest.inference.spikes.components import Found, ordinary_components, principal_components
from rmtest.inference.spikes.counters import MOST_SPIKES, Counter, robust_counter, spectral_counter
from rmtest.inference.spikes.gaps import gap_pvalues
from rmtest.inference.spikes.result import SpikeResult
from rmtest.inference.spikes.table import count_table, narrow_notes, pca_notes
from rmtest.inference.spikes.tested import (
    correlated_noise_strength,
    tested_components,
    without_outlying,
)
from rmtest.spectrum import Spectrum
from rmtest.tools.checks import check_between, check_count
from rmtest.tools.matrix import read_only

_REFERENCES = {
    "robust": OWN,
    "gaps": OWN,
    "gaussian": "Johnstone 2001",
    "parallel": "Horn 1965; Buja and Eyuboglu 1992",
    "onatski": "Onatski 2009",
    "patterson": "Patterson, Price and Reich 2006",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpikeTest(DataTest):
    """How many principal components should be kept, and how many can be detected?

    For k = 0, 1, ... the null hypothesis is that there are at most k common components, and the
    alternative is that there are more. `n_spikes` stops at the first k that is not rejected against
    uncorrelated noise, so it counts any correlation. `n_major`, the number to keep, allows the
    noise to be correlated: it counts the components that a gap sets apart from the bulk.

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
    analysis, Ann. Statist. 29, and Onatski (2010), Determining the number of factors from empirical
    distribution of eigenvalues, Rev. Econ. Stat. 92, for the two statistics. The default procedure
    is rmtest's own.

    Examples
    --------
    >>> import numpy as np
    >>> from rmtest import SpikeTest
    >>> from rmtest.simulate import factor_data
    >>> loadings = np.random.default_rng(0).normal(size=(30, 2))
    >>> SpikeTest(factor_data(200, loadings, noise="t3", rng=0)).fit().n_major
    2
    """

    methods: ClassVar[tuple[str, ...]] = ("robust", "gaussian", "parallel", "onatski", "patterson")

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
        testable = _testable(spectrum, counter)
        outcomes = counter.walk(
            min(counter.limit, self.max_spikes or MOST_SPIKES, testable), self.alpha
        )
        count = sum(outcome.pvalue <= self.alpha for outcome in outcomes)
        at_limit = count == len(outcomes) and (count < testable or spectrum.is_cut_short)
        exhausted = count == counter.limit and counter.method != "onatski"
        stopped_early = at_limit and (spectrum.is_cut_short or not exhausted)
        gaps = gap_pvalues(counter.view, outcomes, self.alpha, stopped_early)
        n_major = int((gaps.pvalues <= self.alpha).sum())

        notes = list(counter.notes)
        if counter.model is None:
            found = ordinary_components(spectrum, count, n_major, counter.standardize)
        else:
            found = tested_components(spectrum, counter.model, count, n_major, gaps.view.values)
            # Asking for the next step, and not for the count, keeps max_spikes out of it.
            if n_major < counter.limit and counter.step(n_major).pvalue <= self.alpha:
                found = correlated_noise_strength(spectrum, counter.model, found, n_major)
            assert found.treatment is not None
            notes += pca_notes(found) + self._if_only_sorted(spectrum, found.treatment)
        notes += narrow_notes(found, spectrum.columns, spectrum.sample and spectrum.sample.rows)
        notes += [_limit_note(exhausted, spectrum)] if at_limit else []
        null = "there are at most k common components, for k = 0, 1, ..."
        if EQUAL_VARIANCES in notes or counter.method == "patterson":
            null = "all but k eigenvalues are equal, for k = 0, 1, ..."
        values = principal_components(spectrum, 0, counter.standardize).values
        unit = 1.0 if counter.standardize else spectrum.noise_variance
        debiased = found.strength.estimate
        explained = debiased.sum() + found.components.values[len(debiased) :].sum()
        return SpikeResult(
            method=counter.method,
            reference=_REFERENCES[counter.method],
            null_hypothesis=null,
            alternative="more than k",
            n_spikes=count,
            n_major=n_major,
            at_limit=at_limit,
            table=count_table(outcomes, gaps.pvalues, values, spectrum.nvars, found, unit),
            eigenvalues=read_only(values * unit),
            tested_eigenvalues=read_only(gaps.view.values * unit),
            bulk_edge=gaps.edge * unit,
            matches_pca=found.matches_pca,
            null_laws=tuple(outcome.source for outcome in outcomes),
            noise_level=unit * (spectrum.nvars - explained) / (spectrum.nvars - count),
            dof=spectrum.dof,
            matrix="correlation" if counter.standardize else "covariance",
            alpha=self.alpha,
            treatment=found.treatment,
            **_by_variable_and_row(spectrum, found, unit),
            **calibrated_fields(outcomes[0]),
            **spectrum_fields(spectrum, notes, found.treatment),
        )

    def _counter(self, spectrum: Spectrum) -> Counter:
        if self.method == "robust" and spectrum.sample is not None:
            model = component_model(spectrum, self.ordered, self.linked_markers)
            return robust_counter(model, self._resampling())
        return spectral_counter(
            spectrum,
            self.method,
            self._resampling(),
            standardize=self.standardize,
            sigma2=self.sigma2,
            effective_nobs=self.effective_nobs,
            max_spikes=self.max_spikes,
        )


def _testable(spectrum: Spectrum, counter: Counter) -> int:
    """How many components come before an exact fit, which leaves nothing to test."""
    usual = without_outlying(spectrum, counter.model, 0)[0] if counter.model else spectrum
    values = usual.scaled_eigenvalues(counter.standardize)
    unexplained = spectrum.nvars - np.r_[0, np.cumsum(values)[:-1]]
    return int((np.minimum(unexplained, values * spectrum.nvars) > 1e-9).sum())


def _limit_note(exhausted: bool, spectrum: Spectrum) -> str:
    if spectrum.is_cut_short and exhausted:
        return "Every eigenvalue that the list can test is significant: give more of them."
    if exhausted:
        return "The data has too few variables or rows to test for a further component."
    return "The count stopped at max_spikes: raise it to look for more."


def _by_variable_and_row(spectrum: Spectrum, found: Found, unit: float) -> dict[str, Any]:
    (values, vectors), sample, scores = found.components, spectrum.sample, found.scores
    if vectors is None:
        noise = read_only(found.noise_share * spectrum.noise_variance)
        return {"noise_variance": noise, "loadings": None, "scores": None}
    loadings, noise = vectors * np.sqrt(values * unit), found.noise_share * found.variances
    if not (sample.labelled if sample else not isinstance(spectrum.columns, pd.RangeIndex)):
        kept = None if scores is None else read_only(scores)
        return {"noise_variance": read_only(noise), "loadings": read_only(loadings), "scores": kept}
    names = [f"PC{number + 1}" for number in range(len(values))]
    return {
        "noise_variance": pd.Series(noise, spectrum.columns, name="noise_variance"),
        "loadings": pd.DataFrame(loadings, spectrum.columns, names),
        "scores": None if sample is None else pd.DataFrame(scores, sample.rows, names),
    }
