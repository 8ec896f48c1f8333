"""Ordinary principal components, and what their eigenvalues say about the population."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rmtest.distributions import population_eigenvalue
from rmtest.inference.gaussian import effective_nobs
from rmtest.inference.noise import Treatment
from rmtest.spectrum import Spectrum, products
from rmtest.spectrum.sample import Sample
from rmtest.tools.linalg import adjoint, squared, top_eigenpairs


class Components(NamedTuple):
    """Eigenvalues over the mean of them all, and the leading vectors if there is a matrix."""

    values: np.ndarray
    vectors: np.ndarray | None


class Strength(NamedTuple):
    """Population eigenvalues with a 95% interval, and the variables' noise variances.

    All are relative: eigenvalues to their mean, and each noise variance to its variable's.
    """

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    noise_share: np.ndarray


class Projection(NamedTuple):
    """Scores are ``(rows - centre) / scale @ weights``, and `patterns` take them back."""

    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    patterns: np.ndarray


class Found(NamedTuple):
    """The components that were counted, and the variables' `variances` in the same rows.

    `strength` and `overlap` are those of the major components alone. `noise_share` is what all of
    them leave of each variable's variance. The loadings come from `rows`.
    """

    components: Components
    scores: np.ndarray | None
    strength: Strength
    variances: np.ndarray | None
    noise_share: np.ndarray
    overlap: np.ndarray
    matches_pca: bool = True
    n_outlying: int = 0
    treatment: Treatment | None = None
    projection: Projection | None = None
    rows: Sample | None = None


#: Two eigenvalues that differ by this factor are not those of one component.
INFLATED = 1.5
Z_95 = 1.959964
# Near the noise band a sample eigenvalue says ever less about the population's.
LEAST_SLOPE = 0.1


def principal_components(spectrum: Spectrum, count: int, standardize: bool) -> Components:
    """What the user's own PCA shows."""
    sample, values = spectrum.sample, spectrum.scaled_eigenvalues(standardize)
    if not spectrum.has_matrix:
        return Components(values, None)
    gram = spectrum.gram(standardize)
    if sample is not None and sample.tall and sample.n_missing and standardize:
        gram = spectrum.correlation(pairwise=True)
        ascending = spectrum.cached("pairwise eigenvalues", lambda: np.linalg.eigvalsh(gram))
        values = np.maximum(ascending[::-1][: spectrum.rank], 0)
    vectors = top_eigenpairs(gram, count)[1] if count else np.empty((spectrum.nvars, 0))
    if sample is not None and not sample.tall and count:
        vectors = products.times_rows(sample, vectors)
        vectors *= products.column_factors(sample, standardize)[:, None]
        vectors /= np.maximum(np.linalg.norm(vectors, axis=0), 1e-300)
    return Components(values, signed(vectors))


def signed(vectors: np.ndarray) -> np.ndarray:
    """Each vector with the sign, or the phase, at which it sums to at least 0."""
    totals = vectors.sum(axis=0)
    return vectors * np.where(totals == 0, 1, np.sign(totals.conj()))


