"""A robust factor model: row weights, a noise scale for each column, and clipped cells.

Only the noise is clipped and everything else is linear, so k factors stay k factors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rmtest.inference.noise.gaps import refill
from rmtest.inference.noise.margins import clip
from rmtest.inference.noise.row_scale import (
    RowEnergy,
    Shrinkage,
    rows_share_scale,
    scale_reliability,
)
from rmtest.tools.linalg import (
    adjoint,
    deflate,
    orthonormal,
    squared,
    sum_squares,
    top_eigenpairs,
    top_singular_vectors,
    without_columns,
    without_rows,
)

#: A quiet row, such as a market holiday, is scaled up at most this far beyond a lively one.
MOST_WEIGHT = 4.0
#: Noise below this share of a column's deviation counts as none.
LEAST_NOISE = 1e-6
_MOST_ITERATIONS = 40
_JOINT_STEP_SIDE = 150


@dataclass(frozen=True, eq=False)
class FactorFit:
    """``residuals`` is ``(values - fitted) * weights[:, None] / scales``, clipped.

    `row_basis` spans the weighted design and then the factor scores. `column_basis` spans any
    fixed direction and then the loadings, in units of the noise.
    """

    residuals: np.ndarray
    fitted: np.ndarray
    weights: np.ndarray
    scales: np.ndarray
    row_basis: np.ndarray
    column_basis: np.ndarray
    limit: np.ndarray
    rows_scaled: bool


@dataclass(frozen=True, eq=False)
class FactorProblem:
    """What to fit: `values` in robust units, on the row directions `design`.

    `fixed` holds loadings that are known beforehand, a column each.
    """

    values: np.ndarray
    observed: np.ndarray | None
    design: np.ndarray
    fixed: np.ndarray
    least_limit: np.ndarray

    def fit(
        self, rank: int, scale_rows: bool | None, weights: np.ndarray | None = None
    ) -> FactorFit:
        """Fit `rank` factors. With `scale_rows` None, rows are weighted if they share a scale."""
        n_rows, n_columns = self.values.shape
        empty = np.empty((0, 0))
        weights = np.ones(n_rows) if weights is None else weights
        fit = FactorFit(
            *(empty, np.zeros_like(self.values), weights, np.ones(n_columns)),
            *(empty, empty, empty, False),
        )
        fit, _ = self._step(fit, 0, False)
        # Wild rows are tamed before the first decomposition, or they would become its factors.
        for _ in range(2):
            fit, step = self._step(fit, 0, scale_rows is not False)
        only_centres = self.design.shape[1] == 1 and not self.fixed.size
        if rank == 0 and scale_rows is not None and only_centres:
            return self._finish(self._step(fit, 0, scale_rows)[0])

        tolerance, weighting = 0.05 / np.sqrt(n_rows), scale_rows is not False
        for iteration in range(_MOST_ITERATIONS):
            previous = fit
            fit, step = self._step(fit, rank, weighting, 1.0 if iteration < 10 else 0.5)
            room = 1 - sum_squares(fit.column_basis, 1)
            error = np.sqrt(np.mean((step * room**2) ** 2))
            if scale_rows is None and (rank == 0 or (iteration and error < 0.1) or iteration > 8):
                weighting = scale_rows = self._shares_scale(fit)
                if not weighting:
                    fit = self._unweighted(fit)
            elif iteration and error < tolerance and self._settled(previous, fit):
                break
        return self._finish(self._step(fit, rank, weighting)[0])

    def errors(self, fit: FactorFit) -> np.ndarray:
        """The residuals in units of the noise, neither weighted nor clipped."""
        errors = self.values - fit.fitted
        errors /= fit.scales
        return errors if self.observed is None else errors * self.observed

    def shrinkage(self, errors: np.ndarray, weights: np.ndarray, limit: np.ndarray) -> Shrinkage:
        """How far the rows' energies tell their scales."""
        trusted = scale_reliability(_unweighted_errors(errors, weights, limit), self.observed)
        return Shrinkage(trusted, float(np.sqrt(np.mean(weights**2))))

    def _step(
        self, fit: FactorFit, rank: int, scale_rows: bool, damping: float = 1.0
    ) -> tuple[FactorFit, np.ndarray]:
        n_rows, n_columns = self.values.shape
        errors, weights, scales = self.errors(fit), fit.weights, fit.scales
        # The more rows there are, the less bias clipping may leave.
        level = max(3.0, 1.2 * (n_rows / n_columns) ** 0.25)
        if self.observed is not None:
            level = level / np.sqrt(np.maximum(self.observed.mean(axis=0), 1 / n_rows))
        limit = np.maximum(level, self.least_limit * np.median(weights) / scales)
        if scale_rows:
            energy = RowEnergy.fit(clip(errors * weights[:, None], limit), limit, self.observed)
            room = np.maximum(1 - sum_squares(fit.row_basis, 1), 0.1)
            most = MOST_WEIGHT * np.quantile(weights, 0.25)
            shrinkage = self.shrinkage(errors, weights, limit)
            target = room / room.mean()
            weights = energy.weights(errors, self.observed, weights, target, most, shrinkage)
        errors *= weights[:, None]
        cleaned = fit.fitted * (weights[:, None] / scales) + self._refilled(
            clip(errors, limit), fit
        )

        design = orthonormal(self.design * weights[:, None])
        fixed = orthonormal(self.fixed / scales[:, None])
        residuals = without_columns(without_rows(cleaned, design), fixed)
        left, right = top_singular_vectors(residuals, rank)
        residuals = without_columns(residuals, right)
        fitted = (cleaned - residuals) * (scales / weights[:, None])
        row_basis, column_basis = np.hstack([design, left]), np.hstack([fixed, right])
        variances = sum_squares(residuals, 0) / (n_rows - row_basis.shape[1])
        step = scale_step(variances, column_basis)
        # A sparse column keeps the scale of its rare cells, not that of the flat rows between.
        jumps = np.where(np.isfinite(self.least_limit), self.least_limit, 0) * np.median(weights)
        least = np.maximum(0.1 * jumps / np.sqrt(n_rows), LEAST_NOISE)
        moved = np.maximum(scales * np.exp(damping * step / 2), least)
        residuals *= scales / moved
        step = 2 * np.log(moved / scales) / damping
        new = FactorFit(
            residuals, fitted, weights, moved, row_basis, column_basis, limit, scale_rows
        )
        return new, step

    @staticmethod
    def _finish(fit: FactorFit) -> FactorFit:
        """Remove the loadings once more after the last rescaling, as is done to a null draw."""
        return replace(fit, residuals=without_columns(fit.residuals, fit.column_basis))

    def _refilled(self, errors: np.ndarray, fit: FactorFit) -> np.ndarray:
        if self.observed is None or not fit.column_basis.size:
            return errors
        # Signs taken from the scores make the refill the same in any order of the columns.
        scores = (fit.fitted / fit.scales) @ fit.column_basis
        keys = np.random.default_rng(0).standard_normal(len(scores)) @ (
            scores - scores.mean(axis=0)
        )
        basis = fit.column_basis * np.where(np.abs(keys) > 1e-6, np.sign(keys.conj()), 1)
        share = np.maximum(self.observed.mean(axis=0), 1 / len(errors))
        return refill(errors, self.observed, basis, share)

    def _settled(self, previous: FactorFit, fit: FactorFit) -> bool:
        """Whether the fit, which fills the missing cells, has stopped moving."""
        change = (fit.fitted - previous.fitted) * (fit.weights[:, None] / fit.scales)
        return bool(squared(change).sum() < 0.02 * np.sqrt(change.size))

    def _shares_scale(self, fit: FactorFit) -> bool:
        errors = _unweighted_errors(self.errors(fit), fit.weights, fit.limit)
        return rows_share_scale(errors, self.observed)

    @staticmethod
    def _unweighted(fit: FactorFit) -> FactorFit:
        scales = fit.scales / np.median(fit.weights)
        return replace(fit, weights=np.ones_like(fit.weights), scales=scales, rows_scaled=False)


