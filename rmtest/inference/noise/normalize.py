"""Prewhiten and biwhiten a table, and give its residuals back the noise that the fit took."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rmtest.inference.calibration import edge_scale
from rmtest.inference.noise import constants
from rmtest.inference.noise.biwhiten import Biwhitened, biwhiten
from rmtest.inference.noise.factors import Fit, short_gram, with_factors
from rmtest.inference.noise.groups import Demeaning
from rmtest.inference.noise.lattice import Autoregression
from rmtest.inference.noise.prewhiten import Filter, fit_filter
from rmtest.inference.noise.walks import Stretches, few_walks
from rmtest.inference.shuffles import single
from rmtest.tools.blocks import Block, BlockTable, Sums
from rmtest.tools.linalg import add_product, adjoint, squared, sum_squares, top_eigenpairs

# Enough for a fit to show what it leaves.
_FEW_ROUNDS = 3


class Normalized(NamedTuple):
    """The prewhitened table and its fit.

    `order` is that of the filter, and `found` the serial dependence before it. A `stride` above 1
    says that no filter will do, and that rows so far apart are independent. `whitening` is what was
    done to the rows, if anything. `walks` marks the columns for whose sake they were differenced.
    """

    table: BlockTable
    biwhitened: Biwhitened
    order: int = 0
    found: Autoregression | None = None
    stride: int = 1
    whitening: Filter | Demeaning | None = None
    walks: np.ndarray | None = None

    @property
    def fit(self) -> Fit:
        return self.biwhitened.fit


class _Trial(NamedTuple):
    """A filter, the table and fit that it gives, and their Gaussian deviance for each cell."""

    filter: Filter
    table: BlockTable
    done: Biwhitened
    deviance: float


@dataclass(frozen=True, eq=False)
class Problem:
    """A table in robust units, and what is known about it.

    `regressors` are known scores and `known` are known loadings, a column each. Rows may depend on
    those of the same `groups`, by which they are sorted; or else on their neighbours, if `ordered`.
    Only rows `in_time` can have a unit root, overlap, or be sorted into groups.
    """

    table: BlockTable
    regressors: np.ndarray
    known: np.ndarray
    groups: np.ndarray | None
    ordered: bool
    in_time: bool
    weighs_rows: bool
    winsorises: bool
    may_have_walks: bool = True

    def normalize(self, rank: int) -> Normalized:
        """Fit `rank` factors, and again on prewhitened rows if the rest is dependent."""
        done = self._unfiltered(rank) if rank else self._without_factors
        start = replace(done.fit, least_skew=done.fit.skew)
        if self.groups is not None:
            return self._within_groups(start, self.groups)
        found = self._serial_dependence(done.fit) if self.ordered else None
        if found is not None and (walks := self._walks(rank, found)).any():
            return self._differenced(start)._replace(found=found, walks=walks)
        if found is not None and found.order:
            return self._prewhitened(start, found)
        return Normalized(self.table, _settled(self.table, done, rank), 0, found)

    @property
    def unfiltered(self) -> Fit:
        """The fit with no factor, to the rows as they are."""
        return self._without_factors.fit

    @property
    def is_series(self) -> bool:
        """Whether the columns may have trends."""
        return self.ordered and self.in_time and self.groups is None

    @property
    def rows_drift(self) -> bool:
        """Whether neighbouring rows are plainly alike before any factor is fitted."""
        if not self.is_series:
            return False
        found = self._found_without_factors
        return bool(found.order and found.first_lag.real > constants.TOLERANCE)

    @cached_property
    def _without_factors(self) -> Biwhitened:
        return self._unfiltered(0)

    def _unfiltered(self, rank: int) -> Biwhitened:
        return biwhiten(self.table, self.unfiltered if rank else self._start, rank, 2 * _FEW_ROUNDS)

    @cached_property
    def _start(self) -> Fit:
        """A fit with no factor, from weights that tame wild rows before they become factors."""
        (n_rows, n_columns), kind = self.table.shape, self.regressors.dtype
        lengths = np.ones(n_rows)
        if self.weighs_rows:
            lengths = (
                self.table.sums(lambda block: Sums([sum_squares(block.values, 1)])).rows[0] ** 0.5
            )
        usual = 2 * np.quantile(lengths[lengths > 0], 0.75)
        level = constants.WINSOR_SHARE * (n_rows * n_columns) ** 0.25
        fit = Fit(
            scores=self.regressors,
            loadings=np.zeros((n_columns, self.regressors.shape[1]), kind),
            n_regressors=self.regressors.shape[1],
            n_known=0,
            weights=usual / np.maximum(lengths, usual).astype(float),
            scales=np.ones(n_columns),
            level=level if self.winsorises else constants.PRECISION**-2,
            limit=np.full(n_columns, np.inf),
            tilt=np.array([np.zeros(n_columns), np.ones(n_columns)]),
            weighs_rows=self.weighs_rows,
        )
        fit = biwhiten(self.table, fit, 0, rounds=1).fit
        return replace(
            fit,
            scores=np.hstack([fit.scores, self._known_scores()]),
            loadings=np.hstack([fit.loadings, self.known]),
            n_known=self.known.shape[1],
            last_step=0.0,
        )

    def _known_scores(self) -> np.ndarray:
        """Centring spreads a wild cell over its row. If no weight tames that, its median does."""
        if self.weighs_rows or self.known.shape[1] != 1:
            return np.zeros((self.table.shape[0], self.known.shape[1]), self.known.dtype)

        def visit(block: Block) -> Sums:
            ratios = (block.values / self.known[block.columns, 0].conj()).real
            cells = np.ma.array(ratios, mask=block.masked(np.ones_like(ratios)) == 0)
            return Sums([np.ma.median(cells, axis=1).filled(0) * cells.count(axis=1)])

        medians = self.table.sums(visit).rows[0] / np.maximum(self.table.counts[False], 1)
        return medians[:, None].astype(self.known.dtype)

    @cached_property
    def _found_without_factors(self) -> Autoregression:
        return fit_filter(self.table, self.unfiltered, Filter.none(self.table.shape[0]))[1]

    def _is_persistent(self, found: Autoregression) -> bool:
        return self.in_time and found.first_lag.real > constants.PERSISTENT

    def _serial_dependence(self, fit: Fit) -> Autoregression:
        """Sorted groups look like serial dependence too, but only in the leading components."""
        none = Filter.none(self.table.shape[0])
        found = fit_filter(self.table, fit, none)[1] if fit.rank else self._found_without_factors
        if not ((found.order and self.in_time) or self._is_persistent(self._found_without_factors)):
            return found
        rest = fit_filter(self.table, _with_leading(self.table, fit), none)[1]
        if not found.order:
            # The factors have taken the drift, and other components hide what is left of it.
            return rest
        # Weak groups leave a trace beside their components, and one lag may stand out by chance.
        harmless = min(
            2 * np.log(np.prod(self.table.shape)), constants.HARM * self.table.shape[0] / 2
        )
        slight = rest.chi2 < min(harmless, found.chi2 / 4)
        return rest._replace(coefficients=none.coefficients) if slight or not rest.order else found

    @cached_property
    def _stretches(self) -> Stretches:
        return Stretches.of(self.table, self.unfiltered)

    def _walks(self, rank: int, found: Autoregression) -> np.ndarray:
        """Where most columns are persistent, a fitted filter serves them better."""
        if not (self.in_time and self.may_have_walks) or found.first_lag.real > constants.WANDERING:
            return np.zeros(self.table.shape[1], bool)
        return few_walks(self.table, self.unfiltered, self._stretches, rank)

    def _differenced(self, fit: Fit) -> Normalized:
        """The fit predicts the missing cells, so those are differenced again until it settles."""
        used = Filter.differences(self.table.shape[0])
        now = self._filtered(used, Filter.none(self.table.shape[0]), fit, _FEW_ROUNDS)
        for _ in range(0 if self.table.complete else constants.FILTER_ROUNDS):
            if (now := self._filtered(used, used, now.done.fit, 1)).done.settled:
                break
        done = _settled(now.table, now.done, fit.rank)
        return Normalized(now.table, done, used.order, whitening=used)

    def _prewhitened(self, fit: Fit, found: Autoregression) -> Normalized:
        """Fit the filter and the factors in turn, for as long as the likelihood holds up."""
        n_rows, n_columns = self.table.shape
        starts = [Filter(found.coefficients, found.first_lag)]
        persistent = self._is_persistent(found) or self._is_persistent(self._found_without_factors)
        if persistent:
            # Centring and factors hide a unit root, which a fit to the differences shows.
            starts.append(Filter.differences(n_rows))
        trials = [self._filtered(new, Filter.none(n_rows), fit, _FEW_ROUNDS) for new in starts]
        best = now = min(trials, key=lambda trial: trial.deviance)
        del trials
        change = np.inf
        for _ in range(constants.FILTER_ROUNDS):
            new, last = fit_filter(self.table, now.done.fit, now.filter)
            before, change = (
                change,
                new.distance(now.filter) * min(n_columns, n_columns**2 / n_rows),
            )
            still = change < constants.TOLERANCE**2 and new.n_dropped == now.filter.n_dropped
            if still and (self.table.complete or not persistent):
                break
            now = self._filtered(new.scaled_like(now.filter), now.filter, now.done.fit, 1)
            # Dropping quiet rows raises the mean deviance, so there the steps must shrink instead.
            dropped = now.filter.n_dropped > best.filter.n_dropped and change < before
            if now.deviance < best.deviance - dropped * np.log(constants.LEAST_NEW):
                best = now
            # Persistent rows magnify an error in a missing cell, which the fit predicts. So with
            # both, the fit must have settled too.
            if (still and now.done.settled) or now.deviance > best.deviance + 1:
                break
        now = now if now.deviance < best.deviance + constants.TOLERANCE else best
        # Overlapping sums have no inverse: their partial autocorrelations outlast any order.
        overlaps = last.common_order >= max(2 * found.window, constants.OVERLAP_ORDER)
        stride = found.window if overlaps and self._is_persistent(found) else 1
        done = _settled(now.table, now.done, fit.rank)
        return Normalized(now.table, done, now.filter.order, found, stride, now.filter)

    def _filtered(self, new: Filter, used: Filter, fit: Fit, rounds: int) -> _Trial:
        table, fit = self._whitened(new, used, fit)
        done = biwhiten(table, fit, fit.rank, rounds)
        variances = done.row_variances / squared(done.fit.weights * new.coefficients[0])
        deviance = np.log(variances[variances > 0]).mean() + np.log(done.fit.scales**2).mean()
        return _Trial(new, table, done, float(deviance))

    def _within_groups(self, fit: Fit, groups: np.ndarray) -> Normalized:
        table, used = self.table, Demeaning.none(self.table, fit, groups)
        for rounds in (_FEW_ROUNDS, _FEW_ROUNDS, None):
            new = used.refitted(table, fit)
            table, fit = self._whitened(new, used, fit)
            done = biwhiten(table, fit, fit.rank, rounds)
            fit, used = done.fit, new
        return Normalized(table, done, whitening=used)

    def _whitened(
        self, new: Filter | Demeaning, used: Filter | Demeaning, fit: Fit
    ) -> tuple[BlockTable, Fit]:
        return new.apply(self.table, replace(fit, scores=used.undo(fit.scores)))


def _settled(table: BlockTable, done: Biwhitened, rank: int) -> Biwhitened:
    return done if done.settled else biwhiten(table, done.fit, rank)


def _with_leading(table: BlockTable, fit: Fit) -> Fit:
    """The fit with more factors: the components that stand out from its residuals, and the next."""
    n_rows, n_columns = np.array(table.shape) - fit.scores.shape[1]
    most = min(table.shape[0] // constants.ROWS_PER_COMPONENT - 1, n_columns // 2, n_rows - 2)
    if most < 1:
        return fit
    gram = short_gram(table, fit)
    values, vectors = top_eigenpairs(gram, fit.rank + min(most, 2 * constants.LONGEST_LAG))
    rank = fit.rank
    for rank in range(fit.rank, len(values)):
        rows, columns = n_rows + fit.rank - rank, n_columns + fit.rank - rank
        centre, scale = edge_scale(rows, columns, 1)
        if values[rank] * rows * columns < (gram.trace().real - values[:rank].sum()) * (
            centre + 3 * scale
        ):
            break
    return with_factors(table, fit, vectors[:, : rank + 1])


def refilled(normalized: Normalized) -> BlockTable:
    """The residuals, with Gaussian noise along each direction that the fit took from them.

    Under the null hypothesis that is a table of noise from which nothing has been fitted, so its
    cells can be flipped. In a complete table, projecting the directions off undoes it exactly.
    """
    fit, of_rows, of_columns, row_variances, _ = normalized.biwhitened
    (n_rows, n_columns), rng = normalized.table.shape, np.random.default_rng(0)
    scores = of_rows.sampling_errors(n_rows, rng)
    if fit.weighs_rows:
        scores *= np.sqrt(row_variances)[:, None]
    left = single(np.hstack([scores, of_columns.basis]))
    right = single(np.hstack([of_rows.basis, of_columns.sampling_errors(n_columns, rng)]))

    def visit(block: Block) -> np.ndarray:
        return add_product(fit.residuals(block), left[block.rows], adjoint(right[block.columns]))

    return normalized.table.map(visit)
