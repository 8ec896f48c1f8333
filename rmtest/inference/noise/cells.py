"""Normalise a table that is in memory, until what is left is noise of a known kind."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from rmtest.inference.noise.factors import FactorFit, FactorProblem
from rmtest.inference.noise.gaps import row_fit, row_residuals
from rmtest.inference.noise.lattice import RowFilter, bridge_gaps, fit_filter
from rmtest.inference.noise.margins import (
    Margins,
    clip,
    normal_scores,
    observed_cells,
    robust_margins,
)
from rmtest.inference.noise.memory import find_memory
from rmtest.inference.noise.row_scale import rows_share_scale
from rmtest.inference.noise.shuffles import single
from rmtest.inference.noise.treatment import Treatment
from rmtest.tools.linalg import adjoint, sum_squares, without_columns


@dataclass(frozen=True)
class Plan:
    """What a test asks of the normalisation.

    `independent_rows` leaves memory and a shared scale in place, for a test that should detect
    them. `fixed_row_sums` sets aside the direction along which the rows cannot vary.
    `bounded` data, such as genotypes, is not clipped. Rows that are not `ordered` cannot have
    memory. `pooled_filter` gives all columns one filter, and `counting` says that other ranks
    will be asked for too.
    """

    rank: int = 0
    independent_rows: bool = False
    fixed_row_sums: bool = False
    bounded: bool = False
    ordered: bool = True
    pooled_filter: bool = False
    counting: bool = field(default=False, compare=False)


@dataclass(frozen=True, eq=False)
class Residuals:
    """Normalised residuals, with the row and column directions that were removed from them."""

    values: np.ndarray
    observed: np.ndarray | None
    row_basis: np.ndarray
    column_basis: np.ndarray
    scales: np.ndarray
    treatment: Treatment
    exchangeable: bool = False
    filtered_by_row: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted normalisation, with all that is needed to extend it to more rows or columns."""

    margins: Margins
    level: np.ndarray
    problem: FactorProblem
    fit: FactorFit
    row_filter: RowFilter | None
    plan: Plan

    @property
    def treatment(self) -> Treatment:
        order = None if self.row_filter is None else self.row_filter.order
        return Treatment(False, bool(self.fit.rows_scaled), order, self.plan.fixed_row_sums)


def normalize(values: np.ndarray, design: np.ndarray, plan: Plan) -> Residuals:
    """Normal scores where permuting them is an exact null; otherwise a robust linear fit."""
    observed = observed_cells(values)
    scale_rows = None
    if _can_rank(values, design, plan):
        scores = normal_scores(values)
        plain = plan.independent_rows
        if plain or not plan.ordered or not find_memory(scores, design).found:
            scale_rows = not plain and rows_share_scale(scores, observed)
            if not scale_rows:
                none, ones = np.empty((values.shape[1], 0)), np.ones(values.shape[1])
                return Residuals(scores, observed, design, none, ones, Treatment(True), True)
    model = fit_model(values, design, plan, scale_rows)
    fit = model.fit
    return Residuals(
        *(fit.residuals, model.problem.observed, fit.row_basis, fit.column_basis),
        *(fit.scales * model.margins.unit, model.treatment, plan.independent_rows),
        filtered_by_row=model.row_filter is not None and model.row_filter.varies_by_row,
    )