def _unweighted_errors(errors: np.ndarray, weights: np.ndarray, limit: np.ndarray) -> np.ndarray:
    clipped = clip(errors * np.median(weights), limit)
    clipped -= clipped.mean(axis=0)
    return clipped


def scale_step(variances: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The change in log noise variances that equalises residuals off `basis` (Fisher scoring)."""
    room = np.maximum(1 - sum_squares(basis, 1), 1e-12)
    misfit = np.log(np.maximum(variances, 1e-300) / room)
    if basis.shape[1] == 0:
        return np.maximum(misfit, -20)
    if len(room) > _JOINT_STEP_SIDE:
        return np.clip(misfit / room, -2, 2)
    information = squared(np.eye(len(room)) - basis @ adjoint(basis))
    information[np.diag_indices_from(information)] += 0.01 * room
    return np.clip(np.linalg.solve(information, room * np.maximum(misfit, -4)), -2, 2)


def equalize(
    gram: np.ndarray, rank: int, fixed: np.ndarray, dof: int, least: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit `rank` factors and a noise variance for each index to a Gram matrix.

    Returns the residual Gram matrix, the basis that was removed (`fixed` first) and the scales.
    No scale falls below `least` times their median.
    """
    total = np.sqrt(np.maximum(gram.diagonal().real, 1e-300))
    scales = np.maximum(total, max(least, LEAST_NOISE) * np.median(total))
    most = 200 if len(gram) <= _JOINT_STEP_SIDE else _MOST_ITERATIONS
    for iteration in range(most):
        known = orthonormal(fixed / scales[:, None])
        scaled = gram / scales
        scaled /= scales[:, None]
        scaled = deflate(scaled, known)
        values, vectors = top_eigenpairs(scaled, rank)
        basis = np.hstack([known, vectors])
        step = scale_step(scaled.diagonal().real - squared(vectors) @ values, basis)
        moved = np.maximum(
            scales * np.exp(step / (2 if iteration < 10 else 4)), LEAST_NOISE * total
        )
        moved = np.maximum(moved, least * np.median(moved))
        room = 1 - sum_squares(basis, 1)
        if np.sqrt(np.mean((np.log(moved / scales) * room**2) ** 2)) < 0.01 / np.sqrt(dof):
            break
        scales = moved
    return scaled - (vectors * values) @ adjoint(vectors) if rank else scaled, basis, scales
