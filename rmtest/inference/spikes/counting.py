"""The sequential count of components."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rmtest.inference.base import (
    EQUAL_VARIANCES,
    GAUSSIAN_ROWS,
    NO_ROWS,
    ComponentSearch,
    DataTest,
)
from rmtest.inference.calibration import Verdict
from rmtest.inference.gaussian import on_tracy_widom_scale
from rmtest.inference.noise import Noise
from rmtest.inference.result import spectrum_fields, verdict_fields
from rmtest.inference.spikes import steps
from rmtest.inference.spikes.components import (
    Components,
    Strength,
    debias,
    gaussian_strength,
    principal_components,
)
from rmtest.inference.spikes.result import SpikeResult
from rmtest.inference.spikes.strength import robust_strength
from rmtest.spectrum import Spectrum, products
from rmtest.tools.checks import check_between, check_count
from rmtest.tools.matrix import read_only

_MOST_SPIKES = 50
_MOST_ONATSKI = 8
_REFERENCES = {
    "robust": "Johnstone 2001; Kritchman and Nadler 2008",
    "gaussian": "Johnstone 2001; Kritchman and Nadler 2008",
    "parallel": "Horn 1965; Buja and Eyuboglu 1992",
    "onatski": "Onatski 2009",
    "patterson": "Patterson, Price and Reich 2006",
}
_NOTES = {
    "parallel": "Each eigenvalue is compared with the same one of uncorrelated data. That assumes "
    "no memory and no shared row scale, and a strong component hides weaker ones.",
    "onatski": "The statistic is a ratio of gaps between eigenvalues. It allows correlated noise "
    "with light tails, and needs the true count to be at most max_spikes.",
    "patterson": steps.PATTERSON,
}


@dataclass
class _Counter:
    """One method's steps. `fitted` keeps the robust method's latest noise, by rank."""

    method: str
    standardize: bool
    step: Callable[[int], Verdict]
    limit: int
    notes: list[str]
    search: ComponentSearch | None = None
    fitted: dict[int, Noise] = field(default_factory=dict)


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
        "robust" fits a noise variance for each variable, and allows heavy tails, shared
        volatility, ties and memory. "gaussian" is the textbook sequence of Tracy-Widom tests.
        "parallel" is parallel analysis, "onatski" is Onatski's ratio test, and "patterson" is
        EIGENSOFT's `twstats`. Without rows, "robust" gives way to the safest method that the input
        allows.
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
    Kritchman and Nadler (2008), Determining the number of components in a factor model from
    limited noisy data, Chemometr. Intell. Lab. Syst. 94.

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
        values = spectrum.scaled_eigenvalues(counter.standardize)
        # An exact fit leaves nothing to test.
        unexplained = spectrum.nvars - np.r_[0, np.cumsum(values)[:-1]]
        testable = int((np.minimum(unexplained, values * spectrum.nvars) > 1e-9).sum())
        limit = min(counter.limit, self.max_spikes or _MOST_SPIKES, testable)
        verdicts = [counter.step(0)]
        while verdicts[-1].pvalue <= self.alpha and len(verdicts) < limit:
            verdicts.append(counter.step(len(verdicts)))
        count = sum(verdict.pvalue <= self.alpha for verdict in verdicts)
        at_limit = count == len(verdicts) and (count < testable or spectrum.is_cut_short)

        components = principal_components(spectrum, count, counter.standardize)
        strength = _strength(spectrum, counter, components, count)
        correlations = strength.estimate
        if not counter.standardize and spectrum.has_matrix:
            correlations = debias(spectrum, spectrum.correlation_eigenvalues, count)[0]
        unit = 1.0 if counter.standardize else spectrum.noise_variance
        treatment, notes = None, counter.notes
        if counter.search is not None:
            treatment = counter.search.treatment(counter.fitted[len(verdicts) - 1])
            notes = treatment.sentences() + notes
        if at_limit:
            notes = [*notes, _limit_note(count == counter.limit, spectrum)]
        return SpikeResult(
            method=counter.method,
            reference=_REFERENCES[counter.method],
            null_hypothesis="there are at most k common components, for k = 0, 1, ...",
            alternative="more than k",
            n_spikes=count,
            n_major=int((correlations > 1).sum()),
            at_limit=at_limit,
            table=_table(spectrum, verdicts, components.values, strength, unit),
            eigenvalues=read_only(components.values * unit),
            noise_level=unit
            * (spectrum.nvars - strength.estimate.sum())
            / (spectrum.nvars - count),
            dof=spectrum.dof,
            matrix="correlation" if counter.standardize else "covariance",
            alpha=self.alpha,
            treatment=treatment,
            **_by_variable_and_row(spectrum, components, strength, counter.standardize),
            **verdict_fields(verdicts[0]),
            **spectrum_fields(spectrum, notes),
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
            notes += [GAUSSIAN_ROWS] + [EQUAL_VARIANCES] * (not fits_noise)
            limit = _identified(spectrum) if fits_noise else min(known, spectrum.rank - 1)

        def step(rank: int) -> Verdict:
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
        search = ComponentSearch.of(spectrum, self.ordered, self.linked_markers)
        fitted: dict[int, Noise] = {}

        def step(rank: int) -> Verdict:
            fitted.clear()
            noise = fitted[rank] = search.noise(rank, counting=True)
            verdict = noise.largest(self._resampling())
            return on_tracy_widom_scale(verdict, noise.nrows, noise.ncolumns, noise.beta)

        limit = _identified(search.spectrum, int(search.plan.fixed_row_sums))
        note = "Eigenvalues are those of ordinary PCA; statistics come from the normalised data."
        return _Counter("robust", True, step, limit, [note], search, fitted)


def _identified(spectrum: Spectrum, fixed: int = 0) -> int:
    """How many steps leave a factor model something to test (Ledermann's bound)."""
    assert spectrum.dof is not None
    nvars, ranks = spectrum.nvars, np.arange(1, spectrum.rank)
    free = ((nvars - ranks - fixed) ** 2 > nvars + ranks + fixed) & (2 * ranks + 2 < spectrum.dof)
    return 1 + int(free.sum())


def _limit_note(exhausted: bool, spectrum: Spectrum) -> str:
    if spectrum.is_cut_short and exhausted:
        return "Every eigenvalue in the list is significant: give more of them."
    if exhausted:
        return "The data has too few variables or rows to test for a further component."
    return "The count stopped at max_spikes: raise it to look for more."


def _strength(
    spectrum: Spectrum, counter: _Counter, components: Components, count: int
) -> Strength:
    noise = counter.fitted.get(count)
    if not count or noise is None or counter.search is None or counter.search.linked_markers:
        return gaussian_strength(spectrum, components, count, counter.standardize)
    assert spectrum.sample is not None
    return robust_strength(spectrum.sample, *noise.loadings(), components.values[:count])


def _table(
    spectrum: Spectrum, verdicts: list[Verdict], values: np.ndarray, strength: Strength, unit: float
) -> pd.DataFrame:
    tested, count = values[: len(verdicts)], len(strength.estimate)
    population, slope = debias(spectrum, values, count)

    def padded(column: np.ndarray) -> np.ndarray:
        return np.r_[column, np.full(len(verdicts) - count, np.nan)]

    columns = {
        "eigenvalue": tested * unit,
        "variance_share": tested / spectrum.nvars,
        "statistic": [verdict.statistic for verdict in verdicts],
        "pvalue": [verdict.pvalue for verdict in verdicts],
        "population_eigenvalue": padded(strength.estimate * unit),
        "lower": padded(strength.lower * unit),
        "upper": padded(strength.upper * unit),
        "overlap": padded(np.minimum(slope * population / values[:count], 1)),
        "log_pvalue": [verdict.log_pvalue for verdict in verdicts],
        "pvalue_is_bound": [verdict.is_bound for verdict in verdicts],
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(verdicts) + 1, name="component"))


