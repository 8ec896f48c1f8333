"""Choose how to normalise a spectrum's rows and how to find the null law, by size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from rmtest.inference.noise import streamed
from rmtest.inference.noise.asymptotic import AsymptoticNoise
from rmtest.inference.noise.cells import Model, Plan, Residuals, normalize
from rmtest.inference.noise.factors import equalize
from rmtest.inference.noise.memory import row_products
from rmtest.inference.noise.repeats import without_repeats
from rmtest.inference.noise.resampled import ResampledNoise, band_energy, band_width
from rmtest.inference.noise.texture import SIMULATED_SIDE, Texture
from rmtest.spectrum import Spectrum
from rmtest.spectrum.sample import Sample
from rmtest.tools.lazy import load
from rmtest.tools.linalg import adjoint, deflate, orthonormal, short_gram, top_eigenpairs

Noise: TypeAlias = ResampledNoise | AsymptoticNoise

_RESAMPLED_CELLS = 40_000
_WHOLE_CELLS = 300_000
_MOST_PILOT_FACTORS = 40


def noise_of(spectrum: Spectrum, plan: Plan) -> Noise:
    """What is left of the rows after `plan`, computed once for all the tests that ask."""
    sample, distinct = spectrum.sample, spectrum
    assert sample is not None
    if not (plan.independent_rows or plan.bounded):
        distinct = spectrum.cached("distinct", lambda: Spectrum.of(without_repeats(sample)))
    n_repeats = sample.nobs - (distinct.nobs or 0)

    def compute() -> Noise:
        noise = _noise_of(distinct, plan)
        noise.treatment = replace(noise.treatment, n_repeats=n_repeats)
        return noise

    return compute() if plan.rank else spectrum.cached(plan, compute)


def matrix_noise(spectrum: Spectrum, rank: int) -> AsymptoticNoise:
    """What `rank` factors leave of a correlation matrix, taking the rows to be Gaussian."""
    assert spectrum.dof is not None
    correlation = spectrum.correlation()
    gram, basis, scales = equalize(correlation, rank, correlation[:, :0], spectrum.dof)
    return AsymptoticNoise(
        *(gram, basis, spectrum.dof - rank, spectrum.nvars - rank, True),
        Texture.gaussian(spectrum.nvars),
        lambda count: top_eigenpairs(gram, count)[1],
        lambda: (basis, scales * spectrum.sd),
    )


def has_fixed_row_sums(sample: Sample) -> bool:
    """Whether the rows were centred, or are shares of a total or rankings."""
    if sample.nvars < 5 or not (sample.tall or isinstance(sample.values, np.ndarray)):
        return False
    rows = load(sample.values[:30]) / sample.sd.max()
    steps = np.nan_to_num(np.diff(rows, axis=0))
    spread = np.linalg.norm(steps) / np.sqrt(2 * len(steps))
    return sample.nobs >= 8 and bool(np.nansum(rows, axis=1).std() < 0.02 * spread)


def _noise_of(spectrum: Spectrum, plan: Plan) -> Noise:
    sample = spectrum.sample
    assert sample is not None
    cells = sample.nobs * sample.nvars
    if cells > _WHOLE_CELLS:
        noise = _streamed(spectrum, sample, plan)
        if noise is not None and not noise.texture.is_sparse(cells):
            return noise
    residuals = normalize(sample.loaded("a table this sparse"), sample.design, plan)
    if _RESAMPLED_CELLS < cells <= _WHOLE_CELLS:
        noise = _asymptotic(residuals)
        if not noise.texture.is_sparse(cells):
            return noise
    return ResampledNoise(residuals)


def _asymptotic(residuals: Residuals) -> AsymptoticNoise:
    whole, values = ResampledNoise(residuals), residuals.values
    tall = values.shape[0] >= values.shape[1]
    width = band_width(len(values), whole.treatment.memory_order)
    trace = max(whole.gram.trace().real, 1e-150)
    products = (row_products(values, values, lag + 1) for lag in range(width))
    if tall:
        band = float(band_energy(products, residuals.row_basis, trace)) / trace**2
    else:
        band = _wide_band(whole.gram, residuals.row_basis, width)
    return AsymptoticNoise(
        whole.gram,
        residuals.column_basis if tall else residuals.row_basis,
        *(whole.nrows, whole.ncolumns, tall),
        Texture.from_parts(*map(list, Texture.parts(values, tall, width)), tall),  # type: ignore
        *(whole.directions, whole.loadings, whole.treatment),
        band,
    )


def _wide_band(gram: np.ndarray, basis: np.ndarray, width: int) -> float:
    """`band_energy`, and the mean of each further diagonal: many columns expose any filter."""
    if not width:
        return 0.0
    gram = gram / max(gram.trace().real, 1e-150)
    energy = band_energy((gram.diagonal(-lag - 1) for lag in range(width)), basis, 1.0)
    restored = gram + basis @ adjoint(basis) / (len(gram) - basis.shape[1])
    further = (restored.diagonal(-lag) for lag in range(width + 1, len(gram) - 1))
    return float(energy + 2 * sum(len(d) * abs(d.mean()) ** 2 - d.var(ddof=1) for d in further))


def _streamed(spectrum: Spectrum, sample: Sample, plan: Plan) -> AsymptoticNoise | None:
    def pilot_model(rank: int) -> tuple[streamed.Pilot, Model]:
        filling = sample.n_missing > 0 and rank > 0
        pilot = spectrum.cached(("pilot", filling), lambda: streamed.take_pilot(sample, filling))
        fitted = replace(plan, rank=rank)
        return pilot, spectrum.cached(
            ("pilot", fitted), lambda: streamed.fit_pilot(pilot, fitted, sample.tall)
        )

    usable = spectrum.cached(("pilot", False), lambda: streamed.take_pilot(sample, False)).usable
    if usable.mean() < 0.5 or usable.sum() < 2 * plan.rank + 2:
        return None
    rank = plan.rank
    if plan.counting and min(sample.nobs, sample.nvars) > SIMULATED_SIDE:
        # A factor too weak to show in the pilot is too weak to disturb weights or clipping. So
        # one pass serves every step of a count.
        key = ("strong", replace(plan, rank=0))
        rank = spectrum.cached(key, lambda: _count_strong(lambda count: pilot_model(count)[1]))
    key = ("pass", replace(plan, rank=rank))
    done = spectrum.cached(key, lambda: streamed.run_pass(sample, *pilot_model(rank)))
    return (_tall if sample.tall else _wide)(sample, done, plan)


def _count_strong(model_at: Callable[[int], Model]) -> int:
    """Fit the factors above the widest gap and look again, since they distort the rest."""
    count = 0
    while True:
        residuals = model_at(count).fit.residuals
        values = np.maximum(np.linalg.eigvalsh(short_gram(residuals))[::-1], 1e-12)
        edge = (len(residuals) ** -0.5 + residuals.shape[1] ** -0.5) ** 2
        above = values > 1.5 * edge * np.cumsum(values[::-1])[::-1]
        strong = np.cumprod(above[: min(len(values) // 4, _MOST_PILOT_FACTORS) - count]).sum()
        if not strong:
            return count
        count += 1 + int(np.argmax(values[:strong] / values[1 : strong + 1]))


def _tall(sample: Sample, done: streamed.Pass, plan: Plan) -> AsymptoticNoise:
    assert isinstance(done.cleaner, streamed.RowCleaner)
    units = done.cleaner.margins.unit
    fixed = (units.min() / units)[:, None][:, : int(plan.fixed_row_sums)]
    gram, basis, scales = equalize(done.gram, plan.rank, fixed, done.nrows)
    return AsymptoticNoise(
        *(gram, basis, done.nrows - plan.rank, sample.nvars - basis.shape[1], True, done.texture),
        lambda count: top_eigenpairs(gram, count)[1],
        lambda: (basis, scales * units / np.sqrt(done.nrows)),
        *(done.model.treatment, done.band),
    )


def _wide(sample: Sample, done: streamed.Pass, plan: Plan) -> AsymptoticNoise:
    design = done.model.problem.design * done.model.fit.weights[:, None]
    if plan.independent_rows:
        gram, scales = deflate(done.gram, orthonormal(design)), np.ones(len(design))
        basis = np.hstack([orthonormal(design), top_eigenpairs(gram, plan.rank)[1]])
        gram = deflate(gram, basis)
    else:
        gram, basis, scales = equalize(done.gram, plan.rank, design, sample.nvars, least=0.7)

    def columns_along(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        products, units = streamed.project_columns(sample, done, vectors / scales[:, None])
        return products / np.maximum(np.linalg.norm(products, axis=0), 1e-300), units

    width = band_width(sample.nobs, done.model.treatment.memory_order)
    return AsymptoticNoise(
        *(gram, basis, done.nrows - plan.rank, sample.nvars - plan.rank, False, done.texture),
        lambda count: columns_along(top_eigenpairs(gram, count)[1])[0],
        lambda: columns_along(basis[:, basis.shape[1] - plan.rank :]),
        *(done.model.treatment, _wide_band(gram, basis, width)),
    )
