"""The population's correlation eigenvalues, from a robust factor fit.

A few wild rows can make sample eigenvalues of their own, so the directions come from the robust
fit. The variances of the factors and of the noise come from the rows as they are.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import linalg

from rmtest.distributions import population_eigenvalue
from rmtest.inference.spikes.components import Strength, interval_ratio
from rmtest.spectrum.sample import Sample
from rmtest.tools.linalg import adjoint, orthonormal, squared, sum_squares

_KRYLOV_DEPTH = 6


def robust_strength(
    sample: Sample, basis: np.ndarray, units: np.ndarray, observed: np.ndarray, ordered: bool
) -> Strength:
    """Debias the `observed` eigenvalues; `basis` spans the loadings of columns in `units`."""
    basis, gain, count = orthonormal(basis), sample.sd / units, len(observed)
    scores = _scores(sample, basis, gain)
    noise, unseen = _noise_variances(sample, basis, gain, scores)
    floor = adjoint(basis) @ (basis * noise[:, None]) + 1e-12 * np.eye(basis.shape[1])
    if sample.n_missing:
        floor *= sample.nobs / sample.count.mean()
    sample_values, rotation = linalg.eigh(adjoint(scores) @ scores / sample.dof, floor)
    ratio = (sample.nvars - count) / sample.dof
    excess = np.minimum(population_eigenvalue(sample_values.clip(0), ratio), sample_values) - 1
    loadings = basis @ (floor @ rotation) * np.sqrt(excess.clip(0))

    estimate, vectors = _correlation_eigenpairs(loadings, noise, count)
    slope = 1 - ratio / np.maximum(np.resize(excess[::-1], count), 1e-6) ** 2
    margin = interval_ratio(estimate, standard_error(sample, vectors, estimate, ordered), slope)
    # Heavy-tailed noise usually shows less variance than it has, which flatters the factors.
    modest = np.minimum(_correlation_eigenpairs(loadings, noise + unseen, count)[0], estimate)
    upper = np.minimum(estimate * margin, sample.nvars)
    # A sample eigenvalue errs upward, so an estimate above it is the factor model's misfit.
    fit = np.minimum(observed / estimate, 1)
    return Strength(estimate * fit, modest * fit / margin, upper, np.minimum(noise / gain**2, 1))


def _scores(sample: Sample, basis: np.ndarray, gain: np.ndarray) -> np.ndarray:
    rank, weighted = basis.shape[1], basis * gain[:, None]
    if not sample.n_missing:
        return sample.sweep_standardized(lambda z, _, at: ([z @ weighted[at]], []))[0][0]

    def visit(block: np.ndarray, rows: slice, columns: slice) -> tuple[list, list]:
        pairs = (basis[columns, :, None] * basis[columns, None, :].conj()).reshape(-1, rank**2)
        return [~np.isnan(block) @ pairs, np.nan_to_num(block) @ weighted[columns]], []

    grams, sums = sample.sweep_standardized(visit)[0]
    # The ridge keeps a row that lacks a factor's variables from getting a wild score.
    ridge = 0.01 * np.eye(rank)
    return 1.01 * np.linalg.solve(grams.reshape(-1, rank, rank) + ridge, sums[..., None])[..., 0]


def _noise_variances(
    sample: Sample, basis: np.ndarray, gain: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's noise variance, and how much one more cell like its wildest would add."""

    def visit(block: np.ndarray, rows: slice, columns: slice) -> tuple[list, list]:
        block -= scores[rows] @ (adjoint(basis[columns]) / gain[columns])
        squares = squared(np.nan_to_num(block, copy=False) if sample.n_missing else block)
        return [], [squares.sum(axis=0), sum_squares(squares * squares, 0)]

    total, eighth = sample.sweep_standardized(visit)[1]
    remaining = np.maximum(1 - sum_squares(basis, 1), 1e-3)
    unit = gain**2 / (remaining * sample.count * (sample.dof - basis.shape[1]) / sample.nobs)
    gaussian_peak = (105 * sample.count) ** 0.25 * total / sample.count
    peak = np.minimum(eighth**0.25, total)
    return np.maximum(unit * total, 1e-12), unit * np.maximum(peak - gaussian_peak, 0)


def _correlation_eigenpairs(
    loadings: np.ndarray, noise: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs of LL* + diag(noise) as a correlation matrix, without forming it."""
    total = sum_squares(loadings, 1) + noise
    loadings, noise = loadings / np.sqrt(total)[:, None], noise / total
    krylov = [loadings * (noise - noise.mean())[:, None] ** k for k in range(_KRYLOV_DEPTH)]
    space = np.linalg.qr(np.hstack(krylov))[0]
    along = adjoint(space) @ loadings
    values, vectors = np.linalg.eigh(along @ adjoint(along) + adjoint(space) * noise @ space)
    return values[::-1][:count], space @ vectors[:, ::-1][:, :count]


def standard_error(
    sample: Sample, vectors: np.ndarray, values: np.ndarray, ordered: bool
) -> np.ndarray:
    """From each row's influence on the eigenvalues, summed by group or, if `ordered`, by batch."""
    share = (sample.count / sample.nobs)[:, None]

    def visit(block: np.ndarray, rows: slice, columns: slice) -> tuple[list, list]:
        block = np.nan_to_num(block, copy=False) if sample.n_missing else block
        along = block @ (vectors / share)[columns]
        return [along, squared(block) @ (squared(vectors) / share)[columns]], []

    along, own = sample.sweep_standardized(visit)[0]
    influence = squared(along) - values * own
    influence -= influence.mean(axis=0)
    # Short batches are precise, and long ones reach persistent volatility.
    lengths = np.maximum(1, np.round(sample.nobs**0.5 * np.array([0, 0.5, 2]))).astype(int)
    batches = [np.add.reduceat(influence, np.arange(0, sample.nobs, step)) for step in lengths]
    if sample.groups is not None:
        batches = [influence, pd.DataFrame(influence).groupby(sample.groups).sum().to_numpy()]
    elif not ordered:
        batches = [influence]
    variances = [sum_squares(sums, 0) * len(sums) / max(len(sums) - 1, 1) for sums in batches]
    return np.sqrt(np.max(variances, axis=0)) / sample.dof