def _by_variable_and_row(
    spectrum: Spectrum, components: Components, strength: Strength, standardize: bool
) -> dict[str, Any]:
    values, vectors = components
    if vectors is None:
        noise = read_only(strength.noise_share * spectrum.noise_variance)
        return {"noise_variance": noise, "loadings": None, "scores": None}
    sample, count = spectrum.sample, vectors.shape[1]
    loadings = vectors * np.sqrt(values[:count] * (1 if standardize else spectrum.noise_variance))
    noise, scores = strength.noise_share * spectrum.variances, None
    if sample is not None:
        weights = vectors if standardize else vectors * sample.sd[:, None]
        scores = products.times_columns(sample, weights) if count else np.empty((sample.nobs, 0))
    if not (sample.labelled if sample else not isinstance(spectrum.columns, pd.RangeIndex)):
        kept = None if scores is None else read_only(scores)
        return {"noise_variance": read_only(noise), "loadings": read_only(loadings), "scores": kept}
    names = [f"PC{number + 1}" for number in range(count)]
    return {
        "noise_variance": pd.Series(noise, spectrum.columns, name="noise_variance"),
        "loadings": pd.DataFrame(loadings, spectrum.columns, names),
        "scores": None if sample is None else pd.DataFrame(scores, sample.rows, names),
    }
