"""The count of components."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rmtest.inference.base import DataTest, component_model, require_rows
from rmtest.inference.spikes import families
from rmtest.inference.spikes.assembly import Count, count_result, sample_result
from rmtest.inference.spikes.components import Found, ordinary_components
from rmtest.inference.spikes.count_noise import CountSteps
from rmtest.inference.spikes.counters import MOST_SPIKES, Counter, robust_counter, spectral_counter
from rmtest.inference.spikes.result import SpikeResult
from rmtest.inference.spikes.table import pca_notes
from rmtest.inference.spikes.tested import (
    correlated_noise_strength,
    tested_components,
    without_outlying,
)
from rmtest.spectrum import Spectrum
from rmtest.spectrum.counts import as_counts, holds_counts
from rmtest.spectrum.items import require_items
from rmtest.tools.checks import check_between, check_choice, check_count

_FURTHER_IF_SORTED = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpikeTest(DataTest):
    """How many principal components should be kept, and how many can be detected?

    For k = 0, 1, ... the null hypothesis is that there are at most k common components, and the
    alternative is that there are more. `n_spikes` stops at the first k that is not rejected against
    uncorrelated noise, so it counts any correlation. `n_major`, the number to keep, allows the
    noise to be correlated: it counts the components that a gap sets apart from the bulk.

    Parameters
    ----------
    data : array_like, DataFrame, Dask array, sparse matrix, AnnData, Spectrum or fitted model
        Rows are observations.
    method : str
        "robust" fits a noise variance for each variable, and allows heavy tails, common
        volatility, ties and serial dependence. "gaussian" is the textbook sequence of Tracy-Widom
        tests. "parallel" is parallel analysis, "onatski" is Onatski's ratio test, and "patterson"
        is EIGENSOFT's `twstats`. Without rows, "robust" gives way to the safest method that the
        input allows.
    family : {"continuous", "ordinal", "counts"}, optional
        For "robust". "ordinal" keeps the components of the items' polychoric correlations. It is
        the default for items with at most 7 levels, unless there is `exog` or `groups`, the rows
        are persistent, or the columns are linked markers or outnumber the rows. "counts" allows
        for unequal depth and overdispersion, and keeps sparse input sparse. It is the default for
        an AnnData, a .mtx or a .h5ad file that holds counts.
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

    family: str | None = None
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
        self._only_for("family", "robust")
        if self.family is not None:
            check_choice(self.family, "family", families.FAMILIES)

    def fit(self) -> SpikeResult:
        """Count the components."""
        if self.method == "robust" and is_counts(self.data, self.family):
            return self._fit_counts()
        spectrum = self._spectrum()
        levels = None
        if self.family == "ordinal":
            levels = require_items(require_rows(spectrum, "robust"))
        count = self._walk(spectrum)
        counter = count.counter
        if counter.model is None:
            count = count.with_gaps(counter.view)
            found = ordinary_components(
                spectrum, count.n_spikes, count.n_major, counter.standardize
            )
            return sample_result(spectrum, count, found, [])

        sample, treatment = counter.model.sample, counter.model.step(count.n_spikes).treatment
        # Read as unordered, a real series has dozens of components, which would be slow to count.
        most = min(self.max_spikes or MOST_SPIKES, count.n_spikes + _FURTHER_IF_SORTED)
        if_sorted = self._if_only_sorted(spectrum, treatment, max_spikes=most)
        if self.family is None:
            levels = families.rating_levels(counter.model)
        if levels is not None:
            latent = families.Latent.of(sample, levels)
            count = count.with_gaps(lambda _: latent.view(sample))
            found = latent.components(spectrum, count.n_spikes, count.n_major, treatment)
            return sample_result(spectrum, count, found, if_sorted, levels)

        count = count.with_gaps(counter.view)
        found = self._tested(spectrum, count)
        notes = pca_notes(found) + if_sorted
        if not treatment.linked_markers:
            notes += families.depth_notes(sample, np.asarray(found.scores))
        return sample_result(spectrum, count, found, notes)

    def _walk(self, spectrum: Spectrum) -> Count:
        """The steps alone, with no gaps or components."""
        counter = self._counter(spectrum)
        testable = _testable(spectrum, counter)
        return Count.walk(counter, self.alpha, self.max_spikes, testable, spectrum.is_cut_short)

    def _tested(self, spectrum: Spectrum, count: Count) -> Found:
        counter, n_major = count.counter, count.n_major
        assert counter.model is not None
        tested = count.gaps.view.values
        found = tested_components(spectrum, counter.model, count.n_spikes, n_major, tested)
        # Asking the next step, and not the count, keeps max_spikes out of the intervals.
        if n_major < count.n_spikes or (
            n_major < counter.limit and counter.step(n_major).pvalue <= self.alpha
        ):
            return correlated_noise_strength(spectrum, counter.model, found, n_major)
        return found

    def _fit_counts(self) -> SpikeResult:
        if self.groups is not None or self.linked_markers:
            raise ValueError(
                "counts are taken as independent rows and unlinked columns: pass batches as exog, "
                'or use family="continuous"'
            )
        data = self.data
        if isinstance(data, Spectrum):
            data = require_rows(data, "robust").table()
        counts, most = as_counts(data, self.exog), self.max_spikes or MOST_SPIKES
        steps = CountSteps(counts, most, self._resampling())
        limit = min(steps.nrows, steps.ncolumns) // 2
        counter = Counter("robust", True, steps, limit, lambda _: steps.view())
        count = Count.walk(counter, self.alpha, most, steps.most_listed).with_gaps(counter.view)
        values, nvars = count.gaps.view.values, len(counts.columns)
        spectrum = Spectrum.from_eigenvalues(values, nvars, steps.nrows + 1, trace=nvars)
        found = families.count_components(spectrum, steps, count.n_spikes, count.n_major)
        return count_result(spectrum, count, found, counts)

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


def is_counts(data: object, family: str | None) -> bool:
    """Whether the default takes `data` as counts."""
    return family == "counts" or (family is None and holds_counts(data))


def _testable(spectrum: Spectrum, counter: Counter) -> int:
    """How many components come before an exact fit, which leaves nothing to test."""
    usual = without_outlying(spectrum, counter.model, 0)[0] if counter.model else spectrum
    values = usual.scaled_eigenvalues(counter.standardize)
    unexplained = spectrum.nvars - np.r_[0, np.cumsum(values)[:-1]]
    return int((np.minimum(unexplained, values * spectrum.nvars) > 1e-9).sum())
