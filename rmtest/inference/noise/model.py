"""The default method's view of a sample: what is set aside or known, and each step's noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rmtest.inference.calibration import Calibrated, Resampling
from rmtest.inference.margins import Margins, in_units, robust_margins, unit_columns
from rmtest.inference.noise import constants
from rmtest.inference.noise.constraints import find_constraints
from rmtest.inference.noise.draws import Permutations, SignFlips, left_over
from rmtest.inference.noise.factors import with_factors
from rmtest.inference.noise.markers import markers_as_rows
from rmtest.inference.noise.normalize import Normalized, Problem, refilled
from rmtest.inference.noise.null import Noise
from rmtest.inference.noise.prewhiten import Filter
from rmtest.inference.noise.repeats import distinct_rows
from rmtest.inference.noise.treatment import Treatment
from rmtest.inference.noise.trends import trending_columns
from rmtest.inference.shuffles import canonical_columns, single
from rmtest.spectrum import Spectrum
from rmtest.spectrum.sample import Sample
from rmtest.tools.blocks import Block, BlockTable
from rmtest.tools.lazy import is_one_block, load, spaced_rows
from rmtest.tools.linalg import orthonormal, top_eigenpairs, without_rows
from rmtest.tools.progress import working

_KEPT_CELLS = 5_000_000


@dataclass(frozen=True)
class Assumptions:
    """What a test takes the noise to be.

    Rows that are not `ordered` cannot be serially dependent. With `linked_markers` the columns
    can. `independent_rows` leaves serial dependence and common volatility in place, for a test
    that should detect them, and `gaussian` also leaves the tails. A test of whether columns are
    related `keeps_columns` that are computed from others.
    """

    ordered: bool = True
    linked_markers: bool = False
    independent_rows: bool = False
    gaussian: bool = False
    keeps_columns: bool = False


@dataclass(frozen=True, eq=False)
class Step:
    """The normalisation with some number of factors, and the noise that it leaves.

    `rows` are the positions of the rows that it used. `trending` marks the columns that are left
    with a trend or a cycle of their own.
    """

    normalized: Normalized
    treatment: Treatment
    rows: np.ndarray
    trending: np.ndarray
    noise_of: Callable[[Step], Noise]

    @cached_property
    def noise(self) -> Noise:
        return self.noise_of(self)


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The table that is tested holds the cells of `tested` at `rows` and `columns`, in `margins`.

    `tested` is the sample itself or, for linked markers, its transpose.
    """

    sample: Sample
    tested: Sample
    assumptions: Assumptions
    problem: Problem
    rows: np.ndarray
    columns: np.ndarray
    margins: Margins
    found: Treatment
    _steps: dict[int, Step] = field(default_factory=dict, init=False)
    _outcomes: dict[Hashable, Calibrated] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, spectrum: Spectrum, assumptions: Assumptions) -> NoiseModel:
        """The model of a spectrum's rows, made once for all the tests that ask."""
        sample = spectrum.sample
        assert sample is not None
        return spectrum.cached(assumptions, lambda: _prepare(sample, assumptions))

    @property
    def units(self) -> np.ndarray:
        return self.margins.unit

    @property
    def most_factors(self) -> int:
        (n_rows, n_columns), problem = self.problem.table.shape, self.problem
        return most_factors(n_rows - problem.regressors.shape[1], n_columns, problem.known.shape[1])

    def step(self, rank: int) -> Step:
        """Fit `rank` factors. The result does not depend on what was fitted before."""
        if rank not in self._steps:
            # Each step holds a table or two. The first and the highest are always kept.
            highest = max([rank, *self._steps])
            room = max(_KEPT_CELLS // math.prod(self.problem.table.shape), 1)
            for old in [old for old in self._steps if 0 < old < highest][:-room]:
                del self._steps[old]
            with working(f"fitting {rank} factor(s)" if rank else "normalising"):
                self._steps[rank] = self._step(self.problem, self.rows, rank)
        return self._steps[rank]

    def largest(self, rank: int, resampling: Resampling) -> Calibrated:
        """Test the largest eigenvalue that `rank` factors leave, once for all who share a seed."""
        if rank:
            resampling = replace(resampling, most_draws=constants.LATER_DRAWS)
        if not isinstance(resampling.rng, int):
            return self.step(rank).noise.largest(resampling)
        key = rank, resampling.rng, resampling.n_resamples
        if key not in self._outcomes:
            self._outcomes[key] = self.step(rank).noise.largest(resampling)
        return self._outcomes[key]

    def directions(self, count: int) -> np.ndarray:
        """The normalised table's leading right singular vectors, with a row for each variable."""
        table, fit = self.step(0).normalized.table, self.step(0).normalized.fit
        gram = self.step(0).noise.residuals.gram
        fit = with_factors(table, fit, top_eigenpairs(gram, min(count, len(gram)))[1])
        vectors = np.zeros((self.sample.nvars, count), fit.loadings.dtype)
        scales = fit.scales * np.sign(self.units)
        vectors[self.columns, : fit.rank] = fit.loadings[:, fit.factors] / scales[:, None]
        return unit_columns(vectors)

    def loadings(self, rank: int) -> np.ndarray:
        """The loadings of `rank` factors on the tested columns, in a multiple of their units."""
        fit, units = self.step(rank).normalized.fit, self.units[:, None] / np.abs(self.units).max()
        # The fit cannot tell how much of a known loading a factor holds; the data holds none.
        return without_rows(
            fit.loadings[:, fit.factors] * units, orthonormal(self.problem.known * units)
        )

    def outlying_rows(self, rank: int) -> np.ndarray:
        """The positions of the sample's rows whose noise is many times the usual."""
        step, weights = self.step(rank), self.step(rank).normalized.fit.weights
        outlying = weights * constants.OUTLYING < np.median(weights)
        return step.rows[:0] if self.found.linked_markers else step.rows[outlying]

    def _step(self, problem: Problem, rows: np.ndarray, rank: int, stride: int = 1) -> Step:
        normalized = problem.normalize(rank)
        apart = slice(None, None, normalized.stride)
        spare = len(rows[apart]) - problem.regressors.shape[1] - 2 * rank - 2
        if normalized.stride > stride == 1 and spare > 0:
            table = _table(self.tested, rows[apart], self.columns, self.margins)
            thinned = replace(problem, table=table, regressors=problem.regressors[apart])
            return self._step(thinned, rows[apart], rank, normalized.stride)
        trending = np.zeros(len(self.columns), bool)
        if problem.is_series:
            trending = trending_columns(normalized.table, normalized.fit, normalized.order > 0)
        differenced = normalized.walks is not None
        named = self.columns[normalized.walks if differenced else trending]
        treatment = replace(
            self.found,
            shared_scale=normalized.fit.reliability > constants.TOLERANCE + 2 * len(rows) ** -0.5,
            memory_order=None if differenced else normalized.order or None,
            differenced=differenced,
            stride=stride,
            trending_columns=tuple(self.sample.columns[np.sort(named)].tolist()),
            slow_components=problem.rows_drift and not (normalized.order or trending.any()),
        )
        # A copy holds no steps, so no cycle keeps their tables in memory.
        return Step(normalized, treatment, rows, trending, replace(self)._noise)

    def _noise(self, step: Step) -> Noise:
        fit, table = step.normalized.fit, refilled(step.normalized)
        dependent = bool(step.treatment.serially_dependent or self.found.n_groups)
        # Differences lose the constant, but their columns' means still err more than draws show.
        drift = fit.weights[:, None] * np.ones(min(step.normalized.order, 1))
        misfit = constants.MISFIT * len(fit.fitted_loadings) / table.counts[True].mean() ** 2
        return Noise(
            table=table,
            row_basis=orthonormal(np.hstack([fit.row_directions, drift])),
            column_basis=orthonormal(fit.column_directions),
            redraw=self._redraw(table, step.normalized, step.trending),
            independent=not (dependent or step.trending.any() or self.assumptions.independent_rows),
            misfit=misfit if dependent else 0,
        )

    def _redraw(
        self, table: BlockTable, normalized: Normalized, trending: np.ndarray
    ) -> SignFlips | Permutations:
        (n_rows, n_columns), groups = table.shape, self.sample.groups
        rows, columns, source = np.arange(n_rows), np.arange(n_columns), "random sign flips"
        if self.problem.groups is not None:
            return SignFlips(self.problem.groups, columns, f"{source} of whole groups", trending)
        if self.assumptions.independent_rows:
            return Permutations()
        if groups is not None:
            columns, source = groups[self.columns], f"{source} of whole groups"
        if not (normalized.order and isinstance(used := normalized.whitening, Filter)):
            return SignFlips(rows, columns, source, trending)
        # A wild row echoes a season later, so there a run holds the rows of one season.
        cycles, seasons = np.divmod(rows, period := used.period)
        runs = cycles // round(n_rows**constants.RUN_POWER) * period + seasons
        rest = left_over(table, used.order, trending)
        return SignFlips(runs, columns, f"{source} in runs of rows", trending, rest)


def most_factors(dof: int, nvars: int, known: int = 0) -> int:
    """How many factors, beside `known` ones, leave something to test (Ledermann's bound)."""
    ranks = np.arange(1, min(dof, nvars - known))
    return int(
        (((nvars - ranks - known) ** 2 > nvars + ranks + known) & (2 * ranks + 2 < dof)).sum()
    )


def _prepare(sample: Sample, assumptions: Assumptions) -> NoiseModel:
    """Set aside repeated rows and computed columns, and put the rest in robust units."""
    groups, linked = sample.groups, assumptions.linked_markers
    tested = markers_as_rows(sample) if linked else sample
    rows, computed = np.arange(tested.nobs), np.empty(0, int)
    known = sample.design.conj() if linked else np.empty((sample.nvars, 0))
    if not (linked or assumptions.gaussian):
        if not assumptions.keeps_columns:
            computed, known = find_constraints(sample.given, sample.sd)
        if not assumptions.independent_rows:
            rows = distinct_rows(sample, mixed=assumptions.keeps_columns)
    found = Treatment(
        rows_weighted=not assumptions.independent_rows,
        fixed_row_sums=known.size > 0 and not linked,
        computed_columns=tuple(sample.columns[computed].tolist()),
        linked_markers=linked,
        n_repeats=tested.nobs - len(rows),
        n_groups=0 if groups is None else int(groups.max()) + 1,
    )
    row_groups = None if linked else groups
    if row_groups is not None:
        rows = rows[np.argsort(row_groups[rows], kind="stable")]
    columns, margins = _columns(tested, rows, computed)
    units = margins.unit
    kind = complex if tested.beta == 2 else float
    problem = Problem(
        table=_table(tested, rows, columns, margins),
        regressors=tested.design[rows].astype(kind),
        known=(known[columns] * (np.abs(units).min() / units)[:, None]).astype(kind),
        groups=None if row_groups is None else row_groups[rows],
        ordered=(linked or assumptions.ordered) and not assumptions.independent_rows,
        in_time=not linked,
        weighs_rows=not assumptions.independent_rows,
        winsorises=not assumptions.gaussian,
    )
    return NoiseModel(sample, tested, assumptions, problem, rows, columns, margins, found)


def _columns(sample: Sample, rows: np.ndarray, left_out: np.ndarray) -> tuple[np.ndarray, Margins]:
    """The positions of the columns to test, and starting values for their centres and scales."""
    start = spaced_rows(sample.values, constants.START_ROWS, rows)
    margins = robust_margins(start, sample.mean, sample.sd)
    # One seed then gives the same draws for any order, sign or units of the columns.
    columns, signs = canonical_columns(margins.apply(start))
    if not is_one_block(sample.values.shape):
        columns = np.arange(sample.nvars)
    columns = columns[~np.isin(columns, left_out)]
    return columns, Margins(margins.centre[columns], (margins.unit * signs)[columns])


def _table(sample: Sample, rows: np.ndarray, columns: np.ndarray, margins: Margins) -> BlockTable:
    values, (centre, unit) = sample.values, margins
    values = load(values) if is_one_block(values.shape) else values
    if not np.array_equal(rows, np.arange(sample.nobs)):
        values = values[rows]
    if not np.array_equal(columns, np.arange(sample.nvars)):
        values = values[:, columns]

    def convert(block: Block) -> np.ndarray:
        return single(in_units(block.values, centre[block.columns], unit[block.columns]))

    return BlockTable.of(values, not sample.n_missing, convert)
