"""The default normalisation, for tests whose null hypothesis leaves the correlations free.

Its factors only keep strong correlation out of the row weights and the filter. They stay in the
table, and all the columns share the weights and the filter, so linear relations stay too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import linalg, special

from rmtest.inference.calibration import edge_scale
from rmtest.inference.margins import robust_margins, unit_columns, winsorise
from rmtest.inference.noise import Assumptions, NoiseModel, Step, Treatment, constants
from rmtest.inference.noise.groups import Demeaning
from rmtest.inference.noise.prewhiten import Filter
from rmtest.spectrum import Spectrum
from rmtest.spectrum.sample import as_sample
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import (
    adjoint,
    orthonormal,
    short_gram,
    squared,
    sum_squares,
    top_eigenpairs,
    top_singular_vectors,
    without_rows,
)

_MOST_FACTORS = 10
_FILL_ROUNDS = 8
_LEADING = 5
_FAR_OUT = 3.0
# Gaussian cells are all but untouched at this many deviations.
_LEAST_LIMIT = 3.0


@dataclass(frozen=True, eq=False)
class Rows:
    """Weighted and prewhitened residuals, with 0 in the cells that are not `observed`.

    They are the given table's rows at `positions`, and `units` take its columns to theirs.
    `design` holds the regressors, weighted and prewhitened alike. `noise` is what `rank` strong
    factors leave.
    """

    values: np.ndarray
    observed: np.ndarray
    noise: np.ndarray
    design: np.ndarray
    weights: np.ndarray
    positions: np.ndarray
    units: np.ndarray
    groups: np.ndarray | None
    rank: int
    treatment: Treatment
    whitening: Filter | Demeaning | None = None
    #: Whether the rows were serially dependent, with the factors or without, or columns wander.
    serial: bool = False

    def alike(self, columns: np.ndarray) -> np.ndarray:
        """Other columns of the given table's rows, prewhitened and weighted as these were."""
        columns = columns[self.positions]
        whitened = columns if self.whitening is None else self.whitening.whiten(columns)
        return whitened * self.weights[:, None]

    def mean_squares(self) -> np.ndarray:
        """Each row's, over the cells that it has and without its weight."""
        squares = squared(self.values / self.weights[:, None])
        return _row_means(squares, self.observed)

    def filled(self, columns: slice = slice(None)) -> np.ndarray:
        """These columns, with the missing cells predicted by their own leading components."""
        values, observed = self.values[:, columns], self.observed[:, columns]
        rank = min(self.rank, values.shape[1] // 3)
        for _ in range(_FILL_ROUNDS if rank and not observed.all() else 0):
            vectors = top_singular_vectors(values, rank)[1]
            values = np.where(observed, values, values @ vectors @ adjoint(vectors))
        return values

    def in_order(self) -> Rows:
        """The same rows in their given order, which groups have changed."""
        return self._take(np.argsort(self.positions))

    def weighted_by(self, columns: slice) -> Rows:
        """The same, with the weights that these columns alone give, unless a row is far out.

        Weights from two skewed sets would correlate them.
        """
        unit = 1 / self.weights[:, None]
        values = np.where(self.observed, self.values * unit, np.nan)[:, columns]
        if values.shape[1] < 2:
            return self
        own, weights = normalised_rows(values, self.design * unit, None, False), self.weights.copy()
        shared = weights[own.positions]
        scaled = own.weights * np.median(shared / own.weights)
        weights[own.positions] = np.minimum(scaled, _FAR_OUT * shared)
        change = weights[:, None] * unit
        return replace(
            self, values=self.values * change, design=self.design * change, weights=weights
        )

    def centred(self) -> Rows:
        """The same, with each column regressed on the design over the cells that it has."""
        if self.observed.all():
            return self
        basis = orthonormal(self.design)
        grams = np.einsum("tj,ta,tb->jab", self.observed, basis.conj(), basis, optimize=True)
        slopes = (
            np.linalg.pinv(grams, constants.PRECISION) @ (self.values.T @ basis.conj())[..., None]
        )
        return replace(self, values=(self.values - basis @ slopes[..., 0].T) * self.observed)

    def exchangeable(self) -> tuple[Rows, np.ndarray]:
        """The same with BLUS residuals, which the regressors have not tied; and the rows kept.

        Each column's are over the cells that it has, since centring ties few cells the more.
        """
        both, observed = np.zeros((2, *self.values.shape), self.values.dtype), self.observed.copy()
        given = np.array([self.values, self.noise])
        patterns = pd.Series([column.tobytes() for column in self.observed.T])
        for columns in patterns.groupby(patterns).indices.values():
            rows = np.flatnonzero(self.observed[:, columns[0]])
            if not len(rows):
                continue
            cells = np.hstack(list(given[:, rows[:, None], columns]))
            residuals, kept = uncorrelated(cells, self.design[rows])
            both[:, rows[kept, None], columns] = np.hsplit(residuals, 2)
            observed[np.delete(rows, kept)[:, None], columns] = False
        kept = np.delete(np.arange(len(observed)), _base_rows(orthonormal(self.design)))
        return replace(self, values=both[0], noise=both[1], observed=observed)._take(kept), kept

    def _take(self, rows: np.ndarray) -> Rows:
        names = ["values", "observed", "noise", "design", "weights", "positions"]
        names += [] if self.groups is None else ["groups"]
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def clusters(self, level: float, samples: np.ndarray | None = None) -> bool:
        """Whether the values or their sizes persist from row to row, within any `samples`."""
        sizes = pd.DataFrame(np.abs(self.values / self.weights[:, None])).where(self.observed)
        sizes -= sizes.groupby(np.zeros(len(sizes)) if samples is None else samples).transform(
            "mean"
        )
        return any(is_persistent(x, level) for x in (self.values, sizes.fillna(0).to_numpy()))

    def runs(self, dependent: bool) -> np.ndarray:
        """A label for each row. Those with different labels are taken to be independent."""
        if self.groups is not None:
            return self.groups
        count = len(self.values)
        return np.arange(count) // (round(count ** (2 / 3) / 2) if dependent else 1)

    def describe(self, runs: np.ndarray) -> str:
        """What the draws act on."""
        if self.groups is not None:
            return "whole groups"
        return "rows" if runs[1] != runs[0] else f"runs of {np.sum(runs == runs[0])} rows"


def normalised_rows(
    values: np.ndarray,
    design: np.ndarray,
    groups: np.ndarray | None,
    ordered: bool,
    sets: Sequence[slice] = (slice(None),),
    stationary: bool = False,
) -> Rows:
    """Normalise residuals on `design`.

    Several `sets` of columns are kept out of each other's cells. So they are prewhitened without
    the factors, which would mix them. Under a `stationary` null hypothesis no column is taken for a
    random walk.
    """
    sample = as_sample(values, groups=groups)
    model = NoiseModel.of(Spectrum.of(sample), Assumptions(ordered=ordered, keeps_columns=True))
    regressors = np.real_if_close(design[sample.rows[model.rows]])
    regressors = regressors.astype(model.problem.regressors.dtype)
    problem = replace(model.problem, regressors=regressors, may_have_walks=not stationary)
    model = replace(model, problem=problem)
    step = strong = _with_strong_factors(model)
    if len(sets) > 1 and strong.normalized.whitening is not None:
        step = model.step(0)
    fit, positions = step.normalized.fit, sample.rows.to_numpy()[step.rows]
    columns = sample.columns.to_numpy()[model.columns]
    units = np.full(values.shape[1], np.inf)
    units[columns] = np.abs(model.units) * fit.scales

    def whole(table: BlockTable) -> np.ndarray:
        """A table in the given order and signs of the columns."""
        joined = np.zeros((len(positions), values.shape[1]), fit.loadings.dtype)
        joined[:, columns] = _joined(table) * np.sign(model.units)
        return joined

    table = step.normalized.table
    regressed = replace(
        fit, scores=fit.scores[:, : fit.n_regressors], loadings=fit.loadings[:, : fit.n_regressors]
    )
    observed = ~np.isnan(values[positions])
    # A cell pulled in towards the factors would be given their correlations.
    errors = whole(table.map(regressed.errors))
    normalized = np.hstack([_winsorised(errors[:, at], observed[:, at]) for at in sets])
    lengths = np.linalg.norm(normalized, axis=0) / math.sqrt(len(positions))
    lengths[lengths == 0] = 1
    return Rows(
        values=normalized / lengths,
        observed=observed,
        noise=whole(table.map(fit.residuals)),
        design=fit.row_directions[:, : design.shape[1]],
        weights=fit.weights,
        positions=positions,
        units=units * lengths,
        groups=None if groups is None else groups[positions],
        rank=strong.normalized.fit.rank,
        # The draws of these tests do not treat single columns apart.
        treatment=replace(step.treatment, trending_columns=(), slow_components=False),
        whitening=step.normalized.whitening,
        serial=any(each.treatment.serially_dependent for each in (strong, model.step(0)))
        or bool(model.step(0).trending.any()),
    )


def plain_rows(values: np.ndarray, design: np.ndarray) -> Rows:
    """The residuals as they are, for the Gaussian methods. A missing cell counts as the mean."""
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    units = np.abs(centred).max(axis=0).clip(1e-300)
    residuals = without_rows(centred / units, orthonormal(design))
    lengths = np.linalg.norm(residuals, axis=0).clip(1e-300) / math.sqrt(len(values))
    return Rows(
        values=residuals / lengths,
        observed=np.full(values.shape, True),
        noise=residuals / lengths,
        design=design,
        weights=np.ones(len(values)),
        positions=np.arange(len(values)),
        units=units * lengths,
        groups=None,
        rank=0,
        treatment=Treatment(),
    )


def given_mean_squares(values: np.ndarray) -> np.ndarray:
    """Each row's mean square, of the cells as given but centred, scaled and winsorised."""
    level = constants.WINSOR_SHARE * values.size**0.25
    squares = squared(winsorise(robust_margins(values).apply(values), level))
    return _row_means(squares, ~np.isnan(values))


def _row_means(squares: np.ndarray, observed: np.ndarray) -> np.ndarray:
    usual = squares.sum(axis=0) / np.maximum(observed.sum(axis=0), 1)
    return squares @ (1 / usual.clip(1e-30)) / np.maximum(observed.sum(axis=1), 1)


def is_persistent(values: np.ndarray, level: float) -> bool:
    """Whether a column or a leading component goes with the row, or the rows, before it.

    The filter is pooled over the columns, so it misses dependence in a few directions.
    """
    values = unit_columns(values - values.mean(axis=0))
    leading = top_singular_vectors(values, min(_LEADING, min(values.shape) // 2))[0]
    series = np.hstack([values, leading])
    lags = range(1, min(constants.LONGEST_LAG, round(math.sqrt(len(series)))) + 1)

    def products(lag: int) -> np.ndarray:
        # Centring leaves each a mean of -1 / n^2.
        return series * np.roll(series, lag, axis=0).conj() + len(series) ** -2

    # Each series at the first lag, and at all the lags together; then each lag over all series.
    total, by_lag = np.zeros_like(series), []
    for lag in lags:
        total += (terms := products(lag))
        by_lag.append(terms.sum(axis=1))
    terms = np.hstack([products(1), total, np.transpose(by_lag)])
    # Half of the level goes to all of them together, which shows a little in many series.
    return _stands_out(terms, level / 2) or _stands_out(total.sum(axis=1)[:, None], level / 2)


def _stands_out(terms: np.ndarray, level: float) -> bool:
    """Whether the sum of some column is positive beyond chance."""
    scores = terms.sum(axis=0).real / np.sqrt(sum_squares(terms, 0) + 1e-30)
    return bool(scores.max() > -special.ndtri(level / len(scores)))


def uncorrelated(residuals: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Theil's BLUS residuals, and the positions of their rows.

    They drop a row for each regressor and stay close to the others, which they make exchangeable.
    """
    basis = orthonormal(design)
    residuals = without_rows(residuals, basis)
    base = _base_rows(basis)
    kept = np.delete(np.arange(len(basis)), base)
    shift = np.linalg.solve(basis[base] + linalg.polar(basis[base])[0], residuals[base])
    return residuals[kept] - basis[kept] @ shift, kept


def _base_rows(basis: np.ndarray) -> np.ndarray:
    """As many rows as an orthonormal `basis` has columns, which determine it best."""
    return linalg.qr(adjoint(basis), mode="r", pivoting=True)[1][: basis.shape[1]]


def _with_strong_factors(model: NoiseModel) -> Step:
    residuals = model.step(0).noise.residuals
    most = min(model.most_factors, _MOST_FACTORS, len(residuals.gram) // 3)
    values = top_eigenpairs(residuals.gram, most)[0]
    sides = np.array([residuals.nrows, residuals.ncolumns]) - np.arange(most)[:, None]
    # Each eigenvalue is set against the noise that the larger ones leave.
    edges = (1 - np.cumsum(values) + values) * [edge_scale(n, p, 1)[0] / n / p for n, p in sides]
    return model.step(int(np.cumprod(values > constants.STRONG * edges).sum()))


def _winsorised(values: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """At the default's limit for a table with no factor."""
    counts = np.maximum(observed.sum(axis=0), 1)
    spread = math.sqrt(math.pi / 2) * np.abs(values).sum(axis=0) / counts
    balance = np.maximum(1 - np.abs(np.sign(values.real).sum(axis=0)) / counts, 1 / counts)
    level = max(constants.WINSOR_SHARE * values.size**0.25, _LEAST_LIMIT)
    limits = level * spread / balance**constants.SKEW_POWER + 1e-30
    if len(values) <= values.shape[1] or (np.abs(values) <= limits).all():
        return winsorise(values, limits)
    # An exact relation must stay one, or the winsorised rows alone would fill its direction.
    sizes, vectors = np.linalg.eigh(short_gram(unit_columns(values)))
    lengths = np.linalg.norm(values, axis=0).clip(1e-30)
    relations = orthonormal(
        vectors[:, sizes < constants.PRECISION / 10] * (limits / lengths)[:, None]
    )
    return (
        adjoint(without_rows(adjoint(winsorise(values / limits, 1)), relations)) * limits * observed
    )


def _joined(table: BlockTable) -> np.ndarray:
    def visit(block: Block) -> Sums:
        return Sums([block.values]) if table.tall else Sums(columns=[block.values.T])

    sums = table.sums(visit)
    return sums.rows[0] if table.tall else sums.columns[0].T
