"""Normalise a large table in one pass, in memory or on Dask.

The model is fitted to a pilot: a few stretches of the longer side. The pass extends it block by
block, and adds up a Gram matrix that still holds the factors. They are fitted to that matrix, so
the pilot's errors reach only the weights and the clipping.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rmtest.inference.noise.cells import Model, Plan, filter_rows, fit_model
from rmtest.inference.noise.factors import MOST_WEIGHT, FactorProblem
from rmtest.inference.noise.gaps import refill, row_fit, row_residuals
from rmtest.inference.noise.lattice import bridge_gaps
from rmtest.inference.noise.margins import Margins, clip, observed_cells, robust_margins
from rmtest.inference.noise.memory import row_products
from rmtest.inference.noise.resampled import band_width
from rmtest.inference.noise.row_scale import RowEnergy, Shrinkage
from rmtest.inference.noise.texture import Texture
from rmtest.spectrum.sample import Sample
from rmtest.tools.lazy import Parts, load
from rmtest.tools.linalg import adjoint, orthonormal, squared, sum_squares, without_rows

_PILOT_CELLS = 200_000
# With gaps, the pilot's loadings fill the missing cells, so they must be far more precise.
_PILOT_CELLS_WITH_GAPS = 10_000_000
_LEAST_PILOT = 200
_STRETCHES = 5
_LIGHT_KURTOSIS = 5.0


class Cleaned(NamedTuple):
    """A block with weighted rows and clipped noise, that noise, and the weighted design."""

    values: np.ndarray
    errors: np.ndarray
    design: np.ndarray
    scales: np.ndarray


class Pilot(NamedTuple):
    """Some rows of a tall table, or some columns of a wide one. `usable` marks those that vary."""

    values: np.ndarray
    design: np.ndarray
    usable: np.ndarray


def take_pilot(sample: Sample, filling: bool) -> Pilot:
    """Load evenly spaced stretches of the longer side; more if they will be `filling` gaps."""
    short, long = sorted((sample.nobs, sample.nvars))
    cells = _PILOT_CELLS_WITH_GAPS if filling else _PILOT_CELLS
    length = max(cells // short, _LEAST_PILOT) // _STRETCHES
    if length * _STRETCHES >= long:
        spans = [slice(None)]
    else:
        starts = np.linspace(0, long - length, _STRETCHES).astype(int)
        spans = [slice(start, start + length) for start in starts]
    if sample.tall:
        values = np.vstack([load(sample.values[span]) for span in spans])
        design = np.vstack([sample.design[span] for span in spans])
    else:
        values, design = np.hstack([load(sample.values[:, span]) for span in spans]), sample.design
    first = values[np.isnan(values).argmin(axis=0), np.arange(values.shape[1])]
    usable = (np.abs(values - first) > 0).any(axis=0)
    return Pilot(values if usable.all() else values[:, usable], design, usable)


def fit_pilot(pilot: Pilot, plan: Plan, tall: bool) -> Model:
    """The normalisation of the pilot."""
    return fit_model(pilot.values, pilot.design, replace(plan, pooled_filter=not tall))


@dataclass(frozen=True, eq=False)
class RowCleaner:
    """The pilot's model of the columns, for blocks of rows."""

    margins: Margins
    design: np.ndarray
    basis: np.ndarray
    energy: RowEnergy
    typical: np.ndarray
    ceiling: float
    most_weight: float
    shrinkage: Shrinkage
    filtered: bool
    has_gaps: bool
    share: np.ndarray

    @classmethod
    def from_pilot(cls, sample: Sample, pilot: Pilot, model: Model) -> RowCleaner:
        fit, problem = model.fit, model.problem

        def widen(values: np.ndarray, fallback: np.ndarray | float) -> np.ndarray:
            """A column too sparse to vary in the pilot is only standardised."""
            full = np.zeros((sample.nvars, *values.shape[1:]), values.dtype) + fallback
            full[pilot.usable] = values
            return full

        errors = problem.errors(fit)
        clipped = clip(errors * fit.weights[:, None], fit.limit)
        energy = RowEnergy.fit(clipped, fit.limit, problem.observed)
        # Rows that share no scale stay as they are, unless wilder than any in the pilot.
        ceiling, most = 1.2 * float(energy.of(clipped, problem.observed).max()), 1.0
        shrinkage = Shrinkage()
        if fit.rows_scaled:
            shrinkage = problem.shrinkage(errors, fit.weights, fit.limit)
            ceiling, most = 1.0, MOST_WEIGHT * float(np.quantile(fit.weights, 0.25))
        if model.plan.independent_rows:
            ceiling = np.inf
        margins = Margins(
            widen(model.margins.centre + model.level * model.margins.unit, sample.mean),
            widen(model.margins.unit * fit.scales, sample.sd),
            widen(model.margins.least_limit / fit.scales, np.inf),
        )
        return cls(
            margins=margins,
            design=sample.design,
            basis=widen(fit.column_basis, 0.0),
            energy=RowEnergy(
                widen(fit.limit, np.inf), widen(energy.tilt, 0.0), widen(energy.expected, 1)
            ),
            typical=widen(np.abs(errors).mean(axis=0), 0.5),
            ceiling=ceiling,
            most_weight=most,
            shrinkage=shrinkage,
            filtered=model.row_filter is not None,
            has_gaps=sample.n_missing > 0,
            share=sample.count / sample.nobs,
        )

    def __call__(self, block: np.ndarray, span: slice) -> Cleaned:
        observed = observed_cells(block) if self.has_gaps else None
        values, design = self.margins.apply(block, self.has_gaps), self.design[span]
        if self.filtered:
            values, observed, design = self._filter(values, observed, design)
        errors = row_residuals(values, observed, self.basis)
        fitted = None
        if self.basis.size:
            fitted = values - errors
            if observed is not None:
                fitted = np.where(observed, fitted, row_fit(values, observed, self.basis))
        weights = self._weights(errors, observed)
        if (weights != 1).any():
            errors *= weights[:, None]
            fitted = None if fitted is None else fitted * weights[:, None]
        clip(errors, self.energy.limit)
        if observed is not None and self.basis.size:
            refill(errors, observed, self.basis, self.share, span.start)
        cleaned = errors if fitted is None else np.add(fitted, errors, out=fitted)
        return Cleaned(cleaned, errors, design * weights[:, None], self.margins.unit)

    def _weights(self, errors: np.ndarray, observed: np.ndarray | None) -> np.ndarray:
        weights = np.ones(len(errors))
        if np.isinf(self.ceiling):
            return weights
        if self.most_weight != 1:
            # Unclipped lengths come so close that one step is enough, unless tails are heavy.
            trust, typical = self.shrinkage
            count = errors.shape[1] if observed is None else observed.sum(axis=1).clip(1)
            energy = trust * sum_squares(errors, 1) / count + (1 - trust) / typical**2
            weights = np.minimum(np.maximum(energy, 1e-100) ** -0.5, self.most_weight)
        target = np.full(len(errors), self.ceiling)
        limits = self.most_weight, self.shrinkage
        first = self.energy.weights(errors, observed, weights, target, *limits)
        again = np.flatnonzero(first > 1.1 * weights)
        seen = None if observed is None else observed[again]
        for _ in range(2):
            first[again] = self.energy.weights(
                errors[again], seen, first[again], target[again], *limits
            )
        return first

    def _filter(
        self, values: np.ndarray, observed: np.ndarray | None, design: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Each block has its own filter: linkage differs along the genome."""
        values = np.ascontiguousarray(values)
        level = FactorProblem(values, observed, design, self.basis[:, :0], self.margins.least_limit)
        problem, _ = filter_rows(level, np.ones(values.shape[1]), self.basis, is_block=True)
        errors = row_residuals(problem.values, problem.observed, self.basis)
        gain = self.typical / np.maximum(np.abs(errors).mean(axis=0), 1e-3 * self.typical)
        common = np.median(gain)
        values = problem.values * (common if self.basis.size else gain)
        return values, problem.observed, problem.design * common


@dataclass(frozen=True, eq=False)
class ColumnCleaner:
    """The pilot's model of the rows, for blocks of columns."""

    model: Model
    mean: np.ndarray
    sd: np.ndarray
    has_gaps: bool

    def __call__(self, block: np.ndarray, span: slice) -> Cleaned:
        fit = self.model.fit
        weights = fit.weights[:, None]
        design = self.model.problem.design * weights
        if self.has_gaps or self.model.row_filter is not None:
            values, errors, scales = self._robustly(block)
            return Cleaned(values, errors, design, scales)
        values = block - self.mean[span]
        values /= self.sd[span]
        if fit.rows_scaled:
            values *= weights
        errors = without_rows(values, fit.row_basis)
        magnitudes = squared(errors)
        variances = np.maximum(magnitudes.mean(axis=0), 1e-300)
        heavy = sum_squares(magnitudes, 0) > _LIGHT_KURTOSIS * len(values) * variances**2
        scales = np.sqrt(variances * len(values) / (len(values) - fit.row_basis.shape[1]))
        values /= scales
        errors /= scales
        scales *= self.sd[span]
        if heavy.any():
            values[:, heavy], errors[:, heavy], scales[heavy] = self._robustly(block[:, heavy])
        return Cleaned(values, errors, design, scales)

    def _robustly(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        model, margins, observed = self.model, robust_margins(block), observed_cells(block)
        values, weights = margins.apply(block), model.fit.weights
        if model.row_filter is not None:
            values = values if observed is None else bridge_gaps(values, observed)
            values = model.row_filter.apply(values, pooled=True)
            observed = None if observed is None else observed[1:]
        design = model.fit.row_basis / weights[:, None]
        none = np.empty((block.shape[1], 0))
        problem = FactorProblem(values, observed, design, none, margins.least_limit)
        fit = problem.fit(0, False, weights)
        cleaned = fit.fitted * (weights[:, None] / fit.scales) + fit.residuals
        return cleaned, fit.residuals, fit.scales * margins.unit


class Pass(NamedTuple):
    """The Gram matrix of the cleaned table, with its texture and its `band_energy`."""

    gram: np.ndarray
    texture: Texture
    band: float
    nrows: int
    cleaner: RowCleaner | ColumnCleaner
    model: Model


def run_pass(sample: Sample, pilot: Pilot, model: Model) -> Pass:
    """Clean every block, and add up what the tests need."""
    tall = sample.tall
    cleaner: RowCleaner | ColumnCleaner
    if tall:
        cleaner = RowCleaner.from_pilot(sample, pilot, model)
    else:
        cleaner = ColumnCleaner(model, sample.mean, sample.sd, sample.n_missing > 0)
    width = band_width(sample.nobs, model.treatment.memory_order)

    def visit(block: np.ndarray, span: slice) -> Parts:
        values, errors, design, _ = cleaner(block, span)
        totals, pieces = Texture.parts(errors, tall, width)
        if not tall:
            return [values @ adjoint(values), *totals], pieces
        band = 2 * sum(squared(row_products(errors, errors, lag + 1)).sum() for lag in range(width))
        products = [
            adjoint(a) @ b for a, b in [(values, values), (design, values), (design, design)]
        ]
        return [*products, band, *totals], pieces

    totals, pieces = sample.sweep(visit)
    if not tall:
        nrows = len(model.problem.design) - orthonormal(model.problem.design).shape[1]
        texture = Texture.from_parts(totals[1:], pieces, tall)
        return Pass(totals[0], texture, 0.0, nrows, cleaner, model)
    gram, across, design, band = totals[:4]
    gram -= adjoint(across) @ (np.linalg.pinv(design, hermitian=True) @ across)
    texture = Texture.from_parts(totals[4:], pieces, tall)
    nrows = len(texture.energies) - sample.design.shape[1]
    return Pass(gram, texture, band / texture.energies.sum() ** 2, nrows, cleaner, model)


def project_columns(
    sample: Sample, done: Pass, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For a wide table: each cleaned column's product with `vectors`, and its noise scale."""
    cleaner = done.cleaner

    def visit(block: np.ndarray, span: slice) -> Parts:
        cleaned = cleaner(block, span)
        return [], [adjoint(cleaned.values) @ vectors, cleaned.scales]

    products, scales = sample.sweep(visit)[1]
    return products, scales
