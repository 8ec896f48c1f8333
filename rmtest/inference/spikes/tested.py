"""The components that the robust count tested, in the terms of ordinary PCA."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rmtest.inference.noise import NoiseModel
from rmtest.inference.spikes.components import (
    INFLATED,
    Components,
    Found,
    Projection,
    Strength,
    gaussian_strength,
    overlaps,
    principal_components,
    signed,
    strength_from_errors,
)
from rmtest.inference.spikes.loadings import implied_loadings, observed_loadings
from rmtest.inference.spikes.strength import robust_strength, standard_error
from rmtest.spectrum import Spectrum, products
from rmtest.spectrum.sample import Sample
from rmtest.tools.linalg import adjoint, sum_squares

# By the share of a component of ordinary PCA that lies in the span of the tested ones: above the
# first it is one of them, and above the second it is the same for any purpose.
_REAL, _SAME = 0.5, 0.9


def without_outlying(
    spectrum: Spectrum, model: NoiseModel, rank: int
) -> tuple[Spectrum, np.ndarray]:
    """The spectrum of the rows that were not all but left out of a step, and their positions."""
    sample = model.sample
    kept = np.delete(np.arange(sample.nobs), model.outlying_rows(rank))
    if sample.design.shape[1] + 2 < len(kept) < sample.nobs:
        usual = sample.take_rows(kept)
        if usual.nvars == sample.nvars:
            return Spectrum.of(usual), kept
    return spectrum, np.arange(sample.nobs)


def correlated_noise_strength(
    spectrum: Spectrum, model: NoiseModel, found: Found, n_major: int
) -> Found:
    """Debias the major components against the rest of the spectrum, with no model of the noise.

    That needs ordinary PCA's components to be the real ones.
    """
    none = np.empty(0)
    if not (found.matches_pca and n_major):
        return found._replace(strength=Strength(none, none, none, none), overlap=none)
    usual = without_outlying(spectrum, model, n_major)[0]
    values, vectors = principal_components(usual, n_major, standardize=True)
    assert usual.sample is not None and vectors is not None
    errors = standard_error(usual.sample, vectors, values[:n_major], _in_sequence(model))
    strength = strength_from_errors(usual, values, errors)
    return found._replace(strength=strength, overlap=overlaps(usual, values, n_major))


def tested_components(
    spectrum: Spectrum, model: NoiseModel, count: int, n_major: int, tested: np.ndarray
) -> Found:
    """The principal axes of the correlation matrix, within the span of the fitted loadings.

    `tested` is the normalised table's spectrum.
    """
    ordinary = principal_components(spectrum, count, standardize=True)
    assert ordinary.vectors is not None
    sample, none = model.sample, np.empty(0)
    step, (usual, kept) = model.step(count), without_outlying(spectrum, model, count)
    rows = usual.sample
    assert rows is not None
    found = Found(
        components=Components(none, ordinary.vectors),
        scores=np.empty((sample.nobs, 0)),
        strength=Strength(none, none, none, np.ones(sample.nvars)),
        variances=usual.variances,
        noise_share=np.ones(sample.nvars),
        overlap=none,
        matches_pca=bool(ordinary.values[0] < INFLATED * tested[0]),
        n_outlying=sample.nobs - len(kept),
        treatment=step.treatment,
        projection=Projection(rows.mean, rows.sd, ordinary.vectors, ordinary.vectors),
        rows=rows,
    )
    if not count:
        return found

    variances, vectors = _principal_axes(usual, _span(rows, model, count))
    shares = sum_squares(adjoint(vectors) @ ordinary.vectors, 0)
    is_real = (shares > _REAL) & (ordinary.values[:count] < INFLATED * variances)
    if (
        is_real.all()
        and shares.min() > _SAME
        and rows is sample
        and not model.found.computed_columns
    ):
        variances, vectors = ordinary.values[:count], ordinary.vectors
        loadings = vectors * np.sqrt(variances)
    else:
        loadings = implied_loadings(variances, vectors)
    scores = products.times_columns(replace(sample, mean=rows.mean, sd=rows.sd), vectors)
    if rows is not sample and sample.regressors is not None:
        scores[kept] = products.times_columns(rows, vectors)
    strength = _strength(usual, model, Components(variances, vectors), tested)
    if model.found.computed_columns:
        computed = np.delete(np.arange(rows.nvars), model.columns)
        loadings[computed] = observed_loadings(rows, scores[kept])[computed]
        strength.noise_share[computed] = (1 - sum_squares(loadings[computed], 1)).clip(0)
    # Scaled so, the patterns times a row of scores give back the same scores.
    patterns = loadings / np.einsum("ij,ij->j", vectors.conj(), loadings).real.clip(1e-6)
    # Only what stands above white noise would be taken for real, and users keep the major ones.
    edge = min((1 + np.sqrt(sample.nvars / sample.dof)) ** 2, ordinary.values[0])
    matches = bool(is_real[ordinary.values[:count] >= edge][: n_major or count].all())
    return found._replace(
        components=Components(variances, loadings / np.sqrt(variances)),
        scores=scores,
        strength=strength,
        noise_share=strength.noise_share,
        overlap=overlaps(spectrum, ordinary.values if matches else tested, count),
        matches_pca=matches,
        projection=Projection(rows.mean, rows.sd, vectors, patterns),
    )


def _in_sequence(model: NoiseModel) -> bool:
    """Whether neighbouring rows may depend on each other. People with genotypes do not."""
    return model.assumptions.ordered and not model.found.linked_markers


def _span(rows: Sample, model: NoiseModel, count: int) -> np.ndarray:
    """An orthonormal basis of the fitted loadings, on the standardised variables."""
    loadings = model.loadings(count)
    span = np.zeros((model.tested.nvars, count), loadings.dtype)
    span[model.columns] = loadings
    if model.found.linked_markers:
        return np.linalg.qr(products.times_rows(rows, span.conj())).Q
    return np.linalg.qr(span * (rows.sd.min() / rows.sd)[:, None]).Q


def _principal_axes(spectrum: Spectrum, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sample = spectrum.sample
    assert sample is not None
    if sample.tall:
        within = adjoint(basis) @ spectrum.correlation(pairwise=True) @ basis
    else:
        factors = products.column_factors(sample, standardize=True)
        along = products.times_columns(sample, basis * factors[:, None])
        within = adjoint(along) @ along
    variances, rotation = np.linalg.eigh(within)
    return variances[::-1].clip(1e-12), signed(basis @ rotation[:, ::-1])


def _strength(
    spectrum: Spectrum, model: NoiseModel, components: Components, tested: np.ndarray
) -> Strength:
    rows, (variances, vectors), count = spectrum.sample, components, len(components.values)
    assert rows is not None
    if model.found.linked_markers:
        # Linkage widens the bulk of ordinary PCA, so the bias is that in the `tested` spectrum.
        found = gaussian_strength(spectrum, Components(tested, vectors), count, standardize=True)
        estimate, lower, upper = np.array(found[:3]) * variances / tested[:count]
        return Strength(estimate, lower, upper, found.noise_share)
    fit, order = model.step(count).normalized.fit, np.argsort(model.columns)
    basis = (fit.column_directions * np.sign(model.units)[:, None])[order]
    units, columns = (fit.scales * np.abs(model.units))[order], model.columns[order]
    rows = rows if len(order) == rows.nvars else rows.take_columns(columns)
    strength, shares = (
        robust_strength(rows, basis, units, variances, _in_sequence(model)),
        np.zeros(spectrum.nvars),
    )
    shares[columns] = strength.noise_share
    return strength._replace(noise_share=shares)