def fit_model(
    values: np.ndarray, design: np.ndarray, plan: Plan, scale_rows: bool | None = None
) -> Model:
    """Fit the factors, and again on filtered rows if their residuals have memory.

    A `scale_rows` that is already known means that memory has been ruled out too.
    """
    margins = robust_margins(values)
    if plan.bounded:
        margins = margins._replace(least_limit=np.full(values.shape[1], np.inf))
    fixed = (margins.unit.min() / margins.unit)[:, None][:, : int(plan.fixed_row_sums)]
    raw = FactorProblem(
        margins.apply(values), observed_cells(values), design, fixed, margins.least_limit
    )
    scale_rows = False if plan.independent_rows else scale_rows
    fit = raw.fit(plan.rank, scale_rows)
    unordered = scale_rows is not None or not plan.ordered
    memory = None if unordered else find_memory(fit.residuals, fit.row_basis)
    if memory is None or not memory.found:
        return Model(margins, np.average(fit.fitted, 0, fit.weights**2), raw, fit, None, plan)

    # Unfiltered, slow noise can outweigh a weak factor; so with factors the filter is fitted twice.
    scales, smooth = fit.scales, memory.smooth
    centred = replace(raw, fixed=fixed[:, :0]).fit(0, False) if fit.column_basis.size else fit
    level = without_design(raw, centred.fitted)
    for _ in range(2 if plan.rank else 1):
        problem, row_filter = filter_rows(
            level, scales, fit.column_basis, _noise_shares(fit), smooth, plan.pooled_filter
        )
        fit = problem.fit(plan.rank, True if row_filter.varies_by_row else None)
        scales = fit.scales
    return Model(margins, centred.fitted.mean(axis=0), problem, fit, row_filter, plan)


def _noise_shares(fit: FactorFit) -> np.ndarray:
    """The share of each factor's length that one direction of pure noise would have."""
    scores = (fit.fitted / fit.scales) @ fit.column_basis
    scores = (scores - np.average(scores, 0, fit.weights**2)) * fit.weights[:, None]
    n_columns = len(fit.scales)
    return np.sqrt(n_columns / np.maximum(sum_squares(scores, 0), n_columns))


def without_design(problem: FactorProblem, fitted: np.ndarray) -> FactorProblem:
    """The same problem, with `fitted` taken from its values."""
    values = problem.values - fitted
    return replace(
        problem, values=values if problem.observed is None else values * problem.observed
    )


def filter_rows(
    level: FactorProblem,
    scales: np.ndarray,
    column_basis: np.ndarray,
    noise_shares: np.ndarray | None = None,
    smooth: np.ndarray | None = None,
    pooled: bool = False,
    is_block: bool = False,
) -> tuple[FactorProblem, RowFilter]:
    """Fit a filter to what centred values leave off `column_basis`, and apply it to them.

    A block of a larger table has a mean of its own, which must not pass for memory.
    """
    values, observed = level.values / scales, level.observed
    errors = row_residuals(values, observed, column_basis)
    if observed is not None:
        bridged = bridge_gaps(errors, observed)
        values = np.where(observed, values, row_fit(values, observed, column_basis) + bridged)
        errors = bridged
    if noise_shares is not None:
        # Removing a factor takes the noise along it too, and would leave a dent in its spectrum.
        errors = errors + (values @ column_basis * noise_shares) @ adjoint(column_basis)
    if smooth is not None:
        errors = without_columns(errors, smooth)
    pooled = pooled or column_basis.shape[1] > 0
    size = np.quantile(np.abs(errors[:: 1 + len(errors) // 300]), 0.9, axis=0)
    limit = np.maximum(np.where(size > 0, 2 * size, np.inf), level.least_limit / scales)
    errors = clip(errors.copy(), limit)
    errors = single(errors - errors.mean(axis=0)) if is_block else errors
    row_filter = fit_filter(errors, by_column=not pooled)
    filtered = row_filter.apply(values * scales, pooled)
    if observed is not None:
        observed = observed[1:]
        filtered *= observed
    design = row_filter.apply(level.design, pooled=True)
    return replace(level, values=filtered, observed=observed, design=design), row_filter


def _can_rank(values: np.ndarray, design: np.ndarray, plan: Plan) -> bool:
    """Ranks would bend factors, regressors and constraints, which are all linear."""
    only_mean = design.shape[1] == 1 and np.ptp(design.real) < 1e-12
    return only_mean and not (plan.rank or plan.fixed_row_sums or np.iscomplexobj(values))