def debias(spectrum: Spectrum, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each spike's population eigenvalue, and the slope of the sample one against it.

    The other sample eigenvalues stand in for the noise, so it need not be equal across variables.
    A list that is cut short is filled with white noise.
    """
    spikes, bulk = positive(values)[:count], values[count:]
    if not count:
        return spikes, spikes
    dof = spectrum.dof or max(effective_nobs(bulk, spectrum.beta), len(values))
    if spectrum.is_cut_short:
        level = (spectrum.nvars - spikes.sum()) / (spectrum.nvars - count)
        ratio = (spectrum.nvars - count) / dof
        population = population_eigenvalue(spikes / level, ratio)
        return population * level, np.maximum(1 - ratio / (population - 1) ** 2, 0)
    gaps = np.maximum(spikes[:, None] - bulk, 1e-9 * spikes[:, None])
    zeros = max(dof - count - len(bulk), 0)
    transform = ((1 / gaps).sum(axis=1) + zeros / spikes) / (dof - count)
    derivative = ((1 / gaps**2).sum(axis=1) + zeros / spikes**2) / (dof - count)
    return 1 / transform, transform**2 / derivative


def overlaps(spectrum: Spectrum, values: np.ndarray, count: int) -> np.ndarray:
    """The expected squared cosine between each sample eigenvector and the true one."""
    population, slope = debias(spectrum, values, count)
    return np.minimum(slope * population / positive(values)[:count], 1)


def positive(values: np.ndarray) -> np.ndarray:
    """Beside a wild row, a real component's eigenvalue can be lost to rounding."""
    return np.maximum(values, 1e-12 * values[0])


def interval_ratio(estimate: np.ndarray, errors: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The factor between an estimate and each end of its 95% interval."""
    spread = Z_95 * errors / estimate / np.sqrt(np.maximum(slope, LEAST_SLOPE))
    return np.exp(np.minimum(spread, 100))


def strength_from_errors(spectrum: Spectrum, values: np.ndarray, errors: np.ndarray) -> Strength:
    """Debias the leading `values`, which have these standard `errors`, against the rest."""
    estimate, slope = debias(spectrum, values, len(errors))
    margin = interval_ratio(estimate, errors, slope)
    return Strength(estimate, estimate / margin, estimate * margin, np.empty(0))


def ordinary_components(spectrum: Spectrum, count: int, n_major: int, standardize: bool) -> Found:
    """The components of the methods that test ordinary PCA's own matrix."""
    (values, vectors), sample = principal_components(spectrum, count, standardize), spectrum.sample
    scores = projection = None
    if sample is not None and vectors is not None:
        weights = vectors if standardize else vectors * sample.sd[:, None]
        scores = products.times_columns(sample, weights) if count else np.empty((sample.nobs, 0))
        scale = sample.sd if standardize else np.ones(sample.nvars)
        projection = Projection(sample.mean, scale, vectors, vectors)

    def strength(leading: int) -> Strength:
        components = Components(values, None if vectors is None else vectors[:, :leading])
        return gaussian_strength(spectrum, components, leading, standardize)

    return Found(
        components=Components(values[:count], vectors),
        scores=scores,
        strength=strength(n_major),
        variances=spectrum.variances if spectrum.has_matrix else None,
        noise_share=strength(count).noise_share,
        overlap=overlaps(spectrum, values, n_major),
        projection=projection,
        rows=sample,
    )


def gaussian_strength(
    spectrum: Spectrum, components: Components, count: int, standardize: bool
) -> Strength:
    """The debiased eigenvalues, with the interval that Gaussian rows give."""
    values, vectors = components
    estimate, slope = debias(spectrum, values, count)
    dof = spectrum.dof or effective_nobs(values[count:], spectrum.beta)
    variance = 2 / (spectrum.beta * dof) / np.maximum(slope, LEAST_SLOPE)
    level = max(spectrum.nvars - estimate.sum(), 0) / (spectrum.nvars - count)
    noise_share = np.full(spectrum.nvars, level)
    if standardize and vectors is not None:
        # Fixing the diagonal takes away part of an eigenvalue's variance (Konishi 1979).
        weights, loadings = squared(vectors), vectors * np.sqrt(np.maximum(estimate - level, 0))
        common = np.minimum(squared(loadings).sum(axis=1), 1)
        across = [squared(adjoint(loadings) @ (loadings * w[:, None])).sum() for w in weights.T]
        own = (1 - common**2 - 2 * estimate[:, None]) * weights.T**2
        variance *= np.clip(1 + own.sum(axis=1) + across, 1 / dof, 1)
        noise_share = 1 - common
    elif spectrum.has_matrix:
        relative = (spectrum.sd / spectrum.sd.max()) ** 2
        noise_share = noise_share * relative.mean() / relative
    margin = np.exp(Z_95 * np.sqrt(variance))
    return Strength(estimate, estimate / margin, estimate * margin, noise_share)
